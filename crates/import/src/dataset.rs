//! Files of one format as one table. It can be read whole, as a [`Source`], or by groups of rows and columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Field, Schema, SchemaRef};
use basalt_column::{Batches, Source, SourceError, canonical_type, canonicalize, same_name};
use rayon::prelude::*;

use crate::columnar::{Bounds, Columnar, Columns, Piece};
use crate::format::Format;
use crate::hive::{self, Partition};
use crate::place::{Input, Listing, on_many_threads};
use crate::{Error, Options, Result, text};

pub struct Dataset {
    /// The files' own columns, and then the partitions. The types are canonical.
    schema: SchemaRef,
    body: Body,
    partitions: Vec<Partition>,
    /// Holding them keeps their temporary copies.
    files: Vec<Input>,
    /// A line for each option that was given in vain.
    unused_options: Vec<String>,
}

enum Body {
    /// With its parts.
    Columnar(Columnar, Vec<Vec<Piece>>),
    /// Its groups are its parts.
    Text(text::Reading),
}

/// The one format of the files, and each ready for it: only Parquet is read from afar.
pub(crate) fn identify(listing: &Listing, options: &Options) -> Result<(Format, Vec<Input>)> {
    let identify = |file: &Input| {
        let is_parquet = || match options.format {
            Some(format) => Ok(format == Format::Parquet),
            None if file.name.to_lowercase().ends_with(".parquet") => Ok(true),
            None => file
                .read(0..file.size.min(5))
                .map(|head| head == b"PAR1\x15"[..])
                .map_err(Error::io(file.label())),
        };
        let file = if file.is_remote() && !is_parquet()? { file.downloaded()? } else { file.clone() };
        Ok((file.local().map_or(Ok(Format::Parquet), |local| Format::of(&local, options))?, file))
    };
    let found: Vec<_> = at_once(&listing.0, || listing.0.par_iter().map(identify).collect());
    let (formats, files): (Vec<_>, Vec<_>) =
        found.into_iter().collect::<Result<Vec<_>>>()?.into_iter().unzip();
    match formats.iter().position(|&format| format != formats[0]) {
        Some(odd) => Err(Error::file(
            files[odd].label(),
            format!("its format is not that of {}; a pattern such as *.parquet picks one", files[0].name),
        )),
        None => Ok((formats[0], files)),
    }
}

fn at_once<T: Send>(files: &[Input], work: impl FnOnce() -> T + Send) -> T {
    if files.iter().any(Input::is_remote) { on_many_threads(work) } else { work() }
}

impl Dataset {
    /// Reads the footers of Parquet and Arrow files, and whatever of text it takes to find its types.
    pub fn open(listing: &Listing, options: &Options) -> Result<Dataset> {
        let (format, files) = identify(listing, options)?;
        Dataset::of(files, format, options)
    }

    pub(crate) fn of(files: Vec<Input>, format: Format, options: &Options) -> Result<Dataset> {
        let mut partitions = hive::partitions(&files, options)?;
        let (body, mut fields) = if matches!(format, Format::Parquet | Format::Arrow) {
            let table = at_once(&files, || Columnar::open(&files, format, options))?;
            let (fields, parts) = (table.fields.clone(), table.parts());
            (Body::Columnar(table, parts), fields)
        } else {
            let local: Vec<_> = files.iter().filter_map(Input::local).collect();
            let reading = text::open(&local, format, &without_partitions(options, &partitions))?;
            let canonical =
                |field: &Arc<Field>| field.as_ref().clone().with_data_type(canonical_type(field.data_type()));
            let fields = reading.source.schema().fields().iter().map(canonical).collect();
            (Body::Text(reading), fields)
        };
        partitions.retain(|partition| fields.iter().all(|field| !same_name(field.name(), &partition.name)));
        fields.extend(partitions.iter().map(|it| Field::new(&it.name, it.values.data_type().clone(), true)));
        let unused = |name| format!("the option {name} has no effect on this format");
        let unused_options = options.unused_by(format).map(unused).collect();
        Ok(Dataset { schema: Arc::new(Schema::new(fields)), body, partitions, files, unused_options })
    }

    /// What was detected, as lines for the user.
    pub fn notes(&self) -> Vec<String> {
        match &self.body {
            Body::Columnar(..) => self.unused_options.clone(),
            Body::Text(reading) => [&reading.notes[..], &self.unused_options].concat(),
        }
    }

    /// Those of the notes that tell of something left out, or perhaps misread.
    pub fn cautions(&self) -> Vec<String> {
        match &self.body {
            Body::Columnar(..) => self.unused_options.clone(),
            Body::Text(reading) => [&reading.cautions[..], &self.unused_options].concat(),
        }
    }

    /// The number of groups of rows: Parquet's row groups, or whatever else can be read apart.
    pub fn groups(&self) -> usize {
        match &self.body {
            Body::Columnar(table, _) => table.groups.len(),
            Body::Text(reading) => reading.source.parts(),
        }
    }

    /// `None` if only reading it can tell.
    pub fn group_rows(&self, group: usize) -> Option<usize> {
        match &self.body {
            Body::Columnar(table, _) => Some(table.groups[group].rows.len()),
            Body::Text(_) => None,
        }
    }

    /// Roughly the memory that a whole column takes once it is read and encoded.
    pub fn expected_bytes(&self, column: usize) -> u64 {
        const CODE_BYTES: u64 = 3;
        let stated = match &self.body {
            _ if column >= self.own_columns() => Some(0),
            Body::Columnar(table, _) => table.column_bytes(column),
            Body::Text(_) => None,
        };
        let share = || self.files.iter().map(|file| file.size).sum::<u64>() / self.own_columns() as u64;
        stated.unwrap_or_else(share).max(self.expected_rows().saturating_mul(CODE_BYTES))
    }

    /// Whether its types are those of a [sample](Options::trusting_a_sample).
    pub fn is_sampled(&self) -> bool {
        matches!(&self.body, Body::Text(reading) if reading.is_sampled)
    }

    /// Whether reading columns one at a time costs no more than reading them together.
    pub fn stores_columns_apart(&self) -> bool {
        matches!(&self.body, Body::Columnar(table, _) if table.format == Format::Parquet)
    }

    /// Runs `work`, which reads groups with rayon, on as many threads as suit the files.
    pub fn on_its_threads<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        at_once(&self.files, work)
    }

    /// If a column has one value in each group, as a partition does: those values.
    pub fn group_values(&self, column: usize) -> Option<ArrayRef> {
        let partition = &self.partitions[column.checked_sub(self.own_columns())?];
        let files = UInt32Array::from_iter_values((0..self.groups()).map(|group| self.file_of(group) as u32));
        take(&partition.values, &files, None).ok()
    }

    pub fn bounds(&self, column: usize) -> Option<Bounds> {
        match &self.body {
            Body::Columnar(table, _) if column < self.own_columns() => table.bounds(column),
            _ => None,
        }
    }

    /// Some distinct columns of a group, up to its first `limit` rows.
    pub fn read_group(
        &self,
        group: usize,
        columns: &[usize],
        limit: usize,
    ) -> std::result::Result<Batches<'_>, SourceError> {
        let own: Vec<usize> = columns.iter().copied().filter(|&column| column < self.own_columns()).collect();
        let file = self.file_of(group);
        let batches: Box<dyn Iterator<Item = std::result::Result<Columns, SourceError>>> = match &self.body {
            Body::Columnar(table, _) => {
                let mut piece = table.groups[group].clone();
                piece.rows.end = piece.rows.end.min(limit);
                Box::new(table.read(&piece, own)?.map(|columns| Ok(columns?)))
            }
            Body::Text(reading) => {
                let (mut batches, mut wanted) = (reading.source.read(group)?, limit);
                Box::new(std::iter::from_fn(move || {
                    let batch = (wanted > 0).then(|| batches.next())??;
                    Some(batch.and_then(|batch| {
                        let input = &self.files[file];
                        input.check_unchanged().map_err(Error::io(input.label()))?;
                        let rows = batch.num_rows().min(wanted);
                        wanted -= rows;
                        let column = |&column: &usize| canonicalize(&batch.column(column).slice(0, rows));
                        Ok((rows, own.iter().map(column).collect::<std::result::Result<_, _>>()?))
                    }))
                }))
            }
        };
        let (columns, schema) = (columns.to_vec(), Arc::new(self.schema.project(columns)?));
        Ok(Box::new(batches.map(move |own| self.completed(own?, file, &columns, &schema))))
    }

    fn own_columns(&self) -> usize {
        self.schema.fields().len() - self.partitions.len()
    }

    fn file_of(&self, group: usize) -> usize {
        match &self.body {
            Body::Columnar(table, _) => table.groups[group].file,
            Body::Text(reading) => reading.part_files[group],
        }
    }

    /// A batch of `columns`, given those of them that are in the file.
    fn completed(
        &self,
        (rows, own): Columns,
        file: usize,
        columns: &[usize],
        schema: &SchemaRef,
    ) -> std::result::Result<RecordBatch, SourceError> {
        let mut arrays = own;
        for (position, column) in columns.iter().enumerate() {
            if let Some(partition) = column.checked_sub(self.own_columns()) {
                let repeated = UInt32Array::from_value(file as u32, rows);
                arrays.insert(position, take(&self.partitions[partition].values, &repeated, None)?);
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
    }
}

/// The options for text files that lack some columns of the table.
fn without_partitions(options: &Options, partitions: &[Partition]) -> Options {
    let is_own = |field: &&Arc<Field>| partitions.iter().all(|it| !same_name(&it.name, field.name()));
    let own = |target: &SchemaRef| {
        Arc::new(Schema::new(Vec::from_iter(target.fields().iter().filter(is_own).cloned())))
    };
    Options {
        target: options.target.as_ref().map(own),
        keep_files_apart: !partitions.is_empty(),
        ..options.clone()
    }
}

impl Source for Dataset {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn parts(&self) -> usize {
        match &self.body {
            Body::Columnar(_, parts) => parts.len(),
            Body::Text(reading) => reading.source.parts(),
        }
    }

    fn expected_rows(&self) -> u64 {
        match &self.body {
            Body::Columnar(table, _) => table.groups.iter().map(|group| group.rows.len() as u64).sum(),
            Body::Text(reading) => reading.source.expected_rows(),
        }
    }

    fn read(&self, part: usize) -> std::result::Result<Batches<'_>, SourceError> {
        let all = || Vec::from_iter(0..self.schema.fields().len());
        let Body::Columnar(table, parts) = &self.body else {
            return self.read_group(part, &all(), usize::MAX);
        };
        Ok(Box::new(parts[part].iter().flat_map(move |piece| -> Batches<'_> {
            match table.read(piece, (0..self.own_columns()).collect()) {
                Ok(batches) => {
                    Box::new(batches.map(move |own| self.completed(own?, piece.file, &all(), &self.schema)))
                }
                Err(error) => Box::new(std::iter::once(Err(error.into()))),
            }
        })))
    }

    fn place(&self, part: usize, mut row: u64) -> Option<String> {
        match &self.body {
            Body::Columnar(table, parts) => {
                let holds_row = |piece: &&Piece| {
                    row.checked_sub(piece.rows.len() as u64).map(|rest| row = rest).is_none()
                };
                let piece = parts[part].iter().find(holds_row)?;
                Some(table.place(piece, row))
            }
            Body::Text(reading) => reading.source.place(part, row),
        }
    }
}
