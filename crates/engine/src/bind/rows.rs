//! Tests on row values, such as `(a, b) < (1, 2)`, as tests on their fields. The binder would compare
//! structs, in which a NULL is a value like any other.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator::{self, And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or},
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, SelectItem,
};

use super::{
    build::{self, binary, joined, negated_if},
    functions::ROW_VALUE,
};
use crate::{Error, Result};

/// The fields of `(a, b)` or `ROW(a, b)`.
fn fields(expr: &Expr) -> Option<Vec<Expr>> {
    match expr {
        Expr::Tuple(fields) => Some(fields.clone()),
        Expr::Nested(inner) => fields(inner),
        Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("row") => {
            let FunctionArguments::List(list) = &call.args else { return None };
            let field = |arg: &FunctionArg| match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(field)) => Some(field.clone()),
                _ => None,
            };
            list.args.iter().map(field).collect()
        }
        _ => None,
    }
}

/// `test` of each field of `row` and its partner in `other`.
fn paired<T>(row: &[Expr], other: &Expr, test: impl Fn(Expr, Expr) -> T) -> Result<Vec<T>> {
    let misfit = || Error::new(format!("a row of {} values can only be compared with another", row.len()));
    let other = fields(other).filter(|other| other.len() == row.len()).ok_or_else(misfit)?;
    Ok(row.iter().cloned().zip(other).map(|(a, b)| test(a, b)).collect())
}

fn equal(row: &[Expr], other: &Expr) -> Result<Expr> {
    Ok(joined(And, paired(row, other, |a, b| binary(a, Eq, b))?))
}

/// The first pair of fields that are not equal decides.
fn ordered(row: &[Expr], op: &BinaryOperator, other: &Expr) -> Result<Option<Expr>> {
    let strict = if matches!(op, Lt | LtEq) { Lt } else { Gt };
    Ok(paired(row, other, |a, b| (a, b))?.into_iter().rfold(None, |later, (a, b)| {
        Some(match later {
            None => binary(a, op.clone(), b),
            Some(later) => {
                binary(binary(a.clone(), strict.clone(), b.clone()), Or, binary(binary(a, Eq, b), And, later))
            }
        })
    }))
}

/// What takes the place of `test`, if it is a test on a row value.
pub(super) fn by_fields(test: &Expr) -> Result<Option<Expr>> {
    let (Expr::BinaryOp { left: subject, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, .. }
    | Expr::IsDistinctFrom(subject, _)
    | Expr::IsNotDistinctFrom(subject, _)
    | Expr::IsNull(subject)
    | Expr::IsNotNull(subject)
    | Expr::InList { expr: subject, .. }
    | Expr::InSubquery { expr: subject, .. }
    | Expr::AnyOp { left: subject, compare_op: Eq, .. }
    | Expr::AllOp { left: subject, compare_op: NotEq, .. }) = test
    else {
        return Ok(None);
    };
    let Some(row) = fields(subject).filter(|row| !row.is_empty()) else { return Ok(None) };
    let each =
        |test: fn(Box<Expr>) -> Expr| joined(And, row.iter().cloned().map(Box::new).map(test).collect());
    let among = |subquery, negated| -> Result<Expr> {
        let packed = |columns| vec![SelectItem::UnnamedExpr(build::call(ROW_VALUE, columns))];
        let subquery = Box::new(build::around(subquery, row.len(), packed)?);
        Ok(Expr::InSubquery { expr: Box::new(build::call(ROW_VALUE, row.clone())), subquery, negated })
    };
    Ok(Some(match test {
        // The test moves into the subquery, whose columns are then at hand.
        Expr::BinaryOp { op, right, .. } if let Expr::Subquery(subquery) = &**right => {
            let compared = |columns| {
                vec![SelectItem::UnnamedExpr(binary((**subject).clone(), op.clone(), Expr::Tuple(columns)))]
            };
            Expr::Subquery(Box::new(build::around(subquery, row.len(), compared)?))
        }
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. } => match &**right {
            Expr::Subquery(subquery) => among(subquery, matches!(test, Expr::AllOp { .. }))?,
            _ => return Ok(None),
        },
        Expr::BinaryOp { op: op @ (Eq | NotEq), right, .. } => negated_if(*op == NotEq, equal(&row, right)?),
        Expr::BinaryOp { op, right, .. } => return ordered(&row, op, right),
        Expr::IsDistinctFrom(_, other) | Expr::IsNotDistinctFrom(_, other) => {
            let same = paired(&row, other, |a, b| {
                Expr::IsNotDistinctFrom(Box::new(a), Box::new(Expr::Nested(Box::new(b))))
            })?;
            negated_if(matches!(test, Expr::IsDistinctFrom(..)), joined(And, same))
        }
        Expr::InList { list, negated, .. } => negated_if(
            *negated,
            joined(Or, list.iter().map(|other| equal(&row, other)).collect::<Result<_>>()?),
        ),
        Expr::InSubquery { subquery, negated, .. } => among(subquery, *negated)?,
        Expr::IsNull(_) => each(Expr::IsNull),
        _ => each(Expr::IsNotNull),
    }))
}
