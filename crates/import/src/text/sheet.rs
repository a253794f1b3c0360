//! A sheet of a workbook, written out as CSV, so that its title, header and types are found in the same way.

use std::fs::File;
use std::io::{BufReader, Write};

use basalt_column::same_name;
use calamine::{Data, ExcelDateTime, Ods, Range, Reader, SheetType, SheetVisible, Sheets, Xls, Xlsb, Xlsx};

use super::input::{Input, Spill};
use super::notes::{Notes, excerpt, list};
use crate::format::LocalFile;
use crate::{Error, Options, Result};

type Workbook = Sheets<BufReader<File>>;

/// The sheet that the options name, or else the first visible one that has anything.
pub(super) fn open(
    file: &LocalFile,
    options: &Options,
    spill: &mut Spill,
    notes: &mut Notes,
) -> Result<Input> {
    // calamine indexes by what the file says, which a damaged one gets wrong.
    let chosen = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| choose(file, options, notes)));
    let cells = chosen.unwrap_or_else(|_| Err(Error::file(file.label(), "the workbook is damaged")))?;
    let mark = char::from(options.decimal_mark().unwrap_or(b'.'));
    spill.add(file.label(), |out| write_csv(&cells, mark, out).map_err(Error::io(file.label())))
}

/// The options for reading what [`open`] writes.
pub(super) fn as_written(options: &Options) -> Options {
    let (delimiter, quote, escape, skip_spaces) = (Some(b','), Some(Some(b'"')), Some(None), Some(false));
    Options { delimiter, quote, escape, skip_spaces, ..options.clone() }
}

fn choose(file: &LocalFile, options: &Options, notes: &mut Notes) -> Result<Range<Data>> {
    let mut workbook = open_workbook(file)?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut sheets: Vec<_> = sheets.cloned().collect();
    let quoted = |sheet: &calamine::Sheet| format!("'{}'", excerpt(&sheet.name));
    let all = list(&sheets.iter().map(quoted).collect::<Vec<_>>(), 12);
    let has_others = sheets.len() > 1;
    sheets.retain(|sheet| match &options.sheet {
        Some(name) => same_name(&sheet.name, name),
        None => sheet.visible == SheetVisible::Visible,
    });
    for sheet in &sheets {
        let unreadable = |error| Error::file(file.label(), format!("sheet {}: {error}", quoted(sheet)));
        let cells = workbook.worksheet_range(&sheet.name).map_err(unreadable)?;
        if !cells.is_empty() || options.sheet.is_some() {
            notes.facts.push(format!("sheet {}", quoted(sheet)));
            if has_others && options.sheet.is_none() {
                notes
                    .remarks
                    .push(format!("only one of the sheets {all} is read: the option sheet picks another"));
            }
            notes.remarks.extend(unsaved_formulas(&mut workbook, &sheet.name, &cells));
            return Ok(cells);
        }
    }
    Err(Error::file(
        file.label(),
        match &options.sheet {
            Some(name) => format!("it has no sheet '{name}', only {all}"),
            None => "every visible sheet is empty".to_owned(),
        },
    ))
}

/// A library that writes a formula does not compute it, and leaves its cell empty.
fn unsaved_formulas(workbook: &mut Workbook, sheet: &str, cells: &Range<Data>) -> Option<String> {
    cells.cells().find(|cell| *cell.2 == Data::Empty)?;
    let formulas = workbook.worksheet_formula(sheet).ok()?;
    let (top, left) = formulas.start()?;
    let places = formulas.used_cells().map(|(row, column, _)| (top + row as u32, left + column as u32));
    let (row, column) =
        { places }.find(|&place| cells.get_value(place).is_none_or(|cell| *cell == Data::Empty))?;
    Some(format!(
        "formulas without a saved value are NULL, as in row {}, column {}: a spreadsheet program saves them",
        row + 1,
        column + 1
    ))
}

/// By its contents, since a copy of a file may have no extension.
fn open_workbook(file: &LocalFile) -> Result<Workbook> {
    let bytes = || File::open(&file.path).map(BufReader::new).map_err(Error::io(file.label()));
    let cause = match Xlsx::new(bytes()?) {
        Ok(workbook) if !workbook.sheets_metadata().is_empty() => return Ok(Sheets::Xlsx(workbook)),
        Ok(_) => "it has no sheets".to_owned(),
        Err(error) => error.to_string(),
    };
    if let Ok(workbook) = Xls::new(bytes()?) {
        Ok(Sheets::Xls(workbook))
    } else if let Ok(workbook) = Xlsb::new(bytes()?) {
        Ok(Sheets::Xlsb(workbook))
    } else if let Ok(workbook) = Ods::new(bytes()?) {
        Ok(Sheets::Ods(workbook))
    } else {
        Err(Error::file(
            file.label(),
            format!("it is not a readable workbook ({cause}); if it is a zip archive, unpack it first"),
        ))
    }
}

fn write_csv(cells: &Range<Data>, decimal_mark: char, out: &mut dyn Write) -> std::io::Result<()> {
    // Lines are then numbered as the rows are.
    out.write_all("\n".repeat(cells.start().map_or(0, |(row, _)| row as usize)).as_bytes())?;
    for row in cells.rows() {
        for (column, cell) in row.iter().enumerate() {
            let (separator, text) = (if column == 0 { "" } else { "," }, spell(cell, decimal_mark));
            if text.contains([',', '"', '\n', '\r']) {
                write!(out, "{separator}\"{}\"", text.replace('"', "\"\""))?;
            } else {
                write!(out, "{separator}{text}")?;
            }
        }
        out.write_all(b"\n")?;
    }
    Ok(())
}

fn spell(cell: &Data, decimal_mark: char) -> String {
    let number = |value: f64| {
        let is_moderate = value == 0.0 || (1e-12..1e18).contains(&value.abs());
        let text = if is_moderate { value.to_string() } else { format!("{value:e}") };
        text.replace('.', decimal_mark.encode_utf8(&mut [0; 4]))
    };
    match cell {
        Data::Float(value) => number(*value),
        Data::DateTime(moment) => spell_moment(moment).unwrap_or_else(|| number(moment.as_f64())),
        Data::DurationIso(text) => spell_clock(text).unwrap_or_else(|| text.clone()),
        other => other.to_string(),
    }
}

/// OpenDocument has a time of day as `PT06H30M00S`.
fn spell_clock(duration: &str) -> Option<String> {
    let (hours, rest) = duration.strip_prefix("PT")?.split_once('H')?;
    let (minutes, seconds) = rest.strip_suffix('S')?.split_once('M')?;
    Some(format!("{hours:0>2}:{minutes:0>2}:{seconds:0>2}"))
}

/// `None` if it is beyond any calendar.
fn spell_moment(moment: &ExcelDateTime) -> Option<String> {
    const LAST_DAY: f64 = 2_958_466.0;
    let days = Some(moment.as_f64()).filter(|days| (0.0..LAST_DAY).contains(days))?;
    if moment.is_duration() || days < 1.0 {
        let milliseconds = (days * 86_400_000.0).round() as u64;
        let (seconds, fraction) = (milliseconds / 1000, milliseconds % 1000);
        let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        return Some(if fraction == 0 { clock } else { format!("{clock}.{fraction:03}") });
    }
    let moment = moment.as_datetime()?;
    Some(if moment.time() == chrono::NaiveTime::MIN { moment.date().to_string() } else { moment.to_string() })
}
