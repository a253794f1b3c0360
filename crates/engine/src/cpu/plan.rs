//! One operator as a DataFusion plan. Each plan has exactly its node's output, in that order.

use std::{borrow::Cow, sync::Arc};

use arrow::{
    array::RecordBatch,
    datatypes::{Field, Schema},
};
use datafusion::{
    catalog::{MemTable, TableProvider},
    common::{DFSchema, JoinConstraint, JoinType, NullEquality, UnnestOptions},
    datasource::provider_as_source,
    logical_expr::{self as df, LogicalPlan, LogicalPlanBuilder, lit},
};

use super::{
    aggregate::{aggregate, window},
    expr::{column, filter, key, translate},
    kernels::Kernel,
    name, repeats,
};
use crate::{
    Error, Result,
    plan::{Columns, Expr, Id, JoinKind, Node, Operator, SortKey},
};

pub(super) fn project(input: LogicalPlan, exprs: Vec<df::Expr>) -> Result<LogicalPlan> {
    let unchanged = |(expr, field): (&df::Expr, &Arc<Field>)| matches!(expr, df::Expr::Column(column) if column.name == *field.name());
    if exprs.len() == input.schema().fields().len()
        && exprs.iter().zip(input.schema().fields()).all(unchanged)
    {
        return Ok(input);
    }
    Ok(LogicalPlan::Projection(df::Projection::try_new(exprs, Arc::new(input))?))
}

/// The columns `(to, from)` of a plan.
pub(crate) fn renamed(
    input: LogicalPlan,
    columns: impl IntoIterator<Item = (Id, Id)>,
) -> Result<LogicalPlan> {
    project(
        input,
        columns
            .into_iter()
            .map(|(to, from)| if to == from { column(to) } else { column(from).alias(name(to)) })
            .collect(),
    )
}

/// Adds a column for each of `keys`, and returns those. DataFusion's reasoning about constant, equal and
/// ordered expressions often contradicts itself, and then it refuses its own plan, or a top-k drops a
/// row by a later key where the first is constant in each branch of a union. These are hidden from it.
pub(super) fn with_keys<'a>(
    input: LogicalPlan,
    keys: impl Iterator<Item = &'a Expr>,
) -> Result<(LogicalPlan, Vec<df::Expr>)> {
    let mut exprs: Vec<df::Expr> = input.schema().columns().into_iter().map(df::Expr::Column).collect();
    let mut added = Vec::new();
    for (index, expr) in keys.enumerate() {
        let expr = &expr.clone().ordinal();
        exprs.push(
            Kernel::Hide
                .call(vec![key(expr), super::probe::varying()], &expr.ty)
                .alias(format!("key{index}")),
        );
        added.push(df::col(format!("key{index}")));
    }
    Ok((project(input, exprs)?, added))
}

pub(super) fn ordered(columns: Vec<df::Expr>, keys: &[SortKey]) -> Vec<df::SortExpr> {
    columns.into_iter().zip(keys).map(|(column, key)| column.sort(!key.descending, key.nulls_first)).collect()
}

pub(super) fn scan(provider: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    let projected_schema = Arc::new(DFSchema::try_from(provider.schema())?);
    let scan = df::TableScanBuilder::new("rows", provider_as_source(provider)).build()?;
    // With no qualifier, a column is the same expression wherever DataFusion looks it up by name.
    Ok(LogicalPlan::TableScan(df::TableScan { projected_schema, ..scan }))
}

/// Rows in memory, in order. Their columns are those of `ids` at the positions given.
pub(crate) fn of_batches(
    batches: &[RecordBatch],
    ids: &[(Id, usize)],
    columns: &Columns,
) -> Result<LogicalPlan> {
    let names: Vec<Id> = ids.iter().map(|id| id.0).collect();
    let schema = Schema::new(
        names.iter().map(|&id| Field::new(name(id), columns[id].ty.clone(), true)).collect::<Vec<_>>(),
    );
    let pick = |batch: &RecordBatch| {
        super::batch(&names, ids.iter().map(|id| batch.column(id.1).clone()).collect(), batch.num_rows())
    };
    scan(Arc::new(MemTable::try_new(Arc::new(schema), vec![batches.iter().map(pick).collect()])?))
}

/// `operator` is the node's, with its subqueries replaced. The executor itself provides what is stored, shared
/// or recursive.
pub(crate) fn operator(
    node: &Node,
    operator: &Operator,
    mut inputs: Vec<LogicalPlan>,
    columns: &Columns,
) -> Result<LogicalPlan> {
    let computed = |exprs: &[(Id, Expr)]| -> Vec<df::Expr> {
        let passed =
            node.output.iter().filter(|id| exprs.iter().all(|expr| expr.0 != **id)).map(|&id| column(id));
        passed.chain(exprs.iter().map(|(id, expr)| translate(expr).alias(name(*id)))).collect()
    };
    let mut operator = Cow::Borrowed(operator);
    if matches!(*operator, Operator::Map(_) | Operator::Aggregate { .. })
        && let Some((input, reader)) = repeats::computed_first(&inputs[0], &operator)?
    {
        (inputs[0], operator) = (input, Cow::Owned(reader));
    }
    let plan = match &*operator {
        Operator::Values { batch, columns: ids } => of_batches(std::slice::from_ref(batch), ids, columns)?,
        Operator::Generate { source, columns: ids } => {
            let plan = LogicalPlanBuilder::scan("rows", source.clone(), None)?.build()?;
            let sources = plan.schema().columns();
            let cast = |&(id, index): &(Id, usize)| {
                Kernel::Cast { or_null: false }
                    .call(vec![df::Expr::Column(sources[index].clone())], &columns[id].ty)
                    .alias(name(id))
            };
            project(plan, ids.iter().map(cast).collect())?
        }
        Operator::Filter(predicates) => {
            LogicalPlan::Filter(df::Filter::try_new(filter(predicates), Arc::new(inputs.remove(0)))?)
        }
        Operator::Map(exprs) => project(inputs.remove(0), computed(exprs))?,
        Operator::Join { kind, conditions } => join(node, *kind, conditions, inputs)?,
        Operator::Aggregate { keys, calls } => aggregate(inputs.remove(0), keys, calls)?,
        Operator::Window { partition, order, calls, limit } => {
            window(inputs.remove(0), partition, order, calls, *limit)?
        }
        // DataFusion would pass this limit down to a sort, which panics at it.
        Operator::Sort { limit: Some(0), .. } | Operator::Limit { fetch: Some(0), .. } => {
            of_batches(&[], &Vec::from_iter(node.output.iter().copied().zip(0..)), columns)?
        }
        Operator::Sort { keys, limit } => {
            let (input, columns) = with_keys(inputs.remove(0), keys.iter().map(|key| &key.expr))?;
            LogicalPlan::Sort(df::Sort {
                expr: ordered(columns, keys),
                input: Arc::new(input),
                fetch: *limit,
            })
        }
        Operator::Limit { skip, fetch } => limited(inputs.remove(0), *skip, *fetch),
        Operator::Union(united) => {
            let branch = |(index, input)| {
                Ok(Arc::new(renamed(
                    input,
                    united.iter().map(|(id, from): &(Id, Vec<Id>)| (*id, from[index])),
                )?))
            };
            let mut branches = inputs.into_iter().enumerate().map(branch).collect::<Result<Vec<_>>>()?;
            if branches.len() == 1 {
                Arc::unwrap_or_clone(branches.remove(0))
            } else {
                LogicalPlan::Union(df::Union::try_new_with_loose_types(branches)?)
            }
        }
        Operator::Unnest(lists) => {
            let unnested =
                lists.iter().map(|list| datafusion::common::Column::new_unqualified(name(list.0))).collect();
            let input = LogicalPlanBuilder::from(project(inputs.remove(0), computed(lists))?);
            let plan = input
                .unnest_columns_with_options(unnested, UnnestOptions::new().with_preserve_nulls(false))?
                .build()?;
            let canonical = |&id: &Id| {
                Kernel::Cast { or_null: false }.call(vec![column(id)], &columns[id].ty).alias(name(id))
            };
            project(plan, node.output.iter().map(canonical).collect())?
        }
        Operator::Scan { .. }
        | Operator::Shared { .. }
        | Operator::Recursive { .. }
        | Operator::WorkTable { .. } => {
            return Err(Error::internal("the executor runs this operator"));
        }
    };
    renamed(plan, node.output.iter().map(|&id| (id, id)))
}

pub(crate) fn limited(input: LogicalPlan, skip: usize, fetch: Option<usize>) -> LogicalPlan {
    let count = |rows: usize| Box::new(lit(rows.min(i64::MAX as usize) as i64));
    LogicalPlan::Limit(df::Limit { skip: Some(count(skip)), fetch: fetch.map(count), input: Arc::new(input) })
}

fn join(
    node: &Node,
    kind: JoinKind,
    conditions: &[Expr],
    mut inputs: Vec<LogicalPlan>,
) -> Result<LogicalPlan> {
    // DataFusion has one rule for NULLs per join, so where keys differ in that, some go to its filter.
    let nulls_equal = node.join_keys(conditions).0.iter().all(|key| key.nulls_equal);
    let is_hashed = |condition: &&Expr| {
        node.join_keys(std::slice::from_ref(condition))
            .0
            .first()
            .is_some_and(|key| key.nulls_equal == nulls_equal)
    };
    let (hashed, residual): (Vec<&Expr>, Vec<&Expr>) = conditions.iter().partition(is_hashed);
    // It hashes its left input.
    let swap = node.inputs[0].rows > node.inputs[1].rows;
    let keys = hashed.into_iter().flat_map(|condition| node.join_keys(std::slice::from_ref(condition)).0);
    let on =
        keys.map(|pair| (key(pair.sides[usize::from(swap)]), key(pair.sides[usize::from(!swap)]))).collect();
    let join_type = match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti => JoinType::LeftAnti,
        JoinKind::Mark(_) => JoinType::LeftMark,
    };
    let (left, right) = (Arc::new(inputs.remove(usize::from(swap))), Arc::new(inputs.remove(0)));
    let plan = LogicalPlan::Join(df::Join::try_new(
        left,
        right,
        on,
        (!residual.is_empty()).then(|| filter(residual)),
        if swap { join_type.swap() } else { join_type },
        JoinConstraint::On,
        if nulls_equal { NullEquality::NullEqualsNull } else { NullEquality::NullEqualsNothing },
        false,
    )?);
    let JoinKind::Mark(mark) = kind else { return Ok(plan) };
    let mut exprs: Vec<df::Expr> = plan.schema().columns().into_iter().map(df::Expr::Column).collect();
    let last = exprs.pop().map(|last| last.alias(name(mark)));
    exprs.extend(last);
    project(plan, exprs)
}
