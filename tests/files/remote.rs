//! S3 and HTTPS, served on loopback by SeaweedFS: the `weed` that `BASALT_TEST_WEED` names, or else that on the path.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::*;
use crate::cluster::{SECRET, Worker};
use crate::support::files_in;

const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "made-up-secret")];
const USERS: &str = r#"{"identities": [
    {"name": "tester", "credentials": [{"accessKey": "tester", "secretKey": "made-up-secret"}], "actions": ["Admin"]},
    {"name": "anonymous", "actions": ["Read:open"]}
]}"#;
const CERTIFICATE: &str = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
const SETTINGS: &str = "server -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -dir=data \
    -master.volumeSizeLimitMB=64 -volume.max=64 -volume.minFreeSpace=10MiB -filer.localSocket=filer.sock -s3 \
    -s3.config=users.json -s3.cert.file=cert.pem -s3.key.file=key.pem -s3.localSocket=s3.sock -s3.port.iceberg=0";
const PORTS: [&str; 9] = [
    "s3.port",
    "s3.port.https",
    "s3.port.grpc",
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
];

/// With no settings but these, so that nothing of the machine's own can send a request elsewhere.
fn run(sandbox: &Sandbox, variables: &[(&str, &str)], sql: &str) -> Run {
    let mut command = sandbox.command(&arguments(&["--device", "cpu"], sql));
    command.env_clear().env("HOME", sandbox.path("home")).envs(variables.iter().copied());
    Run::of(command, "")
}

struct Server {
    process: Child,
    sandbox: Sandbox,
    http: String,
    https: String,
}

impl Server {
    /// `None` if the test is to be skipped.
    fn start() -> Option<Server> {
        let (sandbox, named) = (Sandbox::new(), std::env::var_os("BASALT_TEST_WEED"));
        sandbox.write("users.json", USERS);
        sandbox.write("data/empty", "");
        let mut openssl = Command::new("openssl");
        let has_certificate =
            openssl.args(CERTIFICATE.split_whitespace()).current_dir(sandbox.path(".")).output();

        let listeners = PORTS.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
        let mut weed = Command::new(named.clone().unwrap_or("weed".into()));
        weed.args(SETTINGS.split_whitespace())
            .args(PORTS.iter().zip(ports).map(|(name, port)| format!("-{name}={port}")));
        weed.env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", sandbox.path("."));
        weed.env("TMPDIR", sandbox.path(".")).current_dir(sandbox.path(".")).stdout(Stdio::null());
        weed.stderr(std::fs::File::create(sandbox.path("weed.log")).unwrap());
        let Ok(process) = has_certificate.and_then(|_| weed.spawn()) else {
            assert!(named.is_none(), "cannot run openssl and BASALT_TEST_WEED");
            // The harness would swallow `eprintln!` from a test that passes.
            _ = writeln!(std::io::stderr(), "skipped: S3 and HTTPS need openssl and SeaweedFS's weed");
            return None;
        };

        let (http, https) =
            (format!("http://127.0.0.1:{}", ports[0]), format!("https://127.0.0.1:{}", ports[1]));
        let (mut server, start) = (Server { process, sandbox, http, https }, Instant::now());
        while server.signed("COPY (SELECT 7 AS n) TO 's3://open/a b.csv'").status != Some(0) {
            let is_starting = server.process.try_wait().unwrap().is_none() && start.elapsed().as_secs() < 120;
            assert!(is_starting, "{}", read(&server.sandbox, "weed.log"));
            std::thread::sleep(Duration::from_millis(200));
        }
        Some(server)
    }

    /// Were the library to ask a metadata service, it would be this server, which is none.
    fn endpoints(&self) -> [(&str, &str); 2] {
        [("AWS_ENDPOINT_URL", &self.http), ("AWS_METADATA_ENDPOINT", &self.http)]
    }

    fn run(&self, variables: &[(&str, &str)], sql: &str) -> Run {
        run(&self.sandbox, &[&self.endpoints(), variables].concat(), sql)
    }

    fn signed(&self, sql: &str) -> Run {
        self.run(&KEYS, sql)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// One test, since the server takes seconds to start.
#[test]
fn s3_and_https_are_read_and_s3_is_written() {
    let Some(server) = Server::start() else { return };
    objects_are_written_listed_and_read(&server);
    the_usual_credentials_are_used(&server);
    https_needs_a_trusted_certificate(&server);
    a_worker_reads_a_database_in_a_bucket(&server);
}

fn objects_are_written_listed_and_read(server: &Server) {
    let script = "COPY (SELECT 1 AS n) TO 's3://private/d/year=2023/a b.parquet';
        COPY (SELECT 2 AS n) TO 's3://private/d/year=2024/a.parquet';
        COPY (SELECT i, repeat('x', 2000) AS s FROM generate_series(1, 5000) AS t(i)) TO 's3://private/parts.csv'";
    server.signed(script).succeeds();
    for (query, expected) in [
        ("SELECT sum(i) AS i, sum(length(s)) AS s FROM 's3://private/parts.csv'", "i,s\n12502500,10000000\n"),
        ("FROM 's3://private/d' ORDER BY n", "n,year\n1,2023\n2,2024\n"),
        ("CREATE TABLE t (n INT); COPY t FROM 's3://private/d/*4/*.parquet'; FROM t", "n\n2\n"),
        (
            "COPY (SELECT 1 AS n) TO 's3://private/t.parquet'; FROM 's3://private/t.parquet';
             COPY (SELECT 2 AS n) TO 's3://private/t.parquet'; FROM 's3://private/t.parquet'",
            "n\n1\nn\n2\n",
        ),
    ] {
        server.signed(query).succeeds().prints(expected);
    }
    server.signed("FROM 's3://private/none.csv'").fails().says("s3://private/none.csv: no file matches");
}

fn the_usual_credentials_are_used(server: &Server) {
    let query = "SELECT sum(n) AS n FROM 's3://private/d/**/*.parquet'";
    server.run(&[], "FROM 's3://open/a b.csv'").succeeds().prints("n\n7\n");
    server.run(&[], query).fails().says("access is denied");
    server
        .run(&[], "COPY (SELECT 1) TO 's3://open/t.csv'")
        .fails()
        .says("cannot write s3://open/t.csv: access is denied");
    let wrong = server.run(&[KEYS[0], (KEYS[1].0, "mistyped")], query).fails().says("access is denied");
    assert!(!wrong.stderr.contains("mistyped"));
    let profile = "[work]\naws_access_key_id = tester\naws_secret_access_key = made-up-secret\n";
    server.sandbox.write("home/.aws/credentials", profile);
    server.run(&[("AWS_PROFILE", "work")], query).succeeds().prints("n\n3\n");
}

fn https_needs_a_trusted_certificate(server: &Server) {
    server.signed("COPY (SELECT 8 AS n) TO 's3://open/t.parquet'").succeeds();
    let query = |name: &str| format!("FROM '{}/open/{name}'", server.https);
    let trusting = |name: &str| server.run(&[("SSL_CERT_FILE", "cert.pem")], &query(name));
    trusting("t.parquet?token=x").succeeds().prints("n\n8\n");
    trusting("a%20b.csv").succeeds().prints("n\n7\n");
    trusting("none.csv").fails().says("none.csv: there is no such file");
    server.run(&[], &query("t.parquet")).fails().says("certificate");
}

fn a_worker_reads_a_database_in_a_bucket(server: &Server) {
    let sandbox = &server.sandbox;
    sandbox.query("CREATE TABLE t AS SELECT i FROM generate_series(1, 100) AS s(i)");
    for file in files_in(&sandbox.path("db/data"), "parquet") {
        let mut upload = Command::new("curl");
        upload.args([
            "-qsf",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "-H",
            "x-amz-content-sha256: UNSIGNED-PAYLOAD",
        ]);
        upload.args(["-u", &format!("{}:{}", KEYS[0].1, KEYS[1].1), "-T"]).arg(&file);
        assert!(upload.arg(format!("{}/private/db/data/", server.http)).status().unwrap().success());
    }
    let mut command =
        Worker::command(sandbox, "127.0.0.1:0", &["--device=cpu", "--database=s3://private/db"]);
    command.env_clear().envs(KEYS).envs(server.endpoints()).envs([SECRET]).env("HOME", sandbox.path("home"));
    let worker = Worker::start(command);
    // Only the bucket has the rows now. Planning this query reads none.
    std::fs::rename(sandbox.path("db/data"), sandbox.path("moved")).unwrap();
    let mut shell = sandbox.command(&arguments(
        &["db", "--split-rows=9", "--workers", &worker.address],
        "SELECT sum(i) AS n FROM t",
    ));
    shell.envs([SECRET]);
    Run::of(shell, "").succeeds().prints("n\n5050\n");
}

#[test]
fn a_page_without_ranges_or_a_length_is_downloaded() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let query = format!("FROM 'http://{}/export?id=1'", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            _ = stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nn\n1\n2\n");
        }
    });
    run(&Sandbox::new(), &[], &query).succeeds().prints("n\n1\n2\n");
}
