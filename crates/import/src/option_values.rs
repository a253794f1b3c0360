//! The values of options for reading and writing, from their text. An error is the end of a sentence about the option.

use arrow::datatypes::{DataType, TimeUnit};
use encoding_rs::Encoding;

pub(crate) fn switch(value: &str) -> Result<bool, String> {
    match value.to_lowercase().as_str() {
        "" | "true" | "on" | "yes" | "1" => Ok(true),
        "false" | "off" | "no" | "0" => Ok(false),
        _ => Err(format!("it must be true or false, not '{value}'")),
    }
}

pub(crate) fn count(value: &str) -> Result<u64, String> {
    value.parse().map_err(|_| format!("it must be a number of lines, not '{value}'"))
}

pub(crate) fn character(value: &str) -> Result<Option<u8>, String> {
    match (value, value.as_bytes()) {
        ("" | "none", _) => Ok(None),
        ("\\t" | "tab", _) => Ok(Some(b'\t')),
        ("space", _) => Ok(Some(b' ')),
        (_, &[byte]) if !matches!(byte, b'\n' | b'\r' | 0) => Ok(Some(byte)),
        _ => Err(format!("it must be one ASCII character other than a line break, not '{value}'")),
    }
}

pub(crate) fn encoding(label: &str) -> Result<&'static Encoding, String> {
    let lower = label.to_lowercase();
    let standard = match lower.as_str() {
        "latin-1" => "latin1".to_owned(),
        "utf16" => "utf-16".to_owned(),
        "utf-8-sig" => "utf-8".to_owned(),
        other if other.starts_with("win1") => other.replace("win", "windows-"),
        other => other.to_owned(),
    };
    Encoding::for_label_no_replacement(standard.as_bytes())
        .ok_or_else(|| format!("'{label}' is not known; try utf-8, utf-16le, windows-1252 or shift_jis"))
}

pub(crate) fn time_format(value: &str) -> Result<String, String> {
    let items = chrono::format::StrftimeItems::new(value);
    if !value.contains('%') || items.into_iter().any(|item| item == chrono::format::Item::Error) {
        return Err(format!("it must be a pattern such as '%d/%m/%Y', not '{value}'"));
    }
    Ok(value.to_owned())
}

/// The items of `a, b` or `[a, b]` or `{a, b}`. Commas in parentheses or quotes belong to their item.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote) = (0, None);
    let list = list.trim().trim_start_matches(['[', '{']).trim_end_matches([']', '}']);
    let ends_item = move |character| {
        match (quote, character) {
            (None, '"' | '\'') => quote = Some(character),
            (None, '(') => depth += 1,
            (None, ')') => depth -= 1,
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
        character == ',' && depth == 0 && quote.is_none()
    };
    list.split(ends_item).map(str::trim).filter(|item| !item.is_empty())
}

pub(crate) fn unquote(text: &str) -> String {
    text.trim().trim_matches(['"', '\'']).to_owned()
}

/// `price=DECIMAL(7,2)`, `'price': 'DECIMAL(7,2)'` or `price DECIMAL(7,2)`.
pub(crate) fn typed_column(item: &str) -> Result<(String, DataType), String> {
    let (name, type_name) = (item.rsplit_once([':', '=']))
        .or_else(|| item.strip_prefix('"')?.split_once('"'))
        .or_else(|| item.split_once(' '))
        .ok_or_else(|| format!("'{item}' needs a column and a type, like zip=VARCHAR"))?;
    let type_name = unquote(type_name);
    let data_type =
        sql_type(&type_name).ok_or_else(|| format!("'{type_name}' is not a type that it takes"))?;
    Ok((unquote(name), data_type))
}

fn sql_type(name: &str) -> Option<DataType> {
    let name = name.to_uppercase();
    let (name, arguments) = name.split_once('(').unwrap_or((&name, "18,3)"));
    Some(match name.trim() {
        "VARCHAR" | "TEXT" | "STRING" | "CHAR" => DataType::Utf8View,
        "BOOLEAN" | "BOOL" => DataType::Boolean,
        "TINYINT" => DataType::Int8,
        "SMALLINT" | "INT2" => DataType::Int16,
        "INTEGER" | "INT" | "INT4" => DataType::Int32,
        "BIGINT" | "INT8" => DataType::Int64,
        "REAL" | "FLOAT4" => DataType::Float32,
        "DOUBLE" | "DOUBLE PRECISION" | "FLOAT" | "FLOAT8" => DataType::Float64,
        "DATE" => DataType::Date32,
        "TIME" => DataType::Time64(TimeUnit::Microsecond),
        "TIMESTAMP" | "DATETIME" => DataType::Timestamp(TimeUnit::Microsecond, None),
        "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE" => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        "DECIMAL" | "NUMERIC" => {
            let arguments = arguments.strip_suffix(')')?;
            let (precision, scale) = arguments.split_once(',').unwrap_or((arguments, "0"));
            let (precision, scale) = (precision.trim().parse::<u8>().ok()?, scale.trim().parse::<u8>().ok()?);
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(DataType::Decimal128(precision, scale as i8))?
        }
        _ => return None,
    })
}
