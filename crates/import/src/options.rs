//! What a user may say about files: one table of names for flags, COPY options and function arguments.
//!
//! Whatever is left unsaid is detected.

use arrow::datatypes::{DataType, SchemaRef};
use encoding_rs::Encoding;

use crate::format::{Compression, Format};
use crate::option_values::{character, count, encoding, items, switch, time_format, typed_column, unquote};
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
