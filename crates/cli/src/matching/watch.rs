//! Noticing that a file has changed. Looking at its metadata works on any file system, and however the
//! file is replaced.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(50);

/// What differs between two versions of a file. `None` within if it is missing.
#[derive(Clone, Copy, PartialEq)]
pub struct Version(Option<(u64, u64, i64, i64)>);

impl Version {
    pub fn of(path: &Path) -> Self {
        Self(fs::metadata(path).ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec())))
    }

    /// Waits for another version that has stayed the same for a moment, as one being written does not.
    pub fn next(self, path: &Path) -> Self {
        let mut last = self;
        loop {
            thread::sleep(INTERVAL);
            let now = Self::of(path);
            if now != self && now == last {
                return now;
            }
            last = now;
        }
    }
}
