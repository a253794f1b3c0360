//! The tables as one commit left them.

use std::sync::Arc;

use crate::Table;
use crate::folder::Pin;
use crate::table::TableData;

/// An unchanging view of a database. Its files are not removed while it, or one of its tables, is held.
#[derive(Debug, Default)]
pub struct Snapshot {
    generation: u64,
    /// Sorted by name.
    tables: Vec<Arc<Table>>,
}

impl Snapshot {
    pub(crate) fn new(generation: u64, mut tables: Vec<Arc<TableData>>, pin: Option<Pin>) -> Snapshot {
        tables.sort_by(|a, b| a.entry.name.cmp(&b.entry.name));
        let pin = pin.map(Arc::new);
        let tables = tables.into_iter().map(|data| Arc::new(Table { data, _pin: pin.clone() })).collect();
        Snapshot { generation, tables }
    }

    /// The number of commits that it includes.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    /// The table with exactly this name, or else the only one whose name differs just in case.
    pub fn table(&self, name: &str) -> Option<&Arc<Table>> {
        find_name(self.tables.iter().map(|table| table.name()), name).map(|index| &self.tables[index])
    }

    /// All tables, sorted by name.
    pub fn tables(&self) -> std::slice::Iter<'_, Arc<Table>> {
        self.tables.iter()
    }
}

/// The position of `wanted`, or else of the only name that differs from it just in case.
pub(crate) fn find_name<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<usize> {
    names.clone().position(|name| name == wanted).or_else(|| {
        let wanted = wanted.to_lowercase();
        let mut alike = names.enumerate().filter(|(_, name)| name.to_lowercase() == wanted);
        alike.next().filter(|_| alike.next().is_none()).map(|(index, _)| index)
    })
}
