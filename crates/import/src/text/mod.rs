//! CSV and its kin, JSON and spreadsheets: the formats whose types have to be found out.

use basalt_column::Source;

use crate::format::{Format, LocalFile};
use crate::{Error, Options, Result};

/// The files of one table, opened.
pub(crate) struct Reading {
    pub(crate) source: Box<dyn Source>,
    /// What was detected, as lines for the user.
    pub(crate) notes: Vec<String>,
    /// For each part, the index of the file that it starts in: its only one, with `keep_files_apart`.
    pub(crate) part_files: Vec<usize>,
}

/// `files` is not empty, and all have `format`, which is not Parquet or Arrow. They must outlive the source.
pub(crate) fn open(files: &[LocalFile], format: Format, _options: &Options) -> Result<Reading> {
    let paths: Vec<_> = files.iter().map(|file| file.path.clone()).collect();
    let source: Box<dyn Source> = match format {
        Format::Csv => Box::new(crate::csv::open(&paths, crate::delimited::CHUNK_BYTES)?),
        Format::Dat => Box::new(crate::dat::open(files)?),
        _ => return Err(Error::file(files[0].label(), "this format cannot be read: save it as CSV")),
    };
    Ok(Reading { part_files: vec![0; source.parts()], source, notes: Vec::new() })
}
