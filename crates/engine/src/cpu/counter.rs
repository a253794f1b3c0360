//! Counting the rows that pass through the middle of a DataFusion plan, for EXPLAIN ANALYZE.

use std::{
    hash::{Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arrow::{array::BooleanArray, datatypes::DataType};
use datafusion::{
    common::Result,
    logical_expr::{
        ColumnarValue, Filter, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
        Volatility,
    },
};

/// A predicate that is always true. Being volatile, it is neither moved nor removed.
#[derive(Debug)]
struct Counter {
    rows: Arc<AtomicU64>,
    signature: Signature,
}

impl PartialEq for Counter {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.rows, &other.rows)
    }
}

impl Eq for Counter {}

impl Hash for Counter {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.rows).hash(state);
    }
}

impl ScalarUDFImpl for Counter {
    fn name(&self) -> &str {
        "count_rows"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.rows.fetch_add(args.number_rows as u64, Relaxed);
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(vec![true; args.number_rows]))))
    }
}

/// `input`, with its rows added to `rows` as they pass.
pub(crate) fn counted(input: LogicalPlan, rows: Arc<AtomicU64>) -> Result<LogicalPlan> {
    let counter =
        ScalarUDF::new_from_impl(Counter { rows, signature: Signature::nullary(Volatility::Volatile) });
    Ok(LogicalPlan::Filter(Filter::try_new(counter.call(Vec::new()), Arc::new(input))?))
}
