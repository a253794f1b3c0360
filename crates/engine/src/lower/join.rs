//! Lowering joins.

use std::sync::Arc;

use datafusion::{
    common::{DFSchema, DFSchemaRef, JoinType},
    logical_expr::{self as df, LogicalPlan, utils::split_conjunction},
};

use super::{Bound, Lowering, Outer, dependent::rename};
use crate::{
    Error, Result,
    plan::{Expr, Id, JoinKind, Node, Operator},
};

impl Lowering {
    /// USING and NATURAL were spelt out before binding, so the condition is all in the filter.
    pub(super) fn join(&mut self, join: &df::Join) -> Result<(Node, Vec<Id>)> {
        let mut left = self.plan(&join.left)?;
        self.outer.push(Outer { schema: left.schema.clone(), ids: left.ids.clone(), is_in_sight: false });
        let right = self.plan(&join.right);
        self.outer.pop();
        let mut right = right?;

        let mut conditions = Vec::new();
        let is_lateral = !self.outer_columns(&right.node).iter().all(|id| !left.ids.contains(id));
        if is_lateral {
            if !matches!(join.join_type, JoinType::Inner | JoinType::Left) {
                return Err(Error::new("a LATERAL subquery can be in an inner or left join only"));
            }
            conditions = self.decorrelate(&mut right.node, &mut left.node, Self::pull_up)?;
        }
        let ids = [left.ids.clone(), right.ids.clone()].concat();
        if let Some(filter) = &join.filter {
            let schema = Arc::new(DFSchema::new_with_metadata(
                left.schema
                    .iter()
                    .chain(right.schema.iter())
                    .map(|(table, field)| (table.cloned(), field.clone()))
                    .collect(),
                Default::default(),
            )?);
            if join.join_type == JoinType::Inner {
                let mut both =
                    Bound { node: left.node.join(JoinKind::Inner, right.node, conditions), schema, ids };
                self.filter(filter, &mut both)?;
                return Ok((both.node, both.ids));
            }
            let is_swapped =
                matches!(join.join_type, JoinType::Right | JoinType::RightSemi | JoinType::RightAnti);
            let sides = if is_swapped {
                [&mut right.node, &mut left.node]
            } else {
                [&mut left.node, &mut right.node]
            };
            conditions =
                self.outer_join_conditions(filter, conditions, sides, (schema, &ids), join.join_type)?;
        }
        Ok(match join.join_type {
            JoinType::Inner => (left.node.join(JoinKind::Inner, right.node, conditions), ids),
            JoinType::Left => (left.node.join(JoinKind::Left, right.node, conditions), ids),
            JoinType::Right => (right.node.join(JoinKind::Left, left.node, conditions), ids),
            JoinType::Full => (left.node.join(JoinKind::Full, right.node, conditions), ids),
            JoinType::LeftSemi => (left.node.join(JoinKind::Semi, right.node, conditions), left.ids),
            JoinType::LeftAnti => (left.node.join(JoinKind::Anti, right.node, conditions), left.ids),
            JoinType::RightSemi => (right.node.join(JoinKind::Semi, left.node, conditions), right.ids),
            JoinType::RightAnti => (right.node.join(JoinKind::Anti, left.node, conditions), right.ids),
            JoinType::LeftMark | JoinType::RightMark => return Err(Error::unsupported("a mark join")),
        })
    }

    pub(super) fn lateral(&mut self, plan: &LogicalPlan) -> Result<(Node, Vec<Id>)> {
        let first = self.outer.iter().rposition(|outer| outer.is_in_sight).map_or(0, |last| last + 1);
        self.outer[first..].iter_mut().for_each(|outer| outer.is_in_sight = true);
        let bound = self.plan(plan)?;
        self.outer[first..].iter_mut().for_each(|outer| outer.is_in_sight = false);
        Ok((bound.node, bound.ids))
    }

    /// Adds `filter` to `conditions`. A subquery in it is joined to the one side that it refers to, if there
    /// is such a side.
    fn outer_join_conditions(
        &mut self,
        filter: &df::Expr,
        mut conditions: Vec<Expr>,
        mut sides: [&mut Node; 2],
        (schema, ids): (DFSchemaRef, &[Id]),
        join_type: JoinType,
    ) -> Result<Vec<Expr>> {
        let over = |node| Bound { node, schema: schema.clone(), ids: ids.to_vec() };
        let (mut of_pairs, mut read) = (Vec::new(), Vec::new());
        for conjunct in split_conjunction(filter) {
            let mut trial = over(self.one_row().node);
            let mut condition = self.condition(conjunct, &mut trial)?;
            if !trial.node.inputs.is_empty() {
                let needed = self.outer_columns(&trial.node);
                let is_needed = |side: &Node| side.output.iter().any(|id| needed.contains(id));
                if sides.iter().all(|side| is_needed(side)) {
                    of_pairs.push(conjunct);
                    read.extend(needed.into_iter().chain(condition.columns()));
                    continue;
                }
                let side = &mut sides[usize::from(is_needed(sides[1]))];
                let mut both = over(side.take());
                condition = self.condition(conjunct, &mut both)?;
                **side = both.node;
            }
            conditions.extend(condition.boolean("ON")?.conjuncts());
        }
        if of_pairs.is_empty() {
            return Ok(conditions);
        }
        read.extend(conditions.iter().flat_map(Expr::columns));
        let keys = sides.each_mut().map(|side| {
            self.run_once(side);
            Vec::from_iter(side.output.iter().copied().filter(|id| read.contains(id)))
        });
        let mut pairs = over(sides[0].clone().join(JoinKind::Inner, sides[1].clone(), conditions));
        self.apply_conditions(&of_pairs, &mut pairs)?;
        Ok(self.join_through(pairs.node, keys, sides[1], join_type))
    }

    /// Joins the distinct `keys` of the `pairs` that match to the second side, and returns the conditions on
    /// which the first finds them there.
    fn join_through(
        &mut self,
        pairs: Node,
        keys: [Vec<Id>; 2],
        second: &mut Node,
        join_type: JoinType,
    ) -> Vec<Expr> {
        let (pairs, values) = self.distinct(pairs, &keys.concat());
        let (pairs, names) = self.copy_with_names(&pairs);
        let (of_first, of_second) = values.split_at(keys[0].len());
        let [mut to_first, mut to_second] = [self.same(&keys[0], of_first), self.same(&keys[1], of_second)];
        to_first.iter_mut().chain(&mut to_second).for_each(|same| rename(&mut same.args[1], &names));
        if join_type != JoinType::Full {
            *second = second.take().join(JoinKind::Inner, pairs, to_second);
            return to_first;
        }
        // A row that matches nothing stays, and this keeps its NULLs from being taken for a key.
        let is_pair = self.columns.fresh("is_pair", arrow::datatypes::DataType::Boolean);
        let pairs = pairs.then(Operator::Map(vec![(is_pair, Expr::literal(true))]));
        *second = second.take().join(JoinKind::Left, pairs, to_second);
        to_first.push(self.columns.expr(is_pair));
        to_first
    }
}
