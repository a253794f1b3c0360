//! Files as a stream of rows for the CPU, in their own order. Several groups are read ahead, each on a thread.

use std::{
    collections::VecDeque,
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use arrow::{
    array::RecordBatch,
    datatypes::{Schema, SchemaRef},
};
use basalt_column::Source;
use datafusion::{
    catalog::{Session, TableProvider, streaming::StreamingTable},
    common::Result as DataFusionResult,
    datasource::{DefaultTableSource, TableType, provider_as_source},
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::Expr,
    physical_plan::{ExecutionPlan, stream::RecordBatchStreamAdapter, streaming::PartitionStream},
};
use tokio::sync::mpsc;

use super::{FileTable, kept::OpenFiles, of_source};
use crate::{
    Error, Result,
    plan::{Id, Operator, Query},
    sqlstate,
};

/// Enough for a row group of the usual size, so that its thread need not wait for its turn.
const BATCHES_AHEAD: usize = 16;
/// What those batches and their decoder are taken to hold.
const GROUP_BYTES: usize = 64 << 20;

#[derive(Clone)]
pub(crate) struct Streamed {
    pub name: String,
    pub expected_rows: f64,
    exceeds_memory: bool,
    files: Arc<OpenFiles>,
    groups: Vec<usize>,
    columns: Vec<usize>,
    schema: SchemaRef,
    groups_ahead: usize,
}

impl Streamed {
    pub(super) fn operator(
        file: &FileTable,
        name: &str,
        groups: Vec<usize>,
        (expected_rows, exceeds_memory): (f64, bool),
        columns: &[(Id, usize)],
    ) -> Operator {
        let all = file.files.dataset.schema();
        let fields: Vec<_> = columns.iter().map(|column| all.fields()[column.1].clone()).collect();
        let stream = Self {
            name: name.to_owned(),
            expected_rows,
            exceeds_memory,
            files: file.files.clone(),
            groups,
            columns: columns.iter().map(|column| column.1).collect(),
            schema: Arc::new(Schema::new(fields)),
            groups_ahead: (file.database.files().budget() / GROUP_BYTES)
                .clamp(1, rayon::current_num_threads()),
        };
        let columns = columns.iter().map(|column| column.0).zip(0..).collect();
        Operator::Generate { source: provider_as_source(Arc::new(stream)), columns }
    }

    pub fn of(operator: &Operator) -> Option<&Self> {
        let Operator::Generate { source, .. } = operator else { return None };
        source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()
    }

    /// The thread stops once nobody waits for its batches.
    fn start(&self, group: usize) -> Result<mpsc::Receiver<Result<RecordBatch>>> {
        let ((sender, receiver), files, columns) =
            (mpsc::channel(BATCHES_AHEAD), self.files.clone(), self.columns.clone());
        let work = move || {
            let send_all = || {
                for batch in files.dataset.read_group(group, &columns, usize::MAX).map_err(of_source)? {
                    if sender.blocking_send(Ok(batch.map_err(of_source)?)).is_err() {
                        break;
                    }
                }
                Ok(())
            };
            let sent = catch_unwind(AssertUnwindSafe(send_all));
            if let Err(error) = sent.unwrap_or_else(|_| Err(Error::internal("a panic while reading a file")))
            {
                _ = sender.blocking_send(Err(error));
            }
        };
        let thread = std::thread::Builder::new().name("basalt-file".into()).spawn(work);
        thread.map(|_| receiver).map_err(|error| {
            Error::coded(sqlstate::INSUFFICIENT_RESOURCES, format!("cannot start a thread: {error}"))
        })
    }
}

/// Whether a query streams files for want of memory. A GPU would take their rows whole.
pub(crate) fn exceed_memory(query: &Query) -> bool {
    query.nodes().iter().any(|node| Streamed::of(&node.operator).is_some_and(|files| files.exceeds_memory))
}

impl fmt::Debug for Streamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartitionStream for Streamed {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let start = (self.clone(), VecDeque::new(), 0);
        let batches = futures::stream::try_unfold(start, |(this, mut running, mut done)| async move {
            loop {
                // Few at first, as a LIMIT may want no more.
                while running.len() < this.groups_ahead.min(2 * done + 1)
                    && let Some(&group) = this.groups.get(done + running.len())
                {
                    running.push_back(this.start(group)?);
                }
                let Some(first) = running.front_mut() else { return Ok(None) };
                if let Some(batch) = first.recv().await {
                    return Ok(Some((batch?, (this, running, done))));
                }
                running.pop_front();
                done += 1;
            }
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

#[async_trait::async_trait]
impl TableProvider for Streamed {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        let table = StreamingTable::try_new(self.schema.clone(), vec![Arc::new(self.clone())])?;
        table.scan(state, projection, filters, limit).await
    }
}
