//! Our expressions as DataFusion's, and evaluating them outside a plan.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{DataType, Field},
};
use datafusion::{
    common::{Column, DFSchema, ScalarValue},
    logical_expr::{
        self as df, Operator, binary_expr,
        expr::{Case, Like},
        lit,
        physical_planning_context::PhysicalPlanningContext,
    },
    physical_expr::{PhysicalExpr, create_physical_expr},
};

use super::{Builtin, float_keys::has_floats, kernels::Kernel};
use crate::{
    Error, Result,
    plan::{Comparison, Expr, Id, Op},
    temporal::INTERVAL,
};

pub(super) fn column(id: Id) -> df::Expr {
    df::Expr::Column(Column::new_unqualified(super::name(id)))
}

/// The expression in a form that compares, sorts and hashes as SQL's values do.
pub(super) fn key(expr: &Expr) -> df::Expr {
    match expr.as_literal() {
        _ if expr.ty == INTERVAL => translate(&Builtin::Justify.call(vec![expr.clone()], INTERVAL)),
        _ if !has_floats(&expr.ty) => translate(expr),
        Some(value) => value
            .to_array()
            .and_then(|array| ScalarValue::try_from_array(&Kernel::FloatKey.apply(&[array], &expr.ty)?, 0))
            .map_or_else(|_| translate(expr), lit),
        None => Kernel::FloatKey.call(vec![translate(expr)], &expr.ty),
    }
}

/// As [`key`], where the value is not wanted back.
pub(super) fn sort_key(expr: &Expr) -> df::Expr {
    if expr.ty.is_nested() { translate(&expr.clone().ordinal()) } else { key(expr) }
}

fn case(arms: Vec<(df::Expr, df::Expr)>, otherwise: df::Expr) -> df::Expr {
    df::Expr::Case(Case::new(
        None,
        arms.into_iter().map(|(when, then)| (Box::new(when), Box::new(then))).collect(),
        Some(Box::new(otherwise)),
    ))
}

/// A balanced tree, so that a long list does not recurse deeply.
fn balanced(op: Operator, terms: &[&Expr]) -> df::Expr {
    match terms {
        [] => lit(op == Operator::And),
        [only] => translate(only),
        _ => {
            binary_expr(balanced(op, &terms[..terms.len() / 2]), op, balanced(op, &terms[terms.len() / 2..]))
        }
    }
}

/// An AND or OR in which a term that can fail runs only on the rows that those before it leave open.
/// If `as_filter`, NULL settles a row as false does.
fn connective<'a>(op: Operator, terms: impl IntoIterator<Item = &'a Expr>, as_filter: bool) -> df::Expr {
    let (fallible, safe): (Vec<&Expr>, Vec<&Expr>) = terms.into_iter().partition(|term| term.may_fail());
    let (first, guarded) =
        if safe.is_empty() { fallible.split_at(fallible.len().min(1)) } else { (&safe[..], &fallible[..]) };
    if guarded.is_empty() {
        return balanced(op, first);
    }
    let decisive = op == Operator::Or;
    let terms: Vec<df::Expr> =
        [balanced(op, first)].into_iter().chain(guarded.iter().map(|term| translate(term))).collect();
    let settles = |term: &df::Expr| match (decisive, as_filter) {
        (true, _) => term.clone(),
        (false, true) => term.clone().is_not_true(),
        (false, false) => term.clone().is_false(),
    };
    let unsettled = if as_filter { None } else { terms.iter().cloned().reduce(|a, b| binary_expr(a, op, b)) };
    case(
        terms.iter().map(|term| (settles(term), lit(decisive))).collect(),
        unsettled.unwrap_or(lit(!decisive)),
    )
}

pub(super) fn filter<'a>(predicates: impl IntoIterator<Item = &'a Expr>) -> df::Expr {
    connective(Operator::And, predicates, true)
}

fn kernel(op: &Op) -> Option<Kernel> {
    Some(match *op {
        Op::Arithmetic(op) => Kernel::Arithmetic(op),
        Op::Negate => Kernel::Negate,
        Op::Abs => Kernel::Abs,
        Op::Sqrt => Kernel::Sqrt,
        Op::Average => Kernel::Average,
        Op::Unscaled => Kernel::Unscaled,
        Op::Floored(divisor) => Kernel::Floored(divisor),
        Op::MonthOfDay => Kernel::MonthOfDay,
        Op::DayOfMonth => Kernel::DayOfMonth,
        Op::Cast => Kernel::Cast { or_null: false },
        Op::TryCast => Kernel::Cast { or_null: true },
        Op::FailIf(ref message) => Kernel::FailIf(message.clone()),
        _ => return None,
    })
}

/// `a + b - c` as one call, since DataFusion takes cubic time in the depth of an expression.
fn chain(expr: &Expr) -> df::Expr {
    let (mut first, mut steps) = (expr, Vec::new());
    while let Op::Arithmetic(op) = first.op {
        steps.push((op, translate(&first.args[1])));
        first = &first.args[0];
    }
    let (ops, operands): (_, Vec<_>) = steps.into_iter().rev().unzip();
    Kernel::Chain(ops).call([translate(first)].into_iter().chain(operands).collect(), &expr.ty)
}

pub(super) fn translate(expr: &Expr) -> df::Expr {
    if let (Op::Arithmetic(_), Some(Op::Arithmetic(_))) = (&expr.op, expr.args.first().map(|arg| &arg.op)) {
        return chain(expr);
    }
    let args = || expr.args.iter().map(translate).collect::<Vec<_>>();
    let arg = |index: usize| translate(&expr.args[index]);
    if let Some(kernel) = kernel(&expr.op) {
        return kernel.call(args(), &expr.ty);
    }
    match &expr.op {
        Op::Column(id) => column(*id),
        Op::Literal(value) => lit(value.clone()),
        Op::And => connective(Operator::And, &expr.args, false),
        Op::Or => connective(Operator::Or, &expr.args, false),
        Op::Not => !arg(0),
        Op::IsNull => arg(0).is_null(),
        Op::Compare(comparison) => {
            let op = match comparison {
                Comparison::Equal => Operator::Eq,
                Comparison::NotEqual => Operator::NotEq,
                Comparison::Less => Operator::Lt,
                Comparison::LessOrEqual => Operator::LtEq,
                Comparison::Greater => Operator::Gt,
                Comparison::GreaterOrEqual => Operator::GtEq,
                Comparison::NotDistinct => Operator::IsNotDistinctFrom,
            };
            binary_expr(sort_key(&expr.args[0]), op, sort_key(&expr.args[1]))
        }
        Op::In => key(&expr.args[0]).in_list(expr.args[1..].iter().map(key).collect(), false),
        Op::Case => case(
            expr.args.chunks_exact(2).map(|arm| (translate(&arm[0]), translate(&arm[1]))).collect(),
            arg(expr.args.len() - 1),
        ),
        Op::Coalesce => {
            let last = expr.args.len() - 1;
            case((0..last).map(|index| (arg(index).is_not_null(), arg(index))).collect(), arg(last))
        }
        &Op::Like { ignore_case } => {
            df::Expr::Like(Like::new(false, Box::new(arg(0)), Box::new(arg(1)), None, ignore_case))
        }
        Op::Binary(op) => binary_expr(arg(0), *op, arg(1)),
        Op::Function(udf) => udf.call(args()),
        // A subquery is replaced before its operator runs. Were one left, the planner would refuse this.
        other => df::Expr::Placeholder(df::expr::Placeholder::new_with_field(
            format!("{other:?}"),
            Some(Arc::new(Field::new("", expr.ty.clone(), true))),
        )),
    }
}

/// An expression, compiled for batches of one schema.
pub(crate) struct Evaluator(Arc<dyn PhysicalExpr>);

impl Evaluator {
    pub fn new(expr: &Expr, batch: &RecordBatch) -> Result<Self> {
        let schema = DFSchema::try_from(batch.schema())?;
        Ok(Self(create_physical_expr(
            &translate(expr),
            &schema,
            super::STATE.execution_props(),
            &PhysicalPlanningContext::default(),
        )?))
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        Ok(self.0.evaluate(batch)?.into_array(batch.num_rows())?)
    }
}

/// The value of an operation on literals.
pub(crate) fn evaluate_constant(expr: &Expr) -> Result<ScalarValue> {
    let array = match kernel(&expr.op) {
        Some(kernel) => {
            let args = expr.args.iter().filter_map(Expr::as_literal).map(ScalarValue::to_array);
            kernel.apply(&args.collect::<Result<Vec<_>, _>>()?, &expr.ty)?
        }
        None => {
            let row = super::batch(&[], Vec::new(), 1);
            Evaluator::new(expr, &row)?.evaluate(&row)?
        }
    };
    if *array.data_type() != expr.ty && *array.data_type() != DataType::Null {
        return Err(Error::internal(&format!("a constant is {} rather than {}", array.data_type(), expr.ty)));
    }
    Ok(ScalarValue::try_from_array(&arrow::compute::cast(&array, &expr.ty)?, 0)?)
}

/// A value of an exact type as an integer: its digits, days or ticks.
pub(crate) fn exact_value(value: &ScalarValue) -> Option<i128> {
    use ScalarValue::*;
    match *value {
        Boolean(value) => value.map(Into::into),
        Int8(value) => value.map(Into::into),
        Int16(value) => value.map(Into::into),
        Int32(value) | Date32(value) => value.map(Into::into),
        Int64(value)
        | Time64Microsecond(value)
        | Time64Nanosecond(value)
        | TimestampMicrosecond(value, _)
        | TimestampNanosecond(value, _)
        | DurationSecond(value)
        | DurationMillisecond(value)
        | DurationMicrosecond(value)
        | DurationNanosecond(value) => value.map(Into::into),
        UInt8(value) => value.map(Into::into),
        UInt16(value) => value.map(Into::into),
        UInt32(value) => value.map(Into::into),
        UInt64(value) => value.map(Into::into),
        Decimal128(value, ..) => value,
        _ => None,
    }
}
