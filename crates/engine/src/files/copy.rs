//! COPY: a query's rows to a file, and a file's rows into a table.

use std::sync::Arc;

use arrow::{
    array::RecordBatch,
    datatypes::{Field, Schema, SchemaRef},
};
use basalt_column::{Batches, Source, SourceError, is_json, with_json};
use basalt_import::{Dataset, Export, ExportOptions, Listing, Location};
use datafusion::sql::sqlparser::ast::{
    self, CopySource, CopyTarget, Expr, Ident, ObjectName, SelectItem, SetExpr, TableFactor,
};

use super::{Request, of_source};
use crate::{Canceller, Error, Outcome, Result, Session, bind, plan::Query, temporal_text};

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
        self.database.files().check_allowed()?;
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
            CopySource::Table { table_name, columns } => self.copy_from(&table_name, columns, &request),
        }
    }

    fn copy_to(&self, mut query: ast::Query, mut request: Request) -> Result<Outcome> {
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

    fn copy_from(&mut self, name: &ObjectName, listed: Vec<Ident>, request: &Request) -> Result<Outcome> {
        let table = self.binder()?.table(name)?;
        let listed: Vec<ObjectName> = listed.into_iter().map(ObjectName::from).collect();
        let columns = crate::write::target_columns(table.name(), table.schema(), &listed)?;
        let target = Arc::new(table.schema().project(&columns)?);
        let options = request.options()?.with_target(target.clone());
        let dataset = Dataset::open(&Listing::of(&request.locations)?, &options)?;
        let schema = matched(&dataset.schema(), &target)
            .map_err(|problem| Error::new(format!("{}: {problem}", request.locations[0])))?;
        let source = Matched { dataset, schema, canceller: self.canceller.clone() };
        let appended = source.dataset.on_its_threads(|| self.append(name, &source));
        let changed = Some(appended.map_err(|error| self.canceller.check().err().unwrap_or(error))?);
        Ok(Outcome { changed, notices: source.dataset.notes().to_vec(), ..Outcome::default() })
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

/// The file's columns under the names of the table's: by name if the file has just those names, or else by
/// position, unless a name says otherwise.
fn matched(file: &SchemaRef, target: &Schema) -> Result<SchemaRef, String> {
    let names = |schema: &Schema| {
        Vec::from_iter(schema.fields().iter().map(|field| field.name().as_str())).join(", ")
    };
    let place =
        |field: &Field| target.fields().iter().position(|own| own.name().eq_ignore_ascii_case(field.name()));
    let mismatch = |problem| {
        let advice = "list the table's columns in the file's order, or use INSERT with SELECT";
        format!("{problem}: it has ({:.300}), to go into ({:.300}); {advice}", names(file), names(target))
    };
    if file.fields().len() != target.fields().len() {
        return Err(mismatch("the number of its columns is wrong"));
    }
    if file.fields().iter().all(|field| place(field).is_some()) {
        return Ok(file.clone());
    }
    if file
        .fields()
        .iter()
        .enumerate()
        .any(|(position, field)| place(field).is_some_and(|place| place != position))
    {
        return Err(mismatch("its columns match neither by name nor by position"));
    }
    let renamed = file
        .fields()
        .iter()
        .zip(target.fields())
        .map(|(own, its)| own.as_ref().clone().with_name(its.name()));
    Ok(Arc::new(Schema::new(renamed.collect::<Vec<_>>())))
}

struct Matched {
    dataset: Dataset,
    schema: SchemaRef,
    canceller: Canceller,
}

impl Source for Matched {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn parts(&self) -> usize {
        self.dataset.parts()
    }

    fn expected_rows(&self) -> u64 {
        self.dataset.expected_rows()
    }

    fn read(&self, part: usize) -> Result<Batches<'_>, SourceError> {
        Ok(Box::new(self.dataset.read(part)?.map(|batch| {
            self.canceller.check()?;
            Ok(RecordBatch::try_new(self.schema.clone(), batch?.columns().to_vec())?)
        })))
    }

    fn place(&self, part: usize, row: u64) -> Option<String> {
        self.dataset.place(part, row)
    }
}
