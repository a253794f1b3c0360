//! A stage as a query of its own, which one process runs once it has the stage's inputs.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, new_empty_array},
    compute::{cast, concat},
    datatypes::{DataType, Field, FieldRef},
    ipc::{reader::StreamReader, writer::StreamWriter},
};
use basalt_column::Column;
use basalt_store::Table;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result, cpu,
    plan::{Columns, Id, Node, Operator, Query},
};

/// From this many rows on, an input is made a table: scans test codes, and can be streamed and cut into parts.
const TABLE_ROWS: usize = 1 << 16;

/// What a worker is sent of a stage.
#[derive(Serialize, Deserialize)]
pub(super) struct Fragment {
    pub stage: usize,
    /// Its own leaves are only places for `leaves`, from left to right.
    pub root: Node,
    /// Where a leaf's rows come from, and the position there of each of its columns.
    pub leaves: Vec<(Origin, Vec<(Id, usize)>)>,
    /// Whether its rows stay on the worker.
    pub is_kept: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Origin {
    /// The worker's share of one of the query's tables.
    Table(usize),
    /// What the next of the task's exchanges brings from this stage, which has these columns.
    Exchange(usize, Vec<Id>),
    /// What the worker has kept of this stage.
    Kept(usize),
    /// [Packed](pack) rows of the coordinator's.
    Sent(Vec<u8>),
}

/// `ty`, with plain texts where it has views.
fn without_views(ty: &DataType) -> DataType {
    let member =
        |field: &FieldRef| Arc::new(Field::clone(field).with_data_type(without_views(field.data_type())));
    match ty {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::BinaryView => DataType::LargeBinary,
        DataType::List(item) => DataType::List(member(item)),
        DataType::LargeList(item) => DataType::LargeList(member(item)),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(member(item), *length),
        DataType::Map(entry, is_sorted) => DataType::Map(member(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(member).collect()),
        other => other.clone(),
    }
}

/// The rows as they travel. A view would bring every buffer that it could point into, and the library that sends
/// them compacts only those that are not nested.
pub(super) fn portable(batch: &RecordBatch) -> Result<RecordBatch> {
    let column = |column: &ArrayRef| match column.data_type() {
        // With a second array `concat` copies, which lets go of the rest of a sliced list's items.
        ty if ty.is_nested() => cast(&concat(&[column, &new_empty_array(ty)])?, &without_views(ty)),
        _ => Ok(column.clone()),
    };
    Ok(numbered(batch.columns().iter().map(column).collect::<Result<_, _>>()?, batch.num_rows()))
}

pub(super) fn pack(batch: &RecordBatch) -> Result<Vec<u8>> {
    let compact = |column: &ArrayRef| -> ArrayRef {
        match column.data_type() {
            DataType::Utf8View => Arc::new(column.as_string_view().gc()),
            DataType::BinaryView => Arc::new(column.as_binary_view().gc()),
            _ => column.clone(),
        }
    };
    let batch = numbered(portable(batch)?.columns().iter().map(compact).collect(), batch.num_rows());
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(&batch)?;
    Ok(writer.into_inner()?)
}

pub(super) fn unpack(bytes: &[u8], types: &[DataType]) -> Result<RecordBatch> {
    let batch = StreamReader::try_new(bytes, None)?.next();
    joined(&[batch.ok_or_else(|| Error::internal("a task lacks its rows"))??], types)
}

fn numbered(columns: Vec<ArrayRef>, rows: usize) -> RecordBatch {
    cpu::batch(&Vec::from_iter((0..columns.len() as u32).map(Id)), columns, rows)
}

/// The rows of an earlier stage.
#[derive(Clone)]
pub(super) enum Input {
    Rows(RecordBatch),
    Table(Arc<Table>),
}

impl Input {
    /// The order of the rows is not kept.
    pub fn of(batches: &[RecordBatch], types: &[DataType]) -> Result<Self> {
        let rows = rows_in(batches);
        if rows < TABLE_ROWS {
            return joined(batches, types).map(Self::Rows);
        }
        let column = |&(index, ty): &(usize, &DataType)| {
            Ok(Arc::new(Column::from_arrays(ty, &arrays(batches, index, ty)?)))
        };
        let columns = crate::gpu::each_column(&Vec::from_iter(types.iter().enumerate()), rows, column);
        let columns: Vec<Arc<Column>> = columns.into_iter().collect::<Result<_>>()?;
        let segment_rows = columns[0].segments().iter().map(|segment| segment.len()).collect();
        let schema = joined(&[], types)?.schema();
        let supply = move |index: usize| Ok(columns[index].clone());
        Ok(Self::Table(Arc::new(Table::supplied("received rows", schema, segment_rows, supply))))
    }

    /// Makes `leaf` a reader of these rows.
    pub fn feed(self, leaf: &mut Node, columns: Vec<(Id, usize)>) {
        let rows;
        (rows, leaf.operator) = match self {
            Self::Rows(batch) => (batch.num_rows() as u64, Operator::Values { batch, columns }),
            Self::Table(table) => (table.rows(), Operator::Scan { table, columns }),
        };
        leaf.rows = rows.max(1) as f64;
    }
}

pub(super) fn rows_in(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

/// A column of each batch. A nested type's members may have [changed](portable) on the way.
fn arrays(batches: &[RecordBatch], index: usize, ty: &DataType) -> Result<Vec<ArrayRef>> {
    Ok(batches.iter().map(|batch| cast(batch.column(index), ty)).collect::<Result<_, _>>()?)
}

/// The batches as one, whose columns have exactly `types`.
pub(super) fn joined(batches: &[RecordBatch], types: &[DataType]) -> Result<RecordBatch> {
    let column = |(index, ty)| match &arrays(batches, index, ty)?[..] {
        [] => Ok(new_empty_array(ty)),
        arrays => Ok(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
    };
    Ok(numbered(types.iter().enumerate().map(column).collect::<Result<_>>()?, rows_in(batches)))
}

pub(super) fn types_of(ids: &[Id], columns: &Columns) -> Vec<DataType> {
    ids.iter().map(|&id| columns[id].ty.clone()).collect()
}

/// Visits the nodes that have no inputs, from left to right.
pub(super) fn each_leaf(node: &mut Node, visit: &mut dyn FnMut(&mut Node) -> Result<()>) -> Result<()> {
    if node.inputs.is_empty() {
        return visit(node);
    }
    node.inputs.iter_mut().try_for_each(|input| each_leaf(input, visit))
}

/// `root`, whose leaves have all been fed, as a query.
pub(super) fn query_of(root: Node, columns: Columns) -> Query {
    let mut query = Query {
        root,
        subplans: Vec::new(),
        columns,
        result: Vec::new(),
        files: Vec::new(),
        is_for_cpu: false,
    };
    crate::text::share_automata(&mut query);
    query
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    bincode::serialize(value).map_err(|error| Error::internal(&format!("cannot encode a message: {error}")))
}

pub(super) fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    bincode::deserialize(bytes).map_err(|error| Error::internal(&format!("cannot decode a message: {error}")))
}
