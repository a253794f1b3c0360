//! The columns of a group-by's result, which one kernel writes from the table.

use std::sync::Arc;

use basalt_column::Domain;
use basalt_device::abi::{self, GroupResult, GroupResultArgs, GroupTable};

use crate::{DeviceColumn, Gpu, Result, RowIds, key::PackedKey};

/// What these hand out has its values only after [`Self::write`].
pub(super) struct Outputs<'a> {
    gpu: &'a Gpu,
    groups: usize,
    results: Vec<GroupResult>,
}

impl<'a> Outputs<'a> {
    pub fn new(gpu: &'a Gpu, groups: usize) -> Self {
        Self { gpu, groups, results: Vec::new() }
    }

    pub fn column(&mut self, domain: Domain, result: GroupResult) -> Result<DeviceColumn> {
        let buffer = self.gpu.lease.allocate(self.groups * domain.width())?;
        self.results.push(GroupResult {
            output: buffer.address(),
            output_width: domain.width() as u32,
            ..result
        });
        Ok(DeviceColumn::new(Arc::new(domain), buffer, self.groups))
    }

    /// The groups' values of `columns`, from the digits of their one-word `key`.
    pub fn keys(&mut self, columns: &[DeviceColumn], key: &PackedKey) -> Result<Vec<DeviceColumn>> {
        let digits = columns.iter().zip(&key.digits).map(|(column, digit)| {
            let (a, b) = (digit.part.multiplier, digit.radix as u64);
            let domain = Domain { nullable: column.nullable(), ..(*column.domain).clone() };
            self.column(domain, GroupResult { kind: abi::RESULT_KEY, a, b, ..Default::default() })
        });
        digits.collect()
    }

    /// For each group of a wide key, one of the `rows` that has it.
    pub fn representatives(&mut self, rows: usize) -> Result<RowIds> {
        let ids = self.gpu.new_ids(self.groups, rows)?.with_distinct(true);
        let output = ids.address();
        self.results.push(GroupResult {
            kind: abi::RESULT_ROW,
            output,
            output_width: 4,
            ..Default::default()
        });
        Ok(ids)
    }

    /// `slots` has each group's slot, unless every slot is a group.
    ///
    /// # Safety
    /// The table has those slots, its entries have the words that the results name, and the outputs are alive.
    pub unsafe fn write(self, table: GroupTable, slots: Option<&RowIds>) -> Result<()> {
        let program = self.gpu.listed(&self.results)?;
        let args = GroupResultArgs {
            table,
            slots: slots.map_or(0, RowIds::address),
            results: program.address,
            few: program.few,
            faults: self.gpu.faults(),
            result_count: self.results.len() as u32,
            groups: self.groups as u32,
        };
        // SAFETY: the caller's, and each output holds `groups`.
        unsafe { self.gpu.launch_rows(abi::AGGREGATE_RESULTS, self.groups, &args) }
    }
}
