//! The first rows of a file in one dialect, and where among them the table and its header are.

use super::split::{Dialect, Split, Splitter};
use crate::text::block::{Kind, MAX_COLUMNS, Window};
use crate::text::input::next_line;
use crate::text::types::{is_null_word, is_value, sort_of};

const HEAD_ROWS: usize = 200;
/// The most rows that may stand above a header.
const TITLE_ROWS: usize = 40;

pub(super) struct Row {
    pub(super) start: usize,
    pub(super) end: usize,
    /// Trimmed. At most one more than a table may have.
    pub(super) fields: Vec<String>,
    pub(super) quoted: usize,
    /// Whether every field but the first is empty or starts with a space, and some do.
    pub(super) is_spaced: bool,
    /// What is wrong with its quotes. Its one field is then the whole line.
    pub(super) fault: Option<Split>,
}

impl Row {
    pub(super) fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    /// Whether it has a value in one of its first `width` fields and in no other.
    fn fits(&self, width: usize) -> bool {
        self.fields.len() == width || self.fields.len() == width + 1 && self.fields[width].is_empty()
    }
}

pub(super) struct Head {
    pub(super) dialect: Dialect,
    pub(super) rows: Vec<Row>,
    /// The first row of the table, which may be its header. Past the end if no row has anything.
    pub(super) first: usize,
}

impl Head {
    pub(super) fn read(window: &Window, dialect: Dialect, comment: Option<u8>, finds_title: bool) -> Head {
        let rows = read_rows(window, dialect, comment);
        let first = rows.iter().take_while(|row| row.filled() == 0 && (finds_title || row.fields.len() == 1));
        let mut head = Head { dialect, first: first.count(), rows };
        if finds_title {
            head.first = head.first_after_title().unwrap_or(head.first);
        }
        head
    }

    pub(super) fn width(&self) -> usize {
        self.rows.get(self.first).map_or(0, |row| row.fields.len())
    }

    /// The rows from `first` on that have anything.
    pub(super) fn rows_from(&self, first: usize) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().skip(first).filter(|row| row.filled() > 0)
    }

    /// The share of the rows from `first` on that are as wide as that one.
    pub(super) fn regularity(&self, first: usize) -> f64 {
        let width = self.rows.get(first).map_or(0, |row| row.fields.len());
        share(self.rows_from(first), |row| row.fault.is_none() && row.fits(width))
    }

    /// The share of the table's fields that are numbers, dates and the like.
    pub(super) fn typed_share(&self) -> f64 {
        share(self.rows_from(self.first).take(20).flat_map(|row| &row.fields), |field| is_value(field))
    }

    pub(super) fn faults(&self) -> impl Iterator<Item = Split> {
        self.rows_from(self.first).filter_map(|row| row.fault)
    }

    /// Whether the table's first row names its columns, if anything shows that.
    pub(super) fn has_header(&self) -> Option<bool> {
        let row = self.rows.get(self.first)?;
        // pandas numbers the columns that have no names, beside an index that has none either.
        let is_numbered = |(number, field): (usize, &String)| *field == number.to_string();
        if let [index, columns @ ..] = &row.fields[..]
            && index.is_empty()
            && !columns.is_empty()
            && columns.iter().enumerate().all(is_numbered)
            && share(self.rows_from(self.first + 1), |row| !row.fields[0].is_empty()) == 1.0
            && (columns.len() > 1
                || self.rows_from(self.first + 1).next().is_some_and(|row| row.fields[0] == "0"))
        {
            return Some(true);
        }
        let (names, values) = self.votes(self.first);
        if names + values > 0 {
            // Columns are often numbered, beside some that have names.
            let numbers: Vec<_> =
                row.fields.iter().filter(|field| is_value(field)).map(|field| field.parse::<u32>()).collect();
            let counts_up =
                numbers.windows(2).all(|pair| matches!(pair, [Ok(a), Ok(b)] if b.checked_sub(*a) == Some(1)));
            return Some(names >= values || names > 0 && counts_up);
        }
        let below = self.rows_from(self.first + 1).filter(|other| other.fields != row.fields);
        let recurs = |(column, field): (usize, &String)| {
            !field.is_empty() && below.clone().any(|other| other.fields.get(column) == Some(field))
        };
        if row.fields.iter().any(|field| is_year(field))
            && row.fields.iter().all(|f| is_year(f) || !is_value(f))
            && below.clone().count() > 0
        {
            return Some(true);
        }
        let is_data = row.fields.iter().any(|field| is_value(field))
            || row.fields.len() > 1 && row.fields.iter().enumerate().any(recurs);
        is_data.then_some(false)
    }

    /// Of the columns that have mostly values below a row: in how many that row has a name, and a value.
    /// A year counts as neither, unless years follow it.
    fn votes(&self, index: usize) -> (usize, usize) {
        let (mut names, mut values) = (0, 0);
        for (column, field) in
            self.rows[index].fields.iter().enumerate().filter(|(_, field)| !is_nothing(field))
        {
            let below = self.rows_from(index + 1).filter_map(|row| row.fields.get(column));
            let below = below.filter(|field| !is_nothing(field)).take(20);
            if share(below.clone(), |field| is_value(field)) < 0.5 {
                continue;
            } else if !is_value(field) || below.clone().all(|other| sort_of(other) != sort_of(field)) {
                names += 1;
            } else if !is_year(field) || share(below, |field| is_year(field)) > 0.5 {
                values += 1;
            }
        }
        (names, values)
    }

    /// Rows are taken for a title only if none looks like a row of the table, and something sets them apart
    /// from it: a `#`, an empty row, or an evident header.
    fn first_after_title(&self) -> Option<usize> {
        (self.first + 1..self.rows.len().min(self.first + TITLE_ROWS)).find(|&index| {
            let (row, above) = (&self.rows[index], &self.rows[self.first..index]);
            let width = row.fields.len();
            if width < 2 || row.filled() * 2 <= width || self.regularity(index) <= 0.5 {
                return false;
            }
            let is_comment = |row: &Row| row.fields[0].starts_with('#') && !row.fits(width);
            if above.iter().all(|row| row.filled() == 0 || is_comment(row)) {
                return !row.fields[0].starts_with('#');
            }
            let after_gap = self.rows[index - 1].filled() == 0;
            let is_apart = |other: &Row| match other.fields.len() {
                len if len != width => other.filled() < row.filled() || after_gap,
                // A row of data with gaps does not start with text and end early.
                _ => {
                    let is_text = other.fields.iter().find(|f| !f.is_empty()).is_none_or(|f| !is_value(f));
                    is_text && (other.filled() * 2 <= width || after_gap && other.filled() < row.filled())
                }
            };
            let is_name = |field: &String| {
                field.is_empty() || is_year(field) || !is_value(field) && !is_null_word(field)
            };
            let is_titled = above.iter().all(|other| {
                other.filled() == 0 || other.fields.len() != width || !other.fields[0].is_empty()
            });
            above.iter().all(is_apart)
                && row.fields.iter().all(is_name)
                && (self.votes(index).0 > 0 || after_gap && is_titled)
        })
    }
}

fn read_rows(window: &Window, dialect: Dialect, comment: Option<u8>) -> Vec<Row> {
    let (text, bytes) = (&window.text, window.text.as_bytes());
    let mut splitter = Splitter::new(bytes, window.is_last, dialect);
    let line_end = |at| next_line(bytes, at).or(window.is_last.then_some(bytes.len()));
    let (mut rows, mut start, mut cells) = (Vec::new(), 0, Vec::new());
    while start < bytes.len() && rows.len() < HEAD_ROWS {
        if Some(bytes[start]) == comment {
            let Some(end) = line_end(start) else { break };
            start = end;
            continue;
        }
        cells.clear();
        splitter.seek(start);
        let row = match splitter.row(start, &mut cells, MAX_COLUMNS + 1) {
            Split::Row { end, .. } => {
                let fields = cells.iter().map(|cell| match cell.kind() {
                    Kind::Quoted => dialect.unescape(&text[cell.range()]).trim().to_owned(),
                    _ => text[cell.range()].trim().to_owned(),
                });
                let later = cells[1..].iter().filter(|cell| !cell.is_blank());
                let is_spaced =
                    share(later, |cell| cell.kind() == Kind::Bare && bytes[cell.range().start] == b' ')
                        == 1.0;
                let quoted = cells.iter().filter(|cell| cell.kind() == Kind::Quoted).count();
                Row { start, end, fields: fields.collect(), quoted, is_spaced, fault: None }
            }
            Split::Incomplete => break,
            Split::Unclosed(_) if !window.is_last && !window.is_longest => break,
            fault @ (Split::Unclosed(at) | Split::Stray(at)) => {
                let Some(end) = line_end(at) else { break };
                let fields = vec![text[start..end].trim().to_owned()];
                Row { start, end, fields, quoted: 0, is_spaced: false, fault: Some(fault) }
            }
        };
        start = row.end;
        rows.push(row);
    }
    rows
}

fn is_nothing(field: &str) -> bool {
    field.is_empty() || is_null_word(field)
}

fn is_year(field: &str) -> bool {
    field.len() == 4 && field.parse().is_ok_and(|year: u32| (1800..2200).contains(&year))
}

/// Zero if there are no items.
fn share<T>(items: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> f64 {
    let (passed, all) =
        items.fold((0u32, 0u32), |(passed, all), item| (passed + u32::from(test(item)), all + 1));
    f64::from(passed) / f64::from(all.max(1))
}
