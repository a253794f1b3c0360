//! The CPU engine: our plans as DataFusion's, with kernels of our own where its answers are not SQL's.

mod aggregate;
mod builtins;
mod cast;
mod expr;
mod kernels;
mod memory;
mod patterns;
mod plan;
mod probe;
mod scan;
mod sieve;

use std::sync::{
    Arc, LazyLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{Field, Schema},
};
use datafusion::{
    common::DataFusionError,
    execution::{SessionState, SessionStateBuilder, TaskContext},
    logical_expr::LogicalPlan,
    physical_optimizer::optimizer::PhysicalOptimizer,
    physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner},
    prelude::SessionConfig,
};
use tokio::runtime::{Builder, Runtime};

pub(crate) use self::{
    builtins::Builtin,
    expr::{Evaluator, evaluate_constant, exact_value},
    kernels::NEGATIVE_ROOT,
    memory::Memory,
    plan::{limited, of_batches, operator, renamed},
    probe::counted,
    scan::Scan,
    sieve::{HostFilter, among},
};
use crate::{Canceller, Error, Result, plan::Id};

/// Functions and settings. It holds no tables, and is the same for every database.
pub(crate) static STATE: LazyLock<SessionState> =
    LazyLock::new(|| state(SessionConfig::new().with_repartition_joins(false)));
static PARTITIONING_STATE: LazyLock<SessionState> = LazyLock::new(|| state(SessionConfig::new()));
/// Hash joins cannot spill, so this one sorts and merges, in few partitions.
static FRUGAL_STATE: LazyLock<SessionState> = LazyLock::new(|| {
    let config = SessionConfig::new()
        .with_target_partitions(2)
        .with_batch_size(2048)
        .with_sort_spill_reservation_bytes(1 << 20);
    state(config.set_bool("datafusion.optimizer.prefer_hash_join", false))
});

/// Never dropped, because dropping a runtime inside a caller's own runtime panics.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().thread_name("basalt-cpu").thread_stack_size(crate::STACK_BYTES).build()
});

fn state(mut config: SessionConfig) -> SessionState {
    let options = config.options_mut();
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.collect_spans = true;
    options.sql_parser.enable_subquery_sort_elimination = false;
    options.execution.skip_physical_aggregate_schema_check = true;
    options.optimizer.join_reordering = false;
    // These two would evaluate an expression on rows that a filter below it was meant to keep from it.
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|rule| {
        !["ProjectionPushdown", "FilterPushdown"].iter().any(|name| rule.name().starts_with(name))
    });
    SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_physical_optimizer_rules(rules)
        .build()
}

/// The name of a column in DataFusion's plans.
fn name(id: Id) -> String {
    format!("c{}", id.0)
}

pub(crate) fn batch(ids: &[Id], arrays: Vec<ArrayRef>, rows: usize) -> RecordBatch {
    let fields: Vec<Field> = ids
        .iter()
        .zip(&arrays)
        .map(|(&id, array)| Field::new(name(id), array.data_type().clone(), true))
        .collect();
    RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        arrays,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )
    .expect("there is an array of `rows` values for each column")
}

/// Runs a plan on all cores. Joins hash both sides in partitions if `large_joins`, and else share one table.
pub(crate) fn collect(
    plan: LogicalPlan,
    large_joins: bool,
    memory: &Memory,
    canceller: &Canceller,
) -> Result<Vec<RecordBatch>> {
    let is_full =
        |error: &DataFusionError| matches!(error.find_root(), DataFusionError::ResourcesExhausted(_));
    let state = if large_joins { &PARTITIONING_STATE } else { &STATE };
    let outcome = match run(plan.clone(), state, memory.context(state, false), canceller)? {
        Err(error) if is_full(&error) => {
            run(plan, &FRUGAL_STATE, memory.context(&FRUGAL_STATE, true), canceller)?
        }
        outcome => outcome,
    };
    outcome.map_err(|error| {
        let advice =
            "the query needs more memory than its limit leaves it, even with spilling; raise --memory";
        if is_full(&error) { Error::new(advice) } else { error.into() }
    })
}

fn run(
    plan: LogicalPlan,
    state: &'static SessionState,
    context: Arc<TaskContext>,
    canceller: &Canceller,
) -> Result<Result<Vec<RecordBatch>, DataFusionError>> {
    let runtime =
        RUNTIME.as_ref().map_err(|error| Error::new(format!("cannot start the CPU's threads: {error}")))?;

    let stop = Arc::new(AtomicBool::new(false));
    let plan = probe::stoppable(plan, stop.clone())?;
    let mut task = runtime.spawn(async move {
        let plan = DefaultPhysicalPlanner::default().create_physical_plan(&plan, state).await?;
        datafusion::physical_plan::collect(plan, context).await
    });
    // This thread watches the canceller, since the runtime's own may all be busy.
    let outcome = futures::executor::block_on(async {
        tokio::select! {
            batches = &mut task => batches.map_err(|error| Error::internal(&error.to_string())),
            () = canceller.cancelled() => Err(Error::cancelled()),
        }
    });
    // After an error or a LIMIT, too, other partitions may be at work.
    stop.store(true, Relaxed);
    task.abort();
    outcome
}
