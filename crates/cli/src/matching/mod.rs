//! `basalt match`: standing rules over a stream of documents.

mod documents;
pub mod pipeline;
mod rules_file;
mod watch;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use basalt_engine::Database;
use basalt_text::{Boundary, Pruning, RuleSet, Settings, Statistics};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use self::documents::Document;
use self::pipeline::{Batch, Batching};
use self::rules_file::Rules;
use self::watch::Version;
use crate::args::Devices;
use crate::console::{counted, note};
use crate::error::{Result, cannot, output_error};
use crate::{doctor, panics};

pub const DEFAULT_BATCHING: Batching = Batching { bytes: 1 << 20, deadline: Duration::from_millis(10) };

#[derive(clap::Args)]
pub struct MatchArgs {
    /// The rules, one to a line: an expression, or an id, a tab and an expression
    #[arg(long, value_name = "FILE")]
    rules: PathBuf,
    /// The documents, one to a line [default: standard input]
    documents: Option<PathBuf>,
    /// Read each document as an object with "text" and, optionally, "id"
    #[arg(long)]
    json: bool,
    /// Follow changes to the rules file
    #[arg(long)]
    watch: bool,
    /// What has to surround a keyword
    #[arg(long, default_value = "word")]
    #[arg(value_parser = PossibleValuesParser::new(["word", "whitespace"]).try_map(|name| name.parse::<Boundary>()))]
    boundary: Boundary,
    /// How rules are ruled out. The results are the same with each
    #[arg(long, default_value = "auto", value_parser = pruning_parser())]
    pruning: Pruning,
    /// Accept rules that are true of an empty document, such as NOT spam
    #[arg(long)]
    allow_empty: bool,
    /// The text that fills a batch [default: 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = basalt_engine::parse_size)]
    batch_size: Option<u64>,
    /// The longest that a document waits for its batch to fill, in milliseconds
    #[arg(long, value_name = "MS", default_value_t = DEFAULT_BATCHING.deadline.as_millis() as u32)]
    deadline: u32,
    /// At the end, print the speed, the pruning and the evaluations for each document
    #[arg(long)]
    stats: bool,
}

pub fn pruning_parser() -> impl TypedValueParser<Value = Pruning> {
    PossibleValuesParser::new(["none", "batch", "index", "auto"]).try_map(|name| name.parse::<Pruning>())
}

/// The rules in force.
struct Current(Mutex<Arc<Rules>>);

impl Current {
    fn get(&self) -> Arc<Rules> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set(&self, rules: Rules) {
        // The old rules are freed after the lock is.
        let _old =
            std::mem::replace(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner), Arc::new(rules));
    }
}

/// What became of a batch.
struct Answer {
    output: Vec<u8>,
    complaints: Vec<String>,
    statistics: Statistics,
}

pub fn run(args: &MatchArgs, devices: &Devices) -> Result<()> {
    let input: Box<dyn Read + Send> = match args.documents.as_deref().filter(|path| *path != Path::new("-")) {
        Some(path) => Box::new(File::open(path).map_err(cannot("read", path))?),
        None => Box::new(io::stdin()),
    };
    let settings = Settings { boundary: args.boundary, pruning: args.pruning, allow_empty: args.allow_empty };
    let version = Version::of(&args.rules);
    let rules = Rules::load(&args.rules, &RuleSet::new(settings))?;
    if rules.set.is_empty() {
        note!("{} has no rules", args.rules.display());
    }
    doctor::offer_nvrtc(devices.device);
    let database = Database::in_memory(devices.options())?;
    rules.set.prepare(database.device_for_rules(rules.set.len())?)?;
    database.notice().inspect(|notice| note!("{notice}"));
    let current = Arc::new(Current(Mutex::new(Arc::new(rules))));
    if args.watch {
        let (path, current, database) = (args.rules.clone(), current.clone(), database.clone());
        std::thread::spawn(move || follow(&path, version, &current, &database));
    }

    let batching = Batching {
        bytes: args.batch_size.map_or(DEFAULT_BATCHING.bytes, |bytes| bytes.max(1) as usize),
        deadline: Duration::from_millis(args.deadline.into()),
    };
    let prepare = |batch| {
        let (rules, database) = (current.get(), &database);
        move || answer(&batch, args.json, &rules, database)
    };
    let (start, mut total, mut bad_lines) = (Instant::now(), Statistics::default(), 0);
    pipeline::run(basalt_import::plain_text(input), batching, prepare, |answer| {
        answer.complaints.iter().for_each(|complaint| note!("{complaint}"));
        bad_lines += answer.complaints.len() as u64;
        if let (None, Some(error)) = (&total.fallback, &answer.statistics.fallback) {
            note!("matching on the CPU whenever the GPU fails: {error}");
        }
        total += &answer.statistics;
        let mut stdout = io::stdout().lock();
        stdout.write_all(&answer.output).and_then(|()| stdout.flush()).map_err(output_error)
    })?;
    if args.stats {
        report(&total, start.elapsed(), &current.get().set, &database)?;
    }
    match bad_lines {
        0 => Ok(()),
        _ => Err(format!("skipped {}", counted(bad_lines, "bad line")).into()),
    }
}

/// Compiles each new version of the rules beside the stream, and only then puts it in force.
fn follow(path: &Path, mut version: Version, current: &Current, database: &Database) {
    loop {
        version = version.next(path);
        let loaded = panics::catch(|| {
            let rules = Rules::load(path, &current.get().set)?;
            rules.set.prepare(database.device_for_rules(rules.set.len())?)?;
            Ok(rules)
        });
        match loaded {
            // It was written again meanwhile, so what was read may be a part of it.
            _ if Version::of(path) != version => {}
            Ok(rules) => {
                let count = counted(rules.set.len() as u64, "rule");
                current.set(rules);
                note!("reloaded {}: {count}", path.display());
            }
            Err(error) => note!("the old rules stay in force: {error}"),
        }
    }
}

fn answer(batch: &Batch, json: bool, rules: &Rules, database: &Database) -> Result<Answer> {
    let lines = batch.lines();
    let (mut documents, mut complaints, mut output) =
        (Vec::with_capacity(lines.len()), Vec::new(), Vec::new());
    for (line, number) in lines.into_iter().zip(batch.first_line..) {
        match Document::parse(line, number, json) {
            Ok(document) => documents.extend(document),
            Err(problem) => complaints.push(format!("line {number}: {problem}")),
        }
    }
    let matches = rules.set.matches(&documents, database.device_for_rules(rules.set.len())?)?;
    for (document, matched) in documents.iter().zip(matches.iter()).filter(|(_, matched)| !matched.is_empty())
    {
        output.extend_from_slice(br#"{"doc": "#);
        serde_json::to_writer(&mut output, &document.id)?;
        output.extend_from_slice(br#", "rules": ["#);
        for &rule in matched {
            output.extend_from_slice(rules.id(rule));
            output.extend_from_slice(b", ");
        }
        output.truncate(output.len() - 2);
        output.extend_from_slice(b"]}\n");
    }
    Ok(Answer { output, complaints, statistics: matches.statistics })
}

fn report(total: &Statistics, time: Duration, rules: &RuleSet, database: &Database) -> Result<()> {
    let (seconds, forecast) = (time.as_secs_f64(), rules.forecast());
    let documents = counted(total.documents, "document");
    note!(
        "{documents} in {seconds:.3} s, {:.0} a second; matches: {}",
        total.documents as f64 / seconds,
        total.matches
    );
    match total.documents_on_gpu {
        0 => note!("all on the CPU"),
        count => note!("{} on {}", counted(count, "document"), database.gpus()?.join(" and ")),
    }
    note!(
        "{} with pruning {}: {:.1} evaluations for each document, where the model expects {:.1}",
        counted(rules.len() as u64, "rule"),
        forecast.method,
        total.evaluations as f64 / total.documents.max(1) as f64,
        forecast.evaluations
    );
    Ok(())
}
