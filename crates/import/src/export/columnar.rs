//! Parquet and Arrow files, in the types that the most readers know.

use std::io::{self, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, IntervalMonthDayNano, IntervalMonthDayNanoType, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use basalt_column::{Batches, SourceError, UUID, is_json, with_json};
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::arrow::{ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::{Compression, ConvertedType};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::chunks::{Size, in_order};
use super::{Export, Written};
use crate::columnar::parquet::annotated;
use crate::columnar::types::{INTERVAL, INTERVAL_BYTES, convert, convert_leaves, leaf_type, with_leaves};

/// Small enough for many threads to share a file, and for a filter to skip much of it.
const GROUP_ROWS: usize = 1 << 17;
const GROUP_BYTES: usize = 128 << 20;

fn plain_leaf(field: &Field) -> Field {
    let leaf = with_json(Field::new(field.name(), leaf_type(field.data_type()), true), is_json(field));
    match *field.data_type() == UUID {
        true => leaf.with_metadata([("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())].into()),
        false => leaf,
    }
}

fn with_each_leaf(schema: &Schema, mut leaf: impl FnMut(&Field) -> Field) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().map(|field| with_leaves(field, &mut leaf)))))
}

/// Parquet's interval has months, days and milliseconds, none of them negative.
fn interval_bytes(interval: IntervalMonthDayNano) -> Option<[u8; 12]> {
    let millis = (interval.nanoseconds % 1_000_000 == 0).then_some(interval.nanoseconds / 1_000_000)?;
    let mut bytes = [0; 12];
    for (part, value) in bytes.chunks_mut(4).zip([interval.months.into(), interval.days.into(), millis]) {
        part.copy_from_slice(&u32::try_from(value).ok()?.to_le_bytes());
    }
    Some(bytes)
}

fn stored_leaf(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, ArrowError> {
    if !matches!(values.data_type(), DataType::Interval(_)) || *to != INTERVAL_BYTES {
        return convert(values, to);
    }
    let problem = "Parquet holds no interval that is negative or finer than milliseconds: cast it to text";
    let bytes = |interval| interval_bytes(interval).ok_or_else(|| ArrowError::CastError(problem.into()));
    let intervals = convert(values, &INTERVAL)?;
    let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>().iter();
    let intervals =
        intervals.map(|interval| interval.map(bytes).transpose()).collect::<Result<Vec<_>, _>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(intervals.into_iter(), 12)?))
}

fn stored(values: &ArrayRef, field: &Field) -> io::Result<ArrayRef> {
    convert_leaves(values, field.data_type(), &stored_leaf).map_err(|error| {
        let problem = if let ArrowError::CastError(problem) = error { problem } else { error.to_string() };
        io::Error::other(format!("column \"{}\": {problem}", field.name()))
    })
}

/// As a failure to write, with the cause that the library has wrapped.
fn of_parquet(error: ParquetError) -> SourceError {
    match error {
        ParquetError::External(cause) if cause.is::<io::Error>() => cause,
        other => io::Error::other(other).into(),
    }
}

fn of_arrow(error: ArrowError) -> io::Error {
    if let ArrowError::IoError(_, cause) = error { cause } else { io::Error::other(error) }
}

impl Export {
    pub(super) fn write_parquet(
        &self,
        codec: Compression,
        schema: &Schema,
        batches: Batches,
        out: impl Write + Send,
    ) -> Written<()> {
        // The library writes only intervals that lack months or lack the rest, so these go as their bytes.
        let mut are_intervals = Vec::new();
        let schema = with_each_leaf(schema, |field| {
            let leaf = plain_leaf(field);
            are_intervals.push(*leaf.data_type() == INTERVAL);
            if *leaf.data_type() == INTERVAL { leaf.with_data_type(INTERVAL_BYTES) } else { leaf }
        });
        let columns =
            ArrowSchemaConverter::new().with_coerce_types(true).convert(&schema).map_err(of_parquet)?;
        let mut are_intervals = are_intervals.into_iter();
        let mut annotate = |_: &_| are_intervals.next()?.then_some(ConvertedType::INTERVAL);
        let columns = annotated(&columns.root_schema_ptr(), &mut annotate).map_err(of_parquet)?;

        let mut properties = WriterProperties::builder().set_compression(codec).build();
        add_encoded_arrow_schema_to_metadata(&schema, &mut properties);
        let mut file = SerializedFileWriter::new(out, columns, Arc::new(properties)).map_err(of_parquet)?;
        let factory = ArrowRowGroupWriterFactory::new(&file, schema.clone());

        let encode = |number, chunk: Vec<RecordBatch>| {
            let mut writers = factory.create_column_writers(number).map_err(of_parquet)?;
            for batch in chunk {
                let mut writers = writers.iter_mut();
                for (values, field) in batch.columns().iter().zip(schema.fields()) {
                    let leaves = compute_leaves(field, &stored(values, field)?).map_err(of_parquet)?;
                    leaves
                        .iter()
                        .zip(&mut writers)
                        .try_for_each(|(leaf, to)| to.write(leaf))
                        .map_err(of_parquet)?;
                }
            }
            writers.into_iter().map(|writer| writer.close().map_err(of_parquet)).collect::<Written<Vec<_>>>()
        };
        let size = Size { rows: self.options.row_group_size.unwrap_or(GROUP_ROWS), bytes: GROUP_BYTES };
        in_order(batches, size, self.memory, encode, |chunks| {
            let mut group = file.next_row_group().map_err(of_parquet)?;
            chunks
                .into_iter()
                .try_for_each(|chunk| chunk.append_to_row_group(&mut group))
                .map_err(of_parquet)?;
            group.close().map(drop).map_err(of_parquet)
        })?;
        file.close().map(drop).map_err(of_parquet)
    }
}

pub(super) fn write_arrow(
    is_stream: bool,
    codec: Option<CompressionType>,
    schema: &Schema,
    batches: Batches,
    out: impl Write,
) -> Written<()> {
    let schema = with_each_leaf(schema, plain_leaf);
    let options = IpcWriteOptions::default().try_with_compression(codec).map_err(of_arrow)?;
    let write_all = |write: &mut dyn FnMut(&RecordBatch) -> Result<(), ArrowError>| {
        for batch in batches {
            let batch = batch?;
            let columns =
                batch.columns().iter().zip(schema.fields()).map(|(values, field)| stored(values, field));
            let batch = RecordBatch::try_new(schema.clone(), columns.collect::<io::Result<_>>()?);
            batch.and_then(|batch| write(&batch)).map_err(of_arrow)?;
        }
        Written::Ok(())
    };
    if is_stream {
        let mut writer = StreamWriter::try_new_with_options(out, &schema, options).map_err(of_arrow)?;
        write_all(&mut |batch| writer.write(batch))?;
        return Ok(writer.finish().map_err(of_arrow)?);
    }
    let mut writer = FileWriter::try_new_with_options(out, &schema, options).map_err(of_arrow)?;
    write_all(&mut |batch| writer.write(batch))?;
    Ok(writer.finish().map_err(of_arrow)?)
}
