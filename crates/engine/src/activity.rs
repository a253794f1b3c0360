//! The statements that a database is running.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Instant};

use parking_lot::Mutex;

/// A statement's text is kept up to this many characters.
const MAX_TEXT: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum State {
    Planning,
    /// For a GPU.
    Queued,
    OnCpu,
    OnGpu(usize),
    OnWorkers,
    /// For its reader to ask for more rows.
    Paused,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Planning => f.write_str("planning"),
            Self::Queued => f.write_str("queued"),
            Self::Paused => f.write_str("waiting for its reader"),
            Self::OnCpu => f.write_str("on the CPU"),
            Self::OnWorkers => f.write_str("on the workers"),
            Self::OnGpu(ordinal) => write!(f, "on GPU {ordinal}"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Running {
    pub user: String,
    pub sql: String,
    pub started: Instant,
    pub state: State,
}

/// The statements by number, and the last number given.
#[derive(Clone, Default)]
pub(crate) struct Activity(Arc<Mutex<(BTreeMap<u64, Running>, u64)>>);

/// Lists a statement until it is dropped.
pub(crate) struct Entry(Activity, u64);

impl Activity {
    pub fn begin(&self, user: &str, sql: &str) -> Entry {
        let running = Running {
            user: user.into(),
            sql: sql.trim().chars().take(MAX_TEXT).collect(),
            started: Instant::now(),
            state: State::Planning,
        };
        let (statements, last) = &mut *self.0.lock();
        *last += 1;
        statements.insert(*last, running);
        Entry(self.clone(), *last)
    }

    pub fn list(&self) -> BTreeMap<u64, Running> {
        self.0.lock().0.clone()
    }

    pub fn count(&self, state: State) -> usize {
        self.0.lock().0.values().filter(|running| running.state == state).count()
    }
}

impl Entry {
    pub fn set(&self, state: State) {
        self.0.0.lock().0.entry(self.1).and_modify(|running| running.state = state);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.0.lock().0.remove(&self.1);
    }
}
