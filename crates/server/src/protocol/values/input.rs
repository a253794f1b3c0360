//! Reading the client's values: parameters, and the fields of a COPY.

use std::sync::Arc;

use basalt_engine::{
    Value,
    arrow::{
        array::{
            Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, FixedSizeBinaryArray, ListArray,
            PrimitiveArray, StringViewArray, StringViewBuilder,
        },
        buffer::OffsetBuffer,
        datatypes::{
            ArrowPrimitiveType, DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Date32Type,
            Field, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type, IntervalMonthDayNano,
            IntervalMonthDayNanoType, IntervalUnit, Time64MicrosecondType, TimeUnit,
            TimestampMicrosecondType,
        },
    },
    postgres::Type,
    sqlstate,
};
use bytes::Buf;

use super::{DAY_MICROS, EPOCH_DAYS, EPOCH_MICROS, numeric, utf8};
use crate::protocol::fault::{Fault, Result};

pub(in crate::protocol) const TEXT: u32 = 25;
const UNKNOWN: u32 = 705;

/// The bytes of some values. `None` is NULL.
type Cells<'a> = [Option<&'a [u8]>];

fn known(oid: u32) -> Result<(&'static Type, bool)> {
    Type::of_oid(oid).ok_or_else(|| Fault::unsupported(format!("a value of the type with OID {oid}")))
}

/// `None` if the client leaves the type to the statement.
pub(in crate::protocol) fn declared_type(oid: u32) -> Result<Option<DataType>> {
    if oid == 0 || oid == UNKNOWN {
        return Ok(None);
    }
    let (ty, is_array) = known(oid)?;
    Ok(Some(if is_array { DataType::new_list(own_type(ty), true) } else { own_type(ty) }))
}

fn own_type(ty: &Type) -> DataType {
    use DataType::*;
    match ty.name {
        "bool" => Boolean,
        "bytea" => BinaryView,
        "int2" => Int16,
        "int4" => Int32,
        "int8" | "oid" => Int64,
        "float4" => Float32,
        "float8" => Float64,
        "numeric" => Decimal128(38, 10),
        "date" => Date32,
        "time" => Time64(TimeUnit::Microsecond),
        "timestamp" => Timestamp(TimeUnit::Microsecond, None),
        "timestamptz" => Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        "interval" => Interval(IntervalUnit::MonthDayNano),
        "uuid" => FixedSizeBinary(16),
        _ => Utf8View,
    }
}

/// One value. Text stays text, and so does a `numeric`.
pub(in crate::protocol) struct Parameter(ArrayRef);

impl Parameter {
    pub fn read(oid: u32, bytes: Option<&[u8]>, is_binary: bool) -> Result<Self> {
        read_binary(if is_binary { oid } else { TEXT }, &[bytes]).map(Self)
    }

    pub fn value(&self) -> Result<Value> {
        Ok(Value::from_array(&self.0, 0)?)
    }

    /// If `declared` is of decimals, that type with just the digits that this value has.
    pub fn exact_type(&self, declared: &DataType) -> Option<DataType> {
        if let DataType::List(item) = declared {
            return Some(DataType::new_list(self.exact_type(item.data_type())?, true));
        }
        let texts = self.0.as_list_opt::<i32>().map_or(&self.0, ListArray::values);
        let texts = texts.as_string_view_opt().filter(|_| declared.is_decimal())?.iter().flatten();
        let numbers = texts.flat_map(|text| text.split(['{', '}', ',', '"'])).filter_map(numeric::digits);
        let (whole, scale) = numbers.reduce(|most, next| (most.0.max(next.0), most.1.max(next.1)))?;
        match (u8::try_from((whole + scale).max(1)).ok()?, i8::try_from(scale).ok()?) {
            (digits @ ..=DECIMAL128_MAX_PRECISION, scale) => Some(DataType::Decimal128(digits, scale)),
            (digits @ ..=DECIMAL256_MAX_PRECISION, scale) => Some(DataType::Decimal256(digits, scale)),
            _ => None,
        }
    }
}

/// Values of the type `oid` in their binary form.
pub(in crate::protocol) fn read_binary(oid: u32, cells: &Cells) -> Result<ArrayRef> {
    let (ty, is_array) = known(oid)?;
    let array = match (ty.name, is_array) {
        (_, true) => return arrays(ty, cells),
        ("bool", _) => {
            let truths = all(cells, |bytes| Some(<[u8; 1]>::try_from(bytes).ok()? != [0]));
            truths.map(|truths: BooleanArray| Arc::new(truths) as ArrayRef)
        }
        ("bytea", _) => Some(Arc::new(BinaryViewArray::from_iter(cells.iter().copied())) as _),
        ("int2", _) => fixed::<Int16Type, _>(ty, cells, |bytes| Some(i16::from_be_bytes(bytes))),
        ("int4", _) => fixed::<Int32Type, _>(ty, cells, |bytes| Some(i32::from_be_bytes(bytes))),
        ("int8", _) => fixed::<Int64Type, _>(ty, cells, |bytes| Some(i64::from_be_bytes(bytes))),
        ("oid", _) => fixed::<Int64Type, _>(ty, cells, |bytes| Some(u32::from_be_bytes(bytes).into())),
        ("float4", _) => fixed::<Float32Type, _>(ty, cells, |bytes| Some(f32::from_be_bytes(bytes))),
        ("float8", _) => fixed::<Float64Type, _>(ty, cells, |bytes| Some(f64::from_be_bytes(bytes))),
        // The extremes stand for infinities, which our times do not have.
        ("date", _) => fixed::<Date32Type, _>(ty, cells, |bytes| {
            Some(i32::from_be_bytes(bytes)).filter(|&day| day > i32::MIN)?.checked_add(EPOCH_DAYS)
        }),
        ("timestamp" | "timestamptz", _) => fixed::<TimestampMicrosecondType, _>(ty, cells, |bytes| {
            Some(i64::from_be_bytes(bytes)).filter(|&micros| micros > i64::MIN)?.checked_add(EPOCH_MICROS)
        }),
        ("time", _) => fixed::<Time64MicrosecondType, _>(ty, cells, |bytes| {
            Some(i64::from_be_bytes(bytes)).filter(|micros| (0..DAY_MICROS).contains(micros))
        }),
        ("interval", _) => fixed::<IntervalMonthDayNanoType, 16>(ty, cells, |bytes| {
            let mut bytes = &bytes[..];
            let (micros, days, months) = (bytes.get_i64(), bytes.get_i32(), bytes.get_i32());
            Some(IntervalMonthDayNano::new(months, days, micros.checked_mul(1000)?))
        }),
        ("uuid", _) => {
            let uuids = FixedSizeBinaryArray::try_from_sparse_iter_with_size(cells.iter().copied(), 16);
            let are_whole = cells.iter().flatten().all(|bytes| bytes.len() == 16);
            uuids.ok().filter(|_| are_whole).map(|uuids| Arc::new(uuids) as _)
        }
        ("numeric", _) => all(cells, numeric::to_text).map(|texts: StringViewArray| Arc::new(texts) as _),
        // Its first byte is the number of its format.
        ("jsonb", _) => match all::<_, Vec<_>>(cells, |bytes| bytes.strip_prefix(&[1])) {
            Some(cells) => Some(texts(&cells)?),
            None => None,
        },
        _ => Some(texts(cells)?),
    };
    array.ok_or_else(|| invalid(ty.name))
}

fn invalid(name: &str) -> Fault {
    Fault::new(sqlstate::INVALID_BINARY, format!("the bytes are not a binary {name} that Basalt can hold"))
}

fn all<'a, T, C: FromIterator<Option<T>>>(
    cells: &Cells<'a>,
    read: impl Fn(&'a [u8]) -> Option<T>,
) -> Option<C> {
    let values: Option<Vec<_>> =
        cells.iter().map(|cell| cell.map_or(Some(None), |bytes| read(bytes).map(Some))).collect();
    Some(values?.into_iter().collect())
}

fn fixed<T: ArrowPrimitiveType, const BYTES: usize>(
    ty: &Type,
    cells: &Cells,
    read: fn([u8; BYTES]) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let values: PrimitiveArray<T> = all(cells, |bytes| read(bytes.try_into().ok()?))?;
    Some(Arc::new(values.with_data_type(own_type(ty))))
}

fn texts(cells: &Cells) -> Result<ArrayRef> {
    let mut texts = StringViewBuilder::with_capacity(cells.len());
    for cell in cells {
        texts.append_option(cell.map(utf8).transpose()?);
    }
    Ok(Arc::new(texts.finish()))
}

fn arrays(ty: &Type, cells: &Cells) -> Result<ArrayRef> {
    let (mut elements, mut lengths) = (Vec::new(), Vec::new());
    for cell in cells {
        let before = elements.len();
        if let Some(bytes) = cell {
            let problem = || invalid(&format!("array of {}, of one dimension that starts at 1,", ty.name));
            add_elements(ty, bytes, &mut elements).ok_or_else(problem)?;
        }
        lengths.push(elements.len() - before);
    }
    let values = read_binary(ty.oid, &elements)?;
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    let nulls = cells.iter().map(Option::is_some).collect();
    Ok(Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), values, Some(nulls))?))
}

fn add_elements<'a>(ty: &Type, mut bytes: &'a [u8], elements: &mut Vec<Option<&'a [u8]>>) -> Option<()> {
    let mut word = || bytes.try_get_u32().ok();
    let (dimensions, _has_nulls, (named, _)) = (word()?, word()?, Type::of_oid(word()?)?);
    let count = match dimensions {
        0 => 0,
        1 => word().filter(|&count| word() == Some(1) || count == 0)?,
        _ => return None,
    };
    // The kinds of text share one form.
    let is_text = |ty: &Type| ["text", "varchar", "bpchar", "name"].contains(&ty.name);
    (named == ty || is_text(named) && is_text(ty)).then_some(())?;
    for _ in 0..count {
        elements.push(match bytes.try_get_i32().ok()? {
            -1 => None,
            length => Some(bytes.split_off(..usize::try_from(length).ok()?)?),
        });
    }
    bytes.is_empty().then_some(())
}
