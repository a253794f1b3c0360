//! Group-by.

mod dimensions;
mod layout;
mod outputs;
mod sorted;
mod table;

use arrow::datatypes::DataType;
use basalt_column::{Domain, Encoding};
use basalt_device::DeviceError;

use self::{layout::Layout, outputs::Outputs};
use crate::{
    DeviceColumn, Error, Gpu, Result,
    gpu::{base_words, words},
    key::PackedKey,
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
    /// The same function of another column.
    fn map_column<'a>(
        &'a self,
        change: impl FnOnce(&'a DeviceColumn) -> Result<DeviceColumn>,
    ) -> Result<Self> {
        Ok(match self {
            Self::CountRows => Self::CountRows,
            Self::Count(column) => Self::Count(change(column)?),
            Self::Sum(column, data_type) => Self::Sum(change(column)?, data_type.clone()),
            Self::Min(column) => Self::Min(change(column)?),
            Self::Max(column) => Self::Max(change(column)?),
        })
    }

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
        let key = self.group_key(keys, rows)?;
        if self.is_better_sorted(&key, rows)? {
            match self.aggregate_sorted(rows, (keys, &key), aggregates) {
                // A table can make do with less memory.
                Err(Error::Device(DeviceError::OutOfMemory { .. })) => {}
                result => return result,
            }
        }
        self.aggregate_in_table(rows, (keys, key), aggregates)
    }

    /// The groups come in the order of their slots.
    fn aggregate_in_table(
        &self,
        rows: usize,
        (keys, mut key): (&[DeviceColumn], PackedKey),
        aggregates: &[Aggregate],
    ) -> Result<Groups> {
        let mut layout = Layout::new(rows, aggregates, self.force_locks)?;
        let table = self.fill_table(&mut key, &mut layout, rows)?;
        let (slots, most_rows) = if keys.is_empty() { (None, rows) } else { self.occupied_slots(&table)? };
        let groups = slots.as_ref().map_or(table.view.slots as usize, |slots| slots.len());

        // The largest group bounds the sums and counts far better than all the rows do, which keeps them narrow.
        let (mut outputs, mut values) = (Outputs::new(self, groups), Vec::new());
        for (aggregate, mut result) in aggregates.iter().zip(layout.results) {
            let domain = aggregate.domain(most_rows)?;
            (result.a, result.b) = words(domain.max_code);
            (result.output_base_low, result.output_base_high) = base_words(&domain);
            values.push(outputs.column(domain, result)?);
        }
        // A key is read back from its word if it has a digit to itself, and otherwise from a row that has it.
        let (mut group_keys, representatives) = match key.values {
            Some(_) => (outputs.keys(keys, &key)?, None),
            None => (keys.to_vec(), Some(outputs.representatives(rows)?)),
        };
        // SAFETY: the slots are the table's, and the layout's words lie in its entries.
        unsafe { outputs.write(table.view, slots.as_ref()) }?;
        representatives.iter().try_for_each(|rows| self.take(&mut group_keys, rows))?;
        Ok(Groups { rows: groups, keys: group_keys, values })
    }
}
