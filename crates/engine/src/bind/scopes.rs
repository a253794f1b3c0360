//! The names that the binder would resolve wrongly: the columns of [USING](super::using), those that
//! [an alias hides](order_by), and those of [a `*` with clauses](wildcards). Resolving them takes the names of each
//! table's columns, which this works out from the syntax, for the few queries that need it.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, JoinConstraint, OrderBy, OrderByKind, Query, Select, SelectItem, SelectItemQualifiedWildcardKind,
    SetExpr, SetQuantifier, TableAlias, TableFactor, TableWithJoins, VisitorMut,
};

use super::{
    build::{self, quoted},
    catalog::Catalog,
    located, normalised, order_by,
    syntax::{column_name, name_table_function},
    using::{Column, constraint, kept, merge, spell_out},
    wildcards,
};
use crate::{Error, Result, walk::walk_mut};

/// Starts the name that a subquery in FROM gets if it has none.
pub(super) const UNNAMED: &str = "subquery ";

/// A table's column names, if they are known.
type Names = Option<Vec<String>>;

/// An alias names all the columns, or none.
fn aliased(names: Names, alias: Option<&TableAlias>) -> Names {
    let given: Vec<String> =
        alias.iter().flat_map(|alias| &alias.columns).map(|column| normalised(&column.name)).collect();
    if given.is_empty() { names } else { Some(given) }
}

/// Resolving a query a second time changes nothing.
struct Resolver<'a> {
    catalog: &'a Catalog,
    /// The CTEs in scope, innermost last, and how many there were outside each query being visited.
    ctes: Vec<(String, Names)>,
    outside: Vec<usize>,
    /// The columns of each table of the FROM clauses being resolved.
    tables: Vec<(String, Option<Vec<Column>>)>,
    unnamed: usize,
}

impl Resolver<'_> {
    /// Resolves the query and those in its FROM clauses, and leaves its CTEs in scope.
    fn enter(&mut self, query: &mut Query) -> Result<Names> {
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let name = normalised(&cte.alias.name);
            if is_recursive && let SetExpr::SetOperation { left, .. } = &mut *cte.query.body {
                let names = aliased(self.body(left)?, Some(&cte.alias));
                self.ctes.push((name.clone(), names));
            }
            let names = aliased(self.query(&mut cte.query)?, Some(&cte.alias));
            self.ctes.push((name, names));
        }
        let (names, columns) = match &mut *query.body {
            SetExpr::Select(select) => self.select(select)?,
            other => (self.body(other)?, Vec::new()),
        };
        if let Some(order) = &mut query.order_by {
            wildcards::order_by_all(order, names.as_ref().map(Vec::len))?;
        }
        if !matches!(*query.body, SetExpr::Select(_)) {
            return Ok(names);
        }
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            let is_result = |key: &Expr| matches!(key, Expr::Identifier(name) if names.iter().flatten().any(|own| own.eq_ignore_ascii_case(&name.value)));
            keys.iter_mut().filter(|key| !is_result(&key.expr)).for_each(|key| spell_out(key, &columns));
        }
        if let Some(names) = &names {
            order_by::uncover(query, names, &Vec::from_iter(columns.into_iter().map(|column| column.name)))?;
        }
        Ok(names)
    }

    fn query(&mut self, query: &mut Query) -> Result<Names> {
        let outside = self.ctes.len();
        let names = self.enter(query);
        self.ctes.truncate(outside);
        names
    }

    fn body(&mut self, body: &mut SetExpr) -> Result<Names> {
        match body {
            SetExpr::Select(select) => Ok(self.select(select)?.0),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, set_quantifier, .. } => {
                use SetQuantifier::*;
                let is_by_name = matches!(set_quantifier, ByName | AllByName | DistinctByName);
                let (theirs, ours) = (self.body(right)?, self.body(left)?);
                if !is_by_name {
                    return Ok(ours);
                }
                Ok(ours.zip(theirs).map(|(mut ours, theirs)| {
                    let added: Vec<_> = theirs.into_iter().filter(|name| !ours.contains(name)).collect();
                    ours.extend(added);
                    ours
                }))
            }
            SetExpr::Values(values) => Ok(values
                .rows
                .first()
                .map(|row| (1..=row.len()).map(|number| format!("column{number}")).collect())),
            _ => Ok(None),
        }
    }

    /// The names of the result, and the columns of the tables.
    fn select(&mut self, select: &mut Select) -> Result<(Names, Vec<Column>)> {
        let outside = std::mem::take(&mut self.tables);
        let (mut columns, mut all_known) = (Vec::new(), true);
        for from in &mut select.from {
            let own = self.joins(from)?;
            all_known &= own.is_some();
            columns.extend(own.into_iter().flatten());
        }
        let has_merged = columns.iter().any(|column| column.is_merged);
        let mut items: Vec<Vec<SelectItem>> = Vec::new();
        let mut names = Some(Vec::new());
        for item in &select.projection {
            let (mut own, options) =
                (self.result_columns(item, all_known.then_some(&columns)), wildcards::options(item));
            if let Some(options) = options {
                own = own.map(|own| wildcards::apply(options, own)).transpose()?;
            }
            if !has_merged && options.is_none() {
                items.push(vec![item.clone()]);
            } else {
                let using = if has_merged { "USING and " } else { "" };
                let unknown =
                    || located(Error::unsupported(format!("{item} with {using}these tables")), item);
                let items_of = |column: &Column| {
                    let mut expr = column.value.clone();
                    spell_out(&mut expr, &columns);
                    if column_name(&expr) == column.name && matches!(expr, Expr::CompoundIdentifier(_)) {
                        return SelectItem::UnnamedExpr(expr);
                    }
                    SelectItem::ExprWithAlias { expr, alias: quoted(&column.name) }
                };
                items.push(own.as_ref().ok_or_else(unknown)?.iter().map(items_of).collect());
            }
            names = names.zip(own).map(|(names, own)| {
                names.into_iter().chain(own.into_iter().map(|column| column.name)).collect()
            });
        }
        if has_merged {
            let from = std::mem::take(&mut select.from);
            spell_out(select, &columns);
            select.from = from;
        }
        select.projection = items.concat();
        self.tables = outside;
        Ok((names, columns))
    }

    /// What an item of the select list stands for.
    fn result_columns(&self, item: &SelectItem, all: Option<&Vec<Column>>) -> Option<Vec<Column>> {
        let one = |name, value: &Expr| Some(vec![Column { name, value: value.clone(), is_merged: false }]);
        match item {
            SelectItem::UnnamedExpr(expr) => one(column_name(expr), expr),
            SelectItem::ExprWithAlias { expr, alias } => one(normalised(alias), expr),
            SelectItem::Wildcard(options) if options.opt_alias.is_none() => all.cloned(),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options)
                if options.opt_alias.is_none() =>
            {
                let name = normalised(name.0.last()?.as_ident()?);
                self.tables.iter().find(|table| table.0 == name)?.1.clone()
            }
            _ => None,
        }
    }

    fn joins(&mut self, from: &mut TableWithJoins) -> Result<Option<Vec<Column>>> {
        let mut columns = self.table(&mut from.relation)?;
        for join in &mut from.joins {
            let other = self.table(&mut join.relation)?;
            let has_merged = columns.iter().chain(&other).flatten().any(|column| column.is_merged);
            let sides = columns.zip(other).map(<[_; 2]>::from);
            let refusal = |error| located(error, &join.relation);
            let names = match (constraint(&mut join.join_operator), &sides) {
                (Some(JoinConstraint::Using(names)), Some(_)) => Some(
                    names
                        .iter()
                        .map(|name| {
                            name.0
                                .iter()
                                .filter_map(|part| part.as_ident())
                                .map(normalised)
                                .collect::<Vec<_>>()
                                .join(".")
                        })
                        .collect(),
                ),
                (Some(JoinConstraint::Natural), Some([left, right])) => {
                    let is_common =
                        |name: &String| right.iter().any(|other| other.name.eq_ignore_ascii_case(name));
                    Some(left.iter().map(|column| column.name.clone()).filter(is_common).collect())
                }
                (Some(JoinConstraint::Using(_) | JoinConstraint::Natural), None) => {
                    return Err(refusal(Error::new(
                        "USING and NATURAL need tables whose columns have distinct names; list those in an alias",
                    )));
                }
                (Some(JoinConstraint::On(condition)), Some(sides)) => {
                    spell_out(condition, &sides.concat());
                    None
                }
                _ => None,
            };
            columns = match (names, sides) {
                (Some(names), Some(sides)) => {
                    Some(merge(&mut join.join_operator, names, sides).map_err(refusal)?)
                }
                (_, None) if has_merged => {
                    return Err(refusal(Error::unsupported("a join of this table to one with USING")));
                }
                (_, sides) => sides.map(|sides| kept(&join.join_operator, sides)),
            };
        }
        Ok(columns)
    }

    fn table(&mut self, factor: &mut TableFactor) -> Result<Option<Vec<Column>>> {
        name_table_function(factor);
        super::series::as_subquery(factor)?;
        let (names, alias, own_name) = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                let table = super::table_name(name)?;
                let names = match self.ctes.iter().rfind(|cte| cte.0 == table && name.0.len() == 1) {
                    Some(cte) => cte.1.clone(),
                    None => {
                        let stored =
                            self.catalog.readable_table(&table).map_err(|error| located(error, &*name))?;
                        Some(stored.schema().fields().iter().map(|field| field.name().clone()).collect())
                    }
                };
                (names, alias, Some(table))
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.joins(table_with_joins),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                if self.joins(table_with_joins)?.iter().flatten().any(|column| column.is_merged) {
                    return Err(located(
                        Error::unsupported("an alias for a join with USING"),
                        &**table_with_joins,
                    ));
                }
                (None, alias, None)
            }
            TableFactor::Derived { subquery, alias, .. } => {
                self.unnamed += 1;
                alias.get_or_insert_with(|| build::alias(quoted(&format!("{UNNAMED}{}", self.unnamed)), []));
                (self.query(subquery)?, alias, None)
            }
            TableFactor::Table { alias, .. } | TableFactor::UNNEST { alias, .. } => (None, alias, None),
            _ => return Ok(None),
        };
        let Some(table) = alias.as_ref().map(|alias| normalised(&alias.name)).or(own_name) else {
            return Ok(None);
        };
        let column = |name: String| Column {
            value: Expr::CompoundIdentifier(vec![quoted(&table), quoted(&name)]),
            name,
            is_merged: false,
        };
        let are_distinct = |names: &Vec<String>| (1..names.len()).all(|at| !names[..at].contains(&names[at]));
        let columns: Option<Vec<_>> = aliased(names, alias.as_ref())
            .filter(are_distinct)
            .map(|names| names.into_iter().map(column).collect());
        self.tables.push((table, columns.clone()));
        Ok(columns)
    }
}

impl VisitorMut for Resolver<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.outside.push(self.ctes.len());
        self.enter(query).map_or_else(ControlFlow::Break, |_| ControlFlow::Continue(()))
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.ctes.truncate(self.outside.pop().unwrap_or_default());
        ControlFlow::Continue(())
    }
}

/// Stops at the first USING or NATURAL, alias in an expression of ORDER BY, or thing for [`wildcards`].
struct Search;

impl Search {
    fn joins(from: &mut TableWithJoins) -> ControlFlow<()> {
        let mut constraints = from.joins.iter_mut().filter_map(|join| constraint(&mut join.join_operator));
        let found = constraints.any(|on| matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural));
        if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl VisitorMut for Search {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let is_by_all = matches!(query.order_by, Some(OrderBy { kind: OrderByKind::All(_), .. }));
        if !is_by_all && order_by::suspects(query).0.is_empty() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if select.projection.iter().any(|item| wildcards::options(item).is_some()) {
            return ControlFlow::Break(());
        }
        select.from.iter_mut().try_for_each(Self::joins)
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<()> {
        match factor {
            TableFactor::NestedJoin { table_with_joins, .. } => Self::joins(table_with_joins),
            _ => ControlFlow::Continue(()),
        }
    }
}

pub(super) fn resolve(query: &mut Query, catalog: &Catalog) -> Result<()> {
    if walk_mut(query, &mut Search).is_continue() {
        return Ok(());
    }
    let mut resolver =
        Resolver { catalog, ctes: Vec::new(), outside: Vec::new(), tables: Vec::new(), unnamed: 0 };
    walk_mut(query, &mut resolver).break_value().map_or(Ok(()), Err)
}
