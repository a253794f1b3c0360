//! A short notation for the integer arithmetic that times and intervals are lowered to.

use arrow::datatypes::DataType;

use crate::plan::{Arithmetic, Comparison, Expr, Op};

/// A BIGINT expression.
#[derive(Clone)]
pub(super) struct Number(pub Expr);

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self(Expr::literal(value))
    }
}

impl Number {
    /// An integer, or the days or ticks of a time.
    pub fn of(expr: &Expr) -> Self {
        let expr =
            if expr.ty == DataType::Date32 { expr.clone().cast(&DataType::Int32) } else { expr.clone() };
        Self(expr.cast(&DataType::Int64))
    }

    /// The reverse of [`Self::of`].
    pub fn typed(self, ty: &DataType) -> Expr {
        if *ty == DataType::Date32 { self.0.cast(&DataType::Int32) } else { self.0 }.cast(ty)
    }

    pub fn is_zero(&self) -> bool {
        self.0 == Expr::literal(0i64)
    }

    fn unary(self, op: Op) -> Self {
        Self(Expr::new(op, vec![self.0], DataType::Int64))
    }

    pub fn with(self, op: Arithmetic, other: impl Into<Number>) -> Self {
        let (other, neutral) = (other.into(), matches!(op, Arithmetic::Multiply | Arithmetic::Divide));
        if op != Arithmetic::Remainder && other.0 == Expr::literal(i64::from(neutral)) {
            return self;
        }
        Self(Expr::new(Op::Arithmetic(op), vec![self.0, other.0], DataType::Int64))
    }

    pub fn plus(self, other: impl Into<Number>) -> Self {
        self.with(Arithmetic::Add, other)
    }

    pub fn minus(self, other: impl Into<Number>) -> Self {
        self.with(Arithmetic::Subtract, other)
    }

    pub fn times(self, factor: impl Into<Number>) -> Self {
        self.with(Arithmetic::Multiply, factor)
    }

    /// Rounds down.
    pub fn over(self, divisor: i64) -> Self {
        if divisor == 1 { self } else { self.unary(Op::Floored(divisor)) }
    }

    pub fn down_to(self, unit: i64) -> Self {
        self.over(unit).times(unit)
    }

    /// The remainder that is not negative, of a count of seconds or of anything longer.
    pub fn modulo(self, divisor: i64) -> Self {
        self.plus(divisor << 44).with(Arithmetic::Remainder, divisor)
    }

    /// The remainder that is not negative, of a count of any size.
    pub fn within(self, unit: i64) -> Self {
        self.clone().minus(self.down_to(unit))
    }

    /// This many parts of a `unit`, as a double.
    pub fn fraction_of(self, unit: i64) -> Expr {
        let args = vec![self.0.cast(&DataType::Float64), Expr::literal(unit as f64)];
        Expr::new(Op::Arithmetic(Arithmetic::Divide), args, DataType::Float64)
    }

    /// This if it is less than `limit`, and else `otherwise`.
    pub fn if_below(self, limit: Number, otherwise: Number) -> Self {
        let is_below = self.0.clone().compare(Comparison::Less, limit.0);
        Self(Expr::new(Op::Case, vec![is_below, self.0, otherwise.0], DataType::Int64))
    }

    pub fn month(self) -> Self {
        self.unary(Op::MonthOfDay)
    }

    pub fn first_day(self) -> Self {
        self.unary(Op::DayOfMonth)
    }

    /// The Monday on or before a day.
    pub fn monday(self) -> Self {
        self.plus(3).down_to(7).minus(3)
    }
}
