//! `.schema`: the statements that would make a database's tables and views again.

use arrow::datatypes::{FieldRef, Schema};
use basalt_engine::column_type_name;
use basalt_store::{Definition, Name, Snapshot};

/// Words that the parser does not everywhere take for a name.
const RESERVED: &str = "all and any array as asc between case cast check column constraint create cross \
    current_date current_time current_timestamp current_user default desc distinct else end except exists false \
    fetch for foreign from full group having in inner intersect interval into is join lateral left like limit \
    localtime localtimestamp natural not null offset on or order outer primary references returning right select \
    set table then to top true union unique user using values when where window with";

/// `name` and `schema` are those of a table or view of `snapshot`, or else of a registered table.
pub(super) fn statement(snapshot: &Snapshot, name: &str, schema: &Schema) -> String {
    if let Some(view) = snapshot.view(name) {
        let columns = identifiers(schema.fields().iter().map(|field| field.name()));
        return format!("CREATE VIEW {} ({columns}) AS {};", qualified(&view.name()), view.sql());
    }
    let definition = snapshot.table(name).map(|table| table.definition());
    let column = |(index, field): (usize, &FieldRef)| {
        let not_null = if field.is_nullable() { "" } else { " NOT NULL" };
        let default =
            definition.and_then(|table| table.default_of(index)).map(|sql| format!(" DEFAULT {sql}"));
        format!(
            "{} {}{not_null}{}",
            identifier(field.name()),
            column_type_name(field),
            default.unwrap_or_default()
        )
    };
    let parts =
        schema.fields().iter().enumerate().map(column).chain(definition.into_iter().flat_map(constraints));
    let name = definition.map_or_else(|| identifier(name), |table| qualified(&table.name));
    format!("CREATE TABLE {name} (\n    {}\n);", parts.collect::<Vec<_>>().join(",\n    "))
}

fn constraints(table: &Definition) -> impl Iterator<Item = String> {
    let keys = table.keys.iter().map(|key| {
        let kind = if key.primary { "PRIMARY KEY" } else { "UNIQUE" };
        (&key.name, format!("{kind} ({})", identifiers(key.columns.iter())))
    });
    let checks = table.checks.iter().map(|check| (&check.name, format!("CHECK ({})", check.sql)));
    keys.chain(checks).map(|(name, rule)| format!("CONSTRAINT {} {rule}", identifier(name)))
}

pub(super) fn qualified(name: &Name) -> String {
    Vec::from_iter(name.schema.as_deref().into_iter().chain([name.bare()]).map(identifier)).join(".")
}

fn identifiers<'a>(names: impl Iterator<Item = &'a String>) -> String {
    names.map(|name| identifier(name)).collect::<Vec<_>>().join(", ")
}

/// Quoted unless it is a plain lower-case word that means nothing else.
pub(super) fn identifier(name: &str) -> String {
    let starts_word = |character: char| character.is_ascii_lowercase() || character == '_';
    let is_word =
        name.starts_with(starts_word) && name.chars().all(|next| starts_word(next) || next.is_ascii_digit());
    if is_word && !RESERVED.split_whitespace().any(|word| word == name) {
        return name.to_owned();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}
