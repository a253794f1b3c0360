//! Scanning a stored table: codes are decoded a batch at a time, so no table is ever whole in Arrow.

use std::{fmt, ops::Range, sync::Arc};

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::{Field, Schema, SchemaRef},
};
use basalt_column::{BATCH_ROWS, Column};
use basalt_store::Table;
use datafusion::{
    catalog::{TableProvider, streaming::StreamingTable},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_plan::{stream::RecordBatchStreamAdapter, streaming::PartitionStream},
};

use crate::{Result, plan::Id};

/// A thread is given at least this many batches.
const MIN_PARTITION_BATCHES: usize = 4;

#[derive(Clone)]
struct Partition {
    schema: SchemaRef,
    columns: Vec<Arc<Column>>,
    /// Each batch's segment, and its rows there.
    batches: Vec<(usize, Range<usize>)>,
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} batches", self.batches.len())
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let Partition { schema, columns, batches } = self.clone();
        let decode = move |(segment, rows): (usize, Range<usize>)| {
            let arrays =
                columns.iter().map(|column| column.segments()[segment].decode(rows.clone())).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
        };
        Box::pin(RecordBatchStreamAdapter::new(
            self.schema.clone(),
            futures::stream::iter(batches.into_iter().map(decode)),
        ))
    }
}

pub(super) fn provider(
    table: &Table,
    wanted: &[(Id, usize)],
    rows: Range<usize>,
) -> Result<Arc<dyn TableProvider>> {
    let columns = wanted.iter().map(|&(_, index)| table.column(index)).collect::<Result<Vec<_>, _>>()?;
    let field = |(&(id, _), column): (&(Id, usize), &Arc<Column>)| {
        Field::new(super::name(id), column.data_type().clone(), true)
    };
    let schema = Arc::new(Schema::new(wanted.iter().zip(&columns).map(field).collect::<Vec<_>>()));
    let mut next = 0;
    let of_segment = |(segment, &length): (usize, &usize)| {
        let start = next;
        next += length;
        let end = rows.end.saturating_sub(start).min(length);
        (rows.start.saturating_sub(start)..end)
            .step_by(BATCH_ROWS)
            .map(move |first| (segment, first..end.min(first + BATCH_ROWS)))
    };
    let batches: Vec<_> = table.segment_rows().iter().enumerate().flat_map(of_segment).collect();
    // Dealing the batches out in turn shares the work when the rows that pass a filter lie together.
    let count = (batches.len() / MIN_PARTITION_BATCHES).clamp(1, super::STATE.config().target_partitions());
    let partition = |first: usize| {
        let batches = batches.iter().skip(first).step_by(count).cloned().collect();
        Arc::new(Partition { schema: schema.clone(), columns: columns.clone(), batches })
            as Arc<dyn PartitionStream>
    };
    Ok(Arc::new(StreamingTable::try_new(schema.clone(), (0..count).map(partition).collect())?))
}
