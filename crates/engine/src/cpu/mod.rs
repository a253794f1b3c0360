//! The CPU engine: our plans as DataFusion's, with kernels of our own where its answers are not SQL's.

mod aggregate;
mod builtins;
mod cast;
mod expr;
mod float_keys;
mod kernels;
mod list_text;
mod lists;
mod memory;
mod narrow;
mod nearest;
mod nested_cast;
mod numerals;
mod order;
mod ordinals;
mod patterns;
mod plan;
mod probe;
mod repeats;
mod run;
mod scan;
mod search_keys;
mod sieve;
mod top_ranks;

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions},
    datatypes::{Field, Schema},
};
use datafusion::{
    execution::{SessionState, SessionStateBuilder},
    physical_optimizer::optimizer::PhysicalOptimizer,
    prelude::SessionConfig,
};

pub(crate) use self::{
    builtins::Builtin,
    cast::cast,
    expr::{Evaluator, evaluate_constant, exact_value},
    kernels::negative_root,
    list_text::list_elements,
    memory::Memory,
    plan::{limited, of_batches, operator, renamed},
    probe::{counted, tallied},
    run::{collect, stream},
    scan::Scan,
    sieve::{HostFilter, among},
};
use crate::plan::Id;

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

/// Adds no partitions to a table's own, so that its rows can stay in order.
static ORDERLY_STATE: LazyLock<SessionState> =
    LazyLock::new(|| state(SessionConfig::new().with_target_partitions(1)));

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
