//! Tables in schemas. The binder takes `t.a` and `s.t.a` for one column even if `t` and `s.t` are two tables,
//! so each table of a schema gets its full name as an alias.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, ObjectName, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr,
    TableFactor, TableWithJoins, VisitorMut,
};

use super::{build, normalised, object_name};
use crate::walk::walk_mut;

/// A table of a FROM: the name that it goes by, and its alias if it was given one here.
type Exposed = (String, Option<String>);

/// The tables of the enclosing queries, innermost last.
struct Aliases(Vec<Vec<Exposed>>);

pub(super) fn alias_tables(query: &mut Query) {
    let _ = walk_mut(query, &mut Aliases(Vec::new()));
}

fn expose(from: &mut TableWithJoins, tables: &mut Vec<Exposed>) {
    for factor in [&mut from.relation].into_iter().chain(from.joins.iter_mut().map(|join| &mut join.relation))
    {
        match factor {
            TableFactor::Table { name, alias, args: None, .. } if let Ok(name) = object_name(name) => {
                let own = name.schema.is_some().then(|| build::alias(build::quoted(&name.full), []));
                *alias = alias.take().or(own);
                tables.push(match alias.as_ref().map(|alias| normalised(&alias.name)) {
                    Some(given) if given != name.full || name.schema.is_none() => (given, None),
                    given => (name.bare().to_owned(), given),
                });
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => expose(table_with_joins, tables),
            TableFactor::Table { alias, .. }
            | TableFactor::Derived { alias, .. }
            | TableFactor::NestedJoin { alias, .. }
            | TableFactor::Function { alias, .. }
            | TableFactor::UNNEST { alias, .. } => {
                tables.extend(alias.as_ref().map(|alias| (normalised(&alias.name), None)))
            }
            _ => {}
        }
    }
}

impl Aliases {
    fn enter(&mut self, select: Option<&mut Select>) {
        let mut tables = Vec::new();
        select.into_iter().flat_map(|select| &mut select.from).for_each(|from| expose(from, &mut tables));
        self.0.push(tables);
    }

    /// Puts the alias in place of the name of a table of a schema at the start of `names`, of which at least
    /// `rest` come after it.
    fn qualify(&self, names: &mut Vec<Ident>, rest: usize) {
        let full = names
            .get(..2)
            .filter(|_| names.len() >= 2 + rest)
            .map(|two| format!("{}.{}", normalised(&two[0]), normalised(&two[1])));
        if let Some(full) =
            full.filter(|full| self.0.iter().flatten().any(|table| table.1.as_ref() == Some(full)))
        {
            names.splice(..2, [build::quoted(&full)]);
            return;
        }
        let bare = normalised(&names[0]);
        let alike = |tables: &'_ Vec<Exposed>| {
            Vec::from_iter(tables.iter().filter(|table| table.0 == bare).map(|table| table.1.clone()))
        };
        if let Some([Some(alias)]) = self.0.iter().rev().map(alike).find(|alike| !alike.is_empty()).as_deref()
        {
            names[0] = build::quoted(alias);
        }
    }
}

impl VisitorMut for Aliases {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        // For its ORDER BY.
        self.enter(if let SetExpr::Select(select) = &mut *query.body { Some(select) } else { None });
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
        self.0.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        self.enter(Some(select));
        for item in &mut select.projection {
            if let SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) = item
                && let Some(mut names) =
                    name.0.iter().map(|part| part.as_ident().cloned()).collect::<Option<Vec<_>>>()
            {
                self.qualify(&mut names, 0);
                *name = ObjectName::from(names);
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<()> {
        self.0.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::CompoundIdentifier(names) = expr {
            self.qualify(names, 1);
        }
        ControlFlow::Continue(())
    }
}
