//! The rows that may be among the first few of their partition, found without sorting the others.
//!
//! A sample's k-th value in a partition comes no earlier than the partition's own, so no later row is wanted.

use arrow::datatypes::DataType;
use basalt_operators::{Condition, KeyPair, RowIds, Term};

use super::{Scope, window::Frames};
use crate::{
    Result,
    plan::{Comparison, Expr, RankLimit, SortKey},
};

/// Fewer rows are sorted sooner than they are sampled.
const MIN_ROWS: usize = 1 << 16;
/// The sample has one row in this many, which leaves about as many rows for each that is wanted.
const STEP: usize = 61;

impl Scope<'_> {
    /// At least the rows within `limit` in an order that starts with `first`, or `None` for all.
    pub fn leading_rows(
        &self,
        partition: &[Expr],
        first: &SortKey,
        limit: RankLimit,
    ) -> Result<Option<RowIds>> {
        let (gpu, rows) = (self.gpu, self.relation.rows);
        if rows < MIN_ROWS.max(limit.most.saturating_mul(STEP * 4)) {
            return Ok(None);
        }
        let columns = self.columns(partition.iter().chain([&first.expr]))?;
        let (mut sample, sampled) = (columns.clone(), gpu.every_nth_row(rows, STEP)?);
        gpu.take(&mut sample, &sampled)?;
        let (descending, nulls_first) = (first.descending, first.nulls_first);
        let order =
            basalt_operators::SortKey { column: sample[partition.len()].clone(), descending, nulls_first };
        let frames = Frames::new(gpu, gpu.window(sampled.len(), &sample[..partition.len()], &[order])?);
        let rank = if limit.dense { frames.dense_rank()? } else { frames.row_number()? };
        let is_last =
            rank.compare(gpu, Comparison::Equal, Term::exact(DataType::Int64, limit.most as i128))?;
        let lasts = self.true_rows(sampled.len(), is_last)?;
        // Without enough partitions that are large, the test would drop next to nothing.
        if lasts.as_ref().is_some_and(RowIds::is_empty) {
            return Ok(None);
        }
        gpu.take(&mut sample, &frames.window.order)?;
        lasts.map(|lasts| gpu.take(&mut sample, &lasts)).transpose()?;

        let pair = |index: usize| KeyPair {
            left: columns[index].clone(),
            right: sample[index].clone(),
            nulls_equal: true,
        };
        let pairs: Vec<KeyPair> = (0..partition.len()).map(pair).collect();
        let mut bound = sample[partition.len()].clone();
        gpu.take([&mut bound], &gpu.any_match(rows, sample[0].rows(), &pairs)?)?;
        let comparison = if descending { Comparison::GreaterOrEqual } else { Comparison::LessOrEqual };
        let with_null =
            Term::column(&bound).null_test().or(Term::exact(DataType::Boolean, nulls_first.into()));
        let leads = Term::column(&columns[partition.len()]).compare(gpu, comparison, Term::column(&bound))?;
        self.true_rows(rows, leads.coalesce(with_null))
    }

    fn true_rows(&self, rows: usize, predicate: Term) -> Result<Option<RowIds>> {
        let flags = Term::null(DataType::Boolean).unless(predicate, Term::exact(DataType::Boolean, 1));
        Ok(self.gpu.select(rows, &Condition::not_null(&self.gpu.evaluate(rows, flags)?))?)
    }
}
