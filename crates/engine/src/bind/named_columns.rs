//! The columns that a query names, which are all that the binder is shown of its tables.
//!
//! The binder copies, checks and searches the whole schema at each join and for each name, so its time goes with the
//! width of the tables. Lowering and the rewrites gain too.

use std::{borrow::Cow, ops::ControlFlow, sync::Arc};

use basalt_store::Table;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident, Query, Select, SelectItem,
    SetExpr, TableAlias, TableFactor, TableWithJoins, Visitor,
};
use hashbrown::HashSet;

use crate::walk::walk;

/// Names are in lower case, and stand for the columns of every table that has them.
#[derive(Default)]
pub(super) struct NamedColumns {
    /// Every part of every name in an expression.
    words: HashSet<String>,
    /// The last parts.
    columns: HashSet<String>,
    aliases: HashSet<String>,
    /// The tables whose columns are taken by a `*` or by position, without their schemas.
    whole: HashSet<String>,
    /// The select being entered is that of an EXISTS, whose `*` reads nothing.
    is_tested_only: Option<*const Select>,
}

fn lower(name: &str) -> Cow<'_, str> {
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
        name.to_ascii_lowercase().into()
    } else {
        name.into()
    }
}

fn add(names: &mut HashSet<String>, name: &Ident) {
    let name = lower(&name.value);
    if !names.contains(&*name) {
        names.insert(name.into_owned());
    }
}

impl NamedColumns {
    /// Of a prepared query, in which USING and the like have been spelt out. `None` if the binder needs all columns,
    /// as it does to suggest one for a name that is unknown.
    pub fn of(query: &Query, tables: &[Arc<Table>]) -> Option<Self> {
        let mut named = Self::default();
        walk(query, &mut named).continue_value()?;
        for field in tables.iter().flat_map(|table| table.schema().fields()) {
            named.columns.remove(&*lower(field.name()));
        }
        named.columns.is_subset(&named.aliases).then_some(named)
    }

    /// The positions of the columns to show of `table`, which the query calls `name`. There is at least one.
    pub fn of_table(&self, name: &str, table: &Table) -> Option<Vec<usize>> {
        if self.whole.contains(&*lower(name)) {
            return None;
        }
        let fields = table.schema().fields();
        let is_named = |index: &usize| self.words.contains(&*lower(fields[*index].name()));
        let named: Vec<usize> = (0..fields.len()).filter(is_named).collect();
        Some(if named.is_empty() { (0..fields.len().min(1)).collect() } else { named })
    }

    fn take_whole(&mut self, factor: &TableFactor) {
        match factor {
            TableFactor::Table { name, .. } => {
                name.0.iter().filter_map(|part| part.as_ident()).for_each(|part| add(&mut self.whole, part))
            }
            TableFactor::NestedJoin { table_with_joins, .. } => self.take_all(table_with_joins),
            _ => {}
        }
    }

    fn take_all(&mut self, from: &TableWithJoins) {
        self.take_whole(&from.relation);
        from.joins.iter().for_each(|join| self.take_whole(&join.relation));
    }

    fn add_aliases(&mut self, alias: &TableAlias) {
        alias.columns.iter().for_each(|column| add(&mut self.aliases, &column.name));
    }
}

/// Whether a set operation or the like has a part that is not a query of the usual kind, as `TABLE t` is.
fn is_unusual(body: &SetExpr) -> bool {
    match body {
        SetExpr::SetOperation { left, right, .. } => is_unusual(left) || is_unusual(right),
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => false,
        _ => true,
    }
}

impl Visitor for NamedColumns {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        query.with.iter().flat_map(|with| &with.cte_tables).for_each(|cte| self.add_aliases(&cte.alias));
        if is_unusual(&query.body) || !query.pipe_operators.is_empty() {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let is_tested_only = self.is_tested_only.take().is_some_and(|tested| std::ptr::eq(tested, select));
        for item in &select.projection {
            match item {
                SelectItem::UnnamedExpr(_) => {}
                SelectItem::ExprWithAlias { alias, .. } => add(&mut self.aliases, alias),
                SelectItem::Wildcard(_) if is_tested_only => {}
                SelectItem::Wildcard(_) => select.from.iter().for_each(|from| self.take_all(from)),
                // `t.*` may be of an enclosing query's table.
                _ => return ControlFlow::Break(()),
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        match factor {
            TableFactor::Table { alias, .. }
            | TableFactor::Derived { alias, .. }
            | TableFactor::NestedJoin { alias, .. } => {
                if let Some(alias) = alias.as_ref().filter(|alias| !alias.columns.is_empty()) {
                    self.add_aliases(alias);
                    self.take_whole(factor);
                }
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Break(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let parts = match expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(parts) => parts,
            Expr::Wildcard(_) | Expr::QualifiedWildcard(..) => return ControlFlow::Break(()),
            Expr::Function(call) if let FunctionArguments::List(list) = &call.args => {
                let is_count = matches!(&call.name.0[..], [name] if name.as_ident().is_some_and(|name| lower(&name.value) == "count"));
                let is_plain = |arg: &FunctionArg| match arg {
                    FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => {
                        is_count && list.duplicate_treatment.is_none()
                    }
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(_)) => true,
                    _ => false,
                };
                return if list.args.iter().all(is_plain) {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                };
            }
            Expr::Exists { subquery, .. } => {
                if let SetExpr::Select(select) = &*subquery.body
                    && subquery.order_by.is_none()
                    && select.distinct.is_none()
                    && select.having.is_none()
                    && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
                {
                    self.is_tested_only = Some(&raw const **select);
                }
                &[]
            }
            _ => &[],
        };
        parts.iter().for_each(|part| add(&mut self.words, part));
        parts.last().into_iter().for_each(|last| add(&mut self.columns, last));
        ControlFlow::Continue(())
    }
}
