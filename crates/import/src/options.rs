//! What a user may say about files: one table of names for flags, COPY options and function arguments.
//!
//! Whatever is left unsaid is detected.

use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use encoding_rs::Encoding;

use crate::format::{Compression, Format};
use crate::text::Rejects;
use crate::{Error, Result};

const NAMES: &str = "format, compression, encoding, delimiter, quote, escape, skip_spaces, comment, skip, \
    skip_footer, header, names, null, null_padding, keep_empty_rows, decimal_separator, thousands, dateformat, \
    timestampformat, types, all_varchar, sheet, rejects, hive_partitioning, union_by_name, filename and \
    binary_as_string";

/// How to read files. The default detects everything.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) format: Option<Format>,
    pub(crate) compression: Option<Compression>,
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) delimiter: Option<u8>,
    /// The inner `None` is "there is none", here and below.
    pub(crate) quote: Option<Option<u8>>,
    pub(crate) escape: Option<Option<u8>>,
    pub(crate) skip_spaces: Option<bool>,
    pub(crate) comment: Option<u8>,
    pub(crate) skip: Option<u64>,
    pub(crate) skip_footer: u64,
    pub(crate) header: Option<bool>,
    pub(crate) names: Option<Vec<String>>,
    /// The spellings of NULL. Each `set` adds one.
    pub(crate) nulls: Option<Vec<String>>,
    pub(crate) null_padding: bool,
    pub(crate) keep_empty_rows: Option<bool>,
    pub(crate) decimal_separator: Option<u8>,
    pub(crate) thousands: Option<Option<char>>,
    pub(crate) date_format: Option<String>,
    pub(crate) timestamp_format: Option<String>,
    pub(crate) types: Vec<(String, DataType)>,
    pub(crate) all_text: bool,
    pub(crate) sheet: Option<String>,
    pub(crate) rejects: Option<Rejects>,
    pub(crate) hive_partitioning: Option<bool>,
    pub(crate) union_by_name: bool,
    pub(crate) filename: bool,
    pub(crate) binary_as_string: bool,
    pub(crate) target: Option<SchemaRef>,
    pub(crate) trust_sample: bool,
    /// No part may have rows of two files, as when their folders give them different values.
    pub(crate) keep_files_apart: bool,
}

impl Options {
    /// Sets an option by its name, or by what PostgreSQL or DuckDB call it. Case does not matter, nor `-` for
    /// `_`. A switch with an empty value is on.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let key = name.to_lowercase().replace('-', "_");
        self.set_key(&key, value).map_err(|problem| Error::Option { name: name.to_owned(), problem })
    }

    /// The file that reading will write, if there is one.
    pub fn rejects_file(&self) -> Option<&std::path::Path> {
        self.rejects.as_ref().map(|rejects| rejects.path.as_path())
    }

    /// Reads for a table with these columns: values are parsed as its types, and the fields of a file without
    /// a header are its columns in order.
    pub fn with_target(self, columns: SchemaRef) -> Options {
        Options { target: Some(columns), ..self }
    }

    /// Takes the types of a large text file from a sample, which saves a pass through it. Every value is
    /// still checked: if one proves the sample misleading, reading fails with [`Error::WrongGuess`], and the
    /// caller starts again without this.
    pub fn trusting_a_sample(self) -> Options {
        Options { trust_sample: true, ..self }
    }

    /// The decimal separator that is given, or that the one of thousands leaves.
    pub(crate) fn decimal_mark(&self) -> Option<u8> {
        self.decimal_separator.or(match self.thousands {
            Some(Some('.')) => Some(b','),
            Some(Some(',')) => Some(b'.'),
            _ => None,
        })
    }

    /// The options that are set to change the rows or columns, which they cannot in `format`.
    pub(crate) fn unused_by(&self, format: Format) -> impl Iterator<Item = &'static str> {
        let is_typed = matches!(format, Format::Parquet | Format::Arrow);
        let has_keys = is_typed || format == Format::Json;
        let unused = [
            ("names", has_keys && self.names.is_some()),
            ("skip", has_keys && self.skip.is_some()),
            ("skip_footer", has_keys && self.skip_footer > 0),
            ("types", is_typed && !self.types.is_empty()),
            ("all_varchar", is_typed && self.all_text),
            ("null", is_typed && self.nulls.is_some()),
            ("rejects", is_typed && self.rejects.is_some()),
            ("sheet", format != Format::Spreadsheet && self.sheet.is_some()),
        ];
        unused.into_iter().filter_map(|(name, is_unused)| is_unused.then_some(name))
    }

    fn set_key(&mut self, key: &str, value: &str) -> std::result::Result<(), String> {
        match key {
            "format" => {
                self.format = Format::named(value)?;
                if value.eq_ignore_ascii_case("tsv") {
                    self.delimiter.get_or_insert(b'\t');
                }
            }
            "compression" => self.compression = Compression::named(value)?,
            "encoding" => self.encoding = Some(encoding(value)?),
            "delimiter" | "delim" | "sep" | "separator" => {
                self.delimiter = Some(character(value)?.ok_or("it needs a character")?);
            }
            "quote" => self.quote = Some(character(value)?),
            "escape" => self.escape = Some(character(value)?),
            "skip_spaces" => self.skip_spaces = Some(switch(value)?),
            "comment" => self.comment = character(value)?,
            "skip" => self.skip = Some(count(value)?),
            "skip_footer" => self.skip_footer = count(value)?,
            "header" => self.header = Some(value.eq_ignore_ascii_case("match") || switch(value)?),
            "names" | "column_names" => self.names = Some(items(value).map(unquote).collect()),
            "null" | "nullstr" => self.nulls.get_or_insert_default().push(value.to_owned()),
            "null_padding" => self.null_padding = switch(value)?,
            "keep_empty_rows" => self.keep_empty_rows = Some(switch(value)?),
            "decimal_separator" | "decimal" => match value {
                "." | "," => self.decimal_separator = value.bytes().next(),
                _ => return Err(format!("it must be '.' or ',', not '{value}'")),
            },
            "thousands" | "thousands_separator" => match value {
                "" | "none" => self.thousands = Some(None),
                "," | "." | " " | "'" => self.thousands = Some(value.chars().next()),
                _ => {
                    return Err(format!(
                        "it must be a comma, point, space, apostrophe or none, not '{value}'"
                    ));
                }
            },
            "dateformat" | "date_format" => self.date_format = Some(time_format(value)?),
            "timestampformat" | "timestamp_format" => self.timestamp_format = Some(time_format(value)?),
            "types" | "dtypes" | "column_types" => {
                self.types
                    .extend(items(value).map(typed_column).collect::<std::result::Result<Vec<_>, _>>()?);
            }
            "columns" => {
                self.types = items(value).map(typed_column).collect::<std::result::Result<_, _>>()?;
                self.names = Some(self.types.iter().map(|(name, _)| name.clone()).collect());
            }
            "all_varchar" | "all_text" => self.all_text = switch(value)?,
            "sheet" => self.sheet = Some(value.to_owned()),
            "rejects" if value.is_empty() => return Err("it needs the name of a file".to_owned()),
            "rejects" => self.rejects = Some(Rejects::at(value.into())),
            "hive_partitioning" => self.hive_partitioning = Some(switch(value)?),
            "union_by_name" => self.union_by_name = switch(value)?,
            "filename" => self.filename = switch(value)?,
            "binary_as_string" => self.binary_as_string = switch(value)?,
            "auto_detect" if switch(value)? => {}
            // DuckDB's way to have the whole file decide, as it always does here.
            "sample_size" => {}
            "ignore_errors" | "store_rejects" => {
                return Err(
                    "no row is dropped unseen: set the option rejects to a file for the bad ones".to_owned()
                );
            }
            _ => return Err(format!("there is no such option; the options are {NAMES}")),
        }
        Ok(())
    }
}

pub(crate) fn switch(value: &str) -> std::result::Result<bool, String> {
    match value.to_lowercase().as_str() {
        "" | "true" | "on" | "yes" | "1" => Ok(true),
        "false" | "off" | "no" | "0" => Ok(false),
        _ => Err(format!("it must be true or false, not '{value}'")),
    }
}

fn count(value: &str) -> std::result::Result<u64, String> {
    value.parse().map_err(|_| format!("it must be a number of lines, not '{value}'"))
}

pub(crate) fn character(value: &str) -> std::result::Result<Option<u8>, String> {
    match (value, value.as_bytes()) {
        ("" | "none", _) => Ok(None),
        ("\\t" | "tab", _) => Ok(Some(b'\t')),
        ("space", _) => Ok(Some(b' ')),
        (_, &[byte]) if !matches!(byte, b'\n' | b'\r' | 0) => Ok(Some(byte)),
        _ => Err(format!("it must be one ASCII character other than a line break, not '{value}'")),
    }
}

fn encoding(label: &str) -> std::result::Result<&'static Encoding, String> {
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

fn time_format(value: &str) -> std::result::Result<String, String> {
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
fn typed_column(item: &str) -> std::result::Result<(String, DataType), String> {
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
