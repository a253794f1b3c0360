//! Results as text. Every format prints rows as they come, and holds few at a time.

pub mod boxed;
mod cells;
mod csv;
mod json;
mod line;
mod pipeline;
mod sink;
mod table;

use std::io::Write;
use std::slice;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

pub use cells::for_each_row;
pub use sink::Sink;

use crate::error::Result;

/// The rows of a result, in batches that are not empty.
pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    #[value(aliases = ["box", "duckbox", "column"])]
    Table,
    Csv,
    Json,
    Markdown,
    Line,
}

impl Format {
    pub fn write(self, schema: &Schema, batches: Batches, out: &mut Sink) -> Result<()> {
        match self {
            Format::Table => table::write(table::Style::Plain, schema, batches, out),
            Format::Markdown => table::write(table::Style::Markdown, schema, batches, out),
            Format::Csv => csv::write(schema, batches, out),
            Format::Json => json::write(schema, batches, out),
            Format::Line => line::write(schema, batches, out),
        }
    }
}

/// The lines of an `EXPLAIN`, which read better without a frame.
pub fn write_plan(batches: Batches, out: &mut Sink) -> Result<()> {
    pipeline::write(batches, out, |batch, _, text| {
        for_each_row(slice::from_ref(batch), |row| writeln!(text, "{}", row[0].text().unwrap_or_default()))
    })
}
