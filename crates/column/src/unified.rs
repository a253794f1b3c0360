//! The domain of a whole column, and the way into it from each segment.

use std::borrow::Cow;
use std::sync::Arc;

use crate::parallel::Threads;
use crate::{Codes, Column, Domain, Recoding, encode};

#[derive(Debug)]
pub(crate) struct Unified {
    pub domain: Arc<Domain>,
    /// Per segment, the way into `domain` from its codes.
    pub recodings: Vec<Recoding>,
    /// Per segment, codes for it if it is plain and has none of its own.
    pub plain_codes: Vec<Option<Arc<Codes>>>,
}

/// Another version's, and where that has each segment of this version, if it does.
pub(crate) type Earlier<'a> = (&'a Unified, &'a [Option<usize>]);

impl Unified {
    /// The segments that `earlier` has are not looked at again: its domain stands for them.
    pub fn of(threads: Threads, column: &Column, earlier: Option<Earlier>) -> Unified {
        let known = |index: usize| earlier.and_then(|(unified, places)| Some((unified, places[index]?)));
        let segments = column.segments();
        let fresh: Vec<usize> = (0..segments.len()).filter(|&index| known(index).is_none()).collect();
        let encoded = threads.map(&fresh, |&index| match segments[index].coded() {
            Some((domain, _)) => (Cow::Borrowed(domain), None),
            None => {
                let (domain, codes) = encode(&segments[index].decode(0..segments[index].len()));
                (Cow::Owned(domain), Some(Arc::new(codes)))
            }
        });
        let own = encoded.iter().map(|(domain, _)| domain.as_ref());
        let domains: Vec<&Domain> = own.chain(earlier.map(|(unified, _)| &*unified.domain)).collect();
        if domains.is_empty() {
            let domain = Arc::new(Domain::empty(column.data_type().clone(), false));
            return Unified { domain, recodings: Vec::new(), plain_codes: Vec::new() };
        }
        let (domain, mut recodings) = Domain::unify_on(threads, &domains);
        let from_earlier = earlier.and_then(|_| recodings.pop());

        let inherited = threads.map(&Vec::from_iter(0..segments.len()), |&index| {
            let ((unified, place), onward) = known(index).zip(from_earlier.as_ref())?;
            let max_code =
                segments[index].coded().map_or(segments[index].len() as u128, |coded| coded.0.max_code);
            Some((unified.recodings[place].then(onward, max_code), unified.plain_codes[place].clone()))
        });
        let mut fresh = recodings.into_iter().zip(encoded.into_iter().map(|(_, codes)| codes));
        let (recodings, plain_codes) =
            inherited.into_iter().filter_map(|known| known.or_else(|| fresh.next())).unzip();
        Unified { domain: Arc::new(domain), recodings, plain_codes }
    }
}
