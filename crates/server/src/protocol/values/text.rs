//! Writing values as PostgreSQL does with its default settings and the zone UTC, without allocating.

use std::{fmt::LowerExp, io::Write as _};

use basalt_engine::{
    arrow::{
        array::{Array, ArrayRef, AsArray},
        datatypes::{
            DataType, Date32Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int16Type,
            Int32Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
        },
    },
    civil,
};

use super::{DAY_MICROS, Write, each, each_interval, each_list};
use crate::protocol::fault::{Fault, Result};

pub(super) fn writer(array: &ArrayRef) -> Result<Write> {
    use DataType::*;
    Ok(match *array.data_type() {
        Boolean => {
            let truths = array.as_boolean().values().clone();
            Box::new(move |row, out| out.push(if truths.value(row) { b't' } else { b'f' }))
        }
        Int16 => each::<Int16Type>(array, integer),
        Int32 => each::<Int32Type>(array, integer),
        Int64 => each::<Int64Type>(array, integer),
        Float32 => {
            each::<Float32Type>(array, |value, out| float(value, (1e-4..1e6).contains(&value.abs()), out))
        }
        Float64 => {
            each::<Float64Type>(array, |value, out| float(value, (1e-4..1e15).contains(&value.abs()), out))
        }
        Decimal128(_, scale) => each::<Decimal128Type>(array, move |value, out| {
            let start = out.len();
            match i64::try_from(value) {
                Ok(small) => integer(small, out),
                Err(_) => integer(value, out),
            }
            place_point(out, start, scale);
        }),
        Decimal256(_, scale) => each::<Decimal256Type>(array, move |value, out| {
            let start = out.len();
            _ = write!(out, "{value}");
            place_point(out, start, scale);
        }),
        Date32 => each::<Date32Type>(array, |day, out| date(day.into(), out, |_| {})),
        Time64(_) => each::<Time64MicrosecondType>(array, |micros, out| clock(micros.unsigned_abs(), out)),
        Timestamp(_, ref zone) => {
            let zone = if zone.is_some() { "+00" } else { "" };
            each::<TimestampMicrosecondType>(array, move |micros, out| {
                date(micros.div_euclid(DAY_MICROS), out, |out| {
                    out.push(b' ');
                    clock(micros.rem_euclid(DAY_MICROS).unsigned_abs(), out);
                    out.extend(zone.bytes());
                })
            })
        }
        Duration(_) | Interval(_) => each_interval(array, interval),
        BinaryView => {
            let values = array.as_binary_view().clone();
            Box::new(move |row, out| {
                out.extend(br"\x");
                hex(values.value(row), out);
            })
        }
        FixedSizeBinary(_) => {
            let uuids = array.as_fixed_size_binary().clone();
            Box::new(move |row, out| {
                let start = out.len();
                hex(uuids.value(row), out);
                [20, 16, 12, 8].into_iter().for_each(|at| out.insert(start + at, b'-'));
            })
        }
        ref vector if basalt_engine::postgres::counts_from_zero(vector) => {
            each_list(array, false, |elements, rows, out| {
                for row in rows.clone() {
                    out.extend((row > rows.start).then_some(b' '));
                    elements.write(row, out);
                }
            })?
        }
        List(_) => each_list(array, false, |elements, rows, out| {
            out.push(b'{');
            for row in rows.clone() {
                out.extend((row > rows.start).then_some(b','));
                if elements.is_null(row) {
                    out.extend(b"NULL")
                } else {
                    element(out, |out| elements.write(row, out))
                }
            }
            out.push(b'}');
        })?,
        ref other => return Err(Fault::unsupported(format!("sending a value of type {other}"))),
    })
}

fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn padded(value: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

/// The fewest digits that read back as the same number, with an exponent unless it `is_plain`.
fn float<T: ryu::Float + LowerExp + Into<f64>>(value: T, is_plain: bool, out: &mut Vec<u8>) {
    let (wide, start) = (value.into(), out.len());
    if is_plain || wide == 0.0 {
        let mut buffer = ryu::Buffer::new();
        let text = buffer.format_finite(value);
        out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
    } else if wide.is_nan() {
        out.extend(b"NaN");
    } else if wide.is_infinite() {
        out.extend_from_slice(if wide < 0.0 { b"-Infinity" } else { b"Infinity" });
    } else {
        _ = write!(out, "{value:e}");
        // The exponent has a sign and at least two digits.
        let sign = start + out[start..].iter().position(|&byte| byte == b'e').unwrap_or(0) + 1;
        if out[sign] != b'-' {
            out.insert(sign, b'+');
        }
        if out.len() == sign + 2 {
            out.insert(sign + 1, b'0');
        }
    }
}

/// Divides the integer from `start` on by ten to the power of `scale`.
fn place_point(out: &mut Vec<u8>, start: usize, scale: i8) {
    let (start, places) = (start + usize::from(out[start] == b'-'), usize::from(scale.unsigned_abs()));
    if scale > 0 {
        while out.len() - start <= places {
            out.insert(start, b'0');
        }
        out.insert(out.len() - places, b'.');
    } else if out[start] != b'0' {
        out.resize(out.len() + places, b'0');
    }
}

/// `time` comes before the era.
fn date(day: i64, out: &mut Vec<u8>, time: impl FnOnce(&mut Vec<u8>)) {
    let (year, month, day) = civil(day);
    padded(if year > 0 { year } else { 1 - year }.unsigned_abs(), 4, out);
    for part in [month, day] {
        out.extend([b'-', b'0' + part as u8 / 10, b'0' + part as u8 % 10]);
    }
    time(out);
    if year <= 0 {
        out.extend(b" BC");
    }
}

fn clock(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.extend([b':', b'0' + part as u8 / 10, b'0' + part as u8 % 10]);
    }
    if fraction > 0 {
        out.push(b'.');
        padded(fraction, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn interval(months: i32, days: i32, micros: i64, out: &mut Vec<u8>) {
    // What comes before a part that is positive, and before one that is negative.
    let (mut plus, mut minus) = ("", "-");
    for (count, unit) in [(months / 12, " year"), (months % 12, " mon"), (days, " day")] {
        if count != 0 {
            out.extend(if count > 0 { plus } else { minus }.bytes());
            integer(count.unsigned_abs(), out);
            out.extend(unit.bytes().chain((count != 1).then_some(b's')));
            (plus, minus) = (if count < 0 { " +" } else { " " }, " -");
        }
    }
    if micros != 0 || plus.is_empty() {
        out.extend(if micros >= 0 { plus } else { minus }.bytes());
        clock(micros.unsigned_abs(), out);
    }
}

fn hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |half: u8| b"0123456789abcdef"[usize::from(half)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
}

fn element(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    write(out);
    let text = &out[start..];
    let is_special = |byte: &u8| matches!(byte, b'"' | b'\\' | b'{' | b'}' | b',' | b' ' | b'\t'..=b'\r');
    if text.is_empty() || text.eq_ignore_ascii_case(b"null") || text.iter().any(is_special) {
        quote(out, start, b'"', b'\\');
    }
}

/// Puts the text from `start` on in quotes.
pub(in crate::protocol) fn quote(out: &mut Vec<u8>, start: usize, quote: u8, mark: u8) {
    escape(out, start, |byte| (byte == quote || byte == mark).then_some([mark, byte]));
    out.insert(start, quote);
    out.push(quote);
}

/// From `start` on, replaces each byte for which `escaped` has a pair.
pub(in crate::protocol) fn escape(out: &mut Vec<u8>, start: usize, escaped: impl Fn(u8) -> Option<[u8; 2]>) {
    let mut from = out.len();
    let mut to = from + out[start..].iter().filter(|&&byte| escaped(byte).is_some()).count();
    out.resize(to, 0);
    while to > from {
        from -= 1;
        let byte = [out[from]];
        let pair = escaped(byte[0]);
        let written = pair.as_ref().map_or(&byte[..], |pair| pair);
        to -= written.len();
        out[to..to + written.len()].copy_from_slice(written);
    }
}
