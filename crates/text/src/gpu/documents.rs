//! Normalised documents on a device.

use basalt_device::{
    Buffer, Lease, Producer, Result,
    abi::{BLOCK_THREADS, TextDocuments, TextScan},
};
use rayon::prelude::*;

use crate::{
    Boundary, Documents,
    automaton::Automaton,
    resident::{Tables, copier},
};

/// Set in the id of a stored column, these name the two buffers of its normalised copy in a device's cache.
const TEXT_KEY: u64 = 1 << 57;
const STARTS_KEY: u64 = 1 << 58;
const WHITESPACE_KEY: u64 = 1 << 59;

/// One thread normalises this many documents at a time.
const PIECE: usize = 2048;
/// Larger chunks spend less on their overlap, and smaller ones keep more threads busy.
const CHUNK_BYTES: std::ops::RangeInclusive<usize> = 32..=512;
const THREADS_PER_PROCESSOR: usize = 1024;

/// A copy of [`Documents`], whose invariant it keeps.
pub struct DeviceDocuments {
    text: Buffer,
    starts: Buffer,
}

impl DeviceDocuments {
    pub(crate) fn upload(lease: &Lease, documents: &Documents) -> Result<Self> {
        Ok(Self {
            text: lease.upload_from(documents.text.len(), &copier(&documents.text))?,
            starts: lease.upload(&documents.starts)?,
        })
    }

    /// Normalises `count` texts on all cores, and uploads them. If they belong to a stored column, whose
    /// id is `stored`, the copy is kept in the device's cache.
    pub fn normalised<'a>(
        lease: &Lease,
        stored: Option<u64>,
        boundary: Boundary,
        count: usize,
        text: impl Fn(usize) -> &'a [u8] + Sync,
    ) -> Result<Self> {
        let id = stored.map(|id| if boundary == Boundary::Word { id } else { id | WHITESPACE_KEY });
        let cached = |id| Some(Self { text: lease.pin(id | TEXT_KEY)?, starts: lease.pin(id | STARTS_KEY)? });
        if let Some(documents) = id.and_then(cached) {
            return Ok(documents);
        }
        let normalise = |first: usize| Documents::new((first..count.min(first + PIECE)).map(&text), boundary);
        let pieces: Vec<_> = (0..count).into_par_iter().step_by(PIECE).map(normalise).collect();
        let mut starts = vec![0];
        for piece in &pieces {
            let before = starts[starts.len() - 1];
            starts.extend(piece.starts[1..].iter().map(|start| before + start));
        }
        let copy_text = |mut position: usize, mut out: &mut [u8]| {
            let mut piece = (starts.partition_point(|&start| start <= position as u64) - 1) / PIECE;
            while !out.is_empty() {
                let from = &pieces[piece].text[position - starts[piece * PIECE] as usize..];
                let (to, rest) = out.split_at_mut(from.len().min(out.len()));
                to.copy_from_slice(&from[..to.len()]);
                (piece, position, out) = (piece + 1, position + to.len(), rest);
            }
        };
        let send = |key: u64, bytes: usize, produce: Producer| match id {
            Some(id) => lease.cached(id | key, bytes, produce),
            None => lease.upload_from(bytes, produce),
        };
        Ok(Self {
            text: send(TEXT_KEY, starts[count] as usize, &copy_text)?,
            starts: send(STARTS_KEY, size_of_val(&starts[..]), &copier(&starts))?,
        })
    }

    pub(crate) fn view(&self) -> TextDocuments {
        TextDocuments {
            text: self.text.address(),
            starts: self.starts.address(),
            bytes: self.text.bytes() as u64,
            count: (self.starts.bytes() / size_of::<u64>() - 1) as u32,
        }
    }

    /// The arguments of a keyword kernel, and its blocks.
    pub(crate) fn scan(
        &self,
        lease: &Lease,
        tables: &Tables,
        automaton: &Automaton,
    ) -> Result<(TextScan, usize)> {
        let (bytes, threads) = (self.text.bytes(), lease.info().processors as usize * THREADS_PER_PROCESSOR);
        let chunk = (bytes / threads).next_power_of_two().clamp(*CHUNK_BYTES.start(), *CHUNK_BYTES.end());
        let scan = TextScan {
            documents: self.view(),
            automaton: automaton.on(tables)?,
            chunk_bytes: chunk as u32,
            overlap_bytes: automaton.longest.saturating_sub(1).next_multiple_of(16) as u32,
        };
        Ok((scan, bytes.div_ceil(chunk * BLOCK_THREADS as usize)))
    }
}
