//! Casts of structs and maps, member by member. Arrow would go by position where names differ, and cut numbers short.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, MapArray, StructArray, new_null_array},
    datatypes::{DataType, FieldRef, Fields},
};

use super::cast::cast;
use crate::{Error, Result, plan::member_sources};

fn with_members(
    structs: &StructArray,
    to: &Fields,
    sources: Vec<Option<usize>>,
    or_null: bool,
) -> Result<StructArray> {
    let member = |(field, source): (&FieldRef, Option<usize>)| match source {
        // What lies in a struct that is NULL must not fail.
        Some(source) => cast(&member(structs, source)?, field.data_type(), or_null),
        None => Ok(new_null_array(field.data_type(), structs.len())),
    };
    let members = to.iter().zip(sources).map(member).collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(to.clone(), members, structs.nulls().cloned(), structs.len())?)
}

/// NULL where the struct is.
pub(super) fn member(structs: &StructArray, index: usize) -> Result<ArrayRef> {
    let values = structs.column(index);
    if structs.null_count() == 0 || values.data_type().is_null() {
        return Ok(values.clone());
    }
    Ok(arrow::compute::nullif(values, &arrow::compute::is_null(structs)?)?)
}

pub(super) fn cast_structs(structs: &dyn Array, to: &Fields, or_null: bool) -> Result<ArrayRef> {
    let structs = structs.as_struct();
    Ok(Arc::new(with_members(structs, to, member_sources(structs.fields(), to)?, or_null)?))
}

pub(super) fn cast_maps(
    maps: &dyn Array,
    entry: &FieldRef,
    is_sorted: bool,
    or_null: bool,
) -> Result<ArrayRef> {
    let (_, offsets, entries, nulls, _) = maps.as_map().clone().into_parts();
    let DataType::Struct(pair) = entry.data_type() else { return Err(Error::internal("a map has no pairs")) };
    let entries = with_members(&entries, pair, vec![Some(0), Some(1)], or_null)?;
    Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, is_sorted)?))
}
