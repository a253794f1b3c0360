//! A [`RulesJoin`] on each device: fetching its arguments, and turning its pairs into rows.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array},
    compute::{concat_batches, take},
};
use basalt_device::abi::NO_ROW;
use basalt_text::Device;
use datafusion::logical_expr::LogicalPlan;
use rayon::prelude::*;

use super::{executor::Executor, key_routes::with_filtered};
use crate::{
    DeviceMode, Result,
    cpu::{self, Evaluator},
    gpu::{KeyFilter, Relation},
    plan::{Expr, Id, JoinKind, Node},
    text::{Pairs, RulesJoin},
};

/// The rows in each batch of a result on the CPU.
const BATCH_ROWS: usize = 1 << 14;
/// A join on the CPU sends at least this many documents to a GPU. Fewer are matched before it would answer.
const MIN_GPU_DOCUMENTS: usize = 256;

fn residual_columns(join: &RulesJoin) -> Vec<Id> {
    join.residual.iter().flat_map(|condition| condition.columns()).collect()
}

fn only(pairs: Pairs, positions: &[u32]) -> Pairs {
    pairs.map(|rows| positions.iter().map(|&at| rows[at as usize]).collect())
}

impl Executor<'_> {
    fn matching_pairs(&self, join: &RulesJoin, values: [ArrayRef; 2], device: Device) -> Result<Pairs> {
        let (values, context) = (values.each_ref().map(AsArray::as_string_view), self.context);
        join.pairs(values, &self.query.columns, (context.database, device), context.canceller)
    }

    pub(super) fn rules_join_on_gpu(
        &self,
        node: &Node,
        join: &RulesJoin,
        filters: &[KeyFilter],
    ) -> Result<Relation> {
        let gpu = self.gpu()?;
        let sides = [self.relation(&node.inputs[0], &[])?, self.relation(&node.inputs[1], &[])?];
        let values = |side: usize| -> Result<ArrayRef> {
            Ok(gpu.download(&[sides[side].scope(gpu).column(join.arguments[side])?])?.remove(0))
        };
        let beside = |pairs: &Pairs, ids: &[Id]| -> Result<Relation> {
            let mut joined = Relation { rows: pairs[0].len(), columns: Vec::new() };
            for (side, rows) in sides.iter().zip(pairs) {
                let rows = gpu.upload_ids(rows, side.rows)?;
                joined.columns.extend(side.clone().narrowed(ids).taken(gpu, Some(&rows))?.columns);
            }
            Ok(joined)
        };
        let device = Device::Gpu(self.context.database.scheduler()?);
        let mut pairs = self.matching_pairs(join, [values(0)?, values(1)?], device)?;
        if !join.residual.is_empty()
            && let Some(passed) = beside(&pairs, &residual_columns(join))?.selection(gpu, &join.residual)?
        {
            pairs = only(pairs, &gpu.download_ids(&passed)?);
        }
        let (pairs, matched) = join.rows(pairs, [sides[0].rows, sides[1].rows]);
        let mut joined = beside(&pairs, &with_filtered(&node.output, filters))?;
        if let JoinKind::Mark(mark) = join.kind {
            joined.columns.push((mark, gpu.upload_array(&BooleanArray::from(matched))?));
        }
        joined.filtered(gpu, &[], filters, &node.output)
    }

    pub(super) fn rules_join_on_cpu(&self, node: &Node, join: &RulesJoin) -> Result<LogicalPlan> {
        let whole = |input: &Node| -> Result<RecordBatch> {
            let empty =
                input.output.iter().map(|&id| arrow::array::new_empty_array(&self.query.columns[id].ty));
            // A stream keeps a table's order. In another each time, its rules would all be looked up anew.
            let batches = self.stream(input)?.collect::<Result<Vec<_>>>()?;
            Ok(concat_batches(&cpu::batch(&input.output, empty.collect(), 0).schema(), &batches)?)
        };
        let sides = [whole(&node.inputs[0])?, whole(&node.inputs[1])?];
        let values = |side: usize| Evaluator::new(join.arguments[side], &sides[side])?.evaluate(&sides[side]);
        let rows = |side: usize| sides[side].num_rows();
        let device = match self.context.mode {
            DeviceMode::Auto | DeviceMode::Both if rows(join.text_side()) >= MIN_GPU_DOCUMENTS => {
                self.context.database.rules_device(self.context.mode, rows(1 - join.text_side()))?
            }
            _ => Device::Cpu,
        };
        self.gpu_helped.update(|helped| helped || !matches!(device, Device::Cpu));
        let mut pairs = self.matching_pairs(join, [values(0)?, values(1)?], device)?;

        // The columns `ids` of the pairs. One that neither side has is the mark.
        let inputs = [&node.inputs[0].output, &node.inputs[1].output];
        let beside = |pairs: &Pairs, ids: &[Id], marks: &[bool]| -> Result<Vec<RecordBatch>> {
            let batch = |first: usize| {
                let range = first..pairs[0].len().min(first + BATCH_ROWS);
                let column = |id: &Id| -> Result<ArrayRef> {
                    let place =
                        (0..2).find_map(|side| Some((side, inputs[side].iter().position(|own| own == id)?)));
                    let Some((side, index)) = place else {
                        return Ok(Arc::new(BooleanArray::from(marks[range.clone()].to_vec())));
                    };
                    let rows = pairs[side][range.clone()].iter().map(|&row| (row != NO_ROW).then_some(row));
                    Ok(take(sides[side].column(index), &rows.collect::<UInt32Array>(), None)?)
                };
                Ok(cpu::batch(ids, ids.iter().map(column).collect::<Result<_>>()?, range.len()))
            };
            (0..pairs[0].len()).into_par_iter().step_by(BATCH_ROWS).map(batch).collect()
        };
        if !join.residual.is_empty() {
            let (all, mut passed) = (Expr::all(join.residual.iter().copied().cloned().collect()), Vec::new());
            for (batch, first) in beside(&pairs, &all.columns(), &[])?.iter().zip((0..).step_by(BATCH_ROWS)) {
                let passes = Evaluator::new(&all, batch)?.evaluate(batch)?;
                passed.extend(
                    (first..).zip(passes.as_boolean()).filter(|row| row.1 == Some(true)).map(|row| row.0),
                );
            }
            pairs = only(pairs, &passed);
        }
        let (pairs, matched) = join.rows(pairs, [sides[0].num_rows(), sides[1].num_rows()]);
        self.plan_of(&beside(&pairs, &node.output, &matched)?, &node.output)
    }
}
