//! Workers that die, hang and come back, and queries that fail or are cancelled.

use std::thread;

use basalt_engine::{Outcome, Result};

use super::*;

/// It shuffles, and then keeps each worker busy for a while.
const SLOW: &str = "SELECT count(*) FROM sales a JOIN sales b ON a.id % 16 = b.id % 16 \
                    JOIN shops s ON (a.id * b.id + s.id) % 7 = 3";
const ENDLESS: &str =
    "SELECT count(*) FROM sales a, sales b, sales c, sales d WHERE (a.id * b.id + c.id * d.id) % 7 = 3";
const COUNT: &str = "SELECT count(id) FROM sales";

fn slow_answer() -> String {
    let of_pair = |product: i64| (1..=40).filter(|shop| (product + shop) % 7 == 3).count();
    let counts: Vec<usize> = (0..7).map(of_pair).collect();
    let partners =
        |a: i64| (1 + (a - 1) % 16..=SALES).step_by(16).map(|b| counts[(a * b % 7) as usize]).sum::<usize>();
    (1..=SALES).map(partners).sum::<usize>().to_string()
}

fn busy_workers(database: &Database, column: &str) -> Vec<String> {
    rows(&mut database.session(), &format!("SELECT worker FROM basalt_workers WHERE {column} > 0"))
}

fn workers_used(database: &Database) -> usize {
    let outcome = database.session().execute(COUNT).unwrap();
    assert_eq!(lines(&outcome.rows.unwrap().batches), [SALES.to_string()]);
    outcome.placement.traffic.workers
}

/// Runs the slow query, and does `harm` to the first worker once that is seen at one of its tasks.
fn harmed(cluster: &mut Cluster, database: &Database, harm: impl FnOnce(&mut Worker)) -> Result<Outcome> {
    let (victim, mut session) = (&mut cluster.workers[0], database.session());
    thread::scope(|scope| {
        // It is run again and again, so that the harm cannot come too late.
        let query = scope.spawn(move || {
            loop {
                let outcome = session.execute(SLOW)?;
                assert_eq!(lines(&outcome.rows.as_ref().unwrap().batches), [slow_answer()]);
                if outcome.placement.traffic.attempts > 1 {
                    return Ok(outcome);
                }
            }
        });
        eventually("it is busy", || {
            query.is_finished() || busy_workers(database, "tasks").contains(&victim.address)
        });
        harm(victim);
        query.join().unwrap()
    })
}

#[test]
fn a_killed_workers_query_runs_on_the_others_and_its_successor_is_used() {
    let mut cluster = Cluster::of(3, &[]);
    let database = cluster.coordinator(DeviceMode::Cpu);
    let outcome = harmed(&mut cluster, &database, Worker::kill).unwrap();
    assert_eq!((outcome.placement.traffic.workers, outcome.placement.traffic.attempts), (2, 2));
    assert_eq!(workers_used(&database), 2);

    cluster.workers[0] = Worker::start(Worker::command(&cluster.sandbox, &cluster.workers[0].address, &[]));
    eventually("all three are used", || workers_used(&database) == 3);
}

#[test]
fn so_does_a_hung_workers() {
    let mut cluster = Cluster::of(3, &[]);
    let database = cluster.coordinator_with(DeviceMode::Cpu, Duration::from_secs(3));
    let outcome = harmed(&mut cluster, &database, |victim| victim.signal("STOP")).unwrap();
    assert_eq!(outcome.placement.traffic.workers, 2);

    cluster.workers[0].signal("CONT");
    eventually("all three are used", || workers_used(&database) == 3);
    eventually("all are idle", || busy_workers(&database, "queries + tasks").is_empty());
}

#[test]
fn without_workers_a_query_fails_clearly() {
    let mut cluster = Cluster::of(1, &[]);
    let database = cluster.coordinator(DeviceMode::Cpu);
    let error = harmed(&mut cluster, &database, |victim| victim.signal("TERM")).unwrap_err().to_string();
    assert!(
        error.starts_with(&format!("no worker can run the query ({}: ", cluster.workers[0].address)),
        "{error}"
    );
    assert!(cluster.workers[0].process.wait().unwrap().success());
    assert_eq!(rows(&mut database.session(), "SELECT count(failure) FROM basalt_workers"), ["1"]);
}

#[test]
fn a_querys_own_error_is_kept_and_loses_no_worker() {
    let cluster = Cluster::of(3, &[]);
    for device in [DeviceMode::Cpu, DeviceMode::Both] {
        let database = cluster.coordinator(device);
        for (sql, code, message) in [
            ("SELECT item, sum(1 / (id - 2999)) FROM sales GROUP BY 1", "22012", "division by zero"),
            (
                "SELECT sum(id + (SELECT max(1 / (sale - 90)) FROM returns)) FROM sales",
                "22012",
                "division by zero",
            ),
            ("SELECT sum(id + (SELECT sale FROM returns)) FROM sales", "21000", "more than one row"),
        ] {
            let error = database.session().execute(sql).unwrap_err();
            assert!(error.sqlstate() == code && error.to_string().contains(message), "{sql}: {error:?}");
        }
        let outcome = database.session().execute(COUNT).unwrap();
        assert!(outcome.placement.traffic.workers == 3 && outcome.notices.is_empty());
    }
}

#[test]
fn cancelling_reaches_the_workers() {
    let cluster = Cluster::of(2, &[]);
    let database = cluster.coordinator(DeviceMode::Cpu);
    let mut session = database.session();
    let canceller = session.canceller();
    let query = thread::spawn(move || session.execute(ENDLESS));
    let are_busy = || busy_workers(&database, "tasks").len() == 2;
    eventually("both stay busy", || (0..10).all(|_| are_busy()));
    canceller.cancel();
    assert!(query.join().unwrap().unwrap_err().is_cancelled());
    eventually("both are idle", || busy_workers(&database, "queries + tasks").is_empty());
}

#[test]
fn so_does_the_death_of_the_coordinator() {
    let cluster = Cluster::of(2, &[]);
    let (database, workers) = (cluster.coordinator(DeviceMode::Cpu), cluster.addresses().join(","));
    let mut shell = cluster.sandbox.command(&[
        "db",
        "--device=cpu",
        "--split-rows=64",
        "--workers",
        &workers,
        "-c",
        ENDLESS,
    ]);
    let mut shell = shell.env(SECRET.0, SECRET.1).spawn().unwrap();
    eventually("both stay busy", || (0..10).all(|_| busy_workers(&database, "tasks").len() == 2));
    shell.kill().and_then(|()| shell.wait()).unwrap();
    eventually("both are idle", || busy_workers(&database, "queries + tasks").is_empty());
}
