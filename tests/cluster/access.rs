//! The secret, and TLS.

use super::*;
use crate::support::Run;

const CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test \
                           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
/// Workers have to reach each other for this.
const QUERY: &str = "SELECT count(*) AS n FROM (SELECT DISTINCT item FROM sales)";

fn shell(cluster: &Cluster, secret: &str, options: &[&str]) -> Run {
    let workers = cluster.addresses().join(",");
    let usual = ["db", "--device=cpu", "--format=csv", "--split-rows=64", "--workers", &workers, "-c", QUERY];
    let mut command = cluster.sandbox.command(&[&usual, options].concat());
    command.env(SECRET.0, secret);
    Run::of(command, "")
}

#[test]
fn workers_demand_the_secret() {
    let mut cluster = Cluster::of(2, &[]);
    shell(&cluster, SECRET.1, &[]).succeeds().prints("n\n397\n");
    let refused = shell(&cluster, "mistyped", &[]).fails().says("it has another secret");
    assert!(!refused.stderr.contains("mistyped"));
    shell(&cluster, "", &[]).fails().says("set BASALT_CLUSTER_SECRET");

    let command = |secret| {
        let mut command = Worker::command(&cluster.sandbox, "127.0.0.1:0", &[]);
        command.env(SECRET.0, secret);
        command
    };
    Run::of(command(""), "").fails().says("set BASALT_CLUSTER_SECRET");
    cluster.workers[1] = Worker::start(command("another"));
    let note = format!("the worker {} is left out: it has another secret", cluster.workers[1].address);
    shell(&cluster, SECRET.1, &[]).succeeds().prints("n\n397\n").says(&note);
}

#[test]
fn a_worker_does_not_start_without_the_tls_that_it_needs() {
    let sandbox = Sandbox::new();
    let start = |listen, options: &[&str]| Run::of(Worker::command(&sandbox, listen, options), "").fails();
    sandbox.write("bad.pem", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
    start("0.0.0.0:0", &[]).says("needs TLS, since it is not on loopback");
    start("127.0.0.1:0", &["--worker-ca=bad.pem"]).says("needs all of --tls-cert, --tls-key and --worker-ca");
    start("127.0.0.1:0", &["--tls-cert=bad.pem", "--tls-key=none.pem", "--worker-ca=bad.pem"])
        .says("cannot read none.pem");
    start("127.0.0.1:0", &["--tls-cert=bad.pem", "--tls-key=bad.pem", "--worker-ca=bad.pem"])
        .says("cannot use bad.pem");
}

#[test]
fn with_tls_only_trusted_workers_are_used() {
    let mut cluster = Cluster::of(0, &[]);
    for name in ["own", "other"] {
        let files = format!("{CERTIFICATE} -keyout {name}.key -out {name}.pem");
        let made = Command::new("openssl")
            .args(files.split_whitespace())
            .current_dir(cluster.sandbox.path("."))
            .output();
        assert!(made.expect("this test needs openssl").status.success());
    }
    let start = |sandbox: &Sandbox, trusted| {
        let options = ["--tls-cert=own.pem", "--tls-key=own.key", "--worker-ca", trusted];
        Vec::from([(); 2].map(|()| Worker::start(Worker::command(sandbox, "127.0.0.1:0", &options))))
    };
    cluster.workers = start(&cluster.sandbox, "own.pem");
    shell(&cluster, SECRET.1, &["--worker-ca=own.pem"]).succeeds().prints("n\n397\n");
    shell(&cluster, SECRET.1, &["--worker-ca=other.pem"]).fails().says("certificate");
    shell(&cluster, SECRET.1, &[]).fails().says("no worker can run the query");

    cluster.workers = vec![Worker::start(Worker::command(&cluster.sandbox, "127.0.0.1:0", &[]))];
    shell(&cluster, SECRET.1, &["--worker-ca=own.pem"]).fails().says("it has no TLS");

    cluster.workers = start(&cluster.sandbox, "other.pem");
    shell(&cluster, SECRET.1, &["--worker-ca=own.pem"])
        .fails()
        .says("the workers answer, but cannot exchange rows");
}
