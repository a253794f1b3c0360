//! Which worker has which rows of a large table.
//!
//! Rendezvous hashing ranks the workers for each segment, by its file's name and their addresses. A segment goes to
//! the first that has room, and is cut where that one is full, so shares are even however few the segments are.
//! The rows of a lost worker are dealt out to the others in the same way, and no other row moves.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    ops::Range,
};

/// A worker's room is rounded up to this many leading bits, so that most appends move nothing.
const ROOM_BITS: u32 = 7;

/// A segment's position in its table, and some of its rows.
pub(super) type Part = (usize, Range<usize>);

/// The parts for each of `live`, which are positions in `addresses`. `segments` are names and numbers of rows.
pub(super) fn assign(
    segments: &[(impl Hash, usize)],
    addresses: &[String],
    live: &[usize],
) -> Vec<Vec<Part>> {
    let rows: usize = segments.iter().map(|segment| segment.1).sum();
    let mut shares: Vec<(usize, Vec<Part>)> = vec![Default::default(); addresses.len()];
    let deal = |shares: &mut [(usize, Vec<Part>)], parts: Vec<Part>, mut workers: Vec<usize>| {
        let even = rows.div_ceil(workers.len());
        let room = even.next_multiple_of(1 << (usize::BITS - even.leading_zeros()).saturating_sub(ROOM_BITS));
        for (segment, mut left) in parts {
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            workers.sort_by_cached_key(|&worker| hasher.hash_one((&segments[segment].0, &addresses[worker])));
            for &worker in &workers {
                let (held, parts) = &mut shares[worker];
                let taken = left.len().min(room - *held);
                parts.extend((taken > 0).then(|| (segment, left.start..left.start + taken)));
                (*held, left.start) = (*held + taken, left.start + taken);
            }
        }
    };
    let whole = segments.iter().enumerate().map(|(position, segment)| (position, 0..segment.1));
    deal(&mut shares, whole.collect(), (0..addresses.len()).collect());
    let lost = (0..addresses.len()).filter(|worker| !live.contains(worker));
    let orphans = lost.flat_map(|worker| shares[worker].1.clone()).collect();
    deal(&mut shares, orphans, live.to_vec());
    live.iter().map(|&worker| std::mem::take(&mut shares[worker].1)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(count: usize) -> Vec<String> {
        (0..count).map(|worker| format!("gpu{worker}:5441")).collect()
    }

    fn segments(count: usize, rows: usize) -> Vec<(usize, usize)> {
        (0..count).map(|name| (name, rows + name * 7 % 5)).collect()
    }

    fn rows(parts: &[Part]) -> usize {
        parts.iter().map(|part| part.1.len()).sum()
    }

    #[test]
    fn every_row_is_in_one_share_and_none_is_much_larger() {
        for (count, size) in [(0, 0), (1, 1), (1, 1000), (3, 960_134), (4, 720_101), (500, 1 << 20)] {
            for (workers, lost) in [(1, 0), (2, 1), (3, 0), (3, 1), (3, 2), (32, 0), (32, 5)] {
                let (segments, live) = (segments(count, size), Vec::from_iter(lost..workers));
                let shares = assign(&segments, &addresses(workers), &live);
                let mut parts = shares.concat();
                parts.sort_by_key(|part| (part.0, part.1.start));
                let mut ends = vec![0; count];
                for (segment, rows) in parts {
                    assert!(rows.start == ends[segment] && !rows.is_empty());
                    ends[segment] = rows.end;
                }
                assert!(ends.iter().eq(segments.iter().map(|segment| &segment.1)));
                let even = ends.iter().sum::<usize>().div_ceil(live.len());
                assert!(shares.iter().all(|share| rows(share) <= even + even / 64));
            }
        }
    }

    #[test]
    fn only_a_lost_workers_rows_move() {
        let (segments, addresses) = (segments(40, 1 << 20), addresses(4));
        let before = assign(&segments, &addresses, &[0, 1, 2, 3]);
        for (worker, after) in [0, 1, 3].into_iter().zip(assign(&segments, &addresses, &[0, 1, 3])) {
            assert!(after.starts_with(&before[worker]));
        }
    }

    #[test]
    fn an_append_moves_little() {
        let (addresses, live) = (addresses(4), [0, 1, 2, 3]);
        for count in 200..220 {
            let [before, after] =
                [count, count + 1].map(|it| assign(&segments(it, 1 << 20), &addresses, &live));
            let moved = |(before, after): (&Vec<Part>, &Vec<Part>)| {
                before.iter().filter(|part| !after.contains(part)).count()
            };
            assert!(before.iter().zip(&after).map(moved).sum::<usize>() <= count / 20);
        }
    }
}
