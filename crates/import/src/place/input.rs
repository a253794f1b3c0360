//! One version of one file, wherever it is.
//!
//! **Invariant:** [`Input::read`] gives bytes of the version that was listed, or an error.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use rayon::prelude::*;
use tempfile::{NamedTempFile, TempPath};

use super::remote::Object;
use crate::format::LocalFile;
use crate::{Error, Result};

/// File times tick coarsely, so a file this new could change again and keep its time.
const LOCAL_TICK: Duration = Duration::from_millis(20);
const DOWNLOAD_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Input {
    /// Its path or URL, for messages.
    pub(crate) name: String,
    pub(crate) size: u64,
    /// Differs once the file has changed. `None` if there is no telling.
    version: Option<String>,
    medium: Medium,
}

#[derive(Clone, Debug)]
enum Medium {
    Disk { path: PathBuf, stamp: String },
    Remote(Object),
    Copy(Arc<TempPath>),
}

fn stamp(file: &Metadata) -> String {
    let times = [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    format!("{} {} {} {times:?}", file.dev(), file.ino(), file.len())
}

impl Input {
    pub(super) fn on_disk(path: PathBuf, file: &Metadata) -> Input {
        let age = file.modified().ok().and_then(|time| SystemTime::now().duration_since(time).ok());
        Input {
            name: path.display().to_string(),
            size: file.len(),
            version: age.is_none_or(|age| age > LOCAL_TICK).then(|| stamp(file)),
            medium: Medium::Disk { path, stamp: stamp(file) },
        }
    }

    pub(super) fn remote(name: String, object: Object) -> Input {
        Input { name, size: object.size(), version: object.version(), medium: Medium::Remote(object) }
    }

    /// Keeps what can be read only once, such as a pipe, in a temporary file.
    pub(super) fn spooled(name: String, mut bytes: impl Read) -> Result<Input> {
        Input::copied(name, |mut copy| io::copy(&mut bytes, &mut copy).map(drop))
    }

    pub(super) fn copied(name: String, fill: impl FnOnce(&File) -> io::Result<()>) -> Result<Input> {
        let label = Path::new(&name);
        let copy = NamedTempFile::with_prefix("basalt-")
            .map_err(|error| Error::file(label, format!("cannot make a temporary copy: {error}")))?;
        let size =
            fill(copy.as_file()).and_then(|()| copy.as_file().metadata()).map_err(Error::io(label))?.len();
        Ok(Input { name, size, version: None, medium: Medium::Copy(Arc::new(copy.into_temp_path())) })
    }

    /// The name, as errors take it.
    pub(crate) fn label(&self) -> &Path {
        Path::new(&self.name)
    }

    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.medium, Medium::Remote(_))
    }

    pub(super) fn is_same_version(&self, other: &Input) -> bool {
        self.version.is_some()
            && (&self.name, self.size, &self.version) == (&other.name, other.size, &other.version)
    }

    /// `None` for a remote file.
    pub(crate) fn local(&self) -> Option<LocalFile> {
        let path = match &self.medium {
            Medium::Disk { path, .. } => path.clone(),
            Medium::Copy(path) => path.to_path_buf(),
            Medium::Remote(_) => return None,
        };
        Some(LocalFile { path, name: self.name.clone() })
    }

    /// A copy on this machine, unless it is here already.
    pub(crate) fn downloaded(&self) -> Result<Input> {
        if !self.is_remote() {
            return Ok(self.clone());
        }
        Input::copied(self.name.clone(), |copy| {
            (0..self.size.div_ceil(DOWNLOAD_BYTES)).into_par_iter().try_for_each(|piece| {
                let start = piece * DOWNLOAD_BYTES;
                copy.write_all_at(&self.read(start..self.size.min(start + DOWNLOAD_BYTES))?, start)
            })
        })
    }

    pub(crate) fn check_unchanged(&self) -> io::Result<()> {
        match &self.medium {
            Medium::Disk { path, stamp: listed } if stamp(&path.metadata()?) != *listed => Err(changed()),
            _ => Ok(()),
        }
    }

    pub(crate) fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.size {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short or damaged"));
        }
        let path: &Path = match &self.medium {
            _ if range.is_empty() => return Ok(Bytes::new()),
            Medium::Remote(object) => return object.read(range),
            Medium::Disk { path, .. } => path,
            Medium::Copy(path) => path,
        };
        // Opened anew each time, so that a table of many files holds no descriptors.
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let outcome = File::open(path)?.read_exact_at(&mut bytes, range.start);
        self.check_unchanged().and(outcome)?;
        Ok(bytes.into())
    }
}

pub(super) fn changed() -> io::Error {
    io::Error::other("it changed while it was being read")
}
