//! Files and generated data, as [`Source`]s of Arrow batches.
//!
//! **Invariant:** no value is changed or dropped on the way. What cannot be read for certain is an error that
//! names the file, and the line if it has lines.
//!
//! This crate knows nothing about where the rows go.

#![forbid(unsafe_code)]

mod columnar;
mod dat;
mod dataset;
mod error;
mod export;
mod format;
mod hive;
mod open;
mod option_values;
mod options;
mod place;
mod text;
pub mod tpcds;

pub use basalt_column::Source;
pub use columnar::Bounds;
pub use dataset::Dataset;
pub use error::{Error, Result};
pub use export::{Export, ExportOptions, json_text};
pub use open::{NamedSource, Opened, Tables};
pub use options::Options;
pub use place::{Download, Listing, Location, Places, take_standard_input};
pub use text::{decoded, plain_text};
