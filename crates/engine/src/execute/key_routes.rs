//! How a join's key filters pass through the operators below it, on either device.

use crate::{
    gpu::KeyFilter,
    plan::{Expr, Id, Node, Operator},
};

/// The ids of `output`, and of the columns that `filters` test.
pub(super) fn with_filtered<K>(output: &[Id], filters: &[KeyFilter<K>]) -> Vec<Id> {
    output.iter().copied().chain(filters.iter().map(|filter| filter.column)).collect()
}

/// The filters that a unary operator's input can test instead, and the others.
pub(super) fn route_filters<K: Clone>(
    node: &Node,
    operator: &Operator,
    filters: &[KeyFilter<K>],
) -> (Vec<KeyFilter<K>>, Vec<KeyFilter<K>>) {
    let (mut below, mut here) = (Vec::new(), Vec::new());
    for filter in filters {
        match filtered_input(operator, &node.inputs[0], filter.column) {
            Some(column) => below.push(KeyFilter { column, ..filter.clone() }),
            None => here.push(filter.clone()),
        }
    }
    (below, here)
}

/// The filters on a union, for its `index`th input.
pub(super) fn branch_filters<K: Clone>(
    columns: &[(Id, Vec<Id>)],
    index: usize,
    filters: &[KeyFilter<K>],
) -> Vec<KeyFilter<K>> {
    let source = |id| columns.iter().find(|column| column.0 == id).map_or(id, |column| column.1[index]);
    filters.iter().map(|filter| KeyFilter { column: source(filter.column), ..filter.clone() }).collect()
}

/// The filters on a reader of a subplan, for the subplan itself.
pub(super) fn inner_filters<K: Clone>(columns: &[(Id, Id)], filters: &[KeyFilter<K>]) -> Vec<KeyFilter<K>> {
    let inner = |filter: &KeyFilter<K>| {
        let column = columns.iter().find(|column| column.0 == filter.column)?.1;
        Some(KeyFilter { column, ..filter.clone() })
    };
    filters.iter().filter_map(inner).collect()
}

/// The column of a unary operator's input that a key filter on `column` can test instead, if any.
fn filtered_input(operator: &Operator, input: &Node, column: Id) -> Option<Id> {
    let source = |definitions: &[(Id, Expr)]| {
        definitions
            .iter()
            .find(|definition| definition.0 == column)
            .map(|(_, expr)| super::joins::key_column(expr))
    };
    match operator {
        // These make one pass with the filter's own predicates.
        Operator::Filter(_) if input.inputs.is_empty() => None,
        Operator::Filter(_) | Operator::Sort { limit: None, .. } => Some(column),
        Operator::Map(exprs) => source(exprs).unwrap_or(Some(column)),
        Operator::Aggregate { keys, .. } => source(keys).flatten(),
        Operator::Window { partition, .. } => {
            partition.iter().filter_map(Expr::as_column).find(|&id| id == column)
        }
        _ => None,
    }
}
