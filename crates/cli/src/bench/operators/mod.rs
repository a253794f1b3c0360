//! `basalt bench sort|aggregate|join|upload`: one operator at a time. All but the last find their data on the GPU.

mod aggregate;
mod data;
mod join;
mod sort;
mod upload;

use std::env;
use std::io::{self, Write};
use std::time::Instant;

use basalt_device::{Emulation, Scheduler};
use basalt_operators::{Gpu, MAX_ROWS};

use crate::error::{Result, output_error};

const DEFAULT_ROWS: usize = 100_000_000;
const DEFAULT_EMULATED_ROWS: usize = 20_000;
const RUNS: usize = 7;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Sort,
    Aggregate,
    Join,
    Upload,
}

#[derive(clap::Args)]
pub struct Args {
    /// Rows of random input [default: 100000000, or 20000 on an emulated GPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_ROWS as i64))]
    rows: Option<u32>,
}

pub fn run(kind: Kind, args: &Args, gpu_memory: Option<u64>) -> Result<()> {
    let scheduler = start_gpus()?;
    scheduler.limit_memory(gpu_memory.map(|bytes| bytes as usize));
    let mut gpu = Gpu::new(scheduler.lease(0, &[])?)?;
    let info = gpu.lease().info();
    let (default_rows, caveat) = if info.emulated {
        (DEFAULT_EMULATED_ROWS, ", so the times mean nothing")
    } else {
        (DEFAULT_ROWS, "")
    };
    let rows = args.rows.map_or(default_rows, |rows| rows as usize);

    print(format_args!(
        "On {}{caveat}. Medians of {RUNS} runs after a warm-up; results checked.",
        info.name
    ))?;
    print(format_args!("{:<40} {:>12} {:>10} {:>10}", "case", "rows", "M rows/s", "ms"))?;
    match kind {
        Kind::Sort => sort::run(&gpu, rows),
        Kind::Aggregate => aggregate::run(&mut gpu, rows),
        Kind::Join => join::run(&gpu, rows),
        Kind::Upload => upload::run(&gpu, rows),
    }
}

fn start_gpus() -> Result<Scheduler> {
    let Some(count) = env::var_os("BASALT_EMULATED_GPUS") else { return Ok(Scheduler::start()?) };
    let gpus = count.to_str().and_then(|count| count.parse().ok());
    let gpus = gpus.ok_or_else(|| format!("BASALT_EMULATED_GPUS is {count:?}, which is not a number"))?;
    Ok(Scheduler::emulate(Emulation { gpus, seed: 0 })?)
}

fn print(line: std::fmt::Arguments) -> Result<()> {
    writeln!(io::stdout(), "{line}").map_err(output_error)
}

/// Times `operator` until its result is complete on the device, and prints the time if the last result is right.
fn measure<T>(
    gpu: &Gpu,
    (case, rows): (&str, usize),
    operator: impl Fn() -> basalt_operators::Result<T>,
    is_right: impl FnOnce(T) -> Result<bool>,
) -> Result<()> {
    let run = || {
        let result = operator().and_then(|result| gpu.check().map(|()| result));
        result.map_err(|error| format!("{case}, on {rows} rows: {error}"))
    };
    let (mut result, mut seconds) = (run()?, [0.0; RUNS]);
    for time in &mut seconds {
        // The next run can then reuse its memory.
        drop(result);
        let start = Instant::now();
        result = run()?;
        *time = start.elapsed().as_secs_f64();
    }
    if !is_right(result)? {
        return Err(format!("{case}, on {rows} rows: the GPU's result is wrong").into());
    }
    seconds.sort_by(f64::total_cmp);
    let median = seconds[RUNS / 2];
    print(format_args!("{case:<40} {rows:>12} {:>10.1} {:>10.3}", rows as f64 / median / 1e6, median * 1e3))
}
