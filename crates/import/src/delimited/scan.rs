//! The first pass: checks a file, cuts it into chunks of whole records, and sees what its columns hold.
//!
//! Whether a line break ends a record depends on every quote before it. So each thread guesses where the
//! first record of its chunk starts, and the chunks are then chained in order: one that does not start where
//! the last ended is scanned again. A guess therefore affects the speed and never the result.

use rayon::prelude::*;

use super::records::Record;
use super::{Dialect, Layout, Position, Records};
use crate::infer::Guess;
use crate::{Error, Result};

pub(crate) const CHUNK_BYTES: u64 = 1 << 20;
/// Chunks per thread that are scanned before they are chained, so that an early error is reported early.
const WAVE_CHUNKS: usize = 32;
/// How many lines may be tried as a chunk's first record, and how many rows must follow without error.
const TRIAL_LINES: usize = 32;
const TRIAL_ROWS: usize = 4;

pub(crate) struct Chunk {
    pub(crate) start: Position,
    pub(crate) end_offset: u64,
    pub(crate) rows: u64,
}

struct Scanned {
    start: Position,
    end: Position,
    rows: u64,
    guesses: Vec<Guess>,
}

/// Also shows every value to its column's guess; `guesses` is empty if the types are known.
pub(crate) fn scan(layout: &Layout, chunk_bytes: u64, guesses: &mut [Guess]) -> Result<Vec<Chunk>> {
    let length = layout.path.metadata().map_err(Error::io(&layout.path))?.len();
    let bounds: Vec<u64> = (layout.start.offset..length).step_by(chunk_bytes as usize).collect();
    let (mut chunks, mut next, columns) = (Vec::new(), layout.start, guesses.len());
    for wave in bounds.chunks(WAVE_CHUNKS * rayon::current_num_threads()) {
        let speculate = |&bound: &u64| {
            let offset = if bound == layout.start.offset { bound } else { likely_start(layout, bound)? };
            scan_chunk(layout, Position { offset, line: 0 }, bound + chunk_bytes, columns).ok()
        };
        let speculated: Vec<_> = wave.par_iter().with_max_len(1).map(speculate).collect();
        for (&bound, speculated) in wave.iter().zip(speculated) {
            let scanned = match speculated {
                _ if next.offset >= bound + chunk_bytes => continue,
                Some(scanned) if scanned.start.offset == next.offset => scanned,
                // This is also how an error gets its true line number.
                _ => scan_chunk(layout, next, bound + chunk_bytes, columns)?,
            };
            guesses.iter_mut().zip(&scanned.guesses).for_each(|(guess, other)| guess.merge(other));
            chunks.push(Chunk { start: next, end_offset: scanned.end.offset, rows: scanned.rows });
            next = Position {
                offset: scanned.end.offset,
                line: next.line + scanned.end.line - scanned.start.line,
            };
        }
    }
    Ok(chunks)
}

/// The first line from `bound` on that a few well-formed rows start with.
fn likely_start(layout: &Layout, bound: u64) -> Option<u64> {
    let open = |offset| Records::open(&layout.path, layout.dialect, Position { offset, line: 0 }).ok();
    let mut lines = open(bound - 1)?;
    for _ in 0..TRIAL_LINES {
        lines.skip_line().ok()?;
        let mut trial = open(lines.position().offset)?;
        let mut row_is_fine =
            || trial.next().is_ok_and(|record| record.is_none_or(|record| layout.is_row(&record).is_ok()));
        if (0..TRIAL_ROWS).all(|_| row_is_fine()) {
            return Some(lines.position().offset);
        }
    }
    None
}

/// Scans the records that start from `start` and before `bound`.
fn scan_chunk(layout: &Layout, start: Position, bound: u64, columns: usize) -> Result<Scanned> {
    let mut records = Records::open(&layout.path, layout.dialect, start)?;
    let (mut rows, mut guesses) = (0, vec![Guess::default(); columns]);
    while records.position().offset < bound
        && let Some(record) = records.next()?
    {
        if !layout.is_row(&record)? {
            continue;
        }
        rows += 1;
        for (guess, &position) in
            guesses.iter_mut().zip(&layout.positions).filter(|(guess, _)| !guess.is_text())
        {
            guess.observe(&record.field(position).unwrap_or_default());
        }
    }
    Ok(Scanned { start, end: records.position(), rows, guesses })
}

impl Layout {
    /// False for a blank line, which is a row (of NULL) only if there is a single column. Fails if the record
    /// has the wrong number of fields.
    pub(super) fn is_row(&self, record: &Record) -> Result<bool> {
        let columns = self.positions.len();
        let fail = |problem: String| Err(Error::line(&self.path, record.line, problem));
        let fields = match self.dialect {
            _ if columns > 1 && record.len() == 1 && record.field(0).is_none() => return Ok(false),
            Dialect::Csv => record.len(),
            Dialect::Dat if record.field(record.len() - 1).is_none() => record.len() - 1,
            Dialect::Dat => return fail("the row does not end with |".to_owned()),
        };
        if fields != columns {
            let plural = if fields == 1 { "" } else { "s" };
            return fail(format!("the row has {fields} field{plural} instead of {columns}"));
        }
        Ok(true)
    }
}
