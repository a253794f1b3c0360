//! Tests on reference material that cannot be part of the project, such as the TPC's query text. They look for
//! it in `../shared`, and are skipped without it.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Sandbox, files_in, repository};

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
