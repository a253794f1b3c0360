//! Files that stay open between statements, with what has been read of them.
//!
//! **Invariant:** what is kept is used only after a new listing has shown every file to be unchanged.

use std::sync::Arc;

use basalt_column::{Column, Segment};
use basalt_import::{Dataset, Listing};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::Request;
use crate::Result;

/// Each holds its footers, and perhaps a temporary copy.
const MAX_OPEN: usize = 32;

pub(super) struct OpenFiles {
    pub request: Request,
    pub dataset: Arc<Dataset>,
    listing: Listing,
    pub kept: Mutex<Kept>,
}

#[derive(Default)]
pub(super) struct Kept {
    /// By group.
    pub rows: HashMap<usize, usize>,
    /// By group and column.
    pub segments: HashMap<(usize, usize), Vec<Arc<Segment>>>,
    /// Columns of all groups. A GPU keeps its copy of one for as long as it is the same.
    pub whole: HashMap<usize, Arc<Column>>,
}

pub(crate) struct FileCache {
    limit: Option<usize>,
    /// The most recently used is last.
    open: Mutex<Vec<Arc<OpenFiles>>>,
}

impl FileCache {
    /// `limit` is the bytes for columns, if the database has a limit.
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, open: Mutex::default() }
    }

    /// The bytes that the columns of files may take.
    pub(super) fn budget(&self) -> usize {
        self.limit.unwrap_or_else(|| basalt_store::host_memory() / 2)
    }

    pub(super) fn open(
        &self,
        request: Request,
        listing: Listing,
        may_sample: bool,
    ) -> Result<Arc<OpenFiles>> {
        // Rejected rows are written down as the files are opened, so that has to happen each time.
        let has_rejects = request.options.iter().any(|option| option.0.eq_ignore_ascii_case("rejects"));
        let known = self.open.lock().extract_if(.., |open| open.request == request).last();
        let is_good = |open: &Arc<OpenFiles>| {
            !has_rejects && open.listing.is_same_as(&listing) && (may_sample || !open.dataset.is_sampled())
        };
        let files = match known.filter(is_good) {
            Some(known) => known,
            None => {
                let options = request.options()?;
                let options = if may_sample { options.trusting_a_sample() } else { options };
                let dataset = Arc::new(Dataset::open(&listing, &options)?);
                Arc::new(OpenFiles { request, dataset, listing, kept: Mutex::default() })
            }
        };
        let mut open = self.open.lock();
        open.push(files.clone());
        let excess = open.len().saturating_sub(MAX_OPEN);
        open.drain(..excess);
        Ok(files)
    }

    /// Lets go of the columns of the files least recently used, until the rest fit the budget.
    pub(super) fn trim(&self) {
        let mut left = self.budget();
        for open in self.open.lock().iter().rev() {
            let mut kept = open.kept.lock();
            match left.checked_sub(kept.segments.values().flatten().map(|segment| segment.bytes()).sum()) {
                Some(rest) => left = rest,
                None => *kept = Kept { rows: std::mem::take(&mut kept.rows), ..Kept::default() },
            }
        }
    }
}
