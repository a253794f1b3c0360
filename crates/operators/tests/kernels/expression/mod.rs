//! The expression interpreter, in each of its widths.

mod oracle;

use arrow::datatypes::DataType::{self, *};
use basalt_column::SEGMENT_ROWS;
use basalt_device::abi::MAX_STACK_DEPTH;
use basalt_operators::{Arithmetic, Comparison, Error, FloatFunction, Term, type_range};

use self::oracle::{Expr, float, within};
use crate::{
    case::{Case, FEW_SIZES, SIZES, each_size},
    data::{Data, Kind, Value, WIDE},
};

const ARITHMETIC: [Arithmetic; 5] =
    [Arithmetic::Add, Arithmetic::Subtract, Arithmetic::Multiply, Arithmetic::Divide, Arithmetic::Remainder];
const COMPARISONS: [Comparison; 7] = [
    Comparison::Equal,
    Comparison::NotEqual,
    Comparison::Less,
    Comparison::LessOrEqual,
    Comparison::Greater,
    Comparison::GreaterOrEqual,
    Comparison::NotDistinct,
];

fn random_column(case: &mut Case, kind: &Kind) -> Expr {
    let data = kind.column(&mut case.rng, case.rows, 200);
    Expr::column(case, &data)
}

/// Columns and constants that share some values.
fn leaves(case: &mut Case, kind: &Kind) -> Vec<Expr> {
    let pool = kind.pool(&mut case.rng, 12);
    let constant = |value: &Value| Expr::constant(case, pool.data_type.clone(), value.clone());
    let mut leaves = vec![constant(&Value::Null), constant(&pool.values[3]), constant(&pool.values[11])];
    for first in 0..5 {
        let data = pool.take(first..first + 6).sample(&mut case.rng, case.rows);
        leaves.push(Expr::column(case, &data));
    }
    leaves
}

fn random_value(case: &mut Case, leaves: &[Expr], depth: u32) -> Expr {
    if depth == 0 {
        return case.rng.choice(leaves).unwrap().clone();
    }
    let [a, b] = [0, 1].map(|_| random_value(case, leaves, depth - 1));
    let data_type = a.term.data_type().clone();
    match case.rng.usize(..if data_type.is_numeric() { 7 - usize::from(data_type.is_floating()) } else { 2 })
    {
        0 => a.coalesce(&b),
        1 => a.unless(&random_condition(case, leaves, depth - 1), &b),
        op => a.arithmetic(ARITHMETIC[op - 2], &b, &data_type),
    }
}

fn random_condition(case: &mut Case, leaves: &[Expr], depth: u32) -> Expr {
    match case.rng.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => random_value(case, leaves, depth).is_null(),
        1 | 2 => {
            let [a, b] = [0, 1].map(|_| random_value(case, leaves, depth));
            let comparison = case.rng.choice(COMPARISONS).unwrap();
            a.compare(case, comparison, &b)
        }
        3 => random_condition(case, leaves, depth - 1)
            .map(Term::negated, |value| Ok(Value::truth(Some(value.exact() == Some(0))))),
        _ => {
            let [a, b] = [0, 1].map(|_| random_condition(case, leaves, depth - 1));
            a.connect(case.rng.bool(), &b)
        }
    }
}

#[test]
fn random_trees_of_every_type() {
    each_size(&[0, 1, 33, 200, 1025], |case| {
        for kind in Kind::all().into_iter().chain([Kind::Spread(3), Kind::Spread(16), Kind::Spread(32)]) {
            let leaves = leaves(case, &kind);
            for depth in 0..4 {
                random_value(case, &leaves, depth).check(case, 2, (&kind, depth));
                random_condition(case, &leaves, depth).check(case, 2, (&kind, depth));
            }
        }
    });
}

#[test]
fn ranges_choose_the_narrowest_kernel_at_every_size() {
    each_size(&SIZES[1..], |case| {
        case.count_launches();
        for (bits, kernel) in [(15, c"expression_32"), (31, c"expression_64"), (62, c"expression_128")] {
            let data = Kind::Spread(bits).pool(&mut case.rng, case.rows);
            let a = Expr::column(case, &data);
            a.arithmetic(Arithmetic::Multiply, &a, &WIDE).check(case, 0, bits);
            assert_eq!(case.launches(kernel), 1);
        }
    });
}

#[test]
fn a_segment_and_a_row() {
    each_size(&[SEGMENT_ROWS + 1], |case| {
        let a = Expr::column(case, &Data::row_numbers(case.rows));
        a.arithmetic(Arithmetic::Multiply, &a, &Int64).check(case, 0, "squares");
    });
}

#[test]
fn overflow_begins_exactly_at_the_edges() {
    const EDGES: usize = 11;
    each_size(&[EDGES * EDGES], |case| {
        for data_type in [Int8, Int16, Int32, Int64, UInt32, UInt64, Decimal128(18, 0), WIDE] {
            let (min, max) = type_range(&data_type).unwrap();
            let root = max.isqrt();
            let edges: [i128; EDGES] =
                [min, min + 1, -root - 1, -1, 0, 1, 2, root, root + 1, max / 2 + 1, max];
            let edges = Data::exact(data_type.clone(), edges.map(|edge| edge.max(min)));
            let a = Expr::column(case, &edges.take((0..case.rows).map(|row| row / EDGES)));
            let b = Expr::column(case, &edges.take((0..case.rows).map(|row| row % EDGES)));
            for op in ARITHMETIC {
                a.arithmetic(op, &b, &data_type).check(case, usize::MAX, (&data_type, op));
            }
            let abs = a.map(Term::abs, |value| within(value.exact().map(i128::abs), &data_type));
            abs.check(case, usize::MAX, &data_type);
        }
    });
}

#[test]
fn exact_casts_and_rounding() {
    each_size(&[33, 300], |case| {
        let kinds = [Int8, Int32, Int64, UInt64, WIDE].map(Kind::Any);
        for kind in kinds.into_iter().chain([Kind::Dense, Kind::Spread(32), Kind::Spread(64)]) {
            let a = random_column(case, &kind);
            let exact =
                |term: &dyn Fn(Term) -> Term, row: &dyn Fn(i128) -> Option<i128>, target: &DataType| {
                    a.map(|a| term(a).cast_exact(target.clone()), |a| within(row(a.exact().unwrap()), target))
                };
            for target in [Int8, UInt16, Int32, Int64, Decimal128(9, 0), WIDE] {
                exact(&|a| a, &Some, &target).check(case, 3, (&kind, &target));
            }
            for digits in [1, 2, 9, 10, 19, 38] {
                let factor = 10i128.pow(digits as u32);
                let round =
                    |a: i128| a / factor + if (a % factor).abs() >= factor / 2 { a.signum() } else { 0 };
                exact(&|a| a.rescaled(digits), &|a| a.checked_mul(factor), &WIDE).check(
                    case,
                    3,
                    (&kind, digits),
                );
                exact(&|a| a.rescaled(-digits), &|a| Some(round(a)), &WIDE).check(case, 0, (&kind, -digits));
                exact(&|a| a.floored(factor), &|a| Some(a.div_euclid(factor)), &WIDE).check(
                    case,
                    0,
                    (&kind, factor),
                );
            }
            exact(&|a| a.rescaled(39), &|a| (a == 0).then_some(0), &WIDE).check(case, 3, (&kind, 39));
            exact(&|a| a.rescaled(-39), &|_| Some(0), &WIDE).check(case, 0, (&kind, -39));
            a.map(Term::to_double, |a| Ok(Value::Float(a.exact().unwrap() as f64))).check(case, 0, &kind);
        }
    });
}

#[test]
fn decimals_become_the_nearest_floats() {
    each_size(&[300], |case| {
        let kinds = [Int8, Int32, Int64, UInt64, WIDE].map(Kind::Any);
        for kind in kinds.into_iter().chain([Kind::Dense, Kind::Spread(32), Kind::Spread(64)]) {
            let a = random_column(case, &kind);
            for scale in [0, 2, 12, 13, 17, 22, 23, 38] {
                let text = |a: &Value| format!("{}e-{scale}", a.exact().unwrap());
                a.map(|a| a.to_nearest(scale, Float64), |a| Ok(Value::Float(text(a).parse().unwrap())))
                    .check(case, 0, (&kind, scale));
                let single = |a: &Value| Ok(float(text(a).parse::<f32>().unwrap().into(), &Float32));
                a.map(|a| a.to_nearest(scale, Float32), single).check(case, 0, (&kind, scale, Float32));
            }
        }
    });
}

#[test]
fn float_functions() {
    type OnHost = fn(f64) -> f64;
    let functions: [(FloatFunction, OnHost); 6] = [
        (FloatFunction::Negate, |x| -x),
        (FloatFunction::Abs, f64::abs),
        (FloatFunction::Sqrt, f64::sqrt),
        (FloatFunction::Floor, f64::floor),
        (FloatFunction::Ceil, f64::ceil),
        (FloatFunction::Round, f64::round),
    ];
    each_size(&FEW_SIZES, |case| {
        for data_type in [Float32, Float64] {
            let a = random_column(case, &Kind::Any(data_type.clone()));
            for (function, row) in functions {
                a.map(|a| a.float_function(function), |a| Ok(float(row(a.float().unwrap()), &data_type)))
                    .check(case, 0, function);
            }
            a.map(|a| a.narrowed(Float32), |a| Ok(float(a.float().unwrap(), &Float32)))
                .check(case, 0, "narrowed");
        }
    });
}

#[test]
fn floats_round_to_integers_or_overflow() {
    let sizes = [0.0, 0.5, 1.5, 2.5, 127.4, 127.5, 128.5, 2147483647.5, 2147483648.4, 9.9e37, 1.1e38, 1e300];
    let sizes = sizes.into_iter().chain([2f64.powi(63), 2f64.powi(63).next_down(), f64::INFINITY, f64::NAN]);
    let data = Data { data_type: Float64, values: sizes.flat_map(|x| [x, -x]).map(Value::Float).collect() };
    each_size(&[data.len()], |case| {
        let a = Expr::column(case, &data);
        for target in [Int8, Int32, Int64, UInt64, WIDE] {
            for to_even in [false, true] {
                let round = if to_even { f64::round_ties_even } else { f64::round };
                let row =
                    |a: &Value| within(a.float().filter(|a| !a.is_nan()).map(|a| round(a) as i128), &target);
                a.map(|a| a.to_exact(target.clone(), to_even), row).check(
                    case,
                    usize::MAX,
                    (&target, to_even),
                );
            }
        }
    });
}

#[test]
fn a_code_is_a_position_in_the_dictionary() {
    each_size(&FEW_SIZES, |case| {
        let data = Kind::Any(Utf8View).column(&mut case.rng, case.rows, 300);
        let column = case.column(&data);
        let entries = Data::from_array(&column.domain().values()).values;
        let codes = data.values.iter().map(|value| entries.iter().position(|entry| entry == value).unwrap());
        let codes: Vec<usize> = codes.collect();
        let code = |&code: &usize| Ok(if code == 0 { Value::Null } else { Value::Exact(code as i128) });
        Expr { term: Term::code(&column), expected: codes.iter().map(code).collect() }
            .check(case, 0, "codes");
    });
}

#[test]
fn the_stack_holds_its_depth_and_refuses_more() {
    each_size(&[1025], |case| {
        for kind in [Kind::Dense, Kind::Spread(40), Kind::Spread(64)] {
            let mut deepen = |rest: &Expr| {
                let first = kind.pool(&mut case.rng, case.rows);
                Expr {
                    term: Term::column(&case.stored(&first)),
                    expected: first.values.into_iter().map(Ok).collect(),
                }
                .arithmetic(Arithmetic::Subtract, rest, &WIDE)
            };
            let one = Expr { term: Term::exact(WIDE, 1), expected: vec![Ok(Value::Exact(1)); 1025] };
            let deepest = (1..MAX_STACK_DEPTH).fold(one, |rest, _| deepen(&rest));
            let too_deep = deepen(&deepest);
            deepest.check(case, 0, &kind);
            assert!(matches!(case.gpu.evaluate(case.rows, too_deep.term), Err(Error::Unsupported(_))));
        }
    });
}

#[test]
fn a_custom_fault_keeps_its_message_when_the_bits_are_reused() {
    each_size(&[33], |case| {
        let numbers = Term::column(&case.stored(&Data::row_numbers(case.rows)));
        for harmless in 0..12 {
            let gpu = case.another_query();
            let failing_at = |row: i128, message: &str| {
                let condition =
                    numbers.clone().compare(&gpu, Comparison::Equal, Term::exact(Int64, row)).unwrap();
                gpu.evaluate(case.rows, numbers.clone().fail_if(condition, message)).unwrap();
                gpu.check()
            };
            (0..harmless).for_each(|_| failing_at(33, "no such row").unwrap());
            assert_eq!(failing_at(32, "the last row").unwrap_err().to_string(), "the last row");
        }
    });
}
