//! Cuts a source into segments, on all cores.
//!
//! A thread holds one batch in Arrow and one unfinished segment, already encoded or compressed. So memory
//! beyond the result does not depend on the size of the source.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use basalt_column::{BATCH_ROWS, Progress, SEGMENT_ROWS, SegmentBuilder, Source};
use rayon::prelude::*;

use crate::compact::BULK_ROWS;
use crate::conform::Conformer;
use crate::data_file::DataFileWriter;
use crate::definition::ColumnEntry;
use crate::piece::{Piece, SMALL_BYTES, SMALL_ROWS};
use crate::stage::Stage;
use crate::{Error, Result};

/// What the unfinished files of all threads may hold together, however much memory there is.
const FILE_BUFFER_BYTES: usize = 5 << 29;
/// What a thread was measured to need beside its file: batches, and the allocator's slack.
const THREAD_BYTES: usize = 60 << 20;
/// With less than this for each, fewer threads work.
const LEAST_THREAD_BYTES: usize = 100 << 20;
/// A segment keeps a nested column as one Arrow array, whose offsets have 31 bits.
const NESTED_BYTES: usize = 1 << 30;

/// Where the pieces of one load go.
struct Destination<'a> {
    columns: &'a [ColumnEntry],
    stage: Option<&'a Arc<Stage>>,
    /// The bytes seen so far. Only while they are few may pieces do without a file.
    bytes: AtomicUsize,
}

/// The rows of one unfinished piece.
enum Sink {
    Memory(Vec<SegmentBuilder>),
    /// Waits to see whether it is small.
    Undecided(Vec<RecordBatch>),
    File(Box<DataFileWriter>),
}

impl Destination<'_> {
    fn memory(&self) -> Sink {
        Sink::Memory(
            self.columns.iter().map(|column| SegmentBuilder::new(column.r#type.to_arrow())).collect(),
        )
    }

    fn sink(&self) -> Sink {
        if self.stage.is_some() { Sink::Undecided(Vec::new()) } else { self.memory() }
    }

    fn push(&self, sink: &mut Sink, batch: RecordBatch) -> Result<()> {
        match sink {
            Sink::Memory(builders) => {
                builders.iter_mut().zip(batch.columns()).for_each(|(builder, column)| builder.push(column))
            }
            Sink::File(writer) => writer.push(batch.columns())?,
            Sink::Undecided(batches) => {
                let bytes = batch.get_array_memory_size();
                batches.push(batch);
                let is_large = self.bytes.fetch_add(bytes, Relaxed) + bytes >= SMALL_BYTES
                    || batches.iter().map(RecordBatch::num_rows).sum::<usize>() >= SMALL_ROWS;
                if let Some(stage) = self.stage.filter(|_| is_large) {
                    let mut writer = DataFileWriter::staged(stage, self.columns)?;
                    batches.iter().try_for_each(|batch| writer.push(batch.columns()))?;
                    *sink = Sink::File(Box::new(writer));
                }
            }
        }
        Ok(())
    }

    fn finish(&self, sink: Sink) -> Result<Piece> {
        match sink {
            Sink::Memory(builders) => {
                let segments = builders.into_iter().map(|builder| Arc::new(builder.finish()));
                Ok(Piece::in_memory(self.columns, segments.collect()))
            }
            Sink::File(writer) => Ok(Piece::in_file(writer.finish()?)),
            Sink::Undecided(batches) => {
                let mut sink = self.memory();
                batches.into_iter().try_for_each(|batch| self.push(&mut sink, batch))?;
                self.finish(sink)
            }
        }
    }

    /// Whether the piece should end early to save memory. One in memory is going to stay there anyway.
    fn is_full(&self, sink: &Sink, rows: usize) -> bool {
        let Sink::File(writer) = sink else { return false };
        let share = (self.memory_budget() / self.threads()).max(LEAST_THREAD_BYTES) - THREAD_BYTES;
        // Smaller pieces would be merged again, which takes more memory than it saves.
        rows >= BULK_ROWS && writer.buffered_bytes() > share / 2
            || writer.buffered_bytes() > FILE_BUFFER_BYTES / rayon::current_num_threads().max(8)
    }

    fn memory_budget(&self) -> usize {
        self.stage.map_or(usize::MAX, |stage| stage.memory_budget)
    }

    fn threads(&self) -> usize {
        (self.memory_budget() / LEAST_THREAD_BYTES).clamp(1, rayon::current_num_threads())
    }
}

/// Returns the pieces in row order. Without a `stage` they are all in memory.
pub(crate) fn load(
    source: &dyn Source,
    conformer: &Conformer,
    columns: &[ColumnEntry],
    stage: Option<&Arc<Stage>>,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Vec<Arc<Piece>>> {
    let destination = &Destination { columns, stage, bytes: AtomicUsize::new(0) };
    let (rows, failed) = (AtomicU64::new(0), AtomicBool::new(false));
    let expected_rows = source.expected_rows();
    let load_part = |part| {
        let mut cutter = Cutter { destination, open: None, finished: Vec::new() };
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
    let next = AtomicUsize::new(0);
    let take =
        || Some(next.fetch_add(1, Relaxed)).filter(|&part| part < source.parts() && !failed.load(Relaxed));
    let work = |_| {
        std::iter::from_fn(take)
            .map(|part| (part, load_part(part).inspect_err(|_| failed.store(true, Relaxed))))
    };
    let threads = (0..destination.threads().min(source.parts())).into_par_iter().with_max_len(1);
    let mut parts: Vec<_> = threads.flat_map_iter(work).collect();
    parts.sort_by_key(|(part, _)| *part);
    let parts = parts.into_iter().map(|(_, pieces)| pieces);
    let blamed = |error| match error {
        Error::At { .. } => conformer.first_invalid(source).unwrap_or(error),
        error => error,
    };
    Ok(parts.collect::<Result<Vec<_>>>().map_err(blamed)?.concat())
}

/// Deals the batches of one part to one piece after another.
struct Cutter<'a> {
    destination: &'a Destination<'a>,
    open: Option<OpenPiece>,
    finished: Vec<Arc<Piece>>,
}

struct OpenPiece {
    sink: Sink,
    rows: usize,
    nested_bytes: usize,
}

impl Cutter<'_> {
    fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let open = match &mut self.open {
                Some(open) => open,
                none => none.insert(OpenPiece { sink: self.destination.sink(), rows: 0, nested_bytes: 0 }),
            };
            let rows = batch.num_rows().min(SEGMENT_ROWS - open.rows);
            self.destination.push(&mut open.sink, batch.slice(0, rows))?;
            open.rows += rows;
            let nested = batch.columns().iter().filter(|column| column.data_type().is_nested());
            open.nested_bytes += nested.map(|column| column.get_buffer_memory_size()).max().unwrap_or(0);
            if open.rows == SEGMENT_ROWS
                || open.nested_bytes > NESTED_BYTES
                || self.destination.is_full(&open.sink, open.rows)
            {
                self.cut()?;
            }
            batch = batch.slice(rows, batch.num_rows() - rows);
        }
        Ok(())
    }

    fn cut(&mut self) -> Result<()> {
        if let Some(open) = self.open.take() {
            self.finished.push(Arc::new(self.destination.finish(open.sink)?));
        }
        Ok(())
    }
}
