//! The statements that list tables and columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringViewArray};
use datafusion::sql::sqlparser::ast::ObjectName;

use crate::{Outcome, Result, Rows, Session, column_type_name};

pub(crate) fn texts(texts: impl Iterator<Item = String>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(texts))
}

pub(crate) fn listing<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<Outcome> {
    let batch = RecordBatch::try_from_iter(columns)?;
    Ok(Outcome { rows: Some(Rows::new(batch.schema(), vec![batch])), ..Outcome::default() })
}

impl Session {
    pub(crate) fn show_tables(&self) -> Result<Outcome> {
        listing([("name", texts(self.database.tables()?.into_iter().map(|table| table.0)))])
    }

    pub(crate) fn describe(&self, name: &ObjectName) -> Result<Outcome> {
        let table = self.binder()?.table(name)?;
        let fields = || table.schema().fields().iter();
        listing([
            ("name", texts(fields().map(|field| field.name().clone()))),
            ("type", texts(fields().map(|field| column_type_name(field)))),
            ("nullable", Arc::new(fields().map(|field| Some(field.is_nullable())).collect::<BooleanArray>())),
        ])
    }
}
