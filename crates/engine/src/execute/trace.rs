//! What each operator did, for EXPLAIN ANALYZE.

use std::{
    cell::{Cell, RefCell},
    sync::{Arc, atomic::AtomicU64},
    time::{Duration, Instant},
};

use basalt_operators::Gpu;
use hashbrown::HashMap;

use super::NodeKey;
use crate::{Result, plan::Node};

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
}

impl<'a> Trace<'a> {
    pub fn new(gpu: Option<&'a Gpu>) -> Self {
        gpu.inspect(|gpu| gpu.lease().profile());
        Self {
            gpu,
            records: RefCell::default(),
            start: Instant::now(),
            charged: Cell::default(),
            stack: RefCell::default(),
        }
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
