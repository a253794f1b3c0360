//! Files in SQL. `scripts/check_files.py` has the cases that need DuckDB to write or read a file.

mod copy_from;
mod copy_to;
mod nested;
mod queries;
mod remote;
mod skipping;

use crate::support::{Run, Sandbox};

fn arguments<'a>(options: &[&'a str], sql: &'a str) -> Vec<&'a str> {
    [options, &["--format", "csv", "-c", sql]].concat()
}

/// Runs SQL without a database, and prints CSV.
fn sql(sandbox: &Sandbox, sql: &str) -> Run {
    sandbox.run(&arguments(&[], sql))
}

/// As [`sql`], where an operator that cannot run on the GPU is an error.
fn on_gpu(sandbox: &Sandbox, sql: &str) -> Run {
    sandbox.run_with_gpu(&arguments(&["--device", "gpu"], sql))
}

#[track_caller]
fn assert_gives(sandbox: &Sandbox, query: &str, expected: &str) {
    sql(sandbox, query).succeeds().prints(expected);
    on_gpu(sandbox, query).succeeds().prints(expected);
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.path(name)).unwrap()
}

/// The names in a folder, hidden ones too.
fn names_in(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = sandbox.path(folder).read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
