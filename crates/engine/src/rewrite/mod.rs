//! Rewrites, which serve both devices. Each keeps the result, and none knows any table or query.

mod aggregate_cases;
mod aggregate_joins;
mod aggregate_unions;
mod anti_joins;
mod distinct_keys;
mod estimate;
mod join_order;
mod limits;
mod merge_scans;
mod outer_joins;
mod partial;
mod prune;
mod pushdown;
mod share;
#[cfg(test)]
mod testing;
mod top_ranks;

use self::estimate::Estimator;
use crate::{
    Result,
    plan::{Node, Operator, Query},
};

pub(crate) fn optimise(query: &mut Query) -> Result<()> {
    each_plan(query, |node, query| Ok(pushdown::push_filters(node, &query.columns)))?;
    crate::files::read(query, prune::scanned_columns)?;
    merge_scans::merge_scans(query)?;
    share::share_subplans(query);
    prune::prune(query);
    each_plan(query, |node, _| Ok(limits::push_limits(node)))?;
    each_plan(query, |node, query| join_order::order_joins(node, &Estimator::new(query)))?;
    each_plan(query, |node, query| split_aggregates(top_ranks::limit_ranks(node), query))?;
    prune::prune(query);
    crate::text::share_automata(query);
    Ok(())
}

/// Rewrites the subplans in order and then the root, so that a plan's subplans are done before it.
fn each_plan(query: &mut Query, mut rewrite: impl FnMut(Node, &mut Query) -> Result<Node>) -> Result<()> {
    for index in query.subplan_order() {
        query.subplans[index] = rewrite(query.subplans[index].take(), query)?;
    }
    query.root = rewrite(query.root.take(), query)?;
    Ok(())
}

/// From the top down, so that the first stage of one split may be split again.
fn split_aggregates(mut node: Node, query: &mut Query) -> Result<Node> {
    distinct_keys::reduce(&mut node, query)?;
    if matches!(node.operator, Operator::Aggregate { .. }) {
        for split in [aggregate_joins::split, aggregate_unions::split, aggregate_cases::split] {
            if let Some(stages) = split(&node, query)? {
                return stages.replace_first(|first| split_aggregates(first, query));
            }
        }
    }
    node.inputs =
        node.inputs.into_iter().map(|input| split_aggregates(input, query)).collect::<Result<_>>()?;
    Ok(node)
}
