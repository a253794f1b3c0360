//! One file, on this machine.

use std::path::{Path, PathBuf};

use super::{Input, Listing, Location, Places};
use crate::{Error, Result};

/// The path of a file, or of a temporary copy that is removed with this.
pub struct Download {
    path: PathBuf,
    _copy: Input,
}

impl AsRef<Path> for Download {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl Location {
    /// The one file that this names, which is copied if it is remote.
    pub fn download(&self) -> Result<Download> {
        let not_one = || Error::file(&self.label(), "it is not one file");
        let [file] = &Listing::of(std::slice::from_ref(self), &Places::default())?.0[..] else {
            return Err(not_one());
        };
        let copy = file.downloaded()?;
        Ok(Download { path: copy.local().ok_or_else(not_one)?.path, _copy: copy })
    }
}
