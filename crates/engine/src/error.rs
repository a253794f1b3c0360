//! The one error type, with a message for a person.

use std::fmt::{self, Display};

use arrow::{datatypes::DataType, error::ArrowError};
use datafusion::{
    common::{DataFusionError, SchemaError, Span},
    sql::sqlparser::parser::ParserError,
};

use crate::{execute::NodeKey, sql_type_name, wording};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement failed. The session can go on, and nothing was changed, but an open transaction is aborted.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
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

    pub fn is_cancelled(&self) -> bool {
        self.kind == Kind::Cancelled
    }

    /// Whether another writer got in the way. The transaction was rolled back, and may succeed if it is run again.
    pub fn is_conflict(&self) -> bool {
        self.kind == Kind::Conflict
    }

    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), position: None, kind: Kind::Other, mistake: None }
    }

    pub(crate) fn unsupported(what: impl Display) -> Self {
        Self::new(format!("{what} is not supported"))
    }

    pub(crate) fn no_function<'a>(name: &str, types: impl IntoIterator<Item = &'a DataType>) -> Self {
        Self::new(wording::no_function(name, types))
    }

    pub(crate) fn no_operator(left: &DataType, operator: impl Display, right: &DataType) -> Self {
        Self::new(wording::no_operator(&format!(
            "{} {operator} {}",
            sql_type_name(left),
            sql_type_name(right)
        )))
    }

    pub(crate) fn internal(cause: &str) -> Self {
        Self::new(format!("internal error, which is a bug in Basalt: {cause}"))
    }

    pub(crate) fn cancelled() -> Self {
        Self { kind: Kind::Cancelled, ..Self::new("the statement was cancelled") }
    }

    pub(crate) fn timed_out() -> Self {
        Self {
            kind: Kind::Cancelled,
            ..Self::new("the statement was cancelled, as it ran past statement_timeout")
        }
    }

    pub(crate) fn beyond_gpu(reason: String) -> Self {
        Self { kind: Kind::BeyondGpu(None), ..Self::new(reason) }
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

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(error.into())
    }
}

impl From<basalt_device::DeviceError> for Error {
    fn from(error: basalt_device::DeviceError) -> Self {
        let is_full = matches!(error, basalt_device::DeviceError::OutOfMemory { .. });
        Self {
            kind: if is_full { Kind::GpuFull(None) } else { Kind::Device },
            ..Self::new(error.to_string())
        }
    }
}

impl From<basalt_operators::Error> for Error {
    fn from(error: basalt_operators::Error) -> Self {
        use basalt_operators::Error::*;
        match error {
            Device(error) => error.into(),
            Unsupported(reason) => Self::beyond_gpu(reason),
            TooManyRows(_) => Self { kind: Kind::Device, ..Self::new(error.to_string()) },
            Overflow | DivisionByZero | Custom(_) => Self::new(error.to_string()),
        }
    }
}

impl From<basalt_store::Error> for Error {
    fn from(error: basalt_store::Error) -> Self {
        let message = error.to_string();
        let is_conflict =
            matches!(error, basalt_store::Error::Conflict(_) | basalt_store::Error::Locked { .. });
        let mistake = if let basalt_store::Error::NoSuchTable(name) = error {
            Some(Mistake::Table(name))
        } else {
            None
        };
        Self { mistake, kind: if is_conflict { Kind::Conflict } else { Kind::Other }, ..Self::new(message) }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::from(&error)
    }
}

impl From<&ArrowError> for Error {
    fn from(error: &ArrowError) -> Self {
        match error {
            ArrowError::DivideByZero => basalt_operators::Error::DivisionByZero.into(),
            ArrowError::CastError(message)
            | ArrowError::ParseError(message)
            | ArrowError::InvalidArgumentError(message)
            | ArrowError::ComputeError(message) => Self::new(message),
            other => Self::new(other.to_string()),
        }
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        let (ParserError::TokenizerError(text) | ParserError::ParserError(text)) = error else {
            return crate::limits::NESTING.exceeded();
        };
        // The parser gives the place only as the end of its message.
        let place = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, line.parse().ok()?, column.parse().ok()?))
        });
        let error = match place {
            Some((message, line, column)) => Self::new(format!("syntax error: {message}")).at(line, column),
            None => Self::new(format!("syntax error: {text}")),
        };
        Self { mistake: Some(Mistake::Syntax), ..error }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let first = error.iter().next().unwrap_or(&error);
        let converted = match (first.find_root(), first.diagnostic()) {
            (DataFusionError::External(cause), _) => {
                let mistake = cause.downcast_ref::<Self>().and_then(|own| own.mistake.clone());
                Self { mistake, ..Self::new(cause.to_string()) }
            }
            (DataFusionError::SchemaError(cause, _), _)
                if let SchemaError::FieldNotFound { field, valid_fields } = &**cause =>
            {
                Self::new(wording::no_column(field, valid_fields)).or_at(|| field.spans().first())
            }
            (DataFusionError::ArrowError(cause, _), _) => Self::from(&**cause),
            (DataFusionError::SQL(cause, _), _) => Self::from((**cause).clone()),
            (DataFusionError::SchemaError(..), Some(diagnostic)) => {
                let notes = diagnostic.notes.iter().map(|note| format!("; {}", note.message));
                Self::new(notes.fold(diagnostic.message.clone(), |message, note| message + &note))
            }
            (DataFusionError::NotImplemented(what), _) => {
                Self::new(format!("not supported: {}", wording::reworded(what)))
            }
            (DataFusionError::Internal(cause), _) => Self::internal(cause),
            (root, _) => Self::new(wording::reworded(&root.message())),
        };
        converted.or_at(|| first.diagnostic()?.span)
    }
}
