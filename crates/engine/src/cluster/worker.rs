//! A worker's server.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use datafusion_distributed::WorkerQueryContext;
use tokio::signal::unix::{SignalKind, signal};
use tonic::{
    Request,
    service::interceptor::InterceptedService,
    transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming},
};

use super::{
    control::Control,
    exchange::join_cluster,
    links::{Links, Network, WINDOW_BYTES, misconfigured, read_pem, root_cause, wait},
    shares::Shares,
    task::Tasks,
};
use crate::{Canceller, Database, DeviceMode, Options, Result};

/// A coordinator that is silent for twice this long has gone, and its queries are ended.
const PATIENCE: Duration = Duration::from_secs(30);
/// A cancelled query resets all its streams at once, which HTTP/2 would take for an attack.
const MAX_RESETS: usize = 1 << 16;

/// A process that runs coordinators' tasks.
pub struct Worker {
    pub listen: SocketAddr,
    /// The PEM files of its certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// For other workers.
    pub network: Network,
    /// The folder or URL that has the database's files, if not the folder that a coordinator names.
    pub database: Option<String>,
    pub options: Options,
}

impl Worker {
    /// Serves until the process is interrupted or told to end. `ready` gets the address, and the GPUs' names or
    /// why there are none.
    pub fn run(self, ready: impl FnOnce(SocketAddr, Result<Vec<String>>)) -> Result<()> {
        let mut server = self.server()?;
        let (links, database) = (Links::new(self.network)?, Database::in_memory(self.options)?);
        let gpus = match database.device() {
            DeviceMode::Cpu => Ok(Vec::new()),
            DeviceMode::Gpu => Ok(database.gpus()?),
            _ => database.gpus(),
        };
        let tasks =
            Arc::new(Tasks { database, shares: Shares::new(self.database)?, queries: Default::default() });

        let (own_links, own_tasks) = (links.clone(), tasks.clone());
        let runner =
            datafusion_distributed::Worker::from_session_builder(move |mut context: WorkerQueryContext| {
                let config = context.builder.config().get_or_insert_default();
                config.set_extension(own_tasks.clone());
                std::future::ready(join_cluster(config, &own_links).map(|()| context.builder.build()))
            });
        let gate = move |request: Request<()>| {
            links.admit(request.metadata()).inspect_err(|refusal| {
                let peer = request.remote_addr().map(|peer| peer.to_string());
                tracing::warn!(peer, answer = refusal.message(), "refused a request");
            })?;
            Ok(request)
        };
        let router = server
            .add_service(InterceptedService::new(runner.into_worker_server(), gate.clone()))
            .add_service(InterceptedService::new(Control(tasks.clone()), gate));

        let cannot = |error: &dyn std::error::Error| {
            misconfigured(format!("cannot listen on {}: {}", self.listen, root_cause(error)))
        };
        let served = wait(&Canceller::new(), async {
            let incoming =
                TcpIncoming::bind(self.listen).map_err(|error| cannot(&error))?.with_nodelay(Some(true));
            let on = |kind| signal(kind).map_err(|error| cannot(&error));
            let (mut interrupt, mut terminate) = (on(SignalKind::interrupt())?, on(SignalKind::terminate())?);
            ready(incoming.local_addr().map_err(|error| cannot(&error))?, gpus);
            // Running tasks are not waited for, since their coordinators try again elsewhere.
            tokio::select! {
                served = router.serve_with_incoming(incoming) => served.map_err(|error| cannot(&error)),
                _ = interrupt.recv() => Ok(()),
                _ = terminate.recv() => Ok(()),
            }
        });
        // This removes the copies of remote files.
        tasks.queries.lock().clear();
        tasks.shares.clear();
        served?
    }

    fn server(&self) -> Result<Server> {
        let server = Server::builder()
            .http2_keepalive_interval(Some(PATIENCE))
            .http2_keepalive_timeout(Some(PATIENCE))
            .http2_max_pending_accept_reset_streams(Some(MAX_RESETS))
            .initial_stream_window_size(WINDOW_BYTES);
        match (&self.identity, &self.network.authority) {
            (Some((certificate, key)), Some(_)) => {
                let identity = Identity::from_pem(read_pem(certificate)?, read_pem(key)?);
                server.tls_config(ServerTlsConfig::new().identity(identity).timeout(PATIENCE)).map_err(
                    |error| {
                        let (certificate, key) = (certificate.display(), key.display());
                        misconfigured(format!("cannot use {certificate} with {key}: {}", root_cause(&error)))
                    },
                )
            }
            (None, None) if self.listen.ip().is_loopback() => Ok(server),
            (None, None) => Err(misconfigured(format!(
                "listening on {} needs TLS, since it is not on loopback: give --tls-cert, --tls-key and --worker-ca",
                self.listen
            ))),
            _ => Err(misconfigured("a worker with TLS needs all of --tls-cert, --tls-key and --worker-ca")),
        }
    }
}
