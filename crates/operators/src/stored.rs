//! Stored columns on their way to the device: whole, a chunk at a time, or only some rows.

use std::{ops::Range, sync::Arc};

use basalt_column::{Column, Copied, Encoding, Run};
use basalt_device::{Buffer, DeviceError};

use crate::{DeviceColumn, Error, Gpu, Result, column::Storage, gpu::checked_rows};

/// A run of a table's rows that is uploaded and cached on its own.
#[derive(Clone, Copy)]
pub struct Chunk {
    /// Every chunk but the last has two to this power rows.
    pub bits: u32,
    pub index: usize,
}

impl Chunk {
    pub fn rows(self, table_rows: usize) -> Range<usize> {
        self.index << self.bits..table_rows.min((self.index + 1) << self.bits)
    }

    /// Its name in the device's cache.
    pub fn key(self, column: &Column) -> u64 {
        assert!((12..=26).contains(&self.bits) && self.index < 1 << 20, "the chunk has a name");
        u64::from(self.bits - 11) << 52 | (self.index as u64) << 32 | column.id()
    }
}

impl DeviceColumn {
    /// Some rows of a column that has just been uploaded. They start at a multiple of 16.
    pub fn sliced(mut self, rows: Range<usize>) -> Self {
        assert!(self.ids.is_none() && rows.end <= self.stored, "the rows are the column's own");
        if let Storage::Codes { buffer, width } = &mut self.storage {
            *buffer = buffer.slice(rows.start * *width, rows.len() * *width);
        }
        Self { stored: rows.len(), ..self }
    }
}

/// Produces an upload of the column's codes, from row `first` on.
fn codes_from(column: &Column, first: usize) -> impl Fn(usize, &mut [u8]) + Sync {
    let width = column.domain().width();
    move |offset, out| column.write_codes(first + offset / width..first + (offset + out.len()) / width, out)
}

impl Gpu {
    /// A stored column, from the device's cache if it is there.
    pub fn resident(&self, column: &Column) -> Result<DeviceColumn> {
        if self.lease.holds(column.id()) {
            return self.cached_rows(column, column.id(), 0..column.len());
        }
        let earlier = column.copies().into_iter().find_map(|copy| Some((self.lease.pin(copy.id)?, copy)));
        let replaced = earlier.as_ref().map(|(_, copy)| copy.clone());
        match earlier.map(|(buffer, copy)| self.renew(column, &copy, buffer)) {
            // Without room for both versions, the earlier is evicted like any other column.
            None | Some(Ok(()) | Err(Error::Device(DeviceError::OutOfMemory { .. }))) => {}
            Some(Err(error)) => return Err(error),
        }
        let resident = self.cached_rows(column, column.id(), 0..column.len())?;
        column.note_copy(replaced.as_ref());
        Ok(resident)
    }

    /// Whether all of the column is in the device's cache, in this version or in one that it can be made from.
    pub fn has_version_of(&self, column: &Column) -> bool {
        self.lease.holds(column.id()) || column.copies().iter().any(|copy| self.lease.holds(copy.id))
    }

    /// Replaces another version of the column in the cache by this one. Only the segments that differ are uploaded.
    fn renew(&self, column: &Column, copy: &Copied, earlier: Buffer) -> Result<()> {
        let (domain, width) = (column.domain(), column.domain().width());
        let bytes = checked_rows(column.len() as u64)? * width;
        let (kept, fresh): (Vec<Run>, Vec<Run>) =
            copy.runs(column).into_iter().partition(|run| run.earlier.is_some());
        self.lease.cached_by(column.id(), bytes, |buffer| {
            let moves = kept.iter().filter_map(|run| Some((run.earlier?, run.rows.clone())));
            self.move_codes((&earlier, &copy.domain), (buffer, domain), moves)?;
            for Run { rows, .. } in fresh {
                let bytes = rows.start * width..rows.end * width;
                self.lease.upload_into(buffer, bytes, &codes_from(column, rows.start))?;
            }
            Ok::<_, Error>(())
        })?;
        self.lease.supersede(copy.id, column.id());
        Ok(())
    }

    /// As [`Self::resident`], for one chunk.
    pub fn resident_chunk(&self, column: &Column, chunk: Chunk) -> Result<DeviceColumn> {
        if self.lease.holds(column.id()) {
            return Ok(self.resident(column)?.sliced(chunk.rows(column.len())));
        }
        self.cached_rows(column, chunk.key(column), chunk.rows(column.len()))
    }

    fn cached_rows(&self, column: &Column, key: u64, rows: Range<usize>) -> Result<DeviceColumn> {
        let (count, width) = (checked_rows(rows.len() as u64)?, column.domain().width());
        let buffer = self.lease.cached(key, count * width, &codes_from(column, rows.start))?;
        self.note_dictionary(column);
        Ok(DeviceColumn::new(column.domain().clone(), buffer, count))
    }

    /// The rows `first + offset` of a stored column, picked out on the host. The offsets ascend.
    pub fn upload_rows(&self, column: &Column, first: usize, offsets: &[u32]) -> Result<DeviceColumn> {
        let width = column.domain().width();
        let buffer = self.lease.upload_from(offsets.len() * width, &|offset, out| {
            column.write_codes_at(first, &offsets[offset / width..(offset + out.len()) / width], out)
        })?;
        self.note_dictionary(column);
        Ok(DeviceColumn::new(column.domain().clone(), buffer, offsets.len()))
    }

    /// A column that only this query wants.
    pub fn upload(&self, column: &Column) -> Result<DeviceColumn> {
        let (rows, width) = (checked_rows(column.len() as u64)?, column.domain().width());
        let buffer = self.lease.upload_from(rows * width, &codes_from(column, 0))?;
        Ok(DeviceColumn::new(column.domain().clone(), buffer, rows))
    }

    fn note_dictionary(&self, column: &Column) {
        let mut known = self.stored_dictionaries.borrow_mut();
        if let Encoding::Dictionary(entries) = &column.domain().encoding
            && !known.iter().any(|known| Arc::ptr_eq(&known.0, entries))
        {
            known.push((entries.clone(), column.id()));
        }
    }
}
