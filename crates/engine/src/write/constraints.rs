//! From the syntax of defaults and constraints to a table's definition.

use std::collections::BTreeSet;

use basalt_store::{Check, Definition, Key};
use datafusion::sql::sqlparser::ast::{
    self, CheckConstraint, ColumnOption, ColumnOptionDef, ConstraintCharacteristics, Expr, Ident,
    IndexColumn, NullsDistinctOption, TableConstraint,
};

use super::{
    Writer, named_columns,
    rules::Formula,
    text::{Clauses, column_names, stored_expression, unqualified},
};
use crate::{Error, Result, Session, bind, sqlstate};

/// A definition that a statement is building. Nothing here looks at rows.
pub(super) struct Definer<'a> {
    pub table: Definition,
    session: &'a Session,
    snapshot: std::sync::Arc<basalt_store::Snapshot>,
    clauses: Clauses,
}

impl<'a> Writer<'a> {
    pub(super) fn definer(&self, table: Definition) -> Definer<'a> {
        Definer {
            table,
            session: self.session,
            snapshot: self.snapshot.clone(),
            clauses: Clauses::of(&self.session.sql),
        }
    }
}

fn is_immediate(characteristics: &Option<ConstraintCharacteristics>) -> bool {
    characteristics.is_none_or(|given| {
        given.deferrable != Some(true)
            && given.enforced != Some(false)
            && given.initially != Some(ast::DeferrableInitial::Deferred)
    })
}

impl Definer<'_> {
    pub fn column(&self, name: &Ident) -> Result<usize> {
        Ok(named_columns(&self.table.name.full, &self.table.schema(), std::slice::from_ref(name))?[0])
    }

    pub fn set_default(&mut self, column: usize, value: &Expr) -> Result<()> {
        self.table.set_default(column, Some(self.clauses.text(value)?));
        self.default(column).map(drop).map_err(|error| bind::located(error, value))
    }

    pub fn default(&self, column: usize) -> Result<Option<Formula>> {
        Formula::default_of(self.session, &self.table, column)
    }

    pub fn add_sequence(&mut self, column: usize) -> Result<()> {
        self.table.set_nullable(column, false);
        self.session.database.sequences().create(&mut self.table, column, &self.snapshot)
    }

    pub fn add_options(&mut self, column: usize, options: &[ColumnOptionDef]) -> Result<()> {
        for ColumnOptionDef { name, option } in options {
            match option {
                ColumnOption::Null => {}
                ColumnOption::NotNull => self.table.set_nullable(column, false),
                ColumnOption::Default(value) => self.set_default(column, value)?,
                ColumnOption::Generated {
                    generated_as: ast::GeneratedAs::ByDefault,
                    sequence_options,
                    generation_expr: None,
                    ..
                } if sequence_options.iter().flatten().next().is_none()
                    && self.table.schema().field(column).data_type().is_integer() =>
                {
                    self.add_sequence(column)?
                }
                ColumnOption::PrimaryKey(key) if is_immediate(&key.characteristics) => {
                    self.add_key(name, vec![column], true)?
                }
                ColumnOption::Unique(key) if is_immediate(&key.characteristics) => {
                    self.add_key(name, vec![column], false)?
                }
                ColumnOption::Check(check) if check.enforced != Some(false) => self.add_check(name, check)?,
                _ => {
                    return Err(bind::located(
                        Error::unsupported(format!("the constraint or option {option}")),
                        option,
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn add_constraint(&mut self, constraint: &TableConstraint) -> Result<()> {
        match constraint {
            TableConstraint::PrimaryKey(key) if is_immediate(&key.characteristics) => {
                self.add_key(&key.name, self.key_columns(&key.columns)?, true)
            }
            TableConstraint::Unique(key)
                if is_immediate(&key.characteristics)
                    && key.nulls_distinct != NullsDistinctOption::NotDistinct =>
            {
                self.add_key(&key.name, self.key_columns(&key.columns)?, false)
            }
            TableConstraint::Check(check) if check.enforced != Some(false) => {
                self.add_check(&check.name, check)
            }
            _ => Err(bind::located(Error::unsupported(format!("the constraint {constraint}")), constraint)),
        }
    }

    /// Says whether there was one.
    pub fn drop_constraint(&mut self, name: &str) -> bool {
        let is_there = self.has_constraint(name);
        self.table.keys.retain(|key| key.name != name);
        self.table.checks.retain(|check| check.name != name);
        is_there
    }

    pub fn key_columns(&self, columns: &[IndexColumn]) -> Result<Vec<usize>> {
        let name = |column: &IndexColumn| match &column.column.expr {
            Expr::Identifier(name) => Ok(name.clone()),
            other => Err(bind::located(Error::unsupported("a key of anything but columns"), other)),
        };
        named_columns(
            &self.table.name.full,
            &self.table.schema(),
            &columns.iter().map(name).collect::<Result<Vec<_>>>()?,
        )
    }

    fn names(&self, columns: impl IntoIterator<Item = usize>) -> Vec<String> {
        columns.into_iter().map(|column| self.table.column_name(column).to_owned()).collect()
    }

    pub fn add_key(&mut self, name: &Option<Ident>, columns: Vec<usize>, primary: bool) -> Result<()> {
        columns.iter().filter(|_| primary).for_each(|&column| self.table.set_nullable(column, false));
        let columns = self.names(columns);
        let name = if primary { self.name(name, &[], "pkey")? } else { self.name(name, &columns, "key")? };
        self.table.keys.push(Key { name, columns, primary });
        Ok(())
    }

    fn add_check(&mut self, name: &Option<Ident>, check: &CheckConstraint) -> Result<()> {
        let is_table = |name: &Ident| {
            self.column(name).is_err() && name.value.eq_ignore_ascii_case(self.table.name.bare())
        };
        let sql = unqualified(&self.clauses.text(&check.expr)?, is_table)?;
        Formula::condition(self.session, &self.table, &sql)
            .map_err(|error| bind::located(error, &*check.expr))?;
        let columns = self.names(BTreeSet::from_iter(
            column_names(&stored_expression(&sql)?).iter().filter_map(|name| self.column(name).ok()),
        ));
        let name = self.name(name, if columns.len() == 1 { &columns } else { &[] }, "check")?;
        self.table.checks.push(Check { name, sql, columns });
        Ok(())
    }

    pub fn has_constraint(&self, name: &str) -> bool {
        self.table.keys.iter().any(|key| key.name == name)
            || self.table.checks.iter().any(|check| check.name == name)
    }

    /// The name that is `given`, or else the one that PostgreSQL would make up.
    fn name(&self, given: &Option<Ident>, columns: &[String], kind: &str) -> Result<String> {
        if let Some(name) = given.as_ref().map(bind::normalised) {
            if self.has_constraint(&name) {
                return Err(Error::coded(
                    sqlstate::DUPLICATE_OBJECT,
                    format!("table \"{}\" already has a constraint \"{name}\"", self.table.name),
                ));
            }
            return Ok(name);
        }
        let parts =
            [self.table.name.bare()].into_iter().chain(columns.iter().map(String::as_str)).chain([kind]);
        let stem = parts.collect::<Vec<_>>().join("_");
        let mut names = [stem.clone()].into_iter().chain((1..).map(|number| format!("{stem}{number}")));
        Ok(names.find(|name| !self.has_constraint(name)).unwrap_or_default())
    }
}
