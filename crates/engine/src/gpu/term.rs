//! Expressions as terms of the expression kernel. What it has no step for is tabulated on the CPU.

use arrow::datatypes::{DataType, TimeUnit};
use basalt_operators::{DeviceColumn, FloatFunction, Term};
use datafusion::common::ScalarValue;

use super::{Scope, condition::codes_around};
use crate::{
    Error, Result,
    cpu::{exact_value, negative_root},
    plan::{Arithmetic, Comparison, Expr, Op, SortKey, is_exact, is_opaque, scale},
};

/// A longer list is tabulated rather than compared item by item.
const MAX_COMPARED_ITEMS: usize = 8;

fn ticks_per_day(ty: &DataType) -> Option<i128> {
    match ty {
        DataType::Timestamp(TimeUnit::Microsecond, _) => Some(86_400_000_000),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => Some(86_400_000_000_000),
        _ => None,
    }
}

fn casts_natively(from: &DataType, to: &DataType) -> bool {
    let is_number = |ty: &DataType| is_exact(ty) || ty.is_floating();
    match (from, to) {
        (DataType::Date32, DataType::Int32) | (DataType::Int32, DataType::Date32) => true,
        (ticks, DataType::Int64) | (DataType::Int64, ticks)
            if matches!(ticks, DataType::Timestamp(..) | DataType::Time64(_) | DataType::Duration(_)) =>
        {
            true
        }
        (DataType::Timestamp(from, _), DataType::Timestamp(to, _)) => from == to,
        (DataType::Date32, stamp) | (stamp, DataType::Date32) => ticks_per_day(stamp).is_some(),
        (DataType::Boolean, to) => to.is_integer(),
        _ => is_number(from) && is_number(to),
    }
}

/// The digits of `round(x, digits)`, if they are a literal of a sensible size.
fn rounding_digits(expr: &Expr) -> Option<i32> {
    let digits = expr.args.get(1).map_or(Some(0), |digits| exact_value(digits.as_literal()?))?;
    (0..=22).contains(&digits).then_some(digits as i32)
}

/// Whether the kernel has steps for the operation at the top of `expr`.
pub(super) fn is_native(expr: &Expr) -> bool {
    if is_opaque(&expr.ty) || expr.args.iter().any(|arg| is_opaque(&arg.ty)) {
        return false;
    }
    let first = expr.args.first().map_or(&expr.ty, |arg| &arg.ty);
    match &expr.op {
        Op::In => expr.args.len() <= MAX_COMPARED_ITEMS + 1,
        Op::Arithmetic(op) => {
            is_exact(&expr.ty) && expr.args.iter().all(|arg| is_exact(&arg.ty))
                || expr.ty.is_floating() && *op != Arithmetic::Remainder
        }
        Op::Negate => is_exact(first) || first.is_floating(),
        Op::Cast => casts_natively(first, &expr.ty),
        Op::Function(udf) => match udf.name() {
            "round" => rounding_digits(expr).is_some_and(|digits| {
                expr.ty == DataType::Float64 || is_exact(first) && scale(&expr.ty) == digits.min(scale(first))
            }),
            "floor" | "ceil" => expr.ty.is_floating() && expr.args.len() == 1,
            _ => false,
        },
        Op::Subquery(..) | Op::Parameter(_) | Op::TryCast | Op::Like { .. } | Op::Binary(_) => false,
        _ => true,
    }
}

fn double(value: f64) -> Term {
    Term::float(DataType::Float64, value)
}

fn with_doubles(a: Term, op: Arithmetic, b: Term) -> Term {
    a.arithmetic(op, b, DataType::Float64)
}

fn literal(value: &ScalarValue, ty: &DataType) -> Result<Term> {
    Ok(match (value, exact_value(value)) {
        _ if value.is_null() => Term::null(ty.clone()),
        (_, Some(exact)) => Term::exact(ty.clone(), exact),
        (&ScalarValue::Float64(Some(value)), _) => double(value),
        (&ScalarValue::Float32(Some(value)), _) => Term::float(DataType::Float32, value.into()),
        _ => Term::text(&value.to_array()?),
    })
}

fn cast(term: Term, to: &DataType) -> Term {
    let from = term.data_type().clone();
    match (from.is_floating(), to.is_floating()) {
        (true, true) => term.narrowed(to.clone()),
        (true, false) if to.is_integer() => term.to_exact(to.clone(), true),
        (true, false) => with_doubles(term, Arithmetic::Multiply, double(10f64.powi(scale(to))))
            .to_exact(to.clone(), false),
        (false, true) => term.to_nearest(scale(&from), to.clone()),
        (false, false) => match (ticks_per_day(&from), ticks_per_day(to)) {
            (Some(ticks), _) if *to == DataType::Date32 => term.floored(ticks).cast_exact(to.clone()),
            (_, Some(ticks)) if from == DataType::Date32 => {
                term.arithmetic(Arithmetic::Multiply, Term::exact(DataType::Int64, ticks), to.clone())
            }
            _ => term.rescaled(scale(to) - scale(&from)).cast_exact(to.clone()),
        },
    }
}

impl Scope<'_> {
    /// The values of `expr`.
    pub fn column(&self, expr: &Expr) -> Result<DeviceColumn> {
        match &expr.op {
            Op::Column(id) => self.relation.column(*id).cloned(),
            Op::Literal(value) => Ok(self.gpu.repeat(&value.to_array()?, self.relation.rows)?),
            _ if self.has_string_kernel(expr) => self.string_function(expr),
            _ if self.is_tabulated(expr) => self.tabulated_column(expr),
            _ => Ok(self.gpu.evaluate(self.relation.rows, self.term(expr)?)?),
        }
    }

    pub fn columns<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<DeviceColumn>> {
        let mut done: Vec<(&Expr, DeviceColumn)> = Vec::new();
        for expr in exprs {
            let known = done.iter().find(|known| known.0 == expr).map(|known| known.1.clone());
            done.push((expr, known.map_or_else(|| self.column(expr), Ok)?));
        }
        Ok(done.into_iter().map(|done| done.1).collect())
    }

    pub fn sort_keys(&self, keys: &[SortKey]) -> Result<Vec<basalt_operators::SortKey>> {
        let key = |(column, key): (_, &SortKey)| basalt_operators::SortKey {
            column,
            descending: key.descending,
            nulls_first: key.nulls_first,
        };
        Ok(self.columns(keys.iter().map(|key| &key.expr))?.into_iter().zip(keys).map(key).collect())
    }

    pub(super) fn term(&self, expr: &Expr) -> Result<Term> {
        if self.has_string_kernel(expr) {
            return Ok(Term::column(&self.string_function(expr)?));
        }
        if self.is_tabulated(expr) {
            return self.tabulated_term(expr);
        }
        let arg = |index: usize| self.term(&expr.args[index]);
        let fold = |combine: fn(Term, Term) -> Term| {
            (1..expr.args.len()).try_fold(arg(0)?, |all, index| Ok::<_, Error>(combine(all, arg(index)?)))
        };
        let ty = expr.ty.clone();
        Ok(match &expr.op {
            Op::Column(id) => Term::column(self.relation.column(*id)?),
            Op::Literal(value) => literal(value, &ty)?,
            Op::And => fold(Term::and)?,
            Op::Or => fold(Term::or)?,
            Op::Coalesce => fold(Term::coalesce)?,
            Op::Not => arg(0)?.negated(),
            Op::IsNull => arg(0)?.null_test(),
            Op::Compare(comparison) => self.compare(&expr.args[0], *comparison, &expr.args[1])?,
            Op::In => {
                let equals = |item| self.compare(&expr.args[0], Comparison::Equal, item);
                expr.args[2..]
                    .iter()
                    .try_fold(equals(&expr.args[1])?, |any, item| Ok::<_, Error>(any.or(equals(item)?)))?
            }
            // From the last arm up, which keeps the stack shallow.
            Op::Case => (0..expr.args.len() / 2).try_rfold(arg(expr.args.len() - 1)?, |otherwise, arm| {
                Ok::<_, Error>(otherwise.unless(arg(2 * arm)?, arg(2 * arm + 1)?))
            })?,
            Op::FailIf(message) => arg(0)?.fail_if(arg(1)?, message),
            Op::Arithmetic(Arithmetic::Multiply) => arg(0)?.arithmetic(Arithmetic::Multiply, arg(1)?, ty),
            Op::Arithmetic(op) => {
                let aligned = |index: usize| {
                    Ok::<_, Error>(arg(index)?.rescaled(scale(&expr.ty) - scale(&expr.args[index].ty)))
                };
                aligned(0)?.arithmetic(*op, aligned(1)?, ty)
            }
            Op::Negate if ty.is_floating() => arg(0)?.float_function(FloatFunction::Negate),
            Op::Negate => Term::exact(ty.clone(), 0).arithmetic(Arithmetic::Subtract, arg(0)?, ty),
            Op::Abs if ty.is_floating() => arg(0)?.float_function(FloatFunction::Abs),
            Op::Abs => arg(0)?.abs(),
            Op::Sqrt => {
                let value = arg(0)?;
                let negative = value.clone().compare(self.gpu, Comparison::Less, double(0.0))?;
                value.fail_if(negative, &negative_root()).float_function(FloatFunction::Sqrt)
            }
            Op::Average => {
                let divisor = with_doubles(
                    arg(1)?.to_double(),
                    Arithmetic::Multiply,
                    double(10f64.powi(scale(&expr.args[0].ty))),
                );
                with_doubles(arg(0)?.to_double(), Arithmetic::Divide, divisor)
            }
            Op::Unscaled => arg(0)?.cast_exact(ty),
            Op::Floored(divisor) => arg(0)?.floored((*divisor).into()),
            Op::MonthOfDay => arg(0)?.month_of_day(),
            Op::DayOfMonth => arg(0)?.day_of_month(),
            Op::Cast => cast(arg(0)?, &ty),
            Op::Function(udf) if udf.name() == "floor" => arg(0)?.float_function(FloatFunction::Floor),
            Op::Function(udf) if udf.name() == "ceil" => arg(0)?.float_function(FloatFunction::Ceil),
            Op::Function(_) if is_exact(&ty) => cast(arg(0)?, &ty),
            Op::Function(_) => {
                let factor = || double(10f64.powi(rounding_digits(expr).unwrap_or(0)));
                with_doubles(
                    with_doubles(arg(0)?, Arithmetic::Multiply, factor())
                        .float_function(FloatFunction::Round),
                    Arithmetic::Divide,
                    factor(),
                )
            }
            Op::Subquery(..) | Op::Parameter(_) | Op::TryCast | Op::Like { .. } | Op::Binary(_) => {
                return Err(Error::internal("this operation is tabulated"));
            }
        })
    }

    fn compare(&self, a: &Expr, comparison: Comparison, b: &Expr) -> Result<Term> {
        // Finding text in the column's dictionary spares merging it in.
        if let (Some(id), Some(value @ ScalarValue::Utf8View(Some(_)))) = (a.as_column(), b.as_literal()) {
            let column = self.relation.column(id)?;
            let (first, end) = codes_around(column.domain(), value)?;
            let (comparison, code) = match comparison {
                Comparison::Less | Comparison::GreaterOrEqual => (comparison, first),
                Comparison::LessOrEqual => (Comparison::Less, end),
                Comparison::Greater => (Comparison::GreaterOrEqual, end),
                _ => (comparison, if first < end { first } else { 0 }),
            };
            return Ok(Term::code(column).compare(
                self.gpu,
                comparison,
                Term::exact(DataType::Int64, code as i128),
            )?);
        }
        Ok(self.term(a)?.compare(self.gpu, comparison, self.term(b)?)?)
    }
}
