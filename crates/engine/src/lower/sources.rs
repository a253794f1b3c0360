//! Lowering what follows FROM: tables, CTEs and VALUES.

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::canonical_type;
use datafusion::{
    common::{DFSchemaRef, ScalarValue},
    logical_expr::{self as df, LogicalPlan},
};

use super::{Bound, Lowering};
use crate::{
    Error, Result,
    bind::{StoredTable, ViewPlan, WorkTable},
    plan::{ColumnInfo, Expr, Id, Node, Operator, unify},
    temporal::TIMESTAMP,
};

/// A CTE of more operators than this runs once, however often it is used.
const MAX_COPIED_OPERATORS: usize = 100;

/// The binder casts a column of VALUES to the type that it believes in. A statement's own casts of anything
/// but a literal never come bare.
fn without_binders_cast(value: &df::Expr) -> &df::Expr {
    match value {
        df::Expr::Cast(cast) if !matches!(*cast.expr, df::Expr::Literal(..)) => &cast.expr,
        value => value,
    }
}

impl Lowering {
    /// A table under an alias. A CTE is lowered for each use, so that each has its own filters pushed in,
    /// unless it has to give every use the same rows, or is so large that it is likely made of such copies.
    pub(super) fn aliased(&mut self, plan: &Arc<LogicalPlan>) -> Result<(Node, Vec<Id>)> {
        if let Some((first, ids)) = self.shared_ctes.get(&Arc::as_ptr(plan).addr()).cloned() {
            let node = self.copy(&first);
            let copy_of =
                |id: &Id| first.output.iter().position(|own| own == id).map(|place| node.output[place]);
            let ids = ids.iter().filter_map(copy_of).collect();
            return Ok((node, ids));
        }
        let Bound { mut node, ids, .. } = self.ordered_plan(plan)?;
        if Arc::strong_count(plan) > 1 {
            let (mut operators, mut is_volatile) = (0, false);
            node.visit(&mut |node| {
                operators += 1;
                is_volatile |= node.operator.expressions().into_iter().any(Expr::is_volatile);
            });
            if (is_volatile || operators > MAX_COPIED_OPERATORS) && self.run_once(&mut node) {
                // With all the columns of its tables, each level of a chain of self-joins would be twice as wide.
                if let Operator::Shared { columns, .. } = &mut node.operator {
                    columns.retain(|column| ids.contains(&column.0));
                    node.output.retain(|id| ids.contains(id));
                }
                self.shared_ctes.insert(Arc::as_ptr(plan).addr(), (node.clone(), ids.clone()));
            }
        }
        Ok((node, ids))
    }

    /// `outline` has the columns that the view promises.
    fn view(&mut self, view: &ViewPlan, outline: &basalt_store::Table) -> Result<(Node, Vec<Id>)> {
        let (node, ids) = self.aliased(&view.plan)?;
        if ids.len() != view.width {
            return Err(Error::new(format!(
                "the query of view \"{}\" no longer gives its columns",
                outline.name()
            )));
        }
        let ids = view.columns.iter().map(|&column| ids[column]).collect();
        let mut bound = Bound { node, schema: view.plan.schema().clone(), ids };
        let types = Vec::from_iter(outline.schema().fields().iter().map(|field| field.data_type().clone()));
        let is_lossy = |(id, ty): &(&Id, &DataType)| self.columns.expr(**id).cast(ty).may_fail();
        if let Some((id, ty)) = bound.ids.iter().zip(&types).find(is_lossy).filter(|_| view.may_read_files) {
            let (column, [now, then]) =
                (&self.columns[*id], [&self.columns[*id].ty, ty].map(crate::sql_type_name));
            return Err(Error::new(format!(
                "column \"{}\" of view \"{}\" was {then}, but its files now make it {now}: create the view again",
                column.name,
                outline.name()
            )));
        }
        self.cast_columns(&mut bound, &types)?;
        Ok((bound.node, bound.ids))
    }

    pub(super) fn scan(&mut self, scan: &df::TableScan) -> Result<(Node, Vec<Id>)> {
        let source: &dyn std::any::Any = &*scan.source;
        let numbered = |ids: &[Id]| ids.iter().copied().zip(0..).collect();
        let (operator, ids);
        if let Some(StoredTable { table, view: Some(view), .. }) = source.downcast_ref() {
            return self.view(view, table);
        } else if let Some(StoredTable { table, columns, .. }) = source.downcast_ref() {
            let info = |&index: &usize| {
                let (field, origin) = (table.schema().field(index), Some((table.clone(), index)));
                self.columns.add(ColumnInfo {
                    name: field.name().clone(),
                    ty: field.data_type().clone(),
                    origin,
                })
            };
            ids = columns.iter().map(info).collect::<Vec<_>>();
            let columns = ids.iter().copied().zip(columns.iter().copied()).collect();
            operator = Operator::Scan { table: table.clone(), columns };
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
            // DataFusion counts a series of times in nanoseconds.
            let column = |field: &arrow::datatypes::FieldRef| match field.data_type() {
                DataType::Timestamp(_, None) => self.columns.fresh(field.name(), TIMESTAMP),
                DataType::Timestamp(..) => self.columns.fresh(field.name(), crate::temporal::timestamptz()),
                ty => self.columns.fresh(field.name(), canonical_type(ty)),
            };
            ids = scan.projected_schema.fields().iter().map(column).collect();
            operator = Operator::Generate { source: scan.source.clone(), columns: numbered(&ids) };
        }
        Ok((Node::new(operator, Vec::new()), ids))
    }

    pub(super) fn values(
        &mut self,
        rows: &[Vec<df::Expr>],
        types: Option<&[DataType]>,
        schema: DFSchemaRef,
    ) -> Result<Bound> {
        let mut lowered = Vec::new();
        for row in rows {
            let mut input = self.one_row();
            let values = row.iter().map(|value| self.expr(without_binders_cast(value), &mut input));
            lowered.push((values.collect::<Result<Vec<_>>>()?, input.node));
        }
        let mut columns = Vec::new();
        for index in 0..rows.first().map_or(0, Vec::len) {
            let column = lowered.iter().map(|(row, _)| row[index].clone());
            columns.push(match types {
                Some(types) => column.map(|value| value.converted(&types[index])).collect::<Result<_>>()?,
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
}
