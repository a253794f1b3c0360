//! What the planner knows about a column. Computed from the segments alone, and then adjusted after small
//! writes.

use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::codes::{Code, with_codes};
use crate::dictionary::as_bytes;
use crate::parallel::Threads;
use crate::types::Kind;
use crate::{Column, Domain, Encoding, Recoding, Segment, float_code, float32_code};

/// The widest range that is counted in a bitmap (128 MB).
const MAX_BITMAP_BITS: u128 = 1 << 30;
/// That takes this many segments at a time, from all over the column.
const ROUND_SEGMENTS: usize = 16;
/// Up to this many hashes are sorted and counted without first estimating.
const FEW_HASHES: usize = 1 << 18;
/// Up to this many are sorted (256 MB) if the estimate says that the column may be unique.
const MAX_HASHES: usize = 1 << 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statistics {
    pub nulls: u64,
    /// Distinct values other than NULL: exact where that is cheap, otherwise within a few percent.
    /// For an opaque type, the number of values.
    pub distinct: u64,
    /// True only if it is proven that no two values are equal. NULLs are ignored.
    pub unique: bool,
}

impl Statistics {
    pub(crate) fn of(threads: Threads, column: &Column) -> Statistics {
        let nulls: usize = column.segments().iter().map(|segment| segment.nulls).sum();
        let values = column.len() - nulls;
        let exactly = |distinct| (distinct, distinct == values);
        let (distinct, unique) = match Kind::of(column.data_type()) {
            _ if values == 0 => exactly(0),
            Kind::Opaque => (values, false),
            // The domain of numbers is made without threads, so it is safe to wait for here.
            Kind::Offset if column.domain().max_code <= MAX_BITMAP_BITS.min(256 * values as u128) => {
                exactly(count_in_bitmap(threads, column))
            }
            _ if column.segments().iter().map(|segment| hash_count(segment)).sum::<usize>() <= FEW_HASHES => {
                exactly(count_hashes(threads, column))
            }
            _ => match estimate(threads, column) {
                nearly_all if values <= MAX_HASHES && nearly_all > values / 20 * 19 => {
                    exactly(count_hashes(threads, column))
                }
                estimate => (estimate.clamp(1, values), false),
            },
        };
        Statistics { nulls: nulls as u64, distinct: distinct as u64, unique }
    }
}

/// Exact, unless a large column with many repeats stops showing new values before it has all been read.
fn count_in_bitmap(threads: Threads, column: &Column) -> usize {
    let whole = column.domain();
    let bitmap: Vec<AtomicU64> = (0..=whole.max_code / 64).map(|_| AtomicU64::new(0)).collect();
    let add = |segment: &&Arc<Segment>| {
        let (domain, codes) = segment.coded().expect("numbers are always coded");
        let Recoding::Shift(shift) = domain.recoding_to(whole) else { unreachable!("offsets shift") };
        let mut added = 0;
        with_codes!(codes, codes => for code in codes.iter().filter(|&&code| code != 0) {
            let bit = (code.widen() as usize).wrapping_add(shift as usize);
            let (word, mask) = (&bitmap[bit / 64], 1 << (bit % 64));
            // Reading first keeps the cache line shared once its bits are set.
            if word.load(Relaxed) & mask == 0 {
                added += usize::from(word.fetch_or(mask, Relaxed) & mask == 0);
            }
        });
        added
    };
    let (segments, mut distinct) = (column.segments(), 0);
    let rounds = segments.len().div_ceil(ROUND_SEGMENTS);
    for round in 0..rounds {
        let spread: Vec<_> = segments.iter().skip(round).step_by(rounds).collect();
        let added: usize = threads.map(&spread, add).into_iter().sum();
        distinct += added;
        // At this rate the other rounds would add under 2%.
        if added * (rounds - round) * 50 < distinct {
            break;
        }
    }
    distinct
}

/// Equal values have equal hashes, so as many hashes as values prove uniqueness.
fn count_hashes(threads: Threads, column: &Column) -> usize {
    let per_segment = threads.map(column.segments(), |segment| {
        let mut hashes = Vec::with_capacity(hash_count(segment));
        for_each_hash(segment, |hash| hashes.push(hash));
        hashes
    });
    let mut hashes: Vec<u64> = per_segment.into_iter().flatten().collect();
    match threads {
        Threads::One => hashes.sort_unstable(),
        Threads::All => hashes.par_sort_unstable(),
    }
    hashes.dedup();
    hashes.len()
}

/// HyperLogLog, with a standard error of 0.8%.
fn estimate(threads: Threads, column: &Column) -> usize {
    const INDEX_BITS: u32 = 14;
    const REGISTERS: usize = 1 << INDEX_BITS;
    let sketches = threads.map(column.segments(), |segment| {
        let mut ranks = vec![0u8; REGISTERS];
        for_each_hash(segment, |hash| {
            let rank = &mut ranks[hash as usize % REGISTERS];
            *rank = (*rank).max(hash.leading_zeros().min(u64::BITS - INDEX_BITS) as u8 + 1);
        });
        ranks
    });
    let mut ranks = vec![0u8; REGISTERS];
    for sketch in sketches {
        ranks.iter_mut().zip(sketch).for_each(|(rank, other)| *rank = (*rank).max(other));
    }
    let registers = REGISTERS as f64;
    let harmonic =
        0.7213 * registers * registers / ranks.iter().map(|&rank| 0.5f64.powi(rank.into())).sum::<f64>();
    let unused = ranks.iter().filter(|&&rank| rank == 0).count() as f64;
    let few = harmonic < 2.5 * registers && unused > 0.0;
    (if few { registers * (registers / unused).ln() } else { harmonic }).round() as usize
}

/// How often [`for_each_hash`] calls back.
fn hash_count(segment: &Segment) -> usize {
    let entries = segment.coded().and_then(|(domain, _)| domain.entries());
    entries.map_or(segment.len() - segment.nulls, |entries| entries.len())
}

/// Gives the hash of every distinct value at least once, the same in whichever segment the value is.
fn for_each_hash(segment: &Segment, mut visit: impl FnMut(u64)) {
    let text = match segment.coded() {
        Some((&Domain { encoding: Encoding::Offset { base }, .. }, codes)) => {
            return with_codes!(codes, codes => for code in codes.iter().filter(|&&code| code != 0) {
                let value = code.widen().wrapping_add(base as u128);
                visit(mix(value as u64 ^ mix((value >> 64) as u64)));
            });
        }
        Some((Domain { encoding: Encoding::Float, .. }, codes)) => {
            let minus_zero = if codes.width() == 4 { float32_code(-0.0).into() } else { float_code(-0.0) };
            return with_codes!(codes, codes => for code in codes.iter().filter(|&&code| code != 0) {
                // -0.0 equals 0.0, which has the next code.
                let code = code.widen() as u64;
                visit(mix(code + u64::from(code == minus_zero)));
            });
        }
        Some((Domain { encoding: Encoding::Dictionary(entries) | Encoding::Opaque(entries), .. }, _)) => {
            as_bytes(entries)
        }
        None => as_bytes(&segment.decode(0..segment.len())),
    };
    for value in text.iter().flatten() {
        let mut hasher = DefaultHasher::new();
        hasher.write(value);
        visit(hasher.finish());
    }
}

/// The finaliser of SplitMix64: a bijection that spreads every input bit.
fn mix(mut word: u64) -> u64 {
    word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}
