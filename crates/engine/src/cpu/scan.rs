//! Scanning a stored table. Rows are chosen by their codes, and those that pass are decoded a batch at a time, so
//! no table is ever whole in Arrow.

use std::{
    fmt,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::{Field, Schema, SchemaRef},
};
use basalt_column::{BATCH_ROWS, Column, Selection};
use basalt_store::Table;
use datafusion::{
    catalog::streaming::StreamingTable,
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{Filter, LogicalPlan},
    physical_plan::{stream::RecordBatchStreamAdapter, streaming::PartitionStream},
};

use super::{HostFilter, expr::filter, plan::scan, renamed, sieve::Sieve};
use crate::{
    Error, Result,
    plan::{Expr, Id},
};

/// A thread is given at least this many runs of rows.
const MIN_PARTITION_RUNS: usize = 4;
/// Rows are tested this many batches at a time at most, so that those that pass still make a fair batch.
const MAX_RUN_BATCHES: usize = 16;

/// Some rows of a table, and what they have to pass.
pub(crate) struct Scan<'a> {
    pub table: &'a Table,
    pub columns: &'a [(Id, usize)],
    pub rows: Range<usize>,
    pub predicates: &'a [Expr],
    /// Of the rows, that is expected to pass all the predicates.
    pub share: f64,
    pub filters: &'a [HostFilter],
    pub keep: &'a [Id],
    /// Counts the rows that have been looked at.
    pub progress: Option<Arc<AtomicU64>>,
}

struct Reader {
    schema: SchemaRef,
    columns: Vec<Arc<Column>>,
    sieves: Vec<Sieve>,
    progress: Option<Arc<AtomicU64>>,
}

/// A segment, and rows of it.
type Run = (usize, Range<usize>);

impl Reader {
    /// One batch even if no row passes, so that taking one from each partition in turn keeps the table's order.
    fn read(&self, (segment, rows): Run) -> Result<RecordBatch> {
        self.progress.iter().for_each(|progress| _ = progress.fetch_add(rows.len() as u64, Relaxed));
        let mut rows = Selection::Run(rows);
        if self.sieves.iter().any(|sieve| sieve.excludes(segment)) {
            rows.clear();
        }
        for sieve in &self.sieves {
            if !rows.is_empty() {
                sieve.sift(segment, &mut rows)?;
            }
        }
        let arrays = self.columns.iter().map(|column| column.segments()[segment].decode_selected(&rows));
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect(), &options)?)
    }
}

struct Partition {
    reader: Arc<Reader>,
    runs: Vec<Run>,
}

impl fmt::Debug for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} runs", self.runs.len())
    }
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.reader.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let reader = self.reader.clone();
        let batches = self.runs.clone().into_iter().map(move |run| Ok(reader.read(run)?));
        Box::pin(RecordBatchStreamAdapter::new(self.schema().clone(), futures::stream::iter(batches)))
    }
}

impl Scan<'_> {
    /// The columns `keep` of the rows that pass.
    pub fn plan(&self) -> Result<LogicalPlan> {
        let others: Vec<&Expr> =
            self.predicates.iter().filter(|predicate| Sieve::column_of(predicate).is_none()).collect();
        let read: Vec<Id> = others.iter().flat_map(|predicate| predicate.columns()).collect();
        let ids = self
            .columns
            .iter()
            .map(|column| column.0)
            .filter(|id| self.keep.contains(id) || read.contains(id));
        let columns = ids.map(|id| Ok((id, self.column(id)?))).collect::<Result<Vec<_>>>()?;
        let field =
            |(id, column): &(Id, Arc<Column>)| Field::new(super::name(*id), column.data_type().clone(), true);
        let schema = Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()));
        let columns = columns.into_iter().map(|column| column.1).collect();
        let reader = Arc::new(Reader {
            schema: schema.clone(),
            columns,
            sieves: self.sieves()?,
            progress: self.progress.clone(),
        });

        let threads = super::STATE.config().target_partitions();
        let runs = self.runs(threads);
        // Dealing the runs out in turn shares the work when the rows that pass a filter lie together.
        let count = (runs.len() / MIN_PARTITION_RUNS).clamp(1, threads);
        let partition = |first: usize| {
            let runs = runs.iter().skip(first).step_by(count).cloned().collect();
            Arc::new(Partition { reader: reader.clone(), runs }) as Arc<dyn PartitionStream>
        };
        let mut plan = scan(Arc::new(StreamingTable::try_new(schema, (0..count).map(partition).collect())?))?;
        if !others.is_empty() {
            plan = LogicalPlan::Filter(Filter::try_new(filter(others), Arc::new(plan))?);
        }
        renamed(plan, self.keep.iter().map(|&id| (id, id)))
    }

    fn column(&self, id: Id) -> Result<Arc<Column>> {
        let column = self.columns.iter().find(|column| column.0 == id);
        Ok(self.table.column(column.ok_or_else(|| Error::internal("a scan lacks a column"))?.1)?)
    }

    /// Those that are expected to drop the most come first.
    fn sieves(&self) -> Result<Vec<Sieve>> {
        let mut sieves = Vec::new();
        for &(id, _) in self.columns {
            let own: Vec<&Expr> =
                self.predicates.iter().filter(|predicate| Sieve::column_of(predicate) == Some(id)).collect();
            if !own.is_empty() {
                let share = self.share.powf(own.len() as f64 / self.predicates.len() as f64);
                sieves
                    .extend(Sieve::all(id, &self.column(id)?, &own)?.into_iter().map(|sieve| (share, sieve)));
            }
        }
        for filter in self.filters {
            sieves.push((filter.share, Sieve::among(self.column(filter.column)?, filter.keys.clone())));
        }
        sieves.sort_by(|a, b| a.1.is_slow().cmp(&b.1.is_slow()).then(a.0.total_cmp(&b.0)));
        Ok(sieves.into_iter().map(|sieve| sieve.1).collect())
    }

    fn runs(&self, threads: usize) -> Vec<Run> {
        let share = self.filters.iter().fold(self.share, |share, filter| share * filter.share);
        let most = (self.rows.len() / (threads * MIN_PARTITION_RUNS * BATCH_ROWS)).clamp(1, MAX_RUN_BATCHES);
        let length = (share.recip() as usize).clamp(1, most) * BATCH_ROWS;
        let mut next = 0;
        let of_segment = |(segment, &rows): (usize, &usize)| {
            let start = next;
            next += rows;
            let end = self.rows.end.saturating_sub(start).min(rows);
            let firsts = (self.rows.start.saturating_sub(start)..end).step_by(length);
            firsts.map(move |first| (segment, first..end.min(first + length)))
        };
        self.table.segment_rows().iter().enumerate().flat_map(of_segment).collect()
    }
}
