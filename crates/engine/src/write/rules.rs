//! Defaults and checks, compiled for the CPU, and the one way by which rows are added to a table.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, new_null_array},
    datatypes::{DataType, Schema, SchemaRef},
    util::display::array_value_to_string,
};
use basalt_column::SourceError;
use basalt_store::{Check, Definition, Mode, Progress, Snapshot, Source, Table, Write};

use super::{Writer, scratch::select, text::stored_expression};
use crate::{
    Boundary, Database, Error, Options, Result, STACK_BYTES, Session,
    bind::{Binder, build},
    cpu::{self, Evaluator},
    files::Parsed,
    plan::{Expr, Id, Operator},
    split::significant_tokens,
    sql_type_name, sqlstate,
};

/// The name of the table that a formula reads.
const ROW: &str = "row";
/// A thread with less stack than this may not have enough for a deep expression.
const MIN_STACK_BYTES: usize = 32 << 20;
/// Operations that repeat an operand, such as `nullif`, double the size at each level of nesting.
const MAX_SIZE: usize = 500_000;

/// An expression of one row.
pub(super) struct Formula {
    expr: Expr,
    /// The columns that it reads, and their positions in the table.
    inputs: Vec<(Id, usize)>,
}

impl Formula {
    /// With a type, its value is cast to that.
    fn new(session: &Session, sql: &str, columns: SchemaRef, ty: Option<&DataType>) -> Result<Self> {
        let unread = |_| Err(basalt_store::Error::NoSuchTable(ROW.into()));
        let snapshot =
            Snapshot::default().with_table(Arc::new(Table::supplied(ROW, columns, Vec::new(), unread)));
        let binder = Binder::new(Arc::new(snapshot), Boundary::default(), session);
        let source = stored_expression(sql)?;
        let refusal = || Error::new(format!("{sql} cannot be a default or a check: it reads other rows"));
        if significant_tokens(sql).any(|token| sql[token].eq_ignore_ascii_case("select")) {
            return Err(refusal());
        }
        let query = select([source], vec![build::table(ROW, None)], None)?;
        let query =
            binder.lowered(query, ty.map_or(&[], std::slice::from_ref)).map_err(Error::without_place)?;
        let (mut expr, mut node) = (query.columns.expr(query.result[0].1), &query.root);
        while let Operator::Map(definitions) = &node.operator {
            if expr.size_with(definitions) > MAX_SIZE {
                return Err(Error::new(format!("{sql:.80} is too complex for a default or a check")));
            }
            (expr, node) = (expr.inline(definitions), &node.inputs[0]);
        }
        let Operator::Scan { columns, .. } = &node.operator else { return Err(refusal()) };
        let read = expr.columns();
        Ok(Self { inputs: columns.iter().copied().filter(|column| read.contains(&column.0)).collect(), expr })
    }

    /// `None` if the column has no default.
    pub fn default_of(session: &Session, table: &Definition, column: usize) -> Result<Option<Self>> {
        let compile = |sql| {
            let schema = table.schema();
            Self::new(session, sql, Arc::new(Schema::empty()), Some(schema.field(column).data_type()))
        };
        table.default_of(column).map(compile).transpose()
    }

    pub fn condition(session: &Session, table: &Definition, sql: &str) -> Result<Self> {
        let Self { expr, inputs } = Self::new(session, sql, table.schema(), None)?;
        Ok(Self { expr: expr.boolean("CHECK")?, inputs })
    }

    fn columns(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().map(|input| input.1)
    }

    pub fn is_volatile(&self) -> bool {
        self.expr.is_volatile()
    }

    /// `inputs` has `rows` values of each of its [columns](Self::columns).
    pub fn evaluate(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let batch = cpu::batch(&Vec::from_iter(self.inputs.iter().map(|input| input.0)), inputs, rows);
        let evaluate = || Evaluator::new(&self.expr, &batch)?.evaluate(&batch);
        let values = stacker::maybe_grow(MIN_STACK_BYTES, STACK_BYTES, evaluate)?;
        match values.data_type() {
            DataType::Null => Ok(new_null_array(&self.expr.ty, rows)),
            ty if *ty == self.expr.ty => Ok(values),
            ty => Err(Error::internal(&format!("a formula gave {}", sql_type_name(ty)))),
        }
    }
}

/// A CHECK constraint, compiled.
pub(super) struct Condition<'a> {
    table: &'a Definition,
    check: &'a Check,
    formula: Formula,
}

impl<'a> Condition<'a> {
    pub fn new(session: &Session, table: &'a Definition, check: &'a Check) -> Result<Self> {
        Ok(Self { table, check, formula: Formula::condition(session, table, &check.sql)? })
    }

    /// The first of `rows` rows for which it is false, and the error that says so. `column` gives their values.
    fn violation(
        &self,
        rows: usize,
        column: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<Option<(usize, Error)>> {
        let inputs = self.formula.columns().map(column).collect::<Result<Vec<_>>>()?;
        let verdicts = self.formula.evaluate(inputs.clone(), rows)?;
        Ok(verdicts.as_boolean().iter().position(|verdict| verdict == Some(false)).map(|row| {
            let shown = |(column, values): (usize, &ArrayRef)| {
                let value =
                    values.is_valid(row).then(|| array_value_to_string(values, row).unwrap_or_default());
                format!("{} = {:.80}", self.table.column_name(column), value.as_deref().unwrap_or("NULL"))
            };
            let values: Vec<String> = self.formula.columns().zip(&inputs).map(shown).collect();
            let (values, table, Check { name, sql, .. }) = (values.join(", "), &self.table.name, self.check);
            let message = format!(
                "the row ({values}) violates the check constraint \"{name}\" of table \"{table}\": {sql}"
            );
            (row, Error::coded(sqlstate::CHECK_VIOLATION, message))
        }))
    }

    /// Fails unless these rows of `table` meet it.
    pub fn verify(&self, table: &Table, mut rows: impl Iterator<Item = u64>) -> Result<()> {
        loop {
            let some: Vec<u64> = rows.by_ref().take(basalt_column::SEGMENT_ROWS).collect();
            if some.is_empty() {
                return Ok(());
            }
            if let Some((_, error)) = self.violation(some.len(), |column| Ok(table.take(column, &some)?))? {
                return Err(error);
            }
        }
    }
}

/// What new rows of one table need.
pub(super) struct Rules<'a> {
    schema: &'a SchemaRef,
    /// For the columns that the rows leave out.
    defaults: Vec<Option<Formula>>,
    /// Whether a column that is left out and has no default is NULL, rather than a mistake.
    fills_with_nulls: bool,
    conditions: Vec<Condition<'a>>,
}

impl<'a> Rules<'a> {
    /// For rows that have the columns `given`.
    pub fn new(session: &Session, table: &'a Table, given: &Schema) -> Result<Self> {
        let (definition, schema) = (table.definition(), table.schema());
        let given: Vec<usize> =
            given.fields().iter().filter_map(|field| definition.column(field.name()).ok()).collect();
        let default = |column| match given.contains(&column) {
            true => Ok(None),
            false => {
                session.database.sequences().raise(table, column)?;
                Formula::default_of(session, definition, column)
            }
        };
        let conditions = definition.checks.iter().map(|check| Condition::new(session, definition, check));
        Ok(Self {
            schema,
            defaults: (0..schema.fields().len()).map(default).collect::<Result<_>>()?,
            fills_with_nulls: true,
            conditions: conditions.collect::<Result<_>>()?,
        })
    }
}

impl basalt_store::Rules for Rules<'_> {
    fn may_omit(&self, column: usize) -> bool {
        self.fills_with_nulls || self.defaults[column].is_some()
    }

    fn defaults(&self, column: usize, rows: usize) -> Result<ArrayRef, SourceError> {
        match &self.defaults[column] {
            Some(formula) => Ok(formula.evaluate(Vec::new(), rows)?),
            None => Ok(new_null_array(self.schema.field(column).data_type(), rows)),
        }
    }

    fn check(&self, batch: &RecordBatch) -> Result<(), (Option<usize>, SourceError)> {
        self.conditions.iter().try_for_each(|condition| {
            match condition.violation(batch.num_rows(), |column| Ok(batch.column(column).clone())) {
                Ok(violation) => violation.map_or(Ok(()), |(row, error)| Err((Some(row), error.into()))),
                Err(error) => Err((None, error.into())),
            }
        })
    }
}

impl Writer<'_> {
    /// Adds rows to a table, matching columns by name, and returns their number. The columns that they lack get
    /// their defaults, and every constraint is enforced.
    pub(crate) fn append(&mut self, table: &Table, source: &dyn Source) -> Result<u64> {
        let rules = Rules::new(self.session, table, &source.schema())?;
        Ok(self.write.append(table.name(), source, Some(&rules), &|_| {})?)
    }

    /// As [`Self::append`], on as many threads as suit the files.
    pub(crate) fn append_files(&mut self, table: &Table, rows: &crate::files::Loading) -> Result<u64> {
        let (rules, write) = (Rules::new(self.session, table, &rows.schema())?, &mut *self.write);
        rows.appended(|| {
            write.append(table.name(), &Parsed::new(rows, table.schema()), Some(&rules), &|_| {})
        })
    }
}

/// As [`Write::load`], with the defaults and checks of a table that is appended to. For Basalt's own command
/// line; no part of the stable interface.
#[doc(hidden)]
pub fn load(
    write: &mut Write,
    name: &str,
    source: &dyn Source,
    mode: Mode,
    progress: &(dyn Fn(Progress) + Sync),
) -> basalt_store::Result<u64> {
    if mode != Mode::Append || !write.has_table(name) {
        return write.load(name, source, mode, progress);
    }
    stacker::grow(STACK_BYTES, || {
        let (table, ours) = (write.table(name)?, |error: Error| basalt_store::Error::Source(error.into()));
        let session = Database::in_memory(Options::default()).map_err(ours)?.session();
        let rules = Rules::new(&session, &table, &source.schema()).map_err(ours)?;
        let rules = Rules { fills_with_nulls: false, ..rules };
        write.append(name, &Parsed::new(source, table.schema()), Some(&rules), progress)
    })
}
