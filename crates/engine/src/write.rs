//! The statements that change a database. Each evaluates a query over a snapshot and commits its rows;
//! DataFusion never sees the statement itself.

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, new_null_array},
    datatypes::{DataType, Field, Schema, SchemaRef},
};
use basalt_column::MemorySource;
use basalt_store::{Mode, Write};
use datafusion::sql::sqlparser::ast::{self, ColumnOption, CreateTable, Insert, ObjectName, TableObject};

use crate::{Error, Outcome, Result, Session, bind};

impl Session {
    pub(crate) fn create_table(&self, create: CreateTable) -> Result<Outcome> {
        refuse_unenforced(&create)?;
        let name = bind::table_name(&create.name)?;
        // The write comes first, so that no other commits between the query's snapshot and this one.
        let write = self.database.store().write()?;
        if write.has_table(&name) && !create.or_replace {
            return if create.if_not_exists {
                Ok(Outcome::default())
            } else {
                Err(basalt_store::Error::TableExists(name).into())
            };
        }
        let binder = self.binder()?;
        let declared = binder.columns(create.columns)?;
        let Some(query) = create.query else {
            return self
                .commit(write, &name, Arc::new(declared), Vec::new(), Mode::Replace)
                .map(|_| Outcome::default());
        };
        let types: Vec<DataType> = declared.fields().iter().map(|field| field.data_type().clone()).collect();
        let outcome = self.query(&binder.query(*query, &types)?)?;
        let rows = outcome.rows.ok_or_else(|| Error::internal("a query gave no rows"))?;
        // A column of nothing but NULL literals has no type yet, and gets text, as in PostgreSQL.
        let typed = |field: &Arc<Field>| {
            Field::new(
                field.name(),
                if field.data_type().is_null() { DataType::Utf8View } else { field.data_type().clone() },
                true,
            )
        };
        let schema = Arc::new(if types.is_empty() {
            Schema::new(rows.schema.fields().iter().map(typed).collect::<Vec<_>>())
        } else {
            declared
        });
        let sources: Vec<_> = rows
            .schema
            .fields()
            .iter()
            .enumerate()
            .map(|(index, field)| (!field.data_type().is_null()).then_some(index))
            .collect();
        let batches = rows
            .batches
            .iter()
            .map(|batch| arranged(batch, &name, &schema, &sources))
            .collect::<Result<_>>()?;
        let changed = self.commit(write, &name, schema, batches, Mode::Replace)?;
        Ok(Outcome { rows: None, changed: Some(changed), ..outcome })
    }

    pub(crate) fn insert(&self, insert: Insert) -> Result<Outcome> {
        let plain = insert.on.is_none()
            && insert.or.is_none()
            && insert.returning.is_none()
            && !(insert.overwrite || insert.ignore || insert.replace_into);
        let (TableObject::TableName(name), Some(source), true) =
            (&insert.table, insert.source, plain && insert.partitioned.is_none())
        else {
            return Err(Error::unsupported(
                "an INSERT with anything but a table, its columns, and VALUES or a query",
            ));
        };
        let write = self.database.store().write()?;
        let binder = self.binder()?;
        let table = binder.table(name)?;
        let schema = table.schema();
        let targets = target_columns(table.name(), schema, &insert.columns)?;
        let types: Vec<DataType> =
            targets.iter().map(|&index| schema.field(index).data_type().clone()).collect();
        let outcome = self.query(&binder.query(*source, &types)?)?;
        let sources: Vec<_> = (0..schema.fields().len())
            .map(|index| targets.iter().position(|&target| target == index))
            .collect();
        let batches = outcome
            .rows
            .iter()
            .flat_map(|rows| &rows.batches)
            .map(|batch| arranged(batch, table.name(), schema, &sources));
        let changed =
            self.commit(write, table.name(), schema.clone(), batches.collect::<Result<_>>()?, Mode::Append)?;
        Ok(Outcome { rows: None, changed: Some(changed), ..outcome })
    }

    pub(crate) fn append(&mut self, name: &ObjectName, source: &dyn basalt_column::Source) -> Result<u64> {
        let mut write = self.database.store().write()?;
        let rows = write.load(self.binder()?.table(name)?.name(), source, Mode::Append, &|_| {})?;
        write.commit()?;
        Ok(rows)
    }

    pub(crate) fn drop_tables(&self, names: &[ObjectName], if_exists: bool) -> Result<Outcome> {
        let mut write = self.database.store().write()?;
        for name in names {
            let table = bind::table_name(name)?;
            if !if_exists || write.has_table(&table) {
                write.drop_table(&table).map_err(|error| bind::located(error.into(), name))?;
                self.database.rule_indexes().forget(&table);
            }
        }
        write.commit()?;
        Ok(Outcome::default())
    }

    fn commit(
        &self,
        mut write: Write,
        name: &str,
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
        mode: Mode,
    ) -> Result<u64> {
        let rows = write.load(name, &MemorySource::new(schema, batches), mode, &|_| {})?;
        self.canceller.check()?;
        write.commit()?;
        Ok(rows)
    }
}

/// Accepting a constraint or an option without acting on it would be silently wrong.
fn refuse_unenforced(create: &CreateTable) -> Result<()> {
    let mut options = create
        .columns
        .iter()
        .flat_map(|column| column.options.iter().map(move |option| (column, &option.option)));
    if let Some((column, option)) =
        options.find(|(_, option)| !matches!(option, ColumnOption::Null | ColumnOption::NotNull))
    {
        return Err(bind::located(
            Error::unsupported(format!("the constraint or option {option}")),
            &ast::Expr::Identifier(column.name.clone()),
        ));
    }
    if let Some(constraint) = create.constraints.first() {
        return Err(bind::located(Error::unsupported(format!("the constraint {constraint}")), constraint));
    }
    let plain = ast::helpers::stmt_create_table::CreateTableBuilder::new(create.name.clone())
        .or_replace(create.or_replace)
        .if_not_exists(create.if_not_exists)
        .columns(create.columns.clone())
        .query(create.query.clone())
        .build();
    if plain.to_string() != create.to_string() {
        return Err(Error::unsupported("a temporary table, or a CREATE TABLE with options,"));
    }
    Ok(())
}

pub(crate) fn target_columns(table: &str, schema: &Schema, listed: &[ObjectName]) -> Result<Vec<usize>> {
    let mut targets = Vec::new();
    for name in listed {
        let problem = |problem: &str| {
            bind::located(Error::new(format!("column {name} {problem} table \"{table}\"")), name)
        };
        match bind::column_index(schema, name) {
            None => return Err(problem("is not in")),
            Some(index) if targets.contains(&index) => return Err(problem("is listed twice for")),
            Some(index) => targets.push(index),
        }
    }
    Ok(if listed.is_empty() { (0..schema.fields().len()).collect() } else { targets })
}

/// A batch of `schema`, whose columns are those of `batch` at `sources`, or else NULL.
fn arranged(
    batch: &RecordBatch,
    table: &str,
    schema: &SchemaRef,
    sources: &[Option<usize>],
) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, source) in schema.fields().iter().zip(sources) {
        let column = source.map_or_else(
            || new_null_array(field.data_type(), batch.num_rows()),
            |index| batch.column(index).clone(),
        );
        if !field.is_nullable() && column.logical_null_count() > 0 {
            return Err(Error::new(format!(
                "column \"{}\" of table \"{table}\" is NOT NULL, but a row has NULL in it",
                field.name()
            )));
        }
        columns.push(column);
    }
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}
