//! `--device`, `--gpu-memory` and `basalt doctor`, with and without a GPU.

use crate::support::Sandbox;

/// Large enough for `auto` to want a GPU.
const CREATE: &str =
    "CREATE TABLE t AS SELECT i, i * 7919 % 200003 AS k FROM generate_series(1, 200000) AS s(i)";
const GROUPS: &str = "SELECT count(*) AS n FROM (SELECT k FROM t GROUP BY k) AS g";
const GROUPS_CSV: &str = "n\n200000\n";

fn with_table() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.query(CREATE);
    sandbox
}

#[test]
fn without_a_gpu_auto_uses_the_cpu_and_says_so_once() {
    let run = with_table().run(&["db", "--format", "csv", "-c", GROUPS, "-c", GROUPS]);
    assert_eq!(run.succeeds().prints(&GROUPS_CSV.repeat(2)).stderr.matches("note:").count(), 1);
}

#[test]
fn without_a_gpu_strict_mode_fails() {
    with_table().run(&["db", "--device", "gpu", "-c", GROUPS]).fails().prints("");
}

#[test]
fn the_device_can_change_between_statements() {
    let script = format!(".timer on\n{GROUPS};\nSET basalt.device = 'cpu';\n{GROUPS};");
    let run = with_table().run_with_gpu(&["db", "--device", "gpu", "--format", "csv", "-c", &script]);
    let run = run.succeeds().prints(&GROUPS_CSV.repeat(2));
    let times: Vec<&str> = run.stderr.lines().filter(|line| line.starts_with("Time:")).collect();
    assert!(times[0].contains("on GPU") && times[2].ends_with("on CPU"), "{times:?}");
}

#[test]
fn a_query_that_does_not_fit_runs_on_the_cpu_unless_strict() {
    let sandbox = with_table();
    let cramped = ["db", "--gpu-memory", "8KB", "--format", "csv", "-c", ".timer on", "-c", GROUPS];
    sandbox.run_with_gpu(&cramped).succeeds().prints(GROUPS_CSV).says("CPU");
    sandbox.run_with_gpu(&[&cramped[..], &["--device", "gpu"]].concat()).fails().says("memory");
}

#[test]
fn a_whole_sorted_result_has_every_row_once() {
    let sql = "SELECT i FROM t WHERE i <= 50000 ORDER BY k % 100 DESC, k";
    let run = with_table().run_with_gpu(&["db", "--device", "gpu", "--format", "csv", "-c", sql]).succeeds();
    let mut expected: Vec<u64> = (1..=50_000).collect();
    expected.sort_by_key(|i| i * 7919 % 200_003);
    expected.sort_by_key(|i| std::cmp::Reverse(i * 7919 % 200_003 % 100));
    assert!(run.stdout.lines().skip(1).map(|line| line.parse::<u64>().unwrap()).eq(expected));
}

#[test]
fn doctor_tests_the_gpu() {
    let report = Sandbox::new().run_with_gpu(&["doctor", "--device", "gpu"]).succeeds().stdout;
    assert!(report.contains("passed on") && !report.contains("on the CPU"), "{report}");
}

#[test]
fn doctor_says_what_is_missing() {
    let sandbox = Sandbox::new();
    let report = sandbox.run(&["doctor"]).succeeds().stdout;
    assert!(report.contains("missing") && report.ends_with("Queries will run on the CPU.\n"), "{report}");
    sandbox.run(&["--device", "gpu", "doctor"]).fails().says("cannot run on a GPU");
}
