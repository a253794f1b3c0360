//! Compact columns, their statistics, and Arrow in and out.
//!
//! A value is stored as an unsigned **code** whose order is the order of the values; code 0 is NULL.
//! A [`Domain`] says what the codes mean. A [`Column`] is a list of immutable [`Segment`]s, each with a
//! domain of its own, so that loading and appending never touch other segments. The column-wide domain,
//! which the device needs, is built on first use.
//!
//! This crate knows nothing about files, devices or SQL.

#![forbid(unsafe_code)]

mod builder;
mod codes;
mod column;
mod decode;
mod dictionary;
mod domain;
mod encode;
mod float;
mod key_set;
mod names;
mod parallel;
mod segment;
mod select;
mod source;
mod statistics;
mod type_names;
mod types;
mod unified;
mod uuid;
mod versions;

pub use builder::SegmentBuilder;
pub use codes::{Codes, Recoding};
pub use column::Column;
pub use domain::{Domain, Encoding, fit_one_array};
pub use encode::encode;
pub use float::{float_code, float_of_code, float32_code, float32_of_code};
pub use key_set::KeySet;
pub use names::{find_field, find_name, same_name};
pub use parallel::isolated;
pub use segment::{SEGMENT_ROWS, Segment};
pub use select::Selection;
pub use source::{BATCH_ROWS, Batches, MemorySource, Progress, Source, SourceError, part_rows};
pub use statistics::Statistics;
pub use type_names::{
    UUID, column_type_name, is_json, max_length, sql_type_name, with_json, with_max_length,
};
pub use types::{canonical_type, canonicalize};
pub use uuid::{parse_uuid, uuid_text};
pub use versions::{Copied, Run};
