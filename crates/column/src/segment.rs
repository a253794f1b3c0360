//! An immutable run of a column's rows.
//!
//! **Invariant:** a segment has at most [`SEGMENT_ROWS`] rows and depends on no other segment. Its domain
//! is tight: the range is that of its own rows, and every dictionary entry is used.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::{Codes, Domain, SegmentBuilder};

pub const SEGMENT_ROWS: usize = 1 << 20;

#[derive(Debug)]
pub struct Segment {
    pub(crate) data_type: DataType,
    pub(crate) nulls: usize,
    pub(crate) body: Body,
}

#[derive(Debug)]
pub(crate) enum Body {
    Coded(Domain, Codes),
    /// Text with few repeats, as offsets and bytes, or values of an opaque type.
    Plain(ArrayRef),
}

impl Segment {
    /// Encodes an array of a [canonical type](crate::canonical_type).
    ///
    /// # Panics
    /// If it has more than [`SEGMENT_ROWS`] rows.
    pub fn encode(array: &dyn Array) -> Segment {
        let mut builder = SegmentBuilder::new(array.data_type().clone());
        builder.push(array);
        builder.finish()
    }

    pub fn len(&self) -> usize {
        match &self.body {
            Body::Coded(_, codes) => codes.len(),
            Body::Plain(array) => array.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn null_count(&self) -> usize {
        self.nulls
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        match &self.body {
            Body::Coded(domain, codes) => {
                codes.as_bytes().len()
                    + domain.entries().map_or(0, |entries| entries.get_buffer_memory_size())
            }
            Body::Plain(array) => array.get_buffer_memory_size(),
        }
    }

    /// The segment's own domain and its codes in it, unless it is kept as plain values.
    pub fn coded(&self) -> Option<(&Domain, &Codes)> {
        match &self.body {
            Body::Coded(domain, codes) => Some((domain, codes)),
            Body::Plain(_) => None,
        }
    }

    pub fn decode(&self, rows: Range<usize>) -> ArrayRef {
        match &self.body {
            Body::Coded(domain, codes) => domain.decode(codes, rows),
            Body::Plain(array) => {
                let slice = array.slice(rows.start, rows.len());
                if *slice.data_type() == self.data_type {
                    return slice;
                }
                // The views point into the segment's bytes.
                cast(&slice, &self.data_type).expect("offsets and bytes can be viewed")
            }
        }
    }
}
