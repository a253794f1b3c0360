//! Which groups of rows a filter can do without, going by their statistics and their partitions.
//!
//! The filter still runs on the others. Its own comparisons are evaluated on the bounds, so they mean the same.

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray},
    datatypes::DataType,
};
use basalt_import::Dataset;

use crate::{
    cpu::{self, Evaluator},
    plan::{Comparison, Expr, Id, Op},
};

/// Each value of a list is compared with the bounds of every group.
const MAX_LISTED: usize = 256;

struct Statistics<'a> {
    dataset: &'a Dataset,
    columns: &'a [(Id, usize)],
}

/// The groups that may have a row for which all of `predicates` are true.
pub(super) fn wanted(dataset: &Dataset, columns: &[(Id, usize)], predicates: &[Expr]) -> Vec<usize> {
    let possible = Statistics { dataset, columns }.all(predicates);
    (0..dataset.groups()).filter(|&group| possible[group] && dataset.group_rows(group) != Some(0)).collect()
}

fn combined(a: Vec<bool>, b: Vec<bool>, combine: fn(bool, bool) -> bool) -> Vec<bool> {
    a.into_iter().zip(b).map(|(a, b)| combine(a, b)).collect()
}

/// The column in an operand that never puts two of its values in the other order, nor makes one NULL.
fn ordered_column(operand: &Expr) -> Option<Id> {
    let Op::Cast = operand.op else { return operand.as_column() };
    let (from, to) = (&operand.args[0].ty, &operand.ty);
    let keeps_order = from.is_numeric() && to.is_numeric()
        || matches!((from, to), (DataType::Date32, DataType::Timestamp(..)));
    (keeps_order && !(operand.may_fail() && from.is_numeric())).then(|| ordered_column(&operand.args[0]))?
}

impl Statistics<'_> {
    fn position(&self, id: Id) -> Option<usize> {
        self.columns.iter().find(|column| column.0 == id).map(|column| column.1)
    }

    /// `None` on an error, which is for the query itself to meet or not.
    fn evaluate(&self, test: &Expr, ids: &[Id], arrays: Vec<ArrayRef>) -> Option<BooleanArray> {
        let batch = cpu::batch(ids, arrays, self.dataset.groups());
        Evaluator::new(test, &batch).ok()?.evaluate(&batch).ok()?.as_boolean_opt().cloned()
    }

    fn all(&self, predicates: &[Expr]) -> Vec<bool> {
        let each = predicates.iter().filter_map(|predicate| self.possible(predicate));
        each.fold(vec![true; self.dataset.groups()], |a, b| combined(a, b, |a, b| a && b))
    }

    fn any(mut each: impl Iterator<Item = Option<Vec<bool>>>) -> Option<Vec<bool>> {
        let first = each.next()??;
        each.try_fold(first, |a, b| Some(combined(a, b?, |a, b| a || b)))
    }

    /// For each group, whether the predicate may be true in it. `None` if there is no telling.
    fn possible(&self, predicate: &Expr) -> Option<Vec<bool>> {
        if let Some(certain) = self.by_partitions(predicate) {
            return Some(certain);
        }
        let args = &predicate.args[..];
        match (&predicate.op, args) {
            (Op::And, _) => Some(self.all(args)),
            (Op::Or, _) => Self::any(args.iter().map(|arg| self.possible(arg))),
            (Op::Compare(comparison), [operand, _]) => self.by_bounds(operand, *comparison, &args[1..]),
            (Op::In, [operand, values @ ..]) if values.len() <= MAX_LISTED => {
                self.by_bounds(operand, Comparison::Equal, values)
            }
            (Op::IsNull, [operand]) => {
                let bounds = self.dataset.bounds(self.position(operand.as_column()?)?)?;
                Some(bounds.nulls.iter().map(|nulls| nulls != Some(0)).collect())
            }
            (Op::Not, [Expr { op: Op::IsNull, args, .. }]) => {
                Some(self.has_values(&self.dataset.bounds(self.position(args[0].as_column()?)?)?))
            }
            _ => None,
        }
    }

    fn by_partitions(&self, predicate: &Expr) -> Option<Vec<bool>> {
        let ids = predicate.columns();
        if ids.is_empty()
            || predicate.is_volatile()
            || predicate.any(&|expr| matches!(expr.op, Op::Subquery(..)))
        {
            return None;
        }
        let values =
            ids.iter().map(|&id| self.dataset.group_values(self.position(id)?)).collect::<Option<_>>()?;
        Some(self.evaluate(predicate, &ids, values)?.iter().map(|truth| truth == Some(true)).collect())
    }

    fn has_values(&self, bounds: &basalt_import::Bounds) -> Vec<bool> {
        let rows = |group| self.dataset.group_rows(group).map(|rows| rows as u64);
        bounds
            .nulls
            .iter()
            .enumerate()
            .map(|(group, nulls)| nulls.is_none() || nulls != rows(group))
            .collect()
    }

    /// Whether the comparison may hold with any of `values`.
    fn by_bounds(&self, operand: &Expr, comparison: Comparison, values: &[Expr]) -> Option<Vec<bool>> {
        use Comparison::*;
        let id = ordered_column(operand)?;
        if comparison == NotDistinct || values.iter().any(|value| value.as_literal().is_none()) {
            return None;
        }
        let bounds = self.dataset.bounds(self.position(id)?)?;
        let may_hold = |bound: &ArrayRef, comparison, value: &Expr| {
            let truths = self.evaluate(
                &operand.clone().compare(comparison, value.clone()),
                &[id],
                vec![bound.clone()],
            )?;
            Some(
                (0..truths.len())
                    .map(|group| truths.is_null(group) || truths.value(group))
                    .collect::<Vec<_>>(),
            )
        };
        let (least, greatest) = (&bounds.least, &bounds.greatest);
        let with = |value| match comparison {
            Less | LessOrEqual => may_hold(least, comparison, value),
            Greater | GreaterOrEqual => may_hold(greatest, comparison, value),
            Equal => {
                let ends = (may_hold(least, LessOrEqual, value)?, may_hold(greatest, GreaterOrEqual, value)?);
                Some(combined(ends.0, ends.1, |a, b| a && b))
            }
            _ => Self::any([least, greatest].into_iter().map(|bound| may_hold(bound, comparison, value))),
        };
        Some(combined(Self::any(values.iter().map(with))?, self.has_values(&bounds), |a, b| a && b))
    }
}
