//! Where each operator of a query runs, and why.

use std::sync::Arc;

use basalt_column::Column;
use basalt_device::Scheduler;
use hashbrown::HashMap;

use super::Rates;
use crate::{
    Result,
    gpu::{WHOLE_SHARE, obstacle},
    plan::{Node, Operator, Query},
    text::RulesJoin,
};

/// A GPU is not started for a query whose tables have fewer rows than this.
const SMALL_ROWS: u64 = 100_000;
/// A query that would gain less than this leaves the GPU to others.
const MIN_GAIN_SECONDS: f64 = 0.75e-3;
/// A column that fits the cache is expected to serve this many queries once it has been uploaded.
const USES_PER_UPLOAD: f64 = 8.0;
/// A query over small tables is still large if a join is expected to give this many rows.
const LARGE_RESULT_ROWS: f64 = 1e7;

/// A node's identity. The plan does not change while it runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct NodeKey(usize);

impl NodeKey {
    pub fn of(node: &Node) -> Self {
        Self(std::ptr::from_ref(node).addr())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub on_gpu: bool,
    pub reason: String,
}

impl Place {
    pub fn cpu(reason: impl Into<String>) -> Self {
        Self { on_gpu: false, reason: reason.into() }
    }
}

pub(super) type Places = HashMap<NodeKey, Place>;

/// The rows of the tables that a query reads.
fn table_rows(query: &Query) -> u64 {
    query
        .nodes()
        .into_iter()
        .map(|node| if let Operator::Scan { table, .. } = &node.operator { table.rows() } else { 0 })
        .sum()
}

/// Whether the query is too small to start a GPU for, and why.
pub(super) fn too_small(query: &Query) -> Option<String> {
    let (rows, largest) = (table_rows(query), query.nodes().iter().map(|node| node.rows).fold(0.0, f64::max));
    (rows < SMALL_ROWS && largest < LARGE_RESULT_ROWS).then(|| format!("its tables have only {rows} rows"))
}

/// Whether a GPU could do nothing for a plan but be sent its rows and send them back.
pub(super) fn only_reads(node: &Node) -> bool {
    match &node.operator {
        Operator::Map(exprs) => {
            exprs.iter().all(|expr| expr.1.as_column().is_some()) && only_reads(&node.inputs[0])
        }
        Operator::Limit { .. } => only_reads(&node.inputs[0]),
        other => matches!(other, Operator::Scan { .. } | Operator::Generate { .. }),
    }
}

/// Whether a query joins rules with documents that come with it. Those are not worth encoding as a column.
pub(super) fn matches_given_text(query: &Query) -> bool {
    query.nodes().into_iter().any(|node| {
        RulesJoin::of(node, &node.operator).is_some_and(|join| {
            let mut is_stored = false;
            node.inputs[join.text_side()].visit(&mut |node| {
                is_stored |= matches!(node.operator, Operator::Scan { .. } | Operator::Shared { .. })
            });
            !is_stored
        })
    })
}

/// The stored columns that a query reads.
pub(super) fn stored_columns(query: &Query) -> Result<Vec<Arc<Column>>> {
    let mut columns = Vec::new();
    for node in query.nodes() {
        if let Operator::Scan { table, columns: read } = &node.operator {
            columns
                .extend(read.iter().map(|&(_, index)| table.column(index)).collect::<Result<Vec<_>, _>>()?);
        }
    }
    columns.sort_by_key(|column| column.id());
    columns.dedup_by_key(|column| column.id());
    Ok(columns)
}

/// Whether the GPU is expected to be the quicker, given what it holds and how many queries each device has.
pub(super) fn compare_costs(
    query: &Query,
    columns: &[Arc<Column>],
    rates: &Rates,
    scheduler: &Scheduler,
    on_cpu: usize,
) -> (bool, String) {
    let lacking = |column: &Arc<Column>| {
        // A version of a column that a small write has changed is as good as the column.
        let ids = [column.id()].into_iter().chain(column.copies().into_iter().map(|copy| copy.id));
        ids.map(|id| scheduler.lacking(id, column.bytes())).min().unwrap_or(0)
    };
    let missing: usize = columns.iter().map(lacking).sum();
    let uses = if missing < scheduler.memory_limit() / WHOLE_SHARE { USES_PER_UPLOAD } else { 1.0 };
    let gpu =
        rates.gpu.seconds(query) * (1 + scheduler.crowd()) as f64 + missing as f64 * rates.upload / uses;
    let cpu = rates.cpu.seconds(query) * (1 + on_cpu) as f64;
    let reason = format!("about {:.1} ms on the GPU and {:.1} ms on the CPU", gpu * 1e3, cpu * 1e3);
    (gpu + MIN_GAIN_SECONDS < cpu, reason)
}

pub(super) fn all_on_cpu(query: &Query, reason: &str) -> Places {
    query.nodes().into_iter().map(|node| (NodeKey::of(node), Place::cpu(reason))).collect()
}

/// Puts on the GPU all that can run there, but for the nodes that have `failed` there.
pub(super) fn prefer_gpu(query: &Query, reason: &str, failed: &Places) -> Places {
    let mut places = Places::new();
    for plan in query.plans() {
        let mut pending = vec![(plan, None)];
        while let Some((node, forced)) = pending.pop() {
            let own = || {
                failed
                    .get(&NodeKey::of(node))
                    .cloned()
                    .or_else(|| obstacle(&node.operator, &query.columns).map(Place::cpu))
            };
            let place: Place =
                forced.or_else(own).unwrap_or_else(|| Place { on_gpu: true, reason: reason.into() });
            let inherited = |input: &Node| {
                let is_source = matches!(
                    input.operator,
                    Operator::Scan { .. } | Operator::Values { .. } | Operator::Generate { .. }
                );
                (is_source && !place.on_gpu).then(|| Place::cpu("it feeds an operator on the CPU"))
            };
            pending.extend(node.inputs.iter().map(|input| (input, inherited(input))));
            places.insert(NodeKey::of(node), place);
        }
    }
    places
}
