//! The errors of other crates as ours: the SQLSTATE of each, and whether another attempt could succeed.

use std::io;

use arrow::error::ArrowError;
use datafusion::{
    common::{DataFusionError, SchemaError},
    sql::sqlparser::parser::ParserError,
};

use super::{Error, Kind, Mistake};
use crate::{sqlstate, wording};

impl Error {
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
}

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

/// Whether it is the message of `make_date` or `make_time` about a field that is out of range.
fn is_of_time_field(message: &str) -> bool {
    let field = message.split_once(" value '").map(|parts| parts.0);
    message.starts_with("Unable to parse")
        || matches!(field, Some("Month" | "Day" | "Hour" | "Minute" | "Second"))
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
        basalt_import::Error::Forbidden { .. } => sqlstate::INSUFFICIENT_PRIVILEGE,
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
                    _ if is_of_time_field(&message) => sqlstate::TIME_OUT_OF_RANGE,
                    _ => sqlstate::DATA_EXCEPTION,
                };
                Self::coded(code, message)
            }
        };
        converted.or_at(|| first.diagnostic()?.span)
    }
}
