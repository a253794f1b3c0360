//! `basalt worker`, and the options of the commands that can use workers.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use basalt_engine::Options;
use basalt_engine::cluster::{Network, Worker, Workers};
use basalt_server::parse_address;
use clap::value_parser;

use crate::args::Devices;
use crate::error::Result;
use crate::serve::LogArgs;

const USUAL_PORT: u16 = 5441;
const HEADING: &str = "Cluster";
const SECRET: &str = "BASALT_CLUSTER_SECRET";

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// Run large queries on these workers, each HOST:PORT. Their secret is in BASALT_CLUSTER_SECRET
    #[arg(long, value_name = "ADDRESS,...", value_delimiter = ',', env = "BASALT_WORKERS", help_heading = HEADING)]
    workers: Vec<String>,
    /// Split tables of this many rows among the workers. Each gets the whole of a smaller one
    #[arg(long, value_name = "N", default_value_t = 1 << 19, env = "BASALT_SPLIT_ROWS", help_heading = HEADING)]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    split_rows: u64,
    #[command(flatten)]
    network: NetworkArgs,
}

#[derive(clap::Args)]
struct NetworkArgs {
    /// Reach workers with TLS, trusting the certificates in this PEM file. Needed off loopback
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    worker_ca: Option<PathBuf>,
    /// How long a worker may be silent before it is left out
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = parse_timeout, help_heading = HEADING)]
    worker_timeout: Duration,
}

#[derive(clap::Args)]
#[command(after_help = "Coordinators and workers share the secret in BASALT_CLUSTER_SECRET.")]
pub struct WorkerArgs {
    /// Any address but loopback needs TLS. Port 0 is any free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:5441")]
    #[arg(value_parser = |text: &str| parse_address(text, USUAL_PORT))]
    listen: SocketAddr,
    /// Where the database's files are, if not at the coordinator's path: a folder, or an s3:// or https:// URL
    #[arg(long, value_name = "PATH|URL")]
    database: Option<String>,
    /// The worker's certificate in PEM, followed by those that vouch for it
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten, next_help_heading = "Logs")]
    logs: LogArgs,
}

fn parse_timeout(text: &str) -> Result<Duration> {
    let allowed = Duration::from_millis(100)..=Duration::from_hours(24);
    Ok(Some(humantime::parse_duration(text)?)
        .filter(|time| allowed.contains(time))
        .ok_or("it is not from 100ms to 24h")?)
}

impl NetworkArgs {
    fn network(&self) -> Result<Network> {
        let secret = std::env::var(SECRET).ok().filter(|secret| !secret.is_empty());
        let secret =
            secret.ok_or(format!("set {SECRET} to the secret that the cluster's processes share"))?;
        Ok(Network { secret, authority: self.worker_ca.clone(), timeout: self.worker_timeout })
    }
}

impl ClusterArgs {
    pub fn trusted_certificates(&self) -> Option<&PathBuf> {
        self.network.worker_ca.as_ref()
    }

    pub fn has_workers(&self) -> bool {
        self.workers.iter().any(|address| !address.is_empty())
    }

    /// `options`, with the workers if there are any.
    pub fn added_to(&self, options: Options) -> Result<Options> {
        if !self.has_workers() {
            return Ok(options);
        }
        let addresses = self.workers.iter().map(|address| address.trim().to_owned()).collect();
        Ok(options.workers(Workers {
            addresses,
            network: self.network.network()?,
            split_rows: self.split_rows,
        }))
    }
}

pub fn run_worker(args: &WorkerArgs, devices: &Devices) -> Result<()> {
    args.logs.start();
    let worker = Worker {
        listen: args.listen,
        identity: args.tls_cert.clone().zip(args.tls_key.clone()),
        network: args.network.network()?,
        database: args.database.clone(),
        options: devices.options(),
    };
    worker.run(|address, gpus| {
        let gpus = gpus.inspect_err(|error| tracing::warn!(cause = error.to_string(), "there is no GPU"));
        let (tls, gpus) = (args.tls_cert.is_some(), gpus.unwrap_or_default().join(", "));
        tracing::info!(%address, tls, gpus, version = env!("CARGO_PKG_VERSION"), "listening");
    })?;
    tracing::info!("stopped");
    Ok(())
}
