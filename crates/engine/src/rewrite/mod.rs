//! Rewrites, which serve both devices. Each keeps the result, and none knows any table or query.

mod estimate;
mod join_order;
mod limits;
mod prune;
mod pushdown;
mod share;

use self::estimate::Estimator;
use crate::{
    Result,
    plan::{Node, Query},
};

pub(crate) fn optimise(query: &mut Query) -> Result<()> {
    each_plan(query, |node, query| Ok(pushdown::push_filters(node, &query.columns)))?;
    share::share_subplans(query);
    prune::prune(query);
    each_plan(query, |node, _| Ok(limits::push_limits(node)))?;
    each_plan(query, |node, query| join_order::order_joins(node, &Estimator::new(query)))?;
    prune::prune(query);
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
