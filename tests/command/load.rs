//! `basalt load`.

use crate::support::Sandbox;

fn with_sales() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sales.csv", "id,item,day\n1,\"nails, long\",2024-01-31\n2,,2024-02-29\n");
    sandbox.run(&["load", "db", "sales.csv"]).succeeds().says("sales: 2 rows").prints("");
    sandbox
}

#[test]
fn a_file_becomes_a_table_with_typed_columns() {
    let found = with_sales().query("SELECT id + 1 AS n, item FROM sales WHERE day < DATE '2024-02-01'");
    assert_eq!(found, "n,item\n2,\"nails, long\"\n");
}

#[test]
fn a_folder_becomes_one_table() {
    let sandbox = Sandbox::new();
    sandbox.write("visits/january.csv", "n\n1\n2\n");
    sandbox.write("visits/february.csv", "n\n4\n");
    sandbox.write("shops.csv", "name\nnorth\n");
    sandbox.run(&["load", "db", "visits", "shops.csv"]).succeeds().says("Loaded 4 rows");
    assert_eq!(sandbox.query(".tables\nSELECT sum(n) AS total FROM visits"), "shops\nvisits\ntotal\n7\n");
}

#[test]
fn parquet_loads() {
    let sandbox = with_sales();
    // A database's own data files are plain Parquet.
    let manifest: serde_json::Value =
        serde_json::from_slice(&std::fs::read(sandbox.path("db/manifest.json")).unwrap()).unwrap();
    let file = sandbox.path("db").join(manifest["tables"][0]["files"][0]["path"].as_str().unwrap());
    std::fs::copy(file, sandbox.path("again.parquet")).unwrap();
    sandbox.run(&["load", "db", "again.parquet"]).succeeds();
    assert_eq!(
        sandbox.query("SELECT * FROM again ORDER BY id"),
        sandbox.query("SELECT * FROM sales ORDER BY id")
    );
    sandbox.query("CREATE OR REPLACE TABLE again (id INTEGER, item VARCHAR NOT NULL, day DATE)");
    sandbox.run(&["load", "db", "again.parquet", "--append"]).fails().says("again.parquet, row 2: ");
}

#[test]
fn a_dat_file_gets_the_columns_of_its_tpcds_table() {
    let sandbox = Sandbox::new();
    sandbox.write("income_band.dat", "1|0|10000|\n2|10001||\n");
    sandbox.run(&["load", "db", "income_band.dat"]).succeeds();
    let found = sandbox.query("SELECT * FROM income_band ORDER BY 1");
    assert_eq!(found, "ib_income_band_sk,ib_lower_bound,ib_upper_bound\n1,0,10000\n2,10001,\n");
}

#[test]
fn an_existing_table_needs_append_or_replace() {
    let sandbox = with_sales();
    sandbox
        .run(&["load", "db", "sales.csv"])
        .fails()
        .says("\"sales\" already exists: use --append or --replace");
    sandbox.run(&["load", "db", "sales.csv", "--append"]).succeeds();
    assert_eq!(sandbox.query("SELECT count(*) AS n FROM sales"), "n\n4\n");

    sandbox.write("new/sales.csv", "amount\n9\n");
    sandbox.run(&["load", "db", "new/sales.csv", "--replace"]).succeeds();
    assert_eq!(sandbox.query("SELECT * FROM sales"), "amount\n9\n");
}

#[test]
fn two_paths_do_not_silently_become_one_table() {
    let sandbox = Sandbox::new();
    sandbox.write("a/t.csv", "n\n1\n");
    sandbox.write("b/t.csv", "n\n2\n");
    sandbox.run(&["load", "db", "a/t.csv", "b/t.csv", "--replace"]).fails().says("two paths");
    sandbox.run(&["load", "db", "a/t.csv", "b/t.csv", "--append"]).succeeds();
    assert_eq!(sandbox.query("SELECT n FROM t ORDER BY n"), "n\n1\n2\n");
}

#[test]
fn a_bad_file_names_its_line_and_loads_nothing() {
    let sandbox = with_sales();
    sandbox.write("good.csv", "n\n1\n");
    sandbox.write("ragged.csv", "a,b\n1,2\n3,4,5\n");
    sandbox.run(&["load", "db", "good.csv", "ragged.csv"]).fails().says("ragged.csv, line 3");
    assert_eq!(sandbox.query(".tables"), "sales\n");
}

#[test]
fn a_table_that_fails_undoes_those_loaded_before_it() {
    let sandbox = with_sales();
    sandbox.write("good.csv", "n\n1\n");
    sandbox.write("more/sales.csv", "id,item,day\nthree,screws,2024-03-01\n");
    sandbox.run(&["load", "db", "good.csv", "more/sales.csv", "--append"]).fails().says("\"id\"");
    assert_eq!(sandbox.query(".tables\nSELECT count(*) AS n FROM sales"), "sales\nn\n2\n");
}

#[test]
fn a_value_that_does_not_fit_names_its_file_and_line() {
    let sandbox = Sandbox::new();
    sandbox.query("CREATE TABLE t (price DECIMAL(5, 2) NOT NULL, code VARCHAR(3))");
    // The bad row is in a later part, and a quoted line break comes before it.
    let good = format!("price,code\n1.5,\"a\nb\"\n{}", "2.5,abc\n".repeat(200_000));
    for (row, problem) in [
        ("free,abc", "column \"price\" has type DECIMAL(5,2) and cannot hold"),
        ("1000.5,abc", "column \"price\" has type DECIMAL(5,2) and cannot hold '1000.5'"),
        (",abc", "column \"price\" is NOT NULL"),
        ("1.5,abcd", "column \"code\" has type VARCHAR(3) and cannot hold 'abcd'"),
    ] {
        sandbox.write("t.csv", format!("{good}{row}\n"));
        sandbox
            .run(&["load", "db", "t.csv", "--append"])
            .fails()
            .says(&format!("t.csv, line 200004: {problem}"));
    }
}

#[test]
fn a_bad_source_leaves_no_database() {
    let sandbox = Sandbox::new();
    sandbox.run(&["load", "db", "gone.csv"]).fails().says("gone.csv");
    sandbox.run(&["load", "db", "--tpcds", "0"]).fails().says("scale");
    assert!(!sandbox.path("db").exists());
}

#[test]
fn a_load_says_what_it_detected() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", b"Kasse\n\nwer;wann;was\nJ\xfcrgen;24.12.2023;1.200,50\nEva;01.01.2024;NA\n");
    let run = sandbox.run(&["load", "db", "t.csv"]).succeeds();
    let guesses = [
        "encoding windows-1252, header true, delimiter ';'",
        "skip 2",
        "decimal_separator ',' in was",
        "thousands '.' in was",
        "dateformat day-first in wann",
        "null 'NA'",
        "wer VARCHAR, wann DATE, was DECIMAL(18,2)",
    ];
    guesses.into_iter().fold(run, |run, guess| run.says(guess));
    assert_eq!(
        sandbox.query("SELECT * FROM t"),
        "wer,wann,was\nJürgen,2023-12-24,1200.50\nEva,2024-01-01,\n"
    );
}

#[test]
fn flags_settle_what_is_ambiguous() {
    let (sandbox, rows) = (Sandbox::new(), "01/02/2024,-9\n");
    let load = |flags: &[&str]| sandbox.pipe(&[&["load", "db", "-", "--table", "t"], flags].concat(), rows);
    load(&[]).fails().says("column \"column1\"").says("set the option --dateformat to '%d/%m/%Y' or");
    load(&["--delimiter", "ab"]).exits_with(2).says("--delimiter: it must be one ASCII character");
    load(&["--dateformat", "%d/%m/%Y", "--no-header", "--names", "day,n", "--null", "-9"]).succeeds();
    load(&["--dateformat", "%m/%d/%Y", "--append"]).succeeds();
    assert_eq!(sandbox.query("SELECT * FROM t ORDER BY day"), "day,n\n2024-01-02,-9\n2024-02-01,\n");
}

#[test]
fn rejects_keep_the_bad_rows_of_all_tables() {
    let sandbox = with_sales();
    sandbox.write("more/sales.csv", "id,item,day\n3,saw,2024-03-01\nfour,axe,2024-03-02\n");
    sandbox.write("shops.csv", "n,name\n1,north\n2\n");
    let load = ["load", "db", "more/sales.csv", "shops.csv", "--append", "--rejects", "bad.csv"];
    sandbox.run(&load).succeeds().says("1 row rejected, and kept in bad.csv").says("Loaded 2 rows");
    assert_eq!(
        std::fs::read_to_string(sandbox.path("bad.csv")).unwrap(),
        "file,line,problem,row\n\
         \"more/sales.csv\",3,\"column \"\"id\"\" has type BIGINT and cannot hold 'four'\",\"four,axe,2024-03-02\"\n\
         \"shops.csv\",3,\"the row has 1 field instead of 2\",\"2\"\n"
    );
}

#[test]
fn a_large_file_that_misleads_its_sample_still_loads_whole() {
    let sandbox = Sandbox::new();
    let rows = format!("7,,{}\n", "x".repeat(300)).repeat(30_000);
    sandbox.write("t.csv", [format!("n,late,text\n{rows}0.5,2024-01-31,Ren").as_bytes(), b"\xe9\n"].concat());
    sandbox.run(&["load", "db", "t.csv"]).succeeds().says("windows-1252").says("late DATE");
    let found = sandbox.query("SELECT sum(n) AS n, max(late) AS late, min(text) AS text FROM t");
    assert_eq!(found, "n,late,text\n210000.5,2024-01-31,René\n");
    sandbox.write("t.csv", format!("n,late,text\n{rows}1\n"));
    sandbox.run(&["load", "db", "t.csv", "--replace"]).fails().says("line 30002").says("--null-padding");
}
