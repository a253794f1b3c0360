//! Which reader a file needs, judging by its first bytes and its name.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::{Error, Options, Result};

const HEAD_BYTES: u64 = 4096;

/// A file on this machine, perhaps a copy of what the user named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LocalFile {
    pub(crate) path: PathBuf,
    /// What messages call it: its path, a URL or "standard input". Its extension is a hint of the format.
    pub(crate) name: String,
}

impl LocalFile {
    /// The name, as errors take it.
    pub(crate) fn label(&self) -> &Path {
        Path::new(&self.name)
    }

    /// The last part of the name in lower case, without the extension of a compression.
    pub(crate) fn plain_name(&self) -> PathBuf {
        let name = self.label().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let suffixes = [".gz", ".gzip", ".zst", ".zstd"];
        suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name).into()
    }

    /// Its bytes, decompressed.
    pub(crate) fn open(&self, options: &Options) -> Result<(Compression, Box<dyn Read + Send>)> {
        let open = || {
            let compression = match options.compression {
                Some(compression) => compression,
                None => Compression::of(&head(File::open(&self.path)?)?),
            };
            Ok((compression, compression.decode(File::open(&self.path)?)?))
        };
        open().map_err(Error::io(self.label()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Parquet,
    /// Arrow IPC: a file or a stream.
    Arrow,
    Csv,
    /// An array of objects, or objects one after another.
    Json,
    Spreadsheet,
    /// TPC-DS.
    Dat,
}

impl Format {
    /// `None` for "auto".
    pub(crate) fn named(name: &str) -> std::result::Result<Option<Format>, String> {
        Ok(Some(match name.to_lowercase().as_str() {
            "auto" => return Ok(None),
            "parquet" => Format::Parquet,
            "arrow" | "arrows" | "ipc" | "feather" => Format::Arrow,
            "csv" | "tsv" => Format::Csv,
            "json" | "jsonl" | "ndjson" | "newline_delimited" | "array" => Format::Json,
            "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => Format::Spreadsheet,
            "dat" => Format::Dat,
            _ => return Err(format!("it must be csv, tsv, json, xlsx, parquet, arrow or dat, not '{name}'")),
        }))
    }

    pub(crate) fn of(file: &LocalFile, options: &Options) -> Result<Format> {
        let refuse = |problem: &str| Err(Error::file(file.label(), problem));
        if !file.path.metadata().map_err(Error::io(file.label()))?.is_file() {
            return refuse("only regular files can be read, not pipes or devices: use - for standard input");
        }
        if let Some(format) = options.format {
            return Ok(format);
        }
        let (compression, bytes) = file.open(options)?;
        let head = head(bytes).map_err(Error::io(file.label()))?;
        let extension = file.plain_name().extension().unwrap_or_default().to_string_lossy().into_owned();
        let format = match (head.as_slice(), extension.as_str()) {
            ([b'P', b'A', b'R', b'1', 0x15, ..], _) | (_, "parquet") => Format::Parquet,
            ([b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xff, 0xff, 0xff, 0xff, ..], _)
            | (_, "arrow" | "arrows" | "feather" | "ipc") => Format::Arrow,
            ([b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..], _) => Format::Spreadsheet,
            ([b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..], _) => {
                return refuse("it is compressed with bzip2 or xz: only gzip and zstd can be read");
            }
            (_, "json" | "jsonl" | "ndjson") => Format::Json,
            _ if looks_like_json(&head) => Format::Json,
            (_, "dat") if crate::dat::table_of(file).is_ok() => Format::Dat,
            _ => Format::Csv,
        };
        if compression != Compression::None && !matches!(format, Format::Csv | Format::Json | Format::Dat) {
            return refuse("only text can be read through gzip or zstd: decompress it first");
        }
        Ok(format)
    }
}

/// Whether it starts as an object or an array of objects does, in UTF-8 or UTF-16.
fn looks_like_json(head: &[u8]) -> bool {
    let mut marks = head.iter().filter(|byte| byte.is_ascii_graphic());
    matches!((marks.next(), marks.next()), (Some(b'{'), Some(b'"' | b'}')) | (Some(b'['), Some(b'{' | b']')))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// `None` for "auto".
    pub(crate) fn named(name: &str) -> std::result::Result<Option<Compression>, String> {
        match name.to_lowercase().as_str() {
            "auto" | "auto_detect" => Ok(None),
            "none" | "uncompressed" => Ok(Some(Compression::None)),
            "gzip" | "gz" => Ok(Some(Compression::Gzip)),
            "zstd" | "zst" => Ok(Some(Compression::Zstd)),
            _ => Err(format!("it must be gzip, zstd or none, not '{name}'")),
        }
    }

    pub(crate) fn of(head: &[u8]) -> Compression {
        match head {
            [0x1f, 0x8b, ..] => Compression::Gzip,
            // The second is a skippable frame, which pzstd starts with.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Compression::Zstd,
            _ => Compression::None,
        }
    }

    pub(crate) fn decode<'a>(self, bytes: impl Read + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Compression::None => Box::new(bytes),
            Compression::Gzip => {
                Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(1 << 18, bytes)))
            }
            Compression::Zstd => Box::new(zstd::Decoder::new(bytes)?),
        })
    }
}

fn head(bytes: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    bytes.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}
