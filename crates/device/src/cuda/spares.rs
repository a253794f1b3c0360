//! A stream's small buffers that are free. A query makes hundreds, and the driver takes microseconds over each.
//!
//! Work on one stream runs in order, so a buffer may be given out again before its last kernel has run.

use crate::abi::Address;

const LEAST_BYTES: usize = 1 << 10;
/// Each is twice the one before.
const SIZES: usize = 10;
/// No budget counts these. They come out of the share of memory that is left to the driver.
const MOST_KEPT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Spares {
    free: [Vec<Address>; SIZES],
    bytes: usize,
}

fn size_of_request(bytes: usize) -> Option<usize> {
    (bytes <= LEAST_BYTES << (SIZES - 1))
        .then(|| bytes.div_ceil(LEAST_BYTES).next_power_of_two().ilog2() as usize)
}

impl Spares {
    /// A buffer of at least `bytes`, or else how much to allocate so that it can be kept afterwards.
    pub fn take(&mut self, bytes: usize) -> Result<Address, usize> {
        let size = size_of_request(bytes).ok_or(bytes)?;
        let address = self.free[size].pop().ok_or(LEAST_BYTES << size)?;
        self.bytes -= LEAST_BYTES << size;
        Ok(address)
    }

    /// Whether it has kept the buffer that a request for `bytes` was given.
    pub fn keep(&mut self, address: Address, bytes: usize) -> bool {
        let fits = |size: &usize| self.bytes + (LEAST_BYTES << size) <= MOST_KEPT_BYTES;
        let Some(size) = size_of_request(bytes).filter(fits) else { return false };
        self.free[size].push(address);
        self.bytes += LEAST_BYTES << size;
        true
    }

    pub fn into_buffers(self) -> impl Iterator<Item = Address> {
        self.free.into_iter().flatten()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_given_out_again_only_for_what_it_holds() {
        for bytes in [0, 1, 1024, 1025, 5000, 1 << 19] {
            let mut spares = Spares::default();
            let allocated = spares.take(bytes).unwrap_err();
            assert!(allocated >= bytes && spares.keep(7, bytes));
            assert!(spares.take(allocated + 1).is_err());
            assert_eq!(spares.take(allocated), Ok(7));
            assert!(spares.take(allocated).is_err());
        }
    }

    #[test]
    fn little_is_kept() {
        let mut spares = Spares::default();
        assert_eq!(spares.take((1 << 19) + 1), Err((1 << 19) + 1));
        assert!(!spares.keep(1, (1 << 19) + 1));
        assert_eq!((0..100).filter(|&address| spares.keep(address, 1 << 19)).count(), 8);
        assert_eq!(spares.into_buffers().count(), 8);
    }
}
