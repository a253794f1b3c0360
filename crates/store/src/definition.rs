//! What a table is, apart from its rows: its name, columns and constraints.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray, new_null_array};
use arrow::compute::{cast, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use basalt_column::{canonical_type, is_json, max_length, sql_type_name, with_json, with_max_length};
use serde::{Deserialize, Serialize};

use crate::conform::{STRICT, fit_column};
use crate::spelling::Type;
use crate::{Error, Result};

/// The name of a table or a view.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Name {
    /// As `schema.table`, or only `table` in the default schema. This is what lookups take.
    pub full: String,
    pub schema: Option<String>,
}

impl Name {
    pub fn new(schema: Option<&str>, name: &str) -> Name {
        let full = schema.map_or_else(|| name.to_owned(), |schema| format!("{schema}.{name}"));
        Name { full, schema: schema.map(str::to_owned) }
    }

    /// Without the schema.
    pub fn bare(&self) -> &str {
        self.full.get(self.schema.as_ref().map_or(0, |schema| schema.len() + 1)..).unwrap_or(&self.full)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.full)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub name: Name,
    pub(crate) columns: Vec<ColumnEntry>,
    /// Ids are never used twice, since old files keep their dropped columns.
    pub(crate) last_column_id: i32,
    pub keys: Vec<Key>,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ColumnEntry {
    /// Its Parquet field id, which identifies it in the files whatever its name and position.
    pub(crate) id: i32,
    pub(crate) name: String,
    pub(crate) r#type: Type,
    pub(crate) nullable: bool,
    /// The most characters that its text may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) max_length: Option<u64>,
    /// Whether its text came marked as JSON.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) json: bool,
    /// A SQL expression.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) default: Option<String>,
    /// As text, its value in the files that are older than it. `None` is NULL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) initial: Option<String>,
}

/// What decides a column's values in a piece. The id is not enough: a change that is rolled back gives it up again.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    pub(crate) id: i32,
    data_type: DataType,
    initial: Option<String>,
}

/// A PRIMARY KEY or UNIQUE constraint. Rows with a NULL in it equal no other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub name: String,
    pub columns: Vec<String>,
    pub primary: bool,
}

/// A CHECK constraint. The store keeps it, and [`Rules`](crate::Rules) enforce it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub name: String,
    pub sql: String,
    /// Those that it reads.
    pub columns: Vec<String>,
}

impl Definition {
    /// A column is NOT NULL if its field is not nullable.
    pub fn new(name: Name, schema: &Schema) -> Result<Definition> {
        let mut definition = Definition { name, ..Definition::default() };
        schema.fields().iter().try_for_each(|field| definition.add_column(field).map(drop))?;
        Ok(definition)
    }

    /// Its types are [canonical](canonical_type).
    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.columns.iter().map(ColumnEntry::field).collect::<Vec<_>>()))
    }

    /// The column with exactly this name, or else the only one whose name differs just in case.
    pub fn column(&self, name: &str) -> Result<usize> {
        basalt_column::find_name(self.columns.iter().map(|column| column.name.as_str()), name)
            .ok_or_else(|| Error::NoSuchColumn { table: self.name.full.clone(), column: name.to_owned() })
    }

    pub fn column_name(&self, column: usize) -> &str {
        &self.columns[column].name
    }

    /// The positions of a key's or a check's columns.
    pub fn columns(&self, names: &[String]) -> Result<Vec<usize>> {
        names.iter().map(|name| self.column(name)).collect()
    }

    /// Returns its position. Rows that exist get NULL, or [an initial value](Self::set_initial).
    pub fn add_column(&mut self, field: &Field) -> Result<usize> {
        self.refuse_repeat(field.name())?;
        let r#type = stored_type(&self.name, field)?;
        self.last_column_id += 1;
        self.columns.push(ColumnEntry {
            id: self.last_column_id,
            name: field.name().clone(),
            nullable: field.is_nullable() || r#type == Type::Null,
            r#type,
            max_length: max_length(field),
            json: is_json(field),
            default: None,
            initial: None,
        });
        Ok(self.columns.len() - 1)
    }

    /// Gives the rows that exist `value`'s one row in a column just added. False if text cannot spell it, or
    /// it does not fit.
    pub fn set_initial(&mut self, column: usize, value: &ArrayRef) -> bool {
        let column = &mut self.columns[column];
        let text = cast(value, &DataType::Utf8View).ok();
        column.initial = text.and_then(|text| Some(text.as_string_view().iter().next()??.to_owned()));
        let is_exact = column.initial_value().is_ok_and(|read| *read == **value)
            && fit_column(&self.name.full, &column.field(), value).is_ok();
        column.initial.take_if(|_| !is_exact);
        is_exact
    }

    /// Puts an empty column of `field`'s type in the place of another, whose name and default it takes.
    pub fn replace_column(&mut self, column: usize, field: &Field) -> Result<()> {
        let r#type = stored_type(&self.name, field)?;
        self.last_column_id += 1;
        let old = &mut self.columns[column];
        (old.id, old.r#type, old.max_length, old.initial) =
            (self.last_column_id, r#type, max_length(field), None);
        old.json = is_json(field);
        Ok(())
    }

    /// The same columns, with no constraint.
    pub fn unconstrained(&self) -> Definition {
        let columns =
            self.columns.iter().map(|column| ColumnEntry { nullable: true, ..column.clone() }).collect();
        Definition { columns, keys: Vec::new(), checks: Vec::new(), ..self.clone() }
    }

    /// The constraints that involve it go too.
    pub fn drop_column(&mut self, column: usize) {
        let name = self.columns.remove(column).name;
        self.keys.retain(|key| !key.columns.contains(&name));
        self.checks.retain(|check| !check.columns.contains(&name));
    }

    /// The caller changes the SQL of the checks.
    pub fn rename_column(&mut self, column: usize, name: &str) -> Result<()> {
        self.refuse_repeat(name)?;
        let old = std::mem::replace(&mut self.columns[column].name, name.to_owned());
        let in_keys = self.keys.iter_mut().flat_map(|key| &mut key.columns);
        let in_checks = self.checks.iter_mut().flat_map(|check| &mut check.columns);
        in_keys.chain(in_checks).filter(|used| **used == old).for_each(|used| *used = name.to_owned());
        Ok(())
    }

    pub fn set_nullable(&mut self, column: usize, nullable: bool) {
        self.columns[column].nullable = nullable;
    }

    /// The SQL of a column's default.
    pub fn default_of(&self, column: usize) -> Option<&str> {
        self.columns[column].default.as_deref()
    }

    pub fn set_default(&mut self, column: usize, sql: Option<String>) {
        self.columns[column].default = sql;
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if self.columns.is_empty() {
            return Err(Error::NoColumns(self.name.full.clone()));
        }
        if self.keys.iter().filter(|key| key.primary).count() > 1 {
            return Err(Error::Catalog(format!("table \"{}\" can have only one primary key", self.name)));
        }
        for key in &self.keys {
            for column in self.columns(&key.columns)?.into_iter().map(|index| &self.columns[index]) {
                let data_type = column.r#type.to_arrow();
                if data_type.is_nested() || matches!(data_type, DataType::Interval(_)) {
                    let problem = format!("has type {}, which a key cannot have", sql_type_name(&data_type));
                    return Err(self.problem(&column.name, problem));
                }
                if key.primary && column.nullable {
                    return Err(self.problem(&column.name, "is in the primary key, so it must be NOT NULL"));
                }
            }
        }
        Ok(())
    }

    fn refuse_repeat(&self, name: &str) -> Result<()> {
        if self.columns.iter().any(|column| column.name == name) {
            return Err(Error::RepeatedColumn { table: self.name.full.clone(), column: name.to_owned() });
        }
        Ok(())
    }

    fn problem(&self, column: &str, problem: impl ToString) -> Error {
        Error::column(&self.name.full, column, problem)
    }
}

impl ColumnEntry {
    pub(crate) fn identity(&self) -> Identity {
        Identity { id: self.id, data_type: self.r#type.to_arrow(), initial: self.initial.clone() }
    }

    pub(crate) fn field(&self) -> Field {
        let field = Field::new(&self.name, self.r#type.to_arrow(), self.nullable);
        with_json(with_max_length(field, self.max_length), self.json)
    }

    /// As an array of one row.
    pub(crate) fn initial_value(&self) -> Result<ArrayRef> {
        let data_type = self.r#type.to_arrow();
        let Some(text) = &self.initial else { return Ok(new_null_array(&data_type, 1)) };
        Ok(cast_with_options(&StringViewArray::from_iter_values([text]), &data_type, &STRICT)?)
    }
}

/// A level takes up to three of the manifest's JSON, whose parser gives up at 128.
const MAX_NESTING: usize = 32;

fn nests_within(data_type: &DataType, levels: usize) -> bool {
    use DataType::*;
    let members = match data_type {
        List(member) | LargeList(member) | FixedSizeList(member, _) | Map(member, _) => {
            std::slice::from_ref(member)
        }
        Struct(members) => members,
        _ => return true,
    };
    levels > 0 && members.iter().all(|member| nests_within(member.data_type(), levels - 1))
}

pub(crate) fn stored_type(table: &Name, field: &Field) -> Result<Type> {
    let data_type = canonical_type(field.data_type());
    if !nests_within(&data_type, MAX_NESTING) {
        let problem = format!("nests deeper than the limit of {MAX_NESTING} levels");
        return Err(Error::column(&table.full, field.name(), problem));
    }
    Type::of(&data_type).ok_or_else(|| {
        let problem = format!("has type {}, which cannot be stored", sql_type_name(&data_type));
        Error::column(&table.full, field.name(), problem)
    })
}
