//! Group keys that come from one small table are replaced by one number, and fetched again afterwards.
//!
//! Grouping sales by five columns of `item` would gather five codes a row into a wide key. If one of
//! them is unique, the item's row id is key enough. Otherwise the items themselves are grouped first.

use crate::{DeviceColumn, Gpu, Result, RowIds};

/// Grouping a source first pays if there are this many rows, and this many for each of its rows.
const MIN_ROWS: usize = 1 << 18;
const MIN_ROWS_PER_SOURCE_ROW: usize = 4;

pub(super) struct ReducedKeys {
    pub keys: Vec<DeviceColumn>,
    origins: Vec<Origin>,
}

/// The original keys that a reduced one stands for.
struct Origin {
    positions: Vec<usize>,
    kind: Kind,
}

enum Kind {
    Itself,
    /// The key is a row of the source.
    SourceRow,
    /// The key is a position in this list of rows of the source.
    Listed(RowIds),
}

impl Gpu {
    pub(super) fn reduce_keys(&self, keys: &[DeviceColumn], rows: usize) -> Result<ReducedKeys> {
        let mut reduced = ReducedKeys { keys: Vec::new(), origins: Vec::new() };
        for (position, key) in keys.iter().enumerate() {
            if reduced.origins.iter().any(|origin| origin.positions.contains(&position)) {
                continue;
            }
            let (key, origin) = match self.reduce_source(keys, key, rows)? {
                Some(replacement) => replacement,
                None => (key.clone(), Origin { positions: vec![position], kind: Kind::Itself }),
            };
            reduced.keys.push(key);
            reduced.origins.push(origin);
        }
        Ok(reduced)
    }

    fn reduce_source(
        &self,
        keys: &[DeviceColumn],
        key: &DeviceColumn,
        rows: usize,
    ) -> Result<Option<(DeviceColumn, Origin)>> {
        let Some(ids) = key.ids.as_ref().filter(|ids| !ids.has_missing) else { return Ok(None) };
        let same_source = |other: &DeviceColumn| {
            other.stored == key.stored && other.ids.as_ref().is_some_and(|other| other.same_as(ids))
        };
        let positions: Vec<usize> =
            (0..keys.len()).filter(|&position| same_source(&keys[position])).collect();
        let sources: Vec<DeviceColumn> = positions.iter().map(|&position| keys[position].source()).collect();
        if sources.len() > 1 && sources.iter().any(|source| source.stored_unique && !source.nullable()) {
            return Ok(Some((ids.as_numbers(), Origin { positions, kind: Kind::SourceRow })));
        }
        // Beside other keys, even a few values that no row has multiply the size of a direct table.
        let sparse = keys.len() > 1 && key.domain.max_code > 2 || key.domain.max_code > key.stored as u128;
        if !sparse || rows < MIN_ROWS.max(key.stored * MIN_ROWS_PER_SOURCE_ROW) {
            return Ok(None);
        }
        let (firsts, numbers) = self.distinct(&sources, key.stored)?;
        Ok(Some((numbers.as_numbers().through(ids), Origin { positions, kind: Kind::Listed(firsts) })))
    }
}

impl ReducedKeys {
    /// The `original` keys of the groups whose reduced keys are `grouped`.
    pub fn restore(
        &self,
        gpu: &Gpu,
        original: &[DeviceColumn],
        grouped: &[DeviceColumn],
    ) -> Result<Vec<DeviceColumn>> {
        let mut keys = original.to_vec();
        for (origin, key) in self.origins.iter().zip(grouped) {
            let rows = match &origin.kind {
                Kind::Itself => {
                    keys[origin.positions[0]] = key.clone();
                    continue;
                }
                Kind::SourceRow => gpu.numbers_as_ids(key)?,
                Kind::Listed(firsts) => gpu
                    .compose([firsts], &gpu.numbers_as_ids(key)?.within(firsts.len()))
                    .map(|[rows]| rows)?,
            };
            let rows = rows.within(original[origin.positions[0]].stored).with_distinct(grouped.len() == 1);
            origin
                .positions
                .iter()
                .for_each(|&position| keys[position] = original[position].source().through(&rows));
        }
        Ok(keys)
    }
}
