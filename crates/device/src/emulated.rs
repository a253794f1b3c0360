//! A device whose memory is the host's and whose kernels run in the emulator, at once.

use std::{
    ffi::c_void,
    ptr, slice,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use basalt_emulator::{Allocation, Grid};
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::{
    DeviceError, DeviceInfo, Fault, Faults, Result,
    abi::{Address, KERNELS},
    backend::{Backend, Producer, Stream},
};

pub(crate) struct EmulatedGpu {
    info: DeviceInfo,
    seed: u64,
    health: Health,
}

#[derive(Clone)]
struct Health {
    faults: Arc<Faults>,
    is_dead: Arc<AtomicBool>,
}

impl Health {
    /// Fails if the device is dead, or if `fault` is due.
    fn check(&self, call: &str, fault: Option<Fault>) -> Result<()> {
        if fault == Some(Fault::Launch) && self.faults.strikes(Fault::Fatal) {
            self.is_dead.store(true, Relaxed);
        }
        if self.is_dead.load(Relaxed) || fault.is_some_and(|fault| self.faults.strikes(fault)) {
            return Err(DeviceError::Failed { call: call.into(), cause: "a fault was injected".into() });
        }
        Ok(())
    }
}

impl EmulatedGpu {
    pub fn new(ordinal: usize, seed: u64, faults: &Arc<Faults>) -> Self {
        // The shared memory is that of the oldest card supported, so what runs here fits them all.
        let name = format!("emulated GPU {ordinal}");
        Self {
            info: DeviceInfo { name, emulated: true, processors: 2, shared_bytes: 64 << 10, memory: 8 << 30 },
            seed,
            health: Health { faults: faults.clone(), is_dead: Arc::default() },
        }
    }
}

impl Backend for EmulatedGpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn stream(&self) -> Result<Arc<dyn Stream>> {
        self.health.check("a new stream", None)?;
        let state = State { seed: self.seed, ..State::default() };
        Ok(Arc::new(EmulatedStream {
            shared_limit: self.info.shared_bytes,
            state: Mutex::new(state),
            health: self.health.clone(),
        }))
    }
}

#[derive(Default)]
struct State {
    allocations: HashMap<Address, Allocation>,
    overrun: bool,
    seed: u64,
}

struct EmulatedStream {
    shared_limit: u32,
    state: Mutex<State>,
    health: Health,
}

fn pointer(address: Address) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}

// SAFETY, for each block below: addresses are host pointers, to ranges that the caller vouches for.
impl Stream for EmulatedStream {
    fn allocate(&self, bytes: usize) -> Result<Option<Address>> {
        self.health.check("an allocation", Some(Fault::Allocation))?;
        Ok(Allocation::new(bytes).map(|allocation| {
            let address = allocation.address();
            self.state.lock().allocations.insert(address, allocation);
            address
        }))
    }

    unsafe fn free(&self, address: Address, _: usize) {
        let mut state = self.state.lock();
        state.overrun |= !state.allocations.remove(&address).is_some_and(Allocation::release);
    }

    unsafe fn fill(&self, address: Address, bytes: usize, value: u8) -> Result<()> {
        unsafe { pointer(address).write_bytes(value, bytes) };
        Ok(())
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        unsafe { self.upload(to, pointer(from).cast(), bytes) }
    }

    unsafe fn upload(&self, to: Address, from: *const c_void, bytes: usize) -> Result<()> {
        self.health.check("a copy", Some(Fault::Copy))?;
        unsafe { pointer(to).copy_from(from.cast(), bytes) };
        Ok(())
    }

    unsafe fn upload_from(&self, to: Address, bytes: usize, produce: Producer) -> Result<()> {
        self.health.check("a copy", Some(Fault::Copy))?;
        // In pieces, as on a real GPU, so that producers meet offsets.
        const PIECE_BYTES: usize = 48 << 10;
        let pieces = unsafe { slice::from_raw_parts_mut(pointer(to), bytes) }.chunks_mut(PIECE_BYTES);
        pieces.enumerate().for_each(|(index, piece)| produce(index * PIECE_BYTES, piece));
        Ok(())
    }

    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        self.health.check("a copy", Some(Fault::Copy))?;
        to.copy_from_slice(unsafe { slice::from_raw_parts(pointer(from), to.len()) });
        self.synchronise()
    }

    unsafe fn launch(
        &self,
        kernel: usize,
        blocks: u32,
        shared: u32,
        args: *const c_void,
        bytes: usize,
    ) -> Result<()> {
        self.health.check("a launch", Some(Fault::Launch))?;
        let kernel = &KERNELS[kernel];
        let failed = |cause| DeviceError::Failed { call: kernel.name.to_string_lossy().into_owned(), cause };
        if shared > self.shared_limit {
            return Err(failed(format!("{shared} bytes of shared memory are too many")));
        }
        let seed = {
            let mut state = self.state.lock();
            state.seed = state.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            state.seed
        };
        let grid = Grid { blocks, threads: kernel.threads, shared_bytes: shared };
        unsafe { basalt_emulator::launch(kernel.name, args, bytes, grid, seed) }.map_err(failed)
    }

    fn synchronise(&self) -> Result<()> {
        if std::mem::take(&mut self.state.lock().overrun) {
            return Err(DeviceError::Failed {
                call: "a kernel".into(),
                cause: "it wrote outside a buffer".into(),
            });
        }
        self.health.check("a wait", None)
    }
}
