//! `SERIAL` and identity columns, whose default is `nextval` of a sequence.
//!
//! A sequence is declared by nothing but that default. Its counter is in memory, outside transactions. Before a
//! statement draws from it, it is raised to the column's greatest value, or to one that was [`spent`].

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use basalt_store::{Definition, Snapshot, Table};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::spent;
use crate::{
    Error, Result,
    bind::SCHEMA,
    postgres::names::{quote, split},
    sqlstate,
};

/// The last value that was drawn.
#[derive(Clone, Default)]
pub(crate) struct Counter(Arc<AtomicI64>);

impl Counter {
    pub fn next(&self) -> Result<i64> {
        let last = self.0.fetch_update(Relaxed, Relaxed, |last| last.checked_add(1));
        Ok(last.map_err(|_| basalt_operators::Error::Overflow)? + 1)
    }
}

#[derive(Default)]
pub(crate) struct Sequences {
    /// By their [`qualified`] names.
    counters: Mutex<HashMap<String, Counter>>,
    /// The database's, unless that is in memory.
    folder: Option<PathBuf>,
}

/// A sequence's name in one spelling, with its schema.
pub(crate) fn qualified(name: &str) -> String {
    let parts = split(name, '.');
    let schema = (parts.len() == 1).then_some(SCHEMA);
    Vec::from_iter(schema.into_iter().chain(parts.iter().map(String::as_str)).map(quote)).join(".")
}

/// The name of the sequence that a default draws from.
pub(crate) fn named_in(default: &str) -> Option<String> {
    Some(default.strip_prefix("nextval('")?.strip_suffix("')")?.replace("''", "'"))
}

fn of_column(table: &Definition, column: usize) -> Option<String> {
    Some(qualified(&named_in(table.default_of(column)?)?))
}

/// With the number of its column.
fn of_table(table: &Definition) -> impl Iterator<Item = (usize, String)> {
    // A table that is not stored has no definition of its columns.
    (0..table.schema().fields().len()).filter_map(|column| Some((column, of_column(table, column)?)))
}

fn greatest(table: &Table, column: usize) -> Result<i64> {
    let values = table.column(column)?;
    let ranges = values.segments().iter().filter_map(|segment| segment.coded()?.0.range());
    Ok(ranges.map(|range| range.1.clamp(0, i64::MAX.into()) as i64).max().unwrap_or(0))
}

impl Sequences {
    pub fn new(folder: Option<&Path>) -> Self {
        Self { folder: folder.map(Into::into), ..Self::default() }
    }

    /// Gives a column a sequence of its own, which starts at 1.
    pub(super) fn create(&self, table: &mut Definition, column: usize, snapshot: &Snapshot) -> Result<()> {
        let stem = format!("{}_{}_seq", table.name.bare(), table.column_name(column));
        let spell = |bare: &String| {
            Vec::from_iter(table.name.schema.iter().chain([bare]).map(|part| quote(part))).join(".")
        };
        // A table that was renamed has kept its sequence's name.
        let others = snapshot.tables().filter(|other| other.definition().name != table.name);
        let taken = Vec::from_iter(others.flat_map(|other| of_table(other.definition())).map(|own| own.1));
        let (mut name, mut suffix) = (spell(&stem), 0);
        while taken.contains(&qualified(&name)) {
            suffix += 1;
            name = spell(&format!("{stem}{suffix}"));
        }
        table.set_default(column, Some(format!("nextval('{}')", name.replace('\'', "''"))));
        self.start_anew(qualified(&name))
    }

    fn start_anew(&self, name: String) -> Result<()> {
        self.folder.iter().try_for_each(|folder| spent::change(folder, &name, |_| 0))?;
        self.counters.lock().insert(name, Counter::default());
        Ok(())
    }

    pub(super) fn restart(&self, table: &Table) -> Result<()> {
        of_table(table.definition()).try_for_each(|(_, name)| self.start_anew(name))
    }

    fn pass(&self, name: String, number: i64) {
        self.counters.lock().entry(name).or_default().0.fetch_max(number, Relaxed);
    }

    /// Sees to it that the numbers in those of a table's columns which are `losing` values never come again.
    pub(super) fn spend(&self, table: &Table, losing: impl Fn(usize) -> bool) -> Result<()> {
        for (column, name) in of_table(table.definition()).filter(|own| losing(own.0)) {
            // TRUNCATE must empty a damaged table too.
            let Ok(number) = greatest(table, column) else { continue };
            self.folder.iter().try_for_each(|folder| spent::change(folder, &name, |old| old.max(number)))?;
            self.pass(name, number);
        }
        Ok(())
    }

    /// Brings a column's sequence, if it has one, up to the values that it has or had.
    pub(super) fn raise(&self, table: &Table, column: usize) -> Result<()> {
        let Some(name) = of_column(table.definition(), column) else { return Ok(()) };
        let lost = self.folder.as_ref().map_or(Ok(0), |folder| spent::number(folder, &name))?;
        self.pass(name, greatest(table, column)?.max(lost));
        Ok(())
    }

    pub fn counter(&self, name: &str, snapshot: &Snapshot) -> Result<Counter> {
        let wanted = qualified(name);
        for table in snapshot.tables() {
            for (column, _) in of_table(table.definition()).filter(|own| own.1 == wanted) {
                self.raise(table, column)?;
            }
        }
        let missing =
            || Error::coded(sqlstate::UNDEFINED_TABLE, format!("sequence \"{name}\" does not exist"));
        self.counters.lock().get(&wanted).cloned().ok_or_else(missing)
    }
}
