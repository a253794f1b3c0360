//! Runs the CUDA kernels on the host, for tests.
//!
//! The very same source is compiled by the host's C++ compiler, and a block's threads run as fibres.
//! This finds logic and bounds errors, and with a seed, missing atomics and locks. It does not find
//! memory-ordering errors, and says nothing about speed.

use std::ffi::{CStr, c_char, c_void};

const POISON: u8 = 0xa5;
/// Kernels may read, but not write, this far past a buffer's end.
const GUARD_BYTES: usize = 256;

unsafe extern "C" {
    fn basalt_emulate(
        name: *const c_char,
        args: *const c_void,
        argument_bytes: u64,
        blocks: u32,
        threads: u32,
        shared_bytes: u32,
        seed: u64,
    ) -> *const c_char;
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub blocks: u32,
    pub threads: u32,
    pub shared_bytes: u32,
}

/// Runs a kernel to its end. A `seed` other than 0 interleaves its threads and blocks at random.
///
/// # Safety
/// `args` points to the kernel's argument struct, and the kernel stays within the memory it names.
pub unsafe fn launch(
    name: &CStr,
    args: *const c_void,
    argument_bytes: usize,
    grid: Grid,
    seed: u64,
) -> Result<(), String> {
    let Grid { blocks, threads, shared_bytes } = grid;
    // SAFETY: the caller vouches for the arguments, and a failure is a static C string.
    unsafe {
        let failure =
            basalt_emulate(name.as_ptr(), args, argument_bytes as u64, blocks, threads, shared_bytes, seed);
        if failure.is_null() { Ok(()) } else { Err(CStr::from_ptr(failure).to_string_lossy().into_owned()) }
    }
}

/// Emulated device memory: poisoned when fresh and when freed, with a guard on either side.
pub struct Allocation {
    /// `u128` gives the alignment of a vector load.
    memory: Vec<u128>,
    address: u64,
    bytes: usize,
}

impl Allocation {
    /// `None` if the host has no room.
    pub fn new(bytes: usize) -> Option<Self> {
        let mut memory = Vec::new();
        let words = (bytes + 2 * GUARD_BYTES).div_ceil(16);
        memory.try_reserve_exact(words).ok()?;
        memory.resize(words, u128::from_ne_bytes([POISON; 16]));
        let address = (memory.as_mut_ptr().expose_provenance() + GUARD_BYTES) as u64;
        Some(Self { memory, address, bytes })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// Frees the memory, and says whether every write stayed inside it.
    pub fn release(mut self) -> bool {
        // SAFETY: any `u128` is sixteen valid bytes.
        let (_, all, _) = unsafe { self.memory.align_to_mut::<u8>() };
        let intact =
            all[..GUARD_BYTES].iter().chain(&all[GUARD_BYTES + self.bytes..]).all(|&byte| byte == POISON);
        all.fill(POISON);
        std::hint::black_box(all);
        intact
    }
}
