//! Joins on the device. The side expected to be smaller runs first, and its keys filter the other side
//! where that is read, so that a large table meets all of its joins' filters in one pass.

use basalt_operators::{Condition, DeviceColumn, Gpu, Join, Keep, KeyPair, RowIds, Term};

use super::{executor::Executor, key_routes::with_filtered};
use crate::{
    Result,
    gpu::{KeyFilter, Keys, Relation},
    plan::{Expr, Id, JoinKey, JoinKind, Node, Op, Operator, is_exact, scale},
};

/// The column whose values, as integers, are those of `expr`.
pub(super) fn key_column(expr: &Expr) -> Option<Id> {
    let keeps_value = |arg: &Expr| {
        is_exact(&arg.ty) && is_exact(&expr.ty) && scale(&arg.ty) == scale(&expr.ty) && !expr.may_fail()
    };
    if expr.op == Op::Cast && keeps_value(&expr.args[0]) {
        key_column(&expr.args[0])
    } else {
        expr.as_column()
    }
}

/// Whether the rows of `side` that match nothing can be dropped before the join.
pub(super) fn can_drop_unmatched(kind: JoinKind, side: usize) -> bool {
    match kind {
        JoinKind::Inner | JoinKind::Semi => true,
        JoinKind::Left | JoinKind::Anti | JoinKind::Mark(_) => side == 1,
        JoinKind::Full => false,
    }
}

/// The filters from above, for each side, and those that have to wait for the join's result.
pub(super) fn distribute<K: Clone>(
    node: &Node,
    kind: JoinKind,
    keys: &[JoinKey],
    filters: &[KeyFilter<K>],
) -> ([Vec<KeyFilter<K>>; 2], Vec<KeyFilter<K>>) {
    let (mut sides, mut after) = ([Vec::new(), Vec::new()], Vec::new());
    for filter in filters {
        let owner = (0..2).find(|&side| node.inputs[side].output.contains(&filter.column));
        match owner.filter(|&side| kind == JoinKind::Inner || side == 0 && kind != JoinKind::Full) {
            Some(side) => sides[side].push(filter.clone()),
            None => after.push(filter.clone()),
        }
    }
    // What is known of a key on one side holds for its partner. The second side learns it from the first's
    // keys anyway, so only the side likely to go first is told.
    let first = first_side(node, &sides);
    let mut learnt = Vec::new();
    for filter in sides[1 - first].iter().filter(|_| can_drop_unmatched(kind, first)) {
        let partners = keys.iter().filter(|key| key_column(key.sides[1 - first]) == Some(filter.column));
        learnt.extend(partners.filter_map(|key| key_column(key.sides[first])).map(|column| KeyFilter {
            column,
            decides: false,
            ..filter.clone()
        }));
    }
    sides[first].extend(learnt);
    (sides, after)
}

/// How many rows are aggregated for each that `node` gives.
fn rows_behind_each(node: &Node) -> f64 {
    let below = node.inputs.iter().map(rows_behind_each).fold(1.0, f64::max);
    match &node.operator {
        Operator::Aggregate { keys, .. } if keys.is_empty() => 1.0,
        Operator::Aggregate { .. } => below * node.inputs[0].rows / node.rows,
        _ => below,
    }
}

/// A side counts with its rows before any aggregate, as those are what the other side's keys would spare it.
pub(super) fn expected_rows<K>(node: &Node, filters: &[Vec<KeyFilter<K>>; 2], side: usize) -> f64 {
    let input = &node.inputs[side];
    filters[side].iter().fold(input.rows * rows_behind_each(input), |rows, filter| rows * filter.share)
}

pub(super) fn first_side<K>(node: &Node, filters: &[Vec<KeyFilter<K>>; 2]) -> usize {
    usize::from(expected_rows(node, filters, 1) < expected_rows(node, filters, 0))
}

/// The key columns of a join's first and second side, if it has one key. Either can stand for the other.
pub(super) fn twins(keys: &[JoinKey], first: usize) -> Option<(Id, Id)> {
    let [key] = keys else { return None };
    key.sides[first].as_column().zip(key.sides[1 - first].as_column())
}

impl Executor<'_> {
    pub(super) fn join(
        &self,
        node: &Node,
        kind: JoinKind,
        conditions: &[Expr],
        filters: &[KeyFilter],
    ) -> Result<Relation> {
        let gpu = self.gpu()?;
        let (keys, residual) = node.join_keys(conditions);
        let (mut filters, after) = distribute(node, kind, &keys, filters);
        let first = first_side(node, &filters);
        let second = 1 - first;

        let early = self.relation(&node.inputs[first], &filters[first])?;
        let early_keys = early.scope(gpu).columns(keys.iter().map(|key| key.sides[first]))?;
        // A filter is the whole join if each row that passes it has one match, of which nothing is wanted.
        let keep = with_filtered(&node.output, &after);
        let twins = twins(&keys, first);
        let is_wanted = |id: Id| keep.contains(&id) && twins.is_none_or(|twins| twins.0 != id);
        let one_match = match kind {
            JoinKind::Inner => {
                early_keys.iter().all(DeviceColumn::is_unique)
                    && early.columns.iter().all(|column| !is_wanted(column.0))
            }
            _ => kind == JoinKind::Semi && second == 0,
        };
        let mut decided = false;
        for (key, values) in keys.iter().zip(&early_keys).filter(|_| can_drop_unmatched(kind, second)) {
            let Some(column) =
                key_column(key.sides[second]).filter(|_| !(key.nulls_equal && values.nullable()))
            else {
                continue;
            };
            decided = one_match && keys.len() == 1 && residual.is_empty() && Gpu::keys_are_exact(values);
            let share = self.share_of(column, values.rows(), values.domain().max_code)?;
            filters[second].push(KeyFilter {
                column,
                keys: Keys::Among(values.clone()),
                share,
                decides: decided,
            });
        }
        let late = self.relation(&node.inputs[second], &filters[second])?;
        if decided {
            let twin = twins
                .map(|(id, twin)| Ok::<_, crate::Error>((id, late.column(twin)?.clone())))
                .transpose()?;
            return Ok(Relation { columns: late.columns.into_iter().chain(twin).collect(), ..late });
        }

        let late_keys = late.scope(gpu).columns(keys.iter().map(|key| key.sides[second]))?;
        let ((left, left_keys), (right, right_keys)) = if first == 0 {
            ((early, early_keys), (late, late_keys))
        } else {
            ((late, late_keys), (early, early_keys))
        };
        let pair =
            |((left, right), key): ((_, _), &JoinKey)| KeyPair { left, right, nulls_equal: key.nulls_equal };
        let pairs: Vec<KeyPair> = left_keys.into_iter().zip(right_keys).zip(&keys).map(pair).collect();
        let read: Vec<Id> = residual.iter().flat_map(|condition| condition.columns()).collect();
        let test = |left_rows: &RowIds, right_rows: &RowIds| {
            self.context.canceller.check()?;
            beside(gpu, &read, (&left, Some(left_rows)), (&right, Some(right_rows)), left_rows.len())?
                .selection(gpu, &residual)
        };
        let join = Join {
            left_rows: left.rows,
            right_rows: right.rows,
            keys: &pairs,
            residual: (!residual.is_empty()).then_some(&test as _),
        };

        let joined = match kind {
            JoinKind::Inner | JoinKind::Left | JoinKind::Full => {
                let joined =
                    gpu.join(&join, Keep { left: kind != JoinKind::Inner, right: kind == JoinKind::Full })?;
                beside(
                    gpu,
                    &keep,
                    (&left, joined.left.as_ref()),
                    (&right, joined.right.as_ref()),
                    joined.rows,
                )?
            }
            JoinKind::Semi | JoinKind::Anti => {
                let matched = Condition::not_null(&gpu.matched(&join)?);
                let kept =
                    gpu.select(left.rows, &if kind == JoinKind::Semi { matched } else { matched.negated() })?;
                left.clone().narrowed(&keep).taken(gpu, kept.as_ref())?
            }
            JoinKind::Mark(mark) => {
                let marks =
                    gpu.evaluate(left.rows, Term::column(&gpu.matched(&join)?).null_test().negated())?;
                Relation { rows: left.rows, columns: [left.columns.clone(), vec![(mark, marks)]].concat() }
            }
        };
        joined.filtered(gpu, &[], &after, &node.output)
    }

    /// The share of `column`'s rows that is expected to be among `count` keys, out of `span` that they could be.
    pub(super) fn share_of(&self, column: Id, count: usize, span: u128) -> Result<f64> {
        let Some((table, index)) = &self.query.columns[column].origin else { return Ok(1.0) };
        let (distinct, count) = (table.column(*index)?.statistics().distinct as f64, count as f64);
        let values = if count <= distinct { distinct } else { distinct.max(span as f64) };
        Ok((count / values.max(1.0)).min(1.0))
    }
}

/// The columns `ids` of the given rows of two relations, side by side.
fn beside(
    gpu: &Gpu,
    ids: &[Id],
    left: (&Relation, Option<&RowIds>),
    right: (&Relation, Option<&RowIds>),
    rows: usize,
) -> Result<Relation> {
    let side = |(relation, rows): (&Relation, _)| {
        Ok::<_, crate::Error>(relation.clone().narrowed(ids).taken(gpu, rows)?.columns)
    };
    Ok(Relation { rows, columns: [side(left)?, side(right)?].concat() })
}
