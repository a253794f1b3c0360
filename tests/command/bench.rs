//! `basalt bench tpcds`: its report, and what it does with bad input.

use crate::support::Sandbox;

const BENCH: &[&str] =
    &["bench", "tpcds", "--database", "db", "--queries", "queries", "--report", "report.json"];

fn with_queries() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE TABLE t AS SELECT 1 AS v");
    sandbox.write("queries/a.sql", "-- Fails.\nSELECT nonesuch FROM t;\n");
    sandbox.write("queries/b.sql", "SELECT v FROM t");
    sandbox.write("queries/c.sql", "SELECT v + 1 FROM t;");
    sandbox
}

#[test]
fn it_generates_data_and_says_which_device_and_why() {
    let run = Sandbox::new().run(&["bench", "tpcds", "--scale", "0.001", "--only", "q15,q17"]);
    let run = run.succeeds().says("Running on the CPU: ").says("2 unchecked").says("Derived from TPC-DS");
    let names: Vec<_> = run.stdout.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["query", "q15", "q17", "total"]);
}

#[test]
fn the_operator_benchmarks_check_their_own_results() {
    for (operator, case) in
        [("aggregate", "a group for each row"), ("join", "copies of one key"), ("sort", "")]
    {
        let report = Sandbox::new().run_with_gpu(&["bench", operator, "--rows", "600"]).succeeds().stdout;
        assert!(report.contains("results checked") && report.contains(case), "{report}");
    }
}

#[test]
fn the_limits_count_the_bytes_that_a_scan_must_read() {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE TABLE t AS SELECT i % 10 AS digit, i FROM generate_series(1, 1000) AS s(i)");
    sandbox.write("queries/a.sql", "SELECT sum(i) FROM t WHERE digit = 3");
    let arguments = [BENCH, &["--limits"]].concat();
    sandbox.run(&arguments).fails().says("--limits measures a GPU");
    let printed = sandbox.run_with_gpu(&[&arguments[..], &["--device", "gpu"]].concat()).succeeds().stdout;
    assert!(printed.contains("x floor"), "{printed}");

    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("report.json")).unwrap()).unwrap();
    let split = &report["limits"]["queries"][0];
    // One byte for each of the thousand digits, and two for each of the hundred numbers that pass.
    assert_eq!(split["least_bytes"], 1200);
    assert!(split["launches"].as_u64() > Some(1) && split["kernel_seconds"].as_f64() > Some(0.0));
}

#[test]
fn it_goes_on_after_a_failure_and_ends_with_status_1() {
    let sandbox = with_queries();
    for name in ["a", "b", "c"] {
        sandbox.write(&format!("answers/{name}.csv"), "v\n2\n");
    }
    let run = sandbox.run(&[BENCH, &["--answers", "answers"]].concat()).fails();
    run.says("queries/a.sql:2:8").says("row 1 is (1) instead of (2)").says("wrong or failed: a,b");

    let queries = sandbox.reported_queries();
    assert_eq!(
        queries.iter().map(|query| &query["status"]).collect::<Vec<_>>(),
        ["failed", "wrong", "right"]
    );
    assert!(
        queries[0]["error"].as_str().unwrap().contains("nonesuch") && queries[0]["warm_seconds"].is_null()
    );
    assert!(
        ["cold_seconds", "warm_seconds", "planning_seconds"].iter().all(|time| queries[2][time].is_f64())
    );
    assert_eq!((queries[2]["rows"].as_u64(), queries[2]["ran_on"].as_str()), (Some(1), Some("CPU")));
}

#[test]
fn with_no_warm_pass_there_is_only_a_cold_time() {
    let sandbox = with_queries();
    sandbox.run(&[BENCH, &["--only", "b", "--passes", "0"]].concat()).succeeds();
    let [query] = &sandbox.reported_queries()[..] else { panic!("--only b should run one query") };
    assert!(query["cold_seconds"].is_f64() && query["warm_seconds"].is_null(), "{query}");
}

#[test]
fn bad_input_is_refused_before_any_query_runs() {
    let sandbox = with_queries();
    sandbox.run(&[BENCH, &["--only", "b,z"]].concat()).fails().says("\"z\"").prints("");
    sandbox.run(&[BENCH, &["--answers", "nowhere"]].concat()).fails().says("nowhere/a.csv").prints("");
    sandbox.run(&[BENCH, &["--device", "gpu"]].concat()).fails().prints("");
    assert!(!sandbox.path("report.json").exists());
    sandbox.run(&["bench", "tpcds", "--queries", "db"]).fails().says("db has no .sql files");
    sandbox.run(&["bench", "tpcds", "--database", "typo"]).fails().says("no database at typo");
    assert!(!sandbox.path("typo").exists());
    sandbox.write("queries/d.sql", "SELECT 1; SELECT 2");
    sandbox.run(BENCH).fails().says("d.sql holds 2 statements").prints("");
}
