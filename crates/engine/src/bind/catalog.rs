//! What DataFusion's binder is told about tables, functions and types.

use std::{
    cell::RefCell,
    rc::Rc,
    sync::{Arc, LazyLock},
};

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use basalt_store::{Snapshot, Table, View};
use datafusion::{
    catalog::TableFunctionArgs,
    common::{Column, Result, ScalarValue, TableReference, plan_datafusion_err},
    config::ConfigOptions,
    datasource::provider_as_source,
    logical_expr::{
        AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
        planner::{ContextProvider, ExprPlanner, PlannerResult, RelationPlanner, TypePlanner},
    },
    sql::sqlparser::ast::Query,
};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::{
    functions, matches,
    named_columns::NamedColumns,
    schemas,
    syntax::Names,
    types::Types,
    views::{self, Scope, ViewPlan},
};
use crate::{
    Boundary, Database, Error,
    cpu::{STATE, evaluate_constant},
    files::Files,
    lower::Lowering,
    postgres::{self, Call, Facts, function_named},
    text::Matches,
};

pub(crate) const SCHEMA: &str = "public";

pub(crate) struct StoredTable {
    pub table: Arc<Table>,
    /// If there is one, the table only names its columns.
    pub view: Option<ViewPlan>,
    /// The positions of the columns that the binder sees.
    pub columns: Vec<usize>,
    schema: SchemaRef,
}

impl TableSource for StoredTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// A recursive query's reference to itself.
pub(crate) struct WorkTable {
    pub name: String,
    pub schema: SchemaRef,
}

impl TableSource for WorkTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// The columns that the binder sees in lower case, as it does unquoted names: all with a capital, unless
/// another column differs only in case.
pub(super) fn folded_columns(schema: &Schema) -> impl Iterator<Item = &String> {
    let names = || schema.fields().iter().map(|field| field.name());
    names().filter(move |name| {
        name.bytes().any(|byte| byte.is_ascii_uppercase())
            && names().filter(|other| other.eq_ignore_ascii_case(name)).count() == 1
    })
}

pub(super) struct Catalog {
    pub snapshot: Arc<Snapshot>,
    boundary: Boundary,
    pub(super) database: Database,
    pub now: i64,
    pub facts: Arc<Facts>,
    pub files: Rc<Files>,
    pub scope: Option<Scope>,
    pub view_plans: Arc<Mutex<HashMap<String, Arc<LogicalPlan>>>>,
    /// Of the query that was last prepared.
    named: RefCell<Option<NamedColumns>>,
}

impl Catalog {
    pub fn new(snapshot: Arc<Snapshot>, boundary: Boundary, facts: Arc<Facts>, now: i64) -> Self {
        let database = facts.settings.database.clone();
        let files = Rc::new(Files::new(database.clone()));
        let (view_plans, named) = Default::default();
        Self { snapshot, boundary, database, now, facts, files, scope: None, view_plans, named }
    }

    /// The catalog for a view's query.
    pub fn within(&self, scope: Scope) -> Self {
        let own = Self::new(self.snapshot.clone(), self.boundary, self.facts.clone(), self.now);
        Self { scope: Some(scope), view_plans: self.view_plans.clone(), files: self.files.clone(), ..own }
    }

    /// Makes the changes that a query needs before it is bound.
    pub fn prepare(&self, query: &mut Query) -> crate::Result<Names> {
        self.named.take();
        super::files::open_files(query, self)?;
        let mut names = Names::of_tables(query, self);
        if self.snapshot.schemas().next().is_some() || self.facts.needs_cpu() {
            schemas::alias_tables(query);
        }
        names.prepare(query, self)?;
        matches::name_text_columns(query, self)?;
        self.named.replace(NamedColumns::of(query, &names.tables));
        Ok(names)
    }

    pub fn view(&self, name: &str) -> Option<&Arc<View>> {
        // The binder asks for the names of CTEs too, and one of those may be that of the view it is in.
        self.snapshot.view(name).filter(|_| self.scope.as_ref().is_none_or(|scope| scope.reads(name)))
    }

    /// As [`Self::table`], or else a view, a registered or a system table.
    pub fn readable_table(&self, name: &str) -> crate::Result<Arc<Table>> {
        self.table(name)
            .or_else(|error| self.view(name).map(|view| views::outline(view)).ok_or(error))
            .and_then(|table| self.scope.iter().try_fold(table, |table, scope| scope.narrowed(table)))
            .or_else(|error| self.files.table(name).ok_or(error))
            .or_else(|error| self.database.registered().get(name).ok_or(error))
            .or_else(|error| {
                crate::system::table(&self.database, self.facts.settings.user(), name)?.ok_or(error)
            })
            .or_else(|error| self.facts.table(name)?.ok_or(error))
    }

    pub fn table(&self, name: &str) -> crate::Result<Arc<Table>> {
        self.snapshot.table(name).cloned().ok_or_else(|| match self.database.registered().get(name) {
            Some(_) => Error::new(format!("table \"{name}\" is registered, so it can only be read")),
            None if self.snapshot.view(name).is_some() => basalt_store::Error::NotATable(name.into()).into(),
            None if postgres::has_table(name) || crate::system::NAMES.contains(&name) => Error::coded(
                crate::sqlstate::INSUFFICIENT_PRIVILEGE,
                format!("table \"{name}\" is a system table, so it can only be read"),
            ),
            None => basalt_store::Error::NoSuchTable(name.into()).into(),
        })
    }
}

/// An argument of a table function, as a literal of a type that DataFusion takes there.
fn series_argument(arg: &Expr, now: i64) -> crate::Result<Expr> {
    let arg = Lowering::new(now).constant_expr(arg)?;
    let ty = match &arg.ty {
        DataType::Timestamp(_, zone) => {
            DataType::Timestamp(arrow::datatypes::TimeUnit::Nanosecond, zone.clone())
        }
        DataType::Utf8View | DataType::Duration(_) => crate::temporal::INTERVAL,
        ty if ty.is_integer() => DataType::Int64,
        ty => ty.clone(),
    };
    let arg = arg.cast(&ty);
    let value: ScalarValue = match arg.as_literal() {
        Some(value) => value.clone(),
        // A constant that was not folded has an error to report.
        None if !arg.args.is_empty() && arg.args.iter().all(|arg| arg.as_literal().is_some()) => {
            evaluate_constant(&arg)?
        }
        None => return Err(Error::unsupported("an argument of a table function that is not constant")),
    };
    Ok(Expr::Literal(value, None))
}

impl ContextProvider for Catalog {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let full = match (name.catalog(), name.schema()) {
            (None | Some(postgres::NAME), None | Some(SCHEMA)) => name.table().into(),
            (Some(postgres::NAME), Some(schema)) => format!("{schema}.{}", name.table()),
            _ => name.to_string(),
        };
        let (table, view) = (self.readable_table(&full)?, self.view_plan(&full)?);
        let named = self.named.borrow().as_ref().and_then(|named| named.of_table(name.table(), &table));
        let (columns, mut schema) = match named.filter(|_| view.is_none()) {
            Some(columns) => (columns.clone(), Arc::new(table.schema().project(&columns)?)),
            None => ((0..table.schema().fields().len()).collect(), table.schema().clone()),
        };
        let folded = folded_columns(table.schema()).collect::<Vec<_>>();
        // The binder cannot match a view of bytes with a literal. It is not its types that count in the end.
        let is_binary = |field: &FieldRef| *field.data_type() == DataType::BinaryView;
        if !folded.is_empty()
            || schema.fields().iter().any(|field| is_binary(field) || !field.metadata().is_empty())
        {
            let seen = |field: &FieldRef| {
                let name = if folded.contains(&field.name()) {
                    field.name().to_ascii_lowercase()
                } else {
                    field.name().clone()
                };
                Field::new(
                    name,
                    if is_binary(field) { DataType::Binary } else { field.data_type().clone() },
                    true,
                )
            };
            schema = Arc::new(Schema::new(schema.fields().iter().map(seen).collect::<Vec<_>>()));
        }
        Ok(Arc::new(StoredTable { table, view, columns, schema }))
    }

    fn get_table_function_source(&self, name: &str, args: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        let function = STATE
            .table_functions()
            .get(name)
            .ok_or_else(|| plan_datafusion_err!("there is no table function {name}"))?;
        let args =
            args.iter().map(|arg| series_argument(arg, self.now)).collect::<crate::Result<Vec<_>>>()?;
        Ok(provider_as_source(
            function.create_table_provider_with_args(TableFunctionArgs::new(&args, &*STATE))?,
        ))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(Arc::new(WorkTable { name: name.into(), schema }))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        static PLANNERS: LazyLock<Vec<Arc<dyn ExprPlanner>>> = LazyLock::new(|| {
            [
                &[
                    Arc::new(OuterTables) as _,
                    Arc::new(super::members::Members) as _,
                    Arc::new(functions::Operators) as _,
                ],
                STATE.expr_planners(),
            ]
            .concat()
        });
        &PLANNERS
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        static PLANNERS: LazyLock<[Arc<dyn RelationPlanner>; 1]> =
            LazyLock::new(|| [Arc::new(super::sealed::Sealer)]);
        &*PLANNERS
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(Types))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        if let Some(function) = Matches::named(name, self.boundary) {
            return Some(function);
        }
        function_named(name)
            .map(|function| Call::udf(function, &self.facts))
            .or_else(|| functions::scalar(name))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        functions::aggregate(name)
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        STATE.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        STATE.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        STATE.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        STATE.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        STATE.window_functions().keys().cloned().collect()
    }
}

/// In a subquery with a column `dept`, the binder reads `dept.id` as a field of it. Unless that column
/// has fields, `dept` is a table of an enclosing query.
#[derive(Debug)]
struct OuterTables;

impl ExprPlanner for OuterTables {
    fn plan_compound_identifier(
        &self,
        field: &Field,
        _: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(match names {
            [name] if !field.data_type().is_nested() => {
                let column = Column::new(Some(TableReference::bare(field.name().as_str())), name);
                PlannerResult::Planned(Expr::OuterReferenceColumn(
                    Arc::new(Field::new(name, DataType::Null, true)),
                    column,
                ))
            }
            _ => PlannerResult::Original(Vec::new()),
        })
    }
}
