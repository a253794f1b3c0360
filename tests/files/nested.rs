use super::*;

const ROWS: &str = "SELECT i AS id, i % 2 AS k, [i, NULL] AS list, {'a': i, 'b': ['x']} AS struct, map(['k'], [i]) AS map, \
    '\\x00ff'::BYTEA AS bytes, ('0000000' || i || '-0000-0000-0000-00000000000A')::UUID AS uuid, \
    TIMESTAMPTZ '2024-01-01 12:00:00+02' AS at FROM generate_series(1, 5) AS t(i)";

#[test]
fn the_gpu_carries_columns_that_it_does_not_compute_on() {
    let sandbox = Sandbox::new();
    sandbox.query(&format!(
        "COPY ({ROWS}) TO 't.parquet'; COPY ({ROWS}) TO 't.arrow'; CREATE TABLE t AS FROM 't.parquet'"
    ));
    let expected = r#"{"id":4,"k":0,"list":[4,null],"struct":{"a":4,"b":["x"]},"map":{"k":4},"bytes":"\\x00ff","uuid":"00000004-0000-0000-0000-00000000000a","at":"2024-01-01 10:00:00+00"}"#;
    for table in ["t", "'t.parquet'", "'t.arrow'"] {
        let query = format!(
            "SELECT a.* FROM {table} a JOIN {table} b ON a.id = b.id + 1 WHERE a.k = 0 ORDER BY a.id DESC LIMIT 1"
        );
        let copy = format!("COPY ({query}) TO STDOUT (FORMAT json)");
        sandbox
            .run_with_gpu(&["db", "--device", "gpu", "-c", &copy])
            .succeeds()
            .prints(&format!("{expected}\n"));
    }
}

#[test]
fn the_cpu_computes_on_them() {
    let sandbox = Sandbox::new();
    sql(&sandbox, &format!("COPY ({ROWS}) TO 't.parquet'")).succeeds();
    let query = "SELECT uuid, left(uuid::TEXT, 9) AS text, list[1] AS l, t.struct.a AS s, map['k'] AS m FROM 't.parquet' \
                 WHERE uuid = '{0000000300000000000000000000000a}'";
    let expected = "uuid,text,l,s,m\n00000003-0000-0000-0000-00000000000a,00000003-,3,3,3\n";
    sandbox.run_with_gpu(&arguments(&["--device", "both"], query)).succeeds().prints(expected);
    sql(&sandbox, "SELECT 'abc'::UUID").fails().says("'abc' is not a valid UUID");
}
