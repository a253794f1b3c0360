//! How fast this machine's CPU and GPU are: measured once with a small star query, and kept in a file.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Instant,
};

use arrow::array::{ArrayRef, Int32Array, RecordBatch};
use basalt_column::{Column, MemorySource};
use basalt_device::Scheduler;
use basalt_operators::Gpu;
use basalt_store::Mode;

use crate::{
    Database, Result, bind,
    plan::{Node, Operator, Query},
    text::Matches,
};

/// The rows of the two fact tables that are timed.
const MEASURED_ROWS: [i32; 2] = [1 << 10, 1 << 23];
const KEYS: i32 = 1000;
/// Raised when what is measured changes, so that older files are not read.
const METHOD: u32 = 2;
/// Reading a value of a table, compared with passing a row through an operator.
const SCAN_WORK: f64 = 0.25;
/// The same for searching a text of a hundred bytes or so with `MATCHES`.
const SEARCH_WORK: f64 = 64.0;

/// A device's seconds for each operator, and for each unit of [`work`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Speed {
    step: f64,
    row: f64,
}

impl Speed {
    pub fn seconds(&self, query: &Query) -> f64 {
        query.nodes().into_iter().map(|node| self.step + self.row * work(node)).sum()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rates {
    pub cpu: Speed,
    pub gpu: Speed,
    /// The seconds to upload a byte.
    pub upload: f64,
}

fn work(node: &Node) -> f64 {
    let searches =
        node.operator.expressions().iter().any(|expr| expr.any(&|part| Matches::of(part).is_some()));
    match &node.operator {
        _ if searches => node.rows + node.inputs.iter().map(|input| input.rows * SEARCH_WORK).sum::<f64>(),
        Operator::Scan { columns, .. } => node.rows * columns.len() as f64 * SCAN_WORK,
        Operator::Filter(_) | Operator::Join { .. } => {
            node.rows + node.inputs.iter().map(|input| input.rows * SCAN_WORK).sum::<f64>()
        }
        _ => node.rows + node.inputs.iter().map(|input| input.rows).sum::<f64>(),
    }
}

impl Rates {
    /// For emulated GPUs, whose times mean nothing, and for a machine that could not be measured.
    pub const NOMINAL: Self =
        Self { cpu: Speed { step: 2e-4, row: 1e-8 }, gpu: Speed { step: 2e-4, row: 1e-11 }, upload: 4e-11 };

    /// Whether an operator is quicker on the GPU although its input has to be encoded and uploaded first.
    pub fn repays_upload(&self, rows: usize, columns: usize) -> bool {
        // Encoding a value on the host is about as much work as reading one is.
        let moved = columns as f64 * (self.cpu.row * SCAN_WORK + self.upload * 4.0);
        self.gpu.step * (2 + columns) as f64 + rows as f64 * (self.gpu.row + moved)
            < self.cpu.step + rows as f64 * self.cpu.row * 2.0
    }

    pub fn of_machine(database: &Database, scheduler: &Scheduler) -> Self {
        if scheduler.devices().any(|device| device.emulated) {
            return Self::NOMINAL;
        }
        let mut machine = DefaultHasher::new();
        scheduler.devices().for_each(|device| device.name.hash(&mut machine));
        (rayon::current_num_threads(), env!("CARGO_PKG_VERSION"), METHOD).hash(&mut machine);
        let file = basalt_device::cache_folder()
            .map(|folder| folder.join(format!("rates-{:016x}", machine.finish())));
        let known =
            file.as_ref().and_then(|file| fs::read_to_string(file).ok()).and_then(|text| Self::parse(&text));
        known.unwrap_or_else(|| {
            let Ok(rates @ Self { cpu, gpu, upload }) = Self::measure(&database.scratch()) else {
                return Self::NOMINAL;
            };
            // Without the file, the next process measures again.
            _ = file.map(|file| {
                _ = file.parent().map(fs::create_dir_all);
                fs::write(
                    file,
                    format!("{:e} {:e} {:e} {:e} {upload:e}\n", cpu.step, cpu.row, gpu.step, gpu.row),
                )
            });
            rates
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let number =
            |word: &str| word.parse::<f64>().ok().filter(|number| number.is_normal() && *number > 0.0);
        let numbers: Vec<f64> = text.strip_suffix('\n')?.split(' ').map(number).collect::<Option<_>>()?;
        let [cpu_step, cpu_row, gpu_step, gpu_row, upload] = numbers[..] else { return None };
        Some(Self {
            cpu: Speed { step: cpu_step, row: cpu_row },
            gpu: Speed { step: gpu_step, row: gpu_row },
            upload,
        })
    }

    fn measure(database: &Database) -> Result<Self> {
        let mut write = database.store().write()?;
        for (name, rows) in [("keys", KEYS), ("small", MEASURED_ROWS[0]), ("large", MEASURED_ROWS[1])] {
            let column = |value: fn(i32) -> i32| {
                Arc::new(Int32Array::from_iter_values((0..rows).map(value))) as ArrayRef
            };
            let batch =
                RecordBatch::try_from_iter([("k", column(|row| row % KEYS)), ("v", column(|row| row))])?;
            write.load(name, &MemorySource::new(batch.schema(), vec![batch]), Mode::Create, &|_| {})?;
        }
        write.commit()?;

        let mut session = database.session();
        let mut time = |device: &str, table: &str| -> Result<(Query, f64)> {
            session.execute(&format!("SET basalt.device = '{device}'"))?;
            let sql = format!(
                "SELECT keys.v % 10, sum(t.v) FROM {table} t JOIN keys USING (k) WHERE keys.v < 500 GROUP BY 1 ORDER BY 1"
            );
            let query = session.binder()?.query(bind::parse_query(&sql)?, &[])?;
            let seconds = least_seconds(|| session.query(&query).map(drop))?;
            Ok((query, seconds))
        };
        let mut speed = |device: &str| -> Result<Speed> {
            let ((small, fixed), (large, whole)) = (time(device, "small")?, time(device, "large")?);
            let row = (whole - fixed).max(whole / 10.0) / Speed { step: 0.0, row: 1.0 }.seconds(&large);
            Ok(Speed { step: fixed / small.nodes().len() as f64, row })
        };
        Ok(Self { cpu: speed("cpu")?, gpu: speed("gpu")?, upload: Self::measure_upload(database)? })
    }

    fn measure_upload(database: &Database) -> Result<f64> {
        let values: ArrayRef = Arc::new(Int32Array::from_iter_values(0..MEASURED_ROWS[1]));
        let column = Column::from_arrays(values.data_type(), std::slice::from_ref(&values));
        let gpu = Gpu::new(database.scheduler()?.lease(0, &[])?)?;
        Ok(least_seconds(|| Ok(gpu.upload(&column).map(drop)?))? / column.bytes() as f64)
    }
}

/// The best of a few runs. The first also uploads, allocates and starts threads.
fn least_seconds(mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..5).try_fold(f64::MAX, |least, _| {
        let start = Instant::now();
        work().map(|()| least.min(start.elapsed().as_secs_f64()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_file_is_not_believed() {
        assert_eq!(Rates::parse("1e-4 2e-9 3e-5 4e-12 5e-11\n").unwrap().gpu.row, 4e-12);
        for text in ["", "1 2 3 4\n", "1 2 3 4 5", "1 2 3 4 NaN\n", "1 2 3 4 -5\n"] {
            assert!(Rates::parse(text).is_none(), "{text}");
        }
    }

    #[cfg(feature = "emulator")]
    #[test]
    fn measuring_gives_positive_rates() {
        let database = Database::in_memory(crate::Options::default().emulated_gpus(1)).unwrap();
        let rates = Rates::measure(&database.scratch()).unwrap();
        assert!(
            [rates.cpu.step, rates.cpu.row, rates.gpu.step, rates.gpu.row, rates.upload]
                .iter()
                .all(|&rate| rate > 0.0)
        );
    }
}
