//! INSERT, and what ON CONFLICT makes of the rows whose keys are taken.

use std::{ops::ControlFlow, sync::Arc};

use arrow::{
    array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, UInt64Array},
    compute::{concat_batches, filter_record_batch, take},
    datatypes::{DataType, Field, Schema},
};
use basalt_column::MemorySource;
use basalt_store::{Key, KeyMatch, Table};
use datafusion::sql::sqlparser::ast::{
    ConflictTarget, DoUpdate, Expr, Insert, ObjectName, OnConflict, OnConflictAction, OnInsert, Query,
    SelectItem, SetExpr, TableObject, VisitMut,
};

use super::{
    Writer,
    change::{assigned, spell_out_default},
    named_columns, refuse_if,
    rules::Rules,
    scratch::{ROW_NUMBER, Target, extended},
    target_columns,
};
use crate::{
    Error, Outcome, Placement, Result, Rows,
    bind::{self, build},
    sqlstate,
    walk::visit_expressions_mut,
};

/// What DO UPDATE calls the row that was to be added.
const EXCLUDED: &str = "excluded";

impl Writer<'_> {
    pub(super) fn insert(&mut self, insert: Insert) -> Result<Outcome> {
        refuse_if(
            insert.or.is_some() || insert.ignore || insert.replace_into || insert.overwrite,
            "INSERT OR, IGNORE, OVERWRITE or REPLACE, rather than ON CONFLICT,",
        )?;
        let is_plain =
            insert.partitioned.is_none() && insert.output.is_none() && insert.assignments.is_empty();
        let (TableObject::TableName(name), true) = (&insert.table, is_plain) else {
            return Err(Error::unsupported(
                "an INSERT with anything but a table, its columns, and VALUES or a query",
            ));
        };
        let target = self.target(name, insert.table_alias.map(|alias| alias.alias))?;
        let table = target.table.clone();
        let (rows, placement) = match insert.source {
            Some(query) => {
                self.new_rows(&table, &filled_columns(&table, &insert.columns, &query)?, *query)?
            }
            None => {
                let one = RecordBatchOptions::new().with_row_count(Some(1));
                let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one)?;
                (Rows::new(row.schema(), vec![row]), Placement::default())
            }
        };
        let (mut changed, added) = match insert.on {
            None => (Vec::new(), self.append(&table, &MemorySource::new(rows.schema, rows.batches))?),
            Some(OnInsert::OnConflict(clause)) => self.upsert(&target, rows, clause)?,
            Some(_) => return Err(Error::unsupported("ON DUPLICATE KEY, rather than ON CONFLICT,")),
        };
        if insert.returning.is_none() {
            return Ok(Outcome {
                changed: Some(changed.len() as u64 + added),
                placement,
                ..Outcome::default()
            });
        }
        changed.extend(table.rows()..table.rows() + added);
        self.changed(&self.renewed(target)?, changed, insert.returning, placement)
    }

    /// The rows of `query`, with the names and types of some `columns` of a table.
    pub(super) fn new_rows(
        &self,
        table: &Table,
        columns: &[usize],
        mut query: Query,
    ) -> Result<(Rows, Placement)> {
        if let SetExpr::Values(values) = &mut *query.body {
            let mut cells = values.rows.iter_mut().flat_map(|row| row.content.iter_mut().zip(columns));
            cells.try_for_each(|(value, &column)| spell_out_default(value, table, column))?;
        }
        let fields = || columns.iter().map(|&column| table.schema().field(column));
        let types: Vec<DataType> = fields().map(|field| field.data_type().clone()).collect();
        let (rows, placement) = self.query(query, None, &types)?;
        let schema =
            Arc::new(Schema::new(Vec::from_iter(fields().map(|field| field.clone().with_nullable(true)))));
        let renamed =
            rows.batches.iter().map(|batch| RecordBatch::try_new(schema.clone(), batch.columns().to_vec()));
        Ok((Rows::new(schema.clone(), renamed.collect::<Result<_, _>>()?), placement))
    }

    /// Returns the rows that it has updated, and how many it has added.
    fn upsert(&mut self, target: &Target, rows: Rows, clause: OnConflict) -> Result<(Vec<u64>, u64)> {
        let table = &target.table;
        let keys = arbiters(table, clause.conflict_target)?;
        let rules = Rules::new(self.session, table, &rows.schema)?;
        let new = self.write.conform(table.name(), &concat_batches(&rows.schema, &rows.batches)?, &rules)?;
        let matches = keys.iter().map(|key| table.match_key(key, &new)).collect::<Result<Vec<_>, _>>()?;
        let is_added = without_conflict(&matches, new.num_rows());
        let updated = match (clause.action, &matches[..]) {
            (OnConflictAction::DoNothing, _) => Vec::new(),
            (OnConflictAction::DoUpdate(action), [matches]) => {
                self.update_matches(target, &new, matches, action)?
            }
            _ => {
                return Err(Error::new(
                    "DO UPDATE needs the columns of a key, as in ON CONFLICT (id) DO UPDATE",
                ));
            }
        };
        let source = MemorySource::new(new.schema(), vec![filter_record_batch(&new, &is_added)?]);
        Ok((updated, self.write.append(table.name(), &source, Some(&rules), &|_| {})?))
    }

    /// Runs DO UPDATE on a table of pairs: the stored row's columns, then the new row's, then the stored row's number.
    fn update_matches(
        &mut self,
        target: &Target,
        new: &RecordBatch,
        matches: &[KeyMatch],
        mut action: DoUpdate,
    ) -> Result<Vec<u64>> {
        if matches.iter().enumerate().any(|(row, found)| found.first != row) {
            return Err(Error::coded(
                sqlstate::TOO_MANY_ROWS,
                "ON CONFLICT DO UPDATE cannot affect a row a second time: two of the new rows have one key, which violates its constraint",
            ));
        }
        let mut pairs: Vec<(u64, u64)> =
            (0..).zip(matches).filter_map(|(row, found)| Some((found.stored?, row))).collect();
        pairs.sort_unstable();
        let (stored, positions): (Vec<u64>, Vec<u64>) = pairs.into_iter().unzip();
        let (table, new, width) = (target.table.clone(), new.clone(), new.num_columns());
        let twins = table
            .schema()
            .fields()
            .iter()
            .map(|field| Field::clone(field).with_name(excluded_name(field.name())));
        let schema = extended(table.schema(), twins.chain([Field::new(ROW_NUMBER, DataType::Int64, false)]));
        let positions = UInt64Array::from(positions);
        let paired = target.computed(schema, stored.len(), move |column| match column / width {
            0 => table.take(column, &stored),
            1 => Ok(take(new.column(column - width), &positions, None)?),
            _ => Ok(Arc::new(Int64Array::from_iter_values(stored.iter().map(|&row| row as i64))) as ArrayRef),
        });
        point_at_excluded(&mut action, target)?;
        let (columns, values) = assigned(&target.table, action.assignments)?;
        let chosen = self.choose(&paired, Vec::new(), action.selection, values)?;
        self.assign(target.table.name(), &columns, &chosen)?;
        Ok(chosen.rows)
    }
}

/// The columns that an INSERT's `query` fills: those `listed`, or else as many of the first as it has values for.
pub(crate) fn filled_columns(table: &Table, listed: &[ObjectName], query: &Query) -> Result<Vec<usize>> {
    let mut columns = target_columns(table.name(), table.schema(), listed)?;
    if let Some(width) = written_width(&query.body).filter(|&width| listed.is_empty() && width > 0) {
        columns.truncate(width);
    }
    Ok(columns)
}

/// How many columns a query has, unless that depends on a `*`.
fn written_width(body: &SetExpr) -> Option<usize> {
    let is_one =
        |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. });
    match body {
        SetExpr::Values(values) => Some(values.rows.first()?.content.len()),
        SetExpr::Select(select) => select.projection.iter().all(is_one).then_some(select.projection.len()),
        SetExpr::Query(query) => written_width(&query.body),
        SetExpr::SetOperation { right, .. } => written_width(right),
        _ => None,
    }
}

fn excluded_name(column: &str) -> String {
    format!("({EXCLUDED} {column})")
}

/// Makes `excluded.a` a column of the table of pairs.
fn point_at_excluded(action: &mut impl VisitMut, Target { table, alias }: &Target) -> Result<()> {
    let visit = visit_expressions_mut(action, |expr| {
        if let Expr::CompoundIdentifier(names) = expr
            && bind::normalised(&names[0]) == EXCLUDED
        {
            let column = match named_columns(table.name(), table.schema(), &names[1..2]) {
                Ok(columns) => table.schema().field(columns[0]).name(),
                Err(error) => return ControlFlow::Break(error),
            };
            names.splice(..2, [alias.clone(), build::quoted(&excluded_name(column))]);
        }
        ControlFlow::Continue(())
    });
    visit.break_value().map_or(Ok(()), Err)
}

/// The keys on which a conflict is expected.
fn arbiters(table: &Table, target: Option<ConflictTarget>) -> Result<Vec<&Key>> {
    let (definition, Some(target)) = (table.definition(), &target) else {
        return Ok(table.definition().keys.iter().collect());
    };
    let key = match target {
        ConflictTarget::OnConstraint(name) => {
            let name = bind::table_name(name)?;
            definition.keys.iter().find(|key| key.name == name)
        }
        ConflictTarget::Columns(names) => {
            let wanted = named_columns(table.name(), table.schema(), names)?;
            let is_wanted = |own: Vec<usize>| {
                own.len() == wanted.len() && own.iter().all(|column| wanted.contains(column))
            };
            definition.keys.iter().find(|key| definition.columns(&key.columns).is_ok_and(is_wanted))
        }
    };
    let target = target.to_string();
    let refusal = || {
        Error::coded(
            sqlstate::INVALID_COLUMN_REFERENCE,
            format!(
                "ON CONFLICT {} names no primary key or unique constraint of table \"{}\"",
                target.trim(),
                table.name()
            ),
        )
    };
    Ok(vec![key.ok_or_else(refusal)?])
}

/// The new rows that share no key with a stored row, nor with an earlier one of these.
fn without_conflict(matches: &[Vec<KeyMatch>], rows: usize) -> BooleanArray {
    let mut taken = vec![vec![false; rows]; matches.len()];
    let mut admit = |row: usize| {
        let is_free = matches
            .iter()
            .zip(&taken)
            .all(|(key, taken)| key[row].stored.is_none() && !taken[key[row].first]);
        matches.iter().zip(&mut taken).for_each(|(key, taken)| taken[key[row].first] |= is_free);
        is_free
    };
    (0..rows).map(&mut admit).collect::<Vec<_>>().into()
}
