//! PostgreSQL's functions of the catalog and of the session.

use std::{
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use arrow::datatypes::DataType;

use super::{
    Facts, NAME, VERSION,
    names::{list, quote},
    objects::{Kind, Relation},
    privileges,
    references::{self, Class},
    text, types,
};
use crate::{Error, Result, sqlstate, write::sequences};

/// How long a sleep may take to notice that it was cancelled.
const NAP: Duration = Duration::from_millis(10);

pub(super) type Text = Result<Option<String>>;
type Body = fn(&Arguments) -> Text;

pub(crate) struct Function {
    pub(super) name: &'static str,
    pub(super) arguments: RangeInclusive<usize>,
    pub(super) gives: Gives,
    pub(super) manner: Manner,
    pub(super) body: Body,
}

#[derive(Clone, Copy)]
pub(super) enum Gives {
    Text,
    Texts,
    Truth,
    Integer,
    BigInteger,
}

impl Gives {
    pub fn data_type(self) -> DataType {
        match self {
            Self::Text => DataType::Utf8View,
            Self::Texts => DataType::new_list(DataType::Utf8View, true),
            Self::Truth => DataType::Boolean,
            Self::Integer => DataType::Int32,
            Self::BigInteger => DataType::Int64,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    /// A NULL among the arguments gives NULL.
    Strict,
    SeesNulls,
    /// Strict too, and runs for each row, but never while a query is planned.
    Acts,
}

pub(super) struct Arguments<'a> {
    pub facts: &'a Facts,
    pub texts: &'a [Option<&'a str>],
}

impl Arguments<'_> {
    /// Empty if there is none.
    pub fn text(&self, index: usize) -> &str {
        self.texts.get(index).copied().flatten().unwrap_or_default()
    }

    fn number<T: std::str::FromStr>(&self, index: usize) -> Result<T> {
        let text = self.text(index);
        let invalid =
            |_| Error::coded(sqlstate::INVALID_TEXT, format!("'{text}' is not a valid number here"));
        text.trim().parse().map_err(invalid)
    }

    fn is_set(&self, index: usize) -> bool {
        crate::settings::truth(self.text(index)) == Some(true)
    }

    /// A name must be that of a relation, but an OID need not.
    pub fn relation(&self, index: usize) -> Result<Option<&Relation>> {
        Ok(self.facts.objects().with_oid(Class::Relation.oid(self.facts, self.text(index))?))
    }

    /// A name must be that of the one database.
    fn check_database(&self, index: usize) -> Result<()> {
        match self.text(index) {
            name if name == NAME || name.parse::<u32>().is_ok() => Ok(()),
            name => Err(Error::coded("3D000", format!("database \"{name}\" does not exist"))),
        }
    }

    fn class(&self) -> Result<Class> {
        Class::named(self.text(0)).ok_or_else(|| Error::internal("a cast is to no class of objects"))
    }
}

pub(super) fn some(value: impl ToString) -> Text {
    Ok(Some(value.to_string()))
}

fn maybe(value: Option<impl ToString>) -> Text {
    Ok(value.map(|value| value.to_string()))
}

macro_rules! functions {
    ($($($name:literal)|+ ($arguments:expr) $gives:ident $manner:ident $body:expr;)*) => {
        static FUNCTIONS: &[Function] = &[$($(Function {
            name: $name,
            arguments: $arguments,
            gives: Gives::$gives,
            manner: Manner::$manner,
            body: $body,
        },)+)*];
    };
}

functions! {
    "version" (0..=0) Text Strict |_| some(format!("PostgreSQL {VERSION} on {}", std::env::consts::ARCH));
    "current_database" | "current_catalog" (0..=0) Text Strict |_| some(NAME);
    "current_user" | "session_user" (0..=0) Text Strict |call| some(call.facts.settings.user());
    "current_schema" (0..=0) Text Strict |call| maybe(call.facts.search_path(false).first());
    "current_schemas" (1..=1) Texts Strict |call| some(list(call.facts.search_path(call.is_set(0))));
    "current_setting" (1..=2) Text Strict |call| match call.facts.settings.get(call.text(0)) {
        Err(_) if call.is_set(1) => Ok(None),
        value => value.map(Some),
    };
    "set_config" (3..=3) Text Acts |call| {
        call.facts.settings.request(call.text(0), call.text(1), call.is_set(2)).map(Some)
    };
    "pg_backend_pid" (0..=0) Integer Strict |call| some(call.facts.settings.process());
    "pg_client_encoding" (0..=0) Text Strict |call| call.facts.settings.get("client_encoding").map(Some);
    "pg_encoding_to_char" (1..=1) Text Strict |call| some(if call.text(0) == "6" { "UTF8" } else { "" });
    "pg_char_to_encoding" (1..=1) Integer Strict |call| {
        some(if call.text(0).eq_ignore_ascii_case("utf8") { 6 } else { -1 })
    };
    "getdatabaseencoding" (0..=0) Text Strict |_| some("UTF8");
    "pg_is_in_recovery" (0..=0) Truth Strict |_| some(false);
    "pg_my_temp_schema" (0..=0) BigInteger Strict |_| some(0);
    "pg_is_other_temp_schema" (1..=1) Truth Strict |_| some(false);
    // Pools send this. There are no such locks to give up.
    "pg_advisory_unlock_all" (0..=0) Text Strict |_| some("");
    "pg_sleep" (1..=1) Text Acts sleep;
    "nextval" (1..=1) BigInteger Acts |call| some(call.facts.next_value(call.text(0))?);

    "object name" (2..=2) Text Strict |call| {
        some(references::respelt(call.class()?, call.facts, call.text(1))?)
    };
    "object oid" (2..=2) BigInteger Strict |call| some(call.class()?.oid(call.facts, call.text(1))?);
    "to_regclass" (1..=1) Text Strict |call| if_known(Class::Relation, call);
    "to_regtype" (1..=1) Text Strict |call| if_known(Class::Type, call);
    "to_regnamespace" (1..=1) Text Strict |call| if_known(Class::Schema, call);
    "to_regrole" (1..=1) Text Strict |call| if_known(Class::Role, call);
    "format_type" (2..=2) Text SeesNulls format_type;
    "pg_get_userbyid" (1..=1) Text Strict |call| {
        let oid = call.number(0)?;
        some(call.facts.role(oid).map_or_else(|| format!("unknown (OID={oid})"), |role| role.name.clone()))
    };

    // An expression is kept as the text that it was written as.
    "pg_get_expr" (2..=3) Text Strict |call| some(call.text(0));
    "pg_get_viewdef" (1..=2) Text Strict |call| Ok(call.relation(0)?.and_then(Relation::view_definition));
    "pg_get_indexdef" (1..=3) Text Strict index_definition;
    "pg_get_constraintdef" (1..=2) Text Strict constraint_definition;
    "pg_get_serial_sequence" (2..=2) Text Strict |call| {
        let table = call.relation(0)?;
        let default = table.and_then(|own| own.default_of(own.columns.index_of(call.text(1)).ok()?));
        maybe(default.and_then(sequences::named_in).map(|name| sequences::qualified(&name)))
    };
    // There are no such objects, and no comments.
    "obj_description" | "shobj_description" | "col_description" | "pg_get_ruledef" | "pg_get_triggerdef"
        | "pg_get_functiondef" | "pg_get_function_result" | "pg_get_function_arguments"
        | "pg_get_function_identity_arguments" | "pg_get_partkeydef" | "pg_get_partition_constraintdef"
        | "pg_get_function_sqlbody" | "pg_get_statisticsobjdef"
        | "pg_get_statisticsobjdef_columns" (1..=2) Text Strict |_| Ok(None);
    "pg_function_is_visible" | "pg_operator_is_visible" | "pg_opclass_is_visible"
        | "pg_statistics_obj_is_visible" (1..=1) Truth Strict |_| Ok(None);
    "pg_tablespace_location" (1..=1) Text Strict |_| some("");
    "pg_relation_is_publishable" (1..=1) Truth Strict |call| maybe(call.relation(0)?.map(|_| false));
    "pg_table_is_visible" (1..=1) Truth Strict |call| {
        maybe(call.relation(0)?.map(|own| call.facts.is_visible(own)))
    };
    "pg_type_is_visible" (1..=1) Truth Strict |call| {
        maybe(types::Type::of_oid(call.number(0)?).map(|_| true))
    };
    "pg_collation_is_visible" (1..=1) Truth Strict |_| some(true);

    "has_table_privilege" | "has_any_column_privilege" (2..=3) Truth Strict privileges::on_table;
    "has_column_privilege" (3..=4) Truth Strict privileges::on_column;
    "has_schema_privilege" (2..=3) Truth Strict |call| privileges::on_object(Class::Schema, call);
    "has_type_privilege" (2..=3) Truth Strict |call| privileges::on_object(Class::Type, call);
    "has_database_privilege" (2..=3) Truth Strict |call| {
        call.check_database(call.texts.len() - 2).and_then(|()| privileges::on_any(call))
    };
    "has_tablespace_privilege" | "has_function_privilege"
        | "has_sequence_privilege" (2..=3) Truth Strict privileges::on_any;
    "pg_has_role" (2..=3) Truth Strict privileges::has_role;

    "pg_table_size" | "pg_total_relation_size" (1..=1) BigInteger Strict size;
    "pg_relation_size" (1..=2) BigInteger Strict size;
    "pg_indexes_size" (1..=1) BigInteger Strict |call| maybe(call.relation(0)?.map(|_| 0));
    "pg_database_size" (1..=1) BigInteger Strict |call| {
        call.check_database(0)?;
        some(call.facts.objects().relations.iter().map(Relation::bytes).sum::<u64>())
    };
    "pg_stat_get_live_tuples" (1..=1) BigInteger Strict |call| match call.relation(0)? {
        Some(Relation { kind: Kind::Table(table), .. }) => some(table.rows()),
        _ => some(0),
    };
    "pg_size_pretty" (1..=1) Text Strict |call| some(text::pretty_size(call.number(0)?));

    "quote_ident" (1..=1) Text Strict |call| some(quote(call.text(0)));
    "quote_literal" (1..=1) Text Strict |call| some(text::literal(call.texts[0]));
    "quote_nullable" (1..=1) Text SeesNulls |call| some(text::literal(call.texts[0]));
    "format" (1..=usize::MAX) Text SeesNulls |call| {
        call.texts[0].map(|template| text::format(template, &call.texts[1..])).transpose()
    };
    // Lowering has made each value JSON.
    "json_build_object" (0..=usize::MAX) Text SeesNulls |call| text::json_object(call.texts).map(Some);
    "json string" (1..=1) Text Strict |call| some(serde_json::Value::from(call.text(0)));
}

pub(crate) fn function_named(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name == name)
}

pub(crate) fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|function| function.name)
}

fn if_known(class: Class, call: &Arguments) -> Text {
    Ok(references::respelt(class, call.facts, call.text(0)).ok())
}

fn sleep(call: &Arguments) -> Text {
    let (start, seconds) = (Instant::now(), call.number::<f64>(0)?.max(0.0));
    let time = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    // The runtime hands this thread's other work to another.
    tokio::task::block_in_place(|| {
        while let Some(left) = time.checked_sub(start.elapsed()) {
            call.facts.canceller.check()?;
            std::thread::sleep(left.min(NAP));
        }
        some("")
    })
}

fn format_type(call: &Arguments) -> Text {
    let Some(name) = call.texts[0] else { return Ok(None) };
    let modifier = call.texts[1].map_or(Ok(-1), |_| call.number(1))?;
    match Class::Type.oid(call.facts, name)? {
        0 => some("-"),
        oid => some(types::formatted(oid, modifier).unwrap_or("???".into())),
    }
}

fn index_definition(call: &Arguments) -> Text {
    let Some(index) = call.relation(0)?.filter(|own| matches!(own.kind, Kind::Index { .. })) else {
        return Ok(None);
    };
    match if call.texts.len() > 1 { call.number(1)? } else { 0usize } {
        0 => Ok(index.index_definition()),
        number => some(index.column_list(Some(number - 1).filter(|&at| at < index.columns.fields().len()))),
    }
}

fn constraint_definition(call: &Arguments) -> Text {
    maybe(call.facts.objects().constraint(call.number(0)?).map(|(table, constraint)| {
        let columns = table.column_list(constraint.columns.iter().copied());
        match &constraint.condition {
            Some(sql) if call.is_set(1) => format!("CHECK ({sql})"),
            Some(sql) => format!("CHECK (({sql}))"),
            None if constraint.kind == 'p' => format!("PRIMARY KEY ({columns})"),
            None => format!("UNIQUE ({columns})"),
        }
    }))
}

fn size(call: &Arguments) -> Text {
    maybe(call.relation(0)?.map(Relation::bytes))
}
