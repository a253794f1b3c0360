//! Computes once what an operator's expressions repeat. DataFusion would do that in its optimiser, which does not run.

use datafusion::logical_expr::{self as df, LogicalPlan};
use hashbrown::HashMap;

use super::{expr::translate, name, plan::project};
use crate::{
    Result,
    plan::{Expr, Id, Op, Operator},
};

/// Each part is hashed whole, so the search is quadratic in an expression's depth.
const MAX_PARTS: usize = 2000;

#[derive(Default)]
struct Uses {
    count: usize,
    /// One of them is computed for every row, so doing that first brings no new error.
    is_certain: bool,
}

fn count<'a>(expr: &'a Expr, is_certain: bool, uses: &mut HashMap<&'a Expr, Uses>) {
    if expr.args.is_empty() {
        return;
    }
    let own = uses.entry(expr).or_default();
    (own.count, own.is_certain) = (own.count + 1, own.is_certain || is_certain);
    let certain_args = match expr.op {
        Op::And | Op::Or => 0,
        Op::Case | Op::Coalesce => 1,
        _ => expr.args.len(),
    };
    for (position, arg) in expr.args.iter().enumerate() {
        count(arg, is_certain && position < certain_args, uses);
    }
}

/// The columns for repeats are seen by one operator alone, and are numbered from the far end.
fn id_of(repeat: usize) -> Id {
    Id(u32::MAX - repeat as u32)
}

/// If `operator` repeats anything: `input` with a column for each repeat, and the operator that reads those.
pub(super) fn computed_first(
    input: &LogicalPlan,
    operator: &Operator,
) -> Result<Option<(LogicalPlan, Operator)>> {
    let (exprs, mut uses) = (operator.expressions(), HashMap::new());
    if exprs.iter().map(|expr| expr.size_with(&[])).sum::<usize>() > MAX_PARTS {
        return Ok(None);
    }
    exprs.into_iter().for_each(|expr| count(expr, true, &mut uses));
    uses.retain(|expr, uses| uses.count > 1 && uses.is_certain && !expr.is_constant() && !expr.is_volatile());
    if uses.is_empty() {
        return Ok(None);
    }
    let (mut operator, mut repeats) = (operator.clone(), Vec::new());
    let mut replace = |expr: &mut Expr| {
        if uses.contains_key(&*expr) {
            let known = repeats.iter().position(|known| known == expr);
            let column = Expr::column(id_of(known.unwrap_or(repeats.len())), expr.ty.clone());
            repeats.extend(Some(std::mem::replace(expr, column)).filter(|_| known.is_none()));
        }
    };
    operator.expressions_mut().into_iter().for_each(|expr| expr.visit_mut(&mut replace));
    let passed = input.schema().columns().into_iter().map(df::Expr::Column);
    let added = repeats.iter().enumerate().map(|(repeat, expr)| translate(expr).alias(name(id_of(repeat))));
    Ok(Some((project(input.clone(), passed.chain(added).collect())?, operator)))
}
