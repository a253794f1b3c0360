//! Lowering scalar expressions.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use basalt_column::canonical_type;
use datafusion::{
    common::{Column, ScalarValue},
    logical_expr::{
        self as df, Operator, ReturnFieldArgs, ScalarUDF,
        expr::{Case, InList, Like, ScalarFunction},
        simplify::ExprSimplifyResult,
        type_coercion::functions::{UDFCoercionExt, fields_with_udf},
    },
};

use super::{Bound, Lowering, time};
use crate::{
    Error, Result,
    plan::{Comparison, Expr, Op, is_exact, unify},
    sql_type_name,
};

/// Functions that exist only to be replaced while planning.
const PLANNED_FUNCTIONS: [&str; 5] = ["now", "current_date", "current_time", "arrow_cast", "arrow_try_cast"];

pub(super) fn compare(a: Expr, comparison: Comparison, b: Expr) -> Result<Expr> {
    Ok(Expr::predicate(Op::Compare(comparison), unify(vec![a, b])?))
}

pub(super) fn comparison(op: Operator) -> Option<Comparison> {
    Some(match op {
        Operator::Eq => Comparison::Equal,
        Operator::NotEq => Comparison::NotEqual,
        Operator::Lt => Comparison::Less,
        Operator::LtEq => Comparison::LessOrEqual,
        Operator::Gt => Comparison::Greater,
        Operator::GtEq => Comparison::GreaterOrEqual,
        Operator::IsNotDistinctFrom => Comparison::NotDistinct,
        _ => return None,
    })
}

pub(super) fn negated_if(negated: bool, expr: Expr) -> Expr {
    if negated { expr.negated() } else { expr }
}

pub(super) fn fields_of(args: &[Expr]) -> Vec<FieldRef> {
    args.iter().map(|arg| Arc::new(Field::new("argument", arg.ty.clone(), true))).collect()
}

/// Casts arguments to what a function takes.
pub(super) fn coerced(args: Vec<Expr>, function: &impl UDFCoercionExt) -> Result<Vec<Expr>> {
    let fields = fields_with_udf(&fields_of(&args), function)?;
    Ok(args.into_iter().zip(fields).map(|(arg, field)| arg.cast(field.data_type())).collect())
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
    if !arrow::compute::can_cast_types(&arg.ty, &to) {
        return Err(Error::new(format!("cannot cast {} to {}", sql_type_name(&arg.ty), sql_type_name(&to))));
    }
    Ok(Expr::new(op, vec![arg], to))
}

fn case(conditions: Vec<Expr>, results: Vec<Expr>) -> Result<Expr> {
    let mut results = unify(results)?.into_iter();
    let mut args: Vec<Expr> =
        conditions.into_iter().zip(&mut results).flat_map(|(when, then)| [when, then]).collect();
    args.extend(results);
    let ty = args[args.len() - 1].ty.clone();
    Ok(Expr::new(Op::Case, args, ty))
}

/// A pattern whose escape is `escape`, as one whose escape is the backslash.
fn with_backslashes(pattern: &str, escape: char) -> String {
    let (mut respelt, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        respelt.extend((character == escape || character == '\\').then_some('\\'));
        respelt.extend(if character == escape { characters.next() } else { Some(character) });
    }
    respelt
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

/// An exact number's floor or ceiling: the nearest whole number, less or plus one if that went the wrong way.
fn whole_number(number: Expr, up: bool) -> Result<Expr> {
    let DataType::Decimal128(precision, scale @ 1..) = number.ty else { return Ok(number) };
    let ty = DataType::Decimal128(precision - scale as u8 + 1, 0);
    let nearest = number.clone().cast(&ty);
    let overshot = compare(nearest.clone(), if up { Comparison::Less } else { Comparison::Greater }, number)?
        .cast(&DataType::Int8);
    Ok(nearest.binary(if up { Operator::Plus } else { Operator::Minus }, overshot)?.cast(&ty))
}

pub(super) fn function(udf: &Arc<ScalarUDF>, args: Vec<Expr>) -> Result<Expr> {
    match (udf.name(), &args[..]) {
        _ if let Some(matches) = crate::text::Matches::of_udf(udf) => matches.call(args),
        ("coalesce" | "nvl", [_, ..]) => {
            let args = unify(args)?;
            let ty = args[0].ty.clone();
            Ok(Expr::new(Op::Coalesce, args, ty))
        }
        ("nvl2", [test, ..]) => case(vec![test.clone().null_test().negated()], args[1..].to_vec()),
        ("nullif", [a, b]) => {
            case(vec![compare(a.clone(), Comparison::Equal, b.clone())?], vec![Expr::null(&a.ty), a.clone()])
        }
        ("abs", [number]) if is_exact(&number.ty) || number.ty.is_floating() => {
            Ok(Expr::new(Op::Abs, args.clone(), number.ty.clone()))
        }
        ("floor" | "ceil", [number]) if is_exact(&number.ty) => {
            whole_number(number.clone(), udf.name() == "ceil")
        }
        ("signum", [number]) if is_exact(&number.ty) => {
            let is = |comparison| {
                Ok::<_, Error>(
                    compare(number.clone(), comparison, Expr::literal(0i64))?.cast(&DataType::Int32),
                )
            };
            is(Comparison::Greater)?.binary(Operator::Minus, is(Comparison::Less)?)
        }
        (name, _) if let Some(arithmetic) = time::function(name, &args) => Ok(arithmetic),
        ("sqrt", [number]) if number.ty.is_numeric() => {
            Ok(Expr::new(Op::Sqrt, vec![number.clone().cast(&DataType::Float64)], DataType::Float64))
        }
        (name, _) => {
            let args = if matches!(name, "greatest" | "least") { unify(args)? } else { args };
            let args = coerced(args, &**udf)?;
            let literals: Vec<_> = args.iter().map(Expr::as_literal).collect();
            let result = udf.return_field_from_args(ReturnFieldArgs {
                arg_fields: &fields_of(&args),
                scalar_arguments: &literals,
            })?;
            Ok(Expr::new(Op::Function(udf.clone()), args, result.data_type().clone()).canonical())
        }
    }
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
        self.unplaced(expr, input).map_err(|error| {
            error.or_at(|| expr.column_refs().iter().filter_map(|column| column.spans().first()).min())
        })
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
            E::OuterReferenceColumn(_, column) => self.outer_column(column)?,
            E::Literal(value, _) => literal(value),
            E::BinaryExpr(df::BinaryExpr { left, op, right }) => {
                let (left, right) = (self.expr(left, input)?, self.expr(right, input)?);
                match (op, comparison(*op)) {
                    (_, Some(comparison)) => compare(left, comparison, right)?,
                    (Operator::IsDistinctFrom, _) => compare(left, Comparison::NotDistinct, right)?.negated(),
                    (Operator::And, _) => Expr::all(vec![left.boolean("AND")?, right.boolean("AND")?]),
                    (Operator::Or, _) => {
                        Expr::predicate(Op::Or, vec![left.boolean("OR")?, right.boolean("OR")?])
                    }
                    (Operator::Plus | Operator::Minus, _)
                        if let Some(time) = time::shifted(&left, &right, *op == Operator::Minus) =>
                    {
                        time
                    }
                    (Operator::Plus, _) if let Some(time) = time::shifted(&right, &left, false) => time,
                    _ => left.binary(*op, right)?,
                }
            }
            E::Not(arg) => self.expr(arg, input)?.boolean("NOT")?.negated(),
            E::IsNull(arg) => self.expr(arg, input)?.null_test(),
            E::IsNotNull(arg) => self.expr(arg, input)?.null_test().negated(),
            E::Negative(arg) => match self.expr(arg, input)? {
                arg if arg.ty.is_unsigned_integer() => Expr::literal(0i64).binary(Operator::Minus, arg)?,
                arg if arg.ty == DataType::Null => arg,
                arg if arg.ty.is_numeric()
                    || matches!(arg.ty, DataType::Interval(_) | DataType::Duration(_)) =>
                {
                    Expr::new(Op::Negate, vec![arg.clone()], arg.ty)
                }
                arg => return Err(Error::new(format!("{} cannot be negated", sql_type_name(&arg.ty)))),
            },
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
            E::Like(like) => self.like(like, false, input)?,
            E::SimilarTo(like) => self.like(like, true, input)?,
            E::Case(arms) => self.case(arms, input)?,
            E::Cast(to) => cast(Op::Cast, self.expr(&to.expr, input)?, to.field.data_type())?,
            E::TryCast(to) => cast(Op::TryCast, self.expr(&to.expr, input)?, to.field.data_type())?,
            E::ScalarFunction(ScalarFunction { func, args }) if PLANNED_FUNCTIONS.contains(&func.name()) => {
                #[allow(deprecated)]
                let context = self.context.clone().with_schema(input.schema.clone());
                match func.simplify(args.clone(), &context)? {
                    ExprSimplifyResult::Simplified(replacement) => self.expr(&replacement, input)?,
                    ExprSimplifyResult::Original(args) => function(func, self.exprs(&args, input)?)?,
                }
            }
            E::ScalarFunction(ScalarFunction { func, args }) => function(func, self.exprs(args, input)?)?,
            E::Exists(exists) => negated_if(exists.negated, self.any_row(&exists.subquery, None, input)?),
            E::InSubquery(test) => negated_if(
                test.negated,
                self.any_value(&test.subquery, &test.expr, Comparison::Equal, input)?,
            ),
            E::SetComparison(test) => self.set_comparison(test, input)?,
            E::ScalarSubquery(subquery) => self.scalar_subquery(subquery, input)?,
            E::Placeholder(parameter) => {
                return Err(Error::new(format!("there is no value for the parameter {}", parameter.id)));
            }
            other => return Err(Error::unsupported(format!("{other} in this place"))),
        })
    }

    fn outer_column(&self, column: &Column) -> Result<Expr> {
        let id = self
            .outer
            .iter()
            .rev()
            .find_map(|(schema, ids)| Some(ids[schema.maybe_index_of_column(column)?]));
        Ok(self.columns.expr(id.ok_or_else(|| Error::new(format!("there is no column {column} here")))?))
    }

    fn like(&mut self, like: &Like, similar: bool, input: &mut Bound) -> Result<Expr> {
        let mut text = |arg| match self.expr(arg, input)? {
            arg if arg.ty.is_string() || arg.ty == DataType::Null => Ok(arg.cast(&DataType::Utf8View)),
            arg => {
                Err(Error::new(format!("a pattern matches text, not {}; add a cast", sql_type_name(&arg.ty))))
            }
        };
        let (value, mut pattern, mut escape) = (text(&like.expr)?, text(&like.pattern)?, like.escape_char);
        if let (Some(own), Some(Some(text))) =
            (escape, pattern.as_literal().and_then(ScalarValue::try_as_str))
        {
            (pattern, escape) =
                (Expr::literal(ScalarValue::Utf8View(Some(with_backslashes(text, own)))), None);
        }
        let op = Op::Like { similar, ignore_case: like.case_insensitive, escape };
        Ok(negated_if(like.negated, Expr::predicate(op, vec![value, pattern])))
    }

    fn case(&mut self, arms: &Case, input: &mut Bound) -> Result<Expr> {
        let subject = arms.expr.as_ref().map(|subject| self.expr(subject, input)).transpose()?;
        let (mut conditions, mut results) = (Vec::new(), Vec::new());
        for (when, then) in &arms.when_then_expr {
            conditions.push(match &subject {
                Some(subject) => compare(subject.clone(), Comparison::Equal, self.expr(when, input)?)?,
                None => self.condition(when, input)?.boolean("WHEN")?,
            });
            results.push(self.expr(then, input)?);
        }
        results.push(
            arms.else_expr
                .as_ref()
                .map_or(Ok(Expr::null(&DataType::Null)), |otherwise| self.expr(otherwise, input))?,
        );
        case(conditions, results)
    }
}
