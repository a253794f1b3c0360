//! Changes to a database, staged until they are committed together.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use basalt_column::{Progress, Source};

use crate::conform::{Conformer, columns_for};
use crate::data_file::{DataFileWriter, physical_schema};
use crate::load::{InMemory, load};
use crate::manifest::{TableEntry, schema_of};
use crate::snapshot::find_name;
use crate::store::Turn;
use crate::table::TableData;
use crate::{Error, Result, Snapshot};

/// What a load does if its table exists. If it does not, every mode creates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Fails.
    Create,
    /// Adds rows, matching columns by name and converting values only if none changes.
    Append,
    /// Replaces the table, columns and all.
    Replace,
}

/// A change in progress. Nobody sees any of it before [`commit`](Self::commit); dropping it undoes it.
///
/// A method that fails leaves it as it was. Tables are found as by [`Snapshot::table`].
pub struct Write {
    turn: Turn,
    /// The generation that it will become.
    generation: u64,
    tables: Vec<Arc<TableData>>,
    files_created: AtomicU64,
}

impl Write {
    pub(crate) fn new(turn: Turn, base: &Snapshot) -> Write {
        let tables = base.tables().map(|table| table.data.clone()).collect();
        Write { turn, generation: base.generation() + 1, tables, files_created: AtomicU64::new(0) }
    }

    /// Whether the table exists, given the changes so far.
    pub fn has_table(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// Reads `source` into a table on all cores, and returns the number of rows read. A new table's column is
    /// NOT NULL if its field is not nullable. `progress` is called from those threads, once per batch.
    pub fn load(
        &mut self,
        name: &str,
        source: &dyn Source,
        mode: Mode,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<u64> {
        let position = self.position(name);
        let previous = match (position.map(|index| self.tables[index].as_ref()), mode) {
            (Some(existing), Mode::Create) => return Err(Error::TableExists(existing.entry.name.clone())),
            (Some(existing), Mode::Append) => Some(existing),
            _ => None,
        };
        let mut entry = match previous {
            Some(previous) => previous.entry.clone(),
            None => TableEntry {
                name: name.to_owned(),
                columns: columns_for(name, &source.schema())?,
                files: Vec::new(),
            },
        };
        let schema = schema_of(&entry.columns);
        let conformer = Conformer::new(&entry.name, schema.clone(), &source.schema())?;

        let (rows, table) = match self.turn.folder() {
            None => {
                let (rows, segments) = load(source, &conformer, progress, || Ok(InMemory::new(&schema)))?;
                (rows, TableData::in_memory(entry, previous, segments))
            }
            Some((folder, lock)) => {
                let physical = physical_schema(&entry.columns);
                let (rows, files) = load(source, &conformer, progress, || {
                    let path = folder.new_data_file(
                        lock,
                        self.generation,
                        self.files_created.fetch_add(1, Relaxed),
                    )?;
                    DataFileWriter::create(folder.path(), path, physical.clone())
                })?;
                entry.files.extend(files);
                (rows, TableData::on_disk(entry, None, folder.path(), &self.turn.store.cache))
            }
        };
        match position {
            Some(index) => self.tables[index] = Arc::new(table),
            None => self.tables.push(Arc::new(table)),
        }
        Ok(rows)
    }

    pub fn drop_table(&mut self, name: &str) -> Result<()> {
        let index = self.position(name).ok_or_else(|| Error::NoSuchTable(name.to_owned()))?;
        self.tables.remove(index);
        Ok(())
    }

    /// Makes all the changes visible at once. When this returns, they survive a crash.
    pub fn commit(self) -> Result<()> {
        self.turn.commit(self.generation, self.tables)
    }

    fn position(&self, name: &str) -> Option<usize> {
        find_name(self.tables.iter().map(|table| table.entry.name.as_str()), name)
    }
}
