//! Window functions on the device. Ranks and offsets are arithmetic on the edges of frames.

use std::cell::RefCell;

use arrow::datatypes::DataType;
use basalt_operators::{DeviceColumn, Edge, Gpu, Term, Window};
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits, expr::NullTreatment};

use super::{Relation, aggregate::aggregate_of};
use crate::{
    Error, Result,
    cpu::exact_value,
    plan::{Arithmetic, Call, Comparison, Expr, Function, Id, SortKey, is_exact},
};

const RANKS: [&str; 6] = ["row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile"];
const OFFSETS: [&str; 5] = ["lag", "lead", "first_value", "last_value", "nth_value"];

/// A frame's offset in the units of the order key's codes.
fn range_offset(offset: Expr, key: &Expr) -> Option<i64> {
    let interval = || match offset
        .clone()
        .cast(&DataType::Interval(arrow::datatypes::IntervalUnit::MonthDayNano))
        .as_literal()
    {
        Some(datafusion::common::ScalarValue::IntervalMonthDayNano(Some(interval)))
            if interval.months == 0 =>
        {
            Some(i128::from(interval.days) * 86_400_000_000_000 + i128::from(interval.nanoseconds))
        }
        _ => None,
    };
    let whole = |nanoseconds: i128, unit: i128| (nanoseconds % unit == 0).then_some(nanoseconds / unit);
    let distance = match &key.ty {
        DataType::Date32 => whole(interval()?, 86_400_000_000_000)?,
        DataType::Timestamp(arrow::datatypes::TimeUnit::Microsecond, None) => whole(interval()?, 1000)?,
        ty if is_exact(ty) => {
            let digits = DataType::Decimal128(38, 18);
            let exact = exact_value(offset.cast(&digits).as_literal()?)?;
            whole(exact, 10i128.checked_pow((18 - crate::plan::scale(ty)).try_into().ok()?)?)?
        }
        _ => return None,
    };
    distance.try_into().ok()
}

fn edge(bound: &WindowFrameBound, units: WindowFrameUnits, order: &[SortKey]) -> Option<Edge> {
    let (offset, sign) = match bound {
        WindowFrameBound::CurrentRow if units == WindowFrameUnits::Rows => return Some(Edge::Rows(0)),
        WindowFrameBound::CurrentRow => return Some(Edge::Groups(0)),
        WindowFrameBound::Preceding(offset) if offset.is_null() => return Some(Edge::PARTITION_START),
        WindowFrameBound::Following(offset) if offset.is_null() => return Some(Edge::PARTITION_END),
        WindowFrameBound::Preceding(offset) => (Expr::literal(offset.clone()), -1),
        WindowFrameBound::Following(offset) => (Expr::literal(offset.clone()), 1),
    };
    Some(match (units, order) {
        (WindowFrameUnits::Rows, _) => Edge::Rows(sign * count(&offset)?),
        (WindowFrameUnits::Groups, _) => Edge::Groups(sign * count(&offset)?),
        (WindowFrameUnits::Range, [key]) => Edge::Range(sign * range_offset(offset, &key.expr)?),
        _ => return None,
    })
}

fn edges(frame: &WindowFrame, order: &[SortKey]) -> Option<(Edge, Edge)> {
    Some((edge(&frame.start_bound, frame.units, order)?, edge(&frame.end_bound, frame.units, order)?))
}

/// A literal number of rows.
fn count(expr: &Expr) -> Option<i64> {
    exact_value(expr.as_literal()?).map(|count| count.clamp(-(1 << 40), 1 << 40) as i64)
}

/// Whether the GPU has a form of the call.
pub(super) fn is_supported(call: &Call, frame: &WindowFrame, order: &[SortKey]) -> bool {
    let has_form = match (&call.function, call.name()) {
        (Function::Window { nulls: Some(NullTreatment::IgnoreNulls), .. }, _) => false,
        (Function::Window { .. }, "ntile") => count(&call.args[0]).is_some_and(|tiles| tiles > 0),
        (Function::Window { .. }, "nth_value") => call.args.get(1).and_then(count).is_some_and(|n| n > 0),
        (Function::Window { .. }, "lag" | "lead") => {
            call.args.get(1).is_none_or(|offset| count(offset).is_some())
        }
        (Function::Window { .. }, name) => RANKS.contains(&name) || OFFSETS.contains(&name),
        _ => call.is_basic() && !call.distinct,
    };
    has_form && edges(frame, order).is_some()
}

fn number(value: i64) -> Term {
    Term::exact(DataType::Int64, value.into())
}

fn minus(a: Term, b: Term) -> Term {
    a.arithmetic(Arithmetic::Subtract, b, DataType::Int64)
}

fn plus(a: Term, b: Term) -> Term {
    a.arithmetic(Arithmetic::Add, b, DataType::Int64)
}

/// A window's edges, each computed once.
pub(super) struct Frames<'a> {
    gpu: &'a Gpu,
    pub window: Window,
    known: RefCell<Vec<((Edge, bool), DeviceColumn)>>,
}

impl<'a> Frames<'a> {
    pub fn new(gpu: &'a Gpu, window: Window) -> Self {
        Self { gpu, window, known: RefCell::default() }
    }

    fn edge(&self, edge: Edge, is_end: bool) -> Result<DeviceColumn> {
        if let Some((_, column)) = self.known.borrow().iter().find(|known| known.0 == (edge, is_end)) {
            return Ok(column.clone());
        }
        let column = self.gpu.frame_edge(&self.window, edge, is_end)?;
        self.known.borrow_mut().push(((edge, is_end), column.clone()));
        Ok(column)
    }

    /// The rows of the partition before an edge.
    fn before(&self, edge: Edge, is_end: bool) -> Result<Term> {
        Ok(minus(
            Term::column(&self.edge(edge, is_end)?),
            Term::column(&self.edge(Edge::PARTITION_START, false)?),
        ))
    }

    fn evaluate(&self, term: Term) -> Result<DeviceColumn> {
        Ok(self.gpu.evaluate(self.window.order.len(), term)?)
    }

    pub fn row_number(&self) -> Result<Term> {
        self.before(Edge::Rows(0), true)
    }

    pub fn dense_rank(&self) -> Result<Term> {
        let numbers = self.gpu.peer_numbers(&self.window)?;
        let firsts = self.gpu.at_positions(&numbers, &self.edge(Edge::PARTITION_START, false)?)?;
        Ok(plus(minus(Term::column(&numbers), Term::column(&firsts)), number(1)))
    }

    fn rank(&self, call: &Call) -> Result<Term> {
        let size = || self.before(Edge::PARTITION_END, true);
        let less = |a: Term, b: Term| a.compare(self.gpu, Comparison::Less, b);
        let ratio =
            |a: Term, b: Term| a.to_double().arithmetic(Arithmetic::Divide, b.to_double(), DataType::Float64);
        Ok(match call.name() {
            "row_number" => self.row_number()?,
            "rank" => plus(self.before(Edge::Groups(0), false)?, number(1)),
            "dense_rank" => self.dense_rank()?,
            "percent_rank" => {
                let share = ratio(self.before(Edge::Groups(0), false)?, minus(size()?, number(1)));
                Term::float(DataType::Float64, 0.0).unless(less(number(1), size()?)?, share)
            }
            "cume_dist" => ratio(self.before(Edge::Groups(0), true)?, size()?),
            // The first `spare` tiles have one row more than the others.
            _ => {
                let with = |a: Term, op, b: Term| a.arithmetic(op, b, DataType::Int64);
                let (row, tiles) =
                    (self.before(Edge::Rows(0), false)?, number(count(&call.args[0]).unwrap_or(1)));
                let (small, spare) = (
                    with(size()?, Arithmetic::Divide, tiles.clone()),
                    with(size()?, Arithmetic::Remainder, tiles),
                );
                let if_large = with(row.clone(), Arithmetic::Divide, plus(small.clone(), number(1)));
                let if_small = with(minus(row, spare.clone()), Arithmetic::Divide, small);
                plus(if_small.unless(less(if_large.clone(), spare)?, if_large), number(1))
            }
        })
    }

    fn call(&self, call: &Call, args: &[DeviceColumn], frame: (Edge, Edge)) -> Result<DeviceColumn> {
        if call.is_basic() {
            let aggregate = aggregate_of(call, args.first().cloned())?;
            return Ok(self.gpu.frame_aggregate(
                &aggregate,
                &self.edge(frame.0, false)?,
                &self.edge(frame.1, true)?,
            )?);
        }
        if RANKS.contains(&call.name()) {
            return self.evaluate(self.rank(call)?);
        }
        // An offset is a frame of one row, which is empty outside the partition.
        let n = call.args.get(1).and_then(count).unwrap_or(1);
        let (start, end) = match call.name() {
            "lag" => (Edge::Rows(-n), Edge::Rows(-n)),
            "lead" => (Edge::Rows(n), Edge::Rows(n)),
            _ => frame,
        };
        let (start, end) = (Term::column(&self.edge(start, false)?), Term::column(&self.edge(end, true)?));
        let skipped = if call.name() == "nth_value" { n - 1 } else { 0 };
        let exists = plus(start.clone(), number(skipped)).compare(self.gpu, Comparison::Less, end.clone())?;
        let position =
            if call.name() == "last_value" { minus(end, number(1)) } else { plus(start, number(skipped)) };
        let values = self.gpu.at_positions(
            &args[0],
            &self.evaluate(Term::null(DataType::Int64).unless(exists.clone(), position))?,
        )?;
        match args.get(2) {
            Some(default) => self.evaluate(Term::column(default).unless(exists, Term::column(&values))),
            None => Ok(values),
        }
    }
}

impl Relation {
    /// The columns `keep` and those of `calls`, in any order of rows.
    pub fn windowed(
        mut self,
        gpu: &Gpu,
        partition: &[Expr],
        order: &[SortKey],
        calls: &[(Id, Call, WindowFrame)],
        keep: &[Id],
    ) -> Result<Self> {
        let frame = |frame| {
            edges(frame, order).ok_or_else(|| Error::beyond_gpu("this window frame has no GPU form".into()))
        };
        let frames: Vec<(Edge, Edge)> = calls.iter().map(|call| frame(&call.2)).collect::<Result<_>>()?;
        let scope = self.scope(gpu);
        let (keys, args) =
            (scope.columns(partition)?, scope.columns(calls.iter().flat_map(|call| &call.1.args))?);
        let of_each_call = |args: Vec<DeviceColumn>| {
            let mut args = args.into_iter();
            calls.iter().map(move |call| args.by_ref().take(call.1.args.len()).collect::<Vec<_>>())
        };
        let is_whole = |edge: Edge, bound: Edge| edge == bound || order.is_empty() && edge == Edge::Groups(0);
        let columns = if calls.iter().zip(&frames).all(|(call, frame)| {
            call.1.is_basic()
                && is_whole(frame.0, Edge::PARTITION_START)
                && is_whole(frame.1, Edge::PARTITION_END)
        }) {
            // Aggregates of whole partitions need no sort.
            let aggregates = calls
                .iter()
                .zip(of_each_call(args))
                .map(|(call, mut args)| aggregate_of(&call.1, args.pop()));
            scope.aggregate_for_each_row(&keys, &aggregates.collect::<Result<Vec<_>>>()?)?
        } else {
            let window = Frames::new(gpu, gpu.window(self.rows, &keys, &scope.sort_keys(order)?)?);
            let mut args = args;
            self = self.narrowed(keep);
            gpu.take(
                self.columns.iter_mut().map(|column| &mut column.1).chain(&mut args),
                &window.window.order,
            )?;
            calls
                .iter()
                .zip(of_each_call(args))
                .zip(frames)
                .map(|((call, args), frame)| window.call(&call.1, &args, frame))
                .collect::<Result<_>>()?
        };
        self.columns.extend(calls.iter().map(|call| call.0).zip(columns));
        Ok(self)
    }
}
