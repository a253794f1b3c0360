//! Finds the type that holds every value of a column of text unchanged.
//!
//! Each value rules types out and none is ever let back in, so the order of the values does not matter.

use arrow::datatypes::{DECIMAL64_MAX_PRECISION, DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

use crate::value::{self, Number};

const BOOLEAN: u8 = 1;
const BIGINT: u8 = 1 << 1;
const DECIMAL: u8 = 1 << 2;
const DOUBLE: u8 = 1 << 3;
const DATE: u8 = 1 << 4;
const TIMESTAMP: u8 = 1 << 5;
const ZONED_TIMESTAMP: u8 = 1 << 6;

/// Numbers with this many decimal places that all survive as doubles were printed from doubles. As decimals
/// they would overflow in the first multiplication.
const PRINTED_DOUBLE_SCALE: usize = 13;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Guess {
    /// The types that hold every value so far. Text always does.
    candidates: u8,
    /// Whether there was anything but empty fields and words like NaN, which alone prove nothing.
    has_evidence: bool,
    whole_digits: usize,
    scale: usize,
}

impl Default for Guess {
    fn default() -> Guess {
        Guess { candidates: u8::MAX, has_evidence: false, whole_digits: 0, scale: 0 }
    }
}

impl Guess {
    /// Whether no further value can change the result.
    pub(crate) fn is_text(&self) -> bool {
        self.candidates == 0
    }

    pub(crate) fn observe(&mut self, text: &str) {
        let only_if = |holds: bool, types: u8| if holds { types } else { 0 };
        self.candidates &= if text.is_empty() {
            return;
        } else if let Some(number) = Number::parse(text) {
            self.whole_digits = self.whole_digits.max(number.whole.len());
            self.scale = self.scale.max(number.fraction.len());
            let is_integer = number.fraction.is_empty() && number.exponent.is_none();
            only_if(is_integer && (number.whole.len() < 19 || text.parse::<i64>().is_ok()), BIGINT)
                | only_if(number.exponent.is_none(), DECIMAL)
                | only_if(self.candidates & DOUBLE != 0 && number.survives_as_double(text), DOUBLE)
        } else if value::date(text).is_some() {
            DATE | TIMESTAMP
        } else if let Some(moment) = value::timestamp(text) {
            if moment.zoned { ZONED_TIMESTAMP } else { TIMESTAMP }
        } else if value::is_special_double(text) {
            self.candidates &= DOUBLE;
            return;
        } else {
            only_if(value::boolean(text).is_some(), BOOLEAN)
        };
        self.has_evidence = true;
    }

    pub(crate) fn merge(&mut self, other: &Guess) {
        self.candidates &= other.candidates;
        self.has_evidence |= other.has_evidence;
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
    }

    pub(crate) fn data_type(&self) -> DataType {
        let may_be = |candidate| self.has_evidence && self.candidates & candidate != 0;
        // Room to spare costs nothing in a compact column, and lets larger values be added later.
        let precision = [DECIMAL64_MAX_PRECISION, DECIMAL128_MAX_PRECISION]
            .into_iter()
            .find(|&precision| may_be(DECIMAL) && self.whole_digits + self.scale <= precision.into());
        match precision {
            _ if may_be(BIGINT) => DataType::Int64,
            _ if may_be(DOUBLE) && self.scale >= PRINTED_DOUBLE_SCALE => DataType::Float64,
            Some(precision) => DataType::Decimal128(precision, self.scale as i8),
            _ if may_be(DOUBLE) => DataType::Float64,
            _ if may_be(BOOLEAN) => DataType::Boolean,
            _ if may_be(DATE) => DataType::Date32,
            _ if may_be(TIMESTAMP) => DataType::Timestamp(TimeUnit::Microsecond, None),
            _ if may_be(ZONED_TIMESTAMP) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            _ => DataType::Utf8View,
        }
    }
}
