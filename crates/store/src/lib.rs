//! The database: its catalog, snapshots and commits, in a folder or in memory.
//!
//! A [`Store`] hands out immutable [`Snapshot`]s of its [`Table`]s, and changes only through a [`Write`],
//! all of whose changes appear at once or not at all. `docs/storage.md` specifies the folder.
//!
//! This crate knows nothing about SQL, or about any file format but its own.

#![forbid(unsafe_code)]

mod cache;
mod conform;
mod data_file;
mod error;
mod folder;
mod load;
mod manifest;
mod physical;
mod snapshot;
mod spelling;
mod store;
mod table;
mod write;

pub use basalt_column::{Progress, Source};
pub use cache::host_memory;
pub use error::{Error, Result};
pub use snapshot::Snapshot;
pub use store::Store;
pub use table::Table;
pub use write::{Mode, Write};
