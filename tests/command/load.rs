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
        ("free,abc", "column \"price\" of table \"t\" has type DECIMAL(5,2) and cannot hold"),
        ("1000.5,abc", "column \"price\" of table \"t\" has type DECIMAL(5,2) and cannot hold '1000.5'"),
        (",abc", "column \"price\" of table \"t\" is NOT NULL"),
        ("1.5,abcd", "column \"code\" of table \"t\" has type VARCHAR(3) and cannot hold 'abcd'"),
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
