//! Uses of a large CTE, which the binder cannot look into.
//!
//! It walks the whole plan below each select list. A CTE is in that plan once for each use, so CTEs that each
//! use the one before twice would take exponential time.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use datafusion::{
    common::{DFSchemaRef, Result, tree_node::TreeNodeRecursion},
    logical_expr::{
        Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore,
        builder::subquery_alias,
        planner::{PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning},
    },
    sql::sqlparser::ast::TableFactor,
};

use super::{WorkTable, build};

/// An alias that marks the use of a CTE that may refer to an enclosing query.
pub(crate) const CORRELATED_CTE: &str = "correlated CTE";

/// A CTE of up to this many steps stays open.
const MAX_OPEN_STEPS: usize = 32;

#[derive(Clone)]
pub(crate) struct Sealed(pub Arc<LogicalPlan>);

impl Sealed {
    /// The same for every use of one CTE.
    fn address(&self) -> usize {
        let mut plan = &self.0;
        while let LogicalPlan::SubqueryAlias(alias) = &**plan {
            plan = &alias.input;
        }
        Arc::as_ptr(plan).addr()
    }
}

impl PartialEq for Sealed {
    fn eq(&self, other: &Self) -> bool {
        self.address() == other.address() && self.schema() == other.schema()
    }
}

impl Eq for Sealed {}

impl PartialOrd for Sealed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for Sealed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address().hash(state);
    }
}

impl fmt::Debug for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl UserDefinedLogicalNodeCore for Sealed {
    fn name(&self) -> &str {
        "CTE"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        Vec::new()
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, _: Vec<LogicalPlan>) -> Result<Self> {
        Ok(self.clone())
    }
}

/// Whether the plan is worth sealing, and whether anything in it refers to an enclosing query. A reference to a
/// recursive query stays open, since the binder looks for it.
fn survey(plan: &LogicalPlan) -> Result<(bool, bool)> {
    let (mut steps, mut is_correlated, mut recursions, mut references) = (0, false, Vec::new(), Vec::new());
    plan.apply_with_subqueries(|step| {
        steps += 1;
        is_correlated |= step.contains_outer_reference();
        match step {
            LogicalPlan::RecursiveQuery(query) => recursions.push(query.name.clone()),
            LogicalPlan::TableScan(scan) => {
                let source: &dyn std::any::Any = &*scan.source;
                references.extend(source.downcast_ref::<WorkTable>().map(|table| table.name.clone()));
            }
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok((steps > MAX_OPEN_STEPS && references.iter().all(|name| recursions.contains(name)), is_correlated))
}

#[derive(Debug)]
pub(super) struct Sealer;

impl RelationPlanner for Sealer {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        // The binder ignores hints, so one marks the table when it comes back here.
        let mark = build::text("sealing");
        let alias = match &mut relation {
            TableFactor::Table { args: None, with_hints, alias, .. } if !with_hints.contains(&mark) => {
                with_hints.push(mark);
                alias.take()
            }
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        let mut plan = context.plan(relation)?;
        let (is_worth_sealing, is_correlated) = survey(&plan)?;
        if is_correlated && let LogicalPlan::SubqueryAlias(cte) = &plan {
            let name = cte.alias.clone();
            plan = subquery_alias(subquery_alias(plan, CORRELATED_CTE)?, name)?;
        }
        if is_worth_sealing {
            plan = LogicalPlan::Extension(Extension { node: Arc::new(Sealed(Arc::new(plan))) });
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(plan, alias))))
    }
}
