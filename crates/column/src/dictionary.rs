//! Sorted dictionaries of text or bytes: building, merging and translating between them.
//!
//! Text is handled as its bytes, whose order is the order of SQL text here.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use hashbrown::{DefaultHashBuilder, HashTable};
use rayon::prelude::*;

use crate::parallel::Threads;
use crate::{Codes, Domain};

/// A Utf8View or BinaryView array as bytes, without copying.
pub(crate) fn as_bytes(array: &dyn Array) -> BinaryViewArray {
    match array.as_string_view_opt() {
        Some(text) => text.clone().to_binary_view(),
        None => array.as_binary_view().clone(),
    }
}

/// A copy of `values` that keeps no other buffer alive.
fn entries_from<'a>(data_type: &DataType, values: impl ExactSizeIterator<Item = &'a [u8]>) -> ArrayRef {
    let mut builder = BinaryViewBuilder::with_capacity(values.len());
    values.for_each(|value| builder.append_value(value));
    let mut bytes = builder.finish();
    bytes.shrink_to_fit();
    match data_type {
        DataType::Utf8View => Arc::new(bytes.to_string_view().expect("the values came from text")),
        _ => Arc::new(bytes),
    }
}

/// The sorted union of sorted dictionaries. It is one of them if that one has every value.
pub(crate) fn union(threads: Threads, dictionaries: &[&ArrayRef]) -> ArrayRef {
    let mut seen = hashbrown::HashSet::new();
    let distinct = dictionaries.iter().filter(|entries| seen.insert(Arc::as_ptr(entries).cast::<u8>()));
    let bytes: Vec<_> = distinct.map(|entries| as_bytes(entries)).collect();
    let mut values: Vec<&[u8]> = bytes.iter().flat_map(|entries| entries.bytes_iter()).collect();
    // The stable sorts find the sorted runs and only merge them.
    match threads {
        Threads::One => values.sort(),
        Threads::All => values.par_sort(),
    }
    values.dedup();
    match dictionaries.iter().find(|entries| entries.len() == values.len()) {
        Some(complete) => Arc::clone(complete),
        None => entries_from(dictionaries[0].data_type(), values.into_iter()),
    }
}

/// The domain and codes of `array` if its values ascend already, as a function of a dictionary's often do.
pub(crate) fn of_ascending(array: &dyn Array) -> Option<(Domain, Codes)> {
    let values = as_bytes(array);
    let (mut firsts, mut codes, mut last) = (Vec::new(), Vec::with_capacity(array.len()), None);
    for (row, value) in values.iter().enumerate() {
        match value.map(|_| value.cmp(&last)) {
            Some(Ordering::Less) => return None,
            Some(Ordering::Greater) => firsts.push(row as u32),
            _ => {}
        }
        last = value.or(last);
        codes.push(value.map_or(0, |_| firsts.len() as u32));
    }
    let entries = take(array, &UInt32Array::from(firsts), None).ok()?;
    let domain = Domain::of_dictionary(entries, array.null_count() > 0);
    let codes = Codes::collect(domain.width(), codes.into_iter().map(u128::from));
    Some((domain, codes))
}

/// For each code of `old`, the code of the same value in `new`, or 0.
pub(crate) fn translation(old: &ArrayRef, new: &ArrayRef) -> Vec<u32> {
    let (old, new) = (as_bytes(old), as_bytes(new));
    let mut table = vec![0; old.len() + 1];
    if old.len() <= new.len() {
        for_each_common(&old, &new, |from, to| table[from + 1] = to as u32 + 1);
    } else {
        for_each_common(&new, &old, |to, from| table[from + 1] = to as u32 + 1);
    }
    table
}

/// Calls `found` with both positions of every shared value. Galloping through `many` costs as much as a
/// merge when the sizes are alike, and as a binary search when `few` is tiny.
fn for_each_common(few: &BinaryViewArray, many: &BinaryViewArray, mut found: impl FnMut(usize, usize)) {
    let mut low = 0;
    for (index, value) in few.bytes_iter().enumerate() {
        let (mut high, mut step) = (low, 1);
        while high < many.len() && many.value(high) < value {
            (low, high, step) = (high + 1, high + step, step * 2);
        }
        high = high.min(many.len());
        while low < high {
            let middle = low.midpoint(high);
            if many.value(middle) < value { low = middle + 1 } else { high = middle }
        }
        if low < many.len() && many.value(low) == value {
            found(index, low);
            low += 1;
        }
    }
}

/// Byte strings end to end.
#[derive(Default)]
pub(crate) struct Strings {
    pub(crate) bytes: Vec<u8>,
    pub(crate) ends: Vec<usize>,
}

impl Strings {
    pub(crate) fn push(&mut self, value: &[u8]) {
        self.bytes.extend_from_slice(value);
        self.ends.push(self.bytes.len());
    }

    fn get(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start..self.ends[index]]
    }
}

/// Rows of text as numbers given in order of first appearance, from 1; sorted only at the end.
#[derive(Default)]
pub(crate) struct Interner {
    hasher: DefaultHashBuilder,
    /// Values of up to 12 bytes, found by their Arrow view, which holds them whole: no bytes are compared.
    short: HashTable<(u128, u32)>,
    long: HashTable<u32>,
    distinct: Strings,
    rows: Vec<u32>,
    nullable: bool,
}

impl Interner {
    pub(crate) fn push(&mut self, values: &BinaryViewArray) {
        const MAX_INLINE_BYTES: u32 = 12;
        self.nullable |= values.null_count() > 0;
        self.rows.reserve(values.len());
        for (row, &view) in values.views().iter().enumerate() {
            let number = if values.is_null(row) {
                0
            } else if view as u32 <= MAX_INLINE_BYTES {
                self.intern_short(view)
            } else {
                self.intern_long(values.value(row))
            };
            self.rows.push(number);
        }
    }

    fn intern_short(&mut self, view: u128) -> u32 {
        let hash = self.hasher.hash_one(view);
        if let Some(&(_, number)) = self.short.find(hash, |entry| entry.0 == view) {
            return number;
        }
        self.distinct.push(&view.to_le_bytes()[4..][..view as u32 as usize]);
        let number = self.distinct() as u32;
        self.short.insert_unique(hash, (view, number), |entry| self.hasher.hash_one(entry.0));
        number
    }

    fn intern_long(&mut self, value: &[u8]) -> u32 {
        let hash = self.hasher.hash_one(value);
        if let Some(&number) = self.long.find(hash, |&number| self.distinct.get(number as usize - 1) == value)
        {
            return number;
        }
        self.distinct.push(value);
        let number = self.distinct() as u32;
        let rehash = |&number: &u32| self.hasher.hash_one(self.distinct.get(number as usize - 1));
        self.long.insert_unique(hash, number, rehash);
        number
    }

    pub(crate) fn distinct(&self) -> usize {
        self.distinct.ends.len()
    }

    /// The rows pushed so far.
    pub(crate) fn rows(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.rows.iter().map(|&number| number.checked_sub(1).map(|index| self.distinct.get(index as usize)))
    }

    pub(crate) fn finish(self, data_type: &DataType) -> (Domain, Codes) {
        // Leading bytes beside the index settle most comparisons without a cache miss.
        let value = |index: u32| self.distinct.get(index as usize);
        let mut order: Vec<_> =
            (0..self.distinct() as u32).map(|index| (prefix(value(index)), index)).collect();
        order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| value(a.1).cmp(value(b.1))));

        let mut code_of_number = vec![0u32; order.len() + 1];
        for (code, &(_, index)) in (1..).zip(&order) {
            code_of_number[index as usize + 1] = code;
        }
        let entries = entries_from(data_type, order.iter().map(|&(_, index)| value(index)));
        let domain = Domain::of_dictionary(entries, self.nullable);
        let codes = self.rows.iter().map(|&number| code_of_number[number as usize].into());
        let codes = Codes::collect(domain.width(), codes);
        (domain, codes)
    }
}

/// The first 16 bytes as a number, padded with zeros.
fn prefix(value: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    let len = value.len().min(bytes.len());
    bytes[..len].copy_from_slice(&value[..len]);
    u128::from_be_bytes(bytes)
}
