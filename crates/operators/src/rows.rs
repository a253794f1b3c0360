//! Row ids, and composing them.

use basalt_device::{
    Buffer,
    abi::{self, Address, ComposeArgs, ScatterArgs},
};

use crate::{DeviceColumn, Gpu, Result, gpu::checked_rows};

/// Below this many rows, a launch costs more than composing does.
const MIN_REPEATED_ROWS: usize = 1 << 12;

/// A list of rows of some source, each below `source_rows` or, if `has_missing`, `NO_ROW`.
#[derive(Clone)]
pub struct RowIds {
    pub(crate) buffer: Buffer,
    len: usize,
    pub(crate) source_rows: usize,
    pub(crate) has_missing: bool,
    /// Whether it is known that no row occurs twice.
    pub(crate) distinct: bool,
}

impl RowIds {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn address(&self) -> Address {
        self.buffer.address()
    }

    pub(crate) fn with_missing(self, has_missing: bool) -> Self {
        Self { has_missing, ..self }
    }

    pub(crate) fn with_distinct(self, distinct: bool) -> Self {
        Self { distinct, ..self }
    }

    pub(crate) fn truncated(self, len: usize) -> Self {
        Self { len: self.len.min(len), ..self }
    }

    /// The same ids, which the caller knows to be below `source_rows`.
    pub(crate) fn within(self, source_rows: usize) -> Self {
        Self { source_rows, ..self }
    }

    pub(crate) fn same_as(&self, other: &RowIds) -> bool {
        self.address() == other.address() && self.len == other.len
    }

    /// The ids themselves as a column.
    pub(crate) fn as_numbers(&self) -> DeviceColumn {
        let max =
            if self.has_missing { abi::NO_ROW.into() } else { self.source_rows.saturating_sub(1) as u64 };
        DeviceColumn::numbers(self.buffer.clone(), 4, self.len, max)
    }
}

impl Gpu {
    /// Room for `len` ids, which a kernel is about to write.
    pub(crate) fn new_ids(&self, len: usize, source_rows: usize) -> Result<RowIds> {
        let buffer = self.lease.allocate(checked_rows(len as u64)? * 4)?;
        Ok(RowIds { buffer, len, source_rows, has_missing: false, distinct: false })
    }

    pub(crate) fn missing_ids(&self, len: usize) -> Result<RowIds> {
        let ids = self.new_ids(len, 0)?.with_missing(true).with_distinct(true);
        self.lease.fill(&ids.buffer, 0, len * 4, 0xff)?;
        Ok(ids)
    }

    /// Ids that the host has worked out, each below `source_rows` or `NO_ROW`.
    pub fn upload_ids(&self, ids: &[u32], source_rows: usize) -> Result<RowIds> {
        assert!(ids.iter().all(|&id| id == abi::NO_ROW || (id as usize) < source_rows), "the ids are rows");
        let (len, has_missing) = (checked_rows(ids.len() as u64)?, ids.contains(&abi::NO_ROW));
        Ok(RowIds { buffer: self.lease.upload(ids)?, len, source_rows, has_missing, distinct: false })
    }

    /// The rows `first..first + len`.
    pub fn row_range(&self, first: usize, len: usize) -> Result<RowIds> {
        self.counting(first, 0, len, first + len)
    }

    /// The first of `rows`, and each `step`th after it.
    pub fn every_nth_row(&self, rows: usize, step: usize) -> Result<RowIds> {
        self.counting(0, step - 1, rows.div_ceil(step), rows)
    }

    fn counting(&self, first: usize, gap: usize, len: usize, source_rows: usize) -> Result<RowIds> {
        let ids = self.new_ids(len, source_rows)?.with_distinct(true);
        let mut args = ComposeArgs {
            first: first as u32,
            gap: gap as u32,
            count: 1,
            rows: len as u32,
            ..Default::default()
        };
        args.outputs[0] = ids.address();
        // SAFETY: with no input and no selection, the kernel only writes `len` ids.
        unsafe { self.launch_tiles(abi::ROWS_COMPOSE, len, &args) }?;
        Ok(ids)
    }

    /// Each of `inputs` at the positions `selection`.
    pub fn compose<const N: usize>(&self, inputs: [&RowIds; N], selection: &RowIds) -> Result<[RowIds; N]> {
        let mut outputs = self.compose_all(&inputs, selection)?.into_iter();
        Ok(std::array::from_fn(|_| outputs.next().expect("one output for each input")))
    }

    fn compose_all(&self, inputs: &[&RowIds], selection: &RowIds) -> Result<Vec<RowIds>> {
        let mut outputs = Vec::with_capacity(inputs.len());
        for batch in inputs.chunks(abi::MAX_COMPOSED as usize) {
            let (count, rows) = (batch.len() as u32, selection.len as u32);
            let mut args = ComposeArgs { selection: selection.address(), count, rows, ..Default::default() };
            for (index, input) in batch.iter().enumerate() {
                assert!(selection.source_rows <= input.len, "the selection is of these rows");
                let output = self
                    .new_ids(selection.len, input.source_rows)?
                    .with_missing(input.has_missing || selection.has_missing)
                    .with_distinct(input.distinct && selection.distinct);
                (args.inputs[index], args.outputs[index]) = (input.address(), output.address());
                outputs.push(output);
            }
            // SAFETY: the selection indexes each input, as asserted, and each output is as long as it.
            unsafe { self.launch_tiles(abi::ROWS_COMPOSE, selection.len, &args) }?;
        }
        Ok(outputs)
    }

    /// Reduces `columns` to the rows `selection`. Columns that shared their row ids still do.
    pub fn take<'a>(
        &self,
        columns: impl IntoIterator<Item = &'a mut DeviceColumn>,
        selection: &RowIds,
    ) -> Result<()> {
        let mut columns: Vec<_> = columns.into_iter().collect();
        // The rows of a dimension are wanted many times each. Gathered first, they lie close together, need no
        // composing, and show a group-by how few they are.
        let through_ids = columns.iter().filter(|column| column.ids.is_some()).count();
        if columns.first().is_some_and(|column| column.rows() * through_ids.max(2) <= selection.len)
            && selection.len >= MIN_REPEATED_ROWS
        {
            self.gather(
                columns
                    .iter_mut()
                    .filter(|column| column.ids.is_some())
                    .map(|column| &mut **column)
                    .collect(),
            )?;
        }
        let mut inputs: Vec<RowIds> = Vec::new();
        for ids in columns.iter().filter_map(|column| column.ids.as_ref()) {
            if !inputs.iter().any(|known| known.same_as(ids)) {
                inputs.push(ids.clone());
            }
        }
        let outputs = self.compose_all(&inputs.iter().collect::<Vec<_>>(), selection)?;
        for column in columns {
            let composed =
                column.ids.as_ref().and_then(|ids| inputs.iter().position(|known| known.same_as(ids)));
            *column = column.source().through(composed.map_or(selection, |index| &outputs[index]));
        }
        Ok(())
    }

    pub(crate) fn concat_ids(&self, parts: &[RowIds]) -> Result<RowIds> {
        if let [only] = parts {
            return Ok(only.clone());
        }
        let source_rows = parts.iter().map(|part| part.source_rows).max().unwrap_or(0);
        let all = self.new_ids(parts.iter().map(RowIds::len).sum(), source_rows)?;
        let mut offset = 0;
        for part in parts {
            self.lease.copy(&all.buffer, offset, &part.buffer, part.len * 4)?;
            offset += part.len * 4;
        }
        Ok(all.with_missing(parts.iter().any(|part| part.has_missing && !part.is_empty())))
    }

    /// `rows` flags, all NULL.
    pub(crate) fn new_flags(&self, rows: usize) -> Result<DeviceColumn> {
        Ok(DeviceColumn::numbers(self.lease.filled(rows, 0)?, 1, rows, 1))
    }

    /// Sets the flags of the rows `positions` to 1.
    pub(crate) fn set_flags(&self, flags: &DeviceColumn, positions: &RowIds) -> Result<()> {
        assert!(
            positions.source_rows <= flags.stored && flags.width() == 1,
            "the positions are of these flags"
        );
        let output = flags.view(flags.stored).codes;
        let args =
            ScatterArgs { positions: positions.address(), values: 0, output, rows: positions.len as u32 };
        // SAFETY: each position indexes the flags, as asserted.
        unsafe { self.launch_tiles(abi::ROWS_SCATTER, positions.len, &args) }
    }

    /// Each row's position in a permutation of all rows.
    pub fn inverse(&self, order: &RowIds) -> Result<RowIds> {
        assert!(
            order.distinct && !order.has_missing && order.len == order.source_rows,
            "the ids are a permutation"
        );
        let positions = self.new_ids(order.len, order.len)?.with_distinct(true);
        self.scatter(&positions, order, &self.row_range(0, order.len)?)?;
        Ok(positions)
    }

    /// `output[positions[i]] = values[i]`.
    pub(crate) fn scatter(&self, output: &RowIds, positions: &RowIds, values: &RowIds) -> Result<()> {
        assert!(
            positions.source_rows <= output.len && positions.len == values.len,
            "a position for each value"
        );
        let (rows, output) = (positions.len as u32, output.address());
        let args = ScatterArgs { positions: positions.address(), values: values.address(), output, rows };
        // SAFETY: each position has a value and indexes the output, as asserted.
        unsafe { self.launch_tiles(abi::ROWS_SCATTER, positions.len, &args) }
    }
}
