//! JSON: an array of objects, or objects one after another. Each is a row, and its keys are the columns.
//!
//! serde_json checks the syntax and finds the values, whose text is then typed like any other, so that no
//! number passes through a double. A nested column is split again, one level at a time.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use serde::Deserializer as _;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::block::{Block, Cell, Failure, INVALID_TEXT, Kind, MAX_COLUMNS, Reader, Values, Window, too_wide};
use super::input::{Input, next_line};
use super::notes::excerpt;
use crate::{Options, Result};

const MAX_DEPTH: usize = 32;
/// An object with more keys than this, over all rows, is a map from data to data and stays as text.
pub(super) const MAX_MEMBERS: usize = 256;
/// Rows with keys of their own would otherwise make a block's table of cells huge.
const MAX_BLOCK_CELLS: usize = 1 << 20;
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

/// Why a row could not be read.
enum Broken {
    Incomplete,
    At(usize, String),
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

/// The members of the objects among `values`, with a row for each value; and the rows that are something else,
/// or cannot be split.
pub(super) fn members(values: Values) -> (Block, Vec<usize>) {
    let (mut table, mut members, mut misfits) = (Table::detached(), Vec::new(), Vec::new());
    for (row, (text, _)) in values.iter().enumerate() {
        let is_whole = !text.is_empty() && object(text, 0, &mut members).is_ok_and(|end| end == text.len());
        if !is_whole || table.add_object(&members, MAX_MEMBERS).is_err() {
            table.rows += 1;
            misfits.extend((!values.cell(row).is_blank()).then_some(row));
        }
    }
    (table.into_block(), misfits)
}

/// The items of the arrays among `values` as one column; how many each value has; and the misfits, as above.
pub(super) fn items(values: Values) -> (Block, Vec<usize>, Vec<usize>) {
    let (mut table, mut lengths, mut misfits) = (Table::detached(), Vec::new(), Vec::new());
    table.columns.push((String::new(), Vec::new()));
    for (row, (text, _)) in values.iter().enumerate() {
        let items = (!text.is_empty()).then(|| serde_json::from_str::<Vec<&RawValue>>(text).ok()).flatten();
        let cells: Option<Vec<_>> =
            items.and_then(|items| items.iter().map(|item| table.cell(item.get()).ok()).collect());
        misfits.extend((cells.is_none() && !values.cell(row).is_blank()).then_some(row));
        lengths.push(cells.as_ref().map_or(0, Vec::len));
        table.columns[0].1.extend(cells.into_iter().flatten());
    }
    table.rows = table.columns[0].1.len();
    (table.into_block(), lengths, misfits)
}

/// Cells by key, as the keys turn up.
struct Table<'a> {
    /// The text that the values are in. Without it, they are copied to `values`.
    text: Option<&'a str>,
    /// What goes after the text.
    values: String,
    /// A column ends with its last cell that is not missing.
    columns: Vec<(String, Vec<Cell>)>,
    places: HashMap<String, usize>,
    rows: usize,
}

impl<'a> Table<'a> {
    fn new(text: &'a str) -> Table<'a> {
        Table { text: Some(text), ..Table::detached() }
    }

    fn detached() -> Table<'a> {
        Table { text: None, values: String::new(), columns: Vec::new(), places: HashMap::new(), rows: 0 }
    }

    fn is_full(&self) -> bool {
        self.rows * self.columns.len() > MAX_BLOCK_CELLS
    }

    /// Adds a row, or else changes nothing.
    fn add_object(
        &mut self,
        members: &[(&str, &str)],
        max_columns: usize,
    ) -> std::result::Result<(), String> {
        let known = self.columns.len();
        let mut add = |(index, &(key, value)): (usize, &(&str, &str))| {
            let (place, cell) = (self.place_of(&unquote(key)?, index, max_columns)?, self.cell(value)?);
            let (key, cells) = &mut self.columns[place];
            if cells.len() > self.rows {
                return Err(format!("the key \"{}\" occurs twice", excerpt(key)));
            }
            cells.resize(self.rows, Cell::MISSING);
            cells.push(cell);
            Ok(())
        };
        let added = members.iter().enumerate().try_for_each(&mut add);
        if added.is_ok() {
            self.rows += 1;
        } else {
            self.columns.drain(known..).for_each(|(key, _)| _ = self.places.remove(&key));
            self.columns.iter_mut().for_each(|(_, cells)| cells.truncate(self.rows));
        }
        added
    }

    fn place_of(
        &mut self,
        key: &str,
        likely: usize,
        max_columns: usize,
    ) -> std::result::Result<usize, String> {
        if self.columns.get(likely).is_some_and(|(other, _)| other == key) {
            return Ok(likely);
        } else if let Some(&place) = self.places.get(key) {
            return Ok(place);
        } else if self.columns.len() == max_columns {
            return Err(too_wide());
        }
        self.places.insert(key.to_owned(), self.columns.len());
        self.columns.push((key.to_owned(), Vec::new()));
        Ok(self.columns.len() - 1)
    }

    fn cell(&mut self, json: &str) -> std::result::Result<Cell, String> {
        let (value, kind) = match json.as_bytes()[0] {
            b'n' => return Ok(Cell::MISSING),
            b'"' => (unquote(json)?, Kind::String),
            b'{' | b'[' if self.text.is_some() && is_too_deep(json) => {
                return Err(format!("values are nested deeper than the limit of {MAX_DEPTH} levels"));
            }
            b'{' | b'[' => (json.into(), Kind::Nested),
            _ => (json.into(), Kind::Bare),
        };
        let start = match (self.text, &value) {
            (Some(text), Cow::Borrowed(value)) => offset_in(text, value),
            _ => {
                self.values.push_str(&value);
                self.text.map_or(0, str::len) + self.values.len() - value.len()
            }
        };
        Ok(Cell::new(start..start + value.len(), kind))
    }

    /// Gives `block` its names and cells, and returns what has to follow its text.
    fn finish(self, block: &mut Block) -> String {
        let width = self.columns.len();
        block.cells = vec![Cell::MISSING; self.rows * width];
        for (place, (_, cells)) in self.columns.iter().enumerate() {
            cells.iter().enumerate().for_each(|(row, &cell)| block.cells[row * width + place] = cell);
        }
        block.names = self.columns.into_iter().map(|(key, _)| key).collect();
        self.values
    }

    fn into_block(self) -> Block {
        let mut block = Block { rows: vec![0..0; self.rows], ..Block::default() };
        block.text = self.finish(&mut block);
        block
    }
}

/// Finds the keys and values, as JSON, of the object at `start`, and returns where it ends.
fn object<'a>(
    text: &'a str,
    start: usize,
    members: &mut Vec<(&'a str, &'a str)>,
) -> std::result::Result<usize, Broken> {
    struct Members<'a, 'b>(&'b mut Vec<(&'a str, &'a str)>);

    impl<'a> Visitor<'a> for Members<'a, '_> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> std::result::Result<(), M::Error> {
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                self.0.push((key.get(), value.get()));
            }
            Ok(())
        }
    }

    let rest = &text[start..];
    if !rest.starts_with('{') {
        let found = excerpt(rest.lines().next().unwrap_or_default());
        return Err(Broken::At(
            start,
            format!("a row must be an object such as {{\"id\": 1}}, not '{found}'"),
        ));
    }
    members.clear();
    let Err(error) = serde_json::Deserializer::from_str(rest).deserialize_map(Members(members)) else {
        let last = members.last().map_or(start + 1, |(_, value)| offset_in(text, value) + value.len());
        return Ok(skip_space(text, last) + 1);
    };
    let line_starts = std::iter::once(0).chain(memchr::memchr_iter(b'\n', rest.as_bytes()).map(|at| at + 1));
    let place = line_starts.take(error.line()).last().unwrap_or(0) + error.column();
    // A number that the end of the text cuts short is reported as invalid.
    if error.is_eof() || place >= rest.len() && !rest.ends_with(['}', '\n']) {
        return Err(Broken::Incomplete);
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let near =
        excerpt(rest[rest.floor_char_boundary(place.saturating_sub(1))..].lines().next().unwrap_or_default());
    Err(Broken::At(start + place.saturating_sub(1), format!("the JSON is not valid: {cause}, at '{near}'")))
}

fn unquote(json: &str) -> std::result::Result<Cow<'_, str>, String> {
    if !json.as_bytes().contains(&b'\\') {
        return Ok(json[1..json.len() - 1].into());
    }
    let half = |_| format!("the string {} has half of a surrogate pair", excerpt(json));
    serde_json::from_str::<String>(json).map(Cow::Owned).map_err(half)
}

fn is_too_deep(json: &str) -> bool {
    if memchr::memchr2_iter(b'[', b'{', json.as_bytes()).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut in_string, mut bytes) = (0, false, json.bytes());
    while depth <= MAX_DEPTH
        && let Some(byte) = bytes.next()
    {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
    }
    depth > MAX_DEPTH
}

fn skip_space(text: &str, at: usize) -> usize {
    at + text.as_bytes()[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r')).count()
}

/// Where `part`, a slice of `text`, starts in it.
fn offset_in(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}
