//! A view: a query's text, its columns, and what it needs of other tables and views.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use basalt_column::same_name;
use serde::{Deserialize, Serialize};

use crate::definition::stored_type;
use crate::spelling::Type;
use crate::{Name, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct View {
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) schema: Option<String>,
    sql: String,
    columns: Vec<TypedName>,
    pub(crate) reads: Vec<Dependency>,
}

/// A table or view that must go on having these columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dependency {
    pub(crate) name: String,
    columns: Vec<TypedName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TypedName {
    name: String,
    r#type: Type,
}

impl View {
    /// `reads` has the full name of each table and view in `sql`, and the columns that it may use of it.
    pub fn new(name: Name, sql: String, columns: &Schema, reads: &[(String, Schema)]) -> Result<View> {
        let typed = |schema: &Schema| {
            let column = |field: &Arc<Field>| {
                Ok(TypedName { name: field.name().clone(), r#type: stored_type(&name, field)? })
            };
            schema.fields().iter().map(column).collect::<Result<Vec<_>>>()
        };
        let dependency = |(name, columns): &(String, Schema)| {
            Ok(Dependency { name: name.clone(), columns: typed(columns)? })
        };
        let (columns, reads) = (typed(columns)?, reads.iter().map(dependency).collect::<Result<_>>()?);
        Ok(View { name: name.full, schema: name.schema, sql, columns, reads })
    }

    pub fn name(&self) -> Name {
        Name { full: self.name.clone(), schema: self.schema.clone() }
    }

    pub fn sql(&self) -> &str {
        &self.sql
    }

    pub fn schema(&self) -> SchemaRef {
        let fields =
            self.columns.iter().map(|column| Field::new(&column.name, column.r#type.to_arrow(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// The columns that it may use of a table or view; `None` if it does not read that.
    pub fn columns_read(&self, name: &str) -> Option<Vec<&str>> {
        let dependency = self.reads.iter().find(|read| same_name(&read.name, name))?;
        Some(dependency.columns.iter().map(|column| column.name.as_str()).collect())
    }
}

impl Dependency {
    /// A column that `schema` lacks, or has with another type.
    pub(crate) fn missing_from(&self, schema: &Schema) -> Option<&str> {
        let is_there = |column: &TypedName| {
            schema
                .field_with_name(&column.name)
                .is_ok_and(|field| *field.data_type() == column.r#type.to_arrow())
        };
        self.columns.iter().find(|column| !is_there(column)).map(|column| column.name.as_str())
    }
}
