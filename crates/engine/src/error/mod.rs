//! The one error type, with a message for a person.

mod foreign;

use std::fmt::{self, Display};

use arrow::datatypes::DataType;
use datafusion::common::Span;

use crate::{execute::NodeKey, sql_type_name, sqlstate, wording};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed. The session can go on, and nothing was changed, but an open transaction is aborted.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    sqlstate: [u8; 5],
    position: Option<(usize, usize)>,
    kind: Kind,
    mistake: Option<Mistake>,
}

/// What may only be misspelt.
#[derive(Clone, Debug)]
pub(crate) enum Mistake {
    Syntax,
    Table(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Other,
    Cancelled,
    Conflict,
    /// A prepared statement's result is no longer what was promised.
    Stale,
    /// The GPU has no way to run this operator, but the CPU may.
    BeyondGpu(Option<NodeKey>),
    /// The GPU's memory did not suffice for this operator.
    GpuFull(Option<NodeKey>),
    /// The GPU has failed, or cannot number so many rows.
    Device,
}

impl Error {
    /// The line and the column in the statement's text that the error is about, counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.position
    }

    /// The five characters by which SQL and PostgreSQL tell kinds of errors apart, such as `23505` for a
    /// duplicate key.
    pub fn sqlstate(&self) -> &str {
        str::from_utf8(&self.sqlstate).unwrap_or(sqlstate::INTERNAL_ERROR)
    }

    pub fn is_cancelled(&self) -> bool {
        self.kind == Kind::Cancelled
    }

    /// Whether another writer got in the way. The transaction was rolled back, and may succeed if it is run again.
    pub fn is_conflict(&self) -> bool {
        self.kind == Kind::Conflict
    }

    /// Whether the statement has to be prepared again. For Basalt's own server; no part of the stable interface.
    #[doc(hidden)]
    pub fn is_stale(&self) -> bool {
        self.kind == Kind::Stale
    }

    /// A mistake in a statement for which SQL has no code of its own.
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::coded(sqlstate::INVALID_STATEMENT, message)
    }

    /// `code` is one of [`sqlstate`].
    pub(crate) fn coded(code: &str, message: impl Into<String>) -> Self {
        let sqlstate = code.as_bytes().try_into().unwrap_or(*b"XX000");
        Self { message: message.into(), sqlstate, position: None, kind: Kind::Other, mistake: None }
    }

    pub(crate) fn stale(message: impl Into<String>) -> Self {
        Self { kind: Kind::Stale, ..Self::coded(sqlstate::UNSUPPORTED, message) }
    }

    /// The error as a text that an expression carries on either device, until a row comes to raise it.
    pub(crate) fn deferred(&self) -> String {
        format!("{}{}", self.sqlstate(), self.message)
    }

    pub(crate) fn of_deferred(text: &str) -> Self {
        text.split_at_checked(5).map_or_else(|| Self::internal(text), |(code, rest)| Self::coded(code, rest))
    }

    /// The same error, said to be about `subject`.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self::coded(self.sqlstate(), format!("{subject}: {self}"))
    }

    pub(crate) fn unsupported(what: impl Display) -> Self {
        Self::coded(sqlstate::UNSUPPORTED, format!("{what} is not supported"))
    }

    pub(crate) fn no_function<'a>(name: &str, types: impl IntoIterator<Item = &'a DataType>) -> Self {
        Self::coded(sqlstate::UNDEFINED_FUNCTION, wording::no_function(name, types))
    }

    pub(crate) fn no_operator(left: &DataType, operator: impl Display, right: &DataType) -> Self {
        Self::coded(
            sqlstate::UNDEFINED_FUNCTION,
            wording::no_operator(&format!("{} {operator} {}", sql_type_name(left), sql_type_name(right))),
        )
    }

    pub(crate) fn internal(cause: &str) -> Self {
        Self::coded(sqlstate::INTERNAL_ERROR, format!("internal error, which is a bug in Basalt: {cause}"))
    }

    pub(crate) fn cancelled() -> Self {
        Self { kind: Kind::Cancelled, ..Self::coded(sqlstate::CANCELLED, "the statement was cancelled") }
    }

    pub(crate) fn timed_out() -> Self {
        Self {
            kind: Kind::Cancelled,
            ..Self::coded(
                sqlstate::CANCELLED,
                "the statement was cancelled, as it ran past statement_timeout",
            )
        }
    }

    pub(crate) fn beyond_gpu(reason: String) -> Self {
        Self { kind: Kind::BeyondGpu(None), ..Self::coded(sqlstate::UNSUPPORTED, reason) }
    }

    pub(crate) fn is_gpu_full(&self) -> bool {
        matches!(self.kind, Kind::GpuFull(_))
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn mistake(&self) -> Option<&Mistake> {
        self.mistake.as_ref()
    }

    pub(crate) fn followed_by(self, advice: &str) -> Self {
        Self { message: self.message + advice, mistake: None, ..self }
    }

    /// Names the operator that the GPU could not run, unless one is named already.
    pub(crate) fn or_in(mut self, node: NodeKey) -> Self {
        if let Kind::BeyondGpu(unknown @ None) | Kind::GpuFull(unknown @ None) = &mut self.kind {
            *unknown = Some(node);
        }
        self
    }

    /// Gives the error a place, unless it has one.
    pub(crate) fn or_at(mut self, span: impl FnOnce() -> Option<Span>) -> Self {
        let start = || span().map(|span| (span.start.line as usize, span.start.column as usize));
        self.position = self.position.or_else(start).filter(|position| position.0 > 0);
        self
    }

    pub(crate) fn without_place(self) -> Self {
        Self { position: None, ..self }
    }

    pub(crate) fn at(self, line: usize, column: usize) -> Self {
        Self { position: Some((line, column)), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
