//! When and where this crate uses threads.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// With fewer rows than this, waking other threads costs more than it saves.
pub(crate) const PARALLEL_ROWS: usize = 1 << 17;

/// Runs `work`, which may use rayon, from a thread that holds a lock or is initialising a cell.
///
/// A rayon worker that waits runs other queued jobs meanwhile, and one of those may want the same lock;
/// or every worker may be blocked on it, leaving none for `work`. So `work` gets a pool of its own and
/// the caller really sleeps. In turn, `work` must not wait for any lock that is held around this call.
pub fn isolated<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    static POOL: LazyLock<ThreadPool> = LazyLock::new(|| {
        let pool = ThreadPoolBuilder::new().thread_name(|index| format!("basalt-column-{index}"));
        pool.build().expect("the system can start threads")
    });
    if rayon::current_thread_index().is_none() {
        return POOL.install(work);
    }
    std::thread::scope(|scope| scope.spawn(|| POOL.install(work)).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Whether a job is large enough to share between threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Threads {
    One,
    All,
}

impl Threads {
    pub(crate) fn for_rows(rows: usize) -> Threads {
        if rows < PARALLEL_ROWS { Threads::One } else { Threads::All }
    }

    pub(crate) fn map<T: Sync, R: Send>(self, items: &[T], f: impl Fn(&T) -> R + Send + Sync) -> Vec<R> {
        match self {
            Threads::One => items.iter().map(f).collect(),
            Threads::All => items.par_iter().map(f).collect(),
        }
    }

    /// Runs `work` [`isolated`] if it may use rayon.
    pub(crate) fn isolate<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        match self {
            Threads::One => work(),
            Threads::All => isolated(work),
        }
    }
}
