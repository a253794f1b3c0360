//! Settings.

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

/// The bytes in a size such as `500MB`, `1.5 GiB` or `4096`.
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(lower.len()));
    let factor = match unit.strip_suffix('b').unwrap_or(unit).as_bytes() {
        [] => Some(1.0),
        [prefix, binary @ ..] if matches!(binary, [] | [b'i']) => {
            let base: f64 = if binary.is_empty() { 1000.0 } else { 1024.0 };
            b"kmgt".iter().position(|known| known == prefix).map(|power| base.powi(power as i32 + 1))
        }
        _ => None,
    };
    let bytes = number
        .trim()
        .parse::<f64>()
        .ok()
        .zip(factor)
        .map(|(number, factor)| number * factor)
        .filter(|&bytes| bytes >= 0.0);
    bytes.map(|bytes| bytes as u64).ok_or_else(|| {
        Error::coded(
            sqlstate::INVALID_VALUE,
            format!("'{text}' is not a size: write one such as 500MB or 8GiB"),
        )
    })
}

/// A time as PostgreSQL's settings spell it: milliseconds, unless it has a unit. 0 is none.
pub(crate) fn parse_timeout(text: &str) -> Result<Option<Duration>> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let units =
        [("", 1e-3), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0), ("d", 86400.0)];
    let seconds = || Some(number.trim().parse::<f64>().ok()? * units.iter().find(|known| known.0 == unit)?.1);
    match seconds().map(Duration::try_from_secs_f64) {
        Some(Ok(time)) => Ok(Some(time).filter(|time| !time.is_zero())),
        _ => Err(Error::coded(
            sqlstate::INVALID_VALUE,
            format!("'{text}' is not a time: write one such as '500ms', '30s' or 0 for none"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_decimal_and_binary_units() {
        for (text, bytes) in
            [("4096", 4096), ("24MB", 24_000_000), ("1.5 GiB", 3 << 29), ("2k", 2000), ("7b", 7)]
        {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        for text in ["", "MB", "-1GB", "3 parsecs", "1e3", "inf"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
