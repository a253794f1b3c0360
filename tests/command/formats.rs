//! `--format`, on values that each format must treat with care.

use crate::support::Sandbox;

const AWKWARD: &str = "SELECT * FROM (VALUES (1, 'a,\"b\"', 1.50), (20, '東京|\n', NULL), (NULL, '', -0.25)) \
    AS t(n, s, d) ORDER BY n";
const EMPTY: &str = "SELECT 1 AS n, 'x' AS s WHERE FALSE";

fn printed(format: &str, sql: &str) -> String {
    Sandbox::new().run(&["--format", format, "-c", sql]).succeeds().stdout
}

#[test]
fn a_table_aligns_by_display_width() {
    let lines = [
        "    n | s       |     d",
        "------+---------+-------",
        "    1 | a,\"b\"   |  1.50",
        "   20 | 東京|\\n |  NULL",
        " NULL |         | -0.25",
    ];
    assert_eq!(printed("table", AWKWARD), lines.join("\n") + "\n");
    assert_eq!(printed("table", EMPTY), " n | s\n---+---\n");
}

#[test]
fn markdown_escapes_its_markup() {
    let lines = [
        "|    n | s          |     d |",
        "| ---: | ---------- | ----: |",
        "|    1 | a,\"b\"      |  1.50 |",
        "|   20 | 東京\\|<br> |  NULL |",
        "| NULL |            | -0.25 |",
    ];
    assert_eq!(printed("markdown", AWKWARD), lines.join("\n") + "\n\n");
}

#[test]
fn csv_tells_null_from_the_empty_string() {
    assert_eq!(printed("csv", AWKWARD), "n,s,d\n1,\"a,\"\"b\"\"\",1.50\n20,\"東京|\n\",\n,\"\",-0.25\n");
    assert_eq!(printed("csv", EMPTY), "n,s\n");
    assert_eq!(printed("csv", "SELECT NULL AS nothing"), "nothing\n\n");
}

#[test]
fn json_is_an_array_of_objects() {
    let rows: serde_json::Value = serde_json::from_str(&printed("json", AWKWARD)).unwrap();
    let expected = serde_json::json!([
        {"n": 1, "s": "a,\"b\"", "d": 1.5},
        {"n": 20, "s": "東京|\n", "d": null},
        {"n": null, "s": "", "d": -0.25},
    ]);
    assert_eq!(rows, expected);
    assert_eq!(printed("json", EMPTY), "[]\n");
}

#[test]
fn json_keeps_every_digit_and_stays_valid() {
    let sql = "SELECT CAST('12345678901234567890.10' AS DECIMAL(22, 2)) AS d, CAST('NaN' AS DOUBLE) AS f, TRUE AS b";
    assert_eq!(printed("json", sql), "[\n{\"d\":12345678901234567890.10,\"f\":\"NaN\",\"b\":true}\n]\n");
}

#[test]
fn stored_values_are_spelt_as_postgresql_reads_them() {
    let sql = "CREATE TABLE t (ts TIMESTAMP, d DATE, low DOUBLE, zero DOUBLE, raw BYTEA); \
        INSERT INTO t VALUES ('2001-02-03 04:05:06.000007', '2001-02-03', CAST('-Infinity' AS DOUBLE), \
        CAST('-0.0' AS DOUBLE), CAST('hi' AS BYTEA)); SELECT * FROM t";
    assert_eq!(
        printed("csv", sql),
        "ts,d,low,zero,raw\n2001-02-03 04:05:06.000007,2001-02-03,-Infinity,-0.0,\\x6869\n"
    );
}

#[test]
fn times_and_intervals_are_spelt_as_postgresql_spells_them() {
    let sql = "SELECT TIMESTAMP '2001-02-03 04:05:06.5' - TIMESTAMP '2001-02-01' AS gap, \
        INTERVAL '14 months -3 hours' AS span, TIMESTAMPTZ '2001-02-03 04:05:06.5+02' AS at";
    assert_eq!(
        printed("csv", sql),
        "gap,span,at\n2 days 04:05:06.5,1 year 2 mons -03:00:00,2001-02-03 02:05:06.5+00\n"
    );
}

#[test]
fn explain_takes_analyze_in_parentheses() {
    assert!(printed("table", "EXPLAIN (ANALYZE) SELECT 1").contains("Execution:"));
    assert!(!printed("table", "EXPLAIN (ANALYZE false) SELECT 1").contains("Execution:"));
}

#[test]
fn a_plan_is_printed_without_a_frame() {
    let sql = "CREATE TABLE t AS SELECT 1 AS v; EXPLAIN SELECT v FROM t WHERE v > 0";
    let plan = printed("table", sql);
    assert!(plan.contains("CPU") && !plan.starts_with(" plan"), "{plan}");
    assert!(printed("csv", sql).starts_with("plan\n"));
}
