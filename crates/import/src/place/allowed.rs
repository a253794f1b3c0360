//! The places where files may be used.
//!
//! **Invariant:** a refusal reads the same whether or not the file exists, and nothing outside is opened, listed or
//! fetched to decide on it. Paths are judged as they are at that moment: whoever can make links in an allowed folder
//! is trusted not to swap them in mid-query.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use url::Url;

use super::{Location, WILDCARDS};
use crate::{Error, Result};

/// It shows the process's environment and its open files.
const PROCESS_FOLDER: &str = "/proc";
/// Escapes of `/`, `\`, `%` and NUL, by which a web server may read a path otherwise than we do.
const AMBIGUOUS_ESCAPES: [&str; 4] = ["%2f", "%5c", "%25", "%00"];

/// By default, every place.
#[derive(Clone, Debug, Default)]
pub struct Places(Option<Arc<Listed>>);

/// All paths are absolute and free of links.
#[derive(Clone, Debug, Default)]
struct Listed {
    folders: Vec<PathBuf>,
    /// The folders that a path may pass through on its way to those.
    approaches: Vec<PathBuf>,
    exceptions: Vec<PathBuf>,
    /// Buckets and prefixes.
    buckets: Vec<(String, String)>,
    sites: Vec<Url>,
}

impl Places {
    /// What is under these folders and URLs.
    pub fn only(places: &[String]) -> Result<Places> {
        let mut listed = Listed { exceptions: vec![PROCESS_FOLDER.into()], ..Listed::default() };
        for place in places {
            listed.add(Location::parse(place)?)?;
        }
        Ok(Places(Some(Arc::new(listed))))
    }

    /// Without an existing file or folder, unless every place is allowed.
    pub fn except(mut self, path: &Path) -> Places {
        if let (Some(listed), Ok(path)) = (&mut self.0, path.canonicalize()) {
            Arc::make_mut(listed).exceptions.push(path);
        }
        self
    }

    pub(super) fn is_everywhere(&self) -> bool {
        self.0.is_none()
    }

    /// Whether it may be read. The files in a folder or a pattern are checked as they are listed.
    pub(super) fn check(&self, location: &Location) -> Result<()> {
        let Some(listed) = &self.0 else { return Ok(()) };
        let is_allowed = match location {
            Location::Path(path) => listed.resolved(path).is_some(),
            Location::S3 { bucket, key } => {
                listed.buckets.iter().any(|(own, prefix)| own == bucket && is_under(key, prefix))
            }
            Location::Http(url) => Url::parse(url).is_ok_and(|url| self.has_url(&url)),
            Location::Standard => false,
        };
        if is_allowed { Ok(()) } else { Err(Error::Forbidden { path: location.label() }) }
    }

    pub(super) fn check_path(&self, path: &Path) -> Result<()> {
        self.check(&Location::Path(path.to_owned()))
    }

    /// Whether it may be written.
    pub fn check_output(&self, location: &Location) -> Result<()> {
        if let (Some(listed), Location::Path(path)) = (&self.0, location)
            // It is first written beside its place.
            && !listed.resolved(path).is_some_and(|own| own.parent().is_some_and(|beside| listed.holds(beside)))
        {
            return Err(Error::Forbidden { path: path.clone() });
        }
        self.check(location)
    }

    pub(super) fn has_url(&self, url: &Url) -> bool {
        let Some(listed) = &self.0 else { return true };
        let holds = |site: &Url| {
            let below = url.path().get(site.path().len()..).unwrap_or_default().to_ascii_lowercase();
            site.origin() == url.origin()
                && is_under(url.path(), site.path())
                && !AMBIGUOUS_ESCAPES.iter().any(|escape| below.contains(escape))
                // Some servers ignore what follows a semicolon, and so take `..;` for `..`.
                && !below.replace("%2e", ".").split('/').any(|name| name.starts_with(".."))
        };
        listed.sites.iter().any(holds)
    }
}

/// By whole names, so `sales` does not hold `sales-2024`.
fn is_under(path: &str, folder: &str) -> bool {
    let folder = folder.trim_end_matches('/');
    let is_below = path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    (folder.is_empty() || is_below) && !path.split('/').any(|name| name == "..")
}

impl Listed {
    fn add(&mut self, place: Location) -> Result<()> {
        let label = place.label();
        let mistake = |problem: &dyn ToString| Error::file(&label, problem.to_string());
        match place {
            Location::Path(path) if path.is_dir() => {
                let folder = path.canonicalize().map_err(|error| mistake(&error))?;
                let spelt = std::path::absolute(&path).map_err(|error| mistake(&error))?;
                for on_the_way in spelt.ancestors().filter_map(|path| path.canonicalize().ok()) {
                    self.approaches.extend(on_the_way.ancestors().map(Path::to_owned));
                }
                self.folders.push(folder);
            }
            Location::Path(_) | Location::Standard => return Err(mistake(&"there is no such folder")),
            Location::S3 { key, .. } if key.contains(WILDCARDS) => {
                return Err(mistake(&"give a prefix, not a pattern"));
            }
            Location::S3 { bucket, key } => self.buckets.push((bucket, key)),
            Location::Http(url) => match Url::parse(&url).map_err(|error| mistake(&error))? {
                url if url.query().is_some() => return Err(mistake(&"give a prefix without a query")),
                url => self.sites.push(url),
            },
        }
        Ok(())
    }

    fn holds(&self, path: &Path) -> bool {
        let is_in = |places: &[PathBuf]| places.iter().any(|place| path.starts_with(place));
        is_in(&self.folders) && !is_in(&self.exceptions)
    }

    /// Where `path` leads, if it is inside and takes no detour: `a/../b` would tell whether `a` exists.
    fn resolved(&self, path: &Path) -> Option<PathBuf> {
        let mut at = if path.is_absolute() { "/".into() } else { std::env::current_dir().ok()? };
        for part in path.components() {
            let Component::Normal(name) = part else {
                _ = part == Component::ParentDir && at.pop();
                continue;
            };
            at.push(name);
            match at.symlink_metadata().map_err(|error| error.kind()) {
                Ok(found) if found.is_symlink() => at = at.canonicalize().ok()?,
                // Opening it will fail likewise, or it is a pattern or a new file.
                Ok(_) | Err(ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied) => {
                }
                Err(_) => return None,
            }
            if !self.holds(&at) && !self.approaches.contains(&at) {
                return None;
            }
        }
        self.holds(&at).then_some(at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_under_a_prefix_by_its_origin_and_whole_names() {
        let places = Places::only(&["https://data.example/open".into(), "s3://lake/sales/".into()]).unwrap();
        let is_allowed = |url: &str| places.check(&Location::parse(url).unwrap()).is_ok();
        for url in [
            "https://data.example/open/a.csv",
            "HTTPS://DATA.example:443/open/b/../a%20b.csv?signature=%2F",
            "s3://lake/sales",
            "s3a://lake/sales/*/a.csv",
        ] {
            assert!(is_allowed(url), "{url}");
        }
        for url in [
            "http://data.example/open/a.csv",
            "https://data.example:444/open/a.csv",
            "https://data.example.other.example/open/a.csv",
            "https://data.example@other.example/open/a.csv",
            "https://other.example\\@data.example/open/a.csv",
            "https://other.example#data.example/open/a.csv",
            "https://data.example/opened/a.csv",
            "https://data.example/open/../a.csv",
            "https://data.example/open/%2e%2E/a.csv",
            "https://data.example/open/..%2Fa.csv",
            "https://data.example/open/b%2F..%2F..%2Fa.csv",
            "https://data.example/open/%252e%252e/a.csv",
            "https://data.example/open/..;/a.csv",
            "https://data.example/open\\..\\a.csv",
            "s3://lakes/sales/a.csv",
            "s3://lake/sales-2024/a.csv",
            "s3://lake/sales*/a.csv",
            "s3://lake/sales/../a.csv",
            "s3://lake",
            "file:///",
            "-",
        ] {
            assert!(!is_allowed(url), "{url}");
        }
    }
}
