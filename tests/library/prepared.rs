//! Parameters: their types, their values, and the promise about a result's columns.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Int32Type, IntervalMonthDayNano};
use basalt_engine::{Session, Value, sql_type_name};

use super::{assert_fails, database, run_all, text};

fn shop() -> Session {
    let mut session = database().session();
    let statements = [
        "CREATE TABLE t (id INTEGER, name VARCHAR, price DECIMAL(7, 2), day DATE, weight DOUBLE, sold BOOLEAN)",
        "INSERT INTO t VALUES (1, 'tea', 1.00, '2024-01-31', 0.5, TRUE), \
         (2, 'rye', 1.01, '2024-02-29', 1.5, FALSE), (3, NULL, 20.00, '2024-03-01', NULL, TRUE)",
    ];
    run_all(&mut session, &statements);
    session
}

/// The types of a statement's parameters, and its rows for these values.
fn answer(session: &mut Session, sql: &str, values: &[&str]) -> Result<(String, String), String> {
    let prepared = session.prepare(sql).map_err(|error| error.to_string())?;
    let outcome = session.run(&prepared, &Vec::from_iter(values.iter().map(|&value| value.into())));
    if let Ok(outcome) = &outcome {
        assert_eq!(outcome.rows.as_ref().map(|rows| rows.schema()), prepared.schema(), "{sql}");
    }
    let types: Vec<String> = prepared.parameters().iter().map(sql_type_name).collect();
    Ok((types.join(" "), text(outcome)?))
}

/// A query, its parameters' types, their values as text, and DuckDB's rows with those values written out.
#[rustfmt::skip]
const QUERIES: &[(&str, &str, &[&str], &str)] = &[
    ("SELECT $1", "VARCHAR", &["a"], "a"),
    ("SELECT $2::INTEGER + 1, $1", "VARCHAR INTEGER", &["a", "4"], "5 a"),
    ("SELECT $1 + 1", "BIGINT", &["4"], "5"),
    ("SELECT name FROM t WHERE id = $1", "INTEGER", &["2"], "rye"),
    ("SELECT id FROM t WHERE $1 < price AND sold = $2", "DECIMAL(7,2) BOOLEAN", &["1", "true"], "3"),
    ("SELECT id FROM t WHERE $1 AND NOT $2 ORDER BY 1", "BOOLEAN BOOLEAN", &["t", "f"], "1|2|3"),
    ("SELECT id FROM t WHERE day BETWEEN $1 AND $2", "DATE DATE", &["2024-02-01", "2024-02-29"], "2"),
    ("SELECT id FROM t WHERE id IN ($1, $2, 7) ORDER BY 1", "INTEGER INTEGER", &["3", "1"], "1|3"),
    ("SELECT id FROM t WHERE name LIKE $1", "VARCHAR", &["_y%"], "2"),
    ("SELECT id FROM t WHERE name ILIKE '%' || $1 || '%'", "VARCHAR", &["EA"], "1"),
    ("SELECT id FROM t WHERE name ~ $1", "VARCHAR", &["^r.*"], "2"),
    ("SELECT id FROM t WHERE $1 IS NULL OR id = $1", "INTEGER", &["3"], "3"),
    ("SELECT id FROM t WHERE (id, name) = ($1, $2)", "INTEGER VARCHAR", &["1", "tea"], "1"),
    ("SELECT weight * $1, id - $2 FROM t WHERE id = 2", "DOUBLE INTEGER", &["3", "-1"], "4.5 3"),
    ("SELECT coalesce(weight, $1), nullif(id, $2) FROM t WHERE id = 3", "DOUBLE INTEGER", &["2.5", "3"], "2.5 NULL"),
    ("SELECT CASE WHEN id = $1 THEN $2 ELSE weight END FROM t ORDER BY id", "INTEGER DOUBLE", &["3", "9"], "0.5|1.5|9"),
    ("SELECT substr(name, $1, $2), upper($3) FROM t WHERE id = 1", "BIGINT BIGINT VARCHAR", &["2", "1", "x"], "e X"),
    ("SELECT replace(name, $1, $2), length($1) FROM t WHERE id = 1", "VARCHAR VARCHAR", &["t", "s"], "sea 1"),
    ("SELECT sqrt($1), power(weight, $2) FROM t WHERE id = 1", "DOUBLE DOUBLE", &["9", "2"], "3 0.25"),
    ("SELECT round(weight / 7, $1) FROM t WHERE id = 2", "INTEGER", &["2"], "0.21"),
    ("SELECT day + $1::INTERVAL FROM t WHERE id = 1", "INTERVAL", &["1 month"], "2024-02-29 00:00:00"),
    ("SELECT id FROM t WHERE day > DATE '2024-03-02' - $1::INTEGER", "INTEGER", &["2"], "3"),
    ("SELECT date_part($1, day) FROM t WHERE id = 2", "VARCHAR", &["month"], "2"),
    ("SELECT count(*) FROM t GROUP BY date_trunc($1, day)", "VARCHAR", &["year"], "3"),
    ("SELECT id % $1, count(*) FROM t GROUP BY id % $1 HAVING count(*) > $2", "INTEGER BIGINT", &["2", "1"], "1 2"),
    ("SELECT sum(id * $1) FILTER (WHERE price < $2) FROM t", "INTEGER DECIMAL(7,2)", &["10", "2"], "30"),
    ("SELECT string_agg(name, $1 ORDER BY id) FROM t", "VARCHAR", &["+"], "tea+rye"),
    ("SELECT id FROM t ORDER BY id * $1 LIMIT $2 OFFSET $3", "INTEGER BIGINT BIGINT", &["-1", "1", "2"], "1"),
    // A value is no column's position.
    ("SELECT -id, id FROM t ORDER BY $1::INTEGER, id LIMIT 1", "INTEGER", &["1"], "-1 1"),
    ("SELECT lag(id, $1, $2) OVER (ORDER BY id) FROM t ORDER BY id", "BIGINT INTEGER", &["2", "0"], "0|0|1"),
    ("SELECT sum(id) OVER (ORDER BY id ROWS $1 PRECEDING) FROM t ORDER BY id", "BIGINT", &["1"], "1|3|5"),
    ("SELECT count(*) FROM generate_series($1, $2)", "BIGINT BIGINT", &["3", "7"], "5"),
    ("SELECT a.id FROM t a JOIN t b ON a.id = b.id + $1", "INTEGER", &["2"], "3"),
    ("SELECT id FROM t WHERE id = (SELECT max(id) FROM t WHERE day < $1)", "DATE", &["2024-03-01"], "2"),
    ("SELECT id FROM t a WHERE EXISTS (SELECT 1 FROM t WHERE id = a.id AND weight > $1)", "DOUBLE", &["1"], "2"),
    ("SELECT count(*) FROM t WHERE $1 IN (SELECT id FROM t)", "INTEGER", &["2"], "3"),
    ("WITH c AS (SELECT * FROM t WHERE id > $1) SELECT min(price) FROM c", "INTEGER", &["1"], "1.01"),
    ("SELECT id FROM t WHERE id = 1 UNION ALL SELECT $1 ORDER BY 1", "INTEGER", &["8"], "1|8"),
    ("SELECT * FROM (VALUES ($1, 'a'), (2, $2)) v ORDER BY 1", "BIGINT VARCHAR", &["5", "b"], "2 b|5 a"),
    ("WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < $1) SELECT sum(n) FROM r", "BIGINT", &["4"], "10"),
];

#[test]
fn a_parameter_takes_the_type_of_its_place() {
    let mut session = shop();
    let mut faults = Vec::new();
    for &(sql, types, values, rows) in QUERIES {
        let answer = answer(&mut session, sql, values);
        if answer != Ok((types.into(), rows.into())) {
            faults.push(format!("{sql}: {answer:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_value_of_any_type_comes_back_as_it_was() {
    let decimal =
        Decimal128Array::from(vec![1 - 10i128.pow(38), 1]).with_precision_and_scale(38, 20).unwrap();
    let texts = ["", "'", "''", r"\'", "'); DROP TABLE t; --", "$1", "\0\n", "東京", "NULL"];
    let arrays: Vec<ArrayRef> = vec![
        Arc::new(BooleanArray::from(vec![Some(true), Some(false), None])),
        Arc::new(Int8Array::from(vec![i8::MIN, i8::MAX])),
        Arc::new(Int64Array::from(vec![Some(i64::MIN), Some(i64::MAX), None])),
        Arc::new(UInt64Array::from(vec![u64::MAX])),
        Arc::new(Float32Array::from(vec![0.1, f32::MAX, f32::MIN_POSITIVE])),
        Arc::new(Float64Array::from(vec![0.1 + 0.2, -0.0, 5e-324, f64::MAX, f64::NEG_INFINITY, f64::NAN])),
        Arc::new(decimal),
        Arc::new(StringViewArray::from(texts.to_vec())),
        Arc::new(BinaryViewArray::from(vec![&b""[..], b"\0\xff'", br"\x41"])),
        Arc::new(Date32Array::from(vec![-719_162, 0, 2_932_896])),
        Arc::new(Time64MicrosecondArray::from(vec![0, 86_399_999_999])),
        Arc::new(TimestampMicrosecondArray::from(vec![-1, 253_402_300_799_999_999])),
        Arc::new(TimestampNanosecondArray::from(vec![1_700_000_000_123_456_789])),
        Arc::new(IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::new(-14, 3, -1_000)])),
        Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>([
            Some(vec![Some(1), None]),
            Some(vec![]),
            None,
        ])),
    ];
    let mut session = shop();
    let mut faults = Vec::new();
    for array in arrays {
        let prepared = session.prepare_typed("SELECT $1", &[Some(array.data_type().clone())]).unwrap();
        for row in 0..array.len() {
            let back = session.run(&prepared, &[Value::from_array(&array, row).unwrap()]);
            let back = back.map(|back| back.rows.unwrap().next().unwrap().unwrap().column(0).clone());
            if !back.as_ref().is_ok_and(|back| back.as_ref() == array.slice(row, 1).as_ref()) {
                faults.push(format!("{:?}: {back:?}", array.slice(row, 1)));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_value_is_never_rounded_to_fit() {
    let mut session = shop();
    let dearer = session.prepare("SELECT count(*) FROM t WHERE price >= $1").unwrap();
    let cases: [(Value, &str); 4] =
        [("1.004".into(), "2"), (1.004.into(), "2"), (1_000_000.into(), "0"), ("-0.001".into(), "3")];
    for (value, count) in cases {
        assert_eq!(text(session.run(&dearer, &[value])).as_deref(), Ok(count));
    }
    let by_id = session.prepare("SELECT name FROM t WHERE id = $1").unwrap();
    assert_eq!(text(session.run(&by_id, &[2.0.into()])).as_deref(), Ok("rye"));
    for value in [1.5.into(), "1.5".into(), i64::MAX.into(), "one".into(), b"1"[..].into()] {
        assert_fails(text(session.run(&by_id, &[value])), "parameter $1");
    }
    let scaled = session.prepare("SELECT price * $1 FROM t").unwrap();
    assert_fails(text(session.run(&scaled, &["1.005".into()])), "with a cast");
}

#[test]
fn a_list_stands_for_any_number_of_values() {
    let mut session = shop();
    let prepared = session.prepare("SELECT id FROM t WHERE id = ANY($1) ORDER BY id").unwrap();
    assert_eq!(sql_type_name(&prepared.parameters()[0]), "INTEGER[]");
    let lists =
        ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(3), Some(1)]), Some(vec![])]);
    for (row, ids) in ["1|3", ""].into_iter().enumerate() {
        assert_eq!(
            text(session.run(&prepared, &[Value::from_array(&lists, row).unwrap()])).as_deref(),
            Ok(ids)
        );
    }
}

#[test]
fn a_declared_type_wins() {
    let mut session = shop();
    let sql = "SELECT count(*) FROM t WHERE id < $1 AND day > $2";
    let prepared = session.prepare_typed(sql, &[Some(DataType::Float64), None]).unwrap();
    assert_eq!(prepared.parameters(), [DataType::Float64, DataType::Date32]);
    assert_eq!(text(session.run(&prepared, &[2.5.into(), "2000-01-01".into()])).as_deref(), Ok("2"));
}

#[test]
fn preparing_a_write_changes_nothing_and_each_run_does() {
    let mut session = shop();
    let insert =
        session.prepare("INSERT INTO t (day, id, price) VALUES ($1, $2, $3), ($1, $2 + 1, NULL)").unwrap();
    assert_eq!(insert.parameters(), [DataType::Date32, DataType::Int32, DataType::Decimal128(7, 2)]);
    assert!(insert.schema().is_none());
    let count = session.prepare("SELECT count(*), sum(id), sum(price) FROM t WHERE id > 3").unwrap();
    assert_eq!(text(session.run(&count, &[])).as_deref(), Ok("0 NULL NULL"));
    for id in [10, 20] {
        assert_eq!(session.run(&insert, &[Value::NULL, id.into(), 0.25.into()]).unwrap().changed, Some(2));
    }
    assert_eq!(text(session.run(&count, &[])).as_deref(), Ok("4 62 0.5"));
}

#[test]
fn every_write_takes_parameters_in_a_transaction() {
    let mut session = database().session();
    let statements = [
        "BEGIN",
        "CREATE SCHEMA s",
        "CREATE TABLE s.t (id INTEGER PRIMARY KEY, note VARCHAR, day DATE DEFAULT '2024-01-01')",
        "CREATE VIEW v AS SELECT id, note FROM s.t",
    ];
    run_all(&mut session, &statements);
    let upsert = "INSERT INTO s.t VALUES ($1, $2, DEFAULT) ON CONFLICT (id) DO UPDATE SET note = excluded.note || $3 RETURNING note";
    let odd = r"''\'; --";
    let cases: [(&str, &str, &[&str], &str); 7] = [
        (upsert, "INTEGER VARCHAR VARCHAR", &["1", "a", "b"], "a"),
        (upsert, "INTEGER VARCHAR VARCHAR", &["1", "c", odd], &format!("c{odd}")),
        (
            "INSERT INTO s.t (id) SELECT id + $1 FROM v RETURNING id * $2",
            "INTEGER INTEGER",
            &["1", "5"],
            "10",
        ),
        (
            "UPDATE s.t SET day = $1, note = $2 WHERE id = $3 RETURNING *",
            "DATE VARCHAR INTEGER",
            &["2025-02-03", odd, "2"],
            &format!("2 {odd} 2025-02-03"),
        ),
        ("DELETE FROM s.t WHERE day < $1 RETURNING id", "DATE", &["2025-01-01"], "1"),
        ("CREATE TABLE copied AS SELECT * FROM v WHERE note = $1", "VARCHAR", &[odd], ""),
        ("SELECT id FROM copied JOIN v USING (id) WHERE id > $1", "INTEGER", &["0"], "2"),
    ];
    for (sql, types, values, rows) in cases {
        assert_eq!(answer(&mut session, sql, values), Ok((types.into(), rows.into())), "{sql}");
    }
    assert_eq!(session.tables().unwrap().len(), 3);
    assert_fails(session.prepare("SELECT nonesuch"), "nonesuch");
    assert_fails(session.prepare("SELECT 1"), "aborted");
    answer(&mut session, "ROLLBACK", &[]).unwrap();
    assert!(session.tables().unwrap().is_empty());
}

#[test]
fn files_are_read_and_written_with_parameters() {
    let folder = tempfile::tempdir().unwrap();
    let mut session = shop();
    for name in ["out.csv", "out.parquet"] {
        let file = folder.path().join(name).display().to_string();
        let copy = format!("COPY (SELECT id, day FROM t WHERE id > $1) TO '{file}'");
        assert_eq!(answer(&mut session, &copy, &["1"]), Ok(("INTEGER".into(), String::new())));
        let query = format!("SELECT sum(id) FROM '{file}' WHERE day < $1");
        assert_eq!(answer(&mut session, &query, &["2024-03-01"]), Ok(("DATE".into(), "2".into())));
    }
    assert_fails(session.prepare("SELECT * FROM read_csv($1)"), "must be a literal");
}

#[test]
fn every_statement_with_rows_knows_its_columns() {
    let mut session = shop();
    for sql in [
        "DESCRIBE t",
        "DESCRIBE SELECT 1",
        "SUMMARIZE t",
        "SHOW TABLES",
        "SHOW ALL",
        "EXPLAIN SELECT 1",
        "VALUES (1)",
    ] {
        let prepared = session.prepare(sql).unwrap();
        assert_eq!(prepared.schema(), Some(session.stream(sql).unwrap().rows.unwrap().schema()), "{sql}");
    }
}

#[test]
fn mistakes_are_named() {
    let mut session = shop();
    assert_fails(session.prepare("SELECT nme FROM t WHERE id = $1"), "did you mean name?");
    assert_fails(session.prepare("SELECT $0"), "$0 is not a parameter");
    assert_fails(session.prepare("SELECT $65536"), "$1 to $65535");
    assert_fails(session.prepare("CREATE VIEW v AS SELECT $1"), "a parameter in this CREATE VIEW");
    assert_fails(session.execute("SELECT id FROM t LIMIT $1"), "no value for the parameter $1");
    let prepared = session.prepare("SELECT * FROM t WHERE id = $1").unwrap();
    assert_fails(session.run(&prepared, &[]), "takes 1 value, but was given 0");
    run_all(&mut session, &["CREATE OR REPLACE TABLE t AS SELECT 1 AS id"]);
    assert_fails(session.run(&prepared, &[1.into()]), "columns have changed");
}
