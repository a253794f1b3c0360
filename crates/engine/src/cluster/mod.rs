//! Queries on several machines. For Basalt's own command line; no part of the stable interface.
//!
//! A coordinator plans a query as any other, and cuts it into stages. Workers run those on their own shares of the
//! snapshot's files, and datafusion-distributed moves the rows between them. `docs/cluster.md` has the rules.
//!
//! **Invariant:** no row of a result leaves before all the workers' rows have arrived, so an attempt can always be
//! given up for another.

mod assign;
mod attempt;
mod control;
mod distribute;
mod exchange;
mod explain;
mod fragment;
mod links;
mod members;
mod sample;
mod shares;
mod stages;
pub(crate) mod tables;
mod task;
mod worker;

use std::{path::PathBuf, sync::Arc, time::Instant};

use self::{
    attempt::{Attempt, Setback},
    control::Received,
    distribute::distribute,
    stages::{Exchange, Stages, obstacle},
};
pub use self::{links::Network, members::Workers, worker::Worker};
pub(crate) use self::{members::Cluster, sample::sample_large_tables};
use crate::{
    Database, Error, Result,
    execute::{Context, Finished, size, time},
    plan::Query,
    sqlstate,
};

/// A query is given up when this many attempts have broken without the loss of a worker.
const MAX_BREAKS: usize = 3;

/// What a query did on a cluster. Bytes are those that went from one process to another.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Traffic {
    pub workers: usize,
    pub stages: usize,
    pub attempts: usize,
    pub shuffled_bytes: u64,
    pub broadcast_bytes: u64,
}

/// As a process with another working folder can find it.
fn folder_of(database: &Database) -> Result<PathBuf> {
    let folder = database.store().path().and_then(|path| std::path::absolute(path).ok());
    folder.ok_or_else(|| Error::coded(sqlstate::IO_ERROR, "the database's folder has no absolute path"))
}

fn on_coordinator(reason: String) -> String {
    format!("On the coordinator alone: {reason}")
}

impl Context<'_> {
    /// As [`Self::explain`], with the stages if the query is to run on a cluster.
    pub(crate) fn explain_anywhere(&self, query: &Query) -> Result<Vec<String>> {
        let Some(cluster) = self.database.cluster() else { return self.explain(query) };
        if let Some(reason) = obstacle(query, cluster.split_rows) {
            return Ok([vec![on_coordinator(reason)], self.explain(query)?].concat());
        }
        let workers = cluster.candidates(|_| false).len();
        Ok(distribute(query, workers, cluster.split_rows).describe(workers, &[]))
    }

    /// As [`Self::run`], but on the database's cluster if it has one and the query suits it.
    pub(crate) fn run_anywhere(&self, query: &Query, analyze: bool) -> Result<Finished> {
        let Some(cluster) = self.database.cluster() else { return self.run(query, analyze) };
        let Some(reason) = obstacle(query, cluster.split_rows) else {
            return self.run_on(cluster, query, analyze);
        };
        let mut finished = self.run(query, analyze)?;
        finished.report.splice(..0, analyze.then(|| on_coordinator(reason)));
        Ok(finished)
    }

    fn run_on(&self, cluster: &Arc<Cluster>, query: &Query, analyze: bool) -> Result<Finished> {
        let (start, mut lost, mut breaks) = (Instant::now(), Vec::<(usize, String)>::new(), 0);
        let given_up = |why: String| Error::coded(sqlstate::SYSTEM_ERROR, why);
        for attempts in 1.. {
            let workers = cluster.candidates(|worker| lost.iter().any(|lost| lost.0 == worker));
            if workers.is_empty() {
                break;
            }
            let stages = distribute(query, workers.len(), cluster.split_rows);
            let outcome = Attempt::open(self, cluster, &stages, &workers).and_then(|mut attempt| {
                let mut finished = attempt.run()?;
                let traffic =
                    Traffic { workers: workers.len(), attempts, ..add_up(&mut finished, &stages, &attempt) };
                finished.placement.traffic = traffic;
                if analyze {
                    finished.report = stages.describe(workers.len(), &attempt.reports);
                    finished.report.push(format!(
                        "Execution: {}, {}",
                        time(start.elapsed()),
                        summary(traffic)
                    ));
                }
                Ok(finished)
            });
            match outcome {
                Ok(finished) => return Ok(finished),
                Err(Setback::Error(error)) => return Err(error),
                Err(Setback::Lost(workers)) => {
                    workers.iter().for_each(|(worker, reason)| cluster.lose(*worker, reason));
                    lost.extend(workers);
                }
                Err(Setback::Broken(reason)) => {
                    tracing::warn!(reason, "an exchange between workers failed");
                    breaks += 1;
                    if breaks == MAX_BREAKS {
                        return Err(given_up(format!(
                            "the workers answer, but cannot exchange rows: {reason}"
                        )));
                    }
                }
            }
        }
        // The error says it all.
        cluster.notice();
        let reasons: Vec<_> =
            lost.iter().map(|(it, reason)| format!("{}: {reason}", cluster.addresses[*it])).collect();
        Err(given_up(format!("no worker can run the query ({})", reasons.join("; "))))
    }
}

/// Adds the other stages' operators to those of the last, and gives their traffic.
fn add_up(finished: &mut Finished, stages: &Stages, attempt: &Attempt) -> Traffic {
    for report in &attempt.reports {
        finished.placement.gpu_operators += report.gpu_operators;
        finished.placement.cpu_operators += report.cpu_operators;
        finished.placement.emulated |= report.emulated;
    }
    let mut traffic =
        Traffic { stages: stages.list.len(), broadcast_bytes: attempt.sent_bytes, ..Traffic::default() };
    for (index, stage) in stages.list.iter().enumerate() {
        let bytes = Received::of(&attempt.reports, index).bytes;
        match stage.exchange {
            Exchange::Broadcast => traffic.broadcast_bytes += bytes,
            _ => traffic.shuffled_bytes += bytes,
        }
    }
    traffic
}

fn summary(Traffic { stages, attempts, shuffled_bytes, broadcast_bytes, .. }: Traffic) -> String {
    let again = if attempts > 1 { format!(", at attempt {attempts}") } else { String::new() };
    format!("{stages} stages, {} shuffled, {} broadcast{again}", size(shuffled_bytes), size(broadcast_bytes))
}
