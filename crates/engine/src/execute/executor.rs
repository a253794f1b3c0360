//! Walks a plan, running each operator where it was placed.
//!
//! Neighbouring GPU operators pass row ids on the device. Neighbouring CPU operators grow one DataFusion
//! plan, which runs only when its rows are wanted. Going down, a join's key filters travel as far towards
//! the tables as they can; a relation on the device always satisfies those that decide a join.

use std::{borrow::Cow, cell::RefCell, rc::Rc, sync::atomic::Ordering::Relaxed};

use arrow::array::RecordBatch;
use basalt_operators::Gpu;
use datafusion::{common::ScalarValue, logical_expr::LogicalPlan};
use hashbrown::HashMap;

use super::{
    Context, NodeKey,
    placement::{Place, Places, SMALL_ROWS},
    trace::Trace,
};
use crate::{
    DeviceMode, Error, Result, cpu,
    gpu::{KeyFilter, Relation},
    lower::TOO_MANY_ROWS,
    plan::{Expr, Id, Node, Op, Operator, Query},
    text::RulesJoin,
};

/// From this many rows on its hashed side, a join on the CPU is worth partitioning.
const LARGE_JOIN_ROWS: f64 = 2e6;

/// A shared subplan runs for each reader if together that is expected to be at most this share of its work.
const MAX_PRIVATE_WORK: f64 = 0.5;

enum Output {
    Device(Relation),
    /// Not yet run, and not filtered by any keys.
    Host(LogicalPlan),
}

/// A subplan's rows, on the devices that have wanted them.
#[derive(Clone, Default)]
struct Subplan {
    device: Option<Relation>,
    host: Option<Rc<Vec<RecordBatch>>>,
}

pub(super) struct Executor<'a> {
    pub context: &'a Context<'a>,
    pub query: &'a Query,
    places: RefCell<Places>,
    gpu: Option<&'a Gpu>,
    trace: Option<&'a Trace<'a>>,
    subplans: RefCell<HashMap<usize, Subplan>>,
    /// The last rows of the recursions in progress, innermost last.
    pub work_tables: RefCell<Vec<(String, Vec<RecordBatch>)>>,
}

fn positions(ids: &[Id]) -> Vec<(Id, usize)> {
    ids.iter().copied().zip(0..).collect()
}

/// The ids of `output`, and of the columns that `filters` test.
pub(super) fn with_filtered(output: &[Id], filters: &[KeyFilter]) -> Vec<Id> {
    output.iter().copied().chain(filters.iter().map(|filter| filter.column)).collect()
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
        }
    }

    /// Where the operators ran in the end.
    pub fn into_places(self) -> Places {
        self.places.into_inner()
    }

    pub fn gpu(&self) -> Result<&'a Gpu> {
        self.gpu.ok_or_else(|| Error::internal("an operator is placed on a GPU that was not leased"))
    }

    fn measured<T>(&self, node: &Node, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.context.canceller.check()?;
        match self.trace {
            Some(trace) => trace.measure(node, work),
            None => work(),
        }
    }

    /// The node's rows on the host.
    pub fn rows(&self, node: &Node) -> Result<Vec<RecordBatch>> {
        let output = self.run(node, &[])?;
        self.to_host(node, output)
    }

    fn to_host(&self, node: &Node, output: Output) -> Result<Vec<RecordBatch>> {
        self.measured(node, || match output {
            Output::Device(relation) => Ok(vec![relation.download(self.gpu()?, &node.output)?]),
            Output::Host(plan) => self.collect(node, plan),
        })
    }

    pub fn collect(&self, node: &Node, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        let mut large_joins = false;
        node.visit(&mut |node| {
            large_joins |= matches!(node.operator, Operator::Join { .. })
                && node.inputs.iter().all(|input| input.rows >= LARGE_JOIN_ROWS)
        });
        cpu::collect(plan, large_joins, self.context.canceller)
    }

    pub fn plan_of(&self, batches: &[RecordBatch], ids: &[Id]) -> Result<LogicalPlan> {
        cpu::of_batches(batches, &positions(ids), &self.query.columns)
    }

    /// The node's rows that pass `filters`, on the device.
    pub fn relation(&self, node: &Node, filters: &[KeyFilter]) -> Result<Relation> {
        match self.run(node, filters)? {
            Output::Device(relation) => Ok(relation),
            host => self.upload(node, &self.to_host(node, host)?, filters),
        }
    }

    fn upload(&self, node: &Node, batches: &[RecordBatch], filters: &[KeyFilter]) -> Result<Relation> {
        let relation = Relation::upload(self.gpu()?, batches, &positions(&node.output), &self.query.columns)?;
        relation.filtered(self.gpu()?, &[], filters, &node.output)
    }

    fn run(&self, node: &Node, filters: &[KeyFilter]) -> Result<Output> {
        self.measured(node, || {
            let operator = self.with_subqueries(&node.operator)?;
            let output = if self.places.borrow()[&NodeKey::of(node)].on_gpu {
                self.on_gpu(node, &operator, filters).map_err(|error| error.or_in(NodeKey::of(node)))?
            } else {
                Output::Host(self.on_cpu(node, &operator)?)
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

    /// The operator, with the values of its subqueries in their place.
    fn with_subqueries<'o>(&self, operator: &'o Operator) -> Result<Cow<'o, Operator>> {
        let mut subqueries = Vec::new();
        for expr in operator.expressions() {
            expr.visit(&mut |expr| {
                subqueries.extend(if let Op::Subquery(subplan, id) = expr.op {
                    Some((expr, subplan, id))
                } else {
                    None
                })
            });
        }
        if subqueries.is_empty() {
            return Ok(Cow::Borrowed(operator));
        }
        let values = subqueries
            .iter()
            .map(|&(expr, subplan, id)| Ok((expr, self.scalar(subplan, id)?)))
            .collect::<Result<Vec<_>>>()?;
        let mut operator = operator.clone();
        for expr in operator.expressions_mut() {
            *expr = expr
                .substitute(&|leaf| values.iter().find(|value| value.0 == leaf).map(|value| value.1.clone()));
        }
        Ok(Cow::Owned(operator))
    }

    fn scalar(&self, subplan: usize, id: Id) -> Result<Expr> {
        let batches = self.subplan_rows(subplan)?;
        let (ty, index) = (&self.query.columns[id].ty, self.position_in(subplan, id)?);
        let value = match batches.iter().find(|batch| batch.num_rows() > 0) {
            Some(batch) => Expr::literal(ScalarValue::try_from_array(batch.column(index), 0)?),
            None => Expr::null(ty),
        };
        let several = batches.iter().map(RecordBatch::num_rows).sum::<usize>() > 1;
        Ok(if several {
            Expr::new(Op::FailIf(TOO_MANY_ROWS), vec![value, Expr::literal(true)], ty.clone())
        } else {
            value
        })
    }

    fn position_in(&self, subplan: usize, id: Id) -> Result<usize> {
        self.query.subplans[subplan]
            .output
            .iter()
            .position(|&own| own == id)
            .ok_or_else(|| Error::internal("a subplan lacks a column"))
    }

    /// Runs a subplan unless it has run.
    fn subplan(&self, index: usize) -> Result<Subplan> {
        if let Some(known) = self.subplans.borrow().get(&index) {
            return Ok(known.clone());
        }
        let node = &self.query.subplans[index];
        let subplan = match self.run(node, &[])? {
            Output::Device(relation) => Subplan { device: Some(relation), host: None },
            host => Subplan { device: None, host: Some(Rc::new(self.to_host(node, host)?)) },
        };
        self.subplans.borrow_mut().insert(index, subplan.clone());
        Ok(subplan)
    }

    fn subplan_rows(&self, index: usize) -> Result<Rc<Vec<RecordBatch>>> {
        let Subplan { device, host } = self.subplan(index)?;
        let rows = match (host, &device) {
            (None, Some(relation)) => {
                Rc::new(self.to_host(&self.query.subplans[index], Output::Device(relation.clone()))?)
            }
            (host, _) => host.unwrap_or_default(),
        };
        self.subplans.borrow_mut().insert(index, Subplan { device, host: Some(rows.clone()) });
        Ok(rows)
    }

    /// At least the subplan's rows that pass `filters`.
    fn subplan_relation(&self, index: usize, filters: &[KeyFilter]) -> Result<Relation> {
        // If each reader wants only a sliver, running the subplan for each is less work than running it whole.
        if !filters.is_empty() && !self.subplans.borrow().contains_key(&index) {
            let reads =
                |node: &&Node| matches!(node.operator, Operator::Shared { subplan, .. } if subplan == index);
            let readers = self.query.nodes().into_iter().filter(reads).count() as f64;
            if filters.iter().fold(readers, |work, filter| work * filter.share) < MAX_PRIVATE_WORK {
                return self.relation(&self.query.subplans[index], filters);
            }
        }
        let Subplan { device, host } = self.subplan(index)?;
        let relation = device.map_or_else(
            || self.upload(&self.query.subplans[index], &host.clone().unwrap_or_default(), &[]),
            Ok,
        )?;
        self.subplans.borrow_mut().insert(index, Subplan { device: Some(relation.clone()), host });
        Ok(relation)
    }

    fn on_cpu(&self, node: &Node, operator: &Operator) -> Result<LogicalPlan> {
        let columns = &self.query.columns;
        match operator {
            Operator::Shared { subplan, columns: ids } => {
                let ids = ids
                    .iter()
                    .map(|&(id, inner)| Ok((id, self.position_in(*subplan, inner)?)))
                    .collect::<Result<Vec<_>>>()?;
                cpu::of_batches(&self.subplan_rows(*subplan)?, &ids, columns)
            }
            Operator::WorkTable { name, columns: ids } => {
                let tables = self.work_tables.borrow();
                let (_, rows) = tables
                    .iter()
                    .rfind(|table| table.0 == *name)
                    .ok_or_else(|| Error::internal("a work table is outside its recursion"))?;
                cpu::of_batches(rows, ids, columns)
            }
            _ if let Some(join) = RulesJoin::of(node, operator) => self.rules_join_on_cpu(node, &join),
            Operator::Recursive { name, columns: united, distinct } => {
                self.recurse(node, name, united, *distinct)
            }
            _ => {
                let input = |input| match self.run(input, &[])? {
                    Output::Host(plan) => Ok(plan),
                    device => self.plan_of(&self.to_host(input, device)?, &input.output),
                };
                cpu::operator(node, operator, node.inputs.iter().map(input).collect::<Result<_>>()?, columns)
            }
        }
    }

    fn on_gpu(&self, node: &Node, operator: &Operator, filters: &[KeyFilter]) -> Result<Output> {
        let gpu = self.gpu()?;
        let source = match operator {
            Operator::Scan { table, columns } => {
                let resident = |&(id, index): &(Id, usize)| {
                    let column = table.column(index)?;
                    Ok((id, gpu.resident(&column)?.known_unique(column.statistics().unique)))
                };
                Relation {
                    rows: table.rows() as usize,
                    columns: columns.iter().map(resident).collect::<Result<_>>()?,
                }
            }
            Operator::Values { batch, columns } => {
                Relation::upload(gpu, std::slice::from_ref(batch), columns, &self.query.columns)?
            }
            Operator::Generate { .. } => {
                self.upload(node, &self.collect(node, self.on_cpu(node, operator)?)?, &[])?
            }
            Operator::Shared { subplan, columns } => {
                let inner = |filter: &KeyFilter| {
                    Some(KeyFilter {
                        column: columns.iter().find(|column| column.0 == filter.column)?.1,
                        ..filter.clone()
                    })
                };
                let shared =
                    self.subplan_relation(*subplan, &filters.iter().filter_map(inner).collect::<Vec<_>>())?;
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

    fn union(&self, node: &Node, columns: &[(Id, Vec<Id>)], filters: &[KeyFilter]) -> Result<Relation> {
        let (mut rows, mut parts) = (0, Vec::new());
        for (index, input) in node.inputs.iter().enumerate() {
            let source =
                |id| columns.iter().find(|column| column.0 == id).map_or(id, |column| column.1[index]);
            let filters: Vec<_> = filters
                .iter()
                .map(|filter| KeyFilter { column: source(filter.column), ..filter.clone() })
                .collect();
            let relation = self.relation(input, &filters)?;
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
        let (mut below, mut here) = (Vec::new(), Vec::new());
        for filter in filters {
            match filtered_input(operator, input, filter.column) {
                Some(column) => below.push(KeyFilter { column, ..filter.clone() }),
                None => here.push(filter.clone()),
            }
        }
        let mut relation = match self.run(input, &below)? {
            Output::Device(relation) => relation,
            host => {
                let batches = self.to_host(input, host)?;
                let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
                if rows < SMALL_ROWS && self.context.mode == DeviceMode::Auto {
                    self.places
                        .borrow_mut()
                        .insert(NodeKey::of(node), Place::cpu("its input is small, and on the CPU"));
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
        let keep = with_filtered(&node.output, &here);
        let (scope, rows) = (relation.scope(gpu), relation.rows);
        let mut predicates = Vec::new();
        match operator {
            Operator::Filter(own) => predicates.extend(own),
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
                relation = relation.windowed(gpu, partition, order, calls, &keep)?
            }
            Operator::Sort { keys, limit } => {
                let order = gpu.sort(rows, &scope.sort_keys(keys)?, limit.unwrap_or(usize::MAX))?;
                relation = relation.narrowed(&keep).taken(gpu, Some(&order))?;
            }
            Operator::Limit { skip, fetch } => {
                let (first, count) =
                    (rows.min(*skip), rows.saturating_sub(*skip).min(fetch.unwrap_or(usize::MAX)));
                let kept = (count < rows).then(|| gpu.row_range(first, count)).transpose()?;
                relation = relation.narrowed(&keep).taken(gpu, kept.as_ref())?;
            }
            other => return Err(Error::beyond_gpu(format!("{} has no GPU form", other.name()))),
        }
        relation.filtered(gpu, &predicates, &here, &node.output).map(Output::Device)
    }
}

/// The column of a unary operator's input that a key filter on `column` can test instead, if any.
fn filtered_input(operator: &Operator, input: &Node, column: Id) -> Option<Id> {
    let source = |definitions: &[(Id, Expr)]| {
        definitions
            .iter()
            .find(|definition| definition.0 == column)
            .map(|(_, expr)| super::joins::key_column(expr))
    };
    match operator {
        // A table's own predicates and its key filters make one pass.
        Operator::Filter(_) if input.inputs.is_empty() => None,
        Operator::Filter(_) | Operator::Sort { limit: None, .. } => Some(column),
        Operator::Map(exprs) => source(exprs).unwrap_or(Some(column)),
        Operator::Aggregate { keys, .. } => source(keys).flatten(),
        Operator::Window { partition, .. } => {
            partition.iter().filter_map(Expr::as_column).find(|&id| id == column)
        }
        _ => None,
    }
}
