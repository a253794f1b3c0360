//! `has_table_privilege` and its like. Everybody may read everything, and all but read-only users may change it.
//!
//! Their arguments are perhaps a user, then the object, and last a list of privileges, of which one is enough.

use super::{
    facts::{OWNER_OID, Role},
    functions::{Arguments, Text, some},
    references::Class,
};
use crate::{Error, Result, sqlstate};

const READING: [&str; 4] = ["select", "usage", "connect", "execute"];
const WRITING: [&str; 9] =
    ["insert", "update", "delete", "truncate", "references", "trigger", "create", "temporary", "temp"];

/// The user who is asked about: the session's, unless one comes before the `usual` arguments.
fn subject<'a>(call: &'a Arguments, usual: usize) -> Result<Option<&'a Role>> {
    let name = if call.texts.len() > usual { call.text(0) } else { call.facts.settings.user() };
    Ok(call.facts.role(Class::Role.oid(call.facts, name)?))
}

fn is_granted(call: &Arguments, usual: usize) -> Text {
    let (user, mut is_granted) = (subject(call, usual)?, false);
    for privilege in call.text(call.texts.len() - 1).split(',') {
        let lower = privilege.trim().to_ascii_lowercase();
        let to_pass_on = lower.strip_suffix(" with grant option");
        let name = to_pass_on.unwrap_or(&lower);
        if !READING.contains(&name) && !WRITING.contains(&name) {
            let problem = format!("there is no privilege \"{}\"", privilege.trim());
            return Err(Error::coded(sqlstate::INVALID_VALUE, problem));
        }
        is_granted |= match to_pass_on {
            Some(_) => user.is_some_and(|user| user.oid == OWNER_OID),
            None => READING.contains(&name) || user.is_some_and(|user| user.may_write),
        };
    }
    some(is_granted)
}

pub(super) fn on_any(call: &Arguments) -> Text {
    is_granted(call, 2)
}

pub(super) fn on_object(class: Class, call: &Arguments) -> Text {
    class.oid(call.facts, call.text(call.texts.len() - 2))?;
    on_any(call)
}

pub(super) fn on_table(call: &Arguments) -> Text {
    call.relation(call.texts.len() - 2)?.map_or(Ok(None), |_| on_any(call))
}

pub(super) fn on_column(call: &Arguments) -> Text {
    let Some(table) = call.relation(call.texts.len() - 3)? else { return Ok(None) };
    let column = call.text(call.texts.len() - 2);
    match column.parse::<i64>() {
        Ok(number) if !(1..=table.columns.fields().len() as i64).contains(&number) => Ok(None),
        Err(_) if table.columns.index_of(column).is_err() => Err(Error::coded(
            sqlstate::UNDEFINED_COLUMN,
            format!("column \"{column}\" of relation \"{}\" does not exist", table.name),
        )),
        _ => is_granted(call, 3),
    }
}

/// All who may change the owner's tables are as good as the owner, who is as good as anybody.
pub(super) fn has_role(call: &Arguments) -> Text {
    let role = Class::Role.oid(call.facts, call.text(call.texts.len() - 2))?;
    let has = |user: &Role| [role, OWNER_OID].contains(&user.oid) || user.may_write && role == OWNER_OID;
    some(subject(call, 2)?.is_some_and(has))
}
