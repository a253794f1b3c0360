//! One column of cells as an Arrow array.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use basalt_column::find_name;

use super::guess::is_evident_time;
use super::moment::{self, DAY_SECONDS, Moment, Order};
use super::number::{self, Number, Style};
use super::{Origin, boolean, null_word};
use crate::text::block::{Kind, Values};
use crate::text::json;

const MICROS: i64 = 1_000_000;
const NANOS: i64 = 1_000_000_000;

/// How to read a column.
pub(in crate::text) struct Plan {
    pub(super) data_type: DataType,
    pub(super) form: Form,
    pub(super) origin: Origin,
    pub(super) null_words: u16,
}

pub(super) enum Form {
    /// A vacant column is text only because it has no values.
    Text {
        max_length: Option<u64>,
        is_vacant: bool,
    },
    /// A boolean or a time of day.
    Simple,
    Number(Style),
    Moment(Option<Order>),
    Patterns(Vec<String>),
    List(Box<Plan>),
    /// The key and the plan of each member.
    Struct(Vec<String>, Vec<Plan>),
    /// The plans of the keys and of the values.
    Map(Box<[Plan; 2]>),
}

impl Plan {
    /// Adds the rows whose values do not fit to `misfits`. What the array has for them means nothing.
    pub(in crate::text) fn convert(&self, values: Values, misfits: &mut Vec<usize>) -> ArrayRef {
        let cells = Cells { plan: self, values, misfits };
        match (&self.form, &self.data_type) {
            (&Form::Text { max_length, is_vacant }, _) => cells.texts(max_length, is_vacant),
            (&Form::Number(style), _) => cells.numbers(style),
            (Form::List(items), DataType::List(field)) => cells.lists(items, field),
            (Form::Struct(keys, plans), DataType::Struct(fields)) => cells.structs(keys, plans, fields),
            (Form::Map(plans), DataType::Map(field, _)) if let DataType::Struct(pair) = field.data_type() => {
                cells.maps(plans, field, pair)
            }
            (_, DataType::Boolean) => cells.booleans(),
            (_, DataType::Time64(TimeUnit::Nanosecond)) => cells.times::<Time64NanosecondType, NANOS>(),
            (_, DataType::Time64(_)) => cells.times::<Time64MicrosecondType, MICROS>(),
            (_, DataType::Timestamp(TimeUnit::Nanosecond, zone)) => {
                cells.timestamps::<TimestampNanosecondType, NANOS>(zone.as_deref())
            }
            (_, DataType::Timestamp(_, zone)) => {
                cells.timestamps::<TimestampMicrosecondType, MICROS>(zone.as_deref())
            }
            _ => cells.dates(),
        }
    }

    fn is_guessed(&self) -> bool {
        self.origin == Origin::Guess
    }

    fn number<'a>(&self, text: &'a str, style: Style) -> Option<Number<'a>> {
        Number::parse(text, style).filter(|number| !(number.is_code && self.is_guessed()))
    }

    fn unscaled(&self, text: &str, style: Style, scale: i8) -> Option<i128> {
        let is_as_guessed = |it: &Number| it.exponent.is_none() && it.fraction.len() <= scale as usize;
        self.number(text, style).filter(|number| !self.is_guessed() || is_as_guessed(number))?.unscaled(scale)
    }

    #[inline]
    fn moment(&self, text: &str) -> Option<Moment> {
        match &self.form {
            Form::Patterns(patterns) => Moment::by_patterns(text, patterns),
            Form::Moment(order) => Moment::parse(text, *order),
            _ => None,
        }
    }
}

struct Cells<'a> {
    plan: &'a Plan,
    values: Values<'a>,
    misfits: &'a mut Vec<usize>,
}

impl Cells<'_> {
    /// `quick` tries the commonest spelling first. It gets the whole text, so that it can load whole words.
    fn parse<T: Default>(
        self,
        quick: impl Fn(&[u8], Range<usize>) -> Option<T>,
        parse: impl Fn(&str) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let Cells { plan, values, misfits } = self;
        let mut valid = BooleanBufferBuilder::new(values.len);
        valid.append_n(values.len, true);
        let mut slow = |row: usize| {
            let text = values.get(row).0.trim_ascii();
            let value = parse(text);
            if value.is_none() && !text.is_empty() && null_word(text) & plan.null_words == 0 {
                misfits.push(row);
            }
            value
        };
        let value = |row| {
            let cell = values.cell(row);
            let value = match cell.is_null_unless_text() {
                true => None,
                false => quick(values.text.as_bytes(), cell.range()).or_else(|| slow(row)),
            };
            value.unwrap_or_else(|| {
                valid.set_bit(row, false);
                T::default()
            })
        };
        let parsed = (0..values.len).map(value).collect();
        (parsed, Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0))
    }

    fn primitives<T: ArrowPrimitiveType>(
        self,
        quick: impl Fn(&[u8], Range<usize>) -> Option<T::Native>,
        parse: impl Fn(&str) -> Option<T::Native>,
    ) -> ArrayRef {
        let data_type = self.plan.data_type.clone();
        let (values, nulls) = self.parse(quick, parse);
        Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type))
    }

    fn numbers(self, style: Style) -> ArrayRef {
        let plan = self.plan;
        let may_round = plan.origin == Origin::Option;
        match plan.data_type {
            DataType::Int8 => self.integers::<Int8Type>(style),
            DataType::Int16 => self.integers::<Int16Type>(style),
            DataType::Int32 => self.integers::<Int32Type>(style),
            DataType::Int64 => self.integers::<Int64Type>(style),
            DataType::UInt8 => self.integers::<UInt8Type>(style),
            DataType::UInt16 => self.integers::<UInt16Type>(style),
            DataType::UInt32 => self.integers::<UInt32Type>(style),
            DataType::UInt64 => self.integers::<UInt64Type>(style),
            DataType::Decimal128(precision, scale) => {
                let limit = 10u128.pow(precision.into());
                let fits = |value: &i128| value.unsigned_abs() < limit;
                // Without a mark, only the slow way can scale whole numbers.
                let places =
                    usize::try_from(scale).ok().filter(|&places| places == 0 || style.mark.is_some());
                let mark = style.mark.unwrap_or_default();
                self.primitives::<Decimal128Type>(
                    |bytes, range| number::plain(bytes, range, mark, places?).map(i128::from).filter(fits),
                    |text| plan.unscaled(text, style, scale).filter(fits),
                )
            }
            DataType::Float32 => self.floats::<Float32Type>(style, |number| {
                let float = number.spelling().parse::<f32>().ok().filter(|float| float.is_finite())?;
                (may_round || number.is_printed_from(float)).then_some(float)
            }),
            _ => self.floats::<Float64Type>(style, |number| match may_round {
                true => number.spelling().parse::<f64>().ok().filter(|double| double.is_finite()),
                false => number.exact_double(),
            }),
        }
    }

    fn integers<T: ArrowPrimitiveType<Native: TryFrom<i64> + TryFrom<i128>>>(self, style: Style) -> ArrayRef {
        let plan = self.plan;
        self.primitives::<T>(
            |bytes, range| number::plain(bytes, range, 0, 0)?.try_into().ok(),
            |text| plan.unscaled(text, style, 0)?.try_into().ok(),
        )
    }

    fn floats<T: ArrowPrimitiveType<Native: std::str::FromStr>>(
        self,
        style: Style,
        float: impl Fn(Number) -> Option<T::Native>,
    ) -> ArrayRef {
        let plan = self.plan;
        let parse = |text: &str| match plan.number(text, style) {
            Some(number) => float(number),
            None => number::is_special_double(text).then(|| text.parse().ok())?,
        };
        self.primitives::<T>(|_, _| None, parse)
    }

    fn booleans(self) -> ArrayRef {
        const WORDS: [[&str; 5]; 2] = [["f", "0", "no", "n", "off"], ["t", "1", "yes", "y", "on"]];
        let is_guessed = self.plan.is_guessed();
        let other = |text: &str| {
            let index =
                WORDS.iter().position(|words| words.iter().any(|word| text.eq_ignore_ascii_case(word)));
            index.filter(|_| !is_guessed).map(|index| index == 1)
        };
        let (values, nulls) = self.parse(|_, _| None, |text| boolean(text).or_else(|| other(text)));
        Arc::new(BooleanArray::new(values.into(), nulls))
    }

    fn dates(self) -> ArrayRef {
        let plan = self.plan;
        let is_date = |it: &Moment| {
            !it.is_zoned
                && (!it.has_clock || !plan.is_guessed() && (it.seconds % DAY_SECONDS, it.nanos) == (0, 0))
        };
        let takes_iso = matches!(plan.form, Form::Moment(_));
        self.primitives::<Date32Type>(
            |bytes, range| moment::iso_date(&bytes[range]).filter(|_| takes_iso),
            |text| plan.moment(text).filter(is_date).map(|moment| (moment.seconds / DAY_SECONDS) as i32),
        )
    }

    fn timestamps<T: ArrowPrimitiveType<Native = i64>, const PER_SECOND: i64>(
        self,
        zone: Option<&str>,
    ) -> ArrayRef {
        let plan = self.plan;
        let takes_local = zone.is_none_or(|zone| !plan.is_guessed() && matches!(zone, "UTC" | "+00:00"));
        let parse = |text: &str| {
            let moment =
                plan.moment(text).filter(|it| if it.is_zoned { zone.is_some() } else { takes_local })?;
            moment::in_units((moment.seconds, moment.nanos), PER_SECOND)
        };
        self.primitives::<T>(|_, _| None, parse)
    }

    fn times<T: ArrowPrimitiveType<Native = i64>, const PER_SECOND: i64>(self) -> ArrayRef {
        let is_guessed = self.plan.is_guessed();
        let parse = |text: &str| {
            moment::in_units(moment::time(text).filter(|_| !is_guessed || is_evident_time(text))?, PER_SECOND)
        };
        self.primitives::<T>(|_, _| None, parse)
    }

    fn texts(self, max_length: Option<u64>, is_vacant: bool) -> ArrayRef {
        let Cells { plan, values, misfits } = self;
        let mut builder = StringViewBuilder::with_capacity(values.len);
        let most = if is_vacant { 0 } else { max_length.map_or(usize::MAX, |most| most as usize) };
        let fits = |text: &str| match is_vacant {
            true => text.trim_ascii().is_empty() || null_word(text.trim_ascii()) != 0,
            false => text.chars().count() <= most,
        };
        for (row, (text, kind)) in values.iter().enumerate() {
            if values.cell(row).is_blank()
                || plan.null_words != 0 && kind == Kind::Bare && null_word(text) & plan.null_words != 0
            {
                builder.append_null();
                continue;
            } else if text.len() > most && kind != Kind::QuotedNull && !fits(text) {
                misfits.push(row);
            }
            builder.append_value(text);
        }
        Arc::new(builder.finish())
    }

    fn lists(self, items: &Plan, field: &FieldRef) -> ArrayRef {
        let ((block, lengths, malformed), mut inner) = (json::items(self.values), Vec::new());
        let (items, offsets) =
            (items.convert(block.column(0), &mut inner), OffsetBuffer::<i32>::from_lengths(lengths));
        let row_of = |item: usize| offsets.partition_point(|&offset| offset as usize <= item) - 1;
        self.misfits.extend(inner.into_iter().map(row_of).chain(malformed));
        Arc::new(ListArray::new(field.clone(), offsets, items, self.validity()))
    }

    fn maps(self, plans: &[Plan; 2], field: &FieldRef, pair: &Fields) -> ArrayRef {
        let ((block, lengths, malformed), mut inner) = (json::entries(self.values), Vec::new());
        let columns = [0, 1].map(|index| plans[index].convert(block.column(index), &mut inner));
        let (keys, offsets) = (&columns[0], OffsetBuffer::<i32>::from_lengths(lengths));
        inner.extend((0..keys.len()).filter(|&entry| keys.is_null(entry)));
        let row_of = |entry: usize| offsets.partition_point(|&offset| offset as usize <= entry) - 1;
        self.misfits.extend(inner.into_iter().map(row_of).chain(malformed));

        // Arrow allows no NULL key, even in a row that is about to be refused.
        let has_key: BooleanArray = (0..keys.len()).map(|entry| Some(keys.is_valid(entry))).collect();
        let kept = |ends: &[i32]| has_key.slice(ends[0] as usize, (ends[1] - ends[0]) as usize).true_count();
        let offsets = OffsetBuffer::from_lengths(offsets.windows(2).map(kept));
        let filtered = |column| arrow::compute::filter(column, &has_key).expect("the lengths are equal");
        let entries = StructArray::new(
            pair.clone(),
            columns.iter().map(|column| filtered(column.as_ref())).collect(),
            None,
        );
        Arc::new(MapArray::new(field.clone(), offsets, entries, self.validity(), false))
    }

    fn structs(self, keys: &[String], plans: &[Plan], fields: &Fields) -> ArrayRef {
        let (block, malformed) = json::members(self.values);
        self.misfits.extend(malformed);
        let mut members = vec![None; keys.len()];
        for (index, key) in block.names.iter().enumerate() {
            let values = block.column(index);
            match find_name(keys, key).filter(|&place| members[place].is_none()) {
                Some(place) => members[place] = Some(values),
                None => self.misfits.extend((0..values.len).filter(|&row| !values.cell(row).is_blank())),
            }
        }
        let convert = |(plan, values): (&Plan, Option<Values>)| {
            plan.convert(values.unwrap_or(Values::missing(self.values.len)), self.misfits)
        };
        let arrays = plans.iter().zip(members).map(convert).collect();
        Arc::new(StructArray::new(fields.clone(), arrays, self.validity()))
    }

    fn validity(&self) -> Option<NullBuffer> {
        Some((0..self.values.len).map(|row| !self.values.cell(row).is_blank()).collect())
    }
}
