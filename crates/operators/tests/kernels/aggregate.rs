//! Group-by: every state, on every form of table.

use std::collections::BTreeMap;

use arrow::datatypes::{
    DataType::{self, *},
    i256,
};
use basalt_column::SEGMENT_ROWS;
use basalt_device::DeviceError;
use basalt_operators::{Aggregate, DeviceColumn, Error, Join, Keep, KeyPair, type_range};

use crate::{
    case::{Case, FEW_SIZES, SIZES, assert_same, each_size, start_devices},
    data::{Data, Kind, Value, WIDE, tuple},
};

#[derive(Clone, Copy, Debug)]
enum Function {
    Count,
    Sum,
    Min,
    Max,
}

impl Function {
    fn on_device(self, column: DeviceColumn) -> Aggregate {
        let sum_type = if column.data_type().is_floating() { Float64 } else { WIDE };
        match self {
            Function::Count => Aggregate::Count(column),
            Function::Sum => Aggregate::Sum(column, sum_type),
            Function::Min => Aggregate::Min(column),
            Function::Max => Aggregate::Max(column),
        }
    }

    fn of(self, data: &Data, rows: &[usize]) -> Value {
        let values = rows.iter().map(|&row| &data.values[row]).filter(|value| !value.is_null());
        let result = match self {
            Function::Count => Some(Value::Exact(values.count() as i128)),
            Function::Min => values.min().cloned(),
            Function::Max => values.max().cloned(),
            Function::Sum if data.data_type.is_floating() => {
                values.filter_map(Value::float).reduce(|a, b| a + b).map(Value::Float)
            }
            Function::Sum => {
                let sum = values.filter_map(Value::exact).map(i256::from_i128).reduce(|a, b| a + b);
                sum.map(|sum| Value::Exact(sum.to_i128().unwrap()))
            }
        };
        result.unwrap_or(Value::Null)
    }
}

/// A column, and what to compute from it.
type Measure = (Data, &'static [Function]);
const UNSUMMED: &[Function] = &[Function::Min, Function::Count, Function::Max];
const EVERYTHING: &[Function] =
    &[Function::Count, Function::Sum, Function::Min, Function::Max, Function::Sum];

fn measure(case: &mut Case, kind: &Kind) -> Measure {
    let data = kind.column(&mut case.rng, case.rows, 500);
    let summable = data.data_type.is_integer() || matches!(data.data_type, Decimal128(..38, _));
    (data, if summable { EVERYTHING } else { UNSUMMED })
}

/// Quarters, whose sums are exact in any order, and the odd infinity.
fn float_measure(case: &mut Case, data_type: DataType) -> Measure {
    let mut values = Vec::from_iter((-500..500).map(|quarters| Value::Float(f64::from(quarters) / 4.0)));
    values.extend([f64::INFINITY, f64::NEG_INFINITY].map(Value::Float).into_iter().take(case.rng.usize(..3)));
    (Data { data_type, values }.sample(&mut case.rng, case.rows), EVERYTHING)
}

/// A plain sum, a carried one and a double: all of them atomic.
fn atomic_measures(case: &mut Case) -> Vec<Measure> {
    vec![measure(case, &Kind::Spread(40)), measure(case, &Kind::Spread(64)), float_measure(case, Float64)]
}

fn key_columns(case: &mut Case, kinds: &[Kind], distinct: usize) -> Vec<Data> {
    kinds.iter().map(|kind| kind.column(&mut case.rng, case.rows, distinct)).collect()
}

fn check(case: &mut Case, keys: &[Data], measures: &[Measure], what: impl std::fmt::Debug) {
    let columns: Vec<_> = keys.iter().map(|key| case.column(key)).collect();
    check_columns(case, (keys, &columns), measures, what);
}

/// Counts the rows too, unless there are no measures: a table of keys alone is a path of its own.
fn check_columns(
    case: &mut Case,
    (keys, key_columns): (&[Data], &[DeviceColumn]),
    measures: &[Measure],
    what: impl std::fmt::Debug,
) {
    let mut aggregates = Vec::new();
    for (data, functions) in measures {
        let column = case.column(data);
        aggregates.extend(functions.iter().map(|function| function.on_device(column.clone())));
    }
    aggregates.extend((!measures.is_empty()).then_some(Aggregate::CountRows));
    let groups = case.gpu.aggregate(case.rows, key_columns, &aggregates).unwrap();
    let arrays = case.gpu.download(&[groups.keys, groups.values].concat()).unwrap();
    let results: Vec<Data> = arrays.iter().map(Data::from_array).collect();
    let mut actual: Vec<_> = (0..groups.rows).map(|group| tuple(&results, group)).collect();
    actual.sort();

    let mut members = BTreeMap::from_iter(keys.is_empty().then_some((Vec::new(), Vec::new())));
    (0..case.rows).for_each(|row| members.entry(tuple(keys, row)).or_default().push(row));
    let group = |(mut group, rows): (Vec<Value>, Vec<usize>)| {
        for (data, functions) in measures {
            group.extend(functions.iter().map(|function| function.of(data, &rows)));
        }
        group.extend((!measures.is_empty()).then_some(Value::Exact(rows.len() as i128)));
        group
    };
    assert_same(&actual, &Vec::from_iter(members.into_iter().map(group)), what);
}

/// No key, and keys that make a direct, a packed and a wide table.
fn tables() -> [Vec<Kind>; 4] {
    [vec![], vec![Kind::Dense], vec![Kind::Spread(40)], vec![Kind::Spread(64), Kind::Spread(2)]]
}

#[test]
fn every_table_at_every_size() {
    each_size(&SIZES, |case| {
        let measures = atomic_measures(case);
        for kinds in tables() {
            // Few groups all stay in shared memory, and many overflow its cache.
            for distinct in [3, case.rows].into_iter().take(kinds.len() + 1) {
                let keys = key_columns(case, &kinds, distinct);
                check(case, &keys, &measures, (&kinds, distinct));
                check(case, &keys, &[], (&kinds, distinct));
            }
        }
    });
}

#[test]
fn sorting_finds_the_same_groups() {
    each_size(&[0, 1, 33, 9000], |case| {
        case.gpu.force_sort = true;
        case.count_launches();
        let mut measures = atomic_measures(case);
        measures.push(measure(case, &Kind::Any(WIDE)));
        // Words of up to 32 bits and longer ones are decoded in different ways.
        for kinds in [vec![Kind::Dense], vec![Kind::Spread(31)], vec![Kind::Spread(40), Kind::Dense]] {
            for distinct in [2, case.rows / 2 + 1, case.rows * 8 + 1] {
                let keys = key_columns(case, &kinds, distinct);
                check(case, &keys, &measures, (&kinds, distinct));
                check(case, &keys, &[], (&kinds, distinct));
            }
        }
        assert!(case.rows < 33 || case.launches(c"sort_sweep_32").min(case.launches(c"sort_sweep_64")) > 0);
    });
}

#[test]
fn runs_of_one_group_are_combined_in_a_warp() {
    each_size(&[1, 33, 2049, 9000], |case| {
        let measures =
            [measure(case, &Kind::Spread(40)), float_measure(case, Float32), float_measure(case, Float64)];
        for (kinds, longest) in tables().into_iter().zip([1, 4, 12, 70]) {
            let runs = (0..case.rows).flat_map(|row| std::iter::repeat_n(row, case.rng.usize(1..=longest)));
            let rows: Vec<usize> = runs.take(case.rows).collect();
            let keys = key_columns(case, &kinds, case.rows);
            check(case, &Vec::from_iter(keys.iter().map(|key| key.take(rows.clone()))), &measures, &kinds);
        }
    });
}

#[test]
fn every_type_of_value_with_and_without_locks() {
    each_size(&[0, 3, 700], |case| {
        let mut measures: Vec<Measure> = Kind::all().iter().map(|kind| measure(case, kind)).collect();
        measures.extend([Float32, Float64].map(|data_type| float_measure(case, data_type)));
        let keys = key_columns(case, &[Kind::Dense], 9);
        for force_locks in [false, true] {
            case.gpu.force_locks = force_locks;
            for measure in &measures {
                check(case, &keys, std::slice::from_ref(measure), (&measure.0.data_type, force_locks));
            }
            check(case, &keys, &measures, force_locks);
        }
    });
}

#[test]
fn keys_of_every_type() {
    each_size(&[0, 1, 1025], |case| {
        let measures = [measure(case, &Kind::Dense)];
        let several = [vec![Kind::Dense; 3], vec![Kind::Spread(2); 14], vec![Kind::Spread(63)], Kind::all()];
        for kinds in Kind::all().into_iter().map(|kind| vec![kind]).chain(several) {
            let keys = key_columns(case, &kinds, 40);
            check(case, &keys, &measures, kinds);
        }
    });
}

#[test]
fn contended_locks_lose_no_update() {
    each_size(&[33, 2500], |case| {
        case.count_launches();
        let mut measures = atomic_measures(case);
        // Each row is a new maximum, so the check before the lock spares none of them.
        let rising = (0..case.rows as i128).map(|row| (row << 64) - row * row);
        measures.push((Data::exact(WIDE, rising), EVERYTHING));
        for (kinds, force_locks) in
            tables().into_iter().flat_map(|kinds| [(kinds.clone(), false), (kinds, true)])
        {
            case.gpu.force_locks = force_locks;
            let keys = key_columns(case, &kinds, 40);
            if !kinds.is_empty() || case.rows < 100 {
                check(case, &keys, &measures, (kinds, force_locks));
            }
        }
        assert_eq!(case.launches(c"aggregate_insert"), 0);
    });
}

#[test]
fn sums_carry_beyond_128_bits_and_come_back() {
    each_size(&FEW_SIZES, |case| {
        let max = 10i128.pow(38) - 1;
        let half = Vec::from_iter((0..case.rows / 2).map(|_| case.rng.i128(max / 2..=max)));
        let values =
            half.iter().copied().chain(half.iter().map(|value| 1 - value)).chain([5]).take(case.rows);
        let measures = [(Data::exact(WIDE, values), &[Function::Sum][..])];
        check(case, &[], &measures, "atomic");
        if case.rows < 100 {
            case.gpu.force_locks = true;
            check(case, &[], &measures, "locked");
        }
    });
}

#[test]
fn a_sum_overflows_exactly_past_its_type() {
    each_size(&[3], |case| {
        for data_type in [Int8, Int64, UInt64, Decimal128(20, 2), WIDE] {
            let (min, max) = type_range(&data_type).unwrap();
            let sums =
                [([max, 0, 0], Some(max)), ([max, 1, 0], None), ([max; 3], None), ([min, 0, 0], Some(min))];
            let signed = [([min, -1, 0], None), ([min; 3], None), ([max, max, -max], Some(max))];
            for (values, expected) in sums.into_iter().chain(signed.into_iter().filter(|_| min < 0)) {
                let (column, gpu) =
                    (case.column(&Data::exact(data_type.clone(), values)), case.another_query());
                let groups = gpu.aggregate(3, &[], &[Aggregate::Sum(column, data_type.clone())]).unwrap();
                let sum = match gpu.download(&groups.values) {
                    Err(Error::Overflow) => None,
                    sums => Some(Data::from_array(&sums.unwrap()[0]).values[0].exact().unwrap()),
                };
                assert_eq!(sum, expected, "{values:?}");
            }
        }
    });
}

#[test]
fn a_table_that_cannot_have_room_for_every_row_is_made_smaller() {
    for scheduler in start_devices() {
        for kind in [Kind::Spread(40), Kind::Spread(64)] {
            scheduler.limit_memory(Some(800_000));
            Case::run(&scheduler, 12_000, 1, |case| {
                case.count_launches();
                let pool = kind.pool(&mut case.rng, 1500);
                let keys = [pool.take((0..case.rows).map(|row| row % 1500))];
                let (columns, measures) = ([case.stored(&keys[0])], [measure(case, &Kind::Dense)]);
                check_columns(case, (&keys, &columns), &measures, &kind);
                assert_eq!(case.launches(c"aggregate_insert"), 1);

                let unique = kind.pool(&mut case.rng, case.rows);
                let aggregates = [Aggregate::Min, Aggregate::Max].map(|extreme| extreme(columns[0].clone()));
                let result = case.gpu.aggregate(case.rows, &[case.stored(&unique)], &aggregates);
                assert!(matches!(result, Err(Error::Device(DeviceError::OutOfMemory { .. }))));
            });
            assert_eq!(scheduler.reserved(), 0);
        }
    }
}

/// Groups by columns of a dimension as a join leaves them, the first being its unique key if `by_key`.
fn check_dimension(case: &mut Case, kinds: &[Kind], by_key: bool, outer: bool) {
    const ITEMS: usize = 200;
    let mut dimension = vec![Data::row_numbers(ITEMS)];
    dimension.extend(kinds.iter().map(|kind| kind.column(&mut case.rng, ITEMS, 6)));
    let items =
        Vec::from_iter((0..case.rows).map(|_| case.rng.usize(..ITEMS - 10 + 20 * usize::from(outer))));
    let mut columns: Vec<_> = dimension.iter().map(|data| case.stored(data)).collect();
    columns[0] = columns[0].clone().known_unique(true);
    let left = case.stored(&Data::exact(Int64, items.iter().map(|&item| item as i128)));
    let keys = [KeyPair { left, right: columns[0].clone(), nulls_equal: false }];
    let join = Join::<Error> { left_rows: case.rows, right_rows: ITEMS, keys: &keys, residual: None };
    let joined = case.gpu.join(&join, Keep { left: outer, right: false }).unwrap();
    assert!(joined.left.is_none());
    case.gpu.take(&mut columns, &joined.right.unwrap()).unwrap();

    dimension.iter_mut().for_each(|data| data.values.resize(ITEMS + 10, Value::Null));
    let mut keys: Vec<Data> = dimension.iter().map(|data| data.take(items.clone())).collect();
    if case.rng.bool() {
        keys.insert(2, Kind::Dense.column(&mut case.rng, case.rows, 2));
        columns.insert(2, case.stored(&keys[2]));
    }
    let (first, measures) = (usize::from(!by_key), [(Data::row_numbers(case.rows), &[Function::Sum][..])]);
    check_columns(case, (&keys[first..], &columns[first..]), &measures, (kinds, by_key, outer));
}

#[test]
fn keys_that_depend_on_a_unique_one_are_fetched_afterwards() {
    each_size(&[300, 1025, 4097], |case| {
        case.count_launches();
        let kinds = [Utf8View, WIDE, Float64].map(Kind::Any);
        check_dimension(case, &kinds, true, false);
        assert_eq!(case.launches(c"rows_pack"), 0, "no wide key was packed");
        check_dimension(case, &kinds, true, true);
        check_dimension(case, &kinds, false, false);
    });
}

#[test]
fn a_small_source_is_grouped_before_its_many_rows() {
    each_size(&[1 << 18], |case| {
        case.count_launches();
        check_dimension(case, &[Kind::Any(Utf8View), Kind::Any(WIDE)], false, false);
        check_dimension(case, &[Kind::Spread(64)], false, false);
        assert_eq!(case.launches(c"index_insert"), 4, "each join and each dimension was indexed");
    });
}

#[test]
fn a_segment_and_a_row() {
    each_size(&[SEGMENT_ROWS + 1], |case| {
        let keys = key_columns(case, &[Kind::Spread(40)], 5000);
        check(case, &keys, &[(Data::row_numbers(case.rows), &[Function::Sum])], "many chunks of slots");
    });
}

#[test]
fn a_table_sized_by_the_first_rows_grows_if_they_mislead() {
    const ROWS: usize = 1 << 22;
    Case::run(&crate::case::start_devices()[0], ROWS, 1, |case| {
        case.count_launches();
        // The first half is one group, and in the second every fourth row starts one.
        let key = |row: usize| (row.saturating_sub(ROWS / 2 - 4) / 4) as i128 * 1_000_003;
        let keys = [case.stored(&Data::exact(DataType::Int64, (0..ROWS).map(key)))];
        let groups = case.gpu.aggregate(ROWS, &keys, &[Aggregate::CountRows]).unwrap();
        let mut counts: Vec<i128> = case.values(&groups.values[0]).iter().filter_map(Value::exact).collect();
        counts.sort_unstable();
        assert_same(&counts, &[vec![4; ROWS / 8], vec![ROWS as i128 / 2]].concat(), "counts");
        assert_eq!(case.launches(c"aggregate_insert"), 3);
    });
}
