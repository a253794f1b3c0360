//! How far a statement has come, for another thread to see.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use datafusion::{
    datasource::source_as_provider,
    functions_table::generate_series::{GenerateSeriesTable, GenericSeriesState},
    logical_expr::TableSource,
};
use parking_lot::Mutex;

use crate::plan::{Node, Operator, Query};

/// How many of the rows of its tables a session's latest statement has read.
#[derive(Clone, Debug)]
pub struct Progress(Arc<Mutex<Tally>>);

#[derive(Debug, Default)]
struct Tally {
    read: Arc<AtomicU64>,
    expected: Option<u64>,
}

impl Progress {
    pub fn rows_read(&self) -> u64 {
        self.0.lock().read.load(Relaxed)
    }

    /// From 0 to 1, if the number of rows is known. It starts again if the query moves to another device.
    pub fn fraction(&self) -> Option<f64> {
        let Tally { read, expected } = &*self.0.lock();
        expected.filter(|&rows| rows > 0).map(|rows| (read.load(Relaxed) as f64 / rows as f64).min(1.0))
    }

    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Starts from nothing, with the query that is about to run if that is known.
    pub(crate) fn reset(&self, query: Option<&Query>) {
        let sum = |query: &Query| {
            query.nodes().into_iter().try_fold(0, |sum: u64, node| sum.checked_add(source_rows(node)?))
        };
        *self.0.lock() = Tally { read: Arc::default(), expected: query.and_then(sum) };
    }

    pub(crate) fn counter(&self) -> Arc<AtomicU64> {
        self.0.lock().read.clone()
    }
}

pub(crate) fn source_rows(node: &Node) -> Option<u64> {
    match &node.operator {
        Operator::Scan { table, .. } => Some(table.rows()),
        Operator::Generate { source, .. } => series_length(source),
        Operator::Recursive { .. } => None,
        _ => Some(0),
    }
}

fn series_length(source: &Arc<dyn TableSource>) -> Option<u64> {
    let generator =
        source_as_provider(source).ok()?.downcast_ref::<GenerateSeriesTable>()?.as_generator(1).ok()?;
    let generator = generator.read();
    let series = generator.as_any().downcast_ref::<GenericSeriesState<i64>>()?;
    let steps =
        (i128::from(*series.end()) - i128::from(*series.start())).checked_div((*series.step()).into())?;
    u64::try_from((steps + i128::from(series.include_end())).max(0)).ok()
}
