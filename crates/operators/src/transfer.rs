//! Columns to the device, from it, and from one domain to another.

use std::{ops::Range, sync::Arc};

use arrow::array::{Array, ArrayRef};
use basalt_column::{Codes, Domain, Recoding, encode};
use basalt_device::{
    Buffer,
    abi::{self, Address, Recode, RecodeArgs},
};

use crate::{
    DeviceColumn, Gpu, Result, RowIds,
    gpu::{checked_rows, tiles, words},
};

/// Up to this many bytes of results come back in one copy.
const JOINT_DOWNLOAD_BYTES: usize = 1 << 20;

/// A [`Recode`] and the table that it points to.
struct Transfer {
    recode: Recode,
    _table: Option<Buffer>,
}

/// Leaves to the CPU a column that has no domain.
pub fn check_nested_size(fits: bool) -> Result<()> {
    let reason = "a column's lists or structs hold more than 2^31 elements or bytes";
    if fits { Ok(()) } else { Err(crate::Error::Unsupported(reason.into())) }
}

impl Gpu {
    /// A short array of a canonical type.
    pub fn upload_array(&self, array: &dyn Array) -> Result<DeviceColumn> {
        let (domain, codes) = encode(array);
        Ok(DeviceColumn::new(Arc::new(domain), self.lease.upload(codes.as_bytes())?, array.len()))
    }

    /// `rows` rows of the one value in `value`.
    pub fn repeat(&self, value: &dyn Array, rows: usize) -> Result<DeviceColumn> {
        let (domain, codes) = encode(value);
        let Ok(code) = u32::try_from(codes.get(0)) else {
            let ids = self.new_ids(rows, 1)?;
            self.lease.fill(&ids.buffer, 0, rows * 4, 0)?;
            return Ok(self.upload_array(value)?.through(&ids));
        };
        Ok(DeviceColumn::constant(Arc::new(domain), code, rows))
    }

    /// The values of equally long columns. Fails if any kernel so far has met a fault.
    pub fn download(&self, columns: &[DeviceColumn]) -> Result<Vec<ArrayRef>> {
        self.download_as(columns, |domain, codes| domain.decode(&codes, 0..codes.len()))
    }

    /// As [`Self::download`], but gives what `finish` makes of each column's codes.
    pub fn download_as<T>(
        &self,
        columns: &[DeviceColumn],
        finish: impl Fn(Domain, Codes) -> T,
    ) -> Result<Vec<T>> {
        self.check()?;
        let bytes = |column: &DeviceColumn| (column.rows() * column.domain.width()).next_multiple_of(16);
        let together = columns.iter().map(bytes).sum::<usize>() <= JOINT_DOWNLOAD_BYTES;
        let mut arrays = Vec::with_capacity(columns.len());
        for batch in columns.chunks(if together { columns.len().max(1) } else { 1 }) {
            let rows = batch[0].rows();
            let buffer = self.lease.allocate(batch.iter().map(bytes).sum())?;
            let offsets = || {
                batch
                    .iter()
                    .scan(0, |end, column| Some((column, std::mem::replace(end, *end + bytes(column)))))
            };
            let transfers = offsets().map(|(column, offset)| {
                self.transfer(column, rows, &Recoding::Shift(0), (&buffer, offset), column.domain.width())
            });
            self.recode(&transfers.collect::<Result<Vec<_>>>()?, rows)?;

            let mut joint = vec![0u8; if together { buffer.bytes() } else { 0 }];
            self.lease.download(&buffer, 0, &mut joint)?;
            for (column, offset) in offsets() {
                let mut codes = Codes::zeroed(column.domain.width(), rows);
                let out = codes.as_bytes_mut();
                if together {
                    out.copy_from_slice(&joint[offset..offset + out.len()]);
                } else {
                    self.lease.download(&buffer, offset, out)?;
                }
                arrays
                    .push(finish(Domain { nullable: column.nullable(), ..(*column.domain).clone() }, codes));
            }
        }
        Ok(arrays)
    }

    /// The ids themselves. An outer join's missing row is `u32::MAX`.
    pub fn download_ids(&self, ids: &RowIds) -> Result<Vec<u32>> {
        self.check()?;
        let mut rows = vec![0; ids.len()];
        self.lease.download(&ids.buffer, 0, &mut rows)?;
        Ok(rows)
    }

    /// UNION ALL: column c of the result is column c of each of the `parts` in turn.
    pub fn concat(&self, parts: &[Vec<DeviceColumn>]) -> Result<Vec<DeviceColumn>> {
        let part_rows = |part: &Vec<DeviceColumn>| part.first().map_or(0, DeviceColumn::rows);
        let rows = checked_rows(parts.iter().map(part_rows).sum::<usize>() as u64)?;
        let mut transfers: Vec<Vec<Transfer>> = parts.iter().map(|_| Vec::new()).collect();
        let mut outputs = Vec::new();
        for index in 0..parts.first().map_or(0, Vec::len) {
            let columns = || parts.iter().map(|part| &part[index]);
            let domains: Vec<&Domain> = columns().map(|column| &*column.domain).collect();
            check_nested_size(Domain::can_unify(&domains))?;
            let (mut domain, recodings) = Domain::unify(&domains);
            domain.nullable = columns().any(DeviceColumn::nullable);
            let (buffer, mut offset) = (self.lease.allocate(rows * domain.width())?, 0);
            for ((column, recoding), (part, transfers)) in
                columns().zip(&recodings).zip(parts.iter().zip(&mut transfers))
            {
                transfers.push(self.transfer(
                    column,
                    part_rows(part),
                    recoding,
                    (&buffer, offset),
                    domain.width(),
                )?);
                offset += part_rows(part) * domain.width();
            }
            outputs.push(DeviceColumn::new(Arc::new(domain), buffer, rows));
        }
        parts
            .iter()
            .zip(&transfers)
            .try_for_each(|(part, transfers)| self.recode(transfers, part_rows(part)))?;
        Ok(outputs)
    }

    /// The column without row ids, in `domain`, which has all of its values.
    pub(crate) fn materialise(&self, column: &DeviceColumn, domain: &Domain) -> Result<DeviceColumn> {
        let (copy, transfer) = self.copy_in(column, domain)?;
        self.recode(&[transfer], column.rows())?;
        Ok(copy)
    }

    /// Replaces equally long columns by copies without row ids, in as few launches as can be.
    pub fn gather(&self, columns: Vec<&mut DeviceColumn>) -> Result<()> {
        let copies = columns.iter().map(|column| self.copy_in(column, &column.domain));
        let (copies, transfers): (Vec<_>, Vec<_>) = copies.collect::<Result<_>>()?;
        self.recode(&transfers, columns.first().map_or(0, |column| column.rows()))?;
        columns.into_iter().zip(copies).for_each(|(column, copy)| *column = copy);
        Ok(())
    }

    /// Room for the column in `domain`, and the transfer that fills it.
    fn copy_in(&self, column: &DeviceColumn, domain: &Domain) -> Result<(DeviceColumn, Transfer)> {
        let (rows, recoding) = (column.rows(), column.domain.recoding_to(domain));
        let buffer = self.lease.allocate(rows * domain.width())?;
        let transfer = self.transfer(column, rows, &recoding, (&buffer, 0), domain.width())?;
        let domain = Domain { nullable: column.nullable(), ..domain.clone() };
        Ok((DeviceColumn::new(Arc::new(domain), buffer, rows).known_unique(column.is_unique()), transfer))
    }

    /// For each of `moves`, fills its rows of `to` with the codes of `from` that start at its first number.
    pub(crate) fn move_codes(
        &self,
        from: (&Buffer, &Arc<Domain>),
        to: (&Buffer, &Domain),
        moves: impl Iterator<Item = (usize, Range<usize>)>,
    ) -> Result<()> {
        let (widths, recoding) = ((from.1.width(), to.1.width()), from.1.recoding_to(to.1));
        let no_rows = DeviceColumn::new(from.1.clone(), from.0.clone(), 0);
        let mut transfer = [self.transfer(&no_rows, 0, &recoding, (to.0, 0), widths.1)?];
        for (first, rows) in moves {
            // This kernel loads one code at a time, so a run may start anywhere.
            transfer[0].recode.column.codes = from.0.range(first * widths.0, rows.len() * widths.0);
            transfer[0].recode.output = to.0.range(rows.start * widths.1, rows.len() * widths.1);
            self.recode(&transfer, rows.len())?;
        }
        Ok(())
    }

    /// Row `code` of `table` for each code of `column`, NULL's included.
    pub fn look_up(&self, column: &DeviceColumn, table: &DeviceColumn) -> Result<DeviceColumn> {
        assert!(table.rows() as u128 > column.domain.max_code, "the table covers the domain");
        // Looking up a small source's own rows is less work, and keeps the row ids shared.
        if let Some(ids) = column.ids.as_ref().filter(|ids| !ids.has_missing && column.stored <= ids.len()) {
            let source = self.look_up(&column.source(), table)?;
            return Ok(self.materialise(&source, &source.domain)?.through(ids));
        }
        let mut results = table.clone();
        self.take([&mut results], &self.numbers_as_ids(column)?)?;
        Ok(results)
    }

    /// The codes of a column of row numbers, as row ids.
    pub(crate) fn numbers_as_ids(&self, column: &DeviceColumn) -> Result<RowIds> {
        let rows = column.rows();
        let ids = self.new_ids(rows, column.domain.max_code as usize + 1)?;
        self.recode(&[self.transfer(column, rows, &Recoding::Shift(0), (&ids.buffer, 0), 4)?], rows)?;
        Ok(ids)
    }

    fn transfer(
        &self,
        column: &DeviceColumn,
        rows: usize,
        recoding: &Recoding,
        to: (&Buffer, usize),
        width: usize,
    ) -> Result<Transfer> {
        let (table, shift) = match recoding {
            Recoding::Shift(shift) => (None, *shift as u128),
            Recoding::Table(table) => (Some(self.lease.upload(table)?), 0),
        };
        let (shift_low, shift_high) = words(shift);
        let output: Address = to.0.range(to.1, rows * width);
        let recode = Recode {
            column: column.view(rows),
            table: table.as_ref().map_or(0, Buffer::address),
            shift_low,
            shift_high,
            output,
            output_width: width as u32,
        };
        Ok(Transfer { recode, _table: table })
    }

    fn recode(&self, transfers: &[Transfer], rows: usize) -> Result<()> {
        for batch in transfers.chunks(abi::MAX_RECODES as usize) {
            let mut args = RecodeArgs { count: batch.len() as u32, rows: rows as u32, ..Default::default() };
            args.recodes.iter_mut().zip(batch).for_each(|(slot, transfer)| *slot = transfer.recode);
            // SAFETY: each column's length and output range have been checked, and a table covers its domain.
            unsafe { self.lease.launch(abi::ROWS_RECODE, tiles(rows) * batch.len(), 0, &args) }?;
        }
        Ok(())
    }
}
