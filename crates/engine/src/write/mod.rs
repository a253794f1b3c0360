//! The statements that change a database. Each evaluates queries over a snapshot and hands their rows to the
//! store; DataFusion never sees the statement itself.

mod alter;
mod change;
mod constraints;
mod create;
mod insert;
mod objects;
mod rules;
mod scratch;
mod text;
mod transaction;

use std::sync::Arc;

use arrow::datatypes::Schema;
use basalt_store::{Snapshot, Table, Write};
use datafusion::sql::sqlparser::ast::{self, ObjectName, SetExpr, Statement, With};

pub use self::rules::load;
pub(crate) use self::{insert::filled_columns, transaction::Transaction};
use crate::{Error, Outcome, Result, Session, bind, sqlstate};

/// One statement's access to a change in progress.
pub(crate) struct Writer<'a> {
    session: &'a Session,
    write: &'a mut Write,
    /// What the statement's queries read: the database as it was at its start.
    snapshot: Arc<Snapshot>,
    /// The WITH that precedes the statement.
    with: Option<With>,
}

/// Whether [`Session::write`] runs this statement.
pub(crate) fn is_write(statement: &Statement) -> bool {
    use Statement::*;
    match statement {
        Query(query) => matches!(*query.body, SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_)),
        Drop { object_type, .. } => {
            matches!(object_type, ast::ObjectType::Table | ast::ObjectType::View | ast::ObjectType::Schema)
        }
        Insert(_) | Update(_) | Delete(_) | Truncate(_) => true,
        CreateTable(_) | AlterTable(_) | CreateView(_) | CreateSchema { .. } => true,
        _ => false,
    }
}

impl Session {
    pub(crate) fn write(&mut self, statement: Statement) -> Result<Outcome> {
        self.writing(|writer| writer.statement(statement))
    }

    /// Does `work` in the open transaction, or else in one of its own, which waits for other writers and so
    /// meets no conflict.
    pub(crate) fn writing<T>(&mut self, work: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        let run = |write: &mut Write, snapshot: Arc<Snapshot>| {
            let result = work(&mut Writer { session: self, write, snapshot: snapshot.clone(), with: None })?;
            self.database.registered().check_unhidden(&snapshot, write)?;
            self.canceller.check().map(|()| result)
        };
        if let Some(transaction) = &self.transaction {
            return transaction.change(run);
        }
        let write = self.database.store().write_unless(&|| self.canceller.check().is_err())?;
        let mut write = write.ok_or_else(Error::cancelled)?;
        let snapshot = write.snapshot();
        let result = run(&mut write, snapshot)?;
        write.commit()?;
        Ok(result)
    }
}

impl Writer<'_> {
    fn statement(&mut self, statement: Statement) -> Result<Outcome> {
        let done = |()| Outcome::default();
        match statement {
            Statement::Query(query) => match (query.order_by, query.limit_clause, query.fetch, *query.body) {
                (
                    None,
                    None,
                    None,
                    SetExpr::Insert(inner) | SetExpr::Update(inner) | SetExpr::Delete(inner),
                ) => {
                    self.with = query.with;
                    self.statement(inner)
                }
                _ => Err(Error::unsupported("ORDER BY or LIMIT on a statement that writes")),
            },
            Statement::Insert(insert) => self.insert(insert),
            Statement::Update(update) => self.update(update),
            Statement::Delete(delete) => self.delete(delete),
            Statement::Truncate(truncate) => self.truncate(&truncate).map(done),
            Statement::CreateTable(create) => self.create_table(create),
            Statement::AlterTable(alter) => self.alter_table(alter).map(done),
            Statement::CreateView(create) => self.create_view(create).map(done),
            Statement::CreateSchema {
                schema_name: ast::SchemaName::Simple(name),
                if_not_exists,
                with: None,
                options: None,
                default_collate_spec: None,
                clone: None,
            } => self.create_schema(&name, if_not_exists).map(done),
            Statement::Drop { object_type, if_exists, names, cascade, .. } => {
                self.drop(object_type, &names, if_exists, cascade).map(done)
            }
            other => Err(Error::unsupported(format!("{} with options", bind::keywords(&other)))),
        }
    }

    fn binder(&self) -> bind::Binder {
        self.session.binder_of(self.snapshot.clone())
    }

    /// The stored table that a statement names.
    pub(crate) fn table(&self, name: &ObjectName) -> Result<Arc<Table>> {
        self.binder().table(name)
    }
}

/// The `listed` columns of a table, or else all.
pub(crate) fn target_columns(table: &str, schema: &Schema, listed: &[ObjectName]) -> Result<Vec<usize>> {
    let mut targets = Vec::new();
    for name in listed {
        let problem = |code, problem: &str| {
            bind::located(Error::coded(code, format!("column {name} {problem} table \"{table}\"")), name)
        };
        match bind::column_index(schema, name) {
            None => return Err(problem(sqlstate::UNDEFINED_COLUMN, "is not in")),
            Some(index) if targets.contains(&index) => {
                return Err(problem(sqlstate::DUPLICATE_COLUMN, "is listed twice for"));
            }
            Some(index) => targets.push(index),
        }
    }
    Ok(if listed.is_empty() { (0..schema.fields().len()).collect() } else { targets })
}

/// As [`target_columns`], for names that cannot be qualified.
pub(crate) fn named_columns(table: &str, schema: &Schema, names: &[ast::Ident]) -> Result<Vec<usize>> {
    target_columns(table, schema, &Vec::from_iter(names.iter().cloned().map(ObjectName::from)))
}

/// Accepting an option without acting on it would be silently wrong.
fn refuse_if(is_given: bool, what: &str) -> Result<()> {
    if is_given { Err(Error::unsupported(what)) } else { Ok(()) }
}
