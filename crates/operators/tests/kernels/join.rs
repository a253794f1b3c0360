//! Joins of every kind, on every form of index.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::DataType::*;
use basalt_column::SEGMENT_ROWS;
use basalt_operators::{
    Comparison, Condition, DeviceColumn, Error, Join, Keep, KeyPair, Residual, RowIds, Term,
};

use crate::{
    case::{Case, SIZES, assert_same, each_size},
    data::{Data, Kind, Value, WIDE, tuple},
};

type Pair = (Option<usize>, Option<usize>);

#[derive(Default)]
struct Inputs {
    rows: [usize; 2],
    keys: [Vec<Data>; 2],
    nulls_equal: Vec<bool>,
    /// The sides whose first key is declared unique.
    unique: [bool; 2],
    /// Whether a pair also needs the left row's number to be at most the right one's.
    residual: bool,
}

impl Inputs {
    fn on(left: Data, right: Data) -> Inputs {
        let rows = [left.len(), right.len()];
        Inputs { rows, keys: [vec![left], vec![right]], nulls_equal: vec![false], ..Inputs::default() }
    }

    /// Sides that share some of their `distinct` tuples.
    fn random(case: &mut Case, kinds: &[Kind], rows: [usize; 2], distinct: usize) -> Inputs {
        let mut inputs = Inputs { rows, residual: case.rng.u8(..4) == 0, ..Inputs::default() };
        let picks = [0, 1].map(|side| {
            let first = side * distinct / 4;
            Vec::from_iter((0..rows[side]).map(|_| first + case.rng.usize(..distinct)))
        });
        for kind in kinds {
            let mut pool = kind.pool(&mut case.rng, distinct * 2);
            for _ in 0..case.rng.u8(..3) {
                pool.values[case.rng.usize(..distinct)] = Value::Null;
            }
            inputs.nulls_equal.push(case.rng.bool());
            (0..2).for_each(|side| inputs.keys[side].push(pool.take(picks[side].clone())));
        }
        inputs
    }

    fn matching_pairs(&self) -> Vec<(usize, usize)> {
        let mut rights = BTreeMap::<_, Vec<usize>>::new();
        (0..self.rows[1])
            .for_each(|right| rights.entry(tuple(&self.keys[1], right)).or_default().push(right));
        let mut pairs = Vec::new();
        for left in 0..self.rows[0] {
            let key = tuple(&self.keys[0], left);
            if key.iter().zip(&self.nulls_equal).all(|(value, &equal)| equal || !value.is_null()) {
                let rights = rights.get(&key).into_iter().flatten();
                pairs.extend(
                    rights.filter(|&&right| !self.residual || left <= right).map(|&right| (left, right)),
                );
            }
        }
        pairs
    }

    /// Checks each of the joins that `keeps` lists, and the semi join.
    fn check(&self, case: &mut Case, keeps: &[(bool, bool)], what: impl std::fmt::Debug) {
        let mut keys = Vec::new();
        for (index, &nulls_equal) in self.nulls_equal.iter().enumerate() {
            let [left, right] = [0, 1].map(|side| match self.unique[side] && index == 0 {
                true => case.stored(&self.keys[side][index]).known_unique(true),
                false => case.column(&self.keys[side][index]),
            });
            keys.push(KeyPair { left, right, nulls_equal });
        }
        let numbers = self.rows.map(|rows| case.stored(&Data::row_numbers(rows)).known_unique(true));
        let gpu = &case.gpu;
        let taken = |side: usize, ids: Option<&RowIds>| -> DeviceColumn {
            let mut column = numbers[side].clone();
            ids.into_iter().for_each(|ids| gpu.take([&mut column], ids).unwrap());
            column
        };
        let residual: Residual<Error> = &|left, right| {
            let [a, b] = [taken(0, Some(left)), taken(1, Some(right))].map(|column| Term::column(&column));
            let passes = a.compare(gpu, Comparison::LessOrEqual, b)?;
            gpu.select(left.len(), &Condition::between(&gpu.evaluate(left.len(), passes)?, 2, 2))
        };
        let [left_rows, right_rows] = self.rows;
        let join = Join { left_rows, right_rows, keys: &keys, residual: self.residual.then_some(residual) };

        let pairs = self.matching_pairs();
        let (lefts, rights): (BTreeSet<usize>, BTreeSet<usize>) = pairs.iter().copied().unzip();
        for &(left, right) in keeps {
            let mut expected: Vec<Pair> =
                pairs.iter().map(|&(left, right)| (Some(left), Some(right))).collect();
            expected.extend(
                (0..left_rows).filter(|row| left && !lefts.contains(row)).map(|row| (Some(row), None)),
            );
            expected.extend(
                (0..right_rows).filter(|row| right && !rights.contains(row)).map(|row| (None, Some(row))),
            );
            expected.sort_unstable();

            let joined = gpu.join(&join, Keep { left, right }).unwrap();
            let [a, b] = [taken(0, joined.left.as_ref()), taken(1, joined.right.as_ref())].map(|column| {
                let rows = Vec::from_iter(
                    case.values(&column).iter().map(|row| row.exact().map(|row| row as usize)),
                );
                assert_eq!(rows.len(), joined.rows);
                // Later operators trust this claim.
                if column.is_unique() {
                    assert_eq!(
                        BTreeSet::from_iter(rows.iter().flatten()).len(),
                        rows.iter().flatten().count()
                    );
                }
                rows
            });
            let mut actual: Vec<Pair> = a.into_iter().zip(b).collect();
            actual.sort_unstable();
            assert_same(&actual, &expected, (&what, left, right));
        }

        let matched = gpu.matched(&join).unwrap();
        for semi in [true, false] {
            let condition = Condition::not_null(&matched);
            let rows = gpu.select(left_rows, &if semi { condition } else { condition.negated() }).unwrap();
            let rows = rows.map_or_else(|| (0..left_rows).collect(), |rows| case.ids(&rows));
            let expected = Vec::from_iter((0..left_rows).filter(|row| lefts.contains(row) == semi));
            assert_same(&rows, &expected, (&what, semi));
        }
    }
}

const EVERY_KEEP: [(bool, bool); 4] = [(false, false), (true, false), (false, true), (true, true)];

#[test]
fn direct_packed_and_wide_keys_at_every_size() {
    each_size(&SIZES, |case| {
        for kinds in [&[Kind::Dense][..], &[Kind::Spread(40)], &[Kind::Spread(40), Kind::Spread(64)]] {
            let other = case.rng.usize(..=case.rows * 2);
            let inputs = Inputs::random(case, kinds, [case.rows, other], case.rows / 2 + 1);
            let keep = case.rng.choice(EVERY_KEEP).unwrap();
            inputs.check(case, &[keep], kinds);
        }
    });
}

#[test]
fn keys_of_every_type_with_either_side_built() {
    each_size(&[3, 70], |case| {
        for kind in Kind::all() {
            for rows in [[case.rows, 200], [200, case.rows]] {
                Inputs::random(case, std::slice::from_ref(&kind), rows, 40).check(
                    case,
                    &EVERY_KEEP,
                    (&kind, rows),
                );
            }
        }
    });
}

#[test]
fn keys_of_several_columns() {
    each_size(&[1, 33, 600], |case| {
        let mixed = [Utf8View, Float64, WIDE, Boolean].map(Kind::Any).to_vec();
        let text = vec![Kind::Any(Utf8View), Kind::Dense];
        for kinds in [mixed, text, vec![Kind::Spread(31); 2], vec![Kind::Spread(2); 14]] {
            Inputs::random(case, &kinds, [case.rows, 300], 50).check(case, &EVERY_KEEP, &kinds);
        }
    });
}

#[test]
fn unique_sides_whether_declared_or_not() {
    each_size(&[40, 1025], |case| {
        for kind in [Kind::Dense, Kind::Spread(40), Kind::Spread(64)] {
            let pool = kind.pool(&mut case.rng, case.rows);
            let (unique, many) = (pool.take(0..case.rows * 3 / 4), pool.sample(&mut case.rng, case.rows));
            for (declared, residual) in [(false, false), (true, false), (true, true)] {
                let inputs = Inputs {
                    unique: [declared, false],
                    residual,
                    ..Inputs::on(unique.clone(), many.clone())
                };
                inputs.check(case, &EVERY_KEEP, &kind);
                let inputs = Inputs {
                    unique: [false, declared],
                    residual,
                    ..Inputs::on(many.clone(), unique.clone())
                };
                inputs.check(case, &EVERY_KEEP, &kind);
            }
            Inputs { unique: [true; 2], ..Inputs::on(pool, unique) }.check(case, &EVERY_KEEP, &kind);
        }
    });
}

#[test]
fn a_unique_column_of_floats_may_hold_both_zeros() {
    each_size(&[3], |case| {
        let floats = |values: [f64; 3]| Data { data_type: Float64, values: values.map(Value::Float).into() };
        let inputs = Inputs::on(floats([0.0, 1.0, 1.0]), floats([-0.0, 0.0, 1.0]));
        Inputs { unique: [false, true], ..inputs }.check(case, &EVERY_KEEP, "zeros");
    });
}

#[test]
fn sides_whose_ranges_differ() {
    each_size(&[100], |case| {
        let far = 10i128.pow(30);
        for other in
            [vec![-5, -1], vec![99, 400], vec![7, far, -far], vec![far, far + 1], vec![3, 3 + (1 << 64)]]
        {
            let (near, other) = (Data::exact(WIDE, 0..100), Data::exact(WIDE, other));
            for copies in [1, 200] {
                let other = other.take((0..other.len() * copies).map(|row| row % other.len()));
                Inputs::on(near.clone(), other.clone()).check(case, &EVERY_KEEP, other.values.last());
            }
        }
    });
}

#[test]
fn cross_joins() {
    each_size(&[0, 1, 33, 1025], |case| {
        for (other, residual) in [(0, false), (0, true), (1, false), (7, false), (40, true)] {
            Inputs { rows: [case.rows, other], residual, ..Inputs::default() }.check(
                case,
                &EVERY_KEEP,
                other,
            );
        }
    });
}

#[test]
fn one_key_with_very_many_duplicates() {
    each_size(&[5000], |case| {
        for kind in [Kind::Dense, Kind::Spread(40), Kind::Spread(64)] {
            let pool = kind.pool(&mut case.rng, 3);
            let build = pool.take((0..case.rows).map(|row| usize::from(row == 77)));
            let probe =
                pool.take((0..case.rows + 1).map(|row| if row % 2500 == 0 { 0 } else { 2 - row % 2 }));
            Inputs::on(probe, build).check(case, &[(true, true)], kind);
        }
    });
}

#[test]
fn too_many_pairs_are_an_error_but_a_semi_join_never_lists_them() {
    each_size(&[70_000], |case| {
        let same = case.stored(&Data::exact(Int32, vec![7; case.rows]));
        let keys = [KeyPair { left: same.clone(), right: same, nulls_equal: false }];
        for keys in [&keys[..], &[]] {
            let join = Join::<Error> { left_rows: case.rows, right_rows: case.rows, keys, residual: None };
            assert!(matches!(case.gpu.join(&join, Keep::default()), Err(Error::TooManyRows(4_900_000_000))));
            assert!(!case.values(&case.gpu.matched(&join).unwrap()).iter().any(Value::is_null));
        }
    });
}

#[test]
fn a_segment_and_a_row() {
    each_size(&[SEGMENT_ROWS + 1], |case| {
        let pool = Kind::Spread(40).pool(&mut case.rng, 2000);
        let build = pool.take((0..300).map(|row| 2 + row / 2));
        Inputs::on(pool.sample(&mut case.rng, case.rows), build).check(case, &[(false, true)], "many chunks");
    });
}

#[test]
fn a_residual_sees_the_pairs_in_batches() {
    each_size(&[13_100], |case| {
        let (gpu, rights) = (&case.gpu, 5200);
        let [left, right] = [case.rows, rights].map(|rows| case.stored(&Data::exact(Int32, vec![7; rows])));
        let keys = [KeyPair { left, right, nulls_equal: false }];
        let (numbers, batches) = (case.stored(&Data::row_numbers(case.rows)), std::cell::Cell::new(0));
        // Only the pairs with right row 3 pass.
        let residual: Residual<Error> = &|_, right| {
            batches.set(batches.get() + 1);
            let mut numbers = numbers.clone();
            gpu.take([&mut numbers], right)?;
            gpu.select(right.len(), &Condition::between(&numbers, 4, 4))
        };
        for keys in [&keys[..], &[]] {
            let join = Join { left_rows: case.rows, right_rows: rights, keys, residual: Some(residual) };
            let joined = gpu.join(&join, Keep::default()).unwrap();
            assert_same(&case.ids(&joined.left.unwrap()), &Vec::from_iter(0..case.rows), "left rows");
            assert_same(&case.ids(&joined.right.unwrap()), &vec![3; case.rows], "right rows");
            assert_eq!(batches.take(), 2);
        }
    });
}
