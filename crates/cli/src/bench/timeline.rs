//! Each GPU's use and memory over the time of a benchmark.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use basalt_engine::Database;

const FIRST_INTERVAL: Duration = Duration::from_millis(10);
/// At this many samples, every other one is dropped and the interval doubles.
const MAX_SAMPLES: usize = 800;

pub struct Sample {
    pub seconds: f64,
    pub gpus: Vec<Reading>,
}

pub struct Reading {
    /// All the time so far for which a query held it.
    pub busy_seconds: f64,
    pub used_bytes: usize,
    pub cached_bytes: usize,
}

/// Does `work`, and takes samples meanwhile if `wanted`.
pub fn watch<T>(database: &Database, wanted: bool, work: impl FnOnce() -> T) -> (T, Vec<Sample>) {
    let (working, ended) = mpsc::channel::<()>();
    let sampler = move || {
        let (start, mut interval, mut samples, mut is_last) =
            (Instant::now(), FIRST_INTERVAL, Vec::new(), !wanted);
        while !is_last {
            is_last =
                !samples.is_empty() && ended.recv_timeout(interval) != Err(mpsc::RecvTimeoutError::Timeout);
            if samples.len() == MAX_SAMPLES {
                (samples, interval) = (samples.into_iter().step_by(2).collect(), interval * 2);
            }
            let gpus = database.device_status().into_iter().map(|gpu| Reading {
                busy_seconds: gpu.busy.as_secs_f64(),
                used_bytes: gpu.reserved,
                cached_bytes: gpu.cached.iter().map(|column| column.1).sum(),
            });
            samples.push(Sample { gpus: gpus.collect(), seconds: start.elapsed().as_secs_f64() });
        }
        samples
    };
    std::thread::scope(|scope| {
        let sampler = scope.spawn(sampler);
        let result = work();
        drop(working);
        (result, sampler.join().unwrap_or_default())
    })
}
