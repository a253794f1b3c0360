//! Fields of text as an Arrow array of a known type.

use arrow::array::*;
use arrow::datatypes::{DataType, Field};

use crate::value::{self, Number};

pub(super) struct ColumnBuilder<'a> {
    field: &'a Field,
    values: Values,
}

enum Values {
    Boolean(BooleanBuilder),
    Integer(Int32Builder),
    BigInteger(Int64Builder),
    Decimal { builder: Decimal128Builder, precision: usize, scale: usize },
    Double(Float64Builder),
    Date(Date32Builder),
    Time(Time32SecondBuilder),
    Timestamp(TimestampMicrosecondBuilder),
    Text(StringViewBuilder),
}

impl<'a> ColumnBuilder<'a> {
    /// `field` has a type that is inferred from CSV or occurs in TPC-DS.
    pub(super) fn new(field: &'a Field, rows: usize) -> ColumnBuilder<'a> {
        let data_type = field.data_type().clone();
        let values = match data_type {
            DataType::Boolean => Values::Boolean(BooleanBuilder::with_capacity(rows)),
            DataType::Int32 => Values::Integer(PrimitiveBuilder::with_capacity(rows)),
            DataType::Int64 => Values::BigInteger(PrimitiveBuilder::with_capacity(rows)),
            DataType::Decimal128(precision, scale) => Values::Decimal {
                builder: PrimitiveBuilder::with_capacity(rows).with_data_type(data_type),
                precision: precision.into(),
                scale: scale as usize,
            },
            DataType::Float64 => Values::Double(PrimitiveBuilder::with_capacity(rows)),
            DataType::Date32 => Values::Date(PrimitiveBuilder::with_capacity(rows)),
            DataType::Time32(_) => Values::Time(PrimitiveBuilder::with_capacity(rows)),
            DataType::Timestamp(..) => {
                Values::Timestamp(PrimitiveBuilder::with_capacity(rows).with_data_type(data_type))
            }
            _ => Values::Text(StringViewBuilder::with_capacity(rows)),
        };
        ColumnBuilder { field, values }
    }

    /// `None` is NULL, and so is the empty string unless the column is text.
    pub(super) fn push(&mut self, field: Option<&str>) -> Result<(), String> {
        let text = field.unwrap_or_default();
        let mut parsed = true;
        macro_rules! append {
            ($builder:expr, $value:expr) => {{
                let value = $value;
                parsed = value.is_some() || text.is_empty();
                $builder.append_option(value)
            }};
        }
        match &mut self.values {
            Values::Text(builder) => builder.append_option(field),
            Values::Boolean(builder) => append!(builder, value::boolean(text)),
            Values::Integer(builder) => append!(builder, text.parse().ok()),
            Values::BigInteger(builder) => append!(builder, text.parse().ok()),
            Values::Decimal { builder, precision, scale } => {
                append!(builder, Number::parse(text).and_then(|number| number.unscaled(*precision, *scale)))
            }
            Values::Double(builder) => append!(builder, text.parse().ok()),
            Values::Date(builder) => append!(builder, value::date(text)),
            Values::Time(builder) => append!(builder, value::seconds_of_day(text)),
            Values::Timestamp(builder) => {
                append!(builder, value::timestamp(text).map(|moment| moment.microseconds))
            }
        }
        let name = self.field.name();
        if !parsed {
            return Err(format!(
                "column \"{name}\" has type {}, which '{text:.80}' does not fit",
                basalt_column::sql_type_name(self.field.data_type())
            ));
        }
        if text.is_empty() && !self.field.is_nullable() {
            return Err(format!("column \"{name}\" is NOT NULL, but its field is empty"));
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> ArrayRef {
        let builder: &mut dyn ArrayBuilder = match &mut self.values {
            Values::Boolean(builder) => builder,
            Values::Integer(builder) => builder,
            Values::BigInteger(builder) => builder,
            Values::Decimal { builder, .. } => builder,
            Values::Double(builder) => builder,
            Values::Date(builder) => builder,
            Values::Time(builder) => builder,
            Values::Timestamp(builder) => builder,
            Values::Text(builder) => builder,
        };
        builder.finish()
    }
}
