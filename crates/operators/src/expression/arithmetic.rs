//! Arithmetic and casts. Exact numbers are integers here: the caller brings decimals to one scale.

use arrow::datatypes::DataType;
use basalt_device::abi;

use super::{NO_VALUES, Range, Term, float_bits};
use crate::calendar;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    /// Exact numbers truncate.
    Divide,
    /// Of exact numbers only.
    Remainder,
}

#[derive(Clone, Copy, Debug)]
pub enum FloatFunction {
    Negate,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    /// Halves go away from zero.
    Round,
}

/// The least and greatest value of an exact type, unscaled.
pub fn type_range(data_type: &DataType) -> Option<(i128, i128)> {
    use DataType::*;
    let signed = |bits: u32| (-(1i128 << (bits - 1)), (1i128 << (bits - 1)) - 1);
    Some(match data_type {
        Null => NO_VALUES,
        Boolean => (0, 1),
        Int8 | Int16 | Int32 | Int64 | Date32 | Time64(_) | Timestamp(..) | Duration(_) => {
            signed(data_type.primitive_width()? as u32 * 8)
        }
        UInt8 | UInt16 | UInt32 | UInt64 => (0, (1 << (data_type.primitive_width()? * 8)) - 1),
        Decimal128(precision, _) => {
            (1 - 10i128.pow((*precision).into()), 10i128.pow((*precision).into()) - 1)
        }
        _ => return None,
    })
}

/// Whether dividing doubles gives the `float` nearest to `digits / 10^scale`. Both must be exact as doubles. A quotient
/// that is then rounded to a single must not fall on a tie by mistake, as it can once `5^scale` exceeds 2^28.
#[inline]
pub fn one_division_is_nearest(digits: u128, scale: i32, float: &DataType) -> bool {
    digits <= 1 << 53 && (0..=if matches!(float, DataType::Float32) { 12 } else { 22 }).contains(&scale)
}

fn magnitude(range: Range) -> i128 {
    range.0.saturating_abs().max(range.1.saturating_abs())
}

/// `None` if the result may not fit 128 bits.
fn result_range(op: Arithmetic, a: Range, b: Range) -> Option<Range> {
    let signed = |size: i128, may_be_negative: bool| (if may_be_negative { -size } else { 0 }, size);
    Some(match op {
        _ if a.0 > a.1 || b.0 > b.1 => NO_VALUES,
        Arithmetic::Add => (a.0.checked_add(b.0)?, a.1.checked_add(b.1)?),
        Arithmetic::Subtract => (a.0.checked_sub(b.1)?, a.1.checked_sub(b.0)?),
        Arithmetic::Multiply => {
            let corners =
                [a.0.checked_mul(b.0)?, a.0.checked_mul(b.1)?, a.1.checked_mul(b.0)?, a.1.checked_mul(b.1)?];
            (*corners.iter().min()?, *corners.iter().max()?)
        }
        Arithmetic::Divide if b.0 == b.1 && b.0 > 0 => (a.0 / b.0, a.1 / b.0),
        Arithmetic::Divide => signed(magnitude(a), a.0 < 0 || b.0 < 0),
        Arithmetic::Remainder => signed(magnitude(a).min((magnitude(b) - 1).max(0)), a.0 < 0),
    })
}

impl Term {
    /// Both operands are floats, or both exact. An exact result outside `data_type` is an overflow.
    pub fn arithmetic(self, op: Arithmetic, other: Term, data_type: DataType) -> Self {
        if data_type.is_floating() {
            let op = match op {
                Arithmetic::Add => abi::OP_FLOAT_ADD,
                Arithmetic::Subtract => abi::OP_FLOAT_SUBTRACT,
                Arithmetic::Multiply => abi::OP_FLOAT_MULTIPLY,
                Arithmetic::Divide => abi::OP_FLOAT_DIVIDE,
                Arithmetic::Remainder => panic!("there is no remainder of floats"),
            };
            return self.with(other).then(op, 0).narrowed(data_type);
        }
        self.unbounded(op, other).cast_exact(data_type)
    }

    /// Exact arithmetic that fails only beyond 128 bits.
    fn unbounded(self, op: Arithmetic, other: Term) -> Self {
        let range = result_range(op, self.range, other.range);
        let op = match (op, range) {
            (Arithmetic::Add, Some(_)) => abi::OP_ADD,
            (Arithmetic::Add, None) => abi::OP_CHECKED_ADD,
            (Arithmetic::Subtract, Some(_)) => abi::OP_SUBTRACT,
            (Arithmetic::Subtract, None) => abi::OP_CHECKED_SUBTRACT,
            (Arithmetic::Multiply, Some(_)) => abi::OP_MULTIPLY,
            (Arithmetic::Multiply, None) => abi::OP_CHECKED_MULTIPLY,
            (Arithmetic::Divide, _) => abi::OP_DIVIDE,
            (Arithmetic::Remainder, _) => abi::OP_REMAINDER,
        };
        let data_type = self.data_type.clone();
        self.with(other).then(op, 0).typed(data_type, range.unwrap_or((i128::MIN, i128::MAX)))
    }

    /// Multiplies by `10^digits`, or divides by its inverse and rounds half away from zero.
    /// The result may lie outside its type until [`Self::cast_exact`].
    pub fn rescaled(self, digits: i32) -> Self {
        let (factor, data_type) = (10i128.pow(digits.unsigned_abs().min(38)), self.data_type.clone());
        match digits {
            0 => self,
            // 10^39 does not fit 128 bits, and everything that does is less than half of it.
            39.. => self.rescaled(38).rescaled(digits - 38),
            ..=-39 => self.unbounded(Arithmetic::Multiply, Term::exact(data_type, 0)),
            1.. => self.unbounded(Arithmetic::Multiply, Term::exact(data_type, factor)),
            _ => {
                let round = |value: i128| {
                    ((value.unsigned_abs() + factor as u128 / 2) / factor as u128) as i128 * value.signum()
                };
                let range = if self.range.0 > self.range.1 {
                    NO_VALUES
                } else {
                    (round(self.range.0), round(self.range.1))
                };
                self.typed(data_type.clone(), (0, factor))
                    .then(abi::OP_DIVIDE_ROUNDED, factor)
                    .typed(data_type, range)
            }
        }
    }

    /// Divides by a positive number, rounding down.
    pub fn floored(self, divisor: i128) -> Self {
        let (data_type, (min, max)) = (self.data_type.clone(), self.range);
        let range = if min > max { NO_VALUES } else { (min.div_euclid(divisor), max.div_euclid(divisor)) };
        self.typed(data_type.clone(), (0, divisor))
            .then(abi::OP_DIVIDE_FLOORED, divisor)
            .typed(data_type, range)
    }

    /// As [`calendar::month_of_day`], for any day that a date or a timestamp can have.
    pub fn month_of_day(self) -> Self {
        self.ascending(abi::OP_MONTH_OF_DAY, calendar::month_of_day)
    }

    /// As [`calendar::day_of_month`], for up to 2^32 months from any such day.
    pub fn day_of_month(self) -> Self {
        self.ascending(abi::OP_DAY_OF_MONTH, calendar::day_of_month)
    }

    fn ascending(self, op: u32, function: fn(i64) -> i64) -> Self {
        assert!(magnitude(self.range) < 1 << 47, "the argument counts days or months");
        let (min, max) = self.range;
        let range =
            if min > max { NO_VALUES } else { (function(min as i64).into(), function(max as i64).into()) };
        self.then(op, 0).typed(DataType::Int64, range)
    }

    /// The same integer as a value of another exact type, or an overflow.
    pub fn cast_exact(mut self, data_type: DataType) -> Self {
        let ((min, max), (least, greatest)) =
            (self.range, type_range(&data_type).expect("the type is exact"));
        if min <= max && min < least {
            self = self.then(abi::OP_CHECK_MIN, least);
        }
        if min <= max && max > greatest {
            self = self.then(abi::OP_CHECK_MAX, greatest);
        }
        self.typed(data_type, (min.max(least), max.min(greatest)))
    }

    /// The magnitude of an exact number.
    pub fn abs(self) -> Self {
        let (data_type, range) = (self.data_type.clone(), (0, magnitude(self.range)));
        self.then(abi::OP_ABS, 0).typed(data_type.clone(), range).cast_exact(data_type)
    }

    /// The double nearest to the integer.
    pub fn to_double(self) -> Self {
        self.then(abi::OP_TO_DOUBLE, 0).typed(DataType::Float64, NO_VALUES)
    }

    /// The float of `data_type` that is nearest to a decimal with these digits.
    pub fn to_nearest(self, scale: i32, data_type: DataType) -> Self {
        let unit = 10i128.pow(scale.try_into().expect("an exact type's scale is not negative"));
        if unit == 1 && data_type == DataType::Float64 {
            return self.to_double();
        }
        if one_division_is_nearest(magnitude(self.range) as u128, scale, &data_type) {
            let unit = Term::float(DataType::Float64, unit as f64);
            return self.to_double().arithmetic(Arithmetic::Divide, unit, data_type);
        }
        let op = if data_type == DataType::Float32 { abi::OP_NEAREST_SINGLE } else { abi::OP_NEAREST_DOUBLE };
        Self { bits: 128, ..self }.then(op, unit).typed(data_type, NO_VALUES)
    }

    /// A float as a float of `data_type`.
    pub fn narrowed(self, data_type: DataType) -> Self {
        let term = if data_type == DataType::Float32 { self.then(abi::OP_TO_SINGLE, 0) } else { self };
        term.typed(data_type, NO_VALUES)
    }

    /// A float as an integer of an exact type. Halves go to the even neighbour, or else away from zero.
    pub fn to_exact(self, data_type: DataType, to_even: bool) -> Self {
        // Twice the type's range tells every overflow apart, and still fits the kernel's integers.
        let limit = magnitude(type_range(&data_type).expect("the type is exact"))
            .saturating_mul(2)
            .min(i128::MAX / 4 * 3) as f64;
        self.then(if to_even { abi::OP_FLOAT_ROUND_EVEN } else { abi::OP_FLOAT_ROUND_AWAY }, 0)
            .then(abi::OP_FROM_DOUBLE, float_bits(limit))
            .typed(data_type.clone(), (-limit as i128, limit as i128))
            .cast_exact(data_type)
    }

    pub fn float_function(self, function: FloatFunction) -> Self {
        let op = match function {
            FloatFunction::Negate => abi::OP_FLOAT_NEGATE,
            FloatFunction::Abs => abi::OP_FLOAT_ABS,
            FloatFunction::Sqrt => abi::OP_FLOAT_SQRT,
            FloatFunction::Floor => abi::OP_FLOAT_FLOOR,
            FloatFunction::Ceil => abi::OP_FLOAT_CEIL,
            FloatFunction::Round => abi::OP_FLOAT_ROUND_AWAY,
        };
        let data_type = self.data_type.clone();
        self.then(op, 0).narrowed(data_type)
    }

    pub(crate) fn without_negative_zero(self) -> Self {
        let data_type = self.data_type.clone();
        self.arithmetic(Arithmetic::Add, Term::float(data_type.clone(), 0.0), data_type)
    }
}
