//! Splits delimited text into rows and fields.
//!
//! The `csv-core` crate never fails: it reads an unclosed quote as one field to the end of the file, and does
//! not tell `""` from nothing. Both would lose data here. It also looks at every byte and copies it, where this
//! visits only the bytes that can end a field.

use std::borrow::Cow;

use crate::text::block::{Cell, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    /// It encloses a field, and inside an unquoted one is just a character.
    pub(super) quote: Option<u8>,
    /// Within quotes it may precede a quote or itself. A doubled quote is always understood.
    pub(super) escape: Option<u8>,
    /// Whether spaces after a delimiter belong to it.
    pub(super) skip_spaces: bool,
}

impl Dialect {
    /// The value of a quoted field.
    pub(super) fn unescape<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let (quote, escape) = (self.quote.map(char::from), self.escape.map(char::from));
        let is_special = |character: char| Some(character) == quote || Some(character) == escape;
        if !text.contains(is_special) {
            return text.into();
        }
        let (mut value, mut characters) = (String::with_capacity(text.len()), text.chars().peekable());
        while let Some(character) = characters.next() {
            let escaped = characters.next_if(|&next| is_special(character) && is_special(next));
            value.push(escaped.unwrap_or(character));
        }
        value.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Split {
    Row {
        end: usize,
        fields: usize,
        has_escapes: bool,
    },
    /// The text ends before the row is known to.
    Incomplete,
    /// The text ends within the field that opens at this quote.
    Unclosed(usize),
    /// The field that opens at this quote goes on after its closing quote.
    Stray(usize),
}

/// Walks from one delimiter, quote, escape or line break to the next, finding them 64 bytes at a time.
pub(super) struct Splitter<'a> {
    bytes: &'a [u8],
    is_last: bool,
    dialect: Dialect,
    /// `marks` has a bit for each byte from `base` on that is still to be visited.
    base: usize,
    marks: u64,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(bytes: &'a [u8], is_last: bool, dialect: Dialect) -> Splitter<'a> {
        let mut splitter = Splitter { bytes, is_last, dialect, base: 0, marks: 0 };
        splitter.seek(0);
        splitter
    }

    /// Needed before any row but the one after a [`Split::Row`].
    pub(super) fn seek(&mut self, at: usize) {
        (self.base, self.marks) = (at, marks_of(&self.bytes[at..], self.dialect));
    }

    /// Splits the row at `start`, and adds its first `limit` fields to `cells`.
    #[inline]
    pub(super) fn row(&mut self, start: usize, cells: &mut Vec<Cell>, limit: usize) -> Split {
        let (bytes, Dialect { delimiter, quote, skip_spaces, .. }) = (self.bytes, self.dialect);
        let (mut at, mut fields, mut has_escapes) = (start, 0, false);
        loop {
            let mut end = self.next_mark();
            let mut cell = Cell::new(at..end, Kind::Bare);
            let mut mark = bytes.get(end).copied();
            if mark != Some(delimiter) {
                let ends_field =
                    |mark: Option<u8>| mark.is_none_or(|m| matches!(m, b'\n' | b'\r') || m == delimiter);
                if end == at && mark.is_some() && mark == quote {
                    let Some(close) = self.closing_quote(&mut has_escapes) else {
                        return Split::Unclosed(at);
                    };
                    (cell, end) = (Cell::new(at + 1..close, Kind::Quoted), self.next_mark());
                    mark = bytes.get(end).copied();
                    if !ends_field(mark) || bytes[close + 1..end].iter().any(|&byte| byte != b' ') {
                        return Split::Stray(at);
                    }
                }
                while !ends_field(mark) {
                    end = self.next_mark();
                    (cell, mark) = (Cell::new(at..end, Kind::Bare), bytes.get(end).copied());
                }
            }
            if fields < limit {
                cells.push(cell);
            }
            fields += 1;
            if mark == Some(delimiter) {
                at = end + 1;
                while skip_spaces && bytes.get(at) == Some(&b' ') {
                    at += 1;
                }
                continue;
            }
            let end = match bytes[end..] {
                [] | [b'\r'] if !self.is_last => return Split::Incomplete,
                [] => end,
                [b'\r', b'\n', ..] => self.next_mark() + 1,
                _ => end + 1,
            };
            return Split::Row { end, fields, has_escapes };
        }
    }

    #[inline]
    fn closing_quote(&mut self, has_escapes: &mut bool) -> Option<usize> {
        let Dialect { quote, escape, .. } = self.dialect;
        loop {
            let at = self.next_mark();
            let (mark, next) = (Some(*self.bytes.get(at)?), self.bytes.get(at + 1).copied());
            if (mark == quote || mark == escape) && next == quote || mark == escape && next == escape {
                self.next_mark();
                *has_escapes = true;
            } else if mark == quote {
                return Some(at);
            }
        }
    }

    /// The length of the text if there is none.
    #[inline]
    fn next_mark(&mut self) -> usize {
        while self.marks == 0 {
            if self.base + 64 >= self.bytes.len() {
                return self.bytes.len();
            }
            self.seek(self.base + 64);
        }
        let at = self.base + self.marks.trailing_zeros() as usize;
        self.marks &= self.marks - 1;
        at
    }
}

/// A bit for each of the first 64 bytes that matters. Written so that the compiler uses vector instructions.
fn marks_of(bytes: &[u8], dialect: Dialect) -> u64 {
    let Some(bytes) = bytes.first_chunk::<64>() else {
        let mut padded = [0; 64];
        padded[..bytes.len()].copy_from_slice(bytes);
        return marks_of(&padded, dialect);
    };
    let (quote, escape) = (dialect.quote.unwrap_or(b'\n'), dialect.escape.unwrap_or(b'\n'));
    let mut flags = [0u8; 64];
    for (flag, &byte) in flags.iter_mut().zip(bytes) {
        let is_break = (byte == b'\n') | (byte == b'\r');
        *flag = u8::from(is_break | (byte == dialect.delimiter) | (byte == quote) | (byte == escape));
    }
    // The multiplication gathers the low bits of eight bytes in the top byte.
    let gather = |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags
        .as_chunks::<8>()
        .0
        .iter()
        .enumerate()
        .fold(0, |marks, (index, word)| marks | gather(word) << (index * 8))
}
