//! What a statement gives back.

use std::{fmt, time::Duration};

use arrow::{array::RecordBatch, datatypes::SchemaRef};

/// What a statement did. Its rows are whole [`Rows`], or a [`RowStream`](crate::RowStream).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome<R = Rows> {
    /// `None` for a statement that is not a query.
    pub rows: Option<R>,
    /// The rows that the statement wrote.
    pub changed: Option<u64>,
    pub placement: Placement,
    /// Things that the user should be told, such as why no GPU is used.
    pub notices: Vec<String>,
}

impl Default for Outcome {
    fn default() -> Self {
        Self { rows: None, changed: None, placement: Placement::default(), notices: Vec::new() }
    }
}

impl<R> Outcome<R> {
    /// The same outcome, with its rows in another form.
    pub(crate) fn map_rows<S>(self, change: impl FnOnce(R) -> crate::Result<S>) -> crate::Result<Outcome<S>> {
        let Self { rows, changed, placement, notices } = self;
        Ok(Outcome { rows: rows.map(change).transpose()?, changed, placement, notices })
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rows {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
    /// The columns that the rows are sorted by, up to the first sort key that is not one.
    #[doc(hidden)]
    pub ordering: Vec<usize>,
    /// Whether there are more sort keys than those.
    #[doc(hidden)]
    pub ordering_is_partial: bool,
    /// Whether a LIMIT may have cut the rows short.
    #[doc(hidden)]
    pub limited: bool,
}

impl Rows {
    pub(crate) fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        Self { schema, batches, ordering: Vec::new(), ordering_is_partial: false, limited: false }
    }
}

/// Where a statement ran. It displays as `GPU`, `CPU` or `GPU+CPU`.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Placement {
    pub gpu_operators: usize,
    pub cpu_operators: usize,
    /// Whether the GPU was an emulated one, whose times mean nothing.
    pub emulated: bool,
    /// The time from the text to the finished plan.
    pub planning: Duration,
    /// All zero unless it ran on a cluster.
    #[doc(hidden)]
    pub traffic: crate::cluster::Traffic,
    #[doc(hidden)]
    pub profile: Profile,
}

/// What EXPLAIN ANALYZE measured of a GPU's work. For Basalt's own benchmarks; no part of the stable interface.
#[derive(Clone, Copy, Debug, Default)]
pub struct Profile {
    pub launches: u64,
    pub kernels: Duration,
    /// Bringing the result to the host and decoding it, without the kernels that gather it.
    pub result: Duration,
    /// What the scans have to read: all of their narrowest tested column, and the rest for the rows that pass.
    pub least_bytes: u64,
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match (self.gpu_operators, self.cpu_operators) {
            (0, _) => "CPU",
            (_, 0) => "GPU",
            _ => "GPU+CPU",
        };
        let workers = match self.traffic.workers {
            0 => String::new(),
            1 => " on 1 worker".into(),
            count => format!(" on {count} workers"),
        };
        f.pad(&format!("{place}{}{workers}", if self.emulated { " (emulated)" } else { "" }))
    }
}
