//! Predicates as tests on codes, and filtering a relation.

use arrow::{array::AsArray, datatypes::DataType};
use basalt_column::{Domain, Encoding, float_code, float32_code};
use basalt_operators::{Condition, DeviceColumn, Gpu, RowIds, Term};
use datafusion::common::ScalarValue;

use super::{KeyFilter, MAX_USEFUL_SHARE, Relation, Scope};
use crate::{
    Error, Result,
    cpu::exact_value,
    plan::{Comparison, Expr, Id, Op},
};

/// The codes that equal `value`, which is not NULL, as a range: empty, at the right place, if there are none.
pub(super) fn codes_around(domain: &Domain, value: &ScalarValue) -> Result<(u128, u128)> {
    let span = |low: u64, high: u64| (u128::from(low), u128::from(high) + 1);
    let search = |count: usize, at: &dyn Fn(usize) -> std::cmp::Ordering| {
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = (low + high) / 2;
            if at(middle).is_lt() { low = middle + 1 } else { high = middle }
        }
        (low as u128 + 1, low as u128 + 1 + u128::from(low < count && at(low).is_eq()))
    };
    Ok(match (&domain.encoding, value) {
        (Encoding::Float, &ScalarValue::Float64(Some(0.0))) => span(float_code(-0.0), float_code(0.0)),
        (Encoding::Float, &ScalarValue::Float64(Some(value))) => span(float_code(value), float_code(value)),
        (Encoding::Float, &ScalarValue::Float32(Some(0.0))) => {
            span(float32_code(-0.0).into(), float32_code(0.0).into())
        }
        (Encoding::Float, &ScalarValue::Float32(Some(value))) => {
            span(float32_code(value).into(), float32_code(value).into())
        }
        (Encoding::Dictionary(entries), ScalarValue::Utf8View(Some(text))) => {
            search(entries.len(), &|index| entries.as_string_view().value(index).cmp(text))
        }
        (Encoding::Dictionary(entries), ScalarValue::BinaryView(Some(bytes))) => {
            search(entries.len(), &|index| entries.as_binary_view().value(index).cmp(bytes))
        }
        _ => match (
            exact_value(value).ok_or_else(|| Error::internal("a literal does not suit its column"))?,
            domain.range(),
        ) {
            (value, Some((min, max))) if (min..=max).contains(&value) => {
                (value.abs_diff(min) + 1, value.abs_diff(min) + 2)
            }
            (value, Some((_, max))) if value > max => (domain.max_code + 1, domain.max_code + 1),
            _ => (1, 1),
        },
    })
}

/// The codes `first..end` that pass a comparison, if they are one range.
pub(super) fn passing(comparison: Comparison, (first, end): (u128, u128)) -> Option<(u128, u128)> {
    match comparison {
        Comparison::Equal | Comparison::NotDistinct => Some((first, end)),
        Comparison::Less => Some((1, first)),
        Comparison::LessOrEqual => Some((1, end)),
        Comparison::Greater => Some((end, u128::MAX)),
        Comparison::GreaterOrEqual => Some((first, u128::MAX)),
        Comparison::NotEqual => None,
    }
}

impl Scope<'_> {
    fn testable(&self, expr: &Expr) -> Option<&DeviceColumn> {
        self.relation.column(expr.as_column()?).ok().filter(|column| Condition::can_test(column))
    }

    /// For a comparison of a column with a literal that one range of codes passes: the column and the range.
    fn code_range(&self, predicate: &Expr) -> Result<Option<(&DeviceColumn, (u128, u128))>> {
        let (Op::Compare(comparison), [column, value]) = (&predicate.op, &predicate.args[..]) else {
            return Ok(None);
        };
        let (Some(column), Some(value)) =
            (self.testable(column), value.as_literal().filter(|value| !value.is_null()))
        else {
            return Ok(None);
        };
        Ok(passing(*comparison, codes_around(column.domain(), value)?).map(|range| (column, range)))
    }

    /// Tests for those of `predicates` that can be tests, and the others.
    fn conditions<'e>(
        &self,
        predicates: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<(Vec<Condition>, Vec<&'e Expr>)> {
        let (mut conditions, mut others) = (Vec::new(), Vec::new());
        // Bounds on one column become one test.
        let mut ranges: Vec<(&DeviceColumn, (u128, u128))> = Vec::new();
        for predicate in predicates {
            if let Some((column, (first, end))) = self.code_range(predicate)? {
                match ranges.iter_mut().find(|known| std::ptr::eq(known.0, column)) {
                    Some((_, known)) => *known = (known.0.max(first), known.1.min(end)),
                    None => ranges.push((column, (first, end))),
                }
            } else {
                match self.condition(predicate)? {
                    Some(condition) => conditions.push(condition),
                    None => others.push(predicate),
                }
            }
        }
        conditions.extend(
            ranges.into_iter().map(|(column, (first, end))| Condition::between(column, first, end - 1)),
        );
        Ok((conditions, others))
    }

    fn whole(&self, predicates: &[Expr]) -> Result<Option<Condition>> {
        let (conditions, others) = self.conditions(predicates)?;
        Ok(others.is_empty().then(|| Condition::all(conditions)))
    }

    fn condition(&self, predicate: &Expr) -> Result<Option<Condition>> {
        let column = predicate.args.first().and_then(|arg| self.testable(arg));
        let inner = predicate.args.first().filter(|_| predicate.op == Op::Not);
        Ok(match (&predicate.op, column, inner) {
            (Op::Literal(_), ..) => Some(Condition::constant(predicate.is(true))),
            (Op::Column(_), ..) => {
                self.whole(&[predicate.clone().compare(Comparison::Equal, Expr::literal(true))])?
            }
            (Op::Not, Some(_), Some(flag)) => {
                self.whole(&[flag.clone().compare(Comparison::Equal, Expr::literal(false))])?
            }
            (Op::And, ..) => self.whole(&predicate.args)?,
            (Op::Or, ..) => {
                let branches = predicate.args.iter().map(|branch| self.whole(std::slice::from_ref(branch)));
                branches.collect::<Result<Option<Vec<_>>>>()?.map(Condition::any)
            }
            (Op::IsNull, Some(column), _) => Some(Condition::not_null(column).negated()),
            (Op::Compare(Comparison::NotEqual), Some(_), _)
                if predicate.args[1].as_literal().is_some_and(|value| !value.is_null()) =>
            {
                self.excluding(&predicate.clone().negated())?
            }
            (Op::In, Some(column), _) => {
                let mut codes = Vec::new();
                for value in predicate.args[1..].iter().filter_map(Expr::as_literal) {
                    let (first, end) = codes_around(column.domain(), value)?;
                    codes.extend(first..end);
                }
                codes.sort_unstable();
                codes.dedup();
                Some(self.gpu.among_codes(column, &codes)?)
            }
            (_, _, Some(inner)) if inner.op == Op::IsNull && self.testable(&inner.args[0]).is_some() => {
                self.condition(inner)?.map(Condition::negated)
            }
            (_, _, Some(inner)) if inner.op == Op::In && self.testable(&inner.args[0]).is_some() => {
                self.excluding(inner)?
            }
            _ => self.tabulated_condition(predicate)?,
        })
    }

    /// The rows whose column is not NULL and fails `test`, which compares it with literals.
    fn excluding(&self, test: &Expr) -> Result<Option<Condition>> {
        let (column, test) = (self.testable(&test.args[0]), self.whole(std::slice::from_ref(test))?);
        Ok(column
            .zip(test)
            .map(|(column, test)| Condition::all([Condition::not_null(column), test.negated()])))
    }

    /// The rows for which all `predicates` are true, or `None` if that is all, by evaluating them.
    fn computed_selection(&self, predicates: &[&Expr]) -> Result<Option<RowIds>> {
        let mut predicates = predicates.to_vec();
        predicates.sort_by_key(|predicate| predicate.may_fail());
        // NULL counts as false, so that a row that one predicate drops cannot fail on another.
        let mut all = self.term(predicates[0])?;
        for predicate in &predicates[1..] {
            all = all.coalesce(Term::exact(DataType::Boolean, 0)).and(self.term(predicate)?);
        }
        let passes = self.gpu.evaluate(self.relation.rows, all)?;
        let (first, end) = codes_around(passes.domain(), &ScalarValue::from(true))?;
        Ok(self.gpu.select(self.relation.rows, &Condition::between(&passes, first, end - 1))?)
    }
}

impl Relation {
    /// The columns `keep` of the rows that pass `predicates` and `filters`. All that can be tested on codes
    /// is tested in one pass, and only its survivors meet the rest.
    pub fn filtered(
        self,
        gpu: &Gpu,
        predicates: &[&Expr],
        filters: &[KeyFilter],
        keep: &[Id],
    ) -> Result<Self> {
        let (selection, others) = self.tested(gpu, predicates, filters)?;
        let needed: Vec<Id> =
            others.iter().flat_map(|predicate| predicate.columns()).chain(keep.iter().copied()).collect();
        let relation = self.narrowed(&needed).taken(gpu, selection.as_ref())?;
        let selection =
            if others.is_empty() { None } else { relation.scope(gpu).computed_selection(&others)? };
        relation.narrowed(keep).taken(gpu, selection.as_ref())
    }

    /// The rows that pass what can be tested on codes, and the predicates that cannot.
    fn tested<'e>(
        &self,
        gpu: &Gpu,
        predicates: &[&'e Expr],
        filters: &[KeyFilter],
    ) -> Result<(Option<RowIds>, Vec<&'e Expr>)> {
        let (mut conditions, others) = self.scope(gpu).conditions(predicates.iter().copied())?;
        let mut is_worthwhile = !conditions.is_empty();
        for filter in filters {
            let condition = filter.condition(gpu, self.column(filter.column)?)?;
            is_worthwhile |= filter.decides || condition.share() <= MAX_USEFUL_SHARE;
            conditions.push(condition);
        }
        // In a pass that is made anyway, even a weak filter pays: a join that drops a single row composes all row ids.
        let selection =
            if is_worthwhile { gpu.select(self.rows, &Condition::all(conditions))? } else { None };
        Ok((selection, others))
    }

    /// The rows that [`Self::filtered`] would keep, or `None` if that is all.
    pub(super) fn survivors(
        &self,
        gpu: &Gpu,
        predicates: &[&Expr],
        filters: &[KeyFilter],
    ) -> Result<Option<RowIds>> {
        let (first, others) = self.tested(gpu, predicates, filters)?;
        if others.is_empty() {
            return Ok(first);
        }
        let second = self.clone().taken(gpu, first.as_ref())?.scope(gpu).computed_selection(&others)?;
        Ok(match (first, second) {
            (Some(first), Some(second)) => gpu.compose([&first], &second)?.into_iter().next(),
            (first, second) => first.or(second),
        })
    }

    /// The rows that pass `predicates`, or `None` if all do.
    pub fn selection(&self, gpu: &Gpu, predicates: &[&Expr]) -> Result<Option<RowIds>> {
        match self.scope(gpu).conditions(predicates.iter().copied())? {
            (conditions, others) if others.is_empty() => {
                Ok(gpu.select(self.rows, &Condition::all(conditions))?)
            }
            _ => self.scope(gpu).computed_selection(predicates),
        }
    }
}
