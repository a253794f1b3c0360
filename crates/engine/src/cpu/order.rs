//! Keeping a table's rows in their own order while several threads read it, so that a LIMIT shows the first.
//!
//! A scan deals its batches out to its partitions in turn, so taking one from each in turn restores the order.

use std::{collections::VecDeque, sync::Arc};

use arrow::datatypes::SchemaRef;
use datafusion::{
    common::{
        Result,
        tree_node::{Transformed, TreeNode},
    },
    execution::{SendableRecordBatchStream as Stream, TaskContext},
    logical_expr::LogicalPlan,
    physical_plan::{
        ExecutionPlan,
        coalesce_partitions::CoalescePartitionsExec,
        common::spawn_buffered,
        execute_stream_partitioned,
        stream::RecordBatchStreamAdapter,
        streaming::{PartitionStream, StreamingTableExec},
    },
};
use futures::TryStreamExt;

/// Whether each batch of one table gives at most one batch of the result.
pub(super) fn is_row_for_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_row_for_row(&projection.input),
        LogicalPlan::Limit(limit) => is_row_for_row(&limit.input),
        other => matches!(other, LogicalPlan::TableScan(_)),
    }
}

pub(super) fn execute(plan: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<Stream> {
    let orderly = |plan: Arc<dyn ExecutionPlan>| {
        let Some(merge) = plan.downcast_ref::<CoalescePartitionsExec>() else {
            return Ok(Transformed::no(plan));
        };
        let merged = Arc::new(InTurn { schema: plan.schema(), input: merge.input().clone() });
        let scan = StreamingTableExec::try_new(plan.schema(), vec![merged], None, [], false, plan.fetch())?;
        Ok(Transformed::yes(Arc::new(scan) as Arc<dyn ExecutionPlan>))
    };
    in_turn(plan.transform_up(orderly)?.data, context)
}

#[derive(Debug)]
struct InTurn {
    schema: SchemaRef,
    input: Arc<dyn ExecutionPlan>,
}

impl PartitionStream for InTurn {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> Stream {
        let started = futures::stream::iter([in_turn(self.input.clone(), context)]);
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), started.try_flatten()))
    }
}

fn in_turn(plan: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<Stream> {
    let schema = plan.schema();
    let mut partitions = execute_stream_partitioned(plan, context)?;
    if partitions.len() == 1 {
        return Ok(partitions.remove(0));
    }
    let queue: VecDeque<Stream> = partitions.into_iter().map(|stream| spawn_buffered(stream, 2)).collect();
    let batches = futures::stream::try_unfold(queue, async |mut queue| {
        while let Some(mut partition) = queue.pop_front() {
            if let Some(batch) = partition.try_next().await? {
                queue.push_back(partition);
                return Ok(Some((batch, queue)));
            }
        }
        Ok(None)
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
}
