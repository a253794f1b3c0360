//! Aggregates and windows in DataFusion. Its sums wrap and its float extremes miss NaN, so a call's
//! argument is first made something that it handles exactly, and its result is turned back.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::{
    common::tree_node::TreeNode,
    functions_aggregate::{array_agg::array_agg_udaf, count::count_udaf, min_max, sum::sum_udaf},
    logical_expr::{
        self as df, AggregateUDF, LogicalPlan, WindowFrame, WindowFrameUnits, WindowFunctionDefinition,
        expr::{AggregateFunction, AggregateFunctionParams, WindowFunction},
        lit,
    },
    optimizer::analyzer::type_coercion::TypeCoercionRewriter,
};

use super::{
    expr::{column, key, sort_key, translate},
    kernels::Kernel,
    name,
    plan::{ordered, project, with_keys},
    top_ranks,
};
use crate::{
    Error, Result,
    plan::{Call, Expr, Function, Id, RankLimit, SortKey, Statistic, scale},
    temporal::INTERVAL,
};

/// A type in which no sum of `ty` wraps.
fn sum_argument(ty: &DataType) -> DataType {
    match ty {
        _ if ty.is_floating() => DataType::Float64,
        DataType::Int64 | DataType::UInt64 => DataType::Decimal128(20, 0),
        DataType::Decimal128(..=28, _) => ty.clone(),
        DataType::Decimal128(..) => DataType::Decimal256(38, scale(ty) as i8),
        _ => DataType::Int64,
    }
}

fn is_float_extreme(call: &Call) -> bool {
    matches!(call.function, Function::Min | Function::Max) && call.ty.is_floating()
}

/// What computes the call from a list of its values, if DataFusion cannot. Where a frame `slides`, its
/// variance takes values out again, and their rounding errors stay behind.
fn list_kernel(call: &Call, slides: bool) -> Option<Kernel> {
    match Statistic::of(call)? {
        Statistic::Percentile { share, descending } => {
            Some(Kernel::Percentile { share_bits: share.to_bits(), descending })
        }
        Statistic::Variance { of_sample, root } => {
            (call.distinct || slides).then_some(Kernel::Variance { of_sample, root })
        }
    }
}

/// What the call takes its rows in the order of.
fn order_keys(call: &Call) -> &[Expr] {
    let Function::Aggregate { order, .. } = &call.function else { return &[] };
    &call.args[call.args.len() - order.len() - 1..][..order.len()]
}

/// `computed` has columns for some of the keys of its order.
fn aggregate_function(
    call: &Call,
    slides: bool,
    computed: &[(&Expr, df::Expr)],
) -> Result<AggregateFunction> {
    let simple = |udf: Arc<AggregateUDF>, arg| {
        Ok(AggregateFunction::new_udf(udf, vec![arg], call.distinct, None, Vec::new(), None))
    };
    let value = |arg: &Expr| if call.distinct { key(arg) } else { translate(arg) };
    let extreme = || {
        if is_float_extreme(call) {
            Kernel::FloatCode.call(vec![value(&call.args[0])], &DataType::UInt64)
        } else {
            value(&call.args[0])
        }
    };
    match &call.function {
        Function::Count => simple(count_udaf(), call.args.first().map_or(lit(1i64), value)),
        Function::Sum => {
            simple(sum_udaf(), value(&call.args[0].clone().cast(&sum_argument(&call.args[0].ty))))
        }
        Function::Min => simple(min_max::min_udaf(), extreme()),
        Function::Max => simple(min_max::max_udaf(), extreme()),
        Function::Aggregate { .. } if list_kernel(call, slides).is_some() => simple(
            array_agg_udaf(),
            value(&call.args[0].clone().only_if(call.args[call.args.len() - 1].clone())),
        ),
        Function::Aggregate { udf, order, nulls } => {
            let (args, rest) = call.args.split_at(call.args.len() - order.len() - 1);
            let column = |expr| {
                computed.iter().find(|key| key.0 == expr).map_or_else(|| sort_key(expr), |key| key.1.clone())
            };
            let order_by = rest
                .iter()
                .zip(order)
                .map(|(expr, &(descending, nulls_first))| column(expr).sort(!descending, nulls_first))
                .collect();
            let filter =
                rest.last().filter(|filter| !filter.is(true)).map(|filter| Box::new(translate(filter)));
            Ok(AggregateFunction::new_udf(
                udf.clone(),
                args.iter().map(value).collect(),
                call.distinct,
                filter,
                order_by,
                *nulls,
            ))
        }
        Function::Window { udf, .. } => Err(Error::new(format!("{} needs an OVER clause", udf.name()))),
    }
}

/// Gives the columns of `calls` their own types again.
fn finished<'a>(plan: LogicalPlan, calls: impl Iterator<Item = (Id, &'a Call, bool)>) -> Result<LogicalPlan> {
    let mut exprs: Vec<df::Expr> = plan.schema().columns().into_iter().map(df::Expr::Column).collect();
    for (id, call, slides) in calls {
        let index = plan
            .schema()
            .index_of_column_by_name(None, &name(id))
            .ok_or_else(|| Error::internal("a call has no column"))?;
        if let Some(kernel) = list_kernel(call, slides) {
            exprs[index] = kernel.call(vec![column(id)], &call.ty).alias(name(id));
        } else if is_float_extreme(call) {
            exprs[index] = Kernel::CodeFloat.call(vec![column(id)], &call.ty).alias(name(id));
        } else if *plan.schema().field(index).data_type() != call.ty {
            exprs[index] = Kernel::Cast { or_null: false }.call(vec![column(id)], &call.ty).alias(name(id));
        }
    }
    project(plan, exprs)
}

pub(super) fn aggregate(
    input: LogicalPlan,
    keys: &[(Id, Expr)],
    calls: &[(Id, Call)],
) -> Result<LogicalPlan> {
    // DataFusion does not always recognise an expression that it has sorted by.
    let mut orders: Vec<&Expr> = Vec::new();
    for key in calls.iter().filter(|call| !call.1.distinct).flat_map(|call| order_keys(&call.1)) {
        orders.extend((!key.args.is_empty() && !orders.contains(&key)).then_some(key));
    }
    let (input, columns) =
        if orders.is_empty() { (input, Vec::new()) } else { with_keys(input, orders.iter().copied())? };
    let computed: Vec<_> = orders.into_iter().zip(columns).collect();
    let aggregate = |(id, call): &(Id, Call)| {
        Ok(df::Expr::AggregateFunction(aggregate_function(call, false, &computed)?).alias(name(*id)))
    };
    let mut aggregates = calls.iter().map(aggregate).collect::<Result<Vec<_>>>()?;
    let group_key = |(id, expr): &(Id, Expr)| {
        if expr.ty != INTERVAL {
            return key(expr).alias(name(*id));
        }
        // '30 days' is grouped as '1 mon', but has to come out as itself.
        aggregates.push(min_max::min(translate(expr)).alias(name(*id)));
        key(expr).alias(format!("group{}", id.0))
    };
    let keys: Vec<df::Expr> = keys.iter().map(group_key).collect();
    if keys.is_empty() && aggregates.is_empty() {
        return Ok(df::LogicalPlanBuilder::empty(true).build()?);
    }
    let plan = LogicalPlan::Aggregate(df::Aggregate::try_new(Arc::new(input), keys, aggregates)?);
    finished(plan, calls.iter().map(|(id, call)| (*id, call, false)))
}

pub(super) fn window(
    input: LogicalPlan,
    partition: &[Expr],
    order: &[SortKey],
    calls: &[(Id, Call, WindowFrame)],
    limit: Option<RankLimit>,
) -> Result<LogicalPlan> {
    let slides = |frame: &WindowFrame| !frame.start_bound.is_unbounded();
    let has_offset = |frame: &WindowFrame| {
        [&frame.start_bound, &frame.end_bound]
            .iter()
            .any(|bound| !bound.is_unbounded() && **bound != df::WindowFrameBound::CurrentRow)
    };
    let by_distance = calls.iter().any(|call| call.2.units == WindowFrameUnits::Range && has_offset(&call.2));
    // A frame's offset is given the type of the order key, so that has to have room for it.
    let roomy = |key: &SortKey| match key.expr.ty {
        DataType::Decimal128(_, scale) => key.expr.clone().cast(&DataType::Decimal128(38, scale)),
        DataType::Date32 if by_distance => {
            key.expr.clone().cast(&DataType::Timestamp(TimeUnit::Microsecond, None))
        }
        _ => key.expr.clone(),
    };
    let keys: Vec<Expr> = order.iter().map(roomy).collect();
    let (mut input, mut partition_by) = with_keys(input, partition.iter().chain(&keys))?;
    if let Some(limit) = limit {
        input = top_ranks::thinned(input, partition_by.clone(), order, limit)?;
    }
    let order_by = ordered(partition_by.split_off(partition.len()), order);
    let mut exprs = Vec::new();
    for (id, call, frame) in calls {
        let mut function = if let Function::Window { udf, nulls } = &call.function {
            let mut function = WindowFunction::new(
                WindowFunctionDefinition::WindowUDF(udf.clone()),
                call.args.iter().map(translate).collect(),
            );
            function.params.null_treatment = *nulls;
            function
        } else {
            let AggregateFunction {
                func,
                params: AggregateFunctionParams { args, distinct, filter, null_treatment, .. },
            } = aggregate_function(call, slides(frame), &[])?;
            let mut function = WindowFunction::new(WindowFunctionDefinition::AggregateUDF(func), args);
            (function.params.distinct, function.params.filter, function.params.null_treatment) =
                (distinct, filter, null_treatment);
            function
        };
        (function.params.partition_by, function.params.order_by) = (partition_by.clone(), order_by.clone());
        // RANGE knows few types, and without an offset it means what GROUPS does.
        function.params.window_frame = match frame.units {
            WindowFrameUnits::Rows => frame.clone(),
            _ if order.is_empty() => WindowFrame::new(None),
            _ if !has_offset(frame) => WindowFrame::new_bounds(
                WindowFrameUnits::Groups,
                frame.start_bound.clone(),
                frame.end_bound.clone(),
            ),
            _ => frame.clone(),
        };
        // This gives the frame's offsets the type of the order key.
        let coerced = df::Expr::from(function).rewrite(&mut TypeCoercionRewriter::new(input.schema()))?.data;
        exprs.push(coerced.alias(name(*id)));
    }
    let plan = LogicalPlan::Window(df::Window::try_new(exprs, Arc::new(input))?);
    finished(plan, calls.iter().map(|(id, call, frame)| (*id, call, slides(frame))))
}
