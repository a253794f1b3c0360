//! `basalt bench text`: generated standing rules over a stream, from raw text in host memory to matches in
//! host memory.

mod generate;
mod scan;
mod stream;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use basalt_engine::Database;
use basalt_text::{Device, Matches, Pruning, RuleSet, Settings};
use clap::value_parser;
use serde::Serialize;

use self::generate::Vocabulary;
use self::stream::{Corpus, Stream};
use crate::args::Devices;
use crate::console::{counted, note, say};
use crate::error::{Result, cannot};
use crate::matching::pipeline::Batching;
use crate::matching::{DEFAULT_BATCHING, pruning_parser};

const GENERATED_DOCUMENTS: usize = 100_000;
/// Enough to fill the sample that pruning is fitted on.
const FIRST_DOCUMENTS: usize = 8192;
/// The evaluations that a core and a GPU do in about a tenth of a second. No batch needs more, so that a run
/// with little pruning still ends on time.
const CORE_EVALUATIONS: f64 = 4e6;
const GPU_EVALUATIONS: f64 = 5e8;

#[derive(clap::Args)]
pub struct TextArgs {
    /// Documents, one to a line, from whose words the rules are made [default: generated text]
    #[arg(long, value_name = "FILE")]
    documents: Option<PathBuf>,
    /// The numbers of rules
    #[arg(long, value_name = "N,...", value_delimiter = ',', default_value = "10000,100000,400000,1600000")]
    #[arg(value_parser = value_parser!(u32).range(1..=20_000_000))]
    rules: Vec<u32>,
    /// The prunings to time
    #[arg(long, value_delimiter = ',', default_value = "none,batch,index,auto", value_parser = pruning_parser())]
    pruning: Vec<Pruning>,
    /// Also time two-stage batch pruning with groups of these sizes, to compare with the cost model
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = value_parser!(u16).range(2..=4096))]
    groups: Vec<u16>,
    /// How long each stream runs
    #[arg(long, default_value = "2", value_parser = parse_seconds)]
    seconds: Duration,
    /// The documents a second at which latency is measured; 0 leaves that out
    #[arg(long, value_name = "N", default_value_t = 50_000)]
    rate: u32,
    /// Instead of a stream, time one MATCHES in SQL over this much distinct text, such as 4GB
    #[arg(long, value_name = "SIZE", value_parser = basalt_engine::parse_size)]
    #[arg(conflicts_with_all = ["rules", "pruning", "groups", "seconds", "rate", "save_rules", "report"])]
    scan: Option<u64>,
    /// What the rules and the generated text are drawn from
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Write the last list of rules to a file
    #[arg(long, value_name = "FILE")]
    save_rules: Option<PathBuf>,
    /// Write the measurements as JSON
    #[arg(long, value_name = "FILE.json")]
    report: Option<PathBuf>,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

#[derive(Serialize)]
struct Measurement {
    device: String,
    rules: usize,
    /// What was asked for, and what that came to.
    pruning: String,
    method: String,
    fit_seconds: f64,
    documents_per_second: f64,
    evaluations_per_document: f64,
    model_evaluations_per_document: f64,
    matches_per_document: f64,
    /// What a thread spends on a document: normalising, matching and ordering.
    thread_microseconds: [f64; 3],
    /// The median and the 99th percentile, unless the rate is beyond this pruning.
    latency_milliseconds: Option<[f32; 2]>,
}

struct Bench<'a> {
    args: &'a TextArgs,
    corpus: &'a Arc<Corpus>,
    first: &'a [&'a [u8]],
    device: Device<'a>,
    device_name: String,
    /// The most evaluations in a batch.
    budget: f64,
}

pub fn run(args: &TextArgs, devices: &Devices) -> Result<()> {
    let database = Database::in_memory(devices.options())?;
    let cores = rayon::current_num_threads();
    // A row of the table is of one device, so there is no falling back.
    let (device, device_name, budget) = match database.device_for_rules(usize::MAX)? {
        Device::Cpu => (Device::Cpu, counted(cores as u64, "CPU core"), CORE_EVALUATIONS * cores as f64),
        Device::Gpu(gpus) | Device::GpuOrCpu(gpus) => {
            let budget =
                if gpus.devices().any(|gpu| gpu.emulated) { CORE_EVALUATIONS } else { GPU_EVALUATIONS };
            (Device::Gpu(gpus), database.gpus()?.join(" and "), budget)
        }
    };
    database.notice().inspect(|notice| note!("{notice}"));
    let corpus = &Arc::new(Corpus::new(match &args.documents {
        Some(path) => fs::read(path).map_err(cannot("read", path))?,
        None => generate::documents(GENERATED_DOCUMENTS, args.seed),
    }));
    let lines = corpus.lines();
    let vocabulary = Vocabulary::of(&lines)?;
    if let Some(bytes) = args.scan {
        return scan::run(
            &database,
            (device, &device_name),
            &lines,
            &vocabulary.twelve_words(args.seed),
            bytes,
        );
    }
    say!(
        "On {device_name}. {} of {} bytes on average, normalised anew in each round; results checked.",
        counted(lines.len() as u64, "document"),
        corpus.text.len() / lines.len()
    )?;
    let first = &lines[..lines.len().min(FIRST_DOCUMENTS)];
    let bench = Bench { args, corpus, first, device, device_name, budget };

    let mut measurements = Vec::new();
    for &count in &args.rules {
        let expressions = vocabulary.rules(count as usize, args.seed);
        if let Some(path) = &args.save_rules {
            fs::write(path, expressions.join("\n") + "\n").map_err(cannot("write", path))?;
        }
        bench.rules(&expressions, &mut measurements)?;
    }
    match &args.report {
        Some(path) => {
            fs::write(path, serde_json::to_vec_pretty(&measurements)?).map_err(cannot("write", path))
        }
        None => Ok(()),
    }
}

/// The most memory that this process has held, in megabytes.
fn peak_host_memory() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.split_whitespace().next()?.parse::<u64>().ok()? * 1024 / 1_000_000)
}

impl Bench<'_> {
    /// Compiles `expressions`, and makes them ready to match. Returns the seconds too.
    fn compile(&self, known: &RuleSet, expressions: &[&str]) -> Result<(RuleSet, f64)> {
        let start = Instant::now();
        let rules = known
            .replaced(expressions)
            .map_err(|bad| format!("a generated rule is bad: {}", bad[0].error))?;
        rules.prepare(self.device)?;
        Ok((rules, start.elapsed().as_secs_f64()))
    }

    fn rules(&self, expressions: &[String], measurements: &mut Vec<Measurement>) -> Result<()> {
        let mut expressions: Vec<&str> = expressions.iter().map(String::as_str).collect();
        let empty = RuleSet::new(Settings::default());
        empty.matches(self.first, Device::Cpu)?;
        let (rules, compiling) = self.compile(&empty, &expressions)?;
        let host = peak_host_memory().map_or("unknown".into(), |peak| format!("{peak} MB"));
        let on_gpu = if let Device::Gpu(gpus) = self.device { gpus.reserved() / 1_000_000 } else { 0 };
        expressions.push("ferry AND (late OR cancelled)");
        let adding = self.compile(&rules, &expressions)?.1;
        say!(
            "\n{}: compiled in {compiling:.2} s, one more in {adding:.3} s. Peak host memory {host}, GPU tables {on_gpu} MB.",
            counted(rules.len() as u64, "rule")
        )?;
        say!(
            "{:<8} {:<28} {:>11} {:>11} {:>11} {:>11} {:>7} {:>7}",
            "pruning",
            "method",
            "docs/s",
            "evals/doc",
            "model",
            "matches/doc",
            "p50 ms",
            "p99 ms"
        )?;
        let expected = rules.matches(self.first, Device::Cpu)?;
        let forced = self.args.groups.iter().map(|&size| Pruning::BatchOf(size));
        for pruning in self.args.pruning.iter().copied().chain(forced) {
            let row = self.measure(&rules, pruning, &expected)?;
            let [median, tail] = row
                .latency_milliseconds
                .map_or(["-".into(), "-".into()], |both| both.map(|ms| format!("{ms:.1}")));
            say!(
                "{:<8} {:<28} {:>11.0} {:>11.1} {:>11.1} {:>11.2} {median:>7} {tail:>7}",
                row.pruning,
                row.method,
                row.documents_per_second,
                row.evaluations_per_document,
                row.model_evaluations_per_document,
                row.matches_per_document
            )?;
            measurements.push(row);
        }
        Ok(())
    }

    fn measure(&self, rules: &RuleSet, pruning: Pruning, expected: &Matches) -> Result<Measurement> {
        let (rules, start) = (&rules.with_pruning(pruning), Instant::now());
        rules.prepare(self.device)?;
        let (fit_seconds, forecast) = (start.elapsed().as_secs_f64(), rules.forecast());
        let documents = ((self.budget / forecast.evaluations.max(1.0)) as usize).max(4 * forecast.group_size);
        let checked = rules.matches(&self.first[..self.first.len().min(documents)], self.device)?;
        if !checked.iter().zip(expected.iter()).all(|(found, expected)| found == expected) {
            return Err(
                format!("with {}, the matches differ from the CPU's with auto", forecast.method).into()
            );
        }

        let bytes = self.corpus.bytes_of(documents).min(DEFAULT_BATCHING.bytes);
        let batching = Batching { bytes, ..DEFAULT_BATCHING };
        let stream =
            Stream { corpus: self.corpus, rules, device: self.device, batching, length: self.args.seconds };
        let (total, time) = stream.flood()?;
        let (count, rate) = (total.documents as f64, f64::from(self.args.rate));
        let documents_per_second = count / time.as_secs_f64();
        let latencies = if rate > 0.0 && documents_per_second > 2.0 * rate {
            stream.latencies(rate)?
        } else {
            Vec::new()
        };
        Ok(Measurement {
            device: self.device_name.clone(),
            rules: rules.len(),
            pruning: if let Pruning::BatchOf(_) = pruning {
                "groups".into()
            } else {
                format!("{pruning:?}").to_lowercase()
            },
            method: forecast.method,
            fit_seconds,
            documents_per_second,
            evaluations_per_document: total.evaluations as f64 / count,
            model_evaluations_per_document: forecast.evaluations,
            matches_per_document: total.matches as f64 / count,
            thread_microseconds: [total.normalising, total.matching, total.ordering]
                .map(|time| time.as_secs_f64() * 1e6 / count),
            latency_milliseconds: (!latencies.is_empty())
                .then(|| [50, 99].map(|rank| latencies[latencies.len() * rank / 100])),
        })
    }
}
