//! An open database: its latest snapshot, whichever process made it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::cache::Cache;
use crate::catalog::{Catalog, key};
use crate::data_file::DataFile;
use crate::folder::{Folder, Stamp, WriterLock};
use crate::group::Waiting;
use crate::history::History;
use crate::manifest::{Manifest, TableEntry};
use crate::piece::Piece;
use crate::table::TableData;
use crate::turn::{Queue, Turn};
use crate::{Definition, Result, Snapshot, Write};

/// A database. Clones are handles to the same one.
#[derive(Clone, Debug)]
pub struct Store(Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    /// `None` in memory.
    pub(crate) folder: Option<Folder>,
    pub(crate) cache: Arc<Cache>,
    latest: Mutex<Latest>,
    pub(crate) queue: Queue,
    pub(crate) appends: Waiting,
}

#[derive(Debug, Default)]
struct Latest {
    snapshot: Arc<Snapshot>,
    stamp: Stamp,
    /// While this process replaces the manifest, its readers keep to the commit before.
    is_committing: bool,
    has_committed: bool,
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
            queue: Queue::default(),
            appends: Waiting::default(),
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
        self.try_snapshot().unwrap_or_else(|_| self.0.latest.lock().snapshot.clone())
    }

    /// Starts a change that no other can come between, and that so meets no conflict. Waits for the other such
    /// changes of this store, but fails if another process is writing.
    pub fn write(&self) -> Result<Write> {
        Write::new(self.0.clone(), Some(Turn::take(&self.0)?))
    }

    /// As [`Self::write`], but `None` if it `gives_up` while it waits.
    pub fn write_unless(&self, gives_up: &dyn Fn() -> bool) -> Result<Option<Write>> {
        Turn::take_unless(&self.0, gives_up)?.map(|turn| Write::new(self.0.clone(), Some(turn))).transpose()
    }

    /// Whether [`Self::write`] would have to wait for another thread.
    pub fn is_busy(&self) -> bool {
        !self.0.queue.is_empty()
    }

    /// Starts a change that holds up nobody. Its commit fails if another has changed the same thing meanwhile.
    pub fn begin(&self) -> Result<Write> {
        Write::new(self.0.clone(), None)
    }

    /// Limits the memory that keeps columns read from disk. The default is three quarters of the machine's.
    pub fn set_memory_budget(&self, bytes: usize) {
        self.0.cache.set_budget(bytes);
    }

    /// The memory that now keeps columns read from disk.
    pub fn cached_bytes(&self) -> usize {
        self.0.cache.bytes()
    }

    pub(crate) fn cache(&self) -> Arc<Cache> {
        self.0.cache.clone()
    }
}

impl Shared {
    pub(crate) fn new_table(&self, definition: Definition) -> TableData {
        TableData::empty(definition, self.folder.as_ref().map(|_| self.cache.clone()))
    }

    pub(crate) fn refresh(&self) -> Result<Arc<Snapshot>> {
        let mut latest = self.latest.lock();
        // An empty manifest has the same stamp as a store that has read none.
        if let Some(folder) = self.folder.as_ref().filter(|_| !latest.is_committing)
            && (latest.stamp == Stamp::default() || folder.stamp()? != latest.stamp)
        {
            let (Manifest { schemas, tables, views, generation, .. }, stamp, pin) = folder.read()?;
            let table = |entry: TableEntry| {
                let name = key(&entry.name);
                let table = self.table_of(entry, latest.snapshot.catalog.tables.get(&name), folder);
                (name, table)
            };
            let catalog = Catalog {
                schemas: schemas.into_iter().collect(),
                tables: tables.into_iter().map(table).collect(),
                views: views.into_iter().map(|view| (key(&view.name), Arc::new(view))).collect(),
            };
            latest.snapshot = Arc::new(Snapshot::new(generation, catalog, Some(Arc::new(pin))));
            latest.stamp = stamp;
        }
        Ok(latest.snapshot.clone())
    }

    /// The table that a manifest describes. What has been read of its `old` version is kept.
    fn table_of(&self, entry: TableEntry, old: Option<&Arc<TableData>>, folder: &Folder) -> Arc<TableData> {
        let definition = entry.definition();
        let old_pieces = old.iter().flat_map(|old| &old.pieces);
        let known: HashMap<_, _> =
            old_pieces.filter_map(|piece| Some((&piece.file.as_ref()?.entry, piece))).collect();
        let piece = |file| match known.get(&file) {
            Some(&piece) => piece.clone(),
            None => Arc::new(Piece::in_file(DataFile::new(folder.path(), file))),
        };
        let pieces: Vec<_> = entry.files.into_iter().map(piece).collect();
        let mut table = match old {
            Some(old) if *old.definition == definition => {
                if old.pieces.iter().map(Arc::as_ptr).eq(pieces.iter().map(Arc::as_ptr)) {
                    return old.clone();
                }
                old.with_pieces(pieces)
            }
            Some(old) => old.redefined(definition).with_pieces(pieces),
            None => self.new_table(definition).with_pieces(pieces),
        };
        if table.history.rewritten != entry.rewritten {
            table.history = History::starting_at(entry.rewritten);
        }
        Arc::new(table)
    }

    /// Makes what `commit` returns the latest snapshot. If it fails, the manifest says what became of it.
    pub(crate) fn advance(&self, commit: impl FnOnce() -> Result<(Snapshot, Stamp)>) -> Result<()> {
        self.latest.lock().is_committing = true;
        let committed = commit();
        let mut latest = self.latest.lock();
        (latest.is_committing, latest.has_committed) = (false, true);
        let (snapshot, stamp) = committed?;
        (latest.snapshot, latest.stamp) = (Arc::new(snapshot), stamp);
        Ok(())
    }

    /// Removes the files that nothing needs. A failure only leaves them for the next sweep.
    pub(crate) fn sweep(&self, lock: &WriterLock) {
        if let (Some(folder), Ok(latest)) = (&self.folder, self.refresh()) {
            let pieces = latest.catalog.tables.values().flat_map(|table| &table.pieces);
            let live = pieces.filter_map(|piece| Some(piece.file.as_ref()?.entry.path.as_str()));
            let _ = folder.sweep(lock, latest.generation(), &live.collect());
        }
    }
}

impl Drop for Shared {
    /// A reader may have held a snapshot, and so some files, past the last commit.
    fn drop(&mut self) {
        if self.latest.get_mut().has_committed
            && let Some(Ok(lock)) = self.folder.as_ref().map(|folder| folder.lock(Duration::ZERO))
        {
            self.sweep(&lock);
        }
    }
}
