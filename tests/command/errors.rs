//! Errors name their place, and set the exit status.

use crate::support::Sandbox;

#[test]
fn the_first_error_ends_the_run_and_keeps_what_came_before() {
    let sandbox = Sandbox::new();
    let script = "CREATE TABLE t (v INTEGER); SELECT 1 AS a; SELECT nonesuch; INSERT INTO t VALUES (1);";
    sandbox.pipe(&["db", "--format", "csv"], script).fails().says("nonesuch").prints("a\n1\n");
    assert_eq!(sandbox.query("SELECT count(*) AS n FROM t"), "n\n0\n");
}

#[test]
fn a_caret_shows_the_place_in_the_script() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "report.sql",
        ".timer off\nCREATE TABLE t (v INTEGER);\n\n-- Why\nSELECT v,\n  nonesuch FROM t;\n",
    );
    sandbox.run(&["-f", "report.sql"]).fails().says(" --> report.sql:6:3\n6 |   nonesuch FROM t;\n  |   ^\n");
}

#[test]
fn the_caret_allows_for_earlier_statements_and_wide_characters() {
    let run = Sandbox::new().run(&["-c", "SELECT '東'; SELECT 'é' AS a FROM )"]);
    run.fails()
        .says("line 1, column 34\n1 | SELECT '東'; SELECT 'é' AS a FROM )\n")
        .says(&format!("  | {:34}^\n", ""));
}

#[test]
fn an_error_with_no_place_names_its_statement() {
    let script = "CREATE TABLE t AS SELECT 0 AS v;\n\nSELECT 1 / v\nFROM t;\n";
    Sandbox::new().pipe(&[], script).fails().says("zero").says("--> stdin:3");
}

#[test]
fn an_unclosed_quote_is_an_error() {
    Sandbox::new().pipe(&[], "SELECT 'never closed;\n").fails().says("stdin:1").prints("");
}

#[test]
fn a_missing_file_stops_the_run_before_it_starts() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["db", "-c", "CREATE TABLE t (v INTEGER)", "-f", "gone.sql"])
        .fails()
        .says("cannot read gone.sql");
    assert!(!sandbox.path("db").exists());
}

#[test]
fn a_script_that_is_not_utf8_names_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("latin.sql", b"SELECT 1;\nSELECT 'caf\xe9';\n");
    sandbox.run(&["-f", "latin.sql"]).fails().says("line 2 of latin.sql").says("UTF-8");
}

#[test]
fn a_folder_of_other_files_is_not_taken_over() {
    let sandbox = Sandbox::new();
    sandbox.write("photos/cat.txt", "meow");
    sandbox.run(&["photos", "-c", "SELECT 1"]).fails().says("photos is not a Basalt database");
    assert_eq!(sandbox.path("photos").read_dir().unwrap().count(), 1);
}

#[test]
fn sql_or_a_script_in_place_of_a_database_makes_no_folder() {
    let sandbox = Sandbox::new();
    sandbox.run(&["select 1"]).fails().says("put -c before it");
    sandbox.run(&["FROM 'sales.csv'"]).fails().says("put -c before it");
    sandbox.run(&["report.sql"]).fails().says("put -f before it");
    assert_eq!(sandbox.path(".").read_dir().unwrap().count(), 0);
    sandbox.run(&["selected sales"]).succeeds();
    sandbox.write("sales.csv", "a\n1\n");
    sandbox.run(&["sales.csv"]).fails().says("SELECT * FROM 'sales.csv'");
}

#[test]
fn a_wrong_command_line_has_status_2() {
    let sandbox = Sandbox::new();
    sandbox.run(&["--device", "tpu"]).exits_with(2).says("auto, cpu, gpu, both");
    sandbox.run(&["--gpu-memory", "lots"]).exits_with(2).says("--gpu-memory");
    sandbox.run(&["--format", "csv", "doctor"]).exits_with(2).says("for the shell");
    sandbox.run(&["load", "db"]).exits_with(2).says("PATH");
    sandbox.run(&["load", "db", "t.csv", "--append", "--replace"]).exits_with(2).says("--replace");
    sandbox.run(&["bench", "tpcds", "--scale", "1", "--database", "db"]).exits_with(2).says("--database");
}
