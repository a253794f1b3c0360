//! Types as SQL spells them, which is how every message names them.

use arrow::datatypes::{DataType, Field, TimeUnit};

/// In a field's metadata: the most characters that its text may have.
const MAX_LENGTH: &str = "max_length";

pub fn max_length(field: &Field) -> Option<u64> {
    field.metadata().get(MAX_LENGTH)?.parse().ok()
}

pub fn with_max_length(field: Field, length: Option<u64>) -> Field {
    field.with_metadata(length.iter().map(|length| (MAX_LENGTH.to_owned(), length.to_string())).collect())
}

/// The name of a column's type, with its length if it has one.
pub fn column_type_name(field: &Field) -> String {
    let name = sql_type_name(field.data_type());
    max_length(field).map_or(name.clone(), |length| format!("{name}({length})"))
}

/// The SQL name of an Arrow type, such as `BIGINT` or `DECIMAL(7,2)`.
pub fn sql_type_name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "TINYINT UNSIGNED",
        UInt16 => "SMALLINT UNSIGNED",
        UInt32 => "INTEGER UNSIGNED",
        UInt64 => "BIGINT UNSIGNED",
        Float32 => "REAL",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BYTEA",
        Date32 | Date64 => "DATE",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, Some(_)) => "TIMESTAMPTZ",
        Timestamp(TimeUnit::Nanosecond, None) => "TIMESTAMP(9)",
        Timestamp(_, None) => "TIMESTAMP",
        Interval(_) | Duration(_) => "INTERVAL",
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            return format!("DECIMAL({precision},{scale})");
        }
        List(element) | LargeList(element) | FixedSizeList(element, _) => {
            return format!("{}[]", sql_type_name(element.data_type()));
        }
        Struct(fields) => {
            let fields: Vec<String> = fields
                .iter()
                .map(|field| format!("{} {}", field.name(), sql_type_name(field.data_type())))
                .collect();
            return format!("STRUCT({})", fields.join(", "));
        }
        other => return other.to_string(),
    };
    name.into()
}
