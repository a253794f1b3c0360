//! Relational operators over device columns.
//!
//! Operators do not move values. They produce [`RowIds`], which [`Gpu::take`] composes into the
//! [`DeviceColumn`]s that are still wanted, and a kernel gathers a code only when it needs it.
//! Sizes are exact: an operator counts, waits for the count, and then allocates.
//!
//! This crate knows nothing about plans or SQL.

mod aggregate;
pub mod calendar;
mod column;
mod error;
mod expression;
mod gpu;
mod join;
mod key;
mod mask;
mod rows;
mod search;
mod select;
mod sort;
mod stored;
mod strings;
mod transfer;
mod window;

pub use aggregate::{Aggregate, Groups};
pub use column::DeviceColumn;
pub use error::{Error, Result};
pub use expression::{Arithmetic, Comparison, FloatFunction, Term, one_division_is_nearest, type_range};
pub use gpu::{Gpu, MAX_ROWS};
pub use join::{Join, Joined, Keep, Residual};
pub use key::KeyPair;
pub use rows::RowIds;
pub use select::Condition;
pub use sort::SortKey;
pub use stored::Chunk;
pub use strings::{LikePattern, Slice};
pub use transfer::check_nested_size;
pub use window::{Edge, Window};
