//! What a client is told about a result's columns that are a table's as they stand.

use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use basalt_store::Snapshot;

use super::objects::table_oid;
use crate::{plan::Query, session::result_schema};

const SOURCE: &str = "postgres.source";

/// The result's columns. Such a one has its table's length, its mark of JSON, and its [`source`].
pub(crate) fn described(query: &Query, snapshot: &Snapshot) -> SchemaRef {
    let (schema, mut oids) = (result_schema(query), hashbrown::HashMap::new());
    let field = |(field, (_, id)): (&FieldRef, &(String, _))| {
        let Some((table, column)) = &query.columns[*id].origin else { return field.clone() };
        let mut notes = table.schema().field(*column).metadata().clone();
        let oid = oids.entry(Arc::as_ptr(table)).or_insert_with(|| table_oid(snapshot, table));
        if let Some(oid) = oid {
            notes.insert(SOURCE.into(), format!("{oid} {}", column + 1));
        }
        Arc::new(Field::clone(field).with_metadata(notes))
    };
    Arc::new(Schema::new(Vec::from_iter(schema.fields().iter().zip(&query.result).map(field))))
}

/// The OID of the table that a result's column is from, and its number there. Both are 0 if there is none.
pub fn source(field: &Field) -> (i32, i16) {
    let parsed = |text: &String| {
        let (oid, column) = text.split_once(' ')?;
        oid.parse().ok().zip(column.parse().ok())
    };
    field.metadata().get(SOURCE).and_then(parsed).unwrap_or_default()
}
