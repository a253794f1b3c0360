//! The order of a subquery's rows. SQL lets an ORDER BY without a LIMIT there be ignored, but PostgreSQL keeps
//! it wherever it can be seen, and people rely on that.

use crate::plan::{Node, Operator, SortKey};

/// What the rows of `node` are sorted by.
pub(super) fn order_of(node: &Node) -> Vec<SortKey> {
    match &node.operator {
        Operator::Map(_) | Operator::Filter(_) | Operator::Limit { .. } => order_of(&node.inputs[0]),
        Operator::Sort { keys, .. } => keys.clone(),
        _ => Vec::new(),
    }
}

/// Removes a sort that decides only the order of the rows, and returns what they were sorted by.
pub(super) fn unsort(node: &mut Node) -> Vec<SortKey> {
    match &node.operator {
        Operator::Map(_) | Operator::Filter(_) => unsort(&mut node.inputs[0]),
        Operator::Sort { keys, limit: None } => {
            let keys = keys.clone();
            *node = node.inputs.remove(0);
            keys
        }
        _ => order_of(node),
    }
}
