//! Opens each file of a table with the reader for its format.

use rayon::prelude::*;

use super::block::Reader;
use super::csv::{self, Csv, Expected};
use super::input::{Input, Spill};
use super::json::Json;
use super::notes::Notes;
use super::sheet;
use crate::format::{Format, LocalFile};
use crate::{Options, Result};

const MOST_NOTES: usize = 12;

pub(super) struct Readers {
    pub(super) readers: Vec<Box<dyn Reader>>,
    /// The columns that are known without reading rows, perhaps more than once.
    pub(super) names: Vec<String>,
    pub(super) delimiter: Option<u8>,
    pub(super) notes: Vec<String>,
    pub(super) cautions: Vec<String>,
}

impl Readers {
    /// Unless `thorough`, encodings are judged by the start of each file.
    pub(super) fn open(
        files: &[LocalFile],
        format: Format,
        options: &Options,
        thorough: bool,
    ) -> Result<Readers> {
        let (inputs, mut notes): (Vec<_>, Vec<_>) =
            open_inputs(files, format, options, thorough)?.into_iter().unzip();
        let table: Option<Vec<String>> = options
            .target
            .as_ref()
            .map(|table| table.fields().iter().map(|field| field.name().clone()).collect());
        let (mut names, mut delimiter) = (Vec::new(), None);
        let readers = match (format, table) {
            (Format::Json, _) => boxed(inputs.into_iter().map(|input| Json::open(input, options)))?,
            (Format::Dat, Some(table)) => {
                names = table;
                boxed(inputs.into_iter().map(|input| csv::open_dat(input, options, &names)))?
            }
            (_, table) => {
                let is_sheet = format == Format::Spreadsheet;
                let options = if is_sheet { &sheet::as_written(options) } else { options };
                let files = open_delimited(inputs, options, table.as_deref(), &mut notes)?;
                notes.iter_mut().filter(|_| is_sheet).for_each(|notes| notes.dialect.clear());
                names = files.iter().flat_map(|file| file.names.iter().cloned()).collect();
                delimiter = files.iter().find(|file| !file.names.is_empty()).map(Csv::delimiter);
                boxed(files.into_iter().map(Ok))?
            }
        };
        let cautions = summary(files, notes.iter().map(|notes| notes.remarks.clone()));
        Ok(Readers {
            readers,
            names,
            delimiter,
            notes: summary(files, notes.iter().map(Notes::lines)),
            cautions,
        })
    }
}

fn boxed<R: Reader + 'static>(readers: impl Iterator<Item = Result<R>>) -> Result<Vec<Box<dyn Reader>>> {
    readers.map(|reader| Ok(Box::new(reader?) as _)).collect()
}

/// Files are unpacked side by side, but into few temporary files, since each holds a descriptor.
fn open_inputs(
    files: &[LocalFile],
    format: Format,
    options: &Options,
    thorough: bool,
) -> Result<Vec<(Input, Notes)>> {
    let open = |file, spill: &mut Spill| {
        let mut notes = Notes::default();
        let name = if format == Format::Spreadsheet {
            "xlsx".to_owned()
        } else {
            format!("{format:?}").to_lowercase()
        };
        notes.facts.push(format!("format {name}"));
        let input = match format {
            Format::Spreadsheet => sheet::open(file, options, spill, &mut notes)?,
            _ => Input::open(file, format, options, thorough, spill, &mut notes)?,
        };
        Ok((input, notes))
    };
    let groups = files.par_chunks(files.len().div_ceil(rayon::current_num_threads() * 2));
    let opened = groups.map(|files| {
        let mut spill = Spill::default();
        files.iter().map(|file| open(file, &mut spill)).collect::<Vec<_>>()
    });
    opened.collect::<Vec<_>>().into_iter().flatten().collect()
}

/// The first file that has anything sets the columns for the others.
fn open_delimited(
    inputs: Vec<Input>,
    options: &Options,
    table: Option<&[String]>,
    notes: &mut [Notes],
) -> Result<Vec<Csv>> {
    let (mut rest, mut files) = (inputs.into_iter().zip(notes), Vec::<Csv>::new());
    while files.last().is_none_or(|file| file.names.is_empty())
        && let Some((input, notes)) = rest.next()
    {
        files.push(csv::open(input, options, table.map_or(Expected::Any, Expected::Table), notes)?);
    }
    let expected = files.last().map_or(Expected::Any, Expected::Like);
    let later =
        Vec::from_iter(rest).into_par_iter().map(|(input, notes)| csv::open(input, options, expected, notes));
    let later: Vec<_> = later.collect();
    files.into_iter().map(Ok).chain(later).collect()
}

/// What was found in the first file, and whatever differs in the others.
fn summary(files: &[LocalFile], notes: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    let mut notes = files.iter().zip(notes);
    let mut lines: Vec<String> = notes.next().into_iter().flat_map(|(_, notes)| notes).collect();
    let first = lines.clone();
    for (file, notes) in notes {
        lines.extend(
            notes.iter().filter(|line| !first.contains(line)).map(|line| format!("{}: {line}", file.name)),
        );
    }
    if lines.len() > MOST_NOTES {
        let more = lines.drain(MOST_NOTES - 1..).count();
        lines.push(format!("and {more} more notes on other files"));
    }
    lines
}
