//! Opens a delimited file: where its rows are, and what its columns are called.

use std::ops::Range;

use basalt_column::find_name;

use super::head::{Head, Row};
use super::sniff::{sniff, spell};
use super::split::Dialect;
use super::{Csv, Trailing};
use crate::text::block::{INVALID_TEXT, MAX_COLUMNS, MAX_ROW_BYTES, Window, too_long, too_wide};
use crate::text::input::{Input, next_line};
use crate::text::names::{numbered_names, unique_names};
use crate::text::notes::{Notes, excerpt};
use crate::{Error, Options, Result};

const HEAD_BYTES: u64 = 1 << 16;
const TOTALS: [&str; 7] = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale"];

/// The columns that a file should have.
#[derive(Clone, Copy)]
pub(in crate::text) enum Expected<'a> {
    Any,
    /// Those of the table that it goes into.
    Table(&'a [String]),
    /// Those of an earlier file of the same table.
    Like(&'a Csv),
}

pub(in crate::text) fn open(
    input: Input,
    options: &Options,
    expected: Expected,
    notes: &mut Notes,
) -> Result<Csv> {
    let (extent, announced) = find_extent(&input, options)?;
    let is_tsv =
        input.name.to_string_lossy().to_lowercase().split('.').skip(1).any(|e| e == "tsv" || e == "tab");
    let options = &Options { delimiter: options.delimiter.or(announced), ..options.clone() };
    let (window, head) = read_head(&input, extent.clone(), options, if is_tsv { b'\t' } else { b',' })?;
    let mut csv = Csv {
        input,
        extent: extent.end..extent.end,
        dialect: head.dialect,
        trailing: Trailing::Never,
        comment: options.comment,
        pads_rows: options.null_padding,
        keeps_empty_rows: options.keep_empty_rows.unwrap_or(options.target.is_some()),
        tolerates_faults: options.rejects.is_some(),
        names: [].into(),
        has_header: false,
    };
    let Some(first) = head.rows.get(head.first) else { return Ok(csv) };
    let fail = |at: usize, problem: String| csv.input.error_at(window.start + at as u64, problem);
    if let Some(fault) = first.fault.and_then(|split| csv.misquoted(&window, 0, split)) {
        return Err(csv.input.error_at(fault.at, fault.problem));
    } else if first.fields.len() > MAX_COLUMNS {
        return Err(fail(first.start, too_wide()));
    }

    let has_header = options.header.unwrap_or_else(|| has_header(&head, options, expected));
    if has_header && let Some(at) = window.first_invalid(first.start..first.end) {
        return Err(fail(at, INVALID_TEXT.to_owned()));
    }
    let (width, trailing) = width_of(&head, has_header, known_names(options, expected).map(<[_]>::len));
    let header = has_header.then(|| &first.fields[..width.min(first.fields.len())]);
    let names =
        name_columns(header, width, options, expected).map_err(|problem| fail(first.start, problem))?;
    // Without a header, an empty line at the top of a single column is a NULL like any other.
    let top = if width == 1 && head.rows[..head.first].iter().all(|row| row.fields.len() == 1) {
        0
    } else {
        first.start
    };
    let start = if has_header { first.end } else { top };
    csv = Csv {
        extent: window.start + start as u64..extent.end,
        names: names.into(),
        trailing,
        has_header,
        ..csv
    };
    describe(&csv, &window, &head, notes)?;
    // A first row with a bad value looks just so.
    if let (None, Some(header), Expected::Table(columns)) = (options.header, header, expected)
        && header.iter().all(|name| find_name(columns, name).is_none())
    {
        notes.remarks.push(format!(
            "'{}' is left out as a header, though it names no column of the table: header false makes it a row",
            excerpt(window.text[first.start..first.end].trim())
        ));
    }
    Ok(csv)
}

/// No header, no quoting, and a `|` after every field.
pub(in crate::text) fn open_dat(input: Input, options: &Options, names: &[String]) -> Result<Csv> {
    Ok(Csv {
        extent: find_extent(&input, options)?.0,
        input,
        dialect: Dialect { delimiter: b'|', quote: None, escape: None, skip_spaces: false },
        trailing: Trailing::Required,
        comment: options.comment,
        pads_rows: options.null_padding,
        keeps_empty_rows: true,
        tolerates_faults: options.rejects.is_some(),
        names: names.into(),
        has_header: false,
    })
}

/// The text without the lines to skip, and the delimiter that a first line like `sep=;` announces.
fn find_extent(input: &Input, options: &Options) -> Result<(Range<u64>, Option<u8>)> {
    let mut start = input.start()?;
    let announced = match input.read(start..start + 6)?[..] {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n']
            if delimiter.is_ascii_punctuation() || delimiter == b'\t' =>
        {
            Some(delimiter)
        }
        _ => None,
    };
    let mut lines = options.skip.unwrap_or(0).max(announced.is_some().into());
    while lines > 0 && start < input.len {
        let bytes = input.read(start..start + HEAD_BYTES)?;
        let ends = std::iter::successors(Some(0), |&at| next_line(&bytes, at))
            .take(lines.min(HEAD_BYTES) as usize + 1);
        let (count, end) = ends.enumerate().last().unwrap_or_default();
        // A carriage return at the very end may be half of a line break.
        start += if count > 0 { end } else { (bytes.len() - 1).max(1) } as u64;
        lines -= count as u64;
    }
    let mut end = input.len;
    for _ in 0..options.skip_footer {
        if end == start {
            break;
        }
        end = last_line(input, start..end)?.start;
    }
    Ok((start..end, announced))
}

/// The last line that is not empty, without its line break.
fn last_line(input: &Input, range: Range<u64>) -> Result<Range<u64>> {
    let mut bytes = 1 << 12;
    loop {
        let from = range.end.saturating_sub(bytes).max(range.start);
        let tail = input.read(from..range.end)?;
        let tail = tail.trim_ascii_end();
        match memchr::memrchr2(b'\n', b'\r', tail) {
            None if from > range.start && bytes < MAX_ROW_BYTES => bytes *= 16,
            before => return Ok(from + before.map_or(0, |at| at as u64 + 1)..from + tail.len() as u64),
        }
    }
}

/// Reads as much as it takes to see a few rows.
fn read_head(input: &Input, extent: Range<u64>, options: &Options, usual: u8) -> Result<(Window, Head)> {
    let mut bytes = HEAD_BYTES;
    loop {
        let window = Window::read(input, extent.clone(), bytes)?;
        let head = sniff(&window, options, usual).map_err(|problem| Error::file(&input.name, problem))?;
        let is_all = window.is_last || window.is_longest;
        if head.rows_from(head.first).count() >= 3 || is_all || head.width() > MAX_COLUMNS {
            return match head.rows.get(head.first) {
                None if head.rows.is_empty() && !window.is_last => {
                    Err(input.error_at(extent.start, too_long()))
                }
                None if head.rows.last().is_some_and(|row| window.start + (row.end as u64) < extent.end) => {
                    Err(Error::file(&input.name, "it starts with too many empty rows: set the option skip"))
                }
                _ => Ok((window, head)),
            };
        }
        bytes *= 32;
    }
}

fn known_names<'a>(options: &'a Options, expected: Expected<'a>) -> Option<&'a [String]> {
    options.names.as_deref().or(match expected {
        Expected::Any => None,
        Expected::Table(names) => Some(names),
        Expected::Like(earlier) => Some(&earlier.names),
    })
}

fn has_header(head: &Head, options: &Options, expected: Expected) -> bool {
    let fields = &head.rows[head.first].fields;
    let known = known_names(options, expected).unwrap_or_default();
    let matches = fields.iter().take(100).filter(|field| find_name(known, field).is_some()).count();
    match expected {
        _ if matches * 2 > fields.len().min(100) => true,
        Expected::Like(earlier) => head.has_header().unwrap_or(earlier.has_header),
        _ => head.has_header().unwrap_or(known.is_empty() || matches > 0),
    }
}

/// The number of columns. An empty last field is not one if it has no name, or is one too many.
fn width_of(head: &Head, has_header: bool, known: Option<usize>) -> (usize, Trailing) {
    let (first, mut rows) = (&head.rows[head.first], head.rows_from(head.first + 1));
    let fields = first.fields.len();
    let is_unused = |row: &Row| row.fields.get(fields - 1).is_none_or(String::is_empty);
    let is_spare = known.map_or(has_header && rows.clone().count() > 0, |known| known + 1 == fields);
    if fields > 1 && is_spare && is_unused(first) && rows.clone().all(is_unused) {
        return (fields - 1, Trailing::Allowed);
    }
    let has_one_more = |row: &Row| row.fields.len() == fields + 1 && row.fields[fields].is_empty();
    let all_have = has_header && rows.clone().count() > 1 && rows.all(has_one_more);
    (fields, if all_have { Trailing::Allowed } else { Trailing::Never })
}

fn name_columns(
    header: Option<&[String]>,
    width: usize,
    options: &Options,
    expected: Expected,
) -> std::result::Result<Vec<String>, String> {
    let by_position = |names: &[String], owner: &str| match names.len() {
        len if len == width || len > width && options.null_padding && header.is_none() => Ok(names.to_vec()),
        len => Err(format!(
            "the row has {width} field{}, but {owner} has {len} columns",
            if width == 1 { "" } else { "s" }
        )),
    };
    match (&options.names, header.map(unique_names), expected) {
        (Some(names), ..) => by_position(&unique_names(names), "the option names"),
        (_, None, Expected::Any) => Ok(numbered_names(width)),
        (_, None, Expected::Table(names)) => by_position(names, "the table"),
        (_, None, Expected::Like(earlier)) => {
            by_position(&earlier.names, &earlier.input.name.to_string_lossy())
        }
        (_, Some(header), Expected::Any) => Ok(header),
        (_, Some(header), Expected::Table(names)) => {
            let places: Vec<_> = header.iter().map(|name| find_name(names, name)).collect();
            let is_in_order =
                places.iter().enumerate().all(|(index, place)| place.is_none_or(|p| p == index));
            // As in PostgreSQL, a header that is announced need not have the table's names.
            if options.header.is_some() && is_in_order && names.len() == width {
                return Ok(names.to_vec());
            }
            Ok(header
                .into_iter()
                .zip(places)
                .map(|(name, place)| place.map_or(name, |p| names[p].clone()))
                .collect())
        }
        (_, Some(header), Expected::Like(earlier)) if options.union_by_name => {
            let known = |name: &String| {
                find_name(earlier.names.iter(), name).map(|index| earlier.names[index].clone())
            };
            Ok(header.into_iter().map(|name| known(&name).unwrap_or(name)).collect())
        }
        (_, Some(header), Expected::Like(earlier)) => match_names(&header, earlier),
    }
}

/// `header` in the spelling of an earlier file, which must have the same names in any order.
fn match_names(header: &[String], earlier: &Csv) -> std::result::Result<Vec<String>, String> {
    if *header == *earlier.names {
        return Ok(header.to_vec());
    }
    let (other, rule) = (
        earlier.input.name.display(),
        "the files of one table need the same columns, or the option union_by_name",
    );
    let respell = |name: &String| match find_name(earlier.names.iter(), name) {
        Some(index) => Ok(earlier.names[index].clone()),
        None => Err(format!("it has a column \"{name}\", which {other} lacks; {rule}")),
    };
    let names = header.iter().map(respell).collect::<std::result::Result<Vec<_>, _>>()?;
    match earlier.names.iter().find(|name| !names.contains(name)) {
        Some(name) => Err(format!("it lacks the column \"{name}\" of {other}; {rule}")),
        None => Ok(names),
    }
}

fn describe(csv: &Csv, window: &Window, head: &Head, notes: &mut Notes) -> Result<()> {
    let Dialect { delimiter, quote, escape, skip_spaces } = csv.dialect;
    notes.dialect.push(format!("delimiter {}", spell(delimiter)));
    notes.dialect.push(format!("quote {}", quote.map_or("none".to_owned(), spell)));
    notes.dialect.extend(escape.map(|escape| format!("escape {}", spell(escape))));
    notes.dialect.extend(skip_spaces.then(|| "skip_spaces true".to_owned()));
    notes.facts.push(format!("header {}", csv.has_header));
    if let Some(title) = head.rows[..head.first].iter().find(|row| row.filled() > 0) {
        let lines = csv.input.line_ends(0..window.start + head.rows[head.first].start as u64)?;
        let title = excerpt(window.text[title.start..title.end].trim());
        notes.remarks.push(format!("skip {lines}: the table starts below '{title}'"));
    }
    let fields = || head.rows.iter().flat_map(|row| &row.fields);
    let has_escape = |field: &&String| [r"\t", r"\n", r"\r", r"\\"].iter().any(|pair| field.contains(pair));
    if let Some(field) = fields().find(has_escape).filter(|_| fields().any(|field| field == r"\N")) {
        notes.remarks.push(format!(
            "backslashes are kept, as in '{}': if this is PostgreSQL's text format, export it as CSV",
            excerpt(field)
        ));
    }
    let last = last_line(&csv.input, csv.extent.clone())?;
    let last = csv.input.read(last.start..last.end.min(last.start + 100))?;
    let word = last.split(|&byte| byte == delimiter).find(|field| !field.is_empty()).unwrap_or_default();
    let word = String::from_utf8_lossy(word).trim_matches(['"', ' ', ':']).to_lowercase();
    if TOTALS.contains(&word.as_str()) {
        notes
            .remarks
            .push("the last row looks like a total, and is loaded: skip_footer 1 leaves it out".to_owned());
    }
    Ok(())
}
