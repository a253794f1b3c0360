//! Cutting one record of COPY's text, CSV or binary format into fields.
//!
//! Each function returns the length of the record, or `None` if the input ends within it.

use std::ops::Range;

use basalt_engine::sqlstate;
use bytes::Buf;

use super::options::Options;
use crate::protocol::fault::{Fault, Result};

/// The fields of some records, one after another, without their quotes and escapes.
#[derive(Default)]
pub(super) struct Fields {
    pub bytes: Vec<u8>,
    /// `None` is NULL.
    pub cells: Vec<Option<Range<usize>>>,
}

impl Fields {
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        self.cells[index].clone().map(|range| &self.bytes[range])
    }
}

pub(super) fn bad(message: impl Into<String>) -> Fault {
    Fault::new(sqlstate::BAD_COPY_DATA, message)
}

/// The length of the line break that `rest` starts with.
fn line_break(rest: &[u8]) -> Result<Option<usize>> {
    match rest {
        [b'\n', ..] => Ok(Some(1)),
        [b'\r', b'\n', ..] => Ok(Some(2)),
        [_] => Ok(None),
        _ => Err(bad(r"there is a carriage return in the data: write it as \r, or in CSV within quotes")),
    }
}

pub(super) fn text(input: &[u8], options: &Options, fields: &mut Fields) -> Result<Option<usize>> {
    let (mut start, mut at) = (0, 0);
    while let Some(&byte) = input.get(at) {
        if byte == options.delimiter || byte == b'\n' || byte == b'\r' {
            let (written, first) = (&input[start..at], fields.bytes.len());
            unescape(written, &mut fields.bytes);
            fields.cells.push((written != options.null.as_bytes()).then_some(first..fields.bytes.len()));
            if byte != options.delimiter {
                return Ok(line_break(&input[at..])?.map(|length| at + length));
            }
            start = at + 1;
        }
        at += if byte == b'\\' { 2 } else { 1 };
    }
    Ok(None)
}

/// Appends `text` with its backslashes read, as they are in a literal such as `E'\t'` too.
pub(in crate::protocol) fn unescape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|&byte| byte == b'\\').filter(|at| at + 1 < text.len()) {
        out.extend_from_slice(&text[..at]);
        let rest = &text[at + 1..];
        let number = |digits: &[u8], most: usize, radix: u32| {
            let digits = digits.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
            let (number, count) =
                digits.fold((0, 0), |(number, count), digit| (number * radix + digit, count + 1));
            (number as u8, count)
        };
        let (byte, length) = match rest {
            [b'0'..=b'7', ..] => number(rest, 3, 8),
            [b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (byte, count) = number(&rest[1..], 2, 16);
                (byte, count + 1)
            }
            _ => (
                b"btnvfr"
                    .iter()
                    .zip(8..)
                    .find(|letter| *letter.0 == rest[0])
                    .map_or(rest[0], |letter| letter.1),
                1,
            ),
        };
        out.push(byte);
        text = &rest[length..];
    }
    out.extend_from_slice(text);
}

/// `is_null` takes the number of a field that is the text for NULL, and whether it has quotes.
pub(super) fn csv(
    input: &[u8],
    options: &Options,
    is_null: impl Fn(usize, bool) -> bool,
    fields: &mut Fields,
) -> Result<Option<usize>> {
    let Options { delimiter, quote, escape, .. } = *options;
    let (mut first, mut column, mut at) = (fields.bytes.len(), 0, 0);
    let (mut is_inside, mut has_quotes) = (false, false);
    while let Some(&byte) = input.get(at) {
        at += 1;
        match input.get(at) {
            Some(&next) if is_inside && byte == escape && (next == quote || next == escape) => {
                fields.bytes.push(next);
                at += 1;
            }
            _ if byte == quote => (is_inside, has_quotes) = (!is_inside, true),
            _ if !is_inside && (byte == delimiter || byte == b'\n' || byte == b'\r') => {
                let is_null =
                    fields.bytes[first..] == *options.null.as_bytes() && is_null(column, has_quotes);
                fields.cells.push((!is_null).then_some(first..fields.bytes.len()));
                if byte != delimiter {
                    return Ok(line_break(&input[at - 1..])?.map(|length| at - 1 + length));
                }
                (first, column, has_quotes) = (fields.bytes.len(), column + 1, false);
            }
            _ => fields.bytes.push(byte),
        }
    }
    Ok(None)
}

pub(super) fn binary(input: &[u8], fields: &mut Fields) -> Result<Option<usize>> {
    let mut rest = input;
    let Ok(count) = rest.try_get_u16() else { return Ok(None) };
    for _ in 0..count {
        let cell = match rest.try_get_i32() {
            Ok(-1) => None,
            Ok(..-1) => return Err(bad("a field has an impossible length")),
            Ok(length) if let Some(bytes) = rest.split_off(..length as usize) => {
                fields.bytes.extend_from_slice(bytes);
                Some(fields.bytes.len() - bytes.len()..fields.bytes.len())
            }
            _ => return Ok(None),
        };
        fields.cells.push(cell);
    }
    Ok(Some(input.len() - rest.len()))
}
