//! CSV and its kin, JSON and spreadsheets: the formats whose types have to be found out.
//!
//! Each file becomes an [`Input`] of UTF-8, which a [`Reader`] splits into blocks of cells. A survey of the
//! blocks settles the types, and the source then converts them.

mod block;
mod csv;
mod encoding;
mod input;
mod json;
mod names;
mod notes;
mod readers;
mod rejects;
mod sheet;
mod source;
mod stream;
mod survey;
#[cfg(test)]
mod tests;
mod types;

use basalt_column::{Source, find_name};

use self::readers::Readers;
pub(crate) use self::rejects::Rejects;
use self::source::TextSource;
pub use self::stream::{decoded, plain_text};
use self::survey::Files;
use self::types::{Guesses, Rules};
use crate::format::{Format, LocalFile};
use crate::{Error, Options, Result, dat, tpcds};

const CHUNK_BYTES: u64 = 1 << 20;
/// Fewer are surveyed whole in no time.
const SAMPLED_CHUNKS: u64 = 8;

/// The files of one table, opened.
pub(crate) struct Reading {
    pub(crate) source: Box<dyn Source>,
    /// What was detected, as lines for the user.
    pub(crate) notes: Vec<String>,
    /// Those of the notes that tell of something left out, or perhaps misread.
    pub(crate) cautions: Vec<String>,
    /// For each part, the index of the file that it starts in: its only one, with `keep_files_apart`.
    pub(crate) part_files: Vec<usize>,
    pub(crate) is_sampled: bool,
}

/// `files` is not empty, and all have `format`, which is not Parquet or Arrow. They must outlive the source.
pub(crate) fn open(files: &[LocalFile], format: Format, options: &Options) -> Result<Reading> {
    open_in_chunks(files, format, options, CHUNK_BYTES)
}

fn open_in_chunks(
    files: &[LocalFile],
    format: Format,
    options: &Options,
    chunk_bytes: u64,
) -> Result<Reading> {
    let mut options = options.clone();
    // A sheet's numbers have no separators, so `1,234` is text that someone typed, and may mean either.
    if format == Format::Spreadsheet && options.decimal_mark().is_none() {
        options.thousands.get_or_insert(None);
    }
    if format != Format::Csv {
        options.decimal_separator = options.decimal_mark().or(Some(b'.'));
    }
    if format == Format::Json {
        options.decimal_separator = Some(b'.');
    } else if format == Format::Dat {
        options.target = Some(tpcds::schema(dat::table_of(&files[0])?));
        options.nulls.get_or_insert_with(|| vec![String::new()]);
    }
    let bytes: u64 = files.iter().filter_map(|file| file.path.metadata().ok()).map(|file| file.len()).sum();
    // Rejected rows are written out first, and the order of JSON's keys depends on every row.
    let may_sample =
        options.trust_sample && options.rejects.is_none() && matches!(format, Format::Csv | Format::Dat);
    if may_sample
        && bytes > SAMPLED_CHUNKS * chunk_bytes
        && let Ok(reading) = read(files, format, &options, chunk_bytes, true)
    {
        return Ok(reading);
    }
    read(files, format, &options, chunk_bytes, false)
}

fn read(
    paths: &[LocalFile],
    format: Format,
    options: &Options,
    chunk_bytes: u64,
    samples: bool,
) -> Result<Reading> {
    let (first, Readers { readers, names, delimiter, mut notes, mut cautions }) =
        (paths[0].label(), Readers::open(paths, format, options, !samples)?);
    // An empty field is NULL anyway, unless other spellings are given.
    let nulls = options.nulls.clone().filter(|nulls| *nulls != [""] || format == Format::Json);
    let (files, rules) = (Files { readers, nulls, chunk_bytes }, Rules::new(options, delimiter));
    let mut guesses = Guesses::default();
    guesses.expect(&names, &rules);
    let misled = || Error::WrongGuess { path: first.to_owned() };
    let mut survey = match samples {
        true => files.sample(&rules, guesses).ok_or_else(misled)?,
        false => files.survey(&rules, guesses)?,
    };

    if let Some(target) = options.target.as_ref().filter(|_| survey.guesses.names.is_empty()) {
        survey
            .guesses
            .expect(&Vec::from_iter(target.fields().iter().map(|field| field.name().clone())), &rules);
    }
    let found = &survey.guesses.names;
    if found.is_empty() {
        return Err(Error::file(first, "it is empty, without even the name of a column"));
    } else if let Some((name, _)) = options.types.iter().find(|(name, _)| find_name(found, name).is_none()) {
        let all = notes::list(&Vec::from_iter(found.iter().map(|name| notes::excerpt(name))), 12);
        return Err(Error::file(
            first,
            format!("the option types names \"{name}\", but the columns are {all}"),
        ));
    }
    let plans = types::plan(&survey.guesses, &rules).map_err(|problem| Error::file(first, problem))?;
    if samples && plans.lacks_evidence {
        return Err(misled());
    }

    notes.extend(plans.notes);
    let before_cautions = notes.len();
    notes.extend(plans.spoiled);
    if survey.empty_rows > 0 {
        notes.push(format!(
            "keep_empty_rows false: {} with only separators left out",
            notes::rows(survey.empty_rows)
        ));
    }
    let source = TextSource::new(files, plans.columns, survey.chunks, samples, options);
    if let Some(rejects) = &options.rejects {
        notes.push(format!(
            "{} rejected, and kept in {}",
            notes::rows(source.set_aside(rejects)?),
            rejects.path.display()
        ));
    }
    cautions.extend_from_slice(&notes[before_cautions..]);
    Ok(Reading {
        part_files: source.part_files(),
        source: Box::new(source),
        notes,
        cautions,
        is_sampled: samples,
    })
}
