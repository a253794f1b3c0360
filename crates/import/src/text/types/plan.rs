//! Settles the type and the spelling of each column. Where its own values leave two readings, the other
//! columns may decide; failing that, the user has to.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DECIMAL64_MAX_PRECISION, DECIMAL128_MAX_PRECISION, DataType, Field, TimeUnit};
use basalt_column::{canonical_type, max_length};

use super::convert::{Form, Plan};
use super::guess::{self, Guess, Guesses, MARKS};
use super::moment::{Order, is_short_date};
use super::number::Style;
use super::{NULL_WORDS, Origin, Rules, TEXT_NULL_WORDS};
use crate::text::names::unique_names;
use crate::text::notes::{excerpt, list};

/// Numbers with this many decimal places that all survive as doubles were printed from doubles. As decimals
/// they would overflow in the first multiplication.
const PRINTED_DOUBLE_SCALE: usize = 13;
const POINT: usize = 0;
const COMMA: usize = 1;

pub(in crate::text) struct Column {
    /// Its name in the file.
    pub(in crate::text) key: String,
    pub(in crate::text) field: Field,
    pub(in crate::text) plan: Plan,
}

pub(in crate::text) struct Plans {
    pub(in crate::text) columns: Vec<Column>,
    pub(in crate::text) notes: Vec<String>,
    /// Notes on the columns that are text although most of their values are not.
    pub(in crate::text) spoiled: Vec<String>,
    /// Whether a column is text only for want of evidence, which other rows might have.
    pub(in crate::text) lacks_evidence: bool,
}

/// The error says what is ambiguous.
pub(in crate::text) fn plan(guesses: &Guesses, rules: &Rules) -> Result<Plans, String> {
    let typed =
        || guesses.guesses.iter().filter(|guess| guess.readings != 0 && guess.seen & guess::VALUE != 0);
    let proves_mark = |index: usize| {
        typed().any(|guess| {
            let digits = guess.digits[index];
            let is_only = guess.numbers(index) != 0 && guess.numbers(1 - index) == 0;
            is_only && (digits.scale > 0 || digits.separator == Some(","))
        })
    };
    let proves_order =
        |reading| typed().any(|it| it.readings & (guess::DAY_FIRST | guess::MONTH_FIRST) == reading);
    let counts_nulls = |(name, guess): &(&String, &Guess)| {
        rules.declared(name).is_some() || guess.readings != 0 && guess.seen & guess::VALUE != 0
    };
    let null_words = guesses.names.iter().zip(&guesses.guesses).filter(counts_nulls);
    let mut planner = Planner {
        rules,
        marks: [POINT, COMMA].map(proves_mark),
        orders: [guess::DAY_FIRST, guess::MONTH_FIRST].map(proves_order),
        null_words: null_words.fold(0, |words, (_, guess)| words | guess.null_words),
        column: "",
        found: BTreeMap::new(),
        spoiled: Vec::new(),
        lacks_evidence: false,
    };
    let mut columns = Vec::new();
    for ((key, guess), name) in guesses.names.iter().zip(&guesses.guesses).zip(unique_names(&guesses.names)) {
        planner.column = key;
        let declared = rules.declared(key);
        let plan = match declared {
            Some((field, origin)) => planner.declared(field, origin, guess)?,
            None => planner.guessed(guess)?,
        };
        // The table converts text to the types that no parser here knows.
        let field = match declared {
            Some((field, Origin::Table)) if canonical_type(field.data_type()) == plan.data_type => {
                field.clone().with_name(name).with_data_type(plan.data_type.clone())
            }
            _ => Field::new(name, plan.data_type.clone(), true),
        };
        columns.push(Column { key: key.clone(), field, plan });
    }
    let spoiled = planner.spoiled.iter().take(10).cloned().collect();
    Ok(Plans { columns, spoiled, lacks_evidence: planner.lacks_evidence, notes: planner.notes() })
}

struct Planner<'a> {
    rules: &'a Rules,
    /// What some column can only be read with.
    marks: [bool; 2],
    orders: [bool; 2],
    null_words: u16,
    column: &'a str,
    /// Each guess, and the columns that it concerns.
    found: BTreeMap<String, Vec<String>>,
    spoiled: Vec<String>,
    lacks_evidence: bool,
}

impl Planner<'_> {
    fn with(&self, data_type: DataType, form: Form, origin: Origin) -> Plan {
        let words = if matches!(form, Form::Text { .. }) { TEXT_NULL_WORDS } else { u16::MAX };
        Plan { data_type, form, origin, null_words: self.null_words & words }
    }

    fn text(&self, max_length: Option<u64>, is_vacant: bool) -> Plan {
        self.with(DataType::Utf8View, Form::Text { max_length, is_vacant }, Origin::Guess)
    }

    fn guessed(&mut self, guess: &Guess) -> Result<Plan, String> {
        let may_be = |reading| guess.readings & reading != 0;
        let micro = TimeUnit::Microsecond;
        let (data_type, form) = if guess.readings == 0 {
            self.spoiled.extend(guess.spoiler.as_ref().map(|value| {
                let hint =
                    if is_short_date(value) { ": dateformat, such as '%m/%d/%y', reads it" } else { "" };
                format!("column \"{}\" is text because of '{value}'{hint}", excerpt(self.column))
            }));
            return Ok(self.text(None, false));
        } else if guess.seen & guess::VALUE == 0 {
            self.lacks_evidence |= guess.seen != 0;
            return Ok(self.text(None, guess.seen == 0));
        } else if may_be(guess::MOMENTS) {
            let zone = (guess.seen & guess::ZONED != 0).then(|| "UTC".into());
            let is_date = guess.seen & (guess::CLOCK | guess::ZONED) == 0;
            (if is_date { DataType::Date32 } else { DataType::Timestamp(micro, zone) }, self.calendar(guess)?)
        } else if may_be(guess::TIME) {
            (DataType::Time64(micro), Form::Simple)
        } else if may_be(guess::BOOLEAN) {
            (DataType::Boolean, Form::Simple)
        } else if let Some(items) = guess.items.as_ref().filter(|_| may_be(guess::LIST)) {
            list_of(self.guessed(items)?)
        } else if may_be(guess::STRUCT) && !guess.members.names.is_empty() {
            let plans = guess.members.guesses.iter().map(|member| self.guessed(member));
            struct_of(guess.members.names.clone(), plans.collect::<Result<_, _>>()?)
        } else if let Some(index) = self.mark(guess, Origin::Guess)?
            && let Some(data_type) = number_type(guess, index)
        {
            (data_type, self.style(guess, index))
        } else {
            self.lacks_evidence = true;
            return Ok(self.text(None, false));
        };
        Ok(self.with(data_type, form, Origin::Guess))
    }

    fn declared(&mut self, field: &Field, origin: Origin, guess: &Guess) -> Result<Plan, String> {
        let data_type = canonical_type(field.data_type());
        let inner = |planner: &mut Self, field: &Field| planner.declared(field, origin, &Guess::default());
        let (data_type, form) = match &data_type {
            DataType::Decimal256(..) => return Ok(self.text(None, false)),
            number if number.is_numeric() => {
                let index = self.mark(guess, origin)?.unwrap_or(usize::from(self.rules.mark == Some(b',')));
                (data_type, self.style(guess, index))
            }
            DataType::Date32 | DataType::Timestamp(..) => (data_type, self.calendar(guess)?),
            DataType::Time64(_) | DataType::Boolean => (data_type, Form::Simple),
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                list_of(inner(self, item)?)
            }
            DataType::Struct(fields) if !fields.is_empty() => {
                let plans = fields.iter().map(|field| inner(self, field)).collect::<Result<_, _>>()?;
                struct_of(fields.iter().map(|field| field.name().clone()).collect(), plans)
            }
            DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
                // A key is in quotes whatever it says, so no word means NULL there.
                let keys = Plan { null_words: 0, ..inner(self, &pair[0])? };
                map_of(keys, inner(self, &pair[1])?)
            }
            _ => return Ok(self.text(max_length(field), false)),
        };
        Ok(self.with(data_type, form, origin))
    }

    /// Which of [`MARKS`] the numbers have. `None` if they are more likely something else.
    fn mark(&self, guess: &Guess, origin: Origin) -> Result<Option<usize>, String> {
        let (rules, [has_points, has_commas]) = (self.rules, self.marks);
        let is_continental = rules.delimiter == Some(b';');
        let index = match ([POINT, COMMA].map(|index| guess.numbers(index) != 0), &guess.doubtful) {
            ([false, false], _) => return Ok(None),
            ([true, false], _) | ([true, true], None) => POINT,
            ([false, true], _) => COMMA,
            ([true, true], Some(value)) => {
                let is_like_1_point_234 = guess.digits[POINT].separator.is_none();
                match (has_points, has_commas) {
                    (true, false) => POINT,
                    (true, true) | (false, false) if is_like_1_point_234 && !is_continental => POINT,
                    (false, true) if is_continental || !is_like_1_point_234 => COMMA,
                    _ => {
                        let doubt = format!(
                            "has numbers like '{value}', whose separator may be for decimals or thousands"
                        );
                        return Err(self.ambiguous(&doubt, "decimal_separator to '.' or ','"));
                    }
                }
            }
        };
        let digits = guess.digits[index];
        let is_given = origin != Origin::Guess || rules.thousands.is_some();
        let is_unlikely = match digits.separator {
            // Phone numbers, and addresses like 192.168.100.200.
            Some(" ") => digits.scale == 0 && !is_given,
            Some(".") => {
                digits.scale == 0 && !is_given && !is_continental && !has_commas && rules.mark.is_none()
            }
            // Lists like "1,2".
            _ => index == COMMA && has_points && rules.delimiter == Some(b',') && origin == Origin::Guess,
        };
        Ok((!is_unlikely).then_some(index))
    }

    fn style(&mut self, guess: &Guess, index: usize) -> Form {
        let digits = guess.digits[index];
        if index == COMMA && digits.scale > 0 {
            self.note("decimal_separator ','".to_owned());
        }
        if let Some(separator) = digits.separator {
            self.note(format!("thousands '{separator}'"));
        }
        let is_unproven = guess.numbers(POINT) != 0 && guess.numbers(COMMA) != 0 && guess.doubtful.is_none();
        let thousands = self.rules.thousands.or(digits.separator.is_none().then_some(None));
        Form::Number(Style { mark: (!is_unproven).then_some(MARKS[index]), thousands })
    }

    fn calendar(&mut self, guess: &Guess) -> Result<Form, String> {
        let may_be = |reading| guess.readings & reading != 0;
        if may_be(guess::PATTERN) || guess.readings == 0 && !self.rules.patterns.is_empty() {
            return Ok(Form::Patterns(self.rules.patterns.clone()));
        }
        let order = match ([guess::DAY_FIRST, guess::MONTH_FIRST].map(may_be), &guess.doubtful, self.orders) {
            ([false, false], ..) | ([true, true], None, _) => return Ok(Form::Moment(None)),
            ([true, false], ..) | ([true, true], _, [true, false]) => Order::DayFirst,
            ([false, true], ..) | ([true, true], _, [false, true]) => Order::MonthFirst,
            ([true, true], Some(value), _) => {
                let s = value.chars().find(|character| !character.is_ascii_digit()).unwrap_or('/');
                let doubt = format!("has dates like '{value}', which may be day-first or month-first");
                return Err(
                    self.ambiguous(&doubt, &format!("dateformat to '%d{s}%m{s}%Y' or '%m{s}%d{s}%Y'"))
                );
            }
        };
        if self.rules.order().is_none() {
            self.note(format!("dateformat {}-first", if order == Order::DayFirst { "day" } else { "month" }));
        }
        Ok(Form::Moment(Some(order)))
    }

    fn ambiguous(&self, doubt: &str, option: &str) -> String {
        let name = excerpt(self.column);
        format!("column \"{name}\" {doubt}: set the option {option}, or the option types to '{name}=VARCHAR'")
    }

    fn note(&mut self, guess: String) {
        self.found.entry(guess).or_default().push(excerpt(self.column));
    }

    fn notes(self) -> Vec<String> {
        let words = NULL_WORDS.iter().enumerate().filter(|(index, _)| self.null_words >> index & 1 != 0);
        let nulls = words.map(|(index, word)| match TEXT_NULL_WORDS >> index & 1 {
            0 => format!("null '{word}' in the columns that are not text"),
            _ => format!("null '{word}'"),
        });
        let found = self.found.iter().map(|(guess, columns)| format!("{guess} in {}", list(columns, 6)));
        found.chain(nulls).collect()
    }
}

fn number_type(guess: &Guess, index: usize) -> Option<DataType> {
    let (may_be, digits) = (|reading| guess.numbers(index) & reading != 0, guess.digits[index]);
    // Room to spare costs nothing in a compact column, and lets larger values be added later.
    let precision = [DECIMAL64_MAX_PRECISION, DECIMAL128_MAX_PRECISION]
        .into_iter()
        .find(|&precision| may_be(guess::DECIMAL) && digits.whole + digits.scale <= precision.into());
    match precision {
        _ if may_be(guess::BIGINT) => Some(DataType::Int64),
        _ if may_be(guess::DOUBLE) && digits.scale >= PRINTED_DOUBLE_SCALE => Some(DataType::Float64),
        Some(precision) => Some(DataType::Decimal128(precision, digits.scale as i8)),
        None => may_be(guess::DOUBLE).then_some(DataType::Float64),
    }
}

fn list_of(items: Plan) -> (DataType, Form) {
    let field = Arc::new(Field::new_list_field(items.data_type.clone(), true));
    (DataType::List(field), Form::List(Box::new(items)))
}

fn map_of(keys: Plan, values: Plan) -> (DataType, Form) {
    let (key, value) = (
        Field::new("key", keys.data_type.clone(), false),
        Field::new("value", values.data_type.clone(), true),
    );
    let map = Field::new_map("", "entries", key, value, false, true);
    (map.data_type().clone(), Form::Map(Box::new([keys, values])))
}

fn struct_of(keys: Vec<String>, plans: Vec<Plan>) -> (DataType, Form) {
    let field = |(name, plan): (String, &Plan)| Field::new(name, plan.data_type.clone(), true);
    let fields = unique_names(&keys).into_iter().zip(&plans).map(field).collect();
    (DataType::Struct(fields), Form::Struct(keys, plans))
}
