//! The rows of `pg_catalog`.

use super::{
    Facts,
    facts::{OWNER_OID, Role},
    layouts::{Row, row},
    names::{KEYWORDS, list},
    objects::{Constraint, Kind, Objects, Relation},
    types::{TYPES, Type, type_of},
};

const HEAP: u32 = 2;
const BTREE: u32 = 403;

/// A table that is not named here has nothing to list.
pub(super) fn of(table: &str, facts: &Facts) -> Vec<Row> {
    let objects = || facts.objects();
    let relations = || objects().relations.iter();
    let each = |row: &dyn Fn(&Relation) -> Option<Row>| relations().filter_map(row).collect();
    match table {
        "pg_am" => vec![
            row![oid = HEAP, amname = "heap", amhandler = "heap_tableam_handler", amtype = 't'],
            row![oid = BTREE, amname = "btree", amhandler = "bthandler", amtype = 'i'],
        ],
        "pg_attrdef" => relations().flat_map(defaults).collect(),
        "pg_attribute" => relations().flat_map(attributes).collect(),
        "pg_class" => relations().map(|relation| class(relation, objects())).collect(),
        "pg_collation" => [(100, "default", 'd'), (950, "C", 'c'), (951, "POSIX", 'c')]
            .map(|(oid, name, provider)| row![oid = oid, collname = name, collprovider = provider])
            .into(),
        "pg_constraint" => objects().constraints().map(|own| constraint(own.0, own.1, objects())).collect(),
        "pg_database" | "pg_tablespace" => vec![Row::new()],
        "pg_get_keywords" => (KEYWORDS.iter())
            .flat_map(|(code, words)| words.split(' ').map(move |word| row![word = word, catcode = code]))
            .collect(),
        "pg_index" => relations().flat_map(|table| table.keys().map(move |key| index(table, key))).collect(),
        "pg_indexes" => relations()
            .flat_map(|table| table.keys().map(move |key| (table, key)))
            .map(|(table, key)| {
                let definition = objects().with_oid(key.index).and_then(Relation::index_definition);
                row![
                    schemaname = table.schema, tablename = table.name, indexname = key.name;
                    indexdef = definition
                ]
            })
            .collect(),
        "pg_namespace" => objects().schemas.iter().map(|own| row![oid = own.0, nspname = own.1]).collect(),
        "pg_proc" => super::routines::all().map(|own| row![oid = own.0, proname = own.1]).collect(),
        "pg_roles" => (facts.roles().iter())
            .map(|&Role { oid, ref name, .. }| {
                row![oid = oid, rolname = name, rolsuper = oid == OWNER_OID, rolcreaterole = oid == OWNER_OID]
            })
            .collect(),
        "pg_settings" => (facts.settings.all())
            .map(|own| {
                let source = if own.value == own.at_start { "default" } else { "session" };
                let context = if own.is_fixed { "internal" } else { "user" };
                row![
                    name = own.name,
                    setting = own.value,
                    boot_val = own.at_start,
                    reset_val = own.at_start,
                    source = source,
                    context = context,
                    vartype = "string",
                ]
            })
            .collect(),
        "pg_stat_user_tables" => each(&|own| {
            let Kind::Table(table) = &own.kind else { return None };
            Some(row![
                relid = own.oid,
                schemaname = own.schema,
                relname = own.name,
                n_live_tup = table.rows()
            ])
        }),
        "pg_tables" => each(&|own| {
            matches!(own.kind, Kind::Table(_) | Kind::System).then(|| {
                row![schemaname = own.schema, tablename = own.name, hasindexes = own.keys().next().is_some()]
            })
        }),
        "pg_type" => {
            TYPES.iter().flat_map(|ty| [type_row(ty, false), type_row(ty, true)]).flatten().collect()
        }
        "pg_user" => (facts.roles().iter())
            .map(|&Role { oid, ref name, .. }| {
                row![usesysid = oid, usename = name, usesuper = oid == OWNER_OID]
            })
            .collect(),
        "pg_views" => each(&|own| {
            Some(row![schemaname = own.schema, viewname = own.name, definition = own.view_definition()?])
        }),
        _ => Vec::new(),
    }
}

fn class(relation: &Relation, objects: &Objects) -> Row {
    let (kind, method, rows) = match &relation.kind {
        Kind::Table(table) => ('r', HEAP, table.rows() as i64),
        Kind::System => ('r', HEAP, -1),
        Kind::View(_) => ('v', 0, -1),
        Kind::Index { .. } => ('i', BTREE, 0),
    };
    let keys = relation.keys().count();
    row![
        oid = relation.oid,
        relname = relation.name,
        relkind = kind,
        relam = method,
        relfilenode = if kind == 'v' { 0 } else { relation.oid },
        reltuples = rows,
        relhasindex = keys > 0,
        relnatts = relation.columns.fields().len(),
        relchecks = relation.constraints.len() - keys,
        relhasrules = kind == 'v',
        relreplident = if kind == 'r' { 'd' } else { 'n' };
        relnamespace = objects.schema_oid(&relation.schema)
    ]
}

/// The length of a type's values, whether they fit a word, and their alignment.
fn shape(ty: &Type, is_array: bool) -> (i16, bool, char) {
    let length = if is_array { -1 } else { ty.length };
    let alignment = match length {
        1 | 64 | -2 => 'c',
        2 => 's',
        _ if ty.length == 8 || ty.name == "interval" => 'd',
        16 => 'c',
        _ => 'i',
    };
    (length, (1..=8).contains(&length), alignment)
}

fn attributes(relation: &Relation) -> impl Iterator<Item = Row> {
    relation.columns.fields().iter().enumerate().filter_map(|(column, field)| {
        let (oid, modifier) = type_of(field);
        let (ty, is_array) = Type::of_oid(oid)?;
        let (length, is_by_value, alignment) = shape(ty, is_array);
        Some(row![
            attrelid = relation.oid,
            attname = field.name(),
            attnum = column + 1,
            atttypid = oid,
            atttypmod = modifier,
            attlen = length,
            attndims = u8::from(is_array),
            attbyval = is_by_value,
            attalign = alignment,
            attstorage = ty.storage(is_array),
            attnotnull = !field.is_nullable(),
            atthasdef = relation.default_of(column).is_some(),
            attcollation = ty.collation(),
        ])
    })
}

fn defaults(table: &Relation) -> impl Iterator<Item = Row> {
    (table.defaults.iter())
        .map(|(oid, column, sql)| row![oid = oid, adrelid = table.oid, adnum = column + 1, adbin = sql])
}

fn numbers(constraint: &Constraint) -> String {
    list(constraint.columns.iter().map(|column| column + 1))
}

fn constraint(table: &Relation, constraint: &Constraint, objects: &Objects) -> Row {
    row![
        oid = constraint.oid,
        conname = constraint.name,
        contype = constraint.kind,
        conrelid = table.oid,
        conindid = constraint.index,
        confupdtype = ' ',
        confdeltype = ' ',
        confmatchtype = ' ',
        connoinherit = constraint.kind != 'c',
        conkey = numbers(constraint);
        connamespace = objects.schema_oid(&table.schema),
        conbin = constraint.condition.as_ref().map(|sql| format!("({sql})"))
    ]
}

fn index(table: &Relation, key: &Constraint) -> Row {
    let zeros = list(key.columns.iter().map(|_| 0));
    row![
        indexrelid = key.index,
        indrelid = table.oid,
        indnatts = key.columns.len(),
        indnkeyatts = key.columns.len(),
        indisprimary = key.kind == 'p',
        indkey = numbers(key),
        indcollation = zeros,
        indclass = zeros,
        indoption = zeros,
    ]
}

fn type_row(ty: &Type, is_array: bool) -> Option<Row> {
    let (length, is_by_value, alignment) = shape(ty, is_array);
    // Drivers tell an array by these.
    let routine = |verb| if is_array { format!("array_{verb}") } else { format!("{}{verb}", ty.name) };
    (!is_array || ty.array_oid != 0).then(|| {
        row![
            oid = if is_array { ty.array_oid } else { ty.oid },
            typname = format!("{}{}", if is_array { "_" } else { "" }, ty.name),
            typlen = length,
            typbyval = is_by_value,
            typtype = if ty.array_oid == 0 { 'p' } else { 'b' },
            typcategory = if is_array { 'A' } else { ty.category },
            typsubscript = if is_array { "array_subscript_handler" } else { "-" },
            typelem = if is_array { ty.oid } else { 0 },
            typarray = if is_array { 0 } else { ty.array_oid },
            typinput = routine("in"),
            typoutput = routine("out"),
            typreceive = routine("recv"),
            typsend = routine("send"),
            typalign = alignment,
            typstorage = ty.storage(is_array),
            typcollation = ty.collation(),
        ]
    })
}
