//! ALTER TABLE. Only a new type, or a new column whose rows differ, rewrites any data.

use basalt_store::{Definition, Name};
use datafusion::sql::sqlparser::ast::{
    self, AlterColumnOperation, AlterTable, AlterTableOperation, ColumnDef, ColumnOption, DropBehavior, Expr,
    Ident, RenameTableNameKind,
};

use super::{
    Writer, constraints::Definer, refuse_if, rules::Condition, scratch::Target, text::with_column_renamed,
};
use crate::{
    Error, Result,
    bind::{self, build},
    sqlstate,
};

impl Writer<'_> {
    pub(super) fn alter_table(&mut self, alter: AlterTable) -> Result<()> {
        refuse_if(
            alter.location.is_some() || alter.on_cluster.is_some() || alter.table_type.is_some(),
            "ALTER TABLE with options",
        )?;
        if alter.if_exists && !self.exists(&alter.name)? {
            return Ok(());
        }
        let mut definer = self.definer(self.table(&alter.name)?.definition().clone());
        for operation in alter.operations {
            let old = definer.table.clone();
            let cascade = self.alter(&mut definer, operation)?;
            self.write.alter_table(&old.name.full, definer.table.clone(), cascade)?;
            self.verify_checks(&definer.table, |check| !old.checks.iter().any(|old| old.name == check.name))?;
            self.snapshot = self.write.snapshot();
        }
        Ok(())
    }

    /// Changes the definition, and any rows that must change with it. Says whether views may be dropped.
    fn alter(&mut self, definer: &mut Definer, operation: AlterTableOperation) -> Result<bool> {
        use AlterTableOperation::*;
        match operation {
            AddColumn { if_not_exists: true, column_def, .. } if definer.column(&column_def.name).is_ok() => {
            }
            AddColumn { column_def, column_position: None, .. } => self.add_column(definer, column_def)?,
            DropColumn { column_names, if_exists, drop_behavior, .. } => {
                for name in &column_names {
                    match definer.column(name) {
                        Err(_) if if_exists => {}
                        column => definer.table.drop_column(column?),
                    }
                }
                return Ok(drop_behavior == Some(DropBehavior::Cascade));
            }
            RenameColumn { old_column_name, new_column_name } => {
                rename_column(definer, &old_column_name, &new_column_name)?
            }
            RenameTable { table_name: RenameTableNameKind::To(name) | RenameTableNameKind::As(name) }
                if name.0.len() == 1 =>
            {
                definer.table.name =
                    Name::new(definer.table.name.schema.as_deref(), &bind::table_name(&name)?)
            }
            AddConstraint { constraint, not_valid: false } => definer.add_constraint(&constraint)?,
            DropConstraint { name, if_exists, .. } => {
                if !definer.drop_constraint(&bind::normalised(&name)) && !if_exists {
                    return Err(Error::coded(
                        sqlstate::UNDEFINED_OBJECT,
                        format!("table \"{}\" has no constraint {name}", definer.table.name),
                    ));
                }
            }
            AlterColumn { column_name, op } => {
                let column = definer.column(&column_name)?;
                match op {
                    AlterColumnOperation::SetNotNull => definer.table.set_nullable(column, false),
                    AlterColumnOperation::DropNotNull => definer.table.set_nullable(column, true),
                    AlterColumnOperation::SetDefault { value } => definer.set_default(column, &value)?,
                    AlterColumnOperation::DropDefault => definer.table.set_default(column, None),
                    AlterColumnOperation::SetDataType { data_type, using, .. } => {
                        self.retype(definer, column, data_type, using)?
                    }
                    other => return Err(Error::unsupported(format!("ALTER COLUMN ... {other}"))),
                }
            }
            other => return Err(Error::unsupported(format!("ALTER TABLE ... {other}"))),
        }
        Ok(false)
    }

    fn verify_checks(
        &self,
        definition: &Definition,
        is_new: impl Fn(&basalt_store::Check) -> bool,
    ) -> Result<()> {
        let table = self.write.table(&definition.name.full)?;
        let mut new = definition.checks.iter().filter(|check| is_new(check));
        new.try_for_each(|check| {
            Condition::new(self.session, definition, check)?.verify(&table, 0..table.rows())
        })
    }

    fn add_column(&mut self, definer: &mut Definer, added: ColumnDef) -> Result<()> {
        let column =
            definer.table.add_column(self.binder().columns(std::slice::from_ref(&added))?.field(0))?;
        // The rows get their values before the constraints apply.
        let (defaults, constraints): (Vec<_>, Vec<_>) =
            added.options.into_iter().partition(|option| matches!(option.option, ColumnOption::Default(_)));
        definer.add_options(column, &defaults)?;
        if let Some(default) = definer.default(column)?
            && (default.is_volatile()
                || !definer.table.set_initial(column, &default.evaluate(Vec::new(), 1)?))
        {
            let name = &definer.table.name.full;
            self.write.alter_table(name, definer.table.clone(), false)?;
            let rows = Vec::from_iter(0..self.write.table(name)?.rows());
            self.write.update(name, &rows, &[column], &[default.evaluate(Vec::new(), rows.len())?])?;
        }
        definer.add_options(column, &constraints)
    }

    fn retype(
        &mut self,
        definer: &mut Definer,
        column: usize,
        data_type: ast::DataType,
        using: Option<Expr>,
    ) -> Result<()> {
        let name = definer.table.column_name(column).to_owned();
        let typed = self.binder().columns(&[ColumnDef {
            name: build::quoted(&name),
            data_type,
            options: Vec::new(),
        }])?;
        let table = self.write.table(&definer.table.name.full)?;
        let target = Target { alias: build::quoted(definer.table.name.bare()), table };
        let value =
            (using.unwrap_or(Expr::Identifier(build::quoted(&name))), typed.field(0).data_type().clone());
        let chosen = self.choose(&target.numbered(), Vec::new(), None, vec![value])?;

        definer.table.replace_column(column, typed.field(0))?;
        definer.default(column)?;
        self.write.alter_table(target.table.name(), definer.table.unconstrained(), false)?;
        self.write.update(target.table.name(), &chosen.rows, &[column], &chosen.values)?;
        self.verify_checks(&definer.table, |check| check.columns.contains(&name))
    }
}

fn rename_column(definer: &mut Definer, old: &Ident, new: &Ident) -> Result<()> {
    let (column, new) = (definer.column(old)?, bind::normalised(new));
    let is_old = |name: &Ident| definer.column(name).is_ok_and(|own| own == column);
    let texts = definer.table.checks.iter().map(|check| with_column_renamed(&check.sql, is_old, &new));
    let texts = texts.collect::<Result<Vec<_>>>()?;
    definer.table.checks.iter_mut().zip(texts).for_each(|(check, text)| check.sql = text);
    Ok(definer.table.rename_column(column, &new)?)
}
