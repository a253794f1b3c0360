//! Compiles the embedded kernels with NVRTC, once per architecture, and keeps the result on disk.
//!
//! The output is machine code rather than PTX, which a driver older than NVRTC would refuse.

use std::{
    env,
    ffi::{CString, c_char, c_int, c_void},
    fs,
    io::Write,
    path::{Path, PathBuf},
    ptr::null_mut,
};

use libloading::Library;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::{DeviceError, Result, abi::SOURCES, setup};

/// Without `--fmad=false`, floats would round differently from the CPU's.
const OPTIONS: [&str; 4] = ["-std=c++17", "--device-int128", "--fmad=false", "-default-device"];

type Program = *mut c_void;
type Texts = *const *const c_char;

pub(crate) struct Nvrtc {
    library: Library,
    /// NVRTC opens this by name, and finds it only if it is loaded already or on the system's path.
    _builtins: Option<Library>,
    pub path: PathBuf,
}

impl Nvrtc {
    /// Opens the newest NVRTC whose output a driver for CUDA `major` can load.
    pub fn open(major: i32) -> Result<Self> {
        let mut folders: Vec<PathBuf> =
            env::var_os("BASALT_NVRTC_DIR").map(PathBuf::from).into_iter().collect();
        folders.extend(setup::wheel_folders());
        folders.extend(
            ["CUDA_HOME", "CUDA_PATH"]
                .iter()
                .filter_map(env::var_os)
                .map(|root| Path::new(&root).join("lib64")),
        );
        // The empty path leaves the search to the system's loader.
        folders.extend(["/usr/local/cuda/lib64", ""].map(PathBuf::from));
        (12..=major)
            .rev()
            .find_map(|major| folders.iter().find_map(|folder| Self::open_in(folder, major)))
            .ok_or(DeviceError::NoNvrtc)
    }

    fn open_in(folder: &Path, major: i32) -> Option<Self> {
        let path = folder.join(format!("libnvrtc.so.{major}"));
        let prefix = format!("libnvrtc-builtins.so.{major}");
        let builtins = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .find(|entry| entry.file_name().to_string_lossy().starts_with(&prefix));
        // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of us.
        unsafe {
            let builtins = builtins.and_then(|entry| Library::new(entry.path()).ok());
            Some(Self { library: Library::new(&path).ok()?, _builtins: builtins, path })
        }
    }

    fn compile(&self, module: &'static str, source: &str, architecture: u32) -> Result<Vec<u8>> {
        // SAFETY: `run` needs the library to be NVRTC, which `open_in` chose by name.
        unsafe { self.run(module, source, architecture) }
            .map_err(|error| DeviceError::Compile { module, log: error.to_string() })
    }

    unsafe fn run(
        &self,
        module: &str,
        source: &str,
        architecture: u32,
    ) -> std::result::Result<Vec<u8>, Box<dyn std::error::Error>> {
        type Create =
            unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
        let texts = |texts: Vec<&str>| {
            texts.into_iter().map(CString::new).collect::<std::result::Result<Vec<_>, _>>()
        };
        let pointers = |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).collect::<Vec<_>>();
        let names = texts(SOURCES.iter().map(|source| source.0).collect())?;
        let headers = texts(SOURCES.iter().map(|source| source.1).collect())?;
        let target = format!("-arch=sm_{architecture}");
        let options = texts(OPTIONS.into_iter().chain([target.as_str()]).collect())?;
        let (source, name) = (CString::new(source)?, CString::new(format!("main-{module}"))?);

        // SAFETY: the signatures are those of nvrtc.h, and each output is given the size that NVRTC states.
        unsafe {
            let mut program = null_mut();
            let create = self.library.get::<Create>("nvrtcCreateProgram")?;
            let (headers, names) = (pointers(&headers), pointers(&names));
            if create(
                &mut program,
                source.as_ptr(),
                name.as_ptr(),
                names.len() as c_int,
                headers.as_ptr(),
                names.as_ptr(),
            ) != 0
            {
                return Err("NVRTC cannot create a program".into());
            }
            let compile = self
                .library
                .get::<unsafe extern "C" fn(Program, c_int, Texts) -> c_int>("nvrtcCompileProgram")?;
            let compiled = compile(program, options.len() as c_int, pointers(&options).as_ptr()) == 0;

            let getter = if compiled { "nvrtcGetCUBIN" } else { "nvrtcGetProgramLog" };
            let mut size = 0;
            self.library
                .get::<unsafe extern "C" fn(Program, *mut usize) -> c_int>(format!("{getter}Size"))?(
                program, &mut size,
            );
            let mut output = vec![0; size];
            self.library.get::<unsafe extern "C" fn(Program, *mut u8) -> c_int>(getter)?(
                program,
                output.as_mut_ptr(),
            );
            self.library.get::<unsafe extern "C" fn(*mut Program) -> c_int>("nvrtcDestroyProgram")?(
                &mut program,
            );
            if compiled {
                Ok(output)
            } else {
                Err(String::from_utf8_lossy(&output).trim_end_matches('\0').into())
            }
        }
    }
}

fn modules() -> Vec<(&'static str, &'static str)> {
    SOURCES.iter().copied().filter(|(name, _)| name.ends_with(".cu")).collect()
}

/// Each module's machine code, from the cache or else compiled in parallel.
pub(crate) fn cubins(architecture: u32, driver_major: i32) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let mut digest = Sha256::new();
    SOURCES.iter().map(|source| source.1).chain(OPTIONS).for_each(|text| digest.update(text));
    let version: String = digest.finalize()[..12].iter().map(|byte| format!("{byte:02x}")).collect();
    let folder = setup::cache_folder()
        .map(|cache| cache.join(format!("kernels/{version}-sm{architecture}-cuda{driver_major}")));

    let cached = |(name, _): (&'static str, &str)| Some((name, read_cached(&folder.as_ref()?.join(name))?));
    if let Some(cubins) = modules().into_iter().map(cached).collect() {
        return Ok(cubins);
    }
    let nvrtc = Nvrtc::open(driver_major)?;
    let compile = |(name, source)| {
        let cubin = nvrtc.compile(name, source, architecture)?;
        if let Some(folder) = &folder {
            // Without a cache, the next start compiles again and is otherwise the same.
            let _ = write_cached(folder, name, &cubin);
        }
        Ok((name, cubin))
    };
    modules().into_par_iter().map(compile).collect()
}

/// A cached file is its checksum and then the code: the driver trusts whatever it is given.
fn read_cached(path: &Path) -> Option<Vec<u8>> {
    let file = fs::read(path).ok()?;
    let (checksum, cubin) = file.split_at_checked(32)?;
    (Sha256::digest(cubin)[..] == *checksum).then(|| cubin.to_vec())
}

fn write_cached(folder: &Path, name: &str, cubin: &[u8]) -> std::io::Result<()> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&Sha256::digest(cubin))?;
    file.write_all(cubin)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_module_compiles_for_the_oldest_card_and_for_hopper() {
        let Ok(nvrtc) = Nvrtc::open(13) else {
            assert!(env::var_os("BASALT_NVRTC_DIR").is_none(), "BASALT_NVRTC_DIR holds no NVRTC");
            return eprintln!("skipped: NVRTC is not installed");
        };
        modules().into_par_iter().for_each(|(name, source)| {
            for architecture in [75, 90] {
                assert!(nvrtc.compile(name, source, architecture).unwrap().starts_with(b"\x7fELF"));
            }
        });
    }

    #[test]
    fn a_damaged_cache_file_is_ignored() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("text/module");
        write_cached(folder.path(), "text/module", b"machine code").unwrap();
        assert_eq!(read_cached(&path).unwrap(), b"machine code");
        fs::write(&path, &fs::read(&path).unwrap()[..40]).unwrap();
        assert_eq!(read_cached(&path), None);
    }
}
