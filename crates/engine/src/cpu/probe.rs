//! Looking into a running DataFusion plan: testing and counting the rows that pass, and stopping its joins.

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

use super::kernels::Kernel;
use crate::Error;

pub(super) type Test = Arc<dyn Fn(ScalarFunctionArgs) -> Result<ColumnarValue> + Send + Sync>;

/// A predicate of our own. Being volatile, it is neither moved nor removed.
struct Probe {
    test: Test,
    /// Makes the test anew for each run of a filter, so that it remembers no rows of an earlier one.
    make: Arc<dyn Fn() -> Test + Send + Sync>,
    signature: Signature,
}

pub(super) fn predicate(args: Vec<Expr>, make: impl Fn() -> Test + Send + Sync + 'static) -> Expr {
    let signature = Signature::any(args.len(), Volatility::Volatile);
    let signature = if args.is_empty() { Signature::nullary(Volatility::Volatile) } else { signature };
    ScalarUDF::new_from_impl(Probe { test: make(), make: Arc::new(make), signature }).call(args)
}

/// A predicate that is always true, and tells `see` how many rows it was asked about.
fn probe(see: impl Fn(usize) -> Result<()> + Send + Sync + 'static) -> Expr {
    let test: Test = Arc::new(move |args| {
        see(args.number_rows).map(|()| ColumnarValue::Scalar(ScalarValue::Boolean(Some(true))))
    });
    predicate(Vec::new(), move || test.clone())
}

/// DataFusion takes any function of constants for a constant, even a volatile one, but not a function of this.
pub(super) fn varying() -> Expr {
    probe(|_| Ok(()))
}

impl fmt::Debug for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Probe {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.test, &other.test)
    }
}

impl Eq for Probe {}

impl Hash for Probe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.test).addr().hash(state);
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
        (self.test)(args)
    }
}

fn counter(rows: Arc<AtomicU64>) -> Expr {
    probe(move |count| {
        rows.fetch_add(count as u64, Relaxed);
        Ok(())
    })
}

/// `input`, with its rows added to `rows` as they pass.
pub(crate) fn counted(input: LogicalPlan, rows: Arc<AtomicU64>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Filter(Filter::try_new(counter(rows), Arc::new(input))?))
}

/// As [`counted`], but it leaves the batches as they are, where a filter would merge the short ones.
pub(crate) fn tallied(input: LogicalPlan, rows: Arc<AtomicU64>) -> crate::Result<LogicalPlan> {
    let Some(first) = input.schema().fields().first().cloned() else { return Ok(counted(input, rows)?) };
    let mut columns: Vec<Expr> = input.schema().columns().into_iter().map(Expr::Column).collect();
    columns[0] =
        Kernel::Hide.call(vec![columns[0].clone(), counter(rows)], first.data_type()).alias(first.name());
    super::plan::project(input, columns)
}

/// `plan`, with fresh tests, and joins that fail once `stop` is set. DataFusion can end a task only while that
/// reads a table, and a join may work for hours on one batch of it.
pub(super) fn for_one_run(plan: LogicalPlan, stop: Arc<AtomicBool>) -> Result<LogicalPlan> {
    let check = probe(move |_| if stop.load(Relaxed) { Err(Error::cancelled().into()) } else { Ok(()) });
    let with_check = |mut plan| {
        if let LogicalPlan::Filter(Filter { predicate: Expr::ScalarFunction(call), .. }) = &mut plan
            && let Some(Probe { make, signature, .. }) = call.func.inner().downcast_ref()
        {
            let fresh = Probe { test: make(), make: make.clone(), signature: signature.clone() };
            call.func = Arc::new(ScalarUDF::new_from_impl(fresh));
            return Ok(Transformed::yes(plan));
        }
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
