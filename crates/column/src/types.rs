//! The Arrow types that columns have, and the encoding that each one gets.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Date64Type, TimeUnit};
use arrow::error::ArrowError;

/// The one type that a column uses for all the Arrow spellings of the same values.
pub fn canonical_type(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8 | LargeUtf8 => Utf8View,
        Binary | LargeBinary => BinaryView,
        Dictionary(_, values) => canonical_type(values),
        RunEndEncoded(_, values) => canonical_type(values.data_type()),
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Date64 => Date32,
        Float16 => Float32,
        Time32(_) => Time64(TimeUnit::Microsecond),
        Timestamp(TimeUnit::Second | TimeUnit::Millisecond, zone) => {
            Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        other => other.clone(),
    }
}

/// Casts `array` to its [`canonical_type`], or fails if that would change a value.
pub fn canonicalize(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    const DAY_MILLISECONDS: i64 = 86_400_000;
    let canonical = canonical_type(array.data_type());
    if *array.data_type() == canonical {
        return Ok(array.clone());
    }
    if let Some(dates) = array.as_primitive_opt::<Date64Type>() {
        let is_date = |ms: &i64| ms % DAY_MILLISECONDS == 0 && i32::try_from(ms / DAY_MILLISECONDS).is_ok();
        if let Some(ms) = dates.iter().flatten().find(|ms| !is_date(ms)) {
            return Err(ArrowError::CastError(format!("{ms} milliseconds since 1970 is not a date")));
        }
    }
    cast_with_options(array, &canonical, &CastOptions { safe: false, ..CastOptions::default() })
}

/// Which [`Encoding`](crate::Encoding) a type gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Offset,
    Float,
    Text,
    Opaque,
}

impl Kind {
    pub(crate) fn of(data_type: &DataType) -> Kind {
        use DataType::*;
        match data_type {
            Null | Boolean | Decimal128(..) | Date32 | Time64(_) | Timestamp(..) | Duration(_) => {
                Kind::Offset
            }
            integer if integer.is_integer() => Kind::Offset,
            Float32 | Float64 => Kind::Float,
            Utf8View | BinaryView => Kind::Text,
            _ => Kind::Opaque,
        }
    }
}
