//! `MATCHES` as a scalar function, and its form on the CPU.
//!
//! Its arguments are one text or more, and then the expression.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray},
    datatypes::DataType,
};
use basalt_text::{BadExpression, Boundary, Search};
use datafusion::{
    common::{DataFusionError, ScalarValue},
    logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility},
};
use hashbrown::HashMap;

use crate::{
    Error, Result,
    plan::{Expr, Op},
    sql_type_name, sqlstate,
};

pub(crate) const NAME: &str = "matches";
/// What `MATCHES(expression)` becomes once its table's text columns are filled in.
pub(crate) const ROW_NAME: &str = "matches_row";

/// So much of a bad expression is quoted.
const QUOTED_CHARACTERS: usize = 200;

/// One of the expressions of a search.
#[derive(Clone)]
pub(crate) struct Compiled {
    pub search: Arc<Search>,
    pub expression: usize,
}

#[derive(Clone)]
pub(crate) struct Matches {
    pub boundary: Boundary,
    /// Whether the texts are the fields of one document, in which NULL is empty. If not, NULL gives NULL.
    pub of_row: bool,
    /// The last argument, if that is a literal and the plan is finished.
    pub compiled: Option<Compiled>,
    signature: Signature,
}

impl std::fmt::Debug for Matches {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}({:?})", self.name(), self.boundary)
    }
}

// What is compiled follows from the arguments, so it is no part of the function's identity.
impl PartialEq for Matches {
    fn eq(&self, other: &Self) -> bool {
        (self.boundary, self.of_row) == (other.boundary, other.of_row)
    }
}

impl Eq for Matches {}

impl Hash for Matches {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.boundary, self.of_row).hash(state);
    }
}

/// The first of the `bad` among `expressions`, as an error.
pub(super) fn bad_expression(expressions: &[&str], bad: &[BadExpression]) -> Error {
    let mut quoted = expressions[bad[0].index].to_string();
    if let Some((cut, _)) = quoted.char_indices().nth(QUOTED_CHARACTERS) {
        quoted.replace_range(cut.., "...");
    }
    let others = if bad.len() > 1 { format!(" ({} more are bad)", bad.len() - 1) } else { String::new() };
    Error::coded(
        sqlstate::INVALID_VALUE,
        format!("bad search expression '{quoted}', at {}{others}", bad[0].error),
    )
}

pub(super) fn compile(expressions: &[&str], boundary: Boundary) -> Result<Arc<Search>> {
    Search::new(expressions, boundary).map(Arc::new).map_err(|bad| bad_expression(expressions, &bad))
}

impl Matches {
    /// The function of that name, if it is one of these.
    pub fn named(name: &str, boundary: Boundary) -> Option<Arc<ScalarUDF>> {
        let signature = Signature::variadic_any(Volatility::Immutable);
        let function = Self { boundary, of_row: name == ROW_NAME, compiled: None, signature };
        [NAME, ROW_NAME].contains(&name).then(|| Arc::new(function.into()))
    }

    pub fn of_udf(udf: &ScalarUDF) -> Option<&Self> {
        (&**udf.inner() as &dyn std::any::Any).downcast_ref()
    }

    /// If `expr` is a call: the function, its texts and its expression.
    pub fn of(expr: &Expr) -> Option<(&Self, &[Expr], &Expr)> {
        let Op::Function(udf) = &expr.op else { return None };
        let (expression, texts) = expr.args.split_last()?;
        Some((Self::of_udf(udf)?, texts, expression))
    }

    /// The text of an expression that is a literal.
    pub fn literal(expression: &Expr) -> Option<&str> {
        if let Some(ScalarValue::Utf8View(Some(text))) = expression.as_literal() { Some(text) } else { None }
    }

    /// A call, with its arguments checked. A bad literal is an error even if no row comes to need it.
    pub fn call(&self, args: Vec<Expr>) -> Result<Expr> {
        if args.len() < 2 || args.len() > 2 && !self.of_row {
            return Err(Error::new(
                "write MATCHES(text, expression), or in a query of one table MATCHES(expression)",
            ));
        }
        if let Some(arg) = args.iter().find(|arg| !arg.ty.is_string() && !arg.ty.is_null()) {
            return Err(Error::coded(
                sqlstate::TYPE_MISMATCH,
                format!("MATCHES takes text, not {}", sql_type_name(&arg.ty)),
            ));
        }
        let args: Vec<Expr> = args.into_iter().map(|arg| arg.cast(&DataType::Utf8View)).collect();
        args.last().and_then(Self::literal).map(|text| self.search_for(text)).transpose()?;
        Ok(Expr::predicate(Op::Function(Arc::new(self.clone().into())), args))
    }

    /// The compiled form of the last argument, which is `literal`.
    pub fn search_for(&self, literal: &str) -> Result<Compiled> {
        let alone = || Ok(Compiled { search: compile(&[literal], self.boundary)?, expression: 0 });
        self.compiled.clone().map_or_else(alone, Ok)
    }

    fn evaluate(&self, arrays: &[ArrayRef]) -> Result<BooleanArray> {
        let arrays: Vec<&StringViewArray> = arrays.iter().map(AsArray::as_string_view).collect();
        let (expressions, texts) = (arrays[arrays.len() - 1], &arrays[..arrays.len() - 1]);
        let mut rows_of: HashMap<&str, Vec<usize>> = HashMap::new();
        let rows = (0..expressions.len())
            .filter(|&row| expressions.is_valid(row) && (self.of_row || texts[0].is_valid(row)));
        for same in
            rows.collect::<Vec<_>>().chunk_by(|&a, &b| expressions.views()[a] == expressions.views()[b])
        {
            rows_of.entry(expressions.value(same[0])).or_default().extend(same);
        }
        let (mut results, mut fields) = (vec![None; expressions.len()], Vec::new());
        for (source, rows) in rows_of {
            let Compiled { search, expression } = self.search_for(source)?;
            let mut test = search.tester(expression);
            for row in rows {
                fields.clear();
                fields.extend(
                    texts.iter().filter(|text| text.is_valid(row)).map(|text| text.value(row).as_bytes()),
                );
                results[row] = Some(test(&fields));
            }
        }
        Ok(results.into())
    }
}

impl ScalarUDFImpl for Matches {
    fn name(&self) -> &str {
        if self.of_row { ROW_NAME } else { NAME }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType, DataFusionError> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue, DataFusionError> {
        let arrays =
            call.args.iter().map(|arg| arg.to_array(call.number_rows)).collect::<Result<Vec<_>, _>>()?;
        let results = self.evaluate(&arrays).map_err(|error| DataFusionError::External(error.into()))?;
        Ok(ColumnarValue::Array(Arc::new(results)))
    }
}
