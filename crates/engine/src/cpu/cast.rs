//! Casts. Arrow does those in which it agrees with PostgreSQL.

use std::{borrow::Cow, sync::Arc};

use arrow::{
    array::{
        Array, ArrayRef, AsArray, BinaryViewArray, FixedSizeBinaryArray, Int64Array, ListArray,
        StringViewArray, StringViewBuilder,
    },
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Float32Type, Float64Type},
    util::display::FormatOptions,
};
use basalt_column::{UUID, parse_uuid, uuid_text};
use basalt_operators::Error::Overflow;

use super::{
    list_text::parse_lists,
    nested_cast::{cast_maps, cast_structs},
};
use crate::{
    Error, Result, sql_type_name, sqlstate,
    temporal::{self, DURATION, INTERVAL, Interval, Written, is_interval, temporal_text, tick, ticks},
};

/// With `or_null`, a value that does not fit becomes NULL.
pub(crate) fn cast(array: &ArrayRef, to: &DataType, or_null: bool) -> Result<ArrayRef> {
    use DataType::*;
    let from = array.data_type();
    let options = CastOptions { safe: or_null, format_options: FormatOptions::new().with_null("NULL") };
    let doubles = || arrow::compute::cast(array, &Float64);
    let prepared: ArrayRef = match (from, to) {
        _ if from == to => return Ok(array.clone()),
        _ if let Some(floats) = super::nearest::cast(array, to) => return Ok(floats),
        _ if let Some(numbers) = super::narrow::cast(array, to) => return Ok(numbers),
        (List(_), List(item)) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            let values = cast(&values, item.data_type(), or_null)?;
            return Ok(Arc::new(ListArray::try_new(item.clone(), offsets, values, nulls)?));
        }
        (Struct(_), Struct(members)) => return cast_structs(array, members, or_null),
        (Map(..), Map(entry, is_sorted)) => return cast_maps(array, entry, *is_sorted, or_null),
        (LargeList(own) | FixedSizeList(own, _), List(_)) => {
            return cast(&cast_with_options(array, &List(own.clone()), &options)?, to, or_null);
        }
        (List(_), LargeList(item) | FixedSizeList(item, _)) => cast(array, &List(item.clone()), or_null)?,
        _ if from.is_string() && !to.is_string() => {
            return parse(arrow::compute::cast(array, &Utf8View)?.as_string_view(), to, or_null);
        }
        _ if to.is_string() => spell(array)?,
        // Whatever zone a file gave a column, its times are those of UTC.
        (Timestamp(unit, Some(_)), _) => {
            return cast(&arrow::compute::cast(&ticks(array)?, &Timestamp(*unit, None))?, to, or_null);
        }
        (_, Timestamp(unit, Some(_))) => Arc::new(ticks(&cast(array, &Timestamp(*unit, None), or_null)?)?),
        (Duration(_), Interval(_)) => {
            Arc::new(temporal::Interval::array(temporal::Interval::all_of(array)?.into_iter().map(Ok))?)
        }
        (Interval(_), Duration(_)) => durations(array)?,
        (Decimal128(_, 1..), _) if to.is_integer() => cast(array, &Decimal128(38, 0), or_null)?,
        _ if from.is_floating() && to.is_integer() => {
            Arc::new(doubles()?.as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even))
        }
        _ if from.is_floating() && to.is_decimal() => doubles()?,
        _ => array.clone(),
    };
    cast_with_options(&prepared, to, &options)
        .map_err(|error| if from.is_numeric() { Overflow.into() } else { error.into() })
}

fn durations(intervals: &dyn Array) -> Result<ArrayRef> {
    let span = |interval: Interval| match interval.months {
        0 => interval.span(),
        _ => Err(Error::coded(
            sqlstate::TIME_OUT_OF_RANGE,
            format!("a difference of timestamps has no months, so it cannot be '{interval}'"),
        )),
    };
    let spans = Interval::all_of(intervals)?.into_iter().map(|interval| interval.map(span).transpose());
    Ok(arrow::compute::cast(&spans.collect::<Result<Int64Array>>()?, &DURATION)?)
}

/// `shortest` is the number in Rust's exponential notation, which is kept from `most_digits` on.
fn float_text(shortest: String, plain: String, most_digits: i32) -> String {
    match shortest.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse().ok()?))) {
        Some((digits, exponent)) if !(-4..most_digits).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => plain.replace("inf", "Infinity"),
    }
}

/// The values as text, or else as they are if Arrow spells them rightly.
fn spell(array: &ArrayRef) -> Result<ArrayRef> {
    let hex = |bytes: &[u8]| bytes.iter().fold(r"\x".to_owned(), |text, byte| text + &format!("{byte:02x}"));
    let texts: StringViewArray = match array.data_type() {
        DataType::Float32 => {
            let text = |value: f32| float_text(format!("{value:e}"), value.to_string(), 6);
            array.as_primitive::<Float32Type>().iter().map(|value| value.map(text)).collect()
        }
        DataType::Float64 => {
            let text = |value: f64| float_text(format!("{value:e}"), value.to_string(), 15);
            array.as_primitive::<Float64Type>().iter().map(|value| value.map(text)).collect()
        }
        ty if crate::postgres::counts_from_zero(ty) => {
            let lists = cast(array, &DataType::new_list(DataType::Utf8View, true), false)?;
            let joined = |list: ArrayRef| Vec::from_iter(list.as_string_view().iter().flatten()).join(" ");
            lists.as_list::<i32>().iter().map(|list| list.map(joined)).collect()
        }
        DataType::BinaryView => array.as_binary_view().iter().map(|bytes| bytes.map(hex)).collect(),
        // As the members of lists and structs have them.
        DataType::Binary | DataType::LargeBinary => {
            return spell(&arrow::compute::cast(array, &DataType::BinaryView)?);
        }
        uuid if *uuid == UUID => {
            array.as_fixed_size_binary().iter().map(|bytes| bytes.map(uuid_text)).collect()
        }
        DataType::FixedSizeBinary(_) => {
            array.as_fixed_size_binary().iter().map(|bytes| bytes.map(hex)).collect()
        }
        _ => match temporal_text(array)? {
            Some(texts) => texts,
            None => return Ok(array.clone()),
        },
    };
    Ok(Arc::new(texts))
}

/// `\x` and hexadecimal digits, or text without the backslashes of PostgreSQL's older notation.
fn parse_bytes(text: &str) -> Option<Vec<u8>> {
    let Some(digits) = text.strip_prefix(r"\x") else { return (!text.contains('\\')).then(|| text.into()) };
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    digits
        .as_bytes()
        .chunks(2)
        .map(|pair| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8))
        .collect()
}

/// Arrow reads no exponent in a decimal.
fn without_exponent(number: &str) -> Option<Cow<'_, str>> {
    let Some((mantissa, exponent)) = number.split_once(['e', 'E']) else { return Some(number.into()) };
    let (sign, mantissa) = mantissa.split_at(mantissa.starts_with(['+', '-']).into());
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let exponent: i16 = exponent.parse().ok().filter(|exponent| (-1000..=1000).contains(exponent))?;
    let zeros = "0".repeat(exponent.unsigned_abs().into());
    let digits = format!("{zeros}{whole}{fraction}{zeros}");
    let is_number = digits.len() > 2 * zeros.len() && digits.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) =
        digits.split_at_checked((zeros.len() + whole.len()).checked_add_signed(exponent.into())?)?;
    is_number.then(|| format!("{sign}0{}.{fraction}0", whole.trim_start_matches('0')).into())
}

/// Without the places that cannot change how it rounds to `scale`. Arrow would overflow on many of them.
fn shortened(number: &str, scale: i8) -> &str {
    let end = number.find('.').map_or(number.len(), |point| point + 2 + scale.max(0) as usize);
    match number.split_at_checked(end) {
        Some((kept, rest)) if rest.bytes().all(|byte| byte.is_ascii_digit()) => kept,
        _ => number,
    }
}

fn parse(texts: &StringViewArray, to: &DataType, or_null: bool) -> Result<ArrayRef> {
    let numbers = |parse: &dyn Fn(&str) -> Option<i64>| -> ArrayRef {
        Arc::new(texts.iter().map(|text| parse(text?)).collect::<Int64Array>())
    };
    let parsed = match to {
        DataType::Date32 => {
            arrow::compute::cast(&numbers(&|text| Some(Written::parse(text)?.day)), &DataType::Int32)?
        }
        DataType::Timestamp(_, zone) => {
            numbers(&|text| Written::parse(text)?.ticks(tick(to), zone.is_some()))
        }
        DataType::Time64(_) => numbers(&|text| temporal::parse_time(text, tick(to))),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            Arc::new(texts.iter().map(|text| parse_bytes(text?)).collect::<BinaryViewArray>())
        }
        DataType::List(item) => parse_lists(texts, item, or_null)?,
        // Arrow would take the whole text for one element.
        _ if to.is_nested() => arrow::array::new_null_array(to, texts.len()),
        _ if *to == UUID => {
            let uuids = texts.iter().map(|text| parse_uuid(text?));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids, 16)?)
        }
        _ if is_interval(to) => {
            let intervals = Interval::array(texts.iter().map(|text| Ok(text.and_then(Interval::parse))))?;
            if *to == INTERVAL {
                Arc::new(intervals)
            } else {
                cast(&(Arc::new(intervals) as _), to, or_null)?
            }
        }
        &DataType::Decimal128(_, scale) | &DataType::Decimal256(_, scale) => {
            let mut plain = StringViewBuilder::with_capacity(texts.len());
            for number in texts.iter().map(|text| without_exponent(text?.trim())) {
                plain.append_option(number.as_deref().map(|number| shortened(number, scale)));
            }
            Arc::new(plain.finish())
        }
        _ if to.is_numeric() => {
            Arc::new(texts.iter().map(|text| text.map(str::trim)).collect::<StringViewArray>())
        }
        _ => Arc::new(texts.clone()),
    };
    let parsed = arrow::compute::cast(&parsed, to)?;
    if or_null || parsed.null_count() == texts.null_count() {
        return Ok(parsed);
    }
    let misfit = texts.iter().enumerate().find_map(|(row, text)| text.filter(|_| parsed.is_null(row)));
    let misfit = misfit.unwrap_or_default();
    let is_large = to.is_integer() && misfit.trim().parse::<i128>().is_ok()
        || to.is_decimal() && misfit.trim().parse().is_ok_and(f64::is_finite);
    let code = match to {
        _ if is_large => sqlstate::OUT_OF_RANGE,
        _ if to.is_temporal() => temporal::code_of_misfit(misfit, |text| {
            parse(&StringViewArray::from_iter_values([text]), to, true).is_ok_and(|own| own.null_count() == 0)
        }),
        _ => sqlstate::INVALID_TEXT,
    };
    Err(Error::coded(code, format!("'{misfit:.80}' is not a valid {}", sql_type_name(to))))
}
