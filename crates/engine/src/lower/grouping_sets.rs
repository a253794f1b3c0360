//! ROLLUP, CUBE and GROUPING SETS, as a union of plain aggregates.
//!
//! If every call merges, the input is aggregated once at the finest level, and each set aggregates the
//! smallest earlier result that has its keys. Otherwise each set aggregates the input, which runs once, or
//! once for each set if it refers to an enclosing query.

use super::Lowering;
use crate::{
    Result, limits,
    plan::{Call, Expr, Function, Id, Node, Operator},
};

pub(super) fn subsets(keys: &[usize]) -> Result<Vec<Vec<usize>>> {
    limits::GROUPING_SETS.check(2usize.saturating_pow(keys.len() as u32))?;
    let subset =
        |mask: usize| (0..keys.len()).filter(|bit| mask >> bit & 1 == 1).map(|bit| keys[bit]).collect();
    Ok((0..1 << keys.len()).rev().map(subset).collect())
}

/// A subplan, and what the keys (where it has them) and the calls are in terms of its columns.
struct Level {
    subplan: usize,
    keys: Vec<Option<Expr>>,
    calls: Vec<Call>,
}

impl Level {
    fn renamed(&self, name: &impl Fn(Id) -> Option<Id>) -> Self {
        let rename = |expr: &Expr| expr.rename(name);
        let call = |call: &Call| Call { args: call.args.iter().map(rename).collect(), ..call.clone() };
        Self {
            subplan: self.subplan,
            keys: self.keys.iter().map(|key| key.as_ref().map(rename)).collect(),
            calls: self.calls.iter().map(call).collect(),
        }
    }
}

impl Lowering {
    /// The result has the columns of `keys`, `calls` and `groupings`, the last giving GROUPING's arguments.
    pub(super) fn grouping_sets(
        &mut self,
        mut input: Node,
        keys: Vec<(Id, Expr)>,
        calls: Vec<(Id, Call)>,
        groupings: &[(Id, Vec<usize>)],
        mut sets: Vec<Vec<usize>>,
    ) -> Result<Node> {
        let outer = |expr: &Expr| !input.provides(expr);
        limits::GROUPING_SETS.check(sets.len())?;
        let is_correlated = !self.outer_columns(&input).is_empty()
            || keys.iter().any(|key| outer(&key.1))
            || calls.iter().any(|call| call.1.args.iter().any(outer));
        let merges = calls.iter().all(|(_, call)| call.is_basic() && !call.distinct);
        let source = Level {
            subplan: self.subplans.len(),
            keys: keys.iter().map(|key| Some(key.1.clone())).collect(),
            calls: calls.iter().map(|call| call.1.clone()).collect(),
        };
        let mut levels = Vec::new();
        if !is_correlated && merges {
            levels.push(self.aggregate_level(input.take(), &source, &Vec::from_iter(0..keys.len())));
        } else if !is_correlated {
            self.subplans.push(input.take());
        }

        sets.sort_by_key(|set| std::cmp::Reverse(set.len()));
        let (mut branches, mut sources) = (Vec::new(), Vec::new());
        for set in &sets {
            self.check_size()?;
            let (mut node, level) = if is_correlated {
                let (copy, names) = self.copy_with_names(&input);
                self.aggregate_by(copy, &source.renamed(&|id| names.get(&id).copied()), set)
            } else {
                self.read_set(set, &source, merges, &mut levels)
            };
            let key =
                |(value, key): (Option<Expr>, &(Id, Expr))| value.unwrap_or_else(|| Expr::null(&key.1.ty));
            // A sum of no partial counts is NULL, where the count of no rows is 0.
            let value =
                |(merge, (_, call)): (Call, &(Id, Call))| match (&call.function, merge.args[0].clone()) {
                    (Function::Count, count) if set.is_empty() => count.coalesce(Expr::literal(0i64)),
                    (_, value) => value,
                };
            let grouping = |(_, args): &(Id, Vec<usize>)| {
                Expr::literal(args.iter().fold(0i32, |bits, key| bits << 1 | i32::from(!set.contains(key))))
            };
            let row = level
                .keys
                .into_iter()
                .zip(&keys)
                .map(key)
                .chain(level.calls.into_iter().zip(&calls).map(value))
                .chain(groupings.iter().map(grouping));
            sources.push(self.compute(&mut node, row.collect(), &datafusion::common::DFSchema::empty()));
            branches.push(node);
        }
        let ids = keys
            .iter()
            .map(|key| key.0)
            .chain(calls.iter().map(|call| call.0))
            .chain(groupings.iter().map(|grouping| grouping.0));
        let columns =
            ids.enumerate().map(|(index, id)| (id, sources.iter().map(|ids| ids[index]).collect())).collect();
        Ok(Node::new(Operator::Union(columns), branches))
    }

    /// Reads the level that has exactly the keys of `set`, which is added to `levels` if need be.
    fn read_set(
        &mut self,
        set: &[usize],
        source: &Level,
        merges: bool,
        levels: &mut Vec<Level>,
    ) -> (Node, Level) {
        let has_keys = |level: &&Level| merges && set.iter().all(|&key| level.keys[key].is_some());
        let is_exact = |level: &&Level| {
            has_keys(level)
                && level.keys.iter().enumerate().all(|(key, value)| value.is_none() || set.contains(&key))
        };
        if let Some(level) = levels.iter().rfind(is_exact) {
            return self.read(level);
        }
        let (node, parent) = self.read(levels.iter().rfind(has_keys).unwrap_or(source));
        levels.push(self.aggregate_level(node, &parent, set));
        self.read(&levels[levels.len() - 1])
    }

    /// As [`Self::aggregate_by`], in a new subplan.
    fn aggregate_level(&mut self, node: Node, source: &Level, set: &[usize]) -> Level {
        let (node, level) = self.aggregate_by(node, source, set);
        self.subplans.push(node);
        level
    }

    /// Aggregates `node`, whose columns `source` describes, by the keys in `set`.
    fn aggregate_by(&mut self, node: Node, source: &Level, set: &[usize]) -> (Node, Level) {
        let mut key = |(index, key): (usize, &Option<Expr>)| {
            key.clone().filter(|_| set.contains(&index)).map(|key| (self.columns.like("key", &key), key))
        };
        let keys: Vec<Option<(Id, Expr)>> = source.keys.iter().enumerate().map(&mut key).collect();
        let calls: Vec<(Id, Call)> = source
            .calls
            .iter()
            .map(|call| (self.columns.fresh(call.name(), call.ty.clone()), call.clone()))
            .collect();
        let level = Level {
            subplan: self.subplans.len(),
            keys: keys.iter().map(|key| key.as_ref().map(|key| self.columns.expr(key.0))).collect(),
            calls: calls.iter().map(|(id, call)| call.merging(self.columns.expr(*id))).collect(),
        };
        (node.then(Operator::Aggregate { keys: keys.into_iter().flatten().collect(), calls }), level)
    }

    /// A node that reads the level's subplan, and the level in terms of that node's columns.
    fn read(&mut self, level: &Level) -> (Node, Level) {
        let used = level.keys.iter().flatten().chain(level.calls.iter().flat_map(|call| &call.args));
        let inner = Id::distinct(used.flat_map(Expr::columns));
        let columns: Vec<(Id, Id)> =
            inner.into_iter().map(|inner| (self.columns.add(self.columns[inner].clone()), inner)).collect();
        let renamed =
            level.renamed(&|id| columns.iter().find(|column| column.1 == id).map(|column| column.0));
        (Node::new(Operator::Shared { subplan: level.subplan, columns }, Vec::new()), renamed)
    }
}
