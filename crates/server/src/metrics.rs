//! What the server counts, in Prometheus's format. No label holds anything that a client chose.

use std::time::Duration;

use basalt_engine::{Database, Placement};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

/// A metric for each value of one label.
type By<M> = Family<[(&'static str, String); 1], M>;

pub(crate) struct Metrics {
    pub connections: Gauge,
    logins: By<Counter>,
    statements: By<Counter>,
    errors: By<Counter>,
    placements: By<Counter>,
    durations: Histogram,
    rows: Counter,
}

fn count(family: &By<Counter>, label: &'static str, value: &str) {
    family.get_or_create(&[(label, value.to_owned())]).inc();
}

impl Metrics {
    pub fn new() -> Self {
        let (connections, logins, statements, errors, placements, rows) = Default::default();
        // From a quarter of a millisecond to over four minutes.
        let durations = Histogram::new(exponential_buckets(0.000_25, 4.0, 11));
        Self { connections, logins, statements, errors, placements, durations, rows }
    }

    pub fn login(&self, outcome: &str) {
        count(&self.logins, "outcome", outcome);
    }

    /// A statement has ended, with `sqlstate` if it failed.
    pub fn statement(&self, sqlstate: Option<&str>, elapsed: Duration, rows: u64) {
        let outcome =
            sqlstate.map_or("ok", |sqlstate| if sqlstate == "57014" { "cancelled" } else { "error" });
        count(&self.statements, "outcome", outcome);
        sqlstate.inspect(|sqlstate| count(&self.errors, "sqlstate", sqlstate));
        self.durations.observe(elapsed.as_secs_f64());
        self.rows.inc_by(rows);
    }

    pub fn placed(&self, placement: &Placement) {
        let device = match (placement.gpu_operators, placement.cpu_operators) {
            (0, 0) => return,
            (0, _) => "cpu",
            (_, 0) => "gpu",
            _ => "both",
        };
        count(&self.placements, "device", device);
    }

    /// These, and what `database` is doing now.
    pub fn page(&self, database: &Database) -> String {
        let mut page = Registry::with_prefix("basalt");
        page.register("connections", "Clients that are logged in", self.connections.clone());
        page.register("logins", "Attempts to log in", self.logins.clone());
        page.register("statements", "Statements that have ended", self.statements.clone());
        page.register("errors", "Statements that have failed", self.errors.clone());
        page.register("queries", "Queries, by where their operators ran", self.placements.clone());
        page.register("statement_seconds", "The time that statements took", self.durations.clone());
        page.register("rows", "Rows that statements returned or wrote", self.rows.clone());
        add_database(&mut page, database);
        let mut text = String::new();
        encode(&mut text, &page).expect("a string takes any text");
        text
    }
}

fn add_database(page: &mut Registry, database: &Database) {
    let (running, queued) = database.statement_counts();
    let mut gauge =
        |name: &str, help: &str, value: usize| page.register(name, help, ConstGauge::new(value as i64));
    gauge("statements_running", "Statements that have started and not ended", running);
    gauge("statements_queued", "Those of them that wait for a GPU", queued);
    gauge("host_cached_bytes", "Host memory that holds columns", database.store().cached_bytes());

    let [limit, used, cached, leases, failed]: [By<Gauge>; 5] = Default::default();
    let busy = By::<Counter<f64>>::default();
    for (ordinal, gpu) in database.device_status().iter().enumerate() {
        let label = [("gpu", ordinal.to_string())];
        let set = |family: &By<Gauge>, value: usize| _ = family.get_or_create(&label).set(value as i64);
        set(&limit, gpu.limit);
        set(&used, gpu.reserved);
        set(&cached, gpu.cached.iter().map(|column| column.1).sum());
        set(&leases, gpu.leases);
        set(&failed, gpu.failure.is_some().into());
        busy.get_or_create(&label).inc_by(gpu.busy.as_secs_f64());
    }
    page.register("gpu_memory_bytes", "The memory that may be used", limit);
    page.register("gpu_used_bytes", "The memory of running queries and cached columns", used);
    page.register("gpu_cached_bytes", "The memory of cached columns", cached);
    page.register("gpu_running", "Queries on the GPU", leases);
    page.register("gpu_failed", "1 if the GPU has failed", failed);
    page.register("gpu_busy_seconds", "The time for which it has had a query", busy);
}
