//! `SERIAL` and identity columns, whose default is `nextval` of a sequence.
//!
//! A sequence is stored as nothing but that default. Its counter is in memory, outside transactions, and is raised
//! to the column's greatest value before a statement draws from it.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use basalt_store::{Definition, Snapshot, Table};
use hashbrown::HashMap;
use parking_lot::Mutex;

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

/// By their [`qualified`] names.
#[derive(Default)]
pub(crate) struct Sequences(Mutex<HashMap<String, Counter>>);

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

impl Sequences {
    /// Gives a column a sequence of its own, which starts at 1.
    pub(super) fn create(&self, table: &mut Definition, column: usize) {
        let bare = format!("{}_{}_seq", table.name.bare(), table.column_name(column));
        let name = Vec::from_iter(table.name.schema.iter().chain([&bare]).map(|part| quote(part))).join(".");
        self.0.lock().insert(qualified(&name), Counter::default());
        table.set_default(column, Some(format!("nextval('{}')", name.replace('\'', "''"))));
    }

    pub(super) fn restart(&self, table: &Table) {
        let names =
            (0..table.schema().fields().len()).filter_map(|column| of_column(table.definition(), column));
        names.for_each(|name| _ = self.0.lock().remove(&name));
    }

    /// Brings a column's sequence, if it has one, up to its values.
    pub(super) fn raise(&self, table: &Table, column: usize) -> Result<()> {
        let Some(name) = of_column(table.definition(), column) else { return Ok(()) };
        let values = table.column(column)?;
        let ranges = values.segments().iter().filter_map(|segment| segment.coded()?.0.range());
        let greatest = ranges.map(|range| i64::try_from(range.1).unwrap_or(i64::MAX)).max();
        self.0.lock().entry(name).or_default().0.fetch_max(greatest.unwrap_or(0), Relaxed);
        Ok(())
    }

    pub fn counter(&self, name: &str, snapshot: &Snapshot) -> Result<Counter> {
        let wanted = qualified(name);
        for table in snapshot.tables() {
            // A table that is not stored has no definition of its columns.
            for column in 0..table.definition().schema().fields().len() {
                if of_column(table.definition(), column).as_ref() == Some(&wanted) {
                    self.raise(table, column)?;
                }
            }
        }
        let missing =
            || Error::coded(sqlstate::UNDEFINED_TABLE, format!("sequence \"{name}\" does not exist"));
        self.0.lock().get(&wanted).cloned().ok_or_else(missing)
    }
}
