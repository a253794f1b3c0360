//! Subqueries in expressions. One that refers to no enclosing query and gives a value runs first and
//! becomes a constant; every other becomes a join with the rows that it is evaluated for.

use arrow::datatypes::DataType;
use datafusion::{
    common::tree_node::TreeNode,
    logical_expr::{
        self as df, LogicalPlan, Subquery,
        expr::{SetComparison, SetQuantifier},
    },
};

use super::{
    Bound, Lowering, Outer,
    dependent::or_of_no_rows,
    operators::{compare, comparison},
};
use crate::{
    Error, Result,
    bind::ROW_VALUE,
    plan::{Call, Comparison, Expr, Function, Id, JoinKind, Node, Op, Operator},
    sqlstate,
};

pub(crate) fn too_many_rows() -> Error {
    Error::coded(sqlstate::TOO_MANY_ROWS, "a subquery that is used as a value returned more than one row")
}

/// Each of the steps above a correlated aggregate can multiply the size of the expression that it becomes.
const MAX_INLINED_STEPS: usize = 4;
const MAX_INLINED_SIZE: usize = 100_000;

/// A value to compare a subquery's column with.
type Test<'a> = Option<(&'a df::Expr, Comparison)>;

pub(super) fn has_subquery(expr: &df::Expr) -> bool {
    use df::Expr::*;
    let is_subquery = |expr: &df::Expr| {
        Ok(matches!(expr, Exists(_) | InSubquery(_) | SetComparison(_) | ScalarSubquery(_)))
    };
    expr.exists(is_subquery).unwrap_or(true)
}

fn any_null<'a>(values: impl Iterator<Item = &'a Expr>) -> Expr {
    Expr::predicate(Op::Or, values.map(|value| value.clone().null_test()).collect())
}

/// That no pair is known to differ.
fn equal_or_null(pairs: Vec<(Expr, Expr)>) -> Result<Vec<Expr>> {
    let alike =
        |(field, column)| Ok(compare(field, Comparison::Equal, column)?.coalesce(Expr::literal(true)));
    pairs.into_iter().map(alike).collect()
}

impl Lowering {
    /// The plan and its columns.
    fn subquery(&mut self, plan: &LogicalPlan, input: &Bound) -> Result<(Node, Vec<Expr>)> {
        self.outer.push(Outer { schema: input.schema.clone(), ids: input.ids.clone(), is_in_sight: true });
        let premises = std::mem::take(&mut self.premises);
        let bound = self.plan(plan);
        self.premises = premises;
        self.outer.pop();
        bound.map(|Bound { node, ids, .. }| (node, ids.iter().map(|&id| self.columns.expr(id)).collect()))
    }

    /// The subquery's plan, and each field of `value` with the column that it is compared with.
    fn operands(
        &mut self,
        value: &df::Expr,
        subquery: &Subquery,
        input: &mut Bound,
    ) -> Result<(Node, Vec<(Expr, Expr)>)> {
        let (fields, plan) = match (value, &*subquery.subquery) {
            // The subquery's columns were packed into a row value too.
            (df::Expr::ScalarFunction(row), LogicalPlan::Projection(packing)) if row.name() == ROW_VALUE => {
                (&row.args[..], &*packing.input)
            }
            (value, plan) => (std::slice::from_ref(value), plan),
        };
        let fields = self.exprs(fields, input)?;
        let (node, columns) = self.subquery(plan, input)?;
        Ok((node, fields.into_iter().zip(columns).collect()))
    }

    /// Joins the rows of `subquery` that pass `test` to `input`.
    fn join_subquery(
        &mut self,
        kind: JoinKind,
        subquery: &Subquery,
        test: Test,
        input: &mut Bound,
    ) -> Result<()> {
        let node = match test {
            None => self.subquery(&subquery.subquery, input)?.0,
            Some((value, comparison)) => {
                let (node, pairs) = self.operands(value, subquery, input)?;
                let tests = pairs.into_iter().map(|(field, column)| compare(field, comparison, column));
                node.then(Operator::Filter(tests.collect::<Result<_>>()?))
            }
        };
        self.join_rows(kind, node, input)
    }

    /// Whether `node`, which may refer to the columns of `input`, has a row that meets `conditions`.
    fn has_row(&mut self, node: Node, conditions: Vec<Expr>, input: &mut Bound) -> Result<Expr> {
        let mark = self.columns.fresh("has_null", DataType::Boolean);
        self.join_rows(JoinKind::Mark(mark), node.then(Operator::Filter(conditions)), input)?;
        Ok(self.columns.expr(mark))
    }

    fn join_rows(&mut self, kind: JoinKind, mut node: Node, input: &mut Bound) -> Result<()> {
        let conditions = match self.split_off_total(&mut node) {
            // An aggregate without groups always has its row, so this is a question about its values.
            Some(above) => {
                let passes =
                    self.join_total(node, above, Expr::literal(true), input)?.coalesce(Expr::literal(false));
                input.node = input.node.take().then(match kind {
                    JoinKind::Mark(mark) => Operator::Map(vec![(mark, passes)]),
                    JoinKind::Anti => Operator::Filter(vec![passes.negated()]),
                    _ => Operator::Filter(vec![passes]),
                });
                return Ok(());
            }
            None => self.decorrelate(&mut node, &mut input.node, Self::pull_up)?,
        };
        if conditions.is_empty() {
            node = node.then(Operator::Limit { skip: 0, fetch: Some(1) });
        }
        input.node = input.node.take().join(kind, node, conditions);
        Ok(())
    }

    /// Applies a conjunct of WHERE as a semi or anti join, if it is one.
    pub(super) fn filter_by_subquery(&mut self, conjunct: &df::Expr, input: &mut Bound) -> Result<bool> {
        let (conjunct, negated) =
            if let df::Expr::Not(inner) = conjunct { (&**inner, true) } else { (conjunct, false) };
        let kind =
            |inner_negated: bool| if negated != inner_negated { JoinKind::Anti } else { JoinKind::Semi };
        match conjunct {
            df::Expr::Exists(exists) => {
                self.join_subquery(kind(exists.negated), &exists.subquery, None, input)?
            }
            df::Expr::InSubquery(test) => {
                self.join_subquery(
                    kind(test.negated),
                    &test.subquery,
                    Some((&test.expr, Comparison::Equal)),
                    input,
                )?;
                if kind(test.negated) == JoinKind::Anti {
                    let known = self.is_unknown(&test.subquery, &test.expr, input)?.negated();
                    input.node = input.node.take().then(Operator::Filter(known.conjuncts()));
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Whether a row of the subquery passes `test`. Never NULL.
    pub(super) fn any_row(&mut self, subquery: &Subquery, test: Test, input: &mut Bound) -> Result<Expr> {
        let mark = self.columns.fresh("has_match", DataType::Boolean);
        self.join_subquery(JoinKind::Mark(mark), subquery, test, input)?;
        Ok(self.columns.expr(mark))
    }

    /// `value comparison ANY (subquery)`.
    pub(super) fn any_value(
        &mut self,
        subquery: &Subquery,
        value: &df::Expr,
        comparison: Comparison,
        input: &mut Bound,
    ) -> Result<Expr> {
        let found = self.any_row(subquery, Some((value, comparison)), input)?;
        let otherwise = Expr::literal(false).only_if(self.is_unknown(subquery, value, input)?.negated());
        Ok(Expr::predicate(Op::Or, vec![found, otherwise]))
    }

    /// Whether comparing `value` with some row of the subquery gives NULL.
    fn is_unknown(&mut self, subquery: &Subquery, value: &df::Expr, input: &mut Bound) -> Result<Expr> {
        let (node, mut pairs) = self.operands(value, subquery, input)?;
        // Each copy of a correlated subquery multiplies the plan of those around it, so it gets only one.
        if !self.outer_columns(&node).is_empty() {
            let has_null = any_null(pairs.iter().flat_map(|(field, column)| [field, column]));
            let alike = if pairs.len() > 1 { equal_or_null(pairs)? } else { Vec::new() };
            return self.has_row(node, [vec![has_null], alike].concat(), input);
        }
        if pairs.len() > 1 {
            return self.row_is_unknown(subquery, value, input);
        }
        let (value, column) = pairs.remove(0);
        // NULL if the subquery is empty, and otherwise whether it has a NULL.
        let id = self.columns.fresh("has_null", DataType::Boolean);
        let calls = vec![(id, Call::new(Function::Max, vec![column.null_test()], DataType::Boolean))];
        let has_null = self.constant(node.then(Operator::Aggregate { keys: Vec::new(), calls }), id);
        let unknown = Expr::predicate(Op::Or, vec![has_null.clone(), value.null_test()]);
        Ok(Expr::all(vec![has_null.null_test().negated(), unknown]))
    }

    /// Rows are neither equal nor unequal if they differ only where one has a NULL. Only rows with a NULL
    /// can be so, and taking each side's in turn spares comparing all the pairs.
    fn row_is_unknown(&mut self, subquery: &Subquery, value: &df::Expr, input: &mut Bound) -> Result<Expr> {
        let mut sides = Vec::new();
        for is_outer in [false, true] {
            let (mut node, pairs) = self.operands(value, subquery, input)?;
            let mut has_null = any_null(pairs.iter().map(|pair| if is_outer { &pair.0 } else { &pair.1 }));
            if is_outer {
                // As a join key, this keeps the other outer rows from meeting any row at all.
                let always = self.columns.fresh("true", DataType::Boolean);
                node = node.then(Operator::Map(vec![(always, Expr::literal(true))]));
                has_null = has_null.compare(Comparison::Equal, self.columns.expr(always));
            }
            sides.push(self.has_row(node, [vec![has_null], equal_or_null(pairs)?].concat(), input)?);
        }
        Ok(Expr::predicate(Op::Or, sides))
    }

    pub(super) fn set_comparison(&mut self, test: &SetComparison, input: &mut Bound) -> Result<Expr> {
        let all = test.quantifier == SetQuantifier::All;
        let op = if all { test.op.negate() } else { Some(test.op) };
        let comparison = op
            .and_then(comparison)
            .ok_or_else(|| Error::unsupported(format!("{} with ANY or ALL", test.op)))?;
        Ok(super::expr::negated_if(all, self.any_value(&test.subquery, &test.expr, comparison, input)?))
    }

    /// The value of `column` in the one row of a plan that refers to no enclosing query.
    fn constant(&mut self, node: Node, column: Id) -> Expr {
        self.subplans.push(node.then(Operator::Limit { skip: 0, fetch: Some(2) }));
        Expr {
            op: Op::Subquery(self.subplans.len() - 1, column),
            args: Vec::new(),
            ty: self.columns[column].ty.clone(),
        }
    }

    pub(super) fn scalar_subquery(&mut self, subquery: &Subquery, input: &mut Bound) -> Result<Expr> {
        let (mut node, mut columns) = self.subquery(&subquery.subquery, input)?;
        let value = columns.pop().ok_or_else(|| Error::new("the subquery must have one column"))?;
        if let Some(column) = value.as_column().filter(|_| self.outer_columns(&node).is_empty()) {
            return Ok(self.constant(node, column));
        }
        if let Some(above) = self.split_off_total(&mut node) {
            return self.join_total(node, above, value, input);
        }
        // Counting the rows and taking any one's value makes this an aggregate too.
        let (count, one) =
            (self.columns.fresh("count", DataType::Int64), self.columns.fresh("value", value.ty.clone()));
        let calls = vec![
            (count, Call::new(Function::Count, Vec::new(), DataType::Int64)),
            (one, Call::new(Function::Max, vec![value.clone()], value.ty.clone())),
        ];
        let several = self.columns.expr(count).compare(Comparison::Greater, Expr::literal(1i64));
        let checked = self.columns.expr(one).fail_if(several, &too_many_rows());
        self.join_total(
            node.then(Operator::Aggregate { keys: Vec::new(), calls }),
            Vec::new(),
            checked,
            input,
        )
    }

    /// If `node` is a correlated aggregate without groups under maps and filters, removes and returns
    /// those, the uppermost first.
    fn split_off_total(&self, node: &mut Node) -> Option<Vec<Operator>> {
        let is_step = |node: &Node| matches!(node.operator, Operator::Map(_) | Operator::Filter(_));
        let steps = std::iter::successors(Some(&*node), |node| node.inputs.first());
        let size =
            |node: &Node| node.operator.expressions().into_iter().map(|expr| expr.size_with(&[])).max();
        let sizes = steps.clone().take_while(|node| is_step(node)).filter_map(size);
        if sizes.fold(1, usize::saturating_mul) > MAX_INLINED_SIZE {
            return None;
        }
        let total = steps.take(MAX_INLINED_STEPS + 1).find(|node| !is_step(node))?;
        if !matches!(&total.operator, Operator::Aggregate { keys, .. } if keys.is_empty())
            || self.outer_columns(total).is_empty()
        {
            return None;
        }
        let mut above = Vec::new();
        while is_step(node) {
            let Node { operator, mut inputs, .. } = node.take();
            above.push(operator);
            *node = inputs.remove(0);
        }
        Some(above)
    }

    /// Joins a correlated aggregate without groups to `input`. Gives `value`, which may use the columns of
    /// the operators `above` it, or NULL where one of those filters the row out.
    fn join_total(
        &mut self,
        mut total: Node,
        above: Vec<Operator>,
        mut value: Expr,
        input: &mut Bound,
    ) -> Result<Expr> {
        for operator in above {
            value = match operator {
                Operator::Map(exprs) => value.inline(&exprs),
                Operator::Filter(predicates) => value.only_if(Expr::all(predicates)),
                _ => value,
            };
        }
        let Operator::Aggregate { calls, .. } = &total.operator else {
            return Err(Error::unsupported("this subquery"));
        };
        // A row with no match gets NULLs from the join.
        let unmatched = |(id, call): &(Id, Call)| (*id, or_of_no_rows(self.columns.expr(*id), call));
        let value = value.inline(&calls.iter().map(unmatched).collect::<Vec<_>>());
        let conditions = self.decorrelate(&mut total, &mut input.node, Self::group_by_correlation)?;
        input.node = input.node.take().join(JoinKind::Left, total, conditions);
        Ok(value)
    }
}
