//! Where files are: on this machine, behind a URL, or on a standard stream.
//!
//! This module knows nothing about what is in them.

mod allowed;
mod credentials;
mod download;
mod input;
mod listing;
mod output;
mod remote;

use std::fmt;
use std::path::{Path, PathBuf};

pub use self::allowed::Places;
pub use self::download::Download;
pub(crate) use self::input::Input;
pub use self::listing::{Listing, take_standard_input};
pub(crate) use self::output::{NewFolder, Output};
pub(crate) use self::remote::on_many_threads;
use crate::{Error, Result};

/// What a user has named: a file, a folder or a pattern.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    Path(PathBuf),
    S3 {
        bucket: String,
        key: String,
    },
    Http(String),
    /// Standard input when read, and standard output when written.
    Standard,
}

impl Location {
    pub fn parse(text: impl AsRef<Path>) -> Result<Location> {
        let path = text.as_ref();
        let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let url = path.to_str().and_then(|text| text.split_once("://")).filter(|url| is_scheme(url.0));
        let Some((scheme, rest)) = url else { return Location::local(path) };
        match scheme.to_lowercase().as_str() {
            "s3" | "s3a" => match rest.split_once('/').unwrap_or((rest, "")) {
                ("", _) => Err(Error::file(path, "it names no bucket")),
                (bucket, key) => Ok(Location::S3 { bucket: bucket.into(), key: key.into() }),
            },
            "http" | "https" => Ok(Location::Http(path.display().to_string())),
            "file" => Ok(Location::Path(rest.into())),
            _ => Err(Error::file(path, "only s3://, https://, http:// and file:// URLs are supported")),
        }
    }

    fn local(path: &Path) -> Result<Location> {
        Ok(match (path.to_str(), path.strip_prefix("~")) {
            (Some(""), _) => return Err(Error::file(Path::new("''"), "a file's name cannot be empty")),
            (Some("-" | "/dev/stdin" | "/dev/stdout"), _) => Location::Standard,
            (_, Ok(rest)) => {
                let home = std::env::home_dir().ok_or_else(|| Error::file(path, "HOME is not set"))?;
                Location::Path(home.join(rest))
            }
            _ => Location::Path(path.to_owned()),
        })
    }

    /// As messages show it.
    pub(crate) fn label(&self) -> PathBuf {
        self.to_string().into()
    }

    /// The name of a table that holds it: `sales.snappy.parquet`, `sales/*.csv` and `sales_*.csv` are `sales`,
    /// but `sales.2024.csv` is `sales.2024`.
    pub fn table_name(&self) -> String {
        let label = match self {
            Location::Standard => return "stdin".to_owned(),
            Location::Path(path) if path.file_name().is_none() => path.canonicalize().unwrap_or_default(),
            _ => self.label(),
        };
        let text = label.to_string_lossy();
        let (is_file, is_folder) = match self {
            Location::Path(path) => (path.is_file(), path.is_dir()),
            _ => (false, text.ends_with('/')),
        };
        let fixed = text.split_once(WILDCARDS).filter(|_| !is_file && !is_folder).map(|parts| parts.0);
        let mut names = fixed.unwrap_or(&text).rsplit('/').filter(|name| !matches!(*name, "" | "." | ".."));
        let name = match fixed {
            Some(_) => names
                .find(|name| !name.contains('='))
                .map(|name| name.trim_end_matches(|last: char| !last.is_alphanumeric())),
            None if is_folder => names.next().map(|name| name.trim_end_matches(".parquet")),
            None => names.next().map(without_extensions),
        };
        name.filter(|name| !name.is_empty()).unwrap_or("files").to_owned()
    }
}

const WILDCARDS: [char; 3] = ['*', '?', '['];

fn without_extensions(name: &str) -> &str {
    fn without_codec(name: &str) -> &str {
        let codecs = ["snappy", "zstd", "zst", "gz", "gzip", "lz4"];
        let is_codec = |extension: &str| codecs.iter().any(|codec| codec.eq_ignore_ascii_case(extension));
        name.rsplit_once('.').filter(|parts| is_codec(parts.1)).map_or(name, |parts| parts.0)
    }
    let name = without_codec(name);
    without_codec(name.rsplit_once('.').filter(|parts| !parts.0.is_empty()).map_or(name, |parts| parts.0))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Path(path) => path.display().fmt(f),
            Location::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
            // A query may hold a signature, and hides the extension.
            Location::Http(url) => f.write_str(url.split(['?', '#']).next().unwrap_or(url)),
            Location::Standard => f.write_str("standard input"),
        }
    }
}
