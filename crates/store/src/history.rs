//! What becomes of rows: how a write that began some commits ago finds its rows again.
//!
//! **Invariant:** rows keep their order. An update leaves a row in its place, and new rows come last. So the
//! positions that were deleted are enough to follow all the others.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

/// The net change to the rows that a version of a table had. Positions are in that version, and ascend.
#[derive(Clone, Debug, Default)]
pub(crate) struct Edits {
    /// How many rows it had.
    rows: u64,
    pub(crate) deleted: Vec<u64>,
    pub(crate) updated: Vec<u64>,
    /// The columns that any update has set.
    pub(crate) columns: BTreeSet<usize>,
}

impl Edits {
    pub(crate) fn of_table_with(rows: u64) -> Edits {
        Edits { rows, ..Edits::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.deleted.is_empty() && self.updated.is_empty()
    }

    /// How many of the rows are left, which is also where appended ones start.
    pub(crate) fn survivors(&self) -> u64 {
        self.rows - self.deleted.len() as u64
    }

    /// Notes a delete of `rows`, which are positions after the edits so far.
    pub(crate) fn delete(&mut self, rows: &[u64]) {
        let rows = self.before(rows);
        self.updated.retain(|row| rows.binary_search(row).is_err());
        unite(&mut self.deleted, rows);
    }

    /// As [`Self::delete`], for an update.
    pub(crate) fn update(&mut self, rows: &[u64], columns: &[usize]) {
        let rows = self.before(rows);
        unite(&mut self.updated, rows);
        self.columns.extend(columns);
    }

    /// Where rows that were not deleted are now.
    pub(crate) fn after(&self, rows: &[u64]) -> Vec<u64> {
        rows.iter().map(|&row| row - self.deleted.partition_point(|&gone| gone < row) as u64).collect()
    }

    /// Where rows were. Appended ones are left out.
    fn before(&self, rows: &[u64]) -> Vec<u64> {
        let mut skipped = 0;
        let original = |&row: &u64| {
            while self.deleted.get(skipped).is_some_and(|&gone| gone <= row + skipped as u64) {
                skipped += 1;
            }
            row + skipped as u64
        };
        rows.iter().take_while(|&&row| row < self.survivors()).map(original).collect()
    }

    fn touches(&self, row: &u64) -> bool {
        self.deleted.binary_search(row).is_ok() || self.updated.binary_search(row).is_ok()
    }
}

fn unite(rows: &mut Vec<u64>, more: Vec<u64>) {
    rows.extend(more);
    // The stable sort merges two ascending runs in one pass.
    rows.sort();
    rows.dedup();
}

/// A version's place among a table's commits. Versions that differ only by appends have the same.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// The last generation that did anything but append to the table. Other processes see only this.
    pub(crate) rewritten: u64,
    link: Arc<Link>,
}

/// Links lead forwards, so that edits are forgotten as soon as no older version is held.
#[derive(Default)]
struct Link(OnceLock<(Arc<Edits>, Arc<Link>)>);

/// Why rows cannot be followed.
pub(crate) enum Lost {
    RowChanged,
    NoRecord,
}

impl History {
    pub(crate) fn starting_at(rewritten: u64) -> History {
        History { rewritten, link: Arc::default() }
    }

    /// Notes that a commit has led from this to `next`.
    pub(crate) fn record(&self, edits: Arc<Edits>, next: &History) {
        let _ = self.link.0.set((edits, next.link.clone()));
    }

    /// Where `rows` are in the version that has `latest`, provided that no commit has changed them.
    pub(crate) fn follow(&self, rows: &[u64], latest: &History) -> Result<Vec<u64>, Lost> {
        let (mut link, mut rows) = (&self.link, rows.to_vec());
        while !rows.is_empty() && !Arc::ptr_eq(link, &latest.link) {
            let (edits, next) = link.0.get().ok_or(Lost::NoRecord)?;
            if rows.iter().any(|row| edits.touches(row)) {
                return Err(Lost::RowChanged);
            }
            (link, rows) = (next, edits.after(&rows));
        }
        Ok(rows)
    }
}

// A chain may be as long as a transaction is old, so neither of these may recurse.

impl Drop for Link {
    fn drop(&mut self) {
        let mut next = self.0.take();
        while let Some(mut link) = next.and_then(|(_, link)| Arc::into_inner(link)) {
            next = link.0.take();
        }
    }
}

impl std::fmt::Debug for Link {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Link")
    }
}
