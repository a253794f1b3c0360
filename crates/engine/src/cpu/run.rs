//! Running a DataFusion plan, to its end or a chunk of batches at a time.
//!
//! One task makes each chunk, so a small result costs one task whichever way it is read.

use std::{
    iter,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use arrow::array::RecordBatch;
use basalt_column::BATCH_ROWS;
use datafusion::{
    common::DataFusionError,
    execution::{SendableRecordBatchStream as Stream, SessionState, TaskContext},
    logical_expr::LogicalPlan,
    physical_plan::{
        SpillManager, execute_stream,
        metrics::{ExecutionPlanMetricsSet, SpillMetrics},
    },
    physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner},
};
use futures::TryStreamExt;
use tokio::{
    runtime::{Builder, Runtime},
    task::JoinHandle,
};

use super::{FRUGAL_STATE, Memory, ORDERLY_STATE, PARTITIONING_STATE, STATE, order, probe};
use crate::{Canceller, Error, Result, sqlstate, stream::Batches};

const CHUNK_BYTES: usize = 4 << 20;
/// Rows that come slowly are passed on after this long.
const CHUNK_TIME: Duration = Duration::from_millis(100);

/// Never dropped, because dropping a runtime inside a caller's own runtime panics.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().thread_name("basalt-cpu").thread_stack_size(crate::STACK_BYTES).build()
});

/// Some batches, and the stream unless they are its last.
type Chunk = Result<(Vec<RecordBatch>, Option<Stream>), DataFusionError>;

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    Whole,
    Chunks,
    /// As `Chunks`, but the plan first runs to its end, into a temporary file.
    Spooled,
}

/// Runs a plan on all cores. Joins hash both sides in partitions if `large_joins`, and else share one table.
pub(crate) fn collect(
    plan: LogicalPlan,
    large_joins: bool,
    memory: &Memory,
    canceller: &Canceller,
) -> Result<Vec<RecordBatch>> {
    let state = if large_joins { &PARTITIONING_STATE } else { &STATE };
    Run::start(plan, state, Pace::Whole, memory, canceller)?.collect()
}

/// As [`collect`], but the plan starts when the first batch is asked for, and keeps one chunk ahead.
pub(crate) fn stream(plan: LogicalPlan, large_joins: bool, memory: Memory, canceller: Canceller) -> Batches {
    let state = match large_joins {
        true => &PARTITIONING_STATE,
        false if order::is_row_for_row(&plan) => &ORDERLY_STATE,
        false => &STATE,
    };
    // A plan that outgrows the limit starts again, so none of its rows may have left by then.
    let pace = if memory.is_limited() && holds_rows(&plan) { Pace::Spooled } else { Pace::Chunks };
    let start = move || match Run::start(plan, state, pace, &memory, &canceller) {
        Ok(run) => Box::new(run) as Batches,
        Err(error) => Box::new(iter::once(Err(error))),
    };
    Box::new(iter::once_with(start).flatten())
}

fn holds_rows(plan: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    matches!(plan, Join(_) | Aggregate(_) | Sort(_) | Window(_)) || plan.inputs().into_iter().any(holds_rows)
}

fn is_full(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

/// A plan at work. Dropping it stops the work.
struct Run {
    ready: std::vec::IntoIter<RecordBatch>,
    next_chunk: Option<JoinHandle<Chunk>>,
    stop: Arc<AtomicBool>,
    canceller: Canceller,
}

impl Run {
    /// Waits for the first chunk. A plan that runs out of memory before that gets a second, frugal try.
    fn start(
        plan: LogicalPlan,
        state: &'static SessionState,
        pace: Pace,
        memory: &Memory,
        canceller: &Canceller,
    ) -> Result<Self> {
        let mut run = Self::spawn(plan.clone(), state, pace, memory.context(state, false), canceller)?;
        let mut chunk = run.wait()?;
        if chunk.as_ref().is_err_and(is_full) {
            drop(run);
            run = Self::spawn(plan, &FRUGAL_STATE, pace, memory.context(&FRUGAL_STATE, true), canceller)?;
            chunk = run.wait()?;
        }
        run.accept(chunk).map(|()| run)
    }

    fn spawn(
        plan: LogicalPlan,
        state: &'static SessionState,
        pace: Pace,
        context: Arc<TaskContext>,
        canceller: &Canceller,
    ) -> Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let plan = probe::for_one_run(plan, stop.clone())?;
        let task = runtime()?.spawn(async move {
            let plan = DefaultPhysicalPlanner::default().create_physical_plan(&plan, state).await?;
            let stream = match state.config().target_partitions() {
                1 => order::execute(plan, context.clone())?,
                _ => execute_stream(plan, context.clone())?,
            };
            match pull(stream, pace).await? {
                (first, Some(rest)) if pace == Pace::Spooled => Ok((first, spool(rest, &context).await?)),
                chunk => Ok(chunk),
            }
        });
        Ok(Self { ready: Vec::new().into_iter(), next_chunk: Some(task), stop, canceller: canceller.clone() })
    }

    /// This thread watches the canceller, since the runtime's own may all be busy.
    fn wait(&mut self) -> Result<Chunk> {
        let Some(task) = &mut self.next_chunk else { return Ok(Ok((Vec::new(), None))) };
        let chunk = futures::executor::block_on(async {
            tokio::select! {
                chunk = task => Ok(chunk),
                () = self.canceller.cancelled() => Err(Error::cancelled()),
            }
        })?;
        self.next_chunk = None;
        chunk.map_err(|error| Error::internal(&error.to_string()))
    }

    fn accept(&mut self, chunk: Chunk) -> Result<()> {
        let (batches, rest) = chunk.map_err(|error| {
            let advice =
                "the query needs more memory than its limit leaves it, even with spilling; raise --memory";
            if is_full(&error) { Error::coded(sqlstate::OUT_OF_MEMORY, advice) } else { error.into() }
        })?;
        self.ready = batches.into_iter();
        if let Some(rest) = rest {
            self.next_chunk = Some(runtime()?.spawn(pull(rest, Pace::Chunks)));
        }
        Ok(())
    }
}

impl Iterator for Run {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.len() == 0 && self.next_chunk.is_some() {
            if let Err(error) = self.wait().and_then(|chunk| self.accept(chunk)) {
                return Some(Err(error));
            }
        }
        self.ready.next().map(Ok)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // After an error or a LIMIT, too, other partitions may be at work.
        self.stop.store(true, Relaxed);
        self.next_chunk.iter().for_each(JoinHandle::abort);
    }
}

fn runtime() -> Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(|error| {
        Error::coded(sqlstate::INSUFFICIENT_RESOURCES, format!("cannot start the CPU's threads: {error}"))
    })
}

async fn pull(mut stream: Stream, pace: Pace) -> Chunk {
    let (mut batches, mut rows, mut bytes, start) = (Vec::new(), 0, 0, Instant::now());
    while let Some(batch) = stream.try_next().await? {
        (rows, bytes) = (rows + batch.num_rows(), bytes + batch.get_array_memory_size());
        batches.push(batch);
        // The bytes alone would mislead: a few rows of text count the whole of their dictionary.
        let is_large = rows >= BATCH_ROWS && bytes >= CHUNK_BYTES;
        if pace != Pace::Whole && is_large || pace == Pace::Chunks && start.elapsed() >= CHUNK_TIME {
            return Ok((batches, Some(stream)));
        }
    }
    Ok((batches, None))
}

/// The same batches, from a file that they have all been written to.
async fn spool(mut stream: Stream, context: &TaskContext) -> Result<Option<Stream>, DataFusionError> {
    let metrics = SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0);
    let files = SpillManager::new(context.runtime_env(), metrics, stream.schema());
    let mut file = files.create_in_progress_file("keeping a result")?;
    while let Some(batch) = stream.try_next().await? {
        file.append_batch(&batch)?;
    }
    file.finish()?.map(|file| files.read_spill_as_stream(file, None)).transpose()
}
