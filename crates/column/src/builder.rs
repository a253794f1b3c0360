//! Builds a segment from batches, encoding each as it comes, so that it is never whole in Arrow.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, GenericBinaryArray, GenericStringArray, NullBufferBuilder, OffsetSizeTrait, make_array,
    new_empty_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat;
use arrow::datatypes::DataType;

use crate::dictionary::{Interner, Strings, as_bytes};
use crate::segment::Body;
use crate::types::Kind;
use crate::{Codes, Domain, SEGMENT_ROWS, Segment, encode};

/// A dictionary this small is quick to sort, however seldom its entries repeat.
const SMALL_DICTIONARY: usize = 1 << 12;
/// Hashing stops if nine rows in ten are new after this many entries.
const TRIAL_ENTRIES: usize = 1 << 16;

pub struct SegmentBuilder {
    data_type: DataType,
    rows: usize,
    nulls: usize,
    state: State,
}

enum State {
    /// Each batch in its own domain.
    Numbers(Vec<(Domain, Codes)>),
    RepeatingText(Interner),
    PlainText(PlainText),
    Opaque(Vec<ArrayRef>),
}

impl SegmentBuilder {
    pub fn new(data_type: DataType) -> SegmentBuilder {
        let state = match Kind::of(&data_type) {
            Kind::Offset | Kind::Float => State::Numbers(Vec::new()),
            Kind::Text => State::RepeatingText(Interner::default()),
            Kind::Opaque => State::Opaque(Vec::new()),
        };
        SegmentBuilder { data_type, rows: 0, nulls: 0, state }
    }

    /// # Panics
    /// If `array` has another type, or the rows would exceed [`SEGMENT_ROWS`].
    pub fn push(&mut self, array: &dyn Array) {
        assert_eq!(*array.data_type(), self.data_type, "a segment has one type");
        self.rows += array.len();
        assert!(self.rows <= SEGMENT_ROWS, "{} rows do not fit a segment", self.rows);
        self.nulls += array.logical_null_count();
        match &mut self.state {
            State::Numbers(pieces) => pieces.push(encode(array)),
            State::RepeatingText(interner) => {
                interner.push(&as_bytes(array));
                let distinct = interner.distinct();
                if distinct > TRIAL_ENTRIES && distinct * 10 > (self.rows - self.nulls) * 9 {
                    self.state = State::PlainText(interner.rows().collect());
                }
            }
            State::PlainText(text) => text.extend(as_bytes(array).iter()),
            State::Opaque(arrays) => arrays.push(make_array(array.to_data())),
        }
    }

    pub fn finish(self) -> Segment {
        let SegmentBuilder { data_type, rows, nulls, state } = self;
        let body = match state {
            State::Numbers(pieces) => merge(&data_type, rows, pieces),
            State::RepeatingText(interner) if interner.distinct() <= SMALL_DICTIONARY.max(rows / 2) => {
                let (domain, codes) = interner.finish(&data_type);
                Body::Coded(domain, codes)
            }
            State::RepeatingText(interner) => interner.rows().collect::<PlainText>().finish(&data_type),
            State::PlainText(text) => text.finish(&data_type),
            State::Opaque(arrays) => {
                // With a second array `concat` always copies, which lets go of the rest of a sliced one.
                let empty = new_empty_array(&data_type);
                let arrays: Vec<&dyn Array> = arrays.iter().chain([&empty]).map(AsRef::as_ref).collect();
                Body::Plain(concat(&arrays).expect("a segment's values fit one Arrow array"))
            }
        };
        Segment { data_type, nulls, body }
    }
}

fn merge(data_type: &DataType, rows: usize, mut pieces: Vec<(Domain, Codes)>) -> Body {
    if pieces.len() <= 1 {
        let (domain, codes) = pieces.pop().unwrap_or_else(|| encode(&new_empty_array(data_type)));
        return Body::Coded(domain, codes);
    }
    let (domain, recodings) = Domain::unify(&pieces.iter().map(|piece| &piece.0).collect::<Vec<_>>());
    let width = domain.width();
    let mut merged = Codes::zeroed(width, rows);
    let mut start = 0;
    for ((_, codes), recoding) in pieces.into_iter().zip(recodings) {
        recoding.write(&codes, 0..codes.len(), width, &mut merged.as_bytes_mut()[start * width..]);
        start += codes.len();
    }
    Body::Coded(domain, merged)
}

struct PlainText {
    values: Strings,
    nulls: NullBufferBuilder,
}

impl<'a> FromIterator<Option<&'a [u8]>> for PlainText {
    fn from_iter<I: IntoIterator<Item = Option<&'a [u8]>>>(rows: I) -> PlainText {
        let mut text = PlainText { values: Strings::default(), nulls: NullBufferBuilder::new(0) };
        text.extend(rows.into_iter());
        text
    }
}

impl PlainText {
    fn extend<'a>(&mut self, rows: impl Iterator<Item = Option<&'a [u8]>>) {
        for row in rows {
            self.values.push(row.unwrap_or_default());
            self.nulls.append(row.is_some());
        }
    }

    fn finish(self, data_type: &DataType) -> Body {
        let narrow = i32::try_from(self.values.bytes.len()).is_ok();
        Body::Plain(if narrow {
            self.into_array::<i32>(data_type)
        } else {
            self.into_array::<i64>(data_type)
        })
    }

    fn into_array<Offset: OffsetSizeTrait>(mut self, data_type: &DataType) -> ArrayRef {
        let Strings { mut bytes, ends } = self.values;
        bytes.shrink_to_fit();
        let offsets = OffsetBuffer::new(std::iter::once(0).chain(ends).map(Offset::usize_as).collect());
        match data_type {
            DataType::Utf8View => {
                Arc::new(GenericStringArray::new(offsets, bytes.into(), self.nulls.finish()))
            }
            _ => Arc::new(GenericBinaryArray::new(offsets, bytes.into(), self.nulls.finish())),
        }
    }
}
