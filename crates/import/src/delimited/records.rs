//! Splits text into records and fields.
//!
//! The `csv` crate never fails: it reads an unclosed quote as one field to the end of the file, and does not
//! tell `""` from nothing. Both would lose data here.

use std::borrow::Cow;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use crate::{Error, Result};

const READ_BYTES: usize = 1 << 17;
/// Bounds the memory and time that an unclosed quote costs.
const MAX_RECORD_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Commas between fields, RFC 4180 quoting, UTF-8. A quote inside an unquoted field is just a character.
    Csv,
    /// A `|` after each field, no quoting, UTF-8 or else Latin-1.
    Dat,
}

/// The start of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) offset: u64,
    pub(crate) line: u64,
}

impl Position {
    pub(crate) const START: Position = Position { offset: 0, line: 1 };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    None,
    Quoted,
    /// Quoted, with doubled quotes inside.
    Escaped,
}

/// A field within its record, without the enclosing quotes.
struct Span(Range<usize>, Quoting);

pub(crate) struct Record<'a> {
    text: Cow<'a, str>,
    spans: &'a [Span],
    pub(crate) line: u64,
}

impl Record<'_> {
    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    /// `None` if it is empty and unquoted.
    pub(crate) fn field(&self, index: usize) -> Option<Cow<'_, str>> {
        let Span(range, quoting) = &self.spans[index];
        let text = &self.text[range.clone()];
        match quoting {
            Quoting::None if text.is_empty() => None,
            Quoting::Escaped => Some(text.replace("\"\"", "\"").into()),
            _ => Some(text.into()),
        }
    }
}

/// The records of a file from some position on.
pub(crate) struct Records<'a> {
    path: &'a Path,
    file: File,
    dialect: Dialect,
    buffer: Vec<u8>,
    /// Where `position` is in `buffer`.
    consumed: usize,
    at_end: bool,
    position: Position,
    spans: Vec<Span>,
}

impl<'a> Records<'a> {
    pub(crate) fn open(path: &'a Path, dialect: Dialect, position: Position) -> Result<Records<'a>> {
        let mut file = File::open(path).map_err(Error::io(path))?;
        file.seek(SeekFrom::Start(position.offset)).map_err(Error::io(path))?;
        Ok(Records {
            path,
            file,
            dialect,
            buffer: Vec::new(),
            consumed: 0,
            at_end: false,
            position,
            spans: Vec::new(),
        })
    }

    /// That of the next record.
    pub(crate) fn position(&self) -> Position {
        self.position
    }

    /// Moves past the next line feed, whatever the quoting, or to the end of the file.
    pub(crate) fn skip_line(&mut self) -> Result<()> {
        loop {
            let rest = &self.buffer[self.consumed..];
            let line_feed = rest.iter().position(|&byte| byte == b'\n');
            self.advance(line_feed.map_or(rest.len(), |at| at + 1), 0);
            if line_feed.is_some() || self.at_end {
                return Ok(());
            }
            self.refill()?;
        }
    }

    pub(crate) fn next(&mut self) -> Result<Option<Record<'_>>> {
        let line = self.position.line;
        let (length, lines) = loop {
            let rest = &self.buffer[self.consumed..];
            if rest.is_empty() && self.at_end {
                return Ok(None);
            }
            match split(rest, self.at_end, self.dialect, &mut self.spans) {
                Ok(Some(extent)) => break extent,
                Ok(None) if rest.len() <= MAX_RECORD_BYTES => self.refill()?,
                Ok(None) => {
                    let problem = format!(
                        "the row is longer than {} MB: is a quote left open?",
                        MAX_RECORD_BYTES >> 20
                    );
                    return Err(Error::line(self.path, line, problem));
                }
                Err((at, problem)) => {
                    return Err(Error::line(self.path, line + line_feeds(&rest[..at]), problem));
                }
            }
        };
        self.advance(length, lines);
        let bytes = &self.buffer[self.consumed - length..self.consumed];
        let text = match (std::str::from_utf8(bytes), self.dialect) {
            (Ok(text), _) => text.into(),
            (Err(error), Dialect::Csv) => {
                let line = line + line_feeds(&bytes[..error.valid_up_to()]);
                return Err(Error::line(
                    self.path,
                    line,
                    "the text is not valid UTF-8: save the file as UTF-8",
                ));
            }
            (Err(_), Dialect::Dat) => {
                let text: String = bytes.iter().map(|&latin1| char::from(latin1)).collect();
                split(text.as_bytes(), true, self.dialect, &mut self.spans)
                    .expect("only letters have changed");
                text.into()
            }
        };
        Ok(Some(Record { text, spans: &self.spans, line }))
    }

    fn advance(&mut self, bytes: usize, lines: u64) {
        self.consumed += bytes;
        self.position.offset += bytes as u64;
        self.position.line += lines;
    }

    /// At least doubles what is left, so that splitting a long record again and again takes linear time.
    fn refill(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        let wanted = READ_BYTES.max(self.buffer.len());
        self.buffer.reserve(wanted);
        let read =
            (&self.file).take(wanted as u64).read_to_end(&mut self.buffer).map_err(Error::io(self.path))?;
        self.at_end = read < wanted;
        Ok(())
    }
}

/// A problem, and its offset in the record.
type Fault = (usize, &'static str);

/// Finds the fields of the record that `bytes` starts with. Returns its length in bytes and lines, or `None`
/// if that depends on what follows `bytes`.
fn split(
    bytes: &[u8],
    at_end: bool,
    dialect: Dialect,
    spans: &mut Vec<Span>,
) -> std::result::Result<Option<(usize, u64)>, Fault> {
    let separator = if dialect == Dialect::Csv { b',' } else { b'|' };
    let (mut at, mut lines) = (0, 1);
    spans.clear();
    loop {
        if dialect == Dialect::Csv && bytes.get(at) == Some(&b'"') {
            let Some(span) = quoted_span(bytes, at + 1) else {
                return if at_end { Err((at, "a quote opens here and is never closed")) } else { Ok(None) };
            };
            lines += line_feeds(&bytes[span.0.clone()]);
            at = span.0.end + 1;
            spans.push(span);
        } else {
            let length =
                bytes[at..].iter().position(|&byte| byte == separator || byte == b'\n' || byte == b'\r');
            let end = length.map_or(bytes.len(), |length| at + length);
            spans.push(Span(at..end, Quoting::None));
            at = end;
        }
        match bytes[at..] {
            [byte, ..] if byte == separator => at += 1,
            [b'\n', ..] => return Ok(Some((at + 1, lines))),
            [b'\r', b'\n', ..] => return Ok(Some((at + 2, lines))),
            [] | [b'\r'] => return Ok(at_end.then_some((bytes.len(), lines))),
            [b'\r', ..] => return Err((at, "a carriage return has no line feed after it")),
            _ => {
                let opening = spans[spans.len() - 1].0.start;
                return Err((
                    opening,
                    "a quoted field goes on after its closing quote: close it, or double the quotes inside it",
                ));
            }
        }
    }
}

/// The field from `start` up to its closing quote.
fn quoted_span(bytes: &[u8], start: usize) -> Option<Span> {
    let (mut at, mut quoting) = (start, Quoting::Quoted);
    loop {
        at += bytes[at..].iter().position(|&byte| byte == b'"')?;
        if bytes.get(at + 1) != Some(&b'"') {
            return Some(Span(start..at, quoting));
        }
        (at, quoting) = (at + 2, Quoting::Escaped);
    }
}

fn line_feeds(bytes: &[u8]) -> u64 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u64
}
