//! The binary form of a `numeric`, to and from its text: a header, and digits to the base 10,000.

use std::fmt::Write;

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;
const OTHERS: [(u16, &str); 3] = [(0xc000, "NaN"), (0xd000, "Infinity"), (0xf000, "-Infinity")];
/// For the 76 digits of the widest decimal, and the zeros of the most extreme scale.
const MOST_GROUPS: usize = 56;

/// Replaces the text of a number, from `start` to the end of `out`.
pub(super) fn to_binary(out: &mut Vec<u8>, start: usize) {
    let is_negative = out[start] == b'-';
    let text = &out[start + usize::from(is_negative)..];
    let whole = text.iter().position(|&byte| byte == b'.').unwrap_or(text.len());
    let scale = text.len().saturating_sub(whole + 1);
    let (mut groups, padding) = ([0u16; MOST_GROUPS], whole.next_multiple_of(4) - whole);
    for (place, digit) in (padding..).zip(text.iter().filter(|&&byte| byte != b'.')) {
        groups[place / 4] += u16::from(digit - b'0') * [1000, 100, 10, 1][place % 4];
    }
    let used = &groups[..(padding + whole + scale).div_ceil(4)];
    let end = used.iter().rposition(|&group| group != 0).map_or(0, |last| last + 1);
    let first = used.iter().position(|&group| group != 0).unwrap_or(0);
    let weight = if end == 0 { 0 } else { whole.div_ceil(4) as i16 - 1 - first as i16 };
    let header =
        [(end - first) as u16, weight as u16, if is_negative { NEGATIVE } else { POSITIVE }, scale as u16];
    out.truncate(start);
    header.iter().chain(&used[first..end]).for_each(|word| out.extend_from_slice(&word.to_be_bytes()));
}

pub(super) fn to_text(bytes: &[u8]) -> Option<String> {
    let (words, []) = bytes.as_chunks::<2>() else { return None };
    let words = Vec::from_iter(words.iter().map(|word| u16::from_be_bytes(*word)));
    let (&[count, weight, sign, scale], groups) = words.split_first_chunk()?;
    if let Some(other) = OTHERS.iter().find(|other| other.0 == sign) {
        return Some(other.1.into());
    }
    // Beyond this no type of ours has room, and a few bytes would make a long text.
    let (weight, scale) = (i32::from(weight as i16), i32::from(scale));
    let is_valid = groups.len() == usize::from(count)
        && groups.iter().all(|&group| group < 10_000)
        && [POSITIVE, NEGATIVE].contains(&sign)
        && weight < 100
        && scale <= 400;
    if !is_valid {
        return None;
    }
    let group = |power: i32| usize::try_from(weight - power).ok().and_then(|at| groups.get(at)).unwrap_or(&0);
    let mut text = format!("{}{}", if sign == NEGATIVE { "-" } else { "" }, group(weight.max(0)));
    (0..weight).rev().try_for_each(|power| write!(text, "{:04}", group(power))).ok()?;
    if scale > 0 {
        text.push('.');
        let end = text.len() + scale as usize;
        (1..=(scale + 3) / 4).try_for_each(|power| write!(text, "{:04}", group(-power))).ok()?;
        text.truncate(end);
    }
    Some(text)
}

/// How many digits a number has before its point, and after it.
pub(super) fn digits(text: &str) -> Option<(i32, i32)> {
    let text = text.trim().trim_start_matches(['+', '-']);
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let length = |digits: &str| i16::try_from(digits.len()).ok().map(i32::from);
    let exponent = i32::from(exponent.parse::<i16>().ok()?);
    let counts = (length(whole.trim_start_matches('0'))? + exponent, length(fraction)? - exponent);
    let is_number = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    is_number.then_some((counts.0.max(0), counts.1.max(0)))
}
