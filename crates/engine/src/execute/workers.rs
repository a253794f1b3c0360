//! One operator on several devices at once. Each GPU, and the CPU, pulls ranges of the driving table's rows from
//! one queue, in sizes that follow its speed, and the partial results meet on the query's own GPU.

use std::{ops::Range, time::Instant};

use arrow::array::RecordBatch;
use basalt_device::{Lease, Need};
use basalt_operators::Gpu;
use parking_lot::Mutex;

use super::{
    cut::{By, Cut, WHOLE, table_rows},
    executor::{Executor, Output},
    parts::LEAST_PART,
    placement,
};
use crate::{
    DeviceMode, Error, Result,
    error::Kind,
    gpu::{KeyFilter, Relation},
    plan::{Node, Operator},
};

/// `both` shares a table of this many rows. Otherwise GPUs share one that is large enough to repay the threads,
/// the repeated small inputs and the results' way through the host.
const MIN_ROWS_FOR_BOTH: f64 = 65536.0;
const MIN_ROWS_FOR_GPUS: f64 = 1e8;
const MAX_GROUPS_PER_ROW_FOR_GPUS: f64 = 1e-4;
const FIRST_CPU_PART: u32 = WHOLE / 64;

struct Queue {
    left: Range<u32>,
    /// Parts that a device took and could not do.
    returned: Vec<Range<u32>>,
    /// Each worker's units a second: 0 until it has done a part, and `None` once it has stopped.
    speeds: Vec<Option<f64>>,
    done: Vec<Done>,
    error: Option<Error>,
}

/// A device that helps the query's own GPU.
enum Helper {
    Gpu(Box<Lease>),
    Cpu,
}

impl Helper {
    fn name(&self) -> String {
        match self {
            Self::Gpu(lease) => lease.info().name.clone(),
            Self::Cpu => "CPU".into(),
        }
    }
}

/// A part's rows, and the number of the worker that did it. The query's own GPU is worker 0.
type Done = (Range<u32>, usize, Vec<RecordBatch>);

impl Queue {
    /// A queue from which each worker's first part has been taken, so that every one gets to show its speed.
    fn with_first_parts(helpers: &[Helper]) -> (Self, Vec<Option<Range<u32>>>) {
        let speeds = vec![Some(0.0); helpers.len() + 1];
        let mut queue = Self { left: 0..WHOLE, returned: Vec::new(), speeds, done: Vec::new(), error: None };
        let gpus = 1 + helpers.iter().filter(|helper| matches!(helper, Helper::Gpu(_))).count();
        let gpu_part = (WHOLE / 4 / gpus as u32).max(LEAST_PART);
        let mut firsts = vec![queue.take(gpu_part, false)];
        firsts.extend(helpers.iter().map(|helper| match helper {
            Helper::Gpu(_) => queue.take(gpu_part, false),
            Helper::Cpu => queue.take(FIRST_CPU_PART, true),
        }));
        (queue, firsts)
    }

    /// GPUs take from the front, so that the same rows tend to stay in their caches, and the CPU from the back.
    fn take(&mut self, most: u32, from_back: bool) -> Option<Range<u32>> {
        let source =
            self.returned.iter_mut().chain([&mut self.left]).find(|range| range.start < range.end)?;
        let size = most.min(source.len() as u32);
        let part = if from_back { source.end - size..source.end } else { source.start..source.start + size };
        *source = if from_back { source.start..part.start } else { part.end..source.end };
        Some(part)
    }

    /// The next part of a worker that has just done one of `size` in `seconds`.
    fn next(
        &mut self,
        worker: usize,
        (size, seconds): (u32, f64),
        most: u32,
        is_cpu: bool,
    ) -> Option<Range<u32>> {
        let speed = f64::from(size) / seconds.max(1e-6);
        self.speeds[worker] = Some(speed);
        let (all, left) = (self.speeds.iter().flatten().sum::<f64>(), self.left.len() as f64);
        // The others would finish before this one had done another part.
        if self.error.is_some() || is_cpu && left < (all - speed) * seconds {
            return None;
        }
        self.take(
            ((left * speed / all / 2.0) as u32).clamp(LEAST_PART * 4, size.max(LEAST_PART * 2) * 2).min(most),
            is_cpu,
        )
    }
}

impl Executor<'_> {
    /// The node's rows, if it is worth running on several devices and can be.
    pub(super) fn shared(
        &self,
        node: &Node,
        operator: &Operator,
        filters: &[KeyFilter],
    ) -> Result<Option<Relation>> {
        // Other devices cannot use this one's keys.
        let cut = if filters.is_empty() { self.cut_to_share(node, operator)? } else { None };
        let Some(cut) = cut else { return Ok(None) };
        let (gpu, helpers) = (self.gpu()?, self.helpers()?);
        let names: Vec<String> =
            [gpu.lease().info().name.clone()].into_iter().chain(helpers.iter().map(Helper::name)).collect();
        let cpu = helpers.iter().position(|helper| matches!(helper, Helper::Cpu)).map(|index| index + 1);

        let mut done = self.run_together(node, (&cut, operator), helpers)?;
        let units =
            |worker| done.iter().filter(|part| part.1 == worker).map(|part| part.0.len()).sum::<usize>();
        if (0..names.len()).map(units).sum::<usize>() < WHOLE as usize {
            return Ok(None);
        }
        let share =
            |(worker, name)| format!("{name} {:.0}%", units(worker) as f64 * 100.0 / f64::from(WHOLE));
        let shares: Vec<String> = names.iter().enumerate().map(share).collect();
        self.remark(node, format!("shared by rows: {}", shares.join(", ")));
        self.cpu_helped.set(self.cpu_helped.get() || cpu.is_some_and(|cpu| units(cpu) > 0));

        done.sort_by_key(|part| part.0.start);
        let batches: Vec<RecordBatch> = done.into_iter().flat_map(|part| part.2).collect();
        let columns: Vec<_> = cut.output().into_iter().zip(0..).collect();
        self.merged(node, &cut, Relation::upload(gpu, &batches, &columns, &self.query.columns)?, &[])
            .map(Some)
    }

    fn cut_to_share<'n>(&self, node: &'n Node, operator: &Operator) -> Result<Option<Cut<'n>>> {
        let (scheduler, is_both) =
            (self.context.database.scheduler()?, self.context.mode == DeviceMode::Both);
        let wanted = self.is_leader && (is_both || scheduler.devices().nth(1).is_some());
        if !wanted || !self.restrictions.is_empty() || node.inputs.is_empty() {
            return Ok(None);
        }
        let mut all_on_gpu = true;
        node.visit(&mut |node| all_on_gpu &= self.is_on_gpu(node));
        if !all_on_gpu || table_rows(node) < MIN_ROWS_FOR_BOTH {
            return Ok(None);
        }
        let is_worthwhile = |cut: &Cut| {
            let By::Rows(scans) = &cut.by else { return false };
            let rows: f64 = scans.iter().map(|scan| table_rows(scan)).sum();
            let is_reduced = cut.stages.is_some() && node.rows <= rows * MAX_GROUPS_PER_ROW_FOR_GPUS;
            if is_both {
                rows >= MIN_ROWS_FOR_BOTH
            } else {
                rows >= MIN_ROWS_FOR_GPUS && is_reduced && scheduler.crowd() == 0
            }
        };
        Ok(Cut::all(node, operator, self.query, None)?.into_iter().find(is_worthwhile))
    }

    /// The other GPUs that can be had without waiting, and with `both` the CPU.
    fn helpers(&self) -> Result<Vec<Helper>> {
        let scheduler = self.context.database.scheduler()?;
        let (mut taken, mut helpers) = (vec![self.gpu()?.lease().ordinal()], Vec::new());
        while let Ok(lease) = scheduler.try_lease(Need { excluded: &taken, ..Need::default() }) {
            taken.push(lease.ordinal());
            helpers.push(Helper::Gpu(lease.into()));
        }
        helpers.extend((self.context.mode == DeviceMode::Both).then_some(Helper::Cpu));
        Ok(helpers)
    }

    /// The parts that were done, which are all of them unless devices have failed.
    fn run_together(&self, node: &Node, job: (&Cut, &Operator), helpers: Vec<Helper>) -> Result<Vec<Done>> {
        // Subplans run once, here, so that every device sees the same rows.
        let subplans = node.subplans().into_iter().map(|index| Ok((index, self.subplan_rows(index)?)));
        let subplans = subplans.collect::<Result<Vec<_>>>()?;
        let (queue, firsts) = Queue::with_first_parts(&helpers);
        let (queue, context, query, places) = (Mutex::new(queue), self.context, self.query, self.places());
        let work = |gpu: Option<&Gpu>, number: usize, first: Option<Range<u32>>| {
            let places = if gpu.is_some() { places.clone() } else { placement::all_on_cpu(query, "") };
            Executor::worker(context, query, places, gpu, &subplans).work(job, &queue, number, first);
        };
        let give_back = |number: usize| queue.lock().returned.extend(firsts[number].clone());
        let help = |helper: Helper, number: usize| match helper {
            Helper::Cpu => work(None, number, firsts[number].clone()),
            Helper::Gpu(lease) => match Gpu::new(*lease) {
                Ok(gpu) => work(Some(&gpu), number, firsts[number].clone()),
                Err(_) => give_back(number),
            },
        };
        let cpu = matches!(helpers.last(), Some(Helper::Cpu)).then_some(helpers.len());
        std::thread::scope(|scope| {
            for (helper, number) in helpers.into_iter().zip(1..) {
                let thread = std::thread::Builder::new().stack_size(crate::STACK_BYTES);
                _ = thread.spawn_scoped(scope, move || help(helper, number)).map_err(|_| give_back(number));
            }
            self.work(job, &queue, 0, firsts[0].clone());
        });
        // A device may have given a part back after the others had gone.
        let rest = queue.lock().take(WHOLE, false);
        match cpu {
            Some(number) => work(None, number, rest),
            None => self.work(job, &queue, 0, rest),
        }
        let Queue { done, error, .. } = queue.into_inner();
        error.map_or(Ok(done), Err)
    }

    /// Does parts until none is left, or until this device fails.
    fn work(
        &self,
        (cut, operator): (&Cut, &Operator),
        queue: &Mutex<Queue>,
        worker: usize,
        first: Option<Range<u32>>,
    ) {
        let (mut next, mut most) = (first, WHOLE);
        self.restrictions.with_sides(cut, || {
            while let Some(part) = next.take() {
                let start = Instant::now();
                let result = self.part(cut, operator, &[], &part).and_then(|output| match output {
                    Output::Device(relation) => Ok(vec![relation.download(self.gpu()?, &cut.output())?]),
                    Output::Host(plan) => self.collect(cut.source, plan),
                });
                let (mut queue, size) = (queue.lock(), part.len() as u32);
                match result {
                    Ok(batches) => {
                        queue.done.push((part, worker, batches));
                        next =
                            queue.next(worker, (size, start.elapsed().as_secs_f64()), most, !self.has_gpu());
                    }
                    Err(error) if matches!(error.kind(), Kind::GpuFull(_) | Kind::Device) => {
                        queue.returned.push(part);
                        most = size / 2;
                        next = (error.is_gpu_full() && most >= LEAST_PART)
                            .then(|| queue.take(most, false))
                            .flatten();
                    }
                    Err(error) => _ = queue.error.get_or_insert(error),
                }
            }
        });
        queue.lock().speeds[worker] = None;
    }
}
