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

#[test]
fn members_are_found_in_any_case_and_name_their_columns() {
    let sandbox = Sandbox::new();
    let row =
        r#"{"u": {"firstName": "Ann", "Geo": {"lat": 7}}, "items": [{"unitPrice": 3}, {"unitPrice": 4}]}"#;
    sandbox.write("t.json", row);
    let query = "SELECT u.firstName, t.u.geo.LAT, items[2].unitPrice, (u).Geo.lat AS again FROM 't.json'";
    sql(&sandbox, query).succeeds().prints("firstname,lat,unitprice,again\nAnn,7,4,7\n");
    let grouped = "SELECT firstName, n FROM (SELECT u.firstName, sum(i.unitPrice) AS n \
                   FROM 't.json', unnest(items) AS x(i) GROUP BY u.firstName ORDER BY u.firstName) AS g";
    sql(&sandbox, grouped).succeeds().prints("firstname,n\nAnn,7\n");
    sql(&sandbox, "SELECT s['a'] AS x, s['A'] AS y FROM (SELECT {'A': 1, 'a': 2} AS s) AS t")
        .prints("x,y\n2,1\n");
}

const TABLE: &str = "CREATE TABLE t (id INTEGER, b BYTEA, u UUID, i INTERVAL, l BYTEA[], \
    s STRUCT(Bytes BYTEA, \"a b\" DECIMAL(5,2), deep STRUCT(u UUID)[]) NOT NULL, m MAP(INTEGER, BYTEA), j JSON)";

#[test]
fn declared_columns_go_out_as_text_and_come_back_the_same() {
    let uuid = "00000004-0000-0000-0000-00000000000a";
    let row = r#"{"id":1,"b":"\\x01","u":"U","i":"1 day","l":["\\x00ff",null],"s":{"Bytes":"\\x02","a b":1.50,"deep":[{"u":"U"}]},"m":{"2":"\\x03","1":null},"j":{"k":1}}"#;
    let (sandbox, row) = (Sandbox::new(), row.replace('U', uuid) + "\n");
    sandbox.write("t.json", &row);
    sandbox.query(&format!("{TABLE}; COPY t FROM 't.json'; COPY t TO 't.csv'; COPY t FROM 't.csv'"));
    for file in ["t.json", "t.csv"] {
        sandbox.run(&["load", "db", file, "--append"]).succeeds();
    }
    assert_eq!(sandbox.query("COPY t TO STDOUT (FORMAT json)"), row.repeat(4));

    for (bad, problem) in [(r#""\\x00ff""#, r#""\\xzz""#), (r#""2":"#, r#""":"#), (r#""2":"#, r#""1":"#)] {
        sandbox.write("t.json", row.clone() + &row.replace(bad, problem));
        sandbox.run(&["load", "db", "t.json", "--append"]).fails().says("t.json, line 2");
    }
}

#[test]
fn a_nested_type_is_declared_only_where_a_column_is() {
    let sandbox = Sandbox::new();
    let script = "CREATE TABLE t (map INTEGER); ALTER TABLE t ADD COLUMN m MAP(TEXT, INTEGER); \
                  INSERT INTO t VALUES (1, map(['k'], [2])); CREATE TABLE u AS SELECT map, map(['k'], [3]) AS m FROM t; \
                  SELECT t.m['k'] + u.m['k'] AS n FROM t, u";
    sql(&sandbox, script).succeeds().prints("n\n5\n");
    sql(&sandbox, "CREATE TABLE t (m MAP(TEXT))").fails().says("write one like MAP(TEXT, INTEGER)");
    sql(&sandbox, "CREATE TABLE t (s STRUCT(a INT, A INT))").fails().says("two members");
}

#[test]
fn a_member_never_lands_under_another_name() {
    let sandbox = Sandbox::new();
    let copied = |value: &str| {
        let script = format!(
            "CREATE TABLE t (l STRUCT(a INT, b INT)[]); COPY (SELECT [{value}] AS l) TO 'f.parquet'; \
             COPY t FROM 'f.parquet'; FROM t"
        );
        sql(&sandbox, &script)
    };
    copied("{'b': 2, 'a': 1}").succeeds().prints("l\n\"[{a: 1, b: 2}]\"\n");
    copied("{'a': 1, 'c': 2}").fails().says("f.parquet, row 1");
    copied("{'B': 2, 'A': 1}").fails().says("f.parquet, row 1");
}

#[test]
fn printed_items_can_be_told_apart() {
    let query = r"SELECT ['a, b', 'c', 'NULL', NULL, '', 'it''s'] AS l, {'b': '\x01'::BYTEA, 'i': INTERVAL '1 day'} AS s";
    let expected = r#""['a, b', c, 'NULL', NULL, '', 'it\'s']","{b: \x01, i: 1 day}""#;
    sql(&Sandbox::new(), query).succeeds().prints(&format!("l,s\n{expected}\n"));
}

#[test]
fn a_member_may_have_the_name_of_a_column() {
    let script = "CREATE TABLE t AS SELECT n AS id, {'id': 5 - n} AS s FROM generate_series(1, 2) AS g(n); \
                  COPY (SELECT s.id FROM t ORDER BY t.id) TO STDOUT (HEADER false)";
    sql(&Sandbox::new(), script).succeeds().prints("4\n3\n");
}

#[test]
fn a_column_too_deep_to_store_leaves_the_database_whole() {
    let sandbox = Sandbox::new();
    let create = |levels: usize| {
        format!("CREATE TABLE t{levels} (s {}TIMESTAMPTZ{})", "STRUCT(a ".repeat(levels), ")".repeat(levels))
    };
    sandbox.query(&format!("{}; INSERT INTO t32 VALUES (NULL)", create(32)));
    sandbox.run(&["db", "-c", &create(33)]).fails().says("the limit of 32 levels");
    assert_eq!(sandbox.query("SELECT count(*) AS n FROM t32"), "n\n1\n");
}
