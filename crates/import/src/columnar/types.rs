//! The types that columns get, and one type for a column that differs between files.
//!
//! **Invariant:** [`convert`] changes no value. Where the wider type cannot hold one, it fails.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, IntervalMonthDayNanoArray, ListArray, MapArray,
    StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalMonthDayNano, IntervalUnit, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::{FormatOptions, array_value_to_string};
use basalt_column::{UUID, canonical_type, canonicalize, sql_type_name};

pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// Parquet's: months, days and milliseconds.
pub(crate) const INTERVAL_BYTES: DataType = DataType::FixedSizeBinary(12);
const STRICT: CastOptions = CastOptions { safe: false, format_options: FormatOptions::new() };

/// `field` with each of its leaves replaced, in order, and with the names and NULLs that SQL's own lists,
/// structs and maps have: writers differ in those, which would keep equal types apart.
pub(crate) fn with_leaves(field: &Field, leaf: &mut dyn FnMut(&Field) -> Field) -> Field {
    use DataType::*;
    let mut member = |field: &FieldRef, name: &str| Arc::new(with_leaves(field, leaf).with_name(name));
    let data_type = match field.data_type() {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => List(member(item, "item")),
        FixedSizeList(item, length) => FixedSizeList(member(item, "item"), *length),
        Struct(fields) => Struct(fields.iter().map(|field| member(field, field.name())).collect()),
        Map(entries, _) if let [key, value] = &members(entries)[..] => {
            map(member(key, "key").as_ref().clone(), member(value, "value").as_ref().clone())
        }
        Dictionary(_, values) => return with_leaves(&field.clone().with_data_type((**values).clone()), leaf),
        RunEndEncoded(_, values) => {
            return with_leaves(&values.as_ref().clone().with_name(field.name()), leaf);
        }
        _ => return leaf(field).with_nullable(true),
    };
    Field::new(field.name(), data_type, true)
}

fn members(field: &Field) -> Fields {
    if let DataType::Struct(fields) = field.data_type() { fields.clone() } else { Fields::empty() }
}

fn map(key: Field, value: Field) -> DataType {
    let entries = Field::new_struct("entries", vec![key.with_nullable(false), value], false);
    DataType::Map(Arc::new(entries), false)
}

/// The type of a leaf inside a list or struct, where text is best kept as offsets and bytes.
pub(crate) fn leaf_type(data_type: &DataType) -> DataType {
    match canonical_type(data_type) {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Interval(_) => INTERVAL,
        DataType::Duration(TimeUnit::Second | TimeUnit::Millisecond) => {
            DataType::Duration(TimeUnit::Microsecond)
        }
        other => other,
    }
}

/// As [`leaf_type`], for a leaf that is not known to be a UUID, whose type it may have.
pub(crate) fn not_uuid(data_type: &DataType) -> DataType {
    if *data_type == UUID { DataType::Binary } else { leaf_type(data_type) }
}

/// The digits before and after the point.
fn digits(data_type: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    Some(match *data_type {
        Int8 | UInt8 => (3, 0),
        Int16 | UInt16 => (5, 0),
        Int32 | UInt32 => (10, 0),
        Int64 => (19, 0),
        UInt64 => (20, 0),
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            (i16::from(precision) - i16::from(scale), scale.into())
        }
        _ => return None,
    })
}

fn wider_number(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let Some((of_a, of_b)) = digits(a).zip(digits(b)) else { return Some(Float64) };
    if a.is_integer() && b.is_integer() {
        let holds =
            |wide: &DataType, narrow: &DataType| match (wide.is_signed_integer(), narrow.is_signed_integer())
            {
                (true, false) => wide.primitive_width() > narrow.primitive_width(),
                (false, true) => false,
                _ => wide.primitive_width() >= narrow.primitive_width(),
            };
        if let Some(wide) =
            [a, b, &Int16, &Int32, &Int64].into_iter().find(|wide| holds(wide, a) && holds(wide, b))
        {
            return Some(wide.clone());
        }
    }
    let scale = of_a.1.max(of_b.1);
    match of_a.0.max(of_b.0) + scale {
        precision @ ..=38 => Some(Decimal128(precision as u8, scale as i8)),
        precision @ ..=76 => Some(Decimal256(precision as u8, scale as i8)),
        _ => None,
    }
}

/// A type for the values of both, if they are of one kind.
pub(super) fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let member =
        |a: &Field, b: &Field| Some(Field::new(a.name(), wider(a.data_type(), b.data_type())?, true));
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        _ if a.is_numeric() && b.is_numeric() => wider_number(a, b)?,
        (Date32, stamp @ Timestamp(_, None)) | (stamp @ Timestamp(_, None), Date32) => stamp.clone(),
        (Timestamp(unit, zone), Timestamp(other, other_zone)) if zone.is_some() == other_zone.is_some() => {
            Timestamp(*unit.max(other), zone.clone())
        }
        (Time64(unit), Time64(other)) => Time64(*unit.max(other)),
        (Duration(unit), Duration(other)) => Duration(*unit.max(other)),
        (FixedSizeBinary(_) | Binary | BinaryView, FixedSizeBinary(_) | Binary | BinaryView)
            if *a != UUID && *b != UUID =>
        {
            Binary
        }
        (List(a) | FixedSizeList(a, _), List(b) | FixedSizeList(b, _)) => List(Arc::new(member(a, b)?)),
        (Struct(ours), Struct(theirs)) => {
            let widened = ours
                .iter()
                .map(|field| member(field, theirs.find(field.name()).map_or(field, |found| found.1)));
            let added = theirs.iter().filter(|field| ours.find(field.name()).is_none());
            Struct(widened.chain(added.map(|field| Some(field.as_ref().clone()))).collect::<Option<_>>()?)
        }
        (Map(a, _), Map(b, _)) => {
            let (a, b) = (members(a), members(b));
            map(member(a.first()?, b.first()?)?, member(a.get(1)?, b.get(1)?)?)
        }
        _ => return None,
    })
}

/// Converts the leaves of `values`, one at a time, to those of `to`. Fields of structs are matched by name.
pub(crate) fn convert_leaves(
    values: &ArrayRef,
    to: &DataType,
    leaf: &dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef, ArrowError>,
) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    let member = |values: &ArrayRef, field: &Field| convert_leaves(values, field.data_type(), leaf);
    let respelt =
        |as_type: &DataType| convert_leaves(&cast_with_options(values, as_type, &STRICT)?, to, leaf);
    Ok(match (values.data_type(), to) {
        (from, _) if from == to => values.clone(),
        (Null, _) => new_null_array(to, values.len()),
        (Dictionary(_, plain), _) => respelt(plain)?,
        (RunEndEncoded(_, plain), _) => respelt(plain.data_type())?,
        (LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _), List(_)) => {
            respelt(&List(Arc::new(item.as_ref().clone().with_nullable(true))))?
        }
        (List(_), List(item)) => {
            let (_, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(item.clone(), offsets, member(&items, item)?, nulls)?)
        }
        (FixedSizeList(..), FixedSizeList(item, _)) => {
            let (_, length, items, nulls) = values.as_fixed_size_list().clone().into_parts();
            Arc::new(FixedSizeListArray::try_new(item.clone(), length, member(&items, item)?, nulls)?)
        }
        (Struct(own), Struct(fields)) => {
            let rows = values.as_struct();
            let column = |(index, field): (usize, &FieldRef)| {
                let is_in_place = own.get(index).is_some_and(|own| own.name() == field.name());
                let found =
                    if is_in_place { Some(rows.column(index)) } else { rows.column_by_name(field.name()) };
                found.map_or_else(
                    || Ok(new_null_array(field.data_type(), rows.len())),
                    |found| member(found, field),
                )
            };
            let columns = fields.iter().enumerate().map(column).collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                rows.nulls().cloned(),
                rows.len(),
            )?)
        }
        (Map(..), Map(field, sorted)) => {
            let ((_, offsets, entries, nulls, _), fields) =
                (values.as_map().clone().into_parts(), members(field));
            let columns = entries.columns().iter().zip(&fields).map(|(values, field)| member(values, field));
            let entries = StructArray::try_new(fields.clone(), columns.collect::<Result<_, _>>()?, None)?;
            Arc::new(MapArray::try_new(field.clone(), offsets, entries, nulls, *sorted)?)
        }
        _ => leaf(values, to)?,
    })
}

pub(crate) fn convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    convert_leaves(values, to, &convert_leaf)
}

fn convert_leaf(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    let from = values.data_type();
    if (from, to) == (&INTERVAL_BYTES, &INTERVAL) {
        let interval = |bytes: &[u8]| {
            let [months, days, millis] = [0, 1, 2].map(|part| u32::from_le_bytes(bytes.as_chunks().0[part]));
            IntervalMonthDayNano::new(months as i32, days as i32, i64::from(millis) * 1_000_000)
        };
        let intervals = values.as_fixed_size_binary().iter().map(|bytes| bytes.map(interval));
        return Ok(Arc::new(intervals.collect::<IntervalMonthDayNanoArray>()));
    }
    let values = if from.is_temporal() { canonicalize(values)? } else { values.clone() };
    let converted = cast_with_options(&values, to, &STRICT)?;
    // Arrow rounds to a float, and lets a far date wrap around as a timestamp.
    if to.is_floating() && !from.is_floating() || matches!(values.data_type(), DataType::Date32) {
        let restored = arrow::compute::cast(&converted, values.data_type())?;
        let differs = |row: &usize| restored.slice(*row, 1).to_data() != values.slice(*row, 1).to_data();
        if restored.to_data() != values.to_data()
            && let Some(row) = (0..values.len()).find(differs)
        {
            let (value, to) = (array_value_to_string(&values, row)?, sql_type_name(to));
            return Err(ArrowError::CastError(format!(
                "{value} is not exactly a {to}, as other files need it to be"
            )));
        }
    }
    Ok(converted)
}
