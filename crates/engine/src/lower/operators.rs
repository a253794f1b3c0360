//! Lowering comparisons, patterns, and the operators whose meaning depends on their operands' types.

use arrow::datatypes::DataType;
use datafusion::{common::ScalarValue, logical_expr::Operator};

use super::{
    interval::{self, Parts},
    time::{self, is_instant},
};
use crate::{
    Error, Result,
    cpu::Builtin,
    plan::{Comparison, Expr, Op, unify},
    sql_type_name, sqlstate,
    temporal::{DURATION, INTERVAL, TIMESTAMP, is_interval},
};

pub(super) fn text(value: &str) -> Expr {
    Expr::literal(ScalarValue::Utf8View(Some(value.into())))
}

/// A quoted literal or a NULL, which takes the type that its place calls for.
pub(super) fn is_untyped(expr: &Expr) -> bool {
    expr.ty.is_null() || expr.ty.is_string() && expr.as_literal().is_some()
}

pub(super) fn typed_as(ty: &DataType, expr: Expr) -> Expr {
    if is_untyped(&expr) { expr.finer_than(ty).unwrap_or_else(|| expr.cast(ty)) } else { expr }
}

/// The date of a timestamp that is known to be at midnight.
fn as_date(time: &Expr) -> Option<Expr> {
    match (&time.op, &time.ty) {
        (_, DataType::Date32) => Some(time.clone()),
        (Op::Cast, &TIMESTAMP) if time.args[0].ty == DataType::Date32 => Some(time.args[0].clone()),
        (Op::Literal(_), &TIMESTAMP) => {
            Some(time.clone().cast(&DataType::Date32)).filter(|date| date.clone().cast(&TIMESTAMP) == *time)
        }
        _ => None,
    }
}

pub(super) fn compare(a: Expr, comparison: Comparison, b: Expr) -> Result<Expr> {
    // A date plus some days is a timestamp, but as a date it can be tested on a column's own codes.
    if let Some((a, b)) = as_date(&a).zip(as_date(&b)) {
        return Ok(a.compare(comparison, b));
    }
    let sides = [a, b];
    if sides.iter().any(|side| is_interval(&side.ty))
        && sides.iter().all(|side| is_interval(&side.ty) || is_untyped(side))
    {
        let [a, b] = sides.map(|side| interval::span(&typed_as(&INTERVAL, side)).0);
        return Ok(a.compare(comparison, b));
    }
    Ok(Expr::predicate(Op::Compare(comparison), unify(sides.into())?))
}

pub(super) fn comparison(op: Operator) -> Option<Comparison> {
    Some(match op {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        Operator::IsNotDistinctFrom => Comparison::NotDistinct,
        _ => return None,
    })
}

pub(super) fn negative(arg: Expr) -> Result<Expr> {
    match &arg.ty {
        DataType::Null => Ok(arg),
        ty if ty.is_unsigned_integer() => Expr::literal(0i64).binary(Operator::Minus, arg),
        ty if ty.is_numeric() => Ok(Expr::new(Op::Negate, vec![arg.clone()], arg.ty)),
        ty if is_interval(ty) => Ok(Parts::of(&arg).negated().interval()),
        ty => Err(Error::coded(
            sqlstate::UNDEFINED_FUNCTION,
            format!("{} cannot be negated", sql_type_name(ty)),
        )),
    }
}

pub(super) fn binary(left: Expr, op: Operator, right: Expr) -> Result<Expr> {
    use Operator::*;
    match (op, comparison(op)) {
        (_, Some(comparison)) => compare(left, comparison, right),
        (IsDistinctFrom, _) => Ok(compare(left, Comparison::NotDistinct, right)?.negated()),
        (And, _) => Ok(Expr::all(vec![left.boolean("AND")?, right.boolean("AND")?])),
        (Or, _) => Ok(Expr::predicate(Op::Or, vec![left.boolean("OR")?, right.boolean("OR")?])),
        (StringConcat, _) => concatenate(left, right),
        (LikeMatch | ILikeMatch, _) => like(left, right, None, op == ILikeMatch),
        (NotLikeMatch | NotILikeMatch, _) => Ok(like(left, right, None, op == NotILikeMatch)?.negated()),
        (Plus | Minus | Multiply | Divide | Modulo, _) => {
            let (left_type, right_type) = (partner(&right.ty, op), partner(&left.ty, op));
            arithmetic(typed_as(&left_type, left), op, typed_as(&right_type, right))
        }
        (RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch, _) => {
            left.binary(op, spanning_lines(right)?)
        }
        _ => left.binary(op, right),
    }
}

/// A regular expression in which a dot also matches a line break.
pub(super) fn spanning_lines(regex: Expr) -> Result<Expr> {
    if regex.ty.is_string() { concatenate(text("(?s)"), regex) } else { Ok(regex) }
}

/// The type of an untyped operand beside one of `ty`.
fn partner(ty: &DataType, op: Operator) -> DataType {
    match op {
        Operator::Plus if ty.is_temporal() => INTERVAL,
        Operator::Minus if is_interval(ty) => INTERVAL,
        Operator::Multiply | Operator::Divide if is_interval(ty) => DataType::Float64,
        _ => ty.clone(),
    }
}

fn arithmetic(left: Expr, op: Operator, right: Expr) -> Result<Expr> {
    use Operator::*;
    let is_time = |ty: &DataType| matches!(ty, DataType::Time64(_));
    let (a, b) = (&left.ty, &right.ty);
    let addend = || if op == Minus { Parts::of(&right).negated() } else { Parts::of(&right) };
    Ok(match op {
        Plus | Minus if is_interval(a) && is_interval(b) => Parts::of(&left).plus(addend()).interval(),
        Plus | Minus if a.is_temporal() && is_interval(b) => time::shifted(&left, addend()),
        Plus if is_interval(a) && b.is_temporal() => time::shifted(&right, Parts::of(&left)),
        Plus if *a == DataType::Date32 && is_time(b) || is_time(a) && *b == DataType::Date32 => {
            time::micros(&left).plus(time::micros(&right)).typed(&TIMESTAMP)
        }
        Minus if *a == DataType::Date32 && a == b => left.binary(op, right)?,
        Minus if is_instant(a) && is_instant(b) || is_time(a) && is_time(b) => {
            time::micros(&left).minus(time::micros(&right)).typed(&DURATION)
        }
        Multiply | Divide if is_interval(a) && b.is_numeric() => interval::scaled(&left, op, right),
        Multiply if a.is_numeric() && is_interval(b) => interval::scaled(&right, op, left),
        _ => left.binary(op, right)?,
    })
}

/// Beside text, any value becomes text.
fn concatenate(left: Expr, right: Expr) -> Result<Expr> {
    let is_text = |expr: &Expr| expr.ty.is_string() || expr.ty.is_null();
    let is_bytes = |expr: &Expr| expr.ty == DataType::BinaryView;
    let ty = match [&left, &right] {
        sides
            if sides.into_iter().any(is_bytes)
                && sides.into_iter().all(|side| is_bytes(side) || is_untyped(side)) =>
        {
            DataType::BinaryView
        }
        sides if sides.into_iter().any(is_text) => DataType::Utf8View,
        _ => return Err(Error::no_operator(&left.ty, "||", &right.ty)),
    };
    left.cast(&ty).binary(Operator::StringConcat, right.cast(&ty))
}

/// The operands of a match, with the pattern passed through `respell`.
fn matched(value: Expr, pattern: Expr, escape: Option<char>, respell: Builtin) -> Result<[Expr; 2]> {
    let checked = |arg: Expr| match &arg.ty {
        ty if ty.is_string() || ty.is_null() => Ok(arg.cast(&DataType::Utf8View)),
        ty => Err(Error::coded(
            sqlstate::UNDEFINED_FUNCTION,
            format!("a pattern matches text, not {}; add a cast", sql_type_name(ty)),
        )),
    };
    let (value, pattern) = (checked(value)?, checked(pattern)?);
    if respell == Builtin::LikePattern && escape.is_none() {
        return Ok([value, pattern]);
    }
    Ok([value, respell.call(vec![pattern, text(&escape.unwrap_or('\\').to_string())], DataType::Utf8View)])
}

pub(super) fn like(value: Expr, pattern: Expr, escape: Option<char>, ignore_case: bool) -> Result<Expr> {
    Ok(Expr::predicate(
        Op::Like { ignore_case },
        matched(value, pattern, escape, Builtin::LikePattern)?.into(),
    ))
}

pub(super) fn similar(value: Expr, pattern: Expr, escape: Option<char>) -> Result<Expr> {
    let [value, regex] = matched(value, pattern, escape, Builtin::SimilarPattern)?;
    value.binary(Operator::RegexMatch, regex)
}
