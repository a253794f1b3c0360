//! The manifest: the one file that says what a database holds.
//!
//! **Invariant:** every released format stays readable. Whatever an older version would misread, or lose when
//! it rewrites the manifest, raises [`FORMAT`]; a new member then gets a default for the older formats.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::catalog::Catalog;
use crate::definition::ColumnEntry;
use crate::table::TableData;
use crate::{Check, Definition, Error, Key, Name, Result, View};

/// The format that this version writes, and the newest that it reads.
const FORMAT: u64 = 2;

/// Starts the last member, which is the CRC-32 of all the text before this.
const CHECKSUM_MEMBER: &str = ",\n  \"crc32\": ";

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    format: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) schemas: Vec<String>,
    pub(crate) tables: Vec<TableEntry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) views: Vec<View>,
    /// The number of commits so far. Being last, it lets a reader poll just the end of the file.
    pub(crate) generation: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TableEntry {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    schema: Option<String>,
    columns: Vec<ColumnEntry>,
    #[serde(default)]
    last_column_id: i32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<Key>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    checks: Vec<Check>,
    /// The last generation that did anything but append to it.
    #[serde(default)]
    pub(crate) rewritten: u64,
    /// In row order. Each is one segment.
    pub(crate) files: Vec<FileEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// Every piece of `catalog` has its file.
    pub(crate) fn of(generation: u64, catalog: &Catalog) -> Manifest {
        Manifest {
            format: FORMAT,
            schemas: catalog.schemas.iter().cloned().collect(),
            tables: catalog.tables.values().map(|table| TableEntry::of(table)).collect(),
            views: catalog.views.values().map(|view| View::clone(view)).collect(),
            generation,
        }
    }

    /// Fills in what format 1 left unsaid.
    fn upgraded(mut self) -> Manifest {
        for table in self.tables.iter_mut().filter(|_| self.format == 1) {
            table.last_column_id = table.columns.iter().map(|column| column.id).max().unwrap_or(0);
            table.rewritten = self.generation;
        }
        self
    }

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
                serde_json::from_str(&format!("{members}}}")).map(Manifest::upgraded).map_err(damaged)
            }
            _ => Err(Error::damaged(path, "its checksum is wrong")),
        }
    }
}

impl TableEntry {
    fn of(table: &TableData) -> TableEntry {
        let Definition { name, columns, last_column_id, keys, checks } = Definition::clone(&table.definition);
        let files =
            table.pieces.iter().map(|piece| piece.file.as_ref().expect("it was written").entry.clone());
        TableEntry {
            name: name.full,
            schema: name.schema,
            columns,
            last_column_id,
            keys,
            checks,
            rewritten: table.history.rewritten,
            files: files.collect(),
        }
    }

    pub(crate) fn definition(&self) -> Definition {
        Definition {
            name: Name { full: self.name.clone(), schema: self.schema.clone() },
            columns: self.columns.clone(),
            last_column_id: self.last_column_id,
            keys: self.keys.clone(),
            checks: self.checks.clone(),
        }
    }
}
