//! What matching a batch gives.

use std::{ops::AddAssign, time::Duration};

use basalt_device::{DeviceError, abi::TextPair};

/// What one layer found: documents and its expressions, in any order and perhaps repeated.
#[derive(Default)]
pub(crate) struct Found {
    pub pairs: Vec<TextPair>,
    pub evaluations: u64,
}

/// The work that was done. Times are summed over threads.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub documents: u64,
    pub matches: u64,
    /// Of one expression, on one document or one group of them.
    pub evaluations: u64,
    pub documents_on_gpu: u64,
    /// Why documents meant for a GPU were matched on the CPU.
    pub fallback: Option<DeviceError>,
    pub normalising: Duration,
    /// With the copies to and from a GPU.
    pub matching: Duration,
    pub ordering: Duration,
}

impl AddAssign<&Statistics> for Statistics {
    fn add_assign(&mut self, other: &Statistics) {
        self.documents += other.documents;
        self.matches += other.matches;
        self.evaluations += other.evaluations;
        self.documents_on_gpu += other.documents_on_gpu;
        self.fallback = self.fallback.take().or_else(|| other.fallback.clone());
        self.normalising += other.normalising;
        self.matching += other.matching;
        self.ordering += other.ordering;
    }
}

/// The rules that each document matches.
#[derive(Default)]
pub struct Matches {
    rules: Vec<u32>,
    /// Where each document's rules end.
    ends: Vec<usize>,
    pub statistics: Statistics,
}

impl Matches {
    /// Orders pairs of a document and a rule, and drops repeats.
    pub(crate) fn new(documents: usize, pairs: &[TextPair]) -> Self {
        let mut ends = vec![0; documents + 1];
        pairs.iter().for_each(|pair| ends[pair.group as usize + 1] += 1);
        (1..documents).for_each(|document| ends[document] += ends[document - 1]);
        ends.pop();
        let mut unordered = vec![0; pairs.len()];
        for pair in pairs {
            unordered[ends[pair.group as usize]] = pair.item;
            ends[pair.group as usize] += 1;
        }
        let (mut rules, mut start) = (Vec::with_capacity(pairs.len()), 0);
        for end in &mut ends {
            let own = &mut unordered[start..*end];
            own.sort_unstable();
            rules.extend(own.chunk_by(u32::eq).map(|same| same[0]));
            (start, *end) = (*end, rules.len());
        }
        let statistics =
            Statistics { documents: documents as u64, matches: rules.len() as u64, ..Statistics::default() };
        Self { rules, ends, statistics }
    }

    pub(crate) fn followed_by(mut self, later: Self) -> Self {
        self.ends.extend(later.ends.iter().map(|end| end + self.rules.len()));
        self.rules.extend(later.rules);
        self.statistics += &later.statistics;
        self
    }

    /// For each document, its rules' positions in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        self.ends.iter().scan(0, |start, &end| Some(&self.rules[std::mem::replace(start, end)..end]))
    }
}
