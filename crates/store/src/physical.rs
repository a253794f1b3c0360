//! Stand-ins for the types that Parquet lacks. A stand-in has the same bytes, so no value is converted.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::datatypes::{DataType, FieldRef, IntervalUnit};
use arrow::error::ArrowError;

/// The type under which values of `data_type` go through Parquet.
pub(crate) fn physical_type(data_type: &DataType) -> DataType {
    use DataType::*;
    let member =
        |field: &FieldRef| Arc::new(field.as_ref().clone().with_data_type(physical_type(field.data_type())));
    match data_type {
        // Parquet's own interval stops at milliseconds.
        Interval(IntervalUnit::MonthDayNano) => FixedSizeBinary(16),
        &Decimal32(precision, ..0) => Decimal32(precision, 0),
        &Decimal64(precision, ..0) => Decimal64(precision, 0),
        &Decimal128(precision, ..0) => Decimal128(precision, 0),
        &Decimal256(precision, ..0) => Decimal256(precision, 0),
        List(item) => List(member(item)),
        LargeList(item) => LargeList(member(item)),
        FixedSizeList(item, length) => FixedSizeList(member(item), *length),
        Struct(fields) => Struct(fields.iter().map(member).collect()),
        Map(entries, sorted) => Map(member(entries), *sorted),
        other => other.clone(),
    }
}

/// Relabels `array` from a type to its physical type, or back.
pub(crate) fn relabel(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef, ArrowError> {
    if array.data_type() == data_type {
        return Ok(array.clone());
    }
    relabel_data(array.to_data(), data_type).map(make_array)
}

fn relabel_data(data: ArrayData, data_type: &DataType) -> Result<ArrayData, ArrowError> {
    use DataType::*;
    let members = match data_type {
        List(member) | LargeList(member) | FixedSizeList(member, _) | Map(member, _) => {
            std::slice::from_ref(member)
        }
        Struct(fields) => fields,
        _ => &[],
    };
    let children = data.child_data().iter().zip(members);
    let children = children.map(|(child, member)| relabel_data(child.clone(), member.data_type()));
    let children = children.collect::<Result<_, _>>()?;
    data.into_builder().data_type(data_type.clone()).child_data(children).align_buffers(true).build()
}
