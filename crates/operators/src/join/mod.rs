//! Joins of every kind. The smaller side is indexed, whichever side that is.

mod index;
mod pairs;

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::Domain;

use self::{index::Index, pairs::Pairs};
use crate::{Condition, DeviceColumn, Error, Gpu, KeyPair, Result, RowIds, gpu::checked_rows, mask::Mask};

/// Pairs meet a residual condition this many at a time, so that only those that pass need room.
const PAIR_BATCH: u64 = 1 << 26;

/// Given left and right rows, selects the pairs that pass; `None` is all of them.
pub type Residual<'a, E> = &'a dyn Fn(&RowIds, &RowIds) -> Result<Option<RowIds>, E>;

/// What makes two rows match. With no keys and no residual, all do.
pub struct Join<'a, E> {
    pub left_rows: usize,
    pub right_rows: usize,
    pub keys: &'a [KeyPair],
    pub residual: Option<Residual<'a, E>>,
}

/// The sides whose rows are kept although they match nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keep {
    pub left: bool,
    pub right: bool,
}

/// A side's `None` is each of its rows once, in order.
pub struct Joined {
    pub rows: usize,
    pub left: Option<RowIds>,
    pub right: Option<RowIds>,
}

/// An index of one side, and each row of the other side's match in it.
struct Probed {
    index: Index,
    matches: RowIds,
    mask: Mask,
}

/// What the keys alone match.
enum Candidates {
    /// No key repeats on the build side.
    Unique(Box<Probed>),
    Many(Pairs),
}

impl<E> Join<'_, E> {
    fn builds_left(&self) -> bool {
        // A side known to be unique needs no lists of duplicates, which is worth a larger index.
        let cost = |rows: usize, left| if self.is_unique(left) { rows } else { rows * 2 };
        cost(self.left_rows, true) < cost(self.right_rows, false)
    }

    fn is_unique(&self, left: bool) -> bool {
        self.keys.iter().any(|key| {
            let column = if left { &key.left } else { &key.right };
            column.is_unique() && !(key.nulls_equal && column.nullable())
        })
    }

    /// Turns (left, right) into (probe, build), and back.
    fn orient<T>(&self, a: T, b: T) -> (T, T) {
        if self.builds_left() { (b, a) } else { (a, b) }
    }
}

impl Gpu {
    /// An inner, outer or cross join.
    pub fn join<E: From<Error>>(&self, join: &Join<E>, keep: Keep) -> Result<Joined, E> {
        let (keep_probe, keep_build) = join.orient(keep.left, keep.right);
        if let ((rows @ 1.., 1), [], None) =
            (join.orient(join.left_rows, join.right_rows), join.keys, join.residual)
        {
            let (left, right) = join.orient(None, Some(self.any_match(rows, 1, &[])?));
            return Ok(Joined { rows, left, right });
        }
        let candidates = self.candidates(join)?;
        if let (Candidates::Unique(probed), None, false) = (&candidates, join.residual, keep_build) {
            let (probe, build) = if keep_probe { (None, probed.matches.clone()) } else { self.hits(probed)? };
            let build = build.with_distinct(join.is_unique(!join.builds_left()));
            let rows = build.len();
            let (left, right) = join.orient(probe, Some(build));
            return Ok(Joined { rows, left, right });
        }
        if let (Candidates::Many(pairs), None) = (&candidates, join.residual) {
            checked_rows(pairs.count)?;
        }

        let (mut lefts, mut rights) = (Vec::new(), Vec::new());
        self.each_batch(join, &candidates, |left, right| {
            lefts.push(left);
            rights.push(right);
            checked_rows(lefts.iter().map(|ids| ids.len() as u64).sum()).map(drop)
        })?;
        let unmatched_left = keep.left.then(|| self.unmatched(&lefts, join.left_rows)).transpose()?;
        let unmatched_right = keep.right.then(|| self.unmatched(&rights, join.right_rows)).transpose()?;
        if let Some(unmatched) = unmatched_left {
            rights.push(self.missing_ids(unmatched.len())?);
            lefts.push(unmatched);
        }
        if let Some(unmatched) = unmatched_right {
            lefts.push(self.missing_ids(unmatched.len())?);
            rights.push(unmatched);
        }
        let (left, right) = (self.concat_ids(&lefts)?, self.concat_ids(&rights)?);
        let (left, right) =
            (left.with_distinct(join.is_unique(false)), right.with_distinct(join.is_unique(true)));
        Ok(Joined { rows: left.len(), left: Some(left), right: Some(right) })
    }

    /// A column of the left side that is NULL where a row matches nothing: for semi, anti and mark joins.
    pub fn matched<E: From<Error>>(&self, join: &Join<E>) -> Result<DeviceColumn, E> {
        let ones = |code, rows| {
            DeviceColumn::constant(Arc::new(Domain::of_range(DataType::UInt64, 1, 1, code == 0)), code, rows)
        };
        if join.left_rows == 0 || join.right_rows == 0 || (join.keys.is_empty() && join.residual.is_none()) {
            return Ok(ones((join.right_rows > 0).into(), join.left_rows));
        }
        if join.residual.is_some() {
            let flags = self.new_flags(join.left_rows)?;
            self.each_batch(join, &self.candidates(join)?, |left, _| self.set_flags(&flags, &left))?;
            return Ok(flags);
        }
        // Without a residual no pair is ever listed, so duplicates cost nothing.
        let Probed { index, matches, .. } = self.probe(join)?;
        if !join.builds_left() {
            return Ok(ones(1, join.right_rows).through(&matches));
        }
        let flags = self.new_flags(join.left_rows)?;
        self.set_flags(&flags, &matches)?;
        Ok(flags.through(&index.representatives))
    }

    /// For each left row, some right row with the same keys, or a missing row.
    pub fn any_match(&self, left_rows: usize, right_rows: usize, keys: &[KeyPair]) -> Result<RowIds> {
        if keys.is_empty() {
            let ids = self.new_ids(left_rows, right_rows)?.with_missing(right_rows == 0);
            self.lease.fill(&ids.buffer, 0, left_rows * 4, if right_rows == 0 { 0xff } else { 0 })?;
            return Ok(ids);
        }
        assert!(
            keys.iter().all(|key| (key.left.rows(), key.right.rows()) == (left_rows, right_rows)),
            "keys are of their sides"
        );
        let (build, probe) = self.join_keys(
            &keys.iter().map(|key| (&key.right, &key.left, key.nulls_equal)).collect::<Vec<_>>(),
        )?;
        Ok(self.find(&self.index(build, right_rows)?, &probe, left_rows)?.0)
    }

    fn probe<E>(&self, join: &Join<E>) -> Result<Probed> {
        let (probe_rows, build_rows) = join.orient(join.left_rows, join.right_rows);
        let mut pairs = Vec::new();
        for key in join.keys {
            let (probe, build) = join.orient(&key.left, &key.right);
            assert_eq!((probe.rows(), build.rows()), (probe_rows, build_rows), "keys are of their sides");
            pairs.push((build, probe, key.nulls_equal));
        }
        let (build_key, probe_key) = self.join_keys(&pairs)?;
        let index = self.index(build_key, build_rows)?;
        let (matches, mask) = self.find(&index, &probe_key, probe_rows)?;
        Ok(Probed { index, matches, mask })
    }

    fn candidates<E>(&self, join: &Join<E>) -> Result<Candidates> {
        let (probe_rows, build_rows) = join.orient(join.left_rows, join.right_rows);
        if join.keys.is_empty() || probe_rows == 0 || build_rows == 0 {
            return Ok(Candidates::Many(Pairs::cross(probe_rows, build_rows)));
        }
        let probed = self.probe(join)?;
        if join.is_unique(join.builds_left()) || self.lease.read(&probed.index.repeated)? == 0 {
            return Ok(Candidates::Unique(Box::new(probed)));
        }
        Ok(Candidates::Many(self.count_pairs(&probed.index.representatives, probed.matches)?))
    }

    /// The probe rows that match (`None` is all), and their matches.
    fn hits(&self, probed: &Probed) -> Result<(Option<RowIds>, RowIds)> {
        let matches = probed.matches.clone().with_missing(false);
        let Some(hits) = self.masked_rows(&probed.mask)? else { return Ok((None, matches)) };
        let [matches] = self.compose([&matches], &hits)?;
        Ok((Some(hits), matches))
    }

    /// Passes the left and right rows of the matching pairs to `accept`, in at least one batch.
    fn each_batch<E: From<Error>>(
        &self,
        join: &Join<E>,
        candidates: &Candidates,
        mut accept: impl FnMut(RowIds, RowIds) -> Result<()>,
    ) -> Result<(), E> {
        let mut offer = |probe, build| -> Result<(), E> {
            let (left, right) = join.orient(probe, build);
            let [left, right] =
                match join.residual.map(|residual| residual(&left, &right)).transpose()?.flatten() {
                    Some(passed) => self.compose([&left, &right], &passed)?,
                    None => [left, right],
                };
            Ok(accept(left, right)?)
        };
        match candidates {
            Candidates::Unique(probed) => {
                let (probe, build) = self.hits(probed)?;
                offer(self.or_all(probe, probed.matches.len())?, build)
            }
            Candidates::Many(pairs) => {
                let batch = if join.residual.is_some() { PAIR_BATCH } else { pairs.count.max(1) };
                (0..pairs.count.max(1)).step_by(batch as usize).try_for_each(|first| {
                    let (probe, build) =
                        self.write_pairs(pairs, first, batch.min(pairs.count - first) as usize)?;
                    offer(probe, build)
                })
            }
        }
    }

    fn unmatched(&self, matched: &[RowIds], rows: usize) -> Result<RowIds> {
        let flags = self.new_flags(rows)?;
        matched.iter().try_for_each(|ids| self.set_flags(&flags, ids))?;
        self.or_all(self.select(rows, &Condition::not_null(&flags).negated())?, rows)
    }
}
