//! Lowering window functions, and DISTINCT ON, which is one.

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::canonical_type;
use datafusion::{
    functions_window::row_number::row_number_udwf,
    logical_expr::{
        self as df, WindowFrame, WindowFunctionDefinition, WindowUDF, expr::AggregateFunctionParams,
        function::WindowUDFFieldArgs,
    },
};

use super::{
    Bound, Lowering,
    aggregate::unaliased,
    calls::Calls,
    exclusion::Exclusion,
    frames::{Window, is_fixed},
    functions::{coerced, fields_of},
};
use crate::{
    Error, Result,
    plan::{Call, Comparison, Expr, Function, Id, Node, Op, Operator, SortKey},
};

/// Adds calls to the window on top of `node` if that has the same partition and order.
pub(super) fn add_window(
    node: &mut Node,
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    new: Vec<(Id, Call, WindowFrame)>,
) {
    let reads_window =
        |node: &Node| new.iter().flat_map(|(_, call, _)| &call.args).any(|arg| !node.inputs[0].provides(arg));
    if matches!(&node.operator, Operator::Window { partition: p, order: o, .. } if (p, o) == (&partition, &order))
        && !reads_window(node)
    {
        node.output.extend(new.iter().map(|call| call.0));
        if let Operator::Window { calls, .. } = &mut node.operator {
            calls.extend(new);
        }
    } else {
        *node = node.take().then(Operator::Window { partition, order, calls: new, limit: None });
    }
}

impl Lowering {
    pub(super) fn window(&mut self, window: &df::Window) -> Result<(Node, Vec<Id>)> {
        let mut input = self.ordered_plan(&window.input)?;
        let input_order = super::order::unsort(&mut input.node);
        let mut outputs: Vec<Expr> = input.ids.iter().map(|&id| self.columns.expr(id)).collect();
        for expr in &window.window_expr {
            let df::Expr::WindowFunction(call) = unaliased(expr) else {
                return Err(Error::unsupported(expr));
            };
            let (exclusion, partition) = Exclusion::split_off(&call.params.partition_by);
            let partition = self.exprs(partition, &mut input)?;
            let order = match (call.fun.name(), self.sort_keys(&call.params.order_by, &mut input)?) {
                ("row_number" | "ntile" | "lag" | "lead", order) if order.is_empty() => input_order.clone(),
                (_, order) => order,
            };
            let window = Window { partition, order, frame: call.params.window_frame.clone() };
            outputs.push(self.over(call, window, exclusion, &mut input)?);
        }
        let ids = self.compute(&mut input.node, outputs, &window.schema);
        Ok((input.node, ids))
    }

    /// The call's value, in terms of the `calls` that this adds. An aggregate takes its rows in `order`.
    pub(super) fn window_call(
        &mut self,
        call: &df::expr::WindowFunction,
        (input, order): (&mut Bound, &[SortKey]),
        calls: &mut Calls,
    ) -> Result<Expr> {
        let df::expr::WindowFunctionParams { args, filter, null_treatment, distinct, .. } =
            call.params.clone();
        match &call.fun {
            WindowFunctionDefinition::AggregateUDF(udf) => {
                let params =
                    AggregateFunctionParams { args, distinct, filter, order_by: Vec::new(), null_treatment };
                self.aggregate_call(udf, &params, (input, order), calls)
            }
            WindowFunctionDefinition::WindowUDF(udf) => {
                let mut args = coerced(self.exprs(&args, input)?, &**udf)?;
                if let ("nth_value", [_, place]) = (udf.name(), &args[..])
                    && place.as_literal().and_then(crate::cpu::exact_value).is_some_and(|place| place < 1)
                {
                    return Err(Error::new("the place of nth_value must be above zero"));
                }
                if let ("lag" | "lead", [value, _, default]) = (udf.name(), &mut args[..]) {
                    let both = crate::plan::unify(vec![value.clone(), default.clone()])?;
                    (*value, *default) = (both[0].clone(), both[1].clone());
                }
                let ty = match udf.field(WindowUDFFieldArgs::new(&fields_of(&args), udf.name()))?.data_type()
                {
                    // Ranks are signed, so that subtracting from one cannot overflow.
                    DataType::UInt64 if args.first().is_none_or(|_| udf.name() == "ntile") => DataType::Int64,
                    ty => canonical_type(ty),
                };
                let function = Function::Window { udf: udf.clone(), nulls: null_treatment };
                let mut call = |args, ty| self.call(calls, Call::new(function.clone(), args, ty));
                Ok(match &args[..] {
                    // DataFusion takes only a constant default. This asks whether there is such a row at all.
                    [value, offset, default]
                        if default.as_literal().is_none() && is_fixed(offset) && null_treatment.is_none() =>
                    {
                        let is_missing =
                            call(vec![Expr::literal(true), offset.clone()], DataType::Boolean).null_test();
                        let found = call(vec![value.clone(), offset.clone()], ty.clone());
                        Expr::new(Op::Case, vec![is_missing, default.clone(), found], ty)
                    }
                    _ => call(args, ty),
                })
            }
        }
    }

    pub(super) fn distinct_on(&mut self, distinct: &df::DistinctOn) -> Result<(Node, Vec<Id>)> {
        let mut input = self.plan(&distinct.input)?;
        let (partition, selected) =
            (self.exprs(&distinct.on_expr, &mut input)?, self.exprs(&distinct.select_expr, &mut input)?);
        let order = self.sort_keys(distinct.sort_expr.as_deref().unwrap_or_default(), &mut input)?;
        let mut node = self.first_rows(input.node, partition, order.clone(), 0, Some(1));
        if !order.is_empty() {
            node = node.then(Operator::Sort { keys: order, limit: None });
        }
        let ids = self.compute(&mut node, selected, &distinct.schema);
        Ok((node, ids))
    }

    /// OFFSET and LIMIT within each partition.
    pub(super) fn first_rows(
        &mut self,
        mut node: Node,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        skip: usize,
        fetch: Option<usize>,
    ) -> Node {
        let number = self.number_rows(&mut node, partition, order);
        let bound = |comparison, rows: usize| {
            self.columns.expr(number).compare(comparison, Expr::literal(rows.min(i64::MAX as usize) as i64))
        };
        let bounds = [
            Some(bound(Comparison::Greater, skip)),
            fetch.map(|fetch| bound(Comparison::LessOrEqual, skip.saturating_add(fetch))),
        ];
        node.then(Operator::Filter(bounds.into_iter().flatten().collect()))
    }

    /// Adds a column of `row_number()`.
    pub(super) fn number_rows(&mut self, node: &mut Node, partition: Vec<Expr>, order: Vec<SortKey>) -> Id {
        self.add_rank(node, row_number_udwf(), partition, order)
    }

    /// Adds a column of a window function that takes no argument.
    pub(super) fn add_rank(
        &mut self,
        node: &mut Node,
        udf: Arc<WindowUDF>,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
    ) -> Id {
        let rank = self.columns.fresh(udf.name(), DataType::Int64);
        let call = Call::new(Function::Window { udf, nulls: None }, Vec::new(), DataType::Int64);
        add_window(node, partition, order, vec![(rank, call, WindowFrame::new(None))]);
        rank
    }
}
