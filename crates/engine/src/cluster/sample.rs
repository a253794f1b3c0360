//! The planner's statistics of large tables come from samples, since a coordinator has no room for their columns.

use std::sync::Arc;

use basalt_store::Table;

use super::assign::Part;
use crate::{Database, Result, plan::Query};

const SAMPLED_SEGMENTS: usize = 8;
const ROWS_OF_EACH: usize = 1 << 19;

/// Rows from the table's start to its end. Small segments, which come and go with each write, are passed over.
fn sampled(segment_rows: &[usize]) -> Vec<Part> {
    let largest = segment_rows.iter().copied().max().unwrap_or(0);
    let large: Vec<usize> = (0..segment_rows.len()).filter(|&it| segment_rows[it] * 16 >= largest).collect();
    let count = large.len().min(SAMPLED_SEGMENTS);
    let part = |nth: usize| {
        let segment = large[nth * (large.len() - 1) / (count - 1).max(1)];
        let (rows, taken) = (segment_rows[segment], segment_rows[segment].min(ROWS_OF_EACH));
        (segment, if nth + 1 == count { rows - taken..rows } else { 0..taken })
    };
    (0..count).map(part).collect()
}

/// Has the columns of large tables described by samples, if the database has a cluster.
pub(crate) fn sample_large_tables(database: &Database, query: &mut Query) -> Result<()> {
    let Some(cluster) = database.cluster() else { return Ok(()) };
    let least_rows = cluster.split_rows.max((SAMPLED_SEGMENTS * ROWS_OF_EACH) as u64);
    let mut samples: Vec<(Arc<Table>, Arc<Table>)> = Vec::new();
    for (table, _) in query.columns.iter_mut().filter_map(|column| column.origin.as_mut()) {
        if let Some((_, sample)) = samples.iter().find(|known| Arc::ptr_eq(&known.0, table)) {
            *table = sample.clone();
        } else if table.rows() >= least_rows && table.is_committed() {
            let portion = table.portion(sampled(table.segment_rows()));
            let sample =
                cluster.samples.open(database.store(), &super::folder_of(database)?, portion)?.table.clone();
            samples.push((std::mem::replace(table, sample.clone()), sample));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_spans_its_table() {
        let mut segments = vec![1 << 20; 1000];
        segments.extend([700, 3]);
        let parts = sampled(&segments);
        assert_eq!(parts.len(), SAMPLED_SEGMENTS);
        assert_eq!((&parts[0], &parts[7]), (&(0, 0..1 << 19), &(999, 1 << 19..1 << 20)));
        assert_eq!(sampled(&[10]), [(0, 0..10)]);
    }
}
