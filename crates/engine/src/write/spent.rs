//! `sequences.json` in the database's folder: for each sequence, the greatest number that its column may have lost.
//!
//! **Invariant:** a number is here, and synced, before a statement that removes it from its column can commit.

use std::{collections::BTreeMap, path::Path};

use crate::{Result, side_file::SideFile};

type Numbers = BTreeMap<String, i64>;

fn file(folder: &Path) -> SideFile<'_> {
    SideFile { folder, name: "sequences", mode: 0o666 }
}

fn read(folder: &Path) -> Result<Numbers> {
    let problem = "is damaged: restore it, or remove it and let the numbers of deleted rows come again";
    Ok(file(folder).read(|bytes| serde_json::from_slice(bytes).ok(), problem)?.unwrap_or_default())
}

/// 0 if there is none.
pub(super) fn number(folder: &Path, sequence: &str) -> Result<i64> {
    Ok(read(folder)?.get(sequence).copied().unwrap_or(0))
}

/// Touches no file if the number would stay as it is.
pub(super) fn change(folder: &Path, sequence: &str, new: impl Fn(i64) -> i64) -> Result<()> {
    let old = number(folder, sequence)?;
    if new(old) == old {
        return Ok(());
    }
    file(folder).replace(|| {
        let mut numbers = read(folder)?;
        let latest = numbers.entry(sequence.into()).or_default();
        *latest = new(*latest);
        numbers.retain(|_, number| *number != 0);
        Ok(numbers)
    })
}
