//! `index` pruning: each expression is filed under the rarest keywords of which it needs one.

use basalt_device::{
    Lease, Result,
    abi::{TextIndex, TextKeyword},
};
use rayon::prelude::*;

use crate::{cpu::Occurrences, layer::Layer, program, resident::Resident};

/// Every list is in order of size.
pub(crate) struct Index {
    starts: Resident<u32>,
    expressions: Resident<u32>,
    /// Those that need no keyword, and are tried on every document.
    pub unfiled: Resident<u32>,
}

impl Index {
    pub fn filed_under(&self, keyword: u32) -> &[u32] {
        &self.expressions[self.starts[keyword as usize] as usize..self.starts[keyword as usize + 1] as usize]
    }

    pub fn on(&self, lease: &Lease) -> Result<TextIndex> {
        Ok(TextIndex { starts: self.starts.on(lease)?, expressions: self.expressions.on(lease)? })
    }
}

/// Where each expression would go.
pub(super) struct Filing {
    /// Runs of a keyword and an expression. Those that need none are under the keyword after the last.
    entries: Vec<Vec<(u32, u32)>>,
    /// The evaluations expected for each document.
    pub cost: f64,
}

impl Filing {
    pub fn new(layer: &Layer, sample: &Occurrences) -> Self {
        let keywords = layer.compiled.automaton.keywords();
        let mut seen = vec![0.0; keywords.len() + 1];
        sample.keywords(0..sample.documents()).iter().for_each(|&keyword| seen[keyword as usize] += 1.0);
        // Among keywords that the sample cannot tell apart, the longer is likely to be the rarer.
        let guess = |(seen, keyword): (&f32, &TextKeyword)| seen + 4.0 / f32::from(keyword.length).powi(2);
        let costs: Vec<f32> = seen.iter().zip(keywords).map(guess).collect();
        let documents = sample.documents().max(1) as f32;
        seen[keywords.len()] = documents;

        let file = |expressions: &[u32]| {
            let (mut entries, mut required) = (Vec::new(), Vec::new());
            for &expression in expressions {
                if program::required(layer.compiled.program(expression), &costs, &mut required).is_infinite()
                {
                    required = vec![keywords.len() as u32];
                }
                required.sort_unstable();
                required.dedup();
                entries.extend(required.drain(..).map(|keyword| (keyword, expression)));
            }
            entries
        };
        let entries: Vec<_> = layer.by_size.par_chunks(4096).map(file).collect();
        let tries: f64 =
            entries.par_iter().flatten_iter().map(|entry| f64::from(seen[entry.0 as usize])).sum();
        Self { entries, cost: tries / f64::from(documents) }
    }

    pub fn into_index(self, layer: &Layer) -> Index {
        let keywords = layer.compiled.automaton.keywords().len();
        // A counting sort, from the back, which turns each list's end into its start.
        let mut starts = vec![0; keywords + 1];
        self.entries.iter().flatten().for_each(|&(keyword, _)| starts[keyword as usize] += 1);
        (1..starts.len()).for_each(|keyword| starts[keyword] += starts[keyword - 1]);
        let mut expressions = vec![0; starts[keywords] as usize];
        for &(keyword, expression) in self.entries.iter().flatten().rev() {
            starts[keyword as usize] -= 1;
            expressions[starts[keyword as usize] as usize] = expression;
        }
        let unfiled = expressions.split_off(starts[keywords] as usize);
        Index { starts: starts.into(), expressions: expressions.into(), unfiled: unfiled.into() }
    }
}
