//! Operations on intervals, as integer arithmetic on their parts. The GPU cannot look into a stored
//! interval, but this way it never has to for a literal, a multiple of one, or a difference of timestamps.

use arrow::datatypes::DataType;
use datafusion::{common::ScalarValue, logical_expr::Operator};

use super::number::Number;
use crate::{
    Result,
    cpu::Builtin,
    plan::{Arithmetic, Expr, Op},
    temporal::{DAY, DURATION, HOUR, INTERVAL, Interval, MINUTE, MONTH_DAYS, SECOND},
};

/// The interval is NULL if any of these is.
#[derive(Clone)]
pub(super) struct Parts {
    pub months: Number,
    pub days: Number,
    pub micros: Number,
}

/// The microseconds of a difference of timestamps, also if that was cast to an interval.
fn duration(interval: &Expr) -> Option<Number> {
    let source =
        if interval.op == Op::Cast && interval.ty == INTERVAL { &interval.args[0] } else { interval };
    matches!(source.ty, DataType::Duration(_)).then(|| Number::of(&source.clone().cast(&DURATION)))
}

/// The length in microseconds, by which intervals are compared.
pub(super) fn span(interval: &Expr) -> Number {
    duration(interval).unwrap_or_else(|| {
        let Parts { months, days, micros } = Parts::of(interval);
        months.times(MONTH_DAYS).plus(days).times(DAY).plus(micros)
    })
}

/// Takes the least or the greatest of `intervals` with `choose`, which gets numbers in their place.
pub(super) fn extreme(intervals: Vec<Expr>, choose: impl FnOnce(Vec<Expr>) -> Result<Expr>) -> Result<Expr> {
    let code = |interval| Builtin::IntervalCode.call(vec![interval], DataType::Decimal128(38, 0));
    Ok(Builtin::CodeInterval.call(vec![choose(intervals.into_iter().map(code).collect())?], INTERVAL))
}

/// `interval * number` or `interval / number`.
pub(super) fn scaled(interval: &Expr, op: Operator, number: Expr) -> Expr {
    let parts = Parts::of(interval);
    if op == Operator::Multiply
        && number.ty.is_signed_integer()
        && !parts.all().into_iter().all(Number::is_zero)
    {
        // A part that is known to be zero stays so, which spares the work that it would cause.
        return parts
            .map(|part| if part.is_zero() { part } else { part.times(Number::of(&number)) })
            .interval();
    }
    let builtin = if op == Operator::Multiply { Builtin::MultiplyInterval } else { Builtin::DivideInterval };
    builtin.call(vec![interval.clone(), number.cast(&DataType::Float64)], INTERVAL)
}

/// `extract(field FROM interval)`.
pub(super) fn field(field: &str, interval: &Expr) -> Option<Expr> {
    let Parts { months, days, micros } = Parts::of(interval);
    let over = |number: Number, divisor: i64| number.with(Arithmetic::Divide, divisor);
    let rest = |number: Number, divisor: i64| number.with(Arithmetic::Remainder, divisor);
    let whole = match field {
        "year" => over(months, 12),
        "month" => rest(months, 12),
        "day" => days,
        "hour" => over(micros, HOUR),
        "minute" => over(rest(micros, HOUR), MINUTE),
        "microsecond" => rest(micros, MINUTE),
        "millisecond" => return Some(present(rest(micros, MINUTE).fraction_of(1000), interval)),
        "second" => return Some(present(rest(micros, MINUTE).fraction_of(SECOND), interval)),
        // Here a whole year has 365.25 days.
        "epoch" => {
            return Some(span(interval).plus(over(months, 12).times(5 * DAY + DAY / 4)).fraction_of(SECOND));
        }
        _ => return None,
    };
    Some(present(whole.typed(&DataType::Int32), interval))
}

/// `value` where the interval is not NULL, which one part alone does not tell.
pub(super) fn present(value: Expr, interval: &Expr) -> Expr {
    value.only_if(span(interval).0.null_test().negated())
}

impl Parts {
    pub fn of(interval: &Expr) -> Self {
        let [months, days, micros] = match (interval.as_literal(), duration(interval)) {
            (Some(&ScalarValue::IntervalMonthDayNano(Some(value))), _) => {
                let Interval { months, days, micros } = value.into();
                [months, days, micros].map(Number::from)
            }
            (_, Some(micros)) => [
                0.into(),
                micros.clone().with(Arithmetic::Divide, DAY),
                micros.with(Arithmetic::Remainder, DAY),
            ],
            _ if Builtin::MakeInterval.is(interval) => {
                [0, 1, 2].map(|index| Number(interval.args[index].clone()))
            }
            _ => [Builtin::Months, Builtin::Days, Builtin::Microseconds]
                .map(|part| Number(part.call(vec![interval.clone()], DataType::Int64))),
        };
        Self { months, days, micros }
    }

    fn all(&self) -> [&Number; 3] {
        [&self.months, &self.days, &self.micros]
    }

    pub fn map(self, mut change: impl FnMut(Number) -> Number) -> Self {
        Self { months: change(self.months), days: change(self.days), micros: change(self.micros) }
    }

    pub fn negated(self) -> Self {
        self.map(|part| part.times(-1))
    }

    pub fn plus(self, other: Self) -> Self {
        let (months, days) = (self.months.plus(other.months), self.days.plus(other.days));
        Self { months, days, micros: self.micros.plus(other.micros) }
    }

    pub fn interval(self) -> Expr {
        Builtin::MakeInterval.call(vec![self.months.0, self.days.0, self.micros.0], INTERVAL)
    }
}
