//! What a transaction is asked to be.

use datafusion::sql::sqlparser::ast::{TransactionAccessMode, TransactionMode};

use crate::{Error, Result, sqlstate};

#[derive(Clone, Copy)]
pub(crate) struct Modes {
    pub is_read_only: bool,
    /// One of [`Self::LEVELS`]. All but the last get snapshot isolation.
    pub level: &'static str,
}

impl Modes {
    pub const LEVELS: [&str; 4] = ["read uncommitted", "read committed", "repeatable read", "serializable"];

    /// Any other name is the default.
    pub fn at_level(name: &str) -> Self {
        let level = Self::LEVELS.into_iter().find(|level| level.eq_ignore_ascii_case(name));
        Self { is_read_only: false, level: level.unwrap_or(Self::LEVELS[2]) }
    }

    pub fn with(self, modes: &[TransactionMode]) -> Self {
        modes.iter().fold(self, |modes, mode| match *mode {
            TransactionMode::AccessMode(mode) => {
                Self { is_read_only: mode == TransactionAccessMode::ReadOnly, ..modes }
            }
            TransactionMode::IsolationLevel(level) => {
                Self { level: Self::at_level(&level.to_string()).level, ..modes }
            }
        })
    }

    pub fn is_serializable(self) -> bool {
        self.level == Self::LEVELS[3]
    }

    pub fn check_may_write(self) -> Result<()> {
        if self.is_read_only {
            return Err(Error::coded(sqlstate::READ_ONLY, "the transaction is read-only"));
        }
        Ok(())
    }
}
