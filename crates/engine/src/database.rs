//! A database, and the GPUs that serve it.

use std::{
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use arrow::datatypes::SchemaRef;
use basalt_device::{DeviceStatus, Emulation, Scheduler};
use basalt_import::Places;
use basalt_store::{Snapshot, Store, Table};
use parking_lot::Mutex;

use crate::{
    DeviceMode, Error, Options, Result, Session,
    activity::{Activity, State},
    cluster::Cluster,
    cpu::Memory,
    execute::Rates,
    files::FileCache,
    registered::Registered,
    text::RuleIndexes,
    write::sequences::Sequences,
};

/// The shares of a limit on host memory. The rest is for results, and for what operators do not account for.
const COLUMN_EIGHTHS: usize = 2;
const OPERATOR_EIGHTHS: usize = 3;

/// Tables, in a folder or in memory. Its clones share them, and any thread may use one.
#[derive(Clone)]
pub struct Database(Arc<Shared>);

struct Shared {
    store: Store,
    options: Mutex<Options>,
    /// Started when a query first wants a GPU, since that takes most of a second.
    scheduler: Arc<OnceLock<Result<Scheduler>>>,
    rates: OnceLock<Rates>,
    activity: Activity,
    cluster: Option<Arc<Cluster>>,
    memory: Memory,
    told_of_no_gpu: AtomicBool,
    rule_indexes: RuleIndexes,
    registered: Registered,
    sequences: Sequences,
    files: FileCache,
}

impl Database {
    pub fn in_memory(options: Options) -> Result<Self> {
        Self::new(Store::in_memory(), options)
    }

    /// Opens the database in a folder, or creates it there.
    pub fn open(path: &Path, options: Options) -> Result<Self> {
        Self::new(Store::open_or_create(path)?, options)
    }

    fn new(store: Store, mut options: Options) -> Result<Self> {
        if let (None, Some(count)) = (
            options.emulated_gpus,
            std::env::var("BASALT_EMULATED_GPUS").ok().filter(|count| !count.is_empty()),
        ) {
            let invalid = |_| Error::new(format!("BASALT_EMULATED_GPUS must be a number, not '{count}'"));
            options.emulated_gpus = Some(count.parse::<u8>().map_err(invalid)?.into());
        }
        options.places = store.path().into_iter().fold(options.places, Places::except);
        let limit = options.memory.map(|bytes| bytes as usize);
        limit.inspect(|bytes| store.set_memory_budget(bytes / 8 * COLUMN_EIGHTHS));
        Ok(Self(Arc::new(Shared {
            memory: Memory::new(limit.map(|bytes| bytes / 8 * OPERATOR_EIGHTHS))?,
            files: FileCache::new(limit.map(|bytes| bytes / 8 * COLUMN_EIGHTHS)),
            cluster: options.workers.take().map(Cluster::new).transpose()?,
            sequences: Sequences::new(store.path()),
            store,
            options: Mutex::new(options),
            scheduler: Arc::default(),
            rates: OnceLock::new(),
            activity: Activity::default(),
            told_of_no_gpu: false.into(),
            rule_indexes: RuleIndexes::default(),
            registered: Registered::default(),
        })))
    }

    pub fn session(&self) -> Session {
        Session::new(self.clone(), self.device())
    }

    pub(crate) fn rule_indexes(&self) -> &RuleIndexes {
        &self.0.rule_indexes
    }

    pub(crate) fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.0.cluster.as_ref()
    }

    pub(crate) fn registered(&self) -> &Registered {
        &self.0.registered
    }

    pub(crate) fn sequences(&self) -> &Sequences {
        &self.0.sequences
    }

    pub(crate) fn files(&self) -> &FileCache {
        &self.0.files
    }

    pub(crate) fn device(&self) -> DeviceMode {
        self.0.options.lock().device
    }

    /// `None` if SQL may use no file at all.
    pub(crate) fn places(&self) -> Option<Places> {
        let options = self.0.options.lock();
        (!options.forbids_files).then(|| options.places.clone())
    }

    pub(crate) fn statement_timeout(&self) -> Option<Duration> {
        self.0.options.lock().statement_timeout
    }

    /// The names and columns of the tables and views.
    pub fn tables(&self) -> Result<Vec<(String, SchemaRef)>> {
        Ok(self.tables_in(&*self.0.store.try_snapshot()?))
    }

    pub(crate) fn tables_in(&self, snapshot: &Snapshot) -> Vec<(String, SchemaRef)> {
        let described = |table: &Arc<Table>| (table.name().to_owned(), table.schema().clone());
        let views = snapshot.views().map(|view| (view.name().full, view.schema()));
        let mut stored: Vec<_> = snapshot.tables().map(described).chain(views).collect();
        stored.sort_by(|a, b| a.0.cmp(&b.0));
        stored.into_iter().chain(self.0.registered.all().iter().map(described)).collect()
    }

    /// Starts the GPUs and names them. The error says why there are none, and how to mend that.
    pub fn gpus(&self) -> Result<Vec<String>> {
        self.0.told_of_no_gpu.store(true, Relaxed);
        let names = self.scheduler()?.devices().map(|device| device.name.clone()).collect();
        self.rates();
        Ok(names)
    }

    /// For Basalt's own command line; no part of the stable interface.
    #[doc(hidden)]
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// What the GPUs are doing, if they have been started. No part of the stable interface.
    #[doc(hidden)]
    pub fn device_status(&self) -> Vec<DeviceStatus> {
        self.started().map(Scheduler::status).unwrap_or_default()
    }

    /// How many statements are running, and how many of those wait for a GPU. No part of the stable interface.
    #[doc(hidden)]
    pub fn statement_counts(&self) -> (usize, usize) {
        (self.0.activity.list().len(), self.0.activity.count(State::Queued))
    }

    fn started(&self) -> Option<&Scheduler> {
        self.0.scheduler.get()?.as_ref().ok()
    }

    /// Whether a GPU has been started whose speed means something.
    pub(crate) fn has_real_gpu(&self) -> bool {
        self.started().is_some_and(|scheduler| scheduler.devices().all(|device| !device.emulated))
    }

    pub(crate) fn rates(&self) -> &Rates {
        self.0.rates.get_or_init(|| {
            self.scheduler().map_or(Rates::NOMINAL, |scheduler| Rates::of_machine(self, scheduler))
        })
    }

    pub(crate) fn memory(&self) -> &Memory {
        &self.0.memory
    }

    pub(crate) fn activity(&self) -> &Activity {
        &self.0.activity
    }

    /// An empty database in memory, on the same GPUs.
    pub(crate) fn scratch(&self) -> Self {
        Self(Arc::new(Shared {
            store: Store::in_memory(),
            options: Mutex::new(self.0.options.lock().clone()),
            scheduler: self.0.scheduler.clone(),
            rates: Rates::NOMINAL.into(),
            cluster: None,
            activity: Activity::default(),
            told_of_no_gpu: true.into(),
            rule_indexes: RuleIndexes::default(),
            registered: Registered::default(),
            sequences: Sequences::default(),
            memory: self.0.memory.clone(),
            files: FileCache::new(None),
        }))
    }

    /// For tests of faults; no part of the stable interface.
    #[doc(hidden)]
    pub fn scheduler(&self) -> Result<&Scheduler> {
        let start = || {
            let Options { emulated_gpus, gpu_memory, .. } = *self.0.options.lock();
            let scheduler = match emulated_gpus {
                Some(gpus @ 1..) => Scheduler::emulate(Emulation { gpus, seed: 0 })?,
                _ => basalt_column::isolated(Scheduler::start)?,
            };
            scheduler.limit_memory(gpu_memory.map(|bytes| bytes as usize));
            Ok(scheduler)
        };
        self.0.scheduler.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    /// Why workers are left out, or there is no GPU: each the first time that this is asked after it was wanted.
    #[doc(hidden)]
    pub fn notice(&self) -> Option<String> {
        if let Some(losses) = self.cluster().and_then(|cluster| cluster.notice()) {
            return Some(losses);
        }
        let error = self.0.scheduler.get()?.as_ref().err()?;
        (!self.0.told_of_no_gpu.swap(true, Relaxed)).then(|| format!("running on the CPU: {error}"))
    }

    pub(crate) fn gpu_memory(&self) -> Option<u64> {
        self.0.options.lock().gpu_memory
    }

    pub(crate) fn limit_gpu_memory(&self, bytes: Option<u64>) {
        self.0.options.lock().gpu_memory = bytes;
        if let Some(Ok(scheduler)) = self.0.scheduler.get() {
            scheduler.limit_memory(bytes.map(|bytes| bytes as usize));
        }
    }
}
