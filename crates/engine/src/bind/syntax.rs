//! Changes to a query's syntax tree before it is bound: refusing what the binder would get silently
//! wrong, and arranging names so that it accepts what SQL allows.

use std::ops::ControlFlow;

use basalt_store::Snapshot;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, Ident, Query, Select, SelectItem, SetExpr, SetOperator, SetQuantifier,
    TableFactor, VisitMut, VisitorMut,
};

use super::{catalog::folded_columns, located, normalised};
use crate::{Error, Result};

/// Follows a repeated column's name while it is bound, and comes before its position.
const REPEAT_MARK: char = '\u{1}';

const RANKS: [&str; 4] = ["row_number", "rank", "dense_rank", "ntile"];

pub(super) struct Names {
    /// The real names of the columns that the binder sees in lower case.
    folded: Vec<String>,
}

pub(super) fn refuse(what: &str, place: &impl ast::Spanned) -> ControlFlow<Error> {
    ControlFlow::Break(located(Error::unsupported(what), place))
}

impl Names {
    pub fn prepare(query: &mut Query, snapshot: &Snapshot) -> Result<Self> {
        let mut folded = Vec::new();
        let _ = ast::visit_relations(query, |name| {
            let table = super::table_name(name).ok().and_then(|name| snapshot.table(&name));
            folded.extend(table.iter().flat_map(|table| folded_columns(table.schema())).cloned());
            ControlFlow::<()>::Continue(())
        });
        let mut names = Self { folded };
        query.visit(&mut names).break_value().map_or(Ok(names), Err)
    }

    /// Turns a result column's bound name back into the one to show.
    pub fn restore(&self, name: &mut String) {
        name.truncate(name.find(REPEAT_MARK).unwrap_or(name.len()));
        if let Some(real) = self.folded.iter().find(|real| real.eq_ignore_ascii_case(name)) {
            name.clone_from(real);
        }
    }

    fn fold(&self, ident: &mut Ident) {
        if self.folded.contains(&ident.value) {
            ident.value.make_ascii_lowercase();
        }
    }
}

fn check_body(body: &SetExpr) -> ControlFlow<Error> {
    match body {
        SetExpr::SetOperation {
            op: op @ (SetOperator::Intersect | SetOperator::Except),
            set_quantifier: SetQuantifier::All,
            ..
        } => refuse(&format!("{op} ALL"), body),
        SetExpr::SetOperation { left, right, .. } => {
            check_body(left)?;
            check_body(right)
        }
        SetExpr::Insert(write) | SetExpr::Update(write) | SetExpr::Delete(write) | SetExpr::Merge(write) => {
            refuse(&format!("{} inside a query", super::keywords(write)), body)
        }
        _ => ControlFlow::Continue(()),
    }
}

/// The name that SQL gives a result column. The binder's own spell out types, as in `t.a + Int64(1)`.
fn column_name(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(ident) => normalised(ident),
        Expr::CompoundIdentifier(idents) => idents.last().map(normalised).unwrap_or_default(),
        Expr::Nested(inner) => column_name(inner),
        other => other.to_string(),
    }
}

impl VisitorMut for Names {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if !query.locks.is_empty() {
            return refuse("FOR UPDATE or FOR SHARE", &*query);
        }
        check_body(&query.body)
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        if let Some(into) = &select.into {
            return refuse("SELECT INTO", into);
        }
        if select.projection.is_empty() {
            return refuse("a query with no columns", &*select);
        }
        self.name_columns(select);
        super::using::resolve(select, &|ident| self.fold(ident))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                refuse("TABLESAMPLE", &*factor)
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::Identifier(ident) => self.fold(ident),
            Expr::CompoundIdentifier(idents) => {
                idents.last_mut().into_iter().for_each(|ident| self.fold(ident))
            }
            Expr::IsDistinctFrom(..) | Expr::IsNotDistinctFrom(..) => reassociate(expr),
            Expr::Value(value) => match &value.value {
                ast::Value::Number(number, _) if outgrows_decimals(number) => {
                    let text = ast::Value::SingleQuotedString(number.clone()).with_span(value.span);
                    *expr = Expr::TypedString(ast::TypedString {
                        data_type: ast::DataType::DoublePrecision,
                        value: text,
                        uses_odbc_syntax: false,
                    });
                }
                _ => {}
            },
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let null = || Expr::value(ast::Value::Null);
        match expr {
            // The binder names an expression without its casts, and takes equal names for equal expressions.
            Expr::Cast { expr: operand, data_type, .. } if !matches!(**operand, Expr::Value(_)) => {
                let label = Expr::IsNotNull(Box::new(Expr::value(ast::Value::SingleQuotedString(
                    data_type.to_string(),
                ))));
                *expr = case(label, std::mem::replace(expr, null()), None);
            }
            // It also takes ranks to be unsigned, and arithmetic on them to be decimal.
            Expr::Function(call)
                if call.over.is_some()
                    && RANKS.contains(&call.name.to_string().to_ascii_lowercase().as_str()) =>
            {
                let (rank, data_type) =
                    (Box::new(std::mem::replace(expr, null())), ast::DataType::BigInt(None));
                *expr = Expr::Cast {
                    kind: ast::CastKind::Cast,
                    expr: rank,
                    data_type,
                    array: false,
                    format: None,
                };
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

pub(super) fn case(condition: Expr, result: Expr, otherwise: Option<Expr>) -> Expr {
    let (conditions, token) =
        (vec![ast::CaseWhen { condition, result }], ast::helpers::attached_token::AttachedToken::empty);
    Expr::Case {
        case_token: token(),
        end_token: token(),
        operand: None,
        conditions,
        else_result: otherwise.map(Box::new),
    }
}

impl Names {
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
                    let (name, is_column) = (
                        column_name(expr),
                        matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)),
                    );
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
            } else if is_column {
                continue;
            }
            *item = SelectItem::ExprWithAlias {
                expr: std::mem::replace(expr, Expr::value(ast::Value::Null)),
                alias: name,
            };
        }
    }
}

/// Whether a number's exponent takes it beyond the 38 digits of a decimal.
fn outgrows_decimals(number: &str) -> bool {
    let Some((digits, exponent)) = number.split_once(['e', 'E']) else { return false };
    exponent.parse::<i16>().map_or(true, |exponent| digits.len() + usize::from(exponent.unsigned_abs()) > 38)
}

/// The parser takes everything after `IS DISTINCT FROM` as its operand, ANDs and ORs included.
fn reassociate(expr: &mut Expr) {
    let (Expr::IsDistinctFrom(_, operand) | Expr::IsNotDistinctFrom(_, operand)) = expr else { return };
    let Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, .. } = &mut **operand else {
        return;
    };
    let first = std::mem::replace(&mut **left, Expr::value(ast::Value::Null));
    let mut connective = std::mem::replace(&mut **operand, first);
    std::mem::swap(expr, &mut connective);
    if let Expr::BinaryOp { left, .. } = expr {
        **left = connective;
    }
}
