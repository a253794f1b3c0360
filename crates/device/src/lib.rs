//! The CUDA driver, kernel compilation, memory and leases.
