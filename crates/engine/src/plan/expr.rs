//! Scalar expressions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{
    common::ScalarValue,
    logical_expr::{self, ScalarUDF, Volatility},
};
use serde::{Deserialize, Serialize};

use super::{Arithmetic, Comparison, Id, encoding};
use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    #[serde(with = "encoding::by_form")]
    pub ty: DataType,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Op {
    Column(Id),
    Literal(#[serde(with = "encoding::by_form")] ScalarValue),
    /// The one value of a column of a subplan, which becomes a literal before the operator runs.
    Subquery(usize, Id),
    /// `$1` is 0. Only a plan that is made for its types, and never runs, has these.
    Parameter(usize),
    And,
    Or,
    Not,
    IsNull,
    Compare(#[serde(with = "encoding::ComparisonForm")] Comparison),
    /// The first argument is one of the others, which are literals and not NULL.
    In,
    /// Pairs of a condition and a result, and then the result otherwise.
    Case,
    Coalesce,
    /// The first argument, but this [deferred](Error::deferred) error where the second is true.
    FailIf(Arc<str>),
    /// On numbers. Exact ones keep their own scales.
    Arithmetic(#[serde(with = "encoding::ArithmeticForm")] Arithmetic),
    Negate,
    Abs,
    Sqrt,
    /// An exact sum over a count, rounded once.
    Average,
    /// An exact number's digits, as a decimal without a scale.
    Unscaled,
    /// A BIGINT over a positive number, rounded down.
    Floored(i64),
    /// The functions of `basalt_operators::calendar`.
    MonthOfDay,
    DayOfMonth,
    Cast,
    TryCast,
    /// The escape is the backslash.
    Like {
        ignore_case: bool,
    },
    /// An operator or a function that is left to DataFusion.
    Binary(#[serde(with = "encoding::by_form")] logical_expr::Operator),
    Function(#[serde(with = "encoding::by_form")] Arc<ScalarUDF>),
}

impl Expr {
    pub fn column(id: Id, ty: DataType) -> Self {
        Self { op: Op::Column(id), args: Vec::new(), ty }
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        Self { ty: value.data_type(), op: Op::Literal(value), args: Vec::new() }
    }

    pub fn null(ty: &DataType) -> Self {
        Self {
            op: Op::Literal(ScalarValue::try_new_null(ty).unwrap_or(ScalarValue::Null)),
            args: Vec::new(),
            ty: ty.clone(),
        }
    }

    pub fn predicate(op: Op, args: Vec<Expr>) -> Self {
        Self::new(op, args, DataType::Boolean)
    }

    pub fn all(conjuncts: Vec<Expr>) -> Self {
        Self::predicate(Op::And, conjuncts)
    }

    pub fn negated(self) -> Self {
        Self::predicate(Op::Not, vec![self])
    }

    pub fn null_test(self) -> Self {
        Self::predicate(Op::IsNull, vec![self])
    }

    /// Compares with an expression of the same type.
    pub fn compare(self, comparison: Comparison, other: Expr) -> Self {
        Self::predicate(Op::Compare(comparison), vec![self, other])
    }

    pub fn cast(self, ty: &DataType) -> Self {
        Self::new(Op::Cast, vec![self], ty.clone())
    }

    /// This where `condition` is true, and NULL elsewhere.
    pub fn only_if(self, condition: Expr) -> Self {
        let ty = self.ty.clone();
        Self::new(Op::Case, vec![condition, self, Self::null(&ty)], ty)
    }

    /// This, but an error where `condition` is true.
    pub fn fail_if(self, condition: Expr, error: &Error) -> Self {
        let ty = self.ty.clone();
        Self::new(Op::FailIf(error.deferred().into()), vec![self, condition], ty)
    }

    pub fn coalesce(self, other: Expr) -> Self {
        let ty = self.ty.clone();
        Self::new(Op::Coalesce, vec![self, other], ty)
    }

    pub fn as_column(&self) -> Option<Id> {
        if let Op::Column(id) = self.op { Some(id) } else { None }
    }

    pub fn as_literal(&self) -> Option<&ScalarValue> {
        if let Op::Literal(value) = &self.op { Some(value) } else { None }
    }

    pub fn is(&self, truth: bool) -> bool {
        self.as_literal() == Some(&ScalarValue::Boolean(Some(truth)))
    }

    pub fn is_null_literal(&self) -> bool {
        self.as_literal().is_some_and(ScalarValue::is_null)
    }

    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }

    pub fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        visit(self);
        self.args.iter().for_each(|arg| arg.visit(visit));
    }

    /// For changes that leave nothing to simplify.
    pub fn visit_mut(&mut self, visit: &mut impl FnMut(&mut Expr)) {
        visit(self);
        self.args.iter_mut().for_each(|arg| arg.visit_mut(visit));
    }

    /// The columns that this reads, each once.
    pub fn columns(&self) -> Vec<Id> {
        let mut ids = Vec::new();
        self.visit(&mut |expr| ids.extend(expr.as_column()));
        Id::distinct(ids)
    }

    pub fn is_constant(&self) -> bool {
        !self.any(&|expr| expr.as_column().is_some()) && !self.is_volatile()
    }

    pub fn is_volatile(&self) -> bool {
        self.any(&|expr| matches!(&expr.op, Op::Function(udf) if udf.signature().volatility == Volatility::Volatile))
    }

    /// Whether some value could make this an error.
    pub fn may_fail(&self) -> bool {
        use Op::*;
        self.any(&|expr| match expr.op {
            Cast => !super::coerce::widens(&expr.args[0].ty, &expr.ty),
            Arithmetic(op) => match (op, &expr.ty) {
                (super::Arithmetic::Divide | super::Arithmetic::Remainder, DataType::Float64) => {
                    !matches!(expr.args[1].as_literal(), Some(&ScalarValue::Float64(Some(divisor))) if divisor != 0.0)
                }
                (super::Arithmetic::Divide | super::Arithmetic::Remainder, _) => true,
                // A decimal result has room for any operands, unless its digits were cut to the most.
                (_, ty) => !matches!(ty, DataType::Float64 | DataType::Decimal128(..38, _)),
            },
            Negate | Abs => !matches!(expr.ty, DataType::Float64 | DataType::Decimal128(..)),
            FailIf(_) | Sqrt | Binary(_) | Function(_) => true,
            _ => false,
        })
    }

    pub fn conjuncts(self) -> Vec<Expr> {
        match self.op {
            Op::And => self.args,
            _ if self.is(true) => Vec::new(),
            _ => vec![self],
        }
    }

    /// Replaces the leaves for which `replace` has something, and simplifies what that changes.
    pub fn substitute(&self, replace: &impl Fn(&Expr) -> Option<Expr>) -> Expr {
        if self.args.is_empty() {
            return replace(self).unwrap_or_else(|| self.clone());
        }
        Self::new(
            self.op.clone(),
            self.args.iter().map(|arg| arg.substitute(replace)).collect(),
            self.ty.clone(),
        )
    }

    /// Replaces columns by their `definitions`.
    pub fn inline(&self, definitions: &[(Id, Expr)]) -> Expr {
        self.substitute(&|leaf| {
            definitions.iter().find(|(id, _)| leaf.as_column() == Some(*id)).map(|(_, expr)| expr.clone())
        })
    }

    /// How many operations and leaves [`Self::inline`] would give at most.
    pub fn size_with(&self, definitions: &[(Id, Expr)]) -> usize {
        match self.as_column().and_then(|id| definitions.iter().find(|definition| definition.0 == id)) {
            Some((_, expr)) => expr.size_with(&[]),
            None => 1 + self.args.iter().map(|arg| arg.size_with(definitions)).sum::<usize>(),
        }
    }

    pub fn rename(&self, rename: &impl Fn(Id) -> Option<Id>) -> Expr {
        self.substitute(&|leaf| Some(Expr::column(rename(leaf.as_column()?)?, leaf.ty.clone())))
    }

    /// Whether this is NULL when every column for which `is_null` holds is.
    pub fn is_null_when(&self, is_null: &impl Fn(Id) -> bool) -> bool {
        use Op::*;
        match &self.op {
            Column(id) => is_null(*id),
            Compare(Comparison::NotDistinct) => false,
            Not
            | Compare(_)
            | In
            | Arithmetic(_)
            | Negate
            | Abs
            | Sqrt
            | Average
            | Unscaled
            | Cast
            | TryCast
            | Like { .. } => self.args.iter().any(|arg| arg.is_null_when(is_null)),
            _ => false,
        }
    }

    /// Whether this cannot be true when every column for which `is_null` holds is NULL.
    pub fn rejects_nulls(&self, is_null: &impl Fn(Id) -> bool) -> bool {
        match &self.op {
            Op::And => self.args.iter().any(|arg| arg.rejects_nulls(is_null)),
            Op::Or => self.args.iter().all(|arg| arg.rejects_nulls(is_null)),
            Op::Not if self.args[0].op == Op::IsNull => self.args[0].args[0].is_null_when(is_null),
            _ => self.is_null_when(is_null),
        }
    }
}
