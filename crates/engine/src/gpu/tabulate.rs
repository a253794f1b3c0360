//! Any deterministic function, on the GPU: the CPU evaluates it once for each distinct argument, and the
//! GPU looks the results up. A failure counts only for the rows that hold the value and come to need it.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array},
    compute::concat,
    datatypes::DataType,
};
use basalt_column::Encoding;
use basalt_operators::{Condition, DeviceColumn, SortKey, Term};
use rayon::prelude::*;

use super::{Scope, term::is_native};
use crate::{
    Error, Result,
    cpu::{self, Evaluator},
    plan::{Expr, is_opaque},
};

/// The most distinct arguments that the CPU evaluates a function for.
const MAX_ARGUMENTS: usize = 1 << 20;
/// A domain of up to this many values is evaluated whole however few rows there are: finding the values
/// in use would take longer.
const SMALL_DOMAIN: usize = 1024;
/// The arguments that one thread takes at a time.
const PIECE: usize = 8192;

/// A function's results, and the first failure's message with the rows that failed.
struct Tabulated {
    values: DeviceColumn,
    failure: Option<(DeviceColumn, String)>,
}

/// Evaluates `batch`, halving it until each failure is a single row, whose value is then NULL.
fn evaluate_apart(
    evaluator: &Evaluator,
    batch: &RecordBatch,
    ty: &DataType,
    out: &mut Vec<(ArrayRef, Option<Error>)>,
) {
    match (evaluator.evaluate(batch), batch.num_rows()) {
        (Ok(values), _) => out.push((values, None)),
        (Err(error), rows @ ..=1) => out.push((new_null_array(ty, rows), Some(error))),
        (Err(_), rows) => {
            evaluate_apart(evaluator, &batch.slice(0, rows / 2), ty, out);
            evaluate_apart(evaluator, &batch.slice(rows / 2, rows - rows / 2), ty, out);
        }
    }
}

fn pieces(batch: &RecordBatch) -> Vec<RecordBatch> {
    (0..batch.num_rows().max(1))
        .step_by(PIECE)
        .map(|first| batch.slice(first, PIECE.min(batch.num_rows() - first)))
        .collect()
}

fn joined<'a>(arrays: impl Iterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    Ok(concat(&arrays.map(|array| &**array).collect::<Vec<&dyn Array>>())?)
}

impl Scope<'_> {
    /// Whether `expr` as a whole is evaluated by the CPU. If part of it has to be, and it reads just one
    /// small domain, then all of it is.
    pub(super) fn is_tabulated(&self, expr: &Expr) -> bool {
        let needs_cpu = |part: &Expr| !is_native(part) && !self.has_string_kernel(part);
        needs_cpu(expr) || expr.any(&needs_cpu) && self.small_domain(expr).is_some()
    }

    /// The one column that `expr` reads, if evaluating all of its domain is cheap.
    fn small_domain(&self, expr: &Expr) -> Option<&DeviceColumn> {
        let ([id], None) = (&expr.columns()[..], self.sliced(expr)) else { return None };
        let column = self.relation.column(*id).ok()?;
        let listable = matches!(column.domain().encoding, Encoding::Offset { .. } | Encoding::Dictionary(_));
        (listable
            && column.domain().max_code <= self.relation.rows.clamp(SMALL_DOMAIN, MAX_ARGUMENTS) as u128)
            .then_some(column)
    }

    /// The column that `expr` reads and the result for each of its codes, unless one of those fails.
    fn over_domain(&self, expr: &Expr) -> Result<Option<(&DeviceColumn, ArrayRef)>> {
        let Some(column) = self.small_domain(expr) else { return Ok(None) };
        let values = column.domain().values();
        let batch = cpu::batch(&expr.columns(), vec![values.clone()], values.len());
        let evaluator = Evaluator::new(expr, &batch)?;
        let results: Result<Vec<ArrayRef>> =
            pieces(&batch).par_iter().map(|piece| evaluator.evaluate(piece)).collect();
        results.ok().map(|results| Ok((column, joined(results.iter())?))).transpose()
    }

    fn tabulate(&self, expr: &Expr) -> Result<Tabulated> {
        let (gpu, rows) = (self.gpu, self.relation.rows);
        if let Some((column, results)) = self.over_domain(expr)? {
            return Ok(Tabulated {
                values: gpu.look_up(column, &gpu.upload_array(&results)?)?,
                failure: None,
            });
        }
        let ids = expr.columns();
        let arguments = self.relation.clone().narrowed(&ids);
        let columns: Vec<_> = arguments.columns.iter().map(|column| column.1.clone()).collect();
        let (firsts, positions) =
            self.distinct_slices(expr)?.map_or_else(|| gpu.distinct_exactly(&columns, rows), Ok)?;
        if firsts.len() > MAX_ARGUMENTS {
            return Err(Error::beyond_gpu(format!(
                "a function with no GPU form has {} distinct arguments, and the limit is {MAX_ARGUMENTS}",
                firsts.len()
            )));
        }
        let mut arguments = arguments.taken(gpu, Some(&firsts))?;
        // Results that come out in order, as prefixes do, become a dictionary without being sorted on the host.
        let mut places = None;
        if expr.ty == DataType::Utf8View && firsts.len() > SMALL_DOMAIN {
            let key =
                SortKey { column: arguments.columns[0].1.clone(), descending: false, nulls_first: true };
            let order = gpu.sort(firsts.len(), &[key], usize::MAX)?;
            (arguments, places) = (arguments.taken(gpu, Some(&order))?, Some(gpu.inverse(&order)?));
        }
        let batch = arguments.download(gpu, &ids)?;
        let evaluator = Evaluator::new(expr, &batch)?;
        let evaluate = |piece: &RecordBatch| {
            let mut results = Vec::new();
            evaluate_apart(&evaluator, piece, &expr.ty, &mut results);
            results
        };
        let results: Vec<(ArrayRef, Option<Error>)> =
            pieces(&batch).par_iter().flat_map_iter(evaluate).collect();
        let spread = |array: ArrayRef| {
            let mut column = gpu.upload_array(&array)?;
            places.iter().chain([&positions]).try_for_each(|rows| gpu.take([&mut column], rows))?;
            Ok::<_, Error>(column)
        };
        let failed = || {
            results
                .iter()
                .flat_map(|(values, error)| std::iter::repeat_n(error.is_some(), values.len()))
                .collect::<Vec<_>>()
        };
        let failure = results.iter().find_map(|result| result.1.as_ref());
        let failure = failure
            .map(|error| Ok::<_, Error>((spread(Arc::new(BooleanArray::from(failed())))?, error.deferred())))
            .transpose()?;
        Ok(Tabulated { values: spread(joined(results.iter().map(|result| &result.0))?)?, failure })
    }

    pub(super) fn tabulated_column(&self, expr: &Expr) -> Result<DeviceColumn> {
        match self.tabulate(expr)? {
            // Every tuple is some row's, and here every row needs its value.
            Tabulated { failure: Some((_, message)), .. } if self.relation.rows > 0 => {
                Err(Error::of_deferred(&message))
            }
            Tabulated { values, .. } => Ok(values),
        }
    }

    pub(super) fn tabulated_term(&self, expr: &Expr) -> Result<Term> {
        if is_opaque(&expr.ty) {
            return Err(Error::beyond_gpu(format!(
                "the GPU cannot compute on {}",
                crate::sql_type_name(&expr.ty)
            )));
        }
        let Tabulated { values, failure } = self.tabulate(expr)?;
        Ok(failure.into_iter().fold(Term::column(&values), |term, (failed, message)| {
            term.fail_if(Term::column(&failed), &message)
        }))
    }

    /// A predicate on one small domain, as the set of codes that pass.
    pub(super) fn tabulated_condition(&self, predicate: &Expr) -> Result<Option<Condition>> {
        if !self.is_tabulated(predicate) {
            return Ok(None);
        }
        let Some((column, results)) = self.over_domain(predicate)? else { return Ok(None) };
        let passing: Vec<u128> = (0..)
            .zip(results.as_boolean())
            .filter(|(_, passes)| *passes == Some(true))
            .map(|(code, _)| code)
            .collect();
        Ok(Some(self.gpu.among_codes(column, &passing)?))
    }
}
