//! How the manifest spells types.
//!
//! **Invariant:** a released spelling never changes its meaning. That is why these types are our own and not
//! Arrow's, whose serialised form follows its source code.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

/// Defines [`Type`], with conversions for the variants that have no parameters.
macro_rules! types {
    ({ $($plain:ident = $arrow:ident $(($unit:path))?,)* } $($others:tt)*) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case", deny_unknown_fields)]
        pub(crate) enum Type {
            $($plain,)*
            $($others)*
        }

        const PLAIN_TYPES: &[(Type, DataType)] = &[$((Type::$plain, DataType::$arrow $(($unit))?),)*];
    };
}

types! {
    {
        Null = Null,
        Boolean = Boolean,
        Int8 = Int8,
        Int16 = Int16,
        Int32 = Int32,
        Int64 = Int64,
        Uint8 = UInt8,
        Uint16 = UInt16,
        Uint32 = UInt32,
        Uint64 = UInt64,
        Float32 = Float32,
        Float64 = Float64,
        Text = Utf8View,
        Bytes = BinaryView,
        Date = Date32,
        Interval = Interval(IntervalUnit::MonthDayNano),
        IntervalMonths = Interval(IntervalUnit::YearMonth),
        IntervalDayTime = Interval(IntervalUnit::DayTime),
        // These are not canonical, and so occur only inside nested types.
        Float16 = Float16,
        Text32 = Utf8,
        Text64 = LargeUtf8,
        Bytes32 = Binary,
        Bytes64 = LargeBinary,
        Date64 = Date64,
    }
    // Precision and scale. The plain name is for 128 bits.
    Decimal(u8, i8),
    Decimal32(u8, i8),
    Decimal64(u8, i8),
    Decimal256(u8, i8),
    Time(Unit),
    Timestamp { unit: Unit, zone: Option<String> },
    Duration(Unit),
    FixedBytes(i32),
    List(Box<Member>),
    List64(Box<Member>),
    FixedList { item: Box<Member>, length: i32 },
    Struct(Vec<Member>),
    Map { entries: Box<Member>, sorted: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

/// A part of a nested type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Member {
    name: String,
    r#type: Type,
    nullable: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
}

impl Type {
    /// `None` for a type that Parquet cannot hold.
    pub(crate) fn of(data_type: &DataType) -> Option<Type> {
        let boxed = |field| Member::of(field).map(Box::new);
        Some(match data_type {
            &DataType::Decimal32(precision, scale) => Type::Decimal32(precision, scale),
            &DataType::Decimal64(precision, scale) => Type::Decimal64(precision, scale),
            &DataType::Decimal128(precision, scale) => Type::Decimal(precision, scale),
            &DataType::Decimal256(precision, scale) => Type::Decimal256(precision, scale),
            DataType::Time32(unit) | DataType::Time64(unit) => Type::Time(Unit::of(*unit)),
            DataType::Timestamp(unit, zone) => {
                Type::Timestamp { unit: Unit::of(*unit), zone: zone.as_deref().map(str::to_owned) }
            }
            DataType::Duration(unit) => Type::Duration(Unit::of(*unit)),
            DataType::FixedSizeBinary(length @ 1..) => Type::FixedBytes(*length),
            DataType::List(item) => Type::List(boxed(item)?),
            DataType::LargeList(item) => Type::List64(boxed(item)?),
            DataType::FixedSizeList(item, length) => Type::FixedList { item: boxed(item)?, length: *length },
            DataType::Struct(fields) if !fields.is_empty() => {
                Type::Struct(fields.iter().map(Member::of).collect::<Option<_>>()?)
            }
            DataType::Map(entries, sorted) => Type::Map { entries: boxed(entries)?, sorted: *sorted },
            other => PLAIN_TYPES.iter().find(|(_, arrow)| arrow == other)?.0.clone(),
        })
    }

    pub(crate) fn to_arrow(&self) -> DataType {
        match self {
            &Type::Decimal32(precision, scale) => DataType::Decimal32(precision, scale),
            &Type::Decimal64(precision, scale) => DataType::Decimal64(precision, scale),
            &Type::Decimal(precision, scale) => DataType::Decimal128(precision, scale),
            &Type::Decimal256(precision, scale) => DataType::Decimal256(precision, scale),
            Type::Time(unit @ (Unit::S | Unit::Ms)) => DataType::Time32(unit.to_arrow()),
            Type::Time(unit) => DataType::Time64(unit.to_arrow()),
            Type::Timestamp { unit, zone } => {
                DataType::Timestamp(unit.to_arrow(), zone.as_deref().map(Arc::from))
            }
            Type::Duration(unit) => DataType::Duration(unit.to_arrow()),
            Type::FixedBytes(length) => DataType::FixedSizeBinary(*length),
            Type::List(item) => DataType::List(item.to_arrow()),
            Type::List64(item) => DataType::LargeList(item.to_arrow()),
            Type::FixedList { item, length } => DataType::FixedSizeList(item.to_arrow(), *length),
            Type::Struct(members) => DataType::Struct(members.iter().map(Member::to_arrow).collect()),
            Type::Map { entries, sorted } => DataType::Map(entries.to_arrow(), *sorted),
            plain => {
                PLAIN_TYPES.iter().find(|(ours, _)| ours == plain).expect("the rest are plain").1.clone()
            }
        }
    }
}

impl Member {
    fn of(field: &FieldRef) -> Option<Member> {
        Some(Member {
            name: field.name().clone(),
            r#type: Type::of(field.data_type())?,
            nullable: field.is_nullable(),
            metadata: field.metadata().clone().into_iter().collect(),
        })
    }

    fn to_arrow(&self) -> FieldRef {
        let field = Field::new(&self.name, self.r#type.to_arrow(), self.nullable);
        Arc::new(field.with_metadata(self.metadata.clone().into_iter().collect()))
    }
}

impl Unit {
    fn of(unit: TimeUnit) -> Unit {
        match unit {
            TimeUnit::Second => Unit::S,
            TimeUnit::Millisecond => Unit::Ms,
            TimeUnit::Microsecond => Unit::Us,
            TimeUnit::Nanosecond => Unit::Ns,
        }
    }

    fn to_arrow(self) -> TimeUnit {
        match self {
            Unit::S => TimeUnit::Second,
            Unit::Ms => TimeUnit::Millisecond,
            Unit::Us => TimeUnit::Microsecond,
            Unit::Ns => TimeUnit::Nanosecond,
        }
    }
}
