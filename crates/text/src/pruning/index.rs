//! `index` pruning: each expression is filed under the rarest keywords of which it needs one.

use basalt_device::{
    Result,
    abi::{TextIndex, TextKeyword, TextStep},
};
use rayon::prelude::*;

use crate::{
    cpu::Occurrences,
    layer::Layer,
    program,
    resident::{Resident, Tables},
};

/// The low bits of other keywords of which an expression needs one, repeated to fill the array. All zeros
/// lets any document pass.
///
/// A program is a cache miss, and on the CPU that is most of an evaluation's cost. Guards lie in the order in
/// which they are read, and settle nearly all candidates without one.
type Guard = [u16; 12];

/// A bit for the low bits of each of a document's keywords. Clear between uses.
pub(crate) struct Screen([u64; 1 << 10]);

impl Default for Screen {
    fn default() -> Self {
        Self([0; _])
    }
}

/// Every list is in order of size.
pub(crate) struct Index {
    starts: Resident<u32>,
    expressions: Resident<u32>,
    /// For each of `expressions`.
    guards: Vec<Guard>,
    /// Those that need no keyword, and are tried on every document.
    pub unfiled: Resident<u32>,
}

impl Index {
    /// Appends what is filed under a document's `keywords` and passes its guard. Returns how many did not.
    pub fn candidates(&self, keywords: &[u32], Screen(bits): &mut Screen, passed: &mut Vec<u32>) -> u64 {
        let low_bits = || keywords.iter().map(|&keyword| usize::from(keyword as u16)).chain([0]);
        low_bits().for_each(|low| bits[low / 64] |= 1 << (low % 64));
        let mut stopped = 0;
        for &keyword in keywords {
            let list = self.starts[keyword as usize] as usize..self.starts[keyword as usize + 1] as usize;
            for (guard, expression) in self.guards[list.clone()].iter().zip(&self.expressions[list]) {
                match guard.iter().fold(0, |any, &low| any | bits[usize::from(low) / 64] >> (low % 64)) & 1 {
                    0 => stopped += 1,
                    _ => passed.push(*expression),
                }
            }
        }
        low_bits().for_each(|low| bits[low / 64] = 0);
        stopped
    }

    pub fn on(&self, tables: &Tables) -> Result<TextIndex> {
        Ok(TextIndex { starts: tables.get(&self.starts)?, expressions: tables.get(&self.expressions)? })
    }
}

/// Where each expression would go.
pub(super) struct Filing {
    /// Runs of a keyword and an expression. Those that need none are under the keyword after the last.
    entries: Vec<Vec<(u32, u32)>>,
    /// For each expression, in order of size.
    guards: Vec<Vec<Guard>>,
    /// The evaluations expected for each document.
    pub cost: f64,
}

/// The guard of a program that is filed under the sorted keywords `filed`.
fn guard(steps: &[TextStep], filed: &[u32], costs: &[f32], others: &mut Vec<u32>) -> Guard {
    let cost_of =
        |keyword| if filed.binary_search(&keyword).is_ok() { f32::INFINITY } else { costs[keyword as usize] };
    others.clear();
    if program::required(steps, &cost_of, others).is_infinite() || others.len() > Guard::default().len() {
        return Guard::default();
    }
    std::array::from_fn(|at| others[at.min(others.len() - 1)] as u16)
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
            let (mut entries, mut guards, mut required, mut others) = (vec![], vec![], vec![], vec![]);
            for &expression in expressions {
                let steps = layer.compiled.program(expression);
                if program::required(steps, &|keyword| costs[keyword as usize], &mut required).is_infinite() {
                    required = vec![keywords.len() as u32];
                }
                required.sort_unstable();
                required.dedup();
                guards.push(guard(steps, &required, &costs, &mut others));
                entries.extend(required.drain(..).map(|keyword| (keyword, expression)));
            }
            (entries, guards)
        };
        let (entries, guards): (Vec<_>, Vec<_>) = layer.by_size.par_chunks(4096).map(file).unzip();
        let tries: f64 =
            entries.par_iter().flatten_iter().map(|entry| f64::from(seen[entry.0 as usize])).sum();
        Self { entries, guards, cost: tries / f64::from(documents) }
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

        let mut guards = vec![Guard::default(); layer.by_size.len()];
        layer
            .by_size
            .iter()
            .zip(self.guards.iter().flatten())
            .for_each(|(&own, guard)| guards[own as usize] = *guard);
        let guards = expressions.par_iter().map(|&expression| guards[expression as usize]).collect();
        Index { starts: starts.into(), expressions: expressions.into(), guards, unfiled: unfiled.into() }
    }
}
