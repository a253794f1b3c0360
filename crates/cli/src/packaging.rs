//! The commands that make what is installed beside the binary.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::CommandFactory;

use crate::args::Args;
use crate::console::note;
use crate::error::{Result, output_error};

#[derive(clap::Args)]
pub struct CompletionsArgs {
    /// The shell to write it for
    shell: clap_complete::Shell,
}

pub fn print_completions(args: &CompletionsArgs) -> Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Args::command(), "basalt", &mut script);
    io::stdout().write_all(&script).map_err(output_error)
}

#[derive(clap::Args)]
pub struct KernelsArgs {
    /// Where to write them, a file for each architecture. Created if missing
    folder: PathBuf,
    /// The compute capabilities. Each also serves the later ones that start with the same number
    #[arg(long, value_name = "X.Y,...", value_delimiter = ',', value_parser = parse_architecture)]
    #[arg(default_value = "7.5,8.0,8.6,8.9,9.0,10.0,10.3,11.0,12.0")]
    architectures: Vec<u32>,
}

fn parse_architecture(text: &str) -> Result<u32, &'static str> {
    match text.split_once('.').map(|(major, minor)| (major.parse::<u8>(), minor.parse::<u8>())) {
        Some((Ok(major), Ok(minor @ ..10))) if (major, minor) >= (7, 5) => {
            Ok(u32::from(major) * 10 + u32::from(minor))
        }
        _ => Err("expected a compute capability from 7.5 up, such as 8.6"),
    }
}

pub fn compile_kernels(args: &KernelsArgs) -> Result<()> {
    for path in basalt_device::pack_kernels(&args.folder, &args.architectures)? {
        note!("Wrote {}", path.display());
    }
    Ok(())
}
