//! `basalt doctor`: what this machine has for running on a GPU, and how to mend what it lacks.

mod self_test;

use std::io::{self, Write};

use basalt_device::{diagnose, install_nvrtc};
use basalt_engine::{Database, DeviceMode};

use crate::args::Devices;
use crate::console::{self, note, say};
use crate::error::Result;
use crate::panics;

#[derive(clap::Args)]
pub struct DoctorArgs {
    /// Fetch NVRTC, NVIDIA's kernel compiler, with pip if it is missing
    #[arg(long)]
    fix: bool,
}

/// A machine with no GPU is healthy, unless `--device gpu` asks for one.
pub fn run(args: &DoctorArgs, devices: &Devices) -> Result<()> {
    let mut diagnosis = diagnose();
    if args.fix && matches!(diagnosis.nvrtc, Some(Err(_))) {
        fetch_nvrtc()?;
        diagnosis = diagnose();
    }
    report("Driver", &diagnosis.driver)?;
    for gpu in &diagnosis.gpus {
        report("GPU", &Ok(gpu.clone()))?;
    }
    diagnosis.kernels.iter().try_for_each(|kernels| report("Kernels", kernels))?;
    report("NVRTC", &diagnosis.nvrtc.unwrap_or_else(|| Ok("not needed, and not loaded".to_owned())))?;

    let database = Database::in_memory(devices.options())?;
    let gpus = (devices.device != DeviceMode::Cpu).then(|| database.gpus());
    let (device, place) = match &gpus {
        Some(Ok(gpus)) => (DeviceMode::Gpu, gpus.join(", ")),
        _ => (DeviceMode::Cpu, "the CPU".to_owned()),
    };
    let tested = panics::catch(|| self_test::run(&database, device));
    tested.map_err(|cause| format!("the self-test failed on {place}: {cause}"))?;
    report("Self-test", &Ok(format!("passed on {place}")))?;

    match gpus {
        Some(Err(cause)) if devices.device == DeviceMode::Gpu || !diagnosis.gpus.is_empty() => {
            Err(format!("queries cannot run on a GPU: {cause}").into())
        }
        _ => say!("Queries will run on {place}."),
    }
}

fn report(subject: &str, finding: &Result<String, String>) -> Result<()> {
    match finding {
        Ok(description) => say!("{subject:<10} ok       {description}"),
        Err(cure) => say!("{subject:<10} missing  {cure}"),
    }
}

/// Where only NVRTC stands between the user and a GPU, asks whether to fetch it. A refusal is remembered.
///
/// This must precede the first use of the GPUs. A failure is only reported: the CPU still works.
pub fn offer_nvrtc(device: DeviceMode) {
    if device == DeviceMode::Cpu || !console::is_attended() {
        return;
    }
    let refusal = console::state_file("nvrtc-declined");
    if refusal.as_ref().is_some_and(|path| path.exists()) || basalt_device::seems_equipped() {
        return;
    }
    let diagnosis = diagnose();
    let lacks_kernels = diagnosis.kernels.iter().any(Result::is_err);
    let Some(gpu) = diagnosis.gpus.first().filter(|_| lacks_kernels) else { return };

    let _ =
        write!(io::stderr(), "To use your {gpu}, Basalt needs NVIDIA's NVRTC. Fetch it with pip now? [Y/n] ");
    let mut answer = String::new();
    if !matches!(io::stdin().read_line(&mut answer), Ok(1..)) {
        return;
    }
    if !matches!(answer.trim().to_lowercase().as_str(), "" | "y" | "yes") {
        if let Some(path) = refusal {
            let _ = std::fs::write(path, "");
        }
        note!("You can fetch it later with `basalt doctor --fix`.");
    } else if let Err(error) = fetch_nvrtc() {
        note!("error: {error}");
    }
}

fn fetch_nvrtc() -> Result<()> {
    note!("Fetching NVRTC...");
    note!("Installed {}", install_nvrtc()?.display());
    Ok(())
}
