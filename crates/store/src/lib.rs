//! The database: its catalog, snapshots and commits, in a folder or in memory.
//!
//! A [`Store`] hands out immutable [`Snapshot`]s of its [`Table`]s, and changes only through a [`Write`],
//! all of whose changes appear at once or not at all. `docs/storage.md` specifies the folder.
//!
//! This crate knows nothing about any file format but its own. It keeps the SQL of views, defaults and checks
//! as text, and never reads it.

#![forbid(unsafe_code)]

mod cache;
mod catalog;
mod compact;
mod conform;
#[cfg(test)]
mod crash_tests;
mod data_file;
mod definition;
mod disk;
mod draft;
mod error;
mod folder;
mod group;
mod history;
mod keys;
mod load;
mod manifest;
mod physical;
mod piece;
mod rebase;
mod rows;
mod share;
mod snapshot;
mod spelling;
mod stage;
mod store;
mod table;
mod turn;
mod view;
mod write;

pub use basalt_column::{Progress, Source};
pub use cache::host_memory;
pub use conform::Rules;
pub use definition::{Check, Definition, Key, Name};
pub use draft::Draft;
pub use error::{Error, Result};
pub use keys::KeyMatch;
pub use share::{Located, Portion, Share};
pub use snapshot::Snapshot;
pub use store::Store;
pub use table::Table;
pub use view::View;
pub use write::{Mode, Write};
