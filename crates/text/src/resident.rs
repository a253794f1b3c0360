//! Tables that both devices read.

use std::{
    cell::RefCell,
    ops::Deref,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use basalt_device::{Buffer, CacheClaim, Lease, Result, abi::Address};
use bytemuck::Pod;
use parking_lot::Mutex;

use crate::characters::WORD_CHARACTERS;

/// This crate's keys in a device's cache have this bit, which no column's has.
const TEXT_KEY: u64 = basalt_device::UNOWNED_KEY;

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

/// Finds arrays on a lease's device. Their addresses are good for as long as this lives.
pub(crate) struct Tables<'a> {
    lease: &'a Lease,
    held: RefCell<Vec<Buffer>>,
}

impl<'a> Tables<'a> {
    pub fn new(lease: &'a Lease) -> Self {
        Self { lease, held: RefCell::default() }
    }

    pub fn get<T: Pod>(&self, array: &Resident<T>) -> Result<Address> {
        // The lock also keeps a stream's workers from each sending a copy.
        let mut claims = array.claims.lock();
        if !claims.iter().any(|claim| claim.is_on(self.lease)) {
            claims.push(self.lease.claim(array.key));
        }
        self.cached(array.key, array)
    }

    pub fn word_characters(&self) -> Result<Address> {
        self.cached(TEXT_KEY, &WORD_CHARACTERS)
    }

    fn cached<T: Pod>(&self, key: u64, values: &[T]) -> Result<Address> {
        let buffer = self.lease.cached(key, size_of_val(values), &copier(values))?;
        self.held.borrow_mut().push(buffer.clone());
        Ok(buffer.address())
    }
}

/// Produces an upload from `values`.
pub(crate) fn copier<T: Pod>(values: &[T]) -> impl Fn(usize, &mut [u8]) {
    let bytes: &[u8] = bytemuck::cast_slice(values);
    move |first, out| out.copy_from_slice(&bytes[first..][..out.len()])
}
