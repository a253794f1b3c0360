//! Strict parsers for single values. Each accepts only spellings that its type holds without loss.

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is = |word| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// A number in decimal notation. A leading zero or plus sign marks a code or a phone number instead.
pub(crate) struct Number<'a> {
    negative: bool,
    /// Without leading zeros: empty for 0.5.
    pub(crate) whole: &'a [u8],
    pub(crate) fraction: &'a [u8],
    pub(crate) exponent: Option<i16>,
}

impl<'a> Number<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Number<'a>> {
        let negative = text.starts_with('-');
        let (whole, rest) = leading_digits(&text.as_bytes()[usize::from(negative)..]);
        let (fraction, rest) = match rest {
            [b'.', rest @ ..] => Some(leading_digits(rest)).filter(|(fraction, _)| !fraction.is_empty())?,
            _ if whole.is_empty() => return None,
            _ => (&rest[..0], rest),
        };
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', exponent @ ..] => Some(text[text.len() - exponent.len()..].parse().ok()?),
            _ => return None,
        };
        match whole {
            [b'0', _, ..] => None,
            [b'0'] => Some(Number { negative, whole: &[], fraction, exponent }),
            _ => Some(Number { negative, whole, fraction, exponent }),
        }
    }

    /// As a decimal of at most 38 digits, if it fits without rounding.
    pub(crate) fn unscaled(&self, precision: usize, scale: usize) -> Option<i128> {
        if self.exponent.is_some() || self.fraction.len() > scale || self.whole.len() + scale > precision {
            return None;
        }
        let digits = self.digits().fold(0, |value, digit| value * 10 + i128::from(digit - b'0'));
        let magnitude = digits * 10i128.pow((scale - self.fraction.len()) as u32);
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// Whether the nearest double prints as the same digits. `text` is what this was parsed from.
    pub(crate) fn survives_as_double(&self, text: &str) -> bool {
        const SAFE_EXPONENT: u16 = 290;
        let always_kept = self.whole.len() + self.fraction.len() <= f64::DIGITS as usize;
        if always_kept && self.exponent.is_none_or(|exponent| exponent.unsigned_abs() < SAFE_EXPONENT) {
            return true;
        }
        let digits = self.significant_digits();
        let Some(double) = text.parse::<f64>().ok().filter(|double| double.is_finite()) else { return false };
        let same = |printed: String| {
            Number::parse(&printed).is_some_and(|number| number.significant_digits() == digits)
        };
        // Programs print either the shortest digits that identify a double, or a fixed number of them.
        same(format!("{double:e}")) || same(format!("{double:.*e}", digits.len().clamp(1, 800) - 1))
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).copied()
    }

    fn significant_digits(&self) -> Vec<u8> {
        let mut digits: Vec<u8> = self.digits().skip_while(|&digit| digit == b'0').collect();
        while digits.pop_if(|digit| *digit == b'0').is_some() {}
        digits
    }
}

/// NaN or an infinity.
pub(crate) fn is_special_double(text: &str) -> bool {
    let word = text.strip_prefix(['-', '+']).unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|special| word.eq_ignore_ascii_case(special))
}

/// `2024-01-31` as days since 1970.
pub(crate) fn date(text: &str) -> Option<i32> {
    const DAYS_BEFORE_1970: i32 = 719_162;
    const DAYS_BEFORE_MONTH: [i32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    let &[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] = text.as_bytes() else { return None };
    let (year, month, day) =
        (below(10_000, &[y0, y1, y2, y3])?, below(13, &[m0, m1])?, below(32, &[d0, d1])?);
    let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days_before = |month: i32| DAYS_BEFORE_MONTH[month as usize - 1] + i32::from(leap && month > 2);
    if year == 0 || month == 0 || day == 0 || days_before(month) + day > days_before(month + 1) {
        return None;
    }
    let years = year - 1;
    Some(
        years * 365 + years / 4 - years / 100 + years / 400 + days_before(month) + day - 1 - DAYS_BEFORE_1970,
    )
}

/// `13:45` or `13:45:10`.
pub(crate) fn seconds_of_day(text: &str) -> Option<i32> {
    let (hours, minutes, seconds) = match *text.as_bytes() {
        [h0, h1, b':', m0, m1] => ([h0, h1], [m0, m1], *b"00"),
        [h0, h1, b':', m0, m1, b':', s0, s1] => ([h0, h1], [m0, m1], [s0, s1]),
        _ => return None,
    };
    Some((below(24, &hours)? * 60 + below(60, &minutes)?) * 60 + below(60, &seconds)?)
}

pub(crate) struct Moment {
    /// Since 1970; in UTC if `zoned`.
    pub(crate) microseconds: i64,
    pub(crate) zoned: bool,
}

/// A date, or an ISO 8601 date and time with an optional offset, no finer than microseconds.
pub(crate) fn timestamp(text: &str) -> Option<Moment> {
    let (day, rest) = text.split_at_checked(10)?;
    let midnight = i64::from(date(day)?) * 86_400;
    if rest.is_empty() {
        return Some(Moment { microseconds: midnight * 1_000_000, zoned: false });
    }
    let rest = rest.strip_prefix([' ', 'T'])?;
    let (time, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
    let (clock, microseconds) = match time.split_once('.') {
        Some((clock, fraction)) if clock.len() == 8 => (clock, microseconds_of(fraction.as_bytes())?),
        _ => (time, 0),
    };
    let seconds = midnight + i64::from(seconds_of_day(clock)? - offset_seconds(zone)?);
    Some(Moment { microseconds: seconds * 1_000_000 + i64::from(microseconds), zoned: !zone.is_empty() })
}

fn microseconds_of(fraction: &[u8]) -> Option<i32> {
    let (kept, finer) = fraction.split_at(fraction.len().min(6));
    let exact = !kept.is_empty() && finer.iter().all(|&digit| digit == b'0');
    Some(below(1_000_000, kept).filter(|_| exact)? * 10i32.pow(6 - kept.len() as u32))
}

fn offset_seconds(zone: &str) -> Option<i32> {
    let (sign, hours, minutes) = match *zone.as_bytes() {
        [] | [b'Z'] => return Some(0),
        [sign @ (b'+' | b'-'), h0, h1] => (sign, [h0, h1], *b"00"),
        [sign @ (b'+' | b'-'), h0, h1, m0, m1] | [sign @ (b'+' | b'-'), h0, h1, b':', m0, m1] => {
            (sign, [h0, h1], [m0, m1])
        }
        _ => return None,
    };
    let seconds = (below(24, &hours)? * 60 + below(60, &minutes)?) * 60;
    Some(if sign == b'-' { -seconds } else { seconds })
}

/// A few digits as a number less than `limit`.
fn below(limit: i32, digits: &[u8]) -> Option<i32> {
    let add = |value, digit: &u8| digit.is_ascii_digit().then(|| value * 10 + i32::from(digit - b'0'));
    digits.iter().try_fold(0, add).filter(|&value| value < limit)
}

fn leading_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count())
}
