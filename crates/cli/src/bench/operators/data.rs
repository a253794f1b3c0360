//! Random input as a function of the row number, so that checking a result needs no copy of it.

use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::datatypes::DataType;
use basalt_column::{Column, SEGMENT_ROWS, Segment};
use basalt_operators::{DeviceColumn, Gpu};
use rayon::prelude::*;

use crate::error::Result;

/// Keys this far apart cannot index an array, so they are hashed.
pub const SPARSE: u64 = 10_000_000_019;

/// The output of SplitMix64 at step `row` of one of its sequences.
pub fn random(sequence: u64, row: u64) -> u64 {
    let state = (sequence << 56).wrapping_add(row).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let state = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ state >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ state >> 31
}

/// The wrapping sum of a term for each row. With random terms, it tells two sets apart in any order.
pub fn checksum(rows: usize, term: impl Fn(usize) -> u64 + Send + Sync) -> u64 {
    (0..rows).into_par_iter().map(term).reduce(|| 0, u64::wrapping_add)
}

/// A BIGINT column. Each value is below 2^63.
pub fn column(gpu: &Gpu, rows: usize, value: impl Fn(u64) -> u64 + Sync) -> Result<DeviceColumn> {
    Ok(gpu.upload(&stored(rows, value))?)
}

/// The same on the host.
pub fn stored(rows: usize, value: impl Fn(u64) -> u64 + Sync) -> Column {
    let segment = |first: usize| {
        let values = (first..rows.min(first + SEGMENT_ROWS)).map(|row| value(row as u64) as i64);
        Arc::new(Segment::encode(&Int64Array::from_iter_values(values)))
    };
    let segments = (0..rows).into_par_iter().step_by(SEGMENT_ROWS).map(segment).collect();
    Column::new(DataType::Int64, segments)
}
