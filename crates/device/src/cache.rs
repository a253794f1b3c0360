//! The columns that stay on a device between queries.
//!
//! Every byte costs the same to upload again, so the benefit of keeping a column is how often it is used.
//! Among equals the newest goes first: a scan larger than the cache then reuses its own memory, rather than
//! pushing out everything else, and finds its beginning still there next time.

use std::cmp::Reverse;

use hashbrown::HashMap;

use crate::Buffer;

/// Set in the key of an entry that belongs to no stored column. Any other has the column's id in its low half.
pub const UNOWNED_KEY: u64 = 1 << 56;

/// The id of the stored column that an entry belongs to.
pub fn owner_of(key: u64) -> Option<u64> {
    (key & UNOWNED_KEY == 0).then_some(key & u64::from(u32::MAX))
}

/// Counts of uses are halved after this many leases, so that an old workload gives way to a new one.
const HALF_LIFE: u64 = 256;

#[derive(Default)]
pub(crate) struct Cache {
    /// Each column, and the clock when it came.
    columns: HashMap<u64, (Buffer, u64)>,
    /// Also of columns that have been evicted.
    uses: HashMap<u64, u32>,
    clock: u64,
    leases: u64,
}

impl Cache {
    pub fn get(&self, key: u64) -> Option<Buffer> {
        self.columns.get(&key).map(|column| column.0.clone())
    }

    pub fn insert(&mut self, key: u64, buffer: Buffer) {
        self.clock += 1;
        self.columns.insert(key, (buffer, self.clock));
    }

    pub fn remove(&mut self, key: u64) {
        self.columns.remove(&key);
    }

    pub fn supersede(&mut self, old: u64, new: u64) {
        self.columns.retain(|&key, _| owner_of(key) != Some(old));
        let uses = self.uses.remove(&old).unwrap_or(0);
        *self.uses.entry(new).or_default() += uses;
    }

    /// The bytes that it has of the stored column `id`, whole or in chunks.
    pub fn bytes_of(&self, id: u64) -> usize {
        let own = self.columns.iter().filter(|&(&key, _)| owner_of(key) == Some(id));
        own.map(|(_, (buffer, _))| buffer.bytes()).sum()
    }

    pub fn count_use(&mut self, key: u64) {
        *self.uses.entry(key).or_default() += 1;
    }

    pub fn count_lease(&mut self) {
        self.leases += 1;
        if self.leases.is_multiple_of(HALF_LIFE) {
            self.uses.values_mut().for_each(|uses| *uses /= 2);
            self.uses.retain(|_, uses| *uses > 0);
        }
    }

    fn uses(&self, key: u64) -> u32 {
        self.uses.get(&key).copied().unwrap_or(0)
    }

    /// Each column's key, bytes and recent uses.
    pub fn list(&self) -> impl Iterator<Item = (u64, usize, u32)> {
        self.columns.iter().map(|(&key, (buffer, _))| (key, buffer.bytes(), self.uses(key)))
    }

    /// The bytes of the columns that no lease holds.
    pub fn evictable(&self) -> usize {
        self.columns.values().filter(|column| !column.0.is_shared()).map(|column| column.0.bytes()).sum()
    }

    pub fn evict_one(&mut self) -> bool {
        let unpinned = self.columns.iter().filter(|(_, (buffer, _))| !buffer.is_shared());
        let least =
            unpinned.min_by_key(|&(&key, &(_, came))| (self.uses(key), Reverse(came))).map(|(&key, _)| key);
        least.is_some_and(|key| self.columns.remove(&key).is_some())
    }
}
