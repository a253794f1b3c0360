//! The names by which PostgreSQL's clients expect computed columns: `count` rather than `count(*)`.

use datafusion::sql::sqlparser::ast::{self, Expr, SelectItem, SetExpr};

use super::{normalised, postgres::name_of};

/// The names that PostgreSQL gives a query's first columns, where they are not ours too.
pub(super) fn result_names(body: &SetExpr) -> Vec<Option<String>> {
    match body {
        SetExpr::Select(select) => (select.projection.iter())
            .map_while(|item| match item {
                SelectItem::UnnamedExpr(Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                | SelectItem::ExprWithAlias { .. } => Some(None),
                SelectItem::UnnamedExpr(expr) => Some(Some(client_name(expr))),
                _ => None,
            })
            .collect(),
        SetExpr::Query(query) => result_names(&query.body),
        SetExpr::SetOperation { left, .. } => result_names(left),
        _ => Vec::new(),
    }
}

pub(crate) fn client_name(expr: &Expr) -> String {
    result_name(expr).unwrap_or("?column?".into())
}

fn result_name(expr: &Expr) -> Option<String> {
    Some(match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => super::syntax::column_name(expr),
        Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => result_name(inner)?,
        Expr::CompoundFieldAccess { root, access_chain } => {
            match access_chain.iter().rev().find_map(|access| {
                if let ast::AccessExpr::Dot(member) = access { Some(member) } else { None }
            }) {
                Some(member) => result_name(member)?,
                None => result_name(root)?,
            }
        }
        Expr::Function(call) => name_of(call)?,
        Expr::Cast { expr, data_type, .. } => {
            result_name(expr).or_else(|| crate::postgres::short_type_name(&data_type.to_string()))?
        }
        Expr::Subquery(query) if let SetExpr::Select(select) = &*query.body => {
            match select.projection.first()? {
                SelectItem::UnnamedExpr(expr) => result_name(expr)?,
                SelectItem::ExprWithAlias { alias, .. } => normalised(alias),
                _ => return None,
            }
        }
        Expr::Case { else_result, .. } => {
            let is_literal =
                |expr: &Expr| matches!(expr, Expr::Cast { expr, .. } if matches!(**expr, Expr::Value(_)));
            else_result
                .as_deref()
                .filter(|expr| !is_literal(expr))
                .and_then(result_name)
                .unwrap_or("case".into())
        }
        Expr::Trim { trim_where: Some(ast::TrimWhereField::Leading), .. } => "ltrim".into(),
        Expr::Trim { trim_where: Some(ast::TrimWhereField::Trailing), .. } => "rtrim".into(),
        Expr::Trim { .. } => "btrim".into(),
        Expr::Position { .. } => "position".into(),
        Expr::Ceil { .. } => "ceil".into(),
        Expr::Floor { .. } => "floor".into(),
        Expr::AtTimeZone { .. } => "timezone".into(),
        Expr::TypedString(literal) => crate::postgres::short_type_name(&literal.data_type.to_string())?,
        Expr::Interval(_) => "interval".into(),
        Expr::Array(_) => "array".into(),
        Expr::Exists { .. } => "exists".into(),
        Expr::Extract { .. } => "extract".into(),
        Expr::Substring { .. } => "substring".into(),
        _ => return None,
    })
}
