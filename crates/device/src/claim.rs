//! Cache entries that end with their owner, rather than wait to be evicted.

use std::sync::Arc;

use crate::{Lease, scheduler::Device};

/// Takes an entry out of one device's cache when it is dropped. Leases that have pinned it keep their hold.
pub struct CacheClaim {
    device: Arc<Device>,
    key: u64,
}

impl Lease {
    pub fn claim(&self, key: u64) -> CacheClaim {
        CacheClaim { device: self.device.clone(), key }
    }
}

impl CacheClaim {
    pub fn is_on(&self, lease: &Lease) -> bool {
        Arc::ptr_eq(&self.device, &lease.device)
    }
}

impl Drop for CacheClaim {
    fn drop(&mut self) {
        self.device.budget.cache.lock().remove(self.key);
    }
}
