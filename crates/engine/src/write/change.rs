//! UPDATE, DELETE and TRUNCATE. A query finds the rows' numbers and new values, and the store rewrites their segments.

use arrow::datatypes::DataType;
use basalt_store::Table;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, Delete, Expr, FromTable, Ident, ObjectName, SelectItem, TableFactor,
    TableWithJoins, Truncate, TruncateIdentityOption, Update, UpdateTableFromKind, Value,
};

use super::{
    Writer, refuse_if,
    rules::Condition,
    scratch::{Chosen, Target},
    target_columns,
    text::stored_expression,
};
use crate::{
    Error, Outcome, Placement, Result,
    bind::{self, build},
};

/// The columns of a SET, and the value and type of each.
pub(super) type Assigned = (Vec<usize>, Vec<(Expr, DataType)>);

/// Replaces the word DEFAULT, where it is all of a column's value.
pub(super) fn spell_out_default(value: &mut Expr, table: &Table, column: usize) -> Result<()> {
    if matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
    {
        *value =
            table.definition().default_of(column).map_or(Ok(Expr::value(Value::Null)), stored_expression)?;
    }
    Ok(())
}

pub(super) fn assigned(table: &Table, assignments: Vec<Assignment>) -> Result<Assigned> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for Assignment { target, value } in assignments {
        match target {
            AssignmentTarget::ColumnName(name) => {
                names.push(name);
                values.push(value);
            }
            AssignmentTarget::Tuple(own) => {
                values.extend(fields_of(value, own.len())?);
                names.extend(own);
            }
        }
    }
    let columns = target_columns(table.name(), table.schema(), &names)?;
    let typed = |(mut value, &column): (Expr, &usize)| {
        spell_out_default(&mut value, table, column)?;
        Ok((value, table.schema().field(column).data_type().clone()))
    };
    let values = values.into_iter().zip(&columns).map(typed).collect::<Result<_>>()?;
    Ok((columns, values))
}

/// The values of `SET (a, b) = row`.
fn fields_of(row: Expr, width: usize) -> Result<Vec<Expr>> {
    match row {
        Expr::Tuple(fields) if fields.len() == width => Ok(fields),
        Expr::Nested(field) if width == 1 => Ok(vec![*field]),
        Expr::Subquery(query) => {
            let only = |index| {
                move |mut columns: Vec<Expr>| vec![SelectItem::UnnamedExpr(columns.swap_remove(index))]
            };
            (0..width)
                .map(|index| Ok(Expr::Subquery(Box::new(build::around(&query, width, only(index))?))))
                .collect()
        }
        other => Err(bind::located(Error::new(format!("{other} is not a row of {width} values")), &other)),
    }
}

/// PostgreSQL's `*` has the other tables' columns too, and RETURNING cannot see those.
fn refuse_ambiguous_star(returning: &Option<Vec<SelectItem>>, others: &[TableWithJoins]) -> Result<()> {
    let has_star = returning.iter().flatten().any(|item| matches!(item, SelectItem::Wildcard(_)));
    refuse_if(
        has_star && !others.is_empty(),
        "RETURNING * beside other tables, rather than RETURNING table.*,",
    )
}

impl Writer<'_> {
    pub(super) fn target(&self, name: &ObjectName, alias: Option<Ident>) -> Result<Target> {
        let table = self.table(name)?;
        let own = || name.0.last()?.as_ident().cloned();
        Ok(Target { alias: alias.or_else(own).unwrap_or_else(|| build::quoted(table.name())), table })
    }

    fn target_of(&self, tables: &[TableWithJoins]) -> Result<Target> {
        match tables {
            [
                TableWithJoins {
                    relation: TableFactor::Table { name, alias, args: None, sample: None, .. },
                    joins,
                },
            ] if joins.is_empty() && alias.as_ref().is_none_or(|alias| alias.columns.is_empty()) => {
                self.target(name, alias.as_ref().map(|alias| alias.name.clone()))
            }
            _ => {
                Err(Error::new("a statement changes one table, by its name; put the others in FROM or USING"))
            }
        }
    }

    /// `target` as the statement has changed it so far.
    pub(super) fn renewed(&self, target: Target) -> Result<Target> {
        Ok(Target { table: self.write.table(target.table.name())?, ..target })
    }

    pub(super) fn update(&mut self, update: Update) -> Result<Outcome> {
        refuse_if(update.or.is_some() || update.output.is_some(), "UPDATE with OR or OUTPUT")?;
        refuse_if(update.limit.is_some() || !update.order_by.is_empty(), "UPDATE with ORDER BY or LIMIT")?;
        let target = self.target_of(&[update.table])?;
        let others = match update.from {
            Some(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from)) => from,
            None => Vec::new(),
        };
        refuse_ambiguous_star(&update.returning, &others)?;
        let (columns, values) = assigned(&target.table, update.assignments)?;
        let chosen = self.choose(&target.numbered(), others, update.selection, values)?;
        self.assign(target.table.name(), &columns, &chosen)?;
        self.changed(&self.renewed(target)?, chosen.rows, update.returning, chosen.placement)
    }

    /// Gives the chosen rows their values in `columns`, and enforces every constraint.
    pub(super) fn assign(&mut self, name: &str, columns: &[usize], chosen: &Chosen) -> Result<()> {
        if !chosen.rows.is_empty() {
            self.session
                .database
                .sequences()
                .spend(&*self.write.table(name)?, |own| columns.contains(&own))?;
        }
        self.write.update(name, &chosen.rows, columns, &chosen.values)?;
        let table = self.write.table(name)?;
        let definition = table.definition();
        for check in &definition.checks {
            if definition.columns(&check.columns)?.iter().any(|column| columns.contains(column)) {
                Condition::new(self.session, definition, check)?
                    .verify(&table, chosen.rows.iter().copied())?;
            }
        }
        Ok(())
    }

    pub(super) fn delete(&mut self, delete: Delete) -> Result<Outcome> {
        refuse_if(
            !delete.tables.is_empty() || delete.output.is_some(),
            "DELETE with tables before FROM, or OUTPUT,",
        )?;
        refuse_if(delete.limit.is_some() || !delete.order_by.is_empty(), "DELETE with ORDER BY or LIMIT")?;
        let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = &delete.from;
        let (target, others) = (self.target_of(from)?, delete.using.unwrap_or_default());
        refuse_ambiguous_star(&delete.returning, &others)?;
        let (rows, placement) = if others.is_empty() && delete.selection.is_none() {
            ((0..target.table.rows()).collect(), Placement::default())
        } else {
            let chosen = self.choose(&target.numbered(), others, delete.selection, Vec::new())?;
            (chosen.rows, chosen.placement)
        };
        self.session.database.sequences().spend(&target.table, |_| !rows.is_empty())?;
        self.write.delete(target.table.name(), &rows)?;
        self.changed(&target, rows, delete.returning, placement)
    }

    pub(super) fn truncate(&mut self, truncate: &Truncate) -> Result<()> {
        refuse_if(truncate.partitions.is_some() || truncate.on_cluster.is_some(), "TRUNCATE of a partition")?;
        for target in &truncate.table_names {
            if !truncate.if_exists || self.exists(&target.name)? {
                let table = self.table(&target.name)?;
                let sequences = self.session.database.sequences();
                match truncate.identity {
                    Some(TruncateIdentityOption::Restart) => sequences.restart(&table)?,
                    _ => sequences.spend(&table, |_| true)?,
                }
                self.write.truncate(table.name())?;
            }
        }
        Ok(())
    }
}
