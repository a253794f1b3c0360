//! Writing a data file, with its checksums.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter, PARQUET_FIELD_ID_META_KEY};
use parquet::basic::{Compression, Encoding, Type as ParquetType};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::{COLUMN_CHECKSUMS, DataFile, checksum, column_range};
use crate::Result;
use crate::definition::ColumnEntry;
use crate::disk::NewFile;
use crate::error::IoContext;
use crate::manifest::FileEntry;
use crate::physical::{physical_type, relabel};
use crate::stage::{Stage, StagedPath};

/// The columns as the files hold them.
fn physical_schema(columns: &[ColumnEntry]) -> SchemaRef {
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
    writer: ArrowWriter<NewFile>,
    staged: Option<StagedPath>,
}

impl DataFileWriter {
    pub(crate) fn create(
        folder: &Path,
        relative_path: String,
        columns: &[ColumnEntry],
    ) -> Result<DataFileWriter> {
        DataFileWriter::at(folder.join(&relative_path), relative_path, columns)
    }

    pub(crate) fn staged(stage: &Arc<Stage>, columns: &[ColumnEntry]) -> Result<DataFileWriter> {
        let staged = stage.new_path()?;
        let writer = DataFileWriter::at(staged.path.clone(), String::new(), columns)?;
        Ok(DataFileWriter { staged: Some(staged), ..writer })
    }

    fn at(path: PathBuf, relative_path: String, columns: &[ColumnEntry]) -> Result<DataFileWriter> {
        let (file, schema) = (NewFile::create(&path)?, physical_schema(columns));
        let writer = options(&schema)
            .and_then(|options| ArrowWriter::try_new_with_options(file, schema.clone(), options));
        let writer = writer.map_err(cause).or_cannot("write", &path)?;
        Ok(DataFileWriter { writer, path, relative_path, schema, staged: None })
    }

    pub(crate) fn push(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let columns = columns.iter().zip(self.schema.fields());
        let columns = columns
            .map(|(column, field)| relabel(column, field.data_type()))
            .collect::<std::result::Result<_, _>>();
        let batch = columns.and_then(|columns| RecordBatch::try_new(self.schema.clone(), columns));
        batch
            .map_err(ParquetError::from)
            .and_then(|batch| self.writer.write(&batch))
            .map_err(cause)
            .or_cannot("write", &self.path)
    }

    /// The memory that it holds until it is finished.
    pub(crate) fn buffered_bytes(&self) -> usize {
        self.writer.memory_size()
    }

    /// Completes and syncs the file. It must have rows.
    pub(crate) fn finish(mut self) -> Result<DataFile> {
        let entry = self.write_footer().or_cannot("write", &self.path)?;
        self.writer.inner().sync()?;
        Ok(DataFile::at(self.path, entry, self.staged))
    }

    fn write_footer(&mut self) -> io::Result<FileEntry> {
        let rows = self.writer.in_progress_rows();
        self.writer.flush().map_err(cause)?;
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
        self.writer.finish().map_err(cause)?;

        let bytes = written.metadata()?.len();
        let (crc32, footer_crc32) = (checksum(&written, 0..bytes)?, checksum(&written, footer_start..bytes)?);
        Ok(FileEntry { path: self.relative_path.clone(), rows, bytes, crc32, footer_start, footer_crc32 })
    }
}

/// The system's own error, if the writer has only wrapped one.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
        other => other.into(),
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
