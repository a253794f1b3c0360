//! Lowering GROUP BY.

use arrow::datatypes::DataType;
use datafusion::{common::ScalarValue, logical_expr as df};

use super::{Lowering, calls::Calls};
use crate::{
    Error, Result,
    plan::{Call, Expr, Id, Node, Operator},
    sqlstate,
};

impl Lowering {
    pub(super) fn aggregate(&mut self, aggregate: &df::Aggregate) -> Result<(Node, Vec<Id>)> {
        let mut input = self.ordered_plan(&aggregate.input)?;
        let order = super::order::unsort(&mut input.node);
        let group_exprs = df::utils::grouping_set_to_exprlist(&aggregate.group_expr)?;
        let mut keys = Vec::new();
        for (expr, field) in group_exprs.iter().zip(aggregate.schema.fields()) {
            let expr = self.expr(expr, &mut input)?;
            keys.push((self.columns.like(field.name(), &expr), expr));
        }
        let position = |expr: &df::Expr| {
            let position = group_exprs.iter().position(|known| *known == expr);
            position.ok_or_else(|| {
                Error::coded(
                    sqlstate::GROUPING_ERROR,
                    format!("the argument of GROUPING, {expr}, must be in GROUP BY"),
                )
            })
        };
        let positions = |exprs: &[df::Expr]| exprs.iter().map(position).collect::<Result<Vec<_>>>();

        let (mut calls, mut values, mut groupings) = (Calls::default(), Vec::new(), Vec::new());
        for expr in &aggregate.aggr_expr {
            let df::Expr::AggregateFunction(call) = unaliased(expr) else {
                return Err(Error::unsupported(expr));
            };
            if call.func.name() == "grouping" {
                groupings
                    .push((self.columns.fresh("grouping", DataType::Int32), positions(&call.params.args)?));
                values.push(self.columns.expr(groupings[groupings.len() - 1].0));
            } else {
                values.push(self.aggregate_call(
                    &call.func,
                    &call.params,
                    (&mut input, &order),
                    &mut calls,
                )?);
            }
        }
        // Those that could be were moved to the enclosing query before binding.
        let is_outer = |(_, call): &(Id, Call)| {
            let read: Vec<Id> = call.args.iter().flat_map(Expr::columns).collect();
            !read.is_empty() && read.iter().all(|id| !input.node.output.contains(id))
        };
        if calls.0.iter().any(is_outer) {
            return Err(Error::new(
                "an aggregate of nothing but an enclosing query's columns belongs to that query, so it must be \
                 in its select list, HAVING or ORDER BY, and name each column with its table",
            ));
        }
        let mut outputs: Vec<Expr> = keys.iter().map(|key| self.columns.expr(key.0)).collect();
        let mut node = if let [df::Expr::GroupingSet(sets)] = &aggregate.group_expr[..] {
            let sets = match sets {
                df::GroupingSet::GroupingSets(sets) => {
                    sets.iter().map(|set| positions(set)).collect::<Result<_>>()?
                }
                df::GroupingSet::Rollup(exprs) => {
                    (0..=exprs.len()).rev().map(|count| positions(&exprs[..count])).collect::<Result<_>>()?
                }
                df::GroupingSet::Cube(exprs) => super::grouping_sets::subsets(&positions(exprs)?)?,
            };
            // The binder's schema has a column of its own here, which nothing refers to.
            outputs.push(Expr::literal(ScalarValue::Null));
            self.grouping_sets(input.node, keys, calls.0, &groupings, sets)?
        } else {
            let zeros = groupings.iter().map(|(id, _)| (*id, Expr::literal(0i32))).collect();
            input.node.then(Operator::Aggregate { keys, calls: calls.0 }).then(Operator::Map(zeros))
        };
        outputs.extend(values);
        let ids = self.compute(&mut node, outputs, &aggregate.schema);
        Ok((node, ids))
    }
}

pub(super) fn unaliased(expr: &df::Expr) -> &df::Expr {
    if let df::Expr::Alias(alias) = expr { unaliased(&alias.expr) } else { expr }
}
