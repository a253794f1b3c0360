//! Plain columns of values, which the oracles work on, and random ones.

use std::{cmp::Ordering, sync::Arc};

use arrow::{
    array::*,
    buffer::Buffer,
    compute::cast,
    datatypes::{DataType, Float64Type, TimeUnit},
};
use basalt_operators::type_range;
use fastrand::Rng;

pub const WIDE: DataType = DataType::Decimal128(38, 0);

/// Compares as a SQL key does: NULL equals NULL and comes last, -0.0 is 0.0, and NaN is the greatest float.
#[derive(Clone, Debug)]
pub enum Value {
    Exact(i128),
    Float(f64),
    Text(Arc<str>),
    Null,
}

impl Value {
    pub fn is_null(&self) -> bool {
        matches!(self, Value::Null)
    }

    pub fn exact(&self) -> Option<i128> {
        if let Value::Exact(value) = self { Some(*value) } else { None }
    }

    pub fn float(&self) -> Option<f64> {
        if let Value::Float(value) = self { Some(*value) } else { None }
    }

    pub fn truth(truth: Option<bool>) -> Value {
        truth.map_or(Value::Null, |truth| Value::Exact(truth.into()))
    }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Value::Exact(a), Value::Exact(b)) => a.cmp(b),
            (Value::Float(a), Value::Float(b)) => a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
            (Value::Text(a), Value::Text(b)) => a.cmp(b),
            (Value::Null, _) | (_, Value::Null) => self.is_null().cmp(&other.is_null()),
            _ => panic!("{self:?} and {other:?} have different types"),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

#[derive(Clone)]
pub struct Data {
    pub data_type: DataType,
    pub values: Vec<Value>,
}

impl Data {
    pub fn exact(data_type: DataType, values: impl IntoIterator<Item = i128>) -> Data {
        Data { data_type, values: values.into_iter().map(Value::Exact).collect() }
    }

    pub fn row_numbers(rows: usize) -> Data {
        Data::exact(DataType::Int64, 0..rows as i128)
    }

    pub fn booleans(values: impl IntoIterator<Item = Option<bool>>) -> Data {
        Data { data_type: DataType::Boolean, values: values.into_iter().map(Value::truth).collect() }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn take(&self, rows: impl IntoIterator<Item = usize>) -> Data {
        let values = rows.into_iter().map(|row| self.values[row].clone()).collect();
        Data { data_type: self.data_type.clone(), values }
    }

    /// `rows` of these values: evenly or skewed, and with no, some or mostly NULLs.
    pub fn sample(&self, rng: &mut Rng, rows: usize) -> Data {
        let (skew, nulls) = ([1, 1, 6][rng.usize(..3)], [0.0, 0.0, 0.1, 0.1, 0.8][rng.usize(..5)]);
        let mut value = || match rng.f64() < nulls || self.values.is_empty() {
            true => Value::Null,
            false => self.values[(rng.f64().powi(skew) * self.len() as f64) as usize].clone(),
        };
        Data { data_type: self.data_type.clone(), values: (0..rows).map(|_| value()).collect() }
    }

    pub fn array(&self) -> ArrayRef {
        let values = self.values.iter();
        let array: ArrayRef = match &self.data_type {
            DataType::Null => Arc::new(NullArray::new(self.len())),
            DataType::Boolean => {
                Arc::new(BooleanArray::from_iter(values.map(|value| value.exact().map(|value| value != 0))))
            }
            DataType::Float32 | DataType::Float64 => {
                Arc::new(Float64Array::from_iter(values.map(Value::float)))
            }
            DataType::Utf8View | DataType::BinaryView => Arc::new(StringViewArray::from_iter(
                values.map(|value| if let Value::Text(text) = value { Some(text) } else { None }),
            )),
            exact => {
                let width = exact.primitive_width().unwrap();
                let bytes = |value: &Value| value.exact().unwrap_or(0).to_le_bytes().into_iter().take(width);
                let data = ArrayData::builder(exact.clone())
                    .len(self.len())
                    .nulls(Some(values.clone().map(|value| !value.is_null()).collect()))
                    .add_buffer(Buffer::from_slice_ref(values.flat_map(bytes).collect::<Vec<u8>>()));
                make_array(data.build().unwrap())
            }
        };
        cast(&array, &self.data_type).unwrap()
    }

    pub fn from_array(array: &ArrayRef) -> Data {
        let data_type = array.data_type().clone();
        let values: Vec<Option<Value>> = match &data_type {
            DataType::Null => vec![None; array.len()],
            DataType::Boolean => array.as_boolean().iter().map(|truth| Some(Value::truth(truth))).collect(),
            DataType::Float32 | DataType::Float64 => {
                let doubles = cast(array, &DataType::Float64).unwrap();
                doubles.as_primitive::<Float64Type>().iter().map(|value| value.map(Value::Float)).collect()
            }
            DataType::Utf8View | DataType::BinaryView => {
                let texts = cast(array, &DataType::Utf8View).unwrap();
                texts.as_string_view().iter().map(|text| text.map(|text| Value::Text(text.into()))).collect()
            }
            exact => {
                let (data, width) = (array.to_data(), exact.primitive_width().unwrap());
                let value = |row: usize| {
                    let bytes = &data.buffers()[0][(data.offset() + row) * width..][..width];
                    let negative = !exact.is_unsigned_integer() && bytes[width - 1] >= 0x80;
                    let mut wide = [if negative { 0xff } else { 0 }; 16];
                    wide[..width].copy_from_slice(bytes);
                    Value::Exact(i128::from_le_bytes(wide))
                };
                (0..array.len()).map(|row| array.is_valid(row).then(|| value(row))).collect()
            }
        };
        Data { data_type, values: values.into_iter().map(|value| value.unwrap_or(Value::Null)).collect() }
    }
}

/// The values of one row of `columns`.
pub fn tuple(columns: &[Data], row: usize) -> Vec<Value> {
    columns.iter().map(|column| column.values[row].clone()).collect()
}

/// What a random column holds, which decides the width of its codes.
#[derive(Clone, Debug)]
pub enum Kind {
    /// Neighbouring integers.
    Dense,
    /// Integers spread over so many bits.
    Spread(u32),
    /// Any value of the type, its extremes included.
    Any(DataType),
}

impl Kind {
    pub fn all() -> Vec<Kind> {
        use DataType::*;
        let types = [
            Null,
            Boolean,
            Int8,
            Int16,
            Int32,
            Int64,
            UInt8,
            UInt16,
            UInt32,
            UInt64,
            Date32,
            Time64(TimeUnit::Microsecond),
            Timestamp(TimeUnit::Microsecond, None),
            Duration(TimeUnit::Microsecond),
            Decimal128(7, 2),
            Decimal128(18, 4),
            WIDE,
            Float32,
            Float64,
            Utf8View,
            BinaryView,
        ];
        types.into_iter().map(Kind::Any).chain([Kind::Dense, Kind::Spread(40), Kind::Spread(64)]).collect()
    }

    /// At most `count` distinct values, to sample columns from.
    pub fn pool(&self, rng: &mut Rng, count: usize) -> Data {
        let data_type = match self {
            Kind::Dense => {
                let first = rng.i128(-300..300);
                return Data::exact(DataType::Int32, first..first + count as i128);
            }
            Kind::Spread(bits) => {
                // The two ends take every code of that width but NULL's.
                let span = (1i128 << bits) - 2;
                let value =
                    |index| if index < 2 { span * index as i128 } else { rng.i128(0..=span) } - span / 2;
                return Data::exact(DataType::Int64, (0..count).map(value));
            }
            Kind::Any(data_type) => data_type,
        };
        Data { data_type: data_type.clone(), values: (0..count).map(|_| any_value(rng, data_type)).collect() }
    }

    pub fn column(&self, rng: &mut Rng, rows: usize, distinct: usize) -> Data {
        self.pool(rng, distinct).sample(rng, rows)
    }
}

fn any_value(rng: &mut Rng, data_type: &DataType) -> Value {
    const FLOATS: [f64; 10] =
        [0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, f64::MIN, 5e-324, 2.5, -0.5];
    let special = rng.u8(..4) == 0;
    match data_type {
        DataType::Null => Value::Null,
        DataType::Float32 | DataType::Float64 => {
            let value = if special { FLOATS[rng.usize(..FLOATS.len())] } else { (rng.f64() - 0.5) * 1e4 };
            Value::Float(if *data_type == DataType::Float32 { f64::from(value as f32) } else { value })
        }
        DataType::Utf8View | DataType::BinaryView => {
            let length = rng.usize(..if special { 2 } else { 18 });
            Value::Text((0..length).map(|_| ['\0', 'a', 'b', 'é'][rng.usize(..4)]).collect::<String>().into())
        }
        exact => {
            let (min, max) = type_range(exact).unwrap();
            let edges = [min, min + 1, max - 1, max, 0, 1, min.max(-1)];
            Value::Exact(if special { edges[rng.usize(..edges.len())] } else { rng.i128(min..=max) })
        }
    }
}
