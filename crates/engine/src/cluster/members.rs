//! A coordinator's workers, and which of them are lost.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use url::Url;

use super::{
    control::{Holdings, Question, ask},
    links::{Links, Network, misconfigured, runtime},
    shares::Shares,
};
use crate::Result;

/// A lost worker is asked this often whether it is back.
const PROBE_INTERVAL: Duration = Duration::from_millis(500);

/// The cluster that a database runs its large queries on.
#[derive(Clone, Debug)]
pub struct Workers {
    /// Each is `HOST:PORT`.
    pub addresses: Vec<String>,
    pub network: Network,
    /// A table with this many rows is split among the workers. Each has the whole of a smaller one.
    pub split_rows: u64,
}

pub(crate) struct Cluster {
    pub(super) addresses: Vec<String>,
    pub(super) urls: Vec<Url>,
    pub(super) links: Links,
    pub(super) split_rows: u64,
    /// Of large tables, for the planner's estimates.
    pub(super) samples: Shares,
    is_lost: Mutex<Vec<bool>>,
    /// The losses that no user has been told of, at most one for a worker.
    news: Mutex<Vec<Option<String>>>,
}

impl Cluster {
    pub fn new(Workers { addresses, network, split_rows }: Workers) -> Result<Arc<Self>> {
        let links = Links::new(network)?;
        let urls: Vec<Url> = addresses.iter().map(|address| links.url(address)).collect::<Result<_>>()?;
        if let Some(again) = (1..urls.len()).find(|&index| urls[..index].contains(&urls[index])) {
            return Err(misconfigured(format!("the worker {} is listed twice", addresses[again])));
        }
        if urls.is_empty() || split_rows == 0 {
            return Err(misconfigured("a cluster needs a worker, and a table needs a row to be split"));
        }
        let (is_lost, news) = (vec![false; urls.len()].into(), vec![None; urls.len()].into());
        Ok(Arc::new(Self { addresses, urls, links, split_rows, samples: Shares::default(), is_lost, news }))
    }

    /// The workers to try, apart from those that have `failed` this query. If all are lost, one may be just back.
    pub(super) fn candidates(&self, failed: impl Fn(usize) -> bool) -> Vec<usize> {
        let is_lost = self.is_lost.lock();
        let (lost, live): (Vec<_>, Vec<_>) =
            (0..self.urls.len()).filter(|&it| !failed(it)).partition(|&it| is_lost[it]);
        if live.is_empty() { lost } else { live }
    }

    /// Leaves a worker out of queries until it answers again.
    pub(super) fn lose(self: &Arc<Self>, worker: usize, reason: &str) {
        if std::mem::replace(&mut self.is_lost.lock()[worker], true) {
            return;
        }
        let address = &self.addresses[worker];
        tracing::warn!(worker = address, reason, "lost a worker");
        self.news.lock()[worker] = Some(format!("the worker {address} is left out: {reason}"));
        let cluster = Arc::downgrade(self);
        let probe = async move {
            loop {
                tokio::time::sleep(PROBE_INTERVAL).await;
                let Some(cluster) = cluster.upgrade() else { return };
                if !cluster.is_lost.lock()[worker] || cluster.holdings(worker).await.is_ok() {
                    return;
                }
            }
        };
        if let Ok(runtime) = runtime() {
            runtime.spawn(probe);
        }
    }

    /// A worker that answers is no longer lost.
    pub(super) async fn holdings(&self, worker: usize) -> Result<Holdings, String> {
        let (holdings, _) = ask(&self.links, &self.urls[worker], Question::Holdings).await?;
        if std::mem::replace(&mut self.is_lost.lock()[worker], false) {
            tracing::info!(worker = self.addresses[worker], "a worker is back");
        }
        Ok(holdings)
    }

    /// The losses since this was last asked.
    pub fn notice(&self) -> Option<String> {
        self.news.lock().iter_mut().filter_map(Option::take).reduce(|all, next| format!("{all}; {next}"))
    }
}
