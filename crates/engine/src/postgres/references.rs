//! Between an object's name and its OID, as the casts to `regclass` and its like go.

use super::{
    Facts,
    names::{self, quote},
    types,
};
use crate::{Error, Result, sqlstate};

#[derive(Clone, Copy)]
pub(crate) enum Class {
    Relation,
    Type,
    Schema,
    Role,
}

impl Class {
    /// By the name of the type that refers to its objects.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "regclass" => Self::Relation,
            "regtype" => Self::Type,
            "regnamespace" => Self::Schema,
            "regrole" => Self::Role,
            _ => return None,
        })
    }

    /// `text` is a name, or an OID already.
    pub(super) fn oid(self, facts: &Facts, text: &str) -> Result<u32> {
        if let Some(oid) = text.parse().ok().or((text == "-").then_some(0)) {
            return Ok(oid);
        }
        let name = || names::split(text, '.').join(".");
        let (oid, code, noun) = match self {
            Self::Relation => {
                (facts.relation_named(text).map(|own| own.oid), sqlstate::UNDEFINED_TABLE, "relation")
            }
            Self::Type => (types::oid_named(text), sqlstate::UNDEFINED_OBJECT, "type"),
            Self::Schema => (facts.objects().schema_oid(&name()), sqlstate::UNDEFINED_SCHEMA, "schema"),
            Self::Role => {
                let role = facts.roles().iter().find(|role| role.name == text || role.name == name());
                (role.map(|role| role.oid), sqlstate::UNDEFINED_OBJECT, "role")
            }
        };
        oid.ok_or_else(|| Error::coded(code, format!("{noun} \"{text}\" does not exist")))
    }
}

/// The usual name of the object that `text` refers to. An OID that is nothing's stays a number.
pub(super) fn respelt(class: Class, facts: &Facts, text: &str) -> Result<String> {
    let oid = class.oid(facts, text)?;
    let name = match class {
        _ if oid == 0 => Some("-".into()),
        Class::Relation => facts.objects().with_oid(oid).map(|relation| facts.shortest_name(relation)),
        Class::Type => types::formatted(oid, -1),
        Class::Schema => facts.objects().schemas.iter().find(|own| own.0 == oid).map(|own| quote(&own.1)),
        Class::Role => facts.role(oid).map(|role| quote(&role.name)),
    };
    Ok(name.unwrap_or_else(|| oid.to_string()))
}
