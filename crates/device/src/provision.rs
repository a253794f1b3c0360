//! Where a GPU's kernels come from: the files packed with the binary, else the user's cache, else NVRTC.

use std::{
    env, fmt, fs,
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use crate::{
    DeviceError, Result,
    cubins::{Cubins, Target, fingerprint},
    nvrtc::Nvrtc,
    setup::{self, NEWEST_CUDA, OLDEST_CUDA, capability},
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Packed,
    Cached,
    Compiled,
}

pub(crate) struct Kernels {
    pub cubins: Cubins,
    pub origin: Origin,
    /// Of the file, or of NVRTC.
    path: PathBuf,
    /// Why the packed kernels were not used, if there are any.
    passed_over: Option<String>,
}

impl Kernels {
    fn read(folder: &Path, target: Target, origin: Origin) -> Result<Self, String> {
        let cubins = Cubins::read(folder, target)?;
        Ok(Self { cubins, origin, path: target.file_in(folder), passed_over: None })
    }
}

impl fmt::Display for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match self.origin {
            Origin::Packed => "packed in",
            Origin::Cached => "cached in",
            Origin::Compiled => "compiled just now by",
        };
        write!(f, "for {}, {how} {}", capability(self.cubins.target.architecture), self.path.display())?;
        self.passed_over.iter().try_for_each(|cause| write!(f, ", as {cause}"))
    }
}

pub(crate) fn kernels_for(architecture: u32, driver_major: i32) -> Result<Kernels> {
    let passed_over = match packed_folder().map(|folder| packed(&folder, architecture, driver_major)) {
        Some(Ok(kernels)) => return Ok(kernels),
        other => other.and_then(Result::err),
    };
    let majors = (OLDEST_CUDA..=driver_major).rev();
    let found = match majors.clone().find_map(|cuda| cached(Target { architecture, cuda })) {
        Some(kernels) => Ok(kernels),
        None => Nvrtc::open(majors, Some(architecture)).and_then(|nvrtc| compiled(&nvrtc, architecture)),
    };
    match (found, passed_over) {
        (Err(error), Some(cause)) => Err(DeviceError::Packed(format!("{cause}, and {error}"))),
        (found, passed_over) => Ok(Kernels { passed_over, ..found? }),
    }
}

/// `BASALT_KERNEL_DIR`, or else the folder that the tarball has, if that exists.
pub(crate) fn packed_folder() -> Option<PathBuf> {
    let chosen = env::var_os("BASALT_KERNEL_DIR").filter(|path| !path.is_empty()).map(PathBuf::from);
    // On Linux this is the binary itself, whatever link it was started through.
    let beside = || Some(env::current_exe().ok()?.parent()?.parent()?.join("lib/basalt/kernels"));
    chosen.or_else(|| beside().filter(|folder| folder.is_dir()))
}

/// In ascending order.
fn targets_in(folder: &Path) -> Result<Vec<Target>, String> {
    let entries =
        fs::read_dir(folder).map_err(|cause| format!("cannot read {}: {cause}", folder.display()))?;
    let mut targets: Vec<_> = entries.flatten().filter_map(|entry| Target::of_file(&entry.path())).collect();
    targets.sort();
    Ok(targets)
}

/// The nearest sound file that the card and the driver can run. Code runs on later minor versions of its architecture.
fn packed(folder: &Path, architecture: u32, driver_major: i32) -> Result<Kernels, String> {
    let architectures = architecture / 10 * 10..=architecture;
    let suits = |target: &Target| architectures.contains(&target.architecture) && target.cuda <= driver_major;
    let mut first_problem = None;
    for target in targets_in(folder)?.into_iter().rev().filter(suits) {
        match Kernels::read(folder, target, Origin::Packed) {
            Ok(kernels) => return Ok(kernels),
            Err(problem) => _ = first_problem.get_or_insert(problem),
        }
    }
    Err(first_problem.unwrap_or_else(|| {
        let (folder, capability) = (folder.display(), capability(architecture));
        format!("{folder} has no kernels for compute capability {capability} and CUDA {driver_major}")
    }))
}

/// The architectures whose packed files are sound, and what is wrong with each of the others.
pub(crate) fn survey_packed() -> Vec<Result<String>> {
    let Some(folder) = packed_folder() else { return Vec::new() };
    let (mut sound, mut problems) = (Vec::new(), Vec::new());
    match targets_in(&folder) {
        Err(problem) => problems.push(problem),
        Ok(targets) if targets.is_empty() => problems.push(format!("{} has no kernels", folder.display())),
        Ok(targets) => targets.into_iter().for_each(|target| match Cubins::read(&folder, target) {
            Ok(_) => sound.push(capability(target.architecture)),
            Err(problem) => problems.push(problem),
        }),
    }
    let summary =
        (!sound.is_empty()).then(|| format!("for {}, packed in {}", sound.join(", "), folder.display()));
    summary.map(Ok).into_iter().chain(problems.into_iter().map(DeviceError::Packed).map(Err)).collect()
}

/// Each version of the source has its own, so that two versions of Basalt can share a home folder.
fn cache_folder() -> Option<PathBuf> {
    let version: String = fingerprint()[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    Some(setup::cache_folder()?.join("kernels").join(version))
}

fn cached(target: Target) -> Option<Kernels> {
    Kernels::read(&cache_folder()?, target, Origin::Cached).ok()
}

fn compiled(nvrtc: &Nvrtc, architecture: u32) -> Result<Kernels> {
    let cubins = Cubins::compile(nvrtc, architecture)?;
    // Without a cache, the next start compiles again and is otherwise the same.
    _ = cache_folder().map(|folder| cubins.write(&folder));
    Ok(Kernels { cubins, origin: Origin::Compiled, path: nvrtc.path.clone(), passed_over: None })
}

/// Writes the kernels for each architecture into a folder, and returns the files. No GPU is needed.
///
/// The oldest NVRTC that knows an architecture compiles for it, so that the most drivers can load the result.
pub fn pack_kernels(folder: &Path, architectures: &[u32]) -> Result<Vec<PathBuf>> {
    let open = |&architecture| Nvrtc::open(OLDEST_CUDA..=NEWEST_CUDA, Some(architecture));
    let compilers = architectures.iter().map(open).collect::<Result<Vec<_>>>()?;
    let pack = |(&architecture, nvrtc): (&u32, &Nvrtc)| {
        let known = cached(Target { architecture, cuda: nvrtc.major });
        let written = known.map_or_else(|| compiled(nvrtc, architecture), Ok)?.cubins.write(folder);
        written.map_err(|cause| DeviceError::Packed(format!("cannot write in {}: {cause}", folder.display())))
    };
    architectures.par_iter().zip(&compilers).map(pack).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_of(targets: &[(u32, i32)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for &(architecture, cuda) in targets {
            Cubins::pretended(architecture, cuda).write(folder.path()).unwrap();
        }
        folder
    }

    fn chosen(folder: &Path, architecture: u32, driver_major: i32) -> Result<(u32, i32), String> {
        let target = packed(folder, architecture, driver_major)?.cubins.target;
        Ok((target.architecture, target.cuda))
    }

    #[test]
    fn a_card_gets_the_nearest_earlier_code_of_its_generation_that_the_driver_loads() {
        let folder = folder_of(&[(75, 12), (80, 12), (86, 12), (88, 13), (103, 12), (110, 13)]);
        let chosen = |architecture, driver_major| chosen(folder.path(), architecture, driver_major);
        assert_eq!(chosen(75, 12), Ok((75, 12)));
        assert_eq!(chosen(80, 14), Ok((80, 12)));
        assert_eq!(chosen(87, 13), Ok((86, 12)));
        assert_eq!(chosen(89, 13), Ok((88, 13)));
        assert_eq!(chosen(89, 12), Ok((86, 12)));
        for (architecture, driver_major) in [(90, 13), (100, 13), (110, 12)] {
            assert!(chosen(architecture, driver_major).unwrap_err().contains("has no kernels for"));
        }
    }

    #[test]
    fn a_damaged_file_is_passed_over_and_named() {
        let folder = folder_of(&[(80, 12), (86, 12), (90, 12)]);
        for name in ["sm86-cuda12.kernels", "sm90-cuda12.kernels"] {
            fs::write(folder.path().join(name), [0; 100]).unwrap();
        }
        assert_eq!(chosen(folder.path(), 86, 12), Ok((80, 12)));
        assert!(chosen(folder.path(), 90, 12).unwrap_err().ends_with("sm90-cuda12.kernels is damaged"));
    }
}
