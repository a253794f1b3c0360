//! `generate_series` and `unnest` in FROM, where they have ordinality or read other tables' columns. The binder
//! has neither, so they become lateral subqueries that call them in their select lists. So does a scalar function.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, SelectItem, TableAliasColumnDef, TableFactor,
};

use super::build;
use crate::{
    Error, Result,
    walk::{visit_expressions, visit_expressions_mut},
};

const SERIES: &str = "SELECT generate_series() AS v";
/// A series that falls has only its first value in the first key.
const NUMBERED_SERIES: &str = "SELECT v, row_number() OVER (ORDER BY CASE WHEN v >= first THEN v END, v DESC) AS n \
     FROM (SELECT generate_series() AS v, $1 AS first) AS series";
const NUMBERED_LIST: &str =
    "SELECT unnest($1) AS v, generate_series(1, CAST(array_length($1) AS BIGINT)) AS n";

fn values(args: &[FunctionArg]) -> Option<Vec<Expr>> {
    let value = |arg: &FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    args.iter().map(value).collect()
}

fn reads_rows(args: &Vec<Expr>) -> bool {
    let found = visit_expressions(args, |expr| match expr {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Subquery(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// The factor's first column has been named.
pub(super) fn as_subquery(factor: &mut TableFactor) -> Result<()> {
    let is_series = |name: &dyn ToString| name.to_string().eq_ignore_ascii_case("generate_series");
    let (args, alias, is_numbered, is_list) = match factor {
        TableFactor::Table { name, args: Some(args), alias, with_ordinality: false, .. }
            if super::functions::is_only_scalar(&name.to_string())
                && let Some(args) = values(&args.args) =>
        {
            let lateral = reads_rows(&args);
            let call = SelectItem::UnnamedExpr(build::call(&name.to_string(), args));
            let subquery = Box::new(build::select(vec![call], Vec::new(), None)?);
            *factor = TableFactor::Derived { lateral, subquery, alias: alias.take(), sample: None };
            return Ok(());
        }
        TableFactor::Table { name, args: Some(args), alias, with_ordinality, .. } if is_series(name) => {
            (values(&args.args), alias, *with_ordinality, false)
        }
        TableFactor::Function { name, args, alias, with_ordinality, .. } if is_series(name) => {
            (values(args), alias, *with_ordinality, false)
        }
        TableFactor::UNNEST { array_exprs, alias, with_ordinality: true, .. } if array_exprs.len() == 1 => {
            (Some(array_exprs.clone()), alias, true, true)
        }
        _ => return Ok(()),
    };
    let args = args
        .filter(|args| !args.is_empty())
        .ok_or_else(|| Error::new("generate_series takes a start, an end and a step"))?;
    let lateral = reads_rows(&args);
    let mut query = super::parse_query(match (is_list, is_numbered) {
        (true, _) => NUMBERED_LIST,
        (_, true) => NUMBERED_SERIES,
        _ if lateral => SERIES,
        _ => return Ok(()),
    })?;
    let _ = visit_expressions_mut(&mut query, |expr| {
        match expr {
            Expr::Value(value) if value.to_string() == "$1" => *expr = args[0].clone(),
            Expr::Function(call) if !is_list && is_series(&call.name) => {
                *expr = build::call(&call.name.to_string(), args.clone())
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    let mut alias = alias.take();
    if let Some(alias) = alias.as_mut().filter(|alias| is_numbered && alias.columns.len() == 1) {
        alias.columns.push(TableAliasColumnDef { name: Ident::new("ordinality"), data_type: None });
    }
    *factor = TableFactor::Derived { lateral, subquery: Box::new(query), alias, sample: None };
    Ok(())
}
