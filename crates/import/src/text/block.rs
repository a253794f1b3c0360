//! Rows split into cells of text: what every text format becomes, before any type is known.

use std::ops::Range;
use std::sync::Arc;

use super::input::Input;
use crate::Error;

/// Bounds the memory and time that an unclosed quote or bracket costs.
pub(super) const MAX_ROW_BYTES: u64 = 64 << 20;
pub(super) const MAX_COLUMNS: usize = 10_000;
/// What is read beyond a bound, in the hope that it completes the last row.
const SLACK_BYTES: u64 = 2048;

pub(super) const INVALID_TEXT: &str = "the text is not valid UTF-8: mend it, or set the option encoding";

/// How a value was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// Left out, or JSON's `null`.
    Missing,
    Bare,
    Quoted,
    /// A JSON string, which unlike a quoted field is not a number however it looks.
    String,
    /// A JSON array or object.
    Nested,
    /// A given spelling of NULL in quotes, which keep it as a value in a column of text.
    QuotedNull,
}

/// A place in a block's text. Eight bytes, so that a block's cells stay in the cache.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Cell {
    start: u32,
    len_and_kind: u32,
}

impl Cell {
    pub(super) const MISSING: Cell = Cell { start: 0, len_and_kind: 0 };

    #[inline]
    pub(super) fn new(range: Range<usize>, kind: Kind) -> Cell {
        Cell {
            start: range.start as u32,
            len_and_kind: ((range.end - range.start) as u32) << 3 | kind as u32,
        }
    }

    #[inline]
    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + (self.len_and_kind >> 3) as usize
    }

    #[inline]
    pub(super) fn kind(self) -> Kind {
        match self.len_and_kind & 7 {
            0 => Kind::Missing,
            1 => Kind::Bare,
            2 => Kind::Quoted,
            3 => Kind::String,
            4 => Kind::Nested,
            _ => Kind::QuotedNull,
        }
    }

    /// Empty, and not even quoted.
    #[inline]
    pub(super) fn is_blank(self) -> bool {
        self.len_and_kind <= Kind::Bare as u32
    }

    #[inline]
    pub(super) fn is_null_unless_text(self) -> bool {
        (self.len_and_kind <= Kind::Quoted as u32) | (self.len_and_kind & 7 == Kind::QuotedNull as u32)
    }
}

/// A row that cannot be loaded.
pub(super) struct Fault {
    pub(super) row: Range<u64>,
    /// The place to blame.
    pub(super) at: u64,
    pub(super) problem: String,
}

#[derive(Default)]
pub(super) struct Block {
    pub(super) text: String,
    pub(super) names: Arc<[String]>,
    /// Row after row, each with a cell for every name.
    pub(super) cells: Vec<Cell>,
    /// Where each row is in the file.
    pub(super) rows: Vec<Range<u64>>,
    /// Where the next block starts.
    pub(super) end: u64,
    /// The rows left out for being bad, if they are tolerated.
    pub(super) faults: Vec<Fault>,
    /// The rows left out for having only separators.
    pub(super) empty_rows: u64,
}

impl Block {
    pub(super) fn column(&self, index: usize) -> Values<'_> {
        let cells = self.cells.get(index..).unwrap_or_default();
        Values { text: &self.text, cells, stride: self.names.len(), len: self.rows.len() }
    }

    /// Makes these the only spellings of NULL.
    pub(super) fn apply_nulls(&mut self, nulls: &[String]) {
        for cell in &mut self.cells {
            let is_null = nulls.iter().any(|null| *null == self.text[cell.range()]);
            *cell = match (cell.kind(), is_null) {
                (Kind::Bare | Kind::String, true) => Cell::MISSING,
                (Kind::Quoted, true) => Cell::new(cell.range(), Kind::QuotedNull),
                (Kind::Bare, false) => Cell::new(cell.range(), Kind::Quoted),
                _ => *cell,
            };
        }
    }

    /// Sets a bad row aside if such rows are `tolerated`, and fails otherwise.
    pub(super) fn reject(&mut self, fault: Fault, tolerated: bool) -> Result<(), Failure> {
        if !tolerated {
            return Err(Failure::At(fault.at, fault.problem));
        }
        self.faults.push(fault);
        Ok(())
    }
}

/// One column of a block.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    pub(super) text: &'a str,
    cells: &'a [Cell],
    stride: usize,
    pub(super) len: usize,
}

impl<'a> Values<'a> {
    pub(super) fn missing(len: usize) -> Values<'static> {
        Values { text: "", cells: &[Cell::MISSING], stride: 0, len }
    }

    #[inline]
    pub(super) fn cell(&self, row: usize) -> Cell {
        self.cells[row * self.stride]
    }

    #[inline]
    pub(super) fn get(&self, row: usize) -> (&'a str, Kind) {
        let cell = self.cell(row);
        (&self.text[cell.range()], cell.kind())
    }

    pub(super) fn iter(self) -> impl ExactSizeIterator<Item = (&'a str, Kind)> {
        (0..self.len).map(move |row| self.get(row))
    }
}

/// An error whose line has not been counted, since it may only come of reading from a wrong place.
pub(super) enum Failure {
    At(u64, String),
    Other(Error),
}

impl Failure {
    pub(super) fn locate(self, input: &Input) -> Error {
        match self {
            Failure::At(offset, problem) => input.error_at(offset, problem),
            Failure::Other(error) => error,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Other(error)
    }
}

/// Some of a file's text, from the start of a row.
pub(super) struct Window {
    /// With `?` for each byte that is not UTF-8.
    pub(super) text: String,
    /// Where those are, in order.
    invalid: Vec<usize>,
    pub(super) start: u64,
    /// Whether no row follows it.
    pub(super) is_last: bool,
    /// Whether it is as long as a row may be.
    pub(super) is_longest: bool,
}

impl Window {
    /// At most `bytes` from the start of `rest`.
    pub(super) fn read(input: &Input, rest: Range<u64>, bytes: u64) -> crate::Result<Window> {
        let end = rest.end.min(rest.start + bytes.min(MAX_ROW_BYTES));
        let mut invalid = Vec::new();
        let text = String::from_utf8(input.read(rest.start..end)?).unwrap_or_else(|error| {
            let mut text = String::with_capacity(error.as_bytes().len());
            for chunk in error.as_bytes().utf8_chunks() {
                text.push_str(chunk.valid());
                for _ in chunk.invalid() {
                    invalid.push(text.len());
                    text.push('?');
                }
            }
            text
        });
        let (is_last, is_longest) = (end == rest.end, bytes >= MAX_ROW_BYTES);
        Ok(Window { text, invalid, start: rest.start, is_last, is_longest })
    }

    pub(super) fn first_invalid(&self, range: Range<usize>) -> Option<usize> {
        let index = self.invalid.partition_point(|&at| at < range.start);
        self.invalid.get(index).copied().filter(|&at| at < range.end)
    }

    pub(super) fn offsets(&self, range: Range<usize>) -> Range<u64> {
        self.start + range.start as u64..self.start + range.end as u64
    }

    pub(super) fn fault(&self, row: Range<usize>, at: usize, problem: impl Into<String>) -> Fault {
        Fault { row: self.offsets(row), at: self.start + at as u64, problem: problem.into() }
    }
}

/// One file in some format.
pub(super) trait Reader: Send + Sync {
    fn input(&self) -> &Input;

    /// From the first row to the end of the last.
    fn extent(&self) -> Range<u64>;

    /// Where the first row at or after `bound` seems to start. Only reading up to there can confirm it.
    fn likely_start(&self, bound: u64) -> Option<u64>;

    /// The whole rows that start in the first `bound` bytes of `window`, or only some of them.
    fn split(&self, window: Window, bound: usize) -> Result<Block, Failure>;

    /// At least one of the rows that start in `range`, which starts with a row.
    fn block(&self, range: Range<u64>) -> Result<Block, Failure> {
        let bound = range.end - range.start;
        let mut bytes = bound + SLACK_BYTES;
        loop {
            let window = Window::read(self.input(), range.start..self.extent().end, bytes)?;
            let block = self.split(window, bound as usize)?;
            if block.end > range.start {
                return Ok(block);
            } else if bytes >= MAX_ROW_BYTES {
                return Err(Failure::At(range.start, too_long()));
            }
            bytes *= 4;
        }
    }
}

pub(super) fn too_long() -> String {
    format!("the row is longer than the limit of {} MB", MAX_ROW_BYTES >> 20)
}

pub(super) fn too_wide() -> String {
    format!("there are more columns than the limit of {MAX_COLUMNS}")
}
