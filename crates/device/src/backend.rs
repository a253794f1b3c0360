//! What a real GPU and an emulated one have in common.

use std::{ffi::c_void, sync::Arc};

use crate::{Result, abi::Address};

/// Kernels may read, but not write, this far past a buffer's end, so vector loads need no tail case.
pub(crate) const READ_PADDING: usize = 128;

#[derive(Clone, Debug)]
pub struct DeviceInfo {
    pub name: String,
    pub emulated: bool,
    pub processors: u32,
    /// The most shared memory that a block can have.
    pub shared_bytes: u32,
    /// The memory that Basalt may use unless told otherwise.
    pub memory: usize,
}

pub(crate) trait Backend: Send + Sync {
    fn info(&self) -> &DeviceInfo;
    fn stream(&self) -> Result<Arc<dyn Stream>>;
}

/// Writes the bytes of an upload that start at an offset. Several threads call it at once, for different pieces.
pub type Producer<'a> = &'a (dyn Fn(usize, &mut [u8]) + Sync);

/// A queue of work, done in order. Only `download`, `upload_from` and `synchronise` wait for it.
///
/// Every unsafe method needs the ranges that it is given to lie within live allocations.
pub(crate) trait Stream: Send + Sync {
    /// `None` if the device is full.
    fn allocate(&self, bytes: usize) -> Result<Option<Address>>;
    /// `bytes` is what was asked for.
    unsafe fn free(&self, address: Address, bytes: usize);
    unsafe fn fill(&self, address: Address, bytes: usize, value: u8) -> Result<()>;
    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()>;
    unsafe fn upload(&self, to: Address, from: *const c_void, bytes: usize) -> Result<()>;
    /// Offsets are multiples of 16.
    unsafe fn upload_from(&self, to: Address, bytes: usize, produce: Producer) -> Result<()>;
    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()>;
    unsafe fn launch(
        &self,
        kernel: usize,
        blocks: u32,
        shared: u32,
        args: *const c_void,
        bytes: usize,
    ) -> Result<()>;
    fn synchronise(&self) -> Result<()>;
}
