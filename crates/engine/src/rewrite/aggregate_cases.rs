//! Groups first by what the conditions of filtered aggregates read, where that has few values.
//!
//! Twelve sums, each of one month's rows, become one sum by month and twelve choices among its results.

use super::{
    Estimator,
    partial::{Mergeable, Split, Stages},
};
use crate::{
    Result,
    plan::{Expr, Node, Op, Query},
};

pub(super) fn split(node: &Node, query: &mut Query) -> Result<Option<Stages>> {
    let Some(whole) = Mergeable::of(node) else { return Ok(None) };
    // A CASE's results come to be computed for rows that do not take them.
    let is_whole = |expr: &Expr| expr.op != Op::Case && !expr.may_fail();
    let Some(split) = Split::new(&whole, whole.input, is_whole, &mut query.columns) else { return Ok(None) };
    let groups = Estimator::new(query).tuples(whole.input, &split.key_columns())?;
    let has_cases = whole.calls.iter().flat_map(|call| &call.1.args).any(|arg| arg.op == Op::Case);
    if !has_cases || split.keys.is_empty() || split.cost(groups, whole.input.rows, whole.cost()).is_none() {
        return Ok(None);
    }
    let input = split.first_stage(whole.input.clone(), groups);
    Ok(Some(split.finish(&whole, input, vec![Vec::new()], &mut query.columns)))
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn conditions_on_few_values_become_a_key() {
        insta::assert_snapshot!(plan(
            "SELECT shop, sum(price) FILTER (WHERE quantity < 3), avg(price) FILTER (WHERE quantity >= 3), \
             sum(CASE WHEN quantity IS NULL THEN 1 ELSE 0 END) FROM sales GROUP BY shop"
        ));
    }

    #[test]
    fn conditions_on_many_values_stay() {
        insta::assert_snapshot!(plan(
            "SELECT sum(price) FILTER (WHERE id < 100), sum(price) FILTER (WHERE id > 900) FROM sales"
        ));
    }
}
