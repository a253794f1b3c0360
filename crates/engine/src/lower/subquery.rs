//! Subqueries in expressions. One that refers to no enclosing query and gives a value runs first and
//! becomes a constant; every other becomes a join with the rows that it is evaluated for.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{
    self as df, Subquery,
    expr::{SetComparison, SetQuantifier},
};

use super::{
    Bound, Lowering,
    expr::{compare, comparison},
};
use crate::{
    Error, Result,
    plan::{Call, Comparison, Expr, Function, Id, JoinKind, Node, Op, Operator},
};

pub(crate) const TOO_MANY_ROWS: &str = "a subquery that is used as a value returned more than one row";

/// A value to compare a subquery's column with.
type Test<'a> = Option<(&'a df::Expr, Comparison)>;

impl Lowering {
    fn subquery(&mut self, subquery: &Subquery, input: &Bound) -> Result<Bound> {
        self.outer.push((input.schema.clone(), input.ids.clone()));
        let bound = self.plan(&subquery.subquery);
        self.outer.pop();
        bound
    }

    fn single_column(&mut self, subquery: &Subquery, input: &Bound) -> Result<(Node, Expr)> {
        match self.subquery(subquery, input)? {
            Bound { node, ids, .. } if ids.len() == 1 => Ok((node, self.columns.expr(ids[0]))),
            bound => Err(Error::new(format!("the subquery must have one column, not {}", bound.ids.len()))),
        }
    }

    /// Joins the rows of `subquery` that pass `test` to `input`.
    fn join_subquery(
        &mut self,
        kind: JoinKind,
        subquery: &Subquery,
        test: Test,
        input: &mut Bound,
    ) -> Result<()> {
        let mut node = match test {
            None => self.subquery(subquery, input)?.node,
            Some((value, comparison)) => {
                let value = self.expr(value, input)?;
                let (node, column) = self.single_column(subquery, input)?;
                node.then(Operator::Filter(vec![compare(value, comparison, column)?]))
            }
        };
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
            None => self.pull_up(&mut node)?,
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
        let value = self.expr(value, input)?;
        let (node, column) = self.single_column(subquery, input)?;
        if !self.outer_columns(&node).is_empty() {
            let unknown = Expr::predicate(Op::Or, vec![value.null_test(), column.null_test()]);
            let mut node = node.then(Operator::Filter(vec![unknown]));
            if let Some(above) = self.split_off_total(&mut node) {
                return Ok(self
                    .join_total(node, above, Expr::literal(true), input)?
                    .coalesce(Expr::literal(false)));
            }
            let (conditions, mark) =
                (self.pull_up(&mut node)?, self.columns.fresh("has_null", DataType::Boolean));
            input.node = input.node.take().join(JoinKind::Mark(mark), node, conditions);
            return Ok(self.columns.expr(mark));
        }
        // NULL if the subquery is empty, and otherwise whether it has a NULL.
        let id = self.columns.fresh("has_null", DataType::Boolean);
        let calls = vec![(id, Call::new(Function::Max, vec![column.null_test()], DataType::Boolean))];
        let has_null = self.constant(node.then(Operator::Aggregate { keys: Vec::new(), calls }), id);
        let unknown = Expr::predicate(Op::Or, vec![has_null.clone(), value.null_test()]);
        Ok(Expr::all(vec![has_null.null_test().negated(), unknown]))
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
        let (mut node, value) = self.single_column(subquery, input)?;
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
        let checked = Expr::new(Op::FailIf(TOO_MANY_ROWS), vec![self.columns.expr(one), several], value.ty);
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
        let mut total = &*node;
        while is_step(total) {
            total = &total.inputs[0];
        }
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
        // A row with no match gets NULLs from the join, but the count of no rows is 0.
        let Operator::Aggregate { calls, .. } = &total.operator else {
            return Err(Error::unsupported("this subquery"));
        };
        let is_count = |call: &Call| matches!(call.name(), "count" | "approx_distinct" | "regr_count");
        let zero = |(id, call): &(Id, Call)| {
            (*id, self.columns.expr(*id).coalesce(Expr::literal(0i64).cast(&call.ty)))
        };
        let value =
            value.inline(&calls.iter().filter(|(_, call)| is_count(call)).map(zero).collect::<Vec<_>>());
        let conditions = self.group_by_correlation(&mut total)?;
        input.node = input.node.take().join(JoinKind::Left, total, conditions);
        Ok(value)
    }
}
