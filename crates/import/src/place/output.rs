//! Files and folders on their way to a place.
//!
//! **Invariant:** until one is published, its place is as it was. Pipes and devices cannot promise that.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempDir};

use super::{Location, remote};

pub(crate) enum Output {
    /// A hidden file beside its path.
    Beside(NamedTempFile, PathBuf),
    Upload(NamedTempFile, remote::Store, String),
    Stream(File),
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The umask takes its share of `mode`, as it does for any new file.
fn hidden(mode: u32) -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(".basalt-").permissions(Permissions::from_mode(mode));
    builder
}

/// Leaves out the temporary name that the library adds.
fn plain(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
        kind => kind.into(),
    }
}

impl Output {
    pub(crate) fn create(location: &Location) -> io::Result<Output> {
        match location {
            Location::Path(path) => Output::local(path),
            Location::S3 { key, .. } if key.is_empty() || key.ends_with('/') => {
                Err(io::Error::other("it is a folder: name a file"))
            }
            Location::S3 { bucket, key } => Ok(Output::Upload(
                NamedTempFile::with_prefix("basalt-")?,
                remote::bucket(bucket)?,
                key.clone(),
            )),
            Location::Http(_) => Err(io::Error::other("of URLs, only s3:// can be written")),
            Location::Standard => {
                io::stdout().flush()?;
                Ok(Output::Stream(io::stdout().as_fd().try_clone_to_owned()?.into()))
            }
        }
    }

    fn local(path: &Path) -> io::Result<Output> {
        let old = path.metadata().ok();
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") || old.as_ref().is_some_and(|old| old.is_dir())
        {
            return Err(io::Error::other("it is a folder: name a file, or use the option partition_by"));
        }
        if let Some(old) = &old {
            // This also refuses a file that is read-only, which a rename would not.
            let file = File::options().write(true).open(path)?;
            if !old.is_file() {
                return Ok(Output::Stream(file));
            }
        }
        // A link stays, and what it points to is replaced.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let file = hidden(0o666).tempfile_in(folder_of(&path)).map_err(plain)?;
        old.map(|old| file.as_file().set_permissions(old.permissions())).transpose()?;
        Ok(Output::Beside(file, path))
    }

    pub(crate) fn file(&self) -> &File {
        match self {
            Output::Beside(file, _) | Output::Upload(file, ..) => file.as_file(),
            Output::Stream(file) => file,
        }
    }

    pub(crate) fn publish(self) -> io::Result<()> {
        match self {
            Output::Beside(file, path) => {
                file.as_file().sync_all()?;
                file.persist(&path)?;
                File::open(folder_of(&path))?.sync_all()
            }
            Output::Upload(file, store, key) => remote::upload(file.reopen()?, store, &key),
            Output::Stream(_) => Ok(()),
        }
    }
}

/// A hidden folder beside its path.
pub(crate) struct NewFolder(TempDir, PathBuf);

impl NewFolder {
    pub(crate) fn create(path: &Path) -> io::Result<NewFolder> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if path.exists() && !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Err(io::Error::other("partitions need a new or an empty folder"));
        }
        Ok(NewFolder(hidden(0o777).tempdir_in(folder_of(&path)).map_err(plain)?, path))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn publish(mut self) -> io::Result<()> {
        std::fs::rename(self.path(), &self.1)?;
        self.0.disable_cleanup(true);
        File::open(folder_of(&self.1))?.sync_all()
    }
}
