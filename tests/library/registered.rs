//! Arrow batches as tables.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, Int32Array, LargeStringArray, RecordBatch};
use arrow::datatypes::Int8Type;
use basalt_engine::Database;

use super::{assert_fails, database, options, run_all, text};

fn batch() -> RecordBatch {
    let columns: [(&str, ArrayRef); 3] = [
        ("Id", Arc::new(Int32Array::from(vec![Some(1), Some(2), None, Some(4)]))),
        ("kind", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a", "b", "b", "a"]))),
        ("note", Arc::new(LargeStringArray::from(vec!["w", "x", "y", "z"]))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[test]
fn slices_and_dictionaries_are_read_on_both_devices() {
    let database = database();
    database
        .register("Things", batch().schema(), vec![batch().slice(1, 3), batch().slice(0, 0), batch()])
        .unwrap();
    let mut session = database.session();
    for device in ["cpu", "gpu"] {
        run_all(&mut session, &[&format!("SET basalt.device = '{device}'")]);
        let sql = "SELECT kind, count(*), sum(id), min(note) FROM things GROUP BY kind ORDER BY kind";
        assert_eq!(text(session.stream(sql)).as_deref(), Ok("a 3 9 w|b 4 4 x"));
    }
}

#[test]
fn a_registered_table_is_only_read_and_never_stored() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path(), options()).unwrap();
    database.register("things", batch().schema(), vec![batch()]).unwrap();
    let mut session = database.session();
    for sql in
        ["INSERT INTO things VALUES (5, 'c', '')", "DROP TABLE things", "CREATE TABLE things (v INTEGER)"]
    {
        assert_fails(session.execute(sql), "is registered");
    }
    run_all(&mut session, &["CREATE TABLE kept AS SELECT * FROM things"]);
    assert_eq!(text(session.stream("SHOW TABLES")).as_deref(), Ok("kept|things"));
    assert_fails(database.register("KEPT", batch().schema(), Vec::new()), "already exists");

    let mut other = Database::open(folder.path(), options()).unwrap().session();
    assert_eq!(text(other.stream("SHOW TABLES")).as_deref(), Ok("kept"));
    assert_eq!(text(other.stream("SELECT sum(id) FROM kept")).as_deref(), Ok("7"));
}

#[test]
fn a_name_can_be_given_other_rows_or_none() {
    let database = database();
    let mut session = database.session();
    for batches in [2, 0] {
        database.register("things", batch().schema(), vec![batch(); batches]).unwrap();
        assert_eq!(text(session.stream("SELECT count(*) FROM things")), Ok((4 * batches).to_string()));
    }
    let narrow = batch().project(&[0]).unwrap();
    assert_fails(database.register("things", batch().schema(), vec![batch(), narrow]), "batch 1");
    assert!(database.unregister("THINGS") && !database.unregister("things"));
    assert_fails(session.execute("SELECT * FROM things"), "does not exist");
}
