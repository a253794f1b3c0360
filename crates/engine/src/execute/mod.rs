//! Running a query: placing its operators, leasing a GPU, and falling back to the CPU.

mod executor;
mod explain;
mod joins;
mod placement;
mod recursion;
mod rules_join;
mod trace;

use arrow::array::RecordBatch;
use basalt_device::Scheduler;
use basalt_operators::Gpu;

pub(crate) use self::placement::NodeKey;
use self::{
    executor::Executor,
    placement::{Place, Places},
    trace::Trace,
};
use crate::{
    Canceller, Database, DeviceMode, Error, Placement, Result,
    error::Kind,
    plan::{Operator, Query},
};

/// The working memory that a query reserves at first, for each row of its largest operator.
const RESERVED_BYTES_PER_ROW: f64 = 0.25;

/// What a statement runs with.
pub(crate) struct Context<'a> {
    pub mode: DeviceMode,
    pub aggregate_locks: bool,
    pub canceller: &'a Canceller,
    pub database: &'a Database,
}

/// A query that has run.
pub(crate) struct Finished {
    /// With the columns of the root's output.
    pub batches: Vec<RecordBatch>,
    pub placement: Placement,
    /// What EXPLAIN ANALYZE prints, if that was asked for.
    pub report: Vec<String>,
}

impl<'a> Context<'a> {
    /// The places of a query's operators, and the scheduler if any is on a GPU.
    fn place(&self, query: &Query, failed: &Places) -> Result<(Places, Option<&'a Scheduler>)> {
        let strict = self.mode == DeviceMode::Gpu;
        let scheduler = match placement::reason_to_stay_on_cpu(query, self.mode)
            .map_or_else(|| self.database.scheduler(), |reason| Err(Error::new(reason)))
        {
            Ok(scheduler) => scheduler,
            Err(error) if strict => return Err(error),
            Err(reason) => {
                return Ok((
                    placement::all_on_cpu(query, reason.to_string().split(';').next().unwrap_or_default()),
                    None,
                ));
            }
        };
        Ok((placement::prefer_gpu(query, self.mode, failed), Some(scheduler)))
    }

    /// The lines of EXPLAIN.
    pub fn explain(&self, query: &Query) -> Result<Vec<String>> {
        Ok(explain::describe(query, &self.place(query, &Places::new())?.0, None))
    }

    pub fn run(&self, query: &Query, analyze: bool) -> Result<Finished> {
        let mut failed = Places::new();
        loop {
            let (places, scheduler) = self.place(query, &failed)?;
            if self.mode == DeviceMode::Gpu {
                refuse_cpu(query, &places)?;
            }
            let error = match self.attempt(query, places, scheduler, analyze) {
                Err(error) if scheduler.is_some() => error,
                result => return result,
            };
            match error.kind() {
                Kind::BeyondGpu(Some(node)) if !failed.contains_key(&node) => {
                    _ = failed.insert(node, Place::cpu(error.to_string()))
                }
                Kind::BeyondGpu(_) | Kind::Device if self.mode != DeviceMode::Gpu => {
                    return self.attempt(
                        query,
                        placement::all_on_cpu(query, &error.to_string()),
                        None,
                        analyze,
                    );
                }
                _ => return Err(error),
            }
        }
    }

    fn attempt(
        &self,
        query: &Query,
        places: Places,
        scheduler: Option<&Scheduler>,
        analyze: bool,
    ) -> Result<Finished> {
        let gpu = scheduler
            .filter(|_| places.values().any(|place| place.on_gpu))
            .map(|scheduler| self.lease(query, scheduler))
            .transpose()?;
        let trace = analyze.then(|| Trace::new(gpu.as_ref()));
        let executor = Executor::new(self, query, places, gpu.as_ref(), trace.as_ref());
        let batches = executor.rows(&query.root)?;
        if let Some(gpu) = &gpu {
            gpu.check()?;
        }
        let places = executor.into_places();
        let on_gpu = places.values().filter(|place| place.on_gpu).count();
        let placement = Placement {
            gpu_operators: on_gpu,
            cpu_operators: places.len() - on_gpu,
            emulated: on_gpu > 0 && gpu.as_ref().is_some_and(|gpu| gpu.lease().info().emulated),
            ..Placement::default()
        };
        let report = trace.map(|trace| explain::describe(query, &places, Some(&trace))).unwrap_or_default();
        Ok(Finished { batches, placement, report })
    }

    fn lease(&self, query: &Query, scheduler: &Scheduler) -> Result<Gpu> {
        let (mut columns, mut largest) = (Vec::new(), 0.0f64);
        for node in query.nodes() {
            if let Operator::Scan { table, columns: read } = &node.operator {
                largest = largest.max(node.rows);
                for &(_, index) in read {
                    columns.push(table.column(index)?.id());
                }
            }
        }
        let mut gpu = Gpu::new(scheduler.lease((largest * RESERVED_BYTES_PER_ROW) as usize, &columns)?)?;
        gpu.force_locks = self.aggregate_locks;
        Ok(gpu)
    }
}

fn refuse_cpu(query: &Query, places: &Places) -> Result<()> {
    match query
        .nodes()
        .into_iter()
        .map(|node| (node, &places[&NodeKey::of(node)]))
        .find(|(_, place)| !place.on_gpu)
    {
        Some((node, place)) => Err(Error::new(format!(
            "the device is set to gpu, but the operator {} cannot run there: {}",
            node.operator.name(),
            place.reason
        ))),
        None => Ok(()),
    }
}
