//! Compaction and prefix sums. Both cut the rows into so few chunks that a block can add up the
//! counts of the chunks before its own, which spares a scan between their two kernels.

use basalt_device::{
    Buffer, Counter,
    abi::{self, ExpandArgs, Kernel, PrefixArgs},
};

use crate::{DeviceColumn, Gpu, Result, RowIds, gpu::checked_rows};

/// Enough chunks to even out the processors' loads when the rows that matter lie together.
const CHUNKS_PER_PROCESSOR: usize = 32;

/// A bit per row.
pub(crate) struct Mask {
    pub view: abi::Mask,
    chunks: usize,
    /// The rows in the first word. The second is free for the kernel.
    pub total: Counter,
    _memory: Buffer,
}

impl Gpu {
    /// A mask for [`Self::write_mask`] to fill.
    pub(crate) fn new_mask(&self, rows: usize) -> Result<Mask> {
        self.chunked(rows, abi::CHUNK_UNIT as usize / 8)
    }

    fn chunked(&self, rows: usize, bytes_per_unit: usize) -> Result<Mask> {
        let units = checked_rows(rows as u64)?.div_ceil(abi::CHUNK_UNIT as usize);
        let chunk_units = units.div_ceil(self.resident_blocks(units, CHUNKS_PER_PROCESSOR).max(1)).max(1);
        let (chunks, bit_bytes) = (units.div_ceil(chunk_units), units * bytes_per_unit);
        let (memory, total) = (self.lease.allocate(bit_bytes + chunks * 4)?, self.lease.counter()?);
        let view = abi::Mask {
            words: memory.address(),
            chunk_counts: memory.range(bit_bytes, chunks * 4),
            total: total.address(),
            rows: rows as u32,
            chunk_rows: chunk_units as u32 * abi::CHUNK_UNIT,
        };
        Ok(Mask { view, chunks, total, _memory: memory })
    }

    /// Launches a block for each of the mask's chunks.
    ///
    /// # Safety
    /// As for `Lease::launch`.
    pub(crate) unsafe fn write_mask<Args>(
        &self,
        kernel: Kernel<Args>,
        mask: &Mask,
        args: &Args,
    ) -> Result<()> {
        // SAFETY: the caller's.
        Ok(unsafe { self.lease.launch(kernel, mask.chunks, 0, args) }?)
    }

    /// The rows of a written mask, in order, or `None` if that is all of them. Waits for the count.
    pub(crate) fn masked_rows(&self, mask: &Mask) -> Result<Option<RowIds>> {
        self.expand(mask, self.lease.read(&mask.total)? as usize)
    }

    /// As [`Self::masked_rows`], for a `count` that has been read.
    pub(crate) fn expand(&self, mask: &Mask, count: usize) -> Result<Option<RowIds>> {
        let rows = mask.view.rows as usize;
        if count == rows {
            return Ok(None);
        }
        let ids = self.new_ids(count, rows)?.with_distinct(true);
        if count > 0 {
            // SAFETY: the mask has `count` bits set, and there is room for as many ids.
            unsafe {
                self.write_mask(abi::MASK_EXPAND, mask, &ExpandArgs { mask: mask.view, ids: ids.address() })
            }?;
        }
        Ok(Some(ids))
    }

    /// `selection`, or else every one of `rows`.
    pub(crate) fn or_all(&self, selection: Option<RowIds>, rows: usize) -> Result<RowIds> {
        selection.map_or_else(|| self.row_range(0, rows), Ok)
    }

    /// For each row the sum of the `counts` before it, in 4 bytes; and the sum of all. Waits for that.
    pub(crate) fn prefix_sums(&self, counts: &DeviceColumn) -> Result<(RowIds, usize)> {
        let rows = counts.rows();
        let chunks = self.chunked(rows, 0)?;
        let mut args = PrefixArgs { counts: counts.view(rows), chunks: chunks.view, output: 0 };
        // SAFETY: the column has the chunks' rows, and this kernel has no other output.
        unsafe { self.write_mask(abi::PREFIX_COUNT, &chunks, &args) }?;
        let total = checked_rows(self.lease.read(&chunks.total)?)?;
        let sums = self.new_ids(rows, total + 1)?;
        args.output = sums.address();
        // SAFETY: as above, and there is an output for each row.
        unsafe { self.write_mask(abi::PREFIX_WRITE, &chunks, &args) }?;
        Ok((sums, total))
    }
}
