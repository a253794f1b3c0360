//! Keeps the columns that were read from disk, within a budget.
//!
//! A column that someone else holds is never evicted, since that would free nothing. So the budget is
//! exceeded if running queries need more than it.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use basalt_column::Column;
use parking_lot::Mutex;

#[derive(Debug)]
pub(crate) struct Cache {
    budget: AtomicUsize,
    clock: AtomicU64,
    /// Tables own their slots, so that dropping a table frees its columns.
    slots: Mutex<Vec<Weak<Slot>>>,
}

/// The place of one column of one table.
#[derive(Debug, Default)]
pub(crate) struct Slot {
    /// Locked while it is read from disk, so that it is read once.
    pub(crate) column: Mutex<Option<Arc<Column>>>,
    bytes: AtomicUsize,
    last_use: AtomicU64,
}

impl Cache {
    pub(crate) fn new() -> Cache {
        let budget = AtomicUsize::new(host_memory() / 4 * 3);
        Cache { budget, clock: AtomicU64::new(0), slots: Mutex::new(Vec::new()) }
    }

    pub(crate) fn slot(&self) -> Arc<Slot> {
        let slot = Arc::<Slot>::default();
        let mut slots = self.slots.lock();
        if slots.len() == slots.capacity() {
            slots.retain(|slot| slot.strong_count() > 0);
        }
        slots.push(Arc::downgrade(&slot));
        slot
    }

    pub(crate) fn touch(&self, slot: &Slot) {
        slot.last_use.store(self.clock.fetch_add(1, Relaxed), Relaxed);
    }

    /// Accounts for a column that was just put in `slot`.
    pub(crate) fn admit(&self, slot: &Slot, column: &Column) {
        slot.bytes.store(column.bytes(), Relaxed);
        self.evict();
    }

    pub(crate) fn budget(&self) -> usize {
        self.budget.load(Relaxed)
    }

    pub(crate) fn set_budget(&self, bytes: usize) {
        self.budget.store(bytes, Relaxed);
        self.evict();
    }

    pub(crate) fn bytes(&self) -> usize {
        self.slots.lock().iter().filter_map(Weak::upgrade).map(|slot| slot.bytes.load(Relaxed)).sum()
    }

    fn evict(&self) {
        let mut excess = self.bytes().saturating_sub(self.budget.load(Relaxed));
        if excess == 0 {
            return;
        }
        let mut slots: Vec<Arc<Slot>> = self.slots.lock().iter().filter_map(Weak::upgrade).collect();
        slots.sort_by_cached_key(|slot| slot.last_use.load(Relaxed));
        for slot in slots {
            if let Some(mut column) = slot.column.try_lock()
                && column.take_if(|column| excess > 0 && Arc::strong_count(column) == 1).is_some()
            {
                excess = excess.saturating_sub(slot.bytes.swap(0, Relaxed));
            }
        }
    }
}

/// The machine's memory, or the container's if that is less.
pub fn host_memory() -> usize {
    const ASSUMED: usize = 16 << 30;
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let machine = read("/proc/meminfo")
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:")?.trim().strip_suffix(" kB")?.parse::<usize>().ok())
        .map_or(ASSUMED, |kibibytes| kibibytes << 10);
    let limits = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    limits.into_iter().filter_map(|path| read(path).trim().parse().ok()).fold(machine, usize::min)
}
