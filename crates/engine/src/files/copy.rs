//! COPY: a query's rows to a file, and a file's rows into a table.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use basalt_column::{is_json, with_json};
use basalt_import::{Dataset, Export, ExportOptions, Location};
use datafusion::sql::sqlparser::ast::{
    self, CopySource, CopyTarget, Expr, Ident, ObjectName, SelectItem, SetExpr, TableFactor,
};

use super::{Loading, Request, of_source};
use crate::{Error, Outcome, Result, Session, bind, plan::Query, temporal_text, write::named_columns};

/// The most that rows on their way to a file take, if there is no tighter limit.
const EXPORT_BYTES: usize = 2 << 30;

impl Session {
    /// `values` are the names and values of the options, in turn.
    pub(crate) fn copy(
        &mut self,
        source: CopySource,
        to: bool,
        target: CopyTarget,
        values: Vec<Option<String>>,
    ) -> Result<Outcome> {
        let CopyTarget::File { filename } = target else {
            return Err(Error::unsupported(format!("COPY with {target}")));
        };
        let mut values = values.into_iter().flatten();
        let options = std::iter::from_fn(|| values.next().zip(values.next())).collect();
        let request = Request { locations: vec![Location::parse(filename)?], options };
        match source {
            CopySource::Query(query) => self.copy_to(*query, request),
            CopySource::Table { table_name, columns } if to => {
                self.copy_to(columns_of(&table_name, columns)?, request)
            }
            CopySource::Table { table_name, columns } => self.copy_from(&table_name, &columns, &request),
        }
    }

    fn copy_to(&self, mut query: ast::Query, mut request: Request) -> Result<Outcome> {
        self.file_access().check_output(&request.locations[0])?;
        let mut options = ExportOptions::default();
        request.options.iter().try_for_each(|(name, value)| options.set(name, value))?;
        if !options.partition_by().is_empty() {
            query = sorted(query, options.partition_by())?;
        }
        let memory = self.database.files().budget().min(EXPORT_BYTES);
        let export =
            Export::new(request.locations.remove(0), options, |array| Ok(temporal_text(array)?), memory)?;
        let query = self.binder()?.query(query, &[])?;
        let mut outcome = self.query_stream(&query)?;
        let rows = outcome.rows.take().ok_or_else(|| Error::internal("a query gave no rows"))?;
        let schema = with_json_marks(rows.schema(), &query);
        let batches = rows.map(|batch| Ok(self.canceller.check().and(batch)?));
        let changed = Some(export.write(&schema, Box::new(batches)).map_err(of_source)?);
        Ok(Outcome { changed, ..outcome.map_rows(|_| Err(Error::internal("the rows were taken")))? })
    }

    fn copy_from(&mut self, name: &ObjectName, listed: &[Ident], request: &Request) -> Result<Outcome> {
        let (canceller, access) = (self.canceller.clone(), self.file_access());
        self.writing(|writer| {
            let table = writer.table(name)?;
            let target =
                Arc::new(table.schema().project(&named_columns(table.name(), table.schema(), listed)?)?);
            let options = request.options()?.with_target(target.clone());
            let dataset = Dataset::open(&access.list(request)?, &options)?;
            let rows = Loading::whole(Arc::new(dataset), canceller).matched(&target);
            let rows = rows.map_err(|problem| Error::new(format!("{}: {problem}", request.locations[0])))?;
            let changed = Some(writer.append_files(&table, &rows)?);
            Ok(Outcome { changed, notices: rows.notes(), ..Outcome::default() })
        })
    }
}

/// `SELECT columns FROM table`, or `*` if there are none.
fn columns_of(table: &ObjectName, columns: Vec<Ident>) -> Result<ast::Query> {
    let mut query = bind::build::all_of(table)?;
    if let (SetExpr::Select(select), false) = (&mut *query.body, columns.is_empty()) {
        select.projection =
            columns.into_iter().map(|name| SelectItem::UnnamedExpr(Expr::Identifier(name))).collect();
    }
    Ok(query)
}

fn sorted(inner: ast::Query, keys: &[String]) -> Result<ast::Query> {
    let keys: Vec<_> = keys.iter().map(|key| Ident::with_quote('"', key).to_string()).collect();
    let mut query =
        bind::parse_query(&format!("SELECT * FROM (SELECT 1) AS copied ORDER BY {}", keys.join(", ")))?;
    if let SetExpr::Select(select) = &mut *query.body
        && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
    {
        **subquery = inner;
    }
    Ok(query)
}

/// A result's text is JSON where it is a column of JSON as it stands.
fn with_json_marks(schema: &Schema, query: &Query) -> SchemaRef {
    let field = |(field, (_, id)): (&Arc<Field>, &(String, _))| {
        let origin = query.columns[*id].origin.as_ref();
        with_json(
            field.as_ref().clone(),
            origin.is_some_and(|(table, index)| is_json(table.schema().field(*index))),
        )
    };
    Arc::new(Schema::new(schema.fields().iter().zip(&query.result).map(field).collect::<Vec<_>>()))
}
