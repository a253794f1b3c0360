//! What the shell does without a terminal. `tests/terminal` has the rest.

use std::fs;
use std::io::{BufRead, BufReader};

use crate::support::Sandbox;

fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.query(
        "CREATE TABLE sales (item VARCHAR, units INTEGER); \
         INSERT INTO sales VALUES ('tea', 1), ('tea', 3), ('rye', 5), (NULL, NULL)",
    );
    sandbox
}

#[test]
fn a_slip_of_the_finger_gets_the_word_that_was_meant() {
    let sandbox = shop();
    for (sql, meant) in [
        ("SELECT * FROM slaes", "sales"),
        ("INSERT INTO sale VALUES ('a', 1)", "sales"),
        ("DESCRIBE saless", "sales"),
        ("WITH totals AS (SELECT 1) SELECT * FROM totls", "totals"),
        ("SELECT unit FROM sales", "units"),
        ("SELECT s.itme FROM sales s", "s.item"),
        ("SELECT item FROM sales GROUP BY item ORDER BY sum(untis)", "units"),
        ("SELECT uper(item) FROM sales", "upper"),
        ("SELCT 1", "SELECT"),
        ("SELECT item FORM sales", "FROM"),
        ("SELECT * FROM sales WHER units > 1", "WHERE"),
        ("SELECT * FROM sales ODRER BY 1", "ORDER"),
        (".shema", ".schema"),
        (".schema slaes", "sales"),
    ] {
        sandbox.run(&["db", "-c", sql]).fails().says(&format!("did you mean {meant}?"));
    }
    for sql in ["SELECT * FROM weather", "SELECT colour FROM sales", "SELECT 1 +"] {
        assert!(!sandbox.run(&["db", "-c", sql]).fails().stderr.contains("did you mean"), "{sql}");
    }
}

#[test]
fn describe_and_summarize_take_a_table_or_a_query() {
    let sandbox = shop();
    assert_eq!(
        sandbox.query("DESCRIBE SELECT units > 1 AS many FROM sales"),
        "name,type,nullable\nmany,BOOLEAN,true\n"
    );
    let header = "name,type,count,nulls,distinct,min,max,avg,stddev,q25,q50,q75\n";
    let (item, units) =
        ("item,VARCHAR,3,1,2,rye,tea,,,,,\n", "units,INTEGER,3,1,3,1,5,3.0,2.0,2.0,3.0,4.0\n");
    assert_eq!(sandbox.query("SUMMARIZE sales"), [header, item, units].concat());
    assert_eq!(sandbox.query("summarize SELECT item, item FROM sales"), [header, item, item].concat());
    assert_eq!(sandbox.query("SUMMARIZE TABLE sales"), [header, item, units].concat());
    let wide = sandbox.query(&format!("SUMMARIZE SELECT {}item FROM sales", "units, ".repeat(210)));
    assert_eq!(wide, [header, &units.repeat(210), item].concat());
    sandbox.query("COPY sales TO 'sales.parquet'");
    assert_eq!(sandbox.query("SUMMARIZE 'sales.parquet'"), [header, item, units].concat());
    assert_eq!(sandbox.query("DESCRIBE 'sales.parquet'"), sandbox.query("DESCRIBE sales"));
    let none = "units,INTEGER,0,0,0,,,,,,,\n";
    assert_eq!(sandbox.query("SUMMARIZE (SELECT units FROM sales WHERE FALSE)"), [header, none].concat());
    let on_gpu = sandbox.run_with_gpu(&["db", "--device", "gpu", "--format", "csv", "-c", "SUMMARIZE sales"]);
    on_gpu.succeeds().prints(&[header, item, units].concat());
}

#[test]
fn results_go_where_output_says_in_the_format_that_mode_says() {
    let sandbox = shop();
    sandbox
        .write("my report.sql", ".mode csv\n.output out.csv\nSELECT sum(units) AS n FROM sales;\n.output\n");
    let script = ".read 'my report.sql'\n.mode\n.mode line\nSELECT 1 AS a, NULL AS bcd;\n";
    sandbox.pipe(&["db"], script).succeeds().prints("csv\n  a = 1\nbcd = NULL\n\n");
    assert_eq!(fs::read_to_string(sandbox.path("out.csv")).unwrap(), "n\n9\n");
}

#[test]
fn a_command_that_cannot_work_says_why() {
    let sandbox = Sandbox::new();
    sandbox.write("loop.sql", ".read loop.sql\n");
    sandbox.write("bad.sql", "\nSELECT nonesuch;\n");
    for (command, cause) in [
        (".read loop.sql", "nests more than 32 deep"),
        (".read bad.sql", "bad.sql:2:8"),
        (".read gone.sql", "cannot read gone.sql"),
        (".output gone/out.csv", "cannot write gone/out.csv"),
        (".output /dev/full\nSELECT 1", "cannot write /dev/full"),
        (".mode xml", "one of table, csv, json, markdown, line"),
        (".maxrows 0", "above 0"),
    ] {
        sandbox.run(&["-c", command]).fails().says(cause);
    }
}

#[test]
fn commands_see_the_open_transaction_and_quote_what_needs_it() {
    let table = "CREATE TABLE \"order\" (\n    \"check\" INTEGER,\n    day DATE\n);\n";
    Sandbox::new()
        .pipe(&[], &format!("BEGIN;\n{table}.tables\n.schema\nROLLBACK;\n.tables"))
        .succeeds()
        .prints(&format!("order\n{table}"));
}

#[test]
fn a_column_called_plan_is_like_any_other() {
    Sandbox::new().run(&["-c", "SELECT 'a' AS plan"]).succeeds().prints(" plan\n------\n a\n");
}

#[test]
fn every_format_streams_an_endless_result_until_its_reader_leaves() {
    let sandbox = Sandbox::new();
    for format in ["table", "csv", "json", "markdown", "line"] {
        let sql = "SELECT value FROM generate_series(1, 1000000000000) AS s(value)";
        let mut child = sandbox.command(&["--format", format, "-c", sql]).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let number = |line: String| line.replace(|one: char| !one.is_ascii_digit(), "").parse::<u32>().ok();
        assert!(lines.map(Result::unwrap).filter_map(number).take(300_000).eq(1..=300_000), "{format}");
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr.len()), (Some(141), 0), "{format}");
    }
}

#[test]
fn the_driver_is_not_looked_for_until_a_query_needs_it() {
    let sandbox = shop();
    let seeks_driver = |device| {
        let mut command =
            sandbox.command(&["db", "--device", device, "-c", "SELECT 1; SELECT sum(units) FROM sales"]);
        String::from_utf8_lossy(&command.env("LD_DEBUG", "libs").output().unwrap().stderr).contains("libcuda")
    };
    assert!(!seeks_driver("auto") && seeks_driver("both"));
}
