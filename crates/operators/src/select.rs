//! Select: the rows that pass a tree of tests on codes.

use basalt_column::{Domain, Encoding};
use basalt_device::{
    Buffer,
    abi::{self, KeySetArgs, SelectArgs, Test},
};

use crate::{
    DeviceColumn, Gpu, KeyPair, Result, RowIds,
    key::{Digit, overlap},
};

/// A set of keys whose domain has more codes than this becomes a Bloom filter.
const MAX_BITMAP_CODES: u128 = 1 << 30;
/// A list of codes spread wider than this is looked up in an index, not in a bitmap built on the host.
const MAX_LISTED_SPAN: u128 = 1 << 22;
const BLOOM_BITS_PER_KEY: usize = 16;
/// Before a test of this many rows, it is worth waiting to learn how many keys are distinct.
const MIN_COUNTED_ROWS: usize = 1 << 22;

/// A predicate over equally long columns. It has no NULL: a row passes or it does not.
#[derive(Clone)]
pub struct Condition(Node);

#[derive(Clone)]
enum Node {
    Member(Box<Member>),
    All(Vec<Node>),
    Any(Vec<Node>),
}

#[derive(Clone)]
struct Member {
    column: DeviceColumn,
    /// All of the test but its column and bits.
    test: Test,
    bits: Option<Buffer>,
    /// The share of the rows expected to pass.
    share: f64,
}

impl Node {
    fn share(&self) -> f64 {
        match self {
            Node::Member(member) => member.share,
            Node::All(nodes) => nodes.iter().map(Node::share).product(),
            Node::Any(nodes) => nodes.iter().map(Node::share).sum::<f64>().min(1.0),
        }
    }

    fn negated(self) -> Node {
        let each = |nodes: Vec<Node>| nodes.into_iter().map(Node::negated).collect();
        match self {
            Node::Member(mut member) => {
                member.test.inverted ^= 1;
                member.share = 1.0 - member.share;
                Node::Member(member)
            }
            Node::All(nodes) => Node::Any(each(nodes)),
            Node::Any(nodes) => Node::All(each(nodes)),
        }
    }
}

impl Condition {
    pub fn constant(passes: bool) -> Self {
        if passes { Self::all([]) } else { Self::any([]) }
    }

    /// Whether [`Self::between`] can test the column: its codes fit a word.
    pub fn can_test(column: &DeviceColumn) -> bool {
        column.width() <= 8
    }

    /// The code lies in `low..=high`. Code 0 is NULL.
    ///
    /// # Panics
    /// Unless [`Self::can_test`].
    pub fn between(column: &DeviceColumn, low: u128, high: u128) -> Self {
        assert!(Self::can_test(column), "tests are on codes of up to 8 bytes");
        let (least, greatest) = (u128::from(!column.nullable()), column.domain.max_code);
        let (low, high) = (low.max(least), high.min(greatest));
        if low > high || (low, high) == (least, greatest) {
            return Self::constant(low <= high);
        }
        let share = (high - low + 1) as f64 / (greatest + 1) as f64;
        Self::member(column, abi::TEST_RANGE, (low, high), None, share)
    }

    pub fn not_null(column: &DeviceColumn) -> Self {
        Self::between(column, 1, u128::MAX)
    }

    fn member(
        column: &DeviceColumn,
        kind: u32,
        (low, high): (u128, u128),
        bits: Option<Buffer>,
        share: f64,
    ) -> Self {
        let bloom_words = bits.as_ref().map_or(0, |bits| (bits.bytes() / 4) as u32);
        let test = Test { kind, low: low as u64, span: (high - low) as u64, bloom_words, ..Test::default() };
        Self(Node::Member(Box::new(Member { column: column.clone(), test, bits, share })))
    }

    pub fn all(conditions: impl IntoIterator<Item = Condition>) -> Self {
        let mut nodes = Vec::new();
        for condition in conditions {
            match condition.0 {
                Node::All(more) => nodes.extend(more),
                Node::Any(none) if none.is_empty() => return Self(Node::Any(none)),
                node => nodes.push(node),
            }
        }
        // The fewer rows are alive, the less the later tests read.
        nodes.sort_by(|a, b| a.share().total_cmp(&b.share()));
        Self(if nodes.len() == 1 { nodes.remove(0) } else { Node::All(nodes) })
    }

    pub fn any(conditions: impl IntoIterator<Item = Condition>) -> Self {
        Self::all(conditions.into_iter().map(Self::negated)).negated()
    }

    /// The share of the rows that is expected to pass.
    pub fn share(&self) -> f64 {
        self.0.share()
    }

    /// Passes exactly the rows that this does not.
    pub fn negated(self) -> Self {
        Self(self.0.negated())
    }
}

impl Gpu {
    /// The rows that pass, in order, or `None` if all do.
    pub fn select(&self, rows: usize, condition: &Condition) -> Result<Option<RowIds>> {
        match &condition.0 {
            Node::All(nodes) if nodes.is_empty() => return Ok(None),
            _ if rows == 0 => return Ok(None),
            Node::Any(nodes) if nodes.is_empty() => return Ok(Some(self.new_ids(0, rows)?)),
            _ => {}
        }
        let (mut tests, mut flags) = (Vec::new(), Vec::new());
        self.emit(&condition.0, rows, 0, &mut tests, &mut flags)?;
        let wide = tests.iter().any(|test| test.column.width > 4 || test.low + test.span > u32::MAX.into());
        let (program, mask) = (self.listed(&tests)?, self.new_mask(rows)?);
        let args = SelectArgs {
            tests: program.address,
            few: program.few,
            count: tests.len() as u32,
            mask: mask.view,
        };
        // SAFETY: each column has `rows` rows and lives in `condition` or `flags`, and a test's bits cover its span.
        unsafe { self.write_mask(if wide { abi::SELECT_WIDE } else { abi::SELECT_NARROW }, &mask, &args) }?;
        self.masked_rows(&mask)
    }

    fn emit(
        &self,
        node: &Node,
        rows: usize,
        depth: u32,
        tests: &mut Vec<Test>,
        flags: &mut Vec<DeviceColumn>,
    ) -> Result<()> {
        let marker = |kind| Test { kind, ..Test::default() };
        match node {
            Node::Member(member) => {
                let bits = member.bits.as_ref().map_or(0, Buffer::address);
                tests.push(Test { column: member.column.view(rows), bits, ..member.test });
            }
            Node::All(nodes) => {
                nodes.iter().try_for_each(|node| self.emit(node, rows, depth, tests, flags))?
            }
            Node::Any(_) if depth == abi::MAX_OR_DEPTH => {
                let passed = self.new_flags(rows)?;
                self.set_flags(&passed, &self.or_all(self.select(rows, &Condition(node.clone()))?, rows)?)?;
                tests.push(Test { column: passed.view(rows), low: 1, ..marker(abi::TEST_RANGE) });
                flags.push(passed);
            }
            Node::Any(nodes) => {
                for (index, node) in nodes.iter().enumerate() {
                    tests.push(marker(if index == 0 { abi::TEST_OR_BEGIN } else { abi::TEST_OR_NEXT }));
                    self.emit(node, rows, depth + 1, tests, flags)?;
                }
                tests.push(marker(abi::TEST_OR_END));
            }
        }
        Ok(())
    }

    /// The code is one of `codes`, which ascend and lie in the column's domain.
    ///
    /// # Panics
    /// Unless [`Condition::can_test`].
    pub fn among_codes(&self, column: &DeviceColumn, codes: &[u128]) -> Result<Condition> {
        assert!(Condition::can_test(column), "tests are on codes of up to 8 bytes");
        let runs: Vec<_> = codes.chunk_by(|a, b| b - a <= 1).take(3).collect();
        if runs.len() <= 2 {
            return Ok(Condition::any(
                runs.iter().map(|run| Condition::between(column, run[0], run[run.len() - 1])),
            ));
        }
        let (low, high) = (codes[0], codes[codes.len() - 1]);
        if high - low > MAX_LISTED_SPAN {
            let words: Vec<u64> = codes.iter().map(|&code| code as u64).collect();
            let max = column.domain.max_code as u64;
            let listed = DeviceColumn::numbers(self.lease.upload(&words)?, 8, words.len(), max);
            // As plain numbers, since a join on floats would take -0.0 for 0.0.
            let numbers = DeviceColumn { domain: listed.domain.clone(), ..column.clone() };
            let keys = [KeyPair { left: numbers, right: listed, nulls_equal: true }];
            let join = crate::Join {
                left_rows: column.rows(),
                right_rows: words.len(),
                keys: &keys,
                residual: None,
            };
            return Ok(Condition::not_null(&self.matched::<crate::Error>(&join)?));
        }
        let mut bits = vec![0u32; (high - low) as usize / 32 + 1];
        codes.iter().map(|code| (code - low) as usize).for_each(|bit| bits[bit / 32] |= 1 << (bit % 32));
        let share = codes.len() as f64 / column.domain.max_code as f64;
        Ok(Condition::member(column, abi::TEST_BITMAP, (low, high), Some(self.lease.upload(&bits)?), share))
    }

    /// Whether [`Self::among_keys`] passes only rows that equal one of `keys`.
    pub fn keys_are_exact(keys: &DeviceColumn) -> bool {
        !matches!(keys.domain.encoding, Encoding::Float | Encoding::Opaque(_))
            && keys.domain.max_code <= MAX_BITMAP_CODES
    }

    /// Passes every row whose `column` equals one of `keys`, and unless [`Self::keys_are_exact`], some others.
    pub fn among_keys(&self, column: &DeviceColumn, keys: &DeviceColumn) -> Result<Condition> {
        let exact = Self::keys_are_exact(keys);
        if !Condition::can_test(column) && exact {
            let inside = crate::Term::column(column).null_outside(&keys.domain);
            return self.among_keys(&self.evaluate(column.rows(), inside)?, keys);
        }
        if !Condition::can_test(column)
            || !Condition::can_test(keys)
            || matches!(keys.domain.encoding, Encoding::Float | Encoding::Opaque(_))
        {
            return Ok(Condition::constant(true));
        }
        let Some((low, high)) = overlap(&column.domain, &keys.domain).filter(|_| keys.rows() > 0) else {
            return Ok(Condition::constant(false));
        };
        if covers_its_range(keys) {
            return Ok(Condition::between(column, low, high));
        }
        let bloom_words =
            if exact { 0 } else { (keys.rows() * BLOOM_BITS_PER_KEY / 32).next_power_of_two().max(32) };
        let bits =
            self.lease.filled(if exact { (high - low) as usize / 32 + 1 } else { bloom_words } * 4, 0)?;
        let mut digit = Digit::matching(self, keys, &column.domain, false)?;
        digit.part.offset = digit.part.offset.wrapping_sub(low as u64);
        let added = (exact && column.rows() >= MIN_COUNTED_ROWS).then(|| self.lease.counter()).transpose()?;
        let mut args = KeySetArgs {
            bits: bits.address(),
            added: added.as_ref().map_or(0, |added| added.address()),
            bloom_words: bloom_words as u32,
            rows: keys.rows() as u32,
            ..Default::default()
        };
        (args.key.parts[0], args.key.count) = (digit.part, 1);
        // SAFETY: the digit is a code of the overlap less `low`, which a bitmap covers; a Bloom filter masks its index.
        unsafe { self.launch_tiles(abi::KEY_SET_ADD, keys.rows(), &args) }?;
        // Few keys of a wide domain may all lie in the column's narrower one, as a year does among sales dates.
        let within = if (keys.rows() as u128) <= high - low { high - low + 1 } else { keys.domain.max_code };
        let share = match added.map(|added| self.lease.read(&added)).transpose()? {
            Some(0) => return Ok(Condition::constant(false)),
            Some(distinct) if u128::from(distinct) > high - low => {
                return Ok(Condition::between(column, low, high));
            }
            Some(distinct) => distinct as f64 / column.domain.max_code as f64,
            // Keys that repeat may yet be few.
            None => (keys.rows() as f64 / within as f64).min(0.5),
        };
        Ok(Condition::member(
            column,
            if exact { abi::TEST_BITMAP } else { abi::TEST_BLOOM },
            (low, high),
            Some(bits),
            share,
        ))
    }
}

/// Whether the keys are every number of a range, as an unfiltered dimension's usually are.
fn covers_its_range(keys: &DeviceColumn) -> bool {
    let Domain { encoding, max_code, .. } = &*keys.domain;
    matches!(encoding, Encoding::Offset { .. })
        && keys.is_unique()
        && !keys.nullable()
        && keys.rows() as u128 == *max_code
}
