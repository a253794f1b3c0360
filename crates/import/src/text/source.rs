//! The pass that delivers: chunks as batches.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{Array, BooleanArray, RecordBatch};
use arrow::compute::filter;
use arrow::datatypes::{Schema, SchemaRef};
use basalt_column::{Batches, Source, SourceError, column_type_name, part_rows};
use rayon::prelude::*;

use super::block::{Block, Failure, Fault, Values};
use super::notes::excerpt;
use super::rejects::Rejects;
use super::survey::{Chunk, Files, wave_len};
use super::types::Column;
use crate::{Error, Options, Result};

pub(super) struct TextSource {
    files: Files,
    columns: Vec<Column>,
    schema: SchemaRef,
    parts: Vec<Vec<Chunk>>,
    /// Whether the chunks and types are from a sample, so that any surprise may be its fault.
    is_sampled: bool,
    tolerates_faults: bool,
}

impl TextSource {
    pub(super) fn new(
        files: Files,
        columns: Vec<Column>,
        chunks: Vec<Chunk>,
        is_sampled: bool,
        options: &Options,
    ) -> TextSource {
        let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(|column| column.field.clone()))));
        let parts = into_parts(chunks, options.keep_files_apart);
        TextSource { files, columns, schema, parts, is_sampled, tolerates_faults: options.rejects.is_some() }
    }

    pub(super) fn part_files(&self) -> Vec<usize> {
        self.parts.iter().map(|chunks| chunks[0].file).collect()
    }

    /// Writes out the rows that reading is going to leave out, and returns their number.
    pub(super) fn set_aside(&self, rejects: &Rejects) -> Result<u64> {
        let mut writer = rejects.writer(self.files.readers.iter().map(|reader| reader.input()))?;
        for wave in self.parts.concat().chunks(wave_len()) {
            let faults =
                |chunk| self.batches(chunk).map(|read| Ok(read?.1.faults)).collect::<Result<Vec<_>>>();
            for (chunk, faults) in wave.iter().zip(wave.par_iter().map(faults).collect::<Vec<_>>()) {
                writer
                    .add(self.files.readers[chunk.file].input(), faults?.into_iter().flatten().collect())?;
            }
        }
        writer.finish()
    }

    /// Each with its block, whose rows are those of the batch.
    fn batches(&self, chunk: &Chunk) -> impl Iterator<Item = Result<(RecordBatch, Block)>> {
        let (input, end) = (self.files.readers[chunk.file].input(), chunk.bytes.end);
        self.files.blocks(chunk.file, chunk.bytes.clone()).map(move |block| {
            let read = block.and_then(|mut block| {
                if block.end > end || self.is_sampled && block.empty_rows > 0 {
                    return Err(input.changed().into());
                }
                Ok((self.convert(&mut block)?, block))
            });
            read.map_err(|failure| match failure {
                Failure::Other(error @ Error::Io { .. }) => error,
                _ if self.is_sampled => Error::WrongGuess { path: input.name.clone() },
                failure => failure.locate(input),
            })
        })
    }

    fn convert(&self, block: &mut Block) -> Result<RecordBatch, Failure> {
        let places: HashMap<&String, usize> = block.names.iter().zip(0..).collect();
        let (mut arrays, mut problems, mut misfits) = (Vec::new(), BTreeMap::new(), Vec::new());
        for Column { key, field, plan } in &self.columns {
            let values =
                places.get(key).map_or(Values::missing(block.rows.len()), |&place| block.column(place));
            let (array, name) = (plan.convert(values, &mut misfits), field.name());
            for row in misfits.drain(..) {
                problems.entry(row).or_insert_with(|| {
                    let (type_name, value) = (column_type_name(field), excerpt(values.get(row).0));
                    format!("column \"{name}\" has type {type_name} and cannot hold '{value}'")
                });
            }
            if !field.is_nullable() && array.null_count() > 0 {
                for row in (0..array.len()).filter(|&row| array.is_null(row)) {
                    problems
                        .entry(row)
                        .or_insert_with(|| format!("column \"{name}\" is NOT NULL, but has no value"));
                }
            }
            arrays.push(array);
        }
        let start = block.rows.first().map_or(block.end, |row| row.start);
        let internal = |error: arrow::error::ArrowError| Failure::At(start, error.to_string());
        if !problems.is_empty() {
            let keep: BooleanArray =
                (0..block.rows.len()).map(|row| Some(!problems.contains_key(&row))).collect();
            for (row, problem) in problems {
                let row = block.rows[row].clone();
                block.reject(Fault { at: row.start, row, problem }, self.tolerates_faults)?;
            }
            let mut kept = keep.values().iter();
            block.rows.retain(|_| kept.next() == Some(true));
            arrays = arrays
                .iter()
                .map(|array| filter(array, &keep))
                .collect::<Result<_, _>>()
                .map_err(internal)?;
        }
        RecordBatch::try_new(self.schema.clone(), arrays).map_err(internal)
    }
}

/// Parts of about equal size, as many as suit the cores.
fn into_parts(chunks: Vec<Chunk>, keeps_files_apart: bool) -> Vec<Vec<Chunk>> {
    let rows: u64 = chunks.iter().map(|chunk| chunk.rows).sum();
    // A part that came out just over a segment would leave a tiny one.
    let with_margin = rows + rows / 20;
    let count = with_margin.div_ceil(part_rows(with_margin));
    let (mut parts, mut before, mut last) = (Vec::<Vec<Chunk>>::new(), 0, None);
    for chunk in chunks {
        let place = Some((before * count / rows.max(1), keeps_files_apart.then_some(chunk.file)));
        before += chunk.rows;
        match parts.last_mut() {
            Some(part) if place == last => part.push(chunk),
            _ => parts.push(vec![chunk]),
        }
        last = place;
    }
    parts
}

impl Source for TextSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn parts(&self) -> usize {
        self.parts.len()
    }

    fn expected_rows(&self) -> u64 {
        self.parts.iter().flatten().map(|chunk| chunk.rows).sum()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>, SourceError> {
        Ok(Box::new(self.parts[part].iter().flat_map(|chunk| self.batches(chunk)).map(|read| Ok(read?.0))))
    }

    fn place(&self, part: usize, row: u64) -> Option<String> {
        let starts = self.parts[part].iter().flat_map(|chunk| {
            let rows = self.batches(chunk).map_while(Result::ok).flat_map(|(_, block)| block.rows);
            rows.map(|row| (chunk.file, row.start))
        });
        let (file, start) = { starts }.nth(row as usize)?;
        let input = self.files.readers[file].input();
        Some(format!("{}, line {}", input.name.display(), input.line_ends(0..start).ok()? + 1))
    }
}
