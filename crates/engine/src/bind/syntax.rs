//! Changes to a query's syntax tree before it is bound: refusing what the binder would get silently
//! wrong, and arranging names so that it accepts what SQL allows.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, LimitClause, Query, Select, SelectItem, SetExpr, TableFactor, VisitorMut,
};

use super::{
    build,
    catalog::{Catalog, folded_columns},
    chains, functions, key_groups, labels, located, normalised, outer_calls, postgres, respell, series,
    windows,
};
use crate::{
    Error, Result, limits,
    walk::{visit_relations, walk_mut},
};

/// The function of the count of `FETCH FIRST ... WITH TIES`.
pub(crate) const WITH_TIES: &str = "with ties";

/// Follows a repeated column's name while it is bound, and comes before its position.
const REPEAT_MARK: char = '\u{1}';

const BARE_CALLS: [&str; 4] = ["current_catalog", "current_schema", "current_user", "session_user"];

#[derive(Default)]
pub(super) struct Names {
    /// The real names of the columns that the binder sees in lower case.
    folded: Vec<String>,
    /// The names of the members of structs, in lower case, but for those that a column has too.
    members: Vec<String>,
    pub tables: Vec<std::sync::Arc<basalt_store::Table>>,
    ctes: super::views::CtesInSight,
    reads_catalog: bool,
    /// The expressions around the one being visited.
    depth: usize,
    /// The subqueries visited so far that are within expressions, and before each enclosing query.
    subqueries: usize,
    subqueries_before: Vec<usize>,
    /// The aggregates that have been moved out of subqueries.
    moved_calls: u64,
    pub bare: super::BareNames,
}

pub(super) fn refuse(what: &str, place: &impl ast::Spanned) -> ControlFlow<Error> {
    ControlFlow::Break(located(Error::unsupported(what), place))
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl Names {
    pub fn of_tables(query: &Query, catalog: &Catalog) -> Self {
        let (mut folded, mut members, mut tables) = (Vec::new(), Vec::new(), Vec::new());
        let _ = visit_relations(query, |name| {
            let table = super::table_name(name).ok().and_then(|name| catalog.readable_table(&name).ok());
            folded.extend(table.iter().flat_map(|table| folded_columns(table.schema())).cloned());
            for field in table.iter().flat_map(|table| table.schema().fields()) {
                super::members::add_names(field.data_type(), &mut members);
            }
            tables.extend(table);
            ControlFlow::<()>::Continue(())
        });
        let columns = || tables.iter().flat_map(|table| table.schema().fields());
        members.retain(|member| columns().all(|column| !column.name().eq_ignore_ascii_case(member)));
        Self { folded, members, tables, reads_catalog: catalog.facts.needs_cpu(), ..Self::default() }
    }

    pub fn prepare(&mut self, query: &mut Query, catalog: &Catalog) -> Result<()> {
        super::scopes::resolve(query, catalog)?;
        walk_mut(query, self).break_value().map_or(Ok(()), Err)
    }

    /// A word such as `current_user` is a call, unless a table has a column of that name.
    fn settle_bare_call(&self, expr: &mut Expr) {
        let word = match &*expr {
            Expr::Identifier(word) => word,
            Expr::Function(ast::Function { name, args: ast::FunctionArguments::None, .. })
                if let Some(word) = name.0[0].as_ident() =>
            {
                word
            }
            _ => return,
        };
        let is_word = |own: &str| own.eq_ignore_ascii_case(&word.value);
        // Elsewhere, `user` is far likelier to be an alias.
        let user = (self.reads_catalog && is_word("user")).then_some("current_user");
        if let Some(name) = BARE_CALLS.into_iter().find(|name| is_word(name)).or(user)
            && word.quote_style.is_none()
        {
            let mut columns = self.tables.iter().flat_map(|table| table.schema().fields());
            let is_column = columns.any(|column| is_word(column.name()));
            *expr = if is_column { Expr::Identifier(word.clone()) } else { build::call(name, Vec::new()) };
        }
    }

    /// Turns a result column's bound name back into the one to show.
    pub fn restore(&self, name: &mut String) {
        name.truncate(name.find(REPEAT_MARK).unwrap_or(name.len()));
        if let Some(real) = self.folded.iter().find(|real| real.eq_ignore_ascii_case(name)) {
            name.clone_from(real);
        }
    }

    /// The binder would name a member after its whole path.
    fn may_be_member(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::CompoundIdentifier(_))
            && self.members.iter().any(|name| name.eq_ignore_ascii_case(&column_name(expr)))
    }

    fn fold(&self, ident: &mut Ident) {
        if self.folded.contains(&ident.value) {
            ident.value.make_ascii_lowercase();
        }
    }
}

fn check_body(body: &SetExpr, depth: usize) -> ControlFlow<Error> {
    flow(limits::NESTING.check(depth))?;
    match body {
        SetExpr::SetOperation { left, right, .. } => {
            check_body(left, depth + 1)?;
            check_body(right, depth + 1)
        }
        SetExpr::Insert(write) | SetExpr::Update(write) | SetExpr::Delete(write) | SetExpr::Merge(write) => {
            refuse(&format!("{} inside a query", super::keywords(write)), body)
        }
        _ => ControlFlow::Continue(()),
    }
}

fn table_count(from: &ast::TableWithJoins) -> usize {
    let count = |factor: &TableFactor| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => table_count(table_with_joins),
        _ => 1,
    };
    count(&from.relation) + from.joins.iter().map(|join| count(&join.relation)).sum::<usize>()
}

/// The name that SQL gives a result column. The binder's own spell out types, as in `t.a + Int64(1)`.
pub(super) fn column_name(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(ident) => normalised(ident),
        Expr::CompoundIdentifier(idents) => idents.last().map(normalised).unwrap_or_default(),
        Expr::Nested(inner) => column_name(inner),
        Expr::CompoundFieldAccess { access_chain, .. }
            if let Some(ast::AccessExpr::Dot(member @ Expr::Identifier(_))) = access_chain.last() =>
        {
            column_name(member)
        }
        other => other.to_string(),
    }
}

/// The one column of `generate_series` or `unnest` is named after its table, or else after the function.
pub(super) fn name_table_function(factor: &mut TableFactor) {
    postgres::table_function(factor);
    let (function, alias) = match factor {
        TableFactor::Table { name, alias, args: Some(_), .. } => {
            // The binder looks the name up as it is written.
            *name = Ident::new(name.to_string().to_ascii_lowercase()).into();
            (name.to_string(), alias)
        }
        TableFactor::Function { name, alias, .. } => (name.to_string().to_ascii_lowercase(), alias),
        TableFactor::UNNEST { alias, array_exprs, .. } if array_exprs.len() == 1 => ("unnest".into(), alias),
        _ => return,
    };
    if alias.as_ref().is_none_or(|alias| alias.columns.is_empty()) {
        let name = alias.take().map_or_else(|| Ident::new(function), |alias| alias.name);
        *alias = Some(build::alias(name.clone(), [name]));
    }
}

/// Takes the parentheses off `GROUP BY (a, b)`. With `GROUP BY ()` or a HAVING alone there is one group, but
/// the binder makes that only if it finds an aggregate.
fn plain_groups(select: &mut Select) {
    let ast::GroupByExpr::Expressions(keys, _) = &mut select.group_by else { return };
    let is_grouped = !keys.is_empty() || select.having.is_some();
    *keys = keys
        .drain(..)
        .flat_map(|key| if let Expr::Tuple(fields) = key { fields } else { vec![key] })
        .collect();
    if is_grouped && keys.is_empty() {
        let always = Expr::IsNotNull(Box::new(build::call("count", vec![build::number(1)])));
        let conditions = select.having.take().into_iter().chain([always]).collect();
        select.having = Some(build::joined(ast::BinaryOperator::And, conditions));
    }
}

/// FETCH FIRST, as a LIMIT.
fn fetch_as_limit(query: &mut Query) -> ControlFlow<Error> {
    let Some(fetch) = query.fetch.take() else { return ControlFlow::Continue(()) };
    let none = LimitClause::LimitOffset { limit: None, offset: None, limit_by: Vec::new() };
    match query.limit_clause.get_or_insert(none) {
        _ if fetch.percent => refuse("FETCH with PERCENT", &*query),
        _ if fetch.with_ties && query.order_by.is_none() => refuse("WITH TIES without ORDER BY", &*query),
        LimitClause::LimitOffset { limit: limit @ None, .. } => {
            let count = fetch.quantity.unwrap_or(build::number(1));
            *limit = Some(if fetch.with_ties { build::call(WITH_TIES, vec![count]) } else { count });
            ControlFlow::Continue(())
        }
        _ => refuse("FETCH together with LIMIT", &*query),
    }
}

impl VisitorMut for Names {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if !query.locks.is_empty() {
            return refuse("FOR UPDATE or FOR SHARE", &*query);
        }
        self.subqueries += usize::from(self.depth > 0);
        self.subqueries_before.push(self.subqueries);
        fetch_as_limit(query)?;
        chains::balance_union(&mut query.body);
        flow(limits::CTES.check(query.with.as_ref().map_or(0, |with| with.cte_tables.len())))?;
        if let SetExpr::Select(select) = &mut *query.body {
            // Its own CTEs are all in sight of its body.
            let ctes =
                query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| normalised(&cte.alias.name));
            let is_cte = |name: &str| self.ctes.has(name) || ctes.clone().any(|own| own == name);
            key_groups::complete(select, &mut query.order_by, &self.tables, &is_cte);
            labels::spell_as_keys(&mut query.order_by, &mut select.group_by);
            flow(windows::write_out(&mut query.order_by, &select.named_window))?;
        }
        self.ctes.enter(query);
        check_body(&query.body, 0)
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.ctes.leave();
        if self.subqueries_before.pop() < Some(self.subqueries) {
            super::order_by::refer_to_results(query);
            self.prepare_subqueries(&mut query.body, &mut query.order_by);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if let Some(into) = &select.into {
            return refuse("SELECT INTO", into);
        }
        if select.projection.is_empty() {
            return refuse("a query with no columns", &*select);
        }
        flow(limits::ITEMS.check(select.projection.len()))?;
        flow(limits::TABLES.check(select.from.iter().map(table_count).sum()))?;
        for item in &select.projection {
            // The parser reads these two operators as names.
            if let SelectItem::ExprWithAlias { alias, .. } = item
                && alias.quote_style.is_none()
                && ["isnull", "notnull"].contains(&normalised(alias).as_str())
            {
                return refuse(&format!("{alias}, rather than IS NULL or IS NOT NULL,"), item);
            }
        }
        if self.subqueries_before.len() > 1 {
            self.bare.add(select);
        }
        plain_groups(select);
        self.name_columns(select);
        labels::spell_as_keys(&mut select.projection, &mut select.group_by);
        labels::spell_as_keys(&mut select.having, &mut select.group_by);
        let windows = std::mem::take(&mut select.named_window);
        if windows.is_empty() {
            ControlFlow::Continue(())
        } else {
            flow(windows::write_out(select, &windows))
        }
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        name_table_function(factor);
        flow(series::as_subquery(factor))?;
        match factor {
            TableFactor::Table { with_ordinality: true, .. }
            | TableFactor::Function { with_ordinality: true, .. } => {
                refuse("WITH ORDINALITY for this function", &*factor)
            }
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                refuse("TABLESAMPLE", &*factor)
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth += 1;
        flow(limits::NESTING.check(self.depth))?;
        self.settle_bare_call(expr);
        flow(postgres::before_operands(expr).map_err(|error| located(error, &*expr)))?;
        flow(super::habits::respell(expr).map_err(|error| located(error, &*expr)))?;
        match expr {
            Expr::Identifier(ident) => self.fold(ident),
            Expr::CompoundIdentifier(idents) => {
                idents.last_mut().into_iter().for_each(|ident| self.fold(ident))
            }
            Expr::Function(call) => {
                functions::check_call(call)?;
                if let Some(ast::WindowType::WindowSpec(window)) = &mut call.over
                    && window.window_name.is_some()
                {
                    flow(windows::complete(window.clone(), &[]).map(|whole| *window = whole))?;
                }
            }
            _ => {}
        }
        flow(respell::before_operands(expr).map_err(|error| located(error, &*expr)))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        respell::after_operands(expr);
        ControlFlow::Continue(())
    }
}

impl Names {
    fn prepare_subqueries(&mut self, body: &mut SetExpr, order_by: &mut Option<ast::OrderBy>) {
        match body {
            SetExpr::Select(select) => {
                outer_calls::move_out(select, order_by, &mut self.moved_calls);
                labels::label_subqueries(select, order_by);
            }
            SetExpr::SetOperation { left, right, .. } => {
                [left, right].into_iter().for_each(|side| self.prepare_subqueries(side, &mut None))
            }
            _ => {}
        }
    }

    /// Gives each computed or repeated column an alias, since the binder wants unique names.
    fn name_columns(&self, select: &mut Select) {
        let has_wildcard = select
            .projection
            .iter()
            .any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)));
        let mut seen = hashbrown::HashSet::new();
        for (position, item) in select.projection.iter_mut().enumerate() {
            let (expr, mut name, is_column) = match item {
                SelectItem::UnnamedExpr(expr) => {
                    let name = column_name(expr);
                    self.settle_bare_call(expr);
                    let is_column = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
                    (expr, Ident::with_quote('"', name), is_column)
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    (expr, Ident::with_quote('"', normalised(alias)), false)
                }
                _ => continue,
            };
            self.fold(&mut name);
            if !seen.insert(name.value.clone()) || is_column && has_wildcard {
                name.value += &format!("{REPEAT_MARK}{position}");
            } else if is_column && !self.may_be_member(expr) {
                continue;
            }
            *item = SelectItem::ExprWithAlias { expr: build::take(expr), alias: name };
        }
    }
}
