//! Running a query: placing its operators, leasing a GPU, and trying again elsewhere if that fails.

mod cut;
mod executor;
mod explain;
mod host;
mod joins;
mod key_routes;
mod parts;
mod placement;
mod rates;
mod recursion;
mod rules_join;
mod subplans;
mod trace;
mod workers;

use basalt_device::{Need, Scheduler};
use basalt_operators::Gpu;

pub(crate) use self::{
    cut::repeats,
    explain::{size, time},
    placement::NodeKey,
    rates::Rates,
    subplans::scalar_value,
};
use self::{
    executor::Executor,
    placement::{Place, Places},
    trace::Trace,
};
use crate::{
    Canceller, Database, DeviceMode, Error, Placement, Progress, Result,
    activity::{Entry, State},
    error::Kind,
    plan::{Operator, Query},
    sqlstate,
    stream::Batches,
};

/// The working memory that a query reserves at first, for each row of its largest table.
const RESERVED_BYTES_PER_ROW: f64 = 0.25;
/// The eighths of a device that a query asks for each time that other queries have left it too little.
/// After these it asks to be alone.
const LARGER_NEEDS: [usize; 2] = [3, 7];

/// What a statement runs with.
pub(crate) struct Context<'a> {
    pub mode: DeviceMode,
    pub aggregate_locks: bool,
    pub canceller: &'a Canceller,
    pub database: &'a Database,
    pub entry: Option<&'a Entry>,
    /// Whether the result's rows are made as they are asked for. No row leaves before the last attempt.
    pub streams: bool,
    pub progress: Option<&'a Progress>,
}

/// A query that has run.
pub(crate) struct Finished {
    /// With the columns of the root's output.
    pub batches: Batches,
    pub placement: Placement,
    /// What EXPLAIN ANALYZE prints, if that was asked for.
    pub report: Vec<String>,
}

/// What a query has learnt from its failed attempts.
#[derive(Default)]
struct Setbacks {
    /// The operators that have no GPU form after all.
    operators: Places,
    devices: Vec<usize>,
    /// How often it has queued again for more memory.
    waits: usize,
    /// Why it left its last device.
    moved: Option<String>,
}

impl<'a> Context<'a> {
    /// The scheduler if the query is to use a GPU, and the reason either way.
    fn choose(&self, query: &Query) -> Result<(Option<&'a Scheduler>, String)> {
        let set = || format!("the device is set to {}", self.mode);
        let small = || placement::too_small(query).filter(|_| !self.database.has_real_gpu());
        match self.mode {
            DeviceMode::Cpu => return Ok((None, set())),
            _ if query.is_for_cpu => return Ok((None, "it uses the catalog or the session".into())),
            DeviceMode::Auto | DeviceMode::Both if crate::files::exceed_memory(query) => {
                return Ok((None, "its files are streamed, as they would not fit in memory".into()));
            }
            DeviceMode::Auto | DeviceMode::Both if placement::matches_given_text(query) => {
                return Ok((
                    None,
                    "its documents are on the host, so only their matching may use a GPU".into(),
                ));
            }
            DeviceMode::Auto if let Some(reason) = small() => return Ok((None, reason)),
            DeviceMode::Auto if placement::only_reads(&query.root) => {
                return Ok((None, "it only reads a table".into()));
            }
            _ => {}
        }
        let usable = |scheduler: &'a Scheduler| Ok(scheduler.usable().map(|_| scheduler)?);
        match self.database.scheduler().and_then(usable) {
            Err(error) if self.mode == DeviceMode::Gpu => Err(error),
            Err(reason) => Ok((None, reason.to_string().split(';').next().unwrap_or_default().into())),
            Ok(scheduler) if self.mode == DeviceMode::Auto => {
                let on_cpu = self.database.activity().count(State::OnCpu);
                let (columns, rates) = (placement::stored_columns(query)?, self.database.rates());
                let (on_gpu, reason) = placement::compare_costs(query, &columns, rates, scheduler, on_cpu);
                Ok((on_gpu.then_some(scheduler), reason))
            }
            Ok(scheduler) => Ok((Some(scheduler), set())),
        }
    }

    /// The lines of EXPLAIN.
    pub fn explain(&self, query: &Query) -> Result<Vec<String>> {
        let places = match self.choose(query)? {
            (Some(_), reason) => placement::prefer_gpu(query, &reason, &Places::new()),
            (None, reason) => placement::all_on_cpu(query, &reason),
        };
        Ok(explain::describe(query, &places, None))
    }

    pub fn run(&self, query: &Query, analyze: bool) -> Result<Finished> {
        let on_cpu =
            |reason: &str| self.attempt(query, placement::all_on_cpu(query, reason), None, false, analyze);
        let (scheduler, reason) = self.choose(query)?;
        let Some(scheduler) = scheduler else { return on_cpu(&reason) };
        let mut setbacks = Setbacks::default();
        loop {
            let places =
                placement::prefer_gpu(query, setbacks.moved.as_ref().unwrap_or(&reason), &setbacks.operators);
            if self.mode == DeviceMode::Gpu {
                refuse_cpu(query, &places)?;
            }
            if !places.values().any(|place| place.on_gpu) {
                return self.attempt(query, places, None, false, analyze);
            }
            let (mut device, mut is_crowded) = (None, true);
            let may_wait = setbacks.waits < LARGER_NEEDS.len();
            let result = self.lease(query, scheduler, &setbacks, &mut device).and_then(|gpu| {
                let result = self.attempt(query, places, Some(&gpu), may_wait, analyze);
                is_crowded = gpu.lease().is_crowded();
                result
            });
            let Err(error) = result else { return result };
            setbacks.devices.extend(device.filter(|_| error.kind() == Kind::Device));
            let has_another = || {
                scheduler
                    .usable()
                    .is_ok_and(|usable| usable.iter().any(|device| !setbacks.devices.contains(device)))
            };
            match error.kind() {
                Kind::BeyondGpu(Some(node)) if !setbacks.operators.contains_key(&node) => {
                    _ = setbacks.operators.insert(node, Place::cpu(error.to_string()))
                }
                Kind::GpuFull(_) if is_crowded && setbacks.waits <= LARGER_NEEDS.len() => setbacks.waits += 1,
                Kind::Device if device.is_some() && has_another() => {
                    setbacks.moved = Some(format!("moved to another GPU: {error}"))
                }
                Kind::BeyondGpu(_) | Kind::GpuFull(_) | Kind::Device if self.mode != DeviceMode::Gpu => {
                    return on_cpu(&error.to_string());
                }
                Kind::GpuFull(node) => return Err(does_not_fit(query, node, &error)),
                _ => return Err(error),
            }
        }
    }

    fn attempt(
        &self,
        query: &Query,
        places: Places,
        gpu: Option<&Gpu>,
        may_wait: bool,
        analyze: bool,
    ) -> Result<Finished> {
        self.set_state(gpu.map_or(State::OnCpu, |gpu| State::OnGpu(gpu.lease().ordinal())));
        self.progress.inspect(|progress| progress.reset(Some(query)));
        let trace = analyze.then(|| Trace::new(gpu)).transpose()?;
        let mut executor = Executor::new(self, query, places, gpu, trace.as_ref());
        executor.may_wait = may_wait;
        let batches = match self.streams {
            true => executor.stream(&query.root)?,
            false => Box::new(executor.rows(&query.root)?.into_iter().map(Ok)),
        };
        gpu.map(Gpu::check).transpose()?;
        let places = executor.places();
        let on_gpu = places.values().filter(|place| place.on_gpu).count();
        let placement = Placement {
            gpu_operators: on_gpu + usize::from(executor.gpu_helped.get()),
            cpu_operators: places.len() - on_gpu + usize::from(executor.cpu_helped.get()),
            emulated: on_gpu > 0 && gpu.is_some_and(|gpu| gpu.lease().info().emulated),
            profile: trace.as_ref().map(Trace::profile).unwrap_or_default(),
            ..Placement::default()
        };
        let report =
            trace.as_ref().map(|trace| explain::describe(query, &places, Some(trace))).unwrap_or_default();
        Ok(Finished { batches, placement, report })
    }

    fn set_state(&self, state: State) {
        self.entry.inspect(|entry| entry.set(state));
    }

    /// Waits for a GPU, and notes in `device` which it is.
    fn lease(
        &self,
        query: &Query,
        scheduler: &Scheduler,
        setbacks: &Setbacks,
        device: &mut Option<usize>,
    ) -> Result<Gpu> {
        let columns: Vec<u64> = placement::stored_columns(query)?.iter().map(|column| column.id()).collect();
        let scans = query.nodes().into_iter().filter(|node| matches!(node.operator, Operator::Scan { .. }));
        let eighth = scheduler.memory_limit() / 8;
        let bytes = match setbacks.waits.checked_sub(1) {
            None => eighth
                .min((scans.map(|scan| scan.rows).fold(0.0, f64::max) * RESERVED_BYTES_PER_ROW) as usize),
            Some(earlier) => eighth * LARGER_NEEDS.get(earlier).unwrap_or(&0),
        };
        self.set_state(State::Queued);
        let need = Need {
            bytes,
            columns: &columns,
            excluded: &setbacks.devices,
            alone: setbacks.waits > LARGER_NEEDS.len(),
        };
        let lease = scheduler
            .wait_for_lease(need, || self.canceller.check().is_ok())?
            .ok_or_else(Error::cancelled)?;
        *device = Some(lease.ordinal());
        let mut gpu = Gpu::new(lease)?;
        gpu.force_locks = self.aggregate_locks;
        Ok(gpu)
    }
}

fn does_not_fit(query: &Query, culprit: Option<NodeKey>, error: &Error) -> Error {
    let node = query.nodes().into_iter().find(|&node| Some(NodeKey::of(node)) == culprit);
    let what = node.map_or("the query".into(), |node| format!("the operator {}", node.operator.name()));
    Error::coded(
        sqlstate::OUT_OF_MEMORY,
        format!(
            "{what} does not fit the GPU, even in parts ({error}); raise --gpu-memory, or set the device to auto"
        ),
    )
}

fn refuse_cpu(query: &Query, places: &Places) -> Result<()> {
    match query
        .nodes()
        .into_iter()
        .map(|node| (node, &places[&NodeKey::of(node)]))
        .find(|(_, place)| !place.on_gpu)
    {
        Some((node, place)) => Err(Error::coded(
            sqlstate::UNSUPPORTED,
            format!(
                "the device is set to gpu, but the operator {} cannot run there: {}",
                node.operator.name(),
                place.reason
            ),
        )),
        None => Ok(()),
    }
}
