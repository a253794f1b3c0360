//! An open database: the latest snapshot, and the turn to write.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex};

use crate::cache::Cache;
use crate::folder::{Folder, Stamp, WriterLock};
use crate::manifest::{FORMAT, Manifest};
use crate::table::TableData;
use crate::{Result, Snapshot, Write};

/// A database. Clones are handles to the same one.
#[derive(Clone, Debug)]
pub struct Store(Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    /// `None` in memory.
    pub(crate) folder: Option<Folder>,
    pub(crate) cache: Arc<Cache>,
    latest: Mutex<(Arc<Snapshot>, Stamp)>,
    writing: Mutex<bool>,
    writer_left: Condvar,
    has_committed: AtomicBool,
}

impl Store {
    /// A database that ends with its last handle.
    pub fn in_memory() -> Store {
        Store::new(None)
    }

    /// Opens an existing database. Only the manifest is read.
    pub fn open(path: impl AsRef<Path>) -> Result<Store> {
        Store::in_folder(Folder::open(path.as_ref())?)
    }

    /// Like [`open`](Self::open), but a missing or empty folder becomes a new database.
    pub fn open_or_create(path: impl AsRef<Path>) -> Result<Store> {
        Store::in_folder(Folder::open_or_create(path.as_ref())?)
    }

    fn in_folder(folder: Folder) -> Result<Store> {
        let store = Store::new(Some(folder));
        store.try_snapshot()?;
        Ok(store)
    }

    fn new(folder: Option<Folder>) -> Store {
        Store(Arc::new(Shared {
            folder,
            cache: Arc::new(Cache::new()),
            latest: Mutex::default(),
            writing: Mutex::new(false),
            writer_left: Condvar::new(),
            has_committed: AtomicBool::new(false),
        }))
    }

    /// The folder, unless the database is in memory.
    pub fn path(&self) -> Option<&Path> {
        self.0.folder.as_ref().map(Folder::path)
    }

    /// The latest commit of any process. Costs a few system calls unless there is a new one.
    pub fn try_snapshot(&self) -> Result<Arc<Snapshot>> {
        self.0.refresh()
    }

    /// Like [`try_snapshot`](Self::try_snapshot), but if the manifest has become unreadable since the
    /// database was opened, this is the last commit that could be read.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.try_snapshot().unwrap_or_else(|_| self.0.latest.lock().0.clone())
    }

    /// Starts a change. Waits for another [`Write`] of this store, but fails if another process is writing.
    pub fn write(&self) -> Result<Write> {
        let mut writing = self.0.writing.lock();
        self.0.writer_left.wait_while(&mut writing, |writing| *writing);
        *writing = true;
        drop(writing);
        let mut turn = Turn { store: self.0.clone(), lock: None };
        if let Some(folder) = &self.0.folder {
            // A newer format is refused before anything is written, even the lock file.
            self.0.refresh()?;
            turn.lock = Some(folder.lock()?);
        }
        let base = self.0.refresh()?;
        Ok(Write::new(turn, &base))
    }

    /// Limits the memory that keeps columns read from disk. The default is three quarters of the machine's.
    pub fn set_memory_budget(&self, bytes: usize) {
        self.0.cache.set_budget(bytes);
    }

    /// The memory that now keeps columns read from disk.
    pub fn cached_bytes(&self) -> usize {
        self.0.cache.bytes()
    }
}

impl Shared {
    fn refresh(&self) -> Result<Arc<Snapshot>> {
        let mut latest = self.latest.lock();
        // An empty manifest has the same stamp as a store that has read none.
        if let Some(folder) = &self.folder
            && (latest.1 == Stamp::default() || folder.stamp()? != latest.1)
        {
            let (manifest, stamp, pin) = folder.read()?;
            let tables = manifest.tables.into_iter().map(|entry| {
                match latest.0.table(&entry.name).map(|old| &old.data) {
                    Some(old) if old.entry == entry => old.clone(),
                    old => {
                        Arc::new(TableData::on_disk(entry, old.map(Arc::as_ref), folder.path(), &self.cache))
                    }
                }
            });
            *latest = (Arc::new(Snapshot::new(manifest.generation, tables.collect(), Some(pin))), stamp);
        }
        Ok(latest.0.clone())
    }

    /// Removes the files that nothing needs. A failure only leaves them for the next sweep.
    fn sweep(&self, lock: &WriterLock) {
        if let (Some(folder), Ok(latest)) = (&self.folder, self.refresh()) {
            let files = latest.tables().flat_map(|table| &table.data.entry.files);
            let _ = folder.sweep(lock, latest.generation(), &files.map(|file| file.path.as_str()).collect());
        }
    }
}

impl Drop for Shared {
    /// The statement that drops a table usually holds a snapshot, which keeps the files past its commit.
    fn drop(&mut self) {
        if self.has_committed.load(Relaxed)
            && let Some(Ok(lock)) = self.folder.as_ref().map(Folder::lock)
        {
            self.sweep(&lock);
        }
    }
}

/// The exclusive right to change a store, among threads and processes. Giving it up sweeps the folder, which
/// is also what undoes a write that was not committed.
pub(crate) struct Turn {
    pub(crate) store: Arc<Shared>,
    lock: Option<WriterLock>,
}

impl Turn {
    pub(crate) fn folder(&self) -> Option<(&Folder, &WriterLock)> {
        self.store.folder.as_ref().zip(self.lock.as_ref())
    }

    pub(crate) fn commit(self, generation: u64, tables: Vec<Arc<TableData>>) -> Result<()> {
        let Some((folder, lock)) = self.folder() else {
            self.store.latest.lock().0 = Arc::new(Snapshot::new(generation, tables, None));
            return Ok(());
        };
        self.store.has_committed.store(true, Relaxed);
        // This process learns of the commit as any other does, from the manifest.
        let tables = tables.iter().map(|table| table.entry.clone()).collect();
        folder.commit(lock, &Manifest { format: FORMAT, tables, generation })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(lock) = self.lock.take() {
            self.store.sweep(&lock);
        }
        *self.store.writing.lock() = false;
        self.store.writer_left.notify_one();
    }
}
