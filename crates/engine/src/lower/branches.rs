//! What is computed apart from the expression that it is in: subqueries, and parts too large to stay there.
//! Under CASE and `coalesce` those must not fail for the rows that take another branch.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{self as df, expr::Case};

use super::{Bound, Lowering, expr::case, operators::compare};
use crate::{
    Result,
    plan::{Comparison, Expr, Op, Operator},
};

/// Many operations repeat an operand, so nesting them would double an expression's size at each level, DataFusion
/// takes cubic time in its depth, and the GPU's stack is short. A part that is larger or deeper than this becomes a
/// column.
const MAX_SIZE: usize = 2000;
const MAX_DEPTH: usize = 18;

pub(super) struct Premise {
    subject: Expr,
    is: Is,
}

enum Is {
    True,
    NotTrue,
    Null,
}

/// The size and the depth that an expression has on the CPU, which repeats the operands that settle one early.
fn extent(expr: &Expr) -> (usize, usize) {
    let operands = if expr.op == Op::In { &expr.args[..1] } else { &expr.args };
    let copies = if matches!(expr.op, Op::Coalesce | Op::And | Op::Or) { 2 } else { 1 };
    operands.iter().map(extent).fold((1, 1), |(size, depth), operand| {
        (size.saturating_add(operand.0.saturating_mul(copies)), depth.max(operand.1 + 1))
    })
}

impl Lowering {
    /// True at least for the rows that come to need the expression being lowered.
    pub(super) fn is_needed(&self) -> Expr {
        let test = |Premise { subject, is }: &Premise| {
            let is_true = || subject.clone().compare(Comparison::NotDistinct, Expr::literal(true));
            match is {
                Is::True => is_true(),
                Is::NotTrue => is_true().negated(),
                Is::Null => subject.clone().null_test(),
            }
        };
        Expr::all(self.premises.iter().filter(|premise| !premise.subject.is_volatile()).map(test).collect())
    }

    /// `expr`, or a column of its values if it is large.
    pub(super) fn kept_small(&mut self, expr: Expr, input: &mut Bound) -> Expr {
        let (size, depth) = extent(&expr);
        if size <= MAX_SIZE && depth <= MAX_DEPTH {
            return expr;
        }
        let id = self.columns.fresh("part", expr.ty.clone());
        let expr = if expr.may_fail() { expr.only_if(self.is_needed()) } else { expr };
        input.node = input.node.take().then(Operator::Map(vec![(id, expr)]));
        self.steps += 1;
        self.columns.expr(id)
    }

    fn subjects_from(&mut self, first: usize) -> Vec<Expr> {
        self.premises.drain(first..).map(|premise| premise.subject).collect()
    }

    pub(super) fn case(&mut self, arms: &Case, input: &mut Bound) -> Result<Expr> {
        let subject = arms.expr.as_ref().map(|subject| self.expr(subject, input)).transpose()?;
        let (first, mut results) = (self.premises.len(), Vec::new());
        for (arm, (when, then)) in arms.when_then_expr.iter().enumerate() {
            let condition = match &subject {
                Some(subject) => compare(subject.clone(), Comparison::Equal, self.expr(when, input)?)?,
                None => self.condition(when, input)?.boolean("WHEN")?,
            };
            self.premises.push(Premise { subject: condition, is: Is::True });
            results.push(self.expr(then, input)?);
            self.premises[first + arm].is = Is::NotTrue;
        }
        results.push(match &arms.else_expr {
            Some(otherwise) => self.expr(otherwise, input)?,
            None => Expr::null(&DataType::Null),
        });
        case(self.subjects_from(first), results)
    }

    /// The arguments of `coalesce`.
    pub(super) fn alternatives(&mut self, args: &[df::Expr], input: &mut Bound) -> Result<Vec<Expr>> {
        let first = self.premises.len();
        for arg in args {
            let subject = self.expr(arg, input)?;
            self.premises.push(Premise { subject, is: Is::Null });
        }
        Ok(self.subjects_from(first))
    }
}
