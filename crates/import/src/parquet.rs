//! Parquet files with the same columns, in any order, as one table.

use std::fs::File;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use arrow::error::ArrowError;
use basalt_column::{
    BATCH_ROWS, Batches, Source, SourceError, canonical_type, canonicalize, part_rows, sql_type_name,
};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as ParquetType;
use parquet::errors::ParquetError;
use rayon::prelude::*;

use crate::open::match_columns;
use crate::{Error, Result};

pub(crate) struct ParquetSource {
    schema: SchemaRef,
    files: Vec<ParquetFile>,
    parts: Vec<Vec<Piece>>,
    rows: u64,
}

struct ParquetFile {
    path: PathBuf,
    metadata: ArrowReaderMetadata,
    /// For each column of the table, its position in this file.
    positions: Vec<usize>,
}

/// Some rows of one row group. Large groups are shared between parts, and small ones gathered.
struct Piece {
    file: usize,
    row_group: usize,
    rows: Range<usize>,
}

/// `paths` is not empty.
pub(crate) fn open(paths: &[PathBuf]) -> Result<ParquetSource> {
    let footers: Vec<_> = paths.par_iter().map(|path| read_footer(path)).collect();
    let footers = footers.into_iter().collect::<Result<Vec<_>>>()?;
    let names_of = |footer: &ArrowReaderMetadata| {
        footer.schema().fields().iter().map(|field| field.name().clone()).collect()
    };
    let names: Vec<String> = names_of(&footers[0]);
    let mut types = vec![DataType::Null; names.len()];
    let mut files = Vec::new();
    for (path, metadata) in paths.iter().zip(footers) {
        let positions = match_columns(&paths[0], &names, path, &names_of(&metadata))?;
        for ((name, known), &position) in names.iter().zip(&mut types).zip(&positions) {
            match canonical_type(metadata.schema().field(position).data_type()) {
                found if *known == DataType::Null => *known = found,
                found if found == DataType::Null || found == *known => {}
                found => {
                    return Err(Error::file(
                        path,
                        format!(
                            "column \"{name}\" is {} here, but {} in the files before",
                            sql_type_name(&found),
                            sql_type_name(known)
                        ),
                    ));
                }
            }
        }
        files.push(ParquetFile { path: path.clone(), metadata, positions });
    }
    // That a file happens to have no NULLs is no reason to forbid them in the table.
    let fields: Vec<_> =
        names.iter().zip(types).map(|(name, data_type)| Field::new(name, data_type, true)).collect();
    let (parts, rows) = split(&files)?;
    Ok(ParquetSource { schema: Arc::new(Schema::new(fields)), files, parts, rows })
}

fn split(files: &[ParquetFile]) -> Result<(Vec<Vec<Piece>>, u64)> {
    /// A larger count comes from a damaged footer.
    const MAX_GROUP_ROWS: usize = 1 << 36;
    let mut groups = Vec::new();
    for (index, file) in files.iter().enumerate() {
        for (row_group, group) in file.metadata.metadata().row_groups().iter().enumerate() {
            let rows = usize::try_from(group.num_rows()).ok().filter(|&rows| rows <= MAX_GROUP_ROWS);
            let rows = rows.ok_or_else(|| unreadable(&file.path, "a row group has an impossible size"))?;
            groups.push(Piece { file: index, row_group, rows: 0..rows });
        }
    }
    let total = groups.iter().map(|group| group.rows.len() as u64).sum();
    let part_rows = part_rows(total) as usize;
    let (mut parts, mut dealt) = (Vec::<Vec<Piece>>::new(), 0);
    for mut group in groups {
        while !group.rows.is_empty() {
            let len = group.rows.len().min(part_rows - dealt % part_rows);
            parts.resize_with(dealt / part_rows + 1, Vec::new);
            parts[dealt / part_rows].push(Piece { rows: group.rows.start..group.rows.start + len, ..group });
            (group.rows.start, dealt) = (group.rows.start + len, dealt + len);
        }
    }
    Ok((parts, total))
}

fn read_footer(path: &Path) -> Result<ArrowReaderMetadata> {
    let file = File::open(path).map_err(Error::io(path))?;
    guarded(path, || {
        let plain = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
        let mut leaves = plain.parquet_schema().columns().iter().map(|leaf| leaf.physical_type());
        let fields = plain.schema().fields().iter().map(|field| {
            let data_type = match preferred_type(field.data_type(), &mut leaves) {
                // Reading straight into views saves a copy.
                text @ (DataType::Utf8 | DataType::LargeUtf8 | DataType::Binary | DataType::LargeBinary) => {
                    canonical_type(&text)
                }
                other => other,
            };
            field.as_ref().clone().with_data_type(data_type)
        });
        let schema = Schema::new_with_metadata(fields.collect::<Vec<_>>(), plain.schema().metadata().clone());
        ArrowReaderMetadata::try_new(
            plain.metadata().clone(),
            ArrowReaderOptions::new().with_schema(Arc::new(schema)),
        )
    })
}

/// Unwraps dictionaries, and reads INT96 as microseconds, since nanoseconds wrap around after the year 2262.
/// Consumes the physical types of the leaves of `data_type`.
fn preferred_type(data_type: &DataType, leaves: &mut dyn Iterator<Item = ParquetType>) -> DataType {
    use DataType::*;
    let mut member = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(preferred_type(field.data_type(), leaves)))
    };
    match data_type {
        List(item) | ListView(item) => List(member(item)),
        LargeList(item) | LargeListView(item) => LargeList(member(item)),
        FixedSizeList(item, length) => FixedSizeList(member(item), *length),
        Struct(fields) => Struct(fields.iter().map(member).collect()),
        Map(entries, sorted) => Map(member(entries), *sorted),
        Dictionary(_, values) => preferred_type(values, leaves),
        leaf => match (leaf, leaves.next()) {
            (Timestamp(_, zone), Some(ParquetType::INT96)) => Timestamp(TimeUnit::Microsecond, zone.clone()),
            _ => leaf.clone(),
        },
    }
}

impl ParquetSource {
    fn read_piece(&self, piece: &Piece) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let ParquetFile { path, metadata, positions } = &self.files[piece.file];
        let file = File::open(path).map_err(Error::io(path))?;
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
            .with_row_groups(vec![piece.row_group])
            .with_batch_size(BATCH_ROWS);
        if piece.rows.len() as i64 != metadata.metadata().row_group(piece.row_group).num_rows() {
            builder = builder.with_offset(piece.rows.start).with_limit(piece.rows.len());
        }
        let mut reader = guarded(path, || builder.build())?;
        let mut remaining = piece.rows.len();
        Ok(std::iter::from_fn(move || {
            let expected = std::mem::take(&mut remaining);
            (expected > 0).then(|| {
                let batch = guarded(path, || Ok(reader.next().transpose()?))?;
                let batch = batch.ok_or_else(|| unreadable(path, "a row group ends early"))?;
                remaining = expected.saturating_sub(batch.num_rows());
                self.arrange(&batch, positions).map_err(|error| Error::file(path, error))
            })
        }))
    }

    fn arrange(
        &self,
        batch: &RecordBatch,
        positions: &[usize],
    ) -> std::result::Result<RecordBatch, ArrowError> {
        let columns = self.schema.fields().iter().zip(positions).map(|(field, &position)| {
            match batch.column(position) {
                nulls if nulls.data_type().is_null() => Ok(new_null_array(field.data_type(), nulls.len())),
                values => canonicalize(values)
                    .map_err(|error| ArrowError::CastError(format!("column \"{}\": {error}", field.name()))),
            }
        });
        RecordBatch::try_new(self.schema.clone(), columns.collect::<std::result::Result<_, _>>()?)
    }
}

impl Source for ParquetSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn expected_rows(&self) -> u64 {
        self.rows
    }

    fn read(&self, part: usize) -> std::result::Result<Batches<'_>, SourceError> {
        Ok(Box::new(self.parts[part].iter().flat_map(|piece| -> Batches<'_> {
            match self.read_piece(piece) {
                Ok(batches) => Box::new(batches.map(|batch| Ok(batch?))),
                Err(error) => Box::new(std::iter::once(Err(error.into()))),
            }
        })))
    }

    fn place(&self, part: usize, mut row: u64) -> Option<String> {
        let holds_row =
            |piece: &&Piece| row.checked_sub(piece.rows.len() as u64).map(|rest| row = rest).is_none();
        let piece = self.parts[part].iter().find(holds_row)?;
        let ParquetFile { path, metadata, .. } = &self.files[piece.file];
        let groups = &metadata.metadata().row_groups()[..piece.row_group];
        let before: u64 = groups.iter().map(|group| group.num_rows().unsigned_abs()).sum();
        Some(format!("{}, row {}", path.display(), before + piece.rows.start as u64 + row + 1))
    }
}

/// The Parquet decoder panics on some damaged input; that too must become an error that names the file.
fn guarded<T>(path: &Path, decode: impl FnOnce() -> std::result::Result<T, ParquetError>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(decoded) => decoded.map_err(|error| unreadable(path, error)),
        Err(_) => Err(unreadable(path, "it is damaged")),
    }
}

fn unreadable(path: &Path, reason: impl std::fmt::Display) -> Error {
    Error::file(path, format!("not readable as Parquet: {reason}"))
}
