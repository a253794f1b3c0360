//! An index from each distinct key to one row that has it, the key's representative.

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::Domain;
use basalt_device::{
    Buffer, Counter,
    abi::{self, IndexFindArgs, IndexInsertArgs},
};

use crate::{DeviceColumn, Gpu, Result, RowIds, key::PackedKey, mask::Mask};

/// A direct array of this many slots fits the cache, so it beats hashing however few rows it holds.
const SMALL_DIRECT_SLOTS: usize = 1 << 22;
/// At this many slots a row, a direct array is as large as the hash table would be.
const DIRECT_SLOTS_PER_ROW: usize = 8;

pub(super) struct Index {
    key: PackedKey,
    view: abi::Index,
    rows: usize,
    /// Each row's representative, or `NO_ROW` if its key matches nothing.
    pub representatives: RowIds,
    pub repeated: Counter,
    _entries: Buffer,
}

impl Gpu {
    pub(super) fn index(&self, mut key: PackedKey, rows: usize) -> Result<Index> {
        let (slots, slot_bytes) = match key.make_direct(SMALL_DIRECT_SLOTS.max(rows * DIRECT_SLOTS_PER_ROW)) {
            Some(slots) => (slots, 4),
            None => (rows * 2 + 1, if key.values.is_some() { 16 } else { 8 }),
        };
        let entries = self.lease.filled(slots * slot_bytes, 0xff)?;
        let view = abi::Index { entries: entries.address(), slots: slots as u32 };
        let (representatives, repeated) =
            (self.new_ids(rows, rows)?.with_missing(true), self.lease.counter()?);
        let args = IndexInsertArgs {
            key: key.view,
            index: view,
            representatives: representatives.address(),
            repeated: repeated.address(),
            rows: rows as u32,
        };
        // SAFETY: the key has `rows` rows. A direct index has a slot for each word, and a hashed one more than rows.
        unsafe { self.launch_tiles(abi::INDEX_INSERT, rows, &args) }?;
        Ok(Index { key, view, rows, representatives, repeated, _entries: entries })
    }

    /// The representative that each of `rows` matches, and a mask of the rows that match one.
    pub(super) fn find(&self, index: &Index, key: &PackedKey, rows: usize) -> Result<(RowIds, Mask)> {
        let (matches, mask) = (self.new_ids(rows, index.rows)?.with_missing(true), self.new_mask(rows)?);
        let args = IndexFindArgs {
            key: abi::Key { mode: index.key.view.mode, ..key.view },
            stored: index.key.view.wide,
            index: index.view,
            matches: matches.address(),
            mask: mask.view,
        };
        // SAFETY: `join_keys` gave both keys the same digits, so this one's words suit the index.
        unsafe { self.write_mask(abi::INDEX_FIND, &mask, &args) }?;
        Ok((matches, mask))
    }

    /// For each row, one row that has the same values in all `columns`: the same one for all such rows.
    pub(crate) fn representatives(&self, columns: &[DeviceColumn], rows: usize) -> Result<RowIds> {
        Ok(self.index(self.group_key(columns, rows)?, rows)?.representatives.with_missing(false))
    }

    /// A column that is not NULL in exactly one row of each distinct tuple of `columns`.
    pub fn first_occurrences(&self, columns: &[DeviceColumn], rows: usize) -> Result<DeviceColumn> {
        let flags = self.new_flags(rows)?;
        self.set_flags(&flags, &self.representatives(columns, rows)?)?;
        Ok(flags)
    }

    /// As [`Self::distinct`], but -0.0 and 0.0 differ, as they may to a function.
    pub fn distinct_exactly(&self, columns: &[DeviceColumn], rows: usize) -> Result<(RowIds, RowIds)> {
        let as_codes = |column: &DeviceColumn| {
            let domain = Domain::of_range(DataType::UInt64, 1, column.domain.max_code as i128, true);
            if column.is_float() {
                DeviceColumn { domain: Arc::new(domain), ..column.clone() }
            } else {
                column.clone()
            }
        };
        self.distinct(&columns.iter().map(as_codes).collect::<Vec<_>>(), rows)
    }

    /// One row of each distinct tuple of `columns`, and for each row the position of its tuple in that list.
    pub fn distinct(&self, columns: &[DeviceColumn], rows: usize) -> Result<(RowIds, RowIds)> {
        let (representatives, flags) = (self.representatives(columns, rows)?, self.new_flags(rows)?);
        self.set_flags(&flags, &representatives)?;
        let firsts = self.or_all(self.select(rows, &crate::Condition::not_null(&flags))?, rows)?;
        let positions = self.new_ids(rows, firsts.len())?;
        // Only the representatives' positions are written, and only those are read.
        self.scatter(&positions, &firsts, &self.row_range(0, firsts.len())?)?;
        let [positions] = self.compose([&positions], &representatives)?;
        Ok((firsts, positions))
    }
}
