//! What PostgreSQL's tools write and the binder lacks, spelt in ways that it has.

use datafusion::sql::sqlparser::{
    ast::{
        self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, SelectItem, SetExpr,
        TableFactor,
    },
    keywords::Keyword,
    tokenizer::{Token, TokenWithSpan},
};

use super::{
    build::{self, take},
    normalised,
    tokens::keyword,
};
use crate::{
    Error, Result,
    cpu::list_elements,
    postgres::{CATALOG, Class, STANDARD},
    sqlstate,
};

/// Each of these orders text by its bytes.
const COLLATIONS: [&str; 4] = ["default", "C", "POSIX", "ucs_basic"];

pub(super) fn is_catalog(token: &Token) -> bool {
    matches!(token, Token::Word(word) if [CATALOG, STANDARD].iter().any(|own| word.value.eq_ignore_ascii_case(own)))
}

/// Takes the schema off the names of functions and types, which the parser knows only without one.
pub(super) fn without_catalog(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::*;
    let (mut kept, mut rest) = (Vec::<TokenWithSpan>::new(), &tokens[..]);
    while let [first, later @ ..] = rest {
        let before = kept.last().map_or(&Token::EOF, |token| &token.token);
        let is_type = *before == Token::DoubleColon || keyword(before) == AS;
        // Such a table is followed by its columns.
        let is_table = [TABLE, VIEW, INTO, EXISTS, COPY].contains(&keyword(before));
        let is_call = later.get(2).is_some_and(|token| token.token == Token::LParen) && !is_table;
        if is_catalog(&first.token)
            && later.first().is_some_and(|next| next.token == Token::Period)
            && (is_type || is_call)
        {
            rest = &later[1..];
        } else {
            kept.push(first.clone());
            rest = later;
        }
    }
    kept
}

/// `ABORT` is `ROLLBACK`, and `VACUUM ANALYZE` is `VACUUM`.
pub(super) fn respell_verb(tokens: &mut Vec<TokenWithSpan>) {
    drop_deferrable(tokens);
    let mut words = tokens.iter_mut();
    match (words.next(), words.next()) {
        (Some(verb), _) if keyword(&verb.token) == Keyword::ABORT => {
            verb.token = Token::make_keyword("ROLLBACK")
        }
        (Some(verb), Some(next))
            if [&*verb, &*next].map(|own| keyword(&own.token)) == [Keyword::VACUUM, Keyword::ANALYZE] =>
        {
            next.token = Token::make_keyword("FULL")
        }
        _ => {}
    }
}

/// The parser lacks this mode, which asks that a transaction that only reads should never conflict. None does.
fn drop_deferrable(tokens: &mut Vec<TokenWithSpan>) {
    use Keyword::*;
    let word = |index: usize| tokens.get(index).map_or(NoKeyword, |own| keyword(&own.token));
    let has_modes = match (word(0), word(1)) {
        (BEGIN, _) | (START | SET, TRANSACTION) => true,
        (SET, SESSION) => word(2) == CHARACTERISTICS,
        _ => false,
    };
    while has_modes && let Some(at) = tokens.iter().position(|own| keyword(&own.token) == DEFERRABLE) {
        tokens.drain(at - usize::from(keyword(&tokens[at - 1].token) == NOT)..=at);
        // Modes need none between them.
        tokens.retain(|own| own.token != Token::Comma);
    }
}

pub(super) fn name_of(call: &ast::Function) -> Option<String> {
    if let [part] = &call.name.0[..] { part.as_ident().map(normalised) } else { None }
}

fn arguments(args: &[FunctionArg]) -> Vec<Expr> {
    let value = |arg: &FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    args.iter().filter_map(value).collect()
}

/// The name of a type such as `regclass`.
fn reference_type(ty: &ast::DataType) -> Option<String> {
    match ty {
        ast::DataType::Regclass => Some("regclass".into()),
        ast::DataType::Custom(name, _) => {
            Some(name.to_string().to_ascii_lowercase()).filter(|name| name.starts_with("reg"))
        }
        _ => None,
    }
}

/// The type of an expression that refers to an object.
fn reference(expr: &Expr) -> Option<String> {
    let name = match expr {
        Expr::Nested(inner) => reference(inner),
        Expr::Cast { data_type, .. } => reference_type(data_type),
        Expr::Function(call) => match &call.name.0[0].as_ident()?.value {
            name if name.eq_ignore_ascii_case("pg_typeof") => Some("regtype".into()),
            name if name.get(..6)?.eq_ignore_ascii_case("to_reg") => Some(name[3..].to_ascii_lowercase()),
            _ => None,
        },
        _ => None,
    };
    name.filter(|name| Class::named(name).is_some())
}

/// A reference is the object's name, unless it is compared or cast to a number. Then these all become OIDs.
fn as_oids<'a>(values: impl IntoIterator<Item = &'a mut Expr>, class: Option<String>) {
    let Some(class) = class else { return };
    for value in values {
        *value = build::call("object oid", vec![build::text(&class), take(value)]);
    }
}

/// What a query's first column is made of.
fn first_values(body: &mut SetExpr) -> Vec<&mut Expr> {
    match body {
        SetExpr::Select(select) => match select.projection.first_mut() {
            Some(SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) => vec![expr],
            _ => Vec::new(),
        },
        SetExpr::Values(values) => values.rows.iter_mut().filter_map(|row| row.content.first_mut()).collect(),
        SetExpr::SetOperation { left, right, .. } => {
            [left, right].into_iter().flat_map(|side| first_values(side)).collect()
        }
        _ => Vec::new(),
    }
}

fn is_number(ty: &ast::DataType) -> bool {
    use ast::DataType::*;
    matches!(ty, Int(_) | Int4(_) | Integer(_) | Int8(_) | BigInt(_))
        || matches!(ty, Custom(name, _) if name.to_string().eq_ignore_ascii_case("oid"))
}

/// The operator within `OPERATOR(pg_catalog.~)`.
fn plain_operator(parts: &[String]) -> Option<BinaryOperator> {
    use BinaryOperator::*;
    let known = [
        Eq,
        NotEq,
        Lt,
        LtEq,
        Gt,
        GtEq,
        Plus,
        Minus,
        Multiply,
        Divide,
        Modulo,
        StringConcat,
        PGRegexMatch,
        PGRegexIMatch,
        PGRegexNotMatch,
        PGRegexNotIMatch,
        PGLikeMatch,
        PGILikeMatch,
        PGNotLikeMatch,
        PGNotILikeMatch,
    ];
    let symbol = parts.last().filter(|_| parts.len() == 1 || parts[0].eq_ignore_ascii_case(CATALOG))?;
    known.into_iter().find(|op| op.to_string() == *symbol)
}

fn quoted_text(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Nested(inner) => quoted_text(inner),
        Expr::Value(value) => value.clone().into_string(),
        _ => None,
    }
}

/// `value = ANY('{a,b}')`, whose items take the type of the value.
fn among(value: Expr, list: &str, negated: bool) -> Result<Expr> {
    let items = list_elements(list, false);
    let items = items
        .ok_or_else(|| Error::coded(sqlstate::INVALID_TEXT, format!("'{list:.80}' is not a valid list")))?;
    let list =
        Vec::from_iter(items.into_iter().map(|item| item.map_or(Expr::value(ast::Value::Null), build::text)));
    Ok(Expr::Nested(Box::new(match list.is_empty() {
        true => Expr::value(ast::Value::Boolean(negated)),
        false => Expr::InList { expr: Box::new(value), list, negated },
    })))
}

/// The first and the last subscript of a list's dimension.
fn bounds(args: Vec<Expr>) -> Vec<Expr> {
    vec![build::call("array_lower", args.clone()), build::call("array_upper", args)]
}

/// A set-returning function in terms of those that there are.
fn expanded(name: &str, args: &[FunctionArg]) -> Option<Expr> {
    match (name, args.len()) {
        ("generate_subscripts", 2) => Some(build::call("generate_series", bounds(arguments(args)))),
        ("_pg_expandarray", 1) => {
            let length =
                build::cast(build::call("cardinality", arguments(args)), ast::DataType::Integer(None));
            let numbers = build::call("generate_series", vec![build::number(1), length]);
            let items = build::call("unnest", arguments(args));
            Some(build::call("named_struct", vec![build::text("x"), items, build::text("n"), numbers]))
        }
        // No table is a partition, so this has no rows.
        ("pg_partition_ancestors", 1) => {
            Some(build::call("generate_series", vec![build::number(1), build::number(0)]))
        }
        _ => None,
    }
}

/// Changes an expression before its operands are visited. What takes its place in parentheses is visited again.
pub(super) fn before_operands(expr: &mut Expr) -> Result<()> {
    use BinaryOperator::*;
    if let Expr::BinaryOp { op, .. } = expr
        && let PGCustomBinaryOperator(parts) = op
        && let Some(plain) = plain_operator(parts)
    {
        *op = plain;
    }
    match expr {
        Expr::Collate { expr: text, collation } => {
            let name =
                collation.0.last().and_then(|part| part.as_ident()).map(normalised).unwrap_or_default();
            if !COLLATIONS.contains(&name.as_str()) {
                return Err(Error::unsupported(format!("COLLATE {collation}, rather than \"C\",")));
            }
            *expr = Expr::Nested(Box::new(take(text)));
        }
        Expr::BinaryOp { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right } => {
            let class = reference(left).or_else(|| reference(right));
            as_oids([&mut **left, &mut **right], class);
        }
        Expr::InList { expr: value, list, .. } => {
            let class = reference(value).or_else(|| reference(list.first()?));
            as_oids(list.iter_mut().chain([&mut **value]), class);
        }
        Expr::InSubquery { expr: value, subquery, .. } => {
            let mut values = first_values(&mut subquery.body);
            values.push(value);
            let class = values.iter().find_map(|value| reference(value));
            as_oids(values, class);
        }
        Expr::Cast { expr: value, data_type, .. } => match reference_type(data_type) {
            Some(class) if Class::named(&class).is_some() => {
                *expr = build::call("object name", vec![build::text(class), take(value)]);
            }
            // The catalog has the names of routines, and no OIDs for them.
            Some(class) if class == "regproc" => {
                let name = build::cast(take(value), ast::DataType::Text);
                *expr = build::call("replace", vec![name, build::text("pg_catalog."), build::text("")]);
            }
            _ if is_number(data_type) => {
                let class = reference(value);
                as_oids([&mut **value], class)
            }
            _ => {}
        },
        Expr::AnyOp { left, compare_op: Eq, right, .. } if let Some(list) = quoted_text(right) => {
            *expr = among(take(left), &list, false)?;
        }
        Expr::AllOp { left, compare_op: NotEq, right } if let Some(list) = quoted_text(right) => {
            *expr = among(take(left), &list, true)?;
        }
        Expr::Function(call @ ast::Function { over: None, .. })
            if let FunctionArguments::List(list) = &call.args
                && let Some(plain) = name_of(call).and_then(|name| expanded(&name, &list.args)) =>
        {
            *expr = Expr::Nested(Box::new(plain));
        }
        _ => {}
    }
    Ok(())
}

/// Some functions are tables of the catalog, and `generate_subscripts` is a series.
pub(super) fn table_function(factor: &mut TableFactor) {
    let TableFactor::Table { name, args: given @ Some(_), alias, .. } = factor else { return };
    match (name.to_string().to_ascii_lowercase().as_str(), given.as_mut()) {
        ("pg_available_extensions" | "pg_get_keywords", _) => *given = None,
        (own @ "generate_subscripts", Some(given)) if given.args.len() == 2 => {
            let bounds = bounds(arguments(&given.args)).into_iter();
            given.args = bounds.map(|bound| FunctionArg::Unnamed(FunctionArgExpr::Expr(bound))).collect();
            alias.get_or_insert_with(|| build::alias(build::quoted(own), []));
            *name = ast::Ident::new("generate_series").into();
        }
        _ => {}
    }
}
