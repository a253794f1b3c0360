//! What each operator did, for EXPLAIN ANALYZE.

use std::{
    cell::{Cell, RefCell},
    sync::{Arc, atomic::AtomicU64},
    time::{Duration, Instant},
};

use basalt_operators::Gpu;
use hashbrown::HashMap;

use super::NodeKey;
use crate::{Result, outcome::Profile, plan::Node};

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub time: Duration,
    pub uploaded: u64,
    pub downloaded: u64,
}

#[derive(Default)]
pub(super) struct Record {
    pub rows: Arc<AtomicU64>,
    /// Its own, without its inputs'. DataFusion runs neighbouring operators together, so their time is
    /// the uppermost one's.
    pub cost: Cost,
}

pub(super) struct Trace<'a> {
    pub gpu: Option<&'a Gpu>,
    pub records: RefCell<HashMap<NodeKey, Record>>,
    pub start: Instant,
    /// The costs up to the last time that one was charged.
    charged: Cell<Cost>,
    /// The operators at work, innermost last.
    stack: RefCell<Vec<NodeKey>>,
    pub least_bytes: Cell<u64>,
    result: Cell<Duration>,
}

impl<'a> Trace<'a> {
    pub fn new(gpu: Option<&'a Gpu>) -> Result<Self> {
        gpu.map(|gpu| gpu.lease().profile()).transpose()?;
        Ok(Self {
            gpu,
            records: RefCell::default(),
            start: Instant::now(),
            charged: Cell::default(),
            stack: RefCell::default(),
            least_bytes: Cell::default(),
            result: Cell::default(),
        })
    }

    pub fn profile(&self) -> Profile {
        let kernels = self.gpu.map(|gpu| gpu.lease().usage().kernels).unwrap_or_default();
        Profile {
            launches: kernels.values().map(|kernel| u64::from(kernel.0)).sum(),
            kernels: kernels.values().map(|kernel| kernel.1).sum(),
            result: self.result.get(),
            least_bytes: self.least_bytes.get(),
        }
    }

    /// Counts `fetch` as the time of the query's result.
    pub fn fetching<T>(&self, fetch: impl FnOnce() -> T) -> T {
        let (kernels, start) = (self.profile().kernels, Instant::now());
        let fetched = fetch();
        self.result.update(|time| time + start.elapsed().saturating_sub(self.profile().kernels - kernels));
        fetched
    }

    pub fn rows(&self, node: &Node) -> Arc<AtomicU64> {
        self.records.borrow_mut().entry(NodeKey::of(node)).or_default().rows.clone()
    }

    /// Charges `work` to `node`, but for what it charges to others.
    pub fn measure<T>(&self, node: &Node, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.charge()?;
        self.stack.borrow_mut().push(NodeKey::of(node));
        let (result, charged) = (work(), self.charge());
        self.stack.borrow_mut().pop();
        result.and_then(|result| charged.map(|()| result))
    }

    fn charge(&self) -> Result<()> {
        self.gpu.map(|gpu| gpu.lease().synchronise()).transpose()?;
        let usage = self.gpu.map(|gpu| gpu.lease().usage()).unwrap_or_default();
        let now = Cost { time: self.start.elapsed(), uploaded: usage.uploaded, downloaded: usage.downloaded };
        let before = self.charged.replace(now);
        if let Some(&node) = self.stack.borrow().last() {
            let mut records = self.records.borrow_mut();
            let cost = &mut records.entry(node).or_default().cost;
            cost.time += now.time - before.time;
            cost.uploaded += now.uploaded - before.uploaded;
            cost.downloaded += now.downloaded - before.downloaded;
        }
        Ok(())
    }
}
