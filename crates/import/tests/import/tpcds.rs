use basalt_import::tpcds::tables;
use tpcdsgen::config::SessionBuilder;
use tpcdsgen_arrow::{CatalogSalesArrow, InventoryArrow, ItemArrow, StoreReturnsArrow};

use super::*;

fn generated(scale: f64, table: &str) -> Box<dyn Source> {
    tables(scale).unwrap().into_iter().find(|(name, _)| name == table).unwrap().1
}

/// Items keep a history, in which a row depends on the one before; sales and returns are counted in orders.
#[test]
fn parts_add_up_to_what_one_generator_makes() {
    let session = |scale| SessionBuilder::new().with_scale_factor(scale).build().unwrap();
    let cases: [(&str, f64, Box<dyn Iterator<Item = _>>); 4] = [
        ("item", 10.0, Box::new(ItemArrow::new(session(10.0)))),
        ("catalog_sales", 0.1, Box::new(CatalogSalesArrow::new(session(0.1)))),
        ("store_returns", 0.3, Box::new(StoreReturnsArrow::new(session(0.3)))),
        ("inventory", 0.1, Box::new(InventoryArrow::new(session(0.1)))),
    ];
    let pool = rayon::ThreadPoolBuilder::new().num_threads(7).build().unwrap();
    for (table, scale, whole) in cases {
        let source = pool.install(|| generated(scale, table));
        let whole = concat_batches(&source.schema(), &whole.map(Result::unwrap).collect::<Vec<_>>()).unwrap();
        assert!(source.parts() > 1 && read_source(source.as_ref()).unwrap() == whole, "{table}");
        assert!((whole.num_rows() as f64 / source.expected_rows() as f64 - 1.0).abs() < 0.02, "{table}");
    }
}

#[test]
fn the_scale_is_checked() {
    for scale in [0.0, -1.0, f64::NAN, 1e9] {
        assert!(tables(scale).is_err_and(|error| error.to_string().contains("scale")));
    }
}

#[test]
fn every_table_reads_back_from_its_dat_file() {
    let folder = TempDir::new().unwrap();
    let mut expected = Vec::new();
    for (name, source) in tables(0.001).unwrap() {
        let batch = source.read(0).unwrap().next().transpose().unwrap();
        let batch = batch.unwrap_or_else(|| RecordBatch::new_empty(source.schema()));
        let rows: Vec<_> = lines(&batch.slice(0, batch.num_rows().min(300)), "")
            .into_iter()
            .map(|line| line + "|\n")
            .collect();
        let (first, second) = rows.split_at(rows.len() / 2);
        std::fs::write(folder.path().join(format!("{name}_2_10.dat")), first.concat()).unwrap();
        std::fs::write(folder.path().join(format!("{name}_10_10.dat")), second.concat()).unwrap();
        expected.push((name, source.schema(), rows));
    }
    let tables = Tables::find(&[&folder], &Options::default()).unwrap();
    assert_eq!((tables.names().count(), expected.len()), (24, 24));
    for (name, schema, rows) in expected {
        let index = tables.names().position(|own| own == name).unwrap();
        let batch = read_source(tables.open(index, &Options::default()).unwrap().source.as_ref()).unwrap();
        assert_eq!(batch.schema(), schema);
        assert_eq!(lines(&batch, "").into_iter().map(|line| line + "|\n").collect::<Vec<_>>(), rows);
    }
}

#[test]
fn dat_text_is_utf8_or_latin1_and_has_no_quoting() {
    let batch = read_file("reason.dat", b"1|C\xd4TE|\"x|\n2|C\xc3\x94TE||\n").unwrap();
    assert_eq!(lines(&batch, "NULL"), ["1|CÔTE|\"x", "2|CÔTE|NULL"]);
}

#[test]
fn a_bad_dat_file_names_its_line() {
    assert_fails(
        read_file("reason.dat", "1|a|b|\n2|a|\n"),
        "reason.dat, line 2: the row has 2 fields instead of 3",
    );
    assert_fails(read_file("reason.dat", "1|a|b|\n2|a|cut of"), "line 2: the row does not end with |");
    assert_fails(
        read_file("reason.dat", "1|a|b|\nx|a|b|\n"),
        "line 2: column \"r_reason_sk\" has type INTEGER",
    );
    assert_fails(read_file("reason.dat", "|a|b|\n"), "line 1: column \"r_reason_sk\" is NOT NULL");
    assert_has(&shown("raisin.dat", "1|\n", &[("format", "dat")]), "named after a TPC-DS table");
}
