//! Lowering calls of aggregates. Whatever can be is written with counts, sums, minima and maxima.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{
    functions_aggregate::array_agg::array_agg_udaf,
    functions_nested::{sort::array_sort_udf, string::array_to_string_udf},
    logical_expr::{AggregateUDF, Operator as Binary, expr::AggregateFunctionParams},
};

use super::{
    Bound, Lowering,
    functions::{coerced, fields_of, no_function},
    interval::{self, Parts},
    number::Number,
    operators,
};
use crate::{
    Error, Result,
    cpu::{Builtin, STATE},
    plan::{Call, Comparison, Expr, Function, Id, Op, SortKey, is_exact, scale},
    temporal::{INTERVAL, is_interval},
};

/// Holds any exact sum.
const WIDEST: u8 = 38;

/// The type of `sum(ty)`.
fn sum_type(ty: &DataType) -> Option<DataType> {
    Some(match ty {
        DataType::Decimal128(precision, scale @ 0..) => {
            DataType::Decimal128(WIDEST.min(precision + 10), *scale)
        }
        DataType::UInt64 => DataType::UInt64,
        _ if ty.is_integer() || ty.is_null() => DataType::Int64,
        _ if ty.is_floating() => DataType::Float64,
        _ => return None,
    })
}

/// Whether `count * sum(x * x)` fits 38 digits for any number of rows that a table can have.
fn has_exact_variance(ty: &DataType) -> bool {
    matches!(ty, DataType::Decimal128(..=9, 0..))
        || ty.is_integer() && ty.primitive_width().is_some_and(|bytes| bytes <= 4)
}

fn left_to_datafusion(
    udf: &Arc<AggregateUDF>,
    args: Vec<Expr>,
    keys: Vec<SortKey>,
    filter: Expr,
) -> Result<Call> {
    let mut args = coerced(args, &**udf)?;
    let ty = basalt_column::canonical_type(udf.return_field(&fields_of(&args))?.data_type());
    let order = keys.iter().map(|key| (key.descending, key.nulls_first)).collect();
    args.extend(keys.into_iter().map(|key| key.expr));
    // Arguments are computed before the filter is applied, and must not fail on a row that it drops.
    let guarded = |arg: Expr| match arg.may_fail() && !arg.is_constant() && !filter.is_volatile() {
        true => arg.only_if(filter.clone()),
        false => arg,
    };
    let args = args.into_iter().map(guarded).chain([filter.clone()]).collect();
    Ok(Call::new(Function::Aggregate { udf: udf.clone(), order, nulls: None }, args, ty))
}

/// The calls of one operator, each listed once.
#[derive(Default)]
pub(super) struct Calls(pub Vec<(Id, Call)>);

impl Lowering {
    pub(super) fn call(&mut self, calls: &mut Calls, call: Call) -> Expr {
        let known = calls
            .0
            .iter()
            .find(|(_, known)| *known == call && !call.args.iter().any(Expr::is_volatile))
            .map(|(id, _)| *id);
        let id = known.unwrap_or_else(|| {
            let id = self.columns.fresh(call.name(), call.ty.clone());
            calls.0.push((id, call));
            id
        });
        self.columns.expr(id)
    }

    /// The aggregate's value, in terms of the `calls` that this adds. The input comes with its order.
    pub(super) fn aggregate_call(
        &mut self,
        udf: &Arc<AggregateUDF>,
        params: &AggregateFunctionParams,
        (input, input_order): (&mut Bound, &[SortKey]),
        calls: &mut Calls,
    ) -> Result<Expr> {
        let args = self.exprs(&params.args, input)?;
        let filter = params
            .filter
            .as_ref()
            .map_or(Ok(Expr::literal(true)), |filter| self.condition(filter, input)?.boolean("FILTER"))?;
        if let [arg] = &args[..]
            && let Some(value) =
                self.basic_call(udf.name(), arg.clone().only_if(filter.clone()), params.distinct, calls)?
        {
            return Ok(value);
        }
        let (mut args, mut keys) = (args, self.sort_keys(&params.order_by, input)?);
        let sees_order = matches!(udf.name(), "string_agg" | "array_agg" | "first_value" | "last_value");
        if sees_order && keys.is_empty() && !params.distinct {
            keys = input_order.to_vec();
        }
        match (udf.name(), &mut args[..]) {
            // DataFusion's own come out backwards beside an aggregate with the opposite order.
            ("string_agg", [text, separator])
                if text.ty.is_string() && separator.is_constant() && !keys.is_empty() =>
            {
                let filter = Expr::all(vec![filter, text.clone().null_test().negated()]);
                let list = self.list(text.clone(), params.distinct, keys, filter, calls)?;
                let separator = separator.clone().cast(&text.ty).coalesce(operators::text(""));
                return self.function(&array_to_string_udf(), vec![list, separator]);
            }
            ("array_agg", [value]) if params.null_treatment.is_none() => {
                return self.list(value.clone(), params.distinct, keys, filter, calls);
            }
            // The value halfway between two integers or decimals is neither.
            ("median" | "percentile_cont", [values, ..]) if values.ty.is_numeric() => {
                *values = values.clone().cast(&DataType::Float64);
            }
            // A level line fits perfectly, where DataFusion gives NULL. The extremes show that without rounding.
            ("regr_r2", [y, x]) if ![&*y, &*x, &filter].into_iter().any(Expr::is_volatile) => {
                let call = left_to_datafusion(udf, args, Vec::new(), filter.clone())?;
                let present = call.args[..2].iter().map(|arg| arg.clone().null_test().negated());
                let counts = Expr::all([filter].into_iter().chain(present).collect());
                let [y_varies, x_varies] = [0, 1].map(|side| {
                    let values = call.args[side].clone().only_if(counts.clone());
                    let [least, greatest] = [Function::Min, Function::Max].map(|extreme| {
                        self.call(calls, Call::new(extreme, vec![values.clone()], values.ty.clone()))
                    });
                    least.compare(Comparison::Less, greatest)
                });
                let fit = self.call(calls, Call { distinct: params.distinct, ..call });
                return Ok(
                    super::expr::case(vec![y_varies], vec![fit, Expr::literal(1.0)])?.only_if(x_varies)
                );
            }
            ("mode", [_]) | ("percentile_disc", [_, _]) if !params.distinct && keys.len() == 1 => {
                return self.pick_from_sorted(keys.remove(0), args.get(1), filter, calls);
            }
            ("mode" | "percentile_disc", _) => {
                let share = if udf.name() == "mode" { "" } else { "0.5" };
                return Err(Error::new(format!(
                    "write {}({share}) WITHIN GROUP (ORDER BY value)",
                    udf.name()
                )));
            }
            _ => {}
        }
        // The binder may have been given a stand-in.
        let udf = STATE.aggregate_functions().get(udf.name()).unwrap_or(udf);
        let mut call = left_to_datafusion(udf, args, keys, filter)?;
        if let Function::Aggregate { nulls, .. } = &mut call.function {
            (*nulls, call.distinct) = (params.null_treatment, params.distinct);
        }
        let value = self.call(calls, call);
        Ok(if udf.name() == "regr_count" { value.cast(&DataType::Int64) } else { value })
    }

    /// `array_agg`.
    fn list(
        &mut self,
        value: Expr,
        distinct: bool,
        keys: Vec<SortKey>,
        filter: Expr,
        calls: &mut Calls,
    ) -> Result<Expr> {
        let direction = match &keys[..] {
            _ if !distinct || keys.is_empty() => None,
            [key] if key.expr == value => Some([
                if key.descending { "DESC" } else { "ASC" },
                if key.nulls_first { "NULLS FIRST" } else { "NULLS LAST" },
            ]),
            _ => return Err(Error::new("an aggregate with DISTINCT can be ordered only by its argument")),
        };
        let call = left_to_datafusion(
            &array_agg_udaf(),
            vec![value],
            if distinct { Vec::new() } else { keys },
            filter,
        )?;
        let list = self.call(calls, Call { distinct, ..call });
        match direction {
            Some(words) => self
                .function(&array_sort_udf(), [[list].into(), words.map(operators::text).to_vec()].concat()),
            None => Ok(list),
        }
    }

    /// The percentile at `share` of the values of `key`, or else the most frequent one.
    fn pick_from_sorted(
        &mut self,
        key: SortKey,
        share: Option<&Expr>,
        filter: Expr,
        calls: &mut Calls,
    ) -> Result<Expr> {
        let value = key.expr.clone();
        let filter = Expr::all(vec![filter, value.clone().null_test().negated()]);
        let sorted = self.list(value.clone(), false, vec![key], filter, calls)?;
        match share {
            None => Ok(Builtin::Mode.call(vec![sorted], value.ty)),
            Some(share) if share.is_constant() => Ok(Builtin::PercentileDisc
                .call(vec![sorted, share.clone().converted(&DataType::Float64)?], value.ty)),
            Some(_) => Err(Error::unsupported("a percentile that is not constant")),
        }
    }

    /// Intervals are summed part by part.
    fn interval_call(
        &mut self,
        name: &str,
        arg: Expr,
        distinct: bool,
        calls: &mut Calls,
    ) -> Result<Option<Expr>> {
        let mut call = |function, arg: Expr| {
            let ty = if function == Function::Count { DataType::Int64 } else { arg.ty.clone() };
            self.call(calls, Call::new(function, vec![arg], ty))
        };
        Ok(Some(match name {
            "min" | "max" if arg.ty == INTERVAL => {
                let function = if name == "min" { Function::Min } else { Function::Max };
                interval::extreme(vec![arg], |mut codes| Ok(call(function, codes.remove(0))))?
            }
            "sum" | "avg" if distinct => {
                return Err(Error::unsupported(format!("{name} of distinct intervals")));
            }
            "sum" | "avg" => {
                let count = call(Function::Count, interval::span(&arg).0);
                let total = |part: Number| Number(call(Function::Sum, interval::present(part.0, &arg)));
                let sum = Parts::of(&arg).map(total).interval();
                if name == "sum" { sum } else { interval::scaled(&sum, Binary::Divide, count) }
            }
            _ => return Ok(None),
        }))
    }

    fn basic_call(
        &mut self,
        name: &str,
        arg: Expr,
        distinct: bool,
        calls: &mut Calls,
    ) -> Result<Option<Expr>> {
        if is_interval(&arg.ty)
            && let Some(value) = self.interval_call(name, arg.clone(), distinct, calls)?
        {
            return Ok(Some(value));
        }
        let mut call = |function, arg: &Expr, ty: &DataType| {
            let every_row = function == Function::Count
                && !distinct
                && arg.as_literal().is_some_and(|value| !value.is_null());
            let distinct = distinct && matches!(function, Function::Count | Function::Sum);
            self.call(
                calls,
                Call {
                    function,
                    args: if every_row { Vec::new() } else { vec![arg.clone()] },
                    distinct,
                    ty: ty.clone(),
                },
            )
        };
        let arg = if arg.ty.is_null() && !matches!(name, "bool_and" | "bool_or") {
            arg.cast(&DataType::Int64)
        } else {
            arg
        };
        let double = |expr: Expr| expr.cast(&DataType::Float64);
        Ok(Some(match (name, sum_type(&arg.ty)) {
            ("count", _) => call(Function::Count, &arg, &DataType::Int64),
            ("min" | "max", _) => {
                let (function, key) =
                    (if name == "min" { Function::Min } else { Function::Max }, arg.clone().ordinal());
                call(function, &key, &key.ty).of_ordinal(&arg.ty)
            }
            ("bool_and", _) => call(Function::Min, &arg.boolean(name)?, &DataType::Boolean),
            ("bool_or", _) => call(Function::Max, &arg.boolean(name)?, &DataType::Boolean),
            ("sum", Some(ty)) => call(Function::Sum, &arg, &ty),
            ("avg", Some(ty)) => {
                let ty = if arg.ty.is_integer() && !has_exact_variance(&arg.ty) {
                    DataType::Decimal128(WIDEST, 0)
                } else {
                    ty
                };
                let (sum, count) =
                    (call(Function::Sum, &arg, &ty), call(Function::Count, &arg, &DataType::Int64));
                // With no rows the sum is NULL, so there is no division by zero.
                if is_exact(&ty) {
                    Expr::new(Op::Average, vec![sum, count], DataType::Float64)
                } else {
                    sum.binary(Binary::Divide, count)?
                }
            }
            ("sum" | "avg", None) if !arg.ty.is_numeric() => return Err(no_function(name, &[arg])),
            ("var" | "var_pop" | "stddev" | "stddev_pop", _) if has_exact_variance(&arg.ty) && !distinct => {
                let (wide, unit) = (DataType::Decimal128(WIDEST, 0), 10f64.powi(2 * scale(&arg.ty)));
                let x = Expr::new(Op::Unscaled, vec![arg.clone()], DataType::Decimal128(10, 0));
                let times = |a: &Expr, b: &Expr| a.clone().binary(Binary::Multiply, b.clone());
                let count = call(Function::Count, &arg, &DataType::Int64);
                let sum = Expr::new(
                    Op::Unscaled,
                    vec![call(Function::Sum, &arg, &sum_type(&arg.ty).unwrap_or(wide.clone()))],
                    wide.clone(),
                );
                let spread = times(&count, &call(Function::Sum, &times(&x, &x)?, &wide))?
                    .binary(Binary::Minus, times(&sum, &sum)?)?;
                let freedom =
                    count.clone().binary(Binary::Minus, Expr::literal(i64::from(!name.ends_with("_pop"))))?;
                let divisor = times(&times(&double(count), &double(freedom.clone()))?, &Expr::literal(unit))?;
                let variance = double(spread)
                    .binary(Binary::Divide, divisor)?
                    .only_if(freedom.compare(Comparison::Greater, Expr::literal(0i64)));
                if name.starts_with("var") {
                    variance
                } else {
                    Expr::new(Op::Sqrt, vec![variance], DataType::Float64)
                }
            }
            _ => return Ok(None),
        }))
    }
}
