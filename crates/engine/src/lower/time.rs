//! Functions of dates and times, as integer arithmetic. So both devices compute them alike, on columns of
//! any range, and beyond the years that nanoseconds reach. A time with a zone is read as UTC's.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::{
    interval::{self, Parts},
    number::Number,
};
use crate::{
    Error, Result,
    plan::{Arithmetic, Expr},
    sql_type_name,
    temporal::{DAY, HOUR, MINUTE, SECOND, TIMESTAMP, is_interval, tick},
};

pub(super) fn is_instant(ty: &DataType) -> bool {
    matches!(ty, DataType::Date32 | DataType::Timestamp(..))
}

/// The microseconds of a date or a timestamp since 1970, or of a time since midnight.
pub(super) fn micros(time: &Expr) -> Number {
    match &time.ty {
        DataType::Date32 => Number::of(time).times(DAY),
        ty => Number::of(time).over(1000 / tick(ty)),
    }
}

fn day(time: &Expr) -> Number {
    if time.ty == DataType::Date32 { Number::of(time) } else { micros(time).over(DAY) }
}

/// Microseconds since 1970 as a timestamp, which has a zone if `model` has.
fn timestamp_like(model: &Expr, micros: Number) -> Expr {
    let is_zoned = matches!(model.ty, DataType::Timestamp(_, Some(_)));
    micros.typed(&if is_zoned { crate::temporal::timestamptz() } else { TIMESTAMP })
}

/// Applies `lower` to the name of a field, in the singular. If that gives nothing, `time` lacks the field.
fn with_field(verb: &str, field: &Expr, time: &Expr, lower: impl Fn(&str) -> Option<Expr>) -> Result<Expr> {
    let Some(Some(name)) = field.as_literal().and_then(ScalarValue::try_as_str) else {
        return Err(Error::unsupported(format!("a field to {verb} that is not constant text")));
    };
    let name = name.trim_matches(['\'', '"']).to_ascii_lowercase();
    lower(name.strip_suffix('s').unwrap_or(&name))
        .ok_or_else(|| Error::new(format!("cannot {verb} the field '{name}' of {}", sql_type_name(&time.ty))))
}

pub(super) fn extract(field: &Expr, time: &Expr) -> Result<Expr> {
    with_field("extract", field, time, |field| match &time.ty {
        ty if is_interval(ty) => interval::field(field, time),
        ty if is_instant(ty) => clock_field(field, micros(time)).or_else(|| date_field(field, day(time))),
        DataType::Time64(_) => clock_field(field, micros(time)),
        _ => None,
    })
}

fn clock_field(field: &str, micros: Number) -> Option<Expr> {
    let whole = match field {
        "hour" => micros.over(HOUR).modulo(24),
        "minute" => micros.over(MINUTE).modulo(60),
        "microsecond" => micros.within(MINUTE),
        "millisecond" => return Some(micros.within(MINUTE).fraction_of(1000)),
        "second" => return Some(micros.within(MINUTE).fraction_of(SECOND)),
        "epoch" => return Some(micros.fraction_of(SECOND)),
        _ => return None,
    };
    Some(whole.typed(&DataType::Int32))
}

fn date_field(field: &str, day: Number) -> Option<Expr> {
    let (month, thursday) = (day.clone().month(), day.clone().monday().plus(3));
    // There is no year 0, and centuries start with a year 1.
    let counted = |month: Number, years: i64| {
        let number = month.minus(12).over(12 * years);
        number.clone().if_below(0.into(), number.plus(1))
    };
    let whole = match field {
        "millennium" => counted(month, 1000),
        "century" => counted(month, 100),
        "decade" => month.over(120),
        "year" => counted(month, 1),
        "isoyear" => counted(thursday.month(), 1),
        "quarter" => month.over(3).modulo(4).plus(1),
        "month" => month.modulo(12).plus(1),
        "week" => thursday.clone().minus(thursday.month().down_to(12).first_day()).over(7).plus(1),
        "day" => day.minus(month.first_day()).modulo(31).plus(1),
        "doy" => day.minus(month.down_to(12).first_day()).modulo(366).plus(1),
        "dow" => day.plus(4).modulo(7),
        "isodow" => day.plus(3).modulo(7).plus(1),
        _ => return None,
    };
    Some(whole.typed(&DataType::Int32))
}

/// `date_trunc(field, time)`.
pub(super) fn truncate(field: &Expr, time: &Expr) -> Result<Expr> {
    with_field("truncate to", field, time, |field| {
        let (day, micros) = is_instant(&time.ty).then(|| (day(time), micros(time)))?;
        let start_of = |months: i64| day.clone().month().down_to(months).first_day().times(DAY);
        let from_year_1 =
            |months: i64| day.clone().month().minus(12).down_to(months).plus(12).first_day().times(DAY);
        let start = match field {
            "millennium" => from_year_1(12_000),
            "century" => from_year_1(1200),
            "decade" => start_of(120),
            "year" => start_of(12),
            "quarter" => start_of(3),
            "month" => start_of(1),
            "week" => day.monday().times(DAY),
            "day" => day.times(DAY),
            "hour" => micros.down_to(HOUR),
            "minute" => micros.down_to(MINUTE),
            "second" => micros.down_to(SECOND),
            "millisecond" => micros.down_to(1000),
            "microsecond" => micros,
            _ => return None,
        };
        Some(timestamp_like(time, start))
    })
}

/// DuckDB's `date_diff(field, from, to)`: the boundaries that lie between them, but whole weeks.
pub(super) fn difference(field: &Expr, from: &Expr, to: &Expr) -> Result<Expr> {
    with_field("take a difference in", field, from, |field| {
        let count = |time: &Expr| {
            Some(match field {
                "year" => day(time).month().over(12),
                "quarter" => day(time).month().over(3),
                "month" => day(time).month(),
                "week" | "day" => day(time),
                "hour" => micros(time).over(HOUR),
                "minute" => micros(time).over(MINUTE),
                "second" => micros(time).over(SECOND),
                "millisecond" => micros(time).over(1000),
                "microsecond" => micros(time),
                _ => return None,
            })
        };
        Some(count(to)?.minus(count(from)?).with(Arithmetic::Divide, if field == "week" { 7 } else { 1 }).0)
    })
}

/// `date_bin(stride, time, origin)`.
pub(super) fn bin(stride: &Expr, time: &Expr, origin: Option<&Expr>) -> Result<Expr> {
    match interval::span(stride).0.as_literal() {
        Some(&ScalarValue::Int64(Some(length @ 1..))) if Parts::of(stride).months.is_zero() => {
            let origin = origin.map_or(0.into(), micros);
            Ok(timestamp_like(time, micros(time).minus(origin.clone()).down_to(length).plus(origin)))
        }
        _ => Err(Error::new("the stride of date_bin must be a constant above zero, without months or years")),
    }
}

/// `time + interval`.
pub(super) fn shifted(time: &Expr, Parts { months, mut days, micros: rest }: Parts) -> Expr {
    if let DataType::Time64(_) = time.ty {
        // The calendar's parts count only in that they may be NULL.
        let moved = micros(time).plus(rest).plus(months.plus(days).times(0)).within(DAY);
        return moved.typed(&crate::temporal::TIME);
    }
    if !months.is_zero() {
        // A day that the new month lacks becomes its last.
        let (day, month) = (day(time), day(time).month());
        let new_month = month.clone().plus(months);
        let same_day = day.clone().minus(month.first_day()).plus(new_month.clone().first_day());
        let last_day = new_month.plus(1).first_day().minus(1);
        days = same_day.if_below(last_day.clone(), last_day).minus(day).plus(days);
    }
    match &time.ty {
        DataType::Date32 if rest.is_zero() => Number::of(time).plus(days).typed(&time.ty).cast(&TIMESTAMP),
        DataType::Date32 => micros(time).plus(days.times(DAY).plus(rest)).typed(&TIMESTAMP),
        ty => Number::of(time).plus(days.times(DAY).plus(rest).times(1000 / tick(ty))).typed(ty),
    }
}
