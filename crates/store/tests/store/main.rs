//! The store through its public interface. Two `Store`s on one folder share nothing but the folder, and file
//! locks belong to an open file, so they behave as two processes do.

mod changes;
mod commits;
mod damage;
mod loading;
mod types;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::Int64Type;
use basalt_column::MemorySource;
use basalt_store::{Mode, Result, Store, Table};
use tempfile::TempDir;

fn on_disk() -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let store = Store::open_or_create(&folder).unwrap();
    (folder, store)
}

fn in_memory_and_on_disk(test: impl Fn(&Store)) {
    test(&Store::in_memory());
    test(&on_disk().1);
}

/// Small segments stay in memory after their commit, so only another store reads their files.
fn reopened(store: &Store) -> Store {
    store.path().map_or(store.clone(), |folder| Store::open(folder).unwrap())
}

fn source(batch: &RecordBatch) -> MemorySource {
    MemorySource::new(batch.schema(), vec![batch.clone()])
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true))).unwrap()
}

fn numbers(values: impl IntoIterator<Item = i64>) -> RecordBatch {
    batch([("n", Arc::new(Int64Array::from_iter_values(values)))])
}

fn put(store: &Store, name: &str, batch: &RecordBatch, mode: Mode) -> Result<()> {
    let mut write = store.write()?;
    assert_eq!(write.load(name, &source(batch), mode, &|_| {})?, batch.num_rows() as u64);
    write.commit()
}

fn table(store: &Store, name: &str) -> Arc<Table> {
    store.snapshot().table(name).unwrap().clone()
}

fn contents(table: &Table) -> RecordBatch {
    let columns = (0..table.schema().fields().len()).map(|index| {
        let column = table.column(index).unwrap();
        let mut arrays: Vec<_> =
            column.segments().iter().map(|segment| segment.decode(0..segment.len())).collect();
        assert_eq!(arrays.iter().map(|array| array.len()).collect::<Vec<_>>(), table.segment_rows());
        arrays.push(new_empty_array(column.data_type()));
        concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>()).unwrap()
    });
    RecordBatch::try_new(table.schema().clone(), columns.collect()).unwrap()
}

fn first_column(table: &Table) -> Vec<i64> {
    contents(table).column(0).as_primitive::<Int64Type>().values().to_vec()
}

/// Every file below `folder`, sorted.
fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let paths = folder.as_ref().read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        paths.flat_map(|path| if path.is_dir() { files_in(path) } else { vec![path] }).collect();
    files.sort();
    files
}
