//! Dates, times of day and timestamps as ISO 8601 text.

use basalt_operators::calendar::{day_of_month, month_of_day};

use super::{DAY, SECOND, Zone, whole_number};

const SECOND_NANOS: i64 = SECOND * 1000;

/// The year, the month and the day of a day since 1970.
pub fn civil(day: i64) -> (i64, i64, i64) {
    let month = month_of_day(day);
    (month.div_euclid(12), month.rem_euclid(12) + 1, day - day_of_month(month) + 1)
}

/// The reverse of [`civil`], if there is such a day.
pub(super) fn day_of(year: i64, month: i64, day: i64) -> Option<i64> {
    if !(1..=99_999).contains(&year) || !(1..=12).contains(&month) || !(1..=31).contains(&day) {
        return None;
    }
    let number = day_of_month(year * 12 + month - 1) + day - 1;
    (civil(number) == (year, month, day)).then_some(number)
}

/// A day, followed by `time`.
pub(super) fn spell(day: i64, time: &str) -> String {
    let (year, month, day) = civil(day);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    format!("{year:04}-{month:02}-{day:02}{time}{era}")
}

/// `ticks` of `tick` nanoseconds each, as hours, minutes and seconds.
pub(super) fn clock(ticks: u64, tick: i64) -> String {
    let per_second = (SECOND_NANOS / tick).unsigned_abs();
    let (seconds, nanos) = (ticks / per_second, ticks % per_second * tick.unsigned_abs());
    let whole = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if nanos == 0 { whole } else { format!("{whole}.{nanos:09}").trim_end_matches('0').into() }
}

/// `H:M`, `H:M:S` or `H:M:S.F`, with any number of hours, in nanoseconds.
pub(super) fn parse_clock(text: &str) -> Option<i64> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
    let (seconds, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    let below_60 = |text| whole_number(text).filter(|&number| number < 60);
    let nanos = whole_number(format!("{fraction:0<9}").get(..9)?)?;
    let within_hour = (below_60(minutes)? * 60 + below_60(seconds)?) * SECOND_NANOS + nanos;
    let is_number = fraction.bytes().all(|byte| byte.is_ascii_digit());
    whole_number(hours).filter(|_| is_number)?.checked_mul(3600 * SECOND_NANOS)?.checked_add(within_hour)
}

/// A time of day in nanoseconds, and the zone that follows it.
fn time_and_zone(text: &str) -> Option<(i64, Option<Zone>)> {
    const NOON: i64 = DAY * 500;
    let end = text.find(|next: char| !next.is_ascii_digit() && !":.".contains(next)).unwrap_or(text.len());
    let (mut time, mut rest) = (parse_clock(&text[..end])?, text[end..].trim_start());
    let (word, after) = rest.split_once(' ').unwrap_or((rest, ""));
    if let Some(half) = ["am", "pm"].iter().position(|half| word.eq_ignore_ascii_case(half)) {
        time = (time < NOON / 12 * 13).then_some(time % NOON + half as i64 * NOON)?;
        rest = after.trim_start();
    }
    let zone = if rest.is_empty() { None } else { Some(Zone::of_timestamp(rest)?) };
    (time <= 2 * NOON).then_some((time, zone))
}

/// Nanoseconds as the nearest number of ticks.
fn rounded(nanos: i64, tick: i64) -> i64 {
    (nanos as f64 / tick as f64).round_ties_even() as i64
}

/// A time of day, in ticks of `tick` nanoseconds.
pub(crate) fn parse_time(text: &str, tick: i64) -> Option<i64> {
    Some(rounded(time_and_zone(text.trim())?.0, tick)).filter(|time| time * tick < DAY * 1000)
}

/// A date, and the time and the zone that are written after it.
pub(crate) struct Written {
    pub day: i64,
    nanos: i64,
    zone: Option<Zone>,
}

impl Written {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (date, time) = text.split_once([' ', 'T', 't']).unwrap_or((text, "0:0"));
        let (year, month, day) = match date.split_once(['-', '/']) {
            Some((year, rest)) => rest.split_once(['-', '/']).map(|(month, day)| (year, month, day))?,
            None if date.len() == 8 => (date.get(..4)?, date.get(4..6)?, date.get(6..)?),
            None => return None,
        };
        // A short number in front is a month or a day to most people.
        let year = whole_number(year).filter(|_| year.len() >= 4)?;
        let (nanos, zone) = match time.trim_start() {
            // JDBC's driver writes a date so.
            zone if zone.starts_with(['+', '-']) => (0, Some(Zone::of_timestamp(zone)?)),
            time => time_and_zone(time)?,
        };
        Some(Self { day: day_of(year, whole_number(month)?, whole_number(day)?)?, nanos, zone })
    }

    /// Ticks of `tick` nanoseconds since 1970. The zone counts only if the type is `zoned`.
    pub fn ticks(&self, tick: i64, zoned: bool) -> Option<i64> {
        let local = self.day * DAY + self.nanos / 1000;
        let shift = match &self.zone {
            Some(zone) if zoned => zone.universal(local).ok()? - local,
            _ => 0,
        };
        (self.day * DAY + shift).checked_mul(1000 / tick)?.checked_add(rounded(self.nanos, tick))
    }
}
