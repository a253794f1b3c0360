//! SUM by one key, on each form of table.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use basalt_operators::{Aggregate, DeviceColumn, Gpu, Groups};
use rayon::prelude::*;

use super::data::{SPARSE, checksum, column, random};
use super::measure;
use crate::error::Result;

const GROUPS: [u64; 4] = [4, 1000, 2_000_000, 50_000_000];
/// Locks are timed among many groups. Among few, they would time only the waiting.
const LOCKED_GROUPS: u64 = 2_000_000;

/// A prime above any number of rows, so its multiples meet each remainder once.
const SHUFFLE: u64 = 2_654_435_761;

/// Never 0, so every row and every group shows in a checksum.
fn value(row: u64) -> u64 {
    random(1, row) % 10_000 + 1
}

pub fn run(gpu: &mut Gpu, rows: usize) -> Result<()> {
    let values = column(gpu, rows, value)?;
    for (name, spacing) in [("dense", 1), ("sparse", SPARSE)] {
        for groups in GROUPS {
            sum(gpu, &format!("SUM by {groups} {name} keys"), &values, |row| {
                random(0, row) % groups * spacing
            })?;
        }
    }
    // With over a billion rows, the sizes of these tables no longer fit 32 bits.
    for (name, spacing) in [("dense", 1), ("sparse", 1_000_003)] {
        sum(gpu, &format!("SUM, a group for each row, {name}"), &values, |row| {
            row * SHUFFLE % rows as u64 * spacing
        })?;
    }
    gpu.force_locks = true;
    let case = format!("SUM by {LOCKED_GROUPS} dense keys, with locks");
    sum(gpu, &case, &values, |row| random(0, row) % LOCKED_GROUPS)
}

fn sum(gpu: &Gpu, case: &str, values: &DeviceColumn, key: impl Fn(u64) -> u64 + Sync) -> Result<()> {
    let rows = values.rows();
    let (keys, sums) = ([column(gpu, rows, &key)?], [Aggregate::Sum(values.clone(), DataType::Int64)]);
    let is_right = |groups: Groups| {
        let arrays = gpu.download(&[groups.keys, groups.values].concat())?;
        let [keys, sums] = [0, 1].map(|index| arrays[index].as_primitive::<Int64Type>().values());
        // Weighting by key is linear, so the rows and their groups' sums give the same total.
        let weighted = |key: u64, value: u64| (random(2, key) | 1).wrapping_mul(value);
        let expected = checksum(rows, |row| weighted(key(row as u64), value(row as u64)));
        let actual = checksum(groups.rows, |group| weighted(keys[group] as u64, sums[group] as u64));
        let mut sorted = keys.to_vec();
        sorted.par_sort_unstable();
        Ok(actual == expected && !sums.contains(&0) && sorted.is_sorted_by(|a, b| a < b))
    };
    measure(gpu, (case, rows), || gpu.aggregate(rows, &keys, &sums), is_right)
}
