//! Exact arithmetic and casts of numbers whose digits fit 64 bits, as nearly all do.
//!
//! Arrow branches on each row, for NULL and for overflow. These loops take every slot, NULL or not, and only note
//! whether all fitted. If not they give `None`, and Arrow finds the result or the error.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, PrimitiveArray},
    buffer::NullBuffer,
    datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int32Type, Int64Type},
};
use basalt_operators::type_range;

use crate::plan::{Arithmetic, scale};

/// Evaluates `$body` with `$T` as Arrow's type for `$ty`, or gives `None` for a type that has no loops here.
macro_rules! with_type {
    ($ty:expr, $T:ident => $body:expr) => {
        with_type!($ty, $T, $body, Int32 => Int32Type, Int64 => Int64Type, Decimal128(_, 0..) => Decimal128Type)
    };
    ($ty:expr, $T:ident, $body:expr, $($pattern:pat => $own:ty),*) => {{
        use DataType::*;
        match $ty {
            $($pattern => {
                type $T = $own;
                $body
            })*
            _ => None,
        }
    }};
}

/// Each value, and whether that is all of it.
fn digits<T>(array: &dyn Array) -> impl Iterator<Item = (i64, bool)>
where
    T: ArrowPrimitiveType<Native: Into<i128>>,
{
    let whole = array.as_primitive::<T>().values().iter().map(|&value| value.into());
    whole.map(|value: i128| (value as i64, i64::try_from(value).is_ok()))
}

fn collect<T: ArrowPrimitiveType>(
    values: impl Iterator<Item = (T::Native, bool)>,
    nulls: Option<NullBuffer>,
    ty: &DataType,
) -> Option<ArrayRef> {
    let mut all_fit = true;
    let values: Vec<T::Native> = values
        .map(|(value, fits)| {
            all_fit &= fits;
            value
        })
        .collect();
    all_fit.then(|| Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty.clone())) as _)
}

fn exact<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
    values: impl Iterator<Item = (i128, bool)>,
    nulls: Option<NullBuffer>,
    ty: &DataType,
) -> Option<ArrayRef> {
    let (least, greatest) = type_range(ty)?;
    let typed = |(value, fits): (i128, bool)| {
        (value.try_into().unwrap_or_default(), fits & (least <= value) & (value <= greatest))
    };
    collect::<T>(values.map(typed), nulls, ty)
}

/// What brings the digits of `from` to the scale of `to`, if that loses none.
fn factor(from: &DataType, to: &DataType) -> Option<i64> {
    10i64.checked_pow((scale(to) - scale(from)).try_into().ok()?)
}

fn product(a: i64, b: i64) -> i128 {
    i128::from(a) * i128::from(b)
}

/// `ty` is the type that Arrow would give the result.
pub(super) fn arithmetic(op: Arithmetic, a: &dyn Array, b: &dyn Array, ty: &DataType) -> Option<ArrayRef> {
    let nulls = NullBuffer::union(a.nulls(), b.nulls());
    with_type!(ty, T => {
        let pairs = digits::<T>(a).zip(digits::<T>(b)).map(|(a, b)| (a.0, b.0, a.1 & b.1));
        let sign = match op {
            Arithmetic::Add => 1,
            Arithmetic::Subtract => -1,
            Arithmetic::Multiply => return exact::<T>(pairs.map(|(a, b, fit)| (product(a, b), fit)), nulls, ty),
            Arithmetic::Divide | Arithmetic::Remainder => return None,
        };
        let factors = (factor(a.data_type(), ty)?, sign * factor(b.data_type(), ty)?);
        exact::<T>(pairs.map(|(a, b, fit)| (product(a, factors.0) + product(b, factors.1), fit)), nulls, ty)
    })
}

pub(super) fn cast(array: &dyn Array, to: &DataType) -> Option<ArrayRef> {
    let (from, nulls) = (array.data_type(), array.nulls().cloned());
    with_type!(from, From => if *to == DataType::Float64 && scale(from) == 0 {
        collect::<Float64Type>(digits::<From>(array).map(|(value, fits)| (value as f64, fits)), nulls, to)
    } else {
        with_type!(to, To => {
            let factor = factor(from, to)?;
            exact::<To>(digits::<From>(array).map(|(value, fits)| (product(value, factor), fits)), nulls, to)
        })
    })
}

#[cfg(test)]
mod tests {
    use arrow::{
        array::Decimal128Array,
        compute::{CastOptions, cast_with_options, kernels::numeric},
    };

    use super::*;

    const TYPES: [DataType; 6] = [
        DataType::Int32,
        DataType::Int64,
        DataType::Decimal128(7, 2),
        DataType::Decimal128(20, 0),
        DataType::Decimal128(38, 4),
        DataType::Decimal128(38, 19),
    ];

    /// Arrays of one value, at and around each limit.
    fn edges() -> Vec<ArrayRef> {
        let limits = [0, 7, 9_999_999, i32::MAX.into(), i64::MAX.into(), 10i128.pow(38) - 2];
        let values = limits.into_iter().flat_map(|limit: i128| [limit, limit + 1, -limit - 1]);
        let one = |ty: &DataType, value: Option<i128>| -> ArrayRef {
            let digits = Decimal128Array::from(vec![value]);
            match ty {
                DataType::Decimal128(..) => Arc::new(digits.with_data_type(ty.clone())),
                _ => arrow::compute::cast(&digits.with_data_type(DataType::Decimal128(38, 0)), ty).unwrap(),
            }
        };
        let of_type = |ty| {
            let (least, greatest) = type_range(ty).unwrap();
            let values = values.clone().filter(move |value| (least..=greatest).contains(value));
            values.map(Some).chain([None]).map(move |value| one(ty, value))
        };
        TYPES.iter().flat_map(of_type).collect()
    }

    #[test]
    fn any_result_is_arrows() {
        let (edges, mut results) = (edges(), 0);
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        for a in &edges {
            for to in TYPES.iter().chain([&DataType::Float64]) {
                if let Some(ours) = cast(a, to) {
                    assert_eq!(&ours, &cast_with_options(a, to, &strict).unwrap(), "{a:?} as {to}");
                    results += 1;
                }
            }
            for b in &edges {
                let ops = [Arithmetic::Add, Arithmetic::Subtract, Arithmetic::Multiply];
                for (op, theirs) in ops.into_iter().zip([numeric::add, numeric::sub, numeric::mul]) {
                    let Ok(none) = theirs(&a.slice(0, 0), &b.slice(0, 0)) else { continue };
                    if let Some(ours) = arithmetic(op, a, b, none.data_type()) {
                        assert_eq!(&ours, &theirs(a, b).unwrap(), "{a:?} {op:?} {b:?}");
                        results += 1;
                    }
                }
            }
        }
        assert!(results > 5000, "{results}");
    }
}
