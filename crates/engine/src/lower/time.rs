//! `extract`, `date_trunc` and adding an interval, as integer arithmetic. So both devices compute them
//! alike, on columns of any range, and beyond the years that nanoseconds reach.

use arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use datafusion::common::ScalarValue;

use crate::plan::{Arithmetic, Comparison, Expr, Op};

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// A BIGINT expression.
#[derive(Clone)]
struct Number(Expr);

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self(Expr::literal(value))
    }
}

impl Number {
    fn unary(self, op: Op) -> Self {
        Self(Expr::new(op, vec![self.0], DataType::Int64))
    }

    fn with(self, op: Arithmetic, other: impl Into<Number>) -> Self {
        Self(Expr::new(Op::Arithmetic(op), vec![self.0, other.into().0], DataType::Int64))
    }

    fn plus(self, other: impl Into<Number>) -> Self {
        self.with(Arithmetic::Add, other)
    }

    fn minus(self, other: impl Into<Number>) -> Self {
        self.with(Arithmetic::Subtract, other)
    }

    fn times(self, factor: i64) -> Self {
        self.with(Arithmetic::Multiply, factor)
    }

    fn over(self, divisor: i64) -> Self {
        self.unary(Op::Floored(divisor))
    }

    fn down_to(self, unit: i64) -> Self {
        self.over(unit).times(unit)
    }

    /// The remainder that is not negative, of a count of seconds or of anything longer.
    fn modulo(self, divisor: i64) -> Self {
        self.plus(divisor << 44).with(Arithmetic::Remainder, divisor)
    }

    fn month(self) -> Self {
        self.unary(Op::MonthOfDay)
    }

    fn first_day(self) -> Self {
        self.unary(Op::DayOfMonth)
    }

    /// The Monday on or before a day.
    fn monday(self) -> Self {
        self.plus(3).down_to(7).minus(3)
    }
}

/// A date or a timestamp without a zone, as its day and its microseconds since 1970.
fn instant(time: &Expr) -> Option<(Number, Number)> {
    let number = |expr: Expr| Number(expr.cast(&DataType::Int64));
    match time.ty {
        DataType::Date32 => {
            let day = number(time.clone().cast(&DataType::Int32));
            Some((day.clone(), day.times(DAY)))
        }
        TIMESTAMP => Some((number(time.clone()).over(DAY), number(time.clone()))),
        _ => None,
    }
}

/// `date_part(part, time)` or `date_trunc(part, time)`, if it is one of the usual forms.
pub(super) fn function(name: &str, args: &[Expr]) -> Option<Expr> {
    let [part, time] = args else { return None };
    let part = part.as_literal()?.try_as_str()??.trim_matches(['\'', '"']).to_ascii_lowercase();
    let (day, ticks) = instant(time)?;
    let month = day.clone().month();
    let result = match (name, part.strip_suffix('s').unwrap_or(&part)) {
        ("date_part", "year") => {
            // There is no year 0.
            let year = month.over(12).0;
            let args = vec![
                year.clone().compare(Comparison::Greater, Expr::literal(0i64)),
                year.clone(),
                Number(year).minus(1).0,
            ];
            Number(Expr::new(Op::Case, args, DataType::Int64))
        }
        ("date_part", "quarter") => month.over(3).modulo(4).plus(1),
        ("date_part", "month") => month.modulo(12).plus(1),
        ("date_part", "week") => {
            let thursday = day.monday().plus(3);
            thursday.clone().minus(thursday.month().down_to(12).first_day()).over(7).plus(1)
        }
        ("date_part", "day") => day.minus(month.first_day()).modulo(31).plus(1),
        ("date_part", "doy") => day.minus(month.down_to(12).first_day()).modulo(366).plus(1),
        ("date_part", "dow") => day.plus(4).modulo(7),
        ("date_part", "isodow") => day.plus(3).modulo(7).plus(1),
        ("date_part", "hour") => ticks.over(HOUR).modulo(24),
        ("date_part", "minute") => ticks.over(MINUTE).modulo(60),
        ("date_part", "second") => {
            let micros = ticks.clone().minus(ticks.down_to(MINUTE)).0.cast(&DataType::Float64);
            return Some(Expr::new(
                Op::Arithmetic(Arithmetic::Divide),
                vec![micros, Expr::literal(SECOND as f64)],
                DataType::Float64,
            ));
        }
        ("date_trunc", "year") => month.down_to(12).first_day().times(DAY),
        ("date_trunc", "quarter") => month.down_to(3).first_day().times(DAY),
        ("date_trunc", "month") => month.first_day().times(DAY),
        ("date_trunc", "week") => day.monday().times(DAY),
        ("date_trunc", "day") => day.times(DAY),
        ("date_trunc", "hour") => ticks.down_to(HOUR),
        ("date_trunc", "minute") => ticks.down_to(MINUTE),
        ("date_trunc", "second") => ticks.down_to(SECOND),
        _ => return None,
    };
    Some(result.0.cast(if name == "date_trunc" { &TIMESTAMP } else { &DataType::Int32 }))
}

/// `time + interval` or `time - interval`, for a literal interval. A date stays one if whole days are added.
pub(super) fn shifted(time: &Expr, interval: &Expr, subtract: bool) -> Option<Expr> {
    let ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano { months, days, nanoseconds })) =
        *interval.as_literal()?
    else {
        return None;
    };
    let (day, ticks) = instant(time)?;
    let sign = if subtract { -1 } else { 1 };
    let mut moved = day.clone();
    if months != 0 {
        // A day that the new month lacks becomes its last.
        let (month, new_month) = (day.clone().month(), day.clone().month().plus(sign * i64::from(months)));
        let same_day = day.clone().minus(month.first_day()).plus(new_month.clone().first_day()).0;
        let last_day = new_month.plus(1).first_day().minus(1).0;
        moved = Number(Expr::new(
            Op::Case,
            vec![same_day.clone().compare(Comparison::Less, last_day.clone()), same_day, last_day],
            DataType::Int64,
        ));
    }
    let (days, micros) = (sign * i64::from(days), sign * (nanoseconds / 1000));
    if time.ty == DataType::Date32 && micros == 0 {
        return Some(moved.plus(days).0.cast(&DataType::Int32).cast(&DataType::Date32));
    }
    let days = if months == 0 { days.into() } else { moved.minus(day).plus(days) };
    Some(ticks.plus(days.times(DAY).plus(micros)).0.cast(&TIMESTAMP))
}
