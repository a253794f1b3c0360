//! Lists and structs as bytes in SQL's order, in which a NULL inside one is above every value, whichever way they
//! are sorted. DataFusion has several orders for them.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BinaryViewArray, new_null_array},
    compute::SortOptions,
    datatypes::DataType,
    row::{RowConverter, SortField},
};

use super::{Builtin, float_keys::with_floats_folded};
use crate::{Result, plan::Expr};

impl Expr {
    /// What to compare or sort in place of this.
    pub fn ordinal(self) -> Expr {
        if self.ty.is_nested() { Builtin::Ordinal.call(vec![self], DataType::BinaryView) } else { self }
    }

    /// The reverse of [`Self::ordinal`].
    pub fn of_ordinal(self, ty: &DataType) -> Expr {
        if ty.is_nested() { Builtin::OfOrdinal.call(vec![self], ty.clone()) } else { self }
    }
}

fn converter(ty: &DataType) -> Result<RowConverter> {
    let options = SortOptions { descending: false, nulls_first: false };
    Ok(RowConverter::new(vec![SortField::new_with_options(ty.clone(), options)])?)
}

pub(super) fn encode(values: &ArrayRef) -> Result<ArrayRef> {
    let rows = converter(values.data_type())?.convert_columns(&[with_floats_folded(values)?])?;
    let ordinals = rows.iter().enumerate().map(|(index, row)| values.is_valid(index).then(|| row.data()));
    Ok(Arc::new(ordinals.collect::<BinaryViewArray>()))
}

pub(super) fn decode(ordinals: &ArrayRef, ty: &DataType) -> Result<ArrayRef> {
    let converter = converter(ty)?;
    let (parser, null) = (converter.parser(), converter.convert_columns(&[new_null_array(ty, 1)])?);
    let rows =
        ordinals.as_binary_view().iter().map(|bytes| bytes.map_or(null.row(0), |bytes| parser.parse(bytes)));
    Ok(converter.convert_rows(rows)?.remove(0))
}
