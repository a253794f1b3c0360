//! From the paths that a user gives to named tables.

use std::path::Path;

use basalt_column::Source;

use crate::dataset::{Dataset, identify};
use crate::format::Format;
use crate::place::{Input, Listing, Location, Places};
use crate::{Error, Options, Result, dat};

/// A table's name and its rows.
pub type NamedSource = (String, Box<dyn Source>);

/// A table that is ready to be loaded.
pub struct Opened {
    pub name: String,
    pub source: Box<dyn Source>,
    /// What was detected, as lines for the user.
    pub notes: Vec<String>,
}

/// A file, a folder, a pattern, a URL or `-`, as a table named after it.
pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Opened> {
    let path = path.as_ref();
    match <[_; 1]>::try_from(Tables::find(&[path], options)?.0) {
        Ok([table]) => table.open(options),
        Err(tables) => Err(Error::file(path, format!("it holds {} TPC-DS tables, not one", tables.len()))),
    }
}

/// Like [`open`] for each path, except that TPC-DS `.dat` files are grouped by table: the chunks of one table
/// come together, and a folder gives all the tables in it.
pub fn open_all(paths: &[impl AsRef<Path>], options: &Options) -> Result<Vec<Opened>> {
    Tables::find(paths, options)?.0.iter().map(|table| table.open(options)).collect()
}

/// The first half of [`open_all`]. It can be opened again, which standard input could not.
pub struct Tables(Vec<TableFiles>);

struct TableFiles {
    name: String,
    format: Format,
    files: Vec<Input>,
}

impl TableFiles {
    fn open(&self, options: &Options) -> Result<Opened> {
        let dataset = Dataset::of(self.files.clone(), self.format, options)?;
        Ok(Opened { name: self.name.clone(), notes: dataset.notes(), source: Box::new(dataset) })
    }
}

impl Tables {
    pub fn find(paths: &[impl AsRef<Path>], options: &Options) -> Result<Tables> {
        let mut tables: Vec<TableFiles> = Vec::new();
        for path in paths {
            let location = Location::parse(path)?;
            let (format, files) =
                identify(&Listing::of(std::slice::from_ref(&location), &Places::default())?, options)?;
            if format != Format::Dat {
                tables.push(TableFiles { name: location.table_name(), format, files });
                continue;
            }
            for (local, file) in files.into_iter().filter_map(|file| Some((file.local()?, file))) {
                let name = dat::table_of(&local)?.get_name();
                match tables.iter_mut().find(|table| table.format == format && table.name == name) {
                    Some(table) if table.files.iter().any(|known| known.name == file.name) => {
                        return Err(Error::file(file.label(), "it is given twice"));
                    }
                    Some(table) => table.files.push(file),
                    None => tables.push(TableFiles { name: name.to_owned(), format, files: vec![file] }),
                }
            }
        }
        Ok(Tables(tables))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|table| table.name.as_str())
    }

    /// The table that has the `index`th of the names.
    pub fn open(&self, index: usize, options: &Options) -> Result<Opened> {
        self.0[index].open(options)
    }
}
