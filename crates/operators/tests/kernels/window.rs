//! Windows: the edges of frames, the values at positions, and aggregates over frames.

use std::ops::Range;

use arrow::datatypes::DataType::*;
use basalt_operators::{Aggregate, DeviceColumn, Edge, SortKey, Window};

use crate::{
    case::{Case, FEW_SIZES, SIZES, assert_same, each_size},
    data::{Data, Kind, Value, WIDE},
};

/// A window, and its keys in its order.
struct Sorted {
    window: Window,
    partition: Data,
    key: Data,
    descending: bool,
    nulls_first: bool,
}

fn sorted(case: &mut Case, partition: Kind, partitions: usize) -> Sorted {
    let partition = partition.column(&mut case.rng, case.rows, partitions);
    let key = Kind::Dense.column(&mut case.rng, case.rows, 12);
    let (descending, nulls_first) = (case.rng.bool(), case.rng.bool());
    let (by, order) =
        ([case.column(&partition)], [SortKey { column: case.column(&key), descending, nulls_first }]);
    let window = case.gpu.window(case.rows, &by, &order).unwrap();
    let rows = case.ids(&window.order);
    Sorted { window, partition: partition.take(rows.clone()), key: key.take(rows), descending, nulls_first }
}

impl Sorted {
    fn partitions(&self) -> Vec<Range<usize>> {
        let runs = self.partition.values.chunk_by(|a, b| a == b);
        runs.scan(0, |end, run| Some(std::mem::replace(end, *end + run.len())..*end)).collect()
    }

    /// How many runs of peers come before each row.
    fn groups(&self) -> Vec<i128> {
        let is_new = |row: usize| {
            row > 0
                && [&self.partition, &self.key].iter().any(|data| data.values[row] != data.values[row - 1])
        };
        (0..self.key.len())
            .scan(0, |group, row| Some((*group += i128::from(is_new(row)), *group).1))
            .collect()
    }

    /// Each row's place on a line along which the edge's offset counts.
    fn expected(&self, edge: Edge, is_end: bool) -> Vec<i128> {
        const FAR: i128 = 1 << 100;
        let along = |value: &Value| match value.exact() {
            Some(value) => {
                if self.descending {
                    -value
                } else {
                    value
                }
            }
            None => {
                if self.nulls_first {
                    -FAR
                } else {
                    FAR
                }
            }
        };
        let (places, offset): (Vec<i128>, i64) = match edge {
            Edge::Rows(offset) => ((0..self.key.len() as i128).collect(), offset),
            Edge::Groups(offset) => (self.groups(), offset),
            Edge::Range(offset) => (self.key.values.iter().map(along).collect(), offset),
        };
        let edge_of = |rows: &Range<usize>, own: i128| {
            let limit = if own.abs() == FAR { own } else { own + i128::from(offset) };
            (rows.start + places[rows.clone()].partition_point(|&place| place < limit + i128::from(is_end)))
                as i128
        };
        self.partitions().iter().flat_map(|rows| rows.clone().map(|row| edge_of(rows, places[row]))).collect()
    }
}

fn numbers(case: &Case, column: &DeviceColumn) -> Vec<i128> {
    case.values(column).iter().map(|value| value.exact().unwrap()).collect()
}

#[test]
fn edges_of_every_kind() {
    each_size(&SIZES, |case| {
        let kind = [Kind::Dense, Kind::Any(WIDE), Kind::Any(Float64)][case.rows % 3].clone();
        let sorted = sorted(case, kind, 5);
        let offsets = [-3, 0, 2]
            .into_iter()
            .flat_map(|offset| [Edge::Rows(offset), Edge::Groups(offset), Edge::Range(offset)]);
        for edge in offsets.chain([Edge::PARTITION_START, Edge::PARTITION_END, Edge::Range(i64::MAX)]) {
            let is_end = case.rng.bool();
            let edges = case.gpu.frame_edge(&sorted.window, edge, is_end).unwrap();
            assert_same(&numbers(case, &edges), &sorted.expected(edge, is_end), (edge, is_end));
        }
        assert_same(
            &numbers(case, &case.gpu.peer_numbers(&sorted.window).unwrap()),
            &sorted.groups(),
            "peers",
        );
    });
}

#[test]
fn aggregates_over_frames() {
    each_size(&FEW_SIZES, |case| {
        let sorted = sorted(case, Kind::Dense, 1 + case.rows / 300);
        let frames = [
            (Edge::PARTITION_START, Edge::Groups(0)),
            (Edge::Rows(-20), Edge::Rows(-1)),
            (Edge::Rows(2), Edge::Rows(0)),
        ];
        for (start, end) in frames {
            let edge = |edge, is_end| case.gpu.frame_edge(&sorted.window, edge, is_end).unwrap();
            let (starts, ends) = (edge(start, false), edge(end, true));
            let bounds: Vec<_> =
                sorted.expected(start, false).into_iter().zip(sorted.expected(end, true)).collect();
            for data_type in [Int64, WIDE, Float32, Utf8View] {
                let data = Kind::Any(data_type.clone()).column(&mut case.rng, case.rows, 50);
                let column = case.column(&data);
                let frames = || {
                    bounds.iter().map(|&(start, end)| {
                        data.values[start as usize..end.max(start) as usize]
                            .iter()
                            .filter(|value| !value.is_null())
                    })
                };
                let actual =
                    |aggregate| case.values(&case.gpu.frame_aggregate(&aggregate, &starts, &ends).unwrap());
                let or_null = |value: Option<&Value>| value.cloned().unwrap_or(Value::Null);
                assert_same(
                    &actual(Aggregate::Min(column.clone())),
                    &frames().map(|frame| or_null(frame.min())).collect::<Vec<_>>(),
                    "min",
                );
                assert_same(
                    &actual(Aggregate::Max(column.clone())),
                    &frames().map(|frame| or_null(frame.max())).collect::<Vec<_>>(),
                    "max",
                );
                let exact = |aggregate| actual(aggregate).iter().map(Value::exact).collect::<Vec<_>>();
                assert_same(
                    &exact(Aggregate::Count(column.clone())),
                    &frames().map(|frame| Some(frame.count() as i128)).collect::<Vec<_>>(),
                    "count",
                );
                if data_type == Int64 {
                    let sums: Vec<_> =
                        frames().map(|frame| frame.filter_map(Value::exact).reduce(|a, b| a + b)).collect();
                    assert_same(&exact(Aggregate::Sum(column, WIDE)), &sums, "sum");
                }
            }
        }
    });
}

#[test]
fn a_position_outside_the_rows_gives_null() {
    each_size(&FEW_SIZES, |case| {
        let data = Kind::Any(Utf8View).column(&mut case.rng, case.rows, 50);
        let positions: Vec<i128> = (0..case.rows).map(|_| case.rng.i128(-3..case.rows as i128 + 3)).collect();
        let (column, at) = (case.column(&data), case.column(&Data::exact(Int64, positions.clone())));
        let value = |&position: &i128| data.values.get(position as usize).cloned().unwrap_or(Value::Null);
        let expected: Vec<Value> = positions.iter().map(value).collect();
        assert_same(&case.values(&case.gpu.at_positions(&column, &at).unwrap()), &expected, "values");
    });
}
