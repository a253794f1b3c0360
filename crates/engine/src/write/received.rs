//! `COPY ... FROM STDIN` for Basalt's own server, which cuts the client's data into fields. No part of the stable
//! interface.

use std::sync::Arc;

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use basalt_column::{Batches, MemorySource, Source, SourceError, part_rows};
use basalt_store::Table;
use datafusion::sql::sqlparser::ast::{CopySource, Statement};

use super::{Writer, named_columns};
use crate::{Canceller, Error, Result, Session, cpu};

/// Fields that are cast to a table's types as they are read, on all cores.
struct Received<'a> {
    fields: MemorySource,
    table: &'a str,
    columns: SchemaRef,
    first_line: u64,
    canceller: &'a Canceller,
}

impl Received<'_> {
    /// `batch` starts at `row` of `part`.
    fn typed(&self, batch: &RecordBatch, part: usize, row: u64) -> Result<RecordBatch> {
        self.canceller.check()?;
        let columns = batch.columns().iter().zip(self.columns.fields()).map(|(values, field)| {
            let cast = |values| cpu::cast(values, field.data_type(), false);
            cast(values).map_err(|error| {
                let fails = |&at: &usize| cpu::cast(&values.slice(at, 1), field.data_type(), false).is_err();
                let place = self.place(part, row + (0..values.len()).find(fails).unwrap_or(0) as u64);
                error.about(format!("{}, column {}", place.unwrap_or_default(), field.name()))
            })
        });
        Ok(RecordBatch::try_new(self.columns.clone(), columns.collect::<Result<_>>()?)?)
    }
}

impl Source for Received<'_> {
    fn schema(&self) -> SchemaRef {
        self.columns.clone()
    }

    fn parts(&self) -> usize {
        self.fields.parts()
    }

    fn expected_rows(&self) -> u64 {
        self.fields.expected_rows()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>, SourceError> {
        let mut next = 0;
        Ok(Box::new(self.fields.read(part)?.map(move |batch| {
            let (batch, row) = (batch?, next);
            next += batch.num_rows() as u64;
            Ok(self.typed(&batch, part, row)?)
        })))
    }

    fn place(&self, part: usize, row: u64) -> Option<String> {
        let line = self.first_line + part as u64 * part_rows(self.expected_rows()) + row;
        Some(format!("COPY {}, line {line}", self.table))
    }
}

impl Session {
    /// The columns that `sql`, a `COPY ... FROM STDIN` without options, fills. Fails if the session may not write.
    #[doc(hidden)]
    pub fn columns_to_copy(&mut self, sql: &str) -> Result<SchemaRef> {
        self.copying(sql, |_, _, columns| Ok(columns))
    }

    /// Adds rows that have a field for each of [those columns](Self::columns_to_copy), as text or in a type that
    /// casts to the column's.
    #[doc(hidden)]
    pub fn copy_rows(&mut self, sql: &str, batches: Vec<RecordBatch>, first_line: u64) -> Result<u64> {
        self.copying(sql, |writer, table, columns| {
            let (fields, session) = (MemorySource::new(columns.clone(), batches), writer.session);
            let rows =
                Received { fields, table: table.name(), columns, first_line, canceller: &session.canceller };
            writer.append(table, &rows)
        })
    }

    fn copying<T>(
        &mut self,
        sql: &str,
        work: impl FnOnce(&mut Writer, &Table, SchemaRef) -> Result<T>,
    ) -> Result<T> {
        let copy = |session: &mut Self| {
            let Statement::Copy { source: CopySource::Table { table_name, columns }, .. } =
                session.parse_plain(sql)?
            else {
                return Err(Error::internal("rows were received for a statement that is no COPY"));
            };
            session.writing(|writer| {
                let table = writer.table(&table_name)?;
                let field = |column| table.schema().field(column).clone().with_nullable(true);
                let fields = named_columns(table.name(), table.schema(), &columns)?.into_iter().map(field);
                work(writer, &table, Arc::new(arrow::datatypes::Schema::new(Vec::from_iter(fields))))
            })
        };
        Ok(self.guarded(sql, copy)?.0)
    }
}
