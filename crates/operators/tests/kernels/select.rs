//! Select, with every kind of test.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use basalt_column::{SEGMENT_ROWS, encode};
use basalt_device::abi::MAX_OR_DEPTH;
use basalt_operators::{Condition, DeviceColumn, Gpu};

use crate::{
    case::{Case, FEW_SIZES, SIZES, assert_same, each_size},
    data::{Data, Kind, Value, WIDE},
};

/// A column and its codes, which is what conditions test.
type Coded = (DeviceColumn, Vec<u128>);
/// A condition, and whether each row should pass it.
type Checked = (Condition, Vec<bool>);

fn coded(case: &mut Case, data: &Data) -> Coded {
    let (_, codes) = encode(&data.array());
    (case.column(data), (0..data.len()).map(|row| codes.get(row)).collect())
}

fn narrow_columns(case: &mut Case) -> Vec<Coded> {
    let kinds = [Kind::Spread(8), Kind::Spread(16), Kind::Spread(32), Kind::Any(DataType::Utf8View)];
    let data = kinds.map(|kind| kind.column(&mut case.rng, case.rows, 60));
    let mut columns: Vec<Coded> = data.iter().map(|data| coded(case, data)).collect();
    columns.push((case.gpu.repeat(&Data::row_numbers(1).array(), case.rows).unwrap(), vec![1; case.rows]));
    columns
}

fn passing(case: &Case, condition: &Condition) -> Vec<usize> {
    let rows = case.gpu.select(case.rows, condition).unwrap();
    rows.map_or_else(|| (0..case.rows).collect(), |rows| case.ids(&rows))
}

#[track_caller]
fn check(case: &Case, (condition, passes): &Checked) {
    let expected: Vec<usize> = (0..case.rows).filter(|&row| passes[row]).collect();
    assert_same(&passing(case, condition), &expected, "the rows selected");
}

fn leaf(case: &mut Case, columns: &[Coded]) -> Checked {
    let (column, codes) = &columns[case.rng.usize(..columns.len())];
    let listed = case.rng.bool();
    let mut some_code = || case.rng.choice(codes).copied().unwrap_or(0);
    if listed {
        let listed: BTreeSet<u128> = (0..20).map(|_| some_code()).collect();
        let condition = case.gpu.among_codes(column, &Vec::from_iter(listed.iter().copied())).unwrap();
        return (condition, codes.iter().map(|code| listed.contains(code)).collect());
    }
    let (a, b) = (some_code(), some_code());
    let (low, high) = (a.min(b) + case.rng.u128(..2), a.max(b));
    (Condition::between(column, low, high), codes.iter().map(|code| (low..=high).contains(code)).collect())
}

fn combine(any: bool, parts: Vec<Checked>) -> Checked {
    let passes =
        (0..parts[0].1.len()).map(|row| parts.iter().any(|part| part.1[row] == any) == any).collect();
    let conditions = parts.into_iter().map(|part| part.0);
    (if any { Condition::any(conditions) } else { Condition::all(conditions) }, passes)
}

fn negate((condition, passes): Checked) -> Checked {
    (condition.negated(), passes.iter().map(|passes| !passes).collect())
}

fn tree(case: &mut Case, columns: &[Coded], depth: u32) -> Checked {
    let node = match depth {
        0 => leaf(case, columns),
        _ => {
            combine(case.rng.bool(), (0..case.rng.u8(2..4)).map(|_| tree(case, columns, depth - 1)).collect())
        }
    };
    if case.rng.bool() { negate(node) } else { node }
}

#[test]
fn trees_of_ranges_and_lists() {
    each_size(&SIZES, |case| {
        let mut columns = narrow_columns(case);
        for bits in [40, 64] {
            for depth in [0, 0, 0, 1, 2] {
                let tree = tree(case, &columns, depth);
                check(case, &tree);
            }
            let wide = Kind::Spread(bits).column(&mut case.rng, case.rows, 60);
            columns = vec![columns.remove(0), coded(case, &wide)];
        }
        let tree = tree(case, &columns, 2);
        check(case, &tree);
    });
}

#[test]
fn ors_nest_deeper_than_the_kernel_can() {
    each_size(&[33, 4500], |case| {
        let flag = |case: &mut Case, share: f64| -> Checked {
            let passes: Vec<bool> = (0..case.rows).map(|_| case.rng.f64() < share).collect();
            let column = case.column(&Data::booleans(passes.iter().map(|&passes| passes.then_some(true))));
            (Condition::not_null(&column), passes)
        };
        let mut tree = flag(case, 0.5);
        for _ in 0..2 * MAX_OR_DEPTH + 2 {
            tree = combine(true, vec![flag(case, 0.1), combine(false, vec![flag(case, 0.9), tree])]);
            check(case, &tree);
        }
        check(case, &negate(tree));
    });
}

#[test]
fn all_none_and_single_rows_of_many_chunks() {
    each_size(&[1, 4096, 4097, SEGMENT_ROWS * 5 / 2 + 1], |case| {
        let (rows, numbers) = (case.rows, case.stored(&Data::row_numbers(case.rows)));
        for (first, last) in
            [(0, rows), (1, rows), (rows, rows), (0, 0), (rows - 1, rows), (rows / 3, rows / 2)]
        {
            let condition = Condition::between(&numbers, first as u128 + 1, last as u128 + 1);
            check(case, &(condition, (0..rows).map(|row| (first..=last).contains(&row)).collect()));
        }
    });
}

#[test]
fn a_list_of_float_codes_tells_the_zeros_apart() {
    each_size(&[5], |case| {
        let values = [-0.0, 0.0, 1.0, 1e9, -7.0].map(Value::Float).into();
        let (column, codes) = coded(case, &Data { data_type: DataType::Float64, values });
        check(
            case,
            &(case.gpu.among_codes(&column, &codes[1..4]).unwrap(), vec![false, true, true, true, false]),
        );
    });
}

#[test]
fn key_sets_pass_every_key_and_exact_ones_nothing_else() {
    each_size(&FEW_SIZES, |case| {
        let types = [DataType::Utf8View, DataType::Int16, DataType::Float64, WIDE].map(Kind::Any);
        for kind in types.into_iter().chain([Kind::Dense, Kind::Spread(32), Kind::Spread(64)]) {
            let pool = kind.pool(&mut case.rng, 400);
            let data = pool.take(0..300).sample(&mut case.rng, case.rows);
            let column = case.column(&data);
            for count in [0, 1, 100, 1100] {
                let keys = pool.take(200..400).sample(&mut case.rng, count);
                let device_keys = case.column(&keys);
                let passed = passing(case, &case.gpu.among_keys(&column, &device_keys).unwrap());
                let keys: BTreeSet<_> = keys.values.iter().filter(|key| !key.is_null()).collect();
                let is_key = |row: &usize| keys.contains(&data.values[*row]);
                let exact = Gpu::keys_are_exact(&device_keys);
                let passed: Vec<usize> = passed.into_iter().filter(|row| exact || is_key(row)).collect();
                assert_same(&passed, &Vec::from_iter((0..case.rows).filter(is_key)), (&kind, count));
            }
        }
    });
}

#[test]
fn keys_that_fill_their_range_need_no_set() {
    each_size(&[1025], |case| {
        case.count_launches();
        let column = case.column(&Data::row_numbers(case.rows));
        let keys = case.stored(&Data::exact(DataType::Int64, -5..700)).known_unique(true);
        check(
            case,
            &(case.gpu.among_keys(&column, &keys).unwrap(), (0..case.rows).map(|row| row < 700).collect()),
        );
        assert_eq!(case.launches(c"key_set_add"), 0);
    });
}

#[test]
fn a_bloom_filter_rejects_most_other_values() {
    each_size(&[9001], |case| {
        let data = Kind::Spread(50).pool(&mut case.rng, case.rows);
        let (column, keys) = (case.column(&data), case.column(&data.take(0..1000)));
        let passed = passing(case, &case.gpu.among_keys(&column, &keys).unwrap());
        assert_same(&passed[..1000], &Vec::from_iter(0..1000), "the keys");
        assert!(passed.len() < 1000 + 8000 / 20, "{} rows passed", passed.len());
    });
}
