//! The types of a statement's parameters and of its result.
//!
//! A statement's expressions are put into queries, which are planned but not run. There a parameter is untyped,
//! as NULL is, and keeps the first type that it is cast to. So its type follows the very rules that literals do.

use std::ops::ControlFlow;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::sql::sqlparser::ast::{
    self, AssignmentTarget, ColumnDef, Expr, FromTable, Ident, ObjectName, OnConflict, OnConflictAction,
    OnInsert, Query, SelectItem, SetExpr, Statement, TableFactor, TableObject, TableWithJoins,
    UpdateTableFromKind, Visitor,
};

use super::{
    Value,
    places::{Place, Places},
    value::{named_type, typed},
};
use crate::{
    Result, Session,
    bind::{self, Binder, build},
    plan::Op,
    temporal::is_interval,
    walk::{visit_expressions_mut, walk},
};

/// Some of a statement's expressions.
#[derive(Clone)]
struct Probe {
    query: Query,
    /// What its columns are assigned to, if anything.
    types: Vec<DataType>,
    is_result: bool,
}

impl Probe {
    fn new(query: Query, types: Vec<DataType>) -> Self {
        Self { query, types, is_result: false }
    }

    fn result(query: Query) -> Self {
        Self { query, types: Vec::new(), is_result: true }
    }
}

struct Inference<'a> {
    binder: &'a Binder,
    places: Places,
    types: Vec<Option<DataType>>,
}

impl Session {
    pub(super) fn infer(
        &mut self,
        mut statement: Statement,
        declared: &[Option<DataType>],
    ) -> Result<(Vec<DataType>, Option<SchemaRef>)> {
        // These have to work in a transaction that has failed.
        let binder = match statement {
            Statement::Commit { .. } | Statement::Rollback { .. } => self.binder_of(Default::default()),
            _ => self.binder()?,
        };
        let places = Places::find(&mut statement, self.is_remote())?;
        let mut types: Vec<_> =
            declared.iter().map(|ty| ty.as_ref().filter(|ty| !ty.is_null()).map(named_type)).collect();
        types.resize(places.iter().map(|place| place.index + 1).fold(types.len(), usize::max), None);
        let probes = probes(&statement, &binder)?;
        let mut inference = Inference { binder: &binder, places, types };

        inference.learn_from_syntax(&probes)?;
        for probe in &probes {
            if inference.types.contains(&None) {
                inference.learn_from_plan(probe.clone())?;
            }
        }
        inference.types.iter_mut().for_each(|ty| _ = ty.get_or_insert(DataType::Utf8View));
        let mut schema = self.listing_schema(&statement)?;
        for probe in probes {
            let is_result = probe.is_result;
            let plan = inference.plan(probe)?;
            schema = schema.or(is_result.then(|| binder.result_columns(&plan)));
        }
        Ok((inference.types.into_iter().flatten().collect(), schema))
    }
}

impl Inference<'_> {
    fn learn(&mut self, index: usize, ty: &DataType) {
        if !ty.is_null() {
            self.types[index].get_or_insert_with(|| named_type(ty));
        }
    }

    /// Casts, arguments that have to be constant, and what is assigned as it is.
    fn learn_from_syntax(&mut self, probes: &[Probe]) -> Result<()> {
        let mut found = Vec::new();
        for place in self.places.iter() {
            let Some(data_type) = place.cast.clone() else { continue };
            let column = ColumnDef { name: Ident::new("value"), data_type, options: Vec::new() };
            found.push((place.index, self.binder.columns(&[column])?.field(0).data_type().clone()));
        }
        // Where the casts of one parameter differ, the choice is at least always the same.
        found.sort();
        found.extend(self.places.iter().filter_map(|place| Some((place.index, place.sample.clone()?.0))));
        for probe in probes {
            let SetExpr::Select(select) = &*probe.query.body else { continue };
            for (item, ty) in select.projection.iter().zip(&probe.types) {
                if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
                    found.extend(self.places.of(expr).map(|place| (place.index, ty.clone())));
                }
            }
        }
        found.iter().for_each(|(index, ty)| self.learn(*index, ty));
        Ok(())
    }

    fn learn_from_plan(&mut self, mut probe: Probe) -> Result<()> {
        // In `x = ANY($1)`, the parameter is a list of what it would be in `x = $1`.
        let mut lists = Vec::new();
        let _ = visit_expressions_mut(&mut probe.query, |expr| {
            if let Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } =
                expr
                && let Some(place) = self.places.of(right).filter(|place| self.types[place.index].is_none())
            {
                lists.push(place.index);
                *expr = build::binary(build::take(left), compare_op.clone(), build::take(right));
            }
            ControlFlow::<()>::Continue(())
        });
        let plan = self.plan(probe)?;
        for expr in plan.nodes().into_iter().flat_map(|node| node.operator.expressions()) {
            expr.visit(&mut |expr| match expr.op {
                Op::Parameter(index) if lists.contains(&index) => {
                    self.learn(index, &DataType::new_list(named_type(&expr.ty), true))
                }
                Op::Parameter(index) => self.learn(index, &expr.ty),
                _ => {}
            });
        }
        Ok(())
    }

    fn plan(&self, mut probe: Probe) -> Result<crate::plan::Query> {
        self.places.replace(&mut probe.query, |place| self.stand_in(place))?;
        self.binder.lowered(probe.query, &probe.types)
    }

    fn stand_in(&self, place: &Place) -> Result<Expr> {
        let parameter = place.parameter();
        let Some(ty) = &self.types[place.index] else { return Ok(parameter) };
        let sample = match &place.sample {
            None => return typed(parameter, ty),
            Some((usual, sample)) if usual == ty || ty.is_string() => sample,
            Some(_) if is_interval(ty) => "1 day",
            Some(_) if ty.is_temporal() => "2000-01-01",
            Some(_) => "1",
        };
        Value::from(sample).literal(ty, true)
    }
}

fn probes(statement: &Statement, binder: &Binder) -> Result<Vec<Probe>> {
    let mut probes = Vec::new();
    let mut add_clauses =
        |tables: &[TableWithJoins], filter: &Option<Expr>, returning: &Option<Vec<SelectItem>>| {
            let items = returning.clone().unwrap_or(vec![SelectItem::UnnamedExpr(build::number(1))]);
            probes.push(Probe {
                is_result: returning.is_some(),
                ..Probe::result(build::select(items, tables.to_vec(), filter.clone())?)
            });
            Ok::<_, crate::Error>(())
        };
    match statement {
        Statement::Query(query)
            if let SetExpr::Insert(write) | SetExpr::Update(write) | SetExpr::Delete(write) =
                &*query.body =>
        {
            for probe in self::probes(write, binder)? {
                probes.push(Probe { query: build::under(probe.query, &query.with)?, ..probe });
            }
        }
        Statement::Query(query) => probes.push(Probe::result(*query.clone())),
        Statement::Insert(ast::Insert {
            table: TableObject::TableName(name),
            table_alias,
            columns,
            source,
            on,
            returning,
            ..
        }) => {
            let table = binder.table(name)?;
            let known_as = |alias| build::table(table.name(), alias);
            let own = known_as(
                table_alias
                    .as_ref()
                    .map(|alias| &alias.alias)
                    .or(name.0.last().and_then(|part| part.as_ident()))
                    .cloned(),
            );
            add_clauses(std::slice::from_ref(&own), &None, returning)?;
            if let Some(OnInsert::OnConflict(OnConflict {
                action: OnConflictAction::DoUpdate(action), ..
            })) = on
            {
                // Only types matter here, and the new row's are the stored one's.
                let mut action = action.clone();
                as_stored_row(&mut action);
                add_clauses(std::slice::from_ref(&own), &action.selection, &None)?;
                probes.extend(assignment_probe(binder, name, &action.assignments, &[own])?);
            }
            if let Some(source) = source {
                let mut types = column_types(binder, name, columns)?;
                types.truncate(crate::write::filled_columns(&table, columns, source)?.len());
                probes.push(Probe::new(without_defaults(*source.clone()), types));
            }
        }
        Statement::Update(ast::Update { table, assignments, from, selection, returning, .. }) => {
            let mut tables = vec![table.clone()];
            if let Some(UpdateTableFromKind::BeforeSet(from) | UpdateTableFromKind::AfterSet(from)) = from {
                tables.extend(from.iter().cloned());
            }
            add_clauses(&tables, selection, returning)?;
            if let TableFactor::Table { name, .. } = &table.relation {
                probes.extend(assignment_probe(binder, name, assignments, &tables)?);
            }
        }
        Statement::Delete(ast::Delete { from, using, selection, returning, .. }) => {
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) = from;
            add_clauses(&[from, using.as_deref().unwrap_or_default()].concat(), selection, returning)?;
        }
        other => {
            let mut outermost = Outermost::default();
            let _ = walk(other, &mut outermost);
            probes.extend(outermost.queries.into_iter().map(|query| Probe::new(query, Vec::new())));
        }
    }
    Ok(probes)
}

/// Makes `excluded.a` plain `a`.
fn as_stored_row(action: &mut ast::DoUpdate) {
    let _ = visit_expressions_mut(action, |expr| {
        if let Expr::CompoundIdentifier(names) = expr
            && let [table, column] = &names[..]
            && bind::normalised(table) == "excluded"
        {
            *expr = Expr::Identifier(column.clone());
        }
        ControlFlow::<()>::Continue(())
    });
}

fn assignment_probe(
    binder: &Binder,
    table: &ObjectName,
    assignments: &[ast::Assignment],
    from: &[TableWithJoins],
) -> Result<Option<Probe>> {
    let (columns, values): (Vec<_>, Vec<_>) = assignments.iter().flat_map(assigned).unzip();
    if columns.is_empty() {
        return Ok(None);
    }
    let query =
        build::select(values.into_iter().map(SelectItem::UnnamedExpr).collect(), from.to_vec(), None)?;
    Ok(Some(Probe::new(without_defaults(query), column_types(binder, table, &columns)?)))
}

fn assigned(assignment: &ast::Assignment) -> Vec<(ObjectName, Expr)> {
    match (&assignment.target, &assignment.value) {
        (AssignmentTarget::ColumnName(name), value) => vec![(name.clone(), value.clone())],
        (AssignmentTarget::Tuple(names), Expr::Tuple(values)) => {
            names.iter().cloned().zip(values.clone()).collect()
        }
        _ => Vec::new(),
    }
}

/// The types of the `listed` columns of a table, or else of all.
fn column_types(binder: &Binder, name: &ObjectName, listed: &[ObjectName]) -> Result<Vec<DataType>> {
    let table = binder.table(name)?;
    let columns = crate::write::target_columns(table.name(), table.schema(), listed)?;
    Ok(columns.into_iter().map(|index| table.schema().field(index).data_type().clone()).collect())
}

fn without_defaults(mut query: Query) -> Query {
    let _ = visit_expressions_mut(&mut query, |expr| {
        if matches!(expr, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
        {
            *expr = Expr::value(ast::Value::Null);
        }
        ControlFlow::<()>::Continue(())
    });
    query
}

/// The queries of a statement that are in no other query.
#[derive(Default)]
struct Outermost {
    queries: Vec<Query>,
    depth: usize,
}

impl Visitor for Outermost {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        self.queries.extend((self.depth == 0).then(|| query.clone()));
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}
