//! Delimited text: CSV and its kin, TPC-DS `.dat` files, and sheets that have been written out as CSV.

mod head;
mod layout;
mod sniff;
mod split;

use std::ops::Range;
use std::sync::Arc;

pub(super) use self::layout::{Expected, open, open_dat};
use self::split::{Dialect, Split, Splitter};
use super::block::{Block, Cell, Failure, Fault, INVALID_TEXT, Kind, Reader, Window, too_long};
use super::input::{Input, next_line};

/// How many lines may be tried as the first row after some place, and how many rows must then be well formed.
const TRIAL_LINES: usize = 64;
const TRIAL_ROWS: usize = 4;

/// Whether a delimiter follows the last field.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Trailing {
    Never,
    Allowed,
    Required,
}

pub(super) struct Csv {
    input: Input,
    extent: Range<u64>,
    dialect: Dialect,
    trailing: Trailing,
    comment: Option<u8>,
    pads_rows: bool,
    keeps_empty_rows: bool,
    tolerates_faults: bool,
    /// None if the file is empty.
    pub(super) names: Arc<[String]>,
    pub(super) has_header: bool,
}

/// What a row that splits well turns out to be.
enum Shape {
    Row,
    BlankLine,
    OnlySeparators,
    Wrong(String),
}

impl Csv {
    pub(super) fn delimiter(&self) -> u8 {
        self.dialect.delimiter
    }

    /// `cells` are the first of the row's `fields`: one more than there are columns, at most.
    #[inline]
    fn shape(&self, text: &str, cells: &[Cell], fields: usize) -> Shape {
        let columns = self.names.len();
        let ends_blank = cells[cells.len() - 1].is_blank();
        if columns > 1
            && fields == 1
            && cells[0].kind() == Kind::Bare
            && text[cells[0].range()].trim().is_empty()
        {
            return Shape::BlankLine;
        }
        if ends_blank
            && fields > 1
            && !self.keeps_empty_rows
            && fields == cells.len()
            && cells.iter().all(|cell| cell.is_blank())
        {
            return Shape::OnlySeparators;
        }
        let fields = match self.trailing {
            Trailing::Required if fields == cells.len() && !ends_blank => {
                return Shape::Wrong(format!("the row does not end with {}", char::from(self.delimiter())));
            }
            Trailing::Required => fields - 1,
            Trailing::Allowed if fields == columns + 1 && ends_blank => columns,
            _ => fields,
        };
        if fields == columns || fields < columns && self.pads_rows {
            return Shape::Row;
        }
        let hint = match self.trailing {
            Trailing::Required => "",
            _ if fields < columns => "; see the options null_padding, skip_footer and rejects",
            _ => "; see the options delimiter, quote, skip and rejects",
        };
        let plural = if fields == 1 { "" } else { "s" };
        Shape::Wrong(format!("the row has {fields} field{plural} instead of {columns}{hint}"))
    }

    /// A row whose quotes are wrong ends with the line of the bad field, since its quotes cannot be believed.
    /// `None` if more text is needed to tell.
    fn misquoted(&self, window: &Window, start: usize, split: Split) -> Option<Fault> {
        let (at, problem) = match split {
            Split::Unclosed(at) if window.is_last => {
                (at, "a quote opens here and is never closed".to_owned())
            }
            Split::Unclosed(at) if window.is_longest && start == 0 => {
                (at, format!("{}: is the quote here never closed?", too_long()))
            }
            Split::Stray(at) => (
                at,
                "a quoted field goes on after its closing quote: close it, double the quotes inside it, or \
                 set the option escape or quote"
                    .to_owned(),
            ),
            _ => return None,
        };
        let end = next_line(window.text.as_bytes(), at).or(window.is_last.then_some(window.text.len()))?;
        Some(window.fault(start..end, at, problem))
    }

    /// Whether a few well-formed rows start at `at`.
    fn rows_start_at(&self, window: &Window, mut at: usize) -> bool {
        let mut splitter = Splitter::new(window.text.as_bytes(), window.is_last, self.dialect);
        splitter.seek(at);
        let mut cells = Vec::new();
        for rows in 0..TRIAL_ROWS {
            cells.clear();
            match splitter.row(at, &mut cells, self.names.len() + 1) {
                Split::Row { fields, .. }
                    if matches!(self.shape(&window.text, &cells, fields), Shape::Wrong(_)) =>
                {
                    return false;
                }
                Split::Row { end, .. } => at = end,
                Split::Incomplete => return rows > 0,
                Split::Unclosed(_) | Split::Stray(_) => return false,
            }
        }
        true
    }

    /// Points the quoted cells at their values, which go after the text.
    fn unescape(&self, text: &str, cells: &mut [Cell], values: &mut String) {
        for cell in cells.iter_mut().filter(|cell| cell.kind() == Kind::Quoted) {
            let start = text.len() + values.len();
            values.push_str(&self.dialect.unescape(&text[cell.range()]));
            *cell = Cell::new(start..text.len() + values.len(), Kind::Quoted);
        }
    }
}

impl Reader for Csv {
    fn input(&self) -> &Input {
        &self.input
    }

    fn extent(&self) -> Range<u64> {
        self.extent.clone()
    }

    fn likely_start(&self, bound: u64) -> Option<u64> {
        [1 << 12, 1 << 17].into_iter().find_map(|bytes| {
            let window = Window::read(&self.input, bound - 1..self.extent.end, bytes).ok()?;
            let lines = std::iter::successors(Some(0), |&at| next_line(window.text.as_bytes(), at));
            let found = lines.skip(1).take(TRIAL_LINES).find(|&at| self.rows_start_at(&window, at))?;
            Some(window.start + found as u64)
        })
    }

    fn split(&self, window: Window, bound: usize) -> Result<Block, Failure> {
        let (bytes, columns) = (window.text.as_bytes(), self.names.len());
        let cells = Vec::with_capacity(bound / 4);
        let mut block = Block { names: self.names.clone(), cells, ..Block::default() };
        let mut splitter = Splitter::new(bytes, window.is_last, self.dialect);
        let (mut at, mut values) = (0, String::new());
        while at < bound.min(bytes.len()) {
            if Some(bytes[at]) == self.comment {
                let Some(end) = next_line(bytes, at).or(window.is_last.then_some(bytes.len())) else { break };
                at = end;
                splitter.seek(at);
                continue;
            }
            let first = block.cells.len();
            let split = splitter.row(at, &mut block.cells, columns + 1);
            let Split::Row { end, fields, has_escapes } = split else {
                block.cells.truncate(first);
                let Some(fault) = self.misquoted(&window, at, split) else { break };
                at = (fault.row.end - window.start) as usize;
                block.reject(fault, self.tolerates_faults)?;
                splitter.seek(at);
                continue;
            };
            match (self.shape(&window.text, &block.cells[first..], fields), window.first_invalid(at..end)) {
                (Shape::Row, None) => {
                    block.cells.resize(first + columns, Cell::MISSING);
                    if has_escapes {
                        self.unescape(&window.text, &mut block.cells[first..], &mut values);
                    }
                    block.rows.push(window.offsets(at..end));
                }
                (_, Some(bad)) => {
                    block.reject(window.fault(at..end, bad, INVALID_TEXT), self.tolerates_faults)?
                }
                (Shape::Wrong(problem), _) => {
                    block.reject(window.fault(at..end, at, problem), self.tolerates_faults)?
                }
                (Shape::OnlySeparators, _) => block.empty_rows += 1,
                (Shape::BlankLine, _) => {}
            }
            block.cells.truncate(block.rows.len() * columns);
            at = end;
        }
        block.end = window.start + at as u64;
        block.text = window.text + &values;
        Ok(block)
    }
}
