//! A call of one of [the functions](super::functions) in a plan. They are given texts and give a text, a row at a
//! time, so each takes an object by its name or by its OID.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{
    array::{Array, AsArray, StringViewArray},
    datatypes::DataType,
};
use datafusion::{
    common::Result,
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility},
};

use super::{
    Facts,
    functions::{Arguments, Function, Manner},
};
use crate::{
    Error,
    plan::{Expr, Op},
};

pub(crate) struct Call {
    function: &'static Function,
    facts: Arc<Facts>,
    signature: Signature,
}

impl Call {
    pub fn udf(function: &'static Function, facts: &Arc<Facts>) -> Arc<ScalarUDF> {
        let acts = function.manner == Manner::Acts;
        if acts {
            facts.keep_on_cpu();
        }
        let signature = Signature::user_defined(if acts { Volatility::Volatile } else { Volatility::Stable });
        Arc::new(ScalarUDF::new_from_impl(Self { function, facts: facts.clone(), signature }))
    }

    pub fn of(udf: &ScalarUDF) -> Option<&Self> {
        udf.inner().downcast_ref()
    }

    /// `udf` is the one that this is of.
    pub fn lowered(&self, udf: &Arc<ScalarUDF>, args: Vec<Expr>) -> crate::Result<Expr> {
        if !self.function.arguments.contains(&args.len()) {
            return Err(Error::no_function(self.function.name, args.iter().map(|arg| &arg.ty)));
        }
        let texts =
            args.into_iter().map(|arg| arg.converted(&DataType::Utf8View)).collect::<crate::Result<_>>()?;
        Ok(Expr::new(Op::Function(udf.clone()), texts, self.function.gives.data_type()))
    }

    /// A call of another function, in the same statement.
    pub fn of_function(&self, name: &str, arg: Expr) -> crate::Result<Expr> {
        let function = super::function_named(name).ok_or_else(|| Error::no_function(name, [&arg.ty]))?;
        let arg = arg.converted(&DataType::Utf8View)?;
        Ok(Expr::new(Op::Function(Self::udf(function, &self.facts)), vec![arg], function.gives.data_type()))
    }
}

impl fmt::Debug for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.function.name)
    }
}

// A statement has one set of facts.
impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.function.name == other.function.name
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.function.name.hash(state);
    }
}

impl ScalarUDFImpl for Call {
    fn name(&self) -> &str {
        self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.function.gives.data_type())
    }

    fn coerce_types(&self, args: &[DataType]) -> Result<Vec<DataType>> {
        Ok(args.to_vec())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns =
            call.args.iter().map(|arg| arg.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        let of_row = |row| {
            let texts = columns.iter().map(|column| column.as_string_view());
            let texts = Vec::from_iter(texts.map(|texts| texts.is_valid(row).then(|| texts.value(row))));
            if self.function.manner != Manner::SeesNulls && texts.contains(&None) {
                return Ok(None);
            }
            (self.function.body)(&Arguments { facts: &self.facts, texts: &texts })
        };
        let texts = (0..call.number_rows).map(of_row).collect::<crate::Result<StringViewArray>>()?;
        let values = crate::cpu::cast(&(Arc::new(texts) as _), &self.function.gives.data_type(), false)?;
        Ok(ColumnarValue::Array(values))
    }
}
