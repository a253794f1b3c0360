//! From cells of text to typed columns.
//!
//! A [`Guesses`] gathers what the values admit, [`plan`] settles each column's type and spelling, and a `Plan`
//! converts.
//!
//! **Invariant:** a plan that was made from some rows accepts further rows only if they would have led to the
//! same plan. So a sample can save a pass through the file, but cannot change the result.

mod convert;
mod guess;
mod moment;
mod number;
mod plan;

use arrow::datatypes::{Field, Schema};
use basalt_column::find_name;

pub(super) use self::guess::Guesses;
use self::moment::{Moment, Order};
use self::number::{Number, Style};
pub(super) use self::plan::{Column, plan};
use crate::Options;

/// What may stand for NULL among numbers or dates. The first [`TEXT_NULL_WORDS`] then do so among text too,
/// where the others may well be meant: NA is Namibia.
const NULL_WORDS: [&str; 12] =
    ["\\N", "NULL", "null", "Null", "(null)", "NA", "N/A", "n/a", "#N/A", "<NA>", "None", "NaT"];
const TEXT_NULL_WORDS: u16 = 0b111;

/// What is known before any value is seen.
pub(super) struct Rules {
    mark: Option<u8>,
    thousands: Option<Option<char>>,
    patterns: Vec<String>,
    finds_nulls: bool,
    all_text: bool,
    /// The columns whose types are given: first by the option, then by the table.
    names: Vec<String>,
    fields: Vec<Field>,
    /// How many of them the option gives.
    asked: usize,
    /// The separator of the fields, which hints at that of decimals.
    delimiter: Option<u8>,
}

impl Rules {
    pub(super) fn new(options: &Options, delimiter: Option<u8>) -> Rules {
        let asked = options.types.iter().map(|(name, data_type)| Field::new(name, data_type.clone(), true));
        let table = options.target.as_deref().into_iter().flat_map(Schema::fields);
        let fields: Vec<Field> = asked.chain(table.map(|field| field.as_ref().clone())).collect();
        Rules {
            mark: options.decimal_mark(),
            thousands: options.thousands,
            patterns: options.timestamp_format.iter().chain(&options.date_format).cloned().collect(),
            finds_nulls: options.nulls.is_none(),
            all_text: options.all_text,
            names: fields.iter().map(|field| field.name().clone()).collect(),
            fields,
            asked: options.types.len(),
            delimiter,
        }
    }

    fn declared(&self, name: &str) -> Option<(&Field, Origin)> {
        match find_name(&self.names[..self.asked], name) {
            Some(index) => Some((&self.fields[index], Origin::Option)),
            None => find_name(&self.names, name).map(|index| (&self.fields[index], Origin::Table)),
        }
    }

    /// A pattern for dates also settles the order in timestamps, and the other way round.
    fn order(&self) -> Option<Order> {
        self.patterns.iter().find_map(|pattern| match pattern.replace("%-", "%").get(..2)? {
            "%d" | "%e" => Some(Order::DayFirst),
            "%m" | "%D" => Some(Order::MonthFirst),
            _ => None,
        })
    }

    fn style(&self, mark: u8) -> Style {
        Style { mark: Some(mark), thousands: self.thousands }
    }
}

/// Where a column's type comes from, which decides how much it accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    /// Only the spellings that would lead to the type.
    Guess,
    /// Any spelling of a value that the type holds unchanged.
    Table,
    /// Also a number that a float has to round.
    Option,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sort {
    Number,
    Moment,
    Boolean,
}

/// What a field looks like, if not like a name.
pub(super) fn sort_of(text: &str) -> Option<Sort> {
    let is_number = |mark| Number::parse(text, Style { mark: Some(mark), thousands: None }).is_some();
    let is_date = |order| Moment::parse(text, Some(order)).is_some();
    if is_number(b'.') || is_number(b',') {
        Some(Sort::Number)
    } else if is_date(Order::DayFirst)
        || is_date(Order::MonthFirst)
        || moment::is_short_date(text)
        || moment::time(text).is_some()
    {
        Some(Sort::Moment)
    } else {
        boolean(text).map(|_| Sort::Boolean)
    }
}

pub(super) fn is_value(text: &str) -> bool {
    sort_of(text).is_some()
}

/// Whether it says nothing about its column's type.
pub(super) fn is_null_word(text: &str) -> bool {
    null_word(text) != 0 || number::is_special_double(text)
}

/// The bit of the word among [`NULL_WORDS`], or zero.
fn null_word(text: &str) -> u16 {
    NULL_WORDS.iter().position(|word| *word == text).map_or(0, |index| 1 << index)
}

fn boolean(text: &str) -> Option<bool> {
    let is = |word| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}
