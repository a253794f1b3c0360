//! The table of groups: choosing its form, and filling it.

use basalt_device::{
    Buffer, DeviceError,
    abi::{self, GroupScanArgs, GroupTable, InsertArgs},
};

use super::layout::Layout;
use crate::{Error, Gpu, MAX_ROWS, Result, RowIds, key::PackedKey};

/// Clearing and scanning this many slots costs less than a launch, so they are direct whatever the rows.
const SMALL_DIRECT_SLOTS: usize = 1 << 16;
/// A hash table has this many slots for each group that there could be.
const SLOTS_PER_GROUP: usize = 2;
/// A table that may be too small counts as full when a key has been turned away this often.
const PROBE_LIMIT: u32 = 128;
/// A table that there is no memory for is tried again at this fraction of its size.
const SHRINKAGE: usize = 4;
/// From this many rows on, the first few are grouped to see whether a small table may do.
const MIN_SAMPLED_ROWS: usize = 1 << 22;
pub(super) const SAMPLE_ROWS: usize = 1 << 17;
const FEW_GROUPS_SLOTS: usize = 1 << 19;
/// The shared memory of a block's cache of groups. More would take the L1 cache that gathers need.
const CACHE_BYTES: usize = 32 << 10;
/// The rows that a block should have for each local entry, to repay clearing and merging it.
const ROWS_PER_LOCAL_ENTRY: usize = 4;

pub(super) struct Table {
    pub view: GroupTable,
    _entries: Buffer,
}

impl Gpu {
    pub(super) fn fill_table(&self, key: &mut PackedKey, layout: &mut Layout, rows: usize) -> Result<Table> {
        if let Some(slots) = key.make_direct(SMALL_DIRECT_SLOTS.max(rows * SLOTS_PER_GROUP)) {
            let table = self.new_table(layout, slots, false)?;
            self.insert(&table, key, layout, rows, u32::MAX)?;
            return Ok(table);
        }
        layout.make_room_for_key();
        // Room for every row needs no wait to see whether it sufficed, but is slow to clear and scan.
        let enough = (rows * SLOTS_PER_GROUP + 1).min(MAX_ROWS);
        let mut slots = if rows >= MIN_SAMPLED_ROWS && self.sampled_groups(key)? <= SAMPLE_ROWS / 32 {
            FEW_GROUPS_SLOTS
        } else {
            enough
        };
        let mut too_small = 0;
        loop {
            let table = match self.new_table(layout, slots, true) {
                Err(Error::Device(DeviceError::OutOfMemory { .. })) if slots / SHRINKAGE > too_small => {
                    slots /= SHRINKAGE;
                    continue;
                }
                table => table?,
            };
            if self.insert(&table, key, layout, rows, if slots < enough { PROBE_LIMIT } else { u32::MAX })? {
                return Ok(table);
            }
            (too_small, slots) = (slots, enough);
        }
    }

    /// The groups among the first [`SAMPLE_ROWS`] rows of a key that is not direct.
    pub(super) fn sampled_groups(&self, key: &PackedKey) -> Result<usize> {
        let mut layout = Layout::new(SAMPLE_ROWS, &[], false)?;
        layout.make_room_for_key();
        let table = self.new_table(&layout, SAMPLE_ROWS * SLOTS_PER_GROUP, true)?;
        self.insert(&table, key, &layout, SAMPLE_ROWS, u32::MAX)?;
        Ok(self.occupied_slots(&table)?.0.map_or(SAMPLE_ROWS, |slots| slots.len()))
    }

    fn new_table(&self, layout: &Layout, slots: usize, hashed: bool) -> Result<Table> {
        let words = slots * layout.stride as usize;
        let entries = self.lease.allocate(words * 8)?;
        let (stride, count_word) = (layout.stride, layout.count_word);
        let view = GroupTable {
            entries: entries.address(),
            slots: slots as u32,
            stride,
            count_word,
            hashed: hashed.into(),
        };
        let blocks = self.resident_blocks(words.div_ceil(abi::BLOCK_THREADS as usize), 32);
        // SAFETY: the kernel writes `slots * stride` words.
        unsafe { self.lease.launch(abi::AGGREGATE_INITIALISE, blocks, 0, &view) }?;
        Ok(Table { view, _entries: entries })
    }

    /// Returns whether every row found a slot.
    fn insert(
        &self,
        table: &Table,
        key: &PackedKey,
        layout: &Layout,
        rows: usize,
        probe_limit: u32,
    ) -> Result<bool> {
        let (states, full) = (self.listed(&layout.states)?, self.lease.counter()?);
        let mut args = InsertArgs {
            key: key.view,
            table: table.view,
            states: states.address,
            few: states.few,
            full: full.address(),
            probe_limit,
            state_count: layout.states.len() as u32,
            rows: rows as u32,
            marks_only: (table.view.hashed == 0 && layout.results.is_empty()).into(),
            lock_word: layout.lock_word,
            lock_all: self.force_locks.into(),
            ..InsertArgs::default()
        };
        let blocks =
            self.resident_blocks(rows.div_ceil((abi::AGGREGATE_THREADS * abi::THREAD_ROWS) as usize), 2);
        let (kernel, shared) = if layout.lock_word == abi::NO_WORD {
            (abi::AGGREGATE_INSERT, self.choose_local(&mut args, rows / blocks.max(1)))
        } else {
            (abi::AGGREGATE_INSERT_LOCKED, 0)
        };
        // A lane with copies of its own never meets its neighbours.
        let is_narrow = |state: &abi::State| state.kind != abi::STATE_SUM_CARRIED && state.column.width <= 8;
        args.combines = (args.copies < 4 && layout.states.iter().all(is_narrow)).into();
        // SAFETY: the key and the states have `rows` rows, a direct table has a slot for each word, the
        // layout's words lie within the stride, and `choose_local` sized the shared memory.
        unsafe { self.lease.launch(kernel, blocks, shared as u32, &args) }?;
        Ok(probe_limit == u32::MAX || self.lease.read(&full)? == 0)
    }

    /// Sets how blocks gather rows before they touch the table, and returns the shared memory for that.
    fn choose_local(&self, args: &mut InsertArgs, block_rows: usize) -> usize {
        let GroupTable { slots, stride, count_word, hashed, .. } = args.table;
        let (slots, entry_bytes) = (slots as usize, stride as usize * 8);
        let worthwhile = block_rows / ROWS_PER_LOCAL_ENTRY;
        // Two blocks share a processor, and the driver keeps a little for each.
        let room = self.lease.info().shared_bytes as usize / 2 - 2048;
        if args.marks_only != 0 {
            return 0;
        }
        if hashed == 0 && slots <= worthwhile.min(room / entry_bytes) {
            let copies = 1 << (worthwhile.min(CACHE_BYTES / entry_bytes) / slots).clamp(1, 32).ilog2();
            (args.local, args.copies, args.local_entries) =
                (abi::LOCAL_ALL, copies as u32, (slots * copies) as u32);
            return slots * copies * entry_bytes;
        }
        let entries = worthwhile.min(CACHE_BYTES / (entry_bytes + 4));
        if entries == 0 || count_word == stride {
            return 0;
        }
        (args.local, args.local_entries) = (abi::LOCAL_CACHE, 1 << entries.ilog2());
        args.local_entries as usize * (entry_bytes + 4)
    }

    /// The slots that hold a group, or `None` if all do, and the most rows in a group if they are counted.
    pub(super) fn occupied_slots(&self, table: &Table) -> Result<(Option<RowIds>, usize)> {
        let mask = self.new_mask(table.view.slots as usize)?;
        let args =
            GroupScanArgs { table: table.view, mask: mask.view, most_rows: mask.total.second_address() };
        // SAFETY: the mask has a row for each slot.
        unsafe { self.write_mask(abi::AGGREGATE_SCAN, &mask, &args) }?;
        let [groups, most_rows] = self.lease.read_both(&mask.total)?;
        Ok((self.expand(&mask, groups as usize)?, most_rows as usize))
    }
}
