//! The settings that there are. Of PostgreSQL's, each takes only the values that Basalt acts by.

use std::time::Duration;

use crate::{
    Boundary, DeviceMode, Error, Result, Session, parse_size,
    postgres::{VERSION, names},
    quantities::parse_timeout,
    sqlstate,
    write::Modes,
};

pub(super) const DEFAULT: &str = "default";
pub(super) const DEVICE: &str = "basalt.device";
pub(super) const GPU_MEMORY: &str = "basalt.gpu_memory";
pub(super) const TIME_ZONE: &str = "TimeZone";

pub(super) struct Setting {
    pub name: &'static str,
    pub default: &'static str,
    pub takes: Takes,
    /// Has the session act by a value that was [read](Self::read).
    pub apply: fn(&mut Session, &str) -> Result<()>,
}

pub(super) enum Takes {
    Nothing,
    Anything,
    Truth,
    /// In any case.
    OneOf(&'static [&'static str]),
    /// What this can read, from lower case. It gives the value as SHOW does.
    Parsed(fn(&str) -> Result<String>),
}

const fn setting(name: &'static str, default: &'static str, takes: Takes) -> Setting {
    Setting { name, default, takes, apply: |_, _| Ok(()) }
}

const LEVELS: Takes = Takes::OneOf(&Modes::LEVELS);

pub(super) static SETTINGS: &[Setting] = {
    use Takes::*;
    &[
        setting("application_name", "", Anything),
        Setting {
            apply: |session, value| {
                session.aggregate_locks = value == "on";
                Ok(())
            },
            ..setting("basalt.aggregate_locks", "off", Truth)
        },
        Setting {
            apply: |session, value| boundary(value).map(|boundary| session.boundary = boundary),
            ..setting(
                "basalt.boundary",
                "word",
                Parsed(|text| Ok(format!("{:?}", boundary(text)?).to_lowercase())),
            )
        },
        Setting {
            apply: |session, value| value.parse().map(|device| session.device = device),
            ..setting(DEVICE, "auto", Parsed(|text| Ok(text.parse::<DeviceMode>()?.to_string())))
        },
        Setting {
            apply: |session, value| {
                session.user.check_is_administrator("set basalt.gpu_memory, which all sessions share")?;
                session.database.limit_gpu_memory(value.parse().ok());
                Ok(())
            },
            ..setting(GPU_MEMORY, DEFAULT, Parsed(|text| Ok(parse_size(text)?.to_string())))
        },
        setting("bytea_output", "hex", OneOf(&["hex"])),
        setting("client_encoding", "UTF8", Parsed(encoding)),
        // Each notice is as grave as a warning.
        setting("client_min_messages", "notice", OneOf(&["debug", "log", "notice", "warning"])),
        setting("DateStyle", "ISO, MDY", Parsed(date_style)),
        setting("default_table_access_method", "heap", OneOf(&["heap"])),
        setting("default_transaction_deferrable", "off", Truth),
        setting("default_transaction_isolation", Modes::LEVELS[2], LEVELS),
        setting("default_transaction_read_only", "off", Truth),
        // All of these mean the shortest text that reads back as the same number.
        setting("extra_float_digits", "1", OneOf(&["1", "2", "3"])),
        setting("in_hot_standby", "off", Nothing),
        setting("integer_datetimes", "on", Nothing),
        setting("IntervalStyle", "postgres", OneOf(&["postgres"])),
        setting("is_superuser", "on", Nothing),
        setting("jit", "off", Truth),
        setting("lc_collate", "C", Nothing),
        setting("lc_ctype", "C", Nothing),
        setting("lc_messages", "C", OneOf(&["C"])),
        setting("lock_timeout", "0", OneOf(&["0"])),
        // Drivers ask for these two. Basalt has no such limits.
        setting("max_identifier_length", "63", Nothing),
        setting("max_index_keys", "32", Nothing),
        setting("password_encryption", "scram-sha-256", OneOf(&["scram-sha-256"])),
        setting("row_security", "on", Truth),
        setting("search_path", "\"$user\", public", Anything),
        setting("server_encoding", "UTF8", Nothing),
        setting("server_version", VERSION, Nothing),
        setting("server_version_num", "150000", Nothing),
        setting("session_authorization", "", Nothing),
        setting("standard_conforming_strings", "on", OneOf(&["on"])),
        Setting {
            apply: |session, value| parse_timeout(value).map(|timeout| session.timeout = timeout),
            ..setting("statement_timeout", "0", Parsed(|text| parse_timeout(text).map(time_text)))
        },
        // Off only allows a commit to return early.
        setting("synchronous_commit", "on", Truth),
        setting(TIME_ZONE, "UTC", Parsed(time_zone)),
        setting("transaction_isolation", "", LEVELS),
        setting("transaction_read_only", "", Truth),
    ]
};

pub(crate) fn truth(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "t" | "yes" | "1" => Some(true),
        "off" | "false" | "f" | "no" | "0" => Some(false),
        _ => None,
    }
}

pub(super) fn on_or_off(truth: bool) -> String {
    if truth { "on" } else { "off" }.into()
}

fn invalid(message: impl Into<String>) -> Error {
    Error::coded(sqlstate::INVALID_VALUE, message)
}

impl Setting {
    /// The value as SHOW gives it.
    pub fn read(&self, text: &str) -> Result<String> {
        let name = self.name;
        match self.takes {
            Takes::Nothing => Err(Error::coded("55P02", format!("{name} cannot be changed"))),
            Takes::Anything => Ok(text.into()),
            Takes::Truth => truth(text)
                .map(on_or_off)
                .ok_or_else(|| invalid(format!("{name} is on or off, not '{text}'"))),
            Takes::OneOf(values) => match values.iter().find(|value| value.eq_ignore_ascii_case(text)) {
                Some(value) => Ok(value.to_string()),
                None => Err(invalid(format!("{name} can only be {}, not '{text}'", values.join(" or ")))),
            },
            Takes::Parsed(read) => read(&text.to_ascii_lowercase()),
        }
    }
}

fn boundary(text: &str) -> Result<Boundary> {
    text.parse().map_err(invalid)
}

pub(super) fn time_text(time: Option<Duration>) -> String {
    let Some(time) = time else { return "0".into() };
    let (micros, units) = (time.as_micros(), [("min", 60_000_000), ("s", 1_000_000), ("ms", 1000)]);
    let (unit, size) = units.into_iter().find(|unit| micros % unit.1 == 0).unwrap_or(("us", 1));
    format!("{}{unit}", micros / size)
}

fn encoding(text: &str) -> Result<String> {
    match text.replace(|own: char| !own.is_ascii_alphanumeric(), "").as_str() {
        "utf8" | "unicode" => Ok("UTF8".into()),
        // This asks for the server's bytes as they are.
        "sqlascii" => Ok("SQL_ASCII".into()),
        _ => Err(invalid(format!("client_encoding can only be UTF8, not '{text}'"))),
    }
}

/// The order is that of dates which are not ISO's, and those are refused in any order.
fn date_style(text: &str) -> Result<String> {
    let order = names::split(text, ',').into_iter().try_fold("mdy".to_owned(), |order, part| {
        match part.as_str() {
            "iso" => Ok(order),
            "mdy" | "dmy" | "ymd" => Ok(part),
            _ => Err(invalid(format!("DateStyle can only be ISO, not '{text}'"))),
        }
    })?;
    Ok(format!("ISO, {}", order.to_uppercase()))
}

fn time_zone(text: &str) -> Result<String> {
    let name = text.strip_prefix("etc/").unwrap_or(text);
    let offset = ["utc", "gmt", "zulu", "uct", "universal"].iter().find_map(|utc| name.strip_prefix(utc));
    if text.is_empty() || !offset.unwrap_or(name).chars().all(|own| "+-0:".contains(own)) {
        return Err(invalid(format!(
            "the time zone can only be UTC, not '{text}'; convert times with AT TIME ZONE"
        )));
    }
    Ok("UTC".into())
}
