//! Listing the pairs of a join whose build side repeats keys, or that has no keys.

use basalt_device::abi::{self, GroupArgs, PairArgs};

use crate::{DeviceColumn, Gpu, Result, RowIds};

/// Pairs that have been counted, and can be written a range at a time.
pub(super) struct Pairs {
    pub count: u64,
    args: PairArgs,
    _memory: Vec<RowIds>,
}

impl Pairs {
    pub fn cross(probe_rows: usize, build_rows: usize) -> Self {
        let args =
            PairArgs { probe_rows: probe_rows as u32, build_rows: build_rows as u32, ..PairArgs::default() };
        Self { count: probe_rows as u64 * build_rows as u64, args, _memory: Vec::new() }
    }
}

impl Gpu {
    /// Pairs each probe row with every build row whose representative is the probe row's match.
    pub(super) fn count_pairs(&self, representatives: &RowIds, matches: RowIds) -> Result<Pairs> {
        let rows = representatives.len();
        let (sizes, ranks) = (self.lease.filled(rows * 4, 0)?, self.new_ids(rows, rows)?);
        let mut args = GroupArgs {
            representatives: representatives.address(),
            sizes: sizes.address(),
            ranks: ranks.address(),
            rows: rows as u32,
            ..GroupArgs::default()
        };
        // SAFETY: representatives are build rows, and there is a size and a rank for each of those.
        unsafe { self.launch_tiles(abi::JOIN_GROUP_COUNT, rows, &args) }?;
        let sizes = DeviceColumn::numbers(sizes, 4, rows, rows as u64);
        let (starts, listed) = self.prefix_sums(&sizes)?;
        let members = self.new_ids(listed, rows)?;
        (args.starts, args.members) = (starts.address(), members.address());
        // SAFETY: a row's start plus its rank is below the sum of the sizes.
        unsafe { self.launch_tiles(abi::JOIN_GROUP_FILL, rows, &args) }?;

        let (offsets, count) = self.prefix_sums(&sizes.through(&matches))?;
        let args = PairArgs {
            offsets: offsets.address(),
            matches: matches.address(),
            starts: starts.address(),
            members: members.address(),
            ..Pairs::cross(matches.len(), rows).args
        };
        Ok(Pairs { count: count as u64, args, _memory: vec![offsets, matches, starts, members] })
    }

    /// The probe rows and the build rows of `len` pairs.
    pub(super) fn write_pairs(&self, pairs: &Pairs, first: u64, len: usize) -> Result<(RowIds, RowIds)> {
        assert!(first + len as u64 <= pairs.count, "the pairs exist");
        let probe = self.new_ids(len, pairs.args.probe_rows as usize)?;
        let build = self.new_ids(len, pairs.args.build_rows as usize)?;
        let args = PairArgs {
            probe_ids: probe.address(),
            build_ids: build.address(),
            first,
            pairs: len as u32,
            ..pairs.args
        };
        // SAFETY: the pairs were counted from these very arrays, and both outputs hold `len`.
        unsafe { self.launch_tiles(abi::JOIN_PAIRS, len, &args) }?;
        Ok((probe, build))
    }
}
