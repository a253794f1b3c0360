//! How a database is opened, and where its queries run.

use std::{fmt, str::FromStr, time::Duration};

use basalt_import::Places;

use crate::{Error, Result, cluster::Workers, sqlstate};

/// Where queries run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceMode {
    /// Each operator runs where it is expected to be faster.
    #[default]
    Auto,
    Cpu,
    /// An operator that cannot run on the GPU is an error that names it.
    Gpu,
    /// Each operator that can runs on the GPU, however small its input. The CPU runs the others, and takes a
    /// share of large tables' rows.
    Both,
}

impl DeviceMode {
    const NAMES: [(Self, &str); 4] =
        [(Self::Auto, "auto"), (Self::Cpu, "cpu"), (Self::Gpu, "gpu"), (Self::Both, "both")];
}

impl FromStr for DeviceMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        known.map(|known| known.0).ok_or_else(|| {
            Error::coded(
                sqlstate::INVALID_VALUE,
                format!("there is no device '{text}': choose auto, cpu, gpu or both"),
            )
        })
    }
}

impl fmt::Display for DeviceMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

/// How a database is opened.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) device: DeviceMode,
    pub(crate) gpu_memory: Option<u64>,
    pub(crate) memory: Option<u64>,
    pub(crate) emulated_gpus: Option<usize>,
    pub(crate) workers: Option<Workers>,
    pub(crate) forbids_files: bool,
    pub(crate) places: Places,
    pub(crate) statement_timeout: Option<Duration>,
}

impl Options {
    /// The device that sessions start with.
    pub fn device(self, device: DeviceMode) -> Self {
        Self { device, ..self }
    }

    /// The most memory to use on each GPU. The default is nearly all that is free.
    pub fn gpu_memory(self, bytes: u64) -> Self {
        Self { gpu_memory: Some(bytes), ..self }
    }

    /// The most host memory to use. Columns that do not fit are read again from the database's files, and the
    /// CPU's operators spill to temporary ones. The default is no limit on operators, and three quarters of the
    /// machine's memory for columns.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: Some(bytes), ..self }
    }

    /// Whether SQL may read and write files and URLs, with all the rights of the process. By default it may.
    pub fn file_access(self, is_allowed: bool) -> Self {
        Self { forbids_files: !is_allowed, ..self }
    }

    /// The only places where SQL may use files. For Basalt's own server; no part of the stable interface.
    #[doc(hidden)]
    pub fn places(self, places: Places) -> Self {
        Self { places, ..self }
    }

    /// The timeout that sessions start with. For Basalt's own server; no part of the stable interface.
    #[doc(hidden)]
    pub fn statement_timeout(self, statement_timeout: Option<Duration>) -> Self {
        Self { statement_timeout, ..self }
    }

    /// Runs large queries on a cluster. For Basalt's own command line; no part of the stable interface.
    #[doc(hidden)]
    pub fn workers(self, workers: Workers) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Uses this many emulated GPUs, which need the `emulator` feature; 0 is the real ones. The default
    /// is the variable `BASALT_EMULATED_GPUS`.
    pub fn emulated_gpus(self, count: usize) -> Self {
        Self { emulated_gpus: Some(count), ..self }
    }
}
