//! The ways in which an operator can be run a part at a time, and its parts' results be put together.
//!
//! Filters, computations and joins treat each row of their main input on its own, so they can be cut by the rows
//! of the table that drives them. Anything that brings equal keys together can be cut by ranges of such a key.

use std::{ops::Range, sync::Arc};

use basalt_column::{Domain, Encoding};
use datafusion::common::ScalarValue;

use super::{NodeKey, joins::key_column};
use crate::{
    Result,
    gpu::{KeyFilter, KeyRange, Keys},
    plan::{Call, Expr, Function, Id, JoinKind, Node, Operator, Query, SortKey},
    text::RulesJoin,
};

/// A part is a range of these many units.
pub(super) const WHOLE: u32 = 1 << 12;
/// Partial aggregates are merged if the groups are expected to be at most this share of the rows.
const MAX_GROUPS_PER_ROW: f64 = 0.125;
/// A join's other side is worth cutting too if it reads at least this share of the main side's rows.
const MIN_CUT_SIDE_SHARE: f64 = 1.0 / 32.0;

pub(super) struct Cut<'n> {
    /// What runs for each part.
    pub source: &'n Node,
    /// The operator for each part's rows, and the one for all their results. Without, those are put end to end.
    pub stages: Option<(Operator, Operator)>,
    pub by: By<'n>,
    /// The inputs that are the same for every part.
    pub sides: Vec<&'n Node>,
}

pub(super) enum By<'n> {
    /// Of these scans.
    Rows(Vec<&'n Node>),
    /// Of a column of each of some nodes. The parts follow `order`, as (descending, NULLs first).
    Key { targets: Vec<(&'n Node, Id)>, domain: Arc<Domain>, order: (bool, bool) },
}

/// The rows of `rows` that a part has.
pub(super) fn rows_of(rows: &Range<usize>, part: &Range<u32>) -> Range<usize> {
    let at = |unit: u32| match unit {
        WHOLE => rows.end,
        _ => rows.start + rows.len() * unit as usize / WHOLE as usize / 16 * 16,
    };
    at(part.start)..at(part.end)
}

/// The filter that leaves a part of a cut by key. The outermost parts are open, so any value is in exactly one.
pub(super) fn filter_of(
    column: Id,
    domain: &Domain,
    order: (bool, bool),
    part: &Range<u32>,
) -> Result<KeyFilter> {
    let (first, end) = if order.0 { (WHOLE - part.end, WHOLE - part.start) } else { (part.start, part.end) };
    let bound = |unit: u32| {
        let code = 1 + domain.max_code * u128::from(unit) / u128::from(WHOLE);
        (!unit.is_multiple_of(WHOLE)).then(|| ScalarValue::try_from_array(&domain.value(code), 0)).transpose()
    };
    let nulls = if order.1 { part.start == 0 } else { part.end == WHOLE };
    let keys = Keys::Range(KeyRange { first: bound(first)?, end: bound(end)?, nulls });
    Ok(KeyFilter { column, keys, share: part.len() as f64 / f64::from(WHOLE), decides: true })
}

pub(super) fn table_rows(node: &Node) -> f64 {
    match &node.operator {
        Operator::Scan { table, .. } => table.rows() as f64,
        Operator::Shared { .. } => node.rows,
        _ => node.inputs.iter().map(table_rows).sum(),
    }
}

/// Whether running the node again is sure to give the same rows.
pub(super) fn is_repeatable(node: &Node, query: &Query) -> bool {
    let own = match &node.operator {
        Operator::Shared { subplan, .. } => is_repeatable(&query.subplans[*subplan], query),
        operator => repeats(operator),
    };
    own && node.inputs.iter().all(|input| is_repeatable(input, query))
}

/// Whether the operator is sure to give the same rows for the same input, in whatever order that comes.
pub(crate) fn repeats(operator: &Operator) -> bool {
    let own = match operator {
        Operator::Aggregate { calls, .. } => calls
            .iter()
            .all(|(_, call)| call.is_basic() && !(call.function == Function::Sum && call.ty.is_floating())),
        Operator::Limit { .. } | Operator::Sort { limit: Some(_), .. } | Operator::Window { .. } => false,
        Operator::WorkTable { .. } | Operator::Recursive { .. } => false,
        _ => true,
    };
    own && !operator.expressions().into_iter().any(Expr::is_volatile)
}

/// An aggregate or a top-k as two stages. Both give the operator's own columns, so the second reads those.
fn stages(operator: &Operator) -> Option<(Operator, Operator)> {
    match operator {
        Operator::Sort { limit: Some(_), .. } => Some((operator.clone(), operator.clone())),
        Operator::Aggregate { keys, calls } => {
            let partial =
                |(id, call): &(Id, Call)| Some((*id, Call { ty: call.partial_type()?, ..call.clone() }));
            let partials: Vec<(Id, Call)> = calls.iter().map(partial).collect::<Option<_>>()?;
            let merging = |((id, call), (_, partial)): (&(Id, Call), &(Id, Call))| {
                (*id, call.merging(Expr::column(*id, partial.ty.clone())))
            };
            let merge = Operator::Aggregate {
                keys: keys.iter().map(|(id, key)| (*id, Expr::column(*id, key.ty.clone()))).collect(),
                calls: calls.iter().zip(&partials).map(merging).collect(),
            };
            Some((Operator::Aggregate { keys: keys.clone(), calls: partials }, merge))
        }
        _ => None,
    }
}

impl<'n> Cut<'n> {
    /// The cuts of `node`, best first. `operator` is the node's, with its subqueries replaced. `full` is the
    /// operator that ran out of memory, if one has.
    pub fn all(
        node: &'n Node,
        operator: &Operator,
        query: &Query,
        full: Option<NodeKey>,
    ) -> Result<Vec<Self>> {
        let mut finder = Finder { query, full, cuts: Vec::new() };
        let stages = stages(operator).filter(|_| !operator.expressions().into_iter().any(Expr::is_volatile));
        let has_few_groups = stages.is_some() && node.rows <= node.inputs[0].rows * MAX_GROUPS_PER_ROW;
        if !has_few_groups {
            finder.walk(node, None)?;
        }
        if stages.is_some() && (has_few_groups || finder.cuts.is_empty() || full.is_none()) {
            finder.walk(&node.inputs[0], stages)?;
        }
        if has_few_groups {
            finder.walk(node, None)?;
        }
        Ok(finder.cuts)
    }

    /// The columns of a part's result.
    pub fn output(&self) -> Vec<Id> {
        match &self.stages {
            Some((aggregate @ Operator::Aggregate { .. }, _)) => aggregate.defined(),
            _ => self.source.output.clone(),
        }
    }
}

struct Finder<'n, 'q> {
    query: &'q Query,
    full: Option<NodeKey>,
    cuts: Vec<Cut<'n>>,
}

impl<'n> Finder<'n, '_> {
    /// Follows the main input down from `source`.
    fn walk(&mut self, source: &'n Node, stages: Option<(Operator, Operator)>) -> Result<()> {
        let (mut sides, mut keyed, mut scans) = (Vec::new(), Vec::new(), Vec::new());
        let by_rows = self.descend(source, &mut sides, &mut Some(&mut keyed), &mut scans)?;
        let mut found: Vec<(bool, By, usize)> = keyed;
        found.extend(by_rows.then(|| (false, By::Rows(scans), sides.len())));
        // A side that does not fit has to be cut. Otherwise the deepest cut spares the most.
        found.reverse();
        found.sort_by_key(|found| !found.0);
        let cut = |(_, by, passed): (bool, By<'n>, usize)| Cut {
            source,
            stages: stages.clone(),
            by,
            sides: sides[..passed].to_vec(),
        };
        self.cuts.extend(found.into_iter().map(cut));
        Ok(())
    }

    /// Returns whether every row comes from one of `scans`. Adds the cuts by key that it passes to `keyed`, each
    /// with whether it is urgent and how many of `sides` lie above it.
    fn descend(
        &self,
        node: &'n Node,
        sides: &mut Vec<&'n Node>,
        keyed: &mut Option<&mut Vec<(bool, By<'n>, usize)>>,
        scans: &mut Vec<&'n Node>,
    ) -> Result<bool> {
        let of_input = |keys: Vec<&'n Expr>| keys.into_iter().map(|key| vec![key]).collect::<Vec<_>>();
        let (keys, order, is_urgent, next) = match &node.operator {
            Operator::Scan { .. } => {
                scans.push(node);
                return Ok(true);
            }
            Operator::Filter(_) | Operator::Map(_) => {
                return self.descend(&node.inputs[0], sides, keyed, scans);
            }
            Operator::Union(_) => {
                let mut each = node.inputs.iter().map(|input| self.descend(input, sides, &mut None, scans));
                return each.try_fold(true, |all, this| Ok(all & this?));
            }
            _ if node.inputs.is_empty() || node.operator.expressions().into_iter().any(Expr::is_volatile) => {
                return Ok(false);
            }
            // Its rules are compiled as a whole.
            _ if RulesJoin::of(node, &node.operator).is_some() => return Ok(false),
            Operator::Join { kind, conditions } => {
                let rows = [0, 1].map(|side| table_rows(&node.inputs[side]));
                let main = usize::from(*kind == JoinKind::Inner && rows[1] > rows[0]);
                let side = &node.inputs[1 - main];
                if !is_repeatable(side, self.query) {
                    return Ok(false);
                }
                let mut is_urgent = *kind == JoinKind::Full;
                side.visit(&mut |node| is_urgent |= self.full == Some(NodeKey::of(node)));
                let is_large = rows[1 - main] >= rows[main] * MIN_CUT_SIDE_SHARE;
                let keys = node.join_keys(conditions).0.into_iter().filter(|_| is_urgent || is_large);
                let next = (*kind != JoinKind::Full).then_some((&node.inputs[main], side));
                (keys.map(|key| key.sides.to_vec()).collect(), (false, true), is_urgent, next)
            }
            Operator::Aggregate { keys, .. } => {
                (of_input(keys.iter().map(|key| &key.1).collect()), (false, true), false, None)
            }
            Operator::Window { partition, .. } => {
                (of_input(partition.iter().collect()), (false, true), false, None)
            }
            Operator::Sort { keys, limit: None }
                if let Some(SortKey { expr, descending, nulls_first }) = keys.first() =>
            {
                (vec![vec![expr]], (*descending, *nulls_first), false, None)
            }
            _ => return Ok(false),
        };
        if let Some(keyed) =
            keyed.as_mut().filter(|_| node.inputs.iter().all(|input| is_repeatable(input, self.query)))
            && let Some(by) = self.widest_key(node, keys, order)?
        {
            keyed.push((is_urgent, by, sides.len()));
        }
        let Some((main, side)) = next else { return Ok(false) };
        sides.push(side);
        self.descend(main, sides, keyed, scans)
    }

    /// Of `keys`, each with an expression for every input, the stored column that has the most values.
    fn widest_key(
        &self,
        node: &'n Node,
        keys: Vec<Vec<&Expr>>,
        order: (bool, bool),
    ) -> Result<Option<By<'n>>> {
        let mut best: Option<(u64, By)> = None;
        for key in keys {
            let Some(ids) = key.into_iter().map(key_column).collect::<Option<Vec<Id>>>() else { continue };
            let Some((table, index)) = ids.iter().find_map(|&id| self.query.columns[id].origin.as_ref())
            else {
                continue;
            };
            let column = table.column(*index)?;
            let (domain, distinct) = (column.domain().clone(), column.statistics().distinct);
            let can_bound = matches!(domain.encoding, Encoding::Offset { .. } | Encoding::Dictionary(_))
                && domain.width() <= 8;
            if can_bound && distinct > best.as_ref().map_or(1, |best| best.0) {
                best = Some((
                    distinct,
                    By::Key { targets: node.inputs.iter().zip(ids).collect(), domain, order },
                ));
            }
        }
        Ok(best.map(|best| best.1))
    }
}
