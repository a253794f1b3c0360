//! `basalt bench`: a workload of queries, or one operator.

mod answers;
mod html;
mod limits;
mod operators;
mod process;
mod report;
mod text;
mod timeline;
mod tpcds;
mod users;
mod workload;
mod writes;

use crate::args::Devices;
use crate::doctor;
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Benchmark {
    /// Run queries over the TPC-DS schema, time them and check their answers
    Tpcds(tpcds::TpcdsArgs),
    /// Time text search: standing rules over a stream, with each pruning
    Text(text::TextArgs),
    /// Time small commits, and small changes to a large table
    Writes(writes::WritesArgs),
    /// Time the GPU's sort
    Sort(operators::Args),
    /// Time the GPU's group-by
    Aggregate(operators::Args),
    /// Time the GPU's join
    Join(operators::Args),
    /// Time copying stored columns to the GPU
    Upload(operators::Args),
}

pub fn run(benchmark: &Benchmark, devices: &Devices) -> Result<()> {
    doctor::offer_nvrtc(devices.device);
    let (kind, args) = match benchmark {
        Benchmark::Tpcds(args) => return tpcds::run(args, devices),
        Benchmark::Text(args) => return text::run(args, devices),
        Benchmark::Writes(args) => return writes::run(args, devices),
        Benchmark::Sort(args) => (operators::Kind::Sort, args),
        Benchmark::Aggregate(args) => (operators::Kind::Aggregate, args),
        Benchmark::Join(args) => (operators::Kind::Join, args),
        Benchmark::Upload(args) => (operators::Kind::Upload, args),
    };
    if devices.device == basalt_engine::DeviceMode::Cpu {
        return Err("the operator benchmarks time the GPU, so they cannot run with --device cpu".into());
    }
    operators::run(kind, args, devices.gpu_memory)
}
