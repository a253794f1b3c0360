//! What can go wrong. Each message is complete: it includes its place and its cause.

use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path}: {cause}")]
    Io { path: PathBuf, cause: std::io::Error },
    /// A whole file or folder is not what it should be.
    #[error("{path}: {problem}")]
    File { path: PathBuf, problem: String },
    #[error("{path} is outside the places where this server lets files be used")]
    Forbidden { path: PathBuf },
    #[error("{path}, line {line}: {problem}")]
    Line { path: PathBuf, line: u64, problem: String },
    #[error("option {name}: {problem}")]
    Option { name: String, problem: String },
    /// See [`Options::trusting_a_sample`](crate::Options::trusting_a_sample).
    #[error("{path}: a sample of it was misleading")]
    WrongGuess { path: PathBuf },
    /// The reader has gone, as `head` does.
    #[error("standard output is closed")]
    ClosedOutput,
    #[error("the TPC-DS scale must be from {min} to {max}, not {scale}")]
    Scale { scale: f64, min: f64, max: f64 },
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(std::io::Error) -> Error {
        move |cause| Error::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn file(path: &Path, problem: impl ToString) -> Error {
        Error::File { path: path.to_owned(), problem: problem.to_string() }
    }

    pub(crate) fn line(path: &Path, line: u64, problem: impl ToString) -> Error {
        Error::Line { path: path.to_owned(), line, problem: problem.to_string() }
    }
}
