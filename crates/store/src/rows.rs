//! Reading, updating and deleting rows by their positions, which always ascend.
//!
//! A change makes new pieces in place of those that it touches, and shares all the others.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, BooleanBufferBuilder, UInt32Array, new_empty_array};
use arrow::compute::{concat, filter, interleave, take};
use basalt_column::BATCH_ROWS;
use rayon::prelude::*;

use crate::Result;
use crate::piece::{Piece, batches, encode};
use crate::stage::Stage;
use crate::table::TableData;

/// Those of some rows that are in one piece.
pub(crate) struct Share<'a> {
    pub(crate) piece: &'a Arc<Piece>,
    /// The position of the piece's first row.
    pub(crate) start: u64,
    pub(crate) rows: &'a [u64],
    /// How many of all the rows come before these.
    skipped: usize,
}

impl Share<'_> {
    /// Those in a batch of the piece, each as its number among all the rows and its offset in the batch.
    fn in_batch(&self, batch: &Range<usize>) -> impl ExactSizeIterator<Item = (usize, usize)> {
        let first = self.start + batch.start as u64;
        let within = between(self.rows, &(first..first + batch.len() as u64));
        within.map(move |at| (self.skipped + at, (self.rows[at] - first) as usize))
    }
}

/// Which of `rows` are in `range`.
fn between(rows: &[u64], range: &Range<u64>) -> Range<usize> {
    rows.partition_point(|&row| row < range.start)..rows.partition_point(|&row| row < range.end)
}

impl TableData {
    /// One for each piece.
    pub(crate) fn shares<'a>(&'a self, rows: &'a [u64]) -> Vec<Share<'a>> {
        let share = |(piece, range): (&'a Arc<Piece>, Range<u64>)| {
            let within = between(rows, &range);
            Share { piece, start: range.start, skipped: within.start, rows: &rows[within] }
        };
        self.pieces.iter().zip(self.row_ranges()).map(share).collect()
    }

    pub(crate) fn take(&self, column: usize, rows: &[u64]) -> Result<ArrayRef> {
        let mut arrays = vec![new_empty_array(self.schema.field(column).data_type())];
        for share in self.shares(rows).iter().filter(|share| !share.rows.is_empty()) {
            let segment = share.piece.read(&self.definition.columns[column], &self.definition.columns)?;
            for near in share.rows.chunk_by(|a, b| a / BATCH_ROWS as u64 == b / BATCH_ROWS as u64) {
                let offset = |row: u64| (row - share.start) as usize;
                let decoded = segment.decode(offset(near[0])..offset(near[near.len() - 1]) + 1);
                let wanted = UInt32Array::from_iter_values(near.iter().map(|row| (row - near[0]) as u32));
                arrays.push(take(&decoded, &wanted, None)?);
            }
        }
        Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    }

    /// The version in which `rows` have `values` in `columns`.
    pub(crate) fn update(
        &self,
        rows: &[u64],
        columns: &[usize],
        values: &[ArrayRef],
        stage: Option<&Arc<Stage>>,
    ) -> Result<TableData> {
        let entries = &self.definition.columns;
        let ids: Vec<i32> = columns.iter().map(|&column| entries[column].id).collect();
        self.rewrite(rows, stage, |share| {
            let mut piece = share.piece.map_columns(entries, |index, segment| {
                let Some(at) = columns.iter().position(|&column| column == index) else { return Ok(segment) };
                let patched = |batch: Range<usize>| {
                    patch(segment.decode(batch.clone()), &values[at], share.in_batch(&batch))
                };
                encode(&entries[index], batches(segment.len()).map(patched))
            })?;
            piece.indexes = share.piece.indexes.without(&ids);
            Ok(Some(piece))
        })
    }

    /// The version without `rows`.
    pub(crate) fn delete(&self, rows: &[u64], stage: Option<&Arc<Stage>>) -> Result<TableData> {
        let entries = &self.definition.columns;
        self.rewrite(rows, stage, |share| {
            if share.rows.len() == share.piece.rows {
                return Ok(None);
            }
            let keep = |batch: Range<usize>| {
                let mut keep = BooleanBufferBuilder::new(batch.len());
                keep.append_n(batch.len(), true);
                share.in_batch(&batch).for_each(|(_, offset)| keep.set_bit(offset, false));
                (batch, BooleanArray::from(keep.finish()))
            };
            let masks: Vec<_> = batches(share.piece.rows).map(keep).collect();
            let piece = share.piece.map_columns(entries, |index, segment| {
                let kept =
                    masks.iter().map(|(batch, keep)| Ok(filter(&segment.decode(batch.clone()), keep)?));
                encode(&entries[index], kept)
            });
            piece.map(Some)
        })
    }

    /// The version in which `change` has replaced each piece that has some of `rows`.
    fn rewrite(
        &self,
        rows: &[u64],
        stage: Option<&Arc<Stage>>,
        change: impl Fn(&Share) -> Result<Option<Piece>> + Sync,
    ) -> Result<TableData> {
        let shares = self.shares(rows);
        let is_one = shares.iter().filter(|share| !share.rows.is_empty()).count() <= 1;
        let shares = shares.par_iter().with_min_len(if is_one { shares.len().max(1) } else { 1 });
        let pieces = shares.map(|share| match share.rows {
            [] => Ok(Some(share.piece.clone())),
            _ => change(share)?.map(|piece| piece.spilled(&self.definition.columns, stage)).transpose(),
        });
        Ok(self.with_pieces(pieces.filter_map(Result::transpose).collect::<Result<_>>()?))
    }

    /// The version that has `pieces` at its end.
    pub(crate) fn append(&self, pieces: Vec<Arc<Piece>>) -> TableData {
        self.with_pieces([self.pieces.clone(), pieces].concat())
    }

    /// Pieces with the rows from `first` on.
    pub(crate) fn tail(&self, first: u64, stage: Option<&Arc<Stage>>) -> Result<Vec<Arc<Piece>>> {
        let whole = self.row_ranges().take_while(|rows| rows.end <= first).count();
        let rest = self.with_pieces(self.pieces[whole..].to_vec());
        let surplus = rest.rows() - (self.rows() - first);
        Ok(rest.delete(&Vec::from_iter(0..surplus), stage)?.pieces)
    }
}

/// `old` with some of `new`'s values, each given by its position there and its place in `old`.
fn patch(
    old: ArrayRef,
    new: &ArrayRef,
    changes: impl ExactSizeIterator<Item = (usize, usize)>,
) -> Result<ArrayRef> {
    if changes.len() == 0 {
        return Ok(old);
    }
    let mut sources: Vec<(usize, usize)> = (0..old.len()).map(|row| (0, row)).collect();
    changes.for_each(|(value, place)| sources[place] = (1, value));
    Ok(interleave(&[old.as_ref(), new.as_ref()], &sources)?)
}
