//! Cuts a stream of lines into batches, works on several at once, and delivers their results in order.
//!
//! A thread reads, a thread batches, each worker takes a batch all the way through a device, and the caller
//! delivers. So reading, normalising, copies, kernels and output all overlap. Every queue is bounded.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use basalt_text::MAX_DOCUMENT_BYTES;
use memchr::{memchr, memchr_iter, memrchr};

use crate::error::Result;
use crate::panics;

const MAX_READ_BYTES: usize = 256 << 10;
const QUEUED_READS: usize = 4;

/// A batch goes when it is this large, or when its first line has waited this long.
#[derive(Clone, Copy)]
pub struct Batching {
    pub bytes: usize,
    pub deadline: Duration,
}

pub struct Batch {
    /// From 1.
    pub first_line: u64,
    /// Whole lines, each with its line feed. One that is too long for a document is cut short, but stays so.
    text: Vec<u8>,
}

impl Batch {
    pub fn lines(&self) -> Vec<&[u8]> {
        let mut start = 0;
        memchr_iter(b'\n', &self.text)
            .map(|end| &self.text[std::mem::replace(&mut start, end + 1)..end])
            .collect()
    }
}

/// What was read. An empty block ends the stream.
type Block = io::Result<Vec<u8>>;

fn read_blocks(mut input: impl Read, bytes: usize, blocks: &SyncSender<Block>) {
    let mut buffer = vec![0; bytes];
    loop {
        let block = match input.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read.map(|count| buffer[..count].to_vec()),
        };
        let goes_on = block.as_ref().is_ok_and(|block| !block.is_empty());
        if blocks.send(block).is_err() || !goes_on {
            return;
        }
    }
}

/// Lines that wait for their batch to go.
struct Pending {
    first_line: u64,
    text: Vec<u8>,
    /// The bytes of the lines that are whole.
    whole: usize,
}

impl Pending {
    fn push(&mut self, mut block: &[u8]) {
        if self.text.len() - self.whole > MAX_DOCUMENT_BYTES {
            block = &block[memchr(b'\n', block).unwrap_or(block.len())..];
        }
        if let Some(last) = memrchr(b'\n', block) {
            self.whole = self.text.len() + last + 1;
        }
        self.text.extend_from_slice(block);
    }

    fn take(&mut self) -> Batch {
        let rest = self.text.split_off(std::mem::take(&mut self.whole));
        let batch = Batch { first_line: self.first_line, text: std::mem::replace(&mut self.text, rest) };
        self.first_line += memchr_iter(b'\n', &batch.text).count() as u64;
        batch
    }
}

/// Calls `send` with each batch, until that returns false.
fn cut(blocks: &Receiver<Block>, batching: Batching, mut send: impl FnMut(Batch) -> bool) -> io::Result<()> {
    let (mut pending, mut since) = (Pending { first_line: 1, text: Vec::new(), whole: 0 }, None::<Instant>);
    loop {
        let wait = since.map_or(Duration::MAX, |since| batching.deadline.saturating_sub(since.elapsed()));
        match blocks.recv_timeout(wait) {
            Err(RecvTimeoutError::Timeout) => {}
            Ok(Ok(block)) if !block.is_empty() => {
                pending.push(&block);
                since = since.or_else(|| (pending.whole > 0).then(Instant::now));
                if pending.whole < batching.bytes {
                    continue;
                }
            }
            end => {
                let failure = end.ok().and_then(Result::err);
                if failure.is_none() && pending.text.len() > pending.whole {
                    pending.push(b"\n");
                }
                if pending.whole > 0 {
                    send(pending.take());
                }
                return failure.map_or(Ok(()), Err);
            }
        }
        since = None;
        if !send(pending.take()) {
            return Ok(());
        }
    }
}

/// Runs the job that `prepare` makes of each batch. `prepare` and `deliver` see the batches in order.
pub fn run<T: Send, Job: FnOnce() -> Result<T> + Send>(
    input: impl Read + Send + 'static,
    batching: Batching,
    mut prepare: impl FnMut(Batch) -> Job + Send,
    mut deliver: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    // A worker spins while it waits for a GPU, so some cores are left for the other threads.
    let workers = thread::available_parallelism().map_or(0, |cores| cores.get() * 3 / 4).max(2);
    let (block_sender, blocks) = sync_channel(QUEUED_READS);
    let stop = block_sender.clone();
    // It is never joined: it may wait for input long after the output has gone.
    thread::spawn(move || read_blocks(input, batching.bytes.min(MAX_READ_BYTES), &block_sender));

    let (job_sender, jobs) = sync_channel::<(Job, SyncSender<Result<T>>)>(0);
    let (result_sender, results) = sync_channel(workers + workers / 2);
    let jobs = Mutex::new(jobs);
    let next_job = || jobs.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
    thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(|| {
                std::iter::from_fn(next_job).for_each(|(job, reply)| _ = reply.send(panics::catch(job)))
            });
        }
        let cutter = scope.spawn(move || {
            cut(&blocks, batching, |batch| {
                let (reply, result) = sync_channel(1);
                result_sender.send(result).is_ok() && job_sender.send((prepare(batch), reply)).is_ok()
            })
        });
        let delivered = results.into_iter().try_for_each(|result| deliver(result.recv()??));
        let _ = stop.send(Ok(Vec::new()));
        let read = cutter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        delivered.and(read.map_err(|cause| format!("cannot read the documents: {cause}").into()))
    })
}
