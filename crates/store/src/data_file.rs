//! One segment of a table as a Parquet file with one row group.
//!
//! **Invariant:** no byte is decoded before its checksum is verified. The manifest has the footer's, and the
//! footer has each column's, so reading a column does not read the others.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use basalt_column::{BATCH_ROWS, Segment, SegmentBuilder};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter, PARQUET_FIELD_ID_META_KEY, ProjectionMask};
use parquet::basic::{Compression, Encoding, Type as ParquetType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::error::IoContext;
use crate::manifest::{ColumnEntry, FileEntry};
use crate::physical::{physical_type, relabel};
use crate::{Error, Result};

/// The footer's key for a JSON array with the CRC-32 of each top-level column's chunks.
const COLUMN_CHECKSUMS: &str = "basalt.column_crc32";

/// The columns as the files hold them.
pub(crate) fn physical_schema(columns: &[ColumnEntry]) -> SchemaRef {
    let fields = columns.iter().map(|column| {
        let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), column.id.to_string())]);
        Field::new(&column.name, physical_type(&column.r#type.to_arrow()), column.nullable).with_metadata(id)
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub(crate) struct DataFileWriter {
    path: PathBuf,
    relative_path: String,
    schema: SchemaRef,
    writer: ArrowWriter<File>,
}

impl DataFileWriter {
    /// `schema` is the table's [`physical_schema`].
    pub(crate) fn create(folder: &Path, relative_path: String, schema: SchemaRef) -> Result<DataFileWriter> {
        let path = folder.join(&relative_path);
        let file = File::options().read(true).write(true).create(true).truncate(true).open(&path);
        let file = file.or_cannot("create", &path)?;
        let writer = options(&schema)
            .and_then(|options| ArrowWriter::try_new_with_options(file, schema.clone(), options));
        Ok(DataFileWriter { writer: writer.or_cannot("write", &path)?, path, relative_path, schema })
    }

    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns = columns
            .map(|(column, field)| relabel(column, field.data_type()))
            .collect::<std::result::Result<_, _>>();
        let batch = columns.and_then(|columns| RecordBatch::try_new(self.schema.clone(), columns));
        batch
            .map_err(ParquetError::from)
            .and_then(|batch| self.writer.write(&batch))
            .or_cannot("write", &self.path)
    }

    /// The memory that it holds until it is finished.
    pub(crate) fn buffered_bytes(&self) -> usize {
        self.writer.memory_size()
    }

    /// Completes and syncs the file. It must have rows.
    pub(crate) fn finish(mut self) -> Result<FileEntry> {
        self.write_footer().or_cannot("write", &self.path)
    }

    fn write_footer(&mut self) -> io::Result<FileEntry> {
        let rows = self.writer.in_progress_rows();
        self.writer.flush()?;
        self.writer.sync()?;
        // Reading back from the page cache costs little beside encoding, and keeps the writer plain.
        let written = File::open(&self.path)?;
        let row_group = &self.writer.flushed_row_groups()[0];
        let ranges: Vec<_> =
            (0..self.schema.fields().len()).map(|column| column_range(row_group, column)).collect();
        let footer_start = ranges.last().map_or(0, |range| range.end);
        let checksums =
            ranges.into_iter().map(|range| checksum(&written, range)).collect::<io::Result<Vec<_>>>()?;
        let checksums = serde_json::to_string(&checksums)?;
        self.writer.append_key_value_metadata(KeyValue::new(COLUMN_CHECKSUMS.to_owned(), checksums));
        self.writer.finish()?;
        self.writer.inner().sync_all()?;

        let bytes = written.metadata()?.len();
        let (crc32, footer_crc32) = (checksum(&written, 0..bytes)?, checksum(&written, footer_start..bytes)?);
        Ok(FileEntry { path: self.relative_path.clone(), rows, bytes, crc32, footer_start, footer_crc32 })
    }
}

fn options(schema: &Schema) -> parquet::errors::Result<ArrowWriterOptions> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_max_row_group_row_count(None)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    // For integers, and so for dates and short decimals, bit-packed deltas are about as small as a dictionary
    // and need no hashing.
    for leaf in ArrowSchemaConverter::new().convert(schema)?.columns() {
        if matches!(leaf.physical_type(), ParquetType::INT32 | ParquetType::INT64) {
            properties = properties
                .set_column_dictionary_enabled(leaf.path().clone(), false)
                .set_column_encoding(leaf.path().clone(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    // The manifest is the one authority on types.
    Ok(ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true))
}

/// A finished file. It is opened anew for each read, so that a large database holds no descriptors.
#[derive(Debug)]
pub(crate) struct DataFile {
    pub(crate) path: PathBuf,
    pub(crate) entry: FileEntry,
    /// The [`physical_schema`] that it was written with.
    schema: SchemaRef,
    footer: OnceLock<Footer>,
}

#[derive(Debug)]
struct Footer {
    metadata: ArrowReaderMetadata,
    column_checksums: Vec<u32>,
}

impl DataFile {
    pub(crate) fn new(folder: &Path, entry: FileEntry, schema: SchemaRef) -> DataFile {
        DataFile { path: folder.join(&entry.path), entry, schema, footer: OnceLock::new() }
    }

    /// Reads and encodes the `index`th column, which is `field` in the table. Uses no other thread.
    pub(crate) fn read(&self, index: usize, field: &Field) -> Result<Segment> {
        let file = self.open()?;
        let Footer { metadata, column_checksums } = self.footer(&file)?;
        let range = column_range(metadata.metadata().row_group(0), index);
        self.verify_range(&file, range, column_checksums[index], &format!("column \"{}\"", field.name()))?;

        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
            .with_projection(ProjectionMask::roots(metadata.parquet_schema(), [index]))
            .with_batch_size(BATCH_ROWS)
            .build()
            .map_err(|error| self.damaged(error))?;
        let mut segment = SegmentBuilder::new(field.data_type().clone());
        for batch in batches {
            let values = batch.and_then(|batch| relabel(batch.column(0), field.data_type()));
            segment.push(&values.map_err(|error| self.damaged(error))?);
        }
        Ok(segment.finish())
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

    fn footer(&self, file: &File) -> Result<&Footer> {
        if let Some(footer) = self.footer.get() {
            return Ok(footer);
        }
        self.verify_range(
            file,
            self.entry.footer_start..self.entry.bytes,
            self.entry.footer_crc32,
            "the footer",
        )?;
        let options = ArrowReaderOptions::new().with_schema(self.schema.clone());
        let metadata = ArrowReaderMetadata::load(file, options).map_err(|error| self.damaged(error))?;
        let mut pairs = metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let column_checksums: Vec<u32> = pairs
            .find(|pair| pair.key == COLUMN_CHECKSUMS)
            .and_then(|pair| serde_json::from_str(pair.value.as_ref()?).ok())
            .unwrap_or_default();
        let rows: Vec<_> =
            metadata.metadata().row_groups().iter().map(|group| group.num_rows() as usize).collect();
        if rows != [self.entry.rows] || column_checksums.len() != self.schema.fields().len() {
            return Err(self.damaged("its footer disagrees with the manifest"));
        }
        Ok(self.footer.get_or_init(|| Footer { metadata, column_checksums }))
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

/// The bytes of a top-level column: a nested one has several chunks, side by side.
fn column_range(row_group: &RowGroupMetaData, column: usize) -> Range<u64> {
    let leaves = (0..row_group.num_columns())
        .filter(|&leaf| row_group.schema_descr().get_column_root_idx(leaf) == column);
    let chunks =
        leaves.map(|leaf| row_group.column(leaf).byte_range()).map(|(start, length)| start..start + length);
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
