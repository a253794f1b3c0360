//! Device memory, and who pays for it.
//!
//! **Invariant:** every live [`Buffer`] is charged to an [`Account`], and a device's accounts never
//! reserve more than its [`Budget`] allows. Cached columns are evicted to make room, unless a
//! lease has them pinned. Dropping is the only way to give anything back.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;

use crate::{DeviceError, Result, abi::Address, backend::Stream, cache::Cache};

pub(crate) struct Budget {
    limit: AtomicUsize,
    reserved: Arc<AtomicUsize>,
    pub cache: Mutex<Cache>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit.into(), reserved: Arc::default(), cache: Mutex::default() }
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
        while self.reserved() > limit && self.evict_one() {}
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    /// The bytes that could be reserved now, by evicting all that can be.
    pub fn available(&self) -> usize {
        self.limit().saturating_sub(self.unevictable())
    }

    pub fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn reserve(&self, bytes: usize) -> Result<()> {
        let limit = self.limit.load(Relaxed);
        let add = |reserved: usize| reserved.checked_add(bytes).filter(|&sum| sum <= limit);
        // Asking for nothing succeeds even above a lowered limit, so a lease can use what it has.
        while bytes > 0 && self.reserved.fetch_update(Relaxed, Relaxed, add).is_err() {
            // A caller may try a large request first, which must not empty the cache in vain.
            if add(self.unevictable()).is_none() || !self.evict_one() {
                return Err(self.shortage(bytes));
            }
        }
        Ok(())
    }

    fn shortage(&self, bytes: usize) -> DeviceError {
        let limit = self.limit.load(Relaxed);
        DeviceError::OutOfMemory { bytes, free: limit.saturating_sub(self.reserved()), limit }
    }

    fn unevictable(&self) -> usize {
        let cache = self.cache.lock();
        self.reserved().saturating_sub(cache.evictable())
    }

    fn evict_one(&self) -> bool {
        self.cache.lock().evict_one()
    }

    /// Allocates on `stream`, first growing the account if it is too small.
    pub fn allocate(&self, account: &Arc<Account>, stream: &Arc<dyn Stream>, bytes: usize) -> Result<Buffer> {
        let mut balance = account.balance.lock();
        let lacking = (balance.used + bytes).saturating_sub(balance.reserved);
        self.reserve(lacking)?;
        balance.reserved += lacking;
        // Another process may have taken memory that the budget counts on.
        let address = loop {
            match stream.allocate(bytes)? {
                Some(address) => break address,
                None if self.evict_one() => {}
                None => return Err(self.shortage(bytes)),
            }
        };
        balance.used += bytes;
        balance.peak = balance.peak.max(balance.used);
        let allocation =
            Arc::new(Allocation { address, bytes, stream: stream.clone(), account: account.clone() });
        Ok(Buffer { allocation, offset: 0, bytes, _pin: None })
    }

    pub fn open_account(&self, bytes: usize) -> Result<Arc<Account>> {
        self.reserve(bytes)?;
        let balance = Balance { reserved: bytes, floor: bytes, ..Balance::default() };
        Ok(Arc::new(Account { device_reserved: self.reserved.clone(), balance: Mutex::new(balance) }))
    }
}

#[derive(Default)]
struct Balance {
    reserved: usize,
    /// What was asked for at the start, and stays reserved even while unused.
    floor: usize,
    used: usize,
    peak: usize,
}

/// A share of a budget.
pub(crate) struct Account {
    device_reserved: Arc<AtomicUsize>,
    balance: Mutex<Balance>,
}

impl Account {
    pub fn peak(&self) -> usize {
        self.balance.lock().peak
    }

    /// What is reserved but not in use.
    pub fn spare(&self) -> usize {
        let balance = self.balance.lock();
        balance.reserved - balance.used
    }

    /// Gives up the claim to `bytes`, as far as they are not in use.
    pub fn lower_floor(&self, bytes: usize) {
        let mut balance = self.balance.lock();
        balance.floor = balance.floor.saturating_sub(bytes);
        drop(balance);
        self.refund(0);
    }

    fn refund(&self, bytes: usize) {
        let balance = &mut *self.balance.lock();
        balance.used -= bytes;
        let spare = balance.reserved - balance.used.max(balance.floor);
        balance.reserved -= spare;
        self.device_reserved.fetch_sub(spare, Relaxed);
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.device_reserved.fetch_sub(self.balance.get_mut().reserved, Relaxed);
    }
}

/// Device memory, shared by its clones. It is freed in stream order, so a buffer may be dropped as
/// soon as the last kernel that uses it has been queued.
#[derive(Clone)]
pub struct Buffer {
    allocation: Arc<Allocation>,
    offset: usize,
    bytes: usize,
    /// Of a cached column: tells the lease that handed it out whether it is still in use.
    _pin: Option<Arc<()>>,
}

struct Allocation {
    address: Address,
    bytes: usize,
    stream: Arc<dyn Stream>,
    account: Arc<Account>,
}

impl Buffer {
    pub fn address(&self) -> Address {
        self.allocation.address + self.offset as u64
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A part of the buffer, which keeps all of it alive. Kernels need `offset` to be a multiple of 16.
    pub fn slice(&self, offset: usize, bytes: usize) -> Buffer {
        assert!(offset.is_multiple_of(16), "vector loads are aligned");
        Buffer {
            offset: (self.range(offset, bytes) - self.allocation.address) as usize,
            bytes,
            ..self.clone()
        }
    }

    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.allocation) > 1
    }

    pub(crate) fn with_pin(&self, pin: &Arc<()>) -> Buffer {
        Buffer { _pin: Some(pin.clone()), ..self.clone() }
    }

    /// The address of a range.
    ///
    /// # Panics
    /// If the range is not within the buffer.
    pub fn range(&self, offset: usize, bytes: usize) -> Address {
        assert!(
            offset + bytes <= self.bytes(),
            "{offset} + {bytes} bytes lie outside a buffer of {}",
            self.bytes()
        );
        self.address() + offset as u64
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the stream allocated this, and this is its last owner. Other streams use only cached
        // buffers, which their leases keep pinned until they have waited for their work.
        unsafe { self.stream.free(self.address, self.bytes) };
        self.account.refund(self.bytes);
    }
}
