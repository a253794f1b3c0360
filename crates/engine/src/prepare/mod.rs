//! Prepared statements: their types are worked out once, and their parameters are given for each run.
//!
//! A run puts each value into the syntax tree as a literal, so parameters work in every kind of statement, and
//! the plan is as good as if the values had been written out. Only a list, which may be long, goes
//! straight to the plan.

mod infer;
mod places;
mod value;

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, FieldRef, SchemaRef},
};
use datafusion::sql::sqlparser::ast::Statement;

pub use self::value::Value;
use self::{places::Places, value::typed};
use crate::{
    Error, Outcome, Result, RowStream, Session, bind, cpu,
    plan::{is_exact, scale},
    sql_type_name,
    temporal::is_interval,
    write::is_write,
};

/// A statement whose types are known. Any session of its database may run it, any number of times.
#[derive(Clone, Debug)]
pub struct Prepared {
    /// Parsed again for each run: a deep tree can only be copied or dropped on a statement's own stack.
    sql: Arc<str>,
    parameters: Vec<DataType>,
    schema: Option<SchemaRef>,
}

impl Prepared {
    /// The types of `$1`, `$2` and so on.
    pub fn parameters(&self) -> &[DataType] {
        &self.parameters
    }

    /// The columns of every run's result. `None` for a statement that gives no rows.
    pub fn schema(&self) -> Option<&SchemaRef> {
        self.schema.as_ref()
    }
}

impl Session {
    /// With the names of its tables as the search path has them.
    fn parse(&self, sql: &str) -> Result<Statement> {
        let mut statement = bind::parse(sql)?;
        if self.has_search_path() {
            bind::qualify(&mut statement, self.readings().search_path(), &*self.latest_snapshot()?)?;
        }
        Ok(statement)
    }

    /// A statement that is to run without values.
    pub(crate) fn parse_plain(&self, sql: &str) -> Result<Statement> {
        let mut statement = self.parse(sql)?;
        if sql.contains('$') {
            places::refuse_any(&mut statement)?;
        }
        Ok(statement)
    }

    /// Checks a statement and works out its types, without running it. A parameter takes the type that its place
    /// calls for, or else is text.
    pub fn prepare(&mut self, sql: &str) -> Result<Prepared> {
        self.prepare_typed(sql, &[])
    }

    /// As [`Self::prepare`], with the types of the first parameters given, except where they are `None`.
    pub fn prepare_typed(&mut self, sql: &str, types: &[Option<DataType>]) -> Result<Prepared> {
        let prepare = |session: &mut Self| {
            let (parameters, schema) = session.infer(session.parse(sql)?, types)?;
            Ok(Prepared { sql: sql.into(), parameters, schema })
        };
        Ok(self.guarded(sql, prepare)?.0)
    }

    /// Runs a prepared statement as [`Self::stream`] does, on the tables as they are now.
    pub fn run(&mut self, prepared: &Prepared, values: &[Value]) -> Result<Outcome<RowStream>> {
        self.start_stream(&prepared.sql, |session| {
            let Prepared { sql, parameters, schema } = prepared;
            if values.len() != parameters.len() {
                let (wanted, given) = (parameters.len(), values.len());
                let noun = if wanted == 1 { "value" } else { "values" };
                return Err(Error::new(format!(
                    "the statement takes {wanted} {noun}, but was given {given}"
                )));
            }
            let mut statement = session.parse(sql)?;
            if let Some(schema) =
                schema.as_ref().filter(|_| !matches!(statement, Statement::Query(_)) || is_write(&statement))
            {
                // After a write it would be too late to refuse.
                let types: Vec<_> = parameters.iter().cloned().map(Some).collect();
                session
                    .infer(statement.clone(), &types)?
                    .1
                    .iter()
                    .try_for_each(|now| check_result(now, schema))?;
            }
            session.lists = values.iter().zip(parameters).map(|(value, ty)| value.whole_list(ty)).collect();
            Places::find(&mut statement, session.is_remote())?.replace(&mut statement, |place| {
                let ty = &parameters[place.index];
                let literal = match session.lists[place.index] {
                    Some(_) => typed(place.parameter(), ty),
                    None => values[place.index].literal(ty, place.sample.is_some()),
                };
                literal.map_err(|error| error.about(format!("parameter ${}", place.index + 1)))
            })?;
            session.streamed(statement)?.map_rows(|rows| match schema {
                Some(schema) if rows.schema() != schema => conformed(rows, schema.clone()),
                _ => Ok(rows),
            })
        })
    }
}

/// A literal can give a result a narrower type than the one promised for any value.
fn conformed(rows: RowStream, schema: SchemaRef) -> Result<RowStream> {
    check_result(rows.schema(), &schema)?;
    rows.mapped(schema.clone(), move |batch| {
        let columns = batch.columns().iter().zip(schema.fields());
        let columns = columns.map(|(column, field)| cpu::cast(column, field.data_type(), false));
        Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
    })
}

fn check_result(actual: &SchemaRef, promised: &SchemaRef) -> Result<()> {
    let names = |schema: &SchemaRef| Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
    if names(actual) != names(promised) {
        return Err(Error::stale("the result's columns have changed since the statement was prepared"));
    }
    let keeps_values = |(from, to): &(&FieldRef, &FieldRef)| {
        let (from, to) = (from.data_type(), to.data_type());
        from == to
            || from.is_null()
            || is_exact(from) && is_exact(to) && scale(from) <= scale(to)
            || from.is_numeric() && *to == DataType::Float64
            || is_interval(from) && is_interval(to)
    };
    match actual.fields().iter().zip(promised.fields()).find(|pair| !keeps_values(pair)) {
        Some((from, to)) => Err(Error::stale(format!(
            "column {} was prepared as {}, but would now be {}; prepare it again, with a cast if a value is the cause",
            to.name(),
            sql_type_name(to.data_type()),
            sql_type_name(from.data_type())
        ))),
        None => Ok(()),
    }
}
