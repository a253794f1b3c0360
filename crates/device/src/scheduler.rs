//! The machine's GPUs, and which of them a query gets.

use std::{
    cmp::Reverse,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use crate::{
    DeviceError, DeviceInfo, Lease, Result,
    backend::{Backend, Stream},
    cuda::Card,
    memory::Budget,
};

pub(crate) struct Device {
    pub backend: Box<dyn Backend>,
    pub budget: Budget,
    pub idle_streams: Mutex<Vec<Arc<dyn Stream>>>,
    pub leases: AtomicUsize,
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
}

impl Scheduler {
    /// Starts every usable GPU, compiling the kernels unless they are cached.
    pub fn start() -> Result<Self> {
        let start = |card: Card| Ok(Box::new(card.start()?) as Box<dyn Backend>);
        Self::new(Card::all()?.into_iter().map(start).collect::<Result<_>>()?)
    }

    #[cfg(feature = "emulator")]
    pub fn emulate(Emulation { gpus, seed }: Emulation) -> Result<Self> {
        let start = |ordinal| Box::new(crate::emulated::EmulatedGpu::new(ordinal, seed)) as Box<dyn Backend>;
        Self::new((0..gpus).map(start).collect())
    }

    #[cfg(not(feature = "emulator"))]
    pub fn emulate(_: Emulation) -> Result<Self> {
        Err(DeviceError::NoGpu("emulated GPUs need a build with `--features emulator`".into()))
    }

    fn new(backends: Vec<Box<dyn Backend>>) -> Result<Self> {
        if backends.is_empty() {
            return Err(DeviceError::NoGpu("there is no GPU".into()));
        }
        let device = |backend: Box<dyn Backend>| {
            let budget = Budget::new(backend.info().memory);
            Arc::new(Device { backend, budget, idle_streams: Mutex::default(), leases: 0.into() })
        };
        Ok(Self { devices: backends.into_iter().map(device).collect() })
    }

    pub fn devices(&self) -> impl Iterator<Item = &DeviceInfo> {
        self.devices.iter().map(|device| device.backend.info())
    }

    /// Limits each device to `bytes`, or with `None` to what it had free at the start.
    pub fn limit_memory(&self, bytes: Option<usize>) {
        for device in &self.devices {
            device.budget.set_limit(device.backend.info().memory.min(bytes.unwrap_or(usize::MAX)));
        }
    }

    /// The bytes that leases and cached columns hold, on all devices.
    pub fn reserved(&self) -> usize {
        self.devices.iter().map(|device| device.budget.reserved()).sum()
    }

    /// Reserves `bytes` of working memory for a query that reads the cached `columns`, on the least busy
    /// of the devices that hold most of them and have room.
    pub fn lease(&self, bytes: usize, columns: &[u64]) -> Result<Lease> {
        let mut devices: Vec<_> = self.devices.iter().collect();
        devices.sort_by_cached_key(|device| {
            (
                Reverse(columns.iter().filter(|&&key| device.budget.holds(key)).count()),
                device.leases.load(Relaxed),
            )
        });
        let open = |device: &Arc<Device>| Lease::open(device.clone(), bytes, columns);
        devices[1..].iter().fold(open(devices[0]), |lease, device| lease.or_else(|_| open(device)))
    }
}
