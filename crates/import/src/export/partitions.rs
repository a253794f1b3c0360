//! A folder of Hive partitions. The rows come sorted by partition, so one file is open at a time.

use std::fmt::Write;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use basalt_column::Batches;

use super::cells::Cells;
use super::text::column_named;
use super::{Export, Written};
use crate::hive::NULL_PARTITION;
use crate::place::{Location, NewFolder};

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    // The first letter of a NULL's spelling is escaped, which tells the text from it.
    for (index, byte) in text.bytes().enumerate() {
        let looks_null = index == 0 && [NULL_PARTITION, "NULL"].contains(&text);
        match (byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) && !looks_null {
            true => escaped.push(byte.into()),
            false => _ = write!(escaped, "%{byte:02X}"),
        }
    }
    escaped
}

impl Export {
    /// Each run of rows that have the same `keys`, with its folder.
    fn runs(
        &self,
        batch: &RecordBatch,
        keys: &[usize],
        others: &[usize],
    ) -> Written<Vec<(PathBuf, RecordBatch)>> {
        let (keys, rest) = (batch.project(keys)?, batch.project(others)?);
        let run = |rows: std::ops::Range<usize>| {
            let mut folder = PathBuf::new();
            for (values, field) in keys.columns().iter().zip(keys.schema_ref().fields()) {
                let cells = Cells::of(&values.slice(rows.start, 1), field, self.spelling)?;
                let value = cells.text(0, &mut String::new()).map_or(NULL_PARTITION.to_owned(), escaped);
                folder.push(format!("{}={value}", escaped(field.name())));
            }
            Ok((folder, rest.slice(rows.start, rows.len())))
        };
        arrow::compute::partition(keys.columns())?.ranges().into_iter().map(run).collect()
    }

    pub(super) fn write_partitions(&self, schema: &SchemaRef, batches: Batches) -> Written<()> {
        let Location::Path(path) = &self.location else {
            return Err(io::Error::other("partitions can only be written to a folder on this machine").into());
        };
        let keys = self.options.partition_by().iter().map(|name| column_named(schema, "partition_by", name));
        let keys = keys.collect::<crate::Result<Vec<_>>>()?;
        let others: Vec<_> = (0..schema.fields().len()).filter(|column| !keys.contains(column)).collect();
        if others.is_empty() {
            return Err(io::Error::other("partition_by leaves no column for the files").into());
        }
        let (folder, schema) = (NewFolder::create(path)?, Arc::new(schema.project(&others)?));
        let mut runs = batches
            .flat_map(|batch| match batch.and_then(|batch| self.runs(&batch, &keys, &others)) {
                Ok(runs) => runs.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            })
            .peekable();
        while let Some((partition, first)) = runs.next().transpose()? {
            let is_same = |run: &Written<(PathBuf, _)>| run.as_ref().is_ok_and(|run| run.0 == partition);
            let rest = std::iter::from_fn(|| Some(runs.next_if(is_same)?.map(|run| run.1)));
            let inside = folder.path().join(&partition);
            std::fs::create_dir_all(&inside)?;
            // Values that sort as one, like 0.0 and -0.0, may take turns.
            let name = format!("part-{}.{}", inside.read_dir()?.count(), self.kind.extension());
            let batches = Box::new(std::iter::once(Ok(first)).chain(rest));
            self.write_file(&Location::Path(inside.join(name)), &schema, batches)?;
        }
        Ok(folder.publish()?)
    }
}
