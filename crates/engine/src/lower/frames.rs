//! A call over its window. What neither device's window operator has, an offset that is not constant or a
//! frame with EXCLUDE that has no [pieces](super::exclusion), is a join of the numbered rows with themselves.

use arrow::datatypes::DataType;
use datafusion::{
    functions_window::rank::rank_udwf,
    logical_expr::{
        self as df, WindowFrame, WindowFrameBound, WindowFrameUnits,
        expr::{NullTreatment, WindowFunction},
    },
};
use hashbrown::HashMap;

use super::{
    Bound, Lowering,
    calls::Calls,
    dependent::{or_of_no_rows, rename},
    exclusion::{Exclusion, offset},
    number::Number,
    window::add_window,
};
use crate::{
    Error, Result,
    cpu::exact_value,
    plan::{Call, Comparison, Expr, Function, Id, JoinKind, Node, Op, Operator, SortKey},
    temporal::INTERVAL,
};

/// The rows of a ROWS frame of up to this many are found by their numbers, and not by comparing all pairs.
const MAX_LISTED_ROWS: i128 = 1024;

#[derive(Clone)]
pub(super) struct Window {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey>,
    pub frame: WindowFrame,
}

/// Rows with their numbers in their partitions.
struct Numbered {
    partition: Vec<Id>,
    number: Id,
}

/// A copy of the numbered rows.
struct Copy {
    node: Node,
    names: HashMap<Id, Id>,
}

impl Copy {
    fn of(&self, mut expr: Expr) -> Expr {
        rename(&mut expr, &self.names);
        expr
    }
}

/// Whether an offset is one that the window operators take.
pub(super) fn is_fixed(offset: &Expr) -> bool {
    offset.as_literal().is_some_and(|offset| !offset.is_null())
}

fn ascending(expr: Expr) -> SortKey {
    SortKey { expr, descending: false, nulls_first: false }
}

/// Whether the frame's offsets have it start after its end.
fn is_inverted(frame: &WindowFrame) -> Result<bool> {
    use WindowFrameBound::*;
    let (near, far) = match (&frame.start_bound, &frame.end_bound) {
        (Following(_), CurrentRow | Preceding(_)) | (CurrentRow, Preceding(_)) => {
            return Err(Error::new(format!(
                "a frame cannot start at {} and end at {}",
                frame.start_bound, frame.end_bound
            )));
        }
        (Following(near), Following(far)) | (Preceding(far), Preceding(near)) => (near, far),
        _ => return Ok(false),
    };
    // The offsets of RANGE are still text.
    let exceeds = |ty| {
        let [near, far] = [near, far].map(|offset| Expr::literal(offset.clone()).canonical().cast(ty));
        super::operators::compare(near, Comparison::Greater, far).is_ok_and(|exceeds| exceeds.is(true))
    };
    Ok(!near.is_null() && !far.is_null() && (exceeds(&DataType::Float64) || exceeds(&INTERVAL)))
}

/// Where a short ROWS frame has its rows, from the current one.
fn listed_rows(frame: &WindowFrame) -> Option<std::ops::RangeInclusive<i64>> {
    let (start, end) = (offset(&frame.start_bound)?, offset(&frame.end_bound)?);
    let is_short = frame.units == WindowFrameUnits::Rows && start.abs().max(end.abs()) <= MAX_LISTED_ROWS / 2;
    is_short.then_some(start as i64..=end as i64)
}

impl Lowering {
    pub(super) fn over(
        &mut self,
        call: &WindowFunction,
        mut window: Window,
        exclusion: Option<Exclusion>,
        input: &mut Bound,
    ) -> Result<Expr> {
        let is_aggregate = matches!(call.fun, df::WindowFunctionDefinition::AggregateUDF(_));
        let has_frame = is_aggregate || call.fun.name().ends_with("_value");
        // Which rows have a frame at all, if not every one does.
        let mut is_framed = None;
        if is_inverted(&window.frame)? {
            is_framed = has_frame.then(|| match (&window.order[..], window.frame.units) {
                // No offset leads away from these values, so their peers are the frame.
                ([key], WindowFrameUnits::Range) if key.expr.ty.is_floating() => {
                    let size = Expr::new(
                        Op::Abs,
                        vec![key.expr.clone().cast(&DataType::Float64)],
                        DataType::Float64,
                    );
                    size.compare(Comparison::GreaterOrEqual, Expr::literal(f64::INFINITY))
                        .coalesce(Expr::literal(true))
                }
                ([key], WindowFrameUnits::Range) => key.expr.clone().null_test(),
                _ => Expr::literal(false),
            });
            window.frame = WindowFrame::new_bounds(
                WindowFrameUnits::Range,
                WindowFrameBound::CurrentRow,
                WindowFrameBound::CurrentRow,
            );
        }
        let mut calls = Calls::default();
        let mut value = if let Some(exclusion) = exclusion.filter(|_| has_frame) {
            let mut value = self.window_call(call, (input, &[]), &mut calls)?;
            let merges = calls.0.iter().all(|(_, call)| call.is_basic() && !call.distinct);
            if let Some(pieces) = exclusion.pieces(&window).filter(|_| merges) {
                self.over_pieces(&calls, &pieces, &mut input.node)?;
            } else {
                let rows = self.numbered(&window, input);
                calls = Calls::default();
                value = self.window_call(
                    call,
                    (input, &[ascending(self.columns.expr(rows.number))]),
                    &mut calls,
                )?;
                self.with_exclusion(&calls, &window, exclusion, &rows, &mut input.node)?;
            }
            value
        } else {
            let value = self.window_call(call, (input, &[]), &mut calls)?;
            let has_offsets =
                |call: &Call| matches!(call.name(), "lag" | "lead") && !call.args.get(1).is_none_or(is_fixed);
            if calls.0.iter().any(|call| has_offsets(&call.1)) {
                let rows = self.numbered(&window, input);
                self.at_offsets(&calls, &rows, &mut input.node)?;
            } else {
                let framed =
                    calls.0.iter().map(|(id, call)| (*id, call.clone(), window.frame.clone())).collect();
                add_window(&mut input.node, window.partition, window.order, framed);
            }
            value
        };
        if let Some(is_framed) = is_framed {
            let or_empty = |(id, call): &(Id, Call)| {
                (*id, or_of_no_rows(self.columns.expr(*id).only_if(is_framed.clone()), call))
            };
            value = value.inline(&calls.0.iter().map(or_empty).collect::<Vec<_>>());
        }
        Ok(value)
    }

    fn numbered(&mut self, window: &Window, input: &mut Bound) -> Numbered {
        let partition =
            self.compute(&mut input.node, window.partition.clone(), &datafusion::common::DFSchema::empty());
        let mut order = window.order.clone();
        if self.varies(&input.node) {
            // These rows are computed for each copy, and all copies must number them alike.
            order.extend(input.node.output.iter().map(|&id| ascending(self.columns.expr(id))));
        }
        let keys = partition.iter().map(|&id| self.columns.expr(id)).collect();
        Numbered { number: self.number_rows(&mut input.node, keys, order), partition }
    }

    fn copy_of(&mut self, node: &mut Node) -> Copy {
        self.run_once(node);
        let (node, names) = self.copy_with_names(node);
        Copy { node, names }
    }

    /// That a row of `b` is in the same partition as one whose keys are `keys`.
    fn in_partition(&self, keys: &[Id], rows: &Numbered, b: &Copy) -> Vec<Expr> {
        self.same(keys, &Vec::from_iter(rows.partition.iter().map(|id| b.names[id])))
    }

    /// Adds the columns of `calls`, which are of `lag` or `lead`.
    fn at_offsets(&mut self, calls: &Calls, rows: &Numbered, node: &mut Node) -> Result<()> {
        for (id, call) in &calls.0 {
            if matches!(call.function, Function::Window { nulls: Some(NullTreatment::IgnoreNulls), .. }) {
                return Err(Error::unsupported("IGNORE NULLS with an offset that is not constant"));
            }
            let other = self.copy_of(node);
            let (own, offset) =
                (self.columns.expr(rows.number), call.args[1].clone().converted(&DataType::Int64)?);
            let wanted = if call.name() == "lag" {
                Number(own.clone()).minus(Number(offset.clone()))
            } else {
                Number(own.clone()).plus(Number(offset.clone()))
            };
            let mut conditions = self.in_partition(&rows.partition, rows, &other);
            conditions.push(wanted.0.compare(Comparison::Equal, other.of(own.clone())));
            let default = call.args.get(2).cloned().unwrap_or_else(|| Expr::null(&call.ty));
            let arms = vec![
                other.of(own).null_test().negated(),
                other.of(call.args[0].clone()).cast(&call.ty),
                default.cast(&call.ty).only_if(offset.null_test().negated()),
            ];
            let value = Expr::new(Op::Case, arms, call.ty.clone());
            *node = node
                .take()
                .join(JoinKind::Left, other.node, conditions)
                .then(Operator::Map(vec![(*id, value)]));
        }
        Ok(())
    }

    /// Adds the columns of `calls`, each over the rows of the frame that are not excluded.
    fn with_exclusion(
        &mut self,
        calls: &Calls,
        window: &Window,
        exclusion: Exclusion,
        rows: &Numbered,
        node: &mut Node,
    ) -> Result<()> {
        let number = self.columns.expr(rows.number);
        let partition: Vec<Expr> = rows.partition.iter().map(|&id| self.columns.expr(id)).collect();
        let rank = self.add_rank(node, rank_udwf(), partition.clone(), window.order.clone());
        let rank = self.columns.expr(rank);
        let ends = [Function::Min, Function::Max].map(|end| {
            let id = self.columns.fresh("end", DataType::Int64);
            let order = if window.frame.units == WindowFrameUnits::Rows {
                vec![ascending(number.clone())]
            } else {
                window.order.clone()
            };
            add_window(
                node,
                partition.clone(),
                order,
                vec![(id, Call::new(end, vec![number.clone()], DataType::Int64), window.frame.clone())],
            );
            self.columns.expr(id)
        });

        let (mut own, mut member) = (self.copy_of(node), self.copy_of(node));
        let mut row: Vec<Id> = rows.partition.iter().map(|id| own.names[id]).collect();
        let mut conditions = self.in_partition(&row, rows, &member);
        row.push(own.names[&rows.number]);
        let member_is = |comparison, of_member: &Expr, of_own: &Expr| {
            member.of(of_member.clone()).compare(comparison, own.of(of_own.clone()))
        };
        let is_no_peer = member_is(Comparison::NotEqual, &rank, &rank);
        conditions.push(match exclusion {
            Exclusion::CurrentRow => member_is(Comparison::NotEqual, &number, &number),
            Exclusion::Group => is_no_peer,
            Exclusion::Ties => {
                Expr::predicate(Op::Or, vec![is_no_peer, member_is(Comparison::Equal, &number, &number)])
            }
        });
        if let Some(offsets) = listed_rows(&window.frame) {
            let (offset, list) = (
                self.columns.fresh("offset", DataType::Int64),
                arrow::array::Int64Array::from_iter_values(offsets),
            );
            let wanted = Number(own.of(number.clone())).plus(Number(self.columns.expr(offset)));
            conditions.push(wanted.0.compare(Comparison::Equal, member.of(number.clone())));
            own.node = own.node.join(
                JoinKind::Inner,
                Node::values(list.len(), &[offset], vec![std::sync::Arc::new(list)]),
                Vec::new(),
            );
        } else {
            conditions.push(member_is(Comparison::GreaterOrEqual, &number, &ends[0]));
            conditions.push(member_is(Comparison::LessOrEqual, &number, &ends[1]));
        }
        let mut pairs = own.node.join(JoinKind::Inner, member.node.take(), conditions);

        let (mut aggregates, mut results) = (Vec::new(), Vec::new());
        let row: Vec<Expr> = row.iter().map(|&id| self.columns.expr(id)).collect();
        for (id, call) in &calls.0 {
            let mut call =
                Call { args: call.args.iter().map(|arg| member.of(arg.clone())).collect(), ..call.clone() };
            if let Function::Window { .. } = call.function {
                pairs = self.only_member(pairs, &call, row.clone(), member.of(number.clone()))?;
                call = Call::new(Function::Max, vec![call.args.swap_remove(0)], call.ty);
            }
            let matched = self.twin(*id);
            results.push((*id, or_of_no_rows(self.columns.expr(matched), &call)));
            aggregates.push((matched, call));
        }
        let keys: Vec<(Id, Expr)> =
            row.into_iter().map(|key| (self.columns.like("key", &key), key)).collect();
        let same_row = self.same(
            &[&rows.partition[..], &[rows.number]].concat(),
            &Vec::from_iter(keys.iter().map(|key| key.0)),
        );
        let totals = pairs.then(Operator::Aggregate { keys, calls: aggregates });
        *node = node.take().join(JoinKind::Left, totals, same_row).then(Operator::Map(results));
        Ok(())
    }

    /// Keeps, for each `row`, the one of its `pairs` that `first_value`, `last_value` or `nth_value` reads.
    fn only_member(&mut self, mut pairs: Node, call: &Call, row: Vec<Expr>, number: Expr) -> Result<Node> {
        if matches!(call.function, Function::Window { nulls: Some(NullTreatment::IgnoreNulls), .. }) {
            pairs = pairs.then(Operator::Filter(call.args[0].clone().null_test().negated().conjuncts()));
        }
        let place = call.args.get(1).map_or(Some(1), |place| exact_value(place.as_literal()?));
        let place = place.ok_or_else(|| Error::unsupported("a place of nth_value that is not constant"))?;
        let order = SortKey { descending: call.name() == "last_value", ..ascending(number) };
        Ok(self.first_rows(pairs, row, vec![order], place as usize - 1, Some(1)))
    }
}
