//! Writing values in their binary forms.

use basalt_engine::{
    arrow::{
        array::{Array, ArrayRef, AsArray},
        datatypes::{
            DataType, Date32Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
            Time64MicrosecondType, TimestampMicrosecondType,
        },
    },
    postgres::{OID, counts_from_zero, item_type_of},
};

use super::{EPOCH_DAYS, EPOCH_MICROS, Write, each, each_interval, each_list, numeric, text};
use crate::protocol::fault::Result;

pub(super) fn writer(array: &ArrayRef) -> Result<Write> {
    use DataType::*;
    Ok(match array.data_type() {
        Boolean => {
            let truths = array.as_boolean().values().clone();
            Box::new(move |row, out| out.push(truths.value(row).into()))
        }
        Int16 => each::<Int16Type>(array, |value, out| out.extend(value.to_be_bytes())),
        Int32 => each::<Int32Type>(array, |value, out| out.extend(value.to_be_bytes())),
        Int64 => each::<Int64Type>(array, |value, out| out.extend(value.to_be_bytes())),
        Float32 => each::<Float32Type>(array, |value, out| out.extend(value.to_be_bytes())),
        Float64 => each::<Float64Type>(array, |value, out| out.extend(value.to_be_bytes())),
        Date32 => {
            each::<Date32Type>(array, |day, out| out.extend(day.saturating_sub(EPOCH_DAYS).to_be_bytes()))
        }
        Time64(_) => each::<Time64MicrosecondType>(array, |micros, out| out.extend(micros.to_be_bytes())),
        Timestamp(..) => each::<TimestampMicrosecondType>(array, |micros, out| {
            out.extend(micros.saturating_sub(EPOCH_MICROS).to_be_bytes())
        }),
        Duration(_) | Interval(_) => each_interval(array, |months, days, micros, out| {
            out.extend(micros.to_be_bytes());
            out.extend(days.to_be_bytes());
            out.extend(months.to_be_bytes());
        }),
        BinaryView => {
            let values = array.as_binary_view().clone();
            Box::new(move |row, out| out.extend_from_slice(values.value(row)))
        }
        FixedSizeBinary(_) => {
            let uuids = array.as_fixed_size_binary().clone();
            Box::new(move |row, out| out.extend_from_slice(uuids.value(row)))
        }
        List(item) => {
            let (oid, are_oids) = (item_type_of(item), *item.data_type() == OID);
            let is_vector = counts_from_zero(array.data_type());
            each_list(array, true, move |elements, rows, out| {
                let has_nulls = rows.clone().any(|row| elements.is_null(row));
                // An empty array has no dimension, and so no length and no first index.
                let has_dimension = is_vector || !rows.is_empty();
                let header =
                    [has_dimension.into(), has_nulls.into(), oid, rows.len() as u32, (!is_vector).into()];
                let header = &header[..if has_dimension { 5 } else { 3 }];
                header.iter().for_each(|word| out.extend(word.to_be_bytes()));
                for row in rows {
                    elements.write_with_length(row, out);
                    // It was written as a `bigint`: a length of 8, four zeros, and the four bytes that count.
                    if are_oids && !elements.is_null(row) {
                        let length = out.len() - 12;
                        out.splice(length..length + 8, 4i32.to_be_bytes());
                    }
                }
            })?
        }
        // Only decimals are left.
        _ => {
            let spell = text::writer(array)?;
            Box::new(move |row, out| {
                let start = out.len();
                spell(row, out);
                numeric::to_binary(out, start);
            })
        }
    })
}
