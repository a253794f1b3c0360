//! Every operation that changes what a crash would leave. Tests fail each in turn.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::Result;
#[cfg(test)]
use crate::crash_tests::before;
use crate::error::IoContext;

pub(crate) enum Operation<'a> {
    Create,
    CreateFolder,
    Write,
    Sync,
    Rename {
        #[cfg_attr(not(test), expect(dead_code))]
        to: &'a Path,
    },
    Remove,
}

#[cfg(not(test))]
fn before(_: Operation, _: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) struct NewFile {
    file: File,
    path: PathBuf,
}

impl NewFile {
    pub(crate) fn create(path: &Path) -> Result<NewFile> {
        let file = before(Operation::Create, path).and_then(|()| File::create(path));
        Ok(NewFile { file: file.or_cannot("create", path)?, path: path.to_owned() })
    }

    pub(crate) fn sync(&self) -> Result<()> {
        before(Operation::Sync, &self.path).and_then(|()| self.file.sync_all()).or_cannot("sync", &self.path)
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        before(Operation::Write, &self.path)?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    before(Operation::CreateFolder, path).and_then(|()| fs::create_dir_all(path)).or_cannot("create", path)
}

pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    before(Operation::Sync, path).and_then(|()| File::open(path)?.sync_all()).or_cannot("sync", path)
}

pub(crate) fn rename(from: &Path, to: &Path) -> Result<()> {
    before(Operation::Rename { to }, from).and_then(|()| fs::rename(from, to)).or_cannot("rename", from)
}

/// The file may be gone already.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match before(Operation::Remove, path).and_then(|()| fs::remove_file(path)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.or_cannot("remove", path),
    }
}

/// The names in a folder, which may be missing.
pub(crate) fn list(folder: &Path) -> Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries
            .and_then(|entries| {
                entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
            })
            .or_cannot("list", folder),
    }
}

/// A file whose only use is its lock.
pub(crate) fn open_for_locking(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}
