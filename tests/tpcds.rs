//! The built-in workload at a small scale: the GPU against the CPU.

use crate::support::{Sandbox, files_in, repository};

const SCALE: &str = "0.01";
const BENCH: &[&str] =
    &["bench", "tpcds", "--database", "db", "--answers", "answers", "--report", "report.json"];

#[test]
fn the_workload_gives_the_same_answers_on_every_device() {
    let sandbox = Sandbox::new();
    sandbox.run(&["load", "db", "--tpcds", SCALE]).succeeds().says("store_sales: 120,527 rows");

    let files = files_in(&repository().join("data/tpcds"), "sql");
    let mut small = Vec::new();
    for file in &files {
        let name = file.file_stem().unwrap().to_str().unwrap();
        let run = sandbox.run(&["db", "--device", "cpu", "--format", "csv", "-f", file.to_str().unwrap()]);
        let answer = run.succeeds().stdout;
        assert!(answer.lines().count() > 1, "{name} has no rows, and so would prove nothing");
        sandbox.write(&format!("answers/{name}.csv"), answer);
        if std::fs::read_to_string(file).unwrap().contains("-- Small:") {
            small.push(name);
        }
    }

    sandbox.run_with_gpu(&[BENCH, &["--device", "gpu", "--passes", "1"]].concat()).succeeds();
    let queries = sandbox.reported_queries();
    assert_eq!(queries.len(), files.len(), "the binary embeds every query of the folder");
    for query in queries {
        assert_eq!(query["status"], "right", "{query}");
        assert!(!query["ran_on"].as_str().unwrap().contains("CPU"), "{query}");
    }

    sandbox.run_with_gpu(&[BENCH, &["--device", "auto", "--passes", "0"]].concat()).succeeds();
    assert_eq!(small.len(), 7);
    for query in sandbox.reported_queries() {
        assert_eq!(query["status"], "right", "{query}");
        if small.contains(&query["name"].as_str().unwrap()) {
            assert_eq!(query["ran_on"], "CPU", "{query}");
        }
    }
}
