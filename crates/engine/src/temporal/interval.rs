//! Intervals. Months, days and the rest are kept apart, since months and days differ in length. To be
//! compared, they count as 30 days and 24 hours.

use std::fmt;

use arrow::{
    array::{Array, AsArray, IntervalMonthDayNanoArray},
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, IntervalMonthDayNano, IntervalMonthDayNanoType},
};

use super::{DAY, DURATION, HOUR, INTERVAL, MINUTE, MONTH_DAYS, SECOND, instant, ticks, whole_number};
use crate::{Error, Result, sqlstate};

#[derive(Clone, Copy, Default)]
pub(crate) struct Interval {
    pub months: i64,
    pub days: i64,
    pub micros: i64,
}

impl From<IntervalMonthDayNano> for Interval {
    fn from(value: IntervalMonthDayNano) -> Self {
        Self { months: value.months.into(), days: value.days.into(), micros: value.nanoseconds / 1000 }
    }
}

fn out_of_range() -> Error {
    Error::coded(sqlstate::TIME_OUT_OF_RANGE, "the interval is out of range")
}

/// One of a unit.
fn unit(word: &str) -> Option<Interval> {
    let (months, days, micros) = match word {
        "millennium" | "millennia" | "millenniums" => (12_000, 0, 0),
        "century" | "centuries" => (1200, 0, 0),
        "decade" | "decades" => (120, 0, 0),
        "y" | "yr" | "yrs" | "year" | "years" => (12, 0, 0),
        "mon" | "mons" | "month" | "months" => (1, 0, 0),
        "w" | "week" | "weeks" => (0, 7, 0),
        "d" | "day" | "days" => (0, 1, 0),
        "h" | "hr" | "hrs" | "hour" | "hours" => (0, 0, HOUR),
        "m" | "min" | "mins" | "minute" | "minutes" => (0, 0, MINUTE),
        "s" | "sec" | "secs" | "second" | "seconds" => (0, 0, SECOND),
        "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => (0, 0, 1000),
        "us" | "usec" | "usecs" | "microsecond" | "microseconds" => (0, 0, 1),
        _ => return None,
    };
    Some(Interval { months, days, micros })
}

/// Removes and returns the characters at the start that pass `test`, and any blanks after them.
fn take<'a>(text: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|next| !test(next)).unwrap_or(text.len()));
    *text = rest.trim_start();
    taken
}

impl Interval {
    /// The difference of two timestamps.
    pub fn of_micros(micros: i64) -> Self {
        Self { months: 0, days: micros / DAY, micros: micros % DAY }
    }

    pub fn all_of(array: &dyn Array) -> Result<Vec<Option<Self>>> {
        let cast = |to| cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() });
        Ok(if let DataType::Duration(_) = array.data_type() {
            ticks(&cast(&DURATION)?)?.iter().map(|micros| micros.map(Self::of_micros)).collect()
        } else {
            let array = cast(&INTERVAL)?;
            array
                .as_primitive::<IntervalMonthDayNanoType>()
                .iter()
                .map(|value| value.map(Self::from))
                .collect()
        })
    }

    pub fn array(values: impl Iterator<Item = Result<Option<Self>>>) -> Result<IntervalMonthDayNanoArray> {
        let stored = |value: Self| {
            let (months, days) = (value.months.try_into().ok()?, value.days.try_into().ok()?);
            Some(IntervalMonthDayNano::new(months, days, value.micros.checked_mul(1000)?))
        };
        values.map(|value| value?.map(|value| stored(value).ok_or_else(out_of_range)).transpose()).collect()
    }

    /// The length in microseconds, by which intervals are compared.
    pub fn span(self) -> Result<i64> {
        let whole_days = (self.months * MONTH_DAYS + self.days).checked_mul(DAY);
        whole_days.and_then(|days| days.checked_add(self.micros)).ok_or_else(out_of_range)
    }

    /// The one form of all the intervals that equal this. Such forms are ordered part by part.
    pub fn justified(self) -> Result<Self> {
        let Self { days, micros, .. } = Self::of_micros(self.span()?);
        Ok(Self { months: days / MONTH_DAYS, days: days % MONTH_DAYS, micros })
    }

    /// A number that is ordered as intervals are, and from which [`Self::of_code`] restores this one.
    pub fn code(self) -> Result<i128> {
        Ok(i128::from(self.span()?) << 64
            | i128::from(self.months as u32) << 32
            | i128::from(self.days as u32))
    }

    pub fn of_code(code: i128) -> Self {
        let (months, days) = (i64::from((code >> 32) as i32), i64::from(code as i32));
        Self { months, days, micros: (code >> 64) as i64 - (months * MONTH_DAYS + days) * DAY }
    }

    /// Multiplies or divides each part. A fraction of a month or of a day moves to the next part.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let to_six_places = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months as f64), scale(self.days as f64));
        let spare_days = to_six_places(months.fract() * MONTH_DAYS as f64);
        let spare_micros = ((days.fract() + spare_days.fract()) * DAY as f64).round_ties_even();
        let whole = |value: f64| (value.abs() < 9e18).then_some(value as i64).ok_or_else(out_of_range);
        Ok(Self {
            months: whole(months)?,
            days: whole(days.trunc() + spare_days.trunc() + (spare_micros / DAY as f64).trunc())?,
            micros: whole((scale(self.micros as f64) + spare_micros % DAY as f64).round_ties_even())?,
        })
    }

    /// `self + other * times`.
    fn plus(self, other: Self, times: i64) -> Option<Self> {
        let sum = |own: i64, other: i64| own.checked_add(other.checked_mul(times)?);
        let (months, days) = (sum(self.months, other.months)?, sum(self.days, other.days)?);
        Some(Self { months, days, micros: sum(self.micros, other.micros)? })
    }

    /// Amounts with units and a clock, as in `1 year -2.5 days 03:04:05 ago`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (mut rest, direction) = text.strip_suffix(" ago").map_or((&*text, 1), |rest| (rest, -1));
        let mut total = Self::default();
        loop {
            let sign = match take(&mut rest, |next| "+-".contains(next)) {
                "" | "+" => direction,
                "-" => -direction,
                _ => return None,
            };
            let amount = take(&mut rest, |next| next.is_ascii_digit() || ".:".contains(next));
            let unit = match take(&mut rest, |next| next.is_ascii_alphabetic()) {
                "" if amount.contains(':') => None,
                "" if rest.is_empty() => unit("seconds"),
                "" if rest.split(' ').next()?.contains(':') => unit("days"),
                word => Some(unit(word)?),
            };
            let term = match unit {
                Some(unit) => unit.times(amount)?,
                None => {
                    Self { micros: instant::parse_clock(amount)?.checked_add(500)? / 1000, ..Self::default() }
                }
            };
            total = total.plus(term, sign)?;
            if rest.is_empty() {
                return Some(total);
            }
        }
    }

    /// A unit times a decimal number. A fraction of a year is rounded to months.
    fn times(self, amount: &str) -> Option<Self> {
        let (whole, fraction) = amount.split_at(amount.find('.').unwrap_or(amount.len()));
        let whole = if whole.is_empty() && !fraction.is_empty() { 0 } else { whole_number(whole)? };
        let fraction: f64 = format!("0{fraction}").parse().ok()?;
        let round = |value: f64| if self.months > 1 { value.round_ties_even() } else { value };
        self.scaled(|part| round(part * fraction)).ok()?.plus(self, whole)
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut words, mut plus) = (Vec::new(), "");
        for (count, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if count != 0 {
                let (sign, plural) = (if count > 0 { plus } else { "" }, if count == 1 { "" } else { "s" });
                words.push(format!("{sign}{count} {unit}{plural}"));
                plus = if count < 0 { "+" } else { "" };
            }
        }
        if self.micros != 0 || words.is_empty() {
            let sign = if self.micros < 0 { "-" } else { plus };
            words.push(format!("{sign}{}", instant::clock(self.micros.unsigned_abs(), 1000)));
        }
        f.write_str(&words.join(" "))
    }
}
