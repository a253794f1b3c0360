//! Sort and top-k. Only the permutation is made; ties keep their order.
//!
//! A key longer than a word is sorted by its leading word. The rows that tie are then sorted again, all
//! runs in one go, by the number of their run and the next bits, until no ties or no bits remain.

mod bits;
mod radix;

use basalt_device::abi::{self, PackArgs, RankArgs, TieArgs};

use self::{
    bits::{KeyBits, Word},
    radix::Words,
};
use crate::{
    Condition, DeviceColumn, Gpu, Result, RowIds,
    key::{PackedKey, dense_words},
    mask::Mask,
};

/// Up to this many rows are sorted by ranking each against all others.
const MAX_RANKED_ROWS: usize = 4096;
/// Top-k estimates its threshold from this many rows.
const SAMPLE_ROWS: usize = 4096;

#[derive(Clone)]
pub struct SortKey {
    pub column: DeviceColumn,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Gpu {
    /// The first `limit` rows in the order of `keys`.
    pub fn sort(&self, rows: usize, keys: &[SortKey], limit: usize) -> Result<RowIds> {
        let bits = KeyBits::new(self, keys, rows)?;
        if bits.is_empty() || limit == 0 {
            return self.row_range(0, rows.min(limit));
        }
        let mut subset: Option<RowIds> = None;
        let count = |subset: &Option<RowIds>| subset.as_ref().map_or(rows, RowIds::len);
        while count(&subset) > MAX_RANKED_ROWS.max(limit.saturating_mul(4)) {
            let before = count(&subset);
            let Some(kept) = self.least_rows(&bits.clone().next_word(64), subset.as_ref(), before, limit)?
            else {
                break;
            };
            subset = Some(self.within_subset(subset.as_ref(), kept)?);
            if count(&subset) > before / 2 {
                break;
            }
        }
        let order = match count(&subset) {
            few @ ..=MAX_RANKED_ROWS => self.sort_by_rank(bits, subset.as_ref(), few)?,
            many => self.sort_by_radix(bits, subset, many)?,
        };
        Ok(order.truncated(limit))
    }

    fn within_subset(&self, subset: Option<&RowIds>, positions: RowIds) -> Result<RowIds> {
        subset.map_or(Ok(positions.clone()), |subset| self.compose([subset], &positions).map(|[rows]| rows))
    }

    /// The word of each of `rows`, those of `subset` if there is one, with `runs` above it.
    fn words(
        &self,
        word: &Word,
        subset: Option<&RowIds>,
        rows: usize,
        runs: Option<(&RowIds, u32)>,
    ) -> Result<Words> {
        let bits = word.bits + runs.map_or(0, |runs| runs.1);
        let buffer = self.lease.allocate(rows * Words::width_for(bits))?;
        let args = PackArgs {
            selection: subset.map_or(0, RowIds::address),
            prefixes: runs.map_or(0, |runs| runs.0.address()),
            prefix_shift: word.bits % 64,
            output: buffer.address(),
            output_width: Words::width_for(bits) as u32,
            ..dense_words()
        };
        // SAFETY: the subset lists `rows` rows of the keys, each with a run, and the output holds as many.
        unsafe { self.pack(word.view, rows, args) }?;
        Ok(Words { buffer, rows, bits })
    }

    /// Positions that include the `limit` least rows: those up to a threshold guessed from a sample.
    fn least_rows(
        &self,
        word: &Word,
        subset: Option<&RowIds>,
        rows: usize,
        limit: usize,
    ) -> Result<Option<RowIds>> {
        let words = numbers(&self.words(word, subset, rows, None)?);
        let sampled = self.lease.allocate(SAMPLE_ROWS * 8)?;
        let identity = crate::key::Digit::matching(self, &words, &words.domain, true)?;
        let args = PackArgs { output: sampled.address(), step: (rows / SAMPLE_ROWS) as u32, ..dense_words() };
        // SAFETY: the last row sampled is below `rows`, and the output holds the sample.
        unsafe { self.pack(crate::key::word_of(&[identity]), SAMPLE_ROWS, args) }?;
        let mut sample = vec![0u64; SAMPLE_ROWS];
        self.lease.download(&sampled, 0, &mut sample)?;

        // The first guess nearly always suffices. The second is certain to, as the sample is among the rows.
        let likely = limit * SAMPLE_ROWS / rows * 3 / 2 + 8;
        for rank in [likely.min(limit - 1), limit - 1].into_iter().filter(|&rank| rank < SAMPLE_ROWS) {
            let threshold = *sample.select_nth_unstable(rank).1;
            let kept = self.select(rows, &Condition::between(&words, 0, threshold.into()))?;
            if kept.as_ref().is_none_or(|kept| kept.len() >= limit) {
                return Ok(kept);
            }
        }
        Ok(None)
    }

    fn sort_by_rank(&self, mut bits: KeyBits, subset: Option<&RowIds>, rows: usize) -> Result<RowIds> {
        let words: Vec<Word> =
            std::iter::from_fn(|| (!bits.is_empty()).then(|| bits.next_word(64))).collect();
        let views: Vec<_> = words.iter().map(|word| word.view).collect();
        // SAFETY: `words` keeps the keys alive, and the subset lists rows of them.
        let (keys, _packed) = unsafe { self.pack_words(&views, rows, subset.map_or(0, RowIds::address)) }?;
        let order = self.new_ids(rows, rows)?.with_distinct(true);
        let blocks = rows.div_ceil(abi::BLOCK_THREADS as usize / 32);
        // SAFETY: ranks are a permutation of the rows.
        unsafe {
            self.lease.launch(abi::SORT_BY_RANK, blocks, 0, &RankArgs { keys, order: order.address() })
        }?;
        self.within_subset(subset, order)
    }

    fn sort_by_radix(&self, mut bits: KeyBits, subset: Option<RowIds>, rows: usize) -> Result<RowIds> {
        let words = self.words(&bits.next_word(64), subset.as_ref(), rows, None)?;
        let (order, mut sorted) = self.radix_sort(words, subset, !bits.is_empty())?;
        // The places in `order` of the rows that `sorted` is about.
        let mut places: Option<RowIds> = None;
        while let Some(words) = sorted {
            let Some((tied, runs, run_count)) = self.ties(&words)? else { break };
            let tied = self.within_subset(places.as_ref(), tied)?;
            let [ids] = self.compose([&order], &tied)?;
            let run_bits = usize::BITS - (run_count - 1).leading_zeros();
            let words =
                self.words(&bits.next_word(64 - run_bits), Some(&ids), ids.len(), Some((&runs, run_bits)))?;
            let (ids, next) = self.radix_sort(words, Some(ids), !bits.is_empty())?;
            self.scatter(&order, &tied, &ids)?;
            (sorted, places) = (next, Some(tied));
        }
        Ok(order)
    }

    /// The positions of sorted words that equal a neighbour, the number of each one's run, and how many runs.
    fn ties(&self, words: &Words) -> Result<Option<(RowIds, RowIds, usize)>> {
        let (is_last, mask) = self.equal_runs(words)?;
        let tied = self.or_all(self.masked_rows(&mask)?, words.rows)?;
        if tied.is_empty() {
            return Ok(None);
        }
        let (runs, count) = self.prefix_sums(&is_last.through(&tied))?;
        Ok(Some((tied, runs, count)))
    }

    /// Flags the last of each run of equal words, and masks the words that equal a neighbour.
    fn equal_runs(&self, words: &Words) -> Result<(DeviceColumn, Mask)> {
        let (ends, mask) = (self.lease.allocate(words.rows)?, self.new_mask(words.rows)?);
        let args =
            TieArgs { keys: numbers(words).view(words.rows), run_ends: ends.address(), mask: mask.view };
        // SAFETY: there is a word, a flag and a bit for each row.
        unsafe { self.write_mask(abi::SORT_TIES, &mask, &args) }?;
        Ok((DeviceColumn::numbers(ends, 1, words.rows, 1), mask))
    }

    /// Brings the equal words of a one-word key together. Gives the rows' order, their words in that order, and a
    /// flag on the last of each run.
    pub(crate) fn sort_packed(
        &self,
        key: &PackedKey,
        rows: usize,
    ) -> Result<(RowIds, DeviceColumn, DeviceColumn)> {
        let bits =
            key.values.and_then(|values| (values - 1).checked_ilog2()).expect("the word has two values") + 1;
        let words = self.words(&Word::of(key, bits), None, rows, None)?;
        let (order, words) = self.radix_sort(words, None, true)?;
        let words = words.expect("they were asked for");
        Ok((order, numbers(&words), self.equal_runs(&words)?.0))
    }

    /// Sorts resident 32-bit keys with their row ids, as benchmarks of other sorts do.
    pub fn sort_pairs(
        &self,
        keys: &basalt_device::Buffer,
        ids: &RowIds,
    ) -> Result<(basalt_device::Buffer, RowIds)> {
        let words = Words { buffer: keys.clone(), rows: ids.len(), bits: 32 };
        let (ids, words) = self.radix_sort(words, Some(ids.clone()), true)?;
        Ok((words.map_or_else(|| keys.clone(), |words| words.buffer), ids))
    }
}

fn numbers(words: &Words) -> DeviceColumn {
    DeviceColumn::numbers(words.buffer.clone(), words.width(), words.rows, u64::MAX >> (64 - words.bits))
}
