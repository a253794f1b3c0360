//! Time zones. All times are microseconds since 1970.

use arrow::{array::timezone::Tz, temporal_conversions::timestamp_us_to_datetime};
use chrono::{Datelike, Offset, TimeZone};

use super::{DAY, HOUR, MINUTE, SECOND, whole_number};
use crate::{Error, Result, sqlstate};

/// The zone database lists changes of the clocks up to this year.
const LAST_KNOWN_YEAR: i32 = 2099;

pub(crate) enum Zone {
    /// How far it is ahead of UTC.
    Fixed(i64),
    Named(Tz),
}

/// `+2` or `-02:30`.
fn offset(text: &str) -> Option<i64> {
    let digits = text.strip_prefix(['+', '-'])?;
    let (hours, minutes) = digits.split_once(':').unwrap_or((digits, "0"));
    let below = |limit, text: &str| whole_number(text).filter(|&number| number < limit && text.len() <= 2);
    let size = below(16, hours)? * HOUR + below(60, minutes)? * MINUTE;
    Some(if text.starts_with('-') { -size } else { size })
}

impl Zone {
    /// Abbreviations such as CET are refused: PostgreSQL and the zone database give them different meanings.
    fn by_name(name: &str) -> Option<Self> {
        if ["z", "utc", "gmt"].iter().any(|utc| name.eq_ignore_ascii_case(utc)) {
            return Some(Self::Fixed(0));
        }
        name.parse().ok().filter(|_| name.contains('/')).map(Self::Named)
    }

    /// The zone at the end of a timestamp.
    pub(super) fn of_timestamp(text: &str) -> Option<Self> {
        let without_colon = || offset(&format!("{}:{}", text.get(..3)?, text.get(3..)?));
        offset(text).or_else(without_colon).map(Self::Fixed).or_else(|| Self::by_name(text))
    }

    /// The zone of `AT TIME ZONE`. There an offset counts westwards, as in POSIX.
    pub fn parse(text: &str) -> Result<Self> {
        let westwards = offset(text.strip_prefix("UTC").unwrap_or(text));
        westwards.map(|offset| Self::Fixed(-offset)).or_else(|| Self::by_name(text)).ok_or_else(|| {
            Error::coded(
                sqlstate::INVALID_VALUE,
                format!("there is no time zone '{text}'; use 'UTC' or a name like 'Europe/Paris'"),
            )
        })
    }

    fn offset_at(&self, universal: i64) -> Result<i64> {
        match (self, timestamp_us_to_datetime(universal)) {
            (Self::Fixed(offset), Some(_)) => Ok(*offset),
            (Self::Named(zone), Some(time)) if time.year() <= LAST_KNOWN_YEAR => {
                Ok(i64::from(zone.offset_from_utc_datetime(&time).fix().local_minus_utc()) * SECOND)
            }
            _ => Err(Error::coded(
                sqlstate::TIME_OUT_OF_RANGE,
                format!("the rules of time zones are known up to the year {LAST_KNOWN_YEAR}"),
            )),
        }
    }

    /// What the zone's clocks show at a time.
    pub fn local(&self, universal: i64) -> Result<i64> {
        Ok(universal + self.offset_at(universal)?)
    }

    /// When the zone's clocks show `local`. If they show it twice, this is the later time, and if they skip
    /// it, they are taken not to have changed yet.
    pub fn universal(&self, local: i64) -> Result<i64> {
        let before = self.offset_at(local.saturating_sub(DAY))?;
        let after = self.offset_at(local.saturating_add(DAY))?;
        Ok(local - if self.offset_at(local - after)? == after { after } else { before })
    }
}
