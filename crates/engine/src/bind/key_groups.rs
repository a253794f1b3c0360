//! `GROUP BY` a table's primary key, which lets a query use that table's other columns. They become keys too, and
//! that changes no group.

use std::sync::Arc;

use basalt_store::Table;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, OrderBy, Select, SelectItem, SelectItemQualifiedWildcardKind, TableFactor,
    VisitMut,
};

use super::{
    build::{own_expressions, quoted},
    functions, normalised, table_name,
};

/// A table in FROM, by the name that it has there.
struct Keyed<'a> {
    table: &'a Table,
    name: Ident,
}

impl Keyed<'_> {
    fn is(&self, name: &Ident) -> bool {
        normalised(name) == normalised(&self.name)
    }

    fn column(&self, expr: &Expr) -> Option<usize> {
        let name = match expr {
            Expr::Identifier(name) => name,
            Expr::CompoundIdentifier(names) if names.len() == 2 && self.is(&names[0]) => &names[1],
            _ => return None,
        };
        self.table.definition().column(&normalised(name)).ok()
    }

    /// Adds to `uses` how often each column is read outside aggregates.
    fn count_uses(&self, node: &mut impl VisitMut, uses: &mut [isize]) {
        own_expressions(node, |expr| match expr {
            Expr::Function(call) if call.over.is_none() && functions::is_aggregate(call) => {
                own_expressions(call, |inner| {
                    self.column(inner).into_iter().for_each(|column| uses[column] -= 1)
                })
            }
            _ => self.column(expr).into_iter().for_each(|column| uses[column] += 1),
        });
    }

    fn is_in_wildcard(&self, item: &SelectItem) -> bool {
        match item {
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                name.0.last().and_then(|part| part.as_ident()).is_some_and(|name| self.is(name))
            }
            other => matches!(other, SelectItem::Wildcard(_)),
        }
    }
}

fn keyed<'a>(
    factor: &TableFactor,
    tables: &'a [Arc<Table>],
    is_cte: &dyn Fn(&str) -> bool,
) -> Option<Keyed<'a>> {
    let TableFactor::Table { name, alias, args: None, .. } = factor else { return None };
    let full = table_name(name).ok().filter(|full| name.0.len() > 1 || !is_cte(full))?;
    let table = tables.iter().find(|table| table.name() == full)?;
    let name = match alias {
        Some(alias) => alias.columns.is_empty().then(|| alias.name.clone())?,
        None => quoted(&full),
    };
    Some(Keyed { table, name })
}

/// The item that a key such as `2` stands for, unless a `*` comes before it.
fn at_position<'a>(key: &Expr, items: &'a [SelectItem]) -> Option<&'a Expr> {
    let Expr::Value(position) = key else { return None };
    let mut values = items.iter().map_while(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    values.nth(position.to_string().parse::<usize>().ok()?.checked_sub(1)?)
}

/// `tables` are all those that the statement names.
pub(super) fn complete(
    select: &mut Select,
    order_by: &mut Option<OrderBy>,
    tables: &[Arc<Table>],
    is_cte: &dyn Fn(&str) -> bool,
) {
    let Select { from, group_by: GroupByExpr::Expressions(keys, _), projection, having, .. } = select else {
        return;
    };
    if keys.is_empty() || tables.iter().all(|table| table.definition().keys.is_empty()) {
        return;
    }
    let factors =
        from.iter().flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
    for own in factors.filter_map(|factor| keyed(factor, tables, is_cte)) {
        let (definition, fields) = (own.table.definition(), own.table.schema().fields());
        let of_key = |key: &Expr| own.column(at_position(key, projection).unwrap_or(key));
        let grouped = Vec::from_iter(keys.iter().filter_map(of_key));
        let primary = definition
            .keys
            .iter()
            .find(|key| key.primary)
            .and_then(|key| definition.columns(&key.columns).ok());
        if !primary.is_some_and(|columns| columns.iter().all(|column| grouped.contains(column))) {
            continue;
        }
        let mut uses =
            vec![isize::from(projection.iter().any(|item| own.is_in_wildcard(item))); fields.len()];
        own.count_uses(projection, &mut uses);
        own.count_uses(having, &mut uses);
        own.count_uses(order_by, &mut uses);
        let wanted = (0..fields.len()).filter(|column| uses[*column] > 0 && !grouped.contains(column));
        keys.extend(
            wanted.map(|column| {
                Expr::CompoundIdentifier(vec![own.name.clone(), quoted(fields[column].name())])
            }),
        );
    }
}
