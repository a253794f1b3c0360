//! Lowering joins.

use std::sync::Arc;

use datafusion::{
    common::{DFSchema, DFSchemaRef, JoinType},
    logical_expr::{self as df, utils::split_conjunction},
};

use super::{Bound, Lowering};
use crate::{
    Error, Result,
    plan::{Expr, Id, JoinKind, Node},
};

impl Lowering {
    /// USING and NATURAL were spelt out before binding, so the condition is all in the filter.
    pub(super) fn join(&mut self, join: &df::Join) -> Result<(Node, Vec<Id>)> {
        let mut left = self.plan(&join.left)?;
        self.outer.push((left.schema.clone(), left.ids.clone()));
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
            self.outer_join_conditions(filter, (&mut left, &mut right), schema, &mut conditions)?;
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

    /// A subquery in the condition of an outer join is joined to the one side that it refers to.
    fn outer_join_conditions(
        &mut self,
        filter: &df::Expr,
        sides: (&mut Bound, &mut Bound),
        schema: DFSchemaRef,
        conditions: &mut Vec<Expr>,
    ) -> Result<()> {
        let ids = [sides.0.ids.clone(), sides.1.ids.clone()].concat();
        'conjuncts: for conjunct in split_conjunction(filter) {
            for side in [&mut *sides.0, &mut *sides.1] {
                let mut both = Bound { node: side.node.clone(), schema: schema.clone(), ids: ids.clone() };
                let condition = self.condition(conjunct, &mut both)?.boolean("ON")?;
                if self.outer_columns(&both.node).iter().all(|id| !ids.contains(id)) {
                    side.node = both.node;
                    conditions.extend(condition.conjuncts());
                    continue 'conjuncts;
                }
            }
            return Err(Error::unsupported("a subquery that refers to both sides of an outer join"));
        }
        Ok(())
    }
}
