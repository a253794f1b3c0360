//! Tests of one column that arise while a query runs, and travel down its plan towards the tables.

use basalt_column::Domain;
use basalt_operators::{Condition, DeviceColumn, Gpu};
use datafusion::common::ScalarValue;

use super::condition::codes_around;
use crate::{Error, Result, plan::Id};

/// A pass that drops fewer rows than this costs more than carrying them to the join.
pub(crate) const MAX_USEFUL_SHARE: f64 = 0.9;

#[derive(Clone)]
pub(crate) struct KeyFilter<K = Keys> {
    pub column: Id,
    pub keys: K,
    /// The share of the rows that is expected to pass.
    pub share: f64,
    /// Whether the result depends on it. If not, one that would drop next to nothing may be skipped.
    pub decides: bool,
}

#[derive(Clone)]
pub(crate) enum Keys {
    /// Those of a join's other side.
    Among(DeviceColumn),
    /// One part of an operator that is too large to run whole.
    Range(KeyRange),
}

/// The values from `first` up to `end`, which is not one of them.
#[derive(Clone)]
pub(crate) struct KeyRange {
    pub first: Option<ScalarValue>,
    pub end: Option<ScalarValue>,
    pub nulls: bool,
}

impl KeyRange {
    /// The codes `first..end` of its values.
    pub(super) fn codes(&self, domain: &Domain) -> Result<(u128, u128)> {
        let code = |bound: &Option<_>, open| {
            bound.as_ref().map_or(Ok(open), |value| Ok::<_, Error>(codes_around(domain, value)?.0))
        };
        Ok((code(&self.first, 1)?, code(&self.end, u128::MAX)?))
    }
}

impl KeyFilter {
    pub(super) fn condition(&self, gpu: &Gpu, column: &DeviceColumn) -> Result<Condition> {
        Ok(match &self.keys {
            Keys::Among(keys) => gpu.among_keys(column, keys)?,
            Keys::Range(_) if !Condition::can_test(column) => {
                return Err(Error::beyond_gpu(
                    "it does not fit, and its key is too wide to split it by".into(),
                ));
            }
            Keys::Range(range) => {
                let (first, end) = range.codes(column.domain())?;
                let nulls = range.nulls.then(|| Condition::not_null(column).negated());
                Condition::any([Condition::between(column, first, end - 1)].into_iter().chain(nulls))
            }
        })
    }
}
