//! Finding out what a machine lacks, and fetching NVRTC.

use std::{collections::BTreeSet, env, path::PathBuf, process::Command};

use crate::{
    DeviceError, Result,
    cuda::{self, Card},
    nvrtc::{self, Nvrtc},
    provision::{self, Origin},
};

/// The major versions of CUDA that are known to work. The newest is assumed where there is no driver to ask.
pub(crate) const OLDEST_CUDA: i32 = 12;
pub(crate) const NEWEST_CUDA: i32 = 13;

/// `Ok` describes what was found, and `Err` gives the cause and the cure.
type Finding = std::result::Result<String, String>;

#[derive(Debug)]
pub struct Diagnosis {
    pub driver: Finding,
    pub gpus: Vec<String>,
    /// Where those for each kind of GPU come from. Without a GPU, which are packed.
    pub kernels: Vec<Finding>,
    /// `None` if packed kernels make it needless. It has then not been loaded.
    pub nvrtc: Option<Finding>,
}

/// Compiles the kernels, if the machine's GPUs need that.
pub fn diagnose() -> Diagnosis {
    let cards = Card::all();
    let driver = cards.as_ref().map_err(Clone::clone).and_then(|_| cuda::driver_version());
    let cards = cards.unwrap_or_default();
    let describe =
        |card: &Card| format!("{} (compute capability {})", card.name, capability(card.architecture));
    let architectures: BTreeSet<u32> = cards.iter().map(|card| card.architecture).collect();
    let found: Vec<_> =
        architectures.into_iter().map(|each| provision::kernels_for(each, driver_major())).collect();
    let (kernels, are_packed): (Vec<_>, _) = if found.is_empty() {
        let survey = provision::survey_packed();
        let are_packed = !survey.is_empty() && survey.iter().all(Result::is_ok);
        (survey, are_packed)
    } else {
        let are_packed = found.iter().all(|each| matches!(each, Ok(each) if each.origin == Origin::Packed));
        (found.into_iter().map(|each| each.map(|kernels| kernels.to_string())).collect(), are_packed)
    };
    let finding = |result: Result<String>| result.map_err(|error| error.to_string());
    Diagnosis {
        driver: finding(driver.map(|(major, minor)| format!("supports CUDA {major}.{minor}"))),
        gpus: cards.iter().map(describe).collect(),
        kernels: kernels.into_iter().map(finding).collect(),
        nvrtc: (!are_packed)
            .then(|| finding(newest_nvrtc(driver_major()).map(|nvrtc| nvrtc.path.display().to_string()))),
    }
}

/// Whether there is no call to offer NVRTC: kernels are packed, or it is there in some version, or is forbidden.
/// Unlike [`diagnose`], this does not start the driver.
pub fn seems_equipped() -> bool {
    provision::packed_folder().is_some() || !matches!(newest_nvrtc(NEWEST_CUDA), Err(DeviceError::NoNvrtc))
}

/// An architecture as people write it: 8.6 for 86.
pub(crate) fn capability(architecture: u32) -> String {
    format!("{}.{}", architecture / 10, architecture % 10)
}

fn newest_nvrtc(driver_major: i32) -> Result<Nvrtc> {
    Nvrtc::open((OLDEST_CUDA..=driver_major).rev(), None)
}

fn driver_major() -> i32 {
    cuda::driver_version().map_or(NEWEST_CUDA, |(major, _)| major)
}

/// Fetches NVIDIA's NVRTC wheel into the user's cache, and returns the library's path.
///
/// This goes through pip, which knows the user's mirrors, proxies and certificates.
pub fn install_nvrtc() -> Result<PathBuf> {
    nvrtc::check_allowed()?;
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
    Ok(newest_nvrtc(major)?.path)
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
