//! The syntax of files: `FROM 'path'`, the functions that read with options, and COPY.

use std::ops::ControlFlow;

use arrow::datatypes::{FieldRef, Schema};
use basalt_column::same_name;
use basalt_import::Location;
use datafusion::sql::sqlparser::{
    ast::{
        self, BinaryOperator, CopySource, CopyTarget, Expr, FunctionArg, FunctionArgExpr, ObjectName, Query,
        SetExpr, Statement, TableFactor, TableWithJoins, VisitorMut,
    },
    keywords::Keyword,
    parser::{IsOptional, Parser, ParserError},
    tokenizer::Token,
};

use super::{Binder, build, catalog::Catalog, located, normalised, table_name};
use crate::{
    Error, Result,
    files::{Loading, Request},
    walk::{visit_relations, walk_mut},
};

/// Each function, and the format that it reads.
const FUNCTIONS: [(&str, &str); 11] = [
    ("read_file", "auto"),
    ("read_parquet", "parquet"),
    ("parquet_scan", "parquet"),
    ("read_arrow", "arrow"),
    ("read_csv", "csv"),
    ("read_csv_auto", "csv"),
    ("read_json", "json"),
    ("read_json_auto", "json"),
    ("read_ndjson", "json"),
    ("read_ndjson_auto", "json"),
    ("read_xlsx", "xlsx"),
];

/// A name with one of these is a file's even without single quotes, unless it is a table's.
const EXTENSIONS: [&str; 12] =
    ["parquet", "csv", "tsv", "json", "jsonl", "ndjson", "arrow", "arrows", "feather", "xlsx", "gz", "zst"];

type Options = Vec<(String, String)>;

fn format_of(function: &ObjectName) -> Option<&'static str> {
    let [part] = &function.0[..] else { return None };
    let name = &part.as_ident()?.value;
    FUNCTIONS.iter().find(|known| known.0.eq_ignore_ascii_case(name)).map(|known| known.1)
}

fn path_in(name: &ObjectName) -> Option<String> {
    let (first, last) = (name.0.first()?.as_ident()?, name.0.last()?.as_ident()?);
    let extension =
        last.value.rsplit_once('.').map(|parts| parts.1).or((name.0.len() > 1).then_some(&last.value));
    let is_path = first.quote_style == Some('\'') && name.0.len() == 1
        || extension
            .is_some_and(|extension| EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(extension)));
    let parts = || name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str()));
    is_path.then(|| parts().collect::<Vec<_>>().join("."))
}

pub(super) fn may_name_files(query: &Query) -> bool {
    let find = |name: &ObjectName| match format_of(name).is_some() || path_in(name).is_some() {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    visit_relations(query, find).is_break()
}

/// A constant, as the text that an option takes.
fn text_of(value: &Expr) -> Result<String> {
    Ok(match value {
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => text_of(inner)?,
        Expr::Value(literal) if !matches!(literal.value, ast::Value::Placeholder(_) | ast::Value::Null) => {
            literal.clone().into_string().unwrap_or_else(|| literal.to_string())
        }
        Expr::Identifier(word) => word.value.clone(),
        Expr::Array(list) => Vec::from_iter(list.elem.iter().map(Expr::to_string)).join(", "),
        Expr::Dictionary(_) => value.to_string(),
        Expr::UnaryOp { expr, .. } if matches!(**expr, Expr::Value(_)) => value.to_string(),
        _ => {
            return Err(located(
                Error::new(format!("a file's name or option must be a literal, not {value}")),
                value,
            ));
        }
    })
}

fn texts_of(value: &Expr) -> Result<Vec<String>> {
    match value {
        Expr::Array(list) => list.elem.iter().map(text_of).collect(),
        one => Ok(vec![text_of(one)?]),
    }
}

fn add_option(options: &mut Options, name: String, value: &Expr) -> Result<()> {
    let is_repeatable = ["null", "nullstr"].iter().any(|known| known.eq_ignore_ascii_case(&name));
    let values = if is_repeatable { texts_of(value)? } else { vec![text_of(value)?] };
    options.extend(values.into_iter().map(|value| (name.clone(), value)));
    Ok(())
}

fn request_of(function: &ObjectName, format: &str, args: &[FunctionArg]) -> Result<Request> {
    let usage = || {
        Error::new(format!(
            "{function} takes a path or a list of paths, and then options such as filename = true"
        ))
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(paths)), rest @ ..] = args else { return Err(usage()) };
    let locations = texts_of(paths)?.iter().map(Location::parse).collect::<Result<Vec<_>, _>>()?;
    let mut options = vec![("format".to_owned(), format.to_owned())];
    for arg in rest {
        let (name, value) = match arg {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name.to_string(), value),
            FunctionArg::ExprNamed { name, arg: FunctionArgExpr::Expr(value), .. } => {
                (name.to_string(), value)
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp {
                left,
                op: BinaryOperator::Eq | BinaryOperator::Assignment,
                right,
            })) => (left.to_string(), &**right),
            _ => return Err(usage()),
        };
        add_option(&mut options, name.trim_matches('"').to_ascii_lowercase(), value)?;
    }
    // To DuckDB's read_json, the format is only how the objects are laid out, which needs no telling.
    options.retain(|(name, value)| !(name == "format" && value == "auto"));
    if locations.is_empty() { Err(usage()) } else { Ok(Request { locations, options }) }
}

struct Opener<'a> {
    catalog: &'a Catalog,
    common_tables: Vec<String>,
    /// The aliases given to files in each enclosing SELECT.
    aliases: Vec<Vec<String>>,
}

impl<'a> Opener<'a> {
    fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, common_tables: Vec::new(), aliases: Vec::new() }
    }

    /// Files of one name in one FROM are `sales`, `sales_2` and so on.
    fn alias_for(&mut self, name: String) -> String {
        let Some(given) = self.aliases.last_mut() else { return name };
        given.push(name.clone());
        match given.iter().filter(|other| **other == name).count() {
            1 => name,
            count => format!("{name}_{count}"),
        }
    }

    fn open(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args, .. } = factor else { return Ok(()) };
        let is_table = || {
            table_name(name).is_ok_and(|name| {
                self.common_tables.contains(&name) || self.catalog.readable_table(&name).is_ok()
            })
        };
        let request = match (&*args, format_of(name), path_in(name)) {
            (Some(args), Some(format), _) => request_of(name, format, &args.args)?,
            (None, _, Some(path)) if !is_table() => {
                Request { locations: vec![Location::parse(path)?], options: Vec::new() }
            }
            _ => return Ok(()),
        };
        let own_name = request.locations[0].table_name().to_ascii_lowercase();
        *name = build::quoted(&self.catalog.files.open(request)?).into();
        alias.get_or_insert_with(|| build::alias(build::quoted(&self.alias_for(own_name)), []));
        *args = None;
        Ok(())
    }
}

impl VisitorMut for Opener<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.common_tables.extend(tables.map(|table| normalised(&table.alias.name)));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, _: &mut ast::Select) -> ControlFlow<Error> {
        self.aliases.push(Vec::new());
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut ast::Select) -> ControlFlow<Error> {
        self.aliases.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.open(factor)
            .map_or_else(|error| ControlFlow::Break(located(error, &*factor)), ControlFlow::Continue)
    }
}

/// Opens the files that a query names, and puts their tables' names in their place.
pub(super) fn open_files(query: &mut Query, catalog: &Catalog) -> Result<()> {
    walk_mut(query, &mut Opener::new(catalog)).break_value().map_or(Ok(()), Err)
}

/// A view's columns go by position, and those of its files may have changed since it was made.
pub(super) fn check_view(then: &Schema, now: &Schema) -> Result<()> {
    let has_moved = |(position, field): (usize, &FieldRef)| {
        let is_same = |old: &FieldRef| same_name(old.name(), field.name());
        !is_same(&then.fields()[position]) && then.fields().iter().any(is_same)
    };
    if then.fields().len() != now.fields().len() || now.fields().iter().enumerate().any(has_moved) {
        return Err(Error::new("the columns of its files have changed: create it again"));
    }
    Ok(())
}

impl Binder {
    /// As [`Files::hopefully`](crate::files::Files::hopefully). A view's plan holds the tables of one attempt.
    pub(super) fn hopefully<T>(&self, mut plan: impl FnMut() -> Result<T>) -> Result<T> {
        self.catalog.files.hopefully(|| {
            let planned = plan();
            self.catalog.view_plans.lock().clear();
            planned
        })
    }

    /// If a query is just `SELECT * FROM` some files, has `load` take their rows as they are read, perhaps twice.
    pub fn load_files<T>(
        &self,
        query: &Query,
        mut load: impl FnMut(&Loading) -> Result<T>,
    ) -> Result<Option<T>> {
        let SetExpr::Select(select) = &*query.body else { return Ok(None) };
        let [TableWithJoins { relation: relation @ TableFactor::Table { alias: None, .. }, .. }] =
            &select.from[..]
        else {
            return Ok(None);
        };
        let is_plain = |text: String| text.trim_start_matches("SELECT * ") == format!("FROM {relation}");
        if !may_name_files(query) || !is_plain(query.to_string()) {
            return Ok(None);
        }
        self.hopefully(|| {
            let mut relation = relation.clone();
            Opener::new(&self.catalog).open(&mut relation)?;
            let TableFactor::Table { name, sample: None, with_ordinality: false, .. } = &relation else {
                return Ok(None);
            };
            self.catalog.files.loading(&table_name(name)?).map(|rows| load(&rows)).transpose()
        })
    }
}

pub(super) fn parse_statements(mut parser: Parser) -> Result<Vec<Statement>, ParserError> {
    if parser.parse_keyword(Keyword::COPY) {
        Ok(vec![parse_copy(&mut parser)?])
    } else {
        parser.parse_statements()
    }
}

/// What follows COPY. The parser knows only PostgreSQL's options, so this puts each name and then its value in
/// the statement's `values`, which are meant for inline rows.
fn parse_copy(parser: &mut Parser) -> Result<Statement, ParserError> {
    let source = if parser.consume_token(&Token::LParen) {
        let query = parser.parse_query()?;
        parser.expect_token(&Token::RParen)?;
        CopySource::Query(query)
    } else {
        let table_name = parser.parse_object_name(false)?;
        CopySource::Table {
            table_name,
            columns: parser.parse_parenthesized_column_list(IsOptional::Optional, false)?,
        }
    };
    let directions =
        if let CopySource::Query(_) = source { &[Keyword::TO][..] } else { &[Keyword::FROM, Keyword::TO] };
    let to = parser.expect_one_of_keywords(directions)? == Keyword::TO;
    let next = parser.next_token();
    let filename = match next.token {
        Token::Word(word) if word.keyword == if to { Keyword::STDOUT } else { Keyword::STDIN } => {
            "-".to_owned()
        }
        Token::SingleQuotedString(path) | Token::EscapedStringLiteral(path) => path,
        Token::Word(word) if word.quote_style.is_some() => word.value,
        _ => return parser.expected("a file's name in quotes", next),
    };
    _ = parser.parse_keyword(Keyword::WITH);
    let mut options = Options::new();
    if parser.consume_token(&Token::LParen) {
        options = parser.parse_comma_separated(copy_option)?.concat();
        parser.expect_token(&Token::RParen)?;
    }
    // As PostgreSQL had them before there were parentheses.
    let old =
        [Keyword::CSV, Keyword::HEADER, Keyword::DELIMITER, Keyword::NULL, Keyword::QUOTE, Keyword::ESCAPE];
    while let Some(keyword) = parser.parse_one_of_keywords(&old) {
        options.push(match keyword {
            Keyword::CSV => ("format".into(), "csv".into()),
            Keyword::HEADER => ("header".into(), String::new()),
            _ => {
                _ = parser.parse_keyword(Keyword::AS);
                (format!("{keyword:?}").to_lowercase(), parser.parse_literal_string()?)
            }
        });
    }
    while parser.consume_token(&Token::SemiColon) {}
    if parser.peek_token().token != Token::EOF {
        return parser.expected("options in parentheses, or the end of the statement", parser.peek_token());
    }
    let values = options.into_iter().flat_map(|(name, value)| [Some(name), Some(value)]).collect();
    let target = CopyTarget::File { filename };
    Ok(Statement::Copy { source, to, target, options: Vec::new(), legacy_options: Vec::new(), values })
}

fn copy_option(parser: &mut Parser) -> Result<Options, ParserError> {
    let name = normalised(&parser.parse_identifier()?);
    _ = parser.consume_token(&Token::Eq);
    let value = match parser.peek_token().token {
        Token::Comma | Token::RParen => String::new(),
        Token::Mul => parser.next_token().to_string(),
        Token::Word(_) => normalised(&parser.parse_identifier()?),
        Token::LParen => {
            let columns = parser.parse_parenthesized_column_list(IsOptional::Mandatory, false)?;
            Vec::from_iter(columns.iter().map(|column| format!("\"{}\"", normalised(column)))).join(", ")
        }
        _ => {
            let mut options = Options::new();
            let added = add_option(&mut options, name, &parser.parse_expr()?);
            return added.map(|()| options).map_err(|error| ParserError::ParserError(error.to_string()));
        }
    };
    Ok(vec![(name, value)])
}
