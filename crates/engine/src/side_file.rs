//! Small JSON files in a database's folder, which the store neither reads nor removes.
//!
//! **Invariant:** `NAME.json` is replaced only by renaming a synced `NAME.next`, under the lock of `NAME.lock`.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use serde::Serialize;

use crate::{Error, Result, sqlstate};

pub(crate) struct SideFile<'a> {
    pub folder: &'a Path,
    pub name: &'static str,
    /// The permissions that its files are created with.
    pub mode: u32,
}

fn cannot(action: &str, path: &Path, cause: io::Error) -> Error {
    Error::coded(sqlstate::IO_ERROR, format!("cannot {action} {}: {cause}", path.display()))
}

impl SideFile<'_> {
    fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(self.name).with_extension(extension)
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        File::options().write(true).create(true).truncate(true).mode(self.mode).open(path)
    }

    /// `None` if there is no file. `problem` follows its path in the error for bytes that `parse` refuses.
    pub fn read<T>(&self, parse: impl FnOnce(&[u8]) -> Option<T>, problem: &str) -> Result<Option<T>> {
        let path = self.path("json");
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|cause| cannot("read", &path, cause))?,
        };
        let damaged = || Error::coded(sqlstate::DAMAGED_DATA, format!("{} {problem}", path.display()));
        parse(&bytes).ok_or_else(damaged).map(Some)
    }

    /// Stores what `make` gives, if it succeeds. It runs under the lock, so what it reads is the latest.
    pub fn replace<T: Serialize>(&self, make: impl FnOnce() -> Result<T>) -> Result<()> {
        let path = self.path("lock");
        let lock = self.create(&path).and_then(|lock| lock.lock().map(|()| lock));
        let _lock = lock.map_err(|cause| cannot("lock", &path, cause))?;
        self.write(&make()?).map_err(|cause| cannot("write", &self.path("json"), cause))
    }

    fn write(&self, content: &impl Serialize) -> io::Result<()> {
        let next = self.path("next");
        let mut file = self.create(&next)?;
        file.write_all((serde_json::to_string_pretty(content)? + "\n").as_bytes())?;
        file.sync_all()?;
        fs::rename(next, self.path("json"))?;
        File::open(self.folder)?.sync_all()
    }
}
