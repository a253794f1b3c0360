//! The one error type, with a message for a person.

use std::{
    fmt::{self, Display},
    io,
};

use arrow::{datatypes::DataType, error::ArrowError};
use datafusion::{
    common::{DataFusionError, SchemaError, Span},
    sql::sqlparser::parser::ParserError,
};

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

    /// An error that has passed through a library which does not know its type.
    pub(crate) fn of_cause(cause: &(dyn std::error::Error + 'static)) -> Self {
        if let Some(own) = cause.downcast_ref::<Self>() {
            let kind = if own.is_cancelled() { Kind::Cancelled } else { Kind::Other };
            return Self { kind, position: None, ..own.clone() };
        }
        if let Some(fault) = cause.downcast_ref::<basalt_operators::Error>() {
            return Self::of_fault(fault);
        }
        let code = (cause.downcast_ref().map(code_of_store))
            .or_else(|| cause.downcast_ref().map(|error| code_of_file(error).into()))
            .or_else(|| cause.downcast_ref().map(|error| code_of_io(error).into()));
        Self::coded(code.as_deref().unwrap_or(sqlstate::DATA_EXCEPTION), cause.to_string())
    }

    fn of_fault(fault: &basalt_operators::Error) -> Self {
        use basalt_operators::Error::*;
        let code = match fault {
            Custom(text) => return Self::of_deferred(text),
            Overflow => sqlstate::OUT_OF_RANGE,
            DivisionByZero => sqlstate::DIVISION_BY_ZERO,
            TooManyRows(_) => sqlstate::LIMIT_EXCEEDED,
            Unsupported(_) => sqlstate::UNSUPPORTED,
            Device(_) => sqlstate::SYSTEM_ERROR,
        };
        Self::coded(code, fault.to_string())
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

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(error.into())
    }
}

impl From<basalt_device::DeviceError> for Error {
    fn from(error: basalt_device::DeviceError) -> Self {
        let is_full = matches!(error, basalt_device::DeviceError::OutOfMemory { .. });
        let (kind, code) = match is_full {
            true => (Kind::GpuFull(None), sqlstate::OUT_OF_MEMORY),
            false => (Kind::Device, sqlstate::SYSTEM_ERROR),
        };
        Self { kind, ..Self::coded(code, error.to_string()) }
    }
}

impl From<basalt_operators::Error> for Error {
    fn from(error: basalt_operators::Error) -> Self {
        use basalt_operators::Error::*;
        match error {
            Device(error) => error.into(),
            Unsupported(reason) => Self::beyond_gpu(reason),
            TooManyRows(_) => Self { kind: Kind::Device, ..Self::of_fault(&error) },
            Overflow | DivisionByZero | Custom(_) => Self::of_fault(&error),
        }
    }
}

impl From<basalt_store::Error> for Error {
    fn from(error: basalt_store::Error) -> Self {
        let plain = Self::coded(&code_of_store(&error), error.to_string());
        let is_conflict =
            matches!(error, basalt_store::Error::Conflict(_) | basalt_store::Error::Locked { .. });
        let mistake = if let basalt_store::Error::NoSuchTable(name) = error {
            Some(Mistake::Table(name))
        } else {
            None
        };
        Self { mistake, kind: if is_conflict { Kind::Conflict } else { Kind::Other }, ..plain }
    }
}

fn code_of_store(error: &basalt_store::Error) -> String {
    use basalt_store::Error::*;
    let code = match error {
        At { error, .. } => return code_of_store(error),
        Source(cause) => return Error::of_cause(&**cause).sqlstate().into(),
        Conflict(_) | Locked { .. } => sqlstate::SERIALIZATION_FAILURE,
        NoDatabase(_) | NotADatabase(_) | NewerFormat { .. } => sqlstate::WRONG_STATE,
        Damaged { .. } => sqlstate::DAMAGED_DATA,
        Io { cause, .. } => code_of_io(cause),
        Unsynced(_) => sqlstate::COMPLETION_UNKNOWN,
        TableExists(_) | ViewExists(_) => sqlstate::DUPLICATE_TABLE,
        SchemaExists(_) => sqlstate::DUPLICATE_SCHEMA,
        RepeatedColumn { .. } => sqlstate::DUPLICATE_COLUMN,
        NoSuchTable(_) => sqlstate::UNDEFINED_TABLE,
        NoSuchSchema(_) => sqlstate::UNDEFINED_SCHEMA,
        NoSuchColumn { .. } => sqlstate::UNDEFINED_COLUMN,
        NotATable(_) => sqlstate::WRONG_OBJECT_TYPE,
        Needed(_) => sqlstate::HAS_DEPENDENTS,
        Catalog(_) | NoColumns(_) | Column { .. } => sqlstate::INVALID_DEFINITION,
        Null { .. } => sqlstate::NOT_NULL_VIOLATION,
        Duplicate { .. } => sqlstate::UNIQUE_VIOLATION,
        Value { is_too_long: true, .. } => sqlstate::TEXT_TOO_LONG,
        Value { .. } => sqlstate::DATA_EXCEPTION,
    };
    code.into()
}

fn code_of_file(error: &basalt_import::Error) -> &'static str {
    match error {
        basalt_import::Error::Io { cause, .. } => code_of_io(cause),
        basalt_import::Error::Option { .. } => sqlstate::INVALID_VALUE,
        _ => sqlstate::BAD_COPY_DATA,
    }
}

fn code_of_io(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => sqlstate::UNDEFINED_FILE,
        io::ErrorKind::PermissionDenied => sqlstate::INSUFFICIENT_PRIVILEGE,
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => sqlstate::DISK_FULL,
        _ => sqlstate::IO_ERROR,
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
            | ArrowError::ComputeError(message) => Self::coded(sqlstate::DATA_EXCEPTION, message),
            ArrowError::ExternalError(cause) => Self::of_cause(&**cause),
            ArrowError::ArithmeticOverflow(_) => Self::coded(sqlstate::OUT_OF_RANGE, error.to_string()),
            other => Self::coded(sqlstate::DATA_EXCEPTION, other.to_string()),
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
        let syntax = |message| Self::coded(sqlstate::SYNTAX_ERROR, format!("syntax error: {message}"));
        let error = match place {
            Some((message, line, column)) => syntax(message).at(line, column),
            None => syntax(&text),
        };
        Self { mistake: Some(Mistake::Syntax), ..error }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let first = error.iter().next().unwrap_or(&error);
        let converted = match (first.find_root(), first.diagnostic()) {
            (DataFusionError::External(cause), _) => Self::of_cause(&**cause),
            (DataFusionError::SchemaError(cause, _), _)
                if let SchemaError::FieldNotFound { field, valid_fields } = &**cause =>
            {
                Self::coded(sqlstate::UNDEFINED_COLUMN, wording::no_column(field, valid_fields))
                    .or_at(|| field.spans().first())
            }
            (DataFusionError::ArrowError(cause, _), _) => Self::from(&**cause),
            (DataFusionError::SQL(cause, _), _) => Self::from((**cause).clone()),
            (DataFusionError::SchemaError(..), Some(diagnostic)) => {
                let notes = diagnostic.notes.iter().map(|note| format!("; {}", note.message));
                Self::coded(
                    sqlstate::AMBIGUOUS_COLUMN,
                    notes.fold(diagnostic.message.clone(), |message, note| message + &note),
                )
            }
            (DataFusionError::NotImplemented(what), _) => {
                let is_type = what.starts_with("Unsupported SQL type");
                let code = if is_type { sqlstate::UNDEFINED_OBJECT } else { sqlstate::UNSUPPORTED };
                Self::coded(code, format!("not supported: {}", wording::reworded(what)))
            }
            (DataFusionError::Internal(cause), _) => Self::internal(cause),
            (root, _) => {
                let message = wording::reworded(&root.message());
                let code = match root {
                    DataFusionError::Plan(_) | DataFusionError::SchemaError(..) => {
                        wording::sqlstate_of(&message)
                    }
                    DataFusionError::ResourcesExhausted(_) => sqlstate::OUT_OF_MEMORY,
                    DataFusionError::IoError(cause) => code_of_io(cause),
                    _ => sqlstate::DATA_EXCEPTION,
                };
                Self::coded(code, message)
            }
        };
        converted.or_at(|| first.diagnostic()?.span)
    }
}
