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
    pub source: Box<dyn Source>,
    /// What was detected, as lines for the user.
    pub notes: Vec<String>,
}

/// The files of some tables. Each table can be opened again, which standard input could not.
pub struct Tables(Vec<TableFiles>);

struct TableFiles {
    name: String,
    format: Format,
    files: Vec<Input>,
}

impl Tables {
    /// Each path is a file, a folder, a pattern, a URL or `-`, and gives a table named after it. But TPC-DS `.dat`
    /// files are grouped by table: the chunks of one come together, and a folder gives all the tables in it.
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
        let TableFiles { format, files, .. } = &self.0[index];
        let dataset = Dataset::of(files.clone(), *format, options)?;
        Ok(Opened { notes: dataset.notes(), source: Box::new(dataset) })
    }
}
