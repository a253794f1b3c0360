//! LIKE, length and substrings, computed from a dictionary's bytes on the device.
//!
//! Each runs over the dictionary's entries or over the rows, whichever are fewer.

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray, StringViewArray},
    datatypes::DataType,
};
use basalt_column::{Domain, Encoding};
use basalt_device::{
    Buffer, Producer,
    abi::{self, LengthArgs, LikeArgs, SliceArgs},
};

use crate::{DeviceColumn, Error, Gpu, Result, RowIds};

/// Set in a stored column's id, these name its dictionary's two buffers in the device's cache.
const OFFSETS_KEY: u64 = 1 << 62;
const BYTES_KEY: u64 = 1 << 63;

/// What a kernel goes through.
struct Strings {
    view: abi::Strings,
    /// Whether that is the dictionary's entries, by code, rather than the column's rows.
    by_code: bool,
    _memory: [Buffer; 2],
}

/// A part of each text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slice {
    Characters {
        skip: u32,
        take: u32,
    },
    /// Between two occurrences of an ASCII character. It is empty if there are too few.
    Field {
        skip: u32,
        separator: u8,
    },
}

/// A LIKE pattern, whose escape is the backslash.
pub struct LikePattern(Vec<u16>);

impl LikePattern {
    /// `None` if it ends in an escape.
    pub fn new(pattern: &str) -> Option<Self> {
        let (mut tokens, mut bytes) = (Vec::new(), pattern.bytes());
        while let Some(byte) = bytes.next() {
            tokens.push(match byte {
                b'%' => abi::LIKE_ANY as u16,
                b'_' => abi::LIKE_ONE as u16,
                b'\\' => bytes.next()?.into(),
                _ => byte.into(),
            });
        }
        Some(Self(tokens))
    }
}

/// Fills `out` with the entries' bytes from `first` on, as if they lay end to end at `offsets`.
fn copy_bytes(entries: &StringViewArray, offsets: &[u64], first: usize, mut out: &mut [u8]) {
    let mut index = offsets.partition_point(|&offset| offset <= first as u64) - 1;
    let mut skipped = first - offsets[index] as usize;
    while !out.is_empty() {
        let bytes = &entries.value(index).as_bytes()[std::mem::take(&mut skipped)..];
        let (head, rest) = out.split_at_mut(bytes.len().min(out.len()));
        head.copy_from_slice(&bytes[..head.len()]);
        (index, out) = (index + 1, rest);
    }
}

impl Gpu {
    fn strings(&self, column: &DeviceColumn) -> Result<Strings> {
        let (Encoding::Dictionary(entries), DataType::Utf8View) =
            (&column.domain.encoding, column.data_type())
        else {
            return Err(Error::Unsupported(format!("values of type {} are not text", column.data_type())));
        };
        let stored = self
            .stored_dictionaries
            .borrow()
            .iter()
            .find(|known| Arc::ptr_eq(&known.0, entries))
            .map(|known| known.1);
        let cached =
            stored.and_then(|id| Some([self.lease.pin(id | OFFSETS_KEY)?, self.lease.pin(id | BYTES_KEY)?]));
        let memory = cached.map_or_else(|| self.send_dictionary(entries.as_string_view(), stored), Ok)?;
        // A constant NULL would look like the kernel's sign for going by code.
        let by_code = entries.len() < column.rows() || column.width() == 0;
        let (codes, rows) = if by_code {
            (abi::Col::default(), entries.len() + 1)
        } else {
            (column.view(column.rows()), column.rows())
        };
        let view = abi::Strings {
            codes,
            offsets: memory[0].address(),
            bytes: memory[1].address(),
            rows: rows as u32,
        };
        Ok(Strings { view, by_code, _memory: memory })
    }

    fn send_dictionary(&self, entries: &StringViewArray, stored: Option<u64>) -> Result<[Buffer; 2]> {
        let ends = entries.lengths().scan(0, |end, length| {
            *end += u64::from(length);
            Some(*end)
        });
        let offsets: Vec<u64> = [0].into_iter().chain(ends).collect();
        let send = |key: u64, bytes: usize, produce: Producer| match stored {
            Some(id) => self.lease.cached(id | key, bytes, produce),
            None => self.lease.upload_from(bytes, produce),
        };
        let offset_bytes: &[u8] = bytemuck::cast_slice(&offsets);
        Ok([
            send(OFFSETS_KEY, offset_bytes.len(), &|first, out| {
                out.copy_from_slice(&offset_bytes[first..first + out.len()])
            })?,
            send(BYTES_KEY, offsets[entries.len()] as usize, &|first, out| {
                copy_bytes(entries, &offsets, first, out)
            })?,
        ])
    }

    /// A kernel's results, for each row of `column`.
    fn for_rows(
        &self,
        column: &DeviceColumn,
        strings: &Strings,
        results: DeviceColumn,
    ) -> Result<DeviceColumn> {
        if strings.by_code { self.look_up(column, &results) } else { Ok(results) }
    }

    pub fn like(&self, column: &DeviceColumn, pattern: &LikePattern) -> Result<DeviceColumn> {
        let strings = self.strings(column)?;
        let (rows, tokens) = (strings.view.rows as usize, self.lease.upload(&pattern.0)?);
        let output = self.lease.allocate(rows)?;
        let args = LikeArgs {
            strings: strings.view,
            pattern: tokens.address(),
            output: output.address(),
            pattern_length: pattern.0.len() as u32,
        };
        // SAFETY: every code has its offsets and bytes, and there is an output for each row.
        unsafe { self.launch_rows(abi::STRINGS_LIKE, rows, &args) }?;
        self.for_rows(
            column,
            &strings,
            DeviceColumn::new(Arc::new(Domain::of_range(DataType::Boolean, 0, 1, true)), output, rows),
        )
    }

    /// The characters of each row.
    pub fn length(&self, column: &DeviceColumn) -> Result<DeviceColumn> {
        let strings = self.strings(column)?;
        let rows = strings.view.rows as usize;
        let output = self.lease.allocate(rows * 4)?;
        // SAFETY: as for `like`.
        unsafe {
            self.launch_rows(
                abi::STRINGS_LENGTH,
                rows,
                &LengthArgs { strings: strings.view, output: output.address() },
            )
        }?;
        let domain = Domain::of_range(DataType::Int32, 0, i32::MAX.into(), true);
        self.for_rows(column, &strings, DeviceColumn::new(Arc::new(domain), output, rows))
    }

    /// As [`Self::distinct`], for a slice of each row's text.
    pub fn distinct_slices(&self, column: &DeviceColumn, slice: Slice) -> Result<(RowIds, RowIds)> {
        let (skip, take, separator) = match slice {
            Slice::Characters { skip, take } => (skip, take, abi::NO_SEPARATOR),
            Slice::Field { skip, separator } => (skip, 0, separator.into()),
        };
        let strings = self.strings(column)?;
        let rows = strings.view.rows as usize;
        let (slot_count, classes) = (rows * 2 + 1, self.new_ids(rows, rows)?);
        let slots = self.lease.filled(slot_count * 4, 0xff)?;
        let args = SliceArgs {
            strings: strings.view,
            slots: slots.address(),
            representatives: classes.address(),
            slot_count: slot_count as u32,
            skip,
            take,
            separator,
        };
        // SAFETY: as for `like`, and there are more slots than rows.
        unsafe { self.launch_rows(abi::STRINGS_SLICE_CLASSES, rows, &args) }?;
        self.distinct(&[self.for_rows(column, &strings, classes.as_numbers())?], column.rows())
    }
}
