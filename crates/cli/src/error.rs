//! The command's errors. Nearly all are only ever printed, so they are boxed messages.

use std::fmt::Display;
use std::io;
use std::path::Path;

pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The reasons to stop that callers tell apart from a failure.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Stop {
    /// The reader of standard output has gone, as `head` does.
    #[error("standard output is closed")]
    ClosedPipe,
    #[error("cancelled")]
    Interrupted,
}

/// For `map_err`: says what could not be done to which file.
pub fn cannot<E: Display>(action: &'static str, path: &Path) -> impl Fn(E) -> Error {
    move |cause| format!("cannot {action} {}: {cause}", path.display()).into()
}

/// For `map_err` on a write to standard output.
pub fn output_error(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::BrokenPipe => Stop::ClosedPipe.into(),
        _ => format!("cannot write the result: {cause}").into(),
    }
}
