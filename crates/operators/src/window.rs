//! What window functions are made of: the rows sorted and cut into runs, the edges of frames as columns
//! of positions, the values at positions, and aggregates between them. Every column here is in window order.

use std::sync::Arc;

use arrow::datatypes::DataType;
use basalt_column::{Domain, Encoding};
use basalt_device::abi::{
    self, EdgeArgs, FrameArgs, KeyPart, PackArgs, RunEndArgs, Tree, TreeLevelArgs, TreeNode,
};

use crate::{
    Aggregate, Condition, DeviceColumn, Error, Gpu, Result, RowIds, SortKey,
    gpu::{base_words, words},
    key::{Digit, dense_words, word_of},
};

/// Further than any row, and safe to add to one.
const UNBOUNDED: i64 = 1 << 40;

/// A place relative to the current row. Negative offsets precede it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Rows(i64),
    /// In runs of peers, so 0 is the current row's.
    Groups(i64),
    /// In the values of the one order key, which is exact.
    Range(i64),
}

impl Edge {
    pub const PARTITION_START: Self = Self::Rows(-UNBOUNDED);
    pub const PARTITION_END: Self = Self::Rows(UNBOUNDED);
}

/// Each row's run of equal rows, and each run's last row.
#[derive(Clone)]
struct Runs(Option<(RowIds, RowIds)>);

impl Runs {
    fn view(&self) -> abi::Runs {
        let view = |(numbers, lasts): &(RowIds, RowIds)| abi::Runs {
            numbers: numbers.address(),
            lasts: lasts.address(),
            count: lasts.len() as u32,
        };
        self.0.as_ref().map_or(abi::Runs { count: 1, ..Default::default() }, view)
    }
}

pub struct Window {
    /// The input's rows in window order.
    pub order: RowIds,
    partitions: Runs,
    /// Found when first wanted: frames in ROWS never need them.
    peers: std::cell::OnceCell<Runs>,
    keys: Vec<DeviceColumn>,
    /// The direction and the place of NULLs of the order key, if there is exactly one.
    range_order: Option<(bool, bool)>,
}

fn positions(rows: usize) -> Arc<Domain> {
    Arc::new(Domain::of_range(DataType::Int64, 0, rows as i128, false))
}

impl Gpu {
    pub fn window(&self, rows: usize, partition: &[DeviceColumn], order: &[SortKey]) -> Result<Window> {
        let ascending =
            |column: &DeviceColumn| SortKey { column: column.clone(), descending: false, nulls_first: true };
        let keys: Vec<SortKey> = partition.iter().map(ascending).chain(order.iter().cloned()).collect();
        let sorted = self.sort(rows, &keys, usize::MAX)?;
        let mut keys: Vec<DeviceColumn> = keys.into_iter().map(|key| key.column).collect();
        self.take(&mut keys, &sorted)?;
        let partitions = self.runs(&keys[..partition.len()], rows)?;
        let peers = if order.is_empty() { partitions.clone().into() } else { Default::default() };
        let range_order = if let [key] = order { Some((key.descending, key.nulls_first)) } else { None };
        Ok(Window { order: sorted, partitions, peers, keys, range_order })
    }

    fn runs(&self, columns: &[DeviceColumn], rows: usize) -> Result<Runs> {
        if columns.is_empty() || rows == 0 {
            return Ok(Runs(None));
        }
        let key = self.group_key(columns, rows)?;
        // SAFETY: the key has `rows` rows.
        let packed = key.values.map(|_| unsafe { self.pack_words(&[key.view.word], rows, 0) }).transpose()?;
        let ends = self.lease.allocate(rows)?;
        let args = RunEndArgs {
            keys: packed.as_ref().map_or(key.view.wide, |packed| packed.0),
            ends: ends.address(),
        };
        // SAFETY: there are words and a flag for each row.
        unsafe { self.launch_rows(abi::WINDOW_RUN_ENDS, rows, &args) }?;
        let ends = DeviceColumn::numbers(ends, 1, rows, 1);
        let lasts = self.or_all(self.select(rows, &Condition::not_null(&ends))?, rows)?;
        Ok(Runs(Some((self.prefix_sums(&ends)?.0, lasts))))
    }

    fn peers<'a>(&self, window: &'a Window) -> Result<&'a Runs> {
        if let Some(peers) = window.peers.get() {
            return Ok(peers);
        }
        let peers = self.runs(&window.keys, window.order.len())?;
        Ok(window.peers.get_or_init(|| peers))
    }

    /// Each row's number among all the window's runs of peers, plus a constant.
    pub fn peer_numbers(&self, window: &Window) -> Result<DeviceColumn> {
        let rows = window.order.len();
        let Runs(Some((numbers, _))) = self.peers(window)? else {
            return Ok(DeviceColumn::constant(positions(0), 1, rows));
        };
        // The first run's number is 0, which reads as NULL.
        let zero = crate::Term::exact(DataType::UInt64, 0);
        self.evaluate(
            rows,
            crate::Term::column(&numbers.as_numbers()).coalesce(zero).cast_exact(DataType::Int64),
        )
    }

    /// The position of each frame's first row or, if `is_end`, of the row after its last.
    pub fn frame_edge(&self, window: &Window, edge: Edge, is_end: bool) -> Result<DeviceColumn> {
        let rows = window.order.len();
        let output = self.lease.allocate(rows * 4)?;
        let mut args = EdgeArgs {
            partitions: window.partitions.view(),
            output: output.address(),
            is_end: is_end.into(),
            rows: rows as u32,
            ..Default::default()
        };
        (args.kind, args.offset) = match edge {
            Edge::Rows(offset) => (abi::EDGE_ROWS, offset.clamp(-UNBOUNDED, UNBOUNDED)),
            Edge::Groups(offset) => (abi::EDGE_GROUPS, offset.clamp(-UNBOUNDED, UNBOUNDED)),
            Edge::Range(offset) => (abi::EDGE_RANGE, offset),
        };
        if args.kind != abi::EDGE_ROWS {
            args.peers = self.peers(window)?.view();
        }
        if args.kind == abi::EDGE_RANGE {
            let exact = |key: &&DeviceColumn| {
                matches!(key.domain.encoding, Encoding::Offset { .. }) && key.width() <= 8
            };
            let (Some(key), Some((descending, nulls_first))) =
                (window.keys.last().filter(exact), window.range_order)
            else {
                return Err(Error::Unsupported(
                    "a RANGE offset needs one exact order key of up to 8 bytes".into(),
                ));
            };
            (args.key, args.descending, args.nulls_first) =
                (key.view(rows), descending.into(), nulls_first.into());
        }
        // SAFETY: the runs and the key are of these rows, and there is an output for each.
        unsafe { self.launch_rows(abi::WINDOW_EDGES, rows, &args) }?;
        Ok(DeviceColumn {
            domain: positions(rows),
            ..DeviceColumn::numbers(output, 4, rows, rows as u64 + 1)
        })
    }

    /// The rows of `column` at `positions`. NULL where that is NULL or no row.
    pub fn at_positions(&self, column: &DeviceColumn, positions: &DeviceColumn) -> Result<DeviceColumn> {
        let (rows, sources) = (
            positions.rows(),
            Domain::of_range(positions.data_type().clone(), 0, column.rows() as i128 - 1, false),
        );
        let mut digit = Digit::matching(self, positions, &sources, false)?;
        digit.part = KeyPart { offset: digit.part.offset.wrapping_sub(1), ..digit.part };
        let ids = self.new_ids(rows, column.rows())?.with_missing(true);
        // SAFETY: there is an id for each position. One that is no row gives `NO_KEY`, which is cut to `NO_ROW`.
        unsafe {
            self.pack(
                word_of(&[digit]),
                rows,
                PackArgs { output: ids.address(), output_width: 4, ..dense_words() },
            )
        }?;
        let mut values = column.clone();
        self.take([&mut values], &ids)?;
        Ok(values)
    }

    /// The aggregate of the rows from `starts` up to `ends`, which come from [`Self::frame_edge`].
    pub fn frame_aggregate(
        &self,
        aggregate: &Aggregate,
        starts: &DeviceColumn,
        ends: &DeviceColumn,
    ) -> Result<DeviceColumn> {
        let rows = starts.rows();
        assert!(
            [starts, ends]
                .iter()
                .all(|edges| edges.domain.range() == Some((0, rows as i128)) && !edges.nullable()),
            "edges are positions"
        );
        let domain = aggregate.domain(rows)?;
        let ones = DeviceColumn::constant(positions(0), 1, rows);
        let (kind, column) = match aggregate {
            Aggregate::CountRows => (abi::FRAME_COUNT, &ones),
            Aggregate::Count(column) => (abi::FRAME_COUNT, column),
            Aggregate::Sum(column, _) if *column.data_type() == DataType::Float32 => {
                (abi::FRAME_SUM_FLOAT, column)
            }
            Aggregate::Sum(column, _) if column.is_float() => (abi::FRAME_SUM_DOUBLE, column),
            Aggregate::Sum(column, _) => (abi::FRAME_SUM, column),
            Aggregate::Min(column) => (abi::FRAME_MIN, column),
            Aggregate::Max(column) => (abi::FRAME_MAX, column),
        };
        let (min, max) = column.domain.range().unwrap_or_default();
        if kind == abi::FRAME_SUM
            && min.unsigned_abs().max(max.unsigned_abs()).saturating_mul(rows as u128) >= 1 << 126
        {
            return Err(Error::Unsupported("a sum over a window may outgrow 128 bits".into()));
        }
        // Each row is read several times, so it is gathered once first.
        let column =
            if column.ids.is_some() { self.materialise(column, &column.domain)? } else { column.clone() };

        let sizes: Vec<usize> =
            std::iter::successors(Some(rows), |nodes| Some(nodes / abi::TREE_FANOUT as usize))
                .skip(1)
                .take_while(|&nodes| nodes > 0)
                .collect();
        let levels = sizes
            .iter()
            .map(|nodes| self.lease.allocate(nodes * size_of::<TreeNode>()))
            .collect::<Result<Vec<_>, _>>()?;
        let mut tree = Tree { column: column.view(rows), kind, ..Tree::default() };
        for (level, (&nodes, buffer)) in sizes.iter().zip(&levels).enumerate() {
            tree.levels[level] = buffer.address();
            // SAFETY: the level below has all the children of these nodes.
            unsafe {
                self.launch_rows(
                    abi::WINDOW_TREE_LEVEL,
                    nodes,
                    &TreeLevelArgs { tree, level: level as u32, nodes: nodes as u32 },
                )
            }?;
        }

        let output = self.lease.allocate(rows * domain.width())?;
        let mut args = FrameArgs {
            tree,
            starts: starts.view(rows),
            ends: ends.view(rows),
            output: output.address(),
            faults: self.faults(),
            output_width: domain.width() as u32,
            rows: rows as u32,
            ..FrameArgs::default()
        };
        (args.base_low, args.base_high) = base_words(&column.domain);
        (args.output_base_low, args.output_base_high) = base_words(&domain);
        (args.max_code_low, args.max_code_high) = words(domain.max_code);
        // SAFETY: edges are at most `rows`, as asserted, so a frame covers only whole nodes, all of which exist.
        unsafe { self.launch_rows(abi::WINDOW_FRAMES, rows, &args) }?;
        Ok(DeviceColumn::new(Arc::new(domain), output, rows))
    }
}
