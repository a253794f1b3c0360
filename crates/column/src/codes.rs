//! Vectors of codes, and their translation from one domain to another.

use std::ops::Range;

/// An unsigned integer type that holds codes.
///
/// Generic loops compute in 128 bits and truncate; once inlined, they are compiled at the narrow width.
pub(crate) trait Code: bytemuck::Pod + Eq + Send + Sync {
    const NULL: Self;
    fn truncate(wide: u128) -> Self;
    fn widen(self) -> u128;
}

macro_rules! impl_code {
    ($($word:ty),*) => {$(
        impl Code for $word {
            const NULL: Self = 0;
            #[inline(always)]
            fn truncate(wide: u128) -> Self {
                wide as Self
            }
            #[inline(always)]
            fn widen(self) -> u128 {
                self as u128
            }
        }
    )*};
}
impl_code!(u8, u16, u32, u64, u128);

/// Evaluates `$body` with `$vector` bound to the typed vector inside `$codes`.
macro_rules! with_codes {
    ($codes:expr, $vector:ident => $body:expr) => {
        match $codes {
            $crate::Codes::U8($vector) => $body,
            $crate::Codes::U16($vector) => $body,
            $crate::Codes::U32($vector) => $body,
            $crate::Codes::U64($vector) => $body,
            $crate::Codes::U128($vector) => $body,
        }
    };
}
pub(crate) use with_codes;

/// One code per row, at one of the five widths.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Codes {
    U8(Vec<u8>),
    U16(Vec<u16>),
    U32(Vec<u32>),
    U64(Vec<u64>),
    U128(Vec<u128>),
}

impl Codes {
    /// `len` NULLs of `width` bytes each.
    ///
    /// # Panics
    /// If `width` is not 1, 2, 4, 8 or 16.
    pub fn zeroed(width: usize, len: usize) -> Codes {
        match width {
            1 => Codes::U8(vec![0; len]),
            2 => Codes::U16(vec![0; len]),
            4 => Codes::U32(vec![0; len]),
            8 => Codes::U64(vec![0; len]),
            16 => Codes::U128(vec![0; len]),
            _ => panic!("no code is {width} bytes wide"),
        }
    }

    /// Collects `codes`, each of which fits `width` bytes.
    pub(crate) fn collect(width: usize, codes: impl Iterator<Item = u128>) -> Codes {
        match width {
            1 => Codes::U8(codes.map(Code::truncate).collect()),
            2 => Codes::U16(codes.map(Code::truncate).collect()),
            4 => Codes::U32(codes.map(Code::truncate).collect()),
            8 => Codes::U64(codes.map(Code::truncate).collect()),
            _ => Codes::U128(codes.collect()),
        }
    }

    pub fn len(&self) -> usize {
        with_codes!(self, codes => codes.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Bytes per code.
    pub fn width(&self) -> usize {
        match self {
            Codes::U8(_) => 1,
            Codes::U16(_) => 2,
            Codes::U32(_) => 4,
            Codes::U64(_) => 8,
            Codes::U128(_) => 16,
        }
    }

    pub fn get(&self, row: usize) -> u128 {
        with_codes!(self, codes => codes[row].widen())
    }

    pub(crate) fn at(&self, rows: impl Iterator<Item = usize>) -> Codes {
        with_codes!(self, codes => Codes::collect(self.width(), rows.map(|row| codes[row].widen())))
    }

    pub fn as_bytes(&self) -> &[u8] {
        with_codes!(self, codes => bytemuck::cast_slice(codes))
    }

    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        with_codes!(self, codes => bytemuck::cast_slice_mut(codes))
    }
}

/// How the codes of one domain become those of another. NULL always stays NULL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recoding {
    /// Added to every code but NULL, modulo 2^128: two decimals can be more than `i128::MAX` apart.
    Shift(i128),
    /// The new code of each old one; entry 0 is 0.
    Table(Vec<u32>),
}

impl Recoding {
    /// The new code for `code`.
    pub fn code(&self, code: u128) -> u128 {
        match self {
            Recoding::Shift(_) if code == 0 => 0,
            Recoding::Shift(shift) => code.wrapping_add(*shift as u128),
            Recoding::Table(table) => table[code as usize].into(),
        }
    }

    /// This and then `next`, for codes of at most `max_code`.
    pub(crate) fn then(&self, next: &Recoding, max_code: u128) -> Recoding {
        match (self, next) {
            (_, Recoding::Shift(0)) => self.clone(),
            (Recoding::Shift(first), Recoding::Shift(second)) => Recoding::Shift(first.wrapping_add(*second)),
            (Recoding::Table(table), _) => {
                Recoding::Table(table.iter().map(|&code| next.code(code.into()) as u32).collect())
            }
            (Recoding::Shift(_), Recoding::Table(table)) => {
                let codes = (0..=max_code).map_while(|code| table.get(self.code(code) as usize));
                Recoding::Table(codes.copied().collect())
            }
        }
    }

    /// Translates all of `codes` into codes of `width` bytes.
    pub fn apply(&self, codes: &Codes, width: usize) -> Codes {
        let mut recoded = Codes::zeroed(width, codes.len());
        self.write(codes, 0..codes.len(), width, recoded.as_bytes_mut());
        recoded
    }

    /// Translates `rows` of `codes` into the start of `out`, which need not be aligned.
    pub(crate) fn write(&self, codes: &Codes, rows: Range<usize>, width: usize, out: &mut [u8]) {
        let out = &mut out[..rows.len() * width];
        if *self == Recoding::Shift(0) && codes.width() == width {
            return out.copy_from_slice(&codes.as_bytes()[rows.start * width..rows.end * width]);
        }
        with_codes!(codes, codes => match width {
            1 => self.write_as::<_, u8>(&codes[rows], out),
            2 => self.write_as::<_, u16>(&codes[rows], out),
            4 => self.write_as::<_, u32>(&codes[rows], out),
            8 => self.write_as::<_, u64>(&codes[rows], out),
            _ => self.write_as::<_, u128>(&codes[rows], out),
        })
    }

    fn write_as<Old: Code, New: Code>(&self, codes: &[Old], out: &mut [u8]) {
        let slots = out.chunks_exact_mut(size_of::<New>()).zip(codes);
        match self {
            &Recoding::Shift(shift) => slots.for_each(|(slot, &code)| {
                let shifted = New::truncate(code.widen().wrapping_add(shift as u128));
                let new = if code == Old::NULL { New::NULL } else { shifted };
                slot.copy_from_slice(bytemuck::bytes_of(&new));
            }),
            Recoding::Table(table) => slots.for_each(|(slot, &code)| {
                let new = New::truncate(table[code.widen() as usize].into());
                slot.copy_from_slice(bytemuck::bytes_of(&new));
            }),
        }
    }
}

#[cfg(target_endian = "big")]
compile_error!("codes are shared with devices as little-endian bytes");
