//! Tests of one column that a scan makes on codes, before it decodes anything.

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, new_empty_array};
use basalt_column::{Column, KeySet, Selection};
use datafusion::logical_expr::{ColumnarValue, Filter, LogicalPlan};

use super::{Evaluator, exact_value, expr::column, probe};
use crate::{
    Result,
    gpu::KeyFilter,
    plan::{Comparison, Expr, Id, Op},
};

/// A predicate is evaluated once for each code of a segment that has at least this many rows for each.
const MIN_ROWS_PER_CODE: u128 = 8;

/// The keys of a join's other side, on the host.
pub(crate) type HostFilter = KeyFilter<Arc<KeySet>>;

pub(super) struct Sieve {
    column: Arc<Column>,
    test: Test,
    /// For each segment with few codes, whether each passes.
    tables: Vec<OnceLock<Result<Vec<bool>>>>,
}

enum Test {
    /// The least and greatest value that pass.
    Between(i128, i128),
    Among(Arc<KeySet>),
    Predicate(Id, Evaluator),
}

/// The values that pass, if `predicate` compares an exact column with a literal.
fn bounds(predicate: &Expr) -> Option<(i128, i128)> {
    let (Op::Compare(comparison), [column, value]) = (&predicate.op, &predicate.args[..]) else {
        return None;
    };
    let value = column.as_column().and(value.as_literal()).and_then(exact_value)?;
    Some(match comparison {
        Comparison::Equal | Comparison::NotDistinct => (value, value),
        Comparison::Less => (i128::MIN, value - 1),
        Comparison::LessOrEqual => (i128::MIN, value),
        Comparison::Greater => (value + 1, i128::MAX),
        Comparison::GreaterOrEqual => (value, i128::MAX),
        Comparison::NotEqual => return None,
    })
}

impl Sieve {
    /// The one column of a predicate that a sieve can test. It may see values that no row has, so it cannot fail.
    pub fn column_of(predicate: &Expr) -> Option<Id> {
        if let ([id], false) = (&predicate.columns()[..], predicate.may_fail()) { Some(*id) } else { None }
    }

    fn new(column: Arc<Column>, test: Test) -> Self {
        Self { tables: column.segments().iter().map(|_| OnceLock::new()).collect(), column, test }
    }

    pub fn among(column: Arc<Column>, keys: Arc<KeySet>) -> Self {
        Self::new(column, Test::Among(keys))
    }

    /// For `predicates` that all have the [column](Self::column_of) `id`.
    pub fn all(id: Id, column: &Arc<Column>, predicates: &[&Expr]) -> Result<Vec<Self>> {
        let range = predicates
            .iter()
            .filter_map(|predicate| bounds(predicate))
            .reduce(|a, b| (a.0.max(b.0), a.1.min(b.1)));
        let mut tests = Vec::from_iter(range.map(|(min, max)| Test::Between(min, max)));
        let others: Vec<Expr> =
            predicates.iter().copied().filter(|predicate| bounds(predicate).is_none()).cloned().collect();
        if !others.is_empty() {
            let no_rows = super::batch(&[id], vec![new_empty_array(column.data_type())], 0);
            tests.push(Test::Predicate(id, Evaluator::new(&Expr::all(others), &no_rows)?));
        }
        Ok(tests.into_iter().map(|test| Self::new(column.clone(), test)).collect())
    }

    /// Whether it has to decode the rows that it tests.
    pub fn is_slow(&self) -> bool {
        matches!(self.test, Test::Predicate(..)) && !self.column.is_empty() && !self.has_few_codes(0)
    }

    fn has_few_codes(&self, index: usize) -> bool {
        let segment = &self.column.segments()[index];
        segment.coded().is_some_and(|(domain, _)| domain.max_code < segment.len() as u128 / MIN_ROWS_PER_CODE)
    }

    /// Whether the segment's range alone shows that none of its rows pass.
    pub fn excludes(&self, index: usize) -> bool {
        let Some((domain, _)) = self.column.segments()[index].coded() else { return false };
        match &self.test {
            &Test::Between(min, max) => domain.range_within((min, max)).is_none(),
            Test::Among(keys) => !keys.may_meet(domain),
            Test::Predicate(..) => false,
        }
    }

    /// Keeps those of a segment's `rows` that pass.
    pub fn sift(&self, index: usize, rows: &mut Selection) -> Result<()> {
        let segment = &self.column.segments()[index];
        let by_table = |rows: &mut Selection, codes, make: &dyn Fn() -> Result<Vec<bool>>| -> Result<()> {
            rows.keep_listed(codes, self.tables[index].get_or_init(make).as_ref().map_err(Clone::clone)?);
            Ok(())
        };
        match (&self.test, segment.coded()) {
            (&Test::Between(min, max), Some((domain, codes))) => rows.keep_between(domain, codes, (min, max)),
            // The few rows that another test has left would not repay a table.
            (Test::Among(keys), Some((domain, codes))) => match rows {
                Selection::Run(_) if self.has_few_codes(index) => {
                    by_table(rows, codes, &|| Ok(keys.table(domain)))?
                }
                _ => keys.select(domain, codes, rows),
            },
            (Test::Predicate(id, evaluator), coded) => {
                let passes = |values: ArrayRef| {
                    let count = values.len();
                    evaluator
                        .evaluate(&super::batch(&[*id], vec![values], count))
                        .map(|passes| passes.as_boolean().clone())
                };
                match coded.filter(|_| self.has_few_codes(index)) {
                    Some((domain, codes)) => by_table(rows, codes, &|| {
                        Ok(passes(domain.values())?.iter().map(|passes| passes == Some(true)).collect())
                    })?,
                    None => rows.keep_true(&passes(segment.decode_selected(rows))?),
                }
            }
            (_, None) => return Err(crate::Error::internal("a segment of numbers has no codes")),
        }
        Ok(())
    }
}

/// `input` without the rows that fail a deciding filter, where no scan could test it.
pub(crate) fn among(input: LogicalPlan, filters: &[HostFilter]) -> Result<LogicalPlan> {
    filters.iter().filter(|filter| filter.decides).try_fold(input, |input, filter| {
        let keys = filter.keys.clone();
        let test: probe::Test = Arc::new(move |args| {
            let (domain, codes) = basalt_column::encode(&args.args[0].to_array(args.number_rows)?);
            let mut rows = Selection::Run(0..args.number_rows);
            keys.select(&domain, &codes, &mut rows);
            Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(rows.flags(args.number_rows)))))
        });
        let test = probe::predicate(vec![column(filter.column)], move || test.clone());
        Ok(LogicalPlan::Filter(Filter::try_new(test, Arc::new(input))?))
    })
}
