//! Running an operator a part at a time, because it does not fit the device whole.
//!
//! Sizes are not predicted. A part that does not fit is halved, and the parts after it keep that size.

use std::{cell::RefCell, ops::Range};

use arrow::array::RecordBatch;
use hashbrown::{HashMap, HashSet};

use super::{
    NodeKey,
    cut::{By, Cut, WHOLE, filter_of, rows_of},
    executor::{Executor, Output},
    key_routes::{route_filters, with_filtered},
};
use crate::{
    Error, Result, cpu,
    error::Kind,
    gpu::{KeyFilter, Relation},
    plan::{Node, Operator},
};

const FIRST_PART: u32 = WHOLE / 2;
pub(super) const LEAST_PART: u32 = WHOLE / 256;
/// The cuts that are tried before an operator gives up.
const MAX_CUTS: usize = 3;

/// What the parts in progress ask of the operators below them.
#[derive(Default)]
pub(super) struct Restrictions {
    rows: RefCell<HashMap<NodeKey, Range<usize>>>,
    keys: RefCell<Vec<(NodeKey, KeyFilter)>>,
    /// The inputs that are the same for each part, once they have run.
    pub sides: RefCell<HashMap<NodeKey, Option<Output>>>,
    /// The operators that no cut has helped.
    hopeless: RefCell<HashSet<NodeKey>>,
}

impl Restrictions {
    /// The rows that a scan is to read.
    pub fn rows(&self, scan: &Node) -> Range<usize> {
        let all = || {
            if let Operator::Scan { table, .. } = &scan.operator { 0..table.rows() as usize } else { 0..0 }
        };
        self.rows.borrow().get(&NodeKey::of(scan)).cloned().unwrap_or_else(all)
    }

    pub fn filters(&self, node: &Node) -> Vec<KeyFilter> {
        self.keys.borrow().iter().filter(|key| key.0 == NodeKey::of(node)).map(|key| key.1.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.borrow().is_empty() && self.keys.borrow().is_empty()
    }

    /// Does `work` with the sides of `cut` kept.
    pub fn with_sides<T>(&self, cut: &Cut, work: impl FnOnce() -> T) -> T {
        let mut sides: Vec<NodeKey> = cut.sides.iter().map(|side| NodeKey::of(side)).collect();
        sides.retain(|&side| self.sides.borrow_mut().try_insert(side, None).is_ok());
        let result = work();
        sides.iter().for_each(|side| _ = self.sides.borrow_mut().remove(side));
        result
    }

    fn with_part<T>(&self, cut: &Cut, part: &Range<u32>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (rows, keys) = (self.rows.borrow().clone(), self.keys.borrow().len());
        match &cut.by {
            By::Rows(scans) => {
                for scan in scans {
                    let rows = rows_of(&self.rows(scan), part);
                    self.rows.borrow_mut().insert(NodeKey::of(scan), rows);
                }
            }
            By::Key { targets, domain, order } => {
                for &(node, column) in targets {
                    let filter = filter_of(column, domain, *order, part)?;
                    self.keys.borrow_mut().push((NodeKey::of(node), filter));
                }
            }
        }
        let result = work();
        self.rows.replace(rows);
        self.keys.borrow_mut().truncate(keys);
        result
    }
}

/// Whether a node is likely to give far less than passes through it.
fn reduces(node: &Node) -> bool {
    match &node.operator {
        Operator::Aggregate { .. } | Operator::Sort { limit: Some(_), .. } => true,
        Operator::Filter(_) => {
            matches!(node.inputs[0].operator, Operator::Aggregate { .. } | Operator::Window { .. })
        }
        _ => false,
    }
}

impl Executor<'_> {
    /// One part's result. Without stages, `operator` is that of the cut's source.
    pub(super) fn part(
        &self,
        cut: &Cut,
        operator: &Operator,
        filters: &[KeyFilter],
        part: &Range<u32>,
    ) -> Result<Output> {
        self.restrictions.with_part(cut, part, || match (&cut.stages, self.has_gpu()) {
            (None, true) => self.on_gpu(cut.source, operator, filters),
            (None, false) => self.on_cpu(cut.source, operator, &[]).map(Output::Host),
            (Some((partial, _)), true) => {
                self.apply(partial, self.relation(cut.source, filters)?, &cut.output()).map(Output::Device)
            }
            (Some((partial, _)), false) => {
                let node =
                    Node { operator: partial.clone(), inputs: Vec::new(), output: cut.output(), rows: 0.0 };
                cpu::operator(&node, partial, vec![self.plan(cut.source)?], &self.query.columns)
                    .map(Output::Host)
            }
        })
    }

    /// Passes each part's result to `accept`, with the share of the whole that is then done.
    fn each_part(
        &self,
        node: &Node,
        (cut, operator, filters): (&Cut, &Operator, &[KeyFilter]),
        mut accept: impl FnMut(Output, f64) -> Result<()>,
    ) -> Result<()> {
        let (mut first, mut size, mut count) = (0, FIRST_PART, 0);
        self.restrictions.with_sides(cut, || {
            while first < WHOLE {
                let part = first..first + size;
                let gathered = self.part(cut, operator, filters, &part).and_then(|output| match output {
                    Output::Device(relation) => {
                        relation.narrowed(&cut.output()).gathered(self.gpu()?).map(Output::Device)
                    }
                    host => Ok(host),
                });
                match gathered {
                    Err(error) if error.is_gpu_full() && size > LEAST_PART => size /= 2,
                    output => {
                        accept(output?, f64::from(part.end) / f64::from(WHOLE))?;
                        (first, count) = (part.end, count + 1);
                    }
                }
                self.gpu()?.lease().unpin_unused()?;
            }
            Ok::<_, Error>(())
        })?;
        let by = match &cut.by {
            By::Rows(_) => "rows",
            By::Key { targets, .. } => &self.query.columns[targets[0].1].name,
        };
        self.remark(node, format!("in {count} parts by {by}, to fit the GPU's memory"));
        Ok(())
    }

    /// Tries the node's cuts in turn, for as long as they run out of memory.
    fn try_cuts<T>(
        &self,
        node: &Node,
        operator: &Operator,
        mut error: Error,
        run: impl Fn(&Cut) -> Result<T>,
    ) -> Result<T> {
        let Kind::GpuFull(full) = error.kind() else { return Err(error) };
        if !self.may_split() {
            return Err(error);
        }
        for cut in Cut::all(node, operator, self.query, full)?.iter().take(MAX_CUTS) {
            match run(cut) {
                Err(next) if next.is_gpu_full() => error = next,
                result => return result,
            }
        }
        Err(error)
    }

    /// The node's rows after all, if `error` is that they did not fit and there is a way.
    pub(super) fn in_parts(
        &self,
        node: &Node,
        operator: &Operator,
        filters: &[KeyFilter],
        error: Error,
    ) -> Result<Output> {
        let is_top = self.query.subplans.iter().any(|subplan| std::ptr::eq(subplan, node));
        if !(reduces(node) || is_top) || self.restrictions.hopeless.borrow().contains(&NodeKey::of(node)) {
            return Err(error);
        }
        let (gpu, too_large) = (self.gpu()?, error.clone());
        let result = self.try_cuts(node, operator, error, |cut| {
            let below = if cut.stages.is_some() {
                route_filters(node, operator, filters).0
            } else {
                filters.to_vec()
            };
            let mut parts: Vec<Relation> = Vec::new();
            self.each_part(node, (cut, operator, &below), |output, done| {
                parts.push(self.on_device(cut.source, output, &below)?);
                // An operator further up may yet reduce what this one cannot keep.
                let expected = parts.iter().map(Relation::bytes).sum::<usize>() as f64 / done;
                if expected > gpu.lease().memory_limit() as f64 / 2.0 {
                    Err(too_large.clone())
                } else {
                    Ok(())
                }
            })?;
            self.merged(node, cut, Relation::concat(gpu, parts)?, filters)
        });
        if result.is_err() && self.may_split() {
            self.restrictions.hopeless.borrow_mut().insert(NodeKey::of(node));
        }
        result.map(Output::Device)
    }

    /// The node's rows, given all its parts' results.
    pub(super) fn merged(
        &self,
        node: &Node,
        cut: &Cut,
        parts: Relation,
        filters: &[KeyFilter],
    ) -> Result<Relation> {
        let Some((_, merge)) = &cut.stages else { return Ok(parts) };
        let merged = self.apply(merge, parts, &with_filtered(&node.output, filters))?;
        merged.filtered(self.gpu()?, &[], filters, &node.output)
    }

    /// As [`Self::in_parts`], but each part goes to the host, so the result may be larger than the device.
    pub(super) fn rows_in_parts(&self, node: &Node, error: Error) -> Result<Vec<RecordBatch>> {
        Ok(self.fetch_in_parts(node, error, |output| self.on_host(node, output))?.concat())
    }

    /// What `fetch` brings to the host of each part.
    pub(super) fn fetch_in_parts<T>(
        &self,
        node: &Node,
        error: Error,
        fetch: impl Fn(Output) -> Result<T>,
    ) -> Result<Vec<T>> {
        if !error.is_gpu_full() || !self.is_on_gpu(node) {
            return Err(error);
        }
        let (operator, too_large) = (self.with_subqueries(&node.operator)?, error.clone());
        self.try_cuts(node, &operator, error, |cut| {
            if cut.stages.is_some() {
                return Err(too_large.clone());
            }
            let mut parts = Vec::new();
            self.each_part(node, (cut, &operator, &[]), |output, _| {
                parts.push(fetch(output)?);
                Ok(())
            })?;
            Ok(parts)
        })
    }
}
