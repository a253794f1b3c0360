//! The ways an operator fails.

use basalt_device::DeviceError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The CPU may still be able to do it.
    #[error("{0}")]
    Unsupported(String),
    #[error("an intermediate result of {0} rows is too large for the GPU, whose limit is {limit}", limit = crate::MAX_ROWS)]
    TooManyRows(u64),
    #[error("numeric overflow: a value is out of range for its type")]
    Overflow,
    #[error("division by zero")]
    DivisionByZero,
    /// A row reached a [`Term::fail_if`](crate::Term::fail_if).
    #[error("{0}")]
    Custom(String),
}
