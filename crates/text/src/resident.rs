//! Tables that both devices read.

use std::{
    ops::Deref,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use basalt_device::{CacheClaim, Lease, Result, abi::Address};
use bytemuck::Pod;
use parking_lot::Mutex;

/// This crate's keys in a device's cache have this bit, which no column's has.
pub(crate) const TEXT_KEY: u64 = 1 << 56;

/// An immutable array on the host. A GPU gets a copy in its cache on first use, which goes when this does.
pub(crate) struct Resident<T> {
    values: Vec<T>,
    key: u64,
    claims: Mutex<Vec<CacheClaim>>,
}

impl<T> From<Vec<T>> for Resident<T> {
    fn from(mut values: Vec<T>) -> Self {
        static NEXT_KEY: AtomicU64 = AtomicU64::new(TEXT_KEY + 1);
        values.shrink_to_fit();
        Self { values, key: NEXT_KEY.fetch_add(1, Relaxed), claims: Mutex::default() }
    }
}

impl<T> Deref for Resident<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

impl<T: Pod> Resident<T> {
    /// The copy on the lease's device, which stays there until the lease ends.
    pub fn on(&self, lease: &Lease) -> Result<Address> {
        // The lock keeps a stream's workers from each sending a copy.
        let mut claims = self.claims.lock();
        if let Some(buffer) = lease.pin(self.key) {
            return Ok(buffer.address());
        }
        if !claims.iter().any(|claim| claim.is_on(lease)) {
            claims.push(lease.claim(self.key));
        }
        Ok(lease.cached(self.key, size_of_val(&self[..]), &copier(self))?.address())
    }
}

/// Produces an upload from `values`.
pub(crate) fn copier<T: Pod>(values: &[T]) -> impl Fn(usize, &mut [u8]) {
    let bytes: &[u8] = bytemuck::cast_slice(values);
    move |first, out| out.copy_from_slice(&bytes[first..][..out.len()])
}
