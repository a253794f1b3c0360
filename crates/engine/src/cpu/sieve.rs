//! Tests of one column that a scan makes on codes, before it decodes anything.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::{Arc, OnceLock},
};

use arrow::{
    array::{ArrayRef, AsArray, BooleanArray, new_empty_array},
    datatypes::DataType,
};
use basalt_column::{Column, KeySet, Selection};
use datafusion::logical_expr::{
    ColumnarValue, Filter, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::{Evaluator, exact_value, expr::column};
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
}

enum Test {
    /// The least and greatest value that pass.
    Between(i128, i128),
    Among(Arc<KeySet>),
    Predicate {
        id: Id,
        evaluator: Evaluator,
        /// For each segment, whether each code passes.
        tables: Vec<OnceLock<Result<Vec<bool>>>>,
    },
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

    pub fn among(column: Arc<Column>, keys: Arc<KeySet>) -> Self {
        Self { column, test: Test::Among(keys) }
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
            let tables = column.segments().iter().map(|_| OnceLock::new()).collect();
            tests.push(Test::Predicate {
                id,
                evaluator: Evaluator::new(&Expr::all(others), &no_rows)?,
                tables,
            });
        }
        Ok(tests.into_iter().map(|test| Self { column: column.clone(), test }).collect())
    }

    /// Whether it has to decode the rows that it tests.
    pub fn is_slow(&self) -> bool {
        matches!(self.test, Test::Predicate { .. }) && !self.column.is_empty() && !self.has_few_codes(0)
    }

    fn has_few_codes(&self, index: usize) -> bool {
        let segment = &self.column.segments()[index];
        segment.coded().is_some_and(|(domain, _)| domain.max_code < segment.len() as u128 / MIN_ROWS_PER_CODE)
    }

    /// Keeps those of a segment's `rows` that pass.
    pub fn sift(&self, index: usize, rows: &mut Selection) -> Result<()> {
        let segment = &self.column.segments()[index];
        match (&self.test, segment.coded()) {
            (&Test::Between(min, max), Some((domain, codes))) => rows.keep_between(domain, codes, (min, max)),
            (Test::Among(keys), Some((domain, codes))) => keys.select(domain, codes, rows),
            (Test::Predicate { id, evaluator, tables }, coded) => {
                let passes = |values: ArrayRef| {
                    let count = values.len();
                    evaluator
                        .evaluate(&super::batch(&[*id], vec![values], count))
                        .map(|passes| passes.as_boolean().clone())
                };
                match coded.filter(|_| self.has_few_codes(index)) {
                    Some((domain, codes)) => {
                        let table = || {
                            Ok(passes(domain.values())?.iter().map(|passes| passes == Some(true)).collect())
                        };
                        rows.keep_listed(
                            codes,
                            tables[index].get_or_init(table).as_ref().map_err(Clone::clone)?,
                        );
                    }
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
        // Being volatile, it is left where it is.
        let among = Among { keys: filter.keys.clone(), signature: Signature::any(1, Volatility::Volatile) };
        let test = ScalarUDF::new_from_impl(among).call(vec![column(filter.column)]);
        Ok(LogicalPlan::Filter(Filter::try_new(test, Arc::new(input))?))
    })
}

struct Among {
    keys: Arc<KeySet>,
    signature: Signature,
}

impl fmt::Debug for Among {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Among {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.keys, &other.keys)
    }
}

impl Eq for Among {}

impl Hash for Among {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.keys).hash(state);
    }
}

impl ScalarUDFImpl for Among {
    fn name(&self) -> &str {
        "among"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion::common::Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> datafusion::common::Result<ColumnarValue> {
        let (domain, codes) = basalt_column::encode(&args.args[0].to_array(args.number_rows)?);
        let mut rows = Selection::Run(0..args.number_rows);
        self.keys.select(&domain, &codes, &mut rows);
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(rows.flags(args.number_rows)))))
    }
}
