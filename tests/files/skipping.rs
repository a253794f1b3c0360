//! What a query does not need is not read, so it may as well be broken.

use super::*;

/// Ten row groups, of which the last has a column that cannot be decoded.
fn with_damaged_groups() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows = "SELECT i, DATE '2020-01-01' + i::INT AS day, 'text ' || (1000 + i) AS s, CASE WHEN i <= 100 THEN i END AS few \
                FROM generate_series(1, 1000) AS t(i) ORDER BY i";
    sql(&sandbox, &format!("COPY ({rows}) TO 't.parquet' (ROW_GROUP_SIZE 100, COMPRESSION none)")).succeeds();
    let mut bytes = std::fs::read(sandbox.path("t.parquet")).unwrap();
    let at = bytes.windows(9).position(|window| window == b"text 1950").unwrap();
    bytes[at] = 0xff;
    sandbox.write("t.parquet", bytes);
    sandbox
}

#[test]
fn only_the_columns_and_row_groups_in_use_are_read() {
    let sandbox = with_damaged_groups();
    sql(&sandbox, "SELECT max(s) FROM 't.parquet'").fails().says("t.parquet: not readable as Parquet");
    for (query, expected) in [
        ("SELECT sum(i) AS v FROM (FROM 't.parquet' UNION ALL FROM 't.parquet')", "1001000"),
        ("SELECT count(*) AS v FROM 't.parquet'", "1000"),
        ("SELECT s AS v FROM 't.parquet' LIMIT 1 OFFSET 250", "text 1251"),
        ("SELECT a.s AS v FROM 't.parquet' a JOIN 't.parquet' b ON a.i = b.i WHERE b.i = 7", "text 1007"),
    ] {
        assert_gives(&sandbox, query, &format!("v\n{expected}\n"));
    }
    for (filter, groups, count) in [
        ("i <= 100", 1, 100),
        ("i < 101.5", 2, 101),
        ("i BETWEEN 200 AND 301", 3, 102),
        ("i IN (5, 505) OR s = 'text 1333'", 3, 3),
        ("day < TIMESTAMP '2020-01-03 12:00:00'", 1, 2),
        ("few IS NOT NULL", 1, 100),
        ("few <> 5", 1, 99),
        ("i > 1000", 0, 0),
    ] {
        let query = format!("SELECT count(s) AS n FROM 't.parquet' WHERE {filter}");
        assert_gives(&sandbox, &query, &format!("n\n{count}\n"));
        let plan = sql(&sandbox, &format!("EXPLAIN {query}")).stdout;
        assert!(plan.contains(&format!("{groups} of 10 row groups")), "{filter}: {plan}");
    }
}

#[test]
fn a_failure_in_a_stream_is_an_error_and_not_its_end() {
    let copy = arguments(
        &["--memory", "32MB"],
        "COPY (FROM read_parquet(['t.parquet', 'big.parquet'])) TO 'out.csv'",
    );
    let sandbox = with_damaged_groups();
    let big = "SELECT a.i, a.day, repeat('x', 200) || a.i || j AS s, a.few FROM 't.parquet' a, generate_series(1, 50) b(j)";
    sql(&sandbox, &format!("COPY ({big}) TO 'big.parquet'")).succeeds();
    sandbox.run(&copy).fails().says("t.parquet: not readable as Parquet");
    assert_eq!(names_in(&sandbox, "."), ["big.parquet", "t.parquet"]);
}

#[test]
fn scans_of_different_row_groups_are_not_taken_for_each_other() {
    let sum = |filter| format!("(SELECT sum(i) FROM 't.parquet' WHERE {filter})");
    let query = format!("SELECT {} AS a, {} AS b, {} AS c", sum("i < 4"), sum("i > 998"), sum("i < 3"));
    assert_gives(&with_damaged_groups(), &query, "a,b,c\n6,1999,3\n");
}

#[test]
fn folders_named_after_values_are_columns() {
    let sandbox = Sandbox::new();
    for (folder, n) in
        [("year=2023/city=K%C3%B6ln", 1), ("year=2024/city=007", 2), ("year=2024/city=NULL", 3)]
    {
        sandbox.write(&format!("d/{folder}/part.csv"), format!("n\n{n}\n"));
    }
    assert_gives(
        &sandbox,
        "SELECT n, year + 1 AS y, city FROM 'd' ORDER BY n",
        "n,y,city\n1,2024,Köln\n2,2025,007\n3,2025,\n",
    );
    let query = "SELECT n FROM 'd/*/*/*.csv' WHERE year % 2 = 0 AND city IS NULL";
    assert_gives(&sandbox, query, "n\n3\n");
    assert!(sql(&sandbox, &format!("EXPLAIN {query}")).stdout.contains("1 of 3 row groups"));
    sql(&sandbox, "FROM read_csv('d', hive_partitioning = false) LIMIT 1").prints("n\n1\n");
}
