//! S3 and HTTPS, served on loopback by rclone: the one that `BASALT_TEST_RCLONE` names, or else the one on the path.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use super::*;

const KEYS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", "made-up-secret")];

struct Server {
    process: Child,
    url: String,
}

impl Server {
    /// Serves the sandbox's folder `served`. `None` if the test is to be skipped.
    fn start(sandbox: &Sandbox, protocol: &str, options: &[&str]) -> Option<Server> {
        let named = std::env::var_os("BASALT_TEST_RCLONE");
        let rclone = || Command::new(named.clone().unwrap_or("rclone".into()));
        let help = rclone().args(["serve", "s3", "--help"]).output();
        if !help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("--auth-key")) {
            assert!(named.is_none(), "BASALT_TEST_RCLONE is not rclone 1.65 or later");
            // The harness would swallow `eprintln!` from a test that passes.
            _ = writeln!(std::io::stderr(), "skipped: there is no rclone 1.65 or later to serve {protocol}");
            return None;
        }
        std::fs::create_dir_all(sandbox.path("served/bucket")).unwrap();
        let mut command = rclone();
        command.args(["serve", protocol, "served", "--addr", "127.0.0.1:0", "--config", ""]).args(options);
        let process = command.current_dir(sandbox.path(".")).stderr(Stdio::piped()).spawn().unwrap();
        let mut server = Server { process, url: String::new() };
        let mut log = BufReader::new(server.process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = |line: String| Some(line[line.rfind("http")?..].trim_end_matches([']', '/']).to_owned());
        server.url = log.by_ref().filter(|line| line.contains("://127.0.0.1:")).find_map(url).unwrap();
        std::thread::spawn(move || log.count());
        Some(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// With no settings but these, so that nothing of the machine's own can send a request elsewhere.
fn run(sandbox: &Sandbox, variables: &[(&str, &str)], sql: &str) -> Run {
    let mut command = sandbox.command(&arguments(&["--device", "cpu"], sql));
    command.env_clear().env("HOME", sandbox.path("home")).envs(variables.iter().copied());
    Run::of(command, "")
}

#[test]
fn s3_is_written_listed_and_read_with_the_usual_credentials() {
    let sandbox = Sandbox::new();
    let Some(server) = Server::start(&sandbox, "s3", &["--auth-key", "tester,made-up-secret"]) else {
        return;
    };
    let endpoint = ("AWS_ENDPOINT_URL", server.url.as_str());
    let signed = |sql: &str| run(&sandbox, &[endpoint, KEYS[0], KEYS[1]], sql);
    signed(
        "COPY (SELECT 1 AS n) TO 's3://bucket/d/year=2023/a b.parquet';
         COPY (SELECT 2 AS n) TO 's3://bucket/d/year=2024/a.parquet';
         COPY (SELECT i, repeat('x', 2000) AS s FROM generate_series(1, 5000) AS t(i)) TO 's3://bucket/parts.csv'",
    )
    .succeeds();
    assert_eq!(read(&sandbox, "served/bucket/parts.csv").lines().count(), 5001);
    signed("SELECT sum(i) AS i FROM 's3://bucket/parts.csv'").prints("i\n12502500\n");
    signed("FROM 's3://bucket/d' ORDER BY n").prints("n,year\n1,2023\n2,2024\n");
    signed("CREATE TABLE t (n INT); COPY t FROM 's3://bucket/d/*4/*.parquet'; FROM t").prints("n\n2\n");
    signed("FROM 's3://bucket/none.csv'").fails().says("s3://bucket/none.csv: no file matches");

    let query = "SELECT sum(n) AS n FROM 's3://bucket/d/**/*.parquet'";
    run(&sandbox, &[endpoint], query).fails().says("s3://bucket/d/**/*.parquet");
    let wrong =
        run(&sandbox, &[endpoint, KEYS[0], (KEYS[1].0, "mistyped")], query).fails().says("access is denied");
    assert!(!wrong.stderr.contains("mistyped"));
    sandbox.write(
        "home/.aws/credentials",
        "[work]\naws_access_key_id = tester\naws_secret_access_key = made-up-secret\n",
    );
    run(&sandbox, &[endpoint, ("AWS_PROFILE", "work")], query).succeeds().prints("n\n3\n");
}

#[test]
fn a_public_bucket_needs_no_credentials() {
    let sandbox = Sandbox::new();
    sandbox.write("served/bucket/t.csv", "n\n7\n");
    let Some(server) = Server::start(&sandbox, "s3", &[]) else { return };
    // Were the library to ask a metadata service, it would be this server, which is none.
    let variables = [("AWS_ENDPOINT_URL", server.url.as_str()), ("AWS_METADATA_ENDPOINT", &server.url)];
    run(&sandbox, &variables, "FROM 's3://bucket/t.csv'").succeeds().prints("n\n7\n");
}

#[test]
fn https_needs_a_trusted_certificate() {
    let sandbox = Sandbox::new();
    sandbox.write("served/a b.csv", "n\n7\n");
    sql(&sandbox, "COPY (FROM 'served/a b.csv') TO 'served/t.parquet'").succeeds();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let made =
        Command::new("openssl").args(request.split_whitespace()).current_dir(sandbox.path(".")).output();
    if !made.is_ok_and(|made| made.status.success()) {
        _ = writeln!(std::io::stderr(), "skipped: there is no openssl to make a certificate");
        return;
    }
    let Some(server) = Server::start(&sandbox, "http", &["--cert", "cert.pem", "--key", "key.pem"]) else {
        return;
    };
    let trusting = |name: &str| {
        run(&sandbox, &[("SSL_CERT_FILE", "cert.pem")], &format!("FROM '{}/{name}'", server.url))
    };
    trusting("t.parquet?token=x").succeeds().prints("n\n7\n");
    trusting("a%20b.csv").succeeds().prints("n\n7\n");
    trusting("none.csv").fails().says("none.csv: there is no such file");
    run(&sandbox, &[], &format!("FROM '{}/t.parquet'", server.url)).fails().says("certificate");
}
