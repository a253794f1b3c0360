//! Merging small neighbouring pieces, so that their number stays level however small the changes are.
//!
//! A piece takes in the one before it unless that is over twice its size. Sizes then fall geometrically, as the
//! digits of a counter do, and a row is rewritten about once for each doubling.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use basalt_column::{SEGMENT_ROWS, fit_one_array};
use rayon::prelude::*;

use crate::piece::{Piece, SMALL_ROWS, batches, encode};
use crate::stage::Stage;
use crate::table::TableData;
use crate::{Error, Result};

/// Rewriting so few rows costs less than another file does.
const TINY_ROWS: usize = 256;
/// A piece of this many rows is not merged by the append that wrote it, which would double a load's cost.
pub(crate) const BULK_ROWS: usize = 1 << 14;
const MERGED_BYTES: usize = 128 << 20;

/// Neighbouring pieces that could be one.
struct Run {
    pieces: Range<usize>,
    rows: usize,
    bytes: usize,
    is_bulk: bool,
    /// Whether the change calls for the merge. Parts of the table that it did not come near are left alone.
    is_due: bool,
}

impl Run {
    fn takes_in(&self, before: &Run) -> bool {
        let rows = before.rows + self.rows;
        !(self.is_bulk || before.is_bulk)
            && (before.rows <= 2 * self.rows || rows <= TINY_ROWS)
            && rows <= SEGMENT_ROWS
            && before.bytes + self.bytes <= MERGED_BYTES
    }
}

impl TableData {
    /// This with merges around the pieces that `before` lacks. Rows from `first_new` on were appended.
    pub(crate) fn compacted(
        self,
        before: &TableData,
        first_new: u64,
        stage: Option<&Arc<Stage>>,
    ) -> Result<TableData> {
        let runs = self.runs(before, first_new);
        let is_merged = |run: &Run| run.is_due && run.pieces.len() > 1;
        let at_once = match runs.iter().filter(|run| is_merged(run)).count() {
            0 => return Ok(self),
            1 => runs.len(),
            _ => 1,
        };
        let pieces = runs.par_iter().with_min_len(at_once).map(|run| {
            let pieces = &self.pieces[run.pieces.clone()];
            match is_merged(run).then(|| self.merge(pieces)) {
                Some(Ok(Some(merged))) => Ok(vec![merged.spilled(&self.definition.columns, stage)?]),
                // A damaged file is its readers' to report, and must not stop a write that does not need it.
                None | Some(Ok(None) | Err(Error::Damaged { .. })) => Ok(pieces.to_vec()),
                Some(Err(error)) => Err(error),
            }
        });
        Ok(self.with_pieces(pieces.collect::<Result<Vec<_>>>()?.concat()))
    }

    fn runs(&self, before: &TableData, first_new: u64) -> Vec<Run> {
        let old: HashSet<_> = before.pieces.iter().map(Arc::as_ptr).collect();
        let mut runs: Vec<Run> = Vec::new();
        for (index, (piece, rows)) in self.pieces.iter().zip(self.row_ranges()).enumerate() {
            let mut run = Run {
                pieces: index..index + 1,
                rows: piece.rows,
                bytes: piece.bytes(),
                is_bulk: rows.start >= first_new && piece.rows >= BULK_ROWS,
                is_due: piece.rows < SMALL_ROWS && !old.contains(&Arc::as_ptr(piece)),
            };
            // What the last load left is merged by the next.
            if let Some(last) = runs.last_mut() {
                last.is_due |= run.is_bulk;
            }
            while let Some(before) = runs.pop_if(|before| run.takes_in(before)) {
                run.pieces.start = before.pieces.start;
                run.rows += before.rows;
                run.bytes += before.bytes;
                run.is_due |= before.is_due;
            }
            runs.push(run);
        }
        runs
    }

    /// `None` if a nested column is too large for one segment.
    fn merge(&self, pieces: &[Arc<Piece>]) -> Result<Option<Piece>> {
        let columns = &self.definition.columns;
        let mut merged = Vec::new();
        for (column, field) in columns.iter().zip(self.schema.fields()) {
            let segments =
                pieces.iter().map(|piece| piece.read(column, columns)).collect::<Result<Vec<_>>>()?;
            let whole =
                || segments.iter().map(|segment| segment.decode(0..segment.len())).collect::<Vec<_>>();
            if field.data_type().is_nested() && !fit_one_array(&whole()) {
                return Ok(None);
            }
            let arrays = segments
                .iter()
                .flat_map(|segment| batches(segment.len()).map(|rows| Ok(segment.decode(rows))));
            merged.push(encode(column, arrays)?);
        }
        Ok(Some(Piece::in_memory(columns, merged)))
    }
}
