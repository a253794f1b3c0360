//! The exclusive right to commit, among threads and processes, and the commit itself.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::catalog::Catalog;
use crate::data_file::DataFileWriter;
use crate::folder::{Folder, WriterLock};
use crate::history::History;
use crate::manifest::Manifest;
use crate::piece::Piece;
use crate::store::Shared;
use crate::table::TableData;
use crate::{Draft, Result, Snapshot};

/// How long to wait for another process: enough for its small commits, too short to seem like a hang.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
/// How often a waiting thread asks whether it should give up.
const POLL: Duration = Duration::from_millis(50);

/// The threads that want the turn, in the order of their arrival. The first has it.
#[derive(Debug, Default)]
pub(crate) struct Queue(Mutex<(VecDeque<(u64, Thread)>, u64)>);

impl Queue {
    /// Returns a ticket.
    fn join(&self) -> u64 {
        let (waiting, issued) = &mut *self.0.lock();
        *issued += 1;
        waiting.push_back((*issued, std::thread::current()));
        *issued
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().0.is_empty()
    }

    fn is_first(&self, ticket: u64) -> bool {
        self.0.lock().0.front().is_some_and(|first| first.0 == ticket)
    }

    fn leave(&self, ticket: u64) {
        let waiting = &mut self.0.lock().0;
        waiting.retain(|waiter| waiter.0 != ticket);
        waiting.front().inspect(|first| first.1.unpark());
    }
}

/// Giving it up sweeps the folder, which is also what clears up after a commit that failed.
pub(crate) struct Turn {
    store: Arc<Shared>,
    ticket: u64,
    lock: Option<WriterLock>,
}

impl Turn {
    pub(crate) fn take(store: &Arc<Shared>) -> Result<Turn> {
        loop {
            if let Some(turn) = Turn::take_unless(store, &|| false)? {
                return Ok(turn);
            }
        }
    }

    /// Waits for the threads before this one, or until `gives_up`.
    pub(crate) fn take_unless(store: &Arc<Shared>, gives_up: &dyn Fn() -> bool) -> Result<Option<Turn>> {
        let mut turn = Turn { store: store.clone(), ticket: store.queue.join(), lock: None };
        while !store.queue.is_first(turn.ticket) {
            if gives_up() {
                return Ok(None);
            }
            std::thread::park_timeout(POLL);
        }
        if let Some(folder) = &store.folder {
            // A newer format is refused before anything is written, even the lock file.
            store.refresh()?;
            turn.lock = Some(folder.lock(LOCK_PATIENCE)?);
        }
        Ok(Some(turn))
    }

    /// Makes `draft`, which is based on the `latest` snapshot, the next one.
    pub(crate) fn commit(&self, latest: &Snapshot, draft: Draft) -> Result<()> {
        let Draft { mut catalog, edits } = draft;
        let generation = latest.generation() + 1;
        let folder = self.store.folder.as_ref().zip(self.lock.as_ref());
        let (mut files, mut steps) = (0, Vec::new());
        for (name, table) in &mut catalog.tables {
            let previous = latest.catalog.tables.get(name);
            if previous.is_some_and(|previous| Arc::ptr_eq(previous, table)) {
                continue;
            }
            let mut next = table.with_pieces(match folder {
                Some((folder, lock)) => put_in_files(table, folder, lock, generation, &mut files)?,
                None => table.pieces.clone(),
            });
            let edits = edits.get(name);
            if edits.is_none_or(|edits| !edits.is_empty()) {
                next.history = History::starting_at(generation);
                steps.extend(
                    previous.zip(edits).map(|(previous, edits)| (previous, edits, next.history.clone())),
                );
            }
            *table = Arc::new(next);
        }
        self.publish(generation, catalog, files > 0)?;
        steps.into_iter().for_each(|(previous, edits, next)| previous.history.record(edits.clone(), &next));
        Ok(())
    }

    fn publish(&self, generation: u64, catalog: Catalog, has_new_files: bool) -> Result<()> {
        let Some((folder, lock)) = self.store.folder.as_ref().zip(self.lock.as_ref()) else {
            return self.store.advance(|| Ok((Snapshot::new(generation, catalog, None), Default::default())));
        };
        let manifest = Manifest::of(generation, &catalog);
        self.store.advance(|| {
            let pin = folder.pin(generation)?;
            let stamp = folder.commit(lock, &manifest, has_new_files)?;
            Ok((Snapshot::new(generation, catalog, Some(Arc::new(pin))), stamp))
        })
    }
}

/// The pieces of `table`, each with a synced file in the data folder. `files` counts the new ones.
fn put_in_files(
    table: &TableData,
    folder: &Folder,
    lock: &WriterLock,
    generation: u64,
    files: &mut u64,
) -> Result<Vec<Arc<Piece>>> {
    let (mut pieces, columns) = (table.pieces.clone(), &table.definition.columns);
    let mut homeless = Vec::new();
    for piece in pieces.iter_mut().filter(|piece| piece.file.as_ref().is_none_or(|file| file.is_staged())) {
        homeless.push((piece, folder.new_data_file(lock, generation, *files)?));
        *files += 1;
    }
    homeless.into_par_iter().try_for_each(|(piece, path)| {
        let file = match &piece.file {
            Some(staged) => staged.moved(folder.path(), path)?,
            None => piece.write(columns, DataFileWriter::create(folder.path(), path, columns)?)?,
        };
        *piece = Arc::new(piece.with_file(file));
        Ok::<_, crate::Error>(())
    })?;
    Ok(pieces)
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(lock) = self.lock.take() {
            self.store.sweep(&lock);
        }
        self.store.queue.leave(self.ticket);
    }
}
