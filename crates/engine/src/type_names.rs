//! Types as SQL spells them.

use arrow::datatypes::{DataType, TimeUnit};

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
