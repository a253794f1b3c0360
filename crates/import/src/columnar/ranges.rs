//! Serves the Parquet decoder's small reads from a few large ones, which never stray into another column.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

use crate::place::Input;

const LOCAL_WINDOW: u64 = 256 << 10;
const REMOTE_WINDOW: u64 = 8 << 20;

#[derive(Clone)]
pub(super) struct Ranges(Arc<(Input, Vec<Chunk>)>);

struct Chunk {
    range: Range<u64>,
    /// The bytes last fetched, and where they start.
    window: Mutex<(u64, Bytes)>,
}

impl Ranges {
    /// Reads ahead within each of `chunks`, and nowhere else.
    pub(super) fn new(input: &Input, chunks: impl IntoIterator<Item = Range<u64>>) -> Ranges {
        let mut chunks: Vec<_> =
            chunks.into_iter().map(|range| Chunk { range, window: Mutex::default() }).collect();
        chunks.sort_by_key(|chunk| chunk.range.start);
        Ranges(Arc::new((input.clone(), chunks)))
    }

    /// At least `length` bytes from `start` on.
    fn from(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let (input, chunks) = &*self.0;
        let end = start.saturating_add(length as u64);
        let chunk = chunks[..chunks.partition_point(|chunk| chunk.range.start <= start)].last();
        let Some(chunk) = chunk.filter(|chunk| start < chunk.range.end) else {
            return input.read(start..end);
        };
        let mut window = chunk.window.lock().unwrap_or_else(PoisonError::into_inner);
        if start < window.0 || end > window.0 + window.1.len() as u64 {
            let ahead = start.saturating_add(if input.is_remote() { REMOTE_WINDOW } else { LOCAL_WINDOW });
            *window = (start, input.read(start..end.max(ahead.min(chunk.range.end).min(input.size)))?);
        }
        Ok(window.1.slice((start - window.0) as usize..))
    }
}

impl Length for Ranges {
    fn len(&self) -> u64 {
        self.0.0.size
    }
}

impl ChunkReader for Ranges {
    type T = Cursor;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Cursor> {
        Ok(Cursor { ranges: self.clone(), position: start, ahead: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.from(start, length)?.slice(..length))
    }
}

pub(super) struct Cursor {
    ranges: Ranges,
    position: u64,
    ahead: Bytes,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ahead.is_empty() && self.position < self.ranges.len() {
            self.ahead = self.ranges.from(self.position, 1)?;
        }
        let length = buffer.len().min(self.ahead.len());
        buffer[..length].copy_from_slice(&self.ahead.split_to(length));
        self.position += length as u64;
        Ok(length)
    }
}
