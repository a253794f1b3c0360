//! What PostgreSQL's tools ask about: `pg_catalog`, `information_schema`, and the functions that go with them.
//!
//! The tables are made from a statement's snapshot when it names them, and are then read like any other.
//!
//! Public for Basalt's own server; no part of the stable interface.

mod call;
mod catalog_rows;
mod facts;
mod functions;
mod layouts;
pub(crate) mod names;
mod objects;
mod privileges;
mod references;
mod results;
mod routines;
mod standard_rows;
mod text;
mod types;

pub(crate) use self::{
    call::Call,
    facts::Facts,
    functions::{function_named, function_names},
    layouts::{has_table, names_routines},
    references::Class,
    results::described,
    routines::routine_oid,
    types::{short_type_name, type_name},
};
pub use basalt_column::find_field;

pub use self::{
    layouts::counts_from_zero,
    results::source,
    types::{Type, item_type_of, type_of},
};

/// The name of the database, and of the role that owns all that is in it.
pub(crate) const NAME: &str = crate::users::ADMINISTRATOR;
/// The release whose catalog this is.
pub(crate) const VERSION: &str = concat!("15.0 (Basalt ", env!("CARGO_PKG_VERSION"), ")");
/// A client is told that it is a `bigint`, but that a list of them is an `oid[]`.
pub const OID: arrow::datatypes::DataType = arrow::datatypes::DataType::UInt32;
pub(crate) const CATALOG: &str = "pg_catalog";
pub(crate) const STANDARD: &str = "information_schema";
