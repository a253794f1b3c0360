//! The rows of files on their way into a stored table, which never holds them all in memory.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, RecordBatch},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use basalt_column::{Batches, Source, SourceError, UUID};
use basalt_import::Dataset;

use crate::{Canceller, Error, Result, cpu, temporal::is_interval};

pub(crate) struct Loading {
    dataset: Arc<Dataset>,
    schema: SchemaRef,
    canceller: Canceller,
}

/// The readers leave these as text.
fn only_sql_parses(ty: &DataType) -> bool {
    is_interval(ty) || [UUID, DataType::BinaryView].contains(ty)
}

/// The error comes with the row that has it.
fn parsed(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, (usize, Error)> {
    cpu::cast(values, to, false).map_err(|error| {
        let first =
            (0..values.len()).find_map(|row| Some((row, cpu::cast(&values.slice(row, 1), to, false).err()?)));
        first.unwrap_or((0, error))
    })
}

impl Loading {
    pub(super) fn whole(dataset: Arc<Dataset>, canceller: Canceller) -> Self {
        Self { schema: dataset.schema(), dataset, canceller }
    }

    /// For the columns of `target`. The error says why they are not the file's.
    pub(super) fn matched(self, target: &Schema) -> Result<Self, String> {
        let typed = |field: &Arc<Field>| {
            let own = target.fields().iter().find(|own| own.name().eq_ignore_ascii_case(field.name()));
            let parsed = own
                .map(|own| own.data_type())
                .filter(|ty| field.data_type().is_string() && only_sql_parses(ty));
            field.as_ref().clone().with_data_type(parsed.unwrap_or(field.data_type()).clone())
        };
        let fields: Vec<_> = matched(&self.schema, target)?.fields().iter().map(typed).collect();
        Ok(Self { schema: Arc::new(Schema::new(fields)), ..self })
    }

    /// Runs `append`, which reads these rows, on as many threads as suit the files.
    pub fn appended(&self, append: impl FnOnce() -> basalt_store::Result<u64> + Send) -> Result<u64> {
        self.dataset.on_its_threads(append).or_else(|error| self.canceller.check().and(Err(error.into())))
    }

    pub fn notes(&self) -> Vec<String> {
        self.dataset.notes().to_vec()
    }
}

/// The file's columns under the names of the table's: by name if the file has just those names, or else by
/// position, unless a name says otherwise.
fn matched(file: &SchemaRef, target: &Schema) -> Result<SchemaRef, String> {
    let names = |schema: &Schema| {
        Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str())).join(", ")
    };
    let place =
        |field: &Field| target.fields().iter().position(|own| own.name().eq_ignore_ascii_case(field.name()));
    let mismatch = |problem| {
        let advice = "list the table's columns in the file's order, or use INSERT with SELECT";
        format!("{problem}: it has ({:.300}), to go into ({:.300}); {advice}", names(file), names(target))
    };
    if file.fields().len() != target.fields().len() {
        return Err(mismatch("the number of its columns is wrong"));
    }
    if file.fields().iter().all(|field| place(field).is_some()) {
        return Ok(file.clone());
    }
    if file
        .fields()
        .iter()
        .enumerate()
        .any(|(position, field)| place(field).is_some_and(|place| place != position))
    {
        return Err(mismatch("its columns match neither by name nor by position"));
    }
    let renamed = file
        .fields()
        .iter()
        .zip(target.fields())
        .map(|(own, its)| own.as_ref().clone().with_name(its.name()));
    Ok(Arc::new(Schema::new(renamed.collect::<Vec<_>>())))
}

impl Source for Loading {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn parts(&self) -> usize {
        self.dataset.parts()
    }

    fn expected_rows(&self) -> u64 {
        self.dataset.expected_rows()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>, SourceError> {
        let mut done = 0;
        Ok(Box::new(self.dataset.read(part)?.map(move |batch| {
            self.canceller.check()?;
            let batch = batch?;
            let column = |(values, field): (&ArrayRef, &Arc<Field>)| {
                parsed(values, field.data_type()).map_err(|(row, error)| {
                    let place = self.place(part, (done + row) as u64).unwrap_or_default();
                    format!("{place}: column \"{}\": {error}", field.name())
                })
            };
            let columns =
                batch.columns().iter().zip(self.schema.fields()).map(column).collect::<Result<_, _>>()?;
            done += batch.num_rows();
            Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
        })))
    }

    fn place(&self, part: usize, row: u64) -> Option<String> {
        self.dataset.place(part, row)
    }
}
