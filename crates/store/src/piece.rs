//! One segment of a table with all its columns: in a file, in memory, or both.
//!
//! **Invariant:** a piece's rows never change. While anyone holds one of its segments, it gives out that very
//! one, which is how versions of a column come to share them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use basalt_column::{BATCH_ROWS, Segment, SegmentBuilder};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::Result;
use crate::data_file::{DataFile, DataFileWriter};
use crate::definition::{ColumnEntry, Identity};
use crate::keys::Indexes;
use crate::stage::Stage;

/// A piece below both these sizes stays in memory once it is there, and is not written before its commit.
pub(crate) const SMALL_ROWS: usize = 1 << 16;
pub(crate) const SMALL_BYTES: usize = 4 << 20;

/// The least and the greatest value of a column of integers, dates or the like.
pub(crate) type Bounds = (i128, i128);

#[derive(Debug, Default)]
pub(crate) struct Piece {
    pub(crate) rows: usize,
    pub(crate) file: Option<DataFile>,
    /// Where its rows start in the file. Only a share has less than the whole of one.
    first_row: usize,
    held: HashMap<Identity, Arc<Segment>>,
    /// A cell is locked while its segment is read, so that it is read once.
    lent: Mutex<HashMap<Identity, Arc<Mutex<Weak<Segment>>>>>,
    pub(crate) indexes: Indexes,
}

impl Piece {
    pub(crate) fn in_memory(columns: &[ColumnEntry], segments: Vec<Arc<Segment>>) -> Piece {
        let rows = segments[0].len();
        Piece {
            rows,
            held: columns.iter().map(ColumnEntry::identity).zip(segments).collect(),
            ..Piece::default()
        }
    }

    pub(crate) fn in_file(file: DataFile) -> Piece {
        Piece { rows: file.entry.rows, file: Some(file), ..Piece::default() }
    }

    pub(crate) fn of_rows(file: DataFile, rows: Range<usize>) -> Piece {
        Piece { rows: rows.len(), first_row: rows.start, ..Piece::in_file(file) }
    }

    /// The same rows, now in `file`.
    pub(crate) fn with_file(&self, file: DataFile) -> Piece {
        let mut lent = self.lent.lock().clone();
        lent.extend(
            self.held
                .iter()
                .map(|(column, segment)| (column.clone(), Arc::new(Arc::downgrade(segment).into()))),
        );
        Piece {
            rows: self.rows,
            file: Some(file),
            first_row: 0,
            held: if self.is_small() { self.held.clone() } else { HashMap::new() },
            lent: lent.into(),
            indexes: self.indexes.without(&[]),
        }
    }

    /// Moves a piece that was just made to a staged file, if there is a stage and it is not small.
    pub(crate) fn spilled(self, columns: &[ColumnEntry], stage: Option<&Arc<Stage>>) -> Result<Arc<Piece>> {
        Ok(Arc::new(match stage.filter(|_| !self.is_small()) {
            Some(stage) => self.with_file(self.write(columns, DataFileWriter::staged(stage, columns)?)?),
            None => self,
        }))
    }

    pub(crate) fn write(&self, columns: &[ColumnEntry], mut writer: DataFileWriter) -> Result<DataFile> {
        let segments = columns.iter().map(|column| self.segment(column)).collect::<Result<Vec<_>>>()?;
        for rows in batches(self.rows) {
            writer.push(&segments.iter().map(|segment| segment.decode(rows.clone())).collect::<Vec<_>>())?;
        }
        writer.finish()
    }

    fn is_small(&self) -> bool {
        self.rows < SMALL_ROWS && self.bytes() < SMALL_BYTES
    }

    /// Its size in memory or as a file, whichever is the greater.
    pub(crate) fn bytes(&self) -> usize {
        let held: usize = self.held.values().map(|segment| segment.bytes()).sum();
        held.max(self.file.as_ref().map_or(0, |file| file.entry.bytes as usize))
    }

    /// A column's segment, if that is in memory and not being read just now.
    pub(crate) fn loaded(&self, column: &ColumnEntry) -> Option<Arc<Segment>> {
        let column = column.identity();
        self.held.get(&column).cloned().or_else(|| self.lent.lock().get(&column)?.try_lock()?.upgrade())
    }

    /// Uses no other thread.
    pub(crate) fn segment(&self, column: &ColumnEntry) -> Result<Arc<Segment>> {
        self.read(column, std::slice::from_ref(column))
    }

    /// As [`Self::segment`]. Naming all the table's `columns` lets a file prepare for them at once.
    pub(crate) fn read(&self, column: &ColumnEntry, columns: &[ColumnEntry]) -> Result<Arc<Segment>> {
        if let Some(segment) = self.held.get(&column.identity()) {
            return Ok(segment.clone());
        }
        let cell = self.lent.lock().entry(column.identity()).or_default().clone();
        let mut lent = cell.lock();
        if let Some(segment) = lent.upgrade() {
            return Ok(segment);
        }
        let rows = self.first_row..self.first_row + self.rows;
        let segment =
            match self.file.as_ref().map(|file| file.read(column, columns, rows)).transpose()?.flatten() {
                Some(segment) => Arc::new(segment),
                None => {
                    let values =
                        take(&column.initial_value()?, &UInt32Array::from_value(0, BATCH_ROWS), None)?;
                    encode(column, batches(self.rows).map(|rows| Ok(values.slice(0, rows.len()))))?
                }
            };
        *lent = Arc::downgrade(&segment);
        Ok(segment)
    }

    /// A segment for each of `columns`, made by `make` from the one that it has, on all cores if it is large.
    pub(crate) fn map_columns(
        &self,
        columns: &[ColumnEntry],
        make: impl Fn(usize, Arc<Segment>) -> Result<Arc<Segment>> + Sync,
    ) -> Result<Piece> {
        let at_once = if self.rows < BATCH_ROWS { columns.len() } else { 1 };
        let indices = (0..columns.len()).into_par_iter().with_min_len(at_once);
        let segments = indices.map(|index| make(index, self.read(&columns[index], columns)?));
        Ok(Piece::in_memory(columns, segments.collect::<Result<_>>()?))
    }

    /// `None` if they are not known without reading the column.
    pub(crate) fn bounds(&self, column: &ColumnEntry) -> Result<Option<Bounds>> {
        match (self.loaded(column), &self.file) {
            (Some(segment), _) => Ok(segment.coded().and_then(|(domain, _)| domain.range())),
            (None, Some(file)) => file.bounds(column),
            (None, None) => Ok(None),
        }
    }
}

/// `0..rows`, a batch at a time.
pub(crate) fn batches(rows: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(BATCH_ROWS).map(move |start| start..rows.min(start + BATCH_ROWS))
}

pub(crate) fn encode(
    column: &ColumnEntry,
    arrays: impl Iterator<Item = Result<ArrayRef>>,
) -> Result<Arc<Segment>> {
    let mut builder = SegmentBuilder::new(column.r#type.to_arrow());
    for array in arrays {
        let array = array?;
        if !array.is_empty() {
            builder.push(&array);
        }
    }
    Ok(Arc::new(builder.finish()))
}
