//! Where a write keeps its large files until it commits, without holding up any other writer.
//!
//! **Invariant:** the files `staged/ID-*` are in use exactly while `staged/ID` is locked.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::error::IoContext;
use crate::{Result, disk};

const STAGED: &str = "staged";

#[derive(Debug)]
pub(crate) struct Stage {
    folder: PathBuf,
    /// The id and its lock, from the first file on.
    claim: Mutex<Option<(String, File)>>,
    files: AtomicU64,
    /// The memory that writing the files may take.
    pub(crate) memory_budget: usize,
}

/// The place of a staged file, which is removed with it unless a commit has moved it away.
#[derive(Debug)]
pub(crate) struct StagedPath {
    pub(crate) path: PathBuf,
    _stage: Arc<Stage>,
}

impl Stage {
    pub(crate) fn new(database: &Path, memory_budget: usize) -> Arc<Stage> {
        Arc::new(Stage {
            folder: database.join(STAGED),
            claim: Mutex::new(None),
            files: AtomicU64::new(0),
            memory_budget,
        })
    }

    pub(crate) fn new_path(self: &Arc<Self>) -> Result<StagedPath> {
        let mut claim = self.claim.lock();
        let (id, _) = match &mut *claim {
            Some(claim) => claim,
            none => none.insert(self.claim_id()?),
        };
        let name = format!("{id}-{:06}.parquet", self.files.fetch_add(1, Relaxed));
        Ok(StagedPath { path: self.folder.join(name), _stage: self.clone() })
    }

    fn claim_id(&self) -> Result<(String, File)> {
        disk::create_folder(&self.folder)?;
        loop {
            let id = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
            let path = self.folder.join(&id);
            let file = disk::open_for_locking(&path).or_cannot("create", &path)?;
            file.lock().or_cannot("lock", &path)?;
            // A sweep may have found it before it was locked.
            if path.exists() {
                return Ok((id, file));
            }
        }
    }

    /// Removes what killed processes have left.
    pub(crate) fn sweep(database: &Path) -> Result<()> {
        let folder = database.join(STAGED);
        for name in disk::list(&folder)? {
            let id = name.split('-').next().unwrap_or_default();
            if id.len() != 16 || u64::from_str_radix(id, 16).is_err() {
                continue;
            }
            let path = folder.join(id);
            let claim = disk::open_for_locking(&path).or_cannot("open", &path)?;
            if claim.try_lock().is_ok() {
                disk::remove(&folder.join(&name))?;
                disk::remove(&path)?;
            }
        }
        Ok(())
    }
}

// What these two fail to remove, a sweep will.

impl Drop for StagedPath {
    fn drop(&mut self) {
        let _ = disk::remove(&self.path);
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if let Some((id, _)) = self.claim.get_mut() {
            let _ = disk::remove(&self.folder.join(id));
        }
    }
}
