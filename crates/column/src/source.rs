//! Rows on their way into a table: what readers and generators offer, and what the store consumes.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::SEGMENT_ROWS;

/// Rows per batch that keep a wide table's Arrow form in the cache.
pub const BATCH_ROWS: usize = 8192;

/// A failure to read a source. Its message names the cause and the place.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// The rows of one part, in order.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch, SourceError>> + 'a>;

/// A table's rows as numbered parts, which can be read at the same time on different threads.
///
/// The table is its parts in order. No segment spans two parts, so they should be about [`part_rows`] long.
pub trait Source: Send + Sync {
    /// The columns of every batch. Their types need not be canonical.
    fn schema(&self) -> SchemaRef;

    fn parts(&self) -> usize;

    /// The number of rows in all parts, or an estimate of it: the measure of progress.
    fn expected_rows(&self) -> u64;

    fn read(&self, part: usize) -> Result<Batches<'_>, SourceError>;

    /// Where a row of a part comes from, such as its file and line, for a message about it.
    fn place(&self, _part: usize, _row: u64) -> Option<String> {
        None
    }
}

/// How far a load has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Rows read so far.
    pub rows: u64,
    /// [`Source::expected_rows`], which `rows` may pass or never reach.
    pub expected_rows: u64,
}

/// The size of part for a table of `rows`: at most a segment, and such that every core gets as many parts.
pub fn part_rows(rows: u64) -> u64 {
    const MIN_PART_ROWS: u64 = 1 << 16;
    if rows <= MIN_PART_ROWS {
        return MIN_PART_ROWS;
    }
    let parts = rows.div_ceil(SEGMENT_ROWS as u64).next_multiple_of(rayon::current_num_threads() as u64);
    rows.div_ceil(parts).max(MIN_PART_ROWS)
}

/// Batches that are already in memory.
pub struct MemorySource {
    schema: SchemaRef,
    parts: Vec<Vec<RecordBatch>>,
    rows: u64,
}

impl MemorySource {
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> MemorySource {
        let total = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let part_rows = part_rows(total) as usize;
        let mut parts: Vec<Vec<RecordBatch>> = Vec::new();
        let mut rows = 0;
        for batch in batches {
            let mut start = 0;
            while start < batch.num_rows() {
                parts.resize_with(rows / part_rows + 1, Vec::new);
                let len = (batch.num_rows() - start).min(part_rows - rows % part_rows).min(BATCH_ROWS);
                parts[rows / part_rows].push(batch.slice(start, len));
                (start, rows) = (start + len, rows + len);
            }
        }
        MemorySource { schema, parts, rows: total }
    }
}

impl Source for MemorySource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn expected_rows(&self) -> u64 {
        self.rows
    }

    fn read(&self, part: usize) -> Result<Batches<'_>, SourceError> {
        Ok(Box::new(self.parts[part].iter().cloned().map(Ok)))
    }
}
