//! Results as text.

mod cells;
mod csv;
mod json;
mod table;

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

pub use cells::for_each_row;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Markdown,
}

impl Format {
    pub fn write(self, schema: &Schema, batches: &[RecordBatch], out: &mut impl Write) -> io::Result<()> {
        match self {
            Format::Table if is_plan(schema) => {
                for_each_row(batches, |row| writeln!(out, "{}", row[0].text().unwrap_or_default()))
            }
            Format::Table => table::write(table::Style::Plain, schema, batches, out),
            Format::Markdown => table::write(table::Style::Markdown, schema, batches, out),
            Format::Csv => csv::write(schema, batches, out),
            Format::Json => json::write(schema, batches, out),
        }
    }
}

/// Whether these are the lines of an `EXPLAIN`, which read better without a frame.
pub fn is_plan(schema: &Schema) -> bool {
    matches!(&schema.fields()[..], [only] if only.name() == "plan" && only.data_type().is_string())
}
