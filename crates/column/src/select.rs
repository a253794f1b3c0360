//! Choosing rows of a segment by their codes, so that only those are decoded.

use std::ops::Range;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array};
use arrow::compute::{cast, take};

use crate::codes::{Code, with_codes};
use crate::decode::pack_bits;
use crate::segment::Body;
use crate::{Codes, Domain, Segment};

/// Rows of a segment, in ascending order.
#[derive(Clone, Debug)]
pub enum Selection {
    Run(Range<usize>),
    Listed(Vec<u32>),
}

impl Selection {
    pub fn len(&self) -> usize {
        match self {
            Selection::Run(rows) => rows.len(),
            Selection::Listed(rows) => rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn clear(&mut self) {
        *self = Selection::Run(0..0);
    }

    /// Whether it has each of the first `count` rows, which are all that it may have.
    pub fn flags(&self, count: usize) -> Vec<bool> {
        let mut flags = vec![false; count];
        match self {
            Selection::Run(rows) => flags[rows.clone()].fill(true),
            Selection::Listed(rows) => rows.iter().for_each(|&row| flags[row as usize] = true),
        }
        flags
    }

    /// No row has a branch of its own, which would be mispredicted.
    pub(crate) fn keep<C: Copy>(&mut self, codes: &[C], passes: impl Fn(C) -> bool) {
        match self {
            Selection::Run(rows) => {
                let bits = pack_bits(&codes[rows.clone()], passes);
                let count = bits.count_set_bits();
                if count < rows.len() {
                    let mut kept = Vec::with_capacity(count);
                    bits.set_indices_u32().for_each(|position| kept.push(rows.start as u32 + position));
                    *self = Selection::Listed(kept);
                }
            }
            Selection::Listed(rows) => {
                // Every row is written, and the next overwrites one that fails.
                let mut count = 0;
                for position in 0..rows.len() {
                    let row = rows[position];
                    rows[count] = row;
                    count += usize::from(passes(codes[row as usize]));
                }
                rows.truncate(count);
            }
        }
    }

    /// Keeps the rows whose values, in an offset domain, lie within `min..=max`.
    pub fn keep_between(&mut self, domain: &Domain, codes: &Codes, (min, max): (i128, i128)) {
        let Some(((least, _), (min, max))) = domain.range().zip(domain.range_within((min, max))) else {
            return self.clear();
        };
        let (first, span) = (min.abs_diff(least) + 1, max.abs_diff(min));
        if span + 1 < domain.max_code || domain.nullable {
            with_codes!(codes, codes => self.keep_codes(codes, first, span))
        }
    }

    fn keep_codes<C: Code + PartialOrd>(&mut self, codes: &[C], first: u128, span: u128) {
        // NULL wraps round to above the span, since the first code is at least 1.
        self.keep(codes, |code| C::truncate(code.widen().wrapping_sub(first)) <= C::truncate(span));
    }

    /// Keeps the rows whose codes are true in `table`.
    pub fn keep_listed(&mut self, codes: &Codes, table: &[bool]) {
        with_codes!(codes, codes => self.keep(codes, |code| table[code.widen() as usize]))
    }

    /// Keeps the rows for which `passes`, which has a value for each row so far, is true.
    pub fn keep_true(&mut self, passes: &BooleanArray) {
        let positions = passes
            .iter()
            .enumerate()
            .filter(|(_, passes)| *passes == Some(true))
            .map(|(position, _)| position);
        *self = Selection::Listed(match self {
            Selection::Run(rows) => positions.map(|position| (rows.start + position) as u32).collect(),
            Selection::Listed(rows) => positions.map(|position| rows[position]).collect(),
        });
    }
}

impl Segment {
    pub fn decode_selected(&self, rows: &Selection) -> ArrayRef {
        match (rows, &self.body) {
            (Selection::Run(rows), _) => self.decode(rows.clone()),
            (Selection::Listed(rows), Body::Coded(domain, codes)) => {
                domain.decode(&codes.at(rows.iter().map(|&row| row as usize)), 0..rows.len())
            }
            (Selection::Listed(rows), Body::Plain(array)) => {
                take(array, &UInt32Array::from(rows.clone()), None)
                    .and_then(|taken| cast(&taken, &self.data_type))
                    .expect("some rows of an array fit one, and offsets and bytes can be viewed")
            }
        }
    }
}
