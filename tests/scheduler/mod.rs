//! Small GPUs, several of them, many users and failures. The GPUs here are always emulated.
//!
//! The expected rows are those of a CPU run, which the SQL tests hold to DuckDB's.
#![cfg(feature = "emulator")]

mod faults;
mod memory;
mod sharing;
mod users;

use arrow::util::pretty::pretty_format_batches;
use basalt_engine::{Database, DeviceMode, Options, Result, Session};

/// Sales ascend by `id` and `day`. A fifth of them have a return.
fn shop(sales: usize, options: Options) -> Database {
    let database = Database::in_memory(options).unwrap();
    let tables = [
        "CREATE TABLE shops AS SELECT i AS id, 'city ' || i % 7 AS city FROM generate_series(1, 40) AS s(i)"
            .to_owned(),
        format!(
            "CREATE TABLE sales AS SELECT i AS id, i / 1000 AS day, nullif(i * 7 % 45, 0) AS shop, \
             nullif(i * 7919 % 50021, 1) AS customer, 'item ' || i * 31 % 997 AS item, \
             (nullif(i * 37 % 1009, 3) * 0.25)::DECIMAL(7, 2) AS price FROM generate_series(1, {sales}) AS s(i)"
        ),
        "CREATE TABLE returns AS SELECT id + 2 AS sale, price AS refund FROM sales WHERE id % 5 = 0"
            .to_owned(),
    ];
    tables.iter().for_each(|sql| _ = session(&database, DeviceMode::Cpu).execute(sql).unwrap());
    database
}

fn gpus(count: usize) -> Options {
    Options::default().emulated_gpus(count)
}

fn session(database: &Database, device: DeviceMode) -> Session {
    let mut session = database.session();
    session.execute(&format!("SET basalt.device = '{device}'")).unwrap();
    session
}

fn text(session: &mut Session, sql: &str) -> Result<String> {
    Ok(pretty_format_batches(&session.execute(sql)?.rows.unwrap().batches).unwrap().to_string())
}

/// Checks the rows of `sql` on `device`, and returns its EXPLAIN ANALYZE.
#[track_caller]
fn check(database: &Database, device: DeviceMode, sql: &str) -> String {
    let expected = text(&mut session(database, DeviceMode::Cpu), sql).unwrap();
    let mut session = session(database, device);
    let actual = text(&mut session, sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    assert!(actual == expected && expected.lines().count() > 4, "{sql}:\n{actual:.2000}\n{expected:.2000}");
    text(&mut session, &format!("EXPLAIN ANALYZE {sql}")).unwrap()
}

/// Nothing but cached columns is left on any device.
#[track_caller]
fn assert_idle(database: &Database) {
    for device in database.device_status() {
        assert_eq!((device.leases, device.reserved), (0, device.cached.iter().map(|column| column.1).sum()));
    }
}
