//! Tests on reference material that cannot be part of the project, such as the TPC's query text. They look for
//! it in `../shared`, and are skipped without it.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use basalt_engine::{Database, DeviceMode, Options};

use crate::sql_logic::lines;
use crate::support::{Sandbox, emulated_gpus, files_in, repository};

/// Between them: stars, subqueries, ROLLUP, windows, set operations, outer joins, ties and rounded quotients.
/// `BASALT_TEST_TPCDS=all` runs all 99 instead.
const SUBSET: &str = "q01,q03,q07,q12,q16,q18,q19,q32,q36,q38,q41,q44,q45,q65,q71,q73,q90,q93,q96";

pub fn shared(name: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(name);
    if !path.exists() {
        // The harness would swallow `eprintln!` from a test that passes.
        let _ = writeln!(std::io::stderr(), "skipped: there is no ../shared/{name}");
        return None;
    }
    Some(path)
}

#[test]
fn standard_queries_are_right_at_scale_1() {
    let Some(tpcds) = shared("tpcds") else { return };
    let sandbox = Sandbox::new();
    let mut unpack = Command::new("tar");
    unpack.arg("-xf").arg(tpcds.join("answers-sf1.tar.xz")).current_dir(sandbox.path("."));
    assert!(unpack.status().unwrap().success(), "tar cannot unpack the answers");
    sandbox.run(&["load", "db", "--tpcds", "1"]).succeeds();

    let queries = tpcds.join("queries");
    let mut bench = vec!["bench", "tpcds", "--database", "db", "--answers", "sf1", "--passes", "0"];
    bench.extend(["--queries", queries.to_str().unwrap(), "--report", "report.json"]);
    let mut count = 99;
    if std::env::var_os("BASALT_TEST_TPCDS").is_none_or(|choice| choice != "all") {
        bench.extend(["--only", SUBSET]);
        count = SUBSET.split(',').count();
    }

    sandbox.run(&[&bench[..], &["--device", "cpu"]].concat()).succeeds().says(&format!("{count} right."));
    sandbox.run_with_gpu(&bench).succeeds().says(&format!("{count} right."));
    let places = sandbox.reported_queries().into_iter().map(|query| query["ran_on"].to_string());
    let on_gpu = places.filter(|place| place.contains("GPU")).count();
    assert!(on_gpu * 2 > count, "only {on_gpu} of {count} queries used the GPU");
}

#[test]
fn operator_cases_are_right_on_the_gpu() {
    let Some(folder) = shared("sql/operators") else { return };
    for file in files_in(&folder, "sql") {
        let args = ["--device", "gpu", "--format", "csv", "-f", file.to_str().unwrap()];
        let run = Sandbox::new().run_with_gpu(&args);
        let expected = std::fs::read_to_string(file.with_extension("csv")).unwrap();
        assert_eq!(run.succeeds().stdout, expected.replace("\r\n", "\n"), "{}", file.display());
    }
}

/// A case's first line may say that it must fail, or that it may, with a word in the message.
#[test]
fn statement_cases_are_right_on_the_cpu_and_on_both() {
    let Some(folder) = shared("sql/statements") else { return };
    let mut failures = Vec::new();
    for file in files_in(&folder, "sql") {
        let script = std::fs::read_to_string(&file).unwrap();
        let first = script.lines().next().unwrap();
        let word = first.strip_prefix("-- error: ").or(first.strip_prefix("-- or error: "));
        // The answers quote a NULL that is alone on its line.
        let expected = (!first.starts_with("-- error: "))
            .then(|| std::fs::read_to_string(file.with_extension("csv")).unwrap().replace("\r\n", "\n"))
            .map(|csv| csv.replace("\n\"\"", "\n"));
        for device in ["cpu", "both"] {
            let args = ["--device", device, "--format", "csv", "-f", file.to_str().unwrap()];
            let run = Sandbox::new().run_with_gpu(&args);
            // The lines after the message quote the script.
            let message = run.stderr.lines().find(|line| line.starts_with("error")).unwrap_or_default();
            let is_right = match run.status {
                Some(0) => expected.as_ref() == Some(&run.stdout),
                status => status == Some(1) && word.is_some_and(|word| message.to_lowercase().contains(word)),
            };
            if !is_right {
                failures.push(format!("{} on {device}:\n{}{}", file.display(), run.stdout, run.stderr));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn sqlites_first_suite_passes_on_the_cpu() {
    run_sqlites_first_suite(DeviceMode::Cpu);
}

#[test]
fn sqlites_first_suite_passes_on_both() {
    run_sqlites_first_suite(DeviceMode::Both);
}

fn run_sqlites_first_suite(device: DeviceMode) {
    let Some(suites) = shared("suites") else { return };
    let mut unpack = Command::new("tar");
    unpack.arg("-xOf").arg(suites.join("suites.tar.xz")).arg("sqlite/select1.test");
    let suite = String::from_utf8(unpack.output().unwrap().stdout).unwrap();
    let records: Vec<_> = suite.split("\n\n").filter_map(|record| record.split_once('\n')).collect();
    assert!(records.len() > 1000, "tar cannot unpack the suite");

    let options = Options::default().device(device).emulated_gpus(emulated_gpus());
    let mut session = Database::in_memory(options).unwrap().session();
    let mut queries = 0;
    for (_, record) in records {
        let Some((query, expected)) = record.split_once("\n----") else {
            session.execute(record).unwrap();
            continue;
        };
        let mut run = |sql: &str| {
            lines(&session.execute(sql).unwrap().rows.unwrap().batches).join("\n").replace('\t', "\n")
        };
        let mut found = run(query);
        if expected.contains("hashing") {
            let hash = run(&format!("SELECT md5('{found}\n')"));
            found = format!("{} values hashing to {hash}", found.lines().count());
        }
        assert_eq!(found, expected.trim(), "{query}");
        queries += 1;
    }
    assert_eq!(queries, 1000);
}
