//! An aggregate of nothing but an enclosing query's columns belongs to that query, as `max(a.v)` does in
//! `HAVING EXISTS (SELECT FROM b WHERE b.v = max(a.v))`. The binder would leave it in the subquery, so it moves
//! out, and a reference takes its place.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, OrderBy, Query, Select, TableFactor, TableWithJoins, VisitorMut,
};

use super::{build, functions, labels::is_subquery, normalised};
use crate::walk::{visit_expressions, walk_mut};

/// The function of a subquery, and then of the aggregates that it refers to.
pub(crate) const WITH_CALLS: &str = "with aggregates";
/// The function of a number that is a reference to an aggregate, and of the aggregate too where it is defined.
pub(crate) const OUTER_CALL: &str = "enclosing aggregate";

fn add_names(from: &TableWithJoins, names: &mut Vec<String>) {
    for factor in [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)) {
        match factor {
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. }
            | TableFactor::Function { alias: Some(alias), .. }
            | TableFactor::UNNEST { alias: Some(alias), .. }
            | TableFactor::NestedJoin { alias: Some(alias), .. } => names.push(normalised(&alias.name)),
            TableFactor::Table { name, .. } => {
                names.extend(name.0.last().and_then(|part| part.as_ident()).map(normalised))
            }
            TableFactor::NestedJoin { table_with_joins, .. } => add_names(table_with_joins, names),
            _ => {}
        }
    }
}

pub(super) fn table_names(select: &Select) -> Vec<String> {
    let mut names = Vec::new();
    select.from.iter().for_each(|from| add_names(from, &mut names));
    names
}

/// The tables of the columns that `call` reads, if each is written with its table.
fn qualifiers(call: &Expr) -> Option<Vec<String>> {
    let mut tables = Vec::new();
    let outcome = visit_expressions(call, |expr| {
        match expr {
            Expr::CompoundIdentifier(names) if names.len() == 2 => tables.push(normalised(&names[0])),
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => return ControlFlow::Break(()),
            _ if is_subquery(expr) => return ControlFlow::Break(()),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    outcome.is_continue().then_some(tables)
}

struct Mover<'a> {
    own: &'a [String],
    /// The tables of each subquery around the expression being visited.
    inner: Vec<Vec<String>>,
    /// The expressions around it that are subqueries, or tests on one.
    open: usize,
    /// Each with its number. Equal calls share one, so that a key with such a call is recognised again.
    moved: Vec<(u64, Expr)>,
    /// Of those moved in the whole statement.
    count: &'a mut u64,
}

impl VisitorMut for Mover<'_> {
    type Break = ();

    /// ORDER BY is outside its SELECT, but sees that one's tables.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.inner.push(query.body.as_select().map(table_names).unwrap_or_default());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.inner.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        self.inner.push(table_names(select));
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<()> {
        self.inner.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if !self.inner.is_empty()
            && matches!(expr, Expr::Function(call) if call.over.is_none() && functions::is_aggregate(call))
            && let Some(tables) = qualifiers(expr)
            && tables.iter().any(|table| self.own.contains(table))
            && !self.inner.iter().flatten().any(|table| tables.contains(table))
        {
            let known = self.moved.iter().find(|(_, call)| call == expr).map(|(number, _)| *number);
            let number = known.unwrap_or_else(|| {
                *self.count += 1;
                self.moved.push((*self.count, build::take(expr)));
                *self.count
            });
            *expr = build::call(OUTER_CALL, vec![build::number(number)]);
        }
        self.open += usize::from(is_subquery(expr));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.open -= usize::from(is_subquery(expr));
        if self.open == 0 && !self.moved.is_empty() {
            let defined =
                |(number, call): (u64, Expr)| build::call(OUTER_CALL, vec![build::number(number), call]);
            *expr = build::call(
                WITH_CALLS,
                [build::take(expr)].into_iter().chain(self.moved.drain(..).map(defined)).collect(),
            );
        }
        ControlFlow::Continue(())
    }
}

/// Takes this query's aggregates out of its subqueries. `count` is of those moved so far.
pub(super) fn move_out(select: &mut Select, order_by: &mut Option<OrderBy>, count: &mut u64) {
    let own = table_names(select);
    let mut mover = Mover { own: &own, inner: Vec::new(), open: 0, moved: Vec::new(), count };
    let _ = walk_mut(&mut select.projection, &mut mover);
    let _ = walk_mut(&mut select.having, &mut mover);
    let _ = walk_mut(order_by, &mut mover);
}
