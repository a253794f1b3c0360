//! Decorrelating any subquery, after Neumann and Kemper's "Unnesting Arbitrary Queries".
//!
//! The subquery runs once for all the distinct values of the outer columns that it reads, its *domain*. The
//! domain is joined in where those columns are used, and every operator above works within each value.
//! That costs a second pass over the outer rows, so pulling predicates up is tried first.

use hashbrown::HashMap;

use super::{Lowering, order::order_of};
use crate::{
    Result,
    plan::{Arithmetic, Call, Comparison, Expr, Id, JoinKind, Node, Op, Operator},
};

#[derive(Clone)]
struct Domain {
    outer: Vec<Id>,
    /// Their distinct values. Each use takes a copy.
    values: Node,
    /// The recursions whose rows have gained the value, and the columns that each had before.
    recursions: Vec<(String, usize)>,
}

impl Domain {
    /// If `node` reads the rows of one of those recursions, the position of the value in them.
    fn position_in(&self, node: &Node) -> Option<usize> {
        let Operator::WorkTable { name, .. } = &node.operator else { return None };
        self.recursions.iter().find(|recursion| recursion.0 == *name).map(|recursion| recursion.1)
    }
}

/// The columns that an operator defines, and those that it names outside its expressions.
fn ids_of(operator: &mut Operator) -> Vec<&mut Id> {
    fn firsts<T>(pairs: &mut [(Id, T)]) -> Vec<&mut Id> {
        pairs.iter_mut().map(|pair| &mut pair.0).collect()
    }
    match operator {
        Operator::Scan { columns, .. }
        | Operator::Values { columns, .. }
        | Operator::Generate { columns, .. }
        | Operator::WorkTable { columns, .. } => firsts(columns),
        Operator::Shared { columns, .. } => firsts(columns),
        Operator::Map(exprs) | Operator::Unnest(exprs) => firsts(exprs),
        Operator::Join { kind: JoinKind::Mark(mark), .. } => vec![mark],
        Operator::Aggregate { keys, calls } => firsts(keys).into_iter().chain(firsts(calls)).collect(),
        Operator::Window { calls, .. } => calls.iter_mut().map(|call| &mut call.0).collect(),
        Operator::Union(columns) | Operator::Recursive { columns, .. } => {
            columns.iter_mut().flat_map(|(id, sources)| [id].into_iter().chain(sources)).collect()
        }
        Operator::Filter(_) | Operator::Join { .. } | Operator::Sort { .. } | Operator::Limit { .. } => {
            Vec::new()
        }
    }
}

pub(super) fn rename(expr: &mut Expr, names: &HashMap<Id, Id>) {
    expr.visit_mut(&mut |expr| {
        if let Op::Column(id) = &mut expr.op {
            *id = names.get(id).copied().unwrap_or(*id);
        }
    });
}

fn renamed(node: &Node, names: &HashMap<Id, Id>) -> Node {
    let mut operator = node.operator.clone();
    ids_of(&mut operator).into_iter().for_each(|id| *id = names[&*id]);
    operator.expressions_mut().into_iter().for_each(|expr| rename(expr, names));
    Node {
        rows: node.rows,
        ..Node::new(operator, node.inputs.iter().map(|input| renamed(input, names)).collect())
    }
}

/// A call's value, given that `column` is NULL where it had no rows. The count of no rows is 0.
pub(super) fn or_of_no_rows(column: Expr, call: &Call) -> Expr {
    let is_count = matches!(call.name(), "count" | "approx_distinct" | "regr_count");
    if is_count { column.coalesce(Expr::literal(0i64).cast(&call.ty)) } else { column }
}

/// Whether this fails on ordinary values, which a query may count on not reaching it. An overflow is too rare to
/// be worth a second pass.
fn is_partial(expr: &Expr) -> bool {
    match expr.op {
        Op::Arithmetic(Arithmetic::Divide | Arithmetic::Remainder) => !expr.args[1].is_constant(),
        Op::Cast => expr.args[0].ty.is_string() && !expr.ty.is_string(),
        Op::FailIf(_) | Op::Sqrt => true,
        _ => false,
    }
}

impl Lowering {
    /// Frees `node` of its references to the columns of `outer`, and returns the conditions on which to join
    /// the two. `pull_up` is the cheaper way that is tried first.
    pub(super) fn decorrelate(
        &mut self,
        node: &mut Node,
        outer: &mut Node,
        pull_up: fn(&mut Self, &mut Node) -> Option<Vec<Expr>>,
    ) -> Result<Vec<Expr>> {
        // Pulling up runs the subquery for all its own rows, whichever of them are asked for.
        let mut may_fail = false;
        node.visit(&mut |node| {
            let is_condition = matches!(node.operator, Operator::Filter(_) | Operator::Join { .. });
            may_fail |= node.operator.expressions().into_iter().any(|expr| match self.premises[..] {
                [] => !is_condition && expr.any(&is_partial),
                _ => expr.may_fail(),
            });
        });
        if !may_fail {
            let mut trial = node.clone();
            if let Some(conditions) = pull_up(self, &mut trial) {
                *node = trial;
                return Ok(conditions);
            }
        }
        // References to queries further out wait until the enclosing subquery is decorrelated.
        let read = self.outer_columns(node);
        let columns: Vec<Id> = outer.output.iter().copied().filter(|id| read.contains(id)).collect();
        if columns.is_empty() {
            return Ok(Vec::new());
        }
        let mut is_harmless = !may_fail;
        node.visit(&mut |node| {
            is_harmless &= !node.operator.expressions().into_iter().any(|expr| expr.any(&is_partial))
        });
        let outer = if is_harmless { self.source_of(outer, &columns) } else { outer };
        self.run_once(outer);
        let askers = outer.clone().then(Operator::Filter(if may_fail {
            self.is_needed().conjuncts()
        } else {
            Vec::new()
        }));
        let domain =
            Domain { values: self.distinct(askers, &columns).0, outer: columns, recursions: Vec::new() };
        let (joined, copies) = self.for_each_value(node.take(), &domain)?;
        *node = joined;
        Ok(self.same(&domain.outer, &copies))
    }

    /// A part of `node` with at least its values of `columns`. The domain of a correlated plan would be correlated
    /// itself, and copied again at each level above, so this goes down until it is not.
    fn source_of<'n>(&self, mut node: &'n mut Node, columns: &[Id]) -> &'n mut Node {
        while self.varies(node) {
            // The other inputs gain NULLs on the way.
            let inputs = match node.operator {
                Operator::Join { kind: JoinKind::Inner, .. } => 2,
                Operator::Join { kind: JoinKind::Full, .. } => 0,
                Operator::Join { .. } | Operator::Filter(_) | Operator::Map(_) => 1,
                _ => 0,
            };
            let has_all = |input: &Node| columns.iter().all(|id| input.output.contains(id));
            let Some(index) = node.inputs[..inputs].iter().position(has_all) else { break };
            node = &mut node.inputs[index];
        }
        node
    }

    /// Whether `node` has other rows for each row of an enclosing query, or each step of a recursion.
    pub(super) fn varies(&self, node: &Node) -> bool {
        let mut varies = !self.outer_columns(node).is_empty();
        node.visit(&mut |node| varies |= matches!(node.operator, Operator::WorkTable { .. }));
        varies
    }

    /// Makes `node` a subplan if it can be one, so that its copies are cheap and have the same rows. Returns
    /// whether it did.
    pub(super) fn run_once(&mut self, node: &mut Node) -> bool {
        let is_moved = !node.inputs.is_empty() && !self.varies(node);
        if is_moved {
            let subplan = self.copy(node);
            let columns = node.output.iter().copied().zip(subplan.output.iter().copied()).collect();
            *node = Node::new(Operator::Shared { subplan: self.subplans.len(), columns }, Vec::new());
            self.subplans.push(subplan);
        }
        is_moved
    }

    /// The same plan, with columns of its own.
    pub(super) fn copy(&mut self, node: &Node) -> Node {
        self.copy_with_names(node).0
    }

    /// A copy, and its column for each of the original's.
    pub(super) fn copy_with_names(&mut self, node: &Node) -> (Node, HashMap<Id, Id>) {
        let mut names = HashMap::new();
        node.visit(&mut |node| {
            self.steps += 1;
            names.extend(node.operator.defined().into_iter().map(|id| (id, self.twin(id))))
        });
        (renamed(node, &names), names)
    }

    fn depends(&self, node: &Node, domain: &Domain) -> bool {
        let mut recurs = false;
        node.visit(&mut |node| recurs |= domain.position_in(node).is_some());
        recurs || self.outer_columns(node).iter().any(|id| domain.outer.contains(id))
    }

    /// The rows that `node` has for each value of the domain, and the added columns that hold the value.
    fn for_each_value(&mut self, node: Node, domain: &Domain) -> Result<(Node, Vec<Id>)> {
        self.check_size()?;
        if !self.depends(&node, domain) {
            let values = self.copy(&domain.values);
            let copies = values.output.clone();
            return Ok((node.join(JoinKind::Inner, values, Vec::new()), copies));
        }
        let position = domain.position_in(&node);
        let Node { mut operator, mut inputs, .. } = node;
        match operator {
            Operator::Join { kind, conditions } => return self.join_within(kind, conditions, inputs, domain),
            Operator::Union(mut columns) => {
                let (inputs, copies) = self.unite_within(&mut columns, inputs, domain)?;
                return Ok((Node::new(Operator::Union(columns), inputs), copies));
            }
            Operator::Recursive { name, mut columns, distinct } => {
                let mut domain = domain.clone();
                domain.recursions.push((name.clone(), columns.len()));
                let (inputs, copies) = self.unite_within(&mut columns, inputs, &domain)?;
                return Ok((Node::new(Operator::Recursive { name, columns, distinct }, inputs), copies));
            }
            Operator::WorkTable { name, mut columns } if let Some(position) = position => {
                let copies: Vec<Id> = domain.outer.iter().map(|&id| self.twin(id)).collect();
                columns.extend(copies.iter().copied().zip(position..));
                return Ok((Node::new(Operator::WorkTable { name, columns }, inputs), copies));
            }
            _ => {}
        }
        let mut order = order_of(&inputs[0]);
        let (input, copies) = self.for_each_value(inputs.remove(0), domain)?;
        let names = domain.outer.iter().copied().zip(copies.iter().copied()).collect();
        let exprs = operator.expressions_mut().into_iter().chain(order.iter_mut().map(|key| &mut key.expr));
        exprs.for_each(|expr| rename(expr, &names));
        let value: Vec<Expr> = copies.iter().map(|&id| self.columns.expr(id)).collect();
        let node = match operator {
            Operator::Aggregate { keys, calls } => {
                return Ok(self.aggregate_within(input, keys, calls, value, domain));
            }
            Operator::Window { partition, order, calls, limit } => {
                input.then(Operator::Window { partition: [value, partition].concat(), order, calls, limit })
            }
            Operator::Limit { skip, fetch } => self.first_rows(input, value, order, skip, fetch),
            Operator::Sort { keys, limit: limit @ Some(_) } => self.first_rows(input, value, keys, 0, limit),
            operator => input.then(operator),
        };
        Ok((node, copies))
    }

    fn aggregate_within(
        &mut self,
        input: Node,
        keys: Vec<(Id, Expr)>,
        mut calls: Vec<(Id, Call)>,
        value: Vec<Expr>,
        domain: &Domain,
    ) -> (Node, Vec<Id>) {
        let copies: Vec<Id> = domain.outer.iter().map(|&id| self.twin(id)).collect();
        let is_total = keys.is_empty();
        let keys = copies.iter().copied().zip(value).chain(keys).collect();
        if !is_total {
            return (input.then(Operator::Aggregate { keys, calls }), copies);
        }
        // Without groups there is a row even for a value that has no input.
        let mut results = Vec::new();
        for (id, call) in &mut calls {
            let matched = self.twin(*id);
            results.push((std::mem::replace(id, matched), or_of_no_rows(self.columns.expr(matched), call)));
        }
        let values = self.copy(&domain.values);
        let (all, conditions) = (values.output.clone(), self.same(&values.output, &copies));
        let totals = input.then(Operator::Aggregate { keys, calls });
        (values.join(JoinKind::Left, totals, conditions).then(Operator::Map(results)), all)
    }

    fn join_within(
        &mut self,
        kind: JoinKind,
        mut conditions: Vec<Expr>,
        mut inputs: Vec<Node>,
        domain: &Domain,
    ) -> Result<(Node, Vec<Id>)> {
        if kind == JoinKind::Inner && !self.depends(&inputs[0], domain) {
            inputs.reverse();
        }
        let (left, mut copies) = self.for_each_value(inputs.remove(0), domain)?;
        let names = domain.outer.iter().copied().zip(copies.iter().copied()).collect();
        conditions.iter_mut().for_each(|condition| rename(condition, &names));
        if kind != JoinKind::Full && !self.depends(&inputs[0], domain) {
            return Ok((left.join(kind, inputs.remove(0), conditions), copies));
        }
        let (right, others) = self.for_each_value(inputs.remove(0), domain)?;
        conditions.extend(self.same(&copies, &others));
        let mut merged = Vec::new();
        for (copy, other) in copies.iter_mut().zip(others).filter(|_| kind == JoinKind::Full) {
            let either = self.columns.expr(*copy).coalesce(self.columns.expr(other));
            *copy = self.twin(other);
            merged.push((*copy, either));
        }
        Ok((left.join(kind, right, conditions).then(Operator::Map(merged)), copies))
    }

    /// The inputs of a union or a recursion, and the columns for the value, which its `columns` gain.
    fn unite_within(
        &mut self,
        columns: &mut Vec<(Id, Vec<Id>)>,
        inputs: Vec<Node>,
        domain: &Domain,
    ) -> Result<(Vec<Node>, Vec<Id>)> {
        let branches = inputs.into_iter().map(|input| self.for_each_value(input, domain));
        let (inputs, sources): (Vec<Node>, Vec<Vec<Id>>) = branches.collect::<Result<_>>()?;
        let added = self.united(&sources);
        let copies = added.iter().map(|column| column.0).collect();
        columns.extend(added);
        Ok((inputs, copies))
    }

    /// That two lists of columns hold the same values, NULLs included.
    pub(super) fn same(&self, a: &[Id], b: &[Id]) -> Vec<Expr> {
        let same = |(&a, &b)| self.columns.expr(a).compare(Comparison::NotDistinct, self.columns.expr(b));
        a.iter().zip(b).map(same).collect()
    }
}
