//! JSON: an array of objects, or objects one after another. Each is a row, and its keys are the columns.
//!
//! serde_json checks the syntax and finds the values, whose text is then typed like any other, so that no
//! number passes through a double. A nested column is split again, one level at a time.

mod syntax;
mod table;

use std::ops::Range;

use self::syntax::{Broken, object, offset_in, skip_space};
use self::table::Table;
pub(super) use self::table::{MAX_MEMBERS, entries, items, members};
use super::block::{Block, Failure, INVALID_TEXT, MAX_COLUMNS, Reader, Window};
use super::input::{Input, next_line};
use crate::{Options, Result};

const HEAD_BYTES: u64 = 1 << 20;

pub(super) struct Json {
    input: Input,
    extent: Range<u64>,
    is_array: bool,
    /// Whether each row has a line to itself, so that reading can go on after a broken one.
    is_lines: bool,
    /// What stands around the start of the second row, and probably of the others; and where in it that is.
    landmark: (Vec<u8>, usize),
    tolerates_faults: bool,
}

impl Json {
    pub(super) fn open(input: Input, options: &Options) -> Result<Json> {
        let head = Window::read(&input, input.start()?..input.len, HEAD_BYTES)?;
        let text = &head.text;
        let opening = skip_space(text, 0);
        let is_array = text[opening..].starts_with('[');
        let mut first = if is_array { skip_space(text, opening + 1) } else { opening };
        if is_array && head.is_last && text[first..].trim_end() == "]" {
            first = text.len();
        } else if is_array && head.is_last && first == text.len() {
            return Err(input.error_at(head.start, "the array is never closed"));
        }
        let mut lines = text[first..].lines().map(str::trim_end).filter(|line| !line.is_empty());
        let mut json = Json {
            extent: head.start + first as u64..input.len,
            input,
            is_array,
            is_lines: !is_array
                && lines.by_ref().take(3).any(|line| line.starts_with('{') && line.ends_with('}')),
            landmark: (b"\n{".to_vec(), 1),
            tolerates_faults: options.rejects.is_some(),
        };
        let mut members = Vec::new();
        if !json.is_lines
            && let Ok(end) = object(text, first, &mut members)
            && let Ok(second) = json.next_row(&head, end)
        {
            // Without a line break, only the first key tells a row from an object within one.
            let key = members.first().filter(|_| !text[end..second].contains('\n'));
            let opening = key.map_or(first + 1, |(key, _)| offset_in(text, key) + key.len());
            json.landmark =
                ([&text[end - 1..second], &text[first..opening]].concat().into(), second - end + 1);
        }
        Ok(json)
    }

    /// Where the row after the one that ends at `end` starts.
    fn next_row(&self, window: &Window, end: usize) -> std::result::Result<usize, Broken> {
        let text = &window.text;
        let at = skip_space(text, end);
        if !self.is_array {
            return Ok(at);
        }
        let mark = text.as_bytes().get(at);
        let next = if matches!(mark, Some(b',' | b']')) { skip_space(text, at + 1) } else { at };
        match (mark, next == text.len()) {
            (_, true) if !window.is_last => Err(Broken::Incomplete),
            (Some(b','), false) if text[next..].starts_with(']') => {
                Err(Broken::At(at, "a comma follows the last row".to_owned()))
            }
            (Some(b','), false) | (Some(b']'), true) => Ok(next),
            (_, true) => Err(Broken::At(end, "the array is never closed".to_owned())),
            (Some(b']'), _) => Err(Broken::At(next, "there is more after the end of the array".to_owned())),
            _ => Err(Broken::At(at, "a comma is missing between two rows".to_owned())),
        }
    }
}

impl Reader for Json {
    fn input(&self) -> &Input {
        &self.input
    }

    fn extent(&self) -> Range<u64> {
        self.extent.clone()
    }

    fn likely_start(&self, bound: u64) -> Option<u64> {
        let (landmark, before) = &self.landmark;
        let from = bound.saturating_sub(*before as u64);
        [1 << 12, 1 << 18].into_iter().find_map(|bytes| {
            let found = memchr::memmem::find(&self.input.read(from..from + bytes).ok()?, landmark)?;
            Some(from + (found + before) as u64)
        })
    }

    fn split(&self, window: Window, bound: usize) -> std::result::Result<Block, Failure> {
        let text = &window.text;
        let (mut block, mut table, mut members) = (Block::default(), Table::new(text), Vec::new());
        let mut at = skip_space(text, 0);
        while at < bound.min(text.len()) && !table.is_full() {
            let row = object(text, at, &mut members).and_then(|end| Ok((end, self.next_row(&window, end)?)));
            let (place, problem) = match row {
                Ok((end, next)) => {
                    let added = match window.first_invalid(at..end) {
                        Some(place) => Err((place, INVALID_TEXT.to_owned())),
                        None => table.add_object(&members, MAX_COLUMNS).map_err(|problem| (at, problem)),
                    };
                    match added {
                        Ok(()) => block.rows.push(window.offsets(at..end)),
                        Err((place, problem)) => {
                            block.reject(window.fault(at..end, place, problem), self.tolerates_faults)?
                        }
                    }
                    at = next;
                    continue;
                }
                Err(Broken::Incomplete) if !window.is_last => break,
                Err(Broken::Incomplete) => (at, "the object that starts here is never closed".to_owned()),
                Err(Broken::At(place, problem)) => (place, problem),
            };
            if !self.is_lines {
                return Err(Failure::At(window.start + place as u64, problem));
            }
            let Some(end) = next_line(text.as_bytes(), at).or(window.is_last.then_some(text.len())) else {
                break;
            };
            block.reject(window.fault(at..end, at, problem), self.tolerates_faults)?;
            at = skip_space(text, end);
        }
        block.end = window.start + at as u64;
        let values = table.finish(&mut block);
        block.text = window.text + &values;
        Ok(block)
    }
}
