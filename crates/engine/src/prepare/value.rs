//! A parameter's value, and the literal that means exactly it.

use arrow::{
    array::{Array, ArrayRef, AsArray, make_array},
    datatypes::DataType,
};
use basalt_column::{UUID, canonical_type, canonicalize};
use datafusion::{
    common::ScalarValue,
    sql::sqlparser::{
        ast::{self, Expr},
        dialect::PostgreSqlDialect,
        parser::Parser,
    },
};

use crate::{
    Error, Result,
    bind::build,
    cpu,
    plan::{check_cast, scale, widens},
    sql_type_name, sqlstate,
    temporal::{INTERVAL, TIME, is_interval, timestamptz},
};

/// The value of a parameter. Text can stand for a value of any type, as a quoted literal can.
#[derive(Clone, Debug)]
pub struct Value(ScalarValue);

macro_rules! values_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self(value.into())
            }
        }
    )*};
}

values_from!(bool, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, &str, String);

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        Self(ScalarValue::BinaryView(Some(bytes.into())))
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}

impl Value {
    pub const NULL: Self = Self(ScalarValue::Null);

    /// One row of an Arrow array: the way to give a decimal, a date, an interval or a list as what it is.
    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        if row >= array.len() {
            return Err(Error::new(format!("there is no row {row} in an array of {}", array.len())));
        }
        Ok(Self(ScalarValue::try_from_array(&canonicalize(&make_array(array.to_data().slice(row, 1)))?, 0)?))
    }

    /// If `is_bare`, a whole number comes without a cast. Elsewhere that could be taken for a column's position.
    pub(super) fn literal(&self, ty: &DataType, is_bare: bool) -> Result<Expr> {
        literal(&self.0.to_array()?, ty, is_bare)
    }

    /// This as a list of type `ty`, if a cast of all its elements at once gives what their literals would.
    pub(super) fn whole_list(&self, ty: &DataType) -> Option<ScalarValue> {
        let DataType::List(wanted) = ty else { return None };
        let is_parsed = |from: &DataType| from.is_string() && !has_decimals(ty);
        let is_exact = match &self.0.data_type() {
            DataType::List(own) => {
                let (own, wanted) = (own.data_type(), wanted.data_type());
                own == wanted || is_parsed(own) || widens(own, wanted) && !wanted.is_floating()
            }
            other => is_parsed(other),
        };
        let value = self.0.to_array().ok().filter(|_| is_exact)?;
        ScalarValue::try_from_array(&cpu::cast(&value, ty, false).ok()?, 0).ok()
    }
}

fn has_decimals(ty: &DataType) -> bool {
    if let DataType::List(item) = ty { has_decimals(item.data_type()) } else { ty.is_decimal() }
}

/// Lists as deep as those of `ty`, of text.
fn of_texts(ty: &DataType) -> DataType {
    match ty {
        DataType::List(item) => DataType::new_list(of_texts(item.data_type()), true),
        _ => DataType::Utf8View,
    }
}

/// The type that the SQL name of `ty` stands for.
pub(super) fn named_type(ty: &DataType) -> DataType {
    match canonical_type(ty) {
        DataType::Timestamp(_, Some(_)) => timestamptz(),
        DataType::Time64(_) => TIME,
        ty @ DataType::FixedSizeBinary(_) if ty != UUID => DataType::BinaryView,
        ty if is_interval(&ty) => INTERVAL,
        ty => ty,
    }
}

pub(super) fn typed(expr: Expr, ty: &DataType) -> Result<Expr> {
    let name = sql_type_name(ty);
    match Parser::new(&PostgreSqlDialect {})
        .try_with_sql(&name)
        .and_then(|mut parser| parser.parse_data_type())
    {
        Ok(ast::DataType::Custom(..) | ast::DataType::Struct(..)) | Err(_) => {
            Err(Error::unsupported(format!("a parameter of type {name}")))
        }
        Ok(name) => Ok(build::cast(expr, name)),
    }
}

fn spelt(value: &ArrayRef) -> Result<String> {
    Ok(cpu::cast(value, &DataType::Utf8View, false)?.as_string_view().value(0).into())
}

fn number(digits: &str) -> Expr {
    Expr::value(ast::Value::Number(digits.into(), false))
}

/// `value` has one row.
fn literal(value: &ArrayRef, ty: &DataType, is_bare: bool) -> Result<Expr> {
    if value.logical_null_count() > 0 {
        return typed(Expr::value(ast::Value::Null), ty);
    }
    let value = &canonicalize(value)?;
    check_cast(value.data_type(), ty)?;
    if let (true, DataType::List(_)) = (value.data_type().is_string(), ty) {
        return literal(&cpu::cast(value, &of_texts(ty), false)?, ty, is_bare);
    }
    if let (Some(list), DataType::List(element)) = (value.as_list_opt::<i32>(), ty) {
        let (items, element) = (list.value(0), named_type(element.data_type()));
        let elem = (0..items.len()).map(|row| literal(&items.slice(row, 1), &element, false));
        return typed(Expr::Array(ast::Array { elem: elem.collect::<Result<_>>()?, named: true }), ty);
    }
    let text = spelt(value)?;
    if ty.is_string() {
        return Ok(build::text(text));
    }
    let converted = cpu::cast(value, ty, false);
    // In `price > $1`, the digits of the column are no reason to round or to refuse the value.
    if ty.is_decimal() && (converted.is_err() || fraction_digits(&text) > scale(ty)) && is_number(text.trim())
    {
        return Ok(number(text.trim()));
    }
    let converted = converted?;
    let is_rounded = !(value.data_type().is_string() || ty.is_floating() || ty.is_decimal())
        && cpu::cast(&converted, value.data_type(), true)?.as_ref() != value.as_ref();
    if is_rounded {
        return Err(Error::coded(
            sqlstate::INVALID_TEXT,
            format!("{text} is not a valid {}", sql_type_name(ty)),
        ));
    }
    let text = spelt(&converted)?;
    if is_bare && ty.is_integer() { Ok(number(&text)) } else { typed(build::text(text), ty) }
}

fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok_and(f64::is_finite)
}

/// How many digits after the point a number needs.
fn fraction_digits(number: &str) -> i32 {
    let (digits, exponent) = number.trim().split_once(['e', 'E']).unwrap_or((number.trim(), "0"));
    let fraction = digits.split_once('.').map_or("", |parts| parts.1).trim_end_matches('0');
    (fraction.len() as i32).saturating_sub(exponent.parse().unwrap_or(i32::MIN))
}
