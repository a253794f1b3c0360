//! The files of a database, and the locks through which processes share them.
//!
//! **Invariants:**
//! - The manifest is replaced only by renaming a synced file, after the files that it lists are synced.
//! - Only the holder of the [`WriterLock`] creates or removes data files.
//! - A data file outlives every [`Pin`] on a generation that may list it.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::catalog::Catalog;
use crate::disk::{self, NewFile, list, open_for_locking, sync_folder};
use crate::error::IoContext;
use crate::manifest::Manifest;
use crate::stage::Stage;
use crate::{Error, Result};

const MANIFEST: &str = "manifest.json";
const NEXT_MANIFEST: &str = "manifest.next";
const WRITER_LOCK: &str = "writer.lock";
const DATA: &str = "data";
const READERS: &str = "readers";

/// Enough of the end of a manifest to hold its generation and checksum.
const STAMP_BYTES: usize = 64;
/// How long to wait for another process that is creating the same database.
const CREATION_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    known: Mutex<Known>,
}

/// What this process has learnt as a writer.
#[derive(Debug, Default)]
struct Known {
    /// The newest generation whose manifest is certain to survive a crash.
    durable: Option<u64>,
    has_durable_data_folder: bool,
    /// For each file that is waiting to be removed, a generation from which on no manifest lists it.
    deaths: HashMap<String, u64>,
}

/// Identifies one version of the manifest.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Stamp(Vec<u8>);

impl Stamp {
    fn of(manifest: &[u8]) -> Stamp {
        Stamp(manifest[manifest.len().saturating_sub(STAMP_BYTES)..].to_vec())
    }
}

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
        let new_folders = folder.path.ancestors().take_while(|own| !own.exists()).count();
        disk::create_folder(&folder.path)?;
        folder.path.ancestors().skip(1).take(new_folders.max(1)).try_for_each(sync_folder)?;
        let lock = folder.lock(CREATION_PATIENCE)?;
        if !folder.has_manifest()? {
            folder.commit(&lock, &Manifest::of(0, &Catalog::default()), false)?;
        }
        Ok(folder)
    }

    /// The path is made absolute, so that it survives a change of working directory.
    fn at(path: &Path) -> Result<Folder> {
        Ok(Folder { path: std::path::absolute(path).or_cannot("find", path)?, known: Mutex::default() })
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
            let stamp = Stamp::of(&bytes);
            if self.stamp()? == stamp {
                return Ok((manifest, stamp, pin));
            }
        }
    }

    pub(crate) fn pin(&self, generation: u64) -> Result<Pin> {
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

    /// Waits at most `patience` for another process.
    pub(crate) fn lock(&self, patience: Duration) -> Result<WriterLock> {
        let path = self.path.join(WRITER_LOCK);
        let mut file = open_for_locking(&path).or_cannot("write", &path)?;
        let start = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(error).or_cannot("lock", &path),
                Err(_) if start.elapsed() < patience => std::thread::sleep(Duration::from_micros(200)),
                Err(_) => {
                    let holder = fs::read_to_string(&path).ok().filter(|holder| !holder.is_empty());
                    let holder = holder.unwrap_or_else(|| "another process".to_owned());
                    return Err(Error::Locked { path: self.path.clone(), holder });
                }
            }
        }
        // The name is a courtesy, and must not keep anyone from dropping a table on a full disk.
        let _ = write_name(&mut file);
        Ok(WriterLock(file))
    }

    /// The relative path for the `number`th file of the commit that will be `generation`.
    pub(crate) fn new_data_file(&self, _: &WriterLock, generation: u64, number: u64) -> Result<String> {
        let mut known = self.known.lock();
        if !known.has_durable_data_folder {
            disk::create_folder(&self.path.join(DATA))?;
            sync_folder(&self.path)?;
            known.has_durable_data_folder = true;
        }
        Ok(format!("{DATA}/{generation:06}-{number:06}.parquet"))
    }

    /// Makes `manifest` the latest, durably. The contents of its files are already synced.
    pub(crate) fn commit(&self, _: &WriterLock, manifest: &Manifest, has_new_files: bool) -> Result<Stamp> {
        if has_new_files {
            sync_folder(&self.path.join(DATA))?;
        }
        let (next, text) = (self.path.join(NEXT_MANIFEST), manifest.to_text());
        let mut file = NewFile::create(&next)?;
        file.write_all(text.as_bytes()).or_cannot("write", &next)?;
        file.sync()?;
        disk::rename(&next, &self.path.join(MANIFEST))?;
        sync_folder(&self.path).map_err(|error| Error::Unsynced(Box::new(error)))?;
        self.known.lock().durable = Some(manifest.generation);
        Ok(Stamp::of(text.as_bytes()))
    }

    /// Removes the data files that neither the latest generation, which lists `live`, nor a pinned one needs.
    pub(crate) fn sweep(&self, _: &WriterLock, latest: u64, live: &HashSet<&str>) -> Result<()> {
        let pinned = self.remove_unused_pins(latest)?;
        let known = &mut *self.known.lock();
        let earlier = std::mem::take(&mut known.deaths);
        for path in list(&self.path.join(DATA))?.into_iter().map(|name| format!("{DATA}/{name}")) {
            let Some(birth) = birth_of(&path).filter(|_| !live.contains(path.as_str())) else { continue };
            let death = earlier.get(&path).copied().unwrap_or(latest);
            if pinned.iter().any(|generation| (birth..death).contains(generation)) {
                known.deaths.insert(path, death);
                continue;
            }
            if known.durable != Some(latest) {
                // If the last commit failed to sync, a crash could still bring back the manifest before it.
                sync_folder(&self.path)?;
                known.durable = Some(latest);
            }
            disk::remove(&self.path.join(path))?;
        }
        Stage::sweep(&self.path)
    }

    /// Returns the generations before `latest` that are still pinned.
    fn remove_unused_pins(&self, latest: u64) -> Result<Vec<u64>> {
        let readers = self.path.join(READERS);
        let mut pinned = Vec::new();
        for name in list(&readers)? {
            let Some(generation) = name.parse::<u64>().ok().filter(|&generation| generation < latest) else {
                continue;
            };
            let path = readers.join(name);
            let file = open_for_locking(&path).or_cannot("open", &path)?;
            match file.try_lock() {
                Ok(()) => disk::remove(&path)?,
                Err(_) => pinned.push(generation),
            }
        }
        Ok(pinned)
    }
}

/// The generation that first listed a data file; `None` if `path` is not one of ours.
fn birth_of(path: &str) -> Option<u64> {
    let name = path.strip_prefix(DATA)?.strip_prefix('/')?.strip_suffix(".parquet")?;
    let (generation, number) = name.split_once('-')?;
    number.parse::<u64>().ok().and(generation.parse().ok())
}

fn is_unwritable(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::StorageFull)
}

/// Leaves out the process's arguments, which may hold SQL that other users should not see.
fn write_name(lock: &mut File) -> std::io::Result<()> {
    let program = std::env::current_exe().unwrap_or_default();
    let name =
        format!("process {} ({})", std::process::id(), program.file_name().unwrap_or_default().display());
    // Cutting the file to nothing first would make some file systems flush it.
    lock.write_all(name.as_bytes())?;
    lock.set_len(name.len() as u64)
}
