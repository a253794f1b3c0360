//! The keys of one side of a join, as bits against which the other side's codes are tested.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use crate::codes::{Code, with_codes};
use crate::types::Kind;
use crate::{Codes, Domain, Encoding, Selection, encode};

/// A range has a bit for each value if it has no more than this many for each key, or than the least below.
const MAX_BITS_PER_KEY: u128 = 512;
const EXACT_BITS: std::ops::RangeInclusive<u128> = 1 << 24..=1 << 30;
/// Otherwise keys are hashed into this many bits each, which lets one stranger in 16 through.
const HASHED_BITS_PER_KEY: usize = 16;
/// A range is searched for a key if it has fewer values than this, as a few years have days.
const MAX_SEARCHED_BITS: u128 = 1024;

/// Values of a type whose codes are offsets. NULL is never among them.
#[derive(Debug)]
pub struct KeySet {
    range: Option<(i128, i128)>,
    /// If exact, a bit for each value of the range and then a clear one.
    words: Vec<u64>,
    exact: bool,
    keys: usize,
}

fn base_of(domain: &Domain) -> i128 {
    let Encoding::Offset { base } = domain.encoding else { panic!("{} has no key set", domain.data_type) };
    base
}

impl KeySet {
    pub fn suits(data_type: &DataType) -> bool {
        Kind::of(data_type) == Kind::Offset
    }

    /// # Panics
    /// Unless it [suits](Self::suits) the arrays' type.
    pub fn new(arrays: &[ArrayRef]) -> KeySet {
        let encoded: Vec<(Domain, Codes)> = arrays.iter().map(|array| encode(array)).collect();
        let ranges = encoded.iter().filter_map(|(domain, _)| domain.range());
        let range = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let keys: usize = arrays.iter().map(|array| array.len() - array.logical_null_count()).sum();
        let span = range.map_or(0, |(min, max)| max.abs_diff(min));
        let exact = span < (keys as u128 * MAX_BITS_PER_KEY).clamp(*EXACT_BITS.start(), *EXACT_BITS.end());
        let bits = if exact { span as usize + 2 } else { (keys * HASHED_BITS_PER_KEY).next_power_of_two() };
        let mut words = vec![0u64; bits.div_ceil(64)];
        let mut set = KeySet { range, words: Vec::new(), exact, keys };
        for (domain, codes) in &encoded {
            let shift = set.shift_from(domain);
            with_codes!(codes, codes => for code in codes.iter().filter(|&&code| code != 0) {
                let offset = code.widen().wrapping_add(shift);
                let bit = if exact { offset as usize } else { hashed(offset, words.len()) };
                words[bit / 64] |= 1 << (bit % 64);
            });
        }
        set.words = words;
        set
    }

    /// Whether only its own values pass.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    /// The distinct keys if it is exact, and otherwise all of them.
    pub fn distinct(&self) -> usize {
        if self.exact { self.words.iter().map(|word| word.count_ones() as usize).sum() } else { self.keys }
    }

    /// Whether it is known that no key was given twice.
    pub fn is_unique(&self) -> bool {
        self.exact && self.distinct() == self.keys
    }

    /// The least and greatest key.
    pub fn range(&self) -> Option<(i128, i128)> {
        self.range
    }

    /// What turns a code of `domain` into its value's distance from the least key.
    fn shift_from(&self, domain: &Domain) -> u128 {
        base_of(domain).wrapping_sub(self.range.map_or(0, |range| range.0)) as u128
    }

    fn has(&self, bit: usize) -> bool {
        self.words[bit / 64] >> (bit % 64) & 1 == 1
    }

    /// False only if none of the keys lies in the domain's range.
    pub fn may_meet(&self, domain: &Domain) -> bool {
        let Some(own) = self.range else { return false };
        domain.range_within(own).is_some_and(|(first, last)| {
            !self.exact
                || last.abs_diff(first) >= MAX_SEARCHED_BITS
                || (first..=last).any(|value| self.has(value.abs_diff(own.0) as usize))
        })
    }

    /// For each code of a small domain, whether [`Self::select`] keeps it.
    pub fn table(&self, domain: &Domain) -> Vec<bool> {
        let codes = Codes::collect(domain.width(), 0..domain.max_code + 1);
        let mut kept = Selection::Run(0..codes.len());
        self.select(domain, &codes, &mut kept);
        kept.flags(codes.len())
    }

    /// Keeps the rows whose values are among the keys, and unless it [is exact](Self::is_exact) a few more.
    pub fn select(&self, domain: &Domain, codes: &Codes, rows: &mut Selection) {
        let Some((min, max)) = self.range.filter(|_| self.may_meet(domain)) else { return rows.clear() };
        let (shift, words, has) = (self.shift_from(domain), &self.words[..], |bit| self.has(bit));
        with_codes!(codes, codes => if !self.exact {
            rows.keep(codes, |code| (code != 0) & has(hashed(code.widen().wrapping_add(shift), words.len())))
        } else if domain.max_code <= u32::MAX.into() {
            // The ranges overlap and are both short, so the distances fit 64 bits.
            let (shift, beyond) = (shift as u64, max.abs_diff(min) as u64 + 1);
            rows.keep(codes, |code| (code != 0) & has((code.widen() as u64).wrapping_add(shift).min(beyond) as usize))
        } else {
            let beyond = max.abs_diff(min) + 1;
            rows.keep(codes, |code| (code != 0) & has(code.widen().wrapping_add(shift).min(beyond) as usize))
        })
    }
}

/// A bit among `words`, which is a power of two.
fn hashed(offset: u128, words: usize) -> usize {
    let folded = offset as u64 ^ ((offset >> 64) as u64).rotate_left(32);
    (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - 6 - words.ilog2())) as usize
}
