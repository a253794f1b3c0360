//! `MATCHES(expression)` searches every text column of the one table in FROM. This names those columns.

use std::ops::ControlFlow;

use datafusion::{
    common::TableReference,
    logical_expr::planner::ContextProvider,
    sql::sqlparser::ast::{
        Expr, FunctionArg, FunctionArguments, Ident, ObjectName, Query, Select, SetExpr, TableAlias,
        TableFactor, TableWithJoins, VisitorMut,
    },
};

use super::{catalog::Catalog, located, normalised, table_name};
use crate::{Error, Result, text, walk::walk_mut};

/// The one table of a FROM clause.
type Source = Option<(ObjectName, Option<TableAlias>)>;

struct Expansion<'a> {
    catalog: &'a Catalog,
    /// Of the enclosing queries, innermost last.
    sources: Vec<Source>,
    /// The common table expressions in sight, which hide stored tables. Each query's come after a `None`.
    hidden: Vec<Option<String>>,
}

pub(super) fn name_text_columns(query: &mut Query, catalog: &Catalog) -> Result<()> {
    let mut expansion = Expansion { catalog, sources: Vec::new(), hidden: Vec::new() };
    walk_mut(query, &mut expansion).break_value().map_or(Ok(()), Err)
}

fn source(select: &Select) -> Source {
    match &select.from[..] {
        [TableWithJoins { relation: TableFactor::Table { name, alias, args: None, .. }, joins }]
            if joins.is_empty() =>
        {
            Some((name.clone(), alias.clone()))
        }
        _ => None,
    }
}

impl Expansion<'_> {
    fn text_columns(&self) -> Result<Vec<Expr>> {
        let refusal = || {
            Error::new(
                "MATCHES(expression) needs exactly one stored table in FROM; \
                 name the column, as in MATCHES(posts.body, expression)",
            )
        };
        let (name, alias) = self.sources.last().and_then(Option::as_ref).ok_or_else(refusal)?;
        let table = table_name(name)?;
        if self.hidden.contains(&Some(table.clone()))
            || alias.as_ref().is_some_and(|alias| !alias.columns.is_empty())
        {
            return Err(refusal());
        }
        let schema = self.catalog.get_table_source(TableReference::bare(table.as_str()))?.schema();
        let qualifier =
            alias.as_ref().map_or_else(|| Ident::with_quote('"', &table), |alias| alias.name.clone());
        let texts = schema.fields().iter().filter(|field| field.data_type().is_string());
        let columns: Vec<_> = texts
            .map(|field| {
                Expr::CompoundIdentifier(vec![qualifier.clone(), Ident::with_quote('"', field.name())])
            })
            .collect();
        if columns.is_empty() {
            return Err(Error::new(format!(
                "MATCHES(expression) has nothing to search: {table} has no text column"
            )));
        }
        Ok(columns)
    }
}

impl VisitorMut for Expansion<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.hidden.push(None);
        let tables = query.with.iter().flat_map(|with| &with.cte_tables);
        self.hidden.extend(tables.map(|table| Some(normalised(&table.alias.name))));
        // For its ORDER BY.
        self.sources.push(if let SetExpr::Select(select) = &*query.body { source(select) } else { None });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        while let Some(Some(_)) = self.hidden.pop() {}
        self.sources.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        self.sources.push(source(select));
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Error> {
        self.sources.pop();
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Function(call) = expr
            && table_name(&call.name).is_ok_and(|name| name == text::NAME)
            && let FunctionArguments::List(list) = &mut call.args
            && list.args.len() == 1
        {
            match self.text_columns() {
                Ok(columns) => {
                    _ = list
                        .args
                        .splice(..0, columns.into_iter().map(|column| FunctionArg::Unnamed(column.into())))
                }
                Err(error) => return ControlFlow::Break(located(error, &call.name)),
            }
            call.name = Ident::new(text::ROW_NAME).into();
        }
        ControlFlow::Continue(())
    }
}
