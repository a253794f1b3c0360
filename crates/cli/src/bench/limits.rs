//! `--limits`: where each query's time goes, and how far its kernels are from the speed of the GPU's memory.
//!
//! Planning and the total are those of the best warm pass. Kernels and the result are timed in one more run, which
//! waits for each launch. What remains of the total is the host's work between kernels, launches and waits.

use std::time::Instant;

use basalt_engine::{Database, Session};
use serde::Serialize;

use super::report::Measurement;
use super::workload::Query;
use crate::console::say;
use crate::error::Result;

/// Far more than the L2 cache holds.
const COPY_BYTES: usize = 1 << 30;
const COPIES: usize = 5;

#[derive(Serialize)]
pub struct Limits {
    /// Of a large copy within the GPU, counting the bytes read and those written.
    bytes_per_second: f64,
    queries: Vec<Split>,
}

#[derive(Default, Serialize)]
struct Split {
    name: String,
    planning_seconds: f64,
    launches_and_waits_seconds: f64,
    kernel_seconds: f64,
    result_seconds: f64,
    launches: u64,
    /// What its scans have to read of the stored columns.
    least_bytes: u64,
}

fn bandwidth(database: &Database) -> Result<f64> {
    let lease = database.scheduler()?.lease(0, &[])?;
    let bytes = if lease.info().emulated { 1 << 20 } else { COPY_BYTES }.min(lease.available() / 4);
    let (from, to) = (lease.filled(bytes, 1)?, lease.allocate(bytes)?);
    let mut best = 0.0;
    for _ in 0..COPIES {
        lease.synchronise()?;
        let start = Instant::now();
        lease.copy(&to, 0, &from, bytes)?;
        lease.synchronise()?;
        best = f64::max(best, 2.0 * bytes as f64 / start.elapsed().as_secs_f64());
    }
    Ok(best)
}

impl Limits {
    /// Leaves out the queries that failed or did not use the GPU.
    pub fn measure(
        (database, session): (&Database, &mut Session),
        queries: &[Query],
        measurements: &[Measurement],
    ) -> Result<Self> {
        let mut splits = Vec::new();
        for (query, measured) in queries.iter().zip(measurements).filter(|pair| pair.1.error.is_none()) {
            let profile = query.analyze(session)?.placement.profile;
            let (total, planning) = measured.seconds().zip(measured.planning_seconds).unwrap_or_default();
            let (kernels, result) = (profile.kernels.as_secs_f64(), profile.result.as_secs_f64());
            splits.extend((profile.launches > 0).then(|| Split {
                name: query.name.clone(),
                planning_seconds: planning,
                launches_and_waits_seconds: (total - planning - kernels - result).max(0.0),
                kernel_seconds: kernels,
                result_seconds: result,
                launches: profile.launches,
                least_bytes: profile.least_bytes,
            }));
        }
        Ok(Self { bytes_per_second: bandwidth(database)?, queries: splits })
    }

    pub fn print(&self) -> Result<()> {
        let mut total = Split { name: "total".into(), ..Split::default() };
        for split in &self.queries {
            total.planning_seconds += split.planning_seconds;
            total.launches_and_waits_seconds += split.launches_and_waits_seconds;
            total.kernel_seconds += split.kernel_seconds;
            total.result_seconds += split.result_seconds;
            total.launches += split.launches;
            total.least_bytes += split.least_bytes;
        }
        let rows = || self.queries.iter().chain([&total]);
        let width = rows().map(|split| split.name.chars().count()).max().unwrap_or(0);
        let line = |name: &str, cells: [String; 8]| {
            say!("{name:width$}{}", cells.map(|cell| format!(" {cell:>10}")).concat())
        };
        say!("\nThe floor is the time to read the least bytes at {:.0} GB/s.", self.bytes_per_second / 1e9)?;
        let titles =
            ["plan ms", "waits ms", "kernels ms", "result ms", "launches", "least MB", "floor ms", "x floor"];
        line("query", titles.map(String::from))?;
        rows().try_for_each(|split| {
            let milliseconds = |seconds: f64| format!("{:.2}", seconds * 1e3);
            let floor = split.least_bytes as f64 / self.bytes_per_second;
            let cells = [
                milliseconds(split.planning_seconds),
                milliseconds(split.launches_and_waits_seconds),
                milliseconds(split.kernel_seconds),
                milliseconds(split.result_seconds),
                split.launches.to_string(),
                format!("{:.1}", split.least_bytes as f64 / 1e6),
                milliseconds(floor),
                if floor > 0.0 { format!("{:.1}", split.kernel_seconds / floor) } else { "-".into() },
            ];
            line(&split.name, cells)
        })
    }
}
