//! From text to a plan: parsing, and having DataFusion bind the names to a snapshot's tables.

mod bare_names;
pub(crate) mod build;
mod catalog;
mod chains;
mod dialect;
mod files;
mod from_first;
mod functions;
mod habits;
mod key_groups;
mod labels;
mod matches;
mod members;
mod named_columns;
mod nested_types;
mod order_by;
mod outer_calls;
mod postgres;
mod respell;
mod result_names;
mod rows;
mod schemas;
mod scopes;
mod sealed;
mod search_path;
mod series;
mod syntax;
mod tokens;
mod types;
mod using;
mod views;
mod wildcards;
mod windows;

use std::{cell::RefCell, sync::Arc, time::Instant};

use arrow::datatypes::{DataType, Schema, SchemaRef};
use basalt_store::{Name, Snapshot, Table};
use datafusion::{
    common::{DFSchema, Span},
    sql::{
        planner::{PlannerContext, SqlToRel},
        sqlparser::{
            ast::{self, ColumnDef, Ident, ObjectName, SetExpr, Spanned, Statement},
            parser::{Parser, ParserError},
        },
    },
};

use self::catalog::Catalog;
pub(crate) use self::{
    bare_names::BareNames,
    catalog::{SCHEMA, StoredTable, WorkTable},
    chains::CHAIN,
    functions::{ROW_VALUE, check_of_one_row, function_names, is_stand_in, operator_named},
    labels::LABELLED,
    outer_calls::{OUTER_CALL, WITH_CALLS},
    result_names::client_name,
    sealed::{CORRELATED_CTE, Sealed},
    search_path::qualify,
    syntax::WITH_TIES,
    types::serial_type,
    views::{ViewPlan, dependencies},
    windows::EXCLUDE,
};
use crate::{Error, Result, lower::Lowering, plan::Query, postgres::Facts, rewrite, sqlstate};

pub(crate) fn parse(sql: &str) -> Result<Statement> {
    if crate::users::is_about_users(sql) {
        return Ok(crate::users::stand_in());
    }
    let tokens = from_first::with_selects(tokens::tokenize(sql)?);
    let dialect = dialect::Bounded::for_tokens(&tokens);
    let parser = Parser::new(&dialect).with_recursion_limit(crate::limits::NESTING.most);
    let parsed = files::parse_statements(parser.with_tokens_with_locations(tokens));
    let mut statements = parsed.map_err(|error: ParserError| match Error::from(error) {
        _ if dialect.is_spent() => Error::coded(
            sqlstate::SYNTAX_ERROR,
            "the statement has a syntax error deep in nested parentheses, or too many ways to be read",
        ),
        // The parser names no place when the text ends too soon.
        error if error.position().is_none() && error.to_string().ends_with("EOF") => {
            let text = sql.trim_end();
            error.at(
                text.split('\n').count(),
                text.rsplit('\n').next().unwrap_or_default().chars().count() + 1,
            )
        }
        error => error,
    })?;
    match statements.len() {
        1 => Ok(statements.remove(0)),
        count => Err(Error::coded(
            sqlstate::SYNTAX_ERROR,
            format!("expected one statement, but there are {count}"),
        )),
    }
}

pub(crate) fn parse_query(sql: &str) -> Result<ast::Query> {
    match parse(sql)? {
        Statement::Query(query) => Ok(*query),
        other => Err(Error::new(format!("{} is not a query", keywords(&other)))),
    }
}

/// What kind of statement this is, as its leading keywords.
pub(crate) fn keywords(statement: &Statement) -> String {
    let text = statement.to_string();
    let count =
        if ["CREATE", "ALTER", "DROP", "SET"].iter().any(|verb| text.starts_with(verb)) { 2 } else { 1 };
    text.replace("OR REPLACE ", "").split_whitespace().take(count).collect::<Vec<_>>().join(" ")
}

pub(crate) fn located(error: Error, place: &impl Spanned) -> Error {
    error.or_at(|| Span::try_from_sqlparser_span(place.span()))
}

pub(crate) fn normalised(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() }
}

pub(crate) fn object_name(name: &ObjectName) -> Result<Name> {
    let parts: Option<Vec<String>> = name.0.iter().map(|part| part.as_ident().map(normalised)).collect();
    match parts.as_deref() {
        Some([table]) => Ok(Name::new(None, table)),
        Some([database @ .., schema, table])
            if database.is_empty() || database == [crate::postgres::NAME] =>
        {
            Ok(Name::new((schema != SCHEMA).then_some(schema), table))
        }
        _ => Err(located(Error::new(format!("{name} is not a table's name: it has too many parts")), name)),
    }
}

/// The name by which a table is looked up.
pub(crate) fn table_name(name: &ObjectName) -> Result<String> {
    Ok(object_name(name)?.full)
}

/// The column of that name, or else of that name in another case.
pub(crate) fn column_index(schema: &Schema, name: &ObjectName) -> Option<usize> {
    let [part] = &name.0[..] else { return None };
    basalt_column::find_field(schema.fields(), &normalised(part.as_ident()?))
}

pub(crate) struct Binder {
    catalog: Catalog,
    /// When each phase of planning ended.
    pub phases: RefCell<Vec<(&'static str, Instant)>>,
    lists: Vec<Option<datafusion::common::ScalarValue>>,
}

impl Binder {
    pub fn new(snapshot: Arc<Snapshot>, boundary: crate::Boundary, session: &crate::Session) -> Self {
        let facts = Arc::new(Facts::new(snapshot.clone(), session));
        Self {
            catalog: Catalog::new(snapshot, boundary, facts, session.now),
            phases: RefCell::new(vec![("parse", Instant::now())]),
            lists: session.lists.clone(),
        }
    }

    /// Files are read while a query is planned, with the rights of `session`, which can stop that and hears of them.
    pub fn watched_by(self, session: &crate::Session) -> Self {
        self.catalog.files.access.replace(session.file_access());
        self.catalog.files.cautions.replace(session.cautions.clone());
        self.catalog.files.canceller.replace(session.canceller.clone());
        self
    }

    fn lowering(&self) -> Lowering {
        Lowering::new(self.catalog.now).with_parameters(&self.lists)
    }

    /// The columns of a query's result, as the session's client is told of them.
    pub fn result_columns(&self, query: &Query) -> SchemaRef {
        match self.catalog.facts.settings.is_remote() {
            true => crate::postgres::described(query, &self.catalog.snapshot),
            false => crate::session::result_schema(query),
        }
    }

    fn end_phase(&self, name: &'static str) {
        self.phases.borrow_mut().push((name, Instant::now()));
    }

    pub fn table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        self.catalog.table(&table_name(name)?).map_err(|error| located(error, name))
    }

    /// Their names and types, without their options.
    pub fn columns(&self, columns: &[ColumnDef]) -> Result<Schema> {
        let field = |column: &ColumnDef| match serial_type(&column.data_type) {
            Some(ty) => Ok(arrow::datatypes::Field::new(normalised(&column.name), ty, true)),
            None => self.field(&normalised(&column.name), &column.data_type),
        };
        Ok(Schema::new(columns.iter().map(field).collect::<Result<Vec<_>>>()?))
    }

    /// The finished plan of a query. If there are `types`, it must have as many columns, which are cast to them.
    pub fn query(&self, query: ast::Query, types: &[DataType]) -> Result<Query> {
        if files::may_name_files(&query) {
            return self.hopefully(|| self.planned(query.clone(), types));
        }
        self.planned(query, types)
    }

    fn planned(&self, query: ast::Query, types: &[DataType]) -> Result<Query> {
        let mut query = self.lowered(query, types)?;
        self.end_phase("lower");
        crate::cluster::sample_large_tables(&self.catalog.database, &mut query)?;
        rewrite::optimise(&mut query)?;
        self.end_phase("rewrite");
        Ok(query)
    }

    /// As [`Self::query`], but before any rewrite.
    pub fn lowered(&self, mut query: ast::Query, types: &[DataType]) -> Result<Query> {
        let is_remote = self.catalog.facts.settings.is_remote();
        let expected = if is_remote { result_names::result_names(&query.body) } else { Vec::new() };
        let mut names = self.catalog.prepare(&mut query)?;
        let binder = SqlToRel::new(&self.catalog);
        let check_width = |width: usize| match types.len() {
            wanted if wanted == 0 || wanted == width => Ok(()),
            wanted => Err(Error::coded(
                sqlstate::SYNTAX_ERROR,
                format!("there are {width} values for {wanted} columns"),
            )),
        };
        let mut query = match &mut *query.body {
            // The binder would first bring each column's values to one type, which may lose digits.
            SetExpr::Values(values)
                if !types.is_empty()
                    && query.with.is_none()
                    && query.order_by.is_none()
                    && query.limit_clause.is_none() =>
            {
                let bind = |value| binder.sql_to_expr(value, &DFSchema::empty(), &mut PlannerContext::new());
                let mut rows = Vec::new();
                for row in values.rows.drain(..) {
                    check_width(row.len()).map_err(|error| row.iter().take(1).fold(error, located))?;
                    rows.push(row.content.into_iter().map(bind).collect::<Result<Vec<_>, _>>()?);
                }
                self.lowering().rows(&rows, types)?
            }
            _ => {
                let plan = binder.sql_statement_to_plan(Statement::Query(Box::new(query)))?;
                check_width(plan.schema().fields().len())?;
                self.end_phase("bind");
                self.lowering().query(&plan, types, std::mem::take(&mut names.bare))?
            }
        };
        query.result.iter_mut().for_each(|(name, _)| names.restore(name));
        let renamed =
            query.result.iter_mut().zip(expected).filter_map(|(column, name)| Some((column, name?)));
        renamed.for_each(|(column, name)| column.0 = name);
        query.is_for_cpu = self.catalog.facts.needs_cpu();
        query.files = self.catalog.files.tables();
        Ok(query)
    }
}
