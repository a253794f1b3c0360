//! Dates, times and intervals as single values: reading and spelling them as PostgreSQL does when its
//! time zone is UTC. Arrow's own rules differ in most details.
//!
//! This module knows nothing about plans.

mod instant;
mod interval;
pub(crate) mod template;
mod zone;

use arrow::{
    array::{Array, AsArray, Int64Array, StringViewArray},
    compute::cast,
    datatypes::{DataType, Int64Type, IntervalUnit, TimeUnit},
};

pub use self::instant::civil;
pub(crate) use self::{
    instant::{Written, parse_time},
    interval::Interval,
    zone::Zone,
};
use crate::Result;

// In microseconds.
pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;
/// What a month counts as, where there is no date to say.
pub(crate) const MONTH_DAYS: i64 = 30;

pub(crate) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// The difference of two times: an interval without months, which unlike others is a number to the GPU.
pub(crate) const DURATION: DataType = DataType::Duration(TimeUnit::Microsecond);

pub(crate) fn timestamptz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))
}

pub(crate) fn is_interval(ty: &DataType) -> bool {
    matches!(ty, DataType::Interval(_) | DataType::Duration(_))
}

/// The nanoseconds in a tick of a canonical time or timestamp.
pub(crate) fn tick(ty: &DataType) -> i64 {
    match ty {
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond) => 1,
        _ => 1000,
    }
}

pub(crate) fn ticks(array: &dyn Array) -> Result<Int64Array> {
    Ok(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

/// Dates, times, timestamps or intervals as SQL spells them. `None` for an array of any other type.
pub fn temporal_text(array: &dyn Array) -> Result<Option<StringViewArray>> {
    let ty = array.data_type();
    let spell =
        |spell: &dyn Fn(i64) -> String| Ok(Some(ticks(array)?.iter().map(|at| at.map(spell)).collect()));
    let per_day = DAY * 1000 / tick(ty);
    match ty {
        DataType::Date32 => {
            spell(&|day| infinity(day, i32::MAX.into()).unwrap_or_else(|| instant::spell(day, "")))
        }
        DataType::Time64(_) => spell(&|time| instant::clock(time.unsigned_abs(), tick(ty))),
        DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, zone) => spell(&|time| {
            let clock = instant::clock(time.rem_euclid(per_day).unsigned_abs(), tick(ty));
            let zone = if zone.is_some() { "+00" } else { "" };
            let finite = || instant::spell(time.div_euclid(per_day), &format!(" {clock}{zone}"));
            infinity(time, i64::MAX).unwrap_or_else(finite)
        }),
        _ if is_interval(ty) => Ok(Some(
            Interval::all_of(array)?.iter().map(|value| value.map(|value| value.to_string())).collect(),
        )),
        _ => Ok(None),
    }
}

/// Files from DuckDB and PostgreSQL have the ends of a type's range for these.
fn infinity(value: i64, most: i64) -> Option<String> {
    (value >= most || value <= -most).then(|| if value > 0 { "infinity" } else { "-infinity" }.to_owned())
}

/// Digits and nothing else.
fn whole_number(text: &str) -> Option<i64> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// The SQLSTATE of a text that is no time. If the same form `is_valid` with ones for digits, a field is out of range.
pub(crate) fn code_of_misfit(text: &str, is_valid: impl Fn(&str) -> bool) -> &'static str {
    match is_valid(&text.replace(|own: char| own.is_ascii_digit(), "1")) {
        true => crate::sqlstate::TIME_OUT_OF_RANGE,
        false => crate::sqlstate::INVALID_TIME_TEXT,
    }
}
