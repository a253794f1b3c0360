//! What the codes of a column mean.
//!
//! **Invariant:** code 0 is NULL, no code exceeds `max_code`, and except in an opaque domain the order of
//! the codes is the order of the values. A domain may have codes that no row uses.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::DataType;

use crate::parallel::Threads;
use crate::types::Kind;
use crate::{Codes, Recoding, dictionary};

#[derive(Clone, Debug)]
pub enum Encoding {
    /// `value = base + code`, so `base` is one below the minimum. For booleans, integers, 128-bit decimals,
    /// dates, times, timestamps, durations and the NULL type.
    Offset { base: i128 },
    /// The ordered bits of [`float_code`](crate::float_code) or [`float32_code`](crate::float32_code).
    Float,
    /// `code = index + 1` into distinct Utf8View or BinaryView values, sorted by their bytes, without NULLs.
    Dictionary(ArrayRef),
    /// `code = index + 1` into values of any other type, which are unsorted and may repeat.
    /// Such codes can be carried along but not compared.
    Opaque(ArrayRef),
}

#[derive(Clone, Debug)]
pub struct Domain {
    pub data_type: DataType,
    pub encoding: Encoding,
    pub max_code: u128,
    /// Whether a NULL may occur.
    pub nullable: bool,
}

impl Domain {
    /// The offset domain of `min..=max`. It has no values if `min > max`.
    pub fn of_range(data_type: DataType, min: i128, max: i128, nullable: bool) -> Domain {
        let (base, max_code) =
            if min > max { (0, 0) } else { (min.wrapping_sub(1), max.abs_diff(min).saturating_add(1)) };
        Domain { data_type, encoding: Encoding::Offset { base }, max_code, nullable }
    }

    /// The domain of every Float32 or Float64.
    pub fn of_floats(data_type: DataType, nullable: bool) -> Domain {
        let max_code = if data_type == DataType::Float32 { u32::MAX.into() } else { u64::MAX.into() };
        Domain { data_type, encoding: Encoding::Float, max_code, nullable }
    }

    /// The domain of `values`, which must be as [`Encoding::Dictionary`] describes.
    pub fn of_dictionary(values: ArrayRef, nullable: bool) -> Domain {
        let (data_type, max_code) = (values.data_type().clone(), values.len() as u128);
        Domain { data_type, encoding: Encoding::Dictionary(values), max_code, nullable }
    }

    pub(crate) fn of_opaque(values: ArrayRef, nullable: bool) -> Domain {
        let (data_type, max_code) = (values.data_type().clone(), values.len() as u128);
        Domain { data_type, encoding: Encoding::Opaque(values), max_code, nullable }
    }

    /// The smallest domain of a type: that of a column with no rows, or only NULLs.
    pub fn empty(data_type: DataType, nullable: bool) -> Domain {
        match Kind::of(&data_type) {
            Kind::Offset => Domain::of_range(data_type, 1, 0, nullable),
            Kind::Float => Domain::of_floats(data_type, nullable),
            Kind::Text => Domain::of_dictionary(new_empty_array(&data_type), nullable),
            Kind::Opaque => Domain::of_opaque(new_empty_array(&data_type), nullable),
        }
    }

    /// The least of 1, 2, 4, 8 and 16 bytes that holds every code.
    pub fn width(&self) -> usize {
        ((u128::BITS - self.max_code.leading_zeros()).div_ceil(8) as usize).next_power_of_two()
    }

    /// The least and greatest value of an offset domain that has values.
    pub fn range(&self) -> Option<(i128, i128)> {
        match self.encoding {
            Encoding::Offset { base } if self.max_code > 0 => {
                Some((base.wrapping_add(1), base.wrapping_add_unsigned(self.max_code)))
            }
            _ => None,
        }
    }

    /// The part of its [range](Self::range) that lies within `min..=max`, if any does.
    pub fn range_within(&self, (min, max): (i128, i128)) -> Option<(i128, i128)> {
        self.range().map(|own| (own.0.max(min), own.1.min(max))).filter(|(first, last)| first <= last)
    }

    /// The value of each code from 0 (NULL) to `max_code`. The caller checks that there are few enough.
    ///
    /// # Panics
    /// On a domain of floats.
    pub fn values(&self) -> ArrayRef {
        assert!(!matches!(self.encoding, Encoding::Float), "floats are too many to list");
        let codes = Codes::collect(self.width(), (0..self.max_code as usize + 1).map(|code| code as u128));
        Domain { nullable: true, ..self.clone() }.decode(&codes, 0..codes.len())
    }

    /// The value of one code, as an array of one row.
    pub fn value(&self, code: u128) -> ArrayRef {
        self.decode(&Codes::collect(self.width(), std::iter::once(code)), 0..1)
    }

    /// Opaque values have to fit one array together.
    pub fn can_unify(domains: &[&Domain]) -> bool {
        fit_one_array(domains.iter().filter_map(|domain| domain.entries()))
    }

    /// A domain with the values of all `domains`, and the way into it from each.
    ///
    /// # Panics
    /// If there are no domains or their types differ, or unless they [can be unified](Self::can_unify).
    pub fn unify(domains: &[&Domain]) -> (Domain, Vec<Recoding>) {
        let entries = domains.iter().filter_map(|domain| domain.entries()).map(|entries| entries.len());
        Domain::unify_on(Threads::for_rows(entries.sum()), domains)
    }

    pub(crate) fn unify_on(threads: Threads, domains: &[&Domain]) -> (Domain, Vec<Recoding>) {
        let data_type = domains[0].data_type.clone();
        assert!(domains.iter().all(|domain| domain.data_type == data_type), "unified domains have one type");
        let nullable = domains.iter().any(|domain| domain.nullable);
        let entries: Vec<&ArrayRef> = domains.iter().filter_map(|domain| domain.entries()).collect();
        // The branches of a ROLLUP, for one, have the same dictionary or none.
        let mut filled = domains.iter().filter(|domain| domain.entries().is_some_and(|own| !own.is_empty()));
        if let Some(first) = filled.next()
            && filled
                .all(|other| other.entries().zip(first.entries()).is_some_and(|(a, b)| Arc::ptr_eq(a, b)))
        {
            return (Domain { nullable, ..(*first).clone() }, vec![Recoding::Shift(0); domains.len()]);
        }
        let unified = match domains[0].encoding {
            Encoding::Offset { .. } => {
                let ranges = domains.iter().filter_map(|domain| domain.range());
                let (min, max) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((1, 0));
                Domain::of_range(data_type, min, max, nullable)
            }
            Encoding::Float => Domain::of_floats(data_type, nullable),
            Encoding::Dictionary(_) => Domain::of_dictionary(dictionary::union(threads, &entries), nullable),
            Encoding::Opaque(_) => return chain_opaque(&entries, nullable),
        };
        let recodings = threads.map(domains, |domain| domain.recoding_to(&unified));
        (unified, recodings)
    }

    /// The way from this domain's codes to `target`'s. An entry that `target` lacks becomes NULL; a shift
    /// does not check that values lie in the target's range.
    ///
    /// # Panics
    /// If the two have different kinds of encoding.
    pub fn recoding_to(&self, target: &Domain) -> Recoding {
        use Encoding::*;
        match (&self.encoding, &target.encoding) {
            (Offset { base }, Offset { base: target }) => Recoding::Shift(base.wrapping_sub(*target)),
            (Float, Float) => Recoding::Shift(0),
            (Dictionary(old), Dictionary(new)) | (Opaque(old), Opaque(new)) if Arc::ptr_eq(old, new) => {
                Recoding::Shift(0)
            }
            (Dictionary(old), Dictionary(new)) => Recoding::Table(dictionary::translation(old, new)),
            (Opaque(old), Opaque(new)) => Recoding::Table(opaque_translation(old, new)),
            _ => panic!("cannot recode {} as {}", self.data_type, target.data_type),
        }
    }

    /// The array that the codes index, if there is one.
    pub(crate) fn entries(&self) -> Option<&ArrayRef> {
        match &self.encoding {
            Encoding::Dictionary(entries) | Encoding::Opaque(entries) => Some(entries),
            Encoding::Offset { .. } | Encoding::Float => None,
        }
    }
}

/// Whether arrays of one type can be joined end to end. Arrow's offsets into lists and texts have 31 bits.
pub fn fit_one_array<'a>(arrays: impl IntoIterator<Item = &'a ArrayRef>) -> bool {
    fn fit(arrays: &[&ArrayData]) -> bool {
        let Some(first) = arrays.first() else { return true };
        let extent = |data: &&ArrayData| match data.data_type() {
            DataType::List(_) | DataType::Map(..) => data.child_data()[0].len(),
            DataType::Utf8 | DataType::Binary => data.buffers()[1].len(),
            _ => 0,
        };
        let children = |index: usize| arrays.iter().map(|data| &data.child_data()[index]).collect::<Vec<_>>();
        arrays.iter().map(extent).sum::<usize>() <= i32::MAX as usize
            && (0..first.child_data().len()).all(|index| fit(&children(index)))
    }
    let nested = arrays.into_iter().filter(|array| array.data_type().is_nested());
    fit(&nested.map(|array| array.to_data()).collect::<Vec<_>>().iter().collect::<Vec<_>>())
}

/// Opaque values cannot be merged, so their union is their concatenation.
fn chain_opaque(entries: &[&ArrayRef], nullable: bool) -> (Domain, Vec<Recoding>) {
    let arrays: Vec<&dyn Array> = entries.iter().map(|array| array.as_ref()).collect();
    let all = concat(&arrays).expect("the opaque values fit one Arrow array");
    let starts = arrays.iter().scan(0, |end, array| Some(std::mem::replace(end, *end + array.len())));
    (Domain::of_opaque(all, nullable), starts.map(|start| Recoding::Shift(start as i128)).collect())
}

/// Opaque values have neither order nor hash, so this is quadratic; [`Domain::unify`] never needs it.
fn opaque_translation(old: &ArrayRef, new: &ArrayRef) -> Vec<u32> {
    let code_of = |value: ArrayRef| (0..new.len()).position(|at| *new.slice(at, 1) == *value);
    let codes = (0..old.len()).map(|at| code_of(old.slice(at, 1)).map_or(0, |at| at as u32 + 1));
    std::iter::once(0).chain(codes).collect()
}
