//! Text files of delimited fields, read on all cores in two passes.
//!
//! [`scan`] checks a whole file, cuts it into chunks of whole records and gathers what its columns hold.
//! [`DelimitedSource`] then turns the chunks into batches. Neither depends on the number of threads.

mod builder;
mod records;
mod scan;
mod source;

use std::path::PathBuf;

pub(crate) use records::{Dialect, Position, Records};
pub(crate) use scan::{CHUNK_BYTES, scan};
pub(crate) use source::DelimitedSource;

/// Where a file's rows and columns are.
pub(crate) struct Layout {
    pub(crate) path: PathBuf,
    pub(crate) dialect: Dialect,
    /// The first row.
    pub(crate) start: Position,
    /// For each column of the table, its field in a record. Every field has a column.
    pub(crate) positions: Vec<usize>,
}
