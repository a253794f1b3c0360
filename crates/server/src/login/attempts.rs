//! The limit on guessing passwords.
//!
//! Failures count against an origin and a name together, so that one client with an old password does not lock out
//! its machine's other users, nor that user elsewhere.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::lobby::Origin;

const WINDOW: Duration = Duration::from_secs(60);
/// An origin may use up the attempts of this many names.
const NAMES_PER_ORIGIN: usize = 10;

struct Failures {
    by_origin: HashMap<Origin, Vec<(Instant, String)>>,
    swept: Instant,
}

pub(super) struct Attempts {
    most: usize,
    failures: Mutex<Failures>,
}

impl Attempts {
    pub fn new(most: usize) -> Self {
        Self { most, failures: Failures { by_origin: HashMap::new(), swept: Instant::now() }.into() }
    }

    /// Runs `check` and counts its failure, or gives `None` after too many. One lock covers both, so guesses made
    /// side by side gain nothing.
    pub fn make<T>(
        &self,
        origin: Origin,
        name: &str,
        now: Instant,
        check: impl FnOnce() -> Option<T>,
    ) -> Option<Option<T>> {
        let mut failures = self.failures.lock();
        let is_recent = |failure: &(Instant, String)| now - failure.0 < WINDOW;
        if now - failures.swept > WINDOW {
            failures.by_origin.retain(|_, own| own.iter().any(is_recent));
            failures.swept = now;
        }
        let own = failures.by_origin.entry(origin).or_default();
        own.retain(is_recent);
        let as_name = own.iter().filter(|failure| failure.1 == name).count();
        if as_name >= self.most || own.len() / NAMES_PER_ORIGIN >= self.most {
            return None;
        }
        let outcome = check();
        own.extend(outcome.is_none().then(|| (now, name.to_owned())));
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    #[test]
    fn failures_block_one_name_from_one_origin_for_a_minute() {
        let (attempts, start) = (Attempts::new(2), Instant::now());
        let attempt = |host: u8, name: &str, second: u64, is_right: bool| {
            let (origin, now) = (IpAddr::from([192, 0, 2, host]).into(), start + Duration::from_secs(second));
            attempts.make(origin, name, now, || is_right.then_some(())).map(|outcome| outcome.is_some())
        };
        assert_eq!(attempt(1, "ana", 0, false), Some(false));
        assert_eq!(attempt(1, "ana", 1, true), Some(true));
        assert_eq!(attempt(1, "ana", 2, false), Some(false));
        assert_eq!(attempt(1, "ana", 59, true), None);
        assert_eq!(attempt(1, "ben", 59, true), Some(true));
        assert_eq!(attempt(2, "ana", 59, true), Some(true));
        assert_eq!(attempt(1, "ana", 61, true), Some(true));

        (0..20).for_each(|number| assert_eq!(attempt(3, &format!("user{number}"), 200, false), Some(false)));
        assert_eq!(attempt(3, "another", 200, true), None);
        assert_eq!(attempts.failures.lock().by_origin.len(), 1);
    }
}
