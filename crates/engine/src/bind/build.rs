//! Making pieces of a syntax tree, and putting them in place.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query, SelectItem,
    SetExpr, Statement, TableAlias, TableAliasColumnDef, TableFactor, TableWithJoins, Value, VisitMut,
    VisitorMut, helpers::attached_token::AttachedToken,
};

use crate::{
    Error, Result,
    walk::{visit_relations_mut, walk_mut},
};

/// Moves an expression out, for it to be wrapped and put back.
pub(crate) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// Calls `change` on each expression that is not in a subquery, after its operands.
pub(super) fn own_expressions(node: &mut impl VisitMut, change: impl FnMut(&mut Expr)) {
    struct Visitor<F> {
        change: F,
        depth: usize,
    }
    impl<F: FnMut(&mut Expr)> VisitorMut for Visitor<F> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if self.depth == 0 {
                (self.change)(expr);
            }
            ControlFlow::Continue(())
        }
    }
    let _ = walk_mut(node, &mut Visitor { change, depth: 0 });
}

pub(crate) fn text(text: impl ToString) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_string()))
}

pub(crate) fn number(number: u64) -> Expr {
    Expr::value(Value::Number(number.to_string(), false))
}

pub(crate) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub(crate) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// An AND or an OR as a balanced tree, so that a long list does not nest deeply.
pub(super) fn joined(op: BinaryOperator, mut terms: Vec<Expr>) -> Expr {
    if terms.len() <= 1 {
        return terms.pop().unwrap_or(Expr::value(Value::Boolean(op == BinaryOperator::And)));
    }
    let rest = terms.split_off(terms.len() / 2);
    binary(joined(op.clone(), terms), op.clone(), joined(op, rest))
}

pub(super) fn negated_if(negated: bool, expr: Expr) -> Expr {
    if negated { Expr::UnaryOp { op: ast::UnaryOperator::Not, expr: Box::new(expr) } } else { expr }
}

pub(super) fn case(condition: Expr, result: Expr, otherwise: Option<Expr>) -> Expr {
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![ast::CaseWhen { condition, result }],
        else_result: otherwise.map(Box::new),
    }
}

pub(crate) fn cast(expr: Expr, data_type: ast::DataType) -> Expr {
    Expr::Cast { kind: ast::CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}

pub(super) fn call(name: &str, args: Vec<Expr>) -> Expr {
    let args = args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Expr::Function(ast::Function {
        name: quoted(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(ast::FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// Moves the first argument out of `expr`, if that is a call of `name`.
pub(super) fn first_argument(expr: &mut Expr, name: &str) -> Option<Expr> {
    let Expr::Function(ast::Function { name: own, args: FunctionArguments::List(list), .. }) = expr else {
        return None;
    };
    match list.args.first_mut()? {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) if *own == quoted(name).into() => Some(take(arg)),
        _ => None,
    }
}

pub(super) fn alias(name: Ident, columns: impl IntoIterator<Item = Ident>) -> TableAlias {
    let columns = columns.into_iter().map(|name| TableAliasColumnDef { name, data_type: None }).collect();
    TableAlias { explicit: true, name, columns, at: None }
}

pub(crate) fn select(
    items: Vec<SelectItem>,
    from: Vec<TableWithJoins>,
    filter: Option<Expr>,
) -> Result<Query> {
    let mut query = super::parse_query("SELECT 1")?;
    if let SetExpr::Select(select) = &mut *query.body {
        (select.projection, select.from, select.selection) = (items, from, filter);
    }
    Ok(query)
}

/// `query` within reach of the CTEs of `with`.
pub(crate) fn under(query: Query, with: &Option<ast::With>) -> Result<Query> {
    Ok(match (with, &query.with) {
        (None, _) => query,
        (_, None) => Query { with: with.clone(), ..query },
        _ => Query {
            with: with.clone(),
            body: Box::new(SetExpr::Query(Box::new(query))),
            ..super::parse_query("SELECT 1")?
        },
    })
}

/// The table with exactly this name, for a FROM.
pub(crate) fn table(name: &str, own_name: Option<Ident>) -> TableWithJoins {
    let relation = TableFactor::Table {
        name: quoted(name).into(),
        alias: own_name.map(|name| alias(name, [])),
        args: None,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    };
    TableWithJoins { relation, joins: Vec::new() }
}

/// A query that selects `items` of the `width` columns of `inner`.
pub(crate) fn around(
    inner: &Query,
    width: usize,
    items: impl FnOnce(Vec<Expr>) -> Vec<SelectItem>,
) -> Result<Query> {
    let names = || (1..=width).map(|number| quoted(&format!("column {number}")));
    if let Statement::Query(mut outer) = super::parse("SELECT 1 FROM t")?
        && let SetExpr::Select(select) = &mut *outer.body
    {
        select.projection = items(names().map(Expr::Identifier).collect());
        let (subquery, alias) = (Box::new(inner.clone()), Some(alias(quoted("inner query"), names())));
        select.from[0].relation = TableFactor::Derived { lateral: false, subquery, alias, sample: None };
        return Ok(*outer);
    }
    Err(Error::internal("a query was parsed as something else"))
}

/// `SELECT * FROM table`.
pub(crate) fn all_of(table: &ast::ObjectName) -> Result<Query> {
    let mut query = super::parse_query("SELECT * FROM t")?;
    let _ = visit_relations_mut(&mut query, |name| {
        name.clone_from(table);
        ControlFlow::<()>::Continue(())
    });
    Ok(query)
}
