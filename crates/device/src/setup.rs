//! Finding out what a machine lacks, and fetching NVRTC.

use std::{env, path::PathBuf, process::Command};

use crate::{
    DeviceError, Result,
    cuda::{self, Card},
    nvrtc::Nvrtc,
};

/// The CUDA version assumed where there is no driver to ask.
const NEWEST_CUDA: i32 = 13;

/// Each `Ok` describes what was found, and each `Err` gives the cause and the cure.
#[derive(Debug)]
pub struct Diagnosis {
    pub driver: std::result::Result<String, String>,
    pub gpus: Vec<String>,
    pub nvrtc: std::result::Result<String, String>,
}

pub fn diagnose() -> Diagnosis {
    let cards = Card::all();
    let driver = cards.as_ref().map_err(Clone::clone).and_then(|_| cuda::driver_version());
    let describe = |card: &Card| {
        format!("{} (compute capability {}.{})", card.name, card.architecture / 10, card.architecture % 10)
    };
    Diagnosis {
        driver: driver
            .map(|(major, minor)| format!("supports CUDA {major}.{minor}"))
            .map_err(|error| error.to_string()),
        gpus: cards.iter().flatten().map(describe).collect(),
        nvrtc: Nvrtc::open(driver_major())
            .map(|nvrtc| nvrtc.path.display().to_string())
            .map_err(|error| error.to_string()),
    }
}

/// Whether there is an NVRTC of any version. Unlike [`diagnose`], this does not start the driver.
pub fn has_nvrtc() -> bool {
    Nvrtc::open(NEWEST_CUDA).is_ok()
}

fn driver_major() -> i32 {
    cuda::driver_version().map_or(NEWEST_CUDA, |(major, _)| major)
}

/// Fetches NVIDIA's NVRTC wheel into the user's cache, and returns the library's path.
///
/// This goes through pip, which knows the user's mirrors, proxies and certificates.
pub fn install_nvrtc() -> Result<PathBuf> {
    let major = driver_major();
    let wheel = if major == 12 { "nvidia-cuda-nvrtc-cu12" } else { "nvidia-cuda-nvrtc==13.0.*" };
    let cache =
        cache_folder().ok_or(DeviceError::Install("neither HOME nor XDG_CACHE_HOME is set".into()))?;
    let failed = |cause: String| {
        DeviceError::Install(format!(
            "`python3 -m pip install {wheel}` failed: {}; install Python with pip, or the CUDA toolkit",
            cause.trim()
        ))
    };
    let output = Command::new("python3")
        .args([
            "-m",
            "pip",
            "install",
            "--quiet",
            "--upgrade",
            "--no-deps",
            "--only-binary=:all:",
            wheel,
            "--target",
        ])
        .arg(cache.join("nvrtc"))
        .output()
        .map_err(|error| failed(error.to_string()))?;
    if !output.status.success() {
        return Err(failed(String::from_utf8_lossy(&output.stderr).into_owned()));
    }
    Ok(Nvrtc::open(major)?.path)
}

/// Where what is worth keeping between runs goes.
pub fn cache_folder() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("basalt"))
}

/// Where the wheels for CUDA 13 and 12 put their libraries.
pub(crate) fn wheel_folders() -> Vec<PathBuf> {
    let within =
        |cache: PathBuf| ["cu13", "cuda_nvrtc"].map(|name| cache.join("nvrtc/nvidia").join(name).join("lib"));
    cache_folder().into_iter().flat_map(within).collect()
}
