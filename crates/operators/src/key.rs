//! Keys for joins, group-bys and sorts: each column becomes a digit, and digits are packed into words.

use basalt_column::{Domain, Encoding, Recoding};
use basalt_device::{
    Buffer,
    abi::{self, Address, KeyPart, KeyWord, PackArgs, WideKeys},
};

use crate::{DeviceColumn, Error, Gpu, Result, Term};

/// A hashed word must differ from `NO_KEY`.
const WORD_VALUES: u128 = 1 << 63;

/// Two columns of one type that a join compares.
#[derive(Clone)]
pub struct KeyPair {
    pub left: DeviceColumn,
    pub right: DeviceColumn,
    pub nulls_equal: bool,
}

/// The codes of `domain` whose values may also occur in `other`.
pub(crate) fn overlap(domain: &Domain, other: &Domain) -> Option<(u128, u128)> {
    let Encoding::Offset { base } = domain.encoding else {
        return (domain.max_code > 0).then_some((1, domain.max_code));
    };
    let (ours, theirs) = (domain.range()?, other.range()?);
    let (low, high) = (ours.0.max(theirs.0), ours.1.min(theirs.1));
    (low <= high).then(|| (low.wrapping_sub(base) as u128, high.wrapping_sub(base) as u128))
}

/// One column's part of a key, with the memory that it points to.
#[derive(Clone)]
pub(crate) struct Digit {
    pub part: KeyPart,
    /// The digit is less than this.
    pub radix: u128,
    _memory: (DeviceColumn, Option<Buffer>),
}

impl Digit {
    pub fn new(column: &DeviceColumn, part: KeyPart, radix: u128) -> Self {
        let part = KeyPart { column: column.view(column.rows()), mask: u64::MAX, multiplier: 1, ..part };
        Self { part, radix, _memory: (column.clone(), None) }
    }

    /// The code that each value has in `target`. A value that has none matches nothing.
    pub fn matching(gpu: &Gpu, column: &DeviceColumn, target: &Domain, nulls_equal: bool) -> Result<Self> {
        let part = KeyPart { null_rejects: (!nulls_equal).into(), ..KeyPart::default() };
        let mut digit = Self::new(column, part, target.max_code + 1);
        match (column.domain.recoding_to(target), overlap(&column.domain, target)) {
            (Recoding::Table(table), _) => {
                let table = gpu.lease.upload(&table)?;
                digit.part.table = table.address();
                digit._memory.1 = Some(table);
            }
            (Recoding::Shift(shift), Some((low, high))) => {
                digit.part.low = low as u64;
                digit.part.span = (high - low) as u64;
                digit.part.offset = low.wrapping_add_signed(shift) as u64;
            }
            // The empty span at 0 rejects every value.
            (Recoding::Shift(_), None) => {}
        }
        Ok(digit)
    }

    /// The `bits` bits from bit `shift` up, as a digit of their own.
    pub fn slice(&self, shift: u32, bits: u32) -> Self {
        let part = KeyPart { shift, mask: u64::MAX >> (64 - bits), ..self.part };
        Self { part, radix: 1 << bits, _memory: self._memory.clone() }
    }
}

/// A key that is compared for equality, ready for the kernels.
pub(crate) struct PackedKey {
    pub view: abi::Key,
    /// The number of possible words, unless the key is wide.
    pub values: Option<u64>,
    pub digits: Vec<Digit>,
    _words: Option<Buffer>,
}

impl PackedKey {
    /// Has the word be the slot, if there are at most `slots` words. Returns their number if so.
    pub fn make_direct(&mut self, slots: usize) -> Option<usize> {
        let values = self.values.filter(|&values| values <= slots.min(crate::MAX_ROWS) as u64)?;
        self.view.mode = abi::KEY_DIRECT;
        Some(values as usize)
    }
}

impl Gpu {
    /// Columns of at most 8 bytes whose codes, taken in turn, compare as this column's values do. NULL is
    /// code 0 of the first; in the others, 0 is merely the least code.
    pub(crate) fn comparable(&self, column: &DeviceColumn) -> Result<Vec<DeviceColumn>> {
        let rows = column.rows();
        if let Encoding::Opaque(_) = column.domain.encoding {
            return Err(Error::Unsupported(format!(
                "values of type {} cannot be compared",
                column.data_type()
            )));
        }
        if column.is_float() {
            return Ok(vec![self.evaluate(rows, Term::column(column).without_negative_zero())?]);
        }
        if column.width() <= 8 {
            return Ok(vec![column.clone()]);
        }
        let mut columns = vec![self.evaluate(rows, Term::column(column).true_unless_null())?];
        for offset in [8, 0] {
            let mut digit = Digit::new(column, KeyPart { span: u64::MAX, ..KeyPart::default() }, 1 << 64);
            digit.part.column.codes += offset;
            let half = self.lease.allocate(rows * 8)?;
            // SAFETY: the column has `rows` codes of 16 bytes, and the output as many words.
            unsafe {
                self.pack(word_of(&[digit]), rows, PackArgs { output: half.address(), ..dense_words() })
            }?;
            columns.push(DeviceColumn::numbers(half, 8, rows, u64::MAX));
        }
        Ok(columns)
    }

    /// A key on which NULLs equal each other, as in GROUP BY.
    pub(crate) fn group_key(&self, columns: &[DeviceColumn], rows: usize) -> Result<PackedKey> {
        let mut digits = Vec::new();
        for column in columns {
            for piece in self.comparable(column)? {
                digits.push(Digit::matching(self, &piece, &piece.domain, true)?);
            }
        }
        self.packed(digits, rows)
    }

    /// The keys of a join's build side and probe side, given as such pairs.
    pub(crate) fn join_keys(
        &self,
        pairs: &[(&DeviceColumn, &DeviceColumn, bool)],
    ) -> Result<(PackedKey, PackedKey)> {
        let (mut build_digits, mut probe_digits) = (Vec::new(), Vec::new());
        for &(build, probe, nulls_equal) in pairs {
            let (build, probe) = if build.width().max(probe.width()) > 8 {
                let (common, _) = Domain::unify(&[&build.domain, &probe.domain]);
                (&self.materialise(build, &common)?, &self.materialise(probe, &common)?)
            } else {
                (build, probe)
            };
            for (index, (build, probe)) in
                self.comparable(build)?.iter().zip(&self.comparable(probe)?).enumerate()
            {
                let nulls_equal = nulls_equal || index > 0;
                build_digits.push(Digit::matching(self, build, &build.domain, nulls_equal)?);
                probe_digits.push(Digit::matching(self, probe, &build.domain, nulls_equal)?);
            }
        }
        Ok((self.packed(build_digits, pairs[0].0.rows())?, self.packed(probe_digits, pairs[0].1.rows())?))
    }

    /// Packs digits in mixed radix, the first being the most significant.
    fn packed(&self, digits: Vec<Digit>, rows: usize) -> Result<PackedKey> {
        let halve = |digit: Digit| {
            if digit.radix > WORD_VALUES {
                vec![digit.slice(32, 32), digit.slice(0, 32)]
            } else {
                vec![digit]
            }
        };
        let mut digits: Vec<Digit> = digits.into_iter().flat_map(halve).collect();
        let (mut words, mut values) = (vec![KeyWord::default()], 1u128);
        for digit in digits.iter_mut().rev() {
            if values * digit.radix > WORD_VALUES || words[0].count == abi::MAX_KEY_PARTS {
                words.insert(0, KeyWord::default());
                values = 1;
            }
            digit.part.multiplier = values as u64;
            values *= digit.radix;
            let word = &mut words[0];
            word.parts[word.count as usize] = digit.part;
            word.count += 1;
        }
        if let [word] = words[..] {
            let view = abi::Key { word, mode: abi::KEY_PACKED, ..Default::default() };
            return Ok(PackedKey { view, values: Some(values as u64), digits, _words: None });
        }
        // SAFETY: each digit's column has `rows` rows, and lives in `digits`.
        let (wide, buffer) = unsafe { self.pack_words(&words, rows, 0) }?;
        Ok(PackedKey {
            view: abi::Key { wide, mode: abi::KEY_WIDE, ..Default::default() },
            values: None,
            digits,
            _words: Some(buffer),
        })
    }

    /// Writes out each word of `rows` rows: those that `selection` lists, unless it is null.
    ///
    /// # Safety
    /// The words' columns are live and have those rows.
    pub(crate) unsafe fn pack_words(
        &self,
        words: &[KeyWord],
        rows: usize,
        selection: Address,
    ) -> Result<(WideKeys, Buffer)> {
        let buffer = self.lease.allocate(words.len() * rows * 8)?;
        for (index, word) in words.iter().enumerate() {
            let output = buffer.range(index * rows * 8, rows * 8);
            // SAFETY: the caller's, and `range` checked the output.
            unsafe { self.pack(*word, rows, PackArgs { output, selection, ..dense_words() }) }?;
        }
        Ok((WideKeys { words: buffer.address(), count: words.len() as u32, rows: rows as u32 }, buffer))
    }

    /// # Safety
    /// The key's columns are live and have the rows that `args` picks, and the output holds `rows` words.
    pub(crate) unsafe fn pack(&self, key: KeyWord, rows: usize, args: PackArgs) -> Result<()> {
        // SAFETY: the caller's.
        unsafe { self.launch_tiles(abi::ROWS_PACK, rows, &PackArgs { key, rows: rows as u32, ..args }) }
    }
}

/// Arguments that pack every row into 8 bytes.
pub(crate) fn dense_words() -> PackArgs {
    PackArgs { output_width: 8, step: 1, ..PackArgs::default() }
}

pub(crate) fn word_of(digits: &[Digit]) -> KeyWord {
    let mut word = KeyWord { count: digits.len() as u32, ..KeyWord::default() };
    word.parts[..digits.len()].iter_mut().zip(digits).for_each(|(slot, digit)| *slot = digit.part);
    word
}
