//! A session's settings as a statement sees them, on whatever thread.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use super::{
    Target,
    known::{DEFAULT, DEVICE, GPU_MEMORY, SETTINGS, Setting, Takes, on_or_off, time_text},
};
use crate::{
    Database, Error, Result,
    postgres::{NAME, names},
    write::Modes,
};

/// What is copied when a setting changes while a statement holds it.
#[derive(Clone, Default)]
pub(super) struct Values {
    /// Those that were set, by their [keys](Target::key).
    pub present: BTreeMap<String, String>,
    /// Those that a client connected with, which RESET goes back to.
    pub at_start: BTreeMap<String, String>,
    /// The number by which a client of PostgreSQL's protocol knows the session.
    pub process: Option<i32>,
}

/// The name, the value, and whether that is only for the transaction.
pub(super) type Requests = Arc<Mutex<Vec<(String, String, bool)>>>;

pub(crate) struct Readings {
    pub database: Database,
    pub(super) values: Arc<Values>,
    pub(super) requests: Requests,
    pub modes: Modes,
    pub(super) user: String,
    pub(super) may_write: bool,
}

pub(crate) struct Reading {
    pub name: &'static str,
    pub value: String,
    pub at_start: String,
    pub is_fixed: bool,
}

impl Readings {
    pub fn user(&self) -> &str {
        &self.user
    }

    pub fn process(&self) -> i32 {
        self.values.process.unwrap_or(std::process::id() as i32)
    }

    /// Whether the session is that of a client of PostgreSQL's protocol.
    pub fn is_remote(&self) -> bool {
        self.values.process.is_some()
    }

    pub fn may_write(&self) -> bool {
        self.may_write
    }

    pub fn get(&self, name: &str) -> Result<String> {
        match Target::named(name)? {
            Target::Known(setting) => Ok(self.value(setting, &self.values.present)),
            Target::Custom(key) => self.values.present.get(&key).cloned().ok_or_else(|| super::unknown(name)),
        }
    }

    pub(super) fn value(&self, setting: &Setting, among: &BTreeMap<String, String>) -> String {
        match setting.name {
            GPU_MEMORY => self.database.gpu_memory().map_or(DEFAULT.into(), |bytes| bytes.to_string()),
            "is_superuser" => on_or_off(self.user() == NAME),
            "session_authorization" => self.user().into(),
            "transaction_isolation" => self.modes.level.into(),
            "transaction_read_only" => on_or_off(self.modes.is_read_only || !self.may_write),
            name if let Some(value) = among.get(name) => value.clone(),
            DEVICE => self.database.device().to_string(),
            "statement_timeout" => time_text(self.database.statement_timeout()),
            _ => setting.default.into(),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = Reading> {
        SETTINGS.iter().map(|setting| Reading {
            name: setting.name,
            value: self.value(setting, &self.values.present),
            at_start: self.value(setting, &self.values.at_start),
            is_fixed: matches!(setting.takes, Takes::Nothing),
        })
    }

    /// Its schemas need not exist.
    pub fn search_path(&self) -> Vec<String> {
        let schemas = names::split(&self.get("search_path").unwrap_or_default(), ',');
        schemas
            .into_iter()
            .map(|schema| if schema == "$user" { self.user().into() } else { schema })
            .collect()
    }

    /// Checks a value, which the session takes once the statement has run.
    pub fn request(&self, name: &str, text: &str, is_local: bool) -> Result<String> {
        let target = Target::named(name)?;
        if target.is_shared() || target.is_of_transaction() {
            return Err(Error::unsupported(format!("set_config, rather than SET, for {name}")));
        }
        let value = target.read(text)?;
        self.requests.lock().push((name.into(), value.clone(), is_local));
        Ok(value)
    }
}
