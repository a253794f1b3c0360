use super::*;

fn with_table() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE TABLE t (id INT NOT NULL, zip TEXT, price DECIMAL(5, 2))");
    sandbox
}

fn copy(sandbox: &Sandbox, sql: &str) -> Run {
    sandbox.run(&["db", "-c", sql])
}

#[test]
fn columns_match_by_name_or_else_by_position() {
    let sandbox = with_table();
    sandbox.write("named.csv", "PRICE,id,zip\n1.5,1,1.50\n");
    sandbox.write("bare.csv", "2,02134,2.25\n");
    sandbox.write("some.json", r#"{"id": 4, "zip": "x"}"#);
    sandbox.query(
        "COPY t FROM 'named.csv'; COPY t FROM 'bare.csv';
         COPY (SELECT 3 AS a, 'z' AS b, 3.0 AS price) TO 'other.parquet'; COPY t FROM 'other.parquet';
         COPY t (zip, id) FROM 'some.json'",
    );
    sandbox
        .pipe(&["db", "-c", "COPY t (price, id) FROM STDIN (DELIMITER '|', NULL 'x')"], "x|5\n")
        .succeeds();
    assert_eq!(
        sandbox.query("FROM t ORDER BY id"),
        "id,zip,price\n1,1.50,1.50\n2,02134,2.25\n3,z,3.00\n4,x,\n5,,\n"
    );
}

#[test]
fn names_match_in_any_case_beyond_ascii_too() {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE TABLE t (ä INT, ö UUID)");
    let uuid = "00000000-0000-0000-0000-000000000001";
    for file in ["t.parquet", "t.arrow", "t.csv", "t.json"] {
        sandbox
            .query(&format!(r#"COPY (SELECT '{uuid}' AS "Ö", 2 AS "Ä") TO '{file}'; COPY t FROM '{file}'"#));
    }
    assert_eq!(sandbox.query("FROM t"), format!("ä,ö\n{}", format!("2,{uuid}\n").repeat(4)));
}

#[test]
fn a_bad_row_is_named_and_nothing_is_loaded() {
    let sandbox = with_table();
    for (row, message) in [("x,b,2", "'x'"), (",b,2", "NULL"), ("2,b,2.001", "2.001"), ("2,b,2,2", "fields")]
    {
        sandbox.write("bad.csv", format!("id,zip,price\n1,a,1\n{row}\n3,c,3\n"));
        copy(&sandbox, "COPY t FROM 'bad.csv'").fails().says("bad.csv, line 3").says(message);
    }
    sandbox.query("COPY (SELECT 'a' AS zip, 1 AS key, 1 AS price) TO 'moved.parquet'; COPY (SELECT 1 AS id) TO 'one.arrow'");
    copy(&sandbox, "COPY t FROM 'moved.parquet'").fails().says("neither by name nor by position");
    copy(&sandbox, "COPY t FROM 'one.arrow'").fails().says("the number of its columns is wrong");
    sandbox.write("ids.csv", "id\n00000000000000000000000000000001\nnone\n");
    copy(&sandbox, "CREATE TABLE v (id UUID); COPY v FROM 'ids.csv'")
        .fails()
        .says("ids.csv, line 3: column \"id\": 'none'");
    copy(&sandbox, "COPY u FROM 'one.arrow'").fails().says("\"u\"");
    assert_eq!(sandbox.query("SELECT count(*) AS n FROM t"), "n\n0\n");
}

#[test]
fn what_is_copied_out_comes_back_the_same() {
    let sandbox = Sandbox::new();
    let columns = "(n BIGINT, s TEXT, f DOUBLE, d DECIMAL(38, 3), b BOOLEAN, day DATE, t TIME, at TIMESTAMP, z TIMESTAMPTZ, \
                   x BYTEA, u UUID, i INTERVAL)";
    sandbox.query(&format!(
        "CREATE TABLE t {columns}; INSERT INTO t (n) VALUES (0); INSERT INTO t VALUES
         (-9223372036854775807, '', 'NaN', 0.001, true, '0001-01-01', '23:59:59.999999', '9999-12-31 01:02:03.5',
          '2024-06-01 12:00:00+02', '\\x00ff', '123e4567-e89b-12d3-a456-426614174000', '1 month 2 days 00:00:03'),
         (1, E' \"a\",\\r\\nNULL', 1e-300, 12345678901234567890123456789012345.678, false, '2024-02-29', '00:00:00',
          '1969-12-31 23:59:59', '1970-01-01 00:00:00+00', '', '00000000-0000-0000-0000-000000000000', '0')"
    ));
    let expected = sandbox.query("FROM t ORDER BY n");
    for name in ["t.csv", "t.json.gz", "t.parquet", "t.arrow"] {
        let script = format!(
            "COPY t TO '{name}'; CREATE TABLE u {columns}; COPY u FROM '{name}'; FROM u ORDER BY n; DROP TABLE u"
        );
        assert_eq!(sandbox.query(&script), expected, "{name}");
    }
}

#[test]
fn defaults_constraints_and_transactions_apply() {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE TABLE t (id INT PRIMARY KEY CHECK (id > 0), note TEXT DEFAULT 'none')");
    sandbox.write("good.csv", "id\n1\n2\n");
    sandbox.write("bad.csv", "id\n3\n0\n");
    sandbox.query("BEGIN; COPY t (id) FROM 'good.csv'; ROLLBACK; COPY t (id) FROM 'good.csv'");
    copy(&sandbox, "COPY t (id) FROM 'good.csv'").fails().says("key");
    copy(&sandbox, "COPY t (id) FROM 'bad.csv'").fails().says("bad.csv, line 3");
    assert_eq!(sandbox.query("FROM t ORDER BY id"), "id,note\n1,none\n2,none\n");
}
