//! DataFusion's messages about mistakes in a statement, said again in SQL's terms.

use arrow::datatypes::DataType;
use datafusion::common::Column;

use crate::{
    sql_type_name, sqlstate,
    vocabulary::{did_you_mean, near},
};

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

/// `text`, with each Arrow type in it under its SQL name.
fn with_sql_types(mut text: &str) -> String {
    let mut respelt = String::new();
    while let Some(start) = text.find(|first: char| first.is_ascii_uppercase()) {
        respelt += &text[..start];
        text = &text[start..];
        let word = text.find(|next: char| !next.is_ascii_alphanumeric()).unwrap_or(text.len());
        let ends = [word].into_iter().chain(text.match_indices(')').map(|(at, _)| at + 1));
        let mut types = ends.filter_map(|end| Some((end, text[..end].parse::<DataType>().ok()?)));
        let (end, name) =
            types.next().map_or((word, text[..word].into()), |(end, ty)| (end, sql_type_name(&ty)));
        respelt += &name;
        text = &text[end..];
    }
    respelt + text
}

pub(crate) fn no_function<'a>(name: &str, types: impl IntoIterator<Item = &'a DataType>) -> String {
    let types: Vec<String> = types.into_iter().map(sql_type_name).collect();
    no_overload(&format!("{name}({})", types.join(", ")))
}

fn no_overload(call: &str) -> String {
    format!("there is no function {call}; check its arguments, or add a cast")
}

pub(crate) fn no_operator(operation: &str) -> String {
    format!("there is no operator {operation}; add a cast")
}

pub(crate) fn no_column(wanted: &Column, known: &[Column]) -> String {
    let name = &wanted.name;
    let Some(table) = &wanted.relation else {
        return format!(
            "column '{name}' not found{}",
            did_you_mean(name, known.iter().map(|column| &*column.name))
        );
    };
    let own = known.iter().filter(|column| column.relation.as_ref() == Some(table));
    let advice = match (
        near(name, own.map(|column| &*column.name)).first(),
        known.iter().find(|column| column.name == *name),
    ) {
        (_, Some(elsewhere)) => format!("; did you mean {elsewhere}?"),
        (Some(meant), _) => format!("; did you mean {table}.{meant}?"),
        _ => String::new(),
    };
    format!("column '{name}' not found in '{table}'{advice}")
}

pub(crate) fn reworded(message: &str) -> String {
    if let Some(call) = between(message, "name and argument types '", "'. ") {
        return no_overload(&with_sql_types(call));
    }
    if let Some(column) = between(message, "While expanding wildcard, column \"", "\" must appear") {
        return format!("column {column} must appear in GROUP BY, or be used in an aggregate function");
    }
    if let Some(operation) = between(message, "Cannot coerce arithmetic expression ", " to valid types") {
        return no_operator(&with_sql_types(operation));
    }
    let is_about_operands =
        ["Cannot infer common", "Cannot get result type"].iter().any(|start| message.starts_with(start));
    if let Some(operation) =
        between(&format!("{message}: "), " operation ", ": ").filter(|_| is_about_operands)
    {
        return no_operator(&with_sql_types(operation));
    }
    if let Some(types) = message.strip_prefix("Inconsistent data type across values list") {
        let types =
            between(&format!("{types}."), "Was ", ".").unwrap_or_default().replace("but found", "and");
        return format!("types {} do not go together in a column of VALUES", with_sql_types(&types));
    }
    if let Some(ty) =
        message.split_once("non-boolean predicate").and_then(|(_, rest)| rest.rsplit_once("returning "))
    {
        return format!("the argument of WHERE or HAVING must be BOOLEAN, not {}", with_sql_types(ty.1));
    }
    if let Some((_, ty)) = message.split_once("'NOT' requires a boolean expression, got ") {
        return format!("the argument of NOT must be BOOLEAN, not {}", with_sql_types(ty));
    }
    if let Some((columns, names)) =
        between(message, "Source table contains ", " ").zip(between(message, "but only ", " names"))
    {
        return format!("the table or subquery has {columns} columns, where {names} are named or compared");
    }
    // What follows the node's name is a dump of the syntax tree.
    if let Some(node) = message.strip_prefix("Unsupported ast node") {
        let name = node.trim_start_matches(" in sqltorel:").trim_start().split([' ', '(']).next();
        return format!("the syntax called {}", name.unwrap_or_default());
    }
    if let Some(join) = message.strip_prefix("Unsupported JOIN operator ") {
        return match join.split([' ', '(']).next().unwrap_or_default().to_uppercase() {
            kind if kind == "SEMI" || kind == "ANTI" => format!("{kind} JOIN, rather than LEFT {kind} JOIN"),
            kind => format!("the join called {kind}"),
        };
    }
    match message.split_once(['(', '{']).filter(|_| message.contains("span: Span(")) {
        Some((before, _)) => before.trim_end().into(),
        None => message.into(),
    }
}

/// The binder's errors have no kinds, so these go by their [`reworded`] messages.
pub(crate) fn sqlstate_of(message: &str) -> &'static str {
    const CODES: [(&str, &str); 12] = [
        ("there is no function ", sqlstate::UNDEFINED_FUNCTION),
        ("there is no table function ", sqlstate::UNDEFINED_FUNCTION),
        ("there is no operator ", sqlstate::UNDEFINED_FUNCTION),
        ("GROUP BY", sqlstate::GROUPING_ERROR),
        ("Aggregate function", sqlstate::GROUPING_ERROR),
        ("must be BOOLEAN", sqlstate::TYPE_MISMATCH),
        ("do not go together", sqlstate::TYPE_MISMATCH),
        ("mbiguous", sqlstate::AMBIGUOUS_COLUMN),
        ("Invalid qualifier", sqlstate::UNDEFINED_TABLE),
        ("Order by column out of bounds", sqlstate::INVALID_COLUMN_REFERENCE),
        ("different number of columns", sqlstate::SYNTAX_ERROR),
        ("not supported", sqlstate::UNSUPPORTED),
    ];
    CODES.iter().find(|known| message.contains(known.0)).map_or(sqlstate::INVALID_STATEMENT, |known| known.1)
}
