//! Writes and transactions beyond what one session in memory can show: other sessions, other processes, kills and
//! damage. `tests/sql/write` has the statements' meanings, and the store's own tests fail each file operation.

mod concurrency;
mod folders;
mod kills;

use std::path::Path;

use basalt_engine::{Database, DeviceMode, Options, Result, Session};

use crate::sql_logic::lines;

fn open(folder: &Path) -> Database {
    Database::open(folder, Options::default().device(DeviceMode::Cpu)).unwrap()
}

/// Runs statements that end with semicolons, and gives the rows of the last, with `|` between them.
fn attempt(session: &mut Session, script: &str) -> Result<String> {
    let mut rows = None;
    for sql in script.split(';').filter(|sql| !sql.trim().is_empty()) {
        rows = session.execute(sql)?.rows;
    }
    Ok(rows.map_or(String::new(), |rows| lines(&rows.batches).join("|").replace('\t', " ")))
}

#[track_caller]
fn run(session: &mut Session, script: &str) -> String {
    attempt(session, script).unwrap_or_else(|error| panic!("{script}: {error}"))
}
