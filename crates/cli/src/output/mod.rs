//! Results as text. Every format prints rows as they come, and holds few at a time.

mod boxed;
mod cells;
mod csv;
mod json;
mod line;
mod pipeline;
mod sink;
mod table;

use std::io::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

pub use boxed::Screen;
pub use cells::for_each_row;
pub use sink::Sink;

use crate::error::Result;

/// The rows of a result, in batches that are not empty.
pub type Batches<'a> = &'a mut dyn Iterator<Item = Result<RecordBatch>>;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Markdown,
    Line,
}

impl Format {
    /// With a `screen`, a table is made to fit it, and is printed after the last batch.
    pub fn write(
        self,
        schema: &Schema,
        batches: Batches,
        screen: Option<Screen>,
        out: &mut Sink,
    ) -> Result<()> {
        match (self, screen) {
            (Format::Table, _) if is_plan(schema) => {
                pipeline::write(batches, out, |batch, _, text| write_plan(batch, text))
            }
            (Format::Table, Some(screen)) => boxed::write(screen, schema, batches, out),
            (Format::Table, None) => table::write(table::Style::Plain, schema, batches, out),
            (Format::Markdown, _) => table::write(table::Style::Markdown, schema, batches, out),
            (Format::Csv, _) => csv::write(schema, batches, out),
            (Format::Json, _) => json::write(schema, batches, out),
            (Format::Line, _) => line::write(schema, batches, out),
        }
    }
}

/// Whether these are the lines of an `EXPLAIN`, which read better without a frame.
pub fn is_plan(schema: &Schema) -> bool {
    matches!(&schema.fields()[..], [only] if only.name() == "plan" && only.data_type().is_string())
}

fn write_plan(batch: &RecordBatch, text: &mut Vec<u8>) -> io::Result<()> {
    for_each_row(std::slice::from_ref(batch), |row| writeln!(text, "{}", row[0].text().unwrap_or_default()))
}
