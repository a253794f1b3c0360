//! The metrics and the health check, over HTTP.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use basalt_engine::Database;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use crate::{listener::Listener, lobby::Lobby, metrics::Metrics};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Nobody logs in here, and its sockets must not use up the database's files.
const MAX_SOCKETS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(10);

fn health(database: &Database, shutdown: &CancellationToken) -> (StatusCode, &'static str) {
    if shutdown.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n");
    }
    match database.store().try_snapshot() {
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(error) => {
            tracing::error!(%error, "the health check failed");
            (StatusCode::SERVICE_UNAVAILABLE, "the database cannot be read\n")
        }
    }
}

/// Goes on during a shutdown, until the process ends.
pub(crate) async fn serve(
    listener: Listener,
    database: Database,
    metrics: Arc<Metrics>,
    shutdown: CancellationToken,
) {
    let measured = database.clone();
    let page = async move || ([(CONTENT_TYPE, OPEN_METRICS)], block_in_place(|| metrics.page(&measured)));
    let check = async move || block_in_place(|| health(&database, &shutdown));
    let routes: Router = Router::new().route("/metrics", get(page)).route("/health", get(check));
    let lobby = Lobby::new(MAX_SOCKETS, PATIENCE);
    loop {
        let (stream, peer) = listener.accept().await;
        let service = TowerToHyperService::new(routes.clone());
        let exchange =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(lobby.enter(peer.ip().into()).during(exchange));
    }
}
