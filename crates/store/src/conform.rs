//! Fits a source's columns to a table's.
//!
//! **Invariant:** no value changes on its way in. A conversion is accepted only if converting back gives the
//! original, and only between types that mean the same kind of thing: 1 is neither a date nor true.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array, new_null_array};
use arrow::compute::{CastOptions, can_cast_types, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, Field, Schema, SchemaRef,
};
use arrow::error::ArrowError;
use arrow::util::display::{FormatOptions, array_value_to_string};
use basalt_column::{canonical_type, canonicalize, column_type_name, max_length, sql_type_name};

use crate::manifest::ColumnEntry;
use crate::snapshot::find_name;
use crate::spelling::Type;
use crate::{Error, Result};

const STRICT: CastOptions = CastOptions { safe: false, format_options: FormatOptions::new() };

/// The columns of a new table that holds `source`.
pub(crate) fn columns_for(table: &str, source: &Schema) -> Result<Vec<ColumnEntry>> {
    if source.fields().is_empty() {
        return Err(Error::NoColumns(table.to_owned()));
    }
    let columns = (1..).zip(source.fields()).map(|(id, field)| {
        let data_type = canonical_type(field.data_type());
        let unstorable = || {
            Error::column(
                table,
                field.name(),
                format!("has type {}, which cannot be stored", sql_type_name(&data_type)),
            )
        };
        let r#type = Type::of(&data_type).ok_or_else(unstorable)?;
        Ok(ColumnEntry {
            id,
            name: field.name().clone(),
            nullable: field.is_nullable() || r#type == Type::Null,
            r#type,
            max_length: max_length(field),
        })
    });
    columns.collect()
}

pub(crate) struct Conformer {
    table: String,
    schema: SchemaRef,
    /// For each column of the table, its position in the source.
    positions: Vec<usize>,
}

impl Conformer {
    /// Every column of the table must be in the source, once, and no other.
    pub(crate) fn new(table: &str, schema: SchemaRef, source: &Schema) -> Result<Conformer> {
        let mut positions = vec![0; schema.fields().len()];
        let mut given = HashSet::new();
        for (position, field) in source.fields().iter().enumerate() {
            match find_name(schema.fields().iter().map(|field| field.name().as_str()), field.name()) {
                None => return Err(Error::column(table, field.name(), "does not exist")),
                Some(index) if given.insert(index) => positions[index] = position,
                Some(_) => return Err(Error::column(table, field.name(), "is given more than once")),
            }
        }
        if let Some(index) = (0..positions.len()).find(|index| !given.contains(index)) {
            return Err(Error::column(table, schema.field(index).name(), "is missing from the new rows"));
        }
        Ok(Conformer { table: table.to_owned(), schema, positions })
    }

    /// `batch` with the table's schema. `place` says where one of its rows comes from.
    pub(crate) fn conform(
        &self,
        batch: &RecordBatch,
        place: impl Fn(usize) -> Option<String>,
    ) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().zip(&self.positions).map(|(field, &position)| {
            let values =
                batch.columns().get(position).ok_or_else(|| (0, "is missing from a batch".to_owned()));
            values.and_then(|values| fit(values, field)).map_err(|(row, problem)| {
                let error = Error::column(&self.table, field.name(), problem);
                match place(row) {
                    Some(place) => Error::At { place, error: Box::new(error) },
                    None => error,
                }
            })
        });
        RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)
            .map_err(|error| Error::Source(error.into()))
    }
}

/// The error is a row that does not fit, and the rest of a sentence about the column.
fn fit(values: &ArrayRef, field: &Field) -> std::result::Result<ArrayRef, (usize, String)> {
    let to = field.data_type();
    let first = |test: &dyn Fn(&ArrayRef) -> bool| (0..values.len()).find(|&row| test(&values.slice(row, 1)));
    let refuse = |row: Option<usize>, reason: &str| {
        let row = row.unwrap_or_default();
        let value = array_value_to_string(values, row).unwrap_or_default();
        (row, format!("has type {} and cannot hold '{value:.80}'{reason}", column_type_name(field)))
    };
    let nulls = values.logical_null_count();
    if nulls > 0 && !field.is_nullable() {
        let row = first(&|value| value.logical_null_count() > 0);
        return Err((row.unwrap_or_default(), "is NOT NULL, but a value is NULL".to_owned()));
    }
    if nulls == values.len() {
        return Ok(new_null_array(to, nulls));
    }
    let from = canonical_type(values.data_type());
    if from != *to && !are_alike(&from, to) {
        let reason = format!(", which has type {}", sql_type_name(&from));
        return Err(refuse(first(&|value| value.logical_null_count() == 0), &reason));
    }
    let fitted = |values: &ArrayRef| {
        let values = canonicalize(values).ok()?;
        let values = if from == *to { values } else { convert_exactly(&values, to)? };
        (check_precision(&values).is_ok() && is_short_enough(&values, field)).then_some(values)
    };
    fitted(values).ok_or_else(|| {
        // One bad value makes a file's whole column text, and is then more to blame than any spelling.
        let is_invalid = |value: &ArrayRef| cast_with_options(value, to, &STRICT).is_err();
        match first(&is_invalid) {
            Some(row) => refuse(Some(row), ""),
            None if from == *to && max_length(field).is_some() => {
                refuse(first(&|value| fitted(value).is_none()), ", which is too long")
            }
            None => refuse(first(&|value| fitted(value).is_none()), " unchanged"),
        }
    })
}

fn is_short_enough(values: &dyn Array, field: &Field) -> bool {
    let Some((texts, limit)) = values.as_string_view_opt().zip(max_length(field)) else { return true };
    texts.iter().flatten().all(|text| text.len() as u64 <= limit || text.chars().count() as u64 <= limit)
}

fn are_alike(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Utf8View, _) => true,
        // Other types have several spellings, and a file's own would be lost: 1.5 and 1.50, true and TRUE.
        (_, Utf8View) => from.is_integer() || matches!(from, Date32 | BinaryView),
        (Timestamp(_, from_zone), Timestamp(_, to_zone)) => from_zone.is_some() == to_zone.is_some(),
        (Date32, Timestamp(_, None)) | (Timestamp(_, None), Date32) => true,
        (Time64(_), Time64(_)) | (Duration(_) | Interval(_), Duration(_) | Interval(_)) => true,
        (BinaryView | FixedSizeBinary(_), BinaryView | FixedSizeBinary(_)) => true,
        _ => from.is_numeric() && to.is_numeric() || from.is_nested() && to.is_nested(),
    }
}

fn convert_exactly(values: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    if !can_cast_types(values.data_type(), to) {
        return None;
    }
    let converted = cast_with_options(values, to, &STRICT).ok()?;
    let restored = cast_with_options(&converted, values.data_type(), &STRICT).ok()?;
    (*restored == **values).then_some(converted)
}

/// Arrow lets a decimal have more digits than its type, which Parquet's narrower integers would cut off.
fn check_precision(values: &dyn Array) -> std::result::Result<(), ArrowError> {
    match *values.data_type() {
        DataType::Decimal32(digits, _) => {
            values.as_primitive::<Decimal32Type>().validate_decimal_precision(digits)
        }
        DataType::Decimal64(digits, _) => {
            values.as_primitive::<Decimal64Type>().validate_decimal_precision(digits)
        }
        DataType::Decimal256(digits, _) => {
            values.as_primitive::<Decimal256Type>().validate_decimal_precision(digits)
        }
        DataType::Decimal128(digits, _) => {
            // The quick test also sees whatever lies under the NULLs, so only its approval is final.
            let decimals = values.as_primitive::<Decimal128Type>();
            let limit = 10u128.saturating_pow(digits.into());
            if decimals.values().iter().all(|value| value.unsigned_abs() < limit) {
                return Ok(());
            }
            decimals.validate_decimal_precision(digits)
        }
        ref nested if nested.is_nested() => values
            .to_data()
            .child_data()
            .iter()
            .try_for_each(|child| check_precision(&make_array(child.clone()))),
        _ => Ok(()),
    }
}
