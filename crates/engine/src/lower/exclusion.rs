//! A frame with EXCLUDE, as the pieces on either side of what it leaves out. Each is an ordinary frame, and
//! their results merge. Where that cannot be done, [`super::frames`] joins each row to those of its frame.

use datafusion::{
    common::ScalarValue,
    logical_expr::{
        self as df, Operator as Binary, WindowFrame,
        WindowFrameBound::{self, CurrentRow, Following, Preceding},
        WindowFrameUnits::{self, Groups, Range, Rows},
    },
};

use super::{Lowering, calls::Calls, frames::Window, window::add_window};
use crate::{
    Result,
    bind::EXCLUDE,
    cpu::exact_value,
    plan::{Call, Comparison, Expr, Function, Node, Op, Operator},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exclusion {
    CurrentRow,
    Group,
    Ties,
}

impl Exclusion {
    /// It passes through the binder as a last key of PARTITION BY.
    pub fn split_off(partition: &[df::Expr]) -> (Option<Self>, &[df::Expr]) {
        let [keys @ .., df::Expr::ScalarFunction(last)] = partition else { return (None, partition) };
        let exclusion =
            match last.args.first().and_then(df::Expr::as_literal).and_then(|word| word.try_as_str()?) {
                _ if last.name() != EXCLUDE => return (None, partition),
                Some("GROUP") => Self::Group,
                Some("TIES") => Self::Ties,
                _ => Self::CurrentRow,
            };
        (Some(exclusion), keys)
    }

    /// Windows whose frames together have the rows that remain, each once.
    pub fn pieces(self, window: &Window) -> Option<Vec<Window>> {
        let (start, end) = (offset(&window.frame.start_bound)?, offset(&window.frame.end_bound)?);
        let is_whole = (start, end) == (-UNBOUNDED, UNBOUNDED);
        let has_offsets = [start, end].iter().any(|offset| ![0, UNBOUNDED].contains(&offset.abs()));
        let units = match (window.frame.units, self) {
            (Rows, Self::CurrentRow) => Rows,
            (_, Self::CurrentRow) if is_whole => Rows,
            _ if window.order.is_empty() => return None,
            (Groups, _) => Groups,
            (Range, _) if !has_offsets => Groups,
            _ if is_whole => Groups,
            _ => return None,
        };
        let sides = |window: &Window, units, start: i128, end: i128| {
            let nonempty =
                [(start, end.min(-1)), (start.max(1), end)].into_iter().filter(|side| side.0 <= side.1);
            Vec::from_iter(nonempty.map(|(start, end)| framed(window, units, start, end)))
        };
        let mut pieces = sides(window, units, start, end);
        if units == Groups && (start..=end).contains(&0) {
            match self {
                Self::Group => {}
                Self::Ties => pieces.push(framed(window, Rows, 0, 0)),
                Self::CurrentRow => {
                    let mut peers = window.clone();
                    peers.partition.extend(peers.order.drain(..).map(|key| key.expr));
                    pieces.extend(sides(&peers, Rows, -UNBOUNDED, UNBOUNDED));
                }
            }
        }
        Some(pieces)
    }
}

const UNBOUNDED: i128 = i128::MAX;

/// Where a bound is from the current row, in rows or groups.
pub(super) fn offset(bound: &WindowFrameBound) -> Option<i128> {
    let size = |count: &ScalarValue| if count.is_null() { Some(UNBOUNDED) } else { exact_value(count) };
    match bound {
        Preceding(count) => size(count).map(|size| -size),
        CurrentRow => Some(0),
        Following(count) => size(count),
    }
}

fn framed(window: &Window, units: WindowFrameUnits, start: i128, end: i128) -> Window {
    let bound = |offset: i128| {
        let count = ScalarValue::UInt64(u64::try_from(offset.abs()).ok());
        match offset {
            ..0 => Preceding(count),
            0 => CurrentRow,
            _ => Following(count),
        }
    };
    Window { frame: WindowFrame::new_bounds(units, bound(start), bound(end)), ..window.clone() }
}

/// A call's result over the rows of two pieces.
fn merged(call: &Call, a: Expr, b: Expr) -> Result<Expr> {
    let both = match call.function {
        Function::Count => return a.binary(Binary::Plus, b),
        Function::Sum => a.clone().binary(Binary::Plus, b.clone())?.cast(&call.ty),
        Function::Min => b.clone().only_if(b.clone().compare(Comparison::Less, a.clone())),
        _ => b.clone().only_if(b.clone().compare(Comparison::Greater, a.clone())),
    };
    Ok(Expr::new(Op::Coalesce, vec![both, a, b], call.ty.clone()))
}

impl Lowering {
    /// Adds the columns of `calls`, which can be merged.
    pub(super) fn over_pieces(&mut self, calls: &Calls, pieces: &[Window], node: &mut Node) -> Result<()> {
        let mut results = vec![Vec::new(); calls.0.len()];
        for piece in pieces {
            let mut framed = Vec::new();
            for ((id, call), results) in calls.0.iter().zip(&mut results) {
                let part = self.twin(*id);
                results.push(self.columns.expr(part));
                framed.push((part, call.clone(), piece.frame.clone()));
            }
            add_window(node, piece.partition.clone(), piece.order.clone(), framed);
        }
        let mut values = Vec::new();
        for ((id, call), mut results) in calls.0.iter().zip(results) {
            let last =
                results.pop().unwrap_or_else(|| super::dependent::or_of_no_rows(Expr::null(&call.ty), call));
            values.push((*id, results.into_iter().try_fold(last, |a, b| merged(call, a, b))?));
        }
        *node = node.take().then(Operator::Map(values));
        Ok(())
    }
}
