//! From DataFusion's bound plan to ours.
//!
//! Only names are taken from the binder. Types are derived here, and subqueries become joins here, so
//! DataFusion's analyzer and optimiser never run: together they cost more than most queries do on a GPU.

mod aggregate;
mod branches;
mod calls;
mod decorrelate;
mod dependent;
mod exclusion;
mod expr;
mod frames;
mod functions;
mod grouping_sets;
mod interval;
mod join;
mod limit;
mod lists;
mod number;
mod operators;
mod order;
mod postgres;
mod sets;
mod sources;
mod subquery;
mod time;
mod unnest;
mod window;

pub(crate) use self::subquery::too_many_rows;

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::canonical_type;
use datafusion::{
    common::{DFSchema, DFSchemaRef, NullEquality, ScalarValue},
    logical_expr::{self as df, LogicalPlan, utils::split_conjunction},
};
use hashbrown::HashMap;

use crate::{
    Error, Result,
    bind::{BareNames, CORRELATED_CTE, Sealed},
    limits,
    plan::{Columns, Expr, Id, Node, Operator, Query, SortKey},
};

/// A plan, and the columns that the fields of the binder's schema for it stand for.
struct Bound {
    node: Node,
    schema: DFSchemaRef,
    ids: Vec<Id>,
}

/// The columns of an enclosing query, or of the tables to the left of the one being lowered.
struct Outer {
    schema: DFSchemaRef,
    ids: Vec<Id>,
    /// The tables to the left are in sight only under LATERAL.
    is_in_sight: bool,
}

pub(crate) struct Lowering {
    columns: Columns,
    subplans: Vec<Node>,
    /// Innermost last.
    outer: Vec<Outer>,
    /// How many of those are around the use of the CTE being lowered, which may be more than it can see.
    outside_cte: usize,
    bare_names: BareNames,
    /// What holds for the rows that come to need the expression being lowered.
    premises: Vec<branches::Premise>,
    /// The enclosing queries' aggregates that subqueries refer to, by the references' numbers.
    outer_calls: HashMap<df::Expr, Expr>,
    /// The steps made so far, and those above the one being lowered.
    steps: usize,
    depth: usize,
    /// The enclosing recursive queries' names and column types.
    work_tables: Vec<(String, Vec<DataType>)>,
    /// The CTEs that run once, by the address of their bound plan.
    shared_ctes: HashMap<usize, (Node, Vec<Id>)>,
    /// The start of the transaction, in microseconds since 1970.
    now: i64,
    /// By its index, the value of each parameter that is still in the statement.
    parameters: Vec<Option<ScalarValue>>,
}

impl Lowering {
    pub fn new(now: i64) -> Self {
        Self {
            columns: Columns::default(),
            subplans: Vec::new(),
            outer: Vec::new(),
            outside_cte: 0,
            bare_names: BareNames::default(),
            premises: Vec::new(),
            outer_calls: HashMap::new(),
            steps: 0,
            depth: 0,
            work_tables: Vec::new(),
            shared_ctes: HashMap::new(),
            now,
            parameters: Vec::new(),
        }
    }

    pub fn with_parameters(self, parameters: &[Option<ScalarValue>]) -> Self {
        Self { parameters: parameters.to_vec(), ..self }
    }

    /// A query whose columns are cast to `types`, if there are any.
    pub fn query(mut self, plan: &LogicalPlan, types: &[DataType], bare_names: BareNames) -> Result<Query> {
        self.bare_names = bare_names;
        let mut bound = self.ordered_plan(plan)?;
        if !types.is_empty() {
            self.cast_columns(&mut bound, types)?;
        }
        let names = plan.schema().fields().iter().map(|field| field.name().clone());
        Ok(self.finish(bound, names))
    }

    /// Literal rows, with each value cast straight to its column's type.
    pub fn rows(mut self, rows: &[Vec<df::Expr>], types: &[DataType]) -> Result<Query> {
        let bound = self.values(rows, Some(types), Arc::new(DFSchema::empty()))?;
        Ok(self.finish(bound, std::iter::repeat(String::new())))
    }

    /// An expression that reads no table.
    pub fn constant_expr(mut self, expr: &df::Expr) -> Result<Expr> {
        let mut input = self.one_row();
        self.expr(expr, &mut input)
    }

    fn one_row(&self) -> Bound {
        Bound {
            node: Node::blank(1, &[], &self.columns),
            schema: Arc::new(DFSchema::empty()),
            ids: Vec::new(),
        }
    }

    /// A new column that is described as `id` is.
    fn twin(&mut self, id: Id) -> Id {
        self.columns.add(self.columns[id].clone())
    }

    fn finish(self, bound: Bound, names: impl Iterator<Item = String>) -> Query {
        Query {
            root: bound.node,
            subplans: self.subplans,
            columns: self.columns,
            result: names.zip(bound.ids).collect(),
            files: Vec::new(),
            is_for_cpu: false,
        }
    }

    /// For a reader to which the order of the rows means nothing.
    fn plan(&mut self, plan: &LogicalPlan) -> Result<Bound> {
        let mut bound = self.ordered_plan(plan)?;
        order::unsort(&mut bound.node);
        Ok(bound)
    }

    fn check_size(&self) -> Result<()> {
        limits::PLAN_DEPTH.check(self.depth)?;
        limits::PLAN_STEPS.check(self.steps)?;
        limits::PLAN_COLUMNS.check(self.columns.count())
    }

    fn ordered_plan(&mut self, plan: &LogicalPlan) -> Result<Bound> {
        (self.steps, self.depth) = (self.steps + 1, self.depth + 1);
        self.check_size()?;
        let bound = self.step(plan);
        self.depth -= 1;
        bound
    }

    fn step(&mut self, plan: &LogicalPlan) -> Result<Bound> {
        let schema = plan.schema().clone();
        let (node, ids) = match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan)?,
            LogicalPlan::Values(values) => return self.values(&values.values, None, schema),
            LogicalPlan::EmptyRelation(empty) => {
                let ids = self.fields(&schema);
                (Node::blank(empty.produce_one_row.into(), &ids, &self.columns), ids)
            }
            LogicalPlan::SubqueryAlias(alias) if alias.alias.table() == CORRELATED_CTE => {
                let before = std::mem::replace(&mut self.outside_cte, self.outer.len());
                let input = self.ordered_plan(&alias.input)?;
                self.outside_cte = before;
                (input.node, input.ids)
            }
            LogicalPlan::SubqueryAlias(alias) => self.aliased(&alias.input)?,
            LogicalPlan::Subquery(lateral) => self.lateral(&lateral.subquery)?,
            LogicalPlan::Extension(extension)
                if let Some(Sealed(plan)) = extension.node.as_any().downcast_ref() =>
            {
                return self.ordered_plan(plan);
            }
            LogicalPlan::Projection(projection) => return Ok(self.project(projection)?.0),
            LogicalPlan::Filter(filter) => {
                let mut input = self.ordered_plan(&filter.input)?;
                self.filter(&filter.predicate, &mut input)?;
                (input.node, input.ids)
            }
            LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull => {
                self.intersect_or_except(join)?
            }
            LogicalPlan::Join(join) => self.join(join)?,
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Window(window) => self.window(window)?,
            LogicalPlan::Distinct(df::Distinct::All(input)) => {
                let input = self.plan(input)?;
                self.distinct(input.node, &input.ids)
            }
            LogicalPlan::Distinct(df::Distinct::On(distinct)) => self.distinct_on(distinct)?,
            LogicalPlan::Sort(sort) => self.sort(sort)?,
            LogicalPlan::Limit(limit) => self.limit(limit)?,
            LogicalPlan::Union(union) => self.union(union)?,
            LogicalPlan::RecursiveQuery(recursive) => self.recursive(recursive)?,
            LogicalPlan::Unnest(unnest) => self.unnest(unnest)?,
            other => return Err(Error::unsupported(other.display())),
        };
        Ok(Bound { node, schema, ids })
    }

    /// Also gives the columns of the projection's input, which the node still has.
    fn project(&mut self, projection: &df::Projection) -> Result<(Bound, Outer)> {
        let mut input = self.ordered_plan(&projection.input)?;
        let exprs = self.exprs(&projection.expr, &mut input)?;
        let ids = self.compute(&mut input.node, exprs, &projection.schema);
        let below = Outer { schema: input.schema, ids: input.ids, is_in_sight: true };
        Ok((Bound { node: input.node, schema: projection.schema.clone(), ids }, below))
    }

    fn sort(&mut self, sort: &df::Sort) -> Result<(Node, Vec<Id>)> {
        let outside = self.outer.len();
        let mut input = match &*sort.input {
            // The binder adds what a key reads to the select list, but not what its subqueries do.
            LogicalPlan::Projection(projection)
                if sort.expr.iter().any(|key| subquery::has_subquery(&key.expr)) =>
            {
                let (mut input, below) = self.project(projection)?;
                order::unsort(&mut input.node);
                self.outer.push(below);
                input
            }
            input => self.plan(input)?,
        };
        let keys = self.sort_keys(&sort.expr, &mut input)?;
        self.outer.truncate(outside);
        Ok((input.node.then(Operator::Sort { keys, limit: sort.fetch }), input.ids))
    }

    fn fields(&mut self, schema: &DFSchema) -> Vec<Id> {
        schema
            .fields()
            .iter()
            .map(|field| self.columns.fresh(field.name(), canonical_type(field.data_type())))
            .collect()
    }

    /// A column for each of `exprs`, added to `node` unless it is one already. `schema` suggests names.
    fn compute(&mut self, node: &mut Node, exprs: Vec<Expr>, schema: &DFSchema) -> Vec<Id> {
        let (mut computed, mut ids) = (Vec::new(), Vec::new());
        for (index, expr) in exprs.into_iter().enumerate() {
            // An enclosing query's column is computed like any expression, so that it is among the outputs.
            let existing = expr.as_column().filter(|id| self.outer.is_empty() || node.output.contains(id));
            ids.push(existing.unwrap_or_else(|| {
                let id = self
                    .columns
                    .like(schema.fields().get(index).map_or("value", |field| field.name()), &expr);
                computed.push((id, expr));
                id
            }));
        }
        *node = node.take().then(Operator::Map(computed));
        ids
    }

    fn cast_columns(&mut self, bound: &mut Bound, types: &[DataType]) -> Result<()> {
        let exprs = bound.ids.iter().zip(types).map(|(&id, ty)| self.columns.expr(id).converted(ty));
        let exprs = exprs.collect::<Result<_>>()?;
        bound.ids = self.compute(&mut bound.node, exprs, &bound.schema);
        Ok(())
    }

    fn filter(&mut self, predicate: &df::Expr, input: &mut Bound) -> Result<()> {
        // A subquery may read the rows a second time, so the plain conditions narrow them first.
        let (nested, plain): (Vec<_>, Vec<_>) =
            split_conjunction(predicate).into_iter().partition(|conjunct| subquery::has_subquery(conjunct));
        self.apply_conditions(&plain, input)?;
        self.apply_conditions(&nested, input)
    }

    fn apply_conditions(&mut self, conjuncts: &[&df::Expr], input: &mut Bound) -> Result<()> {
        let mut predicates = Vec::new();
        for conjunct in conjuncts {
            if !self.filter_by_subquery(conjunct, input)? {
                predicates.extend(self.condition(conjunct, input)?.boolean("WHERE or HAVING")?.conjuncts());
            }
        }
        input.node = input.node.take().then(Operator::Filter(predicates));
        Ok(())
    }

    fn distinct(&mut self, node: Node, ids: &[Id]) -> (Node, Vec<Id>) {
        let mut key = |&id: &Id| (self.twin(id), self.columns.expr(id));
        let keys: Vec<(Id, Expr)> = ids.iter().map(&mut key).collect();
        let ids = keys.iter().map(|key| key.0).collect();
        (node.then(Operator::Aggregate { keys, calls: Vec::new() }), ids)
    }

    fn sort_keys(&mut self, keys: &[df::SortExpr], input: &mut Bound) -> Result<Vec<SortKey>> {
        let key = |key: &df::SortExpr| {
            Ok(SortKey {
                expr: self.expr(&key.expr, input)?,
                descending: !key.asc,
                nulls_first: key.nulls_first,
            })
        };
        keys.iter().map(key).collect()
    }
}
