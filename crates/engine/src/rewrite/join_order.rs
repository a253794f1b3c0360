//! Orders inner joins, and gives every node its expected rows.
//!
//! Of all pairs of relations that share a key, the one with the smallest result is joined first, until
//! one is left. Columns that are equal through a chain count as one key, and all keys between two sides
//! go into one join, so a cycle becomes a composite key rather than a large result that is filtered later.

use super::{
    estimate::{Estimator, Spread},
    pushdown::equated,
};
use crate::{
    Result,
    plan::{Comparison, Expr, JoinKind, Node, Op, Operator},
};

/// Collects the relations and the conditions of a tree of inner joins.
pub(super) fn flatten(mut node: Node, relations: &mut Vec<Node>, conditions: &mut Vec<Expr>) {
    let over_join = node
        .inputs
        .first()
        .is_some_and(|input| matches!(input.operator, Operator::Join { kind: JoinKind::Inner, .. }));
    match &mut node.operator {
        Operator::Join { kind: JoinKind::Inner, conditions: own } => conditions.append(own),
        Operator::Filter(own) if over_join && !own.iter().any(Expr::is_volatile) => conditions.append(own),
        _ => return relations.push(node),
    }
    node.inputs.into_iter().for_each(|input| flatten(input, relations, conditions));
}

pub(super) fn order_joins(node: Node, estimator: &Estimator) -> Result<Node> {
    // Semi joins on top of inner joins are filters, which may belong to one relation.
    let (mut node, mut semis) = (node, Vec::new());
    let is = |node: &Node, kind| matches!(node.operator, Operator::Join { kind: own, .. } if own == kind);
    while is(&node, JoinKind::Semi) {
        let Node { operator, mut inputs, .. } = node;
        semis.push((operator, order_joins(inputs.remove(1), estimator)?));
        node = inputs.remove(0);
    }
    semis.reverse();
    let mut node = if is(&node, JoinKind::Inner) {
        let (mut relations, mut conditions) = (Vec::new(), Vec::new());
        flatten(node, &mut relations, &mut conditions);
        let largest = |relations: &[Node]| relations.iter().map(|relation| relation.rows).fold(0.0, f64::max);
        let mut relations = relations
            .into_iter()
            .map(|relation| order_joins(relation, estimator))
            .collect::<Result<Vec<_>>>()?;
        let most = largest(&relations);
        for relation in &mut relations {
            // The largest relation is better off meeting its other joins first, unless the filter is small.
            let belongs = |(semi, right): &mut (Operator, Node)| {
                let local = |expr: &&Expr| {
                    expr.columns().iter().all(|id| relation.output.contains(id) || right.output.contains(id))
                };
                semi.expressions().iter().all(local) && (relation.rows < most || right.rows * 100.0 < most)
            };
            for (semi, right) in semis.extract_if(.., belongs).collect::<Vec<_>>() {
                *relation = estimator.estimated(Node::new(semi, vec![relation.take(), right]))?;
            }
        }
        Graph::new(relations, conditions, estimator)?.join_all(estimator)?
    } else {
        let Node { operator, inputs, .. } = node;
        let inputs = inputs.into_iter().map(|input| order_joins(input, estimator)).collect::<Result<_>>()?;
        estimator.estimated(Node::new(operator, inputs))?
    };
    for (semi, right) in semis {
        node = estimator.estimated(Node::new(semi, vec![node, right]))?;
    }
    Ok(node)
}

struct Graph {
    parts: Vec<Part>,
    /// The conditions that are not keys, until they are applied.
    others: Vec<Expr>,
}

/// Some relations, joined.
struct Part {
    node: Node,
    /// For each set of equal expressions that this has one of: the set's number, and that expression.
    keys: Vec<(usize, Expr, Spread)>,
}

impl Graph {
    fn new(relations: Vec<Node>, conditions: Vec<Expr>, estimator: &Estimator) -> Result<Self> {
        let is_local =
            |expr: &Expr| !expr.is_constant() && relations.iter().any(|relation| relation.provides(expr));
        let is_key = |condition: &Expr| {
            equated(condition).is_some()
                || condition.op == Op::Compare(Comparison::Equal) && condition.args.iter().all(is_local)
        };
        let (keys, others): (Vec<Expr>, Vec<Expr>) = conditions.into_iter().partition(is_key);
        let mut sets: Vec<Vec<Expr>> = Vec::new();
        for key in keys {
            let mut merged: Vec<Expr> =
                sets.extract_if(.., |set| key.args.iter().any(|arg| set.contains(arg))).flatten().collect();
            merged.extend(key.args.into_iter().filter(|arg| !merged.contains(arg)).collect::<Vec<_>>());
            sets.push(merged);
        }
        let mut parts = Vec::new();
        for node in relations {
            let (mut keys, mut filters) = (Vec::new(), Vec::new());
            for (number, set) in sets.iter().enumerate() {
                let mut own = set.iter().filter(|expr| node.provides(expr));
                let Some(first) = own.next() else { continue };
                filters.extend(own.map(|other| first.clone().compare(Comparison::Equal, other.clone())));
                keys.push((number, first.clone(), estimator.spread(first, node.rows)?));
            }
            let node = if filters.is_empty() {
                node
            } else {
                estimator.estimated(node.then(Operator::Filter(filters)))?
            };
            parts.push(Part { node, keys });
        }
        Ok(Self { parts, others })
    }

    fn join_all(mut self, estimator: &Estimator) -> Result<Node> {
        while self.parts.len() > 1 {
            let pairs = (0..self.parts.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            let scored = pairs.map(|(a, b)| (self.cost(&self.parts[a], &self.parts[b]), a, b));
            let ((_, rows), a, b) = scored
                .min_by(|x, y| x.0.0.cmp(&y.0.0).then(x.0.1.total_cmp(&y.0.1)))
                .expect("there are two parts");
            let (b, a) = (self.parts.remove(b), self.parts.remove(a));
            let joined = self.join(a, b, rows, estimator)?;
            self.parts.push(joined);
        }
        Ok(self.parts.remove(0).node)
    }

    /// Whether the join is a cross product, and its rows.
    fn cost(&self, a: &Part, b: &Part) -> (bool, f64) {
        let keys: Vec<_> = a.shared_keys(b).map(|(a, b)| (a.2, b.2)).collect();
        let rows = a.node.rows * b.node.rows * Estimator::match_share(&keys);
        let is_null_safe_key = |condition: &Expr| {
            condition.op == Op::Compare(Comparison::NotDistinct)
                && [(a, b), (b, a)]
                    .iter()
                    .any(|(x, y)| x.node.provides(&condition.args[0]) && y.node.provides(&condition.args[1]))
        };
        if keys.is_empty() && self.others.iter().any(is_null_safe_key) {
            return (false, a.node.rows.max(b.node.rows));
        }
        (keys.is_empty(), rows)
    }

    fn join(&mut self, a: Part, b: Part, rows: f64, estimator: &Estimator) -> Result<Part> {
        let (large, small) = if a.node.rows >= b.node.rows { (a, b) } else { (b, a) };
        let equalities: Vec<Expr> = large
            .shared_keys(&small)
            .map(|(a, b)| a.1.clone().compare(Comparison::Equal, b.1.clone()))
            .collect();
        // A key that both have goes on as the larger side's, so the smaller may end up contributing no column.
        let mut keys = large.keys;
        for key in small.keys {
            match keys.iter_mut().find(|known| known.0 == key.0) {
                Some(known) => known.2.distinct = known.2.distinct.min(key.2.distinct),
                None => keys.push(key),
            }
        }
        let mut node = large.node.join(JoinKind::Inner, small.node, equalities);
        let others: Vec<Expr> = self.others.extract_if(.., |condition| node.provides(condition)).collect();
        let is_key = |condition: &&Expr| condition.op == Op::Compare(Comparison::NotDistinct);
        let filters: Vec<Expr> = others.iter().filter(|condition| !is_key(condition)).cloned().collect();
        node.rows = (rows * estimator.share(&filters, rows)?.max(0.01)).clamp(1.0, f64::MAX);
        keys.iter_mut().for_each(|key| key.2.distinct = key.2.distinct.min(node.rows));
        if let Operator::Join { conditions, .. } = &mut node.operator {
            conditions.extend(others);
        }
        Ok(Part { node, keys })
    }
}

impl Part {
    fn shared_keys<'a>(
        &'a self,
        other: &'a Part,
    ) -> impl Iterator<Item = (&'a (usize, Expr, Spread), &'a (usize, Expr, Spread))> {
        self.keys.iter().filter_map(|key| Some((key, other.keys.iter().find(|known| known.0 == key.0)?)))
    }
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn the_smallest_result_comes_first() {
        insta::assert_snapshot!(plan(
            "SELECT name, refund FROM returns, shops, sales WHERE sale = sales.id AND sales.shop = shops.id \
             AND refund = 3"
        ));
    }

    #[test]
    fn a_cycle_becomes_a_composite_key() {
        insta::assert_snapshot!(plan(
            "SELECT name, refund FROM sales, shops, returns WHERE sales.shop = shops.id AND returns.shop = shops.id \
             AND sale = sales.id"
        ));
    }
}
