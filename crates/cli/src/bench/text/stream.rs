//! Feeds the documents, round and round, through the pipeline of `basalt match`.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use basalt_text::{Device, RuleSet, Statistics};

use crate::error::Result;
use crate::matching::pipeline::{self, Batch, Batching};

/// Lines in host memory, each with its line feed.
pub struct Corpus {
    pub text: Vec<u8>,
    ends: Vec<usize>,
}

impl Corpus {
    pub fn new(mut text: Vec<u8>) -> Self {
        if !text.ends_with(b"\n") {
            text.push(b'\n');
        }
        Self { ends: memchr::memchr_iter(b'\n', &text).map(|at| at + 1).collect(), text }
    }

    pub fn lines(&self) -> Vec<&[u8]> {
        self.text[..self.text.len() - 1].split(|&byte| byte == b'\n').collect()
    }

    /// The length of the first `count` lines of the endless repetition.
    pub fn bytes_of(&self, count: usize) -> usize {
        let rest = (count % self.ends.len()).checked_sub(1).map_or(0, |last| self.ends[last]);
        count / self.ends.len() * self.text.len() + rest
    }
}

struct Feed {
    corpus: Arc<Corpus>,
    sent: usize,
    start: Instant,
    length: Duration,
    /// Documents a second, or as many as are taken.
    rate: Option<f64>,
}

impl Read for Feed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let (elapsed, rest) =
                (self.start.elapsed(), &self.corpus.text[self.sent % self.corpus.text.len()..]);
            let due = match self.rate {
                Some(rate) => {
                    self.corpus.bytes_of((elapsed.min(self.length).as_secs_f64() * rate) as usize) - self.sent
                }
                None if elapsed < self.length || self.sent == 0 => rest.len(),
                None => 0,
            };
            if due > 0 || elapsed >= self.length {
                let count = due.min(rest.len()).min(out.len());
                out[..count].copy_from_slice(&rest[..count]);
                self.sent += count;
                return Ok(count);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

pub struct Stream<'a> {
    pub corpus: &'a Arc<Corpus>,
    pub rules: &'a RuleSet,
    pub device: Device<'a>,
    pub batching: Batching,
    pub length: Duration,
}

impl Stream<'_> {
    /// Calls `delivered` with each batch's statistics and the time since the start.
    fn run(&self, rate: Option<f64>, mut delivered: impl FnMut(&Statistics, Duration)) -> Result<()> {
        let start = Instant::now();
        let feed = Feed { corpus: self.corpus.clone(), sent: 0, start, length: self.length, rate };
        let job = |batch: Batch| move || Ok(self.rules.matches(&batch.lines(), self.device)?);
        pipeline::run(feed, self.batching, job, |matches| {
            delivered(&matches.statistics, start.elapsed());
            Ok(())
        })
    }

    /// At full speed: the work done, and the time until the last of it was delivered.
    pub fn flood(&self) -> Result<(Statistics, Duration)> {
        let (mut total, mut time) = (Statistics::default(), Duration::ZERO);
        self.run(None, |statistics, now| {
            total += statistics;
            time = now;
        })?;
        Ok((total, time))
    }

    /// The milliseconds from when each document is due until its matches are delivered, in ascending order.
    /// Any time for which the pipeline keeps a document from being read counts too.
    pub fn latencies(&self, rate: f64) -> Result<Vec<f32>> {
        let mut latencies = Vec::new();
        self.run(Some(rate), |statistics, now| {
            for _ in 0..statistics.documents {
                let due = (latencies.len() + 1) as f64 / rate;
                latencies.push(((now.as_secs_f64() - due) * 1e3) as f32);
            }
        })?;
        latencies.sort_unstable_by(f32::total_cmp);
        Ok(latencies)
    }
}
