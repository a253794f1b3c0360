//! One query's use of a GPU.

use std::cell::RefCell;

use arrow::array::ArrayRef;
use basalt_column::{Domain, Encoding};
use basalt_device::{
    Buffer, Counter, Lease,
    abi::{self, Address, Kernel},
};

use crate::{Error, Result};

/// Row ids are 32 bits, and kernels step past the last row by up to a grid.
pub const MAX_ROWS: usize = (1 << 31) - 1;

/// Every operator is a method of this.
///
/// A kernel that meets an overflow or a division by zero sets a fault and carries on with NULL.
/// [`Gpu::download`] reports faults, so none goes unseen and no operator waits to look for one.
pub struct Gpu {
    pub(crate) lease: Lease,
    faults: RefCell<Counter>,
    custom_faults: RefCell<Vec<String>>,
    /// The dictionaries of the stored columns in use, with those columns' ids.
    pub(crate) stored_dictionaries: RefCell<Vec<(ArrayRef, u64)>>,
    pub(crate) scanned: RefCell<Vec<crate::search::Scanned>>,
    /// Makes every aggregate take its entry's lock, for tests and benchmarks.
    pub force_locks: bool,
    /// Makes every group-by of a one-word key sort, for tests and benchmarks.
    pub force_sort: bool,
}

/// A list that a kernel reads: in `few`, or else at `address`.
pub(crate) struct Listed<T> {
    pub address: Address,
    pub few: [T; abi::FEW as usize],
    _buffer: Option<Buffer>,
}

impl Gpu {
    pub fn new(lease: Lease) -> Result<Self> {
        Ok(Self {
            faults: lease.counter()?.into(),
            lease,
            custom_faults: RefCell::default(),
            stored_dictionaries: RefCell::default(),
            scanned: RefCell::default(),
            force_locks: false,
            force_sort: false,
        })
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    pub(crate) fn faults(&self) -> Address {
        self.faults.borrow().address()
    }

    pub(crate) fn listed<T: Copy + Default>(&self, items: &[T]) -> Result<Listed<T>> {
        let buffer = (items.len() > abi::FEW as usize).then(|| self.lease.upload(items)).transpose()?;
        Ok(Listed {
            address: buffer.as_ref().map_or(0, Buffer::address),
            few: std::array::from_fn(|index| items.get(index).copied().unwrap_or_default()),
            _buffer: buffer,
        })
    }

    /// A fault bit to stand for each of `messages`.
    pub(crate) fn fault_bits(&self, messages: &[&str]) -> Result<Vec<u32>> {
        const BITS: usize = (abi::FAULT_LAST / abi::FAULT_FIRST_CUSTOM).ilog2() as usize + 1;
        if messages.len() > BITS {
            return Err(Error::Unsupported(format!("an expression can fail in more than {BITS} ways")));
        }
        if self.custom_faults.borrow().len() + messages.len() > BITS {
            // The bits are free again once it is known that none is set.
            self.check()?;
            self.custom_faults.borrow_mut().clear();
        }
        let mut known = self.custom_faults.borrow_mut();
        let first = known.len();
        known.extend(messages.iter().map(|&message| message.into()));
        Ok((first..known.len()).map(|index| abi::FAULT_FIRST_CUSTOM << index).collect())
    }

    /// Waits for the queued work, and fails if any of it met a fault.
    pub fn check(&self) -> Result<()> {
        let faults = self.lease.read(&self.faults.borrow())? as u32;
        match faults & faults.wrapping_neg() {
            0 => Ok(()),
            abi::FAULT_OVERFLOW => Err(Error::Overflow),
            abi::FAULT_DIVISION_BY_ZERO => Err(Error::DivisionByZero),
            bit => {
                let index = (bit / abi::FAULT_FIRST_CUSTOM).ilog2() as usize;
                Err(Error::Custom(self.custom_faults.borrow().get(index).cloned().unwrap_or_default()))
            }
        }
    }

    /// Lets the work go on after a fault. What was computed since the last [`Self::check`] that passed may have
    /// NULLs in place of errors, and must be dropped.
    pub fn forget_faults(&self) -> Result<()> {
        self.faults.replace(self.lease.counter()?);
        Ok(())
    }

    /// Launches a block for each tile of `rows`.
    ///
    /// # Safety
    /// As for [`Lease::launch`].
    pub(crate) unsafe fn launch_tiles<Args>(
        &self,
        kernel: Kernel<Args>,
        rows: usize,
        args: &Args,
    ) -> Result<()> {
        // SAFETY: the caller's.
        Ok(unsafe { self.lease.launch(kernel, tiles(rows), 0, args) }?)
    }

    /// Launches a thread for each of `rows`.
    ///
    /// # Safety
    /// As for [`Lease::launch`].
    pub(crate) unsafe fn launch_rows<Args>(
        &self,
        kernel: Kernel<Args>,
        rows: usize,
        args: &Args,
    ) -> Result<()> {
        // SAFETY: the caller's.
        Ok(unsafe { self.lease.launch(kernel, rows.div_ceil(abi::BLOCK_THREADS as usize), 0, args) }?)
    }

    /// The blocks for a kernel that loops over tiles: at most `per_processor` on each processor.
    pub(crate) fn resident_blocks(&self, tiles: usize, per_processor: usize) -> usize {
        tiles.min(self.lease.info().processors as usize * per_processor)
    }
}

pub(crate) fn tiles(rows: usize) -> usize {
    rows.div_ceil(abi::TILE_ROWS as usize)
}

pub(crate) fn checked_rows(rows: u64) -> Result<usize> {
    if rows > MAX_ROWS as u64 { Err(Error::TooManyRows(rows)) } else { Ok(rows as usize) }
}

/// The two words of a 128-bit kernel argument.
pub(crate) fn words(value: u128) -> (u64, u64) {
    (value as u64, (value >> 64) as u64)
}

/// The words of the value that code 0 would stand for, or zeros if codes are not offsets.
pub(crate) fn base_words(domain: &Domain) -> (u64, u64) {
    if let Encoding::Offset { base } = domain.encoding { words(base as u128) } else { (0, 0) }
}
