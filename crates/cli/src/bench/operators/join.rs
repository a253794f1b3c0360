//! Inner joins of a large table with a small one, from building the index to listing the pairs.

use basalt_operators::{Error, Gpu, Join, Joined, Keep, KeyPair, RowIds};

use super::data::{SPARSE, checksum, column, random};
use super::measure;
use crate::error::Result;

const LEFT_ROWS_PER_RIGHT_ROW: usize = 100;

pub fn run(gpu: &Gpu, rows: usize) -> Result<()> {
    join(gpu, "dense unique keys", rows, 1, 1)?;
    join(gpu, "sparse unique keys", rows, SPARSE, 1)?;
    join(gpu, "dense keys, in fours", rows, 1, 4)?;
    join(gpu, "copies of one key", rows, SPARSE, rows.div_ceil(LEFT_ROWS_PER_RIGHT_ROW) as u64)
}

/// The right side has each key `copies` times. Whatever that is, there are half as many pairs as left rows.
fn join(gpu: &Gpu, case: &str, left_rows: usize, spacing: u64, copies: u64) -> Result<()> {
    let distinct = left_rows.div_ceil(LEFT_ROWS_PER_RIGHT_ROW * copies as usize) as u64;
    let right_rows = (distinct * copies) as usize;
    let left_key = |row| random(0, row) % (2 * distinct * copies);
    let keys = [KeyPair {
        left: column(gpu, left_rows, |row| left_key(row) * spacing)?,
        right: column(gpu, right_rows, |row| row % distinct * spacing)?.known_unique(copies == 1),
        nulls_equal: false,
    }];
    let join = Join::<Error> { left_rows, right_rows, keys: &keys, residual: None };

    let is_right = |joined: Joined| {
        let listed = |ids: &Option<RowIds>| match ids {
            Some(ids) => gpu.download_ids(ids),
            None => Ok((0..joined.rows as u32).collect()),
        };
        let (lefts, rights) = (listed(&joined.left)?, listed(&joined.right)?);
        let mark = |left: u64, right: u64| random(1, left << 32 | right);
        let expected = checksum(left_rows, |row| {
            let key = left_key(row as u64);
            let matches = (0..if key < distinct { copies } else { 0 }).map(|copy| key + copy * distinct);
            matches.map(|right| mark(row as u64, right)).fold(0, u64::wrapping_add)
        });
        Ok(checksum(joined.rows, |pair| mark(lefts[pair].into(), rights[pair].into())) == expected)
    };
    let case = format!("with {right_rows} {case}");
    measure(gpu, (&case, left_rows), || gpu.join(&join, Keep::default()), is_right)
}
