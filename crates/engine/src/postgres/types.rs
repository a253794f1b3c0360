//! PostgreSQL's types, and which of them each of ours is to a client.

use arrow::datatypes::{DataType, Field};
use basalt_column::{UUID, is_json, max_length};

use super::{OID, counts_from_zero};

/// A modifier counts the four bytes of a value's length too.
const HEADER: i32 = 4;

#[derive(Debug, PartialEq)]
pub struct Type {
    pub oid: u32,
    /// That of its arrays, or 0.
    pub array_oid: u32,
    pub name: &'static str,
    /// In bytes. It is negative if that varies.
    pub length: i16,
    pub(super) category: char,
    pub(super) sql_name: &'static str,
}

macro_rules! types {
    ($($oid:literal $array_oid:literal $name:ident $length:literal $category:literal $sql_name:literal,)*) => {
        pub(super) const TYPES: &[Type] = &[$(Type {
            oid: $oid,
            array_oid: $array_oid,
            name: stringify!($name),
            length: $length,
            category: $category,
            sql_name: $sql_name,
        }),*];
    };
}

types! {
    16 1000 bool 1 'B' "boolean",
    17 1001 bytea -1 'U' "bytea",
    18 1002 char 1 'Z' "\"char\"",
    19 1003 name 64 'S' "name",
    20 1016 int8 8 'N' "bigint",
    21 1005 int2 2 'N' "smallint",
    22 1006 int2vector -1 'A' "int2vector",
    23 1007 int4 4 'N' "integer",
    25 1009 text -1 'S' "text",
    26 1028 oid 4 'N' "oid",
    30 1013 oidvector -1 'A' "oidvector",
    114 199 json -1 'U' "json",
    700 1021 float4 4 'N' "real",
    701 1022 float8 8 'N' "double precision",
    705 0 unknown -2 'X' "unknown",
    1042 1014 bpchar -1 'S' "character",
    1043 1015 varchar -1 'S' "character varying",
    1082 1182 date 4 'D' "date",
    1083 1183 time 8 'D' "time without time zone",
    1114 1115 timestamp 8 'D' "timestamp without time zone",
    1184 1185 timestamptz 8 'D' "timestamp with time zone",
    1186 1187 interval 16 'T' "interval",
    1700 1231 numeric -1 'N' "numeric",
    2950 2951 uuid 16 'U' "uuid",
    3802 3807 jsonb -1 'U' "jsonb",
}

impl Type {
    /// Also says whether the OID is that of its arrays.
    pub fn of_oid(oid: u32) -> Option<(&'static Self, bool)> {
        let found = TYPES.iter().find(|ty| oid != 0 && [ty.oid, ty.array_oid].contains(&oid))?;
        Some((found, found.oid != oid))
    }

    /// By any of its spellings, in lower case.
    fn named(name: &str) -> Option<&'static Self> {
        let name = match name {
            "int" => "int4",
            "decimal" => "numeric",
            "float" | "double" => "float8",
            "char" => "bpchar",
            other => other,
        };
        TYPES.iter().find(|ty| ty.name == name || ty.sql_name == name)
    }

    /// How `pg_type` and `pg_attribute` say that its values are kept.
    pub(super) fn storage(&self, is_array: bool) -> char {
        match self.name {
            "numeric" if !is_array => 'm',
            _ if is_array || self.length == -1 => 'x',
            _ => 'p',
        }
    }

    pub(super) fn collation(&self) -> u32 {
        match self.category {
            'S' if self.name == "name" => 950,
            'S' => 100,
            _ => 0,
        }
    }
}

/// The OID of the type of a list's items. A driver that asks the catalog about arrays knows only `oid[]` and
/// `text[]` without asking.
pub fn item_type_of(item: &Field) -> u32 {
    if *item.data_type() == OID { Type::named("oid").map_or(0, |ty| ty.oid) } else { type_of(item).0 }
}

/// The OID and the modifier of a column's type. A type that PostgreSQL lacks is the least that holds its values.
pub fn type_of(field: &Field) -> (u32, i32) {
    use DataType::*;
    let numeric = |digits: i32, scale: i32| ("numeric", (digits << 16 | scale & 0x7ff) + HEADER);
    let plain = |name| (name, -1);
    let (name, modifier) = match field.data_type() {
        ty @ List(item) if counts_from_zero(ty) => {
            plain(if *item.data_type() == Int16 { "int2vector" } else { "oidvector" })
        }
        List(item) | LargeList(item) | FixedSizeList(item, _) if !item.data_type().is_nested() => {
            return (Type::of_oid(item_type_of(item)).map_or(0, |found| found.0.array_oid), type_of(item).1);
        }
        ty if ty.is_nested() || is_json(field) => plain("json"),
        Boolean => plain("bool"),
        Int8 | UInt8 | Int16 => plain("int2"),
        UInt16 | Int32 => plain("int4"),
        UInt32 | Int64 => plain("int8"),
        UInt64 => numeric(20, 0),
        Decimal128(digits, scale) | Decimal256(digits, scale) => numeric((*digits).into(), (*scale).into()),
        Float16 | Float32 => plain("float4"),
        Float64 => plain("float8"),
        ty if *ty == UUID => plain("uuid"),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => plain("bytea"),
        Date32 | Date64 => plain("date"),
        Time32(_) | Time64(_) => plain("time"),
        Timestamp(_, None) => plain("timestamp"),
        Timestamp(..) => plain("timestamptz"),
        Interval(_) | Duration(_) => plain("interval"),
        _ => match max_length(field).and_then(|length| i32::try_from(length).ok()?.checked_add(HEADER)) {
            Some(modifier) => ("varchar", modifier),
            None => plain("text"),
        },
    };
    (Type::named(name).map_or(0, |ty| ty.oid), modifier)
}

/// The length, or the digits and the scale, that a modifier stands for.
pub(super) fn limits(ty: &Type, modifier: i32) -> (Option<i32>, Option<i32>) {
    match (ty.name, modifier.saturating_sub(HEADER)) {
        ("varchar" | "bpchar", length @ 0..) => (Some(length), None),
        // The scale is a signed number of 11 bits.
        ("numeric", packed @ 0..) => (Some(packed >> 16), Some(packed << 21 >> 21)),
        _ => (None, None),
    }
}

/// As `format_type` gives it.
pub(super) fn formatted(oid: u32, modifier: i32) -> Option<String> {
    let (ty, is_array) = Type::of_oid(oid)?;
    let limits = match limits(ty, modifier) {
        (Some(digits), Some(scale)) => format!("({digits},{scale})"),
        (Some(length), None) => format!("({length})"),
        _ => String::new(),
    };
    Some(format!("{}{limits}{}", ty.sql_name, if is_array { "[]" } else { "" }))
}

/// As `pg_typeof` gives it.
pub(crate) fn type_name(field: &Field) -> String {
    formatted(type_of(field).0, -1).unwrap_or_default()
}

/// `int4` for `INTEGER`.
pub(crate) fn short_type_name(text: &str) -> Option<String> {
    Some(Type::of_oid(oid_named(text)?)?.0.name.into())
}

/// The type that a text such as `varchar(5)[]` names.
pub(super) fn oid_named(text: &str) -> Option<u32> {
    let lower = text.trim().to_ascii_lowercase();
    let name = lower.strip_prefix("pg_catalog.").unwrap_or(&lower);
    let element = name.strip_suffix("[]").or(name.strip_prefix('_'));
    let name = element.unwrap_or(name);
    let name = match name.split_once('(') {
        Some((before, rest)) => format!("{}{}", before.trim_end(), rest.split_once(')')?.1),
        None => name.into(),
    };
    let ty = Type::named(&name).or_else(|| Type::named(name.trim_matches('"')))?;
    Some(if element.is_some() { ty.array_oid } else { ty.oid }).filter(|&oid| oid != 0)
}
