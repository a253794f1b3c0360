//! Several users at once, each with a session: sharing one pass over the queries, or each looping for a time.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use basalt_engine::{Database, DeviceMode, Session};
use serde::Serialize;

use super::answers::Answer;
use super::process::{cpu_seconds, resident_bytes};
use super::report::Measurement;
use super::workload::Query;
use crate::console::say;
use crate::error::Result;

/// A query uses the GPU heavily if it takes this long there on its own.
const HEAVY_SECONDS: f64 = 0.01;
/// The failures that are described.
const MAX_ERRORS: usize = 10;

/// One run, as in `--report`.
#[derive(Serialize)]
pub struct Load {
    pub device: String,
    pub users: usize,
    pub seconds: f64,
    /// Right ones, if there are answers to check.
    pub answers: usize,
    pub answers_per_hour: f64,
    /// Wrong answers and errors.
    pub failures: usize,
    pub errors: Vec<String>,
    /// The median, the 95th and 99th percentiles, and the longest.
    pub latency_seconds: [f64; 4],
    pub cpu_seconds_per_query: Option<f64>,
    /// The shares of the queries that used a GPU heavily, moderately and not at all.
    pub gpu_use: [f64; 3],
    /// The leases that each GPU gave out.
    pub gpu_leases: Vec<u64>,
    /// With a duration, the process's memory on the host after each quarter of it.
    pub resident_bytes: Vec<u64>,
}

pub struct Users<'a> {
    pub database: &'a Database,
    pub queries: &'a [Query],
    pub answers: &'a [Option<Answer>],
    /// Each query's times on its own.
    pub alone: &'a [Measurement],
    pub count: usize,
    pub duration: Option<Duration>,
}

/// One execution of a query.
struct Sample {
    query: usize,
    seconds: f64,
    used_gpu: bool,
    error: Option<String>,
}

impl Users<'_> {
    pub fn run(&self, device: DeviceMode) -> Result<Load> {
        let leases = || self.database.device_status().iter().map(|device| device.served).collect::<Vec<_>>();
        let mut sessions: Vec<Session> = (0..self.count).map(|_| self.database.session()).collect();
        for session in &mut sessions {
            session.execute(&format!("SET basalt.device = '{device}'"))?;
        }
        let right: Vec<OnceLock<Vec<RecordBatch>>> = self.queries.iter().map(|_| OnceLock::new()).collect();
        let (next, ready) = (AtomicUsize::new(0), Barrier::new(self.count));
        let (leases_before, cpu_before, start) = (leases(), cpu_seconds(), Instant::now());
        let user = |number: usize, session: &mut Session| -> Vec<(Sample, Option<basalt_engine::Rows>)> {
            let mut order: Vec<usize> = (0..self.queries.len()).collect();
            fastrand::Rng::with_seed(number as u64).shuffle(&mut order);
            ready.wait();
            let Some(duration) = self.duration else {
                let shared = std::iter::repeat_with(|| next.fetch_add(1, Relaxed))
                    .take_while(|&query| query < order.len());
                return shared.map(|query| self.time(query, session)).collect();
            };
            // Results are checked as they come, so that a long run holds none of them.
            let checked = |&query: &usize| {
                let (sample, rows) = self.time(query, session);
                (self.checked(sample, rows, &right, session), None)
            };
            order.iter().cycle().take_while(|_| start.elapsed() < duration).map(checked).collect()
        };
        let mut resident = Vec::new();
        let timed: Vec<_> = std::thread::scope(|scope| {
            let user = &user;
            let threads: Vec<_> = sessions
                .iter_mut()
                .enumerate()
                .map(|(number, session)| scope.spawn(move || crate::on_large_stack(|| user(number, session))))
                .collect();
            for moment in
                self.duration.iter().flat_map(|&duration| (1..=4).map(move |quarter| duration / 4 * quarter))
            {
                std::thread::sleep(moment.saturating_sub(start.elapsed()));
                resident.extend(resident_bytes());
            }
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        let (seconds, cpu) = (
            start.elapsed().as_secs_f64(),
            cpu_seconds().zip(cpu_before).map(|(after, before)| after - before),
        );
        let gpu_leases = leases()
            .iter()
            .zip(leases_before.iter().chain(std::iter::repeat(&0)))
            .map(|(after, before)| after - before)
            .collect();
        let mut samples: Vec<Sample> = timed
            .into_iter()
            .map(|(sample, rows)| self.checked(sample, rows, &right, &mut sessions[0]))
            .collect();

        samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let count = samples.len().max(1) as f64;
        let percentile = |share: f64| {
            samples.get((share * count).ceil() as usize - 1).map_or(0.0, |sample| sample.seconds)
        };
        let gpu_use = |sample: &Sample| {
            let is_long = self.alone[sample.query].seconds().is_some_and(|seconds| seconds >= HEAVY_SECONDS);
            if sample.used_gpu { usize::from(!is_long) } else { 2 }
        };
        let errors = || {
            samples.iter().filter_map(|sample| {
                Some(format!("{}: {}", self.queries[sample.query].name, sample.error.as_ref()?))
            })
        };
        let answers = samples.len() - errors().count();
        Ok(Load {
            device: device.to_string(),
            users: self.count,
            seconds,
            answers,
            answers_per_hour: answers as f64 * 3600.0 / seconds,
            failures: errors().count(),
            errors: errors().take(MAX_ERRORS).collect(),
            latency_seconds: [0.5, 0.95, 0.99, 1.0].map(percentile),
            cpu_seconds_per_query: cpu.map(|seconds| seconds / count),
            gpu_use: [0, 1, 2]
                .map(|class| samples.iter().filter(|sample| gpu_use(sample) == class).count() as f64 / count),
            gpu_leases,
            resident_bytes: resident,
        })
    }

    fn time(&self, query: usize, session: &mut Session) -> (Sample, Option<basalt_engine::Rows>) {
        let start = Instant::now();
        let outcome = self.queries[query].execute(session);
        let sample = Sample { query, seconds: start.elapsed().as_secs_f64(), used_gpu: false, error: None };
        match outcome {
            Ok(outcome) => (Sample { used_gpu: outcome.placement.gpu_operators > 0, ..sample }, outcome.rows),
            Err(error) => (Sample { error: Some(error.to_string()), ..sample }, None),
        }
    }

    /// A result that equals one found `right` before needs no second look.
    fn checked(
        &self,
        sample: Sample,
        rows: Option<basalt_engine::Rows>,
        right: &[OnceLock<Vec<RecordBatch>>],
        session: &mut Session,
    ) -> Sample {
        let (query, right) = (&self.queries[sample.query], &right[sample.query]);
        let Some((rows, answer)) =
            rows.filter(|rows| right.get() != Some(&rows.batches)).zip(self.answers[sample.query].as_ref())
        else {
            return sample;
        };
        let error = query.difference(&rows, answer, session).unwrap_or_else(|error| Some(error.to_string()));
        if error.is_none() {
            _ = right.set(rows.batches);
        }
        Sample { error, ..sample }
    }
}

impl Load {
    /// Its figures, each with a label.
    pub fn facts(&self, checked: bool) -> Vec<(&'static str, String)> {
        let [median, high, higher, longest] = self.latency_seconds.map(|seconds| seconds * 1e3);
        let [heavy, moderate, none] = self.gpu_use.map(|share| share * 100.0);
        let leases: Vec<String> = self.gpu_leases.iter().map(u64::to_string).collect();
        let resident: Vec<String> =
            self.resident_bytes.iter().map(|&bytes| format!("{:.2} GB", bytes as f64 / 1e9)).collect();
        let mut facts = vec![
            (
                if checked { "right answers" } else { "answers, unchecked" },
                format!("{} in {:.2} s, {:.0} an hour", self.answers, self.seconds, self.answers_per_hour),
            ),
            ("failures", self.failures.to_string()),
            (
                "latency",
                format!(
                    "median {median:.1} ms, 95% {high:.1} ms, 99% {higher:.1} ms, longest {longest:.1} ms"
                ),
            ),
            (
                "CPU per query",
                self.cpu_seconds_per_query.map_or("unknown".into(), |seconds| format!("{seconds:.4} s")),
            ),
            ("use of the GPU", format!("{heavy:.0}% heavy, {moderate:.0}% moderate, {none:.0}% none")),
            ("leases per GPU", if leases.is_empty() { "no GPU".into() } else { leases.join(", ") }),
        ];
        facts.extend((!resident.is_empty()).then(|| ("memory by quarters", resident.join(", "))));
        facts
    }

    pub fn title(&self) -> String {
        format!("{} with --device {}", crate::console::counted(self.users as u64, "user"), self.device)
    }

    pub fn print(&self, checked: bool) -> Result<()> {
        say!("\n{}:", self.title())?;
        self.facts(checked).iter().try_for_each(|(label, value)| say!("  {label:19} {value}"))
    }
}
