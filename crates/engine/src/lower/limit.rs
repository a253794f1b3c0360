//! Lowering LIMIT, OFFSET and FETCH FIRST.

use arrow::datatypes::DataType;
use datafusion::{common::ScalarValue, functions_window::rank::rank_udwf, logical_expr as df};

use super::{Bound, Lowering, number::Number, order::unsort};
use crate::{
    Error, Result,
    bind::WITH_TIES,
    plan::{Comparison, Expr, Id, Node, Operator},
    sqlstate,
};

impl Lowering {
    pub(super) fn limit(&mut self, limit: &df::Limit) -> Result<(Node, Vec<Id>)> {
        let mut input = self.ordered_plan(&limit.input)?;
        let (fetch, with_ties) = match limit.fetch.as_deref() {
            Some(df::Expr::ScalarFunction(call)) if call.name() == WITH_TIES => (call.args.first(), true),
            fetch => (fetch, false),
        };
        if !with_ties
            && let Some(skip) = self.constant_count(limit.skip.as_deref(), "OFFSET")?
            && let Some(fetch) = self.constant_count(fetch, "LIMIT")?
        {
            return Ok((input.node.then(Operator::Limit { skip: skip.unwrap_or(0), fetch }), input.ids));
        }
        // Numbering the rows makes the counts a condition on them.
        let order = unsort(&mut input.node);
        let skip = self.count(limit.skip.as_deref(), "OFFSET", &mut input)?.coalesce(Expr::literal(0i64));
        let fetch = self.count(fetch, "LIMIT", &mut input)?.coalesce(Expr::literal(i64::MAX));
        let number = self.number_rows(&mut input.node, Vec::new(), order.clone());
        let place = if with_ties {
            self.add_rank(&mut input.node, rank_udwf(), Vec::new(), order.clone())
        } else {
            number
        };
        let kept = Expr::all(vec![
            self.columns.expr(number).compare(Comparison::Greater, skip.clone()),
            Number(self.columns.expr(place))
                .minus(Number(skip))
                .0
                .compare(Comparison::LessOrEqual, fetch.clone()),
            fetch.compare(Comparison::Greater, Expr::literal(0i64)),
        ]);
        let node = input.node.then(Operator::Filter(kept.conjuncts()));
        Ok((
            if order.is_empty() { node } else { node.then(Operator::Sort { keys: order, limit: None }) },
            input.ids,
        ))
    }

    /// NULL where there is none.
    fn count(&mut self, count: Option<&df::Expr>, clause: &str, input: &mut Bound) -> Result<Expr> {
        let Some(count) = count else { return Ok(Expr::null(&DataType::Int64)) };
        let count = self.expr(count, input)?.converted(&DataType::Int64)?;
        let is_negative = count.clone().compare(Comparison::Less, Expr::literal(0i64));
        let error = Error::coded(sqlstate::INVALID_LIMIT, format!("{clause} must not be negative"));
        if is_negative.is(true) {
            return Err(error);
        }
        Ok(count.fail_if(is_negative, &error))
    }

    /// The count, unless it takes a subquery or an enclosing query to know it.
    fn constant_count(&mut self, count: Option<&df::Expr>, clause: &str) -> Result<Option<Option<usize>>> {
        if count.is_some_and(super::subquery::has_subquery) {
            return Ok(None);
        }
        Ok(match self.count(count, clause, &mut self.one_row())?.as_literal() {
            Some(ScalarValue::Int64(count)) => Some(count.map(|count| count as usize)),
            _ => None,
        })
    }
}
