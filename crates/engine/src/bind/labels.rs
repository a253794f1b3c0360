//! Labels for subqueries. The binder names a key, an aggregate or a window without looking into its
//! subqueries, and takes equal names for equal expressions.

use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, OrderBy, Select, VisitMut};

use super::{
    build::{self, own_expressions},
    functions,
    scopes::UNNAMED,
};
use crate::split::significant_tokens;

/// The function of a subquery, and of a number that only the same subquery has.
pub(crate) const LABELLED: &str = "labelled subquery";

pub(super) fn is_subquery(expr: &Expr) -> bool {
    match expr {
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => matches!(**right, Expr::Subquery(_)),
        _ => matches!(expr, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. }),
    }
}

fn has_subquery(node: &mut impl VisitMut) -> bool {
    let mut found = false;
    own_expressions(node, |expr| found |= is_subquery(expr));
    found
}

fn has_one_in_a_call(node: &mut impl VisitMut) -> bool {
    let mut found = false;
    own_expressions(node, |expr| {
        if let Expr::Function(call) = expr
            && (call.over.is_some() || functions::is_aggregate(call))
        {
            found |= has_subquery(call);
        }
    });
    found
}

fn label(node: &mut impl VisitMut, known: &mut Vec<Expr>) {
    own_expressions(node, |expr| {
        // The subquery of ANY was labelled as if it were a value.
        if let Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } = expr
            && let Some(subquery) = build::first_argument(right, LABELLED)
        {
            **right = subquery;
        }
        if is_subquery(expr) {
            let number = known.iter().position(|other| other == expr).unwrap_or_else(|| {
                known.push(expr.clone());
                known.len() - 1
            });
            *expr = build::call(LABELLED, vec![build::take(expr), build::text(number)]);
        }
    });
}

/// Labels the subqueries that come after FROM and WHERE, if any is where the binder names it.
pub(super) fn label_subqueries(select: &mut Select, order_by: &mut Option<OrderBy>) {
    let Select { projection, group_by, having, qualify, distinct, .. } = select;
    let is_needed = has_subquery(group_by)
        || has_one_in_a_call(projection)
        || has_one_in_a_call(having)
        || has_one_in_a_call(qualify)
        || has_one_in_a_call(order_by);
    if is_needed {
        let known = &mut Vec::new();
        label(projection, known);
        label(group_by, known);
        label(having, known);
        label(qualify, known);
        label(distinct, known);
        label(order_by, known);
    }
}

/// An expression's words, without the case of names, the optional AS, or the names made up for its tables.
fn gist(expr: &Expr) -> Vec<String> {
    let text = expr.to_string();
    let word = |token: &str| match token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(name) if name.starts_with(UNNAMED) => UNNAMED.into(),
        Some(name) => name.into(),
        None if token.contains(['\'', '$']) => token.into(),
        None => token.to_ascii_lowercase(),
    };
    let tokens = significant_tokens(&text).map(|token| &text[token]);
    tokens.filter(|token| !token.eq_ignore_ascii_case("as")).map(word).collect()
}

/// Has each subquery that means one in GROUP BY be spelt as that is, since the binder compares them exactly.
pub(super) fn spell_as_keys(node: &mut impl VisitMut, group_by: &mut GroupByExpr) {
    let GroupByExpr::Expressions(keys, _) = group_by else { return };
    let mut known = Vec::new();
    for key in keys.iter_mut().filter(|key| !matches!(key, Expr::Identifier(_) | Expr::CompoundIdentifier(_)))
    {
        own_expressions(key, |expr| known.extend(is_subquery(expr).then(|| (gist(expr), expr.clone()))));
    }
    if !known.is_empty() {
        own_expressions(node, |expr| {
            if let Some(own) = is_subquery(expr).then(|| gist(expr))
                && let Some(key) = known.iter().find(|key| key.0 == own)
            {
                expr.clone_from(&key.1);
            }
        });
    }
}
