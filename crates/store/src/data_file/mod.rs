//! One segment of a table as a Parquet file with one row group.
//!
//! **Invariant:** no byte is decoded before its checksum is verified. The manifest has the footer's, and the
//! footer has each column's, so reading a column does not read the others.

mod writer;

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use basalt_column::{BATCH_ROWS, Segment, SegmentBuilder};
use parking_lot::Mutex;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;

pub(crate) use self::writer::DataFileWriter;
use crate::definition::ColumnEntry;
use crate::disk;
use crate::error::IoContext;
use crate::manifest::FileEntry;
use crate::physical::{physical_type, relabel};
use crate::piece::Bounds;
use crate::stage::StagedPath;
use crate::{Error, Result};

/// The footer's key for a JSON array with the CRC-32 of each top-level column's chunks.
const COLUMN_CHECKSUMS: &str = "basalt.column_crc32";

/// A finished file. It is opened anew for each read, so that a large database holds no descriptors.
#[derive(Debug)]
pub(crate) struct DataFile {
    pub(crate) path: PathBuf,
    pub(crate) entry: FileEntry,
    staged: Option<StagedPath>,
    footer: OnceLock<Footer>,
}

#[derive(Debug)]
struct Footer {
    /// With the types that Parquet suggests.
    metadata: ArrowReaderMetadata,
    /// With the types of the columns that have been asked for.
    typed: Mutex<ArrowReaderMetadata>,
    column_ids: Vec<i32>,
    column_checksums: Vec<u32>,
}

impl Footer {
    fn position(&self, column: &ColumnEntry) -> Option<usize> {
        self.column_ids.iter().position(|&id| id == column.id)
    }

    /// For reading the `index`th column of the file, which is one of `columns`, as `wanted`.
    fn typed(
        &self,
        index: usize,
        wanted: &DataType,
        columns: &[ColumnEntry],
    ) -> parquet::errors::Result<ArrowReaderMetadata> {
        let mut typed = self.typed.lock();
        if typed.schema().field(index).data_type() != wanted {
            let field = |(field, id): (&FieldRef, &i32)| match columns.iter().find(|column| column.id == *id)
            {
                Some(column) => Field::clone(field).with_data_type(physical_type(&column.r#type.to_arrow())),
                None => Field::clone(field),
            };
            let fields: Vec<Field> =
                typed.schema().fields().iter().zip(&self.column_ids).map(field).collect();
            let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
            *typed = ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)?;
        }
        Ok(typed.clone())
    }
}

impl DataFile {
    pub(crate) fn new(folder: &Path, entry: FileEntry) -> DataFile {
        DataFile::at(folder.join(&entry.path), entry, None)
    }

    /// The file of `entry`, which has to be at `path` now.
    pub(crate) fn found(path: PathBuf, entry: FileEntry) -> Result<DataFile> {
        let file = DataFile::at(path, entry, None);
        file.open().map(|_| file)
    }

    fn at(path: PathBuf, entry: FileEntry, staged: Option<StagedPath>) -> DataFile {
        DataFile { path, entry, staged, footer: OnceLock::new() }
    }

    pub(crate) fn is_staged(&self) -> bool {
        self.staged.is_some()
    }

    /// Renames the file, after which only the result can read it.
    pub(crate) fn moved(&self, folder: &Path, relative_path: String) -> Result<DataFile> {
        let moved = DataFile::new(folder, FileEntry { path: relative_path, ..self.entry.clone() });
        disk::rename(&self.path, &moved.path)?;
        Ok(moved)
    }

    /// From the footer's statistics, if the column is stored as signed integers.
    pub(crate) fn bounds(&self, column: &ColumnEntry) -> Result<Option<Bounds>> {
        let footer = self.footer()?;
        let row_group = footer.metadata.metadata().row_group(0);
        let chunk = footer.position(column).and_then(|index| leaves(row_group, index).next());
        let chunk = chunk.filter(|_| !column.r#type.to_arrow().is_unsigned_integer());
        fn widened<T: Copy + Into<i128>>(min: Option<&T>, max: Option<&T>) -> Option<Bounds> {
            Some(((*min?).into(), (*max?).into()))
        }
        Ok(match chunk.and_then(|chunk| chunk.statistics()) {
            Some(Statistics::Int32(values)) => widened(values.min_opt(), values.max_opt()),
            Some(Statistics::Int64(values)) => widened(values.min_opt(), values.max_opt()),
            _ => None,
        })
    }

    /// Reads and encodes `rows` of one of `columns`; `None` if it is newer than the file. Uses no other thread.
    pub(crate) fn read(
        &self,
        column: &ColumnEntry,
        columns: &[ColumnEntry],
        rows: Range<usize>,
    ) -> Result<Option<Segment>> {
        let (file, footer, field) = (self.open()?, self.footer()?, column.field());
        let Some(index) = footer.position(column) else { return Ok(None) };
        let range = column_range(footer.metadata.metadata().row_group(0), index);
        self.verify_range(
            &file,
            range,
            footer.column_checksums[index],
            &format!("column \"{}\"", field.name()),
        )?;

        let metadata = footer.typed(index, &physical_type(field.data_type()), columns);
        let batches = metadata
            .and_then(|metadata| {
                let projection = ProjectionMask::roots(metadata.parquet_schema(), [index]);
                let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata);
                if rows.len() < self.entry.rows {
                    reader = reader.with_offset(rows.start).with_limit(rows.len());
                }
                reader.with_projection(projection).with_batch_size(BATCH_ROWS).build()
            })
            .map_err(|error| self.damaged(error))?;
        let mut segment = SegmentBuilder::new(field.data_type().clone());
        for batch in batches {
            let values = batch.and_then(|batch| relabel(batch.column(0), field.data_type()));
            segment.push(&values.map_err(|error| self.damaged(error))?);
        }
        Ok(Some(segment.finish()))
    }

    /// Checks every byte.
    pub(crate) fn verify(&self) -> Result<()> {
        self.verify_range(&self.open()?, 0..self.entry.bytes, self.entry.crc32, "the file")
    }

    fn open(&self) -> Result<File> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(self.damaged("the file is missing"));
            }
            opened => opened.or_cannot("open", &self.path)?,
        };
        let bytes = file.metadata().or_cannot("read", &self.path)?.len();
        if bytes != self.entry.bytes {
            return Err(self.damaged(format!("it has {bytes} bytes instead of {}", self.entry.bytes)));
        }
        Ok(file)
    }

    fn footer(&self) -> Result<&Footer> {
        if let Some(footer) = self.footer.get() {
            return Ok(footer);
        }
        let file = &self.open()?;
        self.verify_range(
            file,
            self.entry.footer_start..self.entry.bytes,
            self.entry.footer_crc32,
            "the footer",
        )?;
        let options = ArrowReaderOptions::new();
        let metadata = ArrowReaderMetadata::load(file, options).map_err(|error| self.damaged(error))?;
        let mut pairs = metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let column_checksums: Vec<u32> = pairs
            .find(|pair| pair.key == COLUMN_CHECKSUMS)
            .and_then(|pair| serde_json::from_str(pair.value.as_ref()?).ok())
            .unwrap_or_default();
        let rows: Vec<_> =
            metadata.metadata().row_groups().iter().map(|group| group.num_rows() as usize).collect();
        let roots =
            metadata.parquet_schema().root_schema().get_fields().iter().map(|root| root.get_basic_info());
        let column_ids: Vec<i32> = roots.filter(|root| root.has_id()).map(|root| root.id()).collect();
        let widths = [column_checksums.len(), column_ids.len()];
        if rows != [self.entry.rows] || widths != [metadata.schema().fields().len(); 2] {
            return Err(self.damaged("its footer disagrees with the manifest"));
        }
        let typed = Mutex::new(metadata.clone());
        Ok(self.footer.get_or_init(|| Footer { metadata, typed, column_ids, column_checksums }))
    }

    fn verify_range(&self, file: &File, range: Range<u64>, expected: u32, what: &str) -> Result<()> {
        if checksum(file, range).or_cannot("read", &self.path)? != expected {
            return Err(self.damaged(format!("the checksum of {what} is wrong")));
        }
        Ok(())
    }

    fn damaged(&self, reason: impl ToString) -> Error {
        Error::damaged(&self.path, reason)
    }
}

/// The chunks of a top-level column: a nested one has several, side by side.
fn leaves(row_group: &RowGroupMetaData, column: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
    let is_its = move |&leaf: &usize| row_group.schema_descr().get_column_root_idx(leaf) == column;
    (0..row_group.num_columns()).filter(is_its).map(|leaf| row_group.column(leaf))
}

fn column_range(row_group: &RowGroupMetaData, column: usize) -> Range<u64> {
    let chunks = leaves(row_group, column).map(|leaf| leaf.byte_range());
    let chunks = chunks.map(|(start, length)| start..start + length);
    chunks.reduce(|first, last| first.start..last.end).unwrap_or_default()
}

fn checksum(mut file: &File, range: Range<u64>) -> io::Result<u32> {
    file.seek(SeekFrom::Start(range.start))?;
    let length = range.end.saturating_sub(range.start);
    let mut reader = BufReader::with_capacity(length.min(1 << 18) as usize, file.take(length));
    let mut hasher = crc32fast::Hasher::new();
    loop {
        let bytes = reader.fill_buf()?;
        if bytes.is_empty() {
            return Ok(hasher.finalize());
        }
        hasher.update(bytes);
        let length = bytes.len();
        reader.consume(length);
    }
}
