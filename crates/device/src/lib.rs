//! The CUDA driver, kernel compilation, device memory and leases.
//!
//! A [`Scheduler`] owns the machine's GPUs and hands each query a [`Lease`], through which it
//! allocates, copies and launches. This crate knows nothing about columns or SQL, and is the only one
//! that talks to the driver.

pub mod abi;
mod backend;
mod cache;
mod claim;
mod cubins;
mod cuda;
#[cfg(feature = "emulator")]
mod emulated;
mod error;
mod faults;
mod lease;
mod memory;
mod nvrtc;
mod provision;
mod scheduler;
mod setup;

pub use backend::{DeviceInfo, Producer};
pub use cache::{UNOWNED_KEY, owner_of};
pub use claim::CacheClaim;
pub use error::{DeviceError, Result};
pub use faults::{Fault, Faults};
pub use lease::{Counter, Lease, Usage};
pub use memory::Buffer;
pub use provision::pack_kernels;
pub use scheduler::{DeviceStatus, Emulation, Need, Scheduler};
pub use setup::{Diagnosis, cache_folder, diagnose, install_nvrtc, seems_equipped};
