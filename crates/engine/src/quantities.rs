//! Sizes and times as people write them in options and settings.

use std::time::Duration;

use crate::{Error, Result, sqlstate};

/// The bytes in a size such as `500MB`, `1.5 GiB` or `4096`.
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(lower.len()));
    let factor = match unit.strip_suffix('b').unwrap_or(unit).as_bytes() {
        [] => Some(1.0),
        [prefix, binary @ ..] if matches!(binary, [] | [b'i']) => {
            let base: f64 = if binary.is_empty() { 1000.0 } else { 1024.0 };
            b"kmgt".iter().position(|known| known == prefix).map(|power| base.powi(power as i32 + 1))
        }
        _ => None,
    };
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(factor)
        .map(|(number, factor)| number * factor)
        .filter(|&bytes| bytes >= 0.0);
    bytes.map(|bytes| bytes as u64).ok_or_else(|| {
        Error::coded(
            sqlstate::INVALID_VALUE,
            format!("'{text}' is not a size: write one such as 500MB or 8GiB"),
        )
    })
}

/// A time as PostgreSQL's settings spell it: milliseconds, unless it has a unit. 0 is none.
pub(crate) fn parse_timeout(text: &str) -> Result<Option<Duration>> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let units =
        [("", 1e-3), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0), ("d", 86400.0)];
    let seconds = || Some(number.trim().parse::<f64>().ok()? * units.iter().find(|known| known.0 == unit)?.1);
    match seconds().map(Duration::try_from_secs_f64) {
        Some(Ok(time)) => Ok(Some(time).filter(|time| !time.is_zero())),
        _ => Err(Error::coded(
            sqlstate::INVALID_VALUE,
            format!("'{text}' is not a time: write one such as '500ms', '30s' or 0 for none"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_decimal_and_binary_units() {
        for (text, bytes) in
            [("4096", 4096), ("24MB", 24_000_000), ("1.5 GiB", 3 << 29), ("2k", 2000), ("7b", 7)]
        {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        for text in ["", "MB", "-1GB", "3 parsecs", "1e3", "inf"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
