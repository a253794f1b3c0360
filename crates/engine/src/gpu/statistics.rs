//! Variances and percentiles, which need to know something of a row's group before they can aggregate it.

use arrow::datatypes::DataType;
use basalt_operators::{Aggregate, DeviceColumn, Edge, FloatFunction, Gpu, SortKey, Term};

use super::Scope;
use crate::{
    Result,
    plan::{Arithmetic, Comparison, Statistic},
};

fn double(value: f64) -> Term {
    Term::float(DataType::Float64, value)
}

fn with(a: Term, op: Arithmetic, b: Term) -> Term {
    a.arithmetic(op, b, DataType::Float64)
}

impl Statistic {
    /// The aggregates that [`Self::finish`] wants, for the groups of `keys`.
    pub fn aggregates(
        self,
        scope: Scope,
        keys: &[DeviceColumn],
        values: DeviceColumn,
    ) -> Result<[Aggregate; 2]> {
        let (gpu, rows) = (scope.gpu, scope.relation.rows);
        let sum = |column| Aggregate::Sum(column, DataType::Float64);
        let count = Aggregate::Count(values.clone());
        let Self::Percentile { share, descending } = self else {
            // Deviations from the group's mean, since a sum of squares would cancel away the digits that matter.
            let totals = scope
                .aggregate_for_each_row(keys, &[sum(values.clone()), Aggregate::Count(values.clone())])?;
            let mean =
                with(Term::column(&totals[0]), Arithmetic::Divide, Term::column(&totals[1]).to_double());
            let deviation = with(Term::column(&values), Arithmetic::Subtract, mean);
            return Ok([
                sum(gpu.evaluate(rows, with(deviation.clone(), Arithmetic::Multiply, deviation))?),
                count,
            ]);
        };
        // Every row gets its group's percentile, of which the aggregate then takes any.
        let window =
            gpu.window(rows, keys, &[SortKey { column: values.clone(), descending, nulls_first: false }])?;
        let mut sorted = values;
        gpu.take([&mut sorted], &window.order)?;
        let (start, end) = (
            gpu.frame_edge(&window, Edge::PARTITION_START, false)?,
            gpu.frame_edge(&window, Edge::PARTITION_END, true)?,
        );
        let size =
            Term::column(&gpu.frame_aggregate(&Aggregate::Count(sorted.clone()), &start, &end)?).to_double();
        let place =
            with(with(size.clone(), Arithmetic::Subtract, double(1.0)), Arithmetic::Multiply, double(share));
        let has_values = size.compare(gpu, Comparison::Greater, double(0.0))?;
        let value_at = |rounding| -> Result<Term> {
            let position = with(
                place.clone().float_function(rounding),
                Arithmetic::Add,
                Term::column(&start).to_double(),
            )
            .to_exact(DataType::Int32, true);
            let positions =
                gpu.evaluate(rows, Term::null(DataType::Int32).unless(has_values.clone(), position))?;
            Ok(Term::column(&gpu.at_positions(&sorted, &positions)?))
        };
        let (low, high) = (value_at(FloatFunction::Floor)?, value_at(FloatFunction::Ceil)?);
        let fraction =
            with(place.clone(), Arithmetic::Subtract, place.clone().float_function(FloatFunction::Floor));
        let fraction = Term::column(&gpu.evaluate(rows, fraction)?);
        let gap = with(high.clone(), Arithmetic::Subtract, low.clone());
        let overflows = gap.clone().float_function(FloatFunction::Abs).compare(
            gpu,
            Comparison::Equal,
            double(f64::INFINITY),
        )?;
        let weighted = with(
            with(
                low.clone(),
                Arithmetic::Multiply,
                with(double(1.0), Arithmetic::Subtract, fraction.clone()),
            ),
            Arithmetic::Add,
            with(high.clone(), Arithmetic::Multiply, fraction.clone()),
        );
        let between = with(low.clone(), Arithmetic::Add, with(gap, Arithmetic::Multiply, fraction))
            .unless(overflows, weighted);
        let mut percentiles =
            gpu.evaluate(rows, between.unless(low.clone().compare(gpu, Comparison::Equal, high)?, low))?;
        gpu.take([&mut percentiles], &gpu.inverse(&window.order)?)?;
        Ok([Aggregate::Max(percentiles), count])
    }

    pub fn finish(self, gpu: &Gpu, value: DeviceColumn, count: &DeviceColumn) -> Result<DeviceColumn> {
        let Self::Variance { of_sample, root } = self else { return Ok(value) };
        let freedom = with(Term::column(count).to_double(), Arithmetic::Subtract, double(of_sample.into()));
        let variance = with(Term::column(&value), Arithmetic::Divide, freedom.clone());
        let result = if root { variance.float_function(FloatFunction::Sqrt) } else { variance };
        Ok(gpu.evaluate(
            value.rows(),
            Term::null(DataType::Float64)
                .unless(freedom.compare(gpu, Comparison::Greater, double(0.0))?, result),
        )?)
    }
}
