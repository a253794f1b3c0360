//! Changes to a database, drafted until they are committed together.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use basalt_column::{Progress, Source};

use crate::catalog::key;
use crate::conform::{Conformer, fit_column};
use crate::group::{self, Append};
use crate::load::load;
use crate::rebase::rebase;
use crate::stage::Stage;
use crate::store::Shared;
use crate::table::TableData;
use crate::turn::Turn;
use crate::{Definition, Draft, Error, Name, Result, Rules, Snapshot, Table, View};

/// What a load does if its table exists. If it does not, every mode creates it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Fails.
    Create,
    /// Adds rows, matching columns by name and converting values only if none changes.
    Append,
    /// Replaces the table, columns and all.
    Replace,
}

/// A change in progress. Nobody sees any of it before [`commit`](Self::commit); dropping it undoes it.
///
/// A method that fails leaves it as it was. Tables are found as by [`Snapshot::table`], and rows by their
/// positions in [`Self::snapshot`], which must ascend. NOT NULL, lengths and keys are enforced here.
pub struct Write {
    base: Arc<Snapshot>,
    draft: Draft,
    /// `None` in memory.
    stage: Option<Arc<Stage>>,
    store: Arc<Shared>,
    /// Held from the start by a write that must not meet a conflict.
    turn: Option<Turn>,
}

impl Write {
    pub(crate) fn new(store: Arc<Shared>, turn: Option<Turn>) -> Result<Write> {
        let base = store.refresh()?;
        let stage = store.folder.as_ref().map(|folder| Stage::new(folder.path(), store.cache.budget()));
        Ok(Write { draft: Draft::of(&base.catalog), base, stage, store, turn })
    }

    /// The database as it was when this began, with the changes so far.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        if !self.has_changes() {
            return self.base.clone();
        }
        Arc::new(Snapshot::new(self.base.generation(), self.draft.catalog.clone(), self.base.pin.clone()))
    }

    /// One table of [`Self::snapshot`].
    pub fn table(&self, name: &str) -> Result<Arc<Table>> {
        Ok(Arc::new(Table::stored(self.draft.catalog.table(name)?.clone(), self.base.pin.clone())))
    }

    /// Whether the table exists, given the changes so far.
    pub fn has_table(&self, name: &str) -> bool {
        self.draft.catalog.tables.contains_key(&key(name))
    }

    /// Fails unless a new table or view could have this name.
    pub fn check_free(&self, name: &Name) -> Result<()> {
        self.draft.catalog.check_free(name)
    }

    pub fn has_changes(&self) -> bool {
        !self.draft.catalog.is(&self.base.catalog)
    }

    /// The changes so far, for [`Self::restore`].
    pub fn draft(&self) -> Draft {
        self.draft.clone()
    }

    /// Undoes what was changed after `draft` was taken from this write.
    pub fn restore(&mut self, draft: Draft) {
        self.draft = draft;
    }

    fn atomically<T>(&mut self, change: impl FnOnce(&mut Write) -> Result<T>) -> Result<T> {
        let before = self.draft();
        change(self).inspect_err(|_| self.restore(before))
    }

    /// Makes all the changes visible at once. When this returns, they survive a crash.
    pub fn commit(self) -> Result<()> {
        self.commit_unless(&|| false).map(drop)
    }

    /// As [`Self::commit`], but false if it `gives_up` while it waits for other writers.
    pub fn commit_unless(self, gives_up: &dyn Fn() -> bool) -> Result<bool> {
        self.finish(false, gives_up)
    }

    /// As [`Self::commit_unless`], but any other commit since this write began is a conflict.
    pub fn commit_alone(self, gives_up: &dyn Fn() -> bool) -> Result<bool> {
        self.finish(true, gives_up)
    }

    fn finish(self, alone: bool, gives_up: &dyn Fn() -> bool) -> Result<bool> {
        if !self.has_changes() {
            return Ok(true);
        }
        let must_wait = self.turn.is_none() && !self.store.queue.is_empty();
        if must_wait && !alone && self.draft.only_appends(&self.base.catalog) {
            let Write { base, draft, stage, store, .. } = self;
            return group::commit(&store, Append { base, draft, stage }, gives_up);
        }
        // The turn is dropped last, when no old snapshot keeps it from sweeping.
        let turn = self.turn.map_or_else(|| Turn::take_unless(&self.store, gives_up), |own| Ok(Some(own)))?;
        let Some(turn) = turn else { return Ok(false) };
        let (base, mut draft, stage) = (self.base, self.draft, self.stage);
        let latest = self.store.refresh()?;
        if latest.generation() != base.generation() {
            if alone {
                return Err(Error::Conflict("has committed since this serializable one began".into()));
            }
            draft = rebase(&base.catalog, &draft, &latest.catalog, stage.as_ref())?;
        }
        turn.commit(&latest, draft).map(|()| true)
    }
}

/// Rows.
impl Write {
    /// Reads `source` into a table on all cores, and returns the number of rows read. A new table's column is
    /// NOT NULL if its field is not nullable. `progress` is called from those threads, once per batch.
    pub fn load(
        &mut self,
        name: &str,
        source: &dyn Source,
        mode: Mode,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<u64> {
        self.atomically(|write| {
            if mode != Mode::Append || !write.has_table(name) {
                let definition = Definition::new(write.draft.catalog.name_of(name), &source.schema())?;
                write.create_table(definition, mode == Mode::Replace)?;
            }
            write.append(name, source, None, progress)
        })
    }

    /// Adds the rows of `source` to a table, as [`Self::load`] does. A table with checks needs `rules`.
    pub fn append(
        &mut self,
        name: &str,
        source: &dyn Source,
        rules: Option<&dyn Rules>,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<u64> {
        let old = self.draft.catalog.table(name)?.clone();
        let conformer = Conformer::new(&old, &source.schema(), rules)?;
        let pieces = load(source, &conformer, &old.definition.columns, self.stage.as_ref(), progress)?;
        let table = old.append(pieces);
        let rows = table.rows() - old.rows();
        if rows > 0 {
            table.check_keys(&[], &[], old.rows())?;
            let table = table.compacted(&old, old.rows(), self.stage.as_ref())?;
            self.draft.edit(&self.base.catalog, table, |_| {});
        }
        Ok(rows)
    }

    /// `batch` as [`Self::append`] would store it.
    pub fn conform(&self, name: &str, batch: &RecordBatch, rules: &dyn Rules) -> Result<RecordBatch> {
        Conformer::new(self.draft.catalog.table(name)?, &batch.schema(), Some(rules))?
            .conform(batch, |_| None)
    }

    /// Gives `rows` the `values`, of which there is an array for each of `columns`. Checks are the caller's.
    pub fn update(&mut self, name: &str, rows: &[u64], columns: &[usize], values: &[ArrayRef]) -> Result<()> {
        let old = self.draft.catalog.table(name)?;
        if rows.is_empty() {
            return Ok(());
        }
        let fit = |(&column, values)| fit_column(old.name(), old.schema.field(column), values);
        let values = columns.iter().zip(values).map(fit).collect::<Result<Vec<_>>>()?;
        let table = old.update(rows, columns, &values, self.stage.as_ref())?;
        table.check_keys(rows, columns, table.rows())?;
        self.draft.edit(&self.base.catalog, table, |edits| edits.update(rows, columns));
        Ok(())
    }

    pub fn delete(&mut self, name: &str, rows: &[u64]) -> Result<()> {
        let (old, stage) = (self.draft.catalog.table(name)?, self.stage.as_ref());
        if !rows.is_empty() {
            let table = old.delete(rows, stage)?.compacted(old, old.rows(), stage)?;
            self.draft.edit(&self.base.catalog, table, |edits| edits.delete(rows));
        }
        Ok(())
    }

    /// Deletes all rows without reading any.
    pub fn truncate(&mut self, name: &str) -> Result<()> {
        let definition = Definition::clone(&self.draft.catalog.table(name)?.definition);
        self.draft.define(self.store.new_table(definition));
        Ok(())
    }
}

/// The catalog. With `cascade`, a change drops the views that it would break; without, it fails.
impl Write {
    /// With `replace`, a table of that name gives way.
    pub fn create_table(&mut self, definition: Definition, replace: bool) -> Result<()> {
        definition.validate()?;
        self.atomically(|write| {
            if !(replace && write.has_table(&definition.name.full)) {
                write.draft.catalog.check_free(&definition.name)?;
            }
            write.draft.define(write.store.new_table(definition));
            write.draft.catalog.settle_views(false)
        })
    }

    /// Gives a table a changed copy of its definition, and rewrites no data. Its rows must meet any new NOT NULL
    /// and keys. Checks are the caller's.
    pub fn alter_table(&mut self, name: &str, definition: Definition, cascade: bool) -> Result<()> {
        definition.validate()?;
        let old = self.draft.catalog.table(name)?.clone();
        let table = old.redefined(definition);
        check_new_not_nulls(&old, &table)?;
        let ids = |table: &TableData, key: &crate::Key| {
            let columns = table.definition.columns(&key.columns).ok()?;
            Some(columns.into_iter().map(|column| table.definition.columns[column].id).collect::<Vec<_>>())
        };
        for key in &table.definition.keys {
            if !old.definition.keys.iter().any(|known| ids(&old, known) == ids(&table, key)) {
                table.check_key(key, &[], 0)?;
            }
        }
        self.atomically(|write| {
            write.draft.remove(name);
            write.draft.catalog.check_free(&table.definition.name)?;
            write.draft.define(table);
            write.draft.catalog.settle_views(cascade)
        })
    }

    /// Drops whichever tables and views have these names.
    pub fn drop_all(&mut self, names: &[String], cascade: bool) -> Result<()> {
        self.atomically(|write| {
            names.iter().for_each(|name| write.draft.remove(name));
            write.draft.catalog.settle_views(cascade)
        })
    }

    /// With `replace`, a view of that name gives way.
    pub fn create_view(&mut self, view: View, replace: bool) -> Result<()> {
        self.atomically(|write| {
            let catalog = &mut write.draft.catalog;
            if !(replace && catalog.views.contains_key(&key(&view.name))) {
                catalog.check_free(&view.name())?;
            }
            catalog.check_no_cycle(&view)?;
            catalog.views.insert(key(&view.name), Arc::new(view));
            catalog.settle_views(false)
        })
    }

    pub fn create_schema(&mut self, name: &str) -> Result<()> {
        if !self.draft.catalog.schemas.insert(name.to_owned()) {
            return Err(Error::SchemaExists(name.to_owned()));
        }
        Ok(())
    }

    /// With `cascade`, its tables and views go too.
    pub fn drop_schema(&mut self, name: &str, cascade: bool) -> Result<()> {
        self.draft.catalog.check_schema(Some(name))?;
        let inside = self.draft.catalog.names().filter(|own| own.schema.as_deref() == Some(name));
        let inside: Vec<String> = inside.map(|own| own.full).collect();
        if let Some(first) = inside.first().filter(|_| !cascade) {
            let problem =
                format!("schema \"{name}\" holds \"{first}\": drop that first, or drop with CASCADE");
            return Err(Error::Needed(problem));
        }
        self.drop_all(&inside, true)?;
        self.draft.catalog.schemas.remove(name);
        Ok(())
    }
}

fn check_new_not_nulls(old: &TableData, new: &TableData) -> Result<()> {
    for column in new.definition.columns.iter().filter(|column| !column.nullable) {
        let was_so = old.definition.columns.iter().any(|old| old.id == column.id && !old.nullable);
        for piece in new.pieces.iter().filter(|_| !was_so && column.id <= old.definition.last_column_id) {
            if piece.segment(column)?.null_count() > 0 {
                return Err(Error::null(new.name(), &column.name));
            }
        }
        if column.id > old.definition.last_column_id && column.initial.is_none() && new.rows() > 0 {
            return Err(Error::null(new.name(), &column.name));
        }
    }
    Ok(())
}
