//! Cuts an optimised query into stages. From the tables up, each operator stays with its inputs if they lie as it
//! needs them, and otherwise the inputs that do not are ended with an exchange.
//!
//! Estimates only choose among plans that are all right.

mod aggregate;
mod join;

use arrow::datatypes::DataType;
use hashbrown::HashMap;

use super::stages::{Exchange, Site, Stage, Stages, is_private};
use crate::{
    execute::repeats,
    plan::{Columns, Comparison, Expr, Id, Node, Op, Operator, Query},
};

/// Up to this many times the rows of the largest small table are broadcast, if that moves less than a shuffle.
const BROADCAST_FACTOR: f64 = 8.0;
/// Up to this share of them are gathered in one place rather than shuffled.
const GATHER_FACTOR: f64 = 0.25;

/// For each value that was hashed to choose a row's worker, the expressions that still have it. Empty if it is
/// not known where a row is.
type Hashed = Vec<Vec<Expr>>;

#[derive(Clone)]
enum Spread {
    /// Any process can compute all the rows, and gets the same.
    Anywhere,
    /// All the rows are in one process, since they were gathered or could differ from run to run.
    Single,
    /// Each worker has some of the rows.
    Split(Hashed),
}

/// The top of a stage that is still growing.
#[derive(Clone)]
struct Part {
    node: Node,
    spread: Spread,
}

impl Part {
    fn is_split(&self) -> bool {
        matches!(self.spread, Spread::Split(_))
    }

    fn hashed(&self) -> Hashed {
        if let Spread::Split(hashed) = &self.spread { hashed.clone() } else { Hashed::new() }
    }

    /// Whether rows that agree in all of `keys` are on one worker.
    fn is_grouped_by(&self, keys: &[Expr]) -> bool {
        let hashed = self.hashed();
        !hashed.is_empty() && hashed.iter().all(|same| same.iter().any(|expr| keys.contains(expr)))
    }

    /// `node` on each worker's own rows of `inputs`.
    fn split(node: Node, inputs: Vec<Node>, mut hashed: Hashed) -> Self {
        hashed.iter_mut().for_each(|same| same.retain(|expr| node.provides(expr)));
        if hashed.iter().any(Vec::is_empty) {
            hashed.clear();
        }
        Self { node: Node { inputs, ..node }, spread: Spread::Split(hashed) }
    }

    /// `node` wherever its `inputs` are, none of which is split.
    fn whole(node: Node, inputs: Vec<Part>) -> Self {
        let is_free =
            repeats(&node.operator) && inputs.iter().all(|it| matches!(it.spread, Spread::Anywhere));
        let node = Node { inputs: inputs.into_iter().map(|input| input.node).collect(), ..node };
        Self { node, spread: if is_free { Spread::Anywhere } else { Spread::Single } }
    }

    /// One more operator on each worker's own rows. It keeps their columns.
    fn then(self, operator: Operator, rows: f64) -> Self {
        Self { node: Node { rows, ..self.node.then(operator) }, ..self }
    }
}

/// Whether equal values of the expression can be brought together by hashing.
fn can_hash(expr: &Expr) -> bool {
    !expr.is_constant()
        && !expr.is_volatile()
        && !expr.ty.is_nested()
        && !matches!(expr.ty, DataType::Interval(_))
}

/// What to hash for a key: a float has one zero and one NaN.
fn canonical(key: &Expr) -> Expr {
    if !key.ty.is_floating() {
        return key.clone();
    }
    let arm = |value: f64| {
        let value = Expr::literal(value).cast(&key.ty);
        [key.clone().compare(Comparison::Equal, value.clone()), value]
    };
    Expr::new(Op::Case, [&arm(0.0)[..], &arm(f64::NAN), std::slice::from_ref(key)].concat(), key.ty.clone())
}

/// Adds the columns that are defined as a hashed value.
fn with_aliases(mut hashed: Hashed, definitions: &[(Id, Expr)]) -> Hashed {
    for same in &mut hashed {
        let aliases = definitions.iter().filter(|(_, expr)| same.contains(expr));
        let aliases: Vec<Expr> = aliases.map(|(id, expr)| Expr::column(*id, expr.ty.clone())).collect();
        same.extend(aliases);
    }
    hashed
}

struct Planner {
    stages: Vec<Stage>,
    columns: Columns,
    workers: f64,
    split_rows: f64,
    /// For each of the query's subplans, the stage that keeps its rows, and how they lie.
    subplans: HashMap<usize, (usize, Spread)>,
}

/// Tables of `split_rows` and more are split among the `workers`, and each has the whole of the others.
pub(super) fn distribute(query: &Query, workers: usize, split_rows: u64) -> Stages {
    let mut planner = Planner {
        stages: Vec::new(),
        columns: query.columns.clone(),
        workers: workers as f64,
        split_rows: split_rows as f64,
        subplans: HashMap::new(),
    };
    let mut scalars = Vec::new();
    for expr in query.nodes().into_iter().flat_map(|node| node.operator.expressions()) {
        expr.visit(&mut |expr| {
            scalars.extend(if let Op::Subquery(at, _) = expr.op { Some(at) } else { None })
        });
    }
    for index in query.subplan_order() {
        let part = planner.plan(query.subplans[index].clone());
        // The coordinator writes a subquery's value into the stages that read it.
        let part = if scalars.contains(&index) { planner.gather(part) } else { part };
        let spread = planner.keep(part).spread;
        planner.subplans.insert(index, (planner.stages.len() - 1, spread));
    }
    let root = planner.plan(query.root.clone());
    let root = planner.gather(root);
    planner.keep(root);
    Stages { list: planner.stages, columns: planner.columns }
}

impl Planner {
    fn plan(&mut self, mut node: Node) -> Part {
        for expr in node.operator.expressions_mut() {
            expr.visit_mut(&mut |expr| {
                if let Op::Subquery(subplan, _) = &mut expr.op {
                    *subplan = self.subplans[&*subplan].0;
                }
            });
        }
        if node.inputs.is_empty() {
            return self.source(node);
        }
        let keys = join::keys(&node);
        let mut inputs: Vec<Part> = node.inputs.drain(..).map(|input| self.plan(input)).collect();
        if !inputs.iter().any(Part::is_split) {
            return Part::whole(node, inputs);
        }
        let input = match &node.operator {
            &Operator::Join { kind, .. } => return self.join(node, kind, &keys, inputs),
            Operator::Union(_) => return self.union(node, inputs),
            Operator::Aggregate { .. } => return self.aggregate(node, inputs.remove(0)),
            Operator::Filter(_) | Operator::Map(_) | Operator::Unnest(_) => inputs.remove(0),
            window @ Operator::Window { partition, .. } => {
                let reduced = self.first_ranks(window, inputs.remove(0));
                self.group(reduced, partition)
            }
            operator => {
                let reduced = self.first_rows(operator, inputs.remove(0));
                self.gather(reduced)
            }
        };
        Self::over(node, input)
    }

    /// A unary operator over an input that lies as it needs.
    fn over(node: Node, input: Part) -> Part {
        let hashed = match &node.operator {
            _ if !input.is_split() => return Part::whole(node, vec![input]),
            Operator::Map(exprs) | Operator::Aggregate { keys: exprs, .. } => {
                with_aliases(input.hashed(), exprs)
            }
            _ => input.hashed(),
        };
        Part::split(node, vec![input.node], hashed)
    }

    fn source(&mut self, mut node: Node) -> Part {
        if is_private(&node) {
            return self.keep(Part { node, spread: Spread::Single });
        }
        match &mut node.operator {
            Operator::Scan { table, .. } if table.rows() as f64 >= self.split_rows => {
                Part::split(node, Vec::new(), Hashed::new())
            }
            Operator::Shared { subplan, columns } => {
                let (stage, spread) = self.subplans[&*subplan].clone();
                *subplan = stage;
                let Spread::Split(hashed) = spread else { return Part { node, spread } };
                let names: Vec<_> =
                    columns.iter().map(|&(id, inner)| (id, self.columns.expr(inner))).collect();
                Part::split(node, Vec::new(), with_aliases(hashed, &names))
            }
            _ => Part { node, spread: Spread::Anywhere },
        }
    }

    /// Of each worker's rows, only those that a top-k or a limit could give.
    fn first_rows(&self, operator: &Operator, input: Part) -> Part {
        let (operator, most) = match *operator {
            _ if operator.expressions().into_iter().any(Expr::is_volatile) => return input,
            Operator::Sort { limit: Some(most), .. } => (operator.clone(), most),
            Operator::Limit { skip, fetch: Some(fetch) } => (
                Operator::Limit { skip: 0, fetch: Some(skip.saturating_add(fetch)) },
                skip.saturating_add(fetch),
            ),
            _ => return input,
        };
        let rows = input.node.rows.min(most as f64 * self.workers).max(1.0);
        input.then(operator, rows)
    }

    /// Of each worker's rows, only those that could have the ranks that are wanted of `window`, if they are to move.
    fn first_ranks(&mut self, window: &Operator, input: Part) -> Part {
        let Operator::Window { partition, order, calls, limit: Some(limit) } = window else { return input };
        // A row number must not stand for a rank, which keeps ties.
        let names: &[&str] = if limit.dense { &["dense_rank"] } else { &["rank", "row_number"] };
        let Some((id, call, frame)) =
            names.iter().find_map(|name| calls.iter().find(|it| it.1.name() == *name))
        else {
            return input;
        };
        if input.is_grouped_by(partition) || window.expressions().into_iter().any(Expr::is_volatile) {
            return input;
        }
        let (place, output, rows) =
            (self.columns.add(self.columns[*id].clone()), input.node.output.clone(), input.node.rows);
        let calls = vec![(place, call.clone(), frame.clone())];
        let own = Operator::Window {
            partition: partition.clone(),
            order: order.clone(),
            calls,
            limit: Some(*limit),
        };
        let most = Expr::literal(limit.most as u64).cast(&call.ty);
        let wanted = Operator::Filter(vec![self.columns.expr(place).compare(Comparison::LessOrEqual, most)]);
        let Part { node, spread } = input.then(own, rows).then(wanted, rows);
        Part { node: narrowed(node, output), spread }
    }

    fn union(&mut self, node: Node, inputs: Vec<Part>) -> Part {
        if self.are_few(node.rows) && !inputs.iter().all(Part::is_split) {
            let inputs = inputs.into_iter().map(|input| self.gather(input)).collect();
            return Part::whole(node, inputs);
        }
        let mut split = |input: Part| {
            if input.is_split() {
                return input.node;
            }
            let key = input.node.output.iter().map(|&id| self.columns.expr(id)).find(can_hash);
            self.shuffle(input, &[key.unwrap_or(Expr::literal(0i64))]).node
        };
        let inputs = inputs.into_iter().map(&mut split).collect();
        Part::split(node, inputs, Hashed::new())
    }

    fn are_few(&self, rows: f64) -> bool {
        rows <= self.split_rows * GATHER_FACTOR
    }

    fn suit_broadcast(&self, rows: f64) -> bool {
        rows <= self.split_rows * BROADCAST_FACTOR
    }

    /// Brings together the rows that agree in all of `keys`.
    fn group(&mut self, part: Part, keys: &[Expr]) -> Part {
        let usable: Vec<Expr> = keys.iter().filter(|key| can_hash(key)).cloned().collect();
        if part.is_grouped_by(keys) {
            part
        } else if usable.is_empty() || self.are_few(part.node.rows) {
            self.gather(part)
        } else {
            self.shuffle(part, &usable)
        }
    }

    fn gather(&mut self, part: Part) -> Part {
        match part.spread {
            Spread::Split(_) => Part { node: self.end(part, Exchange::Gather), spread: Spread::Single },
            _ => part,
        }
    }

    /// All the rows, for each worker.
    fn replicate(&mut self, part: Part) -> Node {
        if matches!(part.spread, Spread::Anywhere) { part.node } else { self.end(part, Exchange::Broadcast) }
    }

    fn shuffle(&mut self, part: Part, keys: &[Expr]) -> Part {
        let (output, rows, mut computed) = (part.node.output.clone(), part.node.rows, Vec::new());
        let mut column = |key: Expr| {
            key.as_column().unwrap_or_else(|| {
                let id = self.columns.fresh(&self.columns.show(&key), key.ty.clone());
                computed.push((id, key));
                id
            })
        };
        let ids = keys.iter().map(|key| column(canonical(key))).collect();
        let node = self.end(part.then(Operator::Map(computed), rows), Exchange::Shuffle(ids));
        Part::split(narrowed(node, output), Vec::new(), keys.iter().map(|key| vec![key.clone()]).collect())
    }

    /// The same rows, computed once however often the result is read.
    fn keep(&mut self, part: Part) -> Part {
        let spread = match &part.spread {
            Spread::Split(_) => part.spread.clone(),
            // The coordinator sends them with each task that reads them.
            _ if self.suit_broadcast(part.node.rows) => Spread::Anywhere,
            _ => Spread::Single,
        };
        Part { node: self.end(part, Exchange::Keep), spread }
    }

    /// Ends a stage, and gives its reader.
    fn end(&mut self, part: Part, exchange: Exchange) -> Node {
        let site = match exchange {
            _ if part.is_split() => Site::AllWorkers,
            Exchange::Keep => Site::Coordinator,
            _ => Site::OneWorker,
        };
        let (mut root, subplan) = (part.node, self.stages.len());
        let (columns, rows) = (root.output.iter().map(|&id| (id, id)).collect(), root.rows);
        if root.output.is_empty() {
            let filler = (self.columns.fresh("row", DataType::Boolean), Expr::literal(true));
            root = Node { rows, ..root.then(Operator::Map(vec![filler])) };
        }
        self.stages.push(Stage { root, site, exchange });
        Node { rows, ..Node::new(Operator::Shared { subplan, columns }, Vec::new()) }
    }
}

/// The node with only some of its columns.
fn narrowed(mut node: Node, output: Vec<Id>) -> Node {
    if let Operator::Shared { columns, .. } = &mut node.operator {
        columns.retain(|column| output.contains(&column.0));
    }
    Node { output, ..node }
}
