//! Numbers as people write them. Nothing here rounds without saying so.

use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Style {
    /// The decimal separator. `None` admits neither a point nor a comma.
    pub(super) mark: Option<u8>,
    /// As in the options: `None` admits any separator of thousands, and the inner `None` none.
    pub(super) thousands: Option<Option<char>>,
}

impl Style {
    /// The separator of thousands that `rest` starts with.
    fn separator(self, rest: &[u8]) -> Option<&'static str> {
        let (separator, class) = match (rest, self.mark) {
            ([b',', ..], Some(b'.')) => (",", ','),
            ([b'.', ..], Some(b',')) => (".", '.'),
            ([b' ', ..], _) => (" ", ' '),
            ([0xc2, 0xa0, ..], _) => ("\u{a0}", ' '),
            ([0xe2, 0x80, 0x89, ..], _) => ("\u{2009}", ' '),
            ([0xe2, 0x80, 0xaf, ..], _) => ("\u{202f}", ' '),
            ([b'\'', ..], _) => ("'", '\''),
            ([0xe2, 0x80, 0x99, ..], _) => ("\u{2019}", '\''),
            _ => return None,
        };
        self.thousands.is_none_or(|given| given == Some(class)).then_some(separator)
    }
}

pub(super) struct Number<'a> {
    /// The text, if Rust can parse it as it is.
    plain: Option<&'a str>,
    negative: bool,
    /// With its separators.
    whole: &'a [u8],
    /// Zero for 0.5.
    pub(super) whole_digits: usize,
    pub(super) fraction: &'a [u8],
    pub(super) exponent: Option<i16>,
    pub(super) separator: Option<&'static str>,
    /// A leading zero, or a plus before a whole number, marks a code or a phone number.
    pub(super) is_code: bool,
}

impl<'a> Number<'a> {
    pub(super) fn parse(text: &'a str, style: Style) -> Option<Number<'a>> {
        let (sign, body) = match text.as_bytes() {
            [sign @ (b'-' | b'+'), body @ ..] => (Some(*sign), body),
            [0xe2, 0x88, 0x92, body @ ..] => (Some(b'-'), body),
            body => (None, body),
        };
        let (first, mut rest) = leading_digits(body);
        let mut whole_digits = if first == b"0" { 0 } else { first.len() };
        let may_be_grouped = (1..=3).contains(&first.len()) && first[0] != b'0';
        let separator = style.separator(rest).filter(|_| may_be_grouped);
        while let Some(separator) = separator.map(str::as_bytes)
            && let Some(after) = rest.strip_prefix(separator)
        {
            let group;
            (group, rest) = leading_digits(after);
            // India's 12,34,567 is too like a list to be guessed.
            let is_indian = group.len() == 2 && style.thousands.is_some() && rest.starts_with(separator);
            whole_digits += Some(group.len()).filter(|&len| len == 3 || is_indian)?;
        }
        let whole = &body[..body.len() - rest.len()];
        let (fraction, rest) = match rest.split_first() {
            Some((&mark, rest)) if Some(mark) == style.mark => {
                Some(leading_digits(rest)).filter(|(fraction, _)| !fraction.is_empty())?
            }
            _ if whole.is_empty() => return None,
            _ => (&rest[..0], rest),
        };
        let exponent = match rest {
            [] => None,
            [b'e' | b'E', exponent @ ..] => Some(text[text.len() - exponent.len()..].parse().ok()?),
            _ => return None,
        };
        let is_plain = separator.is_none() && style.mark != Some(b',') && text.len() - body.len() < 2;
        Some(Number {
            plain: is_plain.then_some(text),
            negative: sign == Some(b'-'),
            whole,
            whole_digits,
            fraction,
            exponent,
            separator,
            is_code: matches!(first, [b'0', _, ..]) || sign == Some(b'+') && fraction.is_empty(),
        })
    }

    pub(super) fn is_integer(&self) -> bool {
        self.fraction.is_empty() && self.exponent.is_none()
    }

    /// The number times ten to the `scale`, if that is whole and fits.
    pub(super) fn unscaled(&self, scale: i8) -> Option<i128> {
        let shift = self.last_place() + i64::from(scale);
        let dropped = usize::try_from(-shift).unwrap_or(0);
        let mut digits = self.digits();
        let add = |value: i128, digit: u8| value.checked_mul(10)?.checked_add((digit - b'0').into());
        let kept = self.digits().count().saturating_sub(dropped);
        let value = digits.by_ref().take(kept).try_fold(0, add)?;
        if digits.any(|digit| digit != b'0') {
            return None;
        }
        let magnitude = value.checked_mul(10i128.checked_pow(shift.max(0) as u32)?)?;
        Some(if self.negative { -magnitude } else { magnitude })
    }

    /// As Rust parses floats.
    pub(super) fn spelling(&self) -> Cow<'a, str> {
        self.plain.map(Cow::Borrowed).unwrap_or_else(|| {
            let digits: String = self.digits().map(char::from).collect();
            format!("{}{digits}e{}", if self.negative { "-" } else { "" }, self.last_place()).into()
        })
    }

    /// Whether it is so short that any double keeps it.
    pub(super) fn is_short(&self) -> bool {
        self.whole_digits + self.fraction.len() <= f64::DIGITS as usize
            && self.exponent.is_none_or(|exponent| exponent.unsigned_abs() < 290)
    }

    /// The nearest double, if that prints as the same digits.
    pub(super) fn exact_double(&self) -> Option<f64> {
        let double = self.spelling().parse::<f64>().ok().filter(|double| double.is_finite())?;
        (self.is_short() || self.is_rounding_of(double) || self.is_printed_from(double)).then_some(double)
    }

    /// Programs print either the shortest digits that identify a float, or a fixed number of them.
    pub(super) fn is_printed_from(&self, float: impl std::fmt::LowerExp) -> bool {
        let digits = self.significant_digits();
        let same = |printed: String| {
            let style = Style { mark: Some(b'.'), thousands: Some(None) };
            Number::parse(&printed, style).is_some_and(|number| number.significant_digits() == digits)
        };
        same(format!("{float:e}")) || same(format!("{float:.*e}", digits.len().clamp(1, 800) - 1))
    }

    /// Proves the usual case of `is_printed_from` in integers, ten times as fast.
    fn is_rounding_of(&self, double: f64) -> bool {
        let check = || {
            let add = |value: u64, digit: u8| value.checked_mul(10)?.checked_add((digit - b'0').into());
            let (written, places) =
                (self.digits().try_fold(0, add)?, u32::try_from(-self.last_place()).ok()?);
            let bits = Some(double.abs()).filter(|double| double.is_normal())?.to_bits();
            let (mantissa, exponent) = (bits & ((1 << 52) - 1) | 1 << 52, (bits >> 52) as i64 - 1075);
            // Ten to the `places` is five to them, and a shift.
            let scaled = u128::from(mantissa).checked_mul(5u128.checked_pow(places)?)?;
            let halves = scaled.checked_shr(u32::try_from(-exponent - i64::from(places) - 1).ok()?)?;
            Some(halves.div_ceil(2) == written.into())
        };
        check() == Some(true)
    }

    /// The power of ten that the last digit stands for.
    fn last_place(&self) -> i64 {
        i64::from(self.exponent.unwrap_or(0)) - self.fraction.len() as i64
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().filter(|byte| byte.is_ascii_digit()).chain(self.fraction).copied()
    }

    fn significant_digits(&self) -> Vec<u8> {
        let mut digits: Vec<u8> = self.digits().skip_while(|&digit| digit == b'0').collect();
        while digits.pop_if(|digit| *digit == b'0').is_some() {}
        digits
    }
}

/// NaN or an infinity.
pub(super) fn is_special_double(text: &str) -> bool {
    let word = text.strip_prefix(['-', '+']).unwrap_or(text);
    ["nan", "inf", "infinity"].iter().any(|special| word.eq_ignore_ascii_case(special))
}

#[inline]
pub(super) fn leading_digits(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

/// The unscaled value of the commonest spelling: perhaps a minus, digits, and unless `scale` is zero, `mark` and
/// just so many more digits. It may also give `None` for that spelling.
#[inline(always)]
pub(super) fn plain(bytes: &[u8], Range { start, end }: Range<usize>, mark: u8, scale: usize) -> Option<i64> {
    const POWERS: [u64; 19] = {
        let (mut powers, mut index) = ([1; 19], 1);
        while index < powers.len() {
            powers[index] = powers[index - 1] * 10;
            index += 1;
        }
        powers
    };
    let negative = *bytes.get(start)? == b'-';
    let start = start + usize::from(negative);
    let whole = end.checked_sub(start + scale + usize::from(scale > 0))?;
    if whole + scale > 19 || (whole > 1) & (*bytes.get(start)? == b'0') {
        return None;
    }
    let mut magnitude = digits(bytes, start, whole)?;
    if scale > 0 {
        let fraction = digits(bytes, end - scale, scale).filter(|_| bytes[start + whole] == mark)?;
        magnitude = magnitude * POWERS.get(scale)? + fraction;
    }
    i64::try_from(magnitude).ok().map(|magnitude| if negative { -magnitude } else { magnitude })
}

/// At most 19.
#[inline(always)]
fn digits(bytes: &[u8], start: usize, len: usize) -> Option<u64> {
    let first = len.checked_sub(1)? % 8 + 1;
    let (mut value, mut done) = (up_to_eight_digits(bytes, start, first)?, first);
    while done < len {
        value = value * 100_000_000 + up_to_eight_digits(bytes, start + done, 8)?;
        done += 8;
    }
    Some(value)
}

/// All in one word, since a loop would be mispredicted whenever the length changes.
#[inline(always)]
fn up_to_eight_digits(bytes: &[u8], start: usize, len: usize) -> Option<u64> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let word = (u64::from_le_bytes(*bytes.get(start..)?.first_chunk()?) ^ (EACH * 0x30)) << (64 - 8 * len);
    if (word.wrapping_add(EACH * 0x76) | word) & (EACH * 0x80) != 0 {
        return None;
    }
    let pairs = (word * 10 + (word >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000) + (fours >> 32)) & 0xffff_ffff)
}
