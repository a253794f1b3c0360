//! Functions that people bring from DuckDB, spelt as those that the binder knows.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    Ident, Value, ValueWithSpan,
};

use super::{
    build::{self, take},
    normalised,
};
use crate::{Error, Result};

/// Each with the function that takes over its arguments and clauses.
const RENAMED: [(&str, &str); 10] = [
    ("approx_count_distinct", "count"),
    ("count_if", "sum"),
    ("datediff", "date_diff"),
    ("first", "first_value"),
    ("last", "last_value"),
    ("lcase", "lower"),
    ("len", "length"),
    ("list", "array_agg"),
    ("strftime", "to_char"),
    ("ucase", "upper"),
];

/// Each with its field of `date_part`.
const FIELDS: [(&str, &str); 7] = [
    ("dayofweek", "dow"),
    ("dayofyear", "doy"),
    ("epoch", "epoch"),
    ("hour", "hour"),
    ("minute", "minute"),
    ("quarter", "quarter"),
    ("week", "week"),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    RENAMED.iter().chain(&FIELDS).map(|names| names.0).chain(["if"])
}

pub(super) fn respell(expr: &mut Expr) -> Result<()> {
    let Expr::Function(call) = expr else { return Ok(()) };
    let (FunctionArguments::List(list), [part]) = (&mut call.args, &call.name.0[..]) else { return Ok(()) };
    let is_wanted = |ident: &&Ident| names().any(|name| name.eq_ignore_ascii_case(&ident.value));
    let Some(ident) = part.as_ident().filter(is_wanted) else { return Ok(()) };
    let (name, span) = (normalised(ident), ident.span);
    let other =
        |table: &[(&str, &'static str)]| table.iter().find(|names| names.0 == name).map(|names| names.1);
    let misused = |what| Err(Error::new(format!("{name} takes {what}")));
    let is_plain = call.over.is_none()
        && call.filter.is_none()
        && call.within_group.is_empty()
        && list.duplicate_treatment.is_none()
        && list.clauses.is_empty();
    let args = list.args.iter_mut().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Some(arg),
        _ => None,
    });
    let Some(mut args) = args.collect::<Option<Vec<_>>>() else {
        return misused("only values, without names");
    };
    match (name.as_str(), &mut args[..], other(&FIELDS)) {
        (_, [time], Some(field)) if is_plain => {
            *expr = build::call("date_part", vec![build::text(field), take(time)]);
            return Ok(());
        }
        (_, _, Some(_)) => return misused("one date or time"),
        ("if", [condition, result, otherwise], _) if is_plain => {
            *expr = build::case(take(condition), take(result), Some(take(otherwise)));
            return Ok(());
        }
        ("if", ..) => return misused("a condition and two values"),
        ("count_if", [condition], _) => {
            // The AND refuses a number, which the cast would pass on.
            let truth =
                build::binary(Expr::value(Value::Boolean(true)), BinaryOperator::And, take(condition));
            **condition = build::cast(Expr::Nested(Box::new(truth)), DataType::Integer(None));
        }
        ("count_if", ..) => return misused("one condition"),
        ("strftime", [_, Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(format), .. })], _) => {
            *format = template(format)?
        }
        ("strftime", ..) => return misused("a date or a timestamp, and then a format in quotes"),
        ("approx_count_distinct", ..) => list.duplicate_treatment = Some(DuplicateTreatment::Distinct),
        _ => {}
    }
    if let Some(usual) = other(&RENAMED) {
        call.name = Ident::with_span(span, usual).into();
    }
    Ok(())
}

/// A format of `strftime` as a template of `to_char`.
fn template(format: &str) -> Result<String> {
    const CODES: [(&str, &str); 19] = [
        ("%Y", "YYYY"),
        ("%y", "YY"),
        ("%m", "MM"),
        ("%-m", "FMMM"),
        ("%b", "Mon"),
        ("%B", "FMMonth"),
        ("%d", "DD"),
        ("%-d", "FMDD"),
        ("%a", "Dy"),
        ("%A", "FMDay"),
        ("%j", "DDD"),
        ("%G", "IYYY"),
        ("%V", "IW"),
        ("%H", "HH24"),
        ("%I", "HH12"),
        ("%p", "AM"),
        ("%M", "MI"),
        ("%S", "SS"),
        ("%f", "US"),
    ];
    let (mut template, mut rest) = (String::new(), format);
    while let Some(first) = rest.chars().next() {
        // Quotes also keep two fields from reading as a third.
        let (read, written) = match CODES.iter().find(|code| rest.starts_with(code.0)) {
            Some((code, field)) => (code.len(), format!("{field}\"\"")),
            None if rest.starts_with("%%") => (2, "\"%\"".to_owned()),
            None if matches!(first, '%' | '"' | '\\') => {
                let known = CODES.map(|code| code.0).join(" ");
                return Err(Error::new(format!("strftime cannot write '{rest:.2}'; it has {known}")));
            }
            None => (first.len_utf8(), format!("\"{first}\"")),
        };
        template += &written;
        rest = &rest[read..];
    }
    Ok(template)
}
