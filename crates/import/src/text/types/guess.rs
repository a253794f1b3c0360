//! What the values of a column admit.
//!
//! Each value rules readings out and none is ever let back in, so the order of the values does not matter.

use std::collections::HashMap;

use arrow::datatypes::DataType;

use super::moment::{self, Moment, Order};
use super::number::{self, Number};
use super::{Rules, boolean, is_value, null_word};
use crate::text::block::{Block, Kind, Values};
use crate::text::json::{self, MAX_MEMBERS};
use crate::text::notes::excerpt;

/// The decimal separators. Each has the three readings of a number, the second's shifted past the first's.
pub(super) const MARKS: [u8; 2] = [b'.', b','];
pub(super) const BIGINT: u16 = 1;
pub(super) const DECIMAL: u16 = 1 << 1;
pub(super) const DOUBLE: u16 = 1 << 2;
const MARK_SHIFT: usize = 3;
const NUMBER: u16 = BIGINT | DECIMAL | DOUBLE;
const NUMBERS: u16 = NUMBER | NUMBER << MARK_SHIFT;
const DOUBLES: u16 = DOUBLE | DOUBLE << MARK_SHIFT;
pub(super) const DAY_FIRST: u16 = 1 << 6;
pub(super) const MONTH_FIRST: u16 = 1 << 7;
pub(super) const PATTERN: u16 = 1 << 8;
pub(super) const MOMENTS: u16 = DAY_FIRST | MONTH_FIRST | PATTERN;
pub(super) const TIME: u16 = 1 << 9;
pub(super) const BOOLEAN: u16 = 1 << 10;
pub(super) const LIST: u16 = 1 << 11;
pub(super) const STRUCT: u16 = 1 << 12;

/// Anything but empty fields and words like NULL or NaN, which alone prove nothing.
pub(super) const VALUE: u8 = 1;
pub(super) const SPECIAL_DOUBLE: u8 = 1 << 1;
pub(super) const CLOCK: u8 = 1 << 2;
pub(super) const ZONED: u8 = 1 << 3;
const UNZONED: u8 = 1 << 4;

/// The numbers of a column, as read with one decimal separator.
#[derive(Clone, Copy, Default)]
pub(super) struct Digits {
    pub(super) whole: usize,
    pub(super) scale: usize,
    pub(super) separator: Option<&'static str>,
}

impl Digits {
    fn merge(&mut self, other: Digits) {
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
        self.separator = self.separator.or(other.separator);
    }
}

#[derive(Default)]
pub(super) struct Guess {
    /// The readings that suit every value so far. Text always does.
    pub(super) readings: u16,
    /// If the type is given: its readings. A value that has none is a misfit, and tells nothing.
    declared: Option<u16>,
    pub(super) seen: u8,
    pub(super) null_words: u16,
    pub(super) digits: [Digits; 2],
    /// The first value that has two readings, which differ.
    pub(super) doubtful: Option<String>,
    /// The value that made it text, if those around it were not.
    pub(super) spoiler: Option<String>,
    pub(super) items: Option<Box<Guess>>,
    pub(super) members: Guesses,
}

impl Guess {
    fn new(rules: &Rules, declared: Option<&DataType>) -> Guess {
        let ruled_out = [
            (rules.mark == Some(b','), NUMBER),
            (rules.mark == Some(b'.'), NUMBER << MARK_SHIFT),
            (rules.order() == Some(Order::MonthFirst), DAY_FIRST),
            (rules.order() == Some(Order::DayFirst), MONTH_FIRST),
            (rules.patterns.is_empty(), PATTERN),
            (rules.all_text && declared.is_none(), u16::MAX),
        ];
        let open =
            ruled_out.iter().filter(|(is_so, _)| *is_so).fold(u16::MAX, |open, (_, bits)| open & !bits);
        let declared = declared.map(|data_type| match data_type {
            number if number.is_numeric() => open & NUMBERS,
            DataType::Date32 | DataType::Timestamp(..) => open & MOMENTS,
            DataType::Time32(_) | DataType::Time64(_) => TIME,
            DataType::Boolean => BOOLEAN,
            _ => 0,
        });
        Guess { readings: declared.unwrap_or(open), declared, ..Guess::default() }
    }

    /// The readings as a number with the `index`th of [`MARKS`].
    pub(super) fn numbers(&self, index: usize) -> u16 {
        self.readings >> (index * MARK_SHIFT) & NUMBER
    }

    /// The readings that values are still to be tried in.
    fn open(&self) -> u16 {
        self.declared.unwrap_or(self.readings)
    }

    fn observe(&mut self, values: Values, rules: &Rules) {
        for row in 0..values.len {
            if self.open() == 0 {
                return;
            } else if !values.cell(row).is_null_unless_text() && !self.observe_plain(values, row) {
                self.observe_any(values, row, rules);
            }
        }
        if self.readings & (LIST | STRUCT) != 0 && self.seen & VALUE != 0 {
            self.observe_nested(values, rules);
        }
    }

    /// A number that changes nothing but the count of digits, as nearly all do.
    #[inline]
    fn observe_plain(&mut self, values: Values, row: usize) -> bool {
        let (cell, bytes) = (values.cell(row), values.text.as_bytes());
        if self.readings & !NUMBERS != 0
            || self.readings == 0
            || self.seen & VALUE == 0
            || cell.kind() == Kind::String
        {
            return false;
        }
        let (index, is_settled) =
            (usize::from(self.numbers(0) == 0), self.numbers(0) == 0 || self.numbers(1) == 0);
        let scale = if is_settled { self.digits[index].scale } else { 0 };
        let is_short = cell.range().len() <= f64::DIGITS as usize || self.readings & DOUBLES == 0;
        let Some(value) = number::plain(bytes, cell.range(), MARKS[index], scale).filter(|_| is_short) else {
            return false;
        };
        let whole =
            value.unsigned_abs().checked_ilog10().map_or(0, |log| (log as usize + 1).saturating_sub(scale));
        self.digits.iter_mut().for_each(|digits| digits.whole = digits.whole.max(whole));
        true
    }

    fn observe_any(&mut self, values: Values, row: usize, rules: &Rules) {
        let (text, kind) = values.get(row);
        let trimmed = text.trim_ascii();
        let readings = match kind {
            Kind::Nested => {
                if text.starts_with('[') {
                    LIST
                } else {
                    STRUCT
                }
            }
            Kind::String => self.as_moment(text, rules),
            _ if trimmed.is_empty() => return,
            _ if self.open() & DOUBLES != 0 && number::is_special_double(trimmed) => {
                self.readings &= DOUBLES;
                self.seen |= SPECIAL_DOUBLE;
                return;
            }
            _ => {
                let truth = if boolean(trimmed).is_some() { BOOLEAN } else { 0 };
                self.as_number(trimmed, rules) | self.as_moment(trimmed, rules) | truth
            }
        };
        if readings & self.open() == 0 {
            let word = if rules.finds_nulls && kind != Kind::String { null_word(trimmed) } else { 0 };
            self.null_words |= word;
            if word != 0 || self.declared.is_some() {
                return;
            }
        }
        self.seen |= VALUE;
        self.readings &= readings;
        self.check_zones();
        if self.open() == 0 {
            let near =
                values.iter().filter(|(text, kind)| !text.is_empty() && *kind != Kind::String).take(32);
            let balance: i32 = near.map(|(text, _)| if is_value(text.trim_ascii()) { 1 } else { -1 }).sum();
            self.spoiler = (balance > 0).then(|| excerpt(text));
        }
    }

    fn as_number(&mut self, text: &str, rules: &Rules) -> u16 {
        let (mut readings, mut scales) = (0, [None; 2]);
        for (index, mark) in MARKS.into_iter().enumerate() {
            let open = self.open() >> (index * MARK_SHIFT) & NUMBER;
            let Some(number) = (open != 0).then(|| Number::parse(text, rules.style(mark))).flatten() else {
                continue;
            };
            let only_if = |holds: bool, reading: u16| if holds { reading } else { 0 };
            let is_small =
                || number.whole_digits < 19 || number.unscaled(0).is_some_and(|it| i64::try_from(it).is_ok());
            let own = match self.declared {
                Some(_) => NUMBER,
                None if number.is_code => continue,
                None => {
                    only_if(number.is_integer() && is_small(), BIGINT)
                        | only_if(number.exponent.is_none(), DECIMAL)
                        | only_if(
                            open & DOUBLE != 0 && (number.is_short() || number.exact_double().is_some()),
                            DOUBLE,
                        )
                }
            };
            readings |= own << (index * MARK_SHIFT);
            let (whole, scale, separator) = (number.whole_digits, number.fraction.len(), number.separator);
            self.digits[index].merge(Digits { whole, scale, separator });
            scales[index] = Some(scale);
        }
        if matches!(scales, [Some(one), Some(other)] if one != other) {
            self.doubtful.get_or_insert_with(|| excerpt(text));
        }
        readings
    }

    fn as_moment(&mut self, text: &str, rules: &Rules) -> u16 {
        let (open, mut readings) = (self.open(), 0);
        let mut note = |moment: Option<Moment>, reading: u16| {
            let Some(moment) = moment.filter(|it| it.nanos % 1000 == 0 || self.declared.is_some()) else {
                return false;
            };
            self.seen |=
                if moment.is_zoned { ZONED } else { UNZONED } | if moment.has_clock { CLOCK } else { 0 };
            readings |= reading;
            true
        };
        if open & PATTERN != 0 {
            note(Moment::by_patterns(text, &rules.patterns), PATTERN);
        }
        if open & (DAY_FIRST | MONTH_FIRST) != 0 && !note(Moment::parse(text, None), DAY_FIRST | MONTH_FIRST)
        {
            let orders = [(Order::DayFirst, DAY_FIRST), (Order::MonthFirst, MONTH_FIRST)];
            let suits = orders.map(|(order, reading)| {
                open & reading != 0 && note(Moment::parse(text, Some(order)), reading)
            });
            if suits == [true; 2] {
                self.doubtful.get_or_insert_with(|| excerpt(text));
            }
        }
        if open & TIME != 0 && is_evident_time(text) { readings | TIME } else { readings }
    }

    fn observe_nested(&mut self, values: Values, rules: &Rules) {
        let misfits = if self.readings & LIST != 0 {
            let (items, _, misfits) = json::items(values);
            self.items
                .get_or_insert_with(|| Box::new(Guess::new(rules, None)))
                .observe(items.column(0), rules);
            misfits
        } else {
            let (members, misfits) = json::members(values);
            self.members.observe_as(&members, rules, |_| None);
            misfits
        };
        self.check_nesting(misfits.is_empty());
    }

    /// A time without a zone is no instant, so it cannot share a column with one.
    fn check_zones(&mut self) {
        if self.declared.is_none() && self.seen & (ZONED | UNZONED) == ZONED | UNZONED {
            self.readings &= !MOMENTS;
        }
    }

    fn check_nesting(&mut self, is_sound: bool) {
        if !is_sound || self.members.names.len() > MAX_MEMBERS {
            (self.readings, self.members) = (0, Guesses::default());
        }
    }

    fn merge(&mut self, later: Guess) {
        self.readings &= later.readings;
        self.seen |= later.seen;
        self.null_words |= later.null_words;
        self.digits.iter_mut().zip(later.digits).for_each(|(digits, other)| digits.merge(other));
        self.doubtful = self.doubtful.take().or(later.doubtful);
        self.spoiler = self.spoiler.take().or(later.spoiler);
        match (&mut self.items, later.items) {
            (Some(items), Some(other)) => items.merge(*other),
            (items, other) => *items = items.take().or(other),
        }
        self.members.merge(later.members);
        self.check_zones();
        self.check_nesting(true);
    }
}

/// Without seconds, 10:30 may as well be a score or a length.
pub(super) fn is_evident_time(text: &str) -> bool {
    let is_whole = || text.bytes().filter(|&byte| byte == b':').count() == 2 || text.ends_with(['M', 'm']);
    moment::time(text).is_some_and(|(_, nanos)| nanos % 1000 == 0) && is_whole()
}

/// Columns by name, in the order in which they turned up.
#[derive(Default)]
pub(in crate::text) struct Guesses {
    pub(in crate::text) names: Vec<String>,
    pub(super) guesses: Vec<Guess>,
    places: HashMap<String, usize>,
}

impl Guesses {
    /// Adds those of the columns that are new.
    pub(in crate::text) fn expect(&mut self, names: &[String], rules: &Rules) {
        self.observe(&Block { names: names.into(), ..Block::default() }, rules);
    }

    pub(in crate::text) fn observe(&mut self, block: &Block, rules: &Rules) {
        self.observe_as(block, rules, |name| rules.declared(name).map(|(field, _)| field.data_type()));
    }

    fn observe_as<'a>(
        &mut self,
        block: &Block,
        rules: &Rules,
        declared: impl Fn(&str) -> Option<&'a DataType>,
    ) {
        for (index, name) in block.names.iter().enumerate() {
            let known = self.places.get(name).copied();
            let place = known.unwrap_or_else(|| self.push(name.clone(), Guess::new(rules, declared(name))));
            self.guesses[place].observe(block.column(index), rules);
        }
    }

    pub(in crate::text) fn merge(&mut self, later: Guesses) {
        for (name, guess) in later.names.into_iter().zip(later.guesses) {
            match self.places.get(&name) {
                Some(&place) => self.guesses[place].merge(guess),
                None => _ = self.push(name, guess),
            }
        }
    }

    fn push(&mut self, name: String, guess: Guess) -> usize {
        self.places.insert(name.clone(), self.names.len());
        self.names.push(name);
        self.guesses.push(guess);
        self.names.len() - 1
    }
}
