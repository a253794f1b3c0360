//! A database for many users, through PostgreSQL's protocol. `docs/server.md` says how to run it.
//!
//! This crate is for Basalt's own command, and is no part of the stable interface. It decides who a client is;
//! what that user may do is enforced by the engine's session.

#![forbid(unsafe_code)]

mod client;
mod config;
mod listener;
mod lobby;
mod login;
mod logs;
mod metrics;
mod monitor;
mod protocol;
mod server;
mod tls;

pub use config::{Config, TlsFiles, parse_address};
pub use logs::{LogFormat, start_logs};
pub use server::Server;
pub use tracing::Level as LogLevel;

/// Why the server cannot start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

type Result<T, E = Error> = std::result::Result<T, E>;
