//! Group-by.

mod dimensions;
mod layout;
mod table;

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::{Domain, Encoding};
use basalt_device::abi::{self, GroupResult, GroupResultArgs};

use self::layout::Layout;
use crate::{
    DeviceColumn, Error, Gpu, Result,
    gpu::{base_words, words},
    type_range,
};

pub enum Aggregate {
    CountRows,
    Count(DeviceColumn),
    /// With the result's type: a double for floats, and otherwise a type of the same scale.
    /// An exact sum that does not fit it is an overflow.
    Sum(DeviceColumn, DataType),
    Min(DeviceColumn),
    Max(DeviceColumn),
}

impl Aggregate {
    /// The domain of its results over at most `rows` rows.
    pub(crate) fn domain(&self, rows: usize) -> Result<Domain> {
        let refusal = |column: &DeviceColumn, verb| {
            Error::Unsupported(format!("values of type {} cannot be {verb}", column.data_type()))
        };
        match self {
            Self::CountRows | Self::Count(_) => Ok(Domain::of_range(DataType::Int64, 0, rows as i128, false)),
            Self::Min(column) | Self::Max(column) => match column.domain.encoding {
                Encoding::Opaque(_) => Err(refusal(column, "compared")),
                _ => Ok(Domain { nullable: true, ..(*column.domain).clone() }),
            },
            Self::Sum(column, _) if column.is_float() => Ok(Domain::of_floats(DataType::Float64, true)),
            Self::Sum(column, data_type) => {
                let (Encoding::Offset { .. }, Some((least, greatest))) =
                    (&column.domain.encoding, type_range(data_type))
                else {
                    return Err(refusal(column, "summed"));
                };
                let (min, max) = column.domain.range().unwrap_or((0, 0));
                let (min, max) =
                    (min.min(min.saturating_mul(rows as i128)), max.max(max.saturating_mul(rows as i128)));
                Ok(Domain::of_range(
                    data_type.clone(),
                    min.clamp(least, greatest),
                    max.clamp(least, greatest),
                    true,
                ))
            }
        }
    }
}

/// One row per group, in no particular order.
pub struct Groups {
    pub rows: usize,
    pub keys: Vec<DeviceColumn>,
    pub values: Vec<DeviceColumn>,
}

impl Gpu {
    /// Without keys there is exactly one group, even of no rows.
    pub fn aggregate(&self, rows: usize, keys: &[DeviceColumn], aggregates: &[Aggregate]) -> Result<Groups> {
        let reduced = self.reduce_keys(keys, rows)?;
        let groups = self.aggregate_by(rows, &reduced.keys, aggregates)?;
        let mut keys = reduced.restore(self, keys, &groups.keys)?;
        if let [key] = &mut keys[..] {
            *key = key.clone().known_unique(true);
        }
        Ok(Groups { keys, ..groups })
    }

    fn aggregate_by(&self, rows: usize, keys: &[DeviceColumn], aggregates: &[Aggregate]) -> Result<Groups> {
        let mut key = self.group_key(keys, rows)?;
        let mut layout = Layout::new(rows, aggregates, self.force_locks)?;
        let table = self.fill_table(&mut key, &mut layout, rows)?;
        let (slots, most_rows) = if keys.is_empty() { (None, rows) } else { self.occupied_slots(&table)? };
        let groups = slots.as_ref().map_or(table.view.slots as usize, |slots| slots.len());

        let mut results = Vec::new();
        let mut output = |domain: &Domain, result: GroupResult| -> Result<DeviceColumn> {
            let buffer = self.lease.allocate(groups * domain.width())?;
            results.push(GroupResult {
                output: buffer.address(),
                output_width: domain.width() as u32,
                ..result
            });
            Ok(DeviceColumn::new(Arc::new(domain.clone()), buffer, groups))
        };
        // The largest group bounds the sums and counts far better than all the rows do, which keeps them narrow.
        let mut values = Vec::new();
        for (aggregate, mut result) in aggregates.iter().zip(layout.results) {
            let domain = aggregate.domain(most_rows)?;
            (result.a, result.b) = words(domain.max_code);
            (result.output_base_low, result.output_base_high) = base_words(&domain);
            values.push(output(&domain, result)?);
        }
        // A key is read back from its word if it has a digit to itself, and otherwise from a row that has it.
        let decodable = key.values.is_some();
        let mut group_keys = keys.to_vec();
        let representatives = self.new_ids(if decodable { 0 } else { groups }, rows)?.with_distinct(true);
        if decodable {
            for (column, digit) in group_keys.iter_mut().zip(&key.digits) {
                let result = GroupResult {
                    kind: abi::RESULT_KEY,
                    a: digit.part.multiplier,
                    b: digit.radix as u64,
                    ..Default::default()
                };
                *column =
                    output(&Domain { nullable: column.nullable(), ..(*column.domain).clone() }, result)?;
            }
        } else {
            results.push(GroupResult {
                kind: abi::RESULT_ROW,
                output: representatives.address(),
                output_width: 4,
                ..Default::default()
            });
        }

        let program = self.lease.upload(&results)?;
        let args = GroupResultArgs {
            table: table.view,
            slots: slots.as_ref().map_or(0, |slots| slots.address()),
            results: program.address(),
            faults: self.faults(),
            result_count: results.len() as u32,
            groups: groups as u32,
        };
        // SAFETY: the slots are the table's, the results' words lie in its entries, and each output holds `groups`.
        unsafe { self.launch_rows(abi::AGGREGATE_RESULTS, groups, &args) }?;
        if !decodable {
            self.take(&mut group_keys, &representatives)?;
        }
        Ok(Groups { rows: groups, keys: group_keys, values })
    }
}
