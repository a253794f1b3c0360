//! Finding rows by a PRIMARY KEY or UNIQUE constraint, without scanning the table.
//!
//! A piece is skipped if its bounds rule out the keys that are sought. Otherwise it gets an index, which is kept:
//! a sorted word for each row, of the key's hash and the row's offset. Hashes only propose rows; values decide.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use arrow::util::display::array_value_to_string;
use basalt_column::{BATCH_ROWS, SEGMENT_ROWS};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::definition::{ColumnEntry, Identity};
use crate::piece::{Bounds, Piece, batches};
use crate::rows::Share;
use crate::table::TableData;
use crate::{Error, Key, Result, Table};

/// The bits of an index's word that hold the row. Hashes have them clear.
const OFFSET_BITS: u64 = SEGMENT_ROWS as u64 - 1;

/// A piece's indexes, by their columns.
#[derive(Debug, Default)]
pub(crate) struct Indexes(Mutex<HashMap<Vec<Identity>, Arc<[u64]>>>);

impl Indexes {
    /// Those that involve none of these columns.
    pub(crate) fn without(&self, ids: &[i32]) -> Indexes {
        let mut kept = self.0.lock().clone();
        kept.retain(|columns, _| !columns.iter().any(|column| ids.contains(&column.id)));
        Indexes(kept.into())
    }
}

/// What has the same key as a row that might be added.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyMatch {
    /// A row of the table.
    pub stored: Option<u64>,
    /// The first of the new rows, which may be this one.
    pub first: usize,
}

/// Some rows' keys, as bytes that are equal where SQL finds the values equal.
struct Values {
    rows: Rows,
    nulls: Option<NullBuffer>,
}

impl Values {
    fn of(columns: &[ArrayRef]) -> Result<Values> {
        let columns: Vec<ArrayRef> = columns.iter().map(comparable).collect();
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
        let nulls = columns.iter().map(|column| column.logical_nulls());
        Ok(Values {
            rows: RowConverter::new(fields.collect())?.convert_columns(&columns)?,
            nulls: nulls.fold(None, |all, own| NullBuffer::union(all.as_ref(), own.as_ref())),
        })
    }

    /// Leaves out the keys that have a NULL.
    fn iter(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let is_whole = |row: &usize| self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row));
        (0..self.rows.num_rows()).filter(is_whole).map(|row| (row, self.rows.row(row).data()))
    }

    fn hashes(&self) -> impl Iterator<Item = (usize, u64)> {
        self.iter().map(|(row, bytes)| {
            let mut hasher = DefaultHasher::new();
            hasher.write(bytes);
            (row, hasher.finish() & !OFFSET_BITS)
        })
    }
}

/// Makes -0.0 into 0.0, and all NaNs into one.
fn comparable(values: &ArrayRef) -> ArrayRef {
    let plain = |value: f64| if value.is_nan() { f64::NAN } else { value + 0.0 };
    match values.data_type() {
        DataType::Float64 => Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(plain)),
        DataType::Float32 => Arc::new(
            values.as_primitive::<Float32Type>().unary::<_, Float64Type>(|value| plain(value.into())),
        ),
        _ => values.clone(),
    }
}

/// The keys that are sought.
#[derive(Default)]
struct Probes {
    /// A hash and a row's number for each. They are sorted before a search.
    hashes: Vec<(u64, u64)>,
    /// For each column; `None` if anything is possible.
    bounds: Vec<Option<Bounds>>,
}

impl Probes {
    fn add(&mut self, columns: &[ArrayRef], number: impl Fn(usize) -> u64) -> Result<()> {
        let hashes = Values::of(columns)?.hashes().map(|(row, hash)| (hash, number(row))).collect();
        let bounds = |column: &ArrayRef| match column.data_type() {
            DataType::Utf8View | DataType::BinaryView => None,
            _ => basalt_column::encode(column).0.range(),
        };
        self.extend(Probes { hashes, bounds: columns.iter().map(bounds).collect() });
        Ok(())
    }

    fn extend(&mut self, other: Probes) {
        if self.hashes.is_empty() {
            *self = other;
        } else if !other.hashes.is_empty() {
            self.hashes.extend(other.hashes);
            for (own, other) in self.bounds.iter_mut().zip(other.bounds) {
                *own = own.zip(other).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
            }
        }
    }

    /// The offsets of the rows of `piece` that have one of the hashes.
    fn search(&self, piece: &Piece, columns: &[&ColumnEntry]) -> Result<Vec<u64>> {
        if self.hashes.is_empty() {
            return Ok(Vec::new());
        }
        for (column, sought) in columns.iter().zip(&self.bounds) {
            if let Some(sought) = sought
                && piece.bounds(column)?.is_some_and(|own| own.1 < sought.0 || sought.1 < own.0)
            {
                return Ok(Vec::new());
            }
        }
        let index = index_of(piece, columns)?;
        let hash = |word: u64| word & !OFFSET_BITS;
        let words: Vec<u64> = if self.hashes.len() < index.len() {
            let with_hash = |run: &[(u64, u64)]| {
                let sought = run[0].0;
                let from = index.partition_point(|&word| word < sought);
                index[from..].iter().copied().take_while(move |&word| hash(word) == sought)
            };
            self.hashes.chunk_by(|a, b| a.0 == b.0).flat_map(with_hash).collect()
        } else {
            let is_sought =
                |word: &u64| self.hashes.binary_search_by_key(&hash(*word), |probe| probe.0).is_ok();
            index.iter().copied().filter(is_sought).collect()
        };
        Ok(words.into_iter().map(|word| word & OFFSET_BITS).collect())
    }
}

/// Calls `visit` with each batch of some columns of a piece, and the offset of its first row.
fn scan(
    piece: &Piece,
    columns: &[&ColumnEntry],
    mut visit: impl FnMut(&[ArrayRef], usize) -> Result<()>,
) -> Result<()> {
    let segments = columns.iter().map(|column| piece.segment(column)).collect::<Result<Vec<_>>>()?;
    batches(piece.rows).try_for_each(|rows| {
        visit(&segments.iter().map(|segment| segment.decode(rows.clone())).collect::<Vec<_>>(), rows.start)
    })
}

fn index_of(piece: &Piece, columns: &[&ColumnEntry]) -> Result<Arc<[u64]>> {
    let ids: Vec<_> = columns.iter().map(|column| column.identity()).collect();
    if let Some(index) = piece.indexes.0.lock().get(&ids) {
        return Ok(index.clone());
    }
    let mut words = Vec::with_capacity(piece.rows);
    scan(piece, columns, |arrays, first| {
        words.extend(Values::of(arrays)?.hashes().map(|(row, hash)| hash | (first + row) as u64));
        Ok(())
    })?;
    words.sort_unstable();
    Ok(piece.indexes.0.lock().entry(ids).or_insert(words.into()).clone())
}

/// One key of one table.
struct Finder<'a> {
    table: &'a TableData,
    key: &'a Key,
    positions: Vec<usize>,
    columns: Vec<&'a ColumnEntry>,
}

impl<'a> Finder<'a> {
    fn new(table: &'a TableData, key: &'a Key) -> Result<Finder<'a>> {
        let positions = table.definition.columns(&key.columns)?;
        let columns = positions.iter().map(|&position| &table.definition.columns[position]).collect();
        Ok(Finder { table, key, positions, columns })
    }

    fn take(&self, rows: &[u64]) -> Result<Vec<ArrayRef>> {
        self.positions.iter().map(|&column| self.table.take(column, rows)).collect()
    }

    /// `work` on each share, on all cores unless there is little to do.
    fn each<T: Send>(
        &self,
        shares: &[Share],
        work: impl Fn(&Share) -> Result<T> + Sync + Send,
    ) -> Result<Vec<T>> {
        let is_little = shares.iter().map(|share| share.piece.rows).sum::<usize>() <= 4 * BATCH_ROWS;
        if is_little { shares.iter().map(work).collect() } else { shares.par_iter().map(work).collect() }
    }

    /// The rows of `shares`' pieces that may have one of the keys.
    fn candidates(&self, probes: &Probes, shares: &[Share]) -> Result<Vec<u64>> {
        let found = self.each(shares, |share| {
            let offsets = probes.search(share.piece, &self.columns)?;
            Ok(offsets.into_iter().map(|offset| share.start + offset).collect::<Vec<_>>())
        });
        Ok(found?.concat())
    }

    fn check(&self, updated: &[u64], first_new: u64) -> Result<()> {
        let shares = self.table.shares(updated);
        let (old, new) = shares.split_at(shares.partition_point(|share| share.start < first_new));
        let mut probes = Probes::default();
        let updated = &updated[..updated.partition_point(|&row| row < first_new)];
        for rows in updated.chunks(SEGMENT_ROWS) {
            probes.add(&self.take(rows)?, |row| rows[row])?;
        }
        let of_piece = |share: &Share| {
            let mut probes = Probes::default();
            let number = |offset: usize| share.start + offset as u64;
            scan(share.piece, &self.columns, |arrays, first| probes.add(arrays, |row| number(first + row)))?;
            Ok(probes)
        };
        // A few pieces at a time, so that no probe is held twice for long.
        for group in new.chunks(4 * rayon::current_num_threads()) {
            self.each(group, of_piece)?.into_iter().for_each(|more| probes.extend(more));
        }
        probes.hashes.par_sort_unstable();

        // An updated row finds itself, which is no reason to look at it.
        let mut stored = self.candidates(&probes, old)?;
        stored.retain(|row| updated.binary_search(row).is_err());
        let mut suspects = Vec::new();
        let alike = probes.hashes.chunk_by(|a, b| a.0 == b.0).filter(|run| run.len() > 1);
        suspects.extend(alike.flatten().map(|probe| probe.1));
        // Where a mistake has made millions of duplicates, the first few settle it.
        for limit in [BATCH_ROWS, usize::MAX] {
            let mut rows: Vec<u64> = suspects.iter().take(limit).copied().collect();
            let stored = &mut stored.iter().take(limit).copied().collect::<Vec<_>>();
            stored.sort_unstable();
            for (_, hash) in Values::of(&self.take(stored)?)?.hashes() {
                rows.extend(
                    probes.hashes.binary_search_by_key(&hash, |probe| probe.0).map(|at| probes.hashes[at].1),
                );
            }
            rows.append(stored);
            self.refuse_duplicates(rows)?;
        }
        Ok(())
    }

    fn refuse_duplicates(&self, mut rows: Vec<u64>) -> Result<()> {
        rows.sort_unstable();
        rows.dedup();
        let columns = self.take(&rows)?;
        let (values, mut seen) = (Values::of(&columns)?, std::collections::HashSet::new());
        let Some((row, _)) = values.iter().find(|(_, bytes)| !seen.insert(*bytes)) else { return Ok(()) };
        let text =
            |column: &ArrayRef| format!("{:.80}", array_value_to_string(column, row).unwrap_or_default());
        let texts: Vec<String> = columns.iter().map(text).collect();
        Err(Error::Duplicate {
            table: self.table.name().to_owned(),
            constraint: self.key.name.clone(),
            key: format!("({}) = ({})", self.key.columns.join(", "), texts.join(", ")),
        })
    }
}

impl TableData {
    /// Fails if one of the `updated` rows, or of those from `first_new` on, has the `key` of another row.
    /// A piece starts at `first_new`, unless that is the end.
    pub(crate) fn check_key(&self, key: &Key, updated: &[u64], first_new: u64) -> Result<()> {
        if updated.is_empty() && first_new >= self.rows() {
            return Ok(());
        }
        Finder::new(self, key)?.check(updated, first_new)
    }

    /// As [`Self::check_key`] for all keys, after an update of `columns`.
    pub(crate) fn check_keys(&self, updated: &[u64], columns: &[usize], first_new: u64) -> Result<()> {
        self.definition.keys.iter().try_for_each(|key| {
            let is_set = self.definition.columns(&key.columns)?.iter().any(|own| columns.contains(own));
            self.check_key(key, if is_set { updated } else { &[] }, first_new)
        })
    }
}

impl Table {
    /// Looks up each row of `batch`, which has the table's columns, by one of the table's keys.
    pub fn match_key(&self, key: &Key, batch: &RecordBatch) -> Result<Vec<KeyMatch>> {
        let finder = Finder::new(&self.data, key)?;
        let columns: Vec<ArrayRef> = finder.positions.iter().map(|&at| batch.column(at).clone()).collect();
        let mut probes = Probes::default();
        probes.add(&columns, |row| row as u64)?;
        probes.hashes.par_sort_unstable();
        let mut rows = finder.candidates(&probes, &self.data.shares(&[]))?;
        rows.sort_unstable();

        let (old, new) = (Values::of(&finder.take(&rows)?)?, Values::of(&columns)?);
        let stored: HashMap<&[u8], u64> = old.iter().map(|(at, bytes)| (bytes, rows[at])).collect();
        let mut firsts = HashMap::new();
        let mut matches: Vec<_> =
            (0..batch.num_rows()).map(|first| KeyMatch { stored: None, first }).collect();
        for (row, bytes) in new.iter() {
            let first = *firsts.entry(bytes).or_insert(row);
            matches[row] = KeyMatch { stored: stored.get(bytes).copied(), first };
        }
        Ok(matches)
    }
}
