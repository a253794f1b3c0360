//! Finds NVRTC, NVIDIA's compiler, and compiles the embedded kernels with it.
//!
//! The output is machine code rather than PTX, which a driver older than NVRTC would refuse.

use std::{
    env,
    ffi::{CString, c_char, c_int, c_void},
    fs,
    path::{Path, PathBuf},
    ptr::null_mut,
};

use libloading::Library;

use crate::{DeviceError, Result, abi::SOURCES, setup};

/// Without `--fmad=false`, floats would round differently from the CPU's.
pub(crate) const OPTIONS: [&str; 4] = ["-std=c++17", "--device-int128", "--fmad=false", "-default-device"];

type Program = *mut c_void;
type Texts = *const *const c_char;

pub(crate) struct Nvrtc {
    library: Library,
    /// NVRTC opens this by name, and finds it only if it is loaded already or on the system's path.
    _builtins: Option<Library>,
    pub path: PathBuf,
    /// Its output needs a driver for this version of CUDA, or a later one.
    pub major: i32,
}

pub(crate) fn check_allowed() -> Result<()> {
    match env::var_os("BASALT_NO_NVRTC") {
        Some(value) if !value.is_empty() && value != "0" => Err(DeviceError::NvrtcForbidden),
        _ => Ok(()),
    }
}

impl Nvrtc {
    /// Opens the first of these versions that is installed, and that knows the architecture if one is given.
    pub fn open(majors: impl Iterator<Item = i32>, architecture: Option<u32>) -> Result<Self> {
        check_allowed()?;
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
        let mut error = DeviceError::NoNvrtc;
        let installed = |major| folders.iter().filter_map(move |folder| Self::open_in(folder, major));
        for nvrtc in majors.flat_map(installed) {
            match architecture.filter(|&architecture| !nvrtc.knows(architecture)) {
                None => return Ok(nvrtc),
                Some(unknown) => error = DeviceError::UnknownArchitecture(setup::capability(unknown)),
            }
        }
        Err(error)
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
            Some(Self { library: Library::new(&path).ok()?, _builtins: builtins, path, major })
        }
    }

    fn knows(&self, architecture: u32) -> bool {
        type Get = unsafe extern "C" fn(*mut c_int) -> c_int;
        // SAFETY: the signatures are those of nvrtc.h, and the list has the length that NVRTC states.
        unsafe {
            let names = ["nvrtcGetNumSupportedArchs", "nvrtcGetSupportedArchs"];
            let [Ok(get_count), Ok(get_list)] = names.map(|name| self.library.get::<Get>(name)) else {
                return false;
            };
            let mut count = 0;
            get_count(&mut count);
            let mut list = vec![0; count as usize];
            get_list(list.as_mut_ptr());
            list.contains(&(architecture as c_int))
        }
    }

    pub fn compile(&self, module: &'static str, source: &str, architecture: u32) -> Result<Vec<u8>> {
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
