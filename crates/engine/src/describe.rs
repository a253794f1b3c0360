//! The statements that list tables, columns and plans.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BooleanArray, RecordBatch, StringViewArray},
    datatypes::{Schema, SchemaRef},
};
use datafusion::sql::sqlparser::ast::{DescribeAlias, ObjectName, Query, Statement};

use crate::{Outcome, Result, Rows, Session, bind, column_type_name, session::result_schema, summarize};

/// What a statement says about the columns of a query.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Listing {
    Describe,
    Summarize,
}

impl Listing {
    pub fn of_query(statement: &Statement) -> Option<(Self, &Query)> {
        let Statement::Explain { describe_alias, statement, options, analyze: false, .. } = statement else {
            return None;
        };
        let Statement::Query(query) = &**statement else { return None };
        match options.as_deref() {
            Some([only]) if only.name.value == summarize::OPTION => Some((Self::Summarize, query)),
            _ => (*describe_alias != DescribeAlias::Explain).then_some((Self::Describe, query)),
        }
    }
}

pub(crate) fn texts(texts: impl Iterator<Item = String>) -> ArrayRef {
    Arc::new(StringViewArray::from_iter_values(texts))
}

pub(crate) fn listing<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<Outcome> {
    let columns = columns.into_iter().map(|(name, array)| (name, array, true));
    let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
    Ok(Outcome { rows: Some(Rows::new(batch.schema(), vec![batch])), ..Outcome::default() })
}

pub(crate) fn plan(lines: Vec<String>) -> Result<Outcome> {
    listing([("plan", texts(lines.into_iter()))])
}

fn columns(schema: &Schema) -> Result<Outcome> {
    let fields = || schema.fields().iter();
    listing([
        ("name", texts(fields().map(|field| field.name().clone()))),
        ("type", texts(fields().map(|field| column_type_name(field)))),
        ("nullable", Arc::new(fields().map(|field| Some(field.is_nullable())).collect::<BooleanArray>())),
    ])
}

impl Session {
    pub(crate) fn show_tables(&self) -> Result<Outcome> {
        listing([("name", texts(self.tables()?.into_iter().map(|table| table.0)))])
    }

    pub(crate) fn describe(&self, name: &ObjectName) -> Result<Outcome> {
        match self.binder()?.table(name) {
            Ok(table) => columns(table.schema()),
            // Anything else that can follow FROM.
            Err(_) => self.list_columns(Listing::Describe, &bind::build::all_of(name)?),
        }
    }

    pub(crate) fn list_columns(&self, kind: Listing, query: &Query) -> Result<Outcome> {
        let binder = self.binder()?;
        let schema = result_schema(&binder.lowered(query.clone(), &[])?);
        match kind {
            Listing::Describe => columns(&schema),
            Listing::Summarize => self.summarize(&binder, query, &schema),
        }
    }

    /// The columns that a statement gives, if it is one of these.
    pub(crate) fn listing_schema(&self, statement: &Statement) -> Result<Option<SchemaRef>> {
        let outcome = match (statement, Listing::of_query(statement)) {
            (_, Some((Listing::Summarize, _))) => summarize::table(&Schema::empty(), &[])?,
            (_, Some((Listing::Describe, _))) => columns(&Schema::empty())?,
            (Statement::ExplainTable { table_name, .. }, _) => self.describe(table_name)?,
            (Statement::Explain { .. }, _) => plan(Vec::new())?,
            (Statement::ShowTables { .. }, _) => self.show_tables()?,
            (Statement::ShowVariable { variable }, _) => self.show(variable)?,
            _ => return Ok(None),
        };
        Ok(outcome.rows.map(|rows| rows.schema))
    }
}
