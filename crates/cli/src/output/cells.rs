//! The text of a value, which is the same in every format and follows PostgreSQL's where Arrow's differs.

use std::sync::Arc;
use std::{fmt, io};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;
use arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};
use basalt_column::{UUID, uuid_text};
use basalt_engine::temporal_text;

const OPTIONS: FormatOptions<'static> =
    FormatOptions::new().with_display_error(false).with_null("NULL").with_formatter_factory(Some(&Within));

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

/// The values as text if Arrow would spell them otherwise, or else as they are.
fn spelt(array: &ArrayRef) -> basalt_engine::Result<ArrayRef> {
    if *array.data_type() == UUID {
        let texts = array.as_fixed_size_binary().iter().map(|bytes| bytes.map(uuid_text));
        return Ok(Arc::new(texts.collect::<StringViewArray>()));
    }
    Ok(temporal_text(array)?.map_or(array.clone(), |texts| Arc::new(texts)))
}

pub fn for_each_row(
    batches: &[RecordBatch],
    mut visit: impl FnMut(&[Cell]) -> io::Result<()>,
) -> io::Result<()> {
    for batch in batches {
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

/// Spells the values in lists, structs and maps as they are spelt alone.
#[derive(Debug)]
struct Within;

struct Items {
    texts: StringViewArray,
    are_strings: bool,
}

impl ArrayFormatterFactory for Within {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        _: &FormatOptions<'a>,
        _: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        if array.data_type().is_nested() || array.data_type().is_integer() {
            return Ok(None);
        }
        let values = basalt_column::canonicalize(&make_array(array.to_data()))?;
        let are_strings = values.data_type().is_string();
        let values = spelt(&values).map_err(|error| ArrowError::ExternalError(error.into()))?;
        let texts = match values.as_string_view_opt() {
            Some(texts) => texts.clone(),
            None => {
                let (column, mut cell) = (Column::new(&values)?, Cell::default());
                let text = |row| column.read(row, &mut cell).map(|()| cell.text().map(str::to_owned));
                (0..values.len()).map(text).collect::<Result<_, _>>()?
            }
        };
        Ok(Some(ArrayFormatter::new(Box::new(Items { texts, are_strings }), false)))
    }
}

impl DisplayIndex for Items {
    /// As in DuckDB, a string is in quotes if it could be taken for NULL, or for more or less than it is.
    fn write(&self, row: usize, out: &mut dyn fmt::Write) -> FormatResult {
        let text =
            if self.texts.is_null(row) { return Ok(out.write_str("NULL")?) } else { self.texts.value(row) };
        let is_unclear = text.is_empty()
            || text.trim() != text
            || text.eq_ignore_ascii_case("null")
            || text.contains([',', ':', '\'', '"', '[', ']', '{', '}']);
        if self.are_strings && is_unclear {
            return Ok(write!(out, "'{}'", text.replace('\\', r"\\").replace('\'', r"\'"))?);
        }
        Ok(out.write_str(text)?)
    }
}
