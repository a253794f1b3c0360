//! The queries that a write is made of, and the tables that only they can see.

use std::sync::{Arc, OnceLock};

use arrow::{
    array::{ArrayRef, AsArray, RecordBatch, UInt32Array},
    compute::{concat_batches, take},
    datatypes::{DataType, Field, Int64Type, Schema, SchemaRef},
};
use basalt_column::{Column, SEGMENT_ROWS};
use basalt_store::Table;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Query, SelectItem, TableWithJoins};
use rayon::slice::ParallelSliceMut;

use super::Writer;
use crate::{
    Error, Outcome, Placement, Result, Rows,
    bind::{build, check_of_one_row},
};

/// The column that says which row of the table a row is, or is about.
pub(super) const ROW_NUMBER: &str = "(row number)";

/// A table under the name by which a statement's expressions know it.
#[derive(Clone)]
pub(super) struct Target {
    pub table: Arc<Table>,
    pub alias: Ident,
}

/// Rows of a table, each once and in order, with values that were computed for them.
pub(super) struct Chosen {
    pub rows: Vec<u64>,
    pub values: Vec<ArrayRef>,
    pub placement: Placement,
}

impl Target {
    /// The table with its [`ROW_NUMBER`].
    pub fn numbered(&self) -> Self {
        let (table, width) = (self.table.clone(), self.table.schema().fields().len());
        let schema = extended(table.schema(), [Field::new(ROW_NUMBER, DataType::Int64, false)]);
        let column = move |index| if index < width { table.column(index) } else { table.row_numbers() };
        self.stand_in(schema, self.table.segment_rows().to_vec(), column)
    }

    /// A table of `rows` rows in its place. `values` is asked only for the columns that are read.
    pub fn computed(
        &self,
        schema: SchemaRef,
        rows: usize,
        values: impl Fn(usize) -> basalt_store::Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let segment_rows =
            (0..rows).step_by(SEGMENT_ROWS).map(|first| SEGMENT_ROWS.min(rows - first)).collect();
        let kept = vec![OnceLock::<Arc<Column>>::new(); schema.fields().len()];
        self.stand_in(schema, segment_rows, move |index| {
            if let Some(column) = kept[index].get() {
                return Ok(column.clone());
            }
            let values = values(index)?;
            let column = Column::from_arrays(values.data_type(), std::slice::from_ref(&values));
            Ok(kept[index].get_or_init(|| Arc::new(column)).clone())
        })
    }

    fn stand_in(
        &self,
        schema: SchemaRef,
        segment_rows: Vec<usize>,
        column: impl Fn(usize) -> basalt_store::Result<Arc<Column>> + Send + Sync + 'static,
    ) -> Self {
        let name = format!("{} (being written)", self.table.name());
        Self {
            table: Arc::new(Table::supplied(&name, schema, segment_rows, column)),
            alias: self.alias.clone(),
        }
    }

    fn relation(&self) -> TableWithJoins {
        build::table(self.table.name(), Some(self.alias.clone()))
    }
}

pub(super) fn extended(schema: &Schema, more: impl IntoIterator<Item = Field>) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(
        schema.fields().iter().cloned().chain(more.into_iter().map(Arc::new)),
    )))
}

pub(super) fn select(
    values: impl IntoIterator<Item = Expr>,
    from: Vec<TableWithJoins>,
    filter: Option<Expr>,
) -> Result<Query> {
    let item = |(expr, number)| SelectItem::ExprWithAlias {
        expr,
        alias: build::quoted(&format!("(value {number})")),
    };
    build::select(values.into_iter().zip(1..).map(item).collect(), from, filter)
}

impl Writer<'_> {
    /// Runs a query that may read `extra`, and the statement's WITH. Its columns are cast to any `types`.
    pub(super) fn query(
        &self,
        query: Query,
        extra: Option<&Target>,
        types: &[DataType],
    ) -> Result<(Rows, Placement)> {
        let with_extra =
            |extra: &Target| self.session.binder_of(Arc::new(self.snapshot.with_table(extra.table.clone())));
        let binder = extra.map_or_else(|| self.binder(), with_extra);
        let outcome = self.session.query(&binder.query(build::under(query, &self.with)?, types)?)?;
        Ok((outcome.rows.ok_or_else(|| Error::internal("a query gave no rows"))?, outcome.placement))
    }

    /// The rows that pass `filter`, of a `numbered` table joined to `others`. Of several matches, one counts.
    pub(super) fn choose(
        &self,
        numbered: &Target,
        others: Vec<TableWithJoins>,
        filter: Option<Expr>,
        values: Vec<(Expr, DataType)>,
    ) -> Result<Chosen> {
        let number = Expr::CompoundIdentifier(vec![numbered.alias.clone(), build::quoted(ROW_NUMBER)]);
        let (mut values, types): (Vec<_>, Vec<_>) =
            [(number, DataType::Int64)].into_iter().chain(values).unzip();
        check_of_one_row(&mut values, "a column's new value")?;
        let query = select(values, [vec![numbered.relation()], others].concat(), filter)?;
        let (rows, placement) = self.query(query, Some(numbered), &types)?;
        let found = concat_batches(&rows.schema, &rows.batches)?;
        drop(rows);
        let (rows, values) = in_row_order(&found)?;
        Ok(Chosen { rows, values, placement })
    }

    /// The outcome of a statement that has changed `rows`, which `target` has in the form to return.
    pub(super) fn changed(
        &self,
        target: &Target,
        rows: Vec<u64>,
        returning: Option<Vec<SelectItem>>,
        placement: Placement,
    ) -> Result<Outcome> {
        let outcome = Outcome { changed: Some(rows.len() as u64), placement, ..Outcome::default() };
        let Some(mut items) = returning else { return Ok(outcome) };
        check_of_one_row(&mut items, "RETURNING")?;
        let table = target.table.clone();
        let returned =
            target.computed(table.schema().clone(), rows.len(), move |column| table.take(column, &rows));
        let query = build::select(items, vec![returned.relation()], None)?;
        Ok(Outcome { rows: Some(self.query(query, Some(&returned), &[])?.0), ..outcome })
    }
}

/// The distinct row numbers in the first column, sorted, and the other columns' values for each.
fn in_row_order(found: &RecordBatch) -> Result<(Vec<u64>, Vec<ArrayRef>)> {
    let (numbers, values) = (found.column(0).as_primitive::<Int64Type>().values(), &found.columns()[1..]);
    if numbers.is_sorted_by(|a, b| a < b) {
        return Ok((numbers.iter().map(|&number| number as u64).collect(), values.to_vec()));
    }
    let count = u32::try_from(numbers.len())
        .map_err(|_| Error::unsupported("a change of 2^32 rows or more at once"))?;
    let mut order: Vec<(u64, u32)> = numbers.iter().map(|&number| number as u64).zip(0..count).collect();
    order.par_sort_unstable();
    order.dedup_by_key(|pair| pair.0);
    let positions = UInt32Array::from_iter_values(order.iter().map(|pair| pair.1));
    let values = values.iter().map(|values| take(values, &positions, None)).collect::<Result<_, _>>()?;
    Ok((order.into_iter().map(|pair| pair.0).collect(), values))
}
