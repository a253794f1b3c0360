//! Expressions that the binder would misread, spelt so that it does not.

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, DateTimeField, Expr, UnaryOperator, Value, ValueWithSpan,
};

use super::{
    build::{self, take},
    chains, functions, rows,
    types::max_length,
};
use crate::{Error, Result, sqlstate, temporal::Interval};

const RANKS: [&str; 4] = ["row_number", "rank", "dense_rank", "ntile"];

/// Changes an expression before its operands are visited.
pub(super) fn before_operands(expr: &mut Expr) -> Result<()> {
    reassociate(expr);
    chains::flatten(expr)?;
    if let Some(test) = rows::by_fields(expr)? {
        // In parentheses, it is visited again: a field may be a row too.
        *expr = Expr::Nested(Box::new(test));
    }
    match expr {
        Expr::Value(value) if matches!(&value.value, Value::Number(number, _) if outgrows_decimals(number)) =>
        {
            let text = Value::SingleQuotedString(value.to_string()).with_span(value.span);
            *expr = build::cast(Expr::Value(text), ast::DataType::DoublePrecision);
        }
        // As a double it would be rounded twice.
        Expr::Cast { expr: operand, data_type, .. }
            if is_decimal_or_real(data_type)
                && let Some(number) = long_exponential(operand) =>
        {
            **operand = build::text(number);
        }
        Expr::Substring {
            expr: text,
            substring_from: Some(regex),
            substring_for: None,
            shorthand: false,
            ..
        } if matches!(&**regex, Expr::Value(value) if value.clone().into_string().is_some()) => {
            let groups = build::call("regexp_match", vec![take(text), take(regex)]);
            *expr = build::call("array_element", vec![groups, build::number(1)]);
        }
        // The parser reads `0x10` as it does `X'10'`, which is one character longer.
        Expr::Value(ValueWithSpan { value: Value::HexStringLiteral(digits), span })
            if span.end.column == span.start.column + digits.len() as u64 + 2 =>
        {
            let number = u64::from_str_radix(digits, 16)
                .map_err(|_| Error::new(format!("0x{digits} is too large")))?;
            *expr = build::number(number);
        }
        // The binder would negate only the first field.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand }
            if matches!(**operand, Expr::Interval(_)) =>
        {
            **operand = Expr::Nested(Box::new(take(operand)));
        }
        // A sign binds more tightly than a power.
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } => {
            if let Expr::BinaryOp { left, op: BinaryOperator::PGExp, .. } = &mut **operand {
                **left = Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(take(left)) };
                *expr = take(operand);
            }
        }
        // The binder's ANY passes over the NULLs in a list, and its ALL does not.
        Expr::AnyOp { left, compare_op, right, .. }
            if !matches!(**right, Expr::Subquery(_))
                && let Some(compare_op) = opposite(compare_op) =>
        {
            let (left, right) = (Box::new(take(left)), Box::new(take(right)));
            *expr = build::negated_if(true, Expr::AllOp { left, compare_op, right });
        }
        Expr::Exists { subquery, .. } => {
            if let ast::SetExpr::Select(select) = &mut *subquery.body
                && select.projection.is_empty()
            {
                select.projection.push(ast::SelectItem::UnnamedExpr(build::number(1)));
            }
        }
        Expr::Function(ast::Function { name, args: ast::FunctionArguments::Subquery(subquery), .. })
            if name.to_string().eq_ignore_ascii_case("array") =>
        {
            let gathered = |columns| vec![ast::SelectItem::UnnamedExpr(build::call("array_agg", columns))];
            let list = Expr::Subquery(Box::new(build::around(subquery, 1, gathered)?));
            *expr = build::call("coalesce", vec![list, build::call("make_array", Vec::new())]);
        }
        Expr::CompoundFieldAccess { root, access_chain } => {
            super::members::spell_as_strings(root, access_chain)
        }
        Expr::Interval(interval) => *interval = plain_interval(interval)?,
        Expr::AtTimeZone { timestamp, time_zone } => {
            *expr = build::call("timezone", vec![take(time_zone), take(timestamp)])
        }
        _ => {}
    }
    Ok(())
}

fn opposite(comparison: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::*;
    Some(match comparison {
        Eq => NotEq,
        NotEq => Eq,
        Lt => GtEq,
        GtEq => Lt,
        Gt => LtEq,
        LtEq => Gt,
        _ => return None,
    })
}

/// The binder names an expression without its casts, and takes equal names for equal expressions.
fn label_cast(cast: &mut Expr) {
    if let Expr::Cast { data_type, .. } = cast {
        let label = Expr::IsNotNull(Box::new(build::text(data_type)));
        *cast = build::case(label, take(cast), None);
    }
}

pub(super) fn after_operands(expr: &mut Expr) {
    let length = match expr {
        Expr::Cast { data_type, .. } | Expr::TypedString(ast::TypedString { data_type, .. }) => {
            max_length(data_type)
        }
        _ => None,
    };
    match expr {
        Expr::Cast { expr: operand, .. } if !matches!(**operand, Expr::Value(_)) => label_cast(expr),
        // Casts of literals stay bare, except in a plain aggregate: only there must nothing match GROUP BY.
        Expr::Function(call)
            if call.over.is_none()
                && functions::aggregate(&call.name.to_string().to_ascii_lowercase())
                    .is_some_and(|udf| udf.name() != "grouping") =>
        {
            build::own_expressions(&mut call.args, |arg| {
                if matches!(arg, Expr::Cast { expr, .. } if matches!(**expr, Expr::Value(_))) {
                    label_cast(arg);
                }
            });
        }
        // The binder takes ranks to be unsigned, and arithmetic on them to be decimal.
        Expr::Function(call)
            if call.over.is_some()
                && RANKS.contains(&call.name.to_string().to_ascii_lowercase().as_str()) =>
        {
            *expr = build::cast(take(expr), ast::DataType::BigInt(None));
        }
        // The binder hides enclosing queries and CTEs from the elements.
        Expr::Array(list) if !list.elem.iter().all(|element| matches!(element, Expr::Value(_))) => {
            *expr = build::call("make_array", std::mem::take(&mut list.elem));
        }
        // Outside FROM, the binder's is a list.
        Expr::Function(call)
            if call.name.to_string().trim_matches('"').eq_ignore_ascii_case("generate_series") =>
        {
            *expr = build::call("unnest", vec![take(expr)]);
        }
        _ => {}
    }
    if let Some(length) = length {
        *expr = build::call("left", vec![take(expr), build::number(length)]);
    }
}

/// Whether a number's exponent takes it beyond the 38 digits of a decimal.
fn outgrows_decimals(number: &str) -> bool {
    let Some((digits, exponent)) = number.split_once(['e', 'E']) else { return false };
    exponent.parse::<i16>().map_or(true, |exponent| digits.len() + usize::from(exponent.unsigned_abs()) > 38)
}

/// The text of such a number, with its sign, if it is within the range of a double.
fn long_exponential(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Value(ValueWithSpan { value: Value::Number(number, _), .. }) if outgrows_decimals(number) => {
            number.parse().is_ok_and(f64::is_normal).then(|| number.clone())
        }
        Expr::Nested(inner) => long_exponential(inner),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
            long_exponential(expr).filter(|number| !number.starts_with('-')).map(|size| format!("-{size}"))
        }
        _ => None,
    }
}

fn is_decimal_or_real(ty: &ast::DataType) -> bool {
    use ast::DataType::*;
    matches!(ty, Numeric(_) | Decimal(_) | Real | Float4)
}

/// The same literal in the one notation that the binder reads as PostgreSQL does.
fn plain_interval(interval: &ast::Interval) -> Result<ast::Interval> {
    let amount = match &*interval.value {
        Expr::Value(value) => Some(value.clone().into_string().unwrap_or_else(|| value.to_string())),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if matches!(**expr, Expr::Value(_)) => {
            Some(format!("-{expr}"))
        }
        _ => None,
    };
    let has_precision = interval.last_field.is_some()
        || interval.leading_precision.or(interval.fractional_seconds_precision).is_some();
    let text = amount.filter(|_| !has_precision).and_then(|amount| match &interval.leading_field {
        None => Some(amount),
        // A field would cut off a fraction of itself.
        Some(field) if *field == DateTimeField::Second || amount.trim().parse::<i64>().is_ok() => {
            Some(format!("{amount} {field}"))
        }
        Some(_) => None,
    });
    let invalid = || {
        Error::coded(
            sqlstate::INVALID_TIME_TEXT,
            format!("{interval} is not valid; write one like INTERVAL '1 day 02:03:04'"),
        )
    };
    let value = text.and_then(|text| Interval::parse(&text)).ok_or_else(invalid)?;
    Interval::array([Ok(Some(value))].into_iter())?;
    let Interval { months, days, micros } = value;
    let value = Box::new(build::text(format!("{months} months {days} days {micros} microseconds")));
    Ok(ast::Interval { value, leading_field: None, ..interval.clone() })
}

/// The parser takes everything after `IS DISTINCT FROM` as its operand, ANDs and ORs included.
fn reassociate(expr: &mut Expr) {
    let (Expr::IsDistinctFrom(_, operand) | Expr::IsNotDistinctFrom(_, operand)) = expr else { return };
    let Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, .. } = &mut **operand else {
        return;
    };
    let first = take(left);
    let mut connective = std::mem::replace(&mut **operand, first);
    std::mem::swap(expr, &mut connective);
    if let Expr::BinaryOp { left, .. } = expr {
        **left = connective;
    }
}
