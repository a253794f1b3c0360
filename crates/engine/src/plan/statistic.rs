//! The aggregates of doubles that Basalt computes in its own way.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;

use super::{Call, Function};

#[derive(Clone, Copy)]
pub(crate) enum Statistic {
    Variance { of_sample: bool, root: bool },
    Percentile { share: f64, descending: bool },
}

impl Statistic {
    pub fn of(call: &Call) -> Option<Self> {
        let Function::Aggregate { order, .. } = &call.function else { return None };
        if call.ty != DataType::Float64 || call.args[0].ty != DataType::Float64 {
            return None;
        }
        match (call.name(), call.args[1].as_literal()) {
            (name @ ("var" | "var_pop" | "stddev" | "stddev_pop"), _) => {
                Some(Self::Variance { of_sample: !name.ends_with("_pop"), root: name.starts_with("stddev") })
            }
            ("median", _) => Some(Self::Percentile { share: 0.5, descending: false }),
            ("percentile_cont", Some(&ScalarValue::Float64(Some(share)))) if (0.0..=1.0).contains(&share) => {
                Some(Self::Percentile { share, descending: order.first().is_some_and(|key| key.0) })
            }
            _ => None,
        }
    }
}
