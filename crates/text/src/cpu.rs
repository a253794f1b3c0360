//! The CPU's form of the kernels, on one thread.

use std::{hint::black_box, ops::Range};

use basalt_device::abi::{TextPair, TextStep};

use crate::{
    Documents,
    automaton::Automaton,
    compiled::Compiled,
    layer::Layer,
    matches::Found,
    program,
    pruning::{Index, Method, Screen},
};

/// A bit for each keyword.
pub(crate) struct KeywordSet(Vec<u64>);

impl KeywordSet {
    pub fn new(automaton: &Automaton) -> Self {
        Self(vec![0; automaton.keywords().len().div_ceil(64)])
    }

    /// Whether the keyword is new.
    pub fn insert(&mut self, keyword: u32) -> bool {
        let is_new = !self.contains(keyword);
        self.0[keyword as usize / 64] |= 1 << (keyword % 64);
        is_new
    }

    pub fn contains(&self, keyword: u32) -> bool {
        self.0[keyword as usize / 64] >> (keyword % 64) & 1 == 1
    }

    /// Empties a set that holds no more than `keywords`.
    pub fn clear(&mut self, keywords: &[u32]) {
        keywords.iter().for_each(|&keyword| self.0[keyword as usize / 64] = 0);
    }
}

/// The keywords in each of some documents, against which expressions are tried.
pub(crate) struct Occurrences<'a> {
    compiled: &'a Compiled,
    /// Each document's, once each.
    keywords: Vec<u32>,
    starts: Vec<usize>,
    /// Empty between calls.
    set: KeywordSet,
}

impl<'a> Occurrences<'a> {
    pub fn new(compiled: &'a Compiled, documents: &Documents) -> Self {
        let (mut keywords, mut starts, mut set) = (Vec::new(), vec![0], KeywordSet::new(&compiled.automaton));
        for document in 0..documents.len() {
            compiled.automaton.scan(documents.get(document), |keyword| {
                keywords.extend(set.insert(keyword).then_some(keyword))
            });
            set.clear(&keywords[starts[document]..]);
            starts.push(keywords.len());
        }
        Self { compiled, keywords, starts, set }
    }

    pub fn documents(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn keywords(&self, documents: Range<usize>) -> &[u32] {
        &self.keywords[self.starts[documents.start]..self.starts[documents.end]]
    }

    /// The `candidates` that hold for `documents` taken as one. See [`program::run`] for `hopeful`.
    pub fn survivors(&mut self, documents: Range<usize>, candidates: &[u32], hopeful: bool) -> Vec<u32> {
        let keywords = &self.keywords[self.starts[documents.start]..self.starts[documents.end]];
        keywords.iter().for_each(|&keyword| _ = self.set.insert(keyword));
        let mut survivors = Vec::new();
        for candidates in candidates.chunks(64) {
            // Candidates lie all over memory. In a loop without branches, their cache misses overlap.
            let touch = |steps: &[TextStep]| steps[0].keyword ^ steps[steps.len() / 2].keyword;
            black_box(
                candidates.iter().fold(0, |sum, &candidate| sum ^ touch(self.compiled.program(candidate))),
            );
            survivors.extend(candidates.iter().filter(|&&candidate| {
                program::run(self.compiled.program(candidate), hopeful, |keyword| self.set.contains(keyword))
            }));
        }
        self.set.clear(keywords);
        survivors
    }

    /// Tries `candidates` on each group of `sizes[0]` documents, and the survivors on the next size.
    fn narrow(&mut self, documents: Range<usize>, sizes: &[u32], candidates: &[u32], found: &mut Found) {
        let size = sizes[0] as usize;
        for first in documents.clone().step_by(size) {
            let group = first..documents.end.min(first + size);
            let survivors = self.survivors(group.clone(), candidates, size > 1);
            found.evaluations += candidates.len() as u64;
            if size == 1 {
                found.pairs.extend(survivors.into_iter().map(|item| TextPair { group: first as u32, item }));
            } else if !survivors.is_empty() {
                self.narrow(group, &sizes[1..], &survivors, found);
            }
        }
    }

    fn look_up(&mut self, index: &Index, found: &mut Found) {
        let (mut candidates, mut screen) = (Vec::new(), Screen::default());
        for document in 0..self.documents() {
            candidates.clear();
            candidates.extend_from_slice(&index.unfiled);
            let keywords = self.keywords(document..document + 1);
            found.evaluations += index.candidates(keywords, &mut screen, &mut candidates);
            self.narrow(document..document + 1, &[1], &candidates, found);
        }
    }
}

pub(crate) fn find(layer: &Layer, method: &Method, documents: &Documents) -> Found {
    let (mut occurrences, mut found) = (Occurrences::new(&layer.compiled, documents), Found::default());
    match method {
        Method::Stages(sizes) => occurrences.narrow(0..documents.len(), sizes, &layer.by_size, &mut found),
        Method::Index(index) => occurrences.look_up(index, &mut found),
    }
    found
}
