//! The files of a database, and the locks through which processes share them.
//!
//! **Invariants:**
//! - The manifest is replaced only by renaming a synced file, after the files that it lists are synced.
//! - Only the holder of the [`WriterLock`] creates or removes data files.
//! - A data file outlives every [`Pin`] on a generation that may list it.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::error::IoContext;
use crate::manifest::{FORMAT, Manifest};
use crate::{Error, Result};

const MANIFEST: &str = "manifest.json";
const NEXT_MANIFEST: &str = "manifest.next";
const WRITER_LOCK: &str = "writer.lock";
const DATA: &str = "data";
const READERS: &str = "readers";

/// Enough of the end of a manifest to hold its generation and checksum.
const STAMP_BYTES: usize = 64;
/// How long to wait for another writer: enough for a small commit, too short to seem like a hang.
const LOCK_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
}

/// Identifies one version of the manifest.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Stamp(Vec<u8>);

/// Keeps the files of one generation from being removed, by any process.
#[derive(Debug)]
pub(crate) struct Pin {
    _shared_lock: Option<File>,
}

/// The right to change the folder. The system releases it if the process dies.
pub(crate) struct WriterLock(File);

impl Drop for WriterLock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}

impl Folder {
    pub(crate) fn open(path: &Path) -> Result<Folder> {
        let folder = Folder::at(path)?;
        if folder.has_manifest()? {
            Ok(folder)
        } else if folder.is_unused()? {
            Err(Error::NoDatabase(path.to_owned()))
        } else if path.join(WRITER_LOCK).exists() {
            Err(Error::damaged(path, format!("its {MANIFEST} is missing")))
        } else {
            Err(Error::NotADatabase(path.to_owned()))
        }
    }

    pub(crate) fn open_or_create(path: &Path) -> Result<Folder> {
        match Folder::open(path) {
            Err(Error::NoDatabase(_)) => {}
            // Another process may have created it between two of the checks.
            Err(_) => return Folder::open(path),
            opened => return opened,
        }
        let folder = Folder::at(path)?;
        fs::create_dir_all(&folder.path).or_cannot("create", path)?;
        folder.path.parent().map(sync_folder).transpose()?;
        let lock = folder.lock()?;
        if !folder.has_manifest()? {
            folder.commit(&lock, &Manifest { format: FORMAT, tables: Vec::new(), generation: 0 })?;
        }
        Ok(folder)
    }

    /// The path is made absolute, so that it survives a change of working directory.
    fn at(path: &Path) -> Result<Folder> {
        Ok(Folder { path: std::path::absolute(path).or_cannot("find", path)? })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn has_manifest(&self) -> Result<bool> {
        Ok(self.path.is_dir() && self.path.join(MANIFEST).try_exists().or_cannot("read", &self.path)?)
    }

    /// Whether it is missing, empty, or holds only what an interrupted creation leaves.
    fn is_unused(&self) -> Result<bool> {
        if self.path.is_file() {
            return Ok(false);
        }
        Ok(list(&self.path)?.iter().all(|name| [WRITER_LOCK, NEXT_MANIFEST].contains(&name.as_str())))
    }

    /// Cheap enough to call for every statement.
    pub(crate) fn stamp(&self) -> Result<Stamp> {
        let path = self.path.join(MANIFEST);
        let mut file = File::open(&path).or_cannot("open", &path)?;
        let length = file.metadata().or_cannot("read", &path)?.len();
        let mut tail = Vec::with_capacity(STAMP_BYTES);
        file.seek(SeekFrom::Start(length.saturating_sub(STAMP_BYTES as u64))).or_cannot("read", &path)?;
        file.read_to_end(&mut tail).or_cannot("read", &path)?;
        Ok(Stamp(tail))
    }

    /// The latest manifest, with its files pinned.
    pub(crate) fn read(&self) -> Result<(Manifest, Stamp, Pin)> {
        let path = self.path.join(MANIFEST);
        loop {
            let bytes = fs::read(&path).or_cannot("read", &path)?;
            let manifest = Manifest::parse(&bytes, &path)?;
            let mut files = manifest.tables.iter().flat_map(|table| &table.files);
            if let Some(file) = files.find(|file| birth_of(&file.path).is_none()) {
                return Err(Error::damaged(&path, format!("{:?} is not the name of a data file", file.path)));
            }
            let pin = self.pin(manifest.generation)?;
            // A sweep spares the latest generation. So if this one still is, the pin came in time.
            let stamp = Stamp(bytes[bytes.len().saturating_sub(STAMP_BYTES)..].to_vec());
            if self.stamp()? == stamp {
                return Ok((manifest, stamp, pin));
            }
        }
    }

    fn pin(&self, generation: u64) -> Result<Pin> {
        let path = self.path.join(READERS).join(generation.to_string());
        let create = |_| fs::create_dir_all(self.path.join(READERS)).and_then(|()| open_for_locking(&path));
        match File::open(&path).or_else(create) {
            Ok(file) => {
                file.lock_shared().or_cannot("lock", &path)?;
                Ok(Pin { _shared_lock: Some(file) })
            }
            // A writer makes the file as it commits, so this is a copy on read-only storage, or a full disk.
            Err(error) if is_unwritable(error.kind()) => Ok(Pin { _shared_lock: None }),
            Err(error) => Err(error).or_cannot("create", &path),
        }
    }

    pub(crate) fn lock(&self) -> Result<WriterLock> {
        let path = self.path.join(WRITER_LOCK);
        let mut file = open_for_locking(&path).or_cannot("write", &path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error).or_cannot("lock", &path),
                Err(_) if start.elapsed() < LOCK_PATIENCE => std::thread::sleep(Duration::from_millis(2)),
                Err(_) => {
                    let holder = fs::read_to_string(&path).ok().filter(|holder| !holder.is_empty());
                    let holder = holder.unwrap_or_else(|| "another process".to_owned());
                    return Err(Error::Locked { path: self.path.clone(), holder });
                }
            }
        }
        // The name is a courtesy, and must not keep anyone from dropping a table on a full disk.
        let _ = file.set_len(0).and_then(|()| file.write_all(this_process().as_bytes()));
        Ok(WriterLock(file))
    }

    /// The relative path for the `number`th file of the commit that will be `generation`.
    pub(crate) fn new_data_file(&self, _: &WriterLock, generation: u64, number: u64) -> Result<String> {
        let data = self.path.join(DATA);
        fs::create_dir_all(&data).or_cannot("create", &data)?;
        Ok(format!("{DATA}/{generation:06}-{number:06}.parquet"))
    }

    /// Makes `manifest` the latest, durably. The contents of its files are already synced.
    pub(crate) fn commit(&self, _: &WriterLock, manifest: &Manifest) -> Result<()> {
        let (data, next) = (self.path.join(DATA), self.path.join(NEXT_MANIFEST));
        let mut files = manifest.tables.iter().flat_map(|table| &table.files);
        if files.any(|file| birth_of(&file.path) == Some(manifest.generation)) {
            sync_folder(&data)?;
            // The data folder may itself be new.
            sync_folder(&self.path)?;
        }
        let mut file = File::create(&next).or_cannot("create", &next)?;
        file.write_all(manifest.to_text().as_bytes()).or_cannot("write", &next)?;
        file.sync_all().or_cannot("sync", &next)?;
        fs::rename(&next, self.path.join(MANIFEST)).or_cannot("rename", &next)?;
        sync_folder(&self.path)
    }

    /// Removes the data files that neither the latest generation, which lists `live`, nor a pinned one needs.
    pub(crate) fn sweep(&self, _: &WriterLock, latest: u64, live: &HashSet<&str>) -> Result<()> {
        let newest_pinned = self.remove_unused_pins(latest)?;
        // A generation cannot list a file that was born after it.
        let is_pinned = |birth| newest_pinned.is_some_and(|pinned| birth <= pinned);
        let paths = list(&self.path.join(DATA))?.into_iter().map(|name| format!("{DATA}/{name}"));
        let dead: Vec<String> = paths
            .filter(|path| {
                !live.contains(path.as_str()) && birth_of(path).is_some_and(|birth| !is_pinned(birth))
            })
            .collect();
        if !dead.is_empty() {
            // If the last commit failed to sync, a crash could still bring back the manifest before it.
            sync_folder(&self.path)?;
        }
        dead.iter()
            .map(|path| self.path.join(path))
            .try_for_each(|path| fs::remove_file(&path).or_cannot("remove", &path))
    }

    /// Returns the newest generation before `latest` that is still pinned.
    fn remove_unused_pins(&self, latest: u64) -> Result<Option<u64>> {
        let readers = self.path.join(READERS);
        let mut newest_pinned = None;
        for name in list(&readers)? {
            let Some(generation) = name.parse::<u64>().ok().filter(|&generation| generation < latest) else {
                continue;
            };
            let path = readers.join(name);
            let file = open_for_locking(&path).or_cannot("open", &path)?;
            match file.try_lock() {
                Ok(()) => fs::remove_file(&path).or_cannot("remove", &path)?,
                Err(_) => newest_pinned = newest_pinned.max(Some(generation)),
            }
        }
        Ok(newest_pinned)
    }
}

/// The generation that first listed a data file; `None` if `path` is not one of ours.
fn birth_of(path: &str) -> Option<u64> {
    let name = path.strip_prefix(DATA)?.strip_prefix('/')?.strip_suffix(".parquet")?;
    let (generation, number) = name.split_once('-')?;
    number.parse::<u64>().ok().and(generation.parse().ok())
}

/// The names in a folder, which may be missing.
fn list(folder: &Path) -> Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries
            .and_then(|entries| {
                entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
            })
            .or_cannot("list", folder),
    }
}

fn open_for_locking(path: &Path) -> std::io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn is_unwritable(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::StorageFull)
}

fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).or_cannot("sync", path)
}

/// Leaves out the arguments, which may hold SQL that other users should not see.
fn this_process() -> String {
    let program = std::env::current_exe().unwrap_or_default();
    format!("process {} ({})", std::process::id(), program.file_name().unwrap_or_default().display())
}
