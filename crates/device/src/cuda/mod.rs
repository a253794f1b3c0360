//! A real GPU, through the driver API. The driver is loaded at run time, so one binary runs anywhere.

use std::{
    cell::Cell,
    ffi::{CStr, c_void},
    ptr::{self, null_mut},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use cudarc::driver::{
    DriverError,
    sys::{self, CUdevice_attribute as Attribute, CUresult},
};
use hashbrown::HashMap;
use parking_lot::Mutex;

use self::{
    spares::Spares,
    staging::{Lane, Pinned},
};
use crate::{
    DeviceError, DeviceInfo, Result,
    abi::{Address, COUNTER_SEND, CounterArgs, KERNELS},
    backend::{Backend, Producer, READ_PADDING, Stream},
    provision,
};

/// Calls the driver. The caller's arguments must be valid for that call.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        check(stringify!($function), unsafe { sys::$function($($argument),*) })
    };
}

mod spares;
mod staging;

fn check(call: &str, status: CUresult) -> Result<()> {
    if status == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let error = DriverError(status);
    let text = error.error_string().map(CStr::to_string_lossy).unwrap_or_default();
    Err(DeviceError::Failed { call: call.into(), cause: format!("{text} ({status:?})") })
}

/// The CUDA version that the driver supports, as (major, minor).
pub(crate) fn driver_version() -> Result<(i32, i32)> {
    // SAFETY: this only tries to open the library. Any other call panics if it is missing.
    if !unsafe { sys::is_culib_present() } {
        return Err(DeviceError::NoDriver);
    }
    let mut version = 0;
    call!(cuDriverGetVersion(&mut version))?;
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if major < 12 {
        return Err(DeviceError::NoGpu(format!(
            "the NVIDIA driver supports CUDA {major}.{minor}; update it to one for CUDA 12 or later"
        )));
    }
    Ok((major, minor))
}

/// A GPU that has been found but not started.
pub(crate) struct Card {
    handle: sys::CUdevice,
    pub name: String,
    /// The compute capability, such as 90.
    pub architecture: u32,
}

impl Card {
    /// The cards that Basalt can use: at least one.
    pub fn all() -> Result<Vec<Card>> {
        driver_version()?;
        call!(cuInit(0)).map_err(|error| {
            DeviceError::NoGpu(format!(
                "the NVIDIA driver offers no GPU; check `nvidia-smi` and CUDA_VISIBLE_DEVICES ({error})"
            ))
        })?;
        let mut count = 0;
        call!(cuDeviceGetCount(&mut count))?;
        let mut cards = (0..count).map(Card::new).collect::<Result<Vec<_>>>()?;
        cards.retain(|card| card.architecture >= 75);
        if cards.is_empty() {
            return Err(DeviceError::NoGpu("no GPU has compute capability 7.5 or later".into()));
        }
        Ok(cards)
    }

    fn new(ordinal: i32) -> Result<Card> {
        let (mut handle, mut name) = (0, [0u8; 256]);
        call!(cuDeviceGet(&mut handle, ordinal))?;
        call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, handle))?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        let mut card = Card { handle, name, architecture: 0 };
        card.architecture = card.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
            + card.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok(card)
    }

    fn attribute(&self, attribute: Attribute) -> Result<u32> {
        let mut value = 0;
        call!(cuDeviceGetAttribute(&mut value, attribute, self.handle))?;
        Ok(value as u32)
    }

    pub fn start(self) -> Result<CudaGpu> {
        let cubins = provision::kernels_for(self.architecture, driver_version()?.0)?.cubins.modules;
        let mut handle = null_mut();
        call!(cuDevicePrimaryCtxRetain(&mut handle, self.handle))?;
        let mut context = Context { handle, functions: Vec::new(), idle_lanes: Mutex::default() };
        context.enter()?;

        // Left at its default, the pool returns memory at each wait, and allocating costs milliseconds.
        let (mut pool, mut keep) = (null_mut(), u64::MAX);
        call!(cuDeviceGetDefaultMemPool(&mut pool, self.handle))?;
        let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
        call!(cuMemPoolSetAttribute(pool, threshold, (&raw mut keep).cast()))?;

        let shared_bytes =
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        context.functions = load_functions(&cubins, shared_bytes)?;
        // The pool still has whatever a database that this process has closed was using.
        call!(cuCtxSynchronize())?;
        call!(cuMemPoolTrimTo(pool, 0))?;
        let (mut free, mut total) = (0, 0);
        call!(cuMemGetInfo_v2(&mut free, &mut total))?;
        let info = DeviceInfo {
            processors: self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            name: self.name,
            emulated: false,
            shared_bytes,
            // The rest is for the driver's stacks and the pool's fragmentation.
            memory: free / 16 * 15,
        };
        Ok(CudaGpu { info, context: Arc::new(context) })
    }
}

fn load_functions(cubins: &[(&str, Vec<u8>)], shared_bytes: u32) -> Result<Vec<sys::CUfunction>> {
    use sys::CUfunction_attribute::*;
    let mut modules = HashMap::new();
    for (name, cubin) in cubins {
        let mut module = null_mut();
        call!(cuModuleLoadData(&mut module, cubin.as_ptr().cast()))?;
        modules.insert(*name, module);
    }
    let load = |kernel: &crate::abi::Entry| {
        let (mut function, mut fixed) = (null_mut(), 0);
        call!(cuModuleGetFunction(&mut function, modules[kernel.module], kernel.name.as_ptr()))?;
        call!(cuFuncGetAttribute(&mut fixed, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function))?;
        call!(cuFuncSetAttribute(
            function,
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            shared_bytes as i32 - fixed
        ))?;
        Ok(function)
    };
    KERNELS.iter().map(load).collect()
}

/// The card's primary context, which lives as long as the process.
struct Context {
    handle: sys::CUcontext,
    functions: Vec<sys::CUfunction>,
    /// Pinning is slow, so they are kept.
    idle_lanes: Mutex<Vec<Lane>>,
}

// SAFETY: the driver's handles may be used from any thread on which their context is current.
unsafe impl Send for Context {}
unsafe impl Sync for Context {}

impl Context {
    fn enter(&self) -> Result<()> {
        thread_local!(static CURRENT: Cell<sys::CUcontext> = const { Cell::new(null_mut()) });
        if CURRENT.get() != self.handle {
            call!(cuCtxSetCurrent(self.handle))?;
            CURRENT.set(self.handle);
        }
        Ok(())
    }
}

/// Up to this size, the driver copies pageable memory inline with its commands.
const SMALL_COPY_BYTES: usize = 64 << 10;
/// The host watches for a counter for this long. It then waits through the driver, which also reports faults.
const WATCH: Duration = Duration::from_millis(1);
static OFF: std::sync::LazyLock<String> =
    std::sync::LazyLock::new(|| std::env::var("TRIAL_OFF").unwrap_or_default());

pub(crate) struct CudaGpu {
    info: DeviceInfo,
    context: Arc<Context>,
}

impl Backend for CudaGpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn stream(&self) -> Result<Arc<dyn Stream>> {
        self.context.enter()?;
        let inbox = Mutex::new(Pinned::new(SMALL_COPY_BYTES)?);
        let mut handle = null_mut();
        call!(cuStreamCreate(&mut handle, sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        Ok(Arc::new(CudaStream { context: self.context.clone(), handle, inbox, spares: Mutex::default() }))
    }
}

struct CudaStream {
    context: Arc<Context>,
    handle: sys::CUstream,
    /// Receives counts and other small results.
    inbox: Mutex<Pinned>,
    spares: Mutex<Spares>,
}

// SAFETY: as for `Context`; every method enters the context first.
unsafe impl Send for CudaStream {}
unsafe impl Sync for CudaStream {}

impl Drop for CudaStream {
    fn drop(&mut self) {
        std::mem::take(self.spares.get_mut()).into_buffers().for_each(|address| self.release(address));
        let _ = self.context.enter().and_then(|()| call!(cuStreamDestroy_v2(self.handle)));
    }
}

impl CudaStream {
    fn release(&self, address: Address) {
        // This fails only once the context has, which the next wait reports.
        let _ = self.context.enter().and_then(|()| call!(cuMemFreeAsync(address, self.handle)));
    }

    /// A kernel writes the two words straight to the host, which is quicker than a copy and a wait.
    ///
    /// # Safety
    /// `from` is aligned, and has them.
    unsafe fn counter(&self, from: Address) -> Result<[u64; 2]> {
        // Words that really have this value are found after the wait.
        const ABSENT: u64 = u64::MAX;
        let mut inbox = self.inbox.lock();
        let to = inbox.prefix(16).as_mut_ptr().cast::<[AtomicU64; 2]>();
        // SAFETY: pinned memory is aligned, and these bytes are the lock holder's.
        let words = unsafe { &*to };
        words.iter().for_each(|word| word.store(ABSENT, Ordering::SeqCst));
        let args = CounterArgs { from, to: to.expose_provenance() as Address };
        // SAFETY: the caller's. The device sees pinned memory at the host's address.
        unsafe { self.launch(COUNTER_SEND.index, 1, 0, (&raw const args).cast(), size_of_val(&args)) }?;
        let (read, start) = (|| words.each_ref().map(|word| word.load(Ordering::Acquire)), Instant::now());
        while read().contains(&ABSENT) {
            if start.elapsed() > WATCH {
                self.synchronise()?;
                break;
            }
            std::hint::spin_loop();
        }
        Ok(read())
    }
}

impl Stream for CudaStream {
    fn allocate(&self, bytes: usize) -> Result<Option<Address>> {
        let bytes = match self.spares.lock().take(bytes + READ_PADDING) {
            Ok(address) => return Ok(Some(address)),
            Err(bytes) => bytes,
        };
        self.context.enter()?;
        let mut address = 0;
        // SAFETY: the stream is live.
        match unsafe { sys::cuMemAllocAsync(&mut address, bytes, self.handle) } {
            CUresult::CUDA_ERROR_OUT_OF_MEMORY => Ok(None),
            status => check("cuMemAllocAsync", status).map(|()| Some(address)),
        }
    }

    unsafe fn free(&self, address: Address, bytes: usize) {
        if OFF.contains('s') || !self.spares.lock().keep(address, bytes + READ_PADDING) {
            self.release(address);
        }
    }

    unsafe fn fill(&self, address: Address, bytes: usize, value: u8) -> Result<()> {
        self.context.enter()?;
        call!(cuMemsetD8Async(address, value, bytes, self.handle))
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        self.context.enter()?;
        call!(cuMemcpyDtoDAsync_v2(to, from, bytes, self.handle))
    }

    unsafe fn upload(&self, to: Address, from: *const c_void, bytes: usize) -> Result<()> {
        self.context.enter()?;
        // The driver has read pageable memory by the time that it returns.
        call!(cuMemcpyHtoDAsync_v2(to, from, bytes, self.handle))
    }

    unsafe fn upload_from(&self, to: Address, bytes: usize, produce: Producer) -> Result<()> {
        self.staged_upload(to, bytes, produce)
    }

    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        if to.len() > SMALL_COPY_BYTES {
            return self.staged_download(to, from);
        }
        if to.len() == 16 && from.is_multiple_of(8) && !OFF.contains('c') {
            // SAFETY: the caller's.
            to.copy_from_slice(bytemuck::bytes_of(&unsafe { self.counter(from) }?));
            return Ok(());
        }
        self.context.enter()?;
        let mut inbox = self.inbox.lock();
        let received = inbox.prefix(to.len());
        call!(cuMemcpyDtoHAsync_v2(received.as_mut_ptr().cast(), from, to.len(), self.handle))?;
        self.synchronise()?;
        to.copy_from_slice(received);
        Ok(())
    }

    unsafe fn launch(
        &self,
        kernel: usize,
        blocks: u32,
        shared: u32,
        args: *const c_void,
        _: usize,
    ) -> Result<()> {
        self.context.enter()?;
        let (function, threads) = (self.context.functions[kernel], KERNELS[kernel].threads);
        let mut parameters = [args.cast_mut()];
        let parameters = parameters.as_mut_ptr();
        call!(cuLaunchKernel(
            function,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            shared,
            self.handle,
            parameters,
            ptr::null_mut()
        ))
    }

    fn synchronise(&self) -> Result<()> {
        self.context.enter()?;
        call!(cuStreamSynchronize(self.handle))
    }
}
