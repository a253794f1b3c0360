//! Tells a window of ranks that only the first few are wanted, so that it need not sort the other rows.

use crate::{
    cpu::exact_value,
    plan::{Comparison, Expr, Function, Id, Node, Op, Operator},
};

pub(super) fn limit_ranks(mut node: Node) -> Node {
    node.inputs = node.inputs.into_iter().map(limit_ranks).collect();
    if let (Operator::Filter(predicates), [input]) = (&node.operator, &mut node.inputs[..])
        && let Operator::Window { calls, limit, .. } = &mut input.operator
        // Nothing else is sure to stay the same without the later rows.
        && calls.iter().all(|(_, call, _)| {
            matches!(call.function, Function::Window { .. }) && matches!(call.name(), "rank" | "dense_rank" | "row_number")
        })
    {
        let of_call = |(id, most): (Id, usize)| Some((calls.iter().position(|call| call.0 == id)?, most));
        *limit =
            predicates.iter().filter_map(upper_bound).filter_map(of_call).min_by_key(|limit| limit.1).map(
                |(call, most)| crate::plan::RankLimit { most, dense: calls[call].1.name() == "dense_rank" },
            );
    }
    node
}

/// The column that `predicate` tests, and the greatest count that passes.
fn upper_bound(predicate: &Expr) -> Option<(Id, usize)> {
    let (Op::Compare(comparison), [column, bound]) = (&predicate.op, &predicate.args[..]) else {
        return None;
    };
    let (column, bound) = (column.as_column()?, exact_value(bound.as_literal()?)?);
    let most = match comparison {
        Comparison::LessOrEqual | Comparison::Equal => bound,
        Comparison::Less => bound - 1,
        _ => return None,
    };
    Some((column, most.max(1).try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn a_filtered_rank_is_limited() {
        insta::assert_snapshot!(plan(
            "SELECT * FROM (SELECT id, rank() OVER (PARTITION BY shop ORDER BY price DESC) AS place FROM sales) \
             WHERE place < 3"
        ));
    }

    #[test]
    fn but_not_beside_a_sum_that_needs_every_row() {
        insta::assert_snapshot!(plan(
            "SELECT * FROM (SELECT id, rank() OVER w AS place, sum(price) OVER (w ROWS BETWEEN CURRENT ROW AND \
             UNBOUNDED FOLLOWING) FROM sales WINDOW w AS (PARTITION BY shop ORDER BY id)) WHERE place = 1"
        ));
    }
}
