//! One version of a table.
//!
//! **Invariant:** a table never changes, and all its columns are cut into segments at the same rows.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::{DataType, SchemaRef};
use basalt_column::{BATCH_ROWS, Column, Segment, isolated};
use parking_lot::Mutex;
use rayon::prelude::*;

use crate::cache::{Cache, Slot};
use crate::folder::Pin;
use crate::history::History;
use crate::piece::Piece;
use crate::{Definition, Error, Name, Result};

/// The id under which row numbers are kept like a column.
const ROW_NUMBERS: i32 = -1;

/// A table of a [`Snapshot`](crate::Snapshot). It stays readable for as long as it is held, even alone.
#[derive(Debug)]
pub struct Table {
    pub(crate) data: Arc<TableData>,
    supplier: Option<Supplier>,
    /// Of the table that this is a share of.
    pub(crate) whole_rows: Option<u64>,
    _pin: Option<Arc<Pin>>,
}

/// All of a table but its pin: what successive snapshots share, without keeping old generations alive.
#[derive(Debug)]
pub(crate) struct TableData {
    pub(crate) definition: Arc<Definition>,
    pub(crate) schema: SchemaRef,
    pub(crate) pieces: Vec<Arc<Piece>>,
    pub(crate) history: History,
    segment_rows: Vec<usize>,
    /// One for each column, and the last for the row numbers.
    slots: Vec<OnceLock<Arc<Slot>>>,
    lineage: Arc<Lineage>,
}

/// What all versions of a table share.
#[derive(Debug)]
struct Lineage {
    /// `None` in memory, where nothing can be evicted.
    cache: Option<Arc<Cache>>,
    /// By column id, the slot that was filled last. The next version of the column is made from it.
    recent: Mutex<HashMap<i32, Arc<Slot>>>,
}

type Supply = dyn Fn(usize) -> Result<Arc<Column>> + Send + Sync;

struct Supplier(Box<Supply>);

impl std::fmt::Debug for Supplier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Supplier")
    }
}

impl Table {
    pub(crate) fn stored(data: Arc<TableData>, pin: Option<Arc<Pin>>) -> Table {
        Table { data, supplier: None, whole_rows: None, _pin: pin }
    }

    /// A table of no database. `supply` gives a column whenever it is asked for, so it should keep them. The
    /// columns have `schema`'s types, which are canonical, and are cut at `segment_rows`.
    pub fn supplied(
        name: &str,
        schema: SchemaRef,
        segment_rows: Vec<usize>,
        supply: impl Fn(usize) -> Result<Arc<Column>> + Send + Sync + 'static,
    ) -> Table {
        let definition = Definition { name: Name::new(None, name), ..Definition::default() };
        let data = TableData { schema, segment_rows, ..TableData::empty(definition, None) };
        Table {
            data: Arc::new(data),
            supplier: Some(Supplier(Box::new(supply))),
            whole_rows: None,
            _pin: None,
        }
    }

    /// Its [full name](Name::full).
    pub fn name(&self) -> &str {
        &self.data.definition.name.full
    }

    /// A [supplied](Self::supplied) table's has only the name.
    pub fn definition(&self) -> &Definition {
        &self.data.definition
    }

    /// Its types are [canonical](basalt_column::canonical_type).
    pub fn schema(&self) -> &SchemaRef {
        &self.data.schema
    }

    pub fn rows(&self) -> u64 {
        self.data.rows()
    }

    /// The number of rows in each segment; never 0.
    pub fn segment_rows(&self) -> &[usize] {
        &self.data.segment_rows
    }

    /// The `index`th column. From disk, it is read on all cores at its first use and then kept while there is
    /// room. Any thread may call this, rayon's too.
    ///
    /// # Panics
    /// If the table has no such column.
    pub fn column(&self, index: usize) -> Result<Arc<Column>> {
        if let Some(Supplier(supply)) = &self.supplier {
            return supply(index);
        }
        let (data, columns) = (&*self.data, &self.data.definition.columns);
        let column = &columns[index];
        data.keep(index, column.id, self.schema().field(index).data_type(), |_| {
            let at_hand = data.pieces.iter().map(|piece| piece.loaded(column)).collect();
            data.complete(at_hand, |piece| data.pieces[piece].read(column, columns))
        })
    }

    /// A column of BIGINT with the position of each row, from 0.
    pub fn row_numbers(&self) -> Result<Arc<Column>> {
        let data = &*self.data;
        let ranges: Vec<_> = data.row_ranges().map(|rows| rows.start as i64..rows.end as i64).collect();
        data.keep(data.slots.len() - 1, ROW_NUMBERS, &DataType::Int64, |previous| {
            let earlier = |piece: usize| {
                let segment = previous?.segments().get(piece)?;
                let wanted = (ranges[piece].start.into(), i128::from(ranges[piece].end) - 1);
                (segment.coded()?.0.range()? == wanted).then(|| segment.clone())
            };
            data.complete((0..ranges.len()).map(earlier).collect(), |piece| {
                Ok(Arc::new(Segment::encode(&Int64Array::from_iter_values(ranges[piece].clone()))))
            })
        })
    }

    /// The `index`th column as it was last read, perhaps from another version, if it is in memory just now.
    pub fn loaded_column(&self, index: usize) -> Option<Arc<Column>> {
        self.data.lineage.recent_column(self.data.definition.columns.get(index)?.id)
    }

    /// A stored column's values in `rows`, which ascend. Only their segments are read.
    pub fn take(&self, column: usize, rows: &[u64]) -> Result<ArrayRef> {
        self.data.take(column, rows)
    }

    /// Its Parquet files, in row order. A table in memory has none.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.data.pieces.iter().filter_map(|piece| Some(piece.file.as_ref()?.path.as_path()))
    }

    /// Checks every byte of its files against the manifest, and returns an error for each that is not whole.
    pub fn damage(&self) -> Vec<Error> {
        self.data.pieces.par_iter().filter_map(|piece| piece.file.as_ref()?.verify().err()).collect()
    }

    /// The first [damage](Self::damage), if there is any.
    pub fn verify(&self) -> Result<()> {
        self.damage().into_iter().next().map_or(Ok(()), Err)
    }
}

impl TableData {
    pub(crate) fn empty(definition: Definition, cache: Option<Arc<Cache>>) -> TableData {
        let (schema, lineage) = (definition.schema(), Lineage { cache, recent: Mutex::default() });
        TableData::new(Arc::new(definition), schema, Vec::new(), History::default(), Arc::new(lineage))
    }

    fn new(
        definition: Arc<Definition>,
        schema: SchemaRef,
        pieces: Vec<Arc<Piece>>,
        history: History,
        lineage: Arc<Lineage>,
    ) -> TableData {
        let segment_rows = pieces.iter().map(|piece| piece.rows).collect();
        let slots = vec![OnceLock::new(); definition.columns.len() + 1];
        TableData { definition, schema, pieces, history, segment_rows, slots, lineage }
    }

    /// The version that has `pieces`.
    pub(crate) fn with_pieces(&self, pieces: Vec<Arc<Piece>>) -> TableData {
        let (definition, schema) = (self.definition.clone(), self.schema.clone());
        TableData::new(definition, schema, pieces, self.history.clone(), self.lineage.clone())
    }

    /// The version that has `definition`, and the same pieces.
    pub(crate) fn redefined(&self, definition: Definition) -> TableData {
        let is_kept = |id: i32| id == ROW_NUMBERS || definition.columns.iter().any(|column| column.id == id);
        self.lineage.recent.lock().retain(|&id, _| is_kept(id));
        let (schema, pieces) = (definition.schema(), self.pieces.clone());
        TableData::new(Arc::new(definition), schema, pieces, self.history.clone(), self.lineage.clone())
    }

    pub(crate) fn name(&self) -> &str {
        &self.definition.name.full
    }

    pub(crate) fn rows(&self) -> u64 {
        self.segment_rows.iter().map(|&rows| rows as u64).sum()
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.lineage.cache.is_some()
    }

    /// The rows of each piece.
    pub(crate) fn row_ranges(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        self.segment_rows.iter().scan(0, |end, &rows| Some(std::mem::replace(end, *end + rows as u64)..*end))
    }

    /// The column in a slot. If that is empty, `segments` fills it, given the column's previous version.
    fn keep(
        &self,
        slot: usize,
        id: i32,
        data_type: &DataType,
        segments: impl FnOnce(Option<&Column>) -> Result<Vec<Arc<Segment>>>,
    ) -> Result<Arc<Column>> {
        let cache = self.lineage.cache.as_ref();
        let slot = self.slots[slot].get_or_init(|| cache.map_or_else(Arc::default, |cache| cache.slot()));
        cache.inspect(|cache| cache.touch(slot));
        if let Some(column) = &*slot.column.lock() {
            return Ok(column.clone());
        }
        // Another process may have given the id to a column of a new table with the same name.
        let previous = self.lineage.recent_column(id).filter(|previous| previous.data_type() == data_type);
        let mut kept = slot.column.lock();
        if let Some(column) = &*kept {
            return Ok(column.clone());
        }
        let segments = segments(previous.as_deref())?;
        let column = match previous {
            Some(same) if same.segments().iter().map(Arc::as_ptr).eq(segments.iter().map(Arc::as_ptr)) => {
                same
            }
            Some(previous) => Arc::new(previous.with_segments(segments)),
            None => Arc::new(Column::new(data_type.clone(), segments)),
        };
        *kept = Some(column.clone());
        drop(kept);
        self.lineage.recent.lock().insert(id, slot.clone());
        cache.inspect(|cache| cache.admit(slot, &column));
        Ok(column)
    }

    /// A segment for each piece: the one at hand, or else the one that `make` gives.
    fn complete(
        &self,
        at_hand: Vec<Option<Arc<Segment>>>,
        make: impl Fn(usize) -> Result<Arc<Segment>> + Sync,
    ) -> Result<Vec<Arc<Segment>>> {
        let lacking = || self.segment_rows.iter().zip(&at_hand).filter(|pair| pair.1.is_none());
        let segment = |piece: usize| at_hand[piece].clone().map_or_else(|| make(piece), Ok);
        if lacking().count() > 1 && lacking().map(|pair| pair.0).sum::<usize>() > BATCH_ROWS {
            return isolated(|| (0..at_hand.len()).into_par_iter().with_max_len(1).map(segment).collect());
        }
        (0..at_hand.len()).map(segment).collect()
    }
}

impl Lineage {
    fn recent_column(&self, id: i32) -> Option<Arc<Column>> {
        let slot = self.recent.lock().get(&id)?.clone();
        // A slot is locked for long only while it is empty.
        slot.column.try_lock_for(Duration::from_millis(20))?.clone()
    }
}
