//! `basalt serve`.

use std::env::VarError;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use basalt_engine::{Database, DeviceMode, Options};
use basalt_import::Places;
use basalt_server::{Config, LogFormat, LogLevel, Server, TlsFiles, parse_address, start_logs};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use humantime::parse_duration;

use crate::args::Devices;
use crate::cluster::ClusterArgs;
use crate::error::Result;

const USUAL_PORT: u16 = 5432;
const USUAL_METRICS_PORT: u16 = 9432;

#[derive(clap::Args)]
#[command(after_help = "The user basalt has the password in BASALT_PASSWORD. Without one, it needs none.")]
pub struct ServeArgs {
    /// The database's folder, which is created if it is missing
    #[arg(value_name = "DATABASE")]
    folder: PathBuf,
    /// Any address but loopback needs BASALT_PASSWORD and TLS. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:5432")]
    #[arg(value_parser = |text: &str| parse_address(text, USUAL_PORT))]
    listen: SocketAddr,
    /// The server's certificate in PEM, followed by those that vouch for it
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A folder or a URL under which clients may use files. May be repeated; by default there is none
    #[arg(long, value_name = "PLACE")]
    allow: Vec<String>,
    /// Serve /metrics and /health over HTTP there, without a password
    #[arg(long, value_name = "ADDRESS", value_parser = |text: &str| parse_address(text, USUAL_METRICS_PORT))]
    metrics: Option<SocketAddr>,
    #[command(flatten)]
    cluster: ClusterArgs,
    #[command(flatten, next_help_heading = "Limits")]
    limits: Limits,
    #[command(flatten, next_help_heading = "Logs")]
    logs: LogArgs,
}

#[derive(clap::Args)]
struct Limits {
    /// The most clients at once
    #[arg(long, value_name = "N", default_value_t = 500, value_parser = value_parser!(u16).range(1..))]
    max_connections: u16,
    /// The largest message from a client, such as a statement or its parameters
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = basalt_engine::parse_size)]
    max_message_size: u64,
    /// The most wrong passwords in a minute, for one user from one address
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = value_parser!(u16).range(1..))]
    max_failed_logins: u16,
    /// How long a login may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    login_timeout: Duration,
    /// The statement_timeout that sessions start with, such as 5min
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    statement_timeout: Option<Duration>,
    /// Close a connection that is silent for this long in a transaction
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    idle_in_transaction_timeout: Option<Duration>,
    /// How long a shutdown lets statements and transactions run before it cancels them
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    shutdown_grace: Duration,
}

#[derive(clap::Args)]
pub struct LogArgs {
    /// The form of the log, which goes to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
    /// The least that is logged. With debug, each statement is, without its text
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = level_parser())]
    log_level: LogLevel,
}

fn level_parser() -> impl TypedValueParser<Value = LogLevel> {
    PossibleValuesParser::new(["error", "warn", "info", "debug"]).try_map(|name| name.parse::<LogLevel>())
}

impl LogArgs {
    pub fn start(&self) {
        start_logs(if self.log_format == "json" { LogFormat::Json } else { LogFormat::Text }, self.log_level);
    }
}

/// As in PostgreSQL, a timeout of 0 is none.
fn timeout(time: Option<Duration>) -> Option<Duration> {
    time.filter(|time| !time.is_zero())
}

impl ServeArgs {
    fn config(&self) -> Result<Config> {
        let password = match std::env::var("BASALT_PASSWORD") {
            Err(VarError::NotUnicode(_)) => return Err("BASALT_PASSWORD is not UTF-8".into()),
            password => password.ok(),
        };
        let tls = self.tls_cert.clone().zip(self.tls_key.clone());
        Ok(Config {
            listen: self.listen,
            password,
            tls: tls.map(|(certificates, key)| TlsFiles { certificates, key }),
            metrics: self.metrics,
            max_connections: self.limits.max_connections.into(),
            max_message_bytes: self.limits.max_message_size as usize,
            max_failed_logins: self.limits.max_failed_logins.into(),
            login_timeout: timeout(Some(self.limits.login_timeout)).unwrap_or(Duration::MAX),
            idle_in_transaction_timeout: timeout(self.limits.idle_in_transaction_timeout),
            shutdown_grace: self.limits.shutdown_grace,
        })
    }

    fn options(&self, devices: &Devices) -> Result<Options> {
        let places = Places::only(&self.allow).map_err(|error| format!("--allow {error}"))?;
        let own_files = self.tls_key.iter().chain(&self.tls_cert).chain(self.cluster.trusted_certificates());
        let places = own_files.fold(places, |places, file| places.except(file));
        let options = self.cluster.added_to(devices.options())?;
        Ok(options.places(places).statement_timeout(timeout(self.limits.statement_timeout)))
    }
}

pub fn run(args: &ServeArgs, devices: &Devices) -> Result<()> {
    args.logs.start();
    let (options, server) = (args.options(devices)?, Server::bind(args.config()?)?);
    let database = Database::open(&args.folder, options)?;
    // So that the first client does not wait for them.
    if devices.device != DeviceMode::Cpu {
        match database.gpus() {
            Ok(names) => tracing::info!(gpus = names.join(", "), "started the GPUs"),
            Err(error) => tracing::warn!(cause = error.to_string(), "there is no GPU"),
        }
    }
    Ok(server.run(database)?)
}
