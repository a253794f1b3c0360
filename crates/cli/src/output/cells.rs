//! The text of a value, which is the same in every format and follows PostgreSQL's where Arrow's differs.

use std::io;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, DurationFormat, FormatOptions};
use basalt_column::{UUID, uuid_text};
use basalt_engine::temporal_text;

/// For the values inside lists and structs.
const OPTIONS: FormatOptions<'static> = FormatOptions::new()
    .with_display_error(false)
    .with_null("NULL")
    .with_duration_format(DurationFormat::Pretty)
    .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
    .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:z"));

/// One value of a row. Its buffer is used again for the next row.
#[derive(Clone, Default)]
pub struct Cell {
    text: String,
    is_null: bool,
}

impl Cell {
    /// `None` is NULL.
    pub fn text(&self) -> Option<&str> {
        (!self.is_null).then_some(&self.text)
    }
}

pub fn for_each_row(
    batches: &[RecordBatch],
    mut visit: impl FnMut(&[Cell]) -> io::Result<()>,
) -> io::Result<()> {
    for batch in batches {
        let spelt = |array: &ArrayRef| -> basalt_engine::Result<ArrayRef> {
            if *array.data_type() == UUID {
                let texts = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(uuid_text));
                return Ok(Arc::new(texts.collect::<StringViewArray>()));
            }
            Ok(temporal_text(array)?.map_or(array.clone(), |texts| Arc::new(texts)))
        };
        let arrays = batch.columns().iter().map(spelt).collect::<basalt_engine::Result<Vec<_>>>();
        let arrays = arrays.map_err(io::Error::other)?;
        let columns = arrays.iter().map(|array| Column::new(array));
        let columns = columns.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
        let mut cells = vec![Cell::default(); columns.len()];
        for row in 0..batch.num_rows() {
            for (column, cell) in columns.iter().zip(&mut cells) {
                column.read(row, cell).map_err(io::Error::other)?;
            }
            visit(&cells)?;
        }
    }
    Ok(())
}

struct Column<'a> {
    data_type: &'a DataType,
    nulls: Option<NullBuffer>,
    formatter: ArrayFormatter<'a>,
}

impl<'a> Column<'a> {
    fn new(array: &'a dyn Array) -> Result<Column<'a>, ArrowError> {
        let formatter = ArrayFormatter::try_new(array, &OPTIONS)?;
        Ok(Column { data_type: array.data_type(), nulls: array.logical_nulls(), formatter })
    }

    fn read(&self, row: usize, cell: &mut Cell) -> Result<(), ArrowError> {
        use DataType::*;
        cell.text.clear();
        cell.is_null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        if cell.is_null {
            return Ok(());
        }
        if matches!(self.data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) {
            cell.text.push_str("\\x");
        }
        self.formatter.value(row).write(&mut cell.text)?;
        if self.data_type.is_floating()
            && let Some(sign) = cell.text.strip_suffix("inf")
        {
            cell.text = format!("{sign}Infinity");
        }
        Ok(())
    }
}
