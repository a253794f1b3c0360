//! Some rows of a committed table, as a table of their own: a worker's part of it, or a sample.
//!
//! **Invariant:** a share reads only files that are named like a database's data files, and checks them like any.
//! It does not keep them from being removed: whoever describes a share holds the table meanwhile.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::data_file::DataFile;
use crate::definition::ColumnEntry;
use crate::manifest::FileEntry;
use crate::piece::Piece;
use crate::table::TableData;
use crate::{Definition, Error, Name, Result, Store, Table};

/// A sample in which each value comes this often is taken to have all the values.
const SATURATING_REPEATS: u64 = 100;

/// Which rows a [`Share`] has, in a form that another process can open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Portion {
    pub table: String,
    columns: Vec<ColumnEntry>,
    whole_rows: u64,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Part {
    file: FileEntry,
    rows: Range<usize>,
}

/// A file on this machine, which is there for as long as this is held.
pub type Located = Arc<dyn AsRef<Path> + Send + Sync>;

/// An opened [`Portion`]. Its table can be read for as long as this is held.
pub struct Share {
    pub table: Arc<Table>,
    portion: Portion,
    files: Vec<Located>,
}

impl Table {
    /// Whether all its rows are in the data files of a database's folder.
    pub fn is_committed(&self) -> bool {
        let is_listed = |piece: &Arc<Piece>| piece.file.as_ref().is_some_and(|file| !file.is_staged());
        self.data.is_on_disk() && self.data.pieces.iter().all(is_listed)
    }

    /// Some rows of each of some segments.
    ///
    /// # Panics
    /// Unless the table [is committed](Self::is_committed).
    pub fn portion(&self, parts: impl IntoIterator<Item = (usize, Range<usize>)>) -> Portion {
        let part = |(segment, rows): (usize, _)| Part {
            file: self.data.pieces[segment].file.as_ref().expect("the table is committed").entry.clone(),
            rows,
        };
        Portion {
            table: self.name().to_owned(),
            columns: self.definition().columns.clone(),
            whole_rows: self.rows(),
            parts: parts.into_iter().map(part).collect(),
        }
    }

    /// The rows of the table that this is a share of, or else its own.
    pub fn whole_rows(&self) -> u64 {
        self.whole_rows.unwrap_or_else(|| self.rows())
    }

    /// The distinct values of a column among the [whole rows](Self::whole_rows), judged by this table's.
    pub fn whole_distinct(&self, index: usize) -> Result<u64> {
        let column = self.column(index)?;
        let distinct = column.statistics().distinct;
        if self.whole_rows() == self.rows() {
            return Ok(distinct);
        }
        let scaled = (distinct as f64 * self.whole_rows() as f64 / self.rows() as f64) as u64;
        let is_counted = column.data_type().is_integer() || column.data_type().is_temporal();
        // Keys and dates tend to fill their range, and to come in runs, of which a sample sees few.
        Ok(match (is_counted && column.has_domain()).then(|| column.domain().range()).flatten() {
            Some((min, max)) => scaled.min(u64::try_from(max - min + 1).unwrap_or(u64::MAX)),
            None if distinct * SATURATING_REPEATS <= self.rows() => distinct,
            None => scaled,
        })
    }
}

impl Part {
    fn check(&self) -> Result<()> {
        let name = self.file.path.strip_prefix("data/").and_then(|name| name.strip_suffix(".parquet"));
        let is_data = name.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'));
        if !is_data || self.rows.is_empty() || self.rows.end > self.file.rows {
            return Err(Error::damaged(Path::new(&self.file.path), "it is no part of a database's data"));
        }
        Ok(())
    }
}

impl Store {
    /// Opens a portion of any database's table, within this store's budget of memory. `locate` finds a file by its
    /// path in that database's folder. What has been read of an `earlier` share of the table is kept.
    pub fn open_share(
        &self,
        portion: Portion,
        earlier: Option<&Arc<Share>>,
        locate: &(dyn Fn(&str) -> Result<Located> + Sync),
    ) -> Result<Arc<Share>> {
        if let Some(same) = earlier.filter(|earlier| earlier.portion == portion) {
            return Ok(same.clone());
        }
        let known: HashMap<&FileEntry, _> = (earlier.iter())
            .flat_map(|share| share.portion.parts.iter().zip(&share.files).zip(&share.table.data.pieces))
            .map(|((part, located), piece)| (&part.file, (part, located, piece)))
            .collect();
        let open = |part: &Part| {
            part.check()?;
            let located = match known.get(&part.file) {
                Some(&(same, located, piece)) if same == part => return Ok((located.clone(), piece.clone())),
                Some(&(_, located, _)) => located.clone(),
                None => locate(&part.file.path)?,
            };
            let file = DataFile::found((*located).as_ref().to_owned(), part.file.clone())?;
            Ok((located, Arc::new(Piece::of_rows(file, part.rows.clone()))))
        };
        let opened: Vec<_> = portion.parts.par_iter().map(open).collect::<Result<_>>()?;
        let (files, pieces) = opened.into_iter().unzip();
        let name = Name::new(None, &portion.table);
        let definition = Definition { name, columns: portion.columns.clone(), ..Definition::default() };
        let outline = match earlier {
            Some(earlier) => earlier.table.data.redefined(definition),
            None => TableData::empty(definition, Some(self.cache())),
        };
        let mut table = Table::stored(Arc::new(outline.with_pieces(pieces)), None);
        table.whole_rows = Some(portion.whole_rows);
        Ok(Arc::new(Share { table: Arc::new(table), portion, files }))
    }
}
