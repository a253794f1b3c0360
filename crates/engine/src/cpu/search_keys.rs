//! What a list is searched by. DataFusion compares bits, and so tells -0.0 from 0.0, and a day from 24 hours.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Decimal128Array, ListArray},
    datatypes::{DataType, Field},
};

use super::{
    Builtin,
    float_keys::{has_floats, with_floats_folded},
};
use crate::{
    Result,
    plan::Expr,
    temporal::{DAY, INTERVAL, Interval, MONTH_DAYS},
};

const SPAN: DataType = DataType::Decimal128(38, 0);

fn key_type(ty: &DataType) -> Option<DataType> {
    match ty {
        DataType::List(item) if !item.data_type().is_nested() => {
            Some(DataType::new_list(key_type(item.data_type())?, true))
        }
        ty if ty.is_floating() => Some(DataType::Float64),
        ty => (*ty == INTERVAL).then_some(SPAN),
    }
}

impl Expr {
    /// A value, or a list of them, whose bits are equal where the values are.
    pub fn search_key(self) -> Expr {
        match key_type(&self.ty).or_else(|| has_floats(&self.ty).then(|| self.ty.clone())) {
            Some(ty) => Builtin::SearchKey.call(vec![self], ty),
            None => self,
        }
    }
}

pub(super) fn encode(values: &ArrayRef) -> Result<ArrayRef> {
    if key_type(values.data_type()).is_none() {
        return with_floats_folded(values);
    }
    if let Some(lists) = values.as_list_opt::<i32>() {
        let (_, offsets, items, nulls) = lists.clone().into_parts();
        let items = encode(&items)?;
        let item = Field::new_list_field(items.data_type().clone(), true);
        return Ok(Arc::new(ListArray::try_new(item.into(), offsets, items, nulls)?));
    }
    if values.data_type().is_floating() {
        return with_floats_folded(&arrow::compute::cast(values, &DataType::Float64)?);
    }
    let span = |Interval { months, days, micros }| {
        i128::from(months * MONTH_DAYS + days) * i128::from(DAY) + i128::from(micros)
    };
    let spans = Interval::all_of(values)?.into_iter().map(|interval| interval.map(span));
    Ok(Arc::new(spans.collect::<Decimal128Array>().with_data_type(SPAN)))
}
