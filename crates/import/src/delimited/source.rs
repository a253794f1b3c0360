//! The second pass: scanned chunks as batches.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use basalt_column::{Batches, Source, SourceError, part_rows};

use super::builder::ColumnBuilder;
use super::scan::Chunk;
use super::{Layout, Records};
use crate::{Error, Result};

pub(crate) struct DelimitedSource {
    schema: SchemaRef,
    parts: Vec<Vec<(Arc<Layout>, Chunk)>>,
    rows: u64,
}

impl DelimitedSource {
    pub(crate) fn new(schema: SchemaRef, files: Vec<(Layout, Vec<Chunk>)>) -> DelimitedSource {
        let rows = files.iter().flat_map(|(_, chunks)| chunks).map(|chunk| chunk.rows).sum();
        let part_rows = part_rows(rows);
        let (mut parts, mut room) = (Vec::<Vec<_>>::new(), 0);
        for (layout, chunks) in files {
            let layout = Arc::new(layout);
            for chunk in chunks.into_iter().filter(|chunk| chunk.rows > 0) {
                if chunk.rows > room {
                    parts.push(Vec::new());
                    room = part_rows;
                }
                room = room.saturating_sub(chunk.rows);
                parts.last_mut().expect("the first chunk finds no room").push((layout.clone(), chunk));
            }
        }
        DelimitedSource { schema, parts, rows }
    }

    fn read_chunk(&self, layout: &Layout, chunk: &Chunk) -> Result<RecordBatch> {
        let fields = self.schema.fields();
        let mut builders: Vec<_> =
            fields.iter().map(|field| ColumnBuilder::new(field, chunk.rows as usize)).collect();
        let mut records = Records::open(&layout.path, layout.dialect, chunk.start)?;
        while records.position().offset < chunk.end_offset
            && let Some(record) = records.next()?
        {
            if !layout.is_row(&record)? {
                continue;
            }
            for (builder, &position) in builders.iter_mut().zip(&layout.positions) {
                let pushed = builder.push(record.field(position).as_deref());
                pushed.map_err(|problem| Error::line(&layout.path, record.line, problem))?;
            }
        }
        let columns = builders.into_iter().map(ColumnBuilder::finish).collect();
        let batch = RecordBatch::try_new(self.schema.clone(), columns)
            .map_err(|error| Error::file(&layout.path, error))?;
        if (batch.num_rows() as u64, records.position().offset) != (chunk.rows, chunk.end_offset) {
            return Err(Error::file(&layout.path, "it changed while it was being read"));
        }
        Ok(batch)
    }
}

impl Source for DelimitedSource {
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
        Ok(Box::new(self.parts[part].iter().map(|(layout, chunk)| Ok(self.read_chunk(layout, chunk)?))))
    }

    fn place(&self, part: usize, mut row: u64) -> Option<String> {
        let holds_row =
            |(_, chunk): &&(_, Chunk)| row.checked_sub(chunk.rows).map(|rest| row = rest).is_none();
        let (layout, chunk) = self.parts[part].iter().find(holds_row)?;
        let mut records = Records::open(&layout.path, layout.dialect, chunk.start).ok()?;
        loop {
            let record = records.next().ok()??;
            match (layout.is_row(&record).ok()?, row) {
                (true, 0) => return Some(format!("{}, line {}", layout.path.display(), record.line)),
                (is_row, _) => row -= u64::from(is_row),
            }
        }
    }
}
