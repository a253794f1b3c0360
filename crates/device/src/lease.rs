//! A query's hold on a GPU: a stream, reserved memory and pinned columns, all returned on drop.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    ffi::CStr,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use bytemuck::Pod;
use hashbrown::HashMap;

use crate::{
    Buffer, DeviceError, DeviceInfo, Result,
    abi::{Address, KERNELS, Kernel},
    backend::{Producer, Stream},
    memory::Account,
    scheduler::{Device, Seat},
};

/// Counters are zeroed this many at a time, which saves a launch for each.
const COUNTERS: usize = 256;
/// The quickest of these many is taken for the cost of a launch.
const IDLE_LAUNCHES: usize = 8;

/// Two zeroed 64-bit words for a kernel to report in. Most use only the first.
pub struct Counter {
    slab: Buffer,
    index: usize,
}

impl Counter {
    pub fn address(&self) -> Address {
        self.slab.range(self.index * 16, 16)
    }

    pub fn second_address(&self) -> Address {
        self.address() + 8
    }
}

/// What a lease has done so far.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub uploaded: u64,
    pub downloaded: u64,
    pub peak_memory: usize,
    /// Each kernel's launches and time, if the lease is profiled.
    pub kernels: BTreeMap<&'static CStr, (u32, Duration)>,
}

pub struct Lease {
    pub(crate) device: Arc<Device>,
    stream: Arc<dyn Stream>,
    account: Arc<Account>,
    /// Each cached column in use, and a token that the copies handed out share.
    pinned: RefCell<HashMap<u64, (Buffer, Arc<()>)>>,
    next_counter: RefCell<Option<Counter>>,
    usage: RefCell<Usage>,
    /// If it is profiled: what it costs to launch nothing and wait for it.
    idle_launch: Cell<Option<Duration>>,
    /// Declared last, so that waiting queries wake when the memory has been returned.
    seat: Seat,
}

impl Lease {
    pub(crate) fn open(
        device: &Arc<Device>,
        bytes: usize,
        columns: &[u64],
        seat: impl FnOnce() -> Seat,
    ) -> Result<Self> {
        // Making room must not evict what the query is about to read, unless there is no other way.
        let held: Vec<_> = columns.iter().filter_map(|&key| device.budget.cache.lock().get(key)).collect();
        let first_try = device.budget.open_account(bytes);
        drop(held);
        let account = first_try.or_else(|_| device.budget.open_account(bytes))?;
        let idle = device.idle_streams.lock().pop();
        let stream =
            idle.map_or_else(|| device.backend.stream(), Ok).inspect_err(|_| device.examine(None))?;
        device.budget.cache.lock().count_lease();
        Ok(Self {
            device: device.clone(),
            stream,
            account,
            pinned: RefCell::default(),
            next_counter: RefCell::default(),
            usage: RefCell::default(),
            idle_launch: Cell::new(None),
            seat: seat(),
        })
    }

    /// The device's position among the scheduler's.
    pub fn ordinal(&self) -> usize {
        self.device.ordinal
    }

    /// The most memory that the device gives to all leases and columns together.
    pub fn memory_limit(&self) -> usize {
        self.device.budget.limit()
    }

    /// The memory that this lease could get now.
    pub fn available(&self) -> usize {
        self.device.budget.available() + self.account.spare()
    }

    /// Whether other leases have had a share of the device during this one.
    pub fn is_crowded(&self) -> bool {
        self.seat.has_had_company()
    }

    pub fn info(&self) -> &DeviceInfo {
        self.device.backend.info()
    }

    /// From now on, waits for each kernel, fill and copy, and records its time without that of the waiting.
    pub fn profile(&self) -> Result<()> {
        let (byte, mut least) = (self.allocate(1)?, Duration::MAX);
        for _ in 0..IDLE_LAUNCHES {
            let start = Instant::now();
            self.fill(&byte, 0, 1, 0)?;
            self.synchronise()?;
            least = least.min(start.elapsed());
        }
        self.idle_launch.set(Some(least));
        Ok(())
    }

    /// Does `queue`, which gives the stream one piece of work.
    fn profiled(&self, name: &'static CStr, queue: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(idle) = self.idle_launch.get() else { return queue() };
        self.synchronise()?;
        let start = Instant::now();
        queue()?;
        self.synchronise()?;
        let mut usage = self.usage.borrow_mut();
        let (launches, time) = usage.kernels.entry(name).or_default();
        *launches += 1;
        *time += start.elapsed().saturating_sub(idle);
        Ok(())
    }

    pub fn usage(&self) -> Usage {
        Usage { peak_memory: self.account.peak(), ..self.usage.borrow().clone() }
    }

    /// Memory with arbitrary contents. Past what the lease reserved, this asks for more without waiting.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer> {
        let allocate = || self.device.budget.allocate(&self.account, &self.stream, bytes);
        match allocate() {
            Err(DeviceError::OutOfMemory { .. }) => self.unpin_unused().and_then(|()| allocate()),
            result => result,
        }
    }

    pub fn filled(&self, bytes: usize, value: u8) -> Result<Buffer> {
        let buffer = self.allocate(bytes)?;
        self.fill(&buffer, 0, bytes, value)?;
        Ok(buffer)
    }

    pub fn fill(&self, buffer: &Buffer, offset: usize, bytes: usize, value: u8) -> Result<()> {
        // SAFETY: `range` checks the bounds.
        if bytes == 0 {
            Ok(())
        } else {
            self.profiled(c"fill", || unsafe { self.stream.fill(buffer.range(offset, bytes), bytes, value) })
        }
    }

    /// Copies the first `bytes` of `from` to `offset` in `to`.
    pub fn copy(&self, to: &Buffer, offset: usize, from: &Buffer, bytes: usize) -> Result<()> {
        // SAFETY: `range` checks the bounds.
        if bytes == 0 {
            Ok(())
        } else {
            self.profiled(c"copy", || unsafe {
                self.stream.copy(to.range(offset, bytes), from.range(0, bytes), bytes)
            })
        }
    }

    /// Copies `values` to the device without waiting.
    pub fn upload<T: Copy>(&self, values: &[T]) -> Result<Buffer> {
        let bytes = size_of_val(values);
        let buffer = self.allocate(bytes)?;
        if bytes > 0 {
            // SAFETY: both sides hold `bytes`.
            unsafe { self.stream.upload(buffer.address(), values.as_ptr().cast(), bytes) }?;
        }
        self.usage.borrow_mut().uploaded += bytes as u64;
        Ok(buffer)
    }

    /// Uploads what `produce(offset, piece)` writes, through pinned memory. Offsets are multiples of 16.
    pub fn upload_from(&self, bytes: usize, produce: Producer) -> Result<Buffer> {
        let buffer = self.allocate(bytes)?;
        self.upload_into(&buffer, 0..bytes, produce)?;
        Ok(buffer)
    }

    /// As [`Self::upload_from`], into some `bytes` of a buffer. Offsets count from their start.
    pub fn upload_into(&self, buffer: &Buffer, bytes: Range<usize>, produce: Producer) -> Result<()> {
        // SAFETY: `range` checks the bounds.
        unsafe { self.stream.upload_from(buffer.range(bytes.start, bytes.len()), bytes.len(), produce) }?;
        self.usage.borrow_mut().uploaded += bytes.len() as u64;
        Ok(())
    }

    /// The column `key` from the device's cache, uploaded as by [`Self::upload_from`] if it is not there.
    /// It stays pinned until [`Self::unpin_unused`] or the end of the lease.
    pub fn cached(&self, key: u64, bytes: usize, produce: Producer) -> Result<Buffer> {
        self.cached_by(key, bytes, |buffer| self.upload_into(buffer, 0..bytes, produce))
    }

    /// As [`Self::cached`], for a column that `fill` writes.
    pub fn cached_by<E: From<DeviceError>>(
        &self,
        key: u64,
        bytes: usize,
        fill: impl FnOnce(&Buffer) -> Result<(), E>,
    ) -> Result<Buffer, E> {
        if let Some(buffer) = self.pin(key) {
            return Ok(buffer);
        }
        let budget = &self.device.budget;
        let account = budget.open_account(bytes).or_else(|_| {
            self.unpin_unused()?;
            // The memory may be what this lease has reserved for its work.
            self.account.lower_floor(bytes);
            budget.open_account(bytes)
        })?;
        let buffer = budget.allocate(&account, &self.stream, bytes)?;
        fill(&buffer)?;
        // Other streams may read the column as soon as it is in the cache.
        self.synchronise()?;
        budget.cache.lock().insert(key, buffer.clone());
        Ok(self.hold(key, buffer))
    }

    /// The column `key` if it is in the device's cache, pinned as by [`Self::cached`].
    pub fn pin(&self, key: u64) -> Option<Buffer> {
        let held = self.pinned.borrow().get(&key).map(|(buffer, pin)| buffer.with_pin(pin));
        held.or_else(|| {
            let cached = self.device.budget.cache.lock().get(key);
            cached.map(|buffer| self.hold(key, buffer))
        })
    }

    /// Drops from the cache all that belongs to the column `old`, whose uses now count for the column `new`.
    pub fn supersede(&self, old: u64, new: u64) {
        self.device.budget.cache.lock().supersede(old, new);
    }

    /// Whether the column `key` is in the device's cache just now.
    pub fn holds(&self, key: u64) -> bool {
        self.device.holds(key)
    }

    fn hold(&self, key: u64, buffer: Buffer) -> Buffer {
        self.device.budget.cache.lock().count_use(key);
        let pin = Arc::default();
        let lent = buffer.with_pin(&pin);
        self.pinned.borrow_mut().insert(key, (buffer, pin));
        lent
    }

    /// Waits for the queued work, and lets the cache evict the columns of which no copy is left.
    pub fn unpin_unused(&self) -> Result<()> {
        self.synchronise()?;
        self.pinned.borrow_mut().retain(|_, (_, pin)| Arc::strong_count(pin) > 1);
        Ok(())
    }

    /// Waits for the queued work, and fills `values` from `offset` in the buffer.
    pub fn download<T: Pod>(&self, buffer: &Buffer, offset: usize, values: &mut [T]) -> Result<()> {
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(values);
        if bytes.is_empty() {
            return Ok(());
        }
        self.usage.borrow_mut().downloaded += bytes.len() as u64;
        let address = buffer.range(offset, bytes.len());
        // SAFETY: `range` checked the bounds.
        unsafe { self.stream.download(bytes, address) }
    }

    pub fn counter(&self) -> Result<Counter> {
        let counter = match self.next_counter.take() {
            Some(counter) if counter.index < COUNTERS => counter,
            _ => Counter { slab: self.filled(COUNTERS * 16, 0)?, index: 0 },
        };
        self.next_counter.replace(Some(Counter { slab: counter.slab.clone(), index: counter.index + 1 }));
        Ok(counter)
    }

    /// Waits for the queued work.
    pub fn read(&self, counter: &Counter) -> Result<u64> {
        Ok(self.read_both(counter)?[0])
    }

    /// Waits for the queued work.
    pub fn read_both(&self, counter: &Counter) -> Result<[u64; 2]> {
        let mut values = [0; 2];
        self.download(&counter.slab, counter.index * 16, &mut values)?;
        Ok(values)
    }

    pub fn synchronise(&self) -> Result<()> {
        self.stream.synchronise()
    }

    /// Queues a kernel with `shared` bytes of dynamic shared memory. No blocks is no work.
    ///
    /// # Safety
    /// Every address in `args` lies in a live buffer of this device, as large as the kernel's header says.
    pub unsafe fn launch<Args>(
        &self,
        kernel: Kernel<Args>,
        blocks: usize,
        shared: u32,
        args: &Args,
    ) -> Result<()> {
        if blocks == 0 {
            return Ok(());
        }
        // SAFETY: `Kernel<Args>` ties the argument's type to the kernel, and the caller vouches for the rest.
        self.profiled(KERNELS[kernel.index].name, || unsafe {
            self.stream.launch(
                kernel.index,
                blocks as u32,
                shared,
                (&raw const *args).cast(),
                size_of::<Args>(),
            )
        })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Kernels may still be reading the pinned columns. A stream that has failed is not reused.
        match self.stream.synchronise() {
            Ok(()) => self.device.idle_streams.lock().push(self.stream.clone()),
            Err(_) => self.device.examine(Some(&*self.stream)),
        }
    }
}
