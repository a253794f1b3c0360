//! The binary, killed at random moments while it commits.

use std::io::{BufRead, BufReader, Write};
use std::thread;
use std::time::Instant;

use super::*;
use crate::support::Sandbox;

const KILLS: usize = 200;

/// Changes three tables, and then acknowledges the commit by printing its number.
fn transaction(number: u64) -> String {
    format!(
        "BEGIN; INSERT INTO log VALUES ({number}); \
         UPDATE accounts SET balance = balance + CASE id WHEN 1 THEN {number} ELSE -{number} END; \
         DELETE FROM latest; INSERT INTO latest VALUES ({number}); COMMIT; SELECT {number} AS n;\n"
    )
}

#[test]
fn kills_lose_no_acknowledged_commit_and_show_no_part_of_another() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(6));
    sandbox.query(
        "CREATE TABLE log (n BIGINT PRIMARY KEY); CREATE TABLE latest (n BIGINT); \
         CREATE TABLE accounts AS SELECT id, 0 AS balance FROM generate_series(1, 2) id",
    );
    let (mut committed, mut interrupted) = (0, 0);
    for _ in 0..KILLS {
        let mut child = sandbox.command(&["db", "--device", "cpu", "--format", "csv"]).spawn().unwrap();
        let (mut input, output) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let mut acknowledged =
            output.lines().map_while(|line| line.ok()).filter_map(|line| line.parse::<u64>().ok());
        // The first commit shows how long one takes, and the kill comes within about the next two.
        writeln!(input, "SELECT 0 AS n;").unwrap();
        assert_eq!(acknowledged.next(), Some(0));
        let start = Instant::now();
        input
            .write_all((committed + 1..committed + 20).map(transaction).collect::<String>().as_bytes())
            .unwrap();
        assert_eq!(acknowledged.next(), Some(committed + 1));
        thread::sleep(start.elapsed().mul_f64(1.5 * random.f64()));
        child.kill().unwrap();
        child.wait().unwrap();
        let last = acknowledged.last().unwrap_or(committed + 1);

        let database = open(&sandbox.path("db"));
        let mut session = database.session();
        committed = run(&mut session, "SELECT n FROM latest").parse().unwrap();
        assert!(
            committed == last || committed == last + 1,
            "{committed} commits, and {last} were acknowledged"
        );
        let sum = committed * (committed + 1) / 2;
        assert_eq!(run(&mut session, "SELECT count(*), sum(n) FROM log"), format!("{committed} {sum}"));
        assert_eq!(run(&mut session, "SELECT balance FROM accounts ORDER BY id"), format!("{sum}|-{sum}"));
        interrupted += usize::from(committed > last || unlisted_files(&database) > 0);
    }
    assert!(interrupted > 0, "no kill came during a commit");
    sandbox.query(&transaction(committed + 1));
    sandbox.run(&["check", "db"]).succeeds();
    assert_eq!(unlisted_files(&open(&sandbox.path("db"))), 0);
}

fn unlisted_files(database: &Database) -> usize {
    let listed: usize = database.store().snapshot().tables().map(|table| table.files().count()).sum();
    database.store().path().unwrap().join("data").read_dir().unwrap().count() - listed
}
