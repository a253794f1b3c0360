//! What a benchmark found: lines for people, and JSON for scripts.

use basalt_engine::cluster::Traffic;
use serde::Serialize;

use super::limits::Limits;
use super::users::Load;
use crate::console::say;
use crate::error::Result;

/// The layout of `--report`. Scripts read it, so members may be added but not changed.
#[derive(Serialize)]
pub struct Report {
    pub version: &'static str,
    pub device: String,
    pub gpus: Vec<String>,
    pub cpu_threads: usize,
    /// `None` for a database folder.
    pub scale: Option<f64>,
    pub passes: u32,
    pub queries: Vec<Measurement>,
    /// With `--compare cpu`.
    pub cpu_queries: Vec<Measurement>,
    pub loads: Vec<Load>,
    /// With `--limits`.
    pub limits: Option<Limits>,
    pub peak_memory_bytes: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct Measurement {
    pub name: String,
    pub status: Status,
    /// Why it is wrong or failed.
    pub error: Option<String>,
    pub rows: Option<usize>,
    pub cold_seconds: Option<f64>,
    /// The best of the warm passes.
    pub warm_seconds: Option<f64>,
    pub all_warm_seconds: Vec<f64>,
    /// This and the rest are of the best warm pass, or else of the cold one.
    pub planning_seconds: Option<f64>,
    pub ran_on: Option<String>,
    /// `None` unless it ran on workers.
    pub cluster: Option<Traffic>,
}

impl Measurement {
    /// Warm, if there was such a pass.
    pub fn seconds(&self) -> Option<f64> {
        self.warm_seconds.or(self.cold_seconds)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(into = "&str")]
pub enum Status {
    #[default]
    Unchecked,
    Right,
    Wrong,
    Failed,
}

impl From<Status> for &str {
    fn from(status: Status) -> Self {
        match status {
            Status::Unchecked => "unchecked",
            Status::Right => "right",
            Status::Wrong => "wrong",
            Status::Failed => "failed",
        }
    }
}

pub struct Lines {
    name_width: usize,
}

impl Lines {
    /// Prints the header.
    pub fn start(queries: &[Measurement]) -> Result<Lines> {
        let name_width =
            queries.iter().map(|query| query.name.chars().count()).fold("query".len(), usize::max);
        let lines = Lines { name_width };
        lines.print(["query", "cold ms", "warm ms", "plan ms", "rows", "answer", "ran on"])?;
        Ok(lines)
    }

    pub fn query(&self, query: &Measurement) -> Result<()> {
        self.print([
            &query.name,
            &milliseconds(query.cold_seconds),
            &milliseconds(query.warm_seconds),
            &milliseconds(query.planning_seconds),
            &query.rows.map_or("-".to_owned(), |rows| rows.to_string()),
            query.status.into(),
            query.ran_on.as_deref().unwrap_or("-"),
        ])
    }

    pub fn totals(&self, queries: &[Measurement]) -> Result<()> {
        let total = |time: fn(&Measurement) -> Option<f64>| {
            milliseconds(queries.iter().filter_map(time).reduce(|sum, seconds| sum + seconds))
        };
        let (cold, warm) = (total(|query| query.cold_seconds), total(|query| query.warm_seconds));
        self.print(["total", &cold, &warm, &total(|query| query.planning_seconds), "", "", ""])?;
        let traffic: Vec<Traffic> = queries.iter().filter_map(|query| query.cluster).collect();
        if traffic.is_empty() {
            return Ok(());
        }
        let megabytes = |bytes: fn(&Traffic) -> u64| traffic.iter().map(bytes).sum::<u64>() as f64 / 1e6;
        say!(
            "{} of {} on workers: {:.1} MB shuffled, {:.1} MB broadcast",
            traffic.len(),
            queries.len(),
            megabytes(|traffic| traffic.shuffled_bytes),
            megabytes(|traffic| traffic.broadcast_bytes)
        )
    }

    fn print(&self, [name, cold, warm, planning, rows, status, place]: [&str; 7]) -> Result<()> {
        let width = self.name_width;
        let line =
            format!("{name:width$} {cold:>10} {warm:>10} {planning:>8} {rows:>8}  {status:9}  {place}");
        say!("{}", line.trim_end())
    }
}

fn milliseconds(seconds: Option<f64>) -> String {
    seconds.map_or("-".to_owned(), |seconds| format!("{:.1}", seconds * 1e3))
}

/// Prints how a run compares with one on the CPU alone.
pub fn compare(own: (&[Measurement], Option<&Load>), cpu: (&[Measurement], Option<&Load>)) -> Result<()> {
    let time = |query: &Measurement| query.seconds().filter(|_| query.error.is_none());
    let pairs = own.0.iter().zip(cpu.0).filter_map(|(own, cpu)| time(own).zip(time(cpu)));
    let (ours, theirs) = pairs.fold((0.0, 0.0), |sums, pair| (sums.0 + pair.0, sums.1 + pair.1));
    say!("\nOne query at a time: {:.1} times the speed of the CPU alone.", theirs / ours)?;
    let Some((own, cpu)) = own.1.zip(cpu.1) else { return Ok(()) };
    let cost = own.cpu_seconds_per_query.zip(cpu.cpu_seconds_per_query).filter(|seconds| seconds.1 > 0.0);
    say!(
        "Under load: {:.1} times its throughput{}.",
        own.answers_per_hour / cpu.answers_per_hour,
        cost.map_or(String::new(), |(own, cpu)| format!(
            ", for {:.3} times its CPU seconds per query",
            own / cpu
        ))
    )
}

/// As in "97 right, 2 failed".
pub fn tally(queries: &[Measurement]) -> String {
    let counts = [Status::Right, Status::Wrong, Status::Failed, Status::Unchecked].map(|status| {
        let count = queries.iter().filter(|query| query.status == status).count();
        (count > 0).then(|| format!("{count} {}", <&str>::from(status)))
    });
    counts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
