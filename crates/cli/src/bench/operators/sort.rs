//! The radix sort alone, and then as ORDER BY uses it.

use basalt_operators::{Gpu, SortKey};
use rayon::prelude::*;

use super::data::{column, random};
use super::measure;
use crate::error::Result;

/// Long keys take several times the memory of pairs, so they get at most this many rows.
const MAX_ORDER_BY_ROWS: usize = 100_000_000;
/// The bits of each key. Among that many rows, the first word leaves ties in about one row in ten.
const KEY_BITS: [u32; 2] = [30, 60];

pub fn run(gpu: &Gpu, rows: usize) -> Result<()> {
    pairs(gpu, rows)?;
    order_by(gpu, rows.min(MAX_ORDER_BY_ROWS))
}

fn pairs(gpu: &Gpu, rows: usize) -> Result<()> {
    let key = |row: u64| random(0, row) as u32;
    let keys = gpu.lease().upload_from(rows * 4, &|offset, piece| {
        let keys = piece.chunks_exact_mut(4).enumerate();
        keys.for_each(|(index, bytes)| {
            bytes.copy_from_slice(&key((offset / 4 + index) as u64).to_le_bytes())
        });
    })?;
    let ids = gpu.row_range(0, rows)?;
    let sort = || gpu.sort_pairs(&keys, &ids);
    measure(gpu, ("32-bit keys with row ids", rows), sort, |(keys, ids)| {
        let (mut sorted, order) = (vec![0u32; rows], gpu.download_ids(&ids)?);
        gpu.lease().download(&keys, 0, &mut sorted)?;
        let paired = sorted.par_iter().zip(&order).all(|(&sorted, &row)| sorted == key(row.into()));
        Ok(paired && are_least(&order, rows, rows, key))
    })
}

fn order_by(gpu: &Gpu, rows: usize) -> Result<()> {
    // The second key's low bits alone vary within a value of the first, so the tie pass has work.
    let first = |row| random(1, row) >> (64 - KEY_BITS[0]);
    let second = |row| random(2, first(row)) >> (64 - KEY_BITS[1]) ^ random(3, row) >> 44;
    let keys = [column(gpu, rows, first)?, column(gpu, rows, second)?].map(|column| SortKey {
        column,
        descending: false,
        nulls_first: false,
    });
    for (case, limit) in [("ORDER BY two keys of 90 bits", rows), ("the same with LIMIT 100", 100)] {
        let sort = || gpu.sort(rows, &keys, limit);
        measure(gpu, (case, rows), sort, |order| {
            Ok(are_least(&gpu.download_ids(&order)?, limit.min(rows), rows, |row| (first(row), second(row))))
        })?;
    }
    Ok(())
}

/// Whether `order` is the `count` least of `rows`, by key and then by row number.
fn are_least<K: Ord + Sync>(order: &[u32], count: usize, rows: usize, key: impl Fn(u64) -> K + Sync) -> bool {
    let place = |row: u32| (key(row.into()), row);
    let ascends = order.par_windows(2).all(|pair| place(pair[0]) < place(pair[1]));
    if order.len() != count || !ascends || order.par_iter().any(|&row| row as usize >= rows) {
        return false;
    }
    let last = place(order[count - 1]);
    (0..rows as u32).into_par_iter().filter(|&row| place(row) <= last).count() == count
}

#[cfg(test)]
mod tests {
    use super::are_least;

    #[test]
    fn only_the_stable_order_passes() {
        let passes = |order: &[u32]| are_least(order, 3, 4, |row| [5, 1, 5, 9, 0][row as usize]);
        assert!(passes(&[1, 0, 2]));
        for wrong in [&[1, 2, 0][..], &[1, 0, 0], &[1, 0, 3], &[1, 0], &[4, 1, 2]] {
            assert!(!passes(wrong), "{wrong:?}");
        }
    }
}
