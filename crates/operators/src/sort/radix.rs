//! The radix sort of one word with its row id.

use basalt_device::{
    Buffer,
    abi::{self, HistogramArgs, SweepArgs},
};

use crate::{Gpu, Result, RowIds};

/// `rows` words of 4 or 8 bytes, of which the low `bits` are in use.
pub(super) struct Words {
    pub buffer: Buffer,
    pub rows: usize,
    pub bits: u32,
}

impl Words {
    pub fn width_for(bits: u32) -> usize {
        if bits <= 32 { 4 } else { 8 }
    }

    pub fn width(&self) -> usize {
        Self::width_for(self.bits)
    }
}

impl Gpu {
    /// Sorts `ids`, or else the row numbers, by their words, stably. The sorted words come back if `keep_words`.
    pub(super) fn radix_sort(
        &self,
        words: Words,
        mut ids: Option<RowIds>,
        keep_words: bool,
    ) -> Result<(RowIds, Option<Words>)> {
        let (rows, width) = (words.rows, words.width());
        assert!(words.buffer.bytes() >= rows * width && ids.as_ref().is_none_or(|ids| ids.len() == rows));
        let (histogram, sweep, items) = match width {
            4 => (abi::SORT_HISTOGRAM_32, abi::SORT_SWEEP_32, abi::SORT_ITEMS_32),
            _ => (abi::SORT_HISTOGRAM_64, abi::SORT_SWEEP_64, abi::SORT_ITEMS_64),
        };
        let (passes, digit_bytes) = (words.bits.div_ceil(abi::RADIX_BITS).max(1), abi::RADIX as usize * 4);
        let tile_rows = (abi::SORT_THREADS * items) as usize;
        let tiles = rows.div_ceil(tile_rows);

        let counts = self.lease.filled(passes as usize * digit_bytes, 0)?;
        let args = HistogramArgs {
            keys: words.buffer.address(),
            counts: counts.address(),
            passes,
            rows: rows as u32,
        };
        // SAFETY: there are `rows` words, as asserted, and counts for each pass.
        unsafe { self.lease.launch(histogram, self.resident_blocks(tiles, 6), 0, &args) }?;

        let source_rows = ids.as_ref().map_or(rows, |ids| ids.source_rows);
        let mut keys = Some(words.buffer);
        for pass in 0..passes {
            let sorted_keys =
                (keep_words || pass + 1 < passes).then(|| self.lease.allocate(rows * width)).transpose()?;
            let sorted_ids = self.new_ids(rows, source_rows)?.with_distinct(true);
            let progress = self.lease.filled((tiles + 1) * digit_bytes, 0)?;
            let args = SweepArgs {
                keys: keys.as_ref().map_or(0, Buffer::address),
                ids: ids.as_ref().map_or(0, RowIds::address),
                sorted_keys: sorted_keys.as_ref().map_or(0, Buffer::address),
                sorted_ids: sorted_ids.address(),
                counts: counts.range(pass as usize * digit_bytes, digit_bytes),
                progress: progress.address(),
                shift: pass * abi::RADIX_BITS,
                rows: rows as u32,
            };
            let shared = (tile_rows * width) as u32 + abi::SORT_FIXED_SHARED;
            // SAFETY: the inputs and outputs hold `rows`, the counts are of these keys, each tile has its
            // words of progress, and the kernel asserts at compile time that its shared memory fits.
            unsafe { self.lease.launch(sweep, tiles, shared, &args) }?;
            (keys, ids) = (sorted_keys, Some(sorted_ids));
        }
        Ok((self.or_all(ids, rows)?, keys.map(|buffer| Words { buffer, rows, bits: words.bits })))
    }
}
