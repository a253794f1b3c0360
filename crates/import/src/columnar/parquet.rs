//! A Parquet file, of which only the footer and the chunks that are asked for are read.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::compute::{cast, nullif};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Schema, TimeUnit};
use basalt_column::{BATCH_ROWS, UUID, canonical_type, with_json};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ColumnOrder, ConvertedType, LogicalType, SortOrder, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use super::ranges::Ranges;
use super::types::{INTERVAL, leaf_type, not_uuid, with_leaves};
use super::{Bounds, Decoded, Failure, Reader};
use crate::Options;
use crate::place::Input;

pub(super) struct ParquetFile {
    input: Input,
    metadata: ArrowReaderMetadata,
    fields: Vec<Field>,
}

/// Some writers give a chunk without a dictionary one at offset 0, where the file's own mark is.
fn without_false_dictionaries(metadata: ParquetMetaData) -> Result<ParquetMetaData, ParquetError> {
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups.iter_mut().flat_map(RowGroupMetaData::columns_mut) {
        if chunk.dictionary_page_offset() == Some(0) {
            *chunk = chunk.clone().into_builder().set_dictionary_page_offset(None).build()?;
        }
    }
    Ok(builder.set_row_groups(groups).build())
}

/// `schema` with the annotation that `annotate` gives, if any, on each of its leaves in order.
pub(crate) fn annotated(
    schema: &TypePtr,
    annotate: &mut dyn FnMut(&Type) -> Option<ConvertedType>,
) -> Result<TypePtr, ParquetError> {
    Ok(Arc::new(match schema.as_ref() {
        Type::GroupType { basic_info, fields } => Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(|field| annotated(field, annotate)).collect::<Result<_, _>>()?,
        },
        Type::PrimitiveType { basic_info, physical_type, type_length, .. } => match annotate(schema) {
            None => return Ok(schema.clone()),
            Some(annotation) => Type::primitive_type_builder(basic_info.name(), *physical_type)
                .with_repetition(basic_info.repetition())
                .with_length(*type_length)
                .with_converted_type(annotation)
                .build()?,
        },
    }))
}

/// The library would drop an interval's months, take an enum for bytes, and not check that JSON is UTF-8.
fn safer_annotation(leaf: &Type, binary_as_string: bool) -> Option<ConvertedType> {
    match leaf.get_basic_info().converted_type() {
        ConvertedType::INTERVAL => Some(ConvertedType::NONE),
        ConvertedType::ENUM | ConvertedType::JSON => Some(ConvertedType::UTF8),
        ConvertedType::NONE if binary_as_string && leaf.get_physical_type() == Physical::BYTE_ARRAY => {
            Some(ConvertedType::UTF8)
        }
        _ => None,
    }
}

/// The type to decode to. INT96 is read as microseconds, since nanoseconds wrap around after the year 2262.
fn decoded_type(data_type: &DataType, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> DataType {
    use DataType::*;
    let mut member = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(decoded_type(field.data_type(), leaves)))
    };
    match data_type {
        List(item) | ListView(item) | LargeList(item) | LargeListView(item) => List(member(item)),
        FixedSizeList(item, length) => FixedSizeList(member(item), *length),
        Struct(fields) => Struct(fields.iter().map(member).collect()),
        Map(entries, sorted) => Map(member(entries), *sorted),
        Dictionary(_, values) => decoded_type(values, leaves),
        leaf => match (leaf, leaves.next().map(|leaf| leaf.physical_type())) {
            (Timestamp(_, zone), Some(Physical::INT96)) => Timestamp(TimeUnit::Microsecond, zone.clone()),
            _ => leaf.clone(),
        },
    }
}

fn column_leaf(field: &Field, stored: &ColumnDescPtr) -> Field {
    let data_type = match (stored.converted_type(), stored.logical_type_ref()) {
        (ConvertedType::INTERVAL, _) if stored.type_length() == 12 => INTERVAL,
        (_, Some(LogicalType::Uuid)) => UUID,
        _ if field.extension_type_name() == Some("arrow.uuid") => leaf_type(field.data_type()),
        _ => not_uuid(field.data_type()),
    };
    with_json(Field::new(field.name(), data_type, true), stored.converted_type() == ConvertedType::JSON)
}

impl ParquetFile {
    pub(super) fn open(input: &Input, options: &Options) -> Result<ParquetFile, Failure> {
        let footer = super::footer::read(input)?;
        let stored = ParquetMetaDataReader::decode_schema(&footer)?;
        let safer = annotated(&stored.root_schema_ptr(), &mut |leaf| {
            safer_annotation(leaf, options.binary_as_string)
        })?;
        let decoding = ParquetMetaDataOptions::new().with_schema(Arc::new(SchemaDescriptor::new(safer)));
        let metadata = ParquetMetaDataReader::decode_metadata_with_options(&footer, Some(&decoding))?;
        let metadata = Arc::new(without_false_dictionaries(metadata)?);

        // A writer's Arrow schema adds zones and such, but one that cannot be used should not cost the file.
        let with = |options| ArrowReaderMetadata::try_new(metadata.clone(), options);
        let plain = with(ArrowReaderOptions::new())
            .or_else(|_| with(ArrowReaderOptions::new().with_skip_arrow_metadata(true)))?;
        let mut leaves = stored.columns().iter();
        let decoded = plain.schema().fields().iter().map(|field| {
            let data_type = match decoded_type(field.data_type(), &mut leaves) {
                // Reading straight into views saves a copy.
                text @ (DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary) => {
                    canonical_type(&text)
                }
                other => other,
            };
            field.as_ref().clone().with_data_type(data_type)
        });
        let schema =
            Schema::new_with_metadata(decoded.collect::<Vec<_>>(), plain.schema().metadata().clone());
        let metadata = with(ArrowReaderOptions::new().with_schema(Arc::new(schema)))?;

        if metadata.schema().fields().len() != stored.root_schema().get_fields().len() {
            return Err("one of its columns is a group without members".into());
        }
        let mut leaves = stored.columns().iter();
        let mut leaf =
            |field: &Field| leaves.next().map_or_else(|| field.clone(), |stored| column_leaf(field, stored));
        let fields = metadata.schema().fields().iter().map(|field| with_leaves(field, &mut leaf)).collect();
        Ok(ParquetFile { input: input.clone(), metadata, fields })
    }

    fn groups(&self) -> &[RowGroupMetaData] {
        self.metadata.metadata().row_groups()
    }
}

impl Reader for ParquetFile {
    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn group_rows(&self) -> Vec<i64> {
        self.groups().iter().map(RowGroupMetaData::num_rows).collect()
    }

    fn read(&self, group: usize, rows: Range<usize>, columns: &[usize]) -> Result<Decoded<'_>, Failure> {
        let mask = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let chunks =
            self.groups()[group].columns().iter().enumerate().filter(|chunk| mask.leaf_included(chunk.0));
        let ranges = chunks.map(|chunk| chunk.1.byte_range()).map(|(start, length)| start..start + length);
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            Ranges::new(&self.input, ranges),
            self.metadata.clone(),
        )
        .with_row_groups(vec![group])
        .with_projection(mask)
        .with_batch_size(BATCH_ROWS);
        if rows.len() as i64 != self.groups()[group].num_rows() {
            builder = builder.with_offset(rows.start).with_limit(rows.len());
        }
        Ok(Box::new(builder.build()?.map(|batch| Ok(batch?))))
    }

    fn column_bytes(&self, column: usize) -> Option<u64> {
        let schema = self.metadata.parquet_schema();
        let leaves = (0..schema.num_columns()).filter(|&leaf| schema.get_column_root_idx(leaf) == column);
        let chunks =
            leaves.flat_map(|leaf| self.groups().iter().filter_map(move |group| group.columns().get(leaf)));
        Some(chunks.map(|chunk| chunk.uncompressed_size().unsigned_abs()).fold(0, u64::saturating_add))
    }

    fn bounds(&self, column: usize) -> Option<Bounds> {
        let (schema, field) = (self.metadata.parquet_schema(), self.metadata.schema().field(column));
        let leaf = (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == column)?;
        if field.data_type().is_nested() || *self.fields[column].data_type() == INTERVAL {
            return None;
        }
        let converter = StatisticsConverter::from_column_index(leaf, field, schema).ok()?;
        let converter = converter.with_missing_null_counts_as_zero(false);
        let (least, greatest) =
            (converter.row_group_mins(self.groups()).ok()?, converter.row_group_maxes(self.groups()).ok()?);

        // Old writers compared everything as signed, which is right only for signed numbers.
        let stored = schema.column(leaf);
        let is_signed_number = stored.sort_order() == SortOrder::SIGNED
            && !matches!(stored.physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
        let has_order = matches!(
            self.metadata.metadata().file_metadata().column_order(leaf),
            ColumnOrder::TYPE_DEFINED_ORDER(SortOrder::SIGNED | SortOrder::UNSIGNED)
        );
        let is_doubtful = |group: &RowGroupMetaData| {
            let is_modern =
                has_order && group.column(leaf).statistics().is_some_and(|it| !it.is_min_max_deprecated());
            Some(stored.physical_type() == Physical::INT96 || !is_signed_number && !is_modern)
        };
        let doubtful: BooleanArray = self.groups().iter().map(is_doubtful).collect();
        let (mut least, mut greatest) = (nullif(&least, &doubtful).ok()?, nullif(&greatest, &doubtful).ok()?);
        if field.data_type().is_floating() {
            // Writers leave out NaN, which is the greatest value here, or else are confused by it.
            least = nullif(&nullif(&least, &is_nan(&least)?).ok()?, &is_nan(&greatest)?).ok()?;
            greatest = new_null_array(least.data_type(), least.len());
        }
        Some(Bounds { least, greatest, nulls: converter.row_group_null_counts(self.groups()).ok()? })
    }
}

fn is_nan(floats: &ArrayRef) -> Option<BooleanArray> {
    Some(BooleanArray::from_unary(
        cast(floats, &DataType::Float64).ok()?.as_primitive::<Float64Type>(),
        f64::is_nan,
    ))
}
