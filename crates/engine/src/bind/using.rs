//! `JOIN ... USING (k)`. The binder finds a bare `k` ambiguous in WHERE, and elsewhere takes it from the
//! left table even where an outer join makes that NULL. So each bare `k` is spelt out first.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, ObjectNamePart, Query, Select, SelectItem, TableFactor,
    VisitMut, VisitorMut,
};

use super::{
    normalised,
    syntax::{case, refuse},
};
use crate::Error;

/// What the shared columns stand for, outside subqueries.
#[derive(Default)]
struct Shared {
    columns: Vec<(String, Expr)>,
    depth: usize,
}

impl Shared {
    fn get(&self, ident: &Ident) -> Option<Expr> {
        self.columns
            .iter()
            .rfind(|column| column.0.eq_ignore_ascii_case(&ident.value))
            .map(|column| column.1.clone())
    }
}

impl VisitorMut for Shared {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let (Expr::Identifier(ident), 0) = (&*expr, self.depth)
            && let Some(column) = self.get(ident)
        {
            *expr = column;
        }
        ControlFlow::Continue(())
    }
}

fn qualified(table: &TableFactor, column: &Ident) -> Option<Expr> {
    let name = match table {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            &alias.name
        }
        TableFactor::Table { name, .. } => name.0.last()?.as_ident()?,
        _ => return None,
    };
    Some(Expr::CompoundIdentifier(vec![name.clone(), column.clone()]))
}

/// `fold` gives a column's name as the binder sees it.
pub(super) fn resolve(select: &mut Select, fold: &dyn Fn(&mut Ident)) -> ControlFlow<Error> {
    use JoinOperator::*;
    let has_wildcard = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    let (mut shared, mut left_is_wrong) = (Shared::default(), false);
    for from in &mut select.from {
        for (index, join) in from.joins.iter_mut().enumerate() {
            let (constraint, keeps) = match &mut join.join_operator {
                Join(constraint) | Inner(constraint) => (constraint, (false, false)),
                Left(constraint) | LeftOuter(constraint) => (constraint, (true, false)),
                Right(constraint) | RightOuter(constraint) => (constraint, (false, true)),
                FullOuter(constraint) => (constraint, (true, true)),
                _ => continue,
            };
            let names = match constraint {
                JoinConstraint::Natural if keeps.1 || left_is_wrong => {
                    return refuse("NATURAL in or after a right or full join", &join.relation);
                }
                JoinConstraint::Using(_) if left_is_wrong => {
                    return refuse("USING after a right or full join that has USING", &join.relation);
                }
                JoinConstraint::Using(_) if keeps.1 && has_wildcard => {
                    return refuse("SELECT * of a right or full join with USING", &join.relation);
                }
                JoinConstraint::Using(names) => names,
                _ => continue,
            };
            left_is_wrong = keeps.1;
            for part in names.iter_mut().flat_map(|name| &mut name.0) {
                let ObjectNamePart::Identifier(name) = part else { continue };
                fold(name);
                let left =
                    shared.get(name).or_else(|| qualified(&from.relation, name).filter(|_| index == 0));
                let right = qualified(&join.relation, name);
                let column = match keeps {
                    (false, false) => left.or(right),
                    (true, false) => left,
                    (false, true) => right,
                    (true, true) => left
                        .zip(right)
                        .map(|(left, right)| case(Expr::IsNull(Box::new(left.clone())), right, Some(left))),
                };
                match column {
                    Some(column) => shared.columns.push((normalised(name), column)),
                    None if keeps.1 => {
                        return refuse(
                            "USING in a right or full join of other than two named tables",
                            &join.relation,
                        );
                    }
                    None => {}
                }
            }
        }
    }
    if shared.columns.is_empty() {
        return ControlFlow::Continue(());
    }
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(Expr::Identifier(name)) = item
            && shared.get(name).is_some()
        {
            *item = SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name.clone() };
        }
    }
    VisitMut::visit(select, &mut shared)
}
