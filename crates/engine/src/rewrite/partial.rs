//! An aggregate in two stages: the first reduces many rows by a few keys, and the second merges its results.

use arrow::datatypes::DataType;

use crate::{
    Result,
    plan::{Call, Columns, Expr, Function, Id, Node, Op, Operator},
};

/// Up to this many words of groups are gathered in shared memory, and up to this many stay in the cache.
const SHARED_WORDS: f64 = 12e3;
const CACHED_WORDS: f64 = 4e6;
/// The cost of evaluating a CASE or of probing a join, in updates of a word in shared memory.
pub(super) const CASE_COST: f64 = 4.0;
pub(super) const JOIN_COST: f64 = 6.0;
/// A first stage has to leave at most this share of the rows, and this share of the cost.
pub(super) const MAX_GROUPS_PER_ROW: f64 = 0.25;
const MAX_COST_SHARE: f64 = 0.8;

/// Each computation written into the next multiplies the size of the expressions.
const MAX_INLINED_MAPS: usize = 3;
const MAX_INLINED_SIZE: usize = 2000;

/// An aggregate whose calls merge, with the computations just below it written into its expressions.
pub(super) struct Mergeable<'a> {
    pub keys: Vec<(Id, Expr)>,
    pub calls: Vec<(Id, Call)>,
    pub input: &'a Node,
    pub groups: f64,
}

impl<'a> Mergeable<'a> {
    pub fn of(node: &'a Node) -> Option<Self> {
        let Operator::Aggregate { calls, .. } = &node.operator else { return None };
        if !calls.iter().all(|(_, call)| call.partial_type().is_some()) {
            return None;
        }
        let (mut operator, mut input) = (node.operator.clone(), &node.inputs[0]);
        for _ in 0..MAX_INLINED_MAPS {
            let Operator::Map(exprs) = &input.operator else { break };
            if operator.expressions().into_iter().any(|expr| expr.size_with(exprs) > MAX_INLINED_SIZE) {
                break;
            }
            operator.expressions_mut().into_iter().for_each(|expr| *expr = expr.inline(exprs));
            input = &input.inputs[0];
        }
        let is_volatile = operator.expressions().into_iter().any(Expr::is_volatile);
        let Operator::Aggregate { keys, calls } = operator else { return None };
        (!is_volatile).then_some(Self { keys, calls, input, groups: node.rows })
    }

    /// The cost of a row, if the aggregate is left whole.
    pub fn cost(&self) -> f64 {
        row_cost(self.groups, &self.calls)
    }
}

fn row_cost(groups: f64, calls: &[(Id, Call)]) -> f64 {
    let words = 1.0 + calls.iter().filter(|call| call.1.function != Function::Count).count() as f64;
    let update = match groups * words {
        ..SHARED_WORDS => 1.0,
        ..CACHED_WORDS => 4.0,
        _ => 12.0,
    };
    let cases = calls.iter().filter(|call| call.1.args.iter().any(|arg| arg.op == Op::Case)).count();
    words * update + cases as f64 * CASE_COST
}

/// The first stage, and the second in terms of it.
pub(super) struct Split {
    pub keys: Vec<(Id, Expr)>,
    pub calls: Vec<(Id, Call)>,
    final_keys: Vec<(Id, Expr)>,
    final_calls: Vec<(Id, Call)>,
}

impl Split {
    /// With a first stage over `source`, which aggregates the values for which `is_whole` holds. Of any other
    /// CASE it aggregates each result, and groups by what the conditions read. `None` if a value is neither.
    pub fn new(
        whole: &Mergeable,
        source: &Node,
        is_whole: impl Fn(&Expr) -> bool,
        columns: &mut Columns,
    ) -> Option<Self> {
        let mut split =
            Self { keys: Vec::new(), calls: Vec::new(), final_keys: Vec::new(), final_calls: Vec::new() };
        for (id, call) in &whole.calls {
            let partial = split.partial(call, call.args.first(), source, &is_whole, columns)?;
            split.final_calls.push((*id, call.merging(partial)));
        }
        for (id, key) in &whole.keys {
            let is_early = !key.is_constant() && source.provides(key) && is_whole(key);
            let key =
                if is_early { split.key(key, columns) } else { split.through_keys(key, source, columns) };
            split.final_keys.push((*id, key));
        }
        Some(split)
    }

    fn key(&mut self, expr: &Expr, columns: &mut Columns) -> Expr {
        let known = self.keys.iter().find(|key| key.1 == *expr).map(|key| key.0);
        let id = known.unwrap_or_else(|| {
            let id = columns.like("key", expr);
            self.keys.push((id, expr.clone()));
            id
        });
        columns.expr(id)
    }

    /// `expr` for use above the first stage, which comes to group by each column that it reads of `source`.
    pub fn through_keys(&mut self, expr: &Expr, source: &Node, columns: &mut Columns) -> Expr {
        let read = expr.columns().into_iter().filter(|id| source.output.contains(id));
        let keys: Vec<(Id, Expr)> = read.map(|id| (id, self.key(&columns.expr(id), columns))).collect();
        expr.inline(&keys)
    }

    /// What the second stage aggregates in place of `arg`.
    fn partial(
        &mut self,
        call: &Call,
        arg: Option<&Expr>,
        source: &Node,
        is_whole: &impl Fn(&Expr) -> bool,
        columns: &mut Columns,
    ) -> Option<Expr> {
        let (ty, is_count) = (call.partial_type()?, call.function == Function::Count);
        let arg = match arg {
            Some(arg) if arg.is_null_literal() => {
                return Some(if is_count { Expr::literal(0i64) } else { Expr::null(&ty) });
            }
            Some(arg) if is_count && arg.as_literal().is_some() => None,
            Some(arg) if !(source.provides(arg) && is_whole(arg)) => {
                let arms = (arg.op == Op::Case).then(|| arg.args.chunks(2))?;
                let mut args = Vec::new();
                for arm in arms {
                    let (result, condition) = arm.split_last()?;
                    args.extend(
                        condition.iter().map(|condition| self.through_keys(condition, source, columns)),
                    );
                    args.push(self.partial(call, Some(result), source, is_whole, columns)?);
                }
                return Some(Expr::new(Op::Case, args, ty));
            }
            arg => arg,
        };
        let first = Call::new(call.function.clone(), arg.into_iter().cloned().collect(), ty.clone());
        let known = self.calls.iter().find(|known| known.1 == first).map(|known| known.0);
        let id = known.unwrap_or_else(|| {
            let id = columns.fresh(call.name(), ty);
            self.calls.push((id, first));
            id
        });
        Some(columns.expr(id))
    }

    /// The columns that the first stage's keys read.
    pub fn key_columns(&self) -> Vec<Id> {
        Id::distinct(self.keys.iter().flat_map(|key| key.1.columns()))
    }

    /// The cost of a row with this split, if that is well below `whole`, its cost without.
    pub fn cost(&self, groups: f64, rows: f64, whole: f64) -> Option<f64> {
        let cost = row_cost(groups, &self.calls) + whole * groups / rows;
        (groups <= rows * MAX_GROUPS_PER_ROW && cost <= whole * MAX_COST_SHARE).then_some(cost)
    }

    pub fn first_stage(&self, source: Node, groups: f64) -> Node {
        let operator = Operator::Aggregate { keys: self.keys.clone(), calls: self.calls.clone() };
        Node { rows: groups, ..source.then(operator) }
    }

    /// The whole aggregate, given an `input` that has its first stages at `paths`.
    pub fn finish(
        self,
        whole: &Mergeable,
        input: Node,
        paths: Vec<Vec<usize>>,
        columns: &mut Columns,
    ) -> Stages {
        let (keys, mut calls, mut zeros) = (self.final_keys, self.final_calls, Vec::new());
        // A sum of no partial counts is NULL, where the count of no rows is 0.
        for ((id, _), (_, call)) in calls.iter_mut().zip(&whole.calls) {
            if keys.is_empty() && call.function == Function::Count {
                let count = std::mem::replace(id, columns.fresh("count", DataType::Int64));
                zeros.push((count, columns.expr(*id).coalesce(Expr::literal(0i64))));
            }
        }
        let depth = 1 + usize::from(!zeros.is_empty());
        let merged = Node { rows: whole.groups, ..input.then(Operator::Aggregate { keys, calls }) };
        Stages {
            plan: Node { rows: whole.groups, ..merged.then(Operator::Map(zeros)) },
            paths: paths.into_iter().map(|path| [vec![0; depth], path].concat()).collect(),
        }
    }
}

/// The plan that replaces an aggregate, and the inputs to follow to each part of it that is yet to be split.
pub(super) struct Stages {
    plan: Node,
    paths: Vec<Vec<usize>>,
}

impl Stages {
    pub fn replace_first(mut self, mut replace: impl FnMut(Node) -> Result<Node>) -> Result<Node> {
        for path in self.paths {
            let part = path.iter().fold(&mut self.plan, |node, &input| &mut node.inputs[input]);
            *part = replace(part.take())?;
        }
        Ok(self.plan)
    }
}
