//! Creating views and schemas, and dropping anything.

use arrow::datatypes::{Field, Schema};
use basalt_store::View;
use datafusion::sql::sqlparser::ast::{CreateTableOptions, CreateView, ObjectName, ObjectType};

use super::{Writer, create::storable, refuse_if, text::view_query};
use crate::{Error, Result, bind, session::result_schema, sqlstate};

impl Writer<'_> {
    /// Whether there is a table or a view of this name.
    pub(super) fn exists(&self, name: &ObjectName) -> Result<bool> {
        let name = bind::table_name(name)?;
        Ok(self.snapshot.table(&name).is_some() || self.snapshot.view(&name).is_some())
    }

    pub(super) fn create_view(&mut self, create: CreateView) -> Result<()> {
        refuse_if(create.materialized || create.temporary, "a materialized or temporary view")?;
        let has_options = create.or_alter
            || create.secure
            || create.options != CreateTableOptions::None
            || create.params.is_some()
            || !create.cluster_by.is_empty();
        refuse_if(has_options, "CREATE VIEW with options")?;
        if create.if_not_exists && !create.or_replace && self.exists(&create.name)? {
            return Ok(());
        }
        let sql = view_query(&self.session.sql);
        refuse_if(bind::parse_query(sql)? != *create.query, "a parameter in a view")?;
        let reads = bind::dependencies(&create.query, sql, &self.snapshot);
        let result = storable(&result_schema(&self.binder().lowered(*create.query, &[])?));
        if create.columns.len() > result.fields().len() {
            let (names, columns) = (create.columns.len(), result.fields().len());
            return Err(Error::new(format!("there are {names} names for the view's {columns} columns")));
        }
        let mut fields: Vec<Field> = Vec::new();
        for (index, field) in result.fields().iter().enumerate() {
            let name = create
                .columns
                .get(index)
                .map_or_else(|| field.name().clone(), |given| bind::normalised(&given.name));
            if fields.iter().any(|earlier| *earlier.name() == name) {
                return Err(Error::coded(
                    sqlstate::DUPLICATE_COLUMN,
                    format!("column \"{name}\" is given more than once in the view"),
                ));
            }
            fields.push(Field::clone(field).with_name(name));
        }
        let view = View::new(bind::object_name(&create.name)?, sql.into(), &Schema::new(fields), &reads)?;
        Ok(self.write.create_view(view, create.or_replace)?)
    }

    pub(super) fn create_schema(&mut self, name: &ObjectName, if_not_exists: bool) -> Result<()> {
        match schema_name(name)? {
            name if if_not_exists && self.has_schema(&name) => Ok(()),
            name if name == bind::SCHEMA => {
                Err(Error::coded(sqlstate::DUPLICATE_SCHEMA, format!("schema \"{name}\" already exists")))
            }
            name => Ok(self.write.create_schema(&name)?),
        }
    }

    fn has_schema(&self, name: &str) -> bool {
        name == bind::SCHEMA || self.snapshot.schemas().any(|known| known == name)
    }

    pub(super) fn drop(
        &mut self,
        kind: ObjectType,
        names: &[ObjectName],
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        let mut dropped = Vec::new();
        for name in names {
            match kind {
                ObjectType::Schema => self.drop_schema(&schema_name(name)?, if_exists, cascade)?,
                _ if if_exists && !self.exists(name)? => {}
                ObjectType::Table => dropped.push(self.table(name)?.name().to_owned()),
                _ => dropped.push(self.view_named(name).map_err(|error| bind::located(error, name))?),
            }
        }
        self.write.drop_all(&dropped, cascade)?;
        dropped.iter().for_each(|name| self.session.database.rule_indexes().forget(name));
        Ok(())
    }

    fn view_named(&self, name: &ObjectName) -> Result<String> {
        match bind::table_name(name)? {
            name if self.snapshot.view(&name).is_some() => Ok(name),
            name if self.snapshot.table(&name).is_some() => {
                Err(Error::coded(sqlstate::WRONG_OBJECT_TYPE, format!("\"{name}\" is a table, not a view")))
            }
            name => Err(Error::coded(sqlstate::UNDEFINED_TABLE, format!("view \"{name}\" does not exist"))),
        }
    }

    fn drop_schema(&mut self, name: &str, if_exists: bool, cascade: bool) -> Result<()> {
        refuse_if(name == bind::SCHEMA, "dropping the default schema")?;
        if !if_exists || self.has_schema(name) {
            self.write.drop_schema(name, cascade)?;
        }
        Ok(())
    }
}

fn schema_name(name: &ObjectName) -> Result<String> {
    match &name.0[..] {
        [_] => bind::table_name(name),
        _ => Err(bind::located(Error::new(format!("{name} is not a schema's name")), name)),
    }
}
