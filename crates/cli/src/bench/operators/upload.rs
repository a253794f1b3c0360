//! `basalt bench upload`: stored columns on their way to the GPU, as when a table streams.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use basalt_operators::Gpu;

use super::data::{checksum, random, stored};
use super::measure;
use crate::error::Result;

pub fn run(gpu: &Gpu, rows: usize) -> Result<()> {
    // Each segment has its own least value, so its codes are shifted on the way.
    for (case, bits, rows) in [
        ("2-byte codes", 15, rows),
        ("4-byte codes", 31, rows),
        ("4-byte codes, a short chunk", 31, rows.div_ceil(64)),
    ] {
        let value = |row| random(0, row) >> (64 - bits);
        let column = stored(rows, value);
        measure(
            gpu,
            (case, rows),
            || gpu.upload(&column),
            |uploaded| {
                let values = gpu.download(&[uploaded])?.remove(0);
                let values = values.as_primitive::<Int64Type>().values();
                Ok(checksum(rows, |row| u64::from(values[row] as u64 != value(row as u64))) == 0)
            },
        )?;
    }
    Ok(())
}
