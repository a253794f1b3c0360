//! Runs one file. The `sqllogictest` crate parses it; its own runner is not used, because the device changes
//! between records, and because one run should show every failure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use basalt_engine::cluster::Workers;
use basalt_engine::{Database, DeviceMode, Options, Outcome, Session};
use sqllogictest::{
    Condition, DefaultColumnType, ExpectedError, QueryExpect, Record, SortMode, StatementExpect,
};

use super::values;
use crate::support::{Sandbox, emulated_gpus};

/// Lets operators run on the CPU. In the opening comment it covers the file, and elsewhere one record.
const NOT_STRICT: &str = " not strict: ";
/// In the opening comment: the GPU runs the file once more, after this statement.
const ALSO_WITH: &str = " also with: ";
/// The most lines of a result that a failure shows.
const SHOWN_LINES: usize = 20;

type Records = [Record<DefaultColumnType>];
type Verdict = Result<(), String>;

/// Returns a description of each record that failed.
pub fn run_file(path: &Path, device: DeviceMode, workers: Option<&Workers>) -> Vec<String> {
    let records = sqllogictest::parse_file(path).unwrap();
    let Some((Record::Comment(opening), records)) = records.split_first() else {
        panic!("{} should open with a comment that says what it tests", path.display());
    };
    let mut settings = vec![None];
    if device == DeviceMode::Gpu {
        settings.extend(opening.iter().filter_map(|line| line.strip_prefix(ALSO_WITH)).map(Some));
    }
    let device = relaxed(device, opening);
    settings.into_iter().flat_map(|setting| run_records(records, device, setting, workers)).collect()
}

/// `auto` would keep these small tables on the CPU, whereas `both` still uses the GPU where it can.
fn relaxed(device: DeviceMode, comment: &[String]) -> DeviceMode {
    let is_exempt = comment.iter().any(|line| line.starts_with(NOT_STRICT));
    if device == DeviceMode::Gpu && is_exempt { DeviceMode::Both } else { device }
}

fn run_records(
    records: &Records,
    file_device: DeviceMode,
    setting: Option<&str>,
    workers: Option<&Workers>,
) -> Vec<String> {
    let gpus = if file_device == DeviceMode::Cpu { 0 } else { emulated_gpus() };
    let (options, sandbox) = (Options::default().emulated_gpus(gpus), Sandbox::new());
    let database = match workers {
        Some(workers) => Database::open(&sandbox.path("db"), options.workers(workers.clone())),
        None => Database::in_memory(options),
    };
    let mut session = database.unwrap().session();
    if let Some(setting) = setting {
        session.execute(setting).unwrap();
    }

    let mut failures = Vec::new();
    let mut next_device = file_device;
    for record in records {
        let (place, sql, conditions) = match record {
            Record::Statement { loc, sql, conditions, .. } | Record::Query { loc, sql, conditions, .. } => {
                (loc, sql, conditions)
            }
            Record::Comment(lines) => {
                next_device = relaxed(next_device, lines);
                continue;
            }
            Record::Newline | Record::Condition(_) => continue,
            other => panic!("the runner does not support {other:?}"),
        };
        let is_for_duckdb =
            |condition: &Condition| matches!(condition, Condition::SkipIf { label } if label == "duckdb");
        assert!(conditions.iter().all(is_for_duckdb), "{place}: the only condition is `skipif duckdb`");

        let device = std::mem::replace(&mut next_device, file_device);
        if workers.is_some() && sql.starts_with("EXPLAIN") {
            continue;
        }
        let device = if sql.contains("generate_series") { DeviceMode::Cpu } else { device };
        if let Err(problem) = check(record, execute(&mut session, device, sql)) {
            let setting = setting.map(|setting| format!(" after {setting}")).unwrap_or_default();
            failures.push(format!("{place} on {device}{setting}:\n{sql}\n{problem}"));
            if matches!(record, Record::Statement { expected: StatementExpect::Ok, .. }) {
                break; // What follows would only fail for want of this.
            }
        }
    }
    failures
}

/// The outer error is a panic, which no record may expect.
fn execute(session: &mut Session, device: DeviceMode, sql: &str) -> Result<Result<Outcome, String>, ()> {
    session.execute(&format!("SET basalt.device = '{device}'")).unwrap();
    catch_unwind(AssertUnwindSafe(|| session.execute(sql).map_err(|error| error.to_string()))).map_err(drop)
}

fn check(record: &Record<DefaultColumnType>, result: Result<Result<Outcome, String>, ()>) -> Verdict {
    let result = result.map_err(|()| "panicked")?;
    match record {
        Record::Statement { expected: StatementExpect::Error(expected), .. }
        | Record::Query { expected: QueryExpect::Error(expected), .. } => check_error(expected, result),
        Record::Statement { expected: StatementExpect::Count(expected), .. } => match result?.changed {
            Some(count) if count == *expected => Ok(()),
            count => Err(format!("changed {count:?} rows instead of {expected}")),
        },
        Record::Query { expected: QueryExpect::Results { types, sort_mode, results, .. }, .. } => {
            let rows = result?.rows.ok_or("gave no result")?;
            if rows.schema.fields().len() != types.len() {
                return Err(format!(
                    "gave {} columns instead of {}",
                    rows.schema.fields().len(),
                    types.len()
                ));
            }
            let mut lines = values::lines(&rows.batches);
            if *sort_mode == Some(SortMode::RowSort) {
                lines.sort();
            }
            check_lines(results, &lines)
        }
        _ => result.map(drop),
    }
}

fn check_error(expected: &ExpectedError, result: Result<Outcome, String>) -> Verdict {
    match result {
        Err(message) if expected.is_match(&message, None) => Ok(()),
        Err(message) => Err(format!("expected an error that matches {expected}, but got: {message}")),
        Ok(_) => Err(format!("expected an error that matches {expected}, but it succeeded")),
    }
}

fn check_lines(expected: &[String], actual: &[String]) -> Verdict {
    let shown = |lines: &[String]| {
        format!("{} rows:\n{}", lines.len(), lines[..lines.len().min(SHOWN_LINES)].join("\n"))
    };
    if expected == actual {
        Ok(())
    } else {
        Err(format!("expected {}\nbut got {}", shown(expected), shown(actual)))
    }
}
