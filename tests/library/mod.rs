//! The `engine` crate, as a program that embeds it meets it. The examples of `docs/library.md` are doctests.

mod prepared;
mod registered;
mod streams;

use basalt_engine::{Database, DeviceMode, Options, Outcome, Result, RowStream, Session};

use crate::sql_logic::lines;
use crate::support::emulated_gpus;

fn options() -> Options {
    Options::default().device(DeviceMode::Cpu).emulated_gpus(emulated_gpus())
}

fn database() -> Database {
    Database::in_memory(options()).unwrap()
}

#[track_caller]
fn run_all(session: &mut Session, statements: &[&str]) {
    for sql in statements {
        session.execute(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    }
}

/// The rows, with `|` between them and a space between values, or the error's message.
fn text(outcome: Result<Outcome<RowStream>>) -> Result<String, String> {
    let batches = outcome.and_then(|outcome| outcome.rows.into_iter().flatten().collect::<Result<Vec<_>>>());
    Ok(lines(&batches.map_err(|error| error.to_string())?).join("|").replace('\t', " "))
}

#[track_caller]
fn assert_fails<T>(result: Result<T, impl ToString>, expected: &str) {
    let message = result.err().unwrap_or_else(|| panic!("no error with {expected:?}")).to_string();
    assert!(message.contains(expected), "expected {expected:?} in: {message}");
}
