//! A sort key as one string of bits, handed out a word at a time.

use std::collections::VecDeque;

use basalt_device::abi::{self, KeyPart, KeyWord};

use crate::{
    DeviceColumn, Gpu, Result, SortKey,
    key::{Digit, PackedKey, word_of},
};

/// The digits that remain, most significant first, each with the number of its low bits that remain.
#[derive(Clone)]
pub(super) struct KeyBits(VecDeque<(Digit, u32)>);

/// Some leading bits of a key.
pub(super) struct Word {
    pub view: KeyWord,
    pub bits: u32,
    _digits: Vec<Digit>,
}

impl Word {
    pub fn of(key: &PackedKey, bits: u32) -> Self {
        Self { view: key.view.word, bits, _digits: key.digits.clone() }
    }
}

impl KeyBits {
    pub fn new(gpu: &Gpu, keys: &[SortKey], rows: usize) -> Result<Self> {
        let mut digits = VecDeque::new();
        for key in keys {
            assert_eq!(key.column.rows(), rows, "the keys are equally long");
            for (index, piece) in gpu.comparable(&key.column)?.iter().enumerate() {
                let digit = ordered(
                    piece,
                    key.descending,
                    if index == 0 { key.nulls_first } else { !key.descending },
                );
                let bits = u128::BITS - digit.radix.saturating_sub(1).leading_zeros();
                digits.extend((bits > 0).then_some((digit, bits)));
            }
            // Later keys have no ties to break.
            if key.column.is_unique() && !key.column.nullable() {
                break;
            }
        }
        Ok(Self(digits))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes and returns at most `room` leading bits.
    pub fn next_word(&mut self, room: u32) -> Word {
        let (mut digits, mut bits) = (Vec::<Digit>::new(), 0);
        while let Some((digit, left)) =
            self.0.front_mut().filter(|_| bits < room && digits.len() < abi::MAX_KEY_PARTS as usize)
        {
            let taken = (*left).min(room - bits);
            *left -= taken;
            bits += taken;
            digits.iter_mut().for_each(|earlier| earlier.part.multiplier <<= taken);
            digits.push(digit.slice(*left, taken));
            if *left == 0 {
                self.0.pop_front();
            }
        }
        Word { view: word_of(&digits), bits, _digits: digits }
    }
}

/// A digit that ascends in the order wanted, and spends a value on NULL only if there can be one.
fn ordered(column: &DeviceColumn, descending: bool, nulls_first: bool) -> Digit {
    let max = column.domain.max_code as u64;
    let room_for_null = u64::from(column.nullable() && nulls_first);
    let part = KeyPart {
        low: 1,
        span: u64::MAX,
        flip: if descending { u64::MAX } else { 0 },
        offset: room_for_null.wrapping_add(if descending { max } else { 0 }),
        null_digit: if nulls_first { 0 } else { max },
        ..KeyPart::default()
    };
    Digit::new(column, part, u128::from(max) + u128::from(column.nullable()))
}
