//! Cuts a source into segments, on all cores.
//!
//! A thread holds one batch in Arrow and one unfinished segment, already encoded or compressed. So memory
//! beyond the result does not depend on the size of the source.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use basalt_column::{BATCH_ROWS, Progress, SEGMENT_ROWS, Segment, SegmentBuilder, Source};
use rayon::prelude::*;

use crate::conform::Conformer;
use crate::data_file::DataFileWriter;
use crate::manifest::FileEntry;
use crate::{Error, Result};

/// What the unfinished files of all threads may hold together.
const FILE_BUFFER_BYTES: usize = 5 << 29;
/// A segment keeps a nested column as one Arrow array, whose offsets have 31 bits.
const NESTED_BYTES: usize = 1 << 30;

/// Where the rows of one segment go.
pub(crate) trait Sink {
    type Output: Send;

    fn push(&mut self, batch: &RecordBatch) -> Result<()>;
    /// Whether the segment should end early to save memory.
    fn is_full(&self) -> bool;
    fn finish(self) -> Result<Self::Output>;
}

pub(crate) struct InMemory(Vec<SegmentBuilder>);

impl InMemory {
    pub(crate) fn new(schema: &Schema) -> InMemory {
        InMemory(schema.fields().iter().map(|field| SegmentBuilder::new(field.data_type().clone())).collect())
    }
}

impl Sink for InMemory {
    type Output = Vec<Arc<Segment>>;

    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.0.iter_mut().zip(batch.columns()).for_each(|(builder, column)| builder.push(column));
        Ok(())
    }

    /// What it holds is going to stay in memory anyway.
    fn is_full(&self) -> bool {
        false
    }

    fn finish(self) -> Result<Self::Output> {
        Ok(self.0.into_iter().map(|builder| Arc::new(builder.finish())).collect())
    }
}

impl Sink for DataFileWriter {
    type Output = FileEntry;

    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        DataFileWriter::push(self, batch)
    }

    fn is_full(&self) -> bool {
        self.buffered_bytes() > FILE_BUFFER_BYTES / rayon::current_num_threads().max(8)
    }

    fn finish(self) -> Result<FileEntry> {
        DataFileWriter::finish(self)
    }
}

/// Returns the number of rows, and the segments in row order.
pub(crate) fn load<S: Sink>(
    source: &dyn Source,
    conformer: &Conformer,
    progress: &(dyn Fn(Progress) + Sync),
    new_sink: impl Fn() -> Result<S> + Sync,
) -> Result<(u64, Vec<S::Output>)> {
    let (rows, failed) = (AtomicU64::new(0), AtomicBool::new(false));
    let expected_rows = source.expected_rows();
    let load_part = |part| {
        let mut cutter = Cutter { new_sink: &new_sink, open: None, finished: Vec::new() };
        let mut done = 0;
        for batch in source.read(part).map_err(Error::Source)?.take_while(|_| !failed.load(Relaxed)) {
            let batch = batch.map_err(Error::Source)?;
            for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                let slice = batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start));
                cutter.push(
                    conformer.conform(&slice, |row| source.place(part, done + (start + row) as u64))?,
                )?;
            }
            let added = batch.num_rows() as u64;
            done += added;
            progress(Progress { rows: rows.fetch_add(added, Relaxed) + added, expected_rows });
        }
        cutter.cut()?;
        Ok(cutter.finished)
    };
    let parts = (0..source.parts()).into_par_iter().with_max_len(1);
    let parts = parts.map(|part| load_part(part).inspect_err(|_| failed.store(true, Relaxed)));
    let segments = parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    Ok((rows.into_inner(), segments))
}

/// Deals the batches of one part to one segment after another.
struct Cutter<'a, S: Sink> {
    new_sink: &'a dyn Fn() -> Result<S>,
    open: Option<OpenSegment<S>>,
    finished: Vec<S::Output>,
}

struct OpenSegment<S> {
    sink: S,
    rows: usize,
    nested_bytes: usize,
}

impl<S: Sink> Cutter<'_, S> {
    fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let open = match &mut self.open {
                Some(open) => open,
                none => none.insert(OpenSegment { sink: (self.new_sink)()?, rows: 0, nested_bytes: 0 }),
            };
            let rows = batch.num_rows().min(SEGMENT_ROWS - open.rows);
            open.sink.push(&batch.slice(0, rows))?;
            open.rows += rows;
            let nested = batch.columns().iter().filter(|column| column.data_type().is_nested());
            open.nested_bytes += nested.map(|column| column.get_buffer_memory_size()).max().unwrap_or(0);
            if open.rows == SEGMENT_ROWS || open.nested_bytes > NESTED_BYTES || open.sink.is_full() {
                self.cut()?;
            }
            batch = batch.slice(rows, batch.num_rows() - rows);
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        self.finished.extend(self.open.take().map(|open| open.sink.finish()).transpose()?);
        Ok(())
    }
}
