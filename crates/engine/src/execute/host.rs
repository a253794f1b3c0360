//! Operators on the CPU, as a DataFusion plan that runs when its rows are wanted.
//!
//! The exception is the smaller side of a join. As on the device it runs first, and its keys travel down the other
//! side to a scan, which tests them on codes and decodes only the rows that pass.
//!
//! **Invariant:** a plan satisfies the filters that it was asked for, as far as they decide a join.

use std::sync::Arc;

use arrow::array::RecordBatch;
use basalt_column::KeySet;
use datafusion::logical_expr::LogicalPlan;

use super::{
    executor::{Executor, Output},
    joins::{can_drop_unmatched, distribute, expected_rows, first_side, key_column, twins},
    key_routes::{branch_filters, inner_filters, route_filters},
};
use crate::{
    Error, Result,
    cpu::{self, HostFilter},
    gpu::MAX_USEFUL_SHARE,
    plan::{Expr, Id, JoinKey, JoinKind, Node, Operator},
    text::RulesJoin,
};

/// A side with fewer rows does not repay running the other as a plan of its own.
const MIN_FILTERED_ROWS: f64 = 30_000.0;
/// Nor does one with less than this many times the other's.
const MIN_SIDE_RATIO: f64 = 2.0;

impl Executor<'_> {
    /// As [`Self::plan`], without many of the rows that fail `filters`.
    fn filtered_plan(&self, node: &Node, filters: &[HostFilter]) -> Result<LogicalPlan> {
        if filters.is_empty() || self.is_on_gpu(node) || !self.restrictions.filters(node).is_empty() {
            return cpu::among(self.plan(node)?, filters);
        }
        self.measured(node, || {
            let plan = self.on_cpu(node, &*self.with_subqueries(&node.operator)?, filters)?;
            Ok(self.trace.into_iter().try_fold(plan, |plan, trace| cpu::counted(plan, trace.rows(node)))?)
        })
    }

    pub(super) fn on_cpu(
        &self,
        node: &Node,
        operator: &Operator,
        filters: &[HostFilter],
    ) -> Result<LogicalPlan> {
        let columns = &self.query.columns;
        let unfiltered = match operator {
            Operator::Scan { .. } => return self.host_scan(node, node, &[], filters),
            Operator::Filter(predicates)
                if matches!(node.inputs[0].operator, Operator::Scan { .. })
                    && !self.has_input_on_gpu(node) =>
            {
                self.count_scanned(&node.inputs[0]);
                return self.host_scan(node, &node.inputs[0], predicates, filters);
            }
            Operator::Shared { subplan, columns: ids } if self.runs_for_each_reader(*subplan, filters) => {
                let plan =
                    self.filtered_plan(&self.query.subplans[*subplan], &inner_filters(ids, filters))?;
                return cpu::renamed(plan, ids.iter().copied());
            }
            Operator::Shared { subplan, columns: ids } => {
                let ids = ids.iter().map(|&(id, inner)| Ok((id, self.position_in(*subplan, inner)?)));
                cpu::of_batches(&self.subplan_rows(*subplan)?, &ids.collect::<Result<Vec<_>>>()?, columns)?
            }
            Operator::WorkTable { name, columns: ids } => {
                let tables = self.work_tables.borrow();
                let table = tables.iter().rfind(|table| table.0 == *name);
                let (_, rows) =
                    table.ok_or_else(|| Error::internal("a work table is outside its recursion"))?;
                cpu::of_batches(rows, ids, columns)?
            }
            _ if let Some(join) = RulesJoin::of(node, operator) => self.rules_join_on_cpu(node, &join)?,
            Operator::Recursive { name, columns: united, distinct } => {
                self.recurse(node, name, united, *distinct)?
            }
            Operator::Join { kind, conditions } => {
                return self.host_join(node, operator, (*kind, conditions), filters);
            }
            Operator::Union(united) => {
                let branch =
                    |(index, input)| self.filtered_plan(input, &branch_filters(united, index, filters));
                let inputs = node.inputs.iter().enumerate().map(branch).collect::<Result<_>>()?;
                return cpu::operator(node, operator, inputs, columns);
            }
            Operator::Generate { .. } if let Some(progress) = self.context.progress => {
                cpu::tallied(cpu::operator(node, operator, Vec::new(), columns)?, progress.counter())?
            }
            _ if node.inputs.is_empty() => cpu::operator(node, operator, Vec::new(), columns)?,
            _ => {
                let (below, here) = route_filters(node, operator, filters);
                let input = self.filtered_plan(&node.inputs[0], &below)?;
                return cpu::among(cpu::operator(node, operator, vec![input], columns)?, &here);
            }
        };
        cpu::among(unfiltered, filters)
    }

    /// The rows of `node`, which is `scan` or else the filter of `predicates` above it.
    fn host_scan(
        &self,
        node: &Node,
        scan: &Node,
        predicates: &[Expr],
        filters: &[HostFilter],
    ) -> Result<LogicalPlan> {
        let Operator::Scan { table, columns } = &scan.operator else {
            return Err(Error::internal("a scan has no table"));
        };
        let (rows, share) = (self.restrictions.rows(scan), node.rows / scan.rows.max(1.0));
        let progress = self.context.progress.map(|progress| progress.counter());
        cpu::Scan { table, columns, rows, predicates, share, filters, keep: &node.output, progress }.plan()
    }

    fn host_join(
        &self,
        node: &Node,
        operator: &Operator,
        (kind, conditions): (JoinKind, &[Expr]),
        filters: &[HostFilter],
    ) -> Result<LogicalPlan> {
        let (keys, residual) = node.join_keys(conditions);
        let (mut filters, after) = distribute(node, kind, &keys, filters);
        let first = first_side(node, &filters);
        let (early_node, second) = (&node.inputs[first], 1 - first);
        let mut early = self.filtered_plan(early_node, &filters[first])?;

        // Each key that a scan of the second side could test, and its column there.
        let testable = |key: &JoinKey| {
            let column =
                key_column(key.sides[second]).filter(|&id| KeySet::suits(&self.query.columns[id].ty));
            let own = early_node.output.iter().position(|&id| Some(id) == key_column(key.sides[first]));
            own.zip(column).filter(|_| KeySet::suits(&key.sides[first].ty) && !key.nulls_equal)
        };
        let tested: Vec<(usize, Id)> = keys.iter().filter_map(testable).collect();
        let repays = can_drop_unmatched(kind, second)
            && !tested.is_empty()
            && !self.has_input_on_gpu(node)
            && expected_rows(node, &filters, second)
                >= MIN_FILTERED_ROWS
                    .max(expected_rows(node, &filters, first).min(early_node.rows) * MIN_SIDE_RATIO);
        if let Some(batches) =
            repays.then(|| self.rows_if_few(early_node, early.clone())).transpose()?.flatten()
        {
            let twins = twins(&keys, first);
            let is_wanted = |id: &Id| node.output.contains(id) && twins.is_none_or(|twins| twins.0 != *id);
            for (position, column) in tested {
                let set = KeySet::new(
                    &batches.iter().map(|batch| batch.column(position).clone()).collect::<Vec<_>>(),
                );
                // A filter is the whole join if each row that passes it has one match, of which nothing is wanted.
                let one_match = match kind {
                    JoinKind::Inner => set.is_unique() && !early_node.output.iter().any(is_wanted),
                    _ => kind == JoinKind::Semi && second == 0,
                };
                let decides = one_match && set.is_exact() && keys.len() == 1 && residual.is_empty();
                let share =
                    self.share_of(column, set.distinct(), self.span_of(early_node.output[position])?)?;
                if decides || share <= MAX_USEFUL_SHARE {
                    filters[second].push(HostFilter { column, keys: Arc::new(set), share, decides });
                }
                if decides {
                    let late = self.filtered_plan(&node.inputs[second], &filters[second])?;
                    let source = |id: Id| twins.filter(|twins| twins.0 == id).map_or(id, |twins| twins.1);
                    return cpu::among(
                        cpu::renamed(late, node.output.iter().map(|&id| (id, source(id))))?,
                        &after,
                    );
                }
            }
            early = self.plan_of(&batches, &early_node.output)?;
        }
        let late = self.filtered_plan(&node.inputs[second], &filters[second])?;
        let inputs = if first == 0 { vec![early, late] } else { vec![late, early] };
        cpu::among(cpu::operator(node, operator, inputs, &self.query.columns)?, &after)
    }

    /// Whether an input of the node is on the GPU, where filters on the host cannot follow.
    fn has_input_on_gpu(&self, node: &Node) -> bool {
        node.inputs.iter().any(|input| self.is_on_gpu(input))
    }

    /// How many values the stored column behind `id` has room for.
    fn span_of(&self, id: Id) -> Result<u128> {
        let Some((table, index)) = &self.query.columns[id].origin else { return Ok(0) };
        Ok(table.column(*index)?.domain().max_code)
    }

    /// The plan's rows, unless they are more than a limit on memory lets a query hold outside DataFusion.
    fn rows_if_few(&self, node: &Node, plan: LogicalPlan) -> Result<Option<Vec<RecordBatch>>> {
        let Some(most) = self.context.database.memory().spare_rows(node.output.len()) else {
            return self.on_host(node, Output::Host(plan)).map(Some);
        };
        if node.rows > most as f64 {
            return Ok(None);
        }
        let batches = self.on_host(node, Output::Host(cpu::limited(plan, 0, Some(most + 1))))?;
        Ok((batches.iter().map(RecordBatch::num_rows).sum::<usize>() <= most).then_some(batches))
    }
}
