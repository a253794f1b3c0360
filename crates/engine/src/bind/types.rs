//! SQL's names for types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::{
    common::Result,
    logical_expr::planner::TypePlanner,
    sql::sqlparser::ast::{self, CharacterLength, ExactNumberInfo, TimezoneInfo},
};

use crate::{
    Error, sqlstate,
    temporal::{TIME, TIMESTAMP, timestamptz},
};

/// The most characters that a type of text holds.
pub(super) fn max_length(sql_type: &ast::DataType) -> Option<u64> {
    use ast::DataType::*;
    match sql_type {
        Char(None) | Character(None) => Some(1),
        Char(length)
        | Character(length)
        | Varchar(length)
        | CharacterVarying(length)
        | CharVarying(length) => {
            if let Some(CharacterLength::IntegerLength { length, .. }) = length {
                Some(*length)
            } else {
                None
            }
        }
        _ => None,
    }
}

/// The types whose meaning differs from DataFusion's, or that it lacks.
#[derive(Debug)]
pub(super) struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        use ast::DataType::*;
        let data_type = match sql_type {
            // Nanoseconds reach only from 1677 to 2262.
            Timestamp(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)
            | Datetime(None) => TIMESTAMP,
            Timestamp(None | Some(6), _) => timestamptz(),
            Time(None | Some(6), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => TIME,
            Timestamp(Some(9), TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => return Ok(None),
            Timestamp(..) | Time(Some(_), _) => {
                return Err(Error::coded(
                    sqlstate::UNSUPPORTED,
                    format!("{sql_type} is not supported; leave out the precision"),
                )
                .into());
            }
            Float(ExactNumberInfo::None | ExactNumberInfo::Precision(25..)) => DataType::Float64,
            Uuid => basalt_column::UUID,
            Blob(None) => DataType::BinaryView,
            Character(_) | CharacterVarying(_) | CharVarying(_) => DataType::Utf8View,
            // A reference to an object is its name.
            JSON | Regclass => DataType::Utf8View,
            Custom(name, modifiers) if modifiers.is_empty() => {
                match name.to_string().to_ascii_lowercase().as_str() {
                    "oid" | "xid" => crate::postgres::OID,
                    "name" | "\"char\"" | "bpchar" | "regtype" | "regnamespace" | "regrole" | "regproc" => {
                        DataType::Utf8View
                    }
                    _ => return Ok(None),
                }
            }
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}

/// The type of a column that is declared as `SERIAL` or the like.
pub(crate) fn serial_type(sql_type: &ast::DataType) -> Option<DataType> {
    let ast::DataType::Custom(name, modifiers) = sql_type else { return None };
    match name.to_string().to_ascii_lowercase().as_str() {
        _ if !modifiers.is_empty() => None,
        "smallserial" | "serial2" => Some(DataType::Int16),
        "serial" | "serial4" => Some(DataType::Int32),
        "bigserial" | "serial8" => Some(DataType::Int64),
        _ => None,
    }
}
