//! Reading a table on the device. One that is too large for the cache streams through it a chunk at a time, and
//! only the rows that pass its filters stay.

use std::{ops::Range, sync::Arc};

use basalt_column::{Column, Encoding};
use basalt_operators::{Aggregate, Chunk, DeviceColumn, Gpu, MAX_ROWS};
use datafusion::common::ScalarValue;

use super::{
    KeyFilter, Keys, Relation,
    condition::{codes_around, passing},
};
use crate::{
    Canceller, Result,
    cpu::exact_value,
    plan::{Expr, Id, Op},
};

/// A table streams if it would have to upload more than one in this many of the device's bytes.
pub(crate) const WHOLE_SHARE: usize = 4;
/// A chunk has a row for this many of the device's bytes, within these powers of two.
const BYTES_PER_CHUNK_ROW: usize = 256;
const CHUNK_BITS: (u32, u32) = (12, 25);
/// If at most one in this many rows passes, the host picks out their other columns, which spares the bus.
const SPARSE: usize = 16;

/// Some rows of a table, and what they have to pass.
pub(crate) struct Scan<'a> {
    pub columns: Vec<(Id, Arc<Column>)>,
    /// They start at a multiple of 16.
    pub rows: Range<usize>,
    pub predicates: &'a [&'a Expr],
    pub filters: &'a [KeyFilter],
    pub keep: &'a [Id],
}

/// The codes `first..end` of a column outside which no row passes.
type Bound<'a> = (&'a Column, u128, u128);

impl Scan<'_> {
    /// Whether the table is too large to be uploaded whole.
    pub fn streams(&self, gpu: &Gpu) -> bool {
        let (lease, columns) = (gpu.lease(), self.columns.iter().map(|column| &column.1));
        let missing = columns.clone().filter(|column| !gpu.has_version_of(column));
        let bytes: usize = missing.map(|column| column.len() * column.domain().width()).sum();
        bytes > 0 && bytes > (lease.memory_limit() / WHOLE_SHARE).min(lease.available() / 2)
            || columns.clone().any(|column| column.len() > MAX_ROWS)
    }

    pub fn whole(&self, gpu: &Gpu) -> Result<Relation> {
        let resident = |(id, column): &(Id, Arc<Column>)| {
            Ok((
                *id,
                gpu.resident(column)?.sliced(self.rows.clone()).known_unique(column.statistics().unique),
            ))
        };
        let columns = self.columns.iter().map(resident).collect::<Result<_>>()?;
        Relation { rows: self.rows.len(), columns }.filtered(gpu, self.predicates, self.filters, self.keep)
    }

    /// The rows that pass, and how many chunks were read and skipped.
    pub fn streamed(&self, gpu: &Gpu, canceller: &Canceller) -> Result<(Relation, usize, usize)> {
        let bits = (gpu.lease().memory_limit() / BYTES_PER_CHUNK_ROW)
            .max(1)
            .ilog2()
            .clamp(CHUNK_BITS.0, CHUNK_BITS.1);
        let bounds = self.bounds(gpu)?;
        let (mut parts, mut skipped) = (Vec::new(), 0);
        for index in self.rows.start >> bits..self.rows.end.div_ceil(1 << bits) {
            canceller.check()?;
            let rows = (index << bits).max(self.rows.start)..((index + 1) << bits).min(self.rows.end);
            let is_outside = |&(column, first, end): &Bound| {
                column
                    .code_range(rows.clone())
                    .is_none_or(|(least, greatest)| greatest < first || least >= end)
            };
            if bounds.iter().any(is_outside) {
                skipped += 1;
                continue;
            }
            parts.push(self.chunk(gpu, Chunk { bits, index }, rows)?);
            gpu.lease().unpin_unused()?;
        }
        let read = parts.len();
        if parts.is_empty() {
            let empty = |(id, column): &(Id, Arc<Column>)| Ok((*id, gpu.upload_rows(column, 0, &[])?));
            parts.push(Relation { rows: 0, columns: self.kept().map(empty).collect::<Result<_>>()? });
        }
        let mut relation = Relation::concat(gpu, parts)?;
        for ((_, column), (_, stored)) in relation.columns.iter_mut().zip(self.kept()) {
            *column = column.clone().known_unique(stored.statistics().unique);
        }
        Ok((relation, read, skipped))
    }

    /// The codes that any scan has to read, if `passing` rows pass.
    pub fn least_bytes(&self, passing: usize) -> u64 {
        let (tested, width) = (self.tested(), |column: &(Id, Arc<Column>)| column.1.domain().width());
        let first = self.columns.iter().filter(|column| tested.contains(&column.0)).map(width).min();
        let all: usize = self.columns.iter().map(width).sum();
        (first.unwrap_or(0) * (self.rows.len() - passing) + all * passing) as u64
    }

    fn tested(&self) -> Vec<Id> {
        let in_predicates = self.predicates.iter().flat_map(|predicate| predicate.columns());
        in_predicates.chain(self.filters.iter().map(|filter| filter.column)).collect()
    }

    fn kept(&self) -> impl Iterator<Item = &(Id, Arc<Column>)> {
        self.columns.iter().filter(|column| self.keep.contains(&column.0))
    }

    fn chunk(&self, gpu: &Gpu, chunk: Chunk, rows: Range<usize>) -> Result<Relation> {
        let start = chunk.index << chunk.bits;
        let resident = |column: &Column| -> Result<DeviceColumn> {
            Ok(gpu.resident_chunk(column, chunk)?.sliced(rows.start - start..rows.end - start))
        };
        let tested = self.tested();
        let columns = self.columns.iter().filter(|column| tested.contains(&column.0));
        let columns = columns.map(|(id, column)| Ok((*id, resident(column)?))).collect::<Result<_>>()?;
        let tested = Relation { rows: rows.len(), columns };
        let survivors = tested.survivors(gpu, self.predicates, self.filters)?;
        let few = survivors.as_ref().filter(|survivors| survivors.len() * SPARSE <= rows.len());
        let offsets = few.map(|few| gpu.download_ids(few)).transpose()?;

        let mut kept =
            Relation { rows: survivors.as_ref().map_or(rows.len(), |rows| rows.len()), columns: Vec::new() };
        for (id, column) in self.kept() {
            let is_held = gpu.lease().holds(chunk.key(column)) || gpu.lease().holds(column.id());
            let values = match offsets.as_ref().filter(|_| !is_held) {
                Some(offsets) => gpu.upload_rows(column, rows.start, offsets)?,
                None => {
                    let mut values = resident(column)?;
                    survivors.iter().try_for_each(|survivors| gpu.take([&mut values], survivors))?;
                    gpu.gather(vec![&mut values])?;
                    values
                }
            };
            kept.columns.push((*id, values));
        }
        Ok(kept)
    }

    fn bounds(&self, gpu: &Gpu) -> Result<Vec<Bound<'_>>> {
        let stored =
            |id: Option<Id>| self.columns.iter().find(|column| Some(column.0) == id).map(|column| &*column.1);
        let mut bounds = Vec::new();
        for predicate in self.predicates {
            if let (Op::Compare(comparison), [column, value]) = (&predicate.op, &predicate.args[..])
                && let Some(column) = stored(column.as_column())
                && let Some(value) = value.as_literal().filter(|value| !value.is_null())
            {
                let codes = passing(*comparison, codes_around(column.domain(), value)?);
                bounds.extend(codes.map(|(first, end)| (column, first, end)));
            }
        }
        for filter in self.filters {
            let Some(column) = stored(Some(filter.column)) else { continue };
            match &filter.keys {
                Keys::Range(range) if !range.nulls => {
                    let (first, end) = range.codes(column.domain())?;
                    bounds.push((column, first, end));
                }
                Keys::Among(keys) if matches!(keys.domain().encoding, Encoding::Offset { .. }) => {
                    let extremes = [Aggregate::Min(keys.clone()), Aggregate::Max(keys.clone())];
                    let extremes = gpu.download(&gpu.aggregate(keys.rows(), &[], &extremes)?.values)?;
                    let [least, greatest] =
                        [0, 1].map(|index| ScalarValue::try_from_array(&extremes[index], 0));
                    let (least, greatest) = (least?, greatest?);
                    let codes = |value| codes_around(column.domain(), value);
                    bounds.push(match exact_value(&least) {
                        Some(_) => (column, codes(&least)?.0, codes(&greatest)?.1),
                        None if least.is_null() => (column, 0, 0),
                        None => continue,
                    });
                }
                _ => {}
            }
        }
        Ok(bounds)
    }
}
