//! Lowering UNION, INTERSECT, EXCEPT and recursion.

use arrow::datatypes::DataType;
use datafusion::{
    common::JoinType,
    logical_expr::{self as df, LogicalPlan},
};

use super::{Bound, Lowering};
use crate::{
    Error, Result,
    plan::{Id, JoinKind, Node, Op, Operator, unify},
};

/// A parameter that is a whole column of a branch takes its type from the other branches, as a literal does.
fn type_parameters(input: &mut Bound, types: &[DataType]) {
    let Operator::Map(exprs) = &mut input.node.operator else { return };
    for (id, expr) in exprs {
        if matches!(expr.op, Op::Parameter(_))
            && expr.ty.is_null()
            && let Some(index) = input.ids.iter().position(|own| own == id)
        {
            expr.ty = types[index].clone();
        }
    }
}

impl Lowering {
    /// Casts the inputs' columns to the same types.
    fn align(&mut self, inputs: &mut [Bound]) -> Result<()> {
        // A branch's literal, such as a date in quotes, takes its type from the other branches.
        let value = |input: &Bound, index: usize| {
            match &input.node.operator {
                Operator::Map(exprs) => exprs.iter().find(|(id, expr)| {
                    *id == input.ids[index] && expr.ty.is_string() && expr.as_literal().is_some()
                }),
                _ => None,
            }
            .map_or_else(|| self.columns.expr(input.ids[index]), |(_, literal)| literal.clone())
        };
        let common =
            |index| Ok(unify(inputs.iter().map(|input| value(input, index)).collect())?.remove(0).ty);
        let types = (0..inputs[0].ids.len()).map(common).collect::<Result<Vec<_>>>()?;
        inputs.iter_mut().for_each(|input| type_parameters(input, &types));
        inputs.iter_mut().try_for_each(|input| self.cast_columns(input, &types))
    }

    pub(super) fn union(&mut self, union: &df::Union) -> Result<(Node, Vec<Id>)> {
        let (mut inputs, mut pending) = (Vec::new(), union.inputs.iter().rev().collect::<Vec<_>>());
        while let Some(branch) = pending.pop() {
            match &**branch {
                LogicalPlan::Union(inner) => pending.extend(inner.inputs.iter().rev()),
                branch => inputs.push(self.plan(branch)?),
            }
        }
        self.align(&mut inputs)?;
        let (nodes, sources): (Vec<Node>, Vec<Vec<Id>>) =
            inputs.into_iter().map(|input| (input.node, input.ids)).unzip();
        let columns = self.united(&sources);
        let ids = columns.iter().map(|column| column.0).collect();
        Ok((Node::new(Operator::Union(columns), nodes), ids))
    }

    /// A new column for each position in the inputs' `sources`.
    pub(super) fn united(&mut self, sources: &[Vec<Id>]) -> Vec<(Id, Vec<Id>)> {
        let column = |(index, &first): (usize, &Id)| {
            (self.twin(first), sources.iter().map(|ids| ids[index]).collect())
        };
        sources[0].iter().enumerate().map(column).collect()
    }

    /// The binder gives INTERSECT and EXCEPT as joins, with a DISTINCT on the left unless they have ALL.
    /// With ALL, the copies of a row are numbered on each side, and the n-th matches only the n-th.
    pub(super) fn intersect_or_except(&mut self, join: &df::Join) -> Result<(Node, Vec<Id>)> {
        let (left, keeps_copies) = match &*join.left {
            LogicalPlan::Distinct(df::Distinct::All(input)) => (&**input, false),
            left => (left, true),
        };
        let mut sides = [self.plan(left)?, self.plan(&join.right)?];
        self.align(&mut sides)?;
        let width = sides[0].ids.len();
        for side in sides.iter_mut().filter(|_| keeps_copies) {
            let row = side.ids.iter().map(|&id| self.columns.expr(id)).collect();
            let number = self.number_rows(&mut side.node, row, Vec::new());
            side.ids.push(number);
        }
        let [Bound { node, ids, .. }, right] = sides;
        let (left, mut ids) = if keeps_copies { (node, ids) } else { self.distinct(node, &ids) };
        let conditions = self.same(&ids, &right.ids);
        let kind = if join.join_type == JoinType::LeftSemi { JoinKind::Semi } else { JoinKind::Anti };
        ids.truncate(width);
        Ok((left.join(kind, right.node, conditions), ids))
    }

    pub(super) fn recursive(&mut self, recursive: &df::RecursiveQuery) -> Result<(Node, Vec<Id>)> {
        let start = self.plan(&recursive.static_term)?;
        let types: Vec<DataType> = start.ids.iter().map(|&id| self.columns[id].ty.clone()).collect();
        self.work_tables.push((recursive.name.clone(), types.clone()));
        let subplans = self.subplans.len();
        let mut step = self.plan(&recursive.recursive_term)?;
        self.work_tables.pop();
        let mut cached_work = false;
        for subplan in &self.subplans[subplans..] {
            subplan.visit(&mut |node| {
                cached_work |=
                    matches!(&node.operator, Operator::WorkTable { name, .. } if *name == recursive.name)
            });
        }
        if cached_work {
            return Err(Error::new(format!(
                "the recursive reference to {} cannot be in a subquery",
                recursive.name
            )));
        }
        self.cast_columns(&mut step, &types)?;
        let columns = self.united(&[start.ids, step.ids]);
        let ids = columns.iter().map(|column| column.0).collect();
        let operator =
            Operator::Recursive { name: recursive.name.clone(), columns, distinct: recursive.is_distinct };
        Ok((Node::new(operator, vec![start.node, step.node]), ids))
    }
}
