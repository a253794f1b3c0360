//! The system tables, which are made when a statement names them. They start no GPU.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::SchemaRef;
use basalt_column::MemorySource;
use basalt_store::{Mode, Store, Table};
use hashbrown::HashMap;

use crate::{Database, Error, Result, users::ADMINISTRATOR};

pub(crate) const NAMES: [&str; 5] =
    ["basalt_devices", "basalt_cached_columns", "basalt_queries", "basalt_workers", "basalt_shares"];

pub(crate) fn numbers<T>(rows: &[T], value: impl Fn(&T) -> usize) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| value(row) as i64)))
}

fn seconds<T>(rows: &[T], value: impl Fn(&T) -> std::time::Duration) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| value(row).as_secs_f64())))
}

pub(crate) fn texts<T>(rows: &[T], value: impl Fn(&T) -> Option<String>) -> ArrayRef {
    Arc::new(rows.iter().map(value).collect::<StringViewArray>())
}

fn devices(database: &Database) -> Vec<(&'static str, ArrayRef)> {
    let rows: Vec<_> = database.device_status().into_iter().enumerate().collect();
    vec![
        ("device", numbers(&rows, |row| row.0)),
        ("name", texts(&rows, |row| Some(row.1.info.name.clone()))),
        ("memory_bytes", numbers(&rows, |row| row.1.limit)),
        ("used_bytes", numbers(&rows, |row| row.1.reserved)),
        ("cached_bytes", numbers(&rows, |row| row.1.cached.iter().map(|column| column.1).sum())),
        ("running", numbers(&rows, |row| row.1.leases)),
        ("served", numbers(&rows, |row| row.1.served as usize)),
        ("busy_seconds", seconds(&rows, |row| row.1.busy)),
        ("failure", texts(&rows, |row| row.1.failure.clone())),
    ]
}

fn cached_columns(database: &Database) -> Result<Vec<(&'static str, ArrayRef)>> {
    let mut names = HashMap::new();
    for table in database.store().try_snapshot()?.tables() {
        for (index, field) in table.schema().fields().iter().enumerate() {
            names.extend(
                table
                    .loaded_column(index)
                    .map(|column| (column.id(), (table.name().to_owned(), field.name().clone()))),
            );
        }
    }
    // A column's chunks, and the text of its dictionary, count with it.
    let mut totals = std::collections::BTreeMap::<_, (usize, u32)>::new();
    for (device, status) in database.device_status().into_iter().enumerate() {
        for (key, bytes, uses) in status.cached {
            let total = totals.entry((device, basalt_device::owner_of(key))).or_default();
            *total = (total.0 + bytes, total.1.max(uses));
        }
    }
    let rows: Vec<_> = totals
        .into_iter()
        .map(|((device, id), total)| (device, id.and_then(|id| names.get(&id)), total))
        .collect();
    Ok(vec![
        ("device", numbers(&rows, |row| row.0)),
        ("table_name", texts(&rows, |row| row.1.map(|name| name.0.clone()))),
        ("column_name", texts(&rows, |row| row.1.map(|name| name.1.clone()))),
        ("bytes", numbers(&rows, |row| row.2.0)),
        ("recent_uses", numbers(&rows, |row| row.2.1 as usize)),
    ])
}

fn queries(database: &Database, reader: &str) -> Vec<(&'static str, ArrayRef)> {
    let rows: Vec<_> = database.activity().list().into_iter().collect();
    // A statement may hold a secret, such as a signed URL.
    let may_read = |user: &str| reader == user || reader == ADMINISTRATOR;
    vec![
        ("id", numbers(&rows, |row| row.0 as usize)),
        ("state", texts(&rows, |row| Some(row.1.state.to_string()))),
        ("seconds", seconds(&rows, |row| row.1.started.elapsed())),
        ("sql", texts(&rows, |row| may_read(&row.1.user).then(|| row.1.sql.clone()))),
    ]
}

/// `reader` is the user who asks.
pub(crate) fn table(database: &Database, reader: &str, name: &str) -> Result<Option<Arc<Table>>> {
    let batch = RecordBatch::try_from_iter(match name {
        "basalt_devices" => devices(database),
        "basalt_cached_columns" => cached_columns(database)?,
        "basalt_queries" => queries(database, reader),
        "basalt_workers" => crate::cluster::tables::workers(database)?,
        "basalt_shares" => crate::cluster::tables::shares(database)?,
        _ => return Ok(None),
    })?;
    in_memory(name, batch.schema(), vec![batch]).map(Some)
}

/// A table that is in no database.
pub(crate) fn in_memory(name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Arc<Table>> {
    let store = Store::in_memory();
    let mut write = store.write()?;
    write.load(name, &MemorySource::new(schema, batches), Mode::Create, &|_| {})?;
    write.commit()?;
    store.snapshot().table(name).cloned().ok_or_else(|| Error::internal("a table was not created"))
}
