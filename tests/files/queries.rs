use basalt_engine::{Database, Options};

use super::*;
use crate::sql_logic::lines;

fn with_sales() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("Sales.csv", "Id,item,amount\n1,tea,2.50\n2,rye,4.00\n3,tea,1.25\n");
    sandbox
}

#[test]
fn every_format_is_a_table_on_both_devices() {
    let sandbox = with_sales();
    let names = ["s.parquet", "s.arrow", "s.arrows", "s.json", "s.tsv", "s.csv.gz", "s.jsonl.zst"];
    sql(&sandbox, &names.map(|name| format!("COPY (FROM 'Sales.csv') TO '{name}';")).concat()).succeeds();
    let query = |name| {
        format!("SELECT item, CAST(sum(amount) * 100 AS INT) AS c FROM '{name}' GROUP BY 1 ORDER BY 1;")
    };
    assert_gives(&sandbox, &names.map(query).concat(), &"item,c\nrye,400\ntea,375\n".repeat(names.len()));
}

#[test]
fn a_file_is_named_like_a_table() {
    let sandbox = with_sales();
    for from in
        ["'Sales.csv'", "\"Sales.csv\"", "Sales.csv", "read_csv('Sales.csv')", "READ_FILE(['Sales.csv'])"]
    {
        sql(&sandbox, &format!("SELECT sales.id FROM {from} WHERE \"Id\" = 2")).prints("Id\n2\n");
    }
    let twice = "SELECT count(*) AS n FROM 'Sales.csv' a JOIN 'Sales.csv' b USING (item)";
    assert_gives(&sandbox, twice, "n\n5\n");
    sql(&sandbox, "SELECT sum(sales_2.id) AS n FROM 'Sales.csv', './Sales.csv'").prints("n\n18\n");
    sql(&sandbox, "CREATE TABLE \"Sales.csv\" (x INT); FROM 'Sales.csv'").prints("x\n");
    sql(&sandbox, "WITH t AS (SELECT 1 AS x) SELECT * FROM 't'").prints("x\n1\n");
    assert!(sql(&sandbox, "DESCRIBE 'Sales.csv'").succeeds().stdout.contains("item,VARCHAR"));
}

#[test]
fn the_same_file_with_other_options_is_another_table() {
    let both = "SELECT (SELECT count(*) FROM 'Sales.csv') AS a, \
                (SELECT count(*) FROM read_csv('Sales.csv', header = false)) AS b";
    assert_gives(&with_sales(), both, "a,b\n3,4\n");
}

#[test]
fn options_are_spelt_as_in_duckdb() {
    let sandbox = Sandbox::new();
    sandbox.write("t.txt", "1;x\n2;-\n3;?\n");
    let options =
        "delim = ';', header => false, nullstr := ['-', '?'], columns = {'n': 'DOUBLE', 's': 'TEXT'}";
    sql(&sandbox, &format!("FROM read_csv('t.txt', {options})")).prints("n,s\n1.0,x\n2.0,\n3.0,\n");
    sql(&sandbox, "FROM read_csv('t.txt', colour = 'red')").fails().says("option colour: there is no such");
    sql(&sandbox, "FROM read_csv(upper('t.txt'))").fails().says("must be a literal");
    sql(&sandbox, "FROM read_csv()").fails().says("takes a path");
    sql(&sandbox, "FROM read_parquet('t.txt')").fails().says("t.txt: not readable as Parquet");
    sql(&sandbox, "FROM 'none.csv'").fails().says("none.csv");
    sql(&sandbox, "FROM 'none/*.csv'").fails().says("no file matches");
}

#[test]
fn patterns_lists_and_folders_are_one_table() {
    let sandbox = Sandbox::new();
    for name in ["d/2.csv", "d/10.csv", "d/deep/11.csv", "d/.hidden.csv", "d/_temporary/0.csv"] {
        sandbox.write(name, format!("name,n\n{name},1\n"));
    }
    let (top, all) = ("name\nd/2.csv\nd/10.csv\n", "name\nd/2.csv\nd/10.csv\nd/deep/11.csv\n");
    let cases =
        [("'d/*.csv'", top), ("read_csv(['d/2.csv', 'd/1?.csv'])", top), ("'d'", all), ("'d/**/*.csv'", all)];
    for (from, expected) in cases {
        sql(&sandbox, &format!("SELECT name FROM {from}")).prints(expected);
    }
    sql(&sandbox, "SELECT count(*) AS n FROM read_csv('d', filename = true) WHERE name = filename")
        .prints("n\n3\n");
}

#[test]
fn files_with_other_columns_are_united_on_request() {
    let sandbox = Sandbox::new();
    sql(
        &sandbox,
        "COPY (SELECT 1::INT AS a) TO '1.parquet'; COPY (SELECT 'x' AS b, 0.5 AS A) TO '2.parquet'",
    )
    .succeeds();
    sql(&sandbox, "FROM '*.parquet'").fails().says("union_by_name");
    let united = "FROM read_parquet('*.parquet', union_by_name = true) ORDER BY a";
    assert_gives(&sandbox, united, "a,b\n0.5,x\n1.0,\n");
}

#[test]
fn standard_input_is_read_once() {
    let sandbox = Sandbox::new();
    let joined = arguments(&[], "SELECT sum(a.n * b.n) AS s FROM '-' a, '-' b");
    sandbox.pipe(&joined, "n\n1\n2\n").succeeds().prints("s\n9\n");
    sandbox.pipe(&arguments(&[], "FROM '-'; FROM '/dev/stdin'"), "n\n1\n").fails().says("read already");
    sandbox.pipe(&[], "SELECT * FROM '-';\nn\n1\n").fails().says("read already");
}

#[test]
fn a_value_beyond_the_sample_changes_the_type() {
    let sandbox = Sandbox::new();
    let numbers = |count| format!("{:0>7}\n", 1_234_567).repeat(count);
    sandbox.write("late.csv", format!("code\n{}007\n{}", numbers(777_777), numbers(555_555)));
    sql(&sandbox, "SELECT min(code) AS least FROM 'late.csv'").prints("least\n007\n");
}

#[test]
fn a_changed_file_is_read_again() {
    let sandbox = Sandbox::new();
    let query = format!("SELECT sum(n) FROM '{}'", sandbox.path("*.csv").display());
    let mut session = Database::in_memory(Options::default()).unwrap().session();
    for (name, number, sum) in [("a.csv", 1, "1"), ("a.csv", 2, "2"), ("b.csv", 5, "7")] {
        sandbox.write(name, format!("n\n{number}\n"));
        // The same size and time: only the time of the change of status tells.
        let file = std::fs::File::options().write(true).open(sandbox.path(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        for _ in 0..2 {
            assert_eq!(lines(&session.execute(&query).unwrap().rows.unwrap().batches), [sum]);
        }
    }
}

#[test]
fn a_program_can_keep_sql_from_files() {
    let sandbox = with_sales();
    let [old, new] = ["Sales.csv", "new.csv"].map(|name| sandbox.path(name).display().to_string());
    let mut session = Database::in_memory(Options::default().file_access(false)).unwrap().session();
    session.execute("CREATE TABLE t (x INT)").unwrap();
    for statement in [format!("FROM '{old}'"), format!("COPY t FROM '{old}'"), format!("COPY t TO '{new}'")] {
        assert!(
            session.execute(&statement).unwrap_err().to_string().contains("does not let SQL read or write")
        );
    }
}

#[test]
fn files_that_exceed_the_memory_are_streamed() {
    let sandbox = Sandbox::new();
    let rows = "SELECT i, repeat('x', 150) || i AS s FROM generate_series(1, 60000) AS t(i) ORDER BY i";
    sql(&sandbox, &format!("COPY ({rows}) TO 'big.parquet' (ROW_GROUP_SIZE 7000)")).succeeds();
    let small = |sql: &str| sandbox.run(&arguments(&["--memory", "32MB"], sql)).succeeds();
    let totals = "SELECT sum(i) AS i, sum(length(s)) AS s FROM 'big.parquet'";
    assert!(small(&format!("EXPLAIN {totals}")).stdout.contains("Stream 'big.parquet'"));
    small(totals).prints("i,s\n1800030000,9288894\n");
    small("COPY (FROM 'big.parquet') TO 'big.csv'; COPY (FROM 'big.csv') TO 'again.csv' (HEADER false)");
    let expected: String = (1..=60000).map(|i| format!("{i},{}{i}\n", "x".repeat(150))).collect();
    assert!(read(&sandbox, "again.csv") == expected);
}

#[test]
fn files_as_people_save_them_read_alike() {
    let Some(folder) = crate::reference::shared("files/same-as-plain") else { return };
    let query = |path: std::path::PathBuf| {
        let items = "id + 0 AS i, name AS n, CAST(amount * 100 AS INTEGER) AS cents, extract(month FROM day) AS month";
        sql(&Sandbox::new(), &format!("SELECT {items} FROM '{}' ORDER BY 1", path.display())).succeeds()
    };
    let plain = query(folder.join("plain.csv")).stdout;
    assert!(plain.lines().count() > 1);
    folder.read_dir().unwrap().for_each(|entry| _ = query(entry.unwrap().path()).prints(&plain));
}

#[test]
fn a_view_follows_its_files_but_not_into_other_columns() {
    let sandbox = Sandbox::new();
    sandbox.write("v.csv", "a,B\n1,2\n");
    sandbox.query("CREATE VIEW v AS FROM 'v.csv'");
    sandbox.write("v.csv", "a,B\n3,4\n5,6\n");
    assert_eq!(
        sandbox.query("SELECT count(*) AS n, sum(v.b) AS s FROM v JOIN 'v.csv' f USING (a)"),
        "n,s\n2,10\n"
    );
    for (contents, message) in [("B,a\n1,2\n", "have changed"), ("a,B\n1.5,2\n", "was BIGINT")] {
        sandbox.write("v.csv", contents);
        sandbox.run(&["db", "-c", "FROM v"]).fails().says(message);
    }
}

#[test]
fn from_starts_a_query_only_where_one_may_start() {
    let script = "CREATE TABLE t AS FROM (VALUES (1)) v(x); INSERT INTO t FROM t; DELETE FROM t WHERE x = 2;
                  WITH u AS (FROM t WHERE x IS DISTINCT FROM 2) FROM u UNION ALL FROM t WHERE x IN (FROM t);
                  SELECT trim(BOTH ' ' FROM ' a ') AS from, extract(day FROM DATE '2024-01-02') AS union FROM t LIMIT 1";
    sql(&Sandbox::new(), script).succeeds().prints("x\n1\n1\n1\n1\nfrom,union\na,2\n");
    assert!(sql(&with_sales(), "SUMMARIZE FROM 'Sales.csv'").succeeds().stdout.contains("amount"));
}

#[test]
fn prepared_statements_read_and_write_files() {
    let sandbox = with_sales();
    let [from, to] = ["Sales.csv", "out.csv"].map(|name| sandbox.path(name).display().to_string());
    let mut session = Database::in_memory(Options::default()).unwrap().session();
    let copy = session.prepare(&format!("COPY (SELECT item FROM '{from}' WHERE id = $1) TO '{to}'")).unwrap();
    for (id, expected) in [(2, "item\nrye\n"), (3, "item\ntea\n")] {
        assert_eq!(session.run(&copy, &[id.into()]).unwrap().changed, Some(1));
        assert_eq!(read(&sandbox, "out.csv"), expected);
    }
}

#[test]
fn a_query_tells_what_it_left_out_or_may_have_misread() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "Report\n\nname,n\na,1\n,\nb,2\nTotal,3\n");
    for statement in
        ["SELECT sum(n) FROM 't.csv'", "CREATE TABLE t AS FROM 't.csv'", "COPY (FROM 't.csv') TO 'u.csv'"]
    {
        let run = sql(&sandbox, &format!("{statement}; SELECT 1")).succeeds();
        for caution in
            ["t.csv: skip 2", "t.csv: the last row looks like a total", "1 row with only separators"]
        {
            assert_eq!(run.stderr.matches(caution).count(), 1, "{statement}: {}", run.stderr);
        }
    }
    sandbox.write("bad.csv", "a,b\n1,2\n3\n4,5\n");
    sql(&sandbox, "FROM read_csv('bad.csv', rejects = 'r.csv', sample_size = -1)")
        .succeeds()
        .says("1 row rejected");
    sql(&sandbox, "FROM read_csv('bad.csv', ignore_errors = true)").fails().says("set the option rejects");
    // As text, the greatest is 20.25.
    sandbox.write("refund.csv", "id,amount\n1,1234.50\n2,20.25\n3,(7.10)\n");
    sql(&sandbox, "SELECT max(amount) FROM 'refund.csv'")
        .succeeds()
        .says("column \"amount\" is text because of '(7.10)'");
    sql(&sandbox, "SELECT sum(amount) FROM 'refund.csv'").fails().says("is text because of '(7.10)'");
    sql(&sandbox, "SELECT report FROM 't.csv'").fails().says("t.csv: skip 2");
    sandbox.write("dump.tsv", "1\ta\\tb\n2\t\\N\n");
    sql(&sandbox, "FROM 'dump.tsv'").succeeds().says("backslashes are kept");
    let script = "COPY (SELECT 1 AS a) TO 'p.parquet'; FROM read_parquet('p.parquet', skip = 1)";
    sql(&sandbox, script).succeeds().says("the option skip has no effect");
    sandbox.write("plain.csv", "a,b\n1,2\n");
    assert!(!sql(&sandbox, "FROM 'plain.csv'").succeeds().stderr.contains("plain.csv"));
}
