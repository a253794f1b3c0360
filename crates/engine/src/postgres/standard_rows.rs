//! The rows of `information_schema`.

use super::{
    Facts,
    layouts::{Row, row},
    objects::{Constraint, Kind, Relation},
    types::{Type, limits, type_of},
};

/// A table that is not named here has nothing to list.
pub(super) fn of(table: &str, facts: &Facts) -> Vec<Row> {
    let objects = facts.objects();
    let tables = objects.relations.iter().filter(|own| !matches!(own.kind, Kind::Index { .. }));
    let of_each = |rows: &dyn Fn(&Relation) -> Vec<Row>| {
        let named =
            |own: &Relation, row: Row| [row![table_schema = own.schema, table_name = own.name], row].concat();
        tables.clone().flat_map(|own| rows(own).into_iter().map(move |row| named(own, row))).collect()
    };
    let of_constraints = |rows: fn(&Relation, &Constraint) -> Vec<Row>| {
        of_each(&|table| {
            let own = table
                .constraints
                .iter()
                .flat_map(|own| rows(table, own).into_iter().map(move |row| (own, row)));
            own.map(|(own, row)| {
                [row![constraint_schema = table.schema, constraint_name = own.name], row].concat()
            })
            .collect()
        })
    };
    match table {
        "check_constraints" => (objects.constraints())
            .filter_map(|(table, own)| {
                let clause = format!("(({}))", own.condition.as_ref()?);
                Some(row![
                    constraint_schema = table.schema,
                    constraint_name = own.name,
                    check_clause = clause
                ])
            })
            .collect(),
        "columns" => {
            of_each(&|own| (0..own.columns.fields().len()).filter_map(|at| column(own, at)).collect())
        }
        "constraint_column_usage" => of_constraints(|table, own| {
            own.columns.iter().map(|&column| row![column_name = table.columns.field(column).name()]).collect()
        }),
        "key_column_usage" => of_constraints(|table, own| {
            let columns = own.columns.iter().filter(|_| own.kind != 'c').zip(1..);
            let name = |column: &usize| table.columns.field(*column).name();
            columns
                .map(|(column, position)| row![column_name = name(column), ordinal_position = position])
                .collect()
        }),
        "schemata" => objects.schemas.iter().map(|schema| row![schema_name = schema.1]).collect(),
        "table_constraints" => of_constraints(|_, own| {
            let kind = match own.kind {
                'p' => "PRIMARY KEY",
                'u' => "UNIQUE",
                _ => "CHECK",
            };
            vec![row![constraint_type = kind; nulls_distinct = (own.kind == 'u').then_some("YES")]]
        }),
        "table_privileges" => of_each(&|own| {
            let count = if facts.settings.may_write() && is_table(own) { 5 } else { 1 };
            let rights = ["SELECT", "INSERT", "UPDATE", "DELETE", "TRUNCATE"].into_iter().take(count);
            let user = facts.settings.user();
            let row = |right: &str| {
                row![grantee = user, privilege_type = right, with_hierarchy = word(right == "SELECT")]
            };
            rights.map(row).collect()
        }),
        "tables" => of_each(&|own| {
            let kind = if matches!(own.kind, Kind::View(_)) { "VIEW" } else { "BASE TABLE" };
            vec![row![table_type = kind, is_insertable_into = word(is_table(own))]]
        }),
        "views" => {
            of_each(&|own| own.view_definition().map(|sql| row![view_definition = sql]).into_iter().collect())
        }
        _ => Vec::new(),
    }
}

fn word(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}

fn is_table(relation: &Relation) -> bool {
    matches!(relation.kind, Kind::Table(_))
}

fn column(relation: &Relation, column: usize) -> Option<Row> {
    let field = relation.columns.field(column);
    let (oid, modifier) = type_of(field);
    let (ty, is_array) = Type::of_oid(oid)?;
    let (name, (size, scale)) = (if is_array { "" } else { ty.name }, limits(ty, modifier));
    let (precision, radix, scale) = match name {
        "int2" | "int4" | "int8" => (Some(i32::from(ty.length) * 8), Some(2), Some(0)),
        "float4" => (Some(24), Some(2), None),
        "float8" => (Some(53), Some(2), None),
        "numeric" => (size, Some(10), scale),
        _ => (None, None, None),
    };
    let length = size.filter(|_| name == "varchar");
    let bytes = length.map(|length| length.saturating_mul(4)).or((name == "text").then_some(1 << 30));
    let fraction = match name {
        "date" => Some(0),
        "time" | "timestamp" | "timestamptz" | "interval" => Some(6),
        _ => None,
    };
    Some(row![
        column_name = field.name(),
        ordinal_position = column + 1,
        dtd_identifier = column + 1,
        is_nullable = word(field.is_nullable()),
        data_type = if is_array { "ARRAY" } else { ty.sql_name },
        udt_name = format!("{}{}", if is_array { "_" } else { "" }, ty.name),
        is_updatable = word(is_table(relation));
        column_default = relation.default_of(column),
        character_maximum_length = length,
        character_octet_length = bytes,
        numeric_precision = precision,
        numeric_precision_radix = radix,
        numeric_scale = scale,
        datetime_precision = fraction
    ])
}
