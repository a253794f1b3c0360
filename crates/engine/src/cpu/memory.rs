//! The memory of the CPU's operators. Under a limit, sorts and group-bys spill to temporary files.

use std::sync::Arc;

use datafusion::execution::{
    SessionState, TaskContext,
    memory_pool::{FairSpillPool, GreedyMemoryPool, MemoryPool},
    runtime_env::{RuntimeEnv, RuntimeEnvBuilder},
};

use crate::Result;

/// One input of a join may be held outside the pools if it takes at most this part of one.
const SPARE_SHARE: usize = 16;
const BYTES_PER_VALUE: usize = 16;

/// The pools of all of a database's queries, if there is a limit.
#[derive(Clone)]
pub(crate) struct Memory {
    /// Goes to whoever asks first, which suits a plan that fits.
    greedy: Option<Arc<RuntimeEnv>>,
    /// For a plan that did not fit: no operator that can spill takes what another needs to start.
    fair: Option<Arc<RuntimeEnv>>,
    limit: Option<usize>,
}

impl Memory {
    pub fn new(limit: Option<usize>) -> Result<Self> {
        let with = |pool: Arc<dyn MemoryPool>| RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc();
        Ok(Self {
            greedy: limit.map(|bytes| with(Arc::new(GreedyMemoryPool::new(bytes)))).transpose()?,
            fair: limit.map(|bytes| with(Arc::new(FairSpillPool::new(bytes)))).transpose()?,
            limit,
        })
    }

    /// The rows of so many columns that may be held without being accounted for, if there is a limit.
    pub fn spare_rows(&self, columns: usize) -> Option<usize> {
        self.limit.map(|bytes| bytes / SPARE_SHARE / (columns.max(1) * BYTES_PER_VALUE))
    }

    pub(super) fn is_limited(&self) -> bool {
        self.limit.is_some()
    }

    pub(super) fn context(&self, state: &SessionState, is_fair: bool) -> Arc<TaskContext> {
        let pool = if is_fair { &self.fair } else { &self.greedy };
        Arc::new(pool.iter().cloned().fold(TaskContext::from(state), TaskContext::with_runtime))
    }
}
