//! `sequences.json` in the database's folder: for each sequence, the greatest number that its column may have lost.
//!
//! **Invariant:** a number is here, and synced, before a statement that removes it from its column can commit.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::Path,
};

use crate::{Error, Result, sqlstate};

const FILE: &str = "sequences.json";
const NEXT_FILE: &str = "sequences.next";
const LOCK: &str = "sequences.lock";

type Numbers = BTreeMap<String, i64>;

fn cannot(action: &str, folder: &Path, cause: io::Error) -> Error {
    Error::coded(sqlstate::IO_ERROR, format!("cannot {action} {}: {cause}", folder.join(FILE).display()))
}

fn read(folder: &Path) -> Result<Numbers> {
    let bytes = match fs::read(folder.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Numbers::new()),
        bytes => bytes.map_err(|cause| cannot("read", folder, cause))?,
    };
    serde_json::from_slice(&bytes).map_err(|_| {
        let problem = "is damaged: restore it, or remove it and let the numbers of deleted rows come again";
        Error::coded(sqlstate::DAMAGED_DATA, format!("{} {problem}", folder.join(FILE).display()))
    })
}

fn write(folder: &Path, numbers: &Numbers) -> io::Result<()> {
    let mut file = File::create(folder.join(NEXT_FILE))?;
    file.write_all((serde_json::to_string_pretty(numbers)? + "\n").as_bytes())?;
    file.sync_all()?;
    fs::rename(folder.join(NEXT_FILE), folder.join(FILE))?;
    File::open(folder)?.sync_all()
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
    let lock = File::create(folder.join(LOCK)).and_then(|lock| lock.lock().map(|()| lock));
    let _lock = lock.map_err(|cause| cannot("lock", folder, cause))?;
    let mut numbers = read(folder)?;
    let latest = numbers.entry(sequence.into()).or_default();
    *latest = new(*latest);
    numbers.retain(|_, number| *number != 0);
    write(folder, &numbers).map_err(|cause| cannot("write", folder, cause))
}
