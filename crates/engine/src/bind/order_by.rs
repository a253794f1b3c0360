//! Aliases that hide a table's column. In ORDER BY, a name on its own means the alias, and within an
//! expression it means the column. The binder takes it for the alias there too, and refuses `t.x` beside an `x`.
//!
//! So such an alias gets another name, and a query around this one gives the first back.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, OrderBy, OrderByExpr, OrderByKind, Query, SelectItem, SetExpr,
};

use super::{
    build::{self, quoted},
    normalised,
};
use crate::Result;
use crate::walk::visit_expressions;

/// The aliases whose names occur in an expression of the query's ORDER BY, and its keys.
pub(super) fn suspects(query: &mut Query) -> (Vec<&mut Ident>, &mut [OrderByExpr]) {
    let (SetExpr::Select(select), Some(OrderByKind::Expressions(keys))) =
        (&mut *query.body, query.order_by.as_mut().map(|order| &mut order.kind))
    else {
        return (Vec::new(), &mut []);
    };
    let mut read = Vec::new();
    for key in keys.iter().filter(|key| !matches!(key.expr, Expr::Identifier(_))) {
        let _ = visit_expressions(key, |expr| {
            match expr {
                Expr::Identifier(name) => read.push(normalised(name)),
                Expr::CompoundIdentifier(names) => read.extend(names.last().map(normalised)),
                _ => {}
            }
            ControlFlow::<()>::Continue(())
        });
    }
    let aliases = select.projection.iter_mut().filter_map(|item| match item {
        SelectItem::ExprWithAlias { alias, .. } if read.contains(&normalised(alias)) => Some(alias),
        _ => None,
    });
    (aliases.collect(), keys)
}

/// Names a key that repeats an aliased item by that alias. DISTINCT allows no other keys.
pub(super) fn refer_to_results(query: &mut Query) {
    let (SetExpr::Select(select), Some(OrderBy { kind: OrderByKind::Expressions(keys), .. })) =
        (&*query.body, &mut query.order_by)
    else {
        return;
    };
    for key in keys.iter_mut().filter(|key| !matches!(key.expr, Expr::Identifier(_) | Expr::Value(_))) {
        for item in &select.projection {
            if let SelectItem::ExprWithAlias { expr, alias } = item
                && *expr == key.expr
            {
                key.expr = Expr::Identifier(alias.clone());
                break;
            }
        }
    }
}

/// `names` are those of the query's result, and `inputs` those of its tables' columns.
pub(super) fn uncover(query: &mut Query, names: &[String], inputs: &[String]) -> Result<()> {
    refer_to_results(query);
    let (mut aliases, keys) = suspects(query);
    aliases.retain(|alias| inputs.iter().any(|input| input.eq_ignore_ascii_case(&alias.value)));
    if aliases.is_empty() {
        return Ok(());
    }
    for alias in aliases {
        let name = normalised(alias);
        *alias = quoted(&format!("{name} of the result"));
        for key in keys.iter_mut() {
            if matches!(&key.expr, Expr::Identifier(own) if normalised(own) == name) {
                key.expr = Expr::Identifier(alias.clone());
            }
        }
    }
    let named = |(expr, name): (Expr, &String)| SelectItem::ExprWithAlias { expr, alias: quoted(name) };
    *query =
        build::around(query, names.len(), |columns| columns.into_iter().zip(names).map(named).collect())?;
    Ok(())
}
