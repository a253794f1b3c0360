//! Worker processes on loopback. The coordinator is the command line, or a database in this process.
//!
//! Expected rows are worked out here, or are those of one process on the CPU, which the SQL tests hold to DuckDB's.

mod access;
mod answers;
mod faults;
mod shares;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use basalt_engine::cluster::{Network, Workers};
use basalt_engine::{Database, DeviceMode, Options, Session};

use crate::sql_logic::lines;
use crate::support::Sandbox;

pub const SECRET: (&str, &str) = ("BASALT_CLUSTER_SECRET", "made-up secret");
const PATIENCE: Duration = Duration::from_secs(60);
const SALES: i64 = 3000;
/// `sales` and `returns` are split, and too large to be broadcast. `shops` is small.
const SPLIT_ROWS: u64 = 64;

pub struct Worker {
    process: Child,
    pub address: String,
}

impl Worker {
    pub fn command(sandbox: &Sandbox, listen: &str, options: &[&str]) -> Command {
        let arguments = [&["worker", "--log-format", "json", "--listen", listen], options].concat();
        let mut command = sandbox.command_with_gpu(&arguments);
        command.env(SECRET.0, SECRET.1);
        command
    }

    pub fn start(mut command: Command) -> Worker {
        let mut process = command.spawn().unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let event = log.find(|line| line.contains("listening")).expect("the worker has ended");
        let address =
            serde_json::from_str::<serde_json::Value>(&event).unwrap()["address"].as_str().unwrap().into();
        std::thread::spawn(move || log.for_each(|line| assert!(!line.contains(SECRET.1))));
        Worker { process, address }
    }

    fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    fn kill(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Workers, and a shop in the database `db`.
pub struct Cluster {
    workers: Vec<Worker>,
    sandbox: Sandbox,
}

impl Cluster {
    /// Without the shop.
    pub fn empty(count: usize, options: &[&str]) -> Cluster {
        let sandbox = Sandbox::new();
        let start = |_| Worker::start(Worker::command(&sandbox, "127.0.0.1:0", options));
        Cluster { workers: (0..count).map(start).collect(), sandbox }
    }

    fn of(count: usize, options: &[&str]) -> Cluster {
        let cluster = Cluster::empty(count, options);
        let tables = [
            "shops AS SELECT i AS id, 'city ' || i % 7 AS city FROM generate_series(1, 40) AS s(i)"
                .to_owned(),
            format!(
                "sales AS SELECT i AS id, nullif(i * 7 % 45, 0) AS shop, nullif(i * 7919 % 1013, 1) AS customer, \
                 'an item with the number ' || i * 31 % 397 AS item, (nullif(i * 37 % 1009, 3) * 0.25)::DECIMAL(7, 2) AS price, \
                 CASE i % 200 WHEN 0 THEN 0::DOUBLE WHEN 1 THEN -(0::DOUBLE) WHEN 2 THEN 'NaN'::DOUBLE \
                 WHEN 3 THEN -('NaN'::DOUBLE) WHEN 4 THEN NULL ELSE i % 701 / 2::DOUBLE END AS weight \
                 FROM generate_series(1, {SALES}) AS s(i)"
            ),
            "returns AS SELECT nullif(id + 30, 60) AS sale, customer, weight FROM sales WHERE id % 3 = 0"
                .to_owned(),
        ];
        let mut session = cluster.alone();
        tables.iter().for_each(|table| _ = session.execute(&format!("CREATE TABLE {table}")).unwrap());
        cluster
    }

    pub fn has_been_used(&self) -> bool {
        !rows(&mut self.coordinator(DeviceMode::Cpu).session(), "SELECT 1 FROM basalt_shares").is_empty()
    }

    fn addresses(&self) -> Vec<String> {
        self.workers.iter().map(|worker| worker.address.clone()).collect()
    }

    /// Without the workers.
    fn alone(&self) -> Session {
        Database::open(&self.sandbox.path("db"), Options::default().device(DeviceMode::Cpu))
            .unwrap()
            .session()
    }

    fn coordinator(&self, device: DeviceMode) -> Database {
        self.coordinator_with(device, PATIENCE)
    }

    pub fn members(&self) -> Workers {
        let network = Network { secret: SECRET.1.into(), authority: None, timeout: PATIENCE };
        Workers { addresses: self.addresses(), network, split_rows: SPLIT_ROWS }
    }

    fn coordinator_with(&self, device: DeviceMode, timeout: Duration) -> Database {
        let mut workers = self.members();
        workers.network.timeout = timeout;
        let options = Options::default().device(device).workers(workers);
        let gpus = if device == DeviceMode::Cpu { 0 } else { crate::support::emulated_gpus() };
        Database::open(&self.sandbox.path("db"), options.emulated_gpus(gpus)).unwrap()
    }
}

#[track_caller]
fn rows(session: &mut Session, sql: &str) -> Vec<String> {
    lines(&session.execute(sql).unwrap_or_else(|error| panic!("{sql}: {error}")).rows.unwrap().batches)
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
