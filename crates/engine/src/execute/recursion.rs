//! WITH RECURSIVE, on the CPU.

use arrow::{
    array::{BooleanArray, RecordBatch},
    compute::filter_record_batch,
    row::{RowConverter, SortField},
};
use datafusion::logical_expr::LogicalPlan;
use hashbrown::HashSet;

use super::executor::Executor;
use crate::{
    Error, Result, cpu,
    plan::{Id, Node},
};

impl Executor<'_> {
    pub(super) fn recurse(
        &self,
        node: &Node,
        name: &str,
        columns: &[(Id, Vec<Id>)],
        distinct: bool,
    ) -> Result<LogicalPlan> {
        let ids: Vec<Id> = columns.iter().map(|column| column.0).collect();
        let converter = RowConverter::new(
            ids.iter().map(|&id| SortField::new(self.query.columns[id].ty.clone())).collect(),
        )?;
        let mut seen = HashSet::new();
        let mut new_rows = |side: usize| -> Result<Vec<RecordBatch>> {
            let input = &node.inputs[side];
            let position = |column: &(Id, Vec<Id>)| input.output.iter().position(|&id| id == column.1[side]);
            let positions: Vec<usize> = columns
                .iter()
                .map(position)
                .collect::<Option<_>>()
                .ok_or_else(|| Error::internal("a recursion lacks a column"))?;
            let mut fresh = Vec::new();
            for batch in self.rows(input)? {
                let mut batch = batch.project(&positions)?;
                if distinct {
                    let rows = converter.convert_columns(batch.columns())?;
                    batch = filter_record_batch(
                        &batch,
                        &rows.iter().map(|row| Some(seen.insert(row.owned()))).collect::<BooleanArray>(),
                    )?;
                }
                fresh.extend((batch.num_rows() > 0).then_some(batch));
            }
            Ok(fresh)
        };
        let (mut all, mut last) = (Vec::new(), new_rows(0)?);
        while !last.is_empty() {
            all.extend(last.iter().cloned());
            self.work_tables.borrow_mut().push((name.into(), last));
            last = new_rows(1)?;
            self.work_tables.borrow_mut().pop();
        }
        cpu::renamed(self.plan_of(&all, &ids)?, node.output.iter().map(|&id| (id, id)))
    }
}
