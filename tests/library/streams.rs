//! Results that are made as they are read.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use basalt_engine::{Database, RowStream, Session};

use super::{assert_fails, database, options, run_all, text};

const ENDLESS: &str = "SELECT value FROM generate_series(1, 1000000000000) AS s(value)";
const CREATE: &str =
    "CREATE TABLE t AS SELECT value AS v FROM generate_series(1, 300000) AS s(value) ORDER BY v";

fn stream(session: &mut Session, sql: &str) -> RowStream {
    session.stream(sql).unwrap().rows.unwrap()
}

fn numbers(stream: RowStream) -> impl Iterator<Item = i64> {
    stream.flat_map(|batch| batch.unwrap().column(0).as_primitive::<Int64Type>().values().to_vec())
}

#[test]
fn a_stream_keeps_little_ahead_of_its_reader() {
    let mut session = database().session();
    let progress = session.progress();
    let mut rows = numbers(stream(&mut session, ENDLESS));
    assert!(rows.by_ref().take(1_000_000).eq(1..=1_000_000));
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!((1_000_000..3_000_000).contains(&progress.rows_read()), "{progress:?}");
}

#[test]
fn a_waiting_stream_has_its_snapshot_and_no_gpu() {
    for device in ["cpu", "gpu"] {
        let database = database();
        let mut session = database.session();
        run_all(&mut session, &[CREATE, &format!("SET basalt.device = '{device}'")]);
        let rows = stream(&mut session, "SELECT v FROM t WHERE v <= 70000 ORDER BY v DESC");
        assert!(database.device_status().iter().all(|device| device.leases == 0));
        run_all(&mut session, &["DROP TABLE t"]);
        assert!(std::thread::spawn(|| numbers(rows).eq((1..=70_000).rev())).join().unwrap(), "on {device}");
    }
}

#[test]
fn a_table_streams_in_its_own_order() {
    let mut session = database().session();
    session.progress();
    run_all(&mut session, &[CREATE]);
    assert!(numbers(stream(&mut session, "SELECT v + 1 FROM t")).eq(2..=300_001));
    for (skip, fetch) in [(0, 3), (10_000, 50_000), (299_998, 5)].repeat(5) {
        let rows = stream(&mut session, &format!("SELECT v + 1 FROM t LIMIT {fetch} OFFSET {skip}"));
        assert!(numbers(rows).eq((2..=300_001).skip(skip).take(fetch)), "{fetch} after {skip}");
    }
}

#[test]
fn a_sort_beyond_the_memory_limit_streams_whole() {
    let mut session = Database::in_memory(options().memory(32 << 20)).unwrap().session();
    let sql = "SELECT value FROM generate_series(1, 3000000) AS s(value) ORDER BY value DESC";
    assert!(numbers(stream(&mut session, sql)).eq((1..=3_000_000).rev()));
}

#[test]
fn a_late_error_is_the_last_item_and_aborts_the_transaction() {
    let mut session = database().session();
    run_all(&mut session, &["BEGIN"]);
    let mut rows = stream(&mut session, &ENDLESS.replacen("value", "1 / (value - 5000000)", 1));
    assert!(rows.next().unwrap().is_ok());
    assert_fails(rows.find(Result::is_err).unwrap(), "zero");
    assert!(rows.next().is_none() && session.is_aborted());
    assert_fails(session.execute("COMMIT"), "rolled back");
}

#[test]
fn cancelling_stops_the_stream_that_was_last_read() {
    let mut session = database().session();
    let (mut first, mut second) = (stream(&mut session, ENDLESS), stream(&mut session, ENDLESS));
    first.next().unwrap().unwrap();
    session.canceller().cancel();
    assert!(first.next().unwrap().unwrap_err().is_cancelled());
    assert!(second.by_ref().take(3).all(|batch| batch.is_ok()));

    let count = "SELECT count(*) FROM basalt_queries";
    assert_eq!(text(session.stream(count)).as_deref(), Ok("2"));
    drop(second);
    assert_eq!(text(session.stream(count)).as_deref(), Ok("1"));
}

#[test]
fn a_timeout_covers_the_reading() {
    let mut session = database().session();
    run_all(&mut session, &["SET statement_timeout = '200ms'"]);
    let rows = session
        .stream(ENDLESS)
        .and_then(|outcome| outcome.rows.unwrap().try_for_each(|batch| batch.map(drop)));
    assert_fails(rows, "statement_timeout");
}
