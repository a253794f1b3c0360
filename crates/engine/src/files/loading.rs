//! The rows of files on their way into a stored table, which never holds them all in memory.

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    datatypes::{Field, Schema, SchemaRef},
};
use basalt_column::{Batches, Source, SourceError, find_field};
use basalt_import::Dataset;

use crate::{Canceller, Result};

pub(crate) struct Loading {
    dataset: Arc<Dataset>,
    schema: SchemaRef,
    canceller: Canceller,
}

impl Loading {
    pub(super) fn whole(dataset: Arc<Dataset>, canceller: Canceller) -> Self {
        Self { schema: dataset.schema(), dataset, canceller }
    }

    /// For the columns of `target`. The error says why they are not the file's.
    pub(super) fn matched(self, target: &Schema) -> Result<Self, String> {
        Ok(Self { schema: matched(&self.schema, target)?, ..self })
    }

    /// Runs `append`, which reads these rows, on as many threads as suit the files.
    pub fn appended(&self, append: impl FnOnce() -> basalt_store::Result<u64> + Send) -> Result<u64> {
        self.dataset.on_its_threads(append).or_else(|error| self.canceller.check().and(Err(error.into())))
    }

    pub fn notes(&self) -> Vec<String> {
        self.dataset.notes()
    }
}

/// The file's columns under the names of the table's: by name if the file has just those names, or else by
/// position, unless a name says otherwise.
fn matched(file: &SchemaRef, target: &Schema) -> Result<SchemaRef, String> {
    let names = |schema: &Schema| {
        Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str())).join(", ")
    };
    let place = |field: &Field| find_field(target.fields(), field.name());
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
        Ok(Box::new(self.dataset.read(part)?.map(move |batch| {
            self.canceller.check()?;
            Ok(RecordBatch::try_new(self.schema.clone(), batch?.columns().to_vec())?)
        })))
    }

    fn place(&self, part: usize, row: u64) -> Option<String> {
        self.dataset.place(part, row)
    }
}
