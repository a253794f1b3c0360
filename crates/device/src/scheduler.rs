//! The machine's GPUs, and which of them a query gets, and when.
//!
//! Queries are admitted in the order in which they came, once their memory can be reserved. Small ones go past
//! those that wait. The oldest is admitted with less than it asked for as soon as only small ones are running,
//! so none starves. One that others have left too little memory several times may ask to run alone. No query waits
//! while it holds anything, so none deadlocks.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use crate::{
    DeviceError, DeviceInfo, Faults, Lease, Result,
    backend::{Backend, Stream},
    cuda::Card,
    memory::Budget,
};

/// A query is small if it needs at most one in this many of a device's bytes.
const SMALL_SHARE: usize = 64;
/// How often a query that waits asks whether it is still wanted.
const PATIENCE: Duration = Duration::from_millis(10);

pub(crate) struct Device {
    pub ordinal: usize,
    pub backend: Box<dyn Backend>,
    pub budget: Budget,
    pub idle_streams: Mutex<Vec<Arc<dyn Stream>>>,
    load: Mutex<Load>,
    /// Set once the device has failed for good.
    failure: OnceLock<DeviceError>,
}

#[derive(Default)]
struct Load {
    leases: usize,
    large_leases: usize,
    /// Whether a lease has been promised the device to itself.
    is_taken: bool,
    served: u64,
    busy: Duration,
    busy_since: Option<Instant>,
}

impl Device {
    fn leases(&self) -> usize {
        self.load.lock().leases
    }

    pub fn holds(&self, key: u64) -> bool {
        self.budget.cache.lock().get(key).is_some()
    }

    /// After a failure, finds out whether it lasts: a fatal CUDA error is repeated by every later call.
    pub fn examine(&self, stream: Option<&dyn Stream>) {
        let again = stream.map_or_else(|| self.backend.stream().map(drop), Stream::synchronise);
        if let Err(error) = again {
            _ = self.failure.set(error);
            self.budget.set_limit(0);
        }
    }
}

/// The tickets of the queries that wait, each with whether it wants to be alone, and the next ticket.
#[derive(Default)]
struct Queue {
    waiting: Mutex<(BTreeMap<u64, bool>, u64)>,
    changed: Condvar,
}

/// A lease's part in its device's load.
pub(crate) struct Seat {
    device: Arc<Device>,
    queue: Arc<Queue>,
    is_large: bool,
    is_alone: bool,
    /// The device's count of leases served, for as long as this is the only one.
    served: u64,
}

impl Seat {
    pub fn has_had_company(&self) -> bool {
        self.device.load.lock().served != self.served
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut load = self.device.load.lock();
        load.leases -= 1;
        load.large_leases -= usize::from(self.is_large);
        load.is_taken &= !self.is_alone;
        if load.leases == 0 {
            let since = load.busy_since.take();
            load.busy += since.map_or(Duration::ZERO, |since| since.elapsed());
        }
        drop(load);
        if self.device.failure.get().is_some() {
            self.device.budget.set_limit(0);
        }
        self.queue.changed.notify_all();
    }
}

/// What a device is doing.
#[derive(Clone, Debug)]
pub struct DeviceStatus {
    pub info: DeviceInfo,
    pub limit: usize,
    /// By leases and cached columns together.
    pub reserved: usize,
    /// Each cached column's key, bytes and recent uses.
    pub cached: Vec<(u64, usize, u32)>,
    pub leases: usize,
    /// All leases so far.
    pub served: u64,
    /// The time for which it has had a lease.
    pub busy: Duration,
    pub failure: Option<String>,
}

/// What a query wants of a device.
#[derive(Clone, Copy, Default)]
pub struct Need<'a> {
    /// Working memory.
    pub bytes: usize,
    /// The keys of the cached columns that it reads.
    pub columns: &'a [u64],
    /// The devices that will not do.
    pub excluded: &'a [usize],
    /// Whether no other query that waits its turn is to share the device.
    pub alone: bool,
}

/// Emulated GPUs in place of the real ones.
#[derive(Clone, Copy, Debug)]
pub struct Emulation {
    pub gpus: usize,
    /// Other than 0, this interleaves threads at random, which exposes races.
    pub seed: u64,
}

/// At least one started GPU.
pub struct Scheduler {
    devices: Vec<Arc<Device>>,
    queue: Arc<Queue>,
    faults: Arc<Faults>,
}

impl Scheduler {
    /// Starts every usable GPU, compiling the kernels unless they are packed or cached.
    pub fn start() -> Result<Self> {
        let start = |card: Card| Ok(Box::new(card.start()?) as Box<dyn Backend>);
        Self::new(Card::all()?.into_iter().map(start).collect::<Result<_>>()?)
    }

    #[cfg(feature = "emulator")]
    pub fn emulate(Emulation { gpus, seed }: Emulation) -> Result<Self> {
        let faults = Arc::default();
        let start =
            |ordinal| Box::new(crate::emulated::EmulatedGpu::new(ordinal, seed, &faults)) as Box<dyn Backend>;
        let scheduler = Self::new((0..gpus).map(start).collect())?;
        Ok(Self { faults, ..scheduler })
    }

    #[cfg(not(feature = "emulator"))]
    pub fn emulate(_: Emulation) -> Result<Self> {
        Err(DeviceError::NoGpu("emulated GPUs need a build with `--features emulator`".into()))
    }

    fn new(backends: Vec<Box<dyn Backend>>) -> Result<Self> {
        if backends.is_empty() {
            return Err(DeviceError::NoGpu("there is no GPU".into()));
        }
        let device = |(ordinal, backend): (usize, Box<dyn Backend>)| {
            Arc::new(Device {
                ordinal,
                budget: Budget::new(backend.info().memory),
                backend,
                idle_streams: Mutex::default(),
                load: Mutex::default(),
                failure: OnceLock::new(),
            })
        };
        Ok(Self {
            devices: backends.into_iter().enumerate().map(device).collect(),
            queue: Arc::default(),
            faults: Arc::default(),
        })
    }

    /// Only emulated GPUs heed these.
    pub fn faults(&self) -> &Faults {
        &self.faults
    }

    pub fn devices(&self) -> impl Iterator<Item = &DeviceInfo> {
        self.devices.iter().map(|device| device.backend.info())
    }

    fn working(&self) -> impl Iterator<Item = &Arc<Device>> {
        self.devices.iter().filter(|device| device.failure.get().is_none())
    }

    /// The devices that have not failed for good, or the last failure if none is left.
    pub fn usable(&self) -> Result<Vec<usize>> {
        let ordinals: Vec<usize> = self.working().map(|device| device.ordinal).collect();
        let failure = self.devices.iter().rev().find_map(|device| device.failure.get());
        failure.filter(|_| ordinals.is_empty()).map_or(Ok(ordinals), |failure| Err(failure.clone()))
    }

    pub fn status(&self) -> Vec<DeviceStatus> {
        let status = |device: &Arc<Device>| {
            let cached = device.budget.cache.lock().list().collect();
            let load = device.load.lock();
            DeviceStatus {
                info: device.backend.info().clone(),
                limit: device.budget.limit(),
                reserved: device.budget.reserved(),
                cached,
                leases: load.leases,
                served: load.served,
                busy: load.busy + load.busy_since.map_or(Duration::ZERO, |since| since.elapsed()),
                failure: device.failure.get().map(ToString::to_string),
            }
        };
        self.devices.iter().map(status).collect()
    }

    /// How many of the stored column's `bytes` even the best placed device lacks.
    pub fn lacking(&self, id: u64, bytes: usize) -> usize {
        let lacks = |device: &Arc<Device>| {
            if device.holds(id) { 0 } else { bytes.saturating_sub(device.budget.cache.lock().bytes_of(id)) }
        };
        self.working().map(lacks).min().unwrap_or(bytes)
    }

    /// The queries that a new one would share the least busy device with, or wait behind.
    pub fn crowd(&self) -> usize {
        self.working().map(|device| device.leases()).min().unwrap_or(0) + self.queue.waiting.lock().0.len()
    }

    /// The memory of the largest device.
    pub fn memory_limit(&self) -> usize {
        self.working().map(|device| device.budget.limit()).max().unwrap_or(0)
    }

    /// Limits each device to `bytes`, or with `None` to what it had free at the start.
    pub fn limit_memory(&self, bytes: Option<usize>) {
        for device in self.working() {
            device.budget.set_limit(device.backend.info().memory.min(bytes.unwrap_or(usize::MAX)));
        }
    }

    /// The bytes that leases and cached columns hold, on all devices.
    pub fn reserved(&self) -> usize {
        self.devices.iter().map(|device| device.budget.reserved()).sum()
    }

    /// The devices that would do, best first: the least busy, then the one that has most of the columns.
    fn ranked(&self, need: Need) -> Vec<&Arc<Device>> {
        let mut devices: Vec<_> =
            self.working().filter(|device| !need.excluded.contains(&device.ordinal)).collect();
        devices.sort_by_cached_key(|device| {
            let held = need.columns.iter().filter(|&&key| device.holds(key)).count();
            let load = device.load.lock();
            (load.leases, Reverse(held), load.served)
        });
        devices
    }

    fn open(&self, device: &Arc<Device>, need: Need, bytes: usize) -> Result<Lease> {
        Lease::open(device, bytes, need.columns, || {
            let is_large = need.bytes > device.budget.limit() / SMALL_SHARE;
            let mut load = device.load.lock();
            load.leases += 1;
            load.large_leases += usize::from(is_large);
            load.served += 1;
            load.busy_since.get_or_insert_with(Instant::now);
            load.is_taken |= need.alone;
            let served = if load.leases == 1 { load.served } else { 0 };
            Seat { device: device.clone(), queue: self.queue.clone(), is_large, is_alone: need.alone, served }
        })
    }

    /// A lease on the best device that has room now. This does not wait.
    pub fn try_lease(&self, need: Need) -> Result<Lease> {
        self.usable()?;
        let none = Err(DeviceError::NoGpu("no other GPU is left".into()));
        self.ranked(need)
            .into_iter()
            .fold(none, |lease, device| lease.or_else(|_| self.open(device, need, need.bytes)))
    }

    /// Reserves `bytes` for a query that reads the cached `columns`, without waiting.
    pub fn lease(&self, bytes: usize, columns: &[u64]) -> Result<Lease> {
        self.try_lease(Need { bytes, columns, ..Need::default() })
    }

    /// `None` if the query has to wait.
    fn admit(&self, need: Need, is_oldest: bool) -> Result<Option<Lease>> {
        let mut devices = self.ranked(need);
        if devices.is_empty() {
            return self.try_lease(need).map(Some);
        }
        devices.retain(|device| {
            let load = device.load.lock();
            !load.is_taken && (!need.alone || load.leases == 0)
        });
        for device in &devices {
            match self.open(device, need, need.bytes) {
                Err(DeviceError::OutOfMemory { .. }) => {}
                lease => return lease.map(Some),
            }
        }
        let quiet = devices.into_iter().find(|device| is_oldest && device.load.lock().large_leases == 0);
        let with_less = |device: &Arc<Device>| {
            self.open(device, need, need.bytes.min(device.budget.available()))
                .or_else(|_| self.open(device, need, 0))
        };
        quiet.map(with_less).transpose()
    }

    /// Waits for the query's turn. `None` if `is_wanted` came to be false first.
    pub fn wait_for_lease(&self, need: Need, is_wanted: impl Fn() -> bool) -> Result<Option<Lease>> {
        let mut waiting = self.queue.waiting.lock();
        let ticket = waiting.1;
        waiting.1 += 1;
        waiting.0.insert(ticket, need.alone);
        let lease = loop {
            let (&oldest, &wants_to_be_alone) = waiting.0.first_key_value().expect("this query waits");
            if (oldest == ticket || need.bytes <= self.memory_limit() / SMALL_SHARE && !wants_to_be_alone)
                && let Some(lease) = self.admit(need, oldest == ticket).transpose()
            {
                break lease.map(Some);
            }
            if !is_wanted() {
                break Ok(None);
            }
            self.queue.changed.wait_for(&mut waiting, PATIENCE);
        };
        waiting.0.remove(&ticket);
        self.queue.changed.notify_all();
        lease
    }
}
