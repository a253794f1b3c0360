//! The top level of the command line. Each command declares its own options.

use std::path::PathBuf;

use basalt_engine::{DeviceMode, Options};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::shell::Input;
use crate::{bench, check, cluster, doctor, load, matching, packaging, serve, shell};

/// A GPU-accelerated columnar SQL engine.
///
/// Without a command, runs the SQL given by -c, -f or piped input, or else opens the shell.
#[derive(Parser)]
#[command(name = "basalt", version)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub shell: shell::ShellArgs,
    #[command(flatten)]
    pub devices: Devices,
    /// Every `-c` and `-f`, in the order given.
    #[arg(skip)]
    pub inputs: Vec<Input>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Load files, or generated TPC-DS data, into a database
    Load(load::LoadArgs),
    /// Verify the checksums of all the files of a database
    Check(check::CheckArgs),
    /// Match a stream of documents against standing keyword expressions
    Match(matching::MatchArgs),
    /// Serve a database to PostgreSQL's clients
    Serve(serve::ServeArgs),
    /// Run stages of other processes' queries on this machine's GPUs
    Worker(cluster::WorkerArgs),
    /// Time a workload or an operator
    #[command(subcommand)]
    Bench(bench::Benchmark),
    /// Check the GPUs, the driver and the kernels, and say how to mend what is missing
    Doctor(doctor::DoctorArgs),
    /// Print the script with which a shell completes this command
    Completions(packaging::CompletionsArgs),
    /// Compile the GPU kernels for machines that have only the NVIDIA driver
    CompileKernels(packaging::KernelsArgs),
}

#[derive(clap::Args)]
pub struct Devices {
    /// Where queries run. With gpu, an operator that cannot run there is an error
    #[arg(long, global = true, default_value = "auto", value_parser = device_parser())]
    pub device: DeviceMode,
    /// The memory to use on each GPU, such as 512MB or 24GB
    #[arg(long, global = true, value_name = "SIZE", value_parser = basalt_engine::parse_size)]
    pub gpu_memory: Option<u64>,
    /// The host memory to use, such as 4GB. What does not fit is read again or spilled
    #[arg(long, global = true, value_name = "SIZE", value_parser = basalt_engine::parse_size)]
    pub memory: Option<u64>,
}

impl Devices {
    pub fn options(&self) -> Options {
        let options = Options::default().device(self.device);
        let options = self.gpu_memory.into_iter().fold(options, Options::gpu_memory);
        self.memory.into_iter().fold(options, Options::memory)
    }
}

fn device_parser() -> impl TypedValueParser<Value = DeviceMode> {
    PossibleValuesParser::new(["auto", "cpu", "gpu", "both"]).try_map(|name| name.parse::<DeviceMode>())
}

impl Args {
    /// Exits with status 2 if the command line is wrong.
    pub fn from_command_line() -> Args {
        let mut parser = Args::command();
        let matches = parser.get_matches_mut();
        // Clap's own check for this would also refuse `--device` before a command.
        let is_given = |id: &&str| matches.value_source(id) == Some(ValueSource::CommandLine);
        if let Some(command) = matches.subcommand_name()
            && ["database", "sql", "file", "format"].iter().any(is_given)
        {
            let message =
                format!("DATABASE, -c, -f and --format are for the shell, and cannot precede `{command}`");
            parser.error(ErrorKind::ArgumentConflict, message).exit();
        }
        if let Some(command) = matches.subcommand_name()
            && ["workers", "split_rows", "worker_ca", "worker_timeout"].iter().any(is_given)
        {
            let message = format!("the options for a cluster cannot precede `{command}`");
            parser.error(ErrorKind::ArgumentConflict, message).exit();
        }
        let args = Args::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        Args { inputs: inputs_in_order(&args.shell.sql, &args.shell.file, &matches), ..args }
    }
}

fn inputs_in_order(sql: &[String], files: &[PathBuf], matches: &ArgMatches) -> Vec<Input> {
    let places = |id| matches.indices_of(id).into_iter().flatten();
    let sql = places("sql").zip(sql.iter().cloned().map(Input::Sql));
    let files = places("file").zip(files.iter().cloned().map(Input::File));
    let mut inputs: Vec<_> = sql.chain(files).collect();
    inputs.sort_by_key(|(place, _)| *place);
    inputs.into_iter().map(|(_, input)| input).collect()
}
