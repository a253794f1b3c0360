//! Group-by of mostly distinct keys, by sorting.
//!
//! In a table far larger than the L2 cache, each row costs a random read and write of memory. A radix sort moves
//! more bytes, but in order, and the table of the sorted rows is then filled from front to back.

use basalt_device::abi::GroupTable;

use super::{Aggregate, Groups, Outputs, table::SAMPLE_ROWS};
use crate::{Condition, DeviceColumn, Gpu, Result, key::PackedKey};

/// With fewer rows or possible keys, much of a table stays in the cache.
const MIN_ROWS: usize = 1 << 23;
const MIN_VALUES: u64 = 1 << 24;
/// A sample of evenly spread keys has this many repeats if there are four million groups.
const MAX_SAMPLE_REPEATS: usize = SAMPLE_ROWS / 64;

impl Gpu {
    pub(super) fn is_better_sorted(&self, key: &PackedKey, rows: usize) -> Result<bool> {
        Ok(match key.values {
            Some(2..) if self.force_sort => rows > 0,
            Some(MIN_VALUES..) if rows >= MIN_ROWS => {
                SAMPLE_ROWS - self.sampled_groups(key)? <= MAX_SAMPLE_REPEATS
            }
            _ => false,
        })
    }

    /// `key` is of `keys`, and has one word.
    pub(super) fn aggregate_sorted(
        &self,
        rows: usize,
        (keys, key): (&[DeviceColumn], &PackedKey),
        aggregates: &[Aggregate],
    ) -> Result<Groups> {
        let (order, words, is_last) = self.sort_packed(key, rows)?;
        let lasts = self.or_all(self.select(rows, &Condition::between(&is_last, 1, 1))?, rows)?;
        let groups = lasts.len();

        // To the kernel of results, long words are a hashed table of keys, and short ones the slots of a direct one.
        let (table, slots) = match words.width() {
            8 => (
                GroupTable { entries: words.view(rows).codes, stride: 1, hashed: 1, ..Default::default() },
                lasts,
            ),
            _ => (GroupTable::default(), self.numbers_as_ids(&words.through(&lasts))?),
        };
        let mut outputs = Outputs::new(self, groups);
        let keys = outputs.keys(keys, key)?;
        // SAFETY: each slot is a word or the position of one, and the results read nothing else.
        unsafe { outputs.write(table, Some(&slots)) }?;
        drop((words, slots));
        if aggregates.is_empty() {
            return Ok(Groups { rows: groups, keys, values: Vec::new() });
        }

        // Every slot of the direct table of these is used, so its groups come out in the order of the keys.
        let numbers = [self.prefix_sums(&is_last)?.0.within(groups).as_numbers()];
        let mut reordered: Vec<(&DeviceColumn, DeviceColumn)> = Vec::new();
        let mut sorted = Vec::new();
        for aggregate in aggregates {
            sorted.push(aggregate.map_column(|column| {
                if let Some(known) = reordered.iter().find(|known| known.0.same_as(column)) {
                    return Ok(known.1.clone());
                }
                // One random read a row is cheaper than two.
                let mut dense = column.clone();
                self.gather(vec![&mut dense])?;
                self.take([&mut dense], &order)?;
                reordered.push((column, dense.clone()));
                Ok(dense)
            })?);
        }
        let values =
            self.aggregate_in_table(rows, (&numbers, self.group_key(&numbers, rows)?), &sorted)?.values;
        Ok(Groups { rows: groups, keys, values })
    }
}
