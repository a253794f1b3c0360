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
use arrow::util::display::array_value_to_string;
use basalt_column::{canonical_type, canonicalize};

use crate::manifest::ColumnEntry;
use crate::snapshot::find_name;
use crate::spelling::Type;
use crate::{Error, Result};

/// The columns of a new table that holds `source`.
pub(crate) fn columns_for(table: &str, source: &Schema) -> Result<Vec<ColumnEntry>> {
    if source.fields().is_empty() {
        return Err(Error::NoColumns(table.to_owned()));
    }
    let columns = (1..).zip(source.fields()).map(|(id, field)| {
        let data_type = canonical_type(field.data_type());
        let unstorable =
            || Error::column(table, field.name(), format!("has type {data_type}, which cannot be stored"));
        let r#type = Type::of(&data_type).ok_or_else(unstorable)?;
        Ok(ColumnEntry {
            id,
            name: field.name().clone(),
            nullable: field.is_nullable() || r#type == Type::Null,
            r#type,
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

    /// `batch` with the table's schema.
    pub(crate) fn conform(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.schema.fields().iter().zip(&self.positions).map(|(field, &position)| {
            let values = batch.columns().get(position).ok_or_else(|| "is missing from a batch".to_owned());
            values
                .and_then(|values| fit(values, field))
                .map_err(|problem| Error::column(&self.table, field.name(), problem))
        });
        RecordBatch::try_new(self.schema.clone(), columns.collect::<Result<_>>()?)
            .map_err(|error| Error::Source(error.into()))
    }
}

/// The error completes a sentence about the column.
fn fit(values: &ArrayRef, field: &Field) -> std::result::Result<ArrayRef, String> {
    let to = field.data_type();
    let refuse = |error: ArrowError| format!("has type {to} and cannot hold a value: {error}");
    let nulls = values.logical_null_count();
    if nulls > 0 && !field.is_nullable() {
        return Err("is NOT NULL, but a value is NULL".to_owned());
    }
    if nulls == values.len() {
        return Ok(new_null_array(to, nulls));
    }
    let values = canonicalize(values).map_err(refuse)?;
    let from = values.data_type();
    let fitted = if from == to {
        values
    } else if !are_alike(from, to) {
        return Err(format!("has type {to} and cannot hold values of type {from}"));
    } else if let Some(converted) = convert_exactly(&values, to) {
        converted
    } else {
        let mut rows = (0..values.len()).map(|row| values.slice(row, 1));
        let misfit = rows.find(|value| convert_exactly(value, to).is_none());
        let misfit = misfit.and_then(|value| array_value_to_string(&value, 0).ok()).unwrap_or_default();
        return Err(format!("has type {to} and cannot hold '{misfit}' unchanged"));
    };
    check_precision(&fitted).map_err(refuse)?;
    Ok(fitted)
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
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    if !can_cast_types(values.data_type(), to) {
        return None;
    }
    let converted = cast_with_options(values, to, &strict).ok()?;
    let restored = cast_with_options(&converted, values.data_type(), &strict).ok()?;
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
