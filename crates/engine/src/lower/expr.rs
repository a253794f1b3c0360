//! Lowering scalar expressions.

use arrow::datatypes::DataType;
use basalt_column::canonical_type;
use datafusion::{
    common::{Column, ScalarValue},
    logical_expr::{
        self as df, Operator,
        expr::{InList, ScalarFunction},
        simplify::{ExprSimplifyResult, SimplifyContext},
    },
};

use super::{
    Bound, Lowering, Outer,
    operators::{self, compare},
};
use crate::{
    Error, Result,
    bind::{OUTER_CALL, WITH_CALLS},
    plan::{Comparison, Expr, Op, check_cast, unify},
    sqlstate,
};

/// Functions that exist only to be replaced while planning.
const PLANNED_FUNCTIONS: [&str; 2] = ["arrow_cast", "arrow_try_cast"];

pub(super) fn negated_if(negated: bool, expr: Expr) -> Expr {
    if negated { expr.negated() } else { expr }
}

fn literal(value: &ScalarValue) -> Expr {
    let expr = Expr::literal(value.clone());
    match *value {
        ScalarValue::Utf8(ref text) => Expr::literal(ScalarValue::Utf8View(text.clone())),
        // An exponent gives a negative scale, which little else handles.
        ScalarValue::Decimal128(_, digits, scale @ ..0) if i16::from(digits) - i16::from(scale) <= 38 => {
            expr.cast(&DataType::Decimal128(digits + scale.unsigned_abs(), 0))
        }
        ScalarValue::Decimal128(_, _, ..0) | ScalarValue::Decimal256(_, _, ..0) => {
            expr.cast(&DataType::Float64)
        }
        _ => expr.canonical(),
    }
}

fn cast(op: Op, arg: Expr, to: &DataType) -> Result<Expr> {
    let to = canonical_type(to);
    check_cast(&arg.ty, &to)?;
    Ok(Expr::new(op, vec![arg], to))
}

pub(super) fn case(conditions: Vec<Expr>, results: Vec<Expr>) -> Result<Expr> {
    let mut results = unify(results)?.into_iter();
    let mut args: Vec<Expr> =
        conditions.into_iter().zip(&mut results).flat_map(|(when, then)| [when, then]).collect();
    args.extend(results);
    let ty = args[args.len() - 1].ty.clone();
    Ok(Expr::new(Op::Case, args, ty))
}

fn in_list(value: Expr, list: Vec<Expr>) -> Result<Expr> {
    let mut items = unify([value].into_iter().chain(list).collect())?;
    let value = items.remove(0);
    let (literals, others): (Vec<Expr>, Vec<Expr>) =
        items.into_iter().partition(|item| item.as_literal().is_some_and(|item| !item.is_null()));
    let mut tests: Vec<Expr> =
        others.into_iter().map(|item| value.clone().compare(Comparison::Equal, item)).collect();
    match literals.len() {
        0 => {}
        1 => tests.push(Expr::predicate(Op::Compare(Comparison::Equal), [vec![value], literals].concat())),
        _ => tests.push(Expr::predicate(Op::In, [value].into_iter().chain(literals).collect())),
    }
    Ok(Expr::predicate(Op::Or, tests))
}

impl Lowering {
    pub(super) fn exprs(&mut self, exprs: &[df::Expr], input: &mut Bound) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(expr, input)).collect()
    }

    /// An expression of which only "true or not" matters, so that NULL may come out as false.
    pub(super) fn condition(&mut self, expr: &df::Expr, input: &mut Bound) -> Result<Expr> {
        match expr {
            df::Expr::BinaryExpr(df::BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let mut side = |side| self.condition(side, input)?.boolean(&op.to_string());
                Ok(Expr::predicate(
                    if *op == Operator::And { Op::And } else { Op::Or },
                    vec![side(left)?, side(right)?],
                ))
            }
            df::Expr::InSubquery(test) if !test.negated => {
                self.any_row(&test.subquery, Some((&test.expr, Comparison::Equal)), input)
            }
            _ => self.expr(expr, input),
        }
    }

    /// Subqueries are joined to `input`.
    pub(super) fn expr(&mut self, expr: &df::Expr, input: &mut Bound) -> Result<Expr> {
        let lowered = self.unplaced(expr, input).map_err(|error| {
            error.or_at(|| expr.column_refs().iter().filter_map(|column| column.spans().first()).min())
        })?;
        Ok(self.kept_small(lowered, input))
    }

    fn unplaced(&mut self, expr: &df::Expr, input: &mut Bound) -> Result<Expr> {
        use df::Expr as E;
        let mut truth_test = |arg: &df::Expr, truth: Option<bool>, negated| -> Result<Expr> {
            let test =
                self.expr(arg, input)?.boolean("IS")?.compare(Comparison::NotDistinct, Expr::literal(truth));
            Ok(negated_if(negated, test))
        };
        Ok(match expr {
            E::IsTrue(arg) => truth_test(arg, Some(true), false)?,
            E::IsFalse(arg) => truth_test(arg, Some(false), false)?,
            E::IsUnknown(arg) => truth_test(arg, None, false)?,
            E::IsNotTrue(arg) => truth_test(arg, Some(true), true)?,
            E::IsNotFalse(arg) => truth_test(arg, Some(false), true)?,
            E::IsNotUnknown(arg) => truth_test(arg, None, true)?,
            E::Alias(alias) => self.expr(&alias.expr, input)?,
            E::Column(column) => self.columns.expr(input.ids[input.schema.index_of_column(column)?]),
            E::OuterReferenceColumn(_, column) => {
                self.bare_names.check(&column.name, &input.schema)?;
                self.outer_column(column)?
            }
            E::Literal(value, _) => literal(value),
            E::BinaryExpr(df::BinaryExpr { left, op, right }) => {
                let (left, right) = (self.expr(left, input)?, self.expr(right, input)?);
                let (left, right) = super::postgres::with_routine_oids(left, right, &self.columns);
                operators::binary(left, *op, right)?
            }
            E::Not(arg) => self.expr(arg, input)?.boolean("NOT")?.negated(),
            E::IsNull(arg) => self.expr(arg, input)?.null_test(),
            E::IsNotNull(arg) => self.expr(arg, input)?.null_test().negated(),
            E::Negative(arg) => operators::negative(self.expr(arg, input)?)?,
            E::Between(between) => {
                let value = self.expr(&between.expr, input)?;
                let low =
                    compare(value.clone(), Comparison::GreaterOrEqual, self.expr(&between.low, input)?)?;
                let high = compare(value, Comparison::LessOrEqual, self.expr(&between.high, input)?)?;
                negated_if(between.negated, Expr::all(vec![low, high]))
            }
            E::InList(InList { expr, list, negated }) => {
                negated_if(*negated, in_list(self.expr(expr, input)?, self.exprs(list, input)?)?)
            }
            E::Like(like) | E::SimilarTo(like) => {
                let (value, pattern) = (self.expr(&like.expr, input)?, self.expr(&like.pattern, input)?);
                let test = match expr {
                    E::Like(_) => operators::like(value, pattern, like.escape_char, like.case_insensitive)?,
                    _ => operators::similar(value, pattern, like.escape_char)?,
                };
                negated_if(like.negated, test)
            }
            E::Case(arms) => self.case(arms, input)?,
            E::Cast(to) => cast(Op::Cast, self.expr(&to.expr, input)?, to.field.data_type())?,
            E::TryCast(to) => cast(Op::TryCast, self.expr(&to.expr, input)?, to.field.data_type())?,
            E::ScalarFunction(ScalarFunction { func, args }) if PLANNED_FUNCTIONS.contains(&func.name()) => {
                let context = SimplifyContext::builder().with_schema(input.schema.clone()).build();
                match func.simplify(args.clone(), &context)? {
                    ExprSimplifyResult::Simplified(replacement) => self.expr(&replacement, input)?,
                    ExprSimplifyResult::Original(_) => return Err(Error::unsupported(expr)),
                }
            }
            E::ScalarFunction(ScalarFunction { func, args })
                if func.name() == WITH_CALLS && args.len() > 1 =>
            {
                self.exprs(&args[1..], input)?;
                self.expr(&args[0], input)?
            }
            E::ScalarFunction(ScalarFunction { func, args }) if func.name() == OUTER_CALL => {
                self.outer_call(args, input)?
            }
            E::ScalarFunction(ScalarFunction { func, args }) => {
                let is_lazy = matches!(func.name(), "coalesce" | "nvl");
                let args = if is_lazy { self.alternatives(args, input)? } else { self.exprs(args, input)? };
                self.function(func, args)?
            }
            E::Exists(exists) => negated_if(exists.negated, self.any_row(&exists.subquery, None, input)?),
            E::InSubquery(test) => negated_if(
                test.negated,
                self.any_value(&test.subquery, &test.expr, Comparison::Equal, input)?,
            ),
            E::SetComparison(test) => self.set_comparison(test, input)?,
            E::ScalarSubquery(subquery) => self.scalar_subquery(subquery, input)?,
            E::Placeholder(parameter) if let Ok(number @ 1..) = parameter.id[1..].parse::<usize>() => {
                match self.parameters.get(number - 1) {
                    Some(Some(value)) => literal(value),
                    _ => Expr { op: Op::Parameter(number - 1), args: Vec::new(), ty: DataType::Null },
                }
            }
            other => return Err(Error::unsupported(format!("{other} in this place"))),
        })
    }

    /// A reference to an enclosing query's aggregate, or its definition, which comes first.
    fn outer_call(&mut self, args: &[df::Expr], input: &mut Bound) -> Result<Expr> {
        if let [number, call] = args {
            let value = self.expr(call, input)?;
            self.outer_calls.insert(number.clone(), value);
        }
        let known = args.first().and_then(|number| self.outer_calls.get(number)).cloned();
        known.ok_or_else(|| Error::unsupported("an enclosing query's aggregate in this place"))
    }

    fn outer_column(&self, column: &Column) -> Result<Expr> {
        let find = |outer: &Outer| Some(outer.ids[outer.schema.maybe_index_of_column(column)?]);
        let scopes = || self.outer.iter().rev();
        let (around_cte, within) = self.outer.split_at(self.outside_cte);
        let mut candidates = around_cte.iter().filter(|outer| outer.is_in_sight).filter_map(find);
        if !within.iter().any(|outer| find(outer).is_some())
            && candidates.next().is_some_and(|first| candidates.any(|id| id != first))
        {
            return Err(Error::new(format!(
                "a query in WITH reads {column}, but is used within two tables of that name; give one an alias"
            )));
        }
        // The binder does not mark a LATERAL whose references are all in subqueries.
        let id =
            scopes().filter(|outer| outer.is_in_sight).find_map(find).or_else(|| scopes().find_map(find));
        // The binder shows a subquery the columns that there were before grouping.
        let missing = || {
            Error::coded(
                sqlstate::GROUPING_ERROR,
                format!(
                    "a subquery reads {column}, which is not in the GROUP BY of its query, or is in none of its tables"
                ),
            )
        };
        Ok(self.columns.expr(id.ok_or_else(missing)?))
    }
}
