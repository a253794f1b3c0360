//! The functions of lists in which DataFusion takes NULL, or a second match, in another way than PostgreSQL.

use std::{ops::Range, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, BooleanArray, ListArray, make_comparator},
    buffer::OffsetBuffer,
    compute::{SortOptions, interleave},
};

use super::search_keys;
use crate::Result;

/// Whether an item of `a` is one of `b`, by their places. NULL is itself.
fn sameness(a: &ArrayRef, b: &ArrayRef) -> Result<impl Fn(usize, usize) -> bool + use<>> {
    let compare =
        make_comparator(&search_keys::encode(a)?, &search_keys::encode(b)?, SortOptions::default())?;
    Ok(move |a, b| compare(a, b).is_eq())
}

/// Where a row's items are among the values.
pub(super) fn places(lists: &ListArray, row: usize) -> Option<Range<usize>> {
    let offsets = lists.value_offsets();
    lists.is_valid(row).then(|| offsets[row] as usize..offsets[row + 1] as usize)
}

/// Whether each list has all the items of the `wanted` one beside it. No list has a NULL.
pub(super) fn have_all(lists: &ListArray, wanted: &ListArray) -> Result<ArrayRef> {
    let (is_same, nulls) = (sameness(lists.values(), wanted.values())?, wanted.values().logical_nulls());
    let of_row = |row| {
        let (own, mut items) = (places(lists, row)?, places(wanted, row)?);
        let has = |item| {
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(item))
                && own.clone().any(|own| is_same(own, item))
        };
        Some(items.all(has))
    };
    Ok(Arc::new((0..lists.len()).map(of_row).collect::<BooleanArray>()))
}

/// Each list with every item that is its row's `old` one replaced by the `new` one, or else removed.
pub(super) fn replaced(lists: &ListArray, old: &ArrayRef, new: Option<&ArrayRef>) -> Result<ArrayRef> {
    let (is_same, mut picks) = (sameness(lists.values(), old)?, Vec::new());
    let length = |row| {
        let before = picks.len();
        let pick = |item| if is_same(item, row) { new.map(|_| (1, row)) } else { Some((0, item)) };
        picks.extend(places(lists, row).into_iter().flatten().filter_map(pick));
        picks.len() - before
    };
    let offsets = OffsetBuffer::from_lengths((0..lists.len()).map(length));
    let (item, _, values, nulls) = lists.clone().into_parts();
    let values = interleave(&[&values, new.unwrap_or(&values)], &picks)?;
    Ok(Arc::new(ListArray::try_new(item, offsets, values, nulls)?))
}
