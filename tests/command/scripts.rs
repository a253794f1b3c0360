//! SQL from arguments, files and pipes, and the shell's dot commands.

use std::io::{BufRead, BufReader, Write};

use crate::support::Sandbox;

#[test]
fn arguments_and_files_run_in_the_order_given() {
    let sandbox = Sandbox::new();
    sandbox.write("fill.sql", "\u{feff}INSERT INTO t VALUES (1);\r\nINSERT INTO t\r\nVALUES (2)");
    let sum = "-- A comment is not an option.\nSELECT sum(v) AS total FROM t";
    let run =
        sandbox.run(&["--format", "csv", "-c", "CREATE TABLE t (v INTEGER)", "-f", "fill.sql", "-c", sum]);
    run.succeeds().prints("total\n3\n");
}

#[test]
fn only_a_semicolon_outside_quotes_and_comments_ends_a_statement() {
    let script = "SELECT 'a;\n.b' AS \"x;\"; ; SELECT 2 AS y -- not here;\n;\n\
        /* nor;\n.here\n*/ SELECT 3 AS z;\n-- end";
    Sandbox::new().pipe(&["--format", "csv"], script).succeeds().prints("x;\n\"a;\n.b\"\ny\n2\nz\n3\n");
}

#[test]
fn a_piped_statement_is_answered_before_the_next_is_written() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command(&["--format", "csv"]).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    for number in 1..=2 {
        writeln!(input, "SELECT {number} AS n;").unwrap();
        assert_eq!(output.by_ref().take(2).collect::<Vec<_>>(), ["n".to_owned(), number.to_string()]);
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let sandbox = Sandbox::new();
    let query = "SELECT * FROM generate_series(1, 1000000)";
    for sql in
        [query, &format!("COPY ({query}) TO STDOUT"), &format!("COPY ({query}) TO STDOUT (FORMAT json)")]
    {
        let args = ["--device", "cpu", "--format", "csv", "-c", sql, "-c", "nonsense"];
        let mut child = sandbox.command(&args).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(141), ""));
    }
}

#[test]
fn a_script_may_be_utf_16_or_have_carriage_returns() {
    let sandbox = Sandbox::new();
    let script = "-- One.\rSELECT 'é\r' AS a;\r-- Two.\rSELECT 2 AS b;\r";
    sandbox.write("old.sql", script);
    sandbox.write(
        "wide.sql",
        Vec::from_iter(format!("\u{feff}{script}").encode_utf16().flat_map(u16::to_le_bytes)),
    );
    for name in ["old.sql", "wide.sql"] {
        sandbox.run(&["--format", "csv", "-f", name]).succeeds().prints("a\n\"é\r\"\nb\n2\n");
    }
}

#[test]
fn open_changes_the_database_unless_that_would_lose_work() {
    let sandbox = Sandbox::new();
    let script = ".open db\nCREATE TABLE kept (v INT);\n.open\nCREATE TABLE passing (v INT);\n.tables\n.open db\n.tables";
    sandbox.pipe(&[], script).succeeds().prints("passing\nkept\n");
    sandbox.pipe(&["db"], "BEGIN;\n.open other").fails().says("first COMMIT or ROLLBACK");
    sandbox.run(&["-c", ".open --readonly db"]).fails().says("no options");
    assert_eq!(sandbox.path(".").read_dir().unwrap().count(), 1);
}

#[test]
fn a_database_keeps_its_changes_between_runs() {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE TABLE t (v INTEGER, s VARCHAR); INSERT INTO t VALUES (1, 'one'), (NULL, '')");
    sandbox.query("CREATE TABLE gone AS SELECT * FROM t; INSERT INTO t VALUES (-70000, NULL)");
    sandbox.query("DROP TABLE gone");
    assert_eq!(sandbox.query("SELECT * FROM t ORDER BY v"), "v,s\n-70000,\n1,one\n,\"\"\n");
    assert_eq!(sandbox.query(".tables"), "t\n");
}

#[test]
fn without_a_database_nothing_is_written() {
    let sandbox = Sandbox::new();
    sandbox.run(&["-c", "CREATE TABLE t AS SELECT 1 AS v"]).succeeds().prints("");
    assert_eq!(sandbox.path(".").read_dir().unwrap().count(), 0);
}

#[test]
fn schema_prints_statements_that_make_the_same_tables() {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE TABLE t (id INTEGER NOT NULL, \"unit price\" DECIMAL(7, 2), s VARCHAR(3), d DATE)");
    sandbox.query("CREATE TABLE other (f DOUBLE)");
    let one = sandbox.query(".schema T");
    assert!(
        one.starts_with("CREATE TABLE t (\n    id INTEGER NOT NULL,\n    \"unit price\" DECIMAL(7,"),
        "{one}"
    );
    assert!(one.contains("s VARCHAR(3),"), "{one}");
    let all = sandbox.query(".schema");
    sandbox.pipe(&[], &format!("{all}.schema\n")).succeeds().prints(&all);
    sandbox.run(&["db", "-c", ".schema nowhere"]).fails().says("\"nowhere\" does not exist");
}

#[test]
fn the_timer_reports_on_standard_error() {
    let script = ".timer on\nSELECT 1 AS a;\n.timer off\nSELECT 2 AS b;\n";
    let run = Sandbox::new().pipe(&["--device", "cpu", "--format", "csv"], script).succeeds().says("on CPU");
    assert_eq!(run.prints("a\n1\nb\n2\n").stderr.matches("Time:").count(), 1);
}

#[test]
fn quit_ends_the_run() {
    Sandbox::new()
        .run(&["--format", "csv", "-c", "SELECT 1 AS a;\n.quit\nnonsense", "-c", "more"])
        .succeeds()
        .prints("a\n1\n");
}

#[test]
fn the_habits_of_other_shells_work() {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE TABLE t (id INTEGER NOT NULL, s VARCHAR(3))");
    assert_eq!(sandbox.query("SHOW TABLES"), "name\nt\n");
    assert_eq!(sandbox.query("DESCRIBE t"), "name,type,nullable\nid,INTEGER,false\ns,VARCHAR(3),true\n");
    for leave in ["exit", "QUIT;", r"\q"] {
        assert_eq!(sandbox.query(&format!("\\dt\n{leave}\nnonsense")), "t\n");
    }
    assert_eq!(sandbox.query(".headers on\n.mode box\n.mode"), "table\n");
    sandbox.run(&["-c", ".import a.csv a"]).fails().says("COPY name FROM");
    sandbox.run(&["-c", r"\x"]).fails().says(r"unknown command \x: .help");
}

#[test]
fn an_unknown_command_points_to_help() {
    let sandbox = Sandbox::new();
    sandbox.run(&["-c", ".table"]).fails().says("unknown command .table: .help");
    assert!(sandbox.run(&["-c", ".help"]).succeeds().stdout.contains(".schema [TABLE]"));
}
