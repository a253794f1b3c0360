//! The `basalt` command.
//!
//! Results go to standard output, and everything else to standard error.

#![forbid(unsafe_code)]

mod args;
mod bench;
mod check;
mod cluster;
mod console;
mod doctor;
mod error;
mod load;
mod matching;
mod output;
mod packaging;
mod panics;
mod script;
mod serve;
mod shell;

use std::process::ExitCode;

use crate::args::{Args, Command};
use crate::error::{Result, Stop};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE_STATUS: u8 = 141;

fn main() -> ExitCode {
    panics::install_hook();
    let args = Args::from_command_line();
    match on_large_stack(|| panics::catch(|| run(args))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.downcast_ref() == Some(&Stop::ClosedPipe) => CLOSED_PIPE_STATUS.into(),
        Err(error) => {
            console::note_error(&error);
            ExitCode::FAILURE
        }
    }
}

/// Spares each statement a stack of its own.
fn on_large_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::grow(basalt_engine::THREAD_STACK_BYTES, work)
}

fn run(args: Args) -> Result<()> {
    match &args.command {
        None => shell::run(&args.shell, &args.inputs, &args.devices),
        Some(Command::Check(check)) => check::run(check),
        Some(Command::Load(load)) => load::run(load, args.devices.memory),
        Some(Command::Match(matching)) => matching::run(matching, &args.devices),
        Some(Command::Serve(serve)) => serve::run(serve, &args.devices),
        Some(Command::Worker(worker)) => cluster::run_worker(worker, &args.devices),
        Some(Command::Bench(bench)) => bench::run(bench, &args.devices),
        Some(Command::Doctor(doctor)) => doctor::run(doctor, &args.devices),
        Some(Command::Completions(completions)) => packaging::print_completions(completions),
        Some(Command::CompileKernels(kernels)) => packaging::compile_kernels(kernels),
    }
}
