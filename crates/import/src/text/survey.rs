//! The pass before any row is delivered: it cuts the files into chunks of whole rows, and gathers their types.
//!
//! Whether a line break ends a row depends on all that comes before it. So a thread starts where a row seems to,
//! and its work counts only if the chunk before ends exactly there.

use std::ops::Range;

use rayon::prelude::*;

use super::block::{Block, Failure, MAX_COLUMNS, Reader, too_wide};
use super::types::{Guesses, Rules};
use crate::{Error, Result};

/// A sample is the start of so many chunks, at most.
const SAMPLES: usize = 256;
const SAMPLED_SHARE: u64 = 32;

pub(super) struct Files {
    pub(super) readers: Vec<Box<dyn Reader>>,
    /// The option's spellings of NULL.
    pub(super) nulls: Option<Vec<String>>,
    pub(super) chunk_bytes: u64,
}

#[derive(Clone)]
pub(super) struct Chunk {
    pub(super) file: usize,
    pub(super) bytes: Range<u64>,
    /// An estimate, if only a sample was taken.
    pub(super) rows: u64,
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) guesses: Guesses,
    pub(super) chunks: Vec<Chunk>,
    pub(super) empty_rows: u64,
}

impl Files {
    /// The rows that start in `range`, which starts with a row.
    pub(super) fn blocks(
        &self,
        file: usize,
        range: Range<u64>,
    ) -> impl Iterator<Item = Result<Block, Failure>> {
        // Small enough for the cache, yet with enough rows to be worth a batch.
        const LEAST_BYTES: u64 = 256 << 10;
        const COLUMN_BYTES: u64 = 16 << 10;
        let (mut at, mut bytes) = (range.start, LEAST_BYTES);
        std::iter::from_fn(move || {
            let block = (at < range.end).then(|| self.readers[file].block(at..range.end.min(at + bytes)))?;
            at = range.end;
            Some(block.map(|mut block| {
                (at, bytes) = (block.end, LEAST_BYTES.max(block.names.len() as u64 * COLUMN_BYTES));
                self.nulls.iter().for_each(|nulls| block.apply_nulls(nulls));
                block
            }))
        })
    }

    /// Reads every row. The error is the first in the files.
    pub(super) fn survey(&self, rules: &Rules, guesses: Guesses) -> Result<Survey> {
        let (mut whole, mut end) = (Survey { guesses, ..Survey::default() }, 0);
        for wave in self.cuts().chunks(wave_len()) {
            let attempt = |(file, cut): &(usize, Range<u64>)| {
                let start = self.start_of(*file, cut)?;
                Some((start, self.scan(*file, start..cut.end, rules)))
            };
            let attempts: Vec<_> = wave.par_iter().with_max_len(1).map(attempt).collect();
            for ((file, cut), attempt) in wave.iter().zip(attempts) {
                let reader = &self.readers[*file];
                let start = if cut.start == reader.extent().start { cut.start } else { end };
                let survey = match attempt {
                    Some((tried, survey)) if tried == start => survey,
                    _ => self.scan(*file, start..cut.end, rules),
                };
                whole.add(survey.map_err(|failure| failure.locate(reader.input()))?);
                end = whole.chunks.last().map_or(start, |chunk| chunk.bytes.end);
                if whole.guesses.names.len() > MAX_COLUMNS {
                    return Err(Error::file(&reader.input().name, too_wide()));
                }
            }
        }
        whole.chunks.retain(|chunk| !chunk.bytes.is_empty());
        Ok(whole)
    }

    /// Reads the first rows of some chunks, whose bounds remain to be confirmed. `None` if anything is amiss.
    pub(super) fn sample(&self, rules: &Rules, guesses: Guesses) -> Option<Survey> {
        let chunk_from = |(file, cut): (usize, Range<u64>)| {
            let start = self.start_of(file, &cut).filter(|start| cut.contains(start))?;
            Some(Chunk { file, bytes: start..self.readers[file].extent().end, rows: 0 })
        };
        let mut chunks: Vec<Chunk> = self.cuts().into_par_iter().filter_map(chunk_from).collect();
        for index in 1..chunks.len() {
            if chunks[index].file == chunks[index - 1].file {
                chunks[index - 1].bytes.end = chunks[index].bytes.start;
            }
        }
        let picked = chunks.par_iter().step_by(chunks.len().div_ceil(SAMPLES).max(1));
        let scan = |Chunk { file, bytes, .. }: &Chunk| {
            self.scan(
                *file,
                bytes.start..bytes.end.min(bytes.start + self.chunk_bytes.div_ceil(SAMPLED_SHARE)),
                rules,
            )
            .ok()
        };
        let mut whole = Survey { guesses, ..Survey::default() };
        picked.map(scan).collect::<Option<Vec<_>>>()?.into_iter().for_each(|survey| whole.add(survey));

        let len = |chunk: &Chunk| (chunk.bytes.end - chunk.bytes.start) as f64;
        let rows: u64 = whole.chunks.iter().map(|chunk| chunk.rows).sum();
        let density = rows as f64 / whole.chunks.iter().map(len).sum::<f64>();
        chunks.iter_mut().for_each(|chunk| chunk.rows = (len(chunk) * density).ceil() as u64);
        (whole.empty_rows == 0).then_some(Survey { chunks, ..whole })
    }

    /// Each file in pieces of equal size, whatever its rows.
    fn cuts(&self) -> Vec<(usize, Range<u64>)> {
        let of_file = |(file, Range { start, end }): (usize, Range<u64>)| {
            (start..end)
                .step_by(self.chunk_bytes as usize)
                .map(move |at| (file, at..end.min(at + self.chunk_bytes)))
        };
        self.readers.iter().map(|reader| reader.extent()).enumerate().flat_map(of_file).collect()
    }

    fn start_of(&self, file: usize, cut: &Range<u64>) -> Option<u64> {
        let reader = &self.readers[file];
        if cut.start == reader.extent().start { Some(cut.start) } else { reader.likely_start(cut.start) }
    }

    fn scan(&self, file: usize, range: Range<u64>, rules: &Rules) -> Result<Survey, Failure> {
        let (mut survey, mut chunk) =
            (Survey::default(), Chunk { file, bytes: range.start..range.start, rows: 0 });
        for block in self.blocks(file, range) {
            let block = block?;
            survey.guesses.observe(&block, rules);
            survey.empty_rows += block.empty_rows;
            chunk.rows += block.rows.len() as u64;
            chunk.bytes.end = block.end;
            if survey.guesses.names.len() > MAX_COLUMNS {
                return Err(Failure::At(block.end, too_wide()));
            }
        }
        Ok(Survey { chunks: vec![chunk], ..survey })
    }
}

impl Survey {
    fn add(&mut self, later: Survey) {
        self.guesses.merge(later.guesses);
        self.chunks.extend(later.chunks);
        self.empty_rows += later.empty_rows;
    }
}

/// How many chunks are worked on before their results are taken up. It bounds their memory, and the work that
/// goes on after an error.
pub(super) fn wave_len() -> usize {
    rayon::current_num_threads() * 8
}
