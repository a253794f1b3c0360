//! Large copies, through pinned memory.
//!
//! One core cannot fill the bus. So several threads each take the next piece of a copy, and pass it through a
//! **lane**: two buffers that fit a core's cache, of which one is filled while the other is copied.

use std::{
    ffi::c_void,
    ptr::null_mut,
    slice,
    sync::{LazyLock, OnceLock},
};

use cudarc::driver::sys;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{CudaStream, check};
use crate::{
    Result,
    abi::Address,
    backend::{Producer, Stream},
};

/// A smaller piece does not repay waking a thread.
const MIN_PIECE_BYTES: usize = 128 << 10;
const MAX_PIECE_BYTES: usize = 1 << 20;
/// More would only wait for the bus.
const MAX_THREADS: usize = 16;

/// Threads of their own, so that a copy waits for no other work.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().ok()?.get().min(MAX_THREADS) - 1;
    let pool = ThreadPoolBuilder::new().num_threads(threads.max(1));
    pool.thread_name(|index| format!("basalt-copy-{index}")).build().ok()
});

/// Page-locked host memory, which copies six times as fast as the ordinary kind.
pub(super) struct Pinned {
    pointer: *mut c_void,
    bytes: usize,
}

impl Pinned {
    pub fn new(bytes: usize) -> Result<Self> {
        let mut pointer = null_mut();
        // No flags: write-combined memory is slow to read.
        call!(cuMemHostAlloc(&mut pointer, bytes, 0))?;
        Ok(Self { pointer, bytes })
    }

    pub fn prefix(&mut self, bytes: usize) -> &mut [u8] {
        // SAFETY: the driver allocated `self.bytes`, and callers wait for any copy that uses them.
        unsafe { &mut slice::from_raw_parts_mut(self.pointer.cast(), self.bytes)[..bytes] }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _ = call!(cuMemFreeHost(self.pointer));
    }
}

/// A pinned buffer, and the event that follows its last copy.
struct Slot {
    memory: Pinned,
    copied: sys::CUevent,
}

impl Slot {
    fn new() -> Result<Self> {
        let (memory, mut copied) = (Pinned::new(MAX_PIECE_BYTES)?, null_mut());
        call!(cuEventCreate(&mut copied, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
        Ok(Self { memory, copied })
    }

    /// The first `bytes`, once no copy is using them.
    fn settled(&mut self, bytes: usize) -> Result<&mut [u8]> {
        call!(cuEventSynchronize(self.copied))?;
        Ok(self.memory.prefix(bytes))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let _ = call!(cuEventDestroy_v2(self.copied));
    }
}

pub(super) struct Lane([Slot; 2]);

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Lane {}

impl Lane {
    fn new() -> Result<Self> {
        Ok(Self([Slot::new()?, Slot::new()?]))
    }

    fn next_slot(&mut self) -> &mut Slot {
        self.0.swap(0, 1);
        &mut self.0[0]
    }
}

fn helpers() -> Option<&'static ThreadPool> {
    // A rayon worker that waits runs other jobs meanwhile, which may want a lock that it holds.
    HELPERS.as_ref().filter(|_| rayon::current_thread_index().is_none())
}

fn piece_bytes(bytes: usize) -> usize {
    (bytes / (2 * MAX_THREADS)).next_multiple_of(4096).clamp(MIN_PIECE_BYTES, MAX_PIECE_BYTES)
}

impl CudaStream {
    pub(super) fn staged_upload(&self, to: Address, bytes: usize, produce: Producer) -> Result<()> {
        let piece = piece_bytes(bytes);
        let sent = self.in_lanes((0..bytes).step_by(piece), |slot, offset| {
            let filled = slot.settled(piece.min(bytes - offset))?;
            produce(offset, filled);
            call!(cuMemcpyHtoDAsync_v2(
                to + offset as u64,
                filled.as_ptr().cast(),
                filled.len(),
                self.handle
            ))?;
            call!(cuEventRecord(slot.copied, self.handle))
        });
        sent.and(self.synchronise())
    }

    pub(super) fn staged_download(&self, to: &mut [u8], from: Address) -> Result<()> {
        // Otherwise every thread would spin for as long as the kernels run.
        self.synchronise()?;
        let piece = piece_bytes(to.len());
        self.in_lanes(to.chunks_mut(piece).enumerate(), |slot, (index, out)| {
            let (received, from) = (slot.settled(out.len())?.as_mut_ptr(), from + (index * piece) as u64);
            call!(cuMemcpyDtoHAsync_v2(received.cast(), from, out.len(), self.handle))?;
            call!(cuEventRecord(slot.copied, self.handle))?;
            out.copy_from_slice(slot.settled(out.len())?);
            Ok(())
        })
    }

    /// Shares `pieces` between this thread and the helpers.
    fn in_lanes<Piece>(
        &self,
        pieces: impl ExactSizeIterator<Item = Piece> + Send,
        copy: impl Fn(&mut Slot, Piece) -> Result<()> + Sync,
    ) -> Result<()> {
        let (count, pieces, failure) = (pieces.len(), Mutex::new(pieces), OnceLock::new());
        let next = || pieces.lock().next().filter(|_| failure.get().is_none());
        let run_lane = || {
            let Some(first) = next() else { return Ok(()) };
            self.context.enter()?;
            let idle = self.context.idle_lanes.lock().pop();
            let mut lane = idle.map_or_else(Lane::new, Ok)?;
            let mut own = std::iter::once(first).chain(std::iter::from_fn(next));
            own.try_for_each(|piece| copy(lane.next_slot(), piece))?;
            self.context.idle_lanes.lock().push(lane);
            Ok(())
        };
        let work = || _ = run_lane().map_err(|error| failure.set(error));
        match (count > 1).then(helpers).flatten() {
            Some(pool) => pool.in_place_scope(|scope| {
                (0..pool.current_num_threads().min(count - 1)).for_each(|_| scope.spawn(|_| work()));
                work();
            }),
            None => work(),
        }
        failure.into_inner().map_or(Ok(()), Err)
    }
}
