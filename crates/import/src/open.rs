//! From the paths that a user gives to named tables.

use std::path::{Path, PathBuf};

use basalt_column::Source;

use crate::format::{Format, LocalFile};
use crate::{Error, Options, Result, dat, parquet, text};

/// A table's name and its rows.
pub type NamedSource = (String, Box<dyn Source>);

/// A file, or a folder of files with the same columns, as a table named after it.
///
/// Text files are read through once here, to check them and to find their types.
pub fn open(path: impl AsRef<Path>) -> Result<NamedSource> {
    let path = path.as_ref();
    match <[_; 1]>::try_from(plan(&[path])?) {
        Ok([table]) => table.open(),
        Err(tables) => Err(Error::file(path, format!("it holds {} TPC-DS tables, not one", tables.len()))),
    }
}

/// Like [`open`] for each path, except that TPC-DS `.dat` files are grouped by table: the chunks of one table
/// come together, and a folder gives all the tables in it.
pub fn open_all(paths: &[impl AsRef<Path>]) -> Result<Vec<NamedSource>> {
    plan(paths)?.into_iter().map(TableFiles::open).collect()
}

struct TableFiles {
    name: String,
    format: Format,
    files: Vec<PathBuf>,
}

impl TableFiles {
    fn open(self) -> Result<NamedSource> {
        let source: Box<dyn Source> = match self.format {
            Format::Parquet => Box::new(parquet::open(&self.files)?),
            format => {
                let files: Vec<_> = self.files.iter().map(|path| LocalFile::at(path)).collect();
                text::open(&files, format, &Options::default())?.source
            }
        };
        Ok((self.name, source))
    }
}

fn plan(paths: &[impl AsRef<Path>]) -> Result<Vec<TableFiles>> {
    let mut tables: Vec<TableFiles> = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let files = if path.is_dir() { files_in(path)? } else { vec![path.to_owned()] };
        let format_of = |path: &PathBuf| Format::of(&LocalFile::at(path), &Options::default());
        let format = format_of(files.first().ok_or_else(|| Error::file(path, "the folder has no files"))?)?;
        for file in &files[1..] {
            if format_of(file)? != format {
                return Err(Error::file(file, format!("its format is not that of {}", files[0].display())));
            }
        }
        if format != Format::Dat {
            tables.push(TableFiles { name: table_name(path)?, format, files });
            continue;
        }
        for file in files {
            let name = dat::table_of(&LocalFile::at(&file))?.get_name();
            match tables.iter_mut().find(|table| table.format == format && table.name == name) {
                Some(table) if table.files.contains(&file) => {
                    return Err(Error::file(&file, "it is given twice"));
                }
                Some(table) => table.files.push(file),
                None => tables.push(TableFiles { name: name.to_owned(), format, files: vec![file] }),
            }
        }
    }
    Ok(tables)
}

/// In natural order, so that part 2 precedes part 10. Hidden files and markers like `_SUCCESS` are left out.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(Error::io(folder))? {
        let entry = entry.map_err(Error::io(folder))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with(['.', '_']) {
            files.push((pad_numbers(&name), entry.path()));
        }
    }
    files.sort();
    Ok(files.into_iter().map(|(_, path)| path).collect())
}

fn pad_numbers(name: &str) -> Vec<u8> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let zeros = |run: &[u8]| if run[0].is_ascii_digit() { 20usize.saturating_sub(run.len()) } else { 0 };
    runs.flat_map(|run| std::iter::repeat_n(b'0', zeros(run)).chain(run.iter().copied())).collect()
}

/// The name without its extensions: `sales.snappy.parquet` is `sales`, but `sales.2024.csv` is `sales.2024`.
fn table_name(path: &Path) -> Result<String> {
    let path = if path.file_name().is_some() {
        path.to_owned()
    } else {
        path.canonicalize().map_err(Error::io(path))?
    };
    let keeps_extension = path.is_dir() && path.extension().is_none_or(|extension| extension != "parquet");
    let name = if keeps_extension { path.file_name() } else { path.file_stem() };
    let name = name.ok_or_else(|| Error::file(&path, "it has no name to give a table"))?.to_string_lossy();
    let codecs = [".snappy", ".zstd", ".gz", ".gzip", ".lz4"];
    Ok(codecs.iter().find_map(|codec| name.strip_suffix(codec)).unwrap_or(&name).to_owned())
}

/// Where each of `wanted`, the columns of `first`, is among `names`, those of `file`.
pub(crate) fn match_columns(
    first: &Path,
    wanted: &[String],
    file: &Path,
    names: &[String],
) -> Result<Vec<usize>> {
    let mismatch =
        |problem| Error::file(file, format!("{problem}; the files of one table need the same columns"));
    if names == wanted {
        return Ok((0..names.len()).collect());
    }
    if let Some(extra) = names.iter().find(|name| !wanted.contains(name)) {
        return Err(mismatch(format!("it has a column \"{extra}\", which {} lacks", first.display())));
    }
    let position = |name: &String| {
        let missing = || mismatch(format!("it lacks the column \"{name}\" of {}", first.display()));
        names.iter().position(|other| other == name).ok_or_else(missing)
    };
    let positions = wanted.iter().map(position).collect::<Result<Vec<_>>>()?;
    if names.len() != wanted.len() {
        return Err(mismatch("it repeats a column's name".to_owned()));
    }
    Ok(positions)
}
