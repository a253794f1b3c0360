//! Which reader a file needs, judging by its first bytes and its name.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Parquet,
    Csv,
    Dat,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Result<Format> {
        if !path.metadata().map_err(Error::io(path))?.is_file() {
            return Err(Error::file(
                path,
                "only regular files can be loaded, not pipes, devices or nested folders",
            ));
        }
        let head = head(path, 1024)?;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let found = match (head.as_slice(), extension.as_str()) {
            ([b'P', b'A', b'R', b'1', 0x15, ..], _) | (_, "parquet") => return Ok(Format::Parquet),
            ([0x1f, 0x8b, ..], _) => "compressed with gzip: decompress it first",
            ([0x28, 0xb5, 0x2f, 0xfd, ..], _) => "compressed with zstd: decompress it first",
            ([b'P', b'K', 3, 4, ..], _) => "a zip archive or a spreadsheet: save it as CSV or Parquet",
            ([0xff, 0xfe, ..] | [0xfe, 0xff, ..], _) => "UTF-16 text: save it as UTF-8",
            _ if head.contains(&0) => "binary data or UTF-16 text, not Parquet or UTF-8 CSV",
            ([b'{' | b'[', b'"' | b'{' | b'\r' | b'\n', ..], _) | (_, "json" | "jsonl" | "ndjson") => {
                "JSON: save it as CSV or Parquet"
            }
            (_, "dat") => return Ok(Format::Dat),
            _ => return Ok(Format::Csv),
        };
        Err(Error::file(path, format!("this is {found}")))
    }
}

/// Up to `bytes` from the start of a file.
pub(crate) fn head(path: &Path, bytes: u64) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(bytes).read_to_end(&mut head)).map_err(Error::io(path))?;
    Ok(head)
}
