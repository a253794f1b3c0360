//! Long chains of one operator, as tools generate them. The binder takes quadratic time or worse in the depth
//! of a tree, so these become shallow ones.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator::{self, And, Divide, Minus, Modulo, Multiply, Or, Plus},
    Expr, SetExpr,
    SetOperator::Union,
    SetQuantifier::All,
    Values,
};

use super::build::{self, take};
use crate::{Result, limits};

/// The function of an operand and then pairs of an arithmetic operator and an operand, applied in turn.
pub(crate) const CHAIN: &str = "chain of operators";

/// A shorter chain is left as it is, so that GROUP BY can still name its beginning.
const LONG: usize = 32;

/// If `expr` starts a long chain of the `operators`, its first operand and the steps that follow.
fn unchain(expr: &mut Expr, operators: &[BinaryOperator]) -> Option<(Expr, Vec<(BinaryOperator, Expr)>)> {
    let is_link = |expr: &Expr| matches!(expr, Expr::BinaryOp { op, .. } if operators.contains(op));
    let links = std::iter::successors(Some(&*expr), |expr| match expr {
        Expr::BinaryOp { left, .. } => Some(&**left),
        _ => None,
    });
    links.take_while(|link| is_link(link)).nth(LONG)?;
    let (mut first, mut steps) = (take(expr), Vec::new());
    while is_link(&first)
        && let Expr::BinaryOp { left, op, right } = first
    {
        steps.push((op, *right));
        first = *left;
    }
    steps.reverse();
    Some((first, steps))
}

pub(super) fn flatten(expr: &mut Expr) -> Result<()> {
    for connective in [And, Or] {
        if let Some((first, steps)) = unchain(expr, std::slice::from_ref(&connective)) {
            *expr = build::joined(
                connective,
                [first].into_iter().chain(steps.into_iter().map(|step| step.1)).collect(),
            );
        }
    }
    if let Some((first, steps)) = unchain(expr, &[Plus, Minus, Multiply, Divide, Modulo]) {
        limits::TERMS.check(steps.len() + 1)?;
        let steps = steps.into_iter().flat_map(|(op, operand)| [build::text(op), operand]);
        *expr = build::call(CHAIN, [first].into_iter().chain(steps).collect());
    }
    Ok(())
}

/// Turns a chain of UNION ALLs into a balanced tree.
pub(super) fn balance_union(body: &mut SetExpr) {
    fn tree(mut branches: Vec<SetExpr>) -> SetExpr {
        if branches.len() == 1 {
            return branches.remove(0);
        }
        let right = Box::new(tree(branches.split_off(branches.len() / 2)));
        SetExpr::SetOperation { left: Box::new(tree(branches)), op: Union, set_quantifier: All, right }
    }
    let is_link =
        |body: &SetExpr| matches!(body, SetExpr::SetOperation { op: Union, set_quantifier: All, .. });
    let nothing = SetExpr::Values(Values { explicit_row: false, value_keyword: false, rows: Vec::new() });
    let (mut first, mut branches) = (std::mem::replace(body, nothing), Vec::new());
    while is_link(&first)
        && let SetExpr::SetOperation { left, right, .. } = first
    {
        branches.push(*right);
        first = *left;
    }
    branches.push(first);
    branches.reverse();
    *body = tree(branches);
}
