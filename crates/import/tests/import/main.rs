//! The readers and the generator, through `Tables`.

mod bad_rows;
mod csv;
mod dialects;
mod ipc;
mod json;
mod parquet;
mod sheets;
mod spellings;
mod tpcds;

use std::path::Path;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use basalt_import::{Opened, Options, Source, Tables};
use tempfile::TempDir;

fn folder_with<const N: usize>(files: [(&str, &[u8]); N]) -> TempDir {
    let folder = TempDir::new().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

fn open_with(path: impl AsRef<Path>, options: &Options) -> basalt_import::Result<Opened> {
    Tables::find(&[path], options)?.open(0, options)
}

fn open(path: impl AsRef<Path>) -> basalt_import::Result<Opened> {
    open_with(path, &Options::default())
}

fn read_source(source: &dyn Source) -> Result<RecordBatch, String> {
    let batches = (0..source.parts()).flat_map(|part| source.read(part).unwrap());
    let batches = batches.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    Ok(concat_batches(&source.schema(), &batches).unwrap())
}

fn read(path: impl AsRef<Path>) -> Result<RecordBatch, String> {
    read_source(open(path.as_ref()).map_err(|error| error.to_string())?.source.as_ref())
}

fn read_file(name: &str, bytes: impl AsRef<[u8]>) -> Result<RecordBatch, String> {
    read(folder_with([(name, bytes.as_ref())]).path().join(name))
}

fn options(settings: &[(&str, &str)]) -> Options {
    let mut options = Options::default();
    settings.iter().for_each(|(name, value)| options.set(name, value).unwrap());
    options
}

/// The rows of a file, and the notes on it.
fn read_with(
    name: &str,
    bytes: impl AsRef<[u8]>,
    options: &Options,
) -> Result<(RecordBatch, String), String> {
    let folder = folder_with([(name, bytes.as_ref())]);
    let opened = open_with(folder.path().join(name), options).map_err(|error| error.to_string())?;
    Ok((read_source(opened.source.as_ref())?, opened.notes.join("\n")))
}

/// The names and then the rows, with ` / ` between them; or the error.
fn shown(name: &str, bytes: impl AsRef<[u8]>, settings: &[(&str, &str)]) -> String {
    match read_with(name, bytes, &options(settings)) {
        Ok((batch, _)) => [vec![names(&batch).join("|")], lines(&batch, "NULL")].concat().join(" / "),
        Err(message) => message,
    }
}

#[track_caller]
fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "{text:?} lacks {expected:?}");
}

/// Each row with `|` between its values.
fn lines(batch: &RecordBatch, null: &str) -> Vec<String> {
    let options = FormatOptions::new().with_null(null);
    let columns: Vec<_> =
        batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options).unwrap()).collect();
    let line = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>().join("|");
    (0..batch.num_rows()).map(line).collect()
}

fn names(batch: &RecordBatch) -> Vec<&str> {
    batch.schema_ref().fields().iter().map(|field| field.name().as_str()).collect()
}

#[track_caller]
fn assert_fails(result: Result<RecordBatch, String>, expected: &str) {
    let message = result.unwrap_err();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

#[test]
fn tables_are_named_after_their_paths() {
    let folder = folder_with([("Sales.2024.csv", b"a\n1\n")]);
    let paths = [folder.path().join("Sales.2024.csv"), folder.path().join(".")];
    let tables = Tables::find(&paths, &Options::default()).unwrap();
    assert!(tables.names().eq(["Sales.2024", folder.path().file_name().unwrap().to_str().unwrap()]));
}

#[test]
fn a_path_without_data_is_an_error() {
    let empty = folder_with([("_SUCCESS", b"")]);
    assert_fails(read(empty.path().join("nothing.csv")), "nothing.csv");
    assert_fails(read(&empty), "has no files");
    assert_fails(read(folder_with([("a.csv", b"a\n1\n"), ("b.parquet", b"")])), "b.parquet: its format");
}
