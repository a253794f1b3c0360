//! Looking into a running DataFusion plan: counting the rows that pass, and stopping its joins.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use arrow::datatypes::DataType;
use datafusion::{
    common::{
        Result, ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{
        ColumnarValue, Expr, Filter, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
        Volatility,
    },
};

use crate::Error;

/// A predicate that is always true, and tells `see` how many rows it was asked about. Being volatile, it is
/// neither moved nor removed.
struct Probe {
    see: Arc<dyn Fn(usize) -> Result<()> + Send + Sync>,
    signature: Signature,
}

fn probe(see: impl Fn(usize) -> Result<()> + Send + Sync + 'static) -> Expr {
    let signature = Signature::nullary(Volatility::Volatile);
    ScalarUDF::new_from_impl(Probe { see: Arc::new(see), signature }).call(Vec::new())
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Probe {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.see, &other.see)
    }
}

impl Eq for Probe {}

impl Hash for Probe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.see).addr().hash(state);
    }
}

impl ScalarUDFImpl for Probe {
    fn name(&self) -> &str {
        "probe"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.see)(args.number_rows)?;
        Ok(ColumnarValue::Scalar(ScalarValue::Boolean(Some(true))))
    }
}

/// `input`, with its rows added to `rows` as they pass.
pub(crate) fn counted(input: LogicalPlan, rows: Arc<AtomicU64>) -> Result<LogicalPlan> {
    let counter = probe(move |count| {
        rows.fetch_add(count as u64, Relaxed);
        Ok(())
    });
    Ok(LogicalPlan::Filter(Filter::try_new(counter, Arc::new(input))?))
}

/// `plan`, with joins that fail once `stop` is set. DataFusion can end a task only while that reads a
/// table, and a join may work for hours on one batch of it.
pub(super) fn stoppable(plan: LogicalPlan, stop: Arc<AtomicBool>) -> Result<LogicalPlan> {
    let check = probe(move |_| if stop.load(Relaxed) { Err(Error::cancelled().into()) } else { Ok(()) });
    let with_check = |plan| {
        let LogicalPlan::Join(mut join) = plan else { return Ok(Transformed::no(plan)) };
        // A join with a condition may give no rows for all that time.
        Ok(Transformed::yes(if let Some(condition) = join.filter.take() {
            join.filter = Some(check.clone().and(condition));
            LogicalPlan::Join(join)
        } else {
            LogicalPlan::Filter(Filter::try_new(check.clone(), Arc::new(LogicalPlan::Join(join)))?)
        }))
    };
    Ok(plan.transform_up(with_check)?.data)
}
