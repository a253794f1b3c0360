//! Transactions side by side. Two `Database`s on one folder share nothing but the folder, as two processes do.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use tempfile::TempDir;

use super::*;

/// Threads move money between accounts, while the sum is read again and again.
fn transfer(databases: &[Database]) {
    const ACCOUNTS: u64 = 6;
    const TRANSFERS: usize = 25;
    let mut reader = databases[0].session();
    run(
        &mut reader,
        "CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance BIGINT); CREATE TABLE moves (source INTEGER, sink INTEGER, amount BIGINT)",
    );
    run(&mut reader, &format!("INSERT INTO accounts SELECT i, 100 FROM generate_series(1, {ACCOUNTS}) i"));
    let work = |seed: usize| {
        let (mut session, mut random) =
            (databases[seed % databases.len()].session(), fastrand::Rng::with_seed(seed as u64));
        for _ in 0..TRANSFERS {
            let (source, sink, amount) =
                (random.u64(1..=ACCOUNTS), random.u64(1..=ACCOUNTS), random.u64(1..50));
            let script = format!(
                "BEGIN; UPDATE accounts SET balance = balance - {amount} WHERE id = {source}; \
                 INSERT INTO moves VALUES ({source}, {sink}, {amount}); \
                 UPDATE accounts SET balance = balance + {amount} WHERE id = {sink}; COMMIT"
            );
            while let Err(error) = attempt(&mut session, &script) {
                assert!(error.is_conflict() && !session.in_transaction(), "{error}");
            }
        }
    };
    let unexplained = "SELECT count(*) FROM accounts WHERE balance <> 100 \
        + (SELECT coalesce(sum(amount), 0) FROM moves WHERE sink = id) \
        - (SELECT coalesce(sum(amount), 0) FROM moves WHERE source = id)";
    thread::scope(|scope| {
        let workers: Vec<_> = (0..4).map(|seed| scope.spawn(move || work(seed))).collect();
        while !workers.iter().all(|worker| worker.is_finished()) {
            assert_eq!(run(&mut reader, "SELECT sum(balance) FROM accounts"), (100 * ACCOUNTS).to_string());
            assert_eq!(run(&mut reader, unexplained), "0");
        }
    });
    assert_eq!(run(&mut reader, unexplained), "0");
    assert_eq!(run(&mut reader, "SELECT count(*) FROM moves"), (4 * TRANSFERS).to_string());
}

#[test]
fn transfers_keep_their_total_in_every_snapshot() {
    transfer(&[Database::in_memory(Options::default().device(DeviceMode::Cpu)).unwrap()]);
    let folder = TempDir::new().unwrap();
    transfer(&[open(folder.path()), open(folder.path())]);
}

#[test]
fn statements_outside_transactions_never_conflict() {
    let folder = TempDir::new().unwrap();
    let database = open(folder.path());
    run(&mut database.session(), "CREATE TABLE counter AS SELECT 0 AS n");
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| run(&mut database.session(), &"UPDATE counter SET n = n + 1;".repeat(20)));
        }
    });
    assert_eq!(run(&mut database.session(), "SELECT n FROM counter"), "80");
}

/// A naive table: for each key, its value, and the step that last wrote its row.
type Model = BTreeMap<u32, (u32, usize)>;

/// What a transaction makes of `latest`; `None` is a conflict.
fn merged(base: &Model, own: &Model, latest: &Model) -> Option<Model> {
    let mut merged = latest.clone();
    let changed = |key: &&u32| base.get(key) != own.get(key);
    for key in base.keys().chain(own.keys()).filter(changed).collect::<BTreeSet<_>>() {
        if latest.get(key) != base.get(key) {
            return None;
        }
        match own.get(key) {
            Some(&row) => merged.insert(*key, row),
            None => merged.remove(key),
        };
    }
    Some(merged)
}

#[test]
fn exactly_the_transactions_that_changed_one_row_conflict() {
    let folder = TempDir::new().unwrap();
    let (database, mut random) = (open(folder.path()), fastrand::Rng::with_seed(6));
    let mut sessions: Vec<(Session, Option<(Model, Model)>)> =
        (0..3).map(|_| (database.session(), None)).collect();
    run(&mut sessions[0].0, "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER)");
    // Enough rows for the table to keep several segments.
    run(&mut sessions[0].0, "INSERT INTO t SELECT i * 2, 0 FROM generate_series(0, 299) i");
    let mut latest: Model = (0..300).map(|key| (key * 2, (0, 0))).collect();
    let (mut commits, mut conflicts) = (0, 0);
    for step in 1..700 {
        let (session, open) = &mut sessions[random.usize(..3)];
        if random.u8(..5) == 0 {
            let Some((base, own)) = open.take() else {
                run(session, "BEGIN");
                *open = Some((latest.clone(), latest.clone()));
                continue;
            };
            match (attempt(session, "COMMIT"), merged(&base, &own, &latest)) {
                (Ok(_), Some(merged)) => (latest, commits) = (merged, commits + 1),
                (Err(error), None) if error.is_conflict() => conflicts += 1,
                (outcome, _) => panic!("step {step}: {outcome:?}"),
            }
        } else {
            let model = open.as_mut().map_or(&mut latest, |open| &mut open.1);
            let (first, value) = (random.u32(..600), random.u32(..100));
            let last = first + random.u32(..40);
            let sql = match random.u8(..4) {
                0 => {
                    model.retain(|key, _| !(first..=last).contains(key) || key % 3 != 0);
                    format!("DELETE FROM t WHERE id BETWEEN {first} AND {last} AND id % 3 = 0")
                }
                1 => {
                    model.range_mut(first..=last).for_each(|(_, row)| *row = (row.0 + value, step));
                    format!("UPDATE t SET v = v + {value} WHERE id BETWEEN {first} AND {last}")
                }
                _ => {
                    (first..=last).step_by(5).for_each(|key| _ = model.entry(key).or_insert((value, step)));
                    format!(
                        "INSERT INTO t SELECT i, {value} FROM generate_series({first}, {last}, 5) i ON CONFLICT DO NOTHING"
                    )
                }
            };
            run(session, &sql);
        }
        let rows =
            open.as_ref().map_or(&latest, |open| &open.1).iter().map(|(key, row)| format!("{key} {}", row.0));
        assert_eq!(
            run(session, "SELECT * FROM t ORDER BY id"),
            Vec::from_iter(rows).join("|"),
            "step {step}"
        );
    }
    assert!(commits > 10 && conflicts > 10, "{commits} commits and {conflicts} conflicts");
}

/// Runs `mine` in a transaction, and commits it after `theirs`. Gives what `t` then holds, or the conflict.
fn race(mine: &str, theirs: &str, is_same_process: bool) -> String {
    let folder = TempDir::new().unwrap();
    let database = open(folder.path());
    let other = if is_same_process { database.clone() } else { open(folder.path()) };
    let mut session = database.session();
    run(
        &mut session,
        "CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO t VALUES (1, 1), (2, 2)",
    );
    run(&mut session, &format!("BEGIN; {mine}"));
    run(&mut other.session(), theirs);
    match session.execute("COMMIT") {
        Ok(_) => run(&mut session, "SELECT * FROM t ORDER BY id"),
        Err(error) if error.is_conflict() => error.to_string(),
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn conflicts_say_what_the_other_transaction_did() {
    let (first, second) = ("UPDATE t SET v = 0 WHERE id = 1", "DELETE FROM t WHERE id = 2");
    let (add, view) = ("INSERT INTO t VALUES (3, 3)", "CREATE VIEW w AS SELECT v FROM t");
    let serializable = format!("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; {first}");
    for (mine, theirs, is_same_process, expected) in [
        (first, second, true, "1 0"),
        (first, second, false, "has changed rows of table \"t\""),
        (first, add, false, "1 0|2 2|3 3"),
        (add, second, false, "1 1|3 3"),
        (first, first, true, "has changed the same row of table \"t\""),
        (add, add, false, "has put the key (id) = (3) in table \"t\""),
        ("UPDATE t SET id = 3 WHERE id = 1", add, true, "has put the key (id) = (3)"),
        (add, "ALTER TABLE t ADD CHECK (v < 3)", true, "has changed table \"t\""),
        ("ALTER TABLE t ADD CHECK (v < 3)", add, true, "has changed table \"t\""),
        (first, "TRUNCATE t", true, "has changed rows of table \"t\""),
        (view, "ALTER TABLE t DROP COLUMN v", true, "has changed the catalog"),
        ("CREATE TABLE w (a INTEGER)", view, true, "has changed the catalog"),
        (&serializable, second, true, "serializable"),
    ] {
        let found = race(mine, theirs, is_same_process);
        assert!(
            found == expected || found.starts_with("conflict") && found.contains(expected),
            "{mine}; {theirs}: {found}"
        );
    }
}

#[test]
fn a_transaction_reads_its_snapshot_and_then_lets_its_files_go() {
    let folder = TempDir::new().unwrap();
    let files = || folder.path().join("data").read_dir().unwrap().count();
    let (mut writer, mut reader) = (open(folder.path()).session(), open(folder.path()).session());
    run(&mut writer, "CREATE TABLE t AS SELECT 1 AS v");
    run(&mut reader, "BEGIN");
    run(&mut writer, &"UPDATE t SET v = v + 1;".repeat(5));
    assert_eq!((run(&mut reader, "SELECT v FROM t").as_str(), files()), ("1", 2));
    assert_eq!(run(&mut reader, "COMMIT; SELECT v FROM t"), "6");
    run(&mut writer, "CREATE SCHEMA s");
    assert_eq!(files(), 1);
}

#[test]
fn writes_take_parameters_in_every_clause() {
    let mut session = Database::in_memory(Options::default().device(DeviceMode::Cpu)).unwrap().session();
    run(&mut session, "CREATE TABLE t (id INTEGER PRIMARY KEY, day DATE, n INTEGER)");
    let upsert = "INSERT INTO t AS old VALUES ($1, '2024-01-01', 1) \
        ON CONFLICT (id) DO UPDATE SET day = $2, n = excluded.n + $3 WHERE old.n < $4 RETURNING old.n";
    let upsert = session.prepare(upsert).unwrap();
    for returned in [1, 1, 0] {
        let rows = session.run(&upsert, &[7.into(), "2024-02-29".into(), 4.into(), 5.into()]).unwrap().rows;
        assert_eq!(rows.unwrap().count(), returned);
    }
    assert_eq!(run(&mut session, "SELECT * FROM t"), "7 2024-02-29 5");
    let delete =
        "WITH old AS (SELECT id FROM t WHERE day < $1) DELETE FROM t WHERE id IN (SELECT id FROM old)";
    let delete = session.prepare(delete).unwrap();
    assert_eq!(session.run(&delete, &["2025-01-01".into()]).unwrap().changed, Some(1));
}
