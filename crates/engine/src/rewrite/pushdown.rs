//! Moves each predicate as close to the tables as it can go. On the way, an outer join whose missing
//! rows are filtered out becomes an inner one, and whatever is known to have no rows disappears.

use super::{anti_joins, join_order::flatten, outer_joins};
use crate::plan::{Columns, Comparison, Expr, Id, JoinKind, Node, Op, Operator};

pub(super) fn push_filters(node: Node, columns: &Columns) -> Node {
    Pushdown { columns }.push(node, Vec::new())
}

struct Pushdown<'a> {
    columns: &'a Columns,
}

fn is_empty(node: &Node) -> bool {
    matches!(&node.operator, Operator::Values { batch, .. } if batch.num_rows() == 0)
}

/// Removes and returns the predicates that `node` has all the columns for.
fn take_provided(predicates: &mut Vec<Expr>, node: &Node) -> Vec<Expr> {
    predicates.extract_if(.., |predicate| node.provides(predicate) && !predicate.is_volatile()).collect()
}

/// What a predicate that `node` cannot evaluate implies about `node`'s columns alone: from
/// `(a1 AND b1) OR (a2 AND b2)` follows `a1 OR a2`.
fn implied(predicate: &Expr, node: &Node) -> Option<Expr> {
    match predicate.op {
        _ if node.provides(predicate) => {
            (!predicate.may_fail() && !predicate.is_constant()).then(|| predicate.clone())
        }
        Op::And => Some(Expr::all(predicate.args.iter().filter_map(|arg| implied(arg, node)).collect()))
            .filter(|all| !all.is(true)),
        Op::Or => Some(Expr::predicate(
            Op::Or,
            predicate.args.iter().map(|arg| implied(arg, node)).collect::<Option<_>>()?,
        )),
        _ => None,
    }
}

/// The two columns of `a = b`.
pub(super) fn equated(predicate: &Expr) -> Option<(Id, Id)> {
    (predicate.op == Op::Compare(Comparison::Equal))
        .then(|| Some((predicate.args[0].as_column()?, predicate.args[1].as_column()?)))?
}

/// The tests against constants among `known`, said again of every column that `equalities` make equal.
fn transferred(known: &[Expr], equalities: &[Expr]) -> Vec<Expr> {
    let is_simple = |test: &&Expr| {
        matches!(test.op, Op::Compare(_) | Op::In)
            && test.args[0].as_column().is_some()
            && test.args[1..].iter().all(Expr::is_constant)
    };
    let pairs: Vec<(Id, Id)> =
        equalities.iter().filter_map(equated).flat_map(|(a, b)| [(a, b), (b, a)]).collect();
    let mut tests: Vec<Expr> = known.iter().filter(is_simple).cloned().collect();
    let (given, mut next) = (tests.len(), 0);
    while let Some(test) = tests.get(next).cloned() {
        for &(_, other) in pairs.iter().filter(|pair| test.args[0].as_column() == Some(pair.0)) {
            let copy = test.rename(&|_| Some(other));
            if !tests.contains(&copy) {
                tests.push(copy);
            }
        }
        next += 1;
    }
    tests.split_off(given)
}

impl Pushdown<'_> {
    fn push(&self, node: Node, predicates: Vec<Expr>) -> Node {
        let mut predicates = Expr::all(predicates).conjuncts();
        if predicates.iter().any(|predicate| predicate.as_literal().is_some()) {
            return Node::blank(0, &node.output, self.columns);
        }
        let output = node.output.clone();
        if matches!(node.operator, Operator::Join { kind: JoinKind::Inner, .. }) {
            return self.inner_joins(node, predicates, &output);
        }
        let Node { mut operator, mut inputs, .. } = node;
        let mut movable = |test: &dyn Fn(&Expr) -> bool| -> Vec<Expr> {
            predicates.extract_if(.., |predicate| !predicate.is_volatile() && test(predicate)).collect()
        };
        let below = match &mut operator {
            Operator::Filter(own) if !own.iter().any(Expr::is_volatile) => {
                own.append(&mut predicates);
                return self.push(inputs.remove(0), std::mem::take(own));
            }
            Operator::Filter(own) => [take_provided(own, &inputs[0]), movable(&|_| true)].concat(),
            Operator::Join { kind, conditions } => {
                let (right, left) = (inputs.remove(1), inputs.remove(0));
                return self.other_join(*kind, left, right, std::mem::take(conditions), predicates, &output);
            }
            Operator::Union(columns) => return self.union(std::mem::take(columns), inputs, predicates),
            Operator::Map(exprs) => {
                let cheap: Vec<(Id, Expr)> =
                    exprs.iter().filter(|(_, expr)| is_cheap(expr)).cloned().collect();
                predicates =
                    predicates.iter().flat_map(|predicate| predicate.inline(&cheap).conjuncts()).collect();
                take_provided(&mut predicates, &inputs[0])
            }
            Operator::Aggregate { keys, .. } if !keys.is_empty() => {
                let is_key = |id: &Id| keys.iter().any(|key| key.0 == *id && !key.1.is_volatile());
                movable(&|predicate| predicate.columns().iter().all(is_key))
                    .iter()
                    .map(|predicate| predicate.inline(keys))
                    .collect()
            }
            Operator::Window { partition, .. } => movable(&|predicate| {
                predicate.columns().iter().all(|&id| partition.iter().any(|key| key.as_column() == Some(id)))
            }),
            Operator::Sort { limit: None, .. } | Operator::Unnest(_) => {
                take_provided(&mut predicates, &inputs[0])
            }
            _ => Vec::new(),
        };
        let mut below = Some(below);
        let inputs: Vec<Node> =
            inputs.into_iter().map(|input| self.push(input, below.take().unwrap_or_default())).collect();
        let always_has_a_row = matches!(&operator, Operator::Aggregate { keys, .. } if keys.is_empty());
        if inputs.first().is_some_and(is_empty) && !always_has_a_row {
            return Node::blank(0, &output, self.columns);
        }
        Node::new(operator, inputs).then(Operator::Filter(predicates))
    }

    /// A tree of inner joins, as a chain with all its conditions at the top. Join ordering places those.
    fn inner_joins(&self, node: Node, mut predicates: Vec<Expr>, output: &[Id]) -> Node {
        let mut relations = Vec::new();
        flatten(node, &mut relations, &mut predicates);
        let volatile: Vec<Expr> = predicates.extract_if(.., |predicate| predicate.is_volatile()).collect();
        predicates.extend(transferred(&predicates, &predicates));
        // A relation that is an outer join learns here whether its missing rows can pass.
        let mut hints: Vec<Vec<Expr>> = relations
            .iter()
            .map(|relation| outer_joins::null_rejections(relation, &predicates, self.columns))
            .collect();
        for (relation, own) in relations.iter().zip(&mut hints) {
            own.extend(take_provided(&mut predicates, relation));
        }
        let mut pushed = Vec::new();
        for (relation, mut own) in relations.into_iter().zip(hints) {
            own.extend(predicates.iter().filter_map(|predicate| implied(predicate, &relation)));
            pushed.push(self.push(relation, own));
        }
        if pushed.iter().any(is_empty) {
            return Node::blank(0, output, self.columns);
        }
        let chain = pushed.into_iter().reduce(|left, right| left.join(JoinKind::Inner, right, Vec::new()));
        let mut chain = chain.expect("a join has inputs");
        if let Operator::Join { conditions, .. } = &mut chain.operator {
            *conditions = predicates;
        }
        chain.then(Operator::Filter(volatile))
    }

    fn other_join(
        &self,
        kind: JoinKind,
        left: Node,
        right: Node,
        mut conditions: Vec<Expr>,
        mut predicates: Vec<Expr>,
        output: &[Id],
    ) -> Node {
        if let Some((kind, exchanged)) = outer_joins::stricter(kind, [&left, &right], &predicates) {
            let (left, right) = if exchanged { (right, left) } else { (left, right) };
            return self.push(left.join(kind, right, conditions), predicates);
        }
        if kind == JoinKind::Full {
            let (left, right) = (self.push(left, Vec::new()), self.push(right, Vec::new()));
            return left.join(kind, right, conditions).then(Operator::Filter(predicates));
        }
        if kind == JoinKind::Left && anti_joins::wants_unmatched(&right, &conditions, &predicates) {
            let nulls = right.output.iter().map(|&id| (id, Expr::null(&self.columns[id].ty))).collect();
            return self
                .push(left.join(JoinKind::Anti, right, conditions).then(Operator::Map(nulls)), predicates);
        }

        let mut for_left = take_provided(&mut predicates, &left);
        let mut for_right = take_provided(&mut conditions, &right);
        if kind == JoinKind::Semi {
            for_left.extend(take_provided(&mut conditions, &left));
        }
        for_right.extend(transferred(&for_left, &conditions).into_iter().filter(|test| right.provides(test)));
        for_right.extend(conditions.iter().filter_map(|condition| implied(condition, &right)));
        for_left.extend(predicates.iter().filter_map(|predicate| implied(predicate, &left)));
        let (left, right) = (self.push(left, for_left), self.push(right, for_right));
        if is_empty(&left) || kind == JoinKind::Semi && is_empty(&right) {
            return Node::blank(0, output, self.columns);
        }
        left.join(kind, right, conditions).then(Operator::Filter(predicates))
    }

    fn union(&self, mut columns: Vec<(Id, Vec<Id>)>, inputs: Vec<Node>, mut predicates: Vec<Expr>) -> Node {
        let volatile: Vec<Expr> = predicates.extract_if(.., |predicate| predicate.is_volatile()).collect();
        let mut kept = Vec::new();
        for input in inputs {
            let source = |id| columns.iter().find(|column| column.0 == id).map(|column| column.1[kept.len()]);
            let input =
                self.push(input, predicates.iter().map(|predicate| predicate.rename(&source)).collect());
            if is_empty(&input) {
                columns.iter_mut().for_each(|column| _ = column.1.remove(kept.len()));
            } else {
                kept.push(input);
            }
        }
        let node = match kept.len() {
            0 => Node::blank(0, &columns.iter().map(|column| column.0).collect::<Vec<_>>(), self.columns),
            1 => kept.remove(0).then(Operator::Map(
                columns.iter().map(|(id, from)| (*id, self.columns.expr(from[0]))).collect(),
            )),
            _ => Node::new(Operator::Union(columns), kept),
        };
        node.then(Operator::Filter(volatile))
    }
}

/// Whether computing the expression twice costs next to nothing.
fn is_cheap(expr: &Expr) -> bool {
    expr.args.is_empty() && !expr.is_volatile() || expr.op == Op::Cast && is_cheap(&expr.args[0])
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn filters_reach_both_sides_of_an_equality() {
        insta::assert_snapshot!(plan(
            "SELECT sales.id FROM sales, shops WHERE shop = shops.id AND shops.id < 3 AND price > 20"
        ));
    }

    #[test]
    fn an_or_implies_a_filter_on_each_table() {
        insta::assert_snapshot!(plan(
            "SELECT sales.id FROM sales, shops WHERE shop = shops.id \
             AND (city = 'Oslo' AND quantity = 1 OR city = 'Rome' AND quantity = 2)"
        ));
    }

    #[test]
    fn a_filter_passes_an_aggregate_and_prunes_a_union() {
        insta::assert_snapshot!(plan(
            "SELECT * FROM (SELECT 'sale' AS kind, shop, count(*) FROM sales GROUP BY shop \
             UNION ALL SELECT 'return', shop, count(*) FROM returns GROUP BY shop) WHERE kind = 'sale' AND shop > 4"
        ));
    }
}
