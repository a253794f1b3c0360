//! The scalar operations in which Arrow or DataFusion would wrap, truncate, or tell -0.0 from 0.0.
//! Each gives what the GPU's expression kernel gives, errors included.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, Float64Array, UInt64Array, new_empty_array},
    compute::{binary, kernels::numeric, try_binary},
    datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, UInt64Type},
    error::ArrowError,
};
use basalt_column::{float_code, float_of_code};
use basalt_operators::{Error as Fault, calendar};
use datafusion::{
    common::{DataFusionError, Result, ScalarValue},
    logical_expr::{
        self as df, ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
    },
};

use super::{Builtin, cast::cast, float_keys, narrow};
use crate::{
    plan::{Arithmetic, scale},
    sqlstate,
};

pub(crate) fn negative_root() -> String {
    crate::Error::coded(sqlstate::INVALID_POWER, "cannot take the square root of a negative number")
        .deferred()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kernel {
    Arithmetic(Arithmetic),
    /// Operations, each on the last result and the next argument.
    Chain(Vec<Arithmetic>),
    Negate,
    Abs,
    Sqrt,
    Average,
    Unscaled,
    Floored(i64),
    MonthOfDay,
    DayOfMonth,
    Cast {
        or_null: bool,
    },
    FailIf(Arc<str>),
    /// See [`float_keys`].
    FloatKey,
    /// A float as its code, and back, for MIN and MAX.
    FloatCode,
    CodeFloat,
    /// Of a list of doubles. DataFusion's own interpolates with six digits.
    Percentile {
        share_bits: u64,
        descending: bool,
    },
    /// Also of a list of doubles.
    Variance {
        of_sample: bool,
        root: bool,
    },
    Builtin(Builtin),
    /// The first argument, but DataFusion can deduce nothing about it.
    Hide,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Udf {
    kernel: Kernel,
    name: String,
    ty: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Udf {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.ty.clone())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if args.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.ty)));
        }
        let result = self.kernel.apply(&ColumnarValue::values_to_arrays(&args.args)?, &self.ty)?;
        if args.args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_))) {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?));
        }
        Ok(ColumnarValue::Array(result))
    }
}

fn fault(fault: Fault) -> DataFusionError {
    DataFusionError::External(Box::new(fault))
}

fn numeric_fault(error: ArrowError) -> DataFusionError {
    fault(if matches!(error, ArrowError::DivideByZero) { Fault::DivisionByZero } else { Fault::Overflow })
}

fn doubles(array: &ArrayRef) -> Result<Float64Array> {
    Ok(arrow::compute::cast(array, &DataType::Float64)?.as_primitive().clone())
}

/// Applies `function` to floats, by way of doubles, which changes no single-precision result.
fn map_floats(array: &ArrayRef, function: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    Ok(arrow::compute::cast(&doubles(array)?.unary::<_, Float64Type>(function), array.data_type())?)
}

fn map_integers(array: &ArrayRef, function: impl Fn(i64) -> i64) -> Result<ArrayRef> {
    Ok(Arc::new(array.as_primitive::<Int64Type>().unary_opt::<_, Int64Type>(|value| Some(function(value)))))
}

fn digits(array: &ArrayRef) -> Result<arrow::array::Decimal128Array> {
    let decimals = if array.data_type().is_integer() {
        arrow::compute::cast(array, &DataType::Decimal128(38, 0))?
    } else {
        array.clone()
    };
    Ok(decimals.as_primitive::<Decimal128Type>().clone())
}

impl Builtin {
    /// If `udf` is one of these: which, and the type of its result.
    pub fn of_udf(udf: &ScalarUDF) -> Option<(Self, DataType)> {
        let Udf { kernel: Kernel::Builtin(builtin), ty, .. } = udf.inner().downcast_ref()? else {
            return None;
        };
        Some((*builtin, ty.clone()))
    }

    pub fn udf(self, ty: &DataType) -> Arc<ScalarUDF> {
        Arc::new(Kernel::Builtin(self).udf(ty))
    }
}

impl Kernel {
    pub fn udf(self, ty: &DataType) -> ScalarUDF {
        let volatility = if self == Self::Hide { Volatility::Volatile } else { Volatility::Immutable };
        // DataFusion tells functions apart by their names.
        let name = if let Self::Builtin(builtin) = self { builtin.name() } else { format!("{self:?}:{ty}") };
        let signature = Signature::variadic_any(volatility);
        ScalarUDF::new_from_impl(Udf { kernel: self, name, ty: ty.clone(), signature })
    }

    pub fn call(self, args: Vec<df::Expr>, ty: &DataType) -> df::Expr {
        self.udf(ty).call(args)
    }

    pub fn apply(&self, args: &[ArrayRef], ty: &DataType) -> Result<ArrayRef> {
        let arg = &args[0];
        match self {
            Self::Arithmetic(op) => arithmetic(*op, arg, &args[1]),
            Self::Chain(steps) => steps
                .iter()
                .zip(&args[1..])
                .try_fold(arg.clone(), |result, (op, arg)| arithmetic(*op, &result, arg)),
            Self::Negate => numeric::neg(arg).map_err(numeric_fault),
            Self::Abs if ty.is_floating() => map_floats(arg, f64::abs),
            Self::Abs => {
                let sizes = digits(arg)?
                    .unary::<_, Decimal128Type>(i128::wrapping_abs)
                    .with_precision_and_scale(38, scale(ty) as i8)?;
                Ok(cast(&(Arc::new(sizes) as ArrayRef), ty, false)?)
            }
            Self::Sqrt if doubles(arg)?.iter().flatten().any(|value| value < 0.0) => {
                Err(fault(Fault::Custom(negative_root())))
            }
            Self::Sqrt => map_floats(arg, f64::sqrt),
            Self::Average => {
                let unit = 10f64.powi(scale(arg.data_type()));
                let average = |sum: i128, count: i64| sum as f64 / (count as f64 * unit);
                Ok(Arc::new(binary::<_, _, _, Float64Type>(
                    &digits(arg)?,
                    args[1].as_primitive::<Int64Type>(),
                    average,
                )?))
            }
            Self::Unscaled => Ok(Arc::new(digits(arg)?.with_data_type(ty.clone()))),
            Self::Floored(divisor) => map_integers(arg, |value| value.div_euclid(*divisor)),
            Self::MonthOfDay => map_integers(arg, calendar::month_of_day),
            Self::DayOfMonth => map_integers(arg, calendar::day_of_month),
            &Self::Percentile { share_bits, descending } => {
                let of_list = |list: Option<ArrayRef>| {
                    percentile(list?.as_primitive(), f64::from_bits(share_bits), descending)
                };
                Ok(Arc::new(arg.as_list::<i32>().iter().map(of_list).collect::<Float64Array>()))
            }
            &Self::Variance { of_sample, root } => {
                let of_list = |list: Option<ArrayRef>| {
                    variance(list?.as_primitive(), of_sample)
                        .map(|value| if root { value.sqrt() } else { value })
                };
                Ok(Arc::new(arg.as_list::<i32>().iter().map(of_list).collect::<Float64Array>()))
            }
            Self::Builtin(builtin) => Ok(builtin.apply(args, ty)?),
            Self::Hide => Ok(arg.clone()),
            Self::Cast { or_null } => Ok(cast(arg, ty, *or_null)?),
            Self::FailIf(message) if args[1].as_boolean().true_count() > 0 => {
                Err(fault(Fault::Custom(message.to_string())))
            }
            Self::FailIf(_) => Ok(arg.clone()),
            Self::FloatKey => Ok(float_keys::with_floats_folded(arg)?),
            Self::FloatCode => Ok(Arc::new(doubles(arg)?.unary::<_, UInt64Type>(float_code))),
            Self::CodeFloat => {
                let codes: &UInt64Array = arg.as_primitive();
                Ok(arrow::compute::cast(&codes.unary::<_, Float64Type>(float_of_code), ty)?)
            }
        }
    }
}

fn percentile(values: &Float64Array, share: f64, descending: bool) -> Option<f64> {
    let flip = if descending { u64::MAX } else { 0 };
    let mut codes: Vec<u64> = values.iter().flatten().map(|value| float_code(value) ^ flip).collect();
    let place = codes.len().checked_sub(1)? as f64 * share;
    let [low, high] = [place.floor(), place.ceil()]
        .map(|rank| float_of_code(*codes.select_nth_unstable(rank as usize).1 ^ flip));
    let fraction = place - place.floor();
    Some(match high - low {
        _ if low == high => low,
        gap if gap.is_infinite() => low * (1.0 - fraction) + high * fraction,
        gap => low + gap * fraction,
    })
}

fn variance(values: &Float64Array, of_sample: bool) -> Option<f64> {
    let count = values.len() - values.null_count();
    let mean = values.iter().flatten().sum::<f64>() / count as f64;
    let squares: f64 = values.iter().flatten().map(|value| (value - mean).powi(2)).sum();
    (count > usize::from(of_sample)).then(|| squares / (count - usize::from(of_sample)) as f64)
}

fn arithmetic(op: Arithmetic, a: &ArrayRef, b: &ArrayRef) -> Result<ArrayRef> {
    if a.data_type().is_floating() && matches!(op, Arithmetic::Divide | Arithmetic::Remainder) {
        let divides_by_zero = |(row, divisor): (usize, Option<f64>)| divisor == Some(0.0) && a.is_valid(row);
        if doubles(b)?.iter().enumerate().any(divides_by_zero) {
            return Err(fault(Fault::DivisionByZero));
        }
    }
    // Only integers are divided as decimals, and Arrow would give their quotient a fraction.
    if let (Arithmetic::Divide, DataType::Decimal128(..)) = (op, a.data_type()) {
        let (ty, [a, b]) = (a.data_type(), [a, b].map(|side| side.as_primitive::<Decimal128Type>()));
        let quotients = try_binary::<_, _, _, Decimal128Type>(a, b, ArrowNativeTypeOp::div_checked);
        return Ok(Arc::new(quotients.map_err(numeric_fault)?.with_data_type(ty.clone())));
    }
    let theirs = match op {
        Arithmetic::Add => numeric::add,
        Arithmetic::Subtract => numeric::sub,
        Arithmetic::Multiply => numeric::mul,
        Arithmetic::Divide => numeric::div,
        Arithmetic::Remainder => numeric::rem,
    };
    let no_rows = theirs(&a.slice(0, 0), &b.slice(0, 0)).map_err(numeric_fault)?;
    if let Some(result) = narrow::arithmetic(op, a, b, no_rows.data_type()) {
        return Ok(result);
    }
    let result = theirs(a, b).map_err(numeric_fault)?;
    // Only a result whose precision was capped can outgrow it.
    if let DataType::Decimal128(precision @ 38, _) = result.data_type() {
        result
            .as_primitive::<Decimal128Type>()
            .validate_decimal_precision(*precision)
            .map_err(numeric_fault)?;
    }
    Ok(result)
}
