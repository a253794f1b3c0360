//! One version of a table.
//!
//! **Invariant:** a table never changes, and all its columns are cut into segments at the same rows.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use basalt_column::{Column, Segment, isolated};
use rayon::prelude::*;

use crate::Result;
use crate::cache::{Cache, Slot};
use crate::data_file::{DataFile, physical_schema};
use crate::folder::Pin;
use crate::manifest::{TableEntry, schema_of};

/// A table of a [`Snapshot`](crate::Snapshot). It stays readable for as long as it is held, even alone.
#[derive(Debug)]
pub struct Table {
    pub(crate) data: Arc<TableData>,
    pub(crate) _pin: Option<Arc<Pin>>,
}

/// All of a table but its pin: what successive snapshots share, without keeping old generations alive.
#[derive(Debug)]
pub(crate) struct TableData {
    /// Without files, for a table in memory.
    pub(crate) entry: TableEntry,
    pub(crate) schema: SchemaRef,
    segment_rows: Vec<usize>,
    columns: Columns,
}

#[derive(Debug)]
enum Columns {
    InMemory(Vec<Arc<Column>>),
    /// A slot may hold only the first segments of its column, inherited from before an append.
    OnDisk {
        files: Vec<Arc<DataFile>>,
        slots: Vec<Arc<Slot>>,
        cache: Arc<Cache>,
    },
    Supplied(Supplier),
}

type Supply = dyn Fn(usize) -> Result<Arc<Column>> + Send + Sync;

struct Supplier(Box<Supply>);

impl std::fmt::Debug for Supplier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Supplier")
    }
}

impl Table {
    /// A table of no database. `supply` gives a column whenever it is asked for, so it should keep them. The
    /// columns have `schema`'s types, which are canonical, and are cut at `segment_rows`.
    pub fn supplied(
        name: &str,
        schema: SchemaRef,
        segment_rows: Vec<usize>,
        supply: impl Fn(usize) -> Result<Arc<Column>> + Send + Sync + 'static,
    ) -> Table {
        let entry = TableEntry { name: name.to_owned(), columns: Vec::new(), files: Vec::new() };
        let columns = Columns::Supplied(Supplier(Box::new(supply)));
        Table { data: Arc::new(TableData { entry, schema, segment_rows, columns }), _pin: None }
    }

    pub fn name(&self) -> &str {
        &self.data.entry.name
    }

    /// Its types are [canonical](basalt_column::canonical_type).
    pub fn schema(&self) -> &SchemaRef {
        &self.data.schema
    }

    pub fn rows(&self) -> u64 {
        self.segment_rows().iter().map(|&rows| rows as u64).sum()
    }

    /// The number of rows in each segment; never 0.
    pub fn segment_rows(&self) -> &[usize] {
        &self.data.segment_rows
    }

    /// The `index`th column. From disk, it is read on all cores at its first use and then kept while there is
    /// room. Any thread may call this, rayon's too.
    ///
    /// # Panics
    /// If the table has no such column.
    pub fn column(&self, index: usize) -> Result<Arc<Column>> {
        let (files, slot, cache) = match &self.data.columns {
            Columns::InMemory(columns) => return Ok(columns[index].clone()),
            Columns::Supplied(Supplier(supply)) => return supply(index),
            Columns::OnDisk { files, slots, cache } => (files, &slots[index], cache),
        };
        cache.touch(slot);
        let mut cached = slot.column.lock();
        let mut segments = match &*cached {
            Some(column) if column.segments().len() == files.len() => return Ok(column.clone()),
            Some(column) => column.segments().to_vec(),
            None => Vec::new(),
        };
        let field = self.schema().field(index);
        let read = |file: &Arc<DataFile>| file.read(index, field).map(Arc::new);
        match &files[segments.len()..] {
            [] => {}
            [file] => segments.push(read(file)?),
            unread => segments.extend(isolated(|| {
                unread.par_iter().with_max_len(1).map(read).collect::<Result<Vec<_>>>()
            })?),
        }
        let column = cached.insert(Arc::new(Column::new(field.data_type().clone(), segments))).clone();
        cache.admit(slot, &column);
        Ok(column)
    }

    /// The `index`th column, if that is in memory just now.
    pub fn loaded_column(&self, index: usize) -> Option<Arc<Column>> {
        match &self.data.columns {
            Columns::InMemory(columns) => Some(columns[index].clone()),
            Columns::Supplied(_) => None,
            Columns::OnDisk { slots, .. } => slots[index].column.try_lock()?.clone(),
        }
    }

    /// Its Parquet files, in row order. A table in memory has none.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.data.files().iter().map(|file| file.path.as_path())
    }

    /// Checks every byte of its files against the manifest.
    pub fn verify(&self) -> Result<()> {
        self.data.files().par_iter().try_for_each(|file| file.verify())
    }
}

impl TableData {
    /// The rows of `previous`, if any, and then `added`: for each new segment, all its columns.
    pub(crate) fn in_memory(
        entry: TableEntry,
        previous: Option<&TableData>,
        added: Vec<Vec<Arc<Segment>>>,
    ) -> TableData {
        let schema = schema_of(&entry.columns);
        let column = |index: usize| {
            let kept = match previous.map(|previous| &previous.columns) {
                Some(Columns::InMemory(columns)) => columns[index].segments(),
                _ => &[],
            };
            let segments = kept.iter().chain(added.iter().map(|segments| &segments[index])).cloned();
            Arc::new(Column::new(schema.field(index).data_type().clone(), segments.collect()))
        };
        let columns: Vec<_> = (0..entry.columns.len()).map(column).collect();
        let segment_rows = columns[0].segments().iter().map(|segment| segment.len()).collect();
        TableData { entry, schema, segment_rows, columns: Columns::InMemory(columns) }
    }

    /// If `entry` only appends to `previous`, what has been read of that is kept.
    pub(crate) fn on_disk(
        entry: TableEntry,
        previous: Option<&TableData>,
        folder: &Path,
        cache: &Arc<Cache>,
    ) -> TableData {
        let extended = previous
            .filter(|old| old.entry.columns == entry.columns && entry.files.starts_with(&old.entry.files));
        let (mut files, inherited) = match extended.map(|old| &old.columns) {
            Some(Columns::OnDisk { files, slots, .. }) => (files.clone(), slots.as_slice()),
            _ => (Vec::new(), [].as_slice()),
        };
        let physical = physical_schema(&entry.columns);
        let added = entry.files[files.len()..].iter();
        files.extend(added.map(|file| Arc::new(DataFile::new(folder, file.clone(), physical.clone()))));
        let slots =
            (0..entry.columns.len()).map(|index| cache.slot(inherited.get(index).map(Arc::as_ref))).collect();
        TableData {
            schema: schema_of(&entry.columns),
            segment_rows: entry.files.iter().map(|file| file.rows).collect(),
            columns: Columns::OnDisk { files, slots, cache: cache.clone() },
            entry,
        }
    }

    fn files(&self) -> &[Arc<DataFile>] {
        match &self.columns {
            Columns::InMemory(_) | Columns::Supplied(_) => &[],
            Columns::OnDisk { files, .. } => files,
        }
    }
}
