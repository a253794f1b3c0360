//! What a database's folder keeps, and what the command says when it is damaged or in use.

use std::fs;

use super::*;
use crate::support::{Sandbox, repository};

const SALES: &str = "CREATE TABLE sales (id INTEGER PRIMARY KEY, price DECIMAL(5, 2) CHECK (price > 0), \
    shop VARCHAR NOT NULL DEFAULT 'web'); INSERT INTO sales VALUES (1, 1.50, 'mall')";

fn file_of(sandbox: &Sandbox, table: &str) -> std::path::PathBuf {
    open(&sandbox.path("db")).store().snapshot().table(table).unwrap().files().next().unwrap().to_owned()
}

#[test]
fn a_load_meets_the_same_defaults_and_constraints() {
    let sandbox = Sandbox::new();
    sandbox.query(SALES);
    for (rows, problem) in [
        ("id,price\n2,1\n3,-1\n", "sales.csv, line 3: the row (price = -1.00) violates the check constraint"),
        ("id,price\n2,1\n1,1\n", "duplicate key (id) = (1)"),
        ("id,price\n2,1\n2,1\n", "duplicate key (id) = (2)"),
        ("id,price\n2,1\n,1\n", "sales.csv, line 3: column \"id\" is NOT NULL"),
        ("id\n2\n", "\"price\" of table \"sales\" is missing"),
    ] {
        sandbox.write("sales.csv", rows);
        sandbox.run(&["load", "db", "sales.csv", "--append"]).fails().says(problem);
    }
    sandbox.write("sales.csv", "id,price,shop\n2,1,web\n3,0,web\n");
    sandbox.run(&["db", "-c", "COPY sales FROM 'sales.csv' (HEADER)"]).fails().says("sales_price_check");
    sandbox.write("sales.csv", "price,id\n2,2\n");
    sandbox.run(&["load", "db", "sales.csv", "--append"]).succeeds();
    sandbox.run(&["db", "-c", "COPY sales (price, id) FROM 'sales.csv' (HEADER)"]).fails().says("sales_pkey");
    assert_eq!(sandbox.query("SELECT * FROM sales ORDER BY id"), "id,price,shop\n1,1.50,mall\n2,2.00,web\n");
}

#[test]
fn a_load_can_name_a_schema() {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE SCHEMA raw");
    sandbox.write("rows.csv", "id\n1\n");
    sandbox.run(&["load", "db", "rows.csv", "--table", "raw.t"]).succeeds();
    assert_eq!(sandbox.query("SELECT id FROM raw.t; DROP SCHEMA raw CASCADE; SHOW TABLES"), "id\n1\nname\n");
}

#[test]
fn views_that_each_read_the_last_one_twice_stay_small() {
    let sandbox = Sandbox::new();
    let view = |n: u32| {
        format!("CREATE VIEW v{} AS SELECT x.a + y.a AS a FROM v{n} x JOIN v{n} y ON x.a = y.a;", n + 1)
    };
    sandbox.query(&format!("CREATE TABLE v0 AS SELECT 1 AS a; {}", (0..24).map(view).collect::<String>()));
    assert_eq!(sandbox.query("SELECT a FROM v24"), format!("a\n{}\n", 1 << 24));
}

#[test]
fn the_schema_command_prints_what_makes_the_same_database() {
    let (sandbox, copy) = (Sandbox::new(), Sandbox::new());
    sandbox.query(&format!("{SALES}; CREATE VIEW shops (name) AS SELECT DISTINCT shop FROM sales"));
    let schema = sandbox.query(".schema");
    for part in
        ["DEFAULT 'web'", "PRIMARY KEY (id)", "CHECK (price > 0)", "VIEW shops (name) AS SELECT DISTINCT"]
    {
        assert!(schema.contains(part), "{schema}");
    }
    assert_eq!(copy.query(&format!("{schema}\n.schema")), schema);
}

#[test]
fn a_script_that_ends_in_a_transaction_commits_none_of_it() {
    let sandbox = Sandbox::new();
    sandbox.query(SALES);
    sandbox.run(&["db", "-c", "BEGIN; DELETE FROM sales"]).succeeds().says("rolled back");
    sandbox.run(&["db", "-c", "BEGIN; DELETE FROM sales; SELECT 1 / 0; COMMIT"]).fails().says("rolled back");
    assert_eq!(sandbox.query("SELECT count(*) AS n FROM sales"), "n\n1\n");
}

#[test]
fn check_names_each_damaged_file_and_other_tables_stay_usable() {
    let sandbox = Sandbox::new();
    let tables = ["altered", "missing", "truncated", "whole"];
    sandbox.query(&tables.map(|name| format!("CREATE TABLE {name} AS SELECT 1 AS v;")).concat());
    sandbox
        .run(&["check", "db"])
        .succeeds()
        .prints(&tables.map(|name| format!("{name}: ok, 1 row in 1 file\n")).concat());

    let files = tables.map(|name| file_of(&sandbox, name));
    let mut bytes = fs::read(&files[0]).unwrap();
    bytes[10] ^= 1;
    fs::write(&files[0], &bytes).unwrap();
    fs::remove_file(&files[1]).unwrap();
    fs::write(&files[2], &bytes[..20]).unwrap();
    let check = sandbox.run(&["check", "db"]).fails().says("3 of 4 tables");
    assert!(check.stdout.ends_with("truncated: 1 of 1 file damaged\nwhole: ok, 1 row in 1 file\n"));
    for (table, file) in tables.iter().zip(&files).take(3) {
        let name = file.file_name().unwrap().to_str().unwrap();
        assert!(check.stderr.contains(name), "{}", check.stderr);
        sandbox.run(&["db", "-c", &format!("UPDATE {table} SET v = v + 1")]).fails().says(name);
    }
    assert_eq!(sandbox.query("UPDATE whole SET v = 2 RETURNING v"), "v\n2\n");
    sandbox.query("DROP TABLE altered, missing; TRUNCATE truncated");
    sandbox.run(&["check", "db"]).succeeds();
    sandbox.run(&["check", "nowhere"]).fails().says("nowhere");
    assert!(!sandbox.path("nowhere").exists());
}

#[test]
fn while_one_process_writes_another_reads_but_is_told_who_writes() {
    let sandbox = Sandbox::new();
    sandbox.query(SALES);
    let mut write = open(&sandbox.path("db")).store().write().unwrap();
    write.truncate("sales").unwrap();
    assert_eq!(sandbox.query("SELECT id FROM sales"), "id\n1\n");
    sandbox.run(&["db", "-c", "DELETE FROM sales"]).fails().says(&format!("process {}", std::process::id()));
}

#[test]
fn names_never_reach_the_file_system() {
    let sandbox = Sandbox::new();
    sandbox.query(r#"CREATE SCHEMA "../.."; CREATE TABLE "../.."."../x" AS SELECT 1 AS v; CREATE TABLE "../x" AS SELECT 2 AS v"#);
    assert_eq!(
        sandbox.query(r#"UPDATE "../x" SET v = v + (SELECT v FROM "../.."."../x") RETURNING v"#),
        "v\n3\n"
    );
    assert_eq!(sandbox.path(".").read_dir().unwrap().count(), 1);
}

#[test]
fn small_changes_rewrite_only_their_segments_and_files_stay_few() {
    let folder = tempfile::TempDir::new().unwrap();
    let database = open(folder.path());
    let mut session = database.session();
    let files =
        || Vec::from_iter(database.store().snapshot().table("t").unwrap().files().map(Path::to_owned));
    run(&mut session, "CREATE TABLE t AS SELECT i AS id, 0 AS v FROM generate_series(1, 65536) i");
    run(&mut session, "INSERT INTO t SELECT id + 65536, v FROM t");
    let loaded = files();
    run(&mut session, "ALTER TABLE t ADD COLUMN w INTEGER DEFAULT 7, DROP COLUMN v");
    assert_eq!((files(), loaded.len()), (loaded.clone(), 2));
    run(&mut session, "UPDATE t SET w = 8 WHERE id = 70000");
    assert!(files()[0] == loaded[0] && files()[1] != loaded[1]);
    let large = files();
    run(&mut session, &"INSERT INTO t SELECT 0, 1 FROM generate_series(1, 20);".repeat(200));
    assert!(files().starts_with(&large) && files().len() <= 7, "{:?}", files());
    assert_eq!(folder.path().join("data").read_dir().unwrap().count(), files().len());
    let counts = "SELECT w, count(*) FROM t GROUP BY w ORDER BY w";
    assert_eq!(run(&mut open(folder.path()).session(), counts), "1 4000|7 131071|8 1");
}

/// The fixture was made by the script beside it, and is never written again.
#[test]
fn a_database_of_format_2_opens_with_all_its_rules() {
    let (sandbox, fixture) = (Sandbox::new(), repository().join("crates/store/tests/fixtures/format-2"));
    let files = fixture
        .join("data")
        .read_dir()
        .unwrap()
        .map(|file| Path::new("data").join(file.unwrap().file_name()));
    for file in files.chain(["manifest.json".into()]) {
        sandbox.write(&format!("db/{}", file.display()), fs::read(fixture.join(&file)).unwrap());
    }
    sandbox.run(&["check", "db"]).succeeds();
    let mut session = open(&sandbox.path("db")).session();
    let sales = "SELECT * FROM shop.sales WHERE id < 4 OR id > 300 ORDER BY id";
    assert_eq!(run(&mut session, sales), "1 item 1 1 web|2 item 2 2 web|3 item 3 3 web|301 tea 0.5 mall");
    assert_eq!(run(&mut session, "SELECT * FROM takings ORDER BY shop"), "mall 0.5|web 45150");
    assert_eq!(run(&mut session, "INSERT INTO shop.sales (id) VALUES (0) RETURNING *"), "0 NULL 1 web");
    for (sql, problem) in [
        ("INSERT INTO shop.sales (id) VALUES (1)", "sales_pkey"),
        ("INSERT INTO shop.sales (id, item) VALUES (999, 'tea')", "sales_name_key"),
        ("INSERT INTO shop.sales (id, price) VALUES (999, 0)", "sales_price_check"),
        ("DROP TABLE shop.sales", "takings"),
    ] {
        assert!(attempt(&mut session, sql).unwrap_err().to_string().contains(problem), "{sql}");
    }
    // The files still have a dropped column, which must not come back.
    assert_eq!(
        run(&mut session, "ALTER TABLE shop.sales ADD note VARCHAR; SELECT count(note) FROM shop.sales"),
        "0"
    );
}

#[test]
fn the_benchmark_runs_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let args = ["bench", "writes", "--commits", "30", "--rows", "2000", "--folder", ".", "--device", "both"];
    let report = sandbox.run_with_gpu(&args).succeeds().stdout;
    assert!(report.contains("30 commits") && report.contains("append 1,000 rows"), "{report}");
    assert_eq!(sandbox.path(".").read_dir().unwrap().count(), 0);
}
