//! DRAFT of the seam (access accepts wire's: Connection::{new, interrupt, serve}, Limits, Interrupt).
//! wire calls: `metrics.statement(sqlstate: Option<&str>, elapsed: Duration, rows: u64)` for each statement, and
//! `metrics.placed(&outcome.placement)` for each that succeeded.
//! Users (CREATE/ALTER/DROP USER), read-only and allowed places are all inside the engine's Session, which comes from
//! `database.session_as(user)`; `session.user()` is the name, `session.is_read_only()`, `database.users()` lists them.
