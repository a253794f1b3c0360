//! The float nearest to each decimal. Arrow rounds the digits and then their quotient, which may miss by a bit.

use std::{fmt::Display, str::FromStr, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, PrimitiveArray},
    datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Decimal256Type, Float32Type, Float64Type},
};
use basalt_operators::one_division_is_nearest;

/// `None` unless this is a cast of decimals to floats that would be rounded twice.
pub(super) fn cast(array: &dyn Array, to: &DataType) -> Option<ArrayRef> {
    match to {
        DataType::Float32 => floats::<Float32Type>(array, |double| double as f32),
        DataType::Float64 if matches!(array.data_type(), DataType::Decimal128(_, 0)) => None,
        DataType::Float64 => floats::<Float64Type>(array, |double| double),
        _ => None,
    }
}

fn floats<T>(array: &dyn Array, narrowed: impl Fn(f64) -> T::Native) -> Option<ArrayRef>
where
    T: ArrowPrimitiveType<Native: FromStr>,
{
    let floats: PrimitiveArray<T> = match *array.data_type() {
        DataType::Decimal128(_, scale) => {
            let unit = 10f64.powi(scale.into());
            array.as_primitive::<Decimal128Type>().unary(|digits| {
                match one_division_is_nearest(digits.unsigned_abs(), scale.into(), &T::DATA_TYPE) {
                    true => narrowed(digits as i64 as f64 / unit),
                    false => parsed(digits, scale),
                }
            })
        }
        DataType::Decimal256(_, scale) => {
            array.as_primitive::<Decimal256Type>().unary(|digits| parsed(digits, scale))
        }
        _ => return None,
    };
    Some(Arc::new(floats))
}

/// Rust's parser rounds exactly.
#[cold]
fn parsed<F: FromStr>(digits: impl Display, scale: i8) -> F {
    format!("{digits}e{}", -i32::from(scale)).parse().ok().expect("digits and an exponent are a float")
}
