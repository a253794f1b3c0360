//! `JOIN ... USING (k)` and NATURAL, spelt out as conditions. The binder finds a bare `k` ambiguous in WHERE,
//! takes it from the left table even where an outer join makes that NULL, and misplaces it in `*`.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, JoinConstraint, JoinOperator, VisitMut};

use super::{build, normalised};
use crate::{Error, Result};

/// A column of a FROM clause.
#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub value: Expr,
    /// Whether it stands for a column of each side of a join.
    pub is_merged: bool,
}

/// The one column that a bare name can mean.
fn find(columns: &[Column], name: &str) -> Option<usize> {
    let only = |test: fn(&str, &str) -> bool| {
        let mut places = (0..columns.len()).filter(|&place| test(&columns[place].name, name));
        places.next().filter(|_| places.next().is_none())
    };
    only(str::eq_ignore_ascii_case)
        .or_else(|| only(|a, b| a == b && a.bytes().any(|byte| byte.is_ascii_uppercase())))
}

/// Replaces the bare names of the `columns` that are `chosen` by what they stand for.
pub(super) fn qualify(node: &mut impl VisitMut, columns: &[Column], chosen: impl Fn(&Column) -> bool) {
    build::own_expressions(node, |expr| {
        if let Expr::Identifier(name) = expr
            && let Some(column) =
                find(columns, &normalised(name)).map(|place| &columns[place]).filter(|column| chosen(column))
        {
            *expr = column.value.clone();
        }
    });
}

pub(super) fn spell_out(node: &mut impl VisitMut, columns: &[Column]) {
    qualify(node, columns, |column| column.is_merged);
}

pub(super) fn constraint(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => {
            Some(on)
        }
        LeftSemi(on) | LeftAnti(on) | RightSemi(on) | RightAnti(on) => Some(on),
        _ => None,
    }
}

/// Turns the join's USING or NATURAL into ON, and returns its columns.
pub(super) fn merge(
    operator: &mut JoinOperator,
    names: Vec<String>,
    mut sides: [Vec<Column>; 2],
) -> Result<Vec<Column>> {
    let (mut merged, mut equalities) = (Vec::new(), Vec::new());
    for name in names {
        let mut take = |side: usize| {
            let missing = || Error::new(format!("column {name} must be once in each side of the join"));
            find(&sides[side], &name).map(|place| sides[side].remove(place)).ok_or_else(missing)
        };
        let (left, right) = (take(0)?, take(1)?.value);
        equalities.push(build::binary(left.value.clone(), BinaryOperator::Eq, right.clone()));
        let value = match operator {
            JoinOperator::FullOuter(_) => build::call("coalesce", vec![left.value, right]),
            JoinOperator::Right(_) | JoinOperator::RightOuter(_) => right,
            JoinOperator::RightSemi(_) | JoinOperator::RightAnti(_) => right,
            _ => left.value,
        };
        merged.push(Column { name: left.name, value, is_merged: true });
    }
    if let Some(constraint) = constraint(operator) {
        *constraint = JoinConstraint::On(build::joined(BinaryOperator::And, equalities));
    }
    Ok([merged, kept(operator, sides)].concat())
}

/// The columns of those sides that the join has in its result.
pub(super) fn kept(operator: &JoinOperator, [left, right]: [Vec<Column>; 2]) -> Vec<Column> {
    match operator {
        JoinOperator::LeftSemi(_) | JoinOperator::LeftAnti(_) => left,
        JoinOperator::RightSemi(_) | JoinOperator::RightAnti(_) => right,
        _ => [left, right].concat(),
    }
}
