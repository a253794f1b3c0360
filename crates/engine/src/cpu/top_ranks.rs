//! Drops the rows that cannot be among a window's first ranks, as they pass, so that few are left to sort.
//!
//! **Invariant:** a row is dropped only behind as many of its partition as are wanted, which have passed. So a row that
//! passes keeps its rank if that is wanted, and otherwise still has one that is not.

use std::{
    cmp::Ordering,
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use arrow::{
    array::{ArrayRef, BooleanArray},
    compute::SortOptions,
    row::{RowConverter, Rows, SortField},
};
use datafusion::logical_expr::{self as df, ColumnarValue, Filter, LogicalPlan};
use hashbrown::HashMap;
use parking_lot::RwLock;

use super::probe::predicate;
use crate::{
    Result,
    plan::{RankLimit, SortKey},
};

/// The keys that are kept take memory outside any limit. Beyond this many, further partitions pass whole.
const MAX_KEYS: usize = 1 << 16;
/// With more ranks than a fair part of a batch, rows in the opposite order would all enter.
const MAX_RANK: usize = 2048;

/// The first keys so far. A number tells equal ones apart, unless they count as one.
type Leaders = BTreeSet<(Box<[u8]>, u64)>;

#[derive(Default)]
struct Standings {
    partitions: HashMap<Box<[u8]>, Leaders>,
    entered: u64,
}

struct Contest {
    limit: RankLimit,
    directions: Vec<SortOptions>,
    standings: RwLock<Standings>,
    /// A row that is dropped adds one, and a row that passes takes one. Below zero, all pass untested.
    credit: AtomicI64,
}

/// Bytes in the order of the rows.
fn rows(columns: &[ArrayRef], options: impl Iterator<Item = SortOptions>) -> Result<Rows> {
    let field =
        |(column, options): (&ArrayRef, _)| SortField::new_with_options(column.data_type().clone(), options);
    Ok(RowConverter::new(columns.iter().zip(options).map(field).collect())?.convert_columns(columns)?)
}

impl Contest {
    /// How a key compares with the last that is wanted.
    fn place(&self, key: &[u8], leaders: Option<&Leaders>) -> Ordering {
        let last = leaders.filter(|leaders| leaders.len() >= self.limit.most).and_then(BTreeSet::last);
        last.map_or(Ordering::Less, |last| key.cmp(&last.0))
    }

    /// `columns` are the partition's keys and then the order's.
    fn passes(&self, columns: &[ArrayRef]) -> Result<BooleanArray> {
        if self.credit.load(Relaxed) < 0 {
            return Ok(vec![true; columns[0].len()].into());
        }
        let RankLimit { most, dense } = self.limit;
        let (partition, order) = columns.split_at(columns.len() - self.directions.len());
        let keys = rows(order, self.directions.iter().copied())?;
        let partitions =
            (!partition.is_empty()).then(|| rows(partition, std::iter::repeat(SortOptions::default())));
        let partitions = partitions.transpose()?;
        let partition = |row| partitions.as_ref().map_or(&[][..], |rows| rows.row(row).data());

        // Most rows change nothing, and those need only the shared lock.
        let (standings, mut entrants) = (self.standings.read(), Vec::new());
        let has_room =
            |standings: &Standings| (standings.partitions.len() + 1).saturating_mul(most) <= MAX_KEYS;
        let mut passes = |row| {
            let leaders = standings.partitions.get(partition(row));
            let place = self.place(keys.row(row).data(), leaders);
            if place.is_lt() && (leaders.is_some() || has_room(&standings)) {
                entrants.push(row);
            }
            place.is_le()
        };
        let mut passing: Vec<bool> = (0..keys.num_rows()).map(&mut passes).collect();
        drop(standings);

        if !entrants.is_empty() {
            let standings = &mut *self.standings.write();
            // Where the latest rows are wanted, the last of a batch spare the others from entering.
            for row in entrants.into_iter().rev() {
                let (key, leaders) = (keys.row(row).data(), standings.partitions.get(partition(row)));
                let place = self.place(key, leaders);
                passing[row] = place.is_le();
                if place.is_lt() && (leaders.is_some() || has_room(standings)) {
                    standings.entered += u64::from(!dense);
                    let leaders = standings.partitions.entry(partition(row).into()).or_default();
                    leaders.insert((key.into(), standings.entered));
                    if leaders.len() > most {
                        leaders.pop_last();
                    }
                }
            }
        }
        let dropped = passing.iter().filter(|passes| !**passes).count();
        self.credit.fetch_add(2 * dropped as i64 - passing.len() as i64, Relaxed);
        Ok(passing.into())
    }
}

/// `input` without most of the rows beyond `limit`. `columns` are the partition's keys, and then those of `order`.
pub(super) fn thinned(
    input: LogicalPlan,
    columns: Vec<df::Expr>,
    order: &[SortKey],
    limit: RankLimit,
) -> Result<LogicalPlan> {
    if order.is_empty() || limit.most > MAX_RANK {
        return Ok(input);
    }
    let direction = |key: &SortKey| SortOptions::new(key.descending, key.nulls_first);
    let directions: Vec<SortOptions> = order.iter().map(direction).collect();
    let test = predicate(columns, move || {
        let contest = Contest {
            limit,
            directions: directions.clone(),
            standings: RwLock::default(),
            credit: (2 * MAX_KEYS as i64).into(),
        };
        Arc::new(move |args| {
            let columns = args.args.iter().map(|arg| arg.to_array(args.number_rows));
            Ok(ColumnarValue::Array(Arc::new(contest.passes(&columns.collect::<Result<Vec<_>, _>>()?)?)))
        })
    });
    Ok(LogicalPlan::Filter(Filter::try_new(test, Arc::new(input))?))
}

#[cfg(test)]
mod tests {
    use arrow::{array::Int64Array, datatypes::DataType};

    use super::*;
    use crate::{
        Canceller,
        cpu::{Memory, batch, collect, expr::column, of_batches},
        plan::Columns,
    };

    #[test]
    fn a_second_run_remembers_nothing_of_the_first() {
        let mut columns = Columns::default();
        let id = columns.fresh("score", DataType::Int64);
        let scores = batch(&[id], vec![Arc::new(Int64Array::from(vec![1, 2, 3]))], 3);
        let order = [SortKey { expr: columns.expr(id), descending: false, nulls_first: false }];
        let input = of_batches(&[scores], &[(id, 0)], &columns).unwrap();
        let plan = thinned(input, vec![column(id)], &order, RankLimit { most: 3, dense: false }).unwrap();
        for _ in 0..3 {
            let passed =
                collect(plan.clone(), false, &Memory::new(None).unwrap(), &Canceller::new()).unwrap();
            assert_eq!(passed.iter().map(|batch| batch.num_rows()).sum::<usize>(), 3);
        }
    }
}
