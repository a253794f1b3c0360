//! The types of operands and results. These are DataFusion's rules, except that a decimal beside a float
//! becomes a float, a decimal quotient is a double, and a literal takes its neighbour's type if it can.

use arrow::datatypes::{DataType, Fields};
use basalt_column::{UUID, canonical_type, find_field};
use basalt_operators::type_range;
use datafusion::logical_expr::{
    Operator,
    binary::{BinaryTypeCoercer, comparison_coercion},
};

use super::{Arithmetic, Expr, Op};
use crate::{
    Error, Result, sql_type_name, sqlstate,
    temporal::{INTERVAL, is_interval},
};

/// Whether values are integers, once a decimal's scale is set aside.
pub(crate) fn is_exact(ty: &DataType) -> bool {
    ty.is_integer() || matches!(ty, DataType::Decimal128(_, 0..))
}

/// Whether the GPU can carry values of the type, but not look into them.
pub(crate) fn is_opaque(ty: &DataType) -> bool {
    use DataType::*;
    type_range(ty).is_none() && !matches!(ty, Float32 | Float64 | Utf8View | BinaryView)
}

pub(crate) fn scale(ty: &DataType) -> i32 {
    if let DataType::Decimal128(_, scale) = ty { (*scale).into() } else { 0 }
}

/// The type of a list's items, through any lists within it, or of a value that is no list.
pub(crate) fn innermost(ty: &DataType) -> &DataType {
    if let DataType::List(item) = ty { innermost(item.data_type()) } else { ty }
}

pub(crate) fn with_innermost(ty: &DataType, new: &DataType) -> DataType {
    let DataType::List(item) = ty else { return new.clone() };
    DataType::new_list(with_innermost(item.data_type(), new), true)
}

/// Whether every value of `from` can be cast to `to`.
pub(crate) fn widens(from: &DataType, to: &DataType) -> bool {
    if !is_exact(from) || !is_exact(to) {
        return from.is_numeric() && *to == DataType::Float64 || from.is_string() && to.is_string();
    }
    let ((min, max), (least, greatest)) =
        (type_range(from).unwrap_or_default(), type_range(to).unwrap_or_default());
    let factor = u32::try_from(scale(to) - scale(from)).ok().and_then(|digits| 10i128.checked_pow(digits));
    factor.is_some_and(|factor| min.saturating_mul(factor) >= least && max.saturating_mul(factor) <= greatest)
}

/// Whether two types hold the same kind of thing, so that one may stand for the other without a cast.
fn are_alike(a: &DataType, b: &DataType) -> bool {
    use DataType::*;
    let kinds: [fn(&DataType) -> bool; 7] = [
        DataType::is_numeric,
        DataType::is_string,
        DataType::is_nested,
        is_interval,
        |ty| matches!(ty, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)),
        |ty| matches!(ty, Date32 | Date64 | Timestamp(..)),
        |ty| matches!(ty, Time32(_) | Time64(_)),
    ];
    a == b || kinds.iter().any(|is_of_kind| is_of_kind(a) && is_of_kind(b))
}

/// Which member of `from` each of `to` is cast from. They go by name, and by position only from a `ROW(..)`.
pub(crate) fn member_sources(from: &Fields, to: &Fields) -> Result<Vec<Option<usize>>> {
    let mut sources = vec![None; to.len()];
    for (index, member) in from.iter().enumerate() {
        match find_field(to, member.name()) {
            Some(place) if sources[place].is_none() => sources[place] = Some(index),
            _ if from.len() == to.len()
                && from.iter().zip(0..).all(|(own, at)| *own.name() == format!("c{at}")) =>
            {
                return Ok((0..to.len()).map(Some).collect());
            }
            _ => {
                let to = sql_type_name(&DataType::Struct(to.clone()));
                return Err(Error::coded(
                    sqlstate::CANNOT_CAST,
                    format!("{to} has no member \"{}\"", member.name()),
                ));
            }
        }
    }
    Ok(sources)
}

/// Whether SQL has the cast. Arrow has more, such as from the number of a day to its date.
pub(crate) fn check_cast(from: &DataType, to: &DataType) -> Result<()> {
    let has_meaning = match (from, to) {
        (DataType::List(from), DataType::List(to)) => return check_cast(from.data_type(), to.data_type()),
        (DataType::Struct(from), DataType::Struct(to)) => {
            let mut pairs =
                member_sources(from, to)?.into_iter().zip(to).filter_map(|(at, to)| Some((&from[at?], to)));
            return pairs.try_for_each(|(from, to)| check_cast(from.data_type(), to.data_type()));
        }
        (DataType::Map(from, _), DataType::Map(to, _))
            if let (DataType::Struct(from), DataType::Struct(to)) = (from.data_type(), to.data_type()) =>
        {
            return from
                .iter()
                .zip(to)
                .try_for_each(|(from, to)| check_cast(from.data_type(), to.data_type()));
        }
        (_, DataType::List(_)) if from.is_string() => return Ok(()),
        (DataType::Null, _) | (DataType::Timestamp(..), DataType::Time64(_)) => true,
        (DataType::Boolean, number) | (number, DataType::Boolean) if number.is_integer() => true,
        _ => are_alike(from, to) || from.is_string() || to.is_string(),
    };
    let is_uuid_text = *from == UUID && to.is_string() || from.is_string() && *to == UUID;
    if has_meaning && (is_interval(to) || is_uuid_text || arrow::compute::can_cast_types(from, to)) {
        return Ok(());
    }
    Err(Error::coded(
        sqlstate::CANNOT_CAST,
        format!("cannot cast {} to {}", sql_type_name(from), sql_type_name(to)),
    ))
}

pub(crate) fn common_type(a: &DataType, b: &DataType) -> Result<DataType> {
    match (a, b) {
        _ if a == b => Ok(a.clone()),
        (DataType::Null, other) | (other, DataType::Null) => Ok(other.clone()),
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => {
            Ok(DataType::Float64)
        }
        // DataFusion would round the floats to decimals.
        (DataType::List(_), DataType::List(_))
            if let Some(floats) = [a, b].into_iter().find(|ty| innermost(ty).is_floating())
                && let Some(decimals) = [a, b].into_iter().find(|ty| innermost(ty).is_decimal())
                && with_innermost(decimals, innermost(floats)).equals_datatype(floats) =>
        {
            Ok(floats.clone())
        }
        // Midnight is a time in microseconds too; nanoseconds would overflow beyond the year 2262.
        (DataType::Date32, stamp @ DataType::Timestamp(..))
        | (stamp @ DataType::Timestamp(..), DataType::Date32) => Ok(stamp.clone()),
        _ if is_interval(a) && is_interval(b) => Ok(INTERVAL),
        _ => comparison_coercion(a, b).filter(|_| are_alike(a, b)).map(|ty| canonical_type(&ty)).ok_or_else(
            || {
                Error::coded(
                    sqlstate::TYPE_MISMATCH,
                    format!(
                        "types {} and {} do not go together; add a cast",
                        sql_type_name(a),
                        sql_type_name(b)
                    ),
                )
            },
        ),
    }
}

/// The literal as a value of `ty`, if that is what it means there.
fn adapted(literal: &Expr, ty: &DataType) -> Result<Option<Expr>> {
    if literal.ty == *ty {
        return Ok(Some(literal.clone()));
    }
    if literal.ty.is_string() {
        let cast = Expr { op: Op::Cast, args: vec![literal.clone()], ty: ty.clone() };
        return Ok(Some(Expr::literal(crate::cpu::evaluate_constant(&cast)?)));
    }
    if literal.ty == DataType::Null {
        return Ok(Some(Expr::null(ty)));
    }
    let are_numbers = literal.ty.is_numeric() && !literal.ty.is_floating() && ty.is_numeric();
    if !(are_numbers || is_interval(&literal.ty) && is_interval(ty)) {
        return Ok(None);
    }
    let cast = literal.clone().cast(ty);
    let keeps_digits = ty.is_floating() || is_exact(&literal.ty) && scale(ty) >= scale(&literal.ty);
    Ok((cast.as_literal().is_some() && (keeps_digits || cast.clone().cast(&literal.ty) == *literal))
        .then_some(cast))
}

/// Casts expressions to one type.
pub(crate) fn unify(exprs: Vec<Expr>) -> Result<Vec<Expr>> {
    // A constant is a REAL only by a cast, and then behaves as a column of them does.
    let is_flexible = |expr: &Expr| expr.as_literal().is_some() && expr.ty != DataType::Float32;
    let mut ty = DataType::Null;
    for expr in exprs.iter().filter(|expr| !is_flexible(expr)) {
        ty = common_type(&ty, &expr.ty)?;
    }
    // Text goes last, since it takes any type.
    let literals =
        |text: bool| exprs.iter().filter(move |expr| is_flexible(expr) && expr.ty.is_string() == text);
    let anchored = ty != DataType::Null;
    for literal in literals(false) {
        if !anchored || adapted(literal, &ty)?.is_none() {
            ty = common_type(&ty, &literal.ty)?;
        }
    }
    for literal in literals(true) {
        if let Some(number) = literal.finer_than(&ty) {
            ty = common_type(&ty, &number.ty)?;
        }
    }
    if let (DataType::Null, Some(text)) = (&ty, literals(true).next()) {
        ty = text.ty.clone();
    }
    let convert = |expr: Expr| {
        Ok(if is_flexible(&expr) && expr.ty.is_string() {
            adapted(&expr, &ty)?.unwrap_or(expr)
        } else {
            expr.cast(&ty)
        })
    };
    exprs.into_iter().map(convert).collect()
}

impl Expr {
    /// `self op other`, for any operator but a comparison, a connective or one on times and intervals.
    pub fn binary(self, op: Operator, other: Expr) -> Result<Expr> {
        let arithmetic = match op {
            Operator::Plus => Some(Arithmetic::Add),
            Operator::Minus => Some(Arithmetic::Subtract),
            Operator::Multiply => Some(Arithmetic::Multiply),
            Operator::Divide => Some(Arithmetic::Divide),
            Operator::Modulo => Some(Arithmetic::Remainder),
            _ => None,
        };
        let is_number = |expr: &Expr| expr.ty.is_numeric() || expr.ty == DataType::Null;
        let days = |expr: Expr| expr.cast(&DataType::Int32);
        match (arithmetic, &self.ty, &other.ty) {
            (Some(arithmetic), ..) if is_number(&self) && is_number(&other) => {
                self.arithmetic(op, arithmetic, other)
            }
            (Some(Arithmetic::Subtract), DataType::Date32, DataType::Date32) => {
                days(self).cast(&DataType::Int64).binary(op, days(other))
            }
            (Some(Arithmetic::Add | Arithmetic::Subtract), DataType::Date32, number)
                if number.is_integer() =>
            {
                Ok(days(days(self).binary(op, other)?).cast(&DataType::Date32))
            }
            (Some(Arithmetic::Add), number, DataType::Date32) if number.is_integer() => {
                other.binary(op, self)
            }
            (_, left, right) => {
                let coercer = BinaryTypeCoercer::new(left, &op, right);
                match (arithmetic, coercer.get_input_types(), coercer.get_result_type()) {
                    (None, Ok((left, right)), Ok(ty)) => {
                        Ok(Expr::new(Op::Binary(op), vec![self.cast(&left), other.cast(&right)], ty)
                            .canonical())
                    }
                    _ => Err(Error::no_operator(left, op, right)),
                }
            }
        }
    }

    fn arithmetic(self, op: Operator, arithmetic: Arithmetic, other: Expr) -> Result<Expr> {
        let both = |test: fn(&DataType) -> bool| test(&self.ty) && test(&other.ty);
        let single = |a: &Expr, b: &Expr| {
            a.ty == DataType::Float32
                && (b.ty == a.ty || b.as_literal().is_some() && b.ty != DataType::Float64)
        };
        let (left, right, ty) = if single(&self, &other) || single(&other, &self) {
            (DataType::Float32, DataType::Float32, DataType::Float32)
        } else if !both(|ty| !ty.is_floating())
            || arithmetic == Arithmetic::Divide && !both(|ty| !ty.is_decimal())
        {
            (DataType::Float64, DataType::Float64, DataType::Float64)
        } else if both(DataType::is_null) {
            return Ok(Expr::null(&DataType::Int64));
        } else {
            let coercer = BinaryTypeCoercer::new(&self.ty, &op, &other.ty);
            let (left, right) = coercer.get_input_types()?;
            // A BIGINT UNSIGNED and a signed integer meet as decimals, whose results have more digits.
            let ty = match arithmetic {
                Arithmetic::Divide => coercer.get_result_type()?,
                _ => BinaryTypeCoercer::new(&left, &op, &right).get_result_type()?,
            };
            (left, right, ty)
        };
        Ok(Expr::new(Op::Arithmetic(arithmetic), vec![self.cast(&left), other.cast(&right)], ty))
    }

    /// The number in a quoted literal, if the decimal type `ty` would round it.
    pub fn finer_than(&self, ty: &DataType) -> Option<Expr> {
        let text = self.as_literal().filter(|_| ty.is_decimal())?.try_as_str()??;
        let (whole, fraction) = text.trim().trim_start_matches(['+', '-']).split_once('.')?;
        let (whole, places) = (whole.len(), fraction.trim_end_matches('0').len());
        let is_finer = fraction.bytes().all(|byte| byte.is_ascii_digit()) && places as i32 > scale(ty);
        let own = (is_finer && whole + places <= 38)
            .then(|| DataType::Decimal128((whole + places) as u8, places as i8))?;
        Some(self.clone().cast(&own)).filter(|number| number.as_literal().is_some())
    }

    /// A cast that the statement asks for, and that may therefore be a mistake.
    pub fn converted(self, ty: &DataType) -> Result<Expr> {
        check_cast(&self.ty, ty)?;
        Ok(self.cast(ty))
    }

    pub fn canonical(self) -> Expr {
        let ty = canonical_type(&self.ty);
        self.cast(&ty)
    }

    /// This as a condition, in the clause `clause`.
    pub fn boolean(self, clause: &str) -> Result<Expr> {
        if matches!(self.ty, DataType::Boolean | DataType::Null)
            || self.ty.is_string() && self.as_literal().is_some()
        {
            return Ok(self.cast(&DataType::Boolean));
        }
        Err(Error::coded(
            sqlstate::TYPE_MISMATCH,
            format!("the argument of {clause} must be BOOLEAN, not {}", sql_type_name(&self.ty)),
        ))
    }
}
