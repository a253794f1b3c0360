//! Basalt as a library: a columnar SQL engine that runs on the GPU where there is one.
//!
//! ```
//! use basalt_engine::{Database, Options};
//!
//! let database = Database::in_memory(Options::default())?;
//! let mut session = database.session();
//! session.execute("CREATE TABLE sales AS VALUES ('tea', 3), ('tea', 4), ('rye', 5)")?;
//! let rows = session.execute("SELECT column1, sum(column2) FROM sales GROUP BY 1")?.rows.unwrap();
//! assert_eq!(rows.batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 2);
//! # Ok::<(), basalt_engine::Error>(())
//! ```
//!
//! `docs/library.md` shows how to register Arrow batches, prepare statements, stream results and cancel.

#![forbid(unsafe_code)]

mod activity;
mod advice;
mod bind;
mod cancel;
#[doc(hidden)]
pub mod cluster;
mod cpu;
mod database;
mod describe;
mod error;
mod execute;
mod files;
mod gpu;
mod limits;
mod lower;
mod options;
mod outcome;
mod plan;
#[doc(hidden)]
pub mod postgres;
mod prepare;
mod progress;
mod quantities;
mod registered;
mod rewrite;
mod running;
mod session;
mod settings;
mod side_file;
mod split;
#[doc(hidden)]
pub mod sqlstate;
mod stream;
mod summarize;
mod system;
mod temporal;
mod text;
#[doc(hidden)]
pub mod users;
#[doc(hidden)]
pub mod vocabulary;
mod walk;
mod wording;
mod write;

pub use arrow;
pub use basalt_column::{column_type_name, sql_type_name};
pub use cancel::Canceller;
pub use database::Database;
pub use error::{Error, Result};
#[doc(hidden)]
pub use files::json_text;
pub use options::{DeviceMode, Options};
pub use outcome::{Outcome, Placement, Rows};
pub use prepare::{Prepared, Value};
pub use progress::Progress;
pub use quantities::parse_size;
pub use session::Session;
pub use split::split_statements;
pub use stream::RowStream;
#[doc(hidden)]
pub use temporal::civil;
pub use temporal::temporal_text;
pub use text::{BadRule, BadRules, Boundary, MatchOptions, Matcher, Pruning};
pub use write::load;

/// Has the manual's examples run as tests. They share one binary with the others.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;

/// Plans and expressions are walked by recursion. Only the pages that are used cost anything.
const STACK_BYTES: usize = 256 << 20;
/// A thread with this much stack runs statements on it. Any other maps a new stack for each, and faults it in.
#[doc(hidden)]
pub const THREAD_STACK_BYTES: usize = STACK_BYTES + (8 << 20);
