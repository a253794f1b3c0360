//! Freeing a subquery of its references to enclosing queries, by pulling the predicates that hold them
//! up to its top, where they become the conditions of a join. Where that is not possible, these
//! functions give `None` and leave the plan in pieces, and [`super::dependent`] takes over.

use super::{Lowering, order::order_of};
use crate::plan::{Comparison, Expr, Id, JoinKind, Node, Op, Operator};

impl Lowering {
    /// The columns that `node` reads and does not define.
    pub(super) fn outer_columns(&self, node: &Node) -> Vec<Id> {
        let (mut read, mut defined) = (Vec::new(), hashbrown::HashSet::new());
        node.visit(&mut |node| {
            defined.extend(node.operator.defined());
            read.extend(node.operator.expressions().into_iter().flat_map(Expr::columns));
        });
        read.retain(|id| !defined.contains(id));
        read
    }

    /// Removes and returns the predicates that refer to enclosing queries. The columns that they need stay
    /// among the node's outputs.
    pub(super) fn pull_up(&mut self, node: &mut Node) -> Option<Vec<Expr>> {
        let outer = self.outer_columns(node);
        if outer.is_empty() {
            return Some(Vec::new());
        }
        let is_correlated =
            |expr: &Expr| expr.any(&|expr| expr.as_column().is_some_and(|id| outer.contains(&id)));
        if matches!(&node.operator, Operator::Aggregate { keys, .. } if !keys.is_empty()) {
            return self.group_by_correlation(node);
        }
        let Node { mut operator, mut inputs, .. } = node.take();
        let mut pulled = Vec::new();
        match &mut operator {
            Operator::Filter(conditions) | Operator::Join { kind: JoinKind::Inner, conditions } => {
                for input in &mut inputs {
                    pulled.extend(self.pull_up(input)?);
                }
                pulled.extend(conditions.extract_if(.., |condition| is_correlated(condition)));
            }
            Operator::Join {
                kind: JoinKind::Left | JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_),
                ..
            } if self.outer_columns(&inputs[1]).is_empty() => {
                pulled = self.pull_up(&mut inputs[0])?;
            }
            Operator::Map(_) | Operator::Sort { limit: None, .. } => pulled = self.pull_up(&mut inputs[0])?,
            Operator::Limit { skip, fetch } => {
                let mut input = inputs.remove(0);
                pulled = self.pull_up(&mut input)?;
                let order = order_of(&input);
                let partition = inner_sides(&pulled, &input)?
                    .into_iter()
                    .flatten()
                    .map(|(_, inner)| inner.clone())
                    .collect();
                *node = self.first_rows(input, partition, order, *skip, *fetch);
                return Some(pulled);
            }
            _ => return None,
        }
        if operator.expressions().into_iter().any(is_correlated) {
            return None;
        }
        *node =
            if let [_] = inputs[..] { inputs.remove(0).then(operator) } else { Node::new(operator, inputs) };
        Some(pulled)
    }

    /// Makes an aggregate also group by what its input's correlated predicates compare, and returns them.
    pub(super) fn group_by_correlation(&mut self, aggregate: &mut Node) -> Option<Vec<Expr>> {
        let Node { mut operator, mut inputs, .. } = aggregate.take();
        let mut pulled = self.pull_up(&mut inputs[0])?;
        if !operator.expressions().into_iter().all(|expr| inputs[0].provides(expr)) {
            return None;
        }
        let Operator::Aggregate { keys, .. } = &mut operator else { return None };
        let sides: Vec<Option<usize>> =
            inner_sides(&pulled, &inputs[0])?.into_iter().map(|side| side.map(|side| side.0)).collect();
        for (predicate, side) in pulled.iter_mut().zip(sides) {
            let Some(side) = side else { continue };
            let id = self.columns.like("key", &predicate.args[side]);
            keys.push((id, std::mem::replace(&mut predicate.args[side], self.columns.expr(id))));
        }
        *aggregate = Node::new(operator, inputs);
        Some(pulled)
    }
}

/// Of each predicate, the operand that comes from `input`, with its position. Each must be an equality of
/// such an operand with something that has no column of `input`, or have none at all.
fn inner_sides<'a>(predicates: &'a [Expr], input: &Node) -> Option<Vec<Option<(usize, &'a Expr)>>> {
    let is_outer = |expr: &Expr| expr.columns().iter().all(|id| !input.output.contains(id));
    let side = |predicate: &'a Expr| match (&predicate.op, &predicate.args[..]) {
        _ if is_outer(predicate) => Some(None),
        (Op::Compare(Comparison::Equal | Comparison::NotDistinct), [a, b])
            if input.provides(a) && is_outer(b) =>
        {
            Some(Some((0, a)))
        }
        (Op::Compare(Comparison::Equal | Comparison::NotDistinct), [a, b])
            if input.provides(b) && is_outer(a) =>
        {
            Some(Some((1, b)))
        }
        _ => None,
    };
    predicates.iter().map(side).collect()
}
