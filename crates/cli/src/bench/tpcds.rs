//! `basalt bench tpcds`: one cold pass over the queries, then warm ones.
//!
//! A query's time runs from its text to its last row on the host, planning included. Passes are whole, so a
//! query never finds the caches just as it left them.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use basalt_engine::{Database, DeviceMode, Session};
use basalt_store::{Mode, Store};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::answers::Answer;
use super::limits::Limits;
use super::report::{self, Lines, Measurement, Report, Status};
use super::users::{Load, Users};
use super::workload::{self, Query};
use super::{html, process, timeline};
use crate::args::Devices;
use crate::cluster::ClusterArgs;
use crate::console::{counted, note, say};
use crate::error::{Result, cannot};
use crate::load::load_tables;

#[derive(clap::Args)]
pub struct TpcdsArgs {
    /// Generate the data in memory at this scale
    #[arg(long, value_name = "N", default_value_t = 1.0, conflicts_with = "database")]
    scale: f64,
    /// Use the tables of a database folder instead
    #[arg(long, value_name = "DIR")]
    database: Option<PathBuf>,
    /// Run each NAME.sql of a folder instead of the built-in workload
    #[arg(long, value_name = "DIR")]
    queries: Option<PathBuf>,
    /// Check each result against NAME.csv in a folder
    #[arg(long, value_name = "DIR")]
    answers: Option<PathBuf>,
    /// Run only these queries, such as q01,q02
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<String>,
    /// Warm passes after the cold one. The best time is reported
    #[arg(long, value_name = "N", default_value_t = 2)]
    passes: u32,
    /// Then have this many users at once share one pass
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    users: Option<u16>,
    /// Have each user loop over the queries for this long instead, in an order of its own
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Run everything again without the GPU
    #[arg(long, value_name = "DEVICE", value_parser = ["cpu"])]
    compare: Option<String>,
    /// Then split each query's time, and set its kernels against the speed of the GPU's memory
    #[arg(long)]
    limits: bool,
    /// Also write the results as a web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the results as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
    /// Afterwards, write each query's EXPLAIN ANALYZE to a file
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

fn parse_duration(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.trim_end_matches('s').parse().ok().filter(|&seconds| seconds > 0.0);
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("it is not a positive number of seconds")
}

pub fn run(args: &TpcdsArgs, devices: &Devices) -> Result<()> {
    // Whatever can be refused is refused before the data takes minutes to generate.
    if args.cluster.has_workers() && args.database.is_none() {
        return Err("--workers needs --database, since workers read a database's files".into());
    }
    if args.cluster.has_workers() && args.limits {
        return Err("--limits measures this process's GPU, so it cannot go with --workers".into());
    }
    let queries = workload::read(args.queries.as_deref(), &args.only)?;
    let answers = queries.iter().map(|query| {
        args.answers
            .as_ref()
            .map(|folder| Answer::read(&folder.join(format!("{}.csv", query.name))))
            .transpose()
    });
    let answers = answers.collect::<Result<Vec<_>>>()?;
    let database = match &args.database {
        Some(path) => {
            Store::open(path)?; // The engine would create it.
            Database::open(path, args.cluster.added_to(devices.options())?)?
        }
        None => Database::in_memory(devices.options())?,
    };
    let (gpus, no_gpu_reason) = announce_device(&database, devices.device)?;
    if args.limits && gpus.is_empty() {
        return Err("--limits measures a GPU, and none is in use".into());
    }
    for path in [&args.report, &args.profile, &args.html].into_iter().flatten() {
        fs::write(path, "").map_err(cannot("write", path))?;
    }
    let scale = args.database.is_none().then_some(args.scale);
    if let Some(scale) = scale {
        generate(&database, scale)?;
    }

    let mut runner = Runner { session: database.session(), said: no_gpu_reason };
    let mut measure = |device: DeviceMode| -> Result<(Vec<Measurement>, Option<Load>)> {
        runner.session.execute(&format!("SET basalt.device = '{device}'"))?;
        let alone = runner.run_passes(&queries, &answers, args.passes)?;
        let (count, duration) = (args.users.unwrap_or(1).into(), args.duration);
        let users = Users {
            database: &database,
            queries: &queries,
            answers: &answers,
            alone: &alone,
            count,
            duration,
        };
        let load = (args.users.is_some() || duration.is_some()).then(|| users.run(device)).transpose()?;
        load.iter().try_for_each(|load| load.print(args.answers.is_some()))?;
        runner.session.execute("SET basalt.device = default")?;
        Ok((alone, load))
    };
    let (measured, samples) = timeline::watch(&database, args.html.is_some(), || measure(devices.device));
    let ((alone, load), mut cpu) = (measured?, (Vec::new(), None));
    if args.compare.is_some() {
        say!("\nWithout the GPU:")?;
        cpu = measure(DeviceMode::Cpu)?;
        report::compare((&alone, load.as_ref()), (&cpu.0, cpu.1.as_ref()))?;
    }
    let limits = args.limits.then(|| Limits::measure((&database, &mut runner.session), &queries, &alone));
    let limits = limits.transpose()?;
    limits.iter().try_for_each(Limits::print)?;
    let report = Report {
        version: env!("CARGO_PKG_VERSION"),
        device: devices.device.to_string(),
        gpus,
        cpu_threads: rayon::current_num_threads(),
        scale,
        passes: args.passes,
        queries: alone,
        cpu_queries: cpu.0,
        loads: load.into_iter().chain(cpu.1).collect(),
        limits,
        peak_memory_bytes: process::peak_bytes(),
    };
    report
        .peak_memory_bytes
        .inspect(|&bytes| note!("Peak memory on the host: {:.2} GB.", bytes as f64 / 1e9));
    if let Some(path) = &args.html {
        fs::write(path, html::page(&report, &samples)).map_err(cannot("write", path))?;
    }
    if let Some(path) = &args.report {
        fs::write(path, serde_json::to_string_pretty(&report)? + "\n").map_err(cannot("write", path))?;
    }
    if let Some(path) = &args.profile {
        let profile = |query: &Query| {
            let lines = query.profile(&mut runner.session).unwrap_or_else(|error| format!("{error}\n"));
            format!("-- {}\n{lines}\n", query.name)
        };
        fs::write(path, queries.iter().map(profile).collect::<String>()).map_err(cannot("write", path))?;
    }
    note!(
        "{}. Derived from TPC-DS, and not comparable with audited results.",
        report::tally(&report.queries)
    );
    let bad = report.queries.iter().chain(&report.cpu_queries).filter(|query| query.error.is_some());
    match bad.map(|query| query.name.as_str()).collect::<Vec<_>>().as_slice() {
        [] if let Some(load) = report.loads.iter().find(|load| load.failures > 0) => Err(format!(
            "{} wrong or failed among {}:\n{}",
            load.failures,
            load.title(),
            load.errors.join("\n")
        )
        .into()),
        [] => Ok(()),
        names => Err(format!("wrong or failed: {}", names.join(",")).into()),
    }
}

/// Starts the GPUs, so that no query's time includes that. Gives their names, or why there are none.
fn announce_device(database: &Database, device: DeviceMode) -> Result<(Vec<String>, Option<String>)> {
    if device == DeviceMode::Cpu {
        note!("Running on the CPU, as --device cpu asks.");
        return Ok((Vec::new(), None));
    }
    match database.gpus() {
        Ok(gpus) => {
            let why = match device {
                DeviceMode::Auto => "which --device auto prefers for all but small queries".to_owned(),
                _ => format!("as --device {device} asks"),
            };
            note!("Running on {}, {why}.", gpus.join(", "));
            Ok((gpus, None))
        }
        Err(error) if device == DeviceMode::Gpu => Err(error.into()),
        Err(error) => {
            note!("Running on the CPU: {error}");
            Ok((Vec::new(), Some(error.to_string())))
        }
    }
}

fn generate(database: &Database, scale: f64) -> Result<()> {
    let start = Instant::now();
    let tables = basalt_import::tpcds::tables(scale)?;
    note!("Generating TPC-DS at scale {scale} in memory...");
    let rows = load_tables(database.store(), &tables, Mode::Create)?.iter().sum();
    note!("Generated {} in {:.1} s.", counted(rows, "row"), start.elapsed().as_secs_f64());
    Ok(())
}

struct Runner {
    session: Session,
    /// What the user has been told already, and the engine need not repeat.
    said: Option<String>,
}

impl Runner {
    /// Prints each query's line as it ends its last pass.
    fn run_passes(
        &mut self,
        queries: &[Query],
        answers: &[Option<Answer>],
        passes: u32,
    ) -> Result<Vec<Measurement>> {
        let blank = |query: &Query| Measurement { name: query.name.clone(), ..Measurement::default() };
        let mut measurements: Vec<Measurement> = queries.iter().map(blank).collect();

        let style = ProgressStyle::with_template("{msg:24!} {wide_bar} {pos}/{len}")?;
        let bar = ProgressBar::new(u64::from(passes) * queries.len() as u64);
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        for pass in 0..passes {
            for ((query, answer), measurement) in queries.iter().zip(answers).zip(&mut measurements) {
                bar.set_message(format!("{} {}", if pass == 0 { "cold" } else { "warm" }, query.name));
                let messages = self.measure(query, answer.as_ref(), measurement);
                messages.iter().for_each(|message| bar.suspend(|| note!("{message}")));
                bar.inc(1);
            }
        }
        drop(bar);

        let lines = Lines::start(&measurements)?;
        for ((query, answer), measurement) in queries.iter().zip(answers).zip(&mut measurements) {
            self.measure(query, answer.as_ref(), measurement).iter().for_each(|message| note!("{message}"));
            lines.query(measurement)?;
        }
        lines.totals(&measurements)?;
        Ok(measurements)
    }

    /// Runs a query once more, unless it has failed before. Returns what the user should hear of it.
    fn measure(
        &mut self,
        query: &Query,
        answer: Option<&Answer>,
        measurement: &mut Measurement,
    ) -> Vec<String> {
        let mut messages = Vec::new();
        if measurement.status == Status::Failed {
            return messages;
        }
        // Every pass is checked, since a warm one can go wrong through what the last left behind.
        let answer = answer.filter(|_| measurement.status != Status::Wrong);
        let (status, error) = match self.try_measure(query, answer, measurement, &mut messages) {
            Ok(None) => return messages,
            Ok(Some(difference)) => (Status::Wrong, difference),
            Err(error) => (Status::Failed, error.to_string()),
        };
        messages.push(format!("{} {}: {error}", query.name, <&str>::from(status)));
        (measurement.status, measurement.error) = (status, Some(error));
        messages
    }

    /// Gives the difference from the answer, if there is one.
    fn try_measure(
        &mut self,
        query: &Query,
        answer: Option<&Answer>,
        measurement: &mut Measurement,
        messages: &mut Vec<String>,
    ) -> Result<Option<String>> {
        let start = Instant::now();
        let outcome = query.execute(&mut self.session)?;
        let seconds = start.elapsed().as_secs_f64();

        let is_news = |notice: &&String| self.said.as_ref().is_none_or(|said| !notice.contains(said));
        messages.extend(outcome.notices.iter().filter(is_news).map(|notice| format!("note: {notice}")));
        let rows = outcome.rows.ok_or("it is not a query")?;
        measurement.all_warm_seconds.extend(measurement.cold_seconds.map(|_| seconds));
        if measurement.warm_seconds.is_none_or(|best| seconds < best) {
            match measurement.cold_seconds {
                None => measurement.cold_seconds = Some(seconds),
                Some(_) => measurement.warm_seconds = Some(seconds),
            }
            measurement.planning_seconds = Some(outcome.placement.planning.as_secs_f64());
            measurement.ran_on = Some(outcome.placement.to_string());
            measurement.cluster = Some(outcome.placement.traffic).filter(|traffic| traffic.workers > 0);
            measurement.rows = Some(rows.batches.iter().map(|batch| batch.num_rows()).sum());
        }

        let Some(answer) = answer else { return Ok(None) };
        measurement.status = Status::Right;
        query.difference(&rows, answer, &mut self.session)
    }
}
