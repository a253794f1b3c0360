//! A line for each value, for rows that are too wide for a table.

use std::io::Write;
use std::slice;

use arrow::datatypes::Schema;
use unicode_width::UnicodeWidthStr;

use super::cells::for_each_row;
use super::table::{Style, shown};
use super::{Batches, Sink, pipeline};
use crate::error::Result;

pub fn write(schema: &Schema, batches: Batches, out: &mut Sink) -> Result<()> {
    let names: Vec<_> = schema.fields().iter().map(|field| Style::Plain.escape(field.name())).collect();
    let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
    let labels: Vec<String> = names.iter().map(|name| " ".repeat(width - name.width()) + name).collect();
    pipeline::write(batches, out, |batch, _, text| {
        for_each_row(slice::from_ref(batch), |row| {
            for (label, cell) in labels.iter().zip(row) {
                writeln!(text, "{label} = {}", Style::Plain.escape(shown(cell)))?;
            }
            writeln!(text)
        })
    })
}
