//! Aligned columns, plain or as Markdown.
//!
//! Values are formatted twice, to measure and to print, so that a large result is never whole as text.

use std::borrow::Cow;
use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use unicode_width::UnicodeWidthStr;

use super::cells::{Cell, for_each_row};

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
    fn escape(self, text: &str) -> Cow<'_, str> {
        let is_markup = |character| self == Style::Markdown && matches!(character, '|' | '\\');
        if !text.contains(|character: char| character.is_control() || is_markup(character)) {
            return text.into();
        }
        let mut escaped = String::new();
        for character in text.chars() {
            match character {
                '\n' if self == Style::Markdown => escaped.push_str("<br>"),
                _ if is_markup(character) => escaped.extend(['\\', character]),
                _ if character.is_control() => escaped.extend(character.escape_default()),
                _ => escaped.push(character),
            }
        }
        escaped.into()
    }
}

struct Column {
    width: usize,
    is_numeric: bool,
}

pub fn write(style: Style, schema: &Schema, batches: &[RecordBatch], out: &mut impl Write) -> io::Result<()> {
    let least = if style == Style::Markdown { MIN_MARKDOWN_WIDTH } else { 1 };
    let measure = |text: &str| style.escape(text).width().clamp(least, MAX_WIDTH);
    let mut columns: Vec<Column> = (schema.fields().iter())
        .map(|field| Column { width: measure(field.name()), is_numeric: field.data_type().is_numeric() })
        .collect();
    for_each_row(batches, |row| {
        for (column, cell) in columns.iter_mut().zip(row) {
            column.width = column.width.max(measure(shown(cell)));
        }
        Ok(())
    })?;

    write_row(style, &columns, schema.fields().iter().map(|field| field.name().as_str()), out)?;
    write_rule(style, &columns, out)?;
    for_each_row(batches, |row| write_row(style, &columns, row.iter().map(shown), out))?;
    if style == Style::Markdown {
        writeln!(out)?; // Otherwise the next result would continue this table.
    }
    Ok(())
}

fn shown(cell: &Cell) -> &str {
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
