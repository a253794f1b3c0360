//! Floats with one zero and one NaN, which Arrow then compares and hashes as SQL does.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayData, ArrayRef, AsArray, make_array},
    datatypes::{DataType, Float32Type, Float64Type},
};

use super::Builtin;
use crate::{Result, plan::Expr};

impl Expr {
    /// For a function of DataFusion's that compares its arguments, and would put a NaN with a sign first.
    pub fn with_one_nan(self) -> Expr {
        let ty = self.ty.clone();
        if has_floats(&ty) { Builtin::OneNan.call(vec![self], ty) } else { self }
    }
}

/// Whether a value of the type is a float or holds any.
pub(super) fn has_floats(ty: &DataType) -> bool {
    match ty {
        DataType::List(item) | DataType::Map(item, _) => has_floats(item.data_type()),
        DataType::Struct(members) => members.iter().any(|member| has_floats(member.data_type())),
        ty => ty.is_floating(),
    }
}

/// The values with one zero and one NaN, at any depth.
pub(super) fn with_floats_folded(values: &ArrayRef) -> Result<ArrayRef> {
    plus_zero(values, 0.0)
}

/// The values with one NaN, at any depth.
pub(super) fn with_one_nan(values: &ArrayRef) -> Result<ArrayRef> {
    plus_zero(values, -0.0)
}

/// Adding 0.0 drops the sign of a zero, and adding -0.0 keeps it.
fn plus_zero(values: &ArrayRef, zero: f32) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        DataType::Float32 => {
            let folded = |value: f32| if value.is_nan() { f32::NAN } else { value + zero };
            Arc::new(values.as_primitive::<Float32Type>().unary::<_, Float32Type>(folded))
        }
        DataType::Float64 => {
            let folded = |value: f64| if value.is_nan() { f64::NAN } else { value + f64::from(zero) };
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(folded))
        }
        ty if ty.is_nested() && has_floats(ty) => {
            let data = values.to_data();
            let folded = |part: &ArrayData| Ok(plus_zero(&make_array(part.clone()), zero)?.to_data());
            let parts = data.child_data().iter().map(folded).collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(parts).build()?)
        }
        _ => values.clone(),
    })
}
