use std::os::unix::fs::PermissionsExt;

use super::*;

const ODD: &str = "SELECT * FROM (VALUES (1, 'a,b', 0.10), (2, '', NULL), (3, NULL, -7.00), (4, E'say \"x\"\\n', 0.00)) \
                   AS t(n, \"the text\", d) ORDER BY n";

#[test]
fn csv_keeps_null_apart_from_any_text() {
    let sandbox = Sandbox::new();
    let written =
        |options: &str| sql(&sandbox, &format!("COPY ({ODD}) TO STDOUT {options}")).succeeds().stdout;
    assert_eq!(written(""), "n,the text,d\n1,\"a,b\",0.10\n2,\"\",\n3,,-7.00\n4,\"say \"\"x\"\"\n\",0.00\n");
    assert_eq!(
        written("WITH (HEADER false, DELIMITER '|', NULL '1', ESCAPE '\\', FORCE_QUOTE (d))"),
        "\"1\"|a,b|\"0.10\"\n2|\"\"|1\n3|1|\"-7.00\"\n4|\"say \\\"x\\\"\n\"|\"0.00\"\n"
    );
    assert!(written("DELIMITER AS ';' CSV HEADER").starts_with("n;the text;d\n1;a,b;"));
}

#[test]
fn json_is_lines_or_an_array() {
    let sandbox = Sandbox::new();
    let row = "SELECT 'NaN'::DOUBLE AS f, 12345678901234567890.5 AS d, E'\"\\t' AS s, [{'k': DATE '2024-02-29'}, NULL] AS l";
    let object = r#"{"f":"NaN","d":12345678901234567890.5,"s":"\"\t","l":[{"k":"2024-02-29"},null]}"#;
    sql(&sandbox, &format!("COPY ({row}) TO STDOUT (FORMAT json)")).prints(&format!("{object}\n"));
    for rows in [0, 1, 70_000] {
        sql(&sandbox, &format!("COPY (FROM generate_series(1, {rows})) TO 'a.json' (ARRAY)")).succeeds();
        assert_eq!(
            serde_json::from_str::<Vec<serde_json::Value>>(&read(&sandbox, "a.json")).unwrap().len(),
            rows
        );
    }
}

#[test]
fn a_table_or_some_of_its_columns_can_be_copied() {
    let sandbox = Sandbox::new();
    let script = "CREATE TABLE t (a INT, b TEXT); COPY t TO 'none.parquet'; INSERT INTO t VALUES (1, 'x');
                  COPY t (b, a) TO 't.tsv'; FROM 'none.parquet'";
    sql(&sandbox, script).succeeds().prints("a,b\n");
    assert_eq!(read(&sandbox, "t.tsv"), "b\ta\nx\t1\n");
}

#[test]
fn a_failure_leaves_the_old_file_and_nothing_else() {
    let sandbox = Sandbox::new();
    let names = ["t.arrow", "t.csv", "t.json", "t.parquet"];
    for name in names {
        sandbox.write(&format!("out/{name}"), "old");
        let late = "SELECT 1 / (i - 600000) AS x FROM generate_series(1, 600000) AS t(i)";
        sql(&sandbox, &format!("COPY ({late}) TO 'out/{name}'")).fails().says("division by zero");
        assert_eq!(read(&sandbox, &format!("out/{name}")), "old");
    }
    let fine = "COPY (SELECT INTERVAL '1 microsecond' AS i) TO 'out/t.parquet'";
    sql(&sandbox, fine).fails().says("cannot write out/t.parquet: column \"i\": Parquet holds no interval");
    let endless =
        "SET statement_timeout = 200; COPY (FROM generate_series(1, 1000000000000)) TO 'out/t.parquet'";
    sql(&sandbox, endless).fails().says("ran past statement_timeout");
    assert_eq!(names_in(&sandbox, "out"), names);
}

#[test]
fn a_file_is_replaced_through_its_link_and_keeps_its_mode() {
    let sandbox = Sandbox::new();
    sandbox.write("real.csv", "n\n1\n");
    std::fs::set_permissions(sandbox.path("real.csv"), PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("real.csv", sandbox.path("link.csv")).unwrap();
    sql(&sandbox, "COPY (SELECT n + 1 AS n FROM 'link.csv') TO 'link.csv'").succeeds();
    assert_eq!(read(&sandbox, "real.csv"), "n\n2\n");
    assert_eq!(sandbox.path("real.csv").metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn partitions_become_folders() {
    let sandbox = Sandbox::new();
    let rows = "FROM (VALUES (1, 'a/b'), (2, NULL), (3, 'NULL'), (4, 'a/b'), (5, '')) AS t(n, k)";
    let copy = format!("COPY ({rows}) TO 'd' (FORMAT parquet, PARTITION_BY (K))");
    sql(&sandbox, &copy).succeeds();
    assert_eq!(names_in(&sandbox, "d"), ["k=", "k=%4EULL", "k=__HIVE_DEFAULT_PARTITION__", "k=a%2Fb"]);
    assert_gives(&sandbox, "FROM 'd' ORDER BY n", "n,k\n1,a/b\n2,\n3,NULL\n4,a/b\n5,\"\"\n");
    sql(&sandbox, &copy).fails().says("a new or an empty folder");
}

#[test]
fn mistakes_are_named_and_write_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("out/kept", "");
    for (rest, message) in [
        ("'out/t.parquet' (DELIMITER ';')", "option delimiter: it does not apply to parquet"),
        ("'out/t.csv' (COLOUR red)", "option colour: there is no such option"),
        ("'out/t.csv' (NULL ',')", "cannot hold the delimiter"),
        ("'out/t.csv' (FORCE_QUOTE (y))", "no column \"y\""),
        ("'out/t.csv.bz2'", "gzip, zstd or none"),
        ("'out/t.xlsx'", "not 'xlsx'"),
        ("'out/none/t.csv'", "cannot write out/none/t.csv: its folder does not exist"),
        ("'out'", "it is a folder"),
        ("PROGRAM 'cat'", "a file's name in quotes"),
    ] {
        sql(&sandbox, &format!("COPY (SELECT 1 AS x) TO {rest}")).fails().says(message);
    }
    assert_eq!(names_in(&sandbox, "out"), ["kept"]);
}
