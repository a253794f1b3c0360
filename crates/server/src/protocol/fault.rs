//! An error on its way to the client.

use basalt_engine::{arrow::error::ArrowError, sqlstate};
use pgwire::messages::response::ErrorResponse;

pub(super) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Debug)]
pub(super) struct Fault {
    pub sqlstate: String,
    pub message: String,
    /// In characters of the client's text, from 1.
    pub position: Option<usize>,
    /// Whether the connection ends with it.
    pub is_fatal: bool,
    is_stale: bool,
}

impl Fault {
    pub fn new(sqlstate: &str, message: impl Into<String>) -> Self {
        let (sqlstate, message) = (sqlstate.into(), message.into());
        Self { sqlstate, message, position: None, is_fatal: false, is_stale: false }
    }

    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::new(sqlstate::UNSUPPORTED, format!("{what} is not supported"))
    }

    pub fn malformed(problem: impl Into<String>) -> Self {
        Self::new(sqlstate::PROTOCOL_VIOLATION, problem).fatal()
    }

    pub fn fatal(self) -> Self {
        Self { is_fatal: true, ..self }
    }

    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    pub fn response(&self) -> ErrorResponse {
        let mut fields = fields(if self.is_fatal { "FATAL" } else { "ERROR" }, &self.sqlstate, &self.message);
        fields.extend(self.position.map(|position| (b'P', position.to_string())));
        // Drivers prepare a statement again when its error names this routine of PostgreSQL's.
        fields.extend(self.is_stale.then(|| (b'R', "RevalidateCachedQuery".into())));
        ErrorResponse::new(fields)
    }
}

/// Those that every error and notice has.
pub(super) fn fields(severity: &str, sqlstate: &str, message: &str) -> Vec<(u8, String)> {
    let fields = [(b'S', severity), (b'V', severity), (b'C', sqlstate), (b'M', message)];
    fields.map(|(kind, text)| (kind, without_nul(text))).into()
}

/// A zero byte would end a message's string too soon.
pub(super) fn without_nul(text: &str) -> String {
    text.replace('\0', "\\0")
}

impl From<basalt_engine::Error> for Fault {
    fn from(error: basalt_engine::Error) -> Self {
        Self { is_stale: error.is_stale(), ..Self::new(error.sqlstate(), error.to_string()) }
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        basalt_engine::Error::from(error).into()
    }
}
