//! Where each operator of a query runs, and why.

use hashbrown::HashMap;

use crate::{
    DeviceMode,
    gpu::obstacle,
    plan::{Node, Operator, Query},
};

/// Below this many rows, the CPU is done before the GPU would be.
pub(super) const SMALL_ROWS: usize = 100_000;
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

/// Why no GPU need even be started for the query, if that is so.
pub(super) fn reason_to_stay_on_cpu(query: &Query, mode: DeviceMode) -> Option<String> {
    let (rows, largest) = (table_rows(query), query.nodes().iter().map(|node| node.rows).fold(0.0, f64::max));
    match mode {
        DeviceMode::Cpu => Some("the device is set to cpu".into()),
        DeviceMode::Auto if rows < SMALL_ROWS as u64 && largest < LARGE_RESULT_ROWS => {
            Some(format!("its tables have only {rows} rows"))
        }
        _ => None,
    }
}

pub(super) fn all_on_cpu(query: &Query, reason: &str) -> Places {
    query.nodes().into_iter().map(|node| (NodeKey::of(node), Place::cpu(reason))).collect()
}

/// Puts on the GPU all that can run there, but for the nodes that have `failed` there.
pub(super) fn prefer_gpu(query: &Query, mode: DeviceMode, failed: &Places) -> Places {
    let reason = match mode {
        DeviceMode::Auto => format!("its tables have {} rows", table_rows(query)),
        _ => format!("the device is set to {mode}"),
    };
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
                forced.or_else(own).unwrap_or_else(|| Place { on_gpu: true, reason: reason.clone() });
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
