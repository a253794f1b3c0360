//! `SET`, `SHOW` and `RESET`.

mod known;
mod readings;

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{ContextModifier, Expr, Ident, Reset, Set};

pub(crate) use self::{known::truth, readings::Readings};
use self::{
    known::{DEFAULT, GPU_MEMORY, SETTINGS, Setting, TIME_ZONE, Takes, on_or_off},
    readings::{Requests, Values},
};
use crate::{
    Error, Outcome, Result, Session, bind,
    describe::{listing, texts},
    postgres::names::quote,
    sqlstate,
    vocabulary::did_you_mean,
    write::Modes,
};

const ISOLATION: &str = "default_transaction_isolation";
const READ_ONLY: &str = "default_transaction_read_only";
const SEARCH_PATH: &str = "search_path";

#[derive(Default)]
pub(crate) struct Settings {
    values: Arc<Values>,
    requests: Requests,
    /// What SET LOCAL has put aside until the transaction ends.
    hidden: Vec<(String, Option<String>)>,
}

/// A session's settings at one time, for a rollback to return to.
#[derive(Clone)]
pub(crate) struct Saved {
    values: Arc<Values>,
    hidden: Vec<(String, Option<String>)>,
}

enum Target {
    Known(&'static Setting),
    /// An application's own, such as `app.tenant`.
    Custom(String),
}

fn unknown(name: &str) -> Error {
    let advice = did_you_mean(name, SETTINGS.iter().map(|setting| setting.name));
    let advice = if advice.is_empty() { "; SHOW ALL lists them" } else { &advice };
    Error::coded(sqlstate::UNDEFINED_OBJECT, format!("there is no setting {name}{advice}"))
}

impl Target {
    fn named(name: &str) -> Result<Self> {
        match SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name)) {
            Some(setting) => Ok(Self::Known(setting)),
            // A misspelt one of ours must not pass for an application's.
            None => match name.to_ascii_lowercase() {
                key if key
                    .split_once('.')
                    .is_some_and(|parts| strsim::osa_distance(parts.0, "basalt") > 1) =>
                {
                    Ok(Self::Custom(key))
                }
                _ => Err(unknown(name)),
            },
        }
    }

    fn key(&self) -> &str {
        match self {
            Self::Known(setting) => setting.name,
            Self::Custom(key) => key,
        }
    }

    fn read(&self, text: &str) -> Result<String> {
        if let Self::Known(setting) = self { setting.read(text) } else { Ok(text.into()) }
    }

    /// Whether it is the database's, which other sessions share.
    fn is_shared(&self) -> bool {
        self.key() == GPU_MEMORY
    }

    fn is_of_transaction(&self) -> bool {
        matches!(self.key(), "transaction_isolation" | "transaction_read_only")
    }
}

/// The text of the values of a SET, or `None` for DEFAULT.
fn written(target: &Target, values: &[Expr]) -> Result<Option<String>> {
    let text = |value: &Expr| match value {
        Expr::Identifier(word) => bind::normalised(word),
        Expr::Value(literal) => literal.clone().into_string().unwrap_or_else(|| literal.to_string()),
        other => other.to_string(),
    };
    let is_free = matches!(target, Target::Custom(_) | Target::Known(Setting { takes: Takes::Anything, .. }));
    Ok(match (values, target.key()) {
        ([word], _)
            if text(word).eq_ignore_ascii_case(DEFAULT)
                && (!is_free || word.to_string().len() == DEFAULT.len()) =>
        {
            None
        }
        ([word], TIME_ZONE) if text(word) == "local" => None,
        (_, SEARCH_PATH) => Some(Vec::from_iter(values.iter().map(|name| quote(&text(name)))).join(", ")),
        ([_], _) | (_, "DateStyle") => Some(Vec::from_iter(values.iter().map(text)).join(", ")),
        (_, name) => return Err(Error::new(format!("{name} takes one value"))),
    })
}

impl Session {
    /// Makes this the session of a client of PostgreSQL's protocol, with the number by which it is cancelled.
    /// For Basalt's own server; no part of the stable interface.
    #[doc(hidden)]
    pub fn log_in(&mut self, process: i32) {
        Arc::make_mut(&mut self.settings.values).process = Some(process);
    }

    /// Takes a setting that a client connects with, and gives a warning if it could not. For Basalt's own server;
    /// no part of the stable interface.
    #[doc(hidden)]
    pub fn start_with(&mut self, name: &str, text: &str) -> Result<Option<String>> {
        let target = Target::named(name)?;
        let value = match target.read(text) {
            // Drivers send their machine's zone unasked, and then go by the one that the server reports.
            Err(_) if target.key() == TIME_ZONE => {
                return Ok(Some(format!("the session's time zone is UTC, not '{text}'")));
            }
            value => value?,
        };
        self.assign(&target, Some(value.clone()), false)?;
        Arc::make_mut(&mut self.settings.values).at_start.insert(target.key().into(), value);
        Ok(None)
    }

    /// What SHOW gives. For Basalt's own server; no part of the stable interface.
    #[doc(hidden)]
    pub fn setting(&self, name: &str) -> Result<String> {
        self.readings().get(name)
    }

    pub(crate) fn readings(&self) -> Readings {
        Readings {
            database: self.database.clone(),
            values: self.settings.values.clone(),
            requests: self.settings.requests.clone(),
            modes: self.modes(),
            user: self.user.name().into(),
            may_write: !self.user.is_read_only(),
        }
    }

    /// Those that a transaction starts with.
    pub(crate) fn default_modes(&self) -> Modes {
        let value = |name| self.settings.values.present.get(name).map(String::as_str);
        Modes {
            is_read_only: value(READ_ONLY) == Some("on"),
            ..Modes::at_level(value(ISOLATION).unwrap_or_default())
        }
    }

    /// Whether this is the session of a client of PostgreSQL's protocol.
    pub(crate) fn is_remote(&self) -> bool {
        self.settings.values.process.is_some()
    }

    pub(crate) fn has_search_path(&self) -> bool {
        self.settings.values.present.contains_key(SEARCH_PATH)
    }

    pub(crate) fn set(&mut self, set: &Set) -> Result<Outcome> {
        let (name, values, is_local) = match set {
            Set::SingleAssignment { variable, values, scope, .. }
                if *scope != Some(ContextModifier::Global) =>
            {
                (
                    variable.to_string().replace('"', ""),
                    values.clone(),
                    *scope == Some(ContextModifier::Local),
                )
            }
            Set::SetTimeZone { local, value } => (TIME_ZONE.into(), vec![value.clone()], *local),
            Set::SetNames { charset_name, collation_name: None } => {
                ("client_encoding".into(), vec![Expr::Identifier(charset_name.clone())], false)
            }
            Set::SetTransaction { modes, snapshot: None, session: true } => {
                let modes = self.default_modes().with(modes);
                self.assign(&Target::named(ISOLATION)?, Some(modes.level.into()), false)?;
                self.assign(&Target::named(READ_ONLY)?, Some(on_or_off(modes.is_read_only)), false)?;
                return Ok(Outcome::default());
            }
            other => return Err(Error::unsupported(other)),
        };
        let target = Target::named(&name)?;
        match written(&target, &values)? {
            Some(text) => self.assign(&target, Some(target.read(&text)?), is_local)?,
            None => self.restore(&target, is_local)?,
        }
        let is_lost = is_local && !self.in_transaction();
        let notices = Vec::from_iter(is_lost.then(|| "SET LOCAL has no effect outside a transaction".into()));
        Ok(Outcome { notices, ..Outcome::default() })
    }

    fn restore(&mut self, target: &Target, is_local: bool) -> Result<()> {
        if let Target::Known(setting @ Setting { takes: Takes::Nothing, .. }) = target {
            setting.read(DEFAULT)?;
        }
        self.assign(target, self.settings.values.at_start.get(target.key()).cloned(), is_local)
    }

    /// `value` has been [read](Target::read). `None` is the default.
    fn assign(&mut self, target: &Target, value: Option<String>, is_local: bool) -> Result<()> {
        let key = target.key();
        if target.is_of_transaction() {
            let (now, usual) = (self.modes(), self.default_modes());
            return self.set_modes(match (key, value.as_deref()) {
                ("transaction_isolation", level) => {
                    Modes { level: level.map_or(usual, Modes::at_level).level, ..now }
                }
                (_, truth) => {
                    Modes { is_read_only: truth.map_or(usual.is_read_only, |own| own == "on"), ..now }
                }
            });
        }
        if is_local && target.is_shared() {
            return Err(Error::unsupported(format!("SET LOCAL of {key}, which is the database's,")));
        }
        if is_local && !self.in_transaction() {
            return Ok(());
        }
        if let Target::Known(setting) = target {
            let default = || match target.is_shared() {
                true => DEFAULT.into(),
                false => self.readings().value(setting, &Default::default()),
            };
            let text = value.clone().unwrap_or_else(default);
            (setting.apply)(self, &text)?;
        }
        let Settings { values, hidden, .. } = &mut self.settings;
        let present = &mut Arc::make_mut(values).present;
        let old = match value {
            Some(value) => present.insert(key.into(), value),
            None => present.remove(key),
        };
        if !is_local {
            hidden.retain(|own| own.0 != key);
        } else if hidden.iter().all(|own| own.0 != key) {
            hidden.push((key.into(), old));
        }
        Ok(())
    }

    /// Undoes SET LOCAL.
    pub(crate) fn end_local_settings(&mut self) -> Result<()> {
        let hidden = std::mem::take(&mut self.settings.hidden);
        hidden.into_iter().try_for_each(|(name, value)| self.assign(&Target::named(&name)?, value, false))
    }

    pub(crate) fn save_settings(&self) -> Saved {
        Saved { values: self.settings.values.clone(), hidden: self.settings.hidden.clone() }
    }

    /// Undoes every SET since, but that of the database's own setting.
    pub(crate) fn return_to_settings(&mut self, saved: Saved) -> Result<()> {
        let latest = self.settings.values.clone();
        let (then, now) = (&saved.values.present, &latest.present);
        for key in then.keys().chain(now.keys()) {
            if then.get(key) != now.get(key) && key != GPU_MEMORY {
                self.assign(&Target::named(key)?, then.get(key).cloned(), false)?;
            }
        }
        self.settings.hidden = saved.hidden;
        Ok(())
    }

    /// Does what `set_config` has been asked, or else forgets it. For Basalt's own server; no part of the stable
    /// interface.
    #[doc(hidden)]
    pub fn take_requested_settings(&mut self, are_wanted: bool) -> Result<()> {
        let requests = std::mem::take(&mut *self.settings.requests.lock());
        (requests.into_iter().filter(|_| are_wanted)).try_for_each(|(name, value, is_local)| {
            self.assign(&Target::named(&name)?, Some(value), is_local)
        })
    }

    pub(crate) fn reset(&mut self, what: &Reset) -> Result<Outcome> {
        let names = match what {
            Reset::ConfigurationParameter(name) => vec![name.to_string().replace('"', "")],
            Reset::ALL => {
                let Values { present, at_start, .. } = &*self.settings.values;
                present.keys().chain(at_start.keys()).filter(|name| *name != GPU_MEMORY).cloned().collect()
            }
        };
        names.iter().try_for_each(|name| self.restore(&Target::named(name)?, false))?;
        Ok(Outcome::default())
    }

    pub(crate) fn show(&self, words: &[Ident]) -> Result<Outcome> {
        let name = words.iter().map(|word| word.value.to_ascii_lowercase()).collect::<Vec<_>>().join(".");
        let readings = self.readings();
        let target = Target::named(match name.as_str() {
            "all" => {
                return listing([
                    ("name", texts(readings.all().map(|own| own.name.into()))),
                    ("setting", texts(readings.all().map(|own| own.value))),
                ]);
            }
            "transaction.isolation.level" => "transaction_isolation",
            "session.authorization" => "session_authorization",
            "time.zone" => TIME_ZONE,
            other => other,
        })?;
        listing([(target.key(), texts([readings.get(target.key())?].into_iter()))])
    }
}
