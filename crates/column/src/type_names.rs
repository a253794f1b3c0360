//! Types as SQL spells them, which is how every message names them.

use arrow::datatypes::{DataType, Field, TimeUnit};

/// In a field's metadata: the most characters that its text may have.
const MAX_LENGTH: &str = "max_length";

const EXTENSION: &str = "ARROW:extension:name";
const JSON: &str = "arrow.json";

/// Other runs of 16 bytes are given the type of any bytes as they are read.
pub const UUID: DataType = DataType::FixedSizeBinary(16);

/// Whether a column's text is marked as JSON.
pub fn is_json(field: &Field) -> bool {
    field.metadata().get(EXTENSION).is_some_and(|name| name == JSON)
}

pub fn with_json(mut field: Field, is_json: bool) -> Field {
    if is_json && field.data_type().is_string() {
        let marks = [(EXTENSION, JSON), ("ARROW:extension:metadata", "")];
        field.metadata_mut().extend(marks.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
    field
}

pub fn max_length(field: &Field) -> Option<u64> {
    field.metadata().get(MAX_LENGTH)?.parse().ok()
}

pub fn with_max_length(field: Field, length: Option<u64>) -> Field {
    field.with_metadata(length.iter().map(|length| (MAX_LENGTH.to_owned(), length.to_string())).collect())
}

/// The name of a column's type, with its length if it has one.
pub fn column_type_name(field: &Field) -> String {
    let name = if is_json(field) { "JSON".to_owned() } else { sql_type_name(field.data_type()) };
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
        FixedSizeBinary(16) => "UUID",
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
        Map(entries, _) if let Struct(pair) = entries.data_type() => {
            let pair: Vec<String> = pair.iter().map(|field| sql_type_name(field.data_type())).collect();
            return format!("MAP({})", pair.join(", "));
        }
        other => return other.to_string(),
    };
    name.into()
}
