//! Sort and top-k. Ties keep their order, so there is exactly one right permutation.

use std::cmp::Ordering;

use arrow::datatypes::DataType::*;
use basalt_column::SEGMENT_ROWS;
use basalt_device::abi::{SORT_ITEMS_32, SORT_ITEMS_64, SORT_THREADS};
use basalt_operators::SortKey;

use crate::{
    case::{Case, SIZES, assert_same, each_size},
    data::{Data, Kind, WIDE},
};

const TILE_32: usize = (SORT_THREADS * SORT_ITEMS_32) as usize;
const TILE_64: usize = (SORT_THREADS * SORT_ITEMS_64) as usize;
const ALL: &[usize] = &[usize::MAX];

/// Sorts by `data`, each column in a random direction, once for each limit.
fn check(case: &mut Case, data: &[Data], limits: &[usize], what: impl std::fmt::Debug) {
    let key = |data| SortKey {
        column: case.column(data),
        descending: case.rng.bool(),
        nulls_first: case.rng.bool(),
    };
    let keys: Vec<SortKey> = data.iter().map(key).collect();
    let mut expected: Vec<usize> = (0..case.rows).collect();
    expected.sort_by(|&a, &b| {
        let order = |(data, key): (&Data, &SortKey)| {
            let (a, b) = (&data.values[a], &data.values[b]);
            let reversed = if a.is_null() || b.is_null() { key.nulls_first } else { key.descending };
            if reversed { b.cmp(a) } else { a.cmp(b) }
        };
        data.iter().zip(&keys).map(order).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    });
    for &limit in limits {
        let order = case.ids(&case.gpu.sort(case.rows, &keys, limit).unwrap());
        assert_same(&order, &expected[..limit.min(case.rows)], (&what, limit));
    }
}

fn check_random(case: &mut Case, kinds: &[Kind], distinct: usize, limits: &[usize]) {
    let data: Vec<Data> = kinds.iter().map(|kind| kind.column(&mut case.rng, case.rows, distinct)).collect();
    check(case, &data, limits, (kinds, distinct));
}

#[test]
fn every_size() {
    each_size(&SIZES, |case| check_random(case, &[Kind::Dense, Kind::Spread(5)], 20, ALL));
}

#[test]
fn few_rows_of_every_type_are_ranked() {
    each_size(&[0, 1, 33, 150], |case| {
        case.count_launches();
        for kind in Kind::all() {
            check_random(case, &[kind.clone(), kind], 20, &[0, 1, usize::MAX]);
        }
        check_random(case, &Kind::all(), 1, ALL);
        check_random(case, &[], 1, &[7, usize::MAX]);
        assert_eq!(case.launches(c"sort_sweep_32") + case.launches(c"sort_sweep_64"), 0);
    });
}

#[test]
fn many_rows_of_every_encoding() {
    each_size(&[4200], |case| {
        for data_type in [Boolean, Int32, Int64, WIDE, Float32, Float64, Utf8View] {
            check_random(case, &[Kind::Any(data_type)], 1000, ALL);
        }
    });
}

#[test]
fn radix_sorts_around_their_tiles() {
    each_size(&[TILE_32 - 1, TILE_32, TILE_32 + 1, 2 * TILE_32 + 1, 9 * TILE_32], |case| {
        case.count_launches();
        check_random(case, &[Kind::Spread(17)], case.rows, ALL);
        assert_eq!(case.launches(c"sort_sweep_32"), 3, "only the bits in use are sorted");
    });
    each_size(&[TILE_64 - 1, TILE_64, TILE_64 + 1, 3 * TILE_64], |case| {
        case.count_launches();
        check_random(case, &[Kind::Spread(33)], case.rows, ALL);
        assert_eq!(case.launches(c"sort_sweep_64"), 5);
    });
}

#[test]
fn long_keys_take_tie_passes() {
    each_size(&[4100, 14_000], |case| {
        case.count_launches();
        check_random(case, &[Kind::Spread(60), Kind::Any(Float64), Kind::Spread(64), Kind::Dense], 9, ALL);
        assert!(case.launches(c"sort_ties") > 1);
        check_random(case, &vec![Kind::Spread(2); 30], 2, ALL);
        // All rows are one run, and then none is in any.
        let tied = Kind::Any(Float64).pool(&mut case.rng, 1).take(vec![0; case.rows]);
        let unique = Kind::Spread(64).pool(&mut case.rng, case.rows);
        check(case, &[tied.clone(), unique, tied], ALL, "one run");
    });
}

#[test]
fn top_k_is_a_prefix_of_the_sort() {
    each_size(&[4097, 30_000], |case| {
        let limits = [1, 100, 1000, 5000];
        check_random(case, &[Kind::Spread(30)], case.rows, &limits);
        check_random(case, &[Kind::Dense], 3, &limits);
        check_random(case, &[Kind::Spread(64), Kind::Dense], 50, &limits[..2]);
        // The rows that a sample sees are the least or the greatest, which defeats its guess.
        let step = case.rows / 4096;
        let misleading =
            (0..case.rows).map(|row| if row % step == 0 { row } else { case.rows + row } as i128);
        let misleading = [Data::exact(Int32, misleading)];
        (0..3).for_each(|_| check(case, &misleading, &limits[1..], "a misleading sample"));
    });
}

#[test]
fn a_segment_and_a_row() {
    each_size(&[SEGMENT_ROWS + 1], |case| {
        check_random(case, &[Kind::Spread(16)], 50_000, &[100, usize::MAX])
    });
}

#[test]
fn pairs_of_keys_and_ids() {
    each_size(&[0, 1, 33, TILE_32, TILE_32 + 1, 30_000], |case| {
        let keys = Vec::from_iter(
            (0..case.rows).map(|_| [0, u32::MAX, case.rng.u32(..)][case.rng.usize(..6).min(2)]),
        );
        let (gpu, lease) = (&case.gpu, case.gpu.lease());
        let (sorted, ids) =
            gpu.sort_pairs(&lease.upload(&keys).unwrap(), &gpu.row_range(9, case.rows).unwrap()).unwrap();
        let mut sorted_keys = vec![0u32; case.rows];
        lease.download(&sorted, 0, &mut sorted_keys).unwrap();
        let mut expected: Vec<(u32, usize)> = keys.into_iter().zip(9..).collect();
        expected.sort_unstable();
        assert_same(&Vec::from_iter(sorted_keys.into_iter().zip(case.ids(&ids))), &expected, "pairs");
    });
}
