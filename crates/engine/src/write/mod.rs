//! The statements that change a database. Each evaluates queries over a snapshot and hands their rows to the
//! store; DataFusion never sees the statement itself.

mod alter;
mod change;
mod constraints;
mod create;
mod indexes;
mod insert;
mod modes;
mod objects;
mod received;
mod rules;
mod scratch;
pub(crate) mod sequences;
mod spent;
mod text;
mod transaction;

use std::{ops::ControlFlow, sync::Arc};

use arrow::datatypes::Schema;
use basalt_store::{Snapshot, Table, Write};
use datafusion::sql::sqlparser::ast::{self, Expr, FunctionArguments, ObjectName, SetExpr, Statement, With};

pub use self::rules::load;
pub(crate) use self::{insert::filled_columns, modes::Modes, transaction::Transaction};
use crate::{Error, Outcome, Result, Session, bind, sqlstate, walk::visit_expressions};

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
            matches!(
                object_type,
                ast::ObjectType::Table
                    | ast::ObjectType::View
                    | ast::ObjectType::Schema
                    | ast::ObjectType::Index
            )
        }
        Insert(_) | Update(_) | Delete(_) | Truncate(_) => true,
        CreateTable(_) | AlterTable(_) | CreateView(_) | CreateIndex(_) | CreateSchema { .. } => true,
        _ => false,
    }
}

/// Whether it is an INSERT whose rows do not depend on any that are stored.
fn only_adds_values(statement: &Statement) -> bool {
    let Statement::Insert(ast::Insert { source, on: None, .. }) = statement else { return false };
    let is_values = |query: &ast::Query| query.with.is_none() && matches!(*query.body, SetExpr::Values(_));
    let subquery = |expr: &Expr| match expr {
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => ControlFlow::Break(()),
        Expr::Function(call) if matches!(call.args, FunctionArguments::Subquery(_)) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    source.as_deref().is_none_or(is_values) && visit_expressions(statement, subquery).is_continue()
}

impl Session {
    pub(crate) fn write(&mut self, statement: Statement) -> Result<Outcome> {
        let must_wait = self.transaction.is_none() && self.database.store().is_busy();
        if must_wait
            && only_adds_values(&statement)
            && let Some(outcome) = self.insert_beside_others(statement.clone())?
        {
            return Ok(outcome);
        }
        self.writing(|writer| writer.statement(statement))
    }

    /// Makes the rows without waiting for the turn, so that they can share a commit. `None` after a conflict.
    fn insert_beside_others(&self, insert: Statement) -> Result<Option<Outcome>> {
        self.check_may_write()?;
        let mut write = self.database.store().begin()?;
        let snapshot = write.snapshot();
        let outcome = self.apply(&mut write, snapshot, |writer| writer.statement(insert))?;
        match write.commit_unless(&|| self.canceller.check().is_err()) {
            Err(basalt_store::Error::Conflict(_)) => Ok(None),
            is_committed => is_committed?.then_some(Some(outcome)).ok_or_else(Error::cancelled),
        }
    }

    /// Does `work` in the open transaction, or else in one of its own, which waits for other writers and so
    /// meets no conflict.
    pub(crate) fn writing<T>(&mut self, work: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        self.check_may_write()?;
        if let Some(transaction) = &self.transaction {
            return transaction.change(|write, snapshot| self.apply(write, snapshot, work));
        }
        let write = self.database.store().write_unless(&|| self.canceller.check().is_err())?;
        let mut write = write.ok_or_else(Error::cancelled)?;
        let snapshot = write.snapshot();
        let result = self.apply(&mut write, snapshot, work)?;
        write.commit()?;
        Ok(result)
    }

    fn check_may_write(&self) -> Result<()> {
        self.user.check_may_write()?;
        self.modes().check_may_write()
    }

    fn apply<T>(
        &self,
        write: &mut Write,
        snapshot: Arc<Snapshot>,
        work: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        let result = work(&mut Writer { session: self, write, snapshot: snapshot.clone(), with: None })?;
        self.database.registered().check_unhidden(&snapshot, write)?;
        self.canceller.check().map(|()| result)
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
            Statement::CreateIndex(create) => self.create_index(create),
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
