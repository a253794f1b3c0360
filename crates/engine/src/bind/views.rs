//! Views. Each is bound by itself, and sees its tables with the columns that they had when it was made. So
//! neither the query around it nor a column that is added later can change what it means.

use std::{ops::ControlFlow, sync::Arc};

use arrow::datatypes::{Schema, SchemaRef};
use basalt_column::same_name;
use basalt_store::{Snapshot, Table, View};
use datafusion::{
    logical_expr::LogicalPlan,
    sql::{
        planner::SqlToRel,
        sqlparser::ast::{Query, Select, SelectItem, Statement, TableFactor, Visitor},
    },
};
use hashbrown::HashSet;

use super::{catalog::Catalog, normalised, table_name};
use crate::{Error, Result, split::significant_tokens, walk::walk};

/// How deep views may be built on views.
const MAX_DEPTH: usize = 200;

/// For each query around a place in a walk, its CTEs and how many of those are in sight yet.
#[derive(Default)]
pub(super) struct CtesInSight(Vec<(Vec<String>, usize)>);

impl CtesInSight {
    pub fn enter(&mut self, query: &Query) {
        let names =
            query.with.iter().flat_map(|with| &with.cte_tables).map(|cte| normalised(&cte.alias.name));
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.0.push((names.collect(), is_recursive.into()));
    }

    pub fn leave(&mut self) {
        self.0.pop();
        // A query's CTEs are the first queries in it.
        self.0.last_mut().into_iter().for_each(|outer| outer.1 += 1);
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(names, seen)| names.iter().take(*seen).any(|cte| cte == name))
    }
}

/// The tables and views that a query names.
#[derive(Default)]
struct Relations {
    names: Vec<String>,
    ctes: CtesInSight,
    /// Whether it uses columns without naming them.
    takes_all: bool,
}

impl Visitor for Relations {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.ctes.enter(query);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.ctes.leave();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let is_star =
            |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        self.takes_all |= select.projection.iter().any(is_star);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        if let TableFactor::Table { name, args: None, alias, .. } = factor
            && let Ok(full) = table_name(name)
        {
            self.takes_all |= alias.as_ref().is_some_and(|alias| !alias.columns.is_empty());
            let is_cte = name.0.len() == 1 && self.ctes.has(&full);
            if !is_cte && !self.names.contains(&full) {
                self.names.push(full);
            }
        }
        ControlFlow::Continue(())
    }
}

fn columns_of(snapshot: &Snapshot, name: &str) -> Option<SchemaRef> {
    snapshot.table(name).map(|table| table.schema().clone()).or_else(|| Some(snapshot.view(name)?.schema()))
}

/// The stored tables and views that a query reads, each with the columns that it may use: all that are among the
/// words of its `sql`, whichever table's they are there.
pub(crate) fn dependencies(query: &Query, sql: &str, snapshot: &Snapshot) -> Vec<(String, Schema)> {
    let mut relations = Relations::default();
    let _ = walk(query, &mut relations);
    let words: HashSet<String> =
        significant_tokens(sql).map(|token| sql[token].trim_matches('"').to_lowercase()).collect();
    let takes_all = relations.takes_all || words.contains("natural") || words.contains(crate::text::NAME);
    let used = |name: String| {
        let schema = columns_of(snapshot, &name)?;
        // A name with a quote in it is several tokens.
        let is_used =
            |column: &str| takes_all || column.contains('"') || words.contains(&column.to_lowercase());
        let fields = schema.fields().iter().filter(|field| is_used(field.name())).cloned();
        Some((name, Schema::new(fields.collect::<Vec<_>>())))
    };
    relations.names.into_iter().filter_map(used).collect()
}

/// What names a view's columns to those who ask for a table's. It has no rows.
pub(super) fn outline(view: &View) -> Arc<Table> {
    let name = view.name().full;
    Arc::new(Table::supplied(&name.clone(), view.schema(), Vec::new(), move |_| {
        Err(basalt_store::Error::NotATable(name.clone()))
    }))
}

/// The view that is being bound.
pub(super) struct Scope {
    view: Arc<View>,
    /// What it would read if it were made today.
    today: Vec<(String, Schema)>,
    depth: usize,
}

impl Scope {
    pub fn reads(&self, name: &str) -> bool {
        self.view.columns_read(name).is_some()
    }

    /// The positions of the columns that the view sees of a table or a view, unless it may as well see all.
    pub fn narrowing(&self, name: &str, schema: &Schema) -> Option<Vec<usize>> {
        let (then, today) =
            (self.view.columns_read(name)?, self.today.iter().find(|read| same_name(&read.0, name))?);
        let is_same = then.iter().copied().eq(today.1.fields().iter().map(|field| field.name()));
        (!is_same).then(|| then.iter().filter_map(|column| schema.index_of(column).ok()).collect())
    }

    /// Plans tell tables apart by their names, so a narrowed one has its own.
    pub fn narrowed(&self, table: Arc<Table>) -> Result<Arc<Table>> {
        let Some(columns) = self.narrowing(table.name(), table.schema()) else { return Ok(table) };
        let (name, schema) =
            (format!("{} (in {})", table.name(), self.view.name()), table.schema().project(&columns)?);
        let rows = table.segment_rows().to_vec();
        Ok(Arc::new(Table::supplied(&name, Arc::new(schema), rows, move |index| {
            table.column(columns[index])
        })))
    }
}

/// A view's query, and which of its columns the reader sees.
pub(crate) struct ViewPlan {
    pub plan: Arc<LogicalPlan>,
    pub width: usize,
    pub columns: Vec<usize>,
    /// The types in files may have changed since the view was made.
    pub may_read_files: bool,
}

impl Catalog {
    /// `None` unless `name` is a view's. Each view is bound once for a statement.
    pub(super) fn view_plan(&self, name: &str) -> Result<Option<ViewPlan>> {
        let Some(view) = self.view(name) else { return Ok(None) };
        let (name, schema) = (view.name().full, view.schema());
        let known = self.view_plans.lock().get(&name).cloned();
        let plan = match known {
            Some(plan) => plan,
            None => Arc::new(self.bind_view(view).map_err(|error| match self.scope {
                None => error.about(format!("in view \"{name}\"")),
                Some(_) => error,
            })?),
        };
        self.view_plans.lock().insert(name.clone(), plan.clone());
        let (width, columns) =
            (schema.fields().len(), self.scope.as_ref().and_then(|scope| scope.narrowing(&name, &schema)));
        let may_read_files = !self.files.tables().is_empty();
        Ok(Some(ViewPlan {
            plan,
            width,
            may_read_files,
            columns: columns.unwrap_or_else(|| (0..width).collect()),
        }))
    }

    fn bind_view(&self, view: &Arc<View>) -> Result<LogicalPlan> {
        let depth = self.scope.as_ref().map_or(1, |scope| scope.depth + 1);
        if depth > MAX_DEPTH {
            return Err(Error::new(format!("views are nested more than {MAX_DEPTH} deep")));
        }
        let mut query = super::parse_query(view.sql())?;
        let today = dependencies(&query, view.sql(), &self.snapshot);
        let catalog = self.within(Scope { view: view.clone(), today, depth });
        let reads_files = super::files::may_name_files(&query);
        catalog.prepare(&mut query)?;
        let plan = SqlToRel::new(&catalog).sql_statement_to_plan(Statement::Query(Box::new(query)))?;
        if reads_files {
            super::files::check_view(&view.schema(), plan.schema().as_arrow())?;
        }
        Ok(plan)
    }
}
