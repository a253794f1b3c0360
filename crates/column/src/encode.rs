//! From an Arrow array to codes.

use arrow::array::{Array, AsArray, make_array};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::*;

use crate::codes::{Code, with_codes};
use crate::dictionary::{Interner, as_bytes, of_ascending};
use crate::types::Kind;
use crate::{Codes, Domain, float_code, float32_code};

/// Encodes an array of a [canonical type](crate::canonical_type) in the tightest domain, on this thread.
pub fn encode(array: &dyn Array) -> (Domain, Codes) {
    let data_type = array.data_type();
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let (domain, mut codes) = match Kind::of(data_type) {
        Kind::Offset => encode_offsets(array),
        Kind::Float => (Domain::of_floats(data_type.clone(), nulls.is_some()), encode_floats(array)),
        Kind::Text if let Some(encoded) = of_ascending(array) => return encoded,
        Kind::Text => {
            let mut interner = Interner::default();
            interner.push(&as_bytes(array));
            return interner.finish(data_type);
        }
        Kind::Opaque => {
            let domain = Domain::of_opaque(make_array(array.to_data()), nulls.is_some());
            let codes = Codes::collect(domain.width(), (0..array.len()).map(|row| row as u128 + 1));
            (domain, codes)
        }
    };
    // Encoding every slot and then clearing the NULL ones keeps the main loops free of branches.
    if let Some(nulls) = nulls {
        with_codes!(&mut codes, codes => (!nulls.inner()).set_indices().for_each(|row| codes[row] = Code::NULL));
    }
    (domain, codes)
}

fn encode_floats(array: &dyn Array) -> Codes {
    match array.as_primitive_opt::<Float32Type>() {
        Some(floats) => Codes::U32(floats.values().iter().map(|&value| float32_code(value)).collect()),
        None => {
            let doubles = array.as_primitive::<Float64Type>();
            Codes::U64(doubles.values().iter().map(|&value| float_code(value)).collect())
        }
    }
}

fn encode_offsets(array: &dyn Array) -> (Domain, Codes) {
    match array.data_type() {
        DataType::Null => (Domain::empty(DataType::Null, !array.is_empty()), Codes::zeroed(1, array.len())),
        DataType::Boolean => {
            let booleans = array.as_boolean();
            let (min, max) = (booleans.false_count() == 0, booleans.true_count() > 0);
            let domain = Domain::of_range(DataType::Boolean, min.into(), max.into(), array.null_count() > 0);
            let codes = booleans.values().iter().map(|value| u8::from(value) + 1 - u8::from(min));
            (domain, Codes::U8(codes.collect()))
        }
        DataType::Int8 => encode_integers::<Int8Type>(array),
        DataType::Int16 => encode_integers::<Int16Type>(array),
        DataType::Int32 | DataType::Date32 => encode_integers::<Int32Type>(array),
        DataType::UInt8 => encode_integers::<UInt8Type>(array),
        DataType::UInt16 => encode_integers::<UInt16Type>(array),
        DataType::UInt32 => encode_integers::<UInt32Type>(array),
        DataType::UInt64 => encode_integers::<UInt64Type>(array),
        DataType::Decimal128(..) => encode_integers::<Decimal128Type>(array),
        _ => encode_integers::<Int64Type>(array),
    }
}

/// `array` is of any type that is laid out as `T` is.
fn encode_integers<T: ArrowPrimitiveType<Native: Into<i128> + Ord>>(array: &dyn Array) -> (Domain, Codes) {
    let data = array.to_data();
    let values = ScalarBuffer::<T::Native>::new(data.buffers()[0].clone(), data.offset(), data.len());
    let (min, max) = extremes(&values, data.nulls()).map_or((1, 0), |(min, max)| (min.into(), max.into()));
    let domain = Domain::of_range(data.data_type().clone(), min, max, data.null_count() > 0);
    let base = min.wrapping_sub(1);
    let codes = values.iter().map(|&value| value.into().wrapping_sub(base) as u128);
    let codes = Codes::collect(domain.width(), codes);
    (domain, codes)
}

/// The least and greatest value. Arrow's kernels take a pass for each, and are slow with NULLs.
fn extremes<T: Copy + Ord>(values: &[T], nulls: Option<&NullBuffer>) -> Option<(T, T)> {
    let widen = |(min, max): (T, T), &value: &T| (min.min(value), max.max(value));
    let Some(nulls) = nulls else { return Some(values.iter().fold((*values.first()?, values[0]), widen)) };
    let any = values[nulls.valid_indices().next()?];
    let (mut found, mut copy) = ((any, any), [any; 64]);
    for (chunk, valid) in values.chunks(64).zip(nulls.inner().bit_chunks().iter_padded()) {
        // With its NULLs overwritten, a chunk needs no test for each value.
        copy[..chunk.len()].copy_from_slice(chunk);
        let mut missing = !valid;
        while missing != 0 {
            copy[missing.trailing_zeros() as usize] = any;
            missing &= missing - 1;
        }
        found = copy.iter().fold(found, widen);
    }
    Some(found)
}
