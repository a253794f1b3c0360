//! Removes the columns and the computations that nothing uses, and narrows each node's
//! output to what is read above it.

use hashbrown::HashSet;

use crate::plan::{Expr, Id, JoinKind, Node, Op, Operator, Query};

pub(super) fn prune(query: &mut Query) {
    let order = query.subplan_order();
    let mut pruner = Pruner { from_subplans: vec![None; query.subplans.len()] };
    query.root = pruner.prune(query.root.take(), query.result.iter().map(|column| column.1).collect());
    for index in order.into_iter().rev() {
        if let Some(wanted) = pruner.from_subplans[index].take() {
            query.subplans[index] = pruner.prune(query.subplans[index].take(), wanted);
        }
    }
}

/// The columns of tables that pruning would leave. The query stays as it is.
pub(super) fn scanned_columns(query: &mut Query) -> HashSet<Id> {
    let unpruned = (query.root.clone(), query.subplans.clone());
    prune(query);
    let scans = query.nodes().into_iter().filter(|node| matches!(node.operator, Operator::Scan { .. }));
    let columns = scans.flat_map(|scan| scan.operator.defined()).collect();
    (query.root, query.subplans) = unpruned;
    columns
}

struct Pruner {
    /// The columns wanted of each subplan, if it is used.
    from_subplans: Vec<Option<HashSet<Id>>>,
}

impl Pruner {
    fn want(&mut self, subplan: usize, columns: impl IntoIterator<Item = Id>) {
        self.from_subplans[subplan].get_or_insert_default().extend(columns);
    }

    fn prune(&mut self, node: Node, wanted: HashSet<Id>) -> Node {
        let Node { mut operator, mut inputs, rows, .. } = node;
        let mut needed = wanted.clone();
        match &mut operator {
            Operator::Scan { columns, .. }
            | Operator::Values { columns, .. }
            | Operator::Generate { columns, .. }
            | Operator::WorkTable { columns, .. } => retain(columns, &wanted),
            Operator::Shared { subplan, columns } => {
                retain(columns, &wanted);
                self.want(*subplan, columns.iter().map(|column| column.1));
            }
            Operator::Map(exprs) => retain(exprs, &wanted),
            Operator::Aggregate { calls, .. } => retain(calls, &wanted),
            Operator::Window { calls, .. } => calls.retain(|call| wanted.contains(&call.0)),
            Operator::Union(columns) => retain(columns, &wanted),
            _ => {}
        }
        let only_adds = matches!(
            operator,
            Operator::Map(_) | Operator::Window { .. } | Operator::Join { kind: JoinKind::Mark(_), .. }
        );
        let is_idle = only_adds && !operator.defined().iter().any(|id| wanted.contains(id));
        if is_idle {
            return self.prune(inputs.remove(0), wanted);
        }
        if let Operator::Union(columns) | Operator::Recursive { columns, .. } = &operator {
            needed.extend(columns.iter().flat_map(|column| &column.1));
        }
        for expr in operator.expressions() {
            expr.visit(&mut |expr: &Expr| match expr.op {
                Op::Column(id) => _ = needed.insert(id),
                Op::Subquery(subplan, column) => self.want(subplan, [column]),
                _ => {}
            });
        }
        let inputs = inputs.into_iter().map(|input| self.prune(input, needed.clone())).collect();
        let mut node = Node { rows, ..Node::new(operator, inputs) };
        node.output.retain(|id| wanted.contains(id));
        node
    }
}

fn retain<T>(definitions: &mut Vec<(Id, T)>, wanted: &HashSet<Id>) {
    definitions.retain(|definition| wanted.contains(&definition.0));
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn unused_columns_and_calls_go() {
        insta::assert_snapshot!(plan(
            "SELECT total FROM (SELECT shop, sum(price) AS total, max(id), rank() OVER (ORDER BY shop) \
             FROM sales GROUP BY shop)"
        ));
    }
}
