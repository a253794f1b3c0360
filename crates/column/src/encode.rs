//! From an Arrow array to codes.

use arrow::array::{Array, AsArray, PrimitiveArray, make_array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{max, min};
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
fn encode_integers<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array) -> (Domain, Codes) {
    let data = array.to_data();
    let values = ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len());
    let integers = PrimitiveArray::<T>::new(values, data.nulls().cloned());
    let (min, max) = (min(&integers).map_or(1, Into::into), max(&integers).map_or(0, Into::into));
    let domain = Domain::of_range(data.data_type().clone(), min, max, data.null_count() > 0);
    let base = min.wrapping_sub(1);
    let codes = integers.values().iter().map(|&value| value.into().wrapping_sub(base) as u128);
    let codes = Codes::collect(domain.width(), codes);
    (domain, codes)
}
