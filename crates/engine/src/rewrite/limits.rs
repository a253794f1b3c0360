//! Turns a sort under a LIMIT into a top-k, and computes what no sort key needs after it.

use crate::plan::{Expr, Node, Operator};

pub(super) fn push_limits(node: Node) -> Node {
    push(node, None)
}

/// Only the first `wanted` rows of `node` are read.
fn push(node: Node, wanted: Option<usize>) -> Node {
    let Node { mut operator, mut inputs, .. } = node;
    let least = |a: Option<usize>, b: Option<usize>| a.into_iter().chain(b).min();
    let below = match &mut operator {
        Operator::Limit { skip, fetch } => least(*fetch, wanted).map(|rows| rows.saturating_add(*skip)),
        Operator::Map(_) => wanted,
        Operator::Sort { keys, limit } => {
            *limit = least(*limit, wanted);
            if let (Some(_), Operator::Map(exprs)) = (limit, &mut inputs[0].operator) {
                let read: Vec<_> = keys.iter().flat_map(|key| key.expr.columns()).collect();
                let late: Vec<(_, Expr)> = exprs.extract_if(.., |(id, _)| !read.contains(id)).collect();
                let Node { operator: early, inputs: mut sources, .. } = inputs.remove(0);
                return push(sources.remove(0), None).then(early).then(operator).then(Operator::Map(late));
            }
            None
        }
        _ => None,
    };
    let mut inputs: Vec<Node> = inputs.into_iter().map(|input| push(input, below)).collect();
    let mut top = inputs.first();
    while let Some(map) = top.filter(|node| matches!(node.operator, Operator::Map(_))) {
        top = map.inputs.first();
    }
    match (&operator, top.map(|node| &node.operator)) {
        (Operator::Limit { skip: 0, .. }, Some(Operator::Sort { .. })) => inputs.remove(0),
        _ => Node::new(operator, inputs),
    }
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn a_limit_becomes_a_top_k_below_the_computation() {
        insta::assert_snapshot!(plan("SELECT id, price * 2 FROM sales ORDER BY id DESC LIMIT 3"));
    }
}
