//! CREATE TABLE, with columns or from a query.

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, new_null_array},
    datatypes::{DataType, Field, FieldRef, Schema},
};
use basalt_column::{MemorySource, Source};
use basalt_store::{Definition, Name};
use datafusion::sql::sqlparser::ast::{
    CreateTable, CreateTableOptions, Query, SqlOption, helpers::stmt_create_table::CreateTableBuilder,
};

use super::{Writer, refuse_if};
use crate::{Outcome, Result, bind};

impl Writer<'_> {
    pub(super) fn create_table(&mut self, mut create: CreateTable) -> Result<Outcome> {
        let (columns, constraints) =
            (std::mem::take(&mut create.columns), std::mem::take(&mut create.constraints));
        let query = create.query.take();
        // No room is ever left for updates, so this hint has nothing to steer.
        if let CreateTableOptions::With(options) = &create.table_options
            && let [SqlOption::KeyValue { key, .. }] = &options[..]
            && bind::normalised(key) == "fillfactor"
        {
            create.table_options = CreateTableOptions::None;
        }
        let plain = CreateTableBuilder::new(create.name.clone())
            .or_replace(create.or_replace)
            .if_not_exists(create.if_not_exists);
        refuse_if(
            plain.build().to_string() != create.to_string(),
            "a temporary table, or a CREATE TABLE with options,",
        )?;
        let name = bind::object_name(&create.name)?;
        if !create.or_replace {
            if create.if_not_exists && self.exists(&create.name)? {
                return Ok(Outcome::default());
            }
            // Before a query is run in vain.
            self.write.check_free(&name)?;
        }
        if let Some(query) = query.as_ref().filter(|_| columns.is_empty() && constraints.is_empty()) {
            return self.create_from(name, Query::clone(query), create.or_replace);
        }
        let mut definer = self.definer(Definition::new(name.clone(), &self.binder().columns(&columns)?)?);
        for (index, column) in columns.iter().enumerate() {
            if bind::serial_type(&column.data_type).is_some() {
                definer.add_sequence(index)?;
            }
            definer.add_options(index, &column.options)?;
        }
        constraints.iter().try_for_each(|constraint| definer.add_constraint(constraint))?;
        self.write.create_table(definer.table, create.or_replace)?;
        let Some(query) = query else { return Ok(Outcome::default()) };
        let table = self.write.table(&name.full)?;
        let (rows, placement) = self.new_rows(&table, &Vec::from_iter(0..columns.len()), *query)?;
        let added = self.append(&table, &MemorySource::new(rows.schema, rows.batches))?;
        Ok(Outcome { changed: Some(added), placement, ..Outcome::default() })
    }

    fn create_from(&mut self, name: Name, query: Query, replace: bool) -> Result<Outcome> {
        let (binder, before) = (self.binder(), self.write.draft());
        let loaded = binder.load_files(&query, |rows| {
            self.write.restore(before.clone());
            self.write.create_table(Definition::new(name.clone(), &storable(&rows.schema()))?, replace)?;
            let write = &mut *self.write;
            rows.appended(|| write.append(&name.full, rows, None, &|_| {}))
        })?;
        if loaded.is_some() {
            return Ok(Outcome { changed: loaded, ..Outcome::default() });
        }
        let (rows, placement) = self.query(query, None, &[])?;
        let schema = Arc::new(storable(&rows.schema));
        let typed = |batch: &RecordBatch| {
            let columns =
                batch.columns().iter().zip(schema.fields()).map(|(values, field)| match values.data_type() {
                    DataType::Null => new_null_array(field.data_type(), batch.num_rows()),
                    _ => values.clone(),
                });
            RecordBatch::try_new(schema.clone(), columns.collect())
        };
        let source =
            MemorySource::new(schema.clone(), rows.batches.iter().map(typed).collect::<Result<_, _>>()?);
        self.write.create_table(Definition::new(name.clone(), &schema)?, replace)?;
        let added = self.write.append(&name.full, &source, None, &|_| {})?;
        Ok(Outcome { changed: Some(added), placement, ..Outcome::default() })
    }
}

/// A column of nothing but NULL literals has no type yet, and gets text, as in PostgreSQL.
pub(super) fn storable(result: &Schema) -> Schema {
    let typed = |field: &FieldRef| match field.data_type() {
        DataType::Null => Field::new(field.name(), DataType::Utf8View, true),
        _ => Field::clone(field).with_nullable(true),
    };
    Schema::new(result.fields().iter().map(typed).collect::<Vec<_>>())
}
