//! Walks a plan, running each operator where it was placed.
//!
//! Neighbouring GPU operators pass row ids on the device. Neighbouring CPU operators grow one DataFusion
//! plan, which runs only when its rows are wanted. Going down, a join's key filters travel as far towards
//! the tables as they can; a relation on the device always satisfies those that decide a join.

use std::{
    cell::{Cell, RefCell},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use arrow::array::RecordBatch;
use basalt_operators::Gpu;
use datafusion::logical_expr::LogicalPlan;
use hashbrown::HashMap;

use super::{
    Context, NodeKey,
    key_routes::{branch_filters, inner_filters, route_filters, with_filtered},
    parts::Restrictions,
    placement::{Place, Places},
    subplans::Subplan,
    trace::Trace,
};
use crate::{
    DeviceMode, Error, Result, cpu,
    gpu::{KeyFilter, Relation, Scan},
    plan::{Expr, Id, Node, Operator, Query},
    stream::Batches,
    text::RulesJoin,
};

/// From this many rows on its hashed side, a join on the CPU is worth partitioning.
const LARGE_JOIN_ROWS: f64 = 2e6;

#[derive(Clone)]
pub(super) enum Output {
    Device(Relation),
    /// Not yet run, and not filtered by any keys on a device.
    Host(LogicalPlan),
}

pub(super) struct Executor<'a> {
    pub context: &'a Context<'a>,
    pub query: &'a Query,
    places: RefCell<Places>,
    gpu: Option<&'a Gpu>,
    pub trace: Option<&'a Trace<'a>>,
    pub subplans: RefCell<HashMap<usize, Subplan>>,
    /// The last rows of the recursions in progress, innermost last.
    pub work_tables: RefCell<Vec<(String, Vec<RecordBatch>)>>,
    pub restrictions: Restrictions,
    /// Whether this runs the query, rather than helping with one of its operators.
    pub is_leader: bool,
    /// Whether the CPU has done a share of an operator that is placed on the GPU.
    pub cpu_helped: Cell<bool>,
    /// Whether a GPU has matched the documents of a join that is placed on the CPU.
    pub gpu_helped: Cell<bool>,
    /// Whether the query would rather wait for other queries' memory than run in parts.
    pub may_wait: bool,
}

fn positions(ids: &[Id]) -> Vec<(Id, usize)> {
    ids.iter().copied().zip(0..).collect()
}

fn has_large_joins(node: &Node) -> bool {
    let mut found = false;
    node.visit(&mut |node| {
        found |= matches!(node.operator, Operator::Join { .. })
            && node.inputs.iter().all(|input| input.rows >= LARGE_JOIN_ROWS)
    });
    found
}

impl<'a> Executor<'a> {
    pub fn new(
        context: &'a Context<'a>,
        query: &'a Query,
        places: Places,
        gpu: Option<&'a Gpu>,
        trace: Option<&'a Trace<'a>>,
    ) -> Self {
        Self {
            context,
            query,
            places: RefCell::new(places),
            gpu,
            trace,
            subplans: RefCell::default(),
            work_tables: RefCell::default(),
            restrictions: Restrictions::default(),
            is_leader: true,
            cpu_helped: Cell::new(false),
            gpu_helped: Cell::new(false),
            may_wait: false,
        }
    }

    /// An executor that helps with an operator, and is given the rows of the `subplans` that it needs.
    pub fn worker(
        context: &'a Context<'a>,
        query: &'a Query,
        places: Places,
        gpu: Option<&'a Gpu>,
        subplans: &[(usize, Arc<Vec<RecordBatch>>)],
    ) -> Self {
        let given = |(index, rows): &(usize, Arc<Vec<RecordBatch>>)| {
            (*index, Subplan { device: None, host: Some(rows.clone()) })
        };
        let subplans = RefCell::new(subplans.iter().map(given).collect());
        Self { subplans, is_leader: false, ..Self::new(context, query, places, gpu, None) }
    }

    /// Where the operators have run, or are to.
    pub fn places(&self) -> Places {
        self.places.borrow().clone()
    }

    pub fn is_on_gpu(&self, node: &Node) -> bool {
        self.places.borrow()[&NodeKey::of(node)].on_gpu
    }

    /// Says in EXPLAIN ANALYZE how the node ran.
    pub fn remark(&self, node: &Node, remark: String) {
        self.places.borrow_mut().insert(NodeKey::of(node), Place { on_gpu: true, reason: remark });
    }

    pub fn may_split(&self) -> bool {
        !(self.may_wait && self.gpu.is_some_and(|gpu| gpu.lease().is_crowded()))
    }

    pub fn has_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    pub fn gpu(&self) -> Result<&'a Gpu> {
        self.gpu.ok_or_else(|| Error::internal("an operator is placed on a GPU that was not leased"))
    }

    pub fn measured<T>(&self, node: &Node, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.context.canceller.check()?;
        match self.trace {
            Some(trace) => trace.measure(node, work),
            None => work(),
        }
    }

    /// The node's rows on the host.
    pub fn rows(&self, node: &Node) -> Result<Vec<RecordBatch>> {
        let rows = self.run(node, &[]).and_then(|output| self.on_host(node, output));
        rows.or_else(|error| self.rows_in_parts(node, error))
    }

    /// As [`Self::rows`], but all that the GPU has to do is done on return, and the rest as it is asked for.
    pub fn stream(&self, node: &Node) -> Result<Batches> {
        let Context { database, canceller, .. } = *self.context;
        let fetch = |output| match output {
            Output::Device(relation) => relation.download_stream(self.gpu()?, &node.output),
            Output::Host(plan) => {
                Ok(cpu::stream(plan, has_large_joins(node), database.memory().clone(), canceller.clone()))
            }
        };
        self.run(node, &[]).and_then(fetch).or_else(|error| {
            Ok(Box::new(self.fetch_in_parts(node, error, fetch)?.into_iter().flatten()) as Batches)
        })
    }

    /// The node's rows as the input of an operator on the CPU.
    pub fn plan(&self, node: &Node) -> Result<LogicalPlan> {
        match self.run(node, &[]) {
            Ok(Output::Host(plan)) => Ok(plan),
            device => {
                let rows = device.and_then(|output| self.on_host(node, output));
                self.plan_of(&rows.or_else(|error| self.rows_in_parts(node, error))?, &node.output)
            }
        }
    }

    pub fn on_host(&self, node: &Node, output: Output) -> Result<Vec<RecordBatch>> {
        self.measured(node, || match output {
            Output::Device(relation) => {
                let download = || Ok(vec![relation.download(self.gpu()?, &node.output)?]);
                match self.trace.filter(|_| std::ptr::eq(node, &self.query.root)) {
                    Some(trace) => trace.fetching(download),
                    None => download(),
                }
            }
            Output::Host(plan) => self.collect(node, plan),
        })
    }

    pub fn collect(&self, node: &Node, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        cpu::collect(plan, has_large_joins(node), self.context.database.memory(), self.context.canceller)
    }

    pub fn plan_of(&self, batches: &[RecordBatch], ids: &[Id]) -> Result<LogicalPlan> {
        cpu::of_batches(batches, &positions(ids), &self.query.columns)
    }

    /// The node's rows that pass `filters`, on the device.
    pub fn relation(&self, node: &Node, filters: &[KeyFilter]) -> Result<Relation> {
        self.on_device(node, self.run(node, filters)?, filters)
    }

    pub fn on_device(&self, node: &Node, output: Output, filters: &[KeyFilter]) -> Result<Relation> {
        match output {
            Output::Device(relation) => Ok(relation),
            host => self.upload(node, &self.on_host(node, host)?, filters),
        }
    }

    pub fn upload(&self, node: &Node, batches: &[RecordBatch], filters: &[KeyFilter]) -> Result<Relation> {
        let relation = Relation::upload(self.gpu()?, batches, &positions(&node.output), &self.query.columns)?;
        relation.filtered(self.gpu()?, &[], filters, &node.output)
    }

    pub fn run(&self, node: &Node, filters: &[KeyFilter]) -> Result<Output> {
        let own = self.restrictions.filters(node);
        if !own.is_empty() {
            let filters = [filters, &own].concat();
            return self.on_device(node, self.compute(node, &filters)?, &filters).map(Output::Device);
        }
        let side =
            self.restrictions.sides.borrow().get(&NodeKey::of(node)).filter(|_| filters.is_empty()).cloned();
        match side {
            None => self.compute(node, filters),
            Some(Some(known)) => Ok(known),
            Some(None) => {
                let output = match self.compute(node, &[])? {
                    Output::Host(plan) => {
                        Output::Host(self.plan_of(&self.collect(node, plan)?, &node.output)?)
                    }
                    device => device,
                };
                self.restrictions.sides.borrow_mut().insert(NodeKey::of(node), Some(output.clone()));
                Ok(output)
            }
        }
    }

    fn compute(&self, node: &Node, filters: &[KeyFilter]) -> Result<Output> {
        self.measured(node, || {
            let operator = self.with_subqueries(&node.operator)?;
            let output = if self.is_on_gpu(node) {
                let whole = self.shared(node, &operator, filters).and_then(|shared| {
                    shared.map_or_else(
                        || self.on_gpu(node, &operator, filters),
                        |rows| Ok(Output::Device(rows)),
                    )
                });
                whole.or_else(|error| {
                    self.in_parts(node, &operator, filters, error.or_in(NodeKey::of(node)))
                })?
            } else {
                Output::Host(self.on_cpu(node, &operator, &[])?)
            };
            Ok(match (output, self.trace) {
                (Output::Host(plan), Some(trace)) => Output::Host(cpu::counted(plan, trace.rows(node))?),
                (Output::Device(relation), trace) => {
                    trace.inspect(|trace| _ = trace.rows(node).fetch_add(relation.rows as u64, Relaxed));
                    Output::Device(relation.narrowed(&node.output))
                }
                (output, None) => output,
            })
        })
    }

    pub fn on_gpu(&self, node: &Node, operator: &Operator, filters: &[KeyFilter]) -> Result<Output> {
        let gpu = self.gpu()?;
        let source = match operator {
            Operator::Scan { .. } => return self.scan(node, &[], filters, &node.output).map(Output::Device),
            Operator::Filter(predicates) if matches!(node.inputs[0].operator, Operator::Scan { .. }) => {
                let (scan, predicates) = (&node.inputs[0], predicates.iter().collect::<Vec<_>>());
                self.count_scanned(scan);
                return self.scan(scan, &predicates, filters, &node.output).map(Output::Device);
            }
            Operator::Values { batch, columns } => {
                Relation::upload(gpu, std::slice::from_ref(batch), columns, &self.query.columns)?
            }
            Operator::Generate { .. } => {
                self.upload(node, &self.collect(node, self.on_cpu(node, operator, &[])?)?, &[])?
            }
            Operator::Shared { subplan, columns } => {
                let shared = self.subplan_relation(*subplan, &inner_filters(columns, filters))?;
                let columns = columns.iter().map(|&(id, inner)| Ok((id, shared.column(inner)?.clone())));
                Relation { rows: shared.rows, columns: columns.collect::<Result<_>>()? }
            }
            _ if let Some(join) = RulesJoin::of(node, operator) => {
                return self.rules_join_on_gpu(node, &join, filters).map(Output::Device);
            }
            Operator::Join { kind, conditions } => {
                return self.join(node, *kind, conditions, filters).map(Output::Device);
            }
            Operator::Union(columns) => return self.union(node, columns, filters).map(Output::Device),
            _ => return self.unary(node, operator, filters),
        };
        source.filtered(gpu, &[], filters, &node.output).map(Output::Device)
    }

    /// For EXPLAIN ANALYZE, of a scan that is run as part of the filter above it.
    pub fn count_scanned(&self, scan: &Node) {
        let rows = self.restrictions.rows(scan).len() as u64;
        self.trace.inspect(|trace| _ = trace.rows(scan).fetch_add(rows, Relaxed));
    }

    /// A table's own predicates and its key filters make one pass.
    fn scan(
        &self,
        node: &Node,
        predicates: &[&Expr],
        filters: &[KeyFilter],
        keep: &[Id],
    ) -> Result<Relation> {
        let (gpu, Operator::Scan { table, columns }) = (self.gpu()?, &node.operator) else {
            return Err(Error::internal("a scan has no table"));
        };
        let columns: Vec<_> =
            columns.iter().map(|&(id, index)| Ok((id, table.column(index)?))).collect::<Result<_>>()?;
        basalt_operators::check_nested_size(columns.iter().all(|column| column.1.has_domain()))?;
        let scan = Scan { columns, rows: self.restrictions.rows(node), predicates, filters, keep };
        // A GPU reads too quickly for it to matter that these are counted beforehand.
        self.context
            .progress
            .inspect(|progress| _ = progress.counter().fetch_add(scan.rows.len() as u64, Relaxed));
        let relation = if scan.streams(gpu) {
            let (relation, read, skipped) = scan.streamed(gpu, self.context.canceller)?;
            self.remark(node, format!("streamed in {read} chunks, with {skipped} skipped"));
            relation
        } else {
            scan.whole(gpu)?
        };
        self.trace.inspect(|trace| trace.least_bytes.update(|bytes| bytes + scan.least_bytes(relation.rows)));
        Ok(relation)
    }

    fn union(&self, node: &Node, columns: &[(Id, Vec<Id>)], filters: &[KeyFilter]) -> Result<Relation> {
        let (mut rows, mut parts) = (0, Vec::new());
        for (index, input) in node.inputs.iter().enumerate() {
            let relation = self.relation(input, &branch_filters(columns, index, filters))?;
            rows += relation.rows;
            parts.push(
                columns
                    .iter()
                    .map(|column| relation.column(column.1[index]).cloned())
                    .collect::<Result<_>>()?,
            );
        }
        Ok(Relation {
            rows,
            columns: columns.iter().map(|column| column.0).zip(self.gpu()?.concat(&parts)?).collect(),
        })
    }

    fn unary(&self, node: &Node, operator: &Operator, filters: &[KeyFilter]) -> Result<Output> {
        let (gpu, input) = (self.gpu()?, &node.inputs[0]);
        let (below, here) = route_filters(node, operator, filters);
        let relation = match self.run(input, &below)? {
            Output::Device(relation) => relation,
            host => {
                let batches = self.on_host(input, host)?;
                let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
                if self.context.mode == DeviceMode::Auto
                    && !self.context.database.rates().repays_upload(rows, input.output.len())
                {
                    self.places.borrow_mut().insert(
                        NodeKey::of(node),
                        Place::cpu(format!(
                            "its input is on the CPU, and {rows} rows do not repay the upload"
                        )),
                    );
                    return cpu::operator(
                        node,
                        operator,
                        vec![self.plan_of(&batches, &input.output)?],
                        &self.query.columns,
                    )
                    .map(Output::Host);
                }
                self.upload(input, &batches, &below)?
            }
        };
        let predicates = if let Operator::Filter(own) = operator { own.iter().collect() } else { Vec::new() };
        let relation = self.apply(operator, relation, &with_filtered(&node.output, &here))?;
        relation.filtered(gpu, &predicates, &here, &node.output).map(Output::Device)
    }

    /// At least the columns `keep` of a unary operator's result. A filter is left to the caller.
    pub fn apply(&self, operator: &Operator, mut relation: Relation, keep: &[Id]) -> Result<Relation> {
        let gpu = self.gpu()?;
        let (scope, rows) = (relation.scope(gpu), relation.rows);
        match operator {
            Operator::Filter(_) => {}
            Operator::Map(exprs) => {
                let columns = scope.columns(exprs.iter().map(|expr| &expr.1))?;
                relation.columns.extend(exprs.iter().map(|expr| expr.0).zip(columns));
            }
            Operator::Aggregate { keys, calls } => relation = scope.aggregate(keys, calls)?,
            Operator::Window { partition, order, calls, limit } => {
                if let (Some(limit), Some(first)) = (limit, order.first()) {
                    let leading = scope.leading_rows(partition, first, *limit)?;
                    relation = relation.taken(gpu, leading.as_ref())?;
                }
                relation = relation.windowed(gpu, partition, order, calls, keep)?
            }
            Operator::Sort { keys, limit } => {
                let order = gpu.sort(rows, &scope.sort_keys(keys)?, limit.unwrap_or(usize::MAX))?;
                relation = relation.narrowed(keep).taken(gpu, Some(&order))?;
            }
            Operator::Limit { skip, fetch } => {
                let (first, count) =
                    (rows.min(*skip), rows.saturating_sub(*skip).min(fetch.unwrap_or(usize::MAX)));
                let kept = (count < rows).then(|| gpu.row_range(first, count)).transpose()?;
                relation = relation.narrowed(keep).taken(gpu, kept.as_ref())?;
            }
            other => return Err(Error::beyond_gpu(format!("{} has no GPU form", other.name()))),
        }
        Ok(relation)
    }
}
