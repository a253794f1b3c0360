//! Values in PostgreSQL's text and binary forms.
//!
//! The engine reads text itself, as it does a quoted literal. Which type a column is to a client is its
//! catalog's to say.

mod binary;
mod input;
mod numeric;
mod text;

use std::sync::Arc;

use basalt_engine::{
    arrow::{
        array::{Array, ArrayRef, AsArray},
        buffer::NullBuffer,
        compute::{CastOptions, cast_with_options},
        datatypes::{ArrowPrimitiveType, DataType, IntervalUnit, TimeUnit},
    },
    json_text, sqlstate,
};

pub(super) use self::{
    input::{Parameter, TEXT, declared_type, read_binary},
    text::{escape, quote},
};
use super::fault::{Fault, Result};

/// From 1970, where Arrow counts from, to 2000, where PostgreSQL does.
const EPOCH_DAYS: i32 = 10_957;
const DAY_MICROS: i64 = 86_400_000_000;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY_MICROS;

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let (at, byte) = (error.valid_up_to(), bytes[error.valid_up_to()]);
        Fault::new(
            sqlstate::INVALID_ENCODING,
            format!("the text is not UTF-8: its byte {} is {byte:#04x}", at + 1),
        )
    })
}

/// Which values are binary: a code for each, or one for all.
#[derive(Clone)]
pub(super) struct Formats(Vec<i16>);

impl Formats {
    pub fn all(are_binary: bool) -> Self {
        Self(vec![are_binary.into()])
    }

    pub fn new(codes: Vec<i16>, count: usize, of_what: &str) -> Result<Self> {
        if codes.len() > 1 && codes.len() != count {
            let message = format!("there are {} formats for {count} {of_what}", codes.len());
            return Err(Fault::new(sqlstate::PROTOCOL_VIOLATION, message));
        }
        match codes.iter().find(|code| ![0, 1].contains(*code)) {
            Some(code) => Err(Fault::new(sqlstate::INVALID_VALUE, format!("there is no format {code}"))),
            None => Ok(Self(codes)),
        }
    }

    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()) == Some(&1)
    }
}

/// Appends the value of a row that is not NULL.
type Write = Box<dyn Fn(usize, &mut Vec<u8>)>;

/// A batch's column, with the way to write it chosen once.
pub(super) struct Column {
    nulls: Option<NullBuffer>,
    write: Write,
}

impl Column {
    pub fn new(array: &ArrayRef, is_binary: bool) -> Result<Self> {
        let array = &as_sent(array)?;
        let write = match array.data_type() {
            DataType::Utf8View => {
                let texts = array.as_string_view().clone();
                Box::new(move |row, out: &mut Vec<u8>| out.extend_from_slice(texts.value(row).as_bytes()))
            }
            _ if is_binary => binary::writer(array)?,
            _ => text::writer(array)?,
        };
        Ok(Self { nulls: array.logical_nulls(), write })
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn write(&self, row: usize, out: &mut Vec<u8>) {
        (self.write)(row, out)
    }

    fn write_with_length(&self, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&(-1i32).to_be_bytes());
        if !self.is_null(row) {
            self.write(row, out);
            let length = (out.len() - start - 4) as u32;
            out[start..start + 4].copy_from_slice(&length.to_be_bytes());
        }
    }
}

/// The body of a DataRow, which is also a row of a binary COPY.
pub(super) fn write_row(columns: &[Column], row: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&(columns.len() as u16).to_be_bytes());
    columns.iter().for_each(|column| column.write_with_length(row, out));
}

/// The values in the one Arrow type that is written for their PostgreSQL type.
fn as_sent(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    let ty = match array.data_type() {
        List(item) | LargeList(item) | FixedSizeList(item, _) if !item.data_type().is_nested() => {
            List(item.clone())
        }
        nested if nested.is_nested() => return Ok(Arc::new(json_text(array)?)),
        Boolean | Float64 | Decimal128(..) | Decimal256(..) | FixedSizeBinary(16) => return Ok(array.clone()),
        Int8 | UInt8 | Int16 => Int16,
        UInt16 | Int32 => Int32,
        UInt32 | Int64 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 | Float32 => Float32,
        FixedSizeBinary(_) | Binary => Binary,
        LargeBinary | BinaryView => BinaryView,
        Date32 | Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.clone()),
        Duration(_) => Duration(TimeUnit::Microsecond),
        Interval(_) => Interval(IntervalUnit::MonthDayNano),
        _ => Utf8View,
    };
    let cast = |array: &ArrayRef, ty| {
        cast_with_options(array, ty, &CastOptions { safe: false, ..Default::default() })
    };
    let array = cast(array, &ty)?;
    Ok(if ty == Binary { cast(&array, &BinaryView)? } else { array })
}

fn each<T: ArrowPrimitiveType>(array: &ArrayRef, write: impl Fn(T::Native, &mut Vec<u8>) + 'static) -> Write {
    let values = array.as_primitive::<T>().values().clone();
    Box::new(move |row, out| write(values[row], out))
}

/// For intervals: `write` takes months, days and microseconds.
fn each_interval(array: &ArrayRef, write: fn(i32, i32, i64, &mut Vec<u8>)) -> Write {
    use basalt_engine::arrow::datatypes::{DurationMicrosecondType, IntervalMonthDayNanoType};
    match array.data_type() {
        DataType::Duration(_) => each::<DurationMicrosecondType>(array, move |micros, out| {
            write(0, (micros / DAY_MICROS) as i32, micros % DAY_MICROS, out)
        }),
        _ => each::<IntervalMonthDayNanoType>(array, move |value, out| {
            write(value.months, value.days, value.nanoseconds / 1000, out)
        }),
    }
}

/// For lists: `write` takes the column of all their elements, and the rows of it that one list has.
fn each_list(
    array: &ArrayRef,
    is_binary: bool,
    write: impl Fn(&Column, std::ops::Range<usize>, &mut Vec<u8>) + 'static,
) -> Result<Write> {
    let lists = array.as_list::<i32>();
    let offsets = lists.offsets().clone();
    // A slice shares its elements with the whole.
    let (first, end) = (offsets[0] as usize, offsets[lists.len()] as usize);
    let elements = Column::new(&lists.values().slice(first, end - first), is_binary)?;
    Ok(Box::new(move |row, out| {
        write(&elements, offsets[row] as usize - first..offsets[row + 1] as usize - first, out)
    }))
}
