//! Dates and times as people write them. A year has four digits, unless a pattern says otherwise.

use chrono::format::{Parsed, StrftimeItems};
use chrono::{Datelike, NaiveDate, Timelike};

use super::number::leading_digits;

pub(super) const DAY_SECONDS: i64 = 86_400;
const SECOND_NANOS: i64 = 1_000_000_000;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// What 01/02/2024 means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    DayFirst,
    MonthFirst,
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    /// Since 1970; in UTC if `is_zoned`.
    pub(super) seconds: i64,
    pub(super) nanos: i64,
    pub(super) has_clock: bool,
    pub(super) is_zoned: bool,
}

impl Moment {
    /// Without an `order`, only a date that has one reading.
    #[inline]
    pub(super) fn parse(text: &str, order: Option<Order>) -> Option<Moment> {
        let (days, rest) = date(text.as_bytes(), order)?;
        let midnight = i64::from(days) * DAY_SECONDS;
        let ((seconds, nanos), zone) = match rest {
            [] => return Some(Moment { seconds: midnight, nanos: 0, has_clock: false, is_zoned: false }),
            [b',', b' ', rest @ ..] | [b' ' | b'T', rest @ ..] => clock(rest)?,
            _ => return None,
        };
        let seconds = midnight + seconds - offset(zone.trim_ascii_start())?;
        Some(Moment { seconds, nanos, has_clock: true, is_zoned: !zone.is_empty() })
    }

    /// By the first of the strftime patterns that fits.
    pub(super) fn by_patterns(text: &str, patterns: &[String]) -> Option<Moment> {
        patterns.iter().find_map(|pattern| {
            let mut parsed = Parsed::new();
            chrono::format::parse(&mut parsed, text, StrftimeItems::new(pattern)).ok()?;
            // A pattern may end with the month, or with the hour.
            if parsed.month().is_some() && parsed.day().is_none() {
                parsed.set_day(1).ok()?;
            }
            if parsed.hour_mod_12().is_some() && parsed.minute().is_none() {
                parsed.set_minute(0).ok()?;
            }
            let has_clock = parsed.minute().is_some() || parsed.timestamp().is_some();
            let local = match has_clock {
                true => parsed.to_naive_datetime_with_offset(0).ok()?,
                false => parsed.to_naive_date().ok()?.into(),
            };
            let (offset, nanos) = (parsed.offset(), i64::from(local.nanosecond()));
            let seconds = local.and_utc().timestamp() - i64::from(offset.unwrap_or(0));
            // chrono takes 24 for a year of four digits, and keeps a leap second in the nanoseconds.
            let is_sound = (local.year() >= 100 || text.contains("000")) && nanos < SECOND_NANOS;
            is_sound.then_some(Moment { seconds, nanos, has_clock, is_zoned: offset.is_some() })
        })
    }
}

/// So many seconds and nanoseconds in units, of which there are `per_second`, if nothing is lost.
#[inline]
pub(super) fn in_units((seconds, nanos): (i64, i64), per_second: i64) -> Option<i64> {
    let fraction = nanos * per_second;
    seconds
        .checked_mul(per_second)?
        .checked_add(fraction / SECOND_NANOS)
        .filter(|_| fraction % SECOND_NANOS == 0)
}

/// Seconds and nanoseconds since midnight.
pub(super) fn time(text: &str) -> Option<(i64, i64)> {
    clock(text.as_bytes()).and_then(|(time, rest)| rest.is_empty().then_some(time))
}

/// Like 1/31/24, whose order and century only the user knows.
pub(super) fn is_short_date(text: &str) -> bool {
    let is_part = |part: &str| matches!(field(part.as_bytes(), 1, 2), Some((_, [])));
    text.len() <= 8 && text.split('/').count() == 3 && text.split('/').all(is_part)
}

/// Days since 1970 of exactly `2024-01-31`.
#[inline]
pub(super) fn iso_date(bytes: &[u8]) -> Option<i32> {
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = bytes else { return None };
    let digits = [y0, y1, y2, y3, m0, m1, d0, d1].map(|digit| u32::from(digit.wrapping_sub(b'0')));
    let [y0, y1, y2, y3, m0, m1, d0, d1] = Some(digits).filter(|digits| digits.iter().all(|&d| d < 10))?;
    days(y0 * 1000 + y1 * 100 + y2 * 10 + y3, m0 * 10 + m1, d0 * 10 + d1)
}

#[inline]
fn days(year: u32, month: u32, day: u32) -> Option<i32> {
    const DAYS_TO_1970: i32 = 719_163;
    Some(
        NaiveDate::from_ymd_opt(year as i32, month, day).filter(|_| year > 0)?.num_days_from_ce()
            - DAYS_TO_1970,
    )
}

#[inline]
fn date(bytes: &[u8], order: Option<Order>) -> Option<(i32, &[u8])> {
    if let Some((iso, rest)) = bytes.split_at_checked(10)
        && let Some(days) = iso_date(iso)
    {
        return Some((days, rest));
    }
    if let Some((month, rest)) = month_name(bytes) {
        let (day, rest) = field(rest.strip_prefix(b" ")?, 1, 2)?;
        let (year, rest) = field(rest.strip_prefix(b",").unwrap_or(rest).strip_prefix(b" ")?, 4, 4)?;
        return Some((days(year, month, day)?, rest));
    }
    if let Some((year, [separator @ (b'-' | b'/' | b'.'), rest @ ..])) = field(bytes, 4, 4) {
        // 2024.1.2 is a version.
        let least = if *separator == b'.' { 2 } else { 1 };
        let (month, rest) = field(rest, least, 2)?;
        let (day, rest) = field(rest.strip_prefix(&[*separator])?, least, 2)?;
        return Some((days(year, month, day)?, rest));
    }
    let (first, [separator @ (b'-' | b'/' | b'.' | b' '), rest @ ..]) = field(bytes, 1, 2)? else {
        return None;
    };
    let (day, month, rest) = match (month_name(rest), order) {
        (Some((month, rest)), _) => (first, month, rest),
        (None, _) if *separator == b' ' => return None,
        (None, Some(Order::DayFirst)) => field(rest, 1, 2).map(|(month, rest)| (first, month, rest))?,
        (None, Some(Order::MonthFirst)) => field(rest, 1, 2).map(|(day, rest)| (day, first, rest))?,
        (None, None) => {
            field(rest, 1, 2).filter(|&(second, _)| second == first).map(|it| (first, first, it.1))?
        }
    };
    let (year, rest) = field(rest.strip_prefix(&[*separator])?, 4, 4)?;
    Some((days(year, month, day)?, rest))
}

/// In English, whole or as three letters.
fn month_name(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (word, rest) = bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
    let is_it =
        |name: &&str| [name.as_bytes(), &name.as_bytes()[..3]].iter().any(|it| word.eq_ignore_ascii_case(it));
    (word.len() >= 3).then(|| Some((MONTHS.iter().position(is_it)? as u32 + 1, rest)))?
}

/// `13:45`, `13:45:10.5` or `1:45 PM`.
#[inline]
fn clock(bytes: &[u8]) -> Option<((i64, i64), &[u8])> {
    let (mut hours, rest) = field(bytes, 1, 2)?;
    let (minutes, mut rest) = field(rest.strip_prefix(b":")?, 2, 2)?;
    let (mut seconds, mut nanos) = (0, 0);
    if let [b':', after @ ..] = rest {
        (seconds, rest) = field(after, 2, 2)?;
        if let [b'.', after @ ..] = rest {
            (nanos, rest) = field(after, 1, 9)?;
            nanos *= 10u32.pow(9 - (after.len() - rest.len()) as u32);
        }
    }
    if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', after @ ..] = rest.trim_ascii_start() {
        hours = Some(hours).filter(|hours| (1..=12).contains(hours))? % 12;
        hours += if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
        rest = after;
    }
    let time = (i64::from((hours * 60 + minutes) * 60 + seconds), i64::from(nanos));
    (hours < 24 && minutes < 60 && seconds < 60).then_some((time, rest))
}

/// Seconds east of UTC.
#[inline]
fn offset(zone: &[u8]) -> Option<i64> {
    let (sign, hours, minutes) = match *zone {
        [] | [b'Z'] | [b'U', b'T', b'C'] | [b'G', b'M', b'T'] => return Some(0),
        [sign @ (b'+' | b'-'), h0, h1] => (sign, [h0, h1], *b"00"),
        [sign @ (b'+' | b'-'), h0, h1, m0, m1] | [sign @ (b'+' | b'-'), h0, h1, b':', m0, m1] => {
            (sign, [h0, h1], [m0, m1])
        }
        _ => return None,
    };
    let (hours, minutes) = (field(&hours, 2, 2)?.0, field(&minutes, 2, 2)?.0);
    let seconds = i64::from((hours * 60 + minutes) * 60);
    (hours < 24 && minutes < 60).then_some(if sign == b'-' { -seconds } else { seconds })
}

/// The number at the start, if it has from `least` to `most` digits; and the rest.
#[inline]
fn field(bytes: &[u8], least: usize, most: usize) -> Option<(u32, &[u8])> {
    let (digits, rest) = leading_digits(bytes);
    let value = || digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
    (least..=most).contains(&digits.len()).then(|| (value(), rest))
}
