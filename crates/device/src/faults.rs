//! Failures on demand, for tests on emulated GPUs.

use parking_lot::Mutex;

/// A kind of call that can be made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Allocation,
    Launch,
    Copy,
    /// A launch, and every later call on that device.
    Fatal,
}

/// The failure that is to come, if any.
#[derive(Debug, Default)]
pub struct Faults(Mutex<Option<(Fault, usize)>>);

impl Faults {
    /// Lets `calls` calls of the fault's kind pass, on any device, and fails the next.
    pub fn inject(&self, fault: Fault, calls: usize) {
        *self.0.lock() = Some((fault, calls));
    }

    /// Withdraws the failure, and says whether it had yet to happen.
    pub fn withdraw(&self) -> bool {
        self.0.lock().take().is_some()
    }

    #[cfg(feature = "emulator")]
    pub(crate) fn strikes(&self, fault: Fault) -> bool {
        let mut next = self.0.lock();
        let Some((_, calls)) = next.as_mut().filter(|next| next.0 == fault) else { return false };
        *calls = calls.wrapping_sub(1);
        next.take_if(|next| next.1 == usize::MAX).is_some()
    }
}
