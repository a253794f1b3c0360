//! The devices that tests run on, and one run of a test.

use std::{env, sync::LazyLock, thread};

use basalt_column::Column;
use basalt_device::{Emulation, Scheduler};
use basalt_operators::{Condition, DeviceColumn, Gpu, RowIds};
use fastrand::Rng;

use crate::data::{Data, Value};

/// Around a warp, a block, a tile and a chunk, and then several chunks.
pub const SIZES: [usize; 17] =
    [0, 1, 2, 31, 32, 33, 255, 256, 257, 1023, 1024, 1025, 2049, 4095, 4096, 4097, 9001];
/// For tests that try many things at each size.
pub const FEW_SIZES: [usize; 5] = [0, 1, 33, 1025, 4500];
/// Interleaving is slow, so larger cases run only in order.
const MAX_INTERLEAVED_ROWS: usize = 13_000;

/// The real GPU, or an emulated one that runs threads in order and one that interleaves them.
pub fn start_devices() -> Vec<Scheduler> {
    match env::var("BASALT_TEST_GPU").as_deref() {
        Ok("real") => vec![Scheduler::start().unwrap()],
        Ok(other) => panic!("BASALT_TEST_GPU is {other:?}, but can only be \"real\""),
        Err(_) if cfg!(feature = "emulator") => {
            [0, 0x5eed].map(|seed| Scheduler::emulate(Emulation { gpus: 1, seed }).unwrap()).into()
        }
        Err(_) => {
            eprintln!("skipped: kernel tests need `--features emulator` or BASALT_TEST_GPU=real");
            Vec::new()
        }
    }
}

/// Runs `test` at each size on each of the shared devices.
pub fn each_size(sizes: &[usize], test: impl Fn(&mut Case)) {
    static DEVICES: LazyLock<Vec<Scheduler>> = LazyLock::new(start_devices);
    for (device, scheduler) in DEVICES.iter().enumerate() {
        for (index, &rows) in sizes.iter().enumerate() {
            if device == 0 || rows <= MAX_INTERLEAVED_ROWS {
                Case::run(scheduler, rows, (device * 1000 + index) as u64, &test);
            }
        }
    }
}

pub struct Case<'a> {
    pub gpu: Gpu,
    pub rng: Rng,
    pub rows: usize,
    scheduler: &'a Scheduler,
    seed: u64,
}

impl<'a> Case<'a> {
    pub fn run(scheduler: &'a Scheduler, rows: usize, seed: u64, test: impl Fn(&mut Case)) {
        let gpu = Gpu::new(scheduler.lease(0, &[]).unwrap()).unwrap();
        let mut case = Case { gpu, rng: Rng::with_seed(seed), rows, scheduler, seed };
        test(&mut case);
        // The emulator checks a buffer's guards when it is freed, and reports at the next wait.
        case.gpu.check().unwrap();
    }

    /// Another query on the same device, for work that leaves a fault behind.
    pub fn another_query(&self) -> Gpu {
        self.gpu.check().unwrap();
        Gpu::new(self.scheduler.lease(0, &[]).unwrap()).unwrap()
    }

    /// Not the default: it waits for each kernel, which would hide a buffer that is freed too soon.
    pub fn count_launches(&self) {
        self.gpu.lease().profile().unwrap();
    }

    /// How often a kernel has run, which tells the path that an operator took.
    pub fn launches(&self, kernel: &std::ffi::CStr) -> u32 {
        let kernels = self.gpu.lease().usage().kernels;
        assert!(!kernels.is_empty() || self.rows == 0, "launches are counted");
        kernels.get(kernel).map_or(0, |(launches, _)| *launches)
    }

    pub fn stored(&self, data: &Data) -> DeviceColumn {
        self.gpu.upload(&Column::from_arrays(&data.data_type, &[data.array()])).unwrap()
    }

    /// The column, either stored as it is or seen through row ids.
    pub fn column(&mut self, data: &Data) -> DeviceColumn {
        if self.rng.bool() {
            return self.stored(data);
        }
        let (mut rows, mut wanted) = (Vec::new(), Vec::new());
        for row in 0..data.len() {
            if self.rng.u8(..4) == 0 {
                rows.push(self.rng.usize(..data.len()));
                wanted.push(false);
            }
            rows.push(row);
            wanted.push(true);
        }
        let mut column = self.stored(&data.take(rows));
        self.gpu.take([&mut column], &self.rows_where(&wanted)).unwrap();
        column
    }

    pub fn rows_where(&self, wanted: &[bool]) -> RowIds {
        let flags = self.stored(&Data::booleans(wanted.iter().map(|&wanted| wanted.then_some(true))));
        let rows = self.gpu.select(wanted.len(), &Condition::not_null(&flags)).unwrap();
        rows.unwrap_or_else(|| self.gpu.row_range(0, wanted.len()).unwrap())
    }

    pub fn values(&self, column: &DeviceColumn) -> Vec<Value> {
        Data::from_array(&self.gpu.download(std::slice::from_ref(column)).unwrap()[0]).values
    }

    pub fn ids(&self, ids: &RowIds) -> Vec<usize> {
        self.gpu.download_ids(ids).unwrap().into_iter().map(|id| id as usize).collect()
    }
}

impl Drop for Case<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("in the case of {} rows with seed {}", self.rows, self.seed);
        }
    }
}

/// As `assert_eq`, but shows only the first difference.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(actual: &[T], expected: &[T], what: impl std::fmt::Debug) {
    if let Some(at) = (0..actual.len().max(expected.len())).find(|&at| actual.get(at) != expected.get(at)) {
        panic!("{what:?}: item {at} is {:?}, but should be {:?}", actual.get(at), expected.get(at));
    }
}
