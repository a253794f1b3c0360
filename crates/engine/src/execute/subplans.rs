//! Subplans, which run once for all their readers, and the subqueries whose values come from them.

use std::{borrow::Cow, sync::Arc};

use arrow::{array::RecordBatch, datatypes::DataType};
use basalt_operators::Gpu;
use datafusion::common::ScalarValue;

use super::executor::{Executor, Output};
use crate::{
    Error, Result,
    error::Kind,
    gpu::{KeyFilter, Relation},
    lower::too_many_rows,
    plan::{Expr, Id, Node, Op, Operator},
};

/// A shared subplan runs for each reader if together that is expected to be at most this share of its work.
const MAX_PRIVATE_WORK: f64 = 0.5;

/// A subplan's rows, on the devices that have wanted them.
#[derive(Clone, Default)]
pub(super) struct Subplan {
    pub device: Option<Relation>,
    pub host: Option<Arc<Vec<RecordBatch>>>,
}

/// The value of a subquery whose rows are `batches`, in their `index`th column.
pub(crate) fn scalar_value(batches: &[RecordBatch], index: usize, ty: &DataType) -> Result<Expr> {
    let value = match batches.iter().find(|batch| batch.num_rows() > 0) {
        Some(batch) => Expr::literal(ScalarValue::try_from_array(batch.column(index), 0)?),
        None => Expr::null(ty),
    };
    let several = batches.iter().map(RecordBatch::num_rows).sum::<usize>() > 1;
    Ok(if several { value.fail_if(Expr::literal(true), &too_many_rows()) } else { value })
}

impl Executor<'_> {
    /// The operator, with the values of its subqueries in their place.
    pub(super) fn with_subqueries<'o>(&self, operator: &'o Operator) -> Result<Cow<'o, Operator>> {
        let mut subqueries = Vec::new();
        for expr in operator.expressions() {
            expr.visit(&mut |expr| {
                subqueries.extend(if let Op::Subquery(subplan, id) = expr.op {
                    Some((expr, subplan, id))
                } else {
                    None
                })
            });
        }
        if subqueries.is_empty() {
            return Ok(Cow::Borrowed(operator));
        }
        let values = subqueries
            .iter()
            .map(|&(expr, subplan, id)| Ok((expr, self.scalar(subplan, id)?)))
            .collect::<Result<Vec<_>>>()?;
        let mut operator = operator.clone();
        for expr in operator.expressions_mut() {
            *expr = expr
                .substitute(&|leaf| values.iter().find(|value| value.0 == leaf).map(|value| value.1.clone()));
        }
        Ok(Cow::Owned(operator))
    }

    /// A subquery that fails is an error only for the rows that come to need its value.
    fn scalar(&self, subplan: usize, id: Id) -> Result<Expr> {
        let (ty, index) = (&self.query.columns[id].ty, self.position_in(subplan, id)?);
        let known: Vec<usize> = self.subplans.borrow().keys().copied().collect();
        let gpu = self.gpu().ok();
        // A fault of earlier work must not be taken for the subquery's.
        gpu.filter(|_| !known.contains(&subplan)).map_or(Ok(()), Gpu::check)?;
        let batches = match self.subplan_rows(subplan) {
            Err(error) if error.kind() == Kind::Other && !known.contains(&subplan) => {
                self.subplans.borrow_mut().retain(|index, _| known.contains(index));
                gpu.map_or(Ok(()), Gpu::forget_faults)?;
                return Ok(Expr::null(ty).fail_if(Expr::literal(true), &error));
            }
            batches => batches?,
        };
        scalar_value(&batches, index, ty)
    }

    pub(super) fn position_in(&self, subplan: usize, id: Id) -> Result<usize> {
        self.query.subplans[subplan]
            .output
            .iter()
            .position(|&own| own == id)
            .ok_or_else(|| Error::internal("a subplan lacks a column"))
    }

    /// Runs a subplan unless it has run.
    fn subplan(&self, index: usize) -> Result<Subplan> {
        if let Some(known) = self.subplans.borrow().get(&index) {
            return Ok(known.clone());
        }
        let node = &self.query.subplans[index];
        let subplan = match self.run(node, &[])? {
            Output::Device(relation) => Subplan { device: Some(relation), host: None },
            host => Subplan { device: None, host: Some(Arc::new(self.on_host(node, host)?)) },
        };
        self.subplans.borrow_mut().insert(index, subplan.clone());
        Ok(subplan)
    }

    pub(super) fn subplan_rows(&self, index: usize) -> Result<Arc<Vec<RecordBatch>>> {
        let Subplan { device, host } = self.subplan(index)?;
        let rows = match (host, &device) {
            (None, Some(relation)) => {
                Arc::new(self.on_host(&self.query.subplans[index], Output::Device(relation.clone()))?)
            }
            (host, _) => host.unwrap_or_default(),
        };
        self.subplans.borrow_mut().insert(index, Subplan { device, host: Some(rows.clone()) });
        Ok(rows)
    }

    /// If each reader wants only a sliver, running the subplan for each is less work than running it whole.
    pub(super) fn runs_for_each_reader<K>(&self, index: usize, filters: &[KeyFilter<K>]) -> bool {
        if filters.is_empty() || self.subplans.borrow().contains_key(&index) {
            return false;
        }
        let reads =
            |node: &&Node| matches!(node.operator, Operator::Shared { subplan, .. } if subplan == index);
        let readers = self.query.nodes().into_iter().filter(reads).count() as f64;
        filters.iter().fold(readers, |work, filter| work * filter.share) < MAX_PRIVATE_WORK
            && super::cut::is_repeatable(&self.query.subplans[index], self.query)
    }

    /// At least the subplan's rows that pass `filters`.
    pub(super) fn subplan_relation(&self, index: usize, filters: &[KeyFilter]) -> Result<Relation> {
        if self.runs_for_each_reader(index, filters) {
            return self.relation(&self.query.subplans[index], filters);
        }
        let Subplan { device, host } = self.subplan(index)?;
        let relation = device.map_or_else(
            || self.upload(&self.query.subplans[index], &host.clone().unwrap_or_default(), &[]),
            Ok,
        )?;
        self.subplans.borrow_mut().insert(index, Subplan { device: Some(relation.clone()), host });
        Ok(relation)
    }
}
