//! Rows into Parquet, Arrow, CSV and JSON files.
//!
//! **Invariant:** a file appears whole or not at all, and memory does not grow with the number of rows.

mod cells;
mod chunks;
mod columnar;
mod options;
mod partitions;
mod text;

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, RecordBatch, StringViewArray};
use arrow::datatypes::{Schema, SchemaRef};
use basalt_column::{Batches, SourceError};

pub use self::cells::json_text;
pub use self::options::ExportOptions;
use self::options::Kind;
use crate::columnar::with_unique_names;
use crate::place::{Location, Output};

type Written<T> = Result<T, SourceError>;

/// Gives the text of dates, times and intervals, and `None` for an array of any other type.
pub type Spelling = fn(&dyn Array) -> Written<Option<StringViewArray>>;

/// A place to write to, and how.
pub struct Export {
    location: Location,
    options: ExportOptions,
    kind: Kind,
    spelling: Spelling,
    /// What the rows on their way may take, in bytes.
    memory: usize,
}

impl Export {
    /// Checks the options. What they leave unsaid follows from the name's extensions.
    pub fn new(
        location: Location,
        options: ExportOptions,
        spelling: Spelling,
        memory: usize,
    ) -> crate::Result<Export> {
        Ok(Export { kind: options.kind(&location)?, location, options, spelling, memory })
    }

    /// Returns the number of rows. An error from `batches` comes back as it is.
    pub fn write(&self, schema: &SchemaRef, batches: Batches) -> Written<u64> {
        let mut rows = 0;
        let counted = batches.inspect(|batch| rows += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64);
        let written = match self.options.partition_by() {
            [] => self.write_file(&self.location, schema, Box::new(counted)),
            _ => self.write_partitions(schema, Box::new(counted)),
        };
        match written.map_err(|error| error.downcast::<io::Error>()) {
            Ok(()) => Ok(rows),
            Err(Ok(error)) if error.kind() == io::ErrorKind::BrokenPipe && self.is_standard() => {
                Err(crate::Error::ClosedOutput.into())
            }
            Err(Ok(error)) if self.is_standard() => {
                Err(format!("cannot write standard output: {error}").into())
            }
            Err(Ok(error)) => Err(format!("cannot write {}: {error}", self.location).into()),
            Err(Err(error)) => Err(error),
        }
    }

    fn is_standard(&self) -> bool {
        self.location == Location::Standard
    }

    fn write_file(&self, location: &Location, schema: &SchemaRef, batches: Batches) -> Written<()> {
        let output = Output::create(location)?;
        let mut out = io::BufWriter::with_capacity(1 << 20, output.file());
        // Only CSV's readers can tell apart two columns of one name.
        let fields: Vec<_> = schema.fields().iter().map(|field| field.as_ref().clone()).collect();
        let unique = Arc::new(Schema::new(with_unique_names(&fields)));
        match self.kind {
            Kind::Parquet(codec) => self.write_parquet(codec, &unique, batches, &mut out)?,
            Kind::Arrow { is_stream, codec } => {
                columnar::write_arrow(is_stream, codec, &unique, batches, &mut out)?
            }
            Kind::Csv { delimiter, codec } => self.write_csv(delimiter, codec, schema, batches, &mut out)?,
            Kind::Json(codec) => self.write_json(codec, &unique, batches, &mut out)?,
        }
        out.flush()?;
        drop(out);
        Ok(output.publish()?)
    }
}
