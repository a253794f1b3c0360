//! The server's life: its start, the taking of clients, and its shutdown.

use std::{sync::Arc, time::Duration};

use basalt_engine::Database;
use tokio::{
    runtime::{Builder, Runtime},
    signal::unix::{Signal, SignalKind, signal},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Config, Error, Result, client::Clients, listener::Listener, lobby::Lobby, login::Gate, metrics::Metrics,
    monitor,
};

/// The lobby has room for every client to log in at once, and for this many more.
const SPARE_LOGINS: usize = 64;
/// A client has a socket, may be in the lobby too, and its statement holds a snapshot.
const FILES_PER_CLIENT: u64 = 3;
const OTHER_FILES: u64 = 256;
/// How long cancelled statements get to stop. What is committed is safe however the process ends.
const LAST_WAIT: Duration = Duration::from_secs(5);

/// A server whose settings are sound, and whose ports are its own.
pub struct Server {
    config: Config,
    gate: Gate,
    listener: Listener,
    monitor: Option<Listener>,
    runtime: Runtime,
}

struct Signals([Signal; 2]);

impl Signals {
    fn catch() -> Result<Self> {
        let catch = |kind| signal(kind).map_err(|error| Error(format!("cannot catch signals: {error}")));
        Ok(Self([catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }

    /// Whether all `tasks` ended before the time was up, or another signal came.
    async fn wait_for(&mut self, tasks: &TaskTracker, patience: Duration) -> bool {
        tokio::select! {
            biased;
            () = tasks.wait() => true,
            () = sleep(patience) => false,
            () = self.next() => false,
        }
    }
}

impl Server {
    /// Needs no database, so that a start that fails creates none.
    pub fn bind(config: Config) -> Result<Self> {
        config.check()?;
        let gate = Gate::new(&config)?;
        let runtime = Builder::new_multi_thread().thread_name("basalt-socket").enable_all().build();
        let runtime =
            runtime.map_err(|error| Error(format!("cannot start the server's threads: {error}")))?;
        let (listener, monitor) = {
            let _inside = runtime.enter();
            (Listener::bind(config.listen)?, config.metrics.map(Listener::bind).transpose()?)
        };
        Ok(Self { config, gate, listener, monitor, runtime })
    }

    /// Serves until SIGTERM or SIGINT.
    pub fn run(self, database: Database) -> Result<()> {
        let Self { config, gate, listener, monitor, runtime } = self;
        database.users().map_err(|error| Error(error.to_string()))?;
        raise_file_limit(config.max_connections);
        if config.password.is_none() {
            tracing::warn!("BASALT_PASSWORD is not set, so anyone on this machine can log in as basalt");
        }
        let served = runtime.block_on(serve(database, &config, gate, listener, monitor));
        runtime.shutdown_background();
        served
    }
}

fn raise_file_limit(connections: usize) {
    let needed = connections as u64 * FILES_PER_CLIENT + OTHER_FILES;
    if let Ok(limit) = rlimit::increase_nofile_limit(u64::MAX)
        && limit < needed
    {
        tracing::warn!(limit, needed, "the limit on open files is low for --max-connections");
    }
}

async fn serve(
    database: Database,
    config: &Config,
    gate: Gate,
    listener: Listener,
    monitor: Option<Listener>,
) -> Result<()> {
    let (mut signals, shutdown, tasks) = (Signals::catch()?, CancellationToken::new(), TaskTracker::new());
    let metrics = Arc::new(Metrics::new());
    tracing::info!(
        address = %listener.address,
        tls = config.tls.is_some(),
        metrics = monitor.as_ref().map(|monitor| monitor.address.to_string()),
        version = env!("CARGO_PKG_VERSION"),
        "listening"
    );
    if let Some(listener) = monitor {
        tokio::spawn(monitor::serve(listener, database.clone(), metrics.clone(), shutdown.clone()));
    }
    let lobby = Lobby::new(config.max_connections + SPARE_LOGINS, config.login_timeout);
    let clients = Arc::new(Clients::new(database, gate, config, metrics, shutdown.clone()));
    loop {
        let (stream, peer) = tokio::select! {
            biased;
            () = signals.next() => break,
            accepted = listener.accept() => accepted,
        };
        let (clients, stay) = (clients.clone(), lobby.enter(peer.ip().into()));
        tasks.spawn(async move { clients.serve(stream, peer, stay).await });
    }

    drop(listener);
    shutdown.cancel();
    tasks.close();
    tracing::info!(grace_seconds = config.shutdown_grace.as_secs_f64(), "shutting down");
    if !signals.wait_for(&tasks, config.shutdown_grace).await {
        tracing::warn!(connections = clients.terminate(), "cancelling what still runs");
        signals.wait_for(&tasks, LAST_WAIT).await;
    }
    tracing::info!("stopped");
    Ok(())
}
