//! The settings that a client connects with, and those that it is kept told of.

use std::collections::HashMap;

use basalt_engine::{Session, sqlstate};
use pgwire::messages::startup::ParameterStatus;

use super::{
    fault::{Fault, Result, without_nul},
    outbox::Outbox,
};

const REPORTED: [&str; 13] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

/// What the client was last told of each of [`REPORTED`].
#[derive(Default)]
pub(super) struct Reported([Option<String>; REPORTED.len()]);

impl Reported {
    pub fn send_changes(&mut self, session: &Session, outbox: &mut Outbox) -> Result<()> {
        for (name, known) in REPORTED.into_iter().zip(&mut self.0) {
            let value = session.setting(name)?;
            if known.as_ref() != Some(&value) {
                outbox.send(ParameterStatus::new(name.into(), without_nul(&value)))?;
                *known = Some(value);
            }
        }
        Ok(())
    }
}

pub(super) fn start(
    session: &mut Session,
    parameters: &HashMap<String, String>,
    outbox: &mut Outbox,
) -> Result<()> {
    let options = of_options(parameters.get("options").map_or("", String::as_str))?;
    let is_setting =
        |name: &str| !["user", "database", "options"].contains(&name) && !name.starts_with("_pq_.");
    let named = parameters.clone().into_iter().filter(|(name, _)| is_setting(name));
    for (name, value) in options.into_iter().chain(named) {
        session.start_with(&name, &value)?.map_or(Ok(()), |warning| outbox.notice(&warning))?;
    }
    Ok(())
}

/// `-c name=value` or `--name=value`, any number of times. A backslash keeps a blank within a word.
fn of_options(text: &str) -> Result<Vec<(String, String)>> {
    let (mut words, mut word, mut characters) = (Vec::new(), String::new(), text.chars().chain([' ']));
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            blank if blank.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            other => word.push(other),
        }
    }
    let setting = |word: &String| {
        let assignment = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
        let (name, value) = assignment.split_once('=').ok_or_else(|| {
            Fault::new(sqlstate::SYNTAX_ERROR, format!("the option {word} is not of the form -c name=value"))
        })?;
        Ok((name.replace('-', "_"), value.into()))
    };
    words.iter().filter(|word| !["", "-c"].contains(&word.as_str())).map(setting).collect()
}
