//! Aligned columns, plain or as Markdown.
//!
//! The first rows set the widths. A later batch widens columns for itself if it has to.

use std::borrow::Cow;
use std::io::{self, Write};
use std::slice;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use unicode_width::UnicodeWidthStr;

use super::cells::{Cell, for_each_row};
use super::{Batches, Sink, pipeline};
use crate::console::acts_on_terminals;
use crate::error::{Result, output_error};

/// Nothing is printed until this many values have been measured, or all.
const MEASURED_VALUES: usize = 1 << 18;
/// A longer value is printed whole, but pushes only its own row out of line.
const MAX_WIDTH: usize = 200;
/// Markdown needs room for a rule such as `--:`.
const MIN_MARKDOWN_WIDTH: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Markdown,
}

impl Style {
    /// Keeps a value on its line, and its control characters away from the terminal.
    pub fn escape(self, text: &str) -> Cow<'_, str> {
        let is_markup = |character| self == Style::Markdown && matches!(character, '|' | '\\');
        if !text.contains(|character: char| acts_on_terminals(character) || is_markup(character)) {
            return text.into();
        }
        let mut escaped = String::new();
        for character in text.chars() {
            match character {
                '\n' if self == Style::Markdown => escaped.push_str("<br>"),
                _ if is_markup(character) => escaped.extend(['\\', character]),
                _ if acts_on_terminals(character) => escaped.extend(character.escape_default()),
                _ => escaped.push(character),
            }
        }
        escaped.into()
    }

    fn width(self, text: &str) -> usize {
        self.escape(text)
            .width()
            .clamp(if self == Style::Markdown { MIN_MARKDOWN_WIDTH } else { 1 }, MAX_WIDTH)
    }
}

#[derive(Clone)]
struct Column {
    width: usize,
    is_numeric: bool,
}

pub fn write(style: Style, schema: &Schema, batches: Batches, out: &mut Sink) -> Result<()> {
    let mut columns: Vec<Column> = (schema.fields().iter())
        .map(|field| Column { width: style.width(field.name()), is_numeric: field.data_type().is_numeric() })
        .collect();
    let (mut first, mut values) = (Vec::new(), 0);
    while values < MEASURED_VALUES
        && let Some(batch) = batches.next().transpose()?
    {
        values += batch.num_rows() * batch.num_columns();
        first.push(batch);
    }
    widen(style, &mut columns, &first).map_err(output_error)?;

    let mut header = Vec::new();
    write_row(style, &columns, schema.fields().iter().map(|field| field.name().as_str()), &mut header)?;
    write_rule(style, &columns, &mut header)?;
    out.put(&header)?;
    pipeline::write(&mut first.into_iter().map(Ok).chain(batches), out, |batch, _, text| {
        let (mut columns, batch) = (columns.clone(), slice::from_ref(batch));
        if values >= MEASURED_VALUES {
            widen(style, &mut columns, batch)?;
        }
        for_each_row(batch, |row| write_row(style, &columns, row.iter().map(shown), text))
    })?;
    // Without a blank line, the next result would continue this table.
    if style == Style::Markdown { out.put(b"\n") } else { Ok(()) }
}

fn widen(style: Style, columns: &mut [Column], batches: &[RecordBatch]) -> io::Result<()> {
    for_each_row(batches, |row| {
        for (column, cell) in columns.iter_mut().zip(row) {
            column.width = column.width.max(style.width(shown(cell)));
        }
        Ok(())
    })
}

pub fn shown(cell: &Cell) -> &str {
    cell.text().unwrap_or("NULL")
}

fn write_row<'a>(
    style: Style,
    columns: &[Column],
    values: impl Iterator<Item = &'a str>,
    out: &mut impl Write,
) -> io::Result<()> {
    let is_framed = style == Style::Markdown;
    for (index, (column, value)) in columns.iter().zip(values).enumerate() {
        let value = style.escape(value);
        let padding = column.width.saturating_sub(value.width());
        let is_last = index + 1 == columns.len();
        let (left, right) = match column.is_numeric {
            true => (padding, 0),
            false if is_last && !is_framed => (0, 0),
            false => (0, padding),
        };
        let border = match index {
            0 if is_framed => "|",
            0 => "",
            _ => " |",
        };
        write!(out, "{border} {:left$}{value}{:right$}", "", "")?;
    }
    writeln!(out, "{}", if is_framed { " |" } else { "" })
}

fn write_rule(style: Style, columns: &[Column], out: &mut impl Write) -> io::Result<()> {
    let rule = |column: &Column| match style {
        Style::Plain => "-".repeat(column.width + 2),
        Style::Markdown => "-".repeat(column.width - 1) + if column.is_numeric { ":" } else { "-" },
    };
    let rules: Vec<String> = columns.iter().map(rule).collect();
    match style {
        Style::Plain => writeln!(out, "{}", rules.join("+")),
        Style::Markdown => writeln!(out, "| {} |", rules.join(" | ")),
    }
}
