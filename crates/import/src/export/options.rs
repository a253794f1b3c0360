//! What a user may say about a file to be written.

use arrow::ipc::CompressionType;
use parquet::basic::{BrotliLevel, Compression as Codec, GzipLevel, ZstdLevel};

use crate::format::Compression;
use crate::option_values::{character, items, switch, unquote};
use crate::{Error, Location, Result};

/// Each option, and the formats that take it if not all do.
const OPTIONS: [(&str, &[&str]); 11] = [
    ("format", &[]),
    ("compression", &[]),
    ("partition_by", &[]),
    ("row_group_size", &["parquet"]),
    ("array", &["json"]),
    ("header", &["csv"]),
    ("delimiter", &["csv"]),
    ("quote", &["csv"]),
    ("escape", &["csv"]),
    ("null", &["csv"]),
    ("force_quote", &["csv"]),
];

/// How to write a file. The default follows its name.
#[derive(Clone, Debug, Default)]
pub struct ExportOptions {
    given: Vec<String>,
    format: Option<String>,
    compression: Option<String>,
    partition_by: Vec<String>,
    delimiter: Option<u8>,
    pub(super) row_group_size: Option<usize>,
    pub(super) is_array: bool,
    pub(super) has_no_header: bool,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
    pub(super) null: String,
    /// Names of columns, or `*`.
    pub(super) force_quote: Vec<String>,
}

/// A format, with its compression.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Parquet(Codec),
    Arrow { is_stream: bool, codec: Option<CompressionType> },
    Csv { delimiter: u8, codec: Compression },
    Json(Compression),
}

fn bad(name: &str, problem: impl ToString) -> Error {
    Error::Option { name: name.to_owned(), problem: problem.to_string() }
}

impl ExportOptions {
    /// As [`Options::set`](crate::Options::set).
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let key = name.to_lowercase();
        let key = match key.as_str() {
            "delim" | "sep" | "separator" => "delimiter",
            "nullstr" => "null",
            "codec" => "compression",
            key => key,
        };
        self.given.push(key.to_owned());
        self.set_key(key, value).map_err(|problem| bad(name, problem))
    }

    fn set_key(&mut self, key: &str, value: &str) -> std::result::Result<(), String> {
        let one_character = || character(value)?.ok_or_else(|| "it needs a character".to_owned()).map(Some);
        match key {
            "format" => self.format = Some(value.to_lowercase()),
            "compression" => self.compression = Some(value.to_lowercase()).filter(|name| name != "auto"),
            "partition_by" => self.partition_by = items(value).map(unquote).collect(),
            "row_group_size" => match value.parse() {
                Ok(rows @ 1..) => self.row_group_size = Some(rows),
                _ => return Err(format!("it must be a number of rows, not '{value}'")),
            },
            "array" => self.is_array = switch(value)?,
            "header" => self.has_no_header = !switch(value)?,
            "delimiter" => self.delimiter = one_character()?,
            "quote" => self.quote = one_character()?,
            "escape" => self.escape = one_character()?,
            "null" => self.null = value.to_owned(),
            "force_quote" => self.force_quote = items(value).map(unquote).collect(),
            _ => {
                let names = OPTIONS.map(|option| option.0).join(", ");
                return Err(format!("there is no such option for writing; the options are {names}"));
            }
        }
        Ok(())
    }

    /// The columns whose values name folders. Rows must come sorted by them.
    pub fn partition_by(&self) -> &[String] {
        &self.partition_by
    }

    pub(super) fn kind(&self, location: &Location) -> Result<Kind> {
        let name = location.to_string().to_lowercase();
        let mut extensions =
            name.rsplit('/').next().unwrap_or_default().split('.').skip(1).collect::<Vec<_>>();
        let outer =
            extensions.pop_if(|last| matches!(*last, "gz" | "gzip" | "zst" | "zstd" | "bz2" | "xz" | "zip"));
        let is_known = |extension: &&str| {
            let others =
                ["tsv", "json", "jsonl", "ndjson", "arrow", "arrows", "ipc", "feather", "xlsx", "xls"];
            *extension == "parquet" || others.contains(extension)
        };
        let format = self.format.as_deref().or(extensions.pop().filter(is_known)).unwrap_or("csv");
        let compression = self.compression.as_deref();
        let text_codec = || {
            let codec = compression.or(outer).map(Compression::named).transpose();
            Ok(codec.map_err(|problem| bad("compression", problem))?.flatten().unwrap_or(Compression::None))
        };
        let (family, kind) = match format {
            "parquet" => {
                ("parquet", Kind::Parquet(parquet_codec(compression.or(outer).unwrap_or("snappy"))?))
            }
            "arrow" | "arrows" | "ipc" | "feather" => {
                let codec = match compression.or(outer) {
                    None | Some("none" | "uncompressed") => None,
                    Some("zstd") => Some(CompressionType::ZSTD),
                    Some("lz4") => Some(CompressionType::LZ4_FRAME),
                    Some(other) => {
                        return Err(bad(
                            "compression",
                            format!("it must be zstd, lz4 or none, not '{other}'"),
                        ));
                    }
                };
                ("arrow", Kind::Arrow { is_stream: format == "arrows", codec })
            }
            "csv" | "tsv" => {
                let delimiter = self.delimiter.unwrap_or(if format == "tsv" { b'\t' } else { b',' });
                self.check_marks(delimiter)?;
                ("csv", Kind::Csv { delimiter, codec: text_codec()? })
            }
            "json" | "jsonl" | "ndjson" => ("json", Kind::Json(text_codec()?)),
            _ => {
                let problem = format!(
                    "it must be parquet, csv, tsv, json, arrow or arrows for writing, not '{format}'"
                );
                return Err(bad("format", problem));
            }
        };
        let is_foreign = |(name, formats): &(&str, &[&str])| {
            !formats.is_empty() && !formats.contains(&family) && self.given.iter().any(|given| given == name)
        };
        OPTIONS
            .into_iter()
            .find(is_foreign)
            .map_or(Ok(kind), |(name, _)| Err(bad(name, format!("it does not apply to {family}"))))
    }

    fn check_marks(&self, delimiter: u8) -> Result<()> {
        let quote = self.quote.unwrap_or(b'"');
        if quote == delimiter {
            return Err(bad("quote", "it must differ from the delimiter"));
        }
        if self.null.bytes().any(|byte| [delimiter, quote, b'\n', b'\r'].contains(&byte)) {
            return Err(bad("null", "it cannot hold the delimiter, the quote or a line break"));
        }
        Ok(())
    }
}

fn parquet_codec(name: &str) -> Result<Codec> {
    Ok(match name {
        "none" | "uncompressed" => Codec::UNCOMPRESSED,
        "snappy" => Codec::SNAPPY,
        "zstd" | "zst" => Codec::ZSTD(ZstdLevel::default()),
        "gzip" | "gz" => Codec::GZIP(GzipLevel::default()),
        "lz4" | "lz4_raw" => Codec::LZ4_RAW,
        "brotli" => Codec::BROTLI(BrotliLevel::default()),
        _ => {
            return Err(bad(
                "compression",
                format!("it must be snappy, zstd, gzip, lz4, brotli or none, not '{name}'"),
            ));
        }
    })
}

impl Kind {
    pub(super) fn extension(self) -> String {
        let (format, codec) = match self {
            Kind::Parquet(_) => ("parquet", Compression::None),
            Kind::Arrow { is_stream, .. } => (if is_stream { "arrows" } else { "arrow" }, Compression::None),
            Kind::Csv { codec, .. } => ("csv", codec),
            Kind::Json(codec) => ("json", codec),
        };
        match codec {
            Compression::None => format.to_owned(),
            Compression::Gzip => format!("{format}.gz"),
            Compression::Zstd => format!("{format}.zst"),
        }
    }
}
