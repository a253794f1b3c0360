//! JSON's members and items as cells.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::syntax::{MAX_DEPTH, array, is_too_deep, object, offset_in, unquote};
use crate::text::block::{Block, Cell, Kind, Values, too_wide};
use crate::text::notes::excerpt;

/// An object with more keys than this, over all rows, is a map from data to data and stays as text.
pub(in crate::text) const MAX_MEMBERS: usize = 256;
/// Rows with keys of their own would otherwise make a block's table of cells huge.
const MAX_BLOCK_CELLS: usize = 1 << 20;

/// The members of the objects among `values`, with a row for each value; and the rows that are something else,
/// or cannot be split.
pub(in crate::text) fn members(values: Values) -> (Block, Vec<usize>) {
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
pub(in crate::text) fn items(values: Values) -> (Block, Vec<usize>, Vec<usize>) {
    let (mut table, mut lengths, mut misfits) = (Table::detached(), Vec::new(), Vec::new());
    table.columns.push((String::new(), Vec::new()));
    for (row, (text, _)) in values.iter().enumerate() {
        let items = (!text.is_empty()).then(|| array(text)).flatten();
        let cells: Option<Vec<_>> =
            items.and_then(|items| items.iter().map(|item| table.cell(item).ok()).collect());
        misfits.extend((cells.is_none() && !values.cell(row).is_blank()).then_some(row));
        lengths.push(cells.as_ref().map_or(0, Vec::len));
        table.columns[0].1.extend(cells.into_iter().flatten());
    }
    table.rows = table.columns[0].1.len();
    (table.into_block(), lengths, misfits)
}

/// As [`items`], for objects whose keys are data: those are the first column, and their values the second.
pub(in crate::text) fn entries(values: Values) -> (Block, Vec<usize>, Vec<usize>) {
    let (mut table, mut members, mut lengths, mut misfits) =
        (Table::detached(), Vec::new(), Vec::new(), Vec::new());
    table.columns.resize(2, Default::default());
    for (row, (text, _)) in values.iter().enumerate() {
        let is_whole = !text.is_empty() && object(text, 0, &mut members).is_ok_and(|end| end == text.len());
        let mut keys = HashSet::new();
        let entry = |&(key, value)| {
            keys.insert(unquote(key).ok()?).then_some((table.cell(key).ok()?, table.cell(value).ok()?))
        };
        let cells: Option<Vec<_>> = is_whole.then(|| members.iter().map(entry).collect()).flatten();
        misfits.extend((cells.is_none() && !values.cell(row).is_blank()).then_some(row));
        lengths.push(cells.as_ref().map_or(0, Vec::len));
        for (key, value) in cells.into_iter().flatten() {
            table.columns[0].1.push(key);
            table.columns[1].1.push(value);
        }
    }
    table.rows = table.columns[0].1.len();
    (table.into_block(), lengths, misfits)
}

/// Cells by key, as the keys turn up.
pub(super) struct Table<'a> {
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
    pub(super) fn new(text: &'a str) -> Table<'a> {
        Table { text: Some(text), ..Table::detached() }
    }

    fn detached() -> Table<'a> {
        Table { text: None, values: String::new(), columns: Vec::new(), places: HashMap::new(), rows: 0 }
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows * self.columns.len() > MAX_BLOCK_CELLS
    }

    /// Adds a row, or else changes nothing.
    pub(super) fn add_object(&mut self, members: &[(&str, &str)], max_columns: usize) -> Result<(), String> {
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

    fn place_of(&mut self, key: &str, likely: usize, max_columns: usize) -> Result<usize, String> {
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

    fn cell(&mut self, json: &str) -> Result<Cell, String> {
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
    pub(super) fn finish(self, block: &mut Block) -> String {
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
