//! The manifest: the one file that says what a database holds.
//!
//! **Invariant:** every released format stays readable. Whatever an older version would misread, or lose when
//! it rewrites the manifest, raises [`FORMAT`]; a new member then gets a default for the older formats.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use basalt_column::with_max_length;
use serde::{Deserialize, Serialize};

use crate::spelling::Type;
use crate::{Error, Result};

/// The format that this version writes, and the newest that it reads.
pub(crate) const FORMAT: u64 = 1;

/// Starts the last member, which is the CRC-32 of all the text before this.
const CHECKSUM_MEMBER: &str = ",\n  \"crc32\": ";

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    pub(crate) format: u64,
    pub(crate) tables: Vec<TableEntry>,
    /// The number of commits so far. Being last, it lets a reader poll just the end of the file.
    pub(crate) generation: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TableEntry {
    pub(crate) name: String,
    pub(crate) columns: Vec<ColumnEntry>,
    /// In row order. Each is one segment.
    pub(crate) files: Vec<FileEntry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ColumnEntry {
    /// Its Parquet field id, which identifies it in the files whatever its name and position.
    pub(crate) id: i32,
    pub(crate) name: String,
    pub(crate) r#type: Type,
    pub(crate) nullable: bool,
    /// The most characters that its text may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_length: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FileEntry {
    /// Relative to the database's folder.
    pub(crate) path: String,
    pub(crate) rows: usize,
    pub(crate) bytes: u64,
    pub(crate) crc32: u32,
    /// Where the column chunks end and the footer, which has their checksums, begins.
    pub(crate) footer_start: u64,
    pub(crate) footer_crc32: u32,
}

impl Manifest {
    pub(crate) fn to_text(&self) -> String {
        let json = serde_json::to_string_pretty(self).expect("a manifest has only strings as keys");
        let members = json.strip_suffix("\n}").expect("a pretty object closes on its own line");
        format!("{members}{CHECKSUM_MEMBER}{}\n}}\n", crc32fast::hash(members.as_bytes()))
    }

    /// `path` is for messages.
    pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct Envelope {
            format: u64,
            crc32: Option<serde_json::Value>,
        }
        let damaged = |error: serde_json::Error| Error::damaged(path, error);
        let Envelope { format, crc32 } = serde_json::from_slice(bytes).map_err(damaged)?;
        if format > FORMAT {
            return Err(Error::NewerFormat { path: path.to_owned(), found: format, supported: FORMAT });
        }
        let text = String::from_utf8_lossy(bytes);
        match text.rsplit_once(CHECKSUM_MEMBER) {
            Some((members, _)) if crc32 == Some(crc32fast::hash(members.as_bytes()).into()) => {
                serde_json::from_str(&format!("{members}}}")).map_err(damaged)
            }
            _ => Err(Error::damaged(path, "its checksum is wrong")),
        }
    }
}

pub(crate) fn schema_of(columns: &[ColumnEntry]) -> SchemaRef {
    let fields = columns.iter().map(|column| {
        with_max_length(
            Field::new(&column.name, column.r#type.to_arrow(), column.nullable),
            column.max_length,
        )
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
