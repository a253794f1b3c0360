//! The Aho-Corasick automaton, in the layout of `kernels/text/text.h`.
//!
//! A full table for millions of keywords would take gigabytes. Text spends most of its time near the root,
//! so only those states get a row with every transition. The others have a list of children and a failure
//! link, in 13 bytes.

use std::{collections::VecDeque, ops::Range};

use basalt_device::{
    Result,
    abi::{CHECK_LEFT, CHECK_RIGHT, HAS_OUTPUT, NO_KEYWORD, TextAutomaton, TextKeyword, TextState},
};
use rayon::prelude::*;

use crate::{
    Boundary,
    characters::is_unspaced,
    interner::Interner,
    resident::{Resident, Tables},
    syntax::Term,
};

/// The dense rows may have this many transitions for each state of the automaton. That covers every state
/// of a small one, whose alphabet is small too.
const DENSE_PER_STATE: usize = 64;
/// They stay within a GPU's second-level cache.
const MAX_DENSE: usize = 2 << 20;

pub(crate) struct Automaton {
    pub boundary: Boundary,
    /// In bytes.
    pub longest: usize,
    classes: Resident<u8>,
    class_count: usize,
    dense: Resident<u32>,
    states: Resident<TextState>,
    labels: Resident<u8>,
    keywords: Resident<TextKeyword>,
}

/// The goto and failure functions, whole or as far as they are built.
struct Transitions<'a> {
    classes: &'a [u8],
    class_count: usize,
    dense: &'a [u32],
    dense_states: usize,
    states: &'a [TextState],
    labels: &'a [u8],
}

fn transition_to(state: usize, states: &[TextState]) -> u32 {
    state as u32 | if states[state].output == NO_KEYWORD { 0 } else { HAS_OUTPUT }
}

impl Transitions<'_> {
    /// The next state, with [`HAS_OUTPUT`].
    #[inline]
    fn advance(&self, mut state: usize, byte: u8) -> u32 {
        while state >= self.dense_states {
            let children =
                self.states[state].first_child as usize..self.states[state + 1].first_child as usize;
            if let Some(child) = self.labels[children.clone()].iter().position(|&label| label == byte) {
                return transition_to(children.start + child, self.states);
            }
            state = self.states[state].failure as usize;
        }
        self.dense[state * self.class_count + usize::from(self.classes[usize::from(byte)])]
    }
}

fn checks(term: Term, boundary: Boundary) -> u16 {
    let text = String::from_utf8_lossy(term.text);
    let is_free = |edge: Option<char>| boundary == Boundary::Word && edge.is_some_and(is_unspaced);
    let left = if is_free(text.chars().next()) { 0 } else { CHECK_LEFT };
    left | if term.prefix || is_free(text.chars().next_back()) { 0 } else { CHECK_RIGHT }
}

/// Gives each byte of a keyword a class of its own, and all others class 0. UTF-8 leaves room for that.
fn byte_classes(terms: &[(Term, u32)]) -> (Vec<u8>, usize) {
    let (mut classes, mut count) = (vec![0; 256], 1);
    for &byte in terms.iter().flat_map(|(term, _)| term.text) {
        if classes[usize::from(byte)] == 0 {
            classes[usize::from(byte)] = count as u8;
            count += 1;
        }
    }
    (classes, count)
}

impl Automaton {
    /// Builds breadth first from the sorted keywords, in which those below a state are a range. A failure
    /// leads to a shallower state, which is complete by then, so one pass does everything.
    pub fn new(keys: &Interner, boundary: Boundary) -> Self {
        let mut terms: Vec<_> = (0..keys.len() as u32).map(|id| (Term::from_key(keys.get(id)), id)).collect();
        let describe = |&(term, _): &(Term, u32)| TextKeyword {
            next: NO_KEYWORD,
            length: term.text.len() as u16,
            checks: checks(term, boundary),
        };
        let mut keywords: Vec<_> = terms.iter().map(describe).collect();
        let (classes, class_count) = byte_classes(&terms);
        let most_states = 1 + keywords.iter().map(|keyword| usize::from(keyword.length)).sum::<usize>();
        let dense_states = (MAX_DENSE.min(most_states * DENSE_PER_STATE) / class_count).max(1);
        terms.par_sort_unstable();

        let blank = TextState { first_child: 0, failure: 0, output: NO_KEYWORD };
        let (mut states, mut labels, mut dense) = (vec![blank], vec![0], Vec::new());
        let mut queue: VecDeque<(Range<usize>, usize)> = [(0..terms.len(), 0)].into();
        let mut state = 0;
        while let Some((below, depth)) = queue.pop_front() {
            let (first_child, failure) = (states.len(), states[state].failure as usize);
            states[state].first_child = first_child as u32;
            let mut start = below.start;
            for branch in terms[below].chunk_by(|a, b| a.0.text[depth] == b.0.text[depth]) {
                let byte = branch[0].0.text[depth];
                let so_far = Transitions {
                    classes: &classes,
                    class_count,
                    dense: &dense,
                    dense_states,
                    states: &states,
                    labels: &labels,
                };
                let failure = if state == 0 { 0 } else { so_far.advance(failure, byte) & !HAS_OUTPUT };
                let (mut output, mut ended) = (states[failure as usize].output, 0);
                for &(_, id) in branch.iter().take_while(|(term, _)| term.text.len() == depth + 1) {
                    keywords[id as usize].next = output;
                    (output, ended) = (id, ended + 1);
                }
                states.push(TextState { first_child: 0, failure, output });
                labels.push(byte);
                queue.push_back((start + ended..start + branch.len(), depth + 1));
                start += branch.len();
            }
            if state < dense_states {
                dense.resize((state + 1) * class_count, 0);
                dense.copy_within(failure * class_count..(failure + 1) * class_count, state * class_count);
                for (child, &label) in labels.iter().enumerate().skip(first_child) {
                    let class = usize::from(classes[usize::from(label)]);
                    dense[state * class_count + class] = transition_to(child, &states);
                }
            }
            state += 1;
        }
        // Ends the last state's children.
        states.push(TextState { first_child: state as u32, ..blank });
        Self {
            boundary,
            longest: keywords.iter().map(|keyword| keyword.length.into()).max().unwrap_or(0),
            classes: classes.into(),
            class_count,
            dense: dense.into(),
            states: states.into(),
            labels: labels.into(),
            keywords: keywords.into(),
        }
    }

    pub fn keywords(&self) -> &[TextKeyword] {
        &self.keywords
    }

    /// Calls `found` for each occurrence of a keyword, between boundaries, in normalised `text`.
    pub fn scan(&self, text: &[u8], mut found: impl FnMut(u32)) {
        let transitions = Transitions {
            classes: &self.classes,
            class_count: self.class_count,
            dense: &self.dense,
            dense_states: self.dense.len() / self.class_count,
            states: &self.states,
            labels: &self.labels,
        };
        let mut state = 0;
        for (at, &byte) in text.iter().enumerate() {
            let next = transitions.advance(state, byte);
            state = (next & !HAS_OUTPUT) as usize;
            if next & HAS_OUTPUT == 0 {
                continue;
            }
            let word_goes_on = self.boundary.starts_in_word(&text[at + 1..]);
            let mut id = self.states[state].output;
            while id != NO_KEYWORD {
                let TextKeyword { next, length, checks } = self.keywords[id as usize];
                let before = &text[..at + 1 - usize::from(length)];
                let is_inside = checks & CHECK_RIGHT != 0 && word_goes_on
                    || checks & CHECK_LEFT != 0 && self.boundary.ends_in_word(before);
                if !is_inside {
                    found(id);
                }
                id = next;
            }
        }
    }

    pub fn on(&self, tables: &Tables) -> Result<TextAutomaton> {
        let word_characters = match self.boundary {
            Boundary::Word => tables.word_characters()?,
            Boundary::Whitespace => 0,
        };
        Ok(TextAutomaton {
            classes: tables.get(&self.classes)?,
            dense: tables.get(&self.dense)?,
            states: tables.get(&self.states)?,
            labels: tables.get(&self.labels)?,
            keywords: tables.get(&self.keywords)?,
            word_characters,
            class_count: self.class_count as u32,
            dense_states: (self.dense.len() / self.class_count) as u32,
        })
    }
}
