//! A list of expressions, as programs over one automaton.

use basalt_device::abi::{TextPrograms, TextStep};
use rayon::prelude::*;

use crate::{
    BadExpression, Boundary, SyntaxError,
    automaton::Automaton,
    interner::Interner,
    program,
    resident::{Resident, Tables},
    syntax::Parsed,
};

/// One thread parses this many expressions at a time.
const PIECE: usize = 1024;
/// This many are parsed before their keywords are numbered, which bounds the memory of their text.
const ROUND: usize = 128 * PIECE;
/// Keeps the numbers of states, which have 31 bits, and of steps in range.
const MAX_KEYWORD_BYTES: usize = i32::MAX as usize;

pub(crate) struct Compiled {
    pub automaton: Automaton,
    steps: Resident<TextStep>,
    /// Each expression's first step, and then the number of steps.
    starts: Resident<u32>,
}

/// The programs, and the number of steps in each.
fn parse(sources: &[&str], boundary: Boundary, allow_empty: bool) -> (Parsed, Vec<Result<u32, SyntaxError>>) {
    let mut parsed = Parsed::default();
    let length = |source: &&str| {
        let steps = parsed.push(source, boundary)?;
        if !allow_empty && program::run(steps, false, |_| false) {
            let problem = "this is true of an empty document, and so of nearly all";
            return Err(SyntaxError::new(source, 0, problem, "require a keyword, or allow such rules"));
        }
        Ok(steps.len() as u32)
    };
    let lengths = sources.iter().map(length).collect();
    (parsed, lengths)
}

impl Compiled {
    /// Fails with all the bad expressions. Without `allow_empty`, one that is true of an empty document is bad.
    pub fn new(sources: &[&str], boundary: Boundary, allow_empty: bool) -> Result<Self, Vec<BadExpression>> {
        let (mut steps, mut starts, mut bad) = (Vec::new(), vec![0], Vec::new());
        let (mut keys, mut key_bytes, mut index) = (Interner::default(), 0, 0);
        for round in sources.chunks(ROUND) {
            let pieces = round.par_chunks(PIECE).map(|piece| parse(piece, boundary, allow_empty));
            for (parsed, lengths) in pieces.collect::<Vec<_>>() {
                key_bytes += parsed.keys.len();
                if key_bytes > MAX_KEYWORD_BYTES {
                    let error =
                        SyntaxError::new("", 0, "the keywords come to more than 2 GB", "use fewer rules");
                    bad.push(BadExpression { index, error });
                    return Err(bad);
                }
                for length in lengths {
                    match length {
                        Ok(length) => starts.push(starts[starts.len() - 1] + length),
                        Err(error) => bad.push(BadExpression { index, error }),
                    }
                    index += 1;
                }
                if bad.is_empty() {
                    number_keywords(&parsed, &mut keys, &mut steps);
                }
            }
        }
        if !bad.is_empty() {
            return Err(bad);
        }
        Ok(Self { steps: steps.into(), starts: starts.into(), automaton: Automaton::new(&keys, boundary) })
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn program(&self, expression: u32) -> &[TextStep] {
        &self.steps[self.first_step(expression)..self.first_step(expression + 1)]
    }

    pub fn first_step(&self, expression: u32) -> usize {
        self.starts[expression as usize] as usize
    }

    pub fn programs_on(&self, tables: &Tables) -> basalt_device::Result<TextPrograms> {
        Ok(TextPrograms { steps: tables.get(&self.steps)?, starts: tables.get(&self.starts)? })
    }
}

fn number_keywords(parsed: &Parsed, keys: &mut Interner, steps: &mut Vec<TextStep>) {
    let mut rest = &parsed.keys[..];
    steps.extend(parsed.steps.iter().map(|step| {
        let (key, later) = rest.split_at(step.keyword as usize);
        rest = later;
        TextStep { keyword: keys.intern(key), control: step.control }
    }));
}
