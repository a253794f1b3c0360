//! The templates of `to_char`, `to_date` and `to_timestamp`, such as `YYYY-MM-DD`.
//!
//! PostgreSQL has more patterns than these, and copies other letters. Here any letter that is neither in a
//! pattern nor in double quotes is an error, so that no pattern is mistaken for text.

use std::fmt::Write;

use basalt_operators::calendar::day_of_month;

use super::{
    DAY, HOUR, MINUTE, SECOND,
    instant::{civil, day_of},
    whole_number,
};
use crate::{Error, Result};

/// Each comes before those that it starts with.
const PATTERNS: [&str; 25] = [
    "YYYY", "YY", "IYYY", "IW", "Q", "MONTH", "MON", "MM", "WW", "W", "DAY", "DY", "DDD", "DD", "D", "HH24",
    "HH12", "HH", "MI", "SSSS", "SS", "MS", "US", "AM", "PM",
];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
/// Whole names are padded to the longest.
const NAME_WIDTH: usize = 9;

enum Piece<'a> {
    Text(char),
    /// `written` gives the case of a name. `FM` before a pattern turns its padding off.
    Field {
        pattern: &'static str,
        written: &'a str,
        padded: bool,
    },
}

pub(crate) struct Template<'a> {
    text: &'a str,
    pieces: Vec<Piece<'a>>,
}

fn starts_with(text: &str, start: &str) -> bool {
    text.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
}

/// The digits of a pattern that stands for a number.
fn width(pattern: &str) -> usize {
    match pattern {
        "Q" | "W" | "D" | "SSSS" => 1,
        "DDD" | "MS" => 3,
        "YYYY" | "IYYY" => 4,
        "US" => 6,
        _ => 2,
    }
}

impl<'a> Template<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let (mut pieces, mut rest, mut quoted) = (Vec::new(), text, false);
        while let Some(first) = rest.chars().next() {
            if quoted || !first.is_ascii_alphabetic() {
                quoted ^= first == '"';
                pieces.extend((first != '"').then_some(Piece::Text(first)));
                rest = &rest[first.len_utf8()..];
                continue;
            }
            let padded = !starts_with(rest, "FM");
            let field = if padded { rest } else { &rest[2..] };
            let pattern =
                PATTERNS.into_iter().find(|pattern| starts_with(field, pattern)).ok_or_else(|| {
                    Error::new(format!(
                        "the template '{text}' has no supported pattern at '{rest}'; \
                     write one like 'YYYY-MM-DD HH24:MI:SS', with any other letters in double quotes"
                    ))
                })?;
            pieces.push(Piece::Field { pattern, written: &field[..pattern.len()], padded });
            rest = &field[pattern.len()..];
        }
        Ok(Self { text, pieces })
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub fn spell(&self, timestamp: i64) -> String {
        let mut out = String::new();
        for piece in &self.pieces {
            let _ = match *piece {
                Piece::Text(character) => out.write_char(character),
                Piece::Field { pattern, written, padded } => match name(pattern, timestamp) {
                    Some(name) => {
                        let is_upper = |at: usize| written.as_bytes()[at].is_ascii_uppercase();
                        let name = match (is_upper(0), is_upper(1)) {
                            (true, true) => name.to_ascii_uppercase(),
                            (true, false) => name.into(),
                            _ => name.to_ascii_lowercase(),
                        };
                        let is_whole = padded && matches!(pattern, "MONTH" | "DAY");
                        write!(out, "{name:0$}", if is_whole { NAME_WIDTH } else { 0 })
                    }
                    None => {
                        let is_padded = padded || matches!(pattern, "MS" | "US");
                        write!(
                            out,
                            "{:01$}",
                            number(pattern, timestamp),
                            if is_padded { width(pattern) } else { 0 }
                        )
                    }
                },
            };
        }
        out
    }

    /// The timestamp that `text` spells. Fields that it leaves out at its end have their least values.
    pub fn parse(&self, text: &str) -> Option<i64> {
        let ([mut year, mut month, mut day], mut time, mut rest) = ([1; 3], 0, text);
        let (mut hour, mut afternoon) = (0, None);
        for piece in &self.pieces {
            rest = rest.trim_start();
            let pattern = match *piece {
                _ if rest.is_empty() => break,
                Piece::Text(' ') => continue,
                // One separator is as good as another.
                Piece::Text(own) => {
                    rest = rest.strip_prefix(|next: char| {
                        next == own || !(next.is_alphanumeric() || own.is_alphanumeric())
                    })?;
                    continue;
                }
                Piece::Field { pattern, .. } => pattern,
            };
            let mut among = |names: &[&str], length: usize| {
                let shortened = |name: &&str| name[..length.min(name.len())].to_owned();
                let index = names.iter().position(|name| starts_with(rest, &shortened(name)))?;
                rest = &rest[shortened(&names[index]).len()..];
                Some(index as i64)
            };
            match pattern {
                "MONTH" => month = among(&MONTHS, NAME_WIDTH)? + 1,
                "MON" => month = among(&MONTHS, 3)? + 1,
                "DAY" => _ = among(&WEEKDAYS, NAME_WIDTH)?,
                "DY" => _ = among(&WEEKDAYS, 3)?,
                "AM" | "PM" => afternoon = Some(among(&["AM", "PM"], 2)?),
                _ => {
                    let digits = rest.bytes().take(width(pattern)).take_while(u8::is_ascii_digit).count();
                    let value = whole_number(&rest[..digits])?;
                    rest = &rest[digits..];
                    match (pattern, value) {
                        ("YYYY", _) => year = value,
                        ("YY", _) => year = value + if value < 70 { 2000 } else { 1900 },
                        ("MM", _) => month = value,
                        ("DD", _) => day = value,
                        ("HH24", ..24) => hour = value,
                        ("HH12" | "HH", 1..=12) => hour = value % 12,
                        ("MI", ..60) => time += value * MINUTE,
                        ("SS", ..60) => time += value * SECOND,
                        ("MS" | "US", _) => time += value * 10i64.pow(6 - digits as u32),
                        _ => return None,
                    }
                }
            }
        }
        let hour = afternoon.map_or(Some(hour), |half| (hour <= 12).then_some(hour % 12 + 12 * half))?;
        rest.trim().is_empty().then_some(day_of(year, month, day)? * DAY + hour * HOUR + time)
    }
}

/// The text of a pattern that stands for a name.
fn name(pattern: &str, timestamp: i64) -> Option<&'static str> {
    let day = timestamp.div_euclid(DAY);
    let (month, weekday) = (MONTHS[civil(day).1 as usize - 1], WEEKDAYS[(day + 4).rem_euclid(7) as usize]);
    Some(match pattern {
        "MONTH" => month,
        "MON" => &month[..3],
        "DAY" => weekday,
        "DY" => &weekday[..3],
        "AM" | "PM" => ["AM", "PM"][usize::from(timestamp.rem_euclid(DAY) >= DAY / 2)],
        _ => return None,
    })
}

fn number(pattern: &str, timestamp: i64) -> i64 {
    let (day, time) = (timestamp.div_euclid(DAY), timestamp.rem_euclid(DAY));
    let (year, month, date) = civil(day);
    let days_into_year = |day: i64| day - day_of_month(civil(day).0 * 12);
    // An ISO week belongs to the year of its Thursday.
    let thursday = day - (day + 3).rem_euclid(7) + 3;
    let year = if year > 0 { year } else { 1 - year };
    match pattern {
        "YYYY" => year,
        "YY" => year % 100,
        "IYYY" => civil(thursday).0,
        "IW" => days_into_year(thursday) / 7 + 1,
        "Q" => (month + 2) / 3,
        "MM" => month,
        "WW" => days_into_year(day) / 7 + 1,
        "W" => (date + 6) / 7,
        "DDD" => days_into_year(day) + 1,
        "DD" => date,
        "D" => (day + 4).rem_euclid(7) + 1,
        "HH24" => time / HOUR,
        "HH12" | "HH" => (time / HOUR + 11) % 12 + 1,
        "MI" => time / MINUTE % 60,
        "SSSS" => time / SECOND,
        "SS" => time / SECOND % 60,
        "MS" => time % SECOND / 1000,
        _ => time % SECOND,
    }
}
