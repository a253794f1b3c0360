//! From DataFusion's bound plan to ours.
//!
//! Only names are taken from the binder. Types are derived here, and subqueries become joins here, so
//! DataFusion's analyzer and optimiser never run: together they cost more than most queries do on a GPU.

mod aggregate;
mod decorrelate;
mod expr;
mod grouping_sets;
mod subquery;
mod time;
mod window;

pub(crate) use self::subquery::TOO_MANY_ROWS;

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::canonical_type;
use datafusion::{
    common::{DFSchema, DFSchemaRef, JoinType, NullEquality, ScalarValue},
    logical_expr::{self as df, LogicalPlan, simplify::SimplifyContext, utils::split_conjunction},
};

use crate::{
    Error, Result,
    bind::{StoredTable, WorkTable},
    plan::{ColumnInfo, Columns, Comparison, Expr, Id, JoinKind, Node, Operator, Query, SortKey, unify},
};

/// A plan, and the columns that the fields of the binder's schema for it stand for.
struct Bound {
    node: Node,
    schema: DFSchemaRef,
    ids: Vec<Id>,
}

pub(crate) struct Lowering {
    columns: Columns,
    subplans: Vec<Node>,
    /// The columns of the enclosing queries, innermost last.
    outer: Vec<(DFSchemaRef, Vec<Id>)>,
    /// The enclosing recursive queries' names and column types.
    work_tables: Vec<(String, Vec<DataType>)>,
    /// Fixes the time of the statement, for `now()`.
    context: SimplifyContext,
}

impl Lowering {
    pub fn new() -> Self {
        let context = SimplifyContext::builder().with_current_time().build();
        Self {
            columns: Columns::default(),
            subplans: Vec::new(),
            outer: Vec::new(),
            work_tables: Vec::new(),
            context,
        }
    }

    /// A query whose columns are cast to `types`, if there are any.
    pub fn query(mut self, plan: &LogicalPlan, types: &[DataType]) -> Result<Query> {
        let mut bound = self.plan(plan)?;
        if !types.is_empty() {
            bound.ids = self.cast_columns(&mut bound, types);
        }
        let names = plan.schema().fields().iter().map(|field| field.name().clone());
        Ok(self.finish(bound, names))
    }

    /// Literal rows, with each value cast straight to its column's type.
    pub fn rows(mut self, rows: &[Vec<df::Expr>], types: &[DataType]) -> Result<Query> {
        let bound = self.values(rows, Some(types), Arc::new(DFSchema::empty()))?;
        Ok(self.finish(bound, std::iter::repeat(String::new())))
    }

    fn finish(self, bound: Bound, names: impl Iterator<Item = String>) -> Query {
        Query {
            root: bound.node,
            subplans: self.subplans,
            columns: self.columns,
            result: names.zip(bound.ids).collect(),
        }
    }

    fn plan(&mut self, plan: &LogicalPlan) -> Result<Bound> {
        let schema = plan.schema().clone();
        let (node, ids) = match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan)?,
            LogicalPlan::Values(values) => return self.values(&values.values, None, schema),
            LogicalPlan::EmptyRelation(empty) => {
                let ids = self.fields(&schema);
                (Node::blank(empty.produce_one_row.into(), &ids, &self.columns), ids)
            }
            LogicalPlan::SubqueryAlias(df::SubqueryAlias { input, .. })
            | LogicalPlan::Subquery(df::Subquery { subquery: input, .. }) => {
                return Ok(Bound { schema, ..self.plan(input)? });
            }
            LogicalPlan::Projection(projection) => {
                let mut input = self.plan(&projection.input)?;
                let exprs = self.exprs(&projection.expr, &mut input)?;
                let ids = self.compute(&mut input.node, exprs, &schema);
                (input.node, ids)
            }
            LogicalPlan::Filter(filter) => {
                let mut input = self.plan(&filter.input)?;
                self.filter(&filter.predicate, &mut input)?;
                (input.node, input.ids)
            }
            LogicalPlan::Join(join) => self.join(join)?,
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Window(window) => self.window(window)?,
            LogicalPlan::Distinct(df::Distinct::All(input)) => {
                let input = self.plan(input)?;
                self.distinct(input.node, &input.ids)
            }
            LogicalPlan::Distinct(df::Distinct::On(distinct)) => self.distinct_on(distinct)?,
            LogicalPlan::Sort(sort) => {
                let mut input = self.plan(&sort.input)?;
                let keys = self.sort_keys(&sort.expr, &mut input)?;
                (input.node.then(Operator::Sort { keys, limit: sort.fetch }), input.ids)
            }
            LogicalPlan::Limit(limit) => {
                let mut input = self.plan(&limit.input)?;
                let skip = self.row_count(limit.skip.as_deref(), "OFFSET", &mut input)?.unwrap_or(0);
                let fetch = self.row_count(limit.fetch.as_deref(), "LIMIT", &mut input)?;
                (input.node.then(Operator::Limit { skip, fetch }), input.ids)
            }
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.plan(input)).collect::<Result<_>>()?;
                self.union(inputs)?
            }
            LogicalPlan::RecursiveQuery(recursive) => self.recursive(recursive)?,
            LogicalPlan::Unnest(unnest) => self.unnest(unnest)?,
            other => return Err(Error::unsupported(other.display())),
        };
        Ok(Bound { node, schema, ids })
    }

    fn fields(&mut self, schema: &DFSchema) -> Vec<Id> {
        schema
            .fields()
            .iter()
            .map(|field| self.columns.fresh(field.name(), canonical_type(field.data_type())))
            .collect()
    }

    fn scan(&mut self, scan: &df::TableScan) -> Result<(Node, Vec<Id>)> {
        let source: &dyn std::any::Any = &*scan.source;
        let numbered = |ids: &[Id]| ids.iter().copied().zip(0..).collect();
        let (operator, ids);
        if let Some(StoredTable { table, .. }) = source.downcast_ref() {
            let info = |(index, field): (usize, &arrow::datatypes::FieldRef)| {
                let origin = Some((table.clone(), index));
                self.columns.add(ColumnInfo {
                    name: field.name().clone(),
                    ty: field.data_type().clone(),
                    origin,
                })
            };
            ids = table.schema().fields().iter().enumerate().map(info).collect::<Vec<_>>();
            operator = Operator::Scan { table: table.clone(), columns: numbered(&ids) };
        } else if let Some(WorkTable { name, schema }) = source.downcast_ref() {
            let types = self
                .work_tables
                .iter()
                .rfind(|(known, _)| known == name)
                .ok_or_else(|| Error::unsupported("this recursion"))?;
            ids = schema
                .fields()
                .iter()
                .zip(&types.1)
                .map(|(field, ty)| self.columns.fresh(field.name(), ty.clone()))
                .collect();
            operator = Operator::WorkTable { name: name.clone(), columns: numbered(&ids) };
        } else {
            ids = self.fields(&scan.projected_schema);
            operator = Operator::Generate { source: scan.source.clone(), columns: numbered(&ids) };
        }
        Ok((Node::new(operator, Vec::new()), ids))
    }

    fn values(
        &mut self,
        rows: &[Vec<df::Expr>],
        types: Option<&[DataType]>,
        schema: DFSchemaRef,
    ) -> Result<Bound> {
        let mut lowered = Vec::new();
        for row in rows {
            let mut input = Bound {
                node: Node::blank(1, &[], &self.columns),
                schema: Arc::new(DFSchema::empty()),
                ids: Vec::new(),
            };
            lowered.push((self.exprs(row, &mut input)?, input.node));
        }
        let mut columns = Vec::new();
        for index in 0..rows.first().map_or(0, Vec::len) {
            let column = lowered.iter().map(|(row, _)| row[index].clone());
            columns.push(match types {
                Some(types) => column.map(|value| value.cast(&types[index])).collect(),
                None => unify(column.collect())?,
            });
        }
        let ids: Vec<Id> = (1..)
            .zip(&columns)
            .map(|(n, column)| self.columns.fresh(&format!("column{n}"), column[0].ty.clone()))
            .collect();
        if columns.iter().flatten().all(|value| value.as_literal().is_some()) {
            let array = |column: &Vec<Expr>| {
                ScalarValue::iter_to_array(column.iter().filter_map(Expr::as_literal).cloned())
            };
            let node = Node::values(rows.len(), &ids, columns.iter().map(array).collect::<Result<_, _>>()?);
            return Ok(Bound { node, schema, ids });
        }
        let (mut inputs, mut sources) = (Vec::new(), vec![Vec::new(); ids.len()]);
        for (index, (_, mut node)) in lowered.into_iter().enumerate() {
            let row = self.compute(
                &mut node,
                columns.iter().map(|column| column[index].clone()).collect(),
                &schema,
            );
            sources.iter_mut().zip(row).for_each(|(sources, id)| sources.push(id));
            inputs.push(node);
        }
        Ok(Bound {
            node: Node::new(Operator::Union(ids.iter().copied().zip(sources).collect()), inputs),
            schema,
            ids,
        })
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

    fn cast_columns(&mut self, bound: &mut Bound, types: &[DataType]) -> Vec<Id> {
        let exprs = bound.ids.iter().zip(types).map(|(&id, ty)| self.columns.expr(id).cast(ty)).collect();
        self.compute(&mut bound.node, exprs, &bound.schema)
    }

    fn filter(&mut self, predicate: &df::Expr, input: &mut Bound) -> Result<()> {
        let mut predicates = Vec::new();
        for conjunct in split_conjunction(predicate) {
            if !self.filter_by_subquery(conjunct, input)? {
                predicates.extend(self.condition(conjunct, input)?.boolean("WHERE or HAVING")?.conjuncts());
            }
        }
        input.node = input.node.take().then(Operator::Filter(predicates));
        Ok(())
    }

    fn join(&mut self, join: &df::Join) -> Result<(Node, Vec<Id>)> {
        let mut left = self.plan(&join.left)?;
        self.outer.push((left.schema.clone(), left.ids.clone()));
        let right = self.plan(&join.right);
        self.outer.pop();
        let mut right = right?;

        let equal = if join.null_equality == NullEquality::NullEqualsNull {
            Comparison::NotDistinct
        } else {
            Comparison::Equal
        };
        let mut conditions = Vec::new();
        for (a, b) in &join.on {
            let (a, b) = (self.expr(a, &mut left)?, self.expr(b, &mut right)?);
            conditions.push(expr::compare(a, equal, b)?);
        }
        let is_lateral = !self.outer_columns(&right.node).iter().all(|id| !left.ids.contains(id));
        if is_lateral {
            if !matches!(join.join_type, JoinType::Inner | JoinType::Left) {
                return Err(Error::new("a LATERAL subquery can be in an inner or left join only"));
            }
            conditions.extend(self.pull_up(&mut right.node)?);
        }
        let ids = [left.ids.clone(), right.ids.clone()].concat();
        if let Some(filter) = &join.filter {
            let schema = Arc::new(DFSchema::new_with_metadata(
                left.schema
                    .iter()
                    .chain(right.schema.iter())
                    .map(|(table, field)| (table.cloned(), field.clone()))
                    .collect(),
                Default::default(),
            )?);
            if join.join_type == JoinType::Inner {
                let mut both =
                    Bound { node: left.node.join(JoinKind::Inner, right.node, conditions), schema, ids };
                self.filter(filter, &mut both)?;
                return Ok((both.node, both.ids));
            }
            self.outer_join_conditions(filter, (&mut left, &mut right), schema, &mut conditions)?;
        }
        Ok(match join.join_type {
            JoinType::Inner => (left.node.join(JoinKind::Inner, right.node, conditions), ids),
            JoinType::Left => (left.node.join(JoinKind::Left, right.node, conditions), ids),
            JoinType::Right => (right.node.join(JoinKind::Left, left.node, conditions), ids),
            JoinType::Full => (left.node.join(JoinKind::Full, right.node, conditions), ids),
            JoinType::LeftSemi => (left.node.join(JoinKind::Semi, right.node, conditions), left.ids),
            JoinType::LeftAnti => (left.node.join(JoinKind::Anti, right.node, conditions), left.ids),
            JoinType::RightSemi => (right.node.join(JoinKind::Semi, left.node, conditions), right.ids),
            JoinType::RightAnti => (right.node.join(JoinKind::Anti, left.node, conditions), right.ids),
            JoinType::LeftMark | JoinType::RightMark => return Err(Error::unsupported("a mark join")),
        })
    }

    /// A subquery in the condition of an outer join is joined to the one side that it refers to.
    fn outer_join_conditions(
        &mut self,
        filter: &df::Expr,
        sides: (&mut Bound, &mut Bound),
        schema: DFSchemaRef,
        conditions: &mut Vec<Expr>,
    ) -> Result<()> {
        let ids = [sides.0.ids.clone(), sides.1.ids.clone()].concat();
        'conjuncts: for conjunct in split_conjunction(filter) {
            for side in [&mut *sides.0, &mut *sides.1] {
                let mut both = Bound { node: side.node.clone(), schema: schema.clone(), ids: ids.clone() };
                let condition = self.condition(conjunct, &mut both)?.boolean("ON")?;
                if self.outer_columns(&both.node).iter().all(|id| !ids.contains(id)) {
                    side.node = both.node;
                    conditions.extend(condition.conjuncts());
                    continue 'conjuncts;
                }
            }
            return Err(Error::unsupported("a subquery that refers to both sides of an outer join"));
        }
        Ok(())
    }

    fn distinct(&mut self, node: Node, ids: &[Id]) -> (Node, Vec<Id>) {
        let mut key = |&id: &Id| (self.columns.add(self.columns[id].clone()), self.columns.expr(id));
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

    fn row_count(
        &mut self,
        count: Option<&df::Expr>,
        clause: &str,
        input: &mut Bound,
    ) -> Result<Option<usize>> {
        let Some(count) = count else { return Ok(None) };
        match self.expr(count, input)?.cast(&DataType::Int64).as_literal() {
            Some(ScalarValue::Int64(count @ (None | Some(0..)))) => Ok(count.map(|count| count as usize)),
            _ => Err(Error::new(format!("{clause} must be a constant whole number that is not negative"))),
        }
    }

    fn union(&mut self, mut inputs: Vec<Bound>) -> Result<(Node, Vec<Id>)> {
        // A branch's literal, such as a date in quotes, takes its type from the other branches.
        let value = |input: &Bound, index: usize| {
            match &input.node.operator {
                Operator::Map(exprs) => exprs.iter().find(|(id, expr)| {
                    *id == input.ids[index] && expr.ty.is_string() && expr.as_literal().is_some()
                }),
                _ => None,
            }
            .map_or_else(|| self.columns.expr(input.ids[index]), |(_, literal)| literal.clone())
        };
        let common =
            |index| Ok(unify(inputs.iter().map(|input| value(input, index)).collect())?.remove(0).ty);
        let types = (0..inputs[0].ids.len()).map(common).collect::<Result<Vec<_>>>()?;
        let sources: Vec<Vec<Id>> = inputs.iter_mut().map(|input| self.cast_columns(input, &types)).collect();
        let columns = self.united(&sources);
        let ids = columns.iter().map(|column| column.0).collect();
        Ok((Node::new(Operator::Union(columns), inputs.into_iter().map(|input| input.node).collect()), ids))
    }

    /// A new column for each position in the inputs' `sources`.
    fn united(&mut self, sources: &[Vec<Id>]) -> Vec<(Id, Vec<Id>)> {
        let column = |(index, &first): (usize, &Id)| {
            (self.columns.add(self.columns[first].clone()), sources.iter().map(|ids| ids[index]).collect())
        };
        sources[0].iter().enumerate().map(column).collect()
    }

    fn recursive(&mut self, recursive: &df::RecursiveQuery) -> Result<(Node, Vec<Id>)> {
        let start = self.plan(&recursive.static_term)?;
        let types: Vec<DataType> = start.ids.iter().map(|&id| self.columns[id].ty.clone()).collect();
        self.work_tables.push((recursive.name.clone(), types.clone()));
        let subplans = self.subplans.len();
        let mut step = self.plan(&recursive.recursive_term)?;
        self.work_tables.pop();
        let mut cached_work = false;
        for subplan in &self.subplans[subplans..] {
            subplan.visit(&mut |node| {
                cached_work |=
                    matches!(&node.operator, Operator::WorkTable { name, .. } if *name == recursive.name)
            });
        }
        if cached_work {
            return Err(Error::new(format!(
                "the recursive reference to {} cannot be in a subquery",
                recursive.name
            )));
        }
        let step_ids = self.cast_columns(&mut step, &types);
        let columns = self.united(&[start.ids, step_ids]);
        let ids = columns.iter().map(|column| column.0).collect();
        let operator =
            Operator::Recursive { name: recursive.name.clone(), columns, distinct: recursive.is_distinct };
        Ok((Node::new(operator, vec![start.node, step.node]), ids))
    }

    fn unnest(&mut self, unnest: &df::Unnest) -> Result<(Node, Vec<Id>)> {
        let input = self.plan(&unnest.input)?;
        let simple = |(index, list): &(usize, df::ColumnUnnestList)| {
            list.depth == 1 && unnest.dependency_indices.iter().filter(|&i| i == index).count() == 1
        };
        if !unnest.struct_type_columns.is_empty() || !unnest.list_type_columns.iter().all(simple) {
            return Err(Error::unsupported("UNNEST of a struct, or of several levels at once,"));
        }
        let (mut ids, mut lists) = (input.ids, Vec::new());
        for (index, list) in &unnest.list_type_columns {
            let expr = self.columns.expr(ids[*index]);
            let (DataType::List(element)
            | DataType::LargeList(element)
            | DataType::FixedSizeList(element, _)) = &expr.ty
            else {
                return Err(Error::new(format!(
                    "UNNEST takes a list, not {}",
                    crate::sql_type_name(&expr.ty)
                )));
            };
            ids[*index] = self.columns.fresh(&list.output_column.name, canonical_type(element.data_type()));
            lists.push((ids[*index], expr));
        }
        Ok((input.node.then(Operator::Unnest(lists)), ids))
    }
}
