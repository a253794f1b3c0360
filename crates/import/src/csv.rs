//! Plain CSV: UTF-8, a header, commas, and the quoting of RFC 4180.
//!
//! Anything that is evidently another dialect is refused, since reading it this way would give wrong columns.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};

use crate::delimited::{DelimitedSource, Dialect, Layout, Position, Records, scan};
use crate::infer::Guess;
use crate::open::match_columns;
use crate::{Error, Result};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Reads all of `paths`, which is not empty, to check them and to find the type of each column.
pub(crate) fn open(paths: &[PathBuf], chunk_bytes: u64) -> Result<DelimitedSource> {
    let mut columns = Vec::new();
    let mut guesses = Vec::new();
    let mut files = Vec::new();
    for path in paths {
        let (header, start) = read_header(path)?;
        let names = unique_names(&header);
        if files.is_empty() {
            (columns, guesses) = (names.clone(), vec![Guess::default(); names.len()]);
        }
        let positions = match_columns(&paths[0], &columns, path, &names)?;
        let layout = Layout { path: path.clone(), dialect: Dialect::Csv, start, positions };
        let chunks = scan(&layout, chunk_bytes, &mut guesses)?;
        if is_data(layout.positions.iter().map(|&position| header[position].as_str()), &guesses) {
            return Err(Error::line(path, 1, "this looks like data: the first line must name the columns"));
        }
        files.push((layout, chunks));
    }
    let fields = columns.iter().zip(&guesses).map(|(name, guess)| Field::new(name, guess.data_type(), true));
    Ok(DelimitedSource::new(Arc::new(Schema::new(fields.collect::<Vec<_>>())), files))
}

/// The header's fields, and where the rows begin.
fn read_header(path: &Path) -> Result<(Vec<String>, Position)> {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(1 << 16).read_to_end(&mut head)).map_err(Error::io(path))?;
    let skipped = if head.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    if let Some(separator) = other_separator(&head[skipped..]) {
        return Err(Error::line(
            path,
            1,
            format!("the fields are separated by {separator}, but only commas are supported"),
        ));
    }
    let mut records = Records::open(path, Dialect::Csv, Position { offset: skipped as u64, line: 1 })?;
    let record = records.next()?.ok_or_else(|| Error::file(path, "it is empty, without even a header"))?;
    let header: Vec<String> =
        (0..record.len()).map(|index| record.field(index).unwrap_or_default().into_owned()).collect();
    // One unnamed column is common (a row index); mostly unnamed ones are a title above the real header.
    if header.iter().filter(|name| name.is_empty()).count() * 2 > header.len() {
        return Err(Error::line(path, 1, "most columns have no name: the first line must be the header"));
    }
    Ok((header, records.position()))
}

/// A separator that occurs in the first line, outside quotes, more often than the comma.
fn other_separator(head: &[u8]) -> Option<&'static str> {
    let unquoted = head.split(|&byte| byte == b'"').step_by(2).flatten();
    let count = |separator| {
        unquoted.clone().take_while(|&&byte| byte != b'\n').filter(|&&byte| byte == separator).count()
    };
    let separators = [(b';', "semicolons"), (b'\t', "tabs"), (b'|', "vertical bars")];
    separators.into_iter().find(|&(separator, _)| count(separator) > count(b',')).map(|(_, name)| name)
}

/// An empty name becomes `column3`, and a repeated one `name_2`. Case does not make names differ.
fn unique_names(header: &[String]) -> Vec<String> {
    let given: HashSet<String> = header.iter().map(|name| name.to_lowercase()).collect();
    let mut taken = HashSet::new();
    let unique = |(index, name): (usize, &String)| {
        let stem = if name.is_empty() { format!("column{}", index + 1) } else { name.clone() };
        let candidates = std::iter::once(stem.clone())
            .chain((2..=header.len() + 2).map(|count| format!("{stem}_{count}")));
        let mut free =
            candidates.filter(|candidate| candidate == name || !given.contains(&candidate.to_lowercase()));
        free.find(|candidate| taken.insert(candidate.to_lowercase()))
            .expect("there are more candidates than names")
    };
    header.iter().enumerate().map(unique).collect()
}

/// Whether the supposed header fits the type of every column that is not text. Years may well be names.
fn is_data<'a>(header: impl Iterator<Item = &'a str>, guesses: &[Guess]) -> bool {
    let is_year = |name: &str| name.parse().is_ok_and(|year: u32| (1800..2200).contains(&year));
    let typed: Vec<_> = header
        .zip(guesses)
        .filter(|(name, guess)| !name.is_empty() && guess.data_type() != DataType::Utf8View)
        .collect();
    let fits = |&(name, guess): &(&str, &Guess)| {
        let mut guess = *guess;
        guess.observe(name);
        guess.data_type() != DataType::Utf8View
    };
    typed.iter().all(fits) && !typed.iter().all(|(name, _)| is_year(name))
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use basalt_column::Source;

    use super::*;

    fn read(text: &str, chunk_bytes: u64) -> Result<Vec<Vec<Option<String>>>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let source = open(&[file.path().to_owned()], chunk_bytes)?;
        let mut rows = Vec::new();
        for batch in
            (0..source.parts()).flat_map(|part| source.read(part).unwrap()).map(|batch| batch.unwrap())
        {
            let cells = |row| {
                batch
                    .columns()
                    .iter()
                    .map(|column| column.as_string_view().iter().nth(row).unwrap().map(String::from))
                    .collect()
            };
            rows.extend((0..batch.num_rows()).map(cells));
        }
        Ok(rows)
    }

    /// Quoted text that itself looks like rows misleads every chunk that starts inside it.
    #[test]
    fn rows_and_line_numbers_do_not_depend_on_where_the_file_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["x", "é", ",", "\"", "\n", "\r\n", "a,b\n", "\"\"", " "];
        for _ in 0..60 {
            let columns = random.usize(1..4);
            let newline = ["\n", "\r\n"][random.usize(..2)];
            let mut text = ["a", "b", "c"][..columns].join(",") + newline;
            let mut rows = Vec::new();
            for _ in 0..random.usize(..25) {
                let mut cell = || {
                    (random.u8(..6) > 0).then(|| {
                        (0..random.usize(..6))
                            .map(|_| pieces[random.usize(..pieces.len())])
                            .collect::<String>()
                    })
                };
                let row: Vec<Option<String>> = (0..columns).map(|_| cell()).collect();
                let spell = |cell: &Option<String>| match cell {
                    Some(plain)
                        if !plain.is_empty() && !plain.starts_with('"') && !plain.contains([',', '\n']) =>
                    {
                        plain.clone()
                    }
                    Some(other) => format!("\"{}\"", other.replace('"', "\"\"")),
                    None => String::new(),
                };
                text += &(row.iter().map(spell).collect::<Vec<_>>().join(",") + newline);
                rows.push(row);
            }
            let bad_line = text.matches('\n').count() as u64 + 1;
            for chunk_bytes in [1, 7, 30, 1000] {
                assert_eq!(read(&text, chunk_bytes).unwrap(), rows, "{text:?} in chunks of {chunk_bytes}");
                let error = read(&format!("{text}w,x,y,z\n\"open\n"), chunk_bytes).unwrap_err();
                assert!(matches!(error, Error::Line { line, .. } if line == bad_line), "{error} in {text:?}");
            }
        }
    }
}
