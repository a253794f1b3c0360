//! What can go wrong. Each message is complete: it includes its cause, and names the file, table or column.

use std::io;
use std::path::{Path, PathBuf};

use basalt_column::SourceError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no database at {0}")]
    NoDatabase(PathBuf),
    #[error("{0} is not a Basalt database, and only a new or empty folder can become one")]
    NotADatabase(PathBuf),
    #[error(
        "{path} has format {found}, but this version of Basalt reads up to format {supported}: upgrade it"
    )]
    NewerFormat { path: PathBuf, found: u64, supported: u64 },
    #[error("{path} is being written by {holder}: try again when it has finished")]
    Locked { path: PathBuf, holder: String },
    #[error("{path} is damaged: {reason}")]
    Damaged { path: PathBuf, reason: String },
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("table \"{0}\" already exists")]
    TableExists(String),
    #[error("table \"{0}\" does not exist")]
    NoSuchTable(String),
    #[error("\"{0}\" is a view, not a table")]
    NotATable(String),
    #[error("view \"{0}\" already exists")]
    ViewExists(String),
    #[error("schema \"{0}\" already exists")]
    SchemaExists(String),
    #[error("schema \"{0}\" does not exist")]
    NoSuchSchema(String),
    #[error("column \"{column}\" of table \"{table}\" does not exist")]
    NoSuchColumn { table: String, column: String },
    #[error("column \"{column}\" of table \"{table}\" is given more than once")]
    RepeatedColumn { table: String, column: String },
    /// Says what still needs the thing that was to be changed.
    #[error("{0}")]
    Needed(String),
    /// Any other change that the schemas, views or constraints do not allow.
    #[error("{0}")]
    Catalog(String),
    #[error("column \"{column}\" of table \"{table}\" is NOT NULL, and a NULL violates that")]
    Null { table: String, column: String },
    #[error("duplicate key {key} violates the unique constraint \"{constraint}\" of table \"{table}\"")]
    Duplicate { table: String, constraint: String, key: String },
    /// Says what the other one did.
    #[error("conflict: another transaction {0}; this one was rolled back, and can be tried again")]
    Conflict(String),
    /// The manifest was replaced, but could not be synced.
    #[error("{0}; the commit is visible, but a crash could still undo it")]
    Unsynced(Box<Error>),
    #[error("table \"{0}\" would have no columns")]
    NoColumns(String),
    #[error("column \"{column}\" of table \"{table}\" {problem}")]
    Value { table: String, column: String, problem: String, is_too_long: bool },
    /// A column does not suit the table.
    #[error("column \"{column}\" of table \"{table}\" {problem}")]
    Column { table: String, column: String, problem: String },
    /// An error about a row of a source.
    #[error("{place}: {error}")]
    At { place: String, error: Box<Error> },
    #[error("{0}")]
    Source(SourceError),
}

impl Error {
    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Error {
        Error::Damaged { path: path.to_owned(), reason: reason.to_string() }
    }

    /// For each of the writes that shared a commit that failed.
    pub(crate) fn copied(&self) -> Error {
        match self {
            Error::Io { action, path, cause } => Error::Io {
                action,
                path: path.clone(),
                cause: io::Error::new(cause.kind(), cause.to_string()),
            },
            Error::Damaged { path, reason } => Error::damaged(path, reason),
            Error::Unsynced(cause) => Error::Unsynced(cause.copied().into()),
            other => Error::Source(other.to_string().into()),
        }
    }

    pub(crate) fn null(table: &str, column: &str) -> Error {
        Error::Null { table: table.to_owned(), column: column.to_owned() }
    }

    pub(crate) fn column(table: &str, column: &str, problem: impl ToString) -> Error {
        Error::Column { table: table.to_owned(), column: column.to_owned(), problem: problem.to_string() }
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Error {
        Error::Source(error.into())
    }
}

/// Says what was being done to which file.
pub(crate) trait IoContext<T> {
    fn or_cannot(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for std::result::Result<T, E> {
    fn or_cannot(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause: cause.into() })
    }
}
