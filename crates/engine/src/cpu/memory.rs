//! The memory of the CPU's operators. Under a limit, sorts and group-bys spill to temporary files.

use std::sync::Arc;

use datafusion::execution::{
    SessionState, TaskContext,
    memory_pool::GreedyMemoryPool,
    runtime_env::{RuntimeEnv, RuntimeEnvBuilder},
};

use crate::Result;

/// One pool for all of a database's queries, if there is a limit.
#[derive(Clone)]
pub(crate) struct Memory(Option<Arc<RuntimeEnv>>);

impl Memory {
    pub fn new(limit: Option<usize>) -> Result<Self> {
        let pool = |bytes| {
            RuntimeEnvBuilder::new().with_memory_pool(Arc::new(GreedyMemoryPool::new(bytes))).build_arc()
        };
        Ok(Self(limit.map(pool).transpose()?))
    }

    pub(super) fn context(&self, state: &SessionState) -> Arc<TaskContext> {
        let context = TaskContext::from(state);
        Arc::new(self.0.iter().cloned().fold(context, TaskContext::with_runtime))
    }
}
