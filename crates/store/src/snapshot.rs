//! The tables and views as one commit left them.

use std::sync::Arc;

use basalt_column::find_name;

use crate::catalog::{Catalog, key};
use crate::folder::Pin;
use crate::{Table, View};

/// An unchanging view of a database. Its files are not removed while it, or one of its tables, is held.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    generation: u64,
    pub(crate) catalog: Catalog,
    pub(crate) pin: Option<Arc<Pin>>,
    /// Sorted by name.
    tables: Vec<Arc<Table>>,
}

impl Snapshot {
    pub(crate) fn new(generation: u64, catalog: Catalog, pin: Option<Arc<Pin>>) -> Snapshot {
        let mut tables: Vec<_> =
            catalog.tables.values().map(|data| Arc::new(Table::stored(data.clone(), pin.clone()))).collect();
        tables.sort_by(|a, b| a.name().cmp(b.name()));
        Snapshot { generation, catalog, pin, tables }
    }

    /// This with one more table, which hides whatever has its name.
    pub fn with_table(&self, table: Arc<Table>) -> Snapshot {
        let mut snapshot = self.clone();
        snapshot.catalog.views.remove(&key(table.name()));
        snapshot.tables.insert(self.tables.partition_point(|own| own.name() < table.name()), table);
        snapshot
    }

    /// The number of commits that it includes.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The table with this [full name](crate::Name::full), in any case.
    pub fn table(&self, name: &str) -> Option<&Arc<Table>> {
        find_name(self.tables.iter().map(|table| table.name()), name).map(|index| &self.tables[index])
    }

    /// All tables, sorted by name.
    pub fn tables(&self) -> std::slice::Iter<'_, Arc<Table>> {
        self.tables.iter()
    }

    /// The view with this full name, in any case.
    pub fn view(&self, name: &str) -> Option<&Arc<View>> {
        self.catalog.views.get(&key(name))
    }

    pub fn views(&self) -> impl Iterator<Item = &Arc<View>> {
        self.catalog.views.values()
    }

    /// All schemas but the default one.
    pub fn schemas(&self) -> impl Iterator<Item = &str> {
        self.catalog.schemas.iter().map(String::as_str)
    }
}
