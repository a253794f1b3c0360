//! A whole column: its segments, and their translation into one domain.
//!
//! **Invariant:** a column never changes, so its id, domain and statistics can be cached for its lifetime.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;

use crate::parallel::Threads;
use crate::segment::Body;
use crate::types::Kind;
use crate::unified::Unified;
use crate::versions::Family;
use crate::{Codes, Domain, SEGMENT_ROWS, Segment, SegmentBuilder, Statistics};

#[derive(Debug)]
pub struct Column {
    id: u64,
    data_type: DataType,
    segments: Vec<Arc<Segment>>,
    /// The first row of each segment, then the number of rows.
    starts: Vec<usize>,
    unified: OnceLock<Arc<Unified>>,
    statistics: OnceLock<Statistics>,
    pub(crate) family: Arc<Family>,
}

impl Column {
    /// # Panics
    /// If a segment has another type.
    pub fn new(data_type: DataType, segments: Vec<Arc<Segment>>) -> Column {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        assert!(segments.iter().all(|segment| segment.data_type == data_type), "a column has one type");
        let mut starts = vec![0];
        for segment in &segments {
            starts.push(starts[starts.len() - 1] + segment.len());
        }
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let (unified, statistics) = (OnceLock::new(), OnceLock::new());
        Column { id, data_type, segments, starts, unified, statistics, family: Arc::default() }
    }

    /// The version of this column that has `segments`. What is known of the segments that both have is kept,
    /// on devices too.
    pub fn with_segments(&self, segments: Vec<Arc<Segment>>) -> Column {
        Column { family: self.family.clone(), ..Column::new(self.data_type.clone(), segments) }
    }

    /// Encodes arrays of the [canonical](crate::canonical_type) `data_type`. All segments but the last are full.
    pub fn from_arrays(data_type: &DataType, arrays: &[ArrayRef]) -> Column {
        let mut groups: Vec<Vec<ArrayRef>> = Vec::new();
        let mut rows = 0;
        for array in arrays {
            let mut start = 0;
            while start < array.len() {
                groups.resize_with(rows / SEGMENT_ROWS + 1, Vec::new);
                let len = (array.len() - start).min(SEGMENT_ROWS - rows % SEGMENT_ROWS);
                groups[rows / SEGMENT_ROWS].push(array.slice(start, len));
                (start, rows) = (start + len, rows + len);
            }
        }
        let threads = if groups.len() > 1 { Threads::All } else { Threads::One };
        let segments = threads.map(&groups, |group| {
            let mut builder = SegmentBuilder::new(data_type.clone());
            group.iter().for_each(|array| builder.push(array));
            Arc::new(builder.finish())
        });
        Column::new(data_type.clone(), segments)
    }

    /// Unique in this process, and never reused.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn len(&self) -> usize {
        self.starts[self.segments.len()]
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that its segments hold.
    pub fn bytes(&self) -> usize {
        self.segments.iter().map(|segment| segment.bytes()).sum()
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub fn segments(&self) -> &[Arc<Segment>] {
        &self.segments
    }

    /// False for lists and structs that are too large for one array, which a domain of them is.
    pub fn has_domain(&self) -> bool {
        crate::fit_one_array(self.segments.iter().filter_map(|segment| match &segment.body {
            Body::Plain(values) => Some(values),
            Body::Coded(..) => None,
        }))
    }

    /// The domain of all the rows. The first call on text sorts its distinct values.
    ///
    /// # Panics
    /// Unless it [has one](Self::has_domain).
    pub fn domain(&self) -> &Arc<Domain> {
        &self.unified().domain
    }

    pub fn statistics(&self) -> &Statistics {
        self.statistics.get_or_init(|| self.family.statistics(self))
    }

    /// Writes the codes of `rows` in [`domain`](Self::domain), at its width, to the start of `out`.
    ///
    /// # Panics
    /// If `rows` passes the end of the column, or `out` is too short.
    pub fn write_codes(&self, rows: Range<usize>, out: &mut [u8]) {
        assert!(rows.end <= self.len(), "rows {rows:?} of a column of {}", self.len());
        let unified = self.unified();
        let width = unified.domain.width();
        let (mut row, mut index, mut out) =
            (rows.start, self.segment_of(rows.start), &mut out[..rows.len() * width]);
        while !out.is_empty() {
            let (codes, first) = (self.codes(unified, index), row - self.starts[index]);
            let len = (codes.len() - first).min(out.len() / width);
            unified.recodings[index].write(codes, first..first + len, width, out);
            (row, index, out) = (row + len, index + 1, &mut out[len * width..]);
        }
    }

    /// As [`Self::write_codes`], for the rows `first + offset`. The offsets ascend.
    pub fn write_codes_at(&self, first: usize, mut offsets: &[u32], mut out: &mut [u8]) {
        let unified = self.unified();
        let width = unified.domain.width();
        while let Some(&offset) = offsets.first() {
            let index = self.segment_of(first + offset as usize);
            let count = offsets.partition_point(|&offset| first + (offset as usize) < self.starts[index + 1]);
            let rows = offsets[..count].iter().map(|&offset| first + offset as usize - self.starts[index]);
            unified.recodings[index].write(&self.codes(unified, index).at(rows), 0..count, width, out);
            (offsets, out) = (&offsets[count..], &mut out[count * width..]);
        }
    }

    /// The least and greatest code of the segments that have `rows`, not counting NULL's. `None` if they have
    /// only NULLs.
    pub fn code_range(&self, rows: Range<usize>) -> Option<(u128, u128)> {
        let unified = self.unified();
        let of_segment = |index: usize| match self.segments[index].coded() {
            Some((domain, _)) if Kind::of(&self.data_type) != Kind::Float => {
                let recoding = &unified.recodings[index];
                (domain.max_code > 0).then(|| (recoding.code(1), recoding.code(domain.max_code)))
            }
            _ => Some((1, unified.domain.max_code)),
        };
        let segments =
            rows.clone().next_back().map(|last| self.segment_of(rows.start)..=self.segment_of(last))?;
        segments.filter_map(of_segment).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    fn segment_of(&self, row: usize) -> usize {
        self.starts.partition_point(|&start| start <= row) - 1
    }

    fn codes<'a>(&'a self, unified: &'a Unified, index: usize) -> &'a Codes {
        let own_codes = self.segments[index].coded().map(|(_, codes)| codes);
        own_codes.or(unified.plain_codes[index].as_deref()).expect("plain segments got codes")
    }

    fn unified(&self) -> &Unified {
        self.unified.get_or_init(|| self.family.unified(self))
    }
}
