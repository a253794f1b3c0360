//! The functions that the binder knows: DataFusion's, and stand-ins for those that only lowering has.
//!
//! A stand-in takes any arguments, and its type need only be near enough for the binder to go on.

use std::{ops::ControlFlow, sync::Arc};

use arrow::datatypes::DataType;
use datafusion::{
    common::{DFSchema, Result, internal_err},
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Expr, ExprSchemable, Operator,
        ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
        function::AccumulatorArgs,
        planner::{ExprPlanner, PlannerResult, RawBinaryExpr},
    },
    sql::sqlparser::ast::{self, FunctionArguments},
};

use super::{located, normalised};
use crate::{
    Error,
    cpu::STATE,
    postgres,
    temporal::{INTERVAL, TIME, TIMESTAMP, is_interval},
    vocabulary::{did_you_mean, functions},
};

/// Packs the fields on either side of `(a, b) IN (subquery)`, where the binder wants one value.
pub(crate) const ROW_VALUE: &str = "row value";

/// Each with its type, if that is not its arguments'.
const SCALARS: [(&str, Option<DataType>); 29] = [
    (super::CHAIN, None),
    (super::EXCLUDE, None),
    (super::LABELLED, None),
    (super::OUTER_CALL, Some(DataType::Null)),
    (super::WITH_CALLS, None),
    (super::WITH_TIES, None),
    ("array_length", Some(DataType::Int32)),
    ("array_lower", Some(DataType::Int32)),
    ("array_position", Some(DataType::Int32)),
    ("array_positions", None),
    ("array_remove", None),
    ("array_replace", None),
    ("array_upper", Some(DataType::Int32)),
    ("cardinality", Some(DataType::Int32)),
    ("coalesce", None),
    ("date", Some(DataType::Date32)),
    ("date_bin", Some(TIMESTAMP)),
    ("date_diff", Some(DataType::Int64)),
    ("date_trunc", Some(TIMESTAMP)),
    ("day", Some(DataType::Int32)),
    ("localtime", Some(TIME)),
    ("localtimestamp", Some(TIMESTAMP)),
    ("mod", None),
    ("month", Some(DataType::Int32)),
    ("pg_typeof", Some(DataType::Utf8View)),
    (ROW_VALUE, Some(DataType::Null)),
    ("timezone", Some(TIMESTAMP)),
    ("to_char", Some(DataType::Utf8View)),
    ("year", Some(DataType::Int32)),
];
const AGGREGATES: [&str; 4] = ["avg", "sum", "mode", "percentile_disc"];
/// PostgreSQL's names for functions that DataFusion has under another.
const SYNONYMS: [(&str, &str); 5] = [
    ("sign", "signum"),
    ("ceiling", "ceil"),
    ("variance", "var"),
    ("every", "bool_and"),
    ("any_value", "min"),
];
/// The binder has a treatment of its own for these.
const SPECIAL_FORMS: [&str; 3] = ["unnest", "unnest_outer", "make_map"];

#[derive(Debug, PartialEq, Eq, Hash)]
struct StandIn {
    name: String,
    ty: Option<DataType>,
    signature: Signature,
}

impl StandIn {
    fn new(name: &str, ty: Option<DataType>) -> Self {
        Self { name: name.into(), ty, signature: Signature::user_defined(Volatility::Immutable) }
    }

    fn scalar(name: &str, ty: Option<DataType>) -> ScalarUDF {
        ScalarUDF::new_from_impl(Self::new(name, ty))
    }

    fn result(&self, args: &[DataType]) -> Result<DataType> {
        match (self.name.as_str(), args) {
            ("array_positions", _) => return Ok(DataType::new_list(DataType::Int32, true)),
            ("array_remove" | "array_replace", [list, ..]) => return Ok(list.clone()),
            _ => {}
        }
        // These two are the types of NULL and of a quoted literal.
        let typed = args.iter().find(|ty| !matches!(ty, DataType::Null | DataType::Utf8));
        Ok(self.ty.as_ref().or(typed).or(args.first()).cloned().unwrap_or(DataType::Null))
    }
}

impl ScalarUDFImpl for StandIn {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        self.result(args)
    }

    fn coerce_types(&self, args: &[DataType]) -> Result<Vec<DataType>> {
        Ok(args.to_vec())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("{} was not lowered", self.name)
    }
}

impl AggregateUDFImpl for StandIn {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        self.result(args)
    }

    fn coerce_types(&self, args: &[DataType]) -> Result<Vec<DataType>> {
        Ok(args.to_vec())
    }

    fn supports_within_group_clause(&self) -> bool {
        matches!(self.name.as_str(), "mode" | "percentile_disc")
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("{} was not lowered", self.name)
    }
}

pub(crate) fn is_stand_in(udf: &ScalarUDF) -> bool {
    udf.inner().downcast_ref::<StandIn>().is_some()
}

fn usual_name(name: &str) -> &str {
    SYNONYMS.iter().find(|names| names.0 == name).map_or(name, |names| names.1)
}

pub(super) fn scalar(name: &str) -> Option<Arc<ScalarUDF>> {
    match SCALARS.into_iter().find(|own| own.0 == name) {
        Some((name, ty)) => Some(Arc::new(StandIn::scalar(name, ty))),
        None => STATE.scalar_functions().get(usual_name(name)).cloned(),
    }
}

pub(super) fn is_only_scalar(name: &str) -> bool {
    !STATE.table_functions().contains_key(name)
        && (scalar(name).is_some() || postgres::function_named(name).is_some())
}

pub(super) fn aggregate(name: &str) -> Option<Arc<AggregateUDF>> {
    if AGGREGATES.contains(&name) {
        return Some(Arc::new(AggregateUDF::new_from_impl(StandIn::new(name, None))));
    }
    STATE.aggregate_functions().get(usual_name(name)).cloned()
}

pub(super) fn is_aggregate(call: &ast::Function) -> bool {
    let name = call.name.0.last().and_then(|part| part.as_ident()).map(normalised).unwrap_or_default();
    AGGREGATES.contains(&name.as_str()) || STATE.aggregate_functions().contains_key(usual_name(&name))
}

/// Refuses aggregates and window functions, outside subqueries, in a `clause` that is about one row at a time.
pub(crate) fn check_of_one_row(node: &mut impl ast::VisitMut, clause: &str) -> crate::Result<()> {
    let mut outcome = Ok(());
    super::build::own_expressions(node, |expr| {
        if let ast::Expr::Function(call) = expr
            && (call.over.is_some() || is_aggregate(call))
        {
            let problem = format!("an aggregate or a window function is not allowed in {clause}");
            outcome = Err(located(Error::new(problem), &call.name));
        }
    });
    outcome
}

/// Refuses a call of an unknown function, or with clauses that the binder would pass over.
pub(super) fn check_call(call: &ast::Function) -> ControlFlow<Error> {
    let (FunctionArguments::List(list), [part]) = (&call.args, &call.name.0[..]) else {
        return match call.args {
            FunctionArguments::Subquery(_) if call.name.to_string().eq_ignore_ascii_case("array") => {
                ControlFlow::Continue(())
            }
            FunctionArguments::None => ControlFlow::Continue(()),
            _ => super::syntax::refuse(&format!("this form of {}", call.name), &call.name),
        };
    };
    let name = part.as_ident().map(normalised).unwrap_or_default();
    let is_scalar =
        scalar(&name).is_some() || name == crate::text::NAME || postgres::function_named(&name).is_some();
    let is_aggregate = aggregate(&name).is_some();
    let is_window = STATE.window_functions().contains_key(&name);
    let is_plain =
        call.filter.is_none() && call.within_group.is_empty() && list.duplicate_treatment.is_none();
    let problem = match call.over {
        _ if is_aggregate || SPECIAL_FORMS.contains(&name.as_str()) => return ControlFlow::Continue(()),
        _ if !is_scalar && !is_window => {
            let error = Error::coded(crate::sqlstate::UNDEFINED_FUNCTION, unknown(&name));
            return ControlFlow::Break(located(error, &call.name));
        }
        Some(_) if !is_window => {
            format!("{name} is neither an aggregate nor a window function, so it takes no OVER")
        }
        None if !is_scalar => format!("{name} needs an OVER clause"),
        _ if !is_plain || is_scalar && !list.clauses.is_empty() => {
            format!("{name} is not an aggregate, so it takes no DISTINCT, ORDER BY or FILTER")
        }
        _ => return ControlFlow::Continue(()),
    };
    ControlFlow::Break(located(Error::new(problem), &call.name))
}

pub(crate) fn function_names() -> impl Iterator<Item = &'static str> {
    let theirs = (STATE.scalar_functions().keys())
        .chain(STATE.aggregate_functions().keys())
        .chain(STATE.window_functions().keys())
        .chain(STATE.table_functions().keys());
    let ours = SCALARS.map(|own| own.0).into_iter().chain(AGGREGATES).chain(SYNONYMS.map(|names| names.0));
    theirs
        .map(String::as_str)
        .chain(ours)
        .chain(postgres::function_names())
        .chain(["generate_subscripts", "unnest"])
        .chain(super::habits::names())
}

fn unknown(name: &str) -> String {
    format!("there is no function {name}{}", did_you_mean(name, functions().iter().copied()))
}

/// The operator that a stand-in of this name is for.
pub(crate) fn operator_named(name: &str) -> Option<Operator> {
    Some(match name {
        "+" => Operator::Plus,
        "-" => Operator::Minus,
        "*" => Operator::Multiply,
        "/" => Operator::Divide,
        "%" | "mod" => Operator::Modulo,
        "=" => Operator::Eq,
        "<>" => Operator::NotEq,
        "<" => Operator::Lt,
        "<=" => Operator::LtEq,
        ">" => Operator::Gt,
        ">=" => Operator::GtEq,
        _ => return None,
    })
}

/// Hides operators on lists, times, intervals and quoted literals from the binder, which knows too few of them.
#[derive(Debug)]
pub(super) struct Operators;

impl ExprPlanner for Operators {
    /// The binder's own takes no integer narrower than 32 bits.
    fn plan_substring(&self, args: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        let udf = StandIn::scalar("substr", Some(DataType::Utf8View));
        Ok(PlannerResult::Planned(udf.call(args)))
    }

    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use ast::BinaryOperator::*;
        if matches!(raw.op, AtArrow | ArrowAt | PGOverlap) {
            let name = if raw.op == PGOverlap { "array_has_any" } else { "array_has_all" };
            let lists = if raw.op == ArrowAt { vec![raw.right, raw.left] } else { vec![raw.left, raw.right] };
            let udf = StandIn::scalar(name, Some(DataType::Boolean));
            return Ok(PlannerResult::Planned(udf.call(lists)));
        }
        let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
        let is_special = |expr: &Expr| matches!(type_of(expr), ty if ty.is_temporal() || ty.is_string());
        let is_comparison = matches!(raw.op, Eq | NotEq | Lt | LtEq | Gt | GtEq);
        let is_quoted =
            |expr: &Expr| matches!(expr, Expr::Literal(value, _) if value.data_type().is_string());
        let is_hidden = match raw.op {
            Plus | Minus | Multiply | Divide | Modulo => is_special(&raw.right) || is_special(&raw.left),
            _ if is_comparison && is_quoted(&raw.left) => is_interval(&type_of(&raw.right)),
            _ if is_comparison && is_quoted(&raw.right) => is_interval(&type_of(&raw.left)),
            _ => false,
        };
        if !is_hidden {
            return Ok(PlannerResult::Original(raw));
        }
        let ty = match (type_of(&raw.left), type_of(&raw.right)) {
            _ if is_comparison => DataType::Boolean,
            (DataType::Date32, DataType::Date32 | DataType::Utf8) if raw.op == Minus => DataType::Int64,
            (DataType::Date32, days) if days.is_integer() => DataType::Date32,
            (left, right) if is_interval(&right) && left.is_temporal() && !is_interval(&left) => left,
            (left, right)
                if raw.op == Plus && right.is_temporal() && !is_interval(&right) && !left.is_string() =>
            {
                right
            }
            (left, right) if raw.op == Plus && left.is_temporal() && right.is_string() => left,
            (left, right) if left.is_temporal() || right.is_temporal() => INTERVAL,
            (left, right) => {
                if left.is_string() {
                    right
                } else {
                    left
                }
            }
        };
        let udf = StandIn::scalar(&raw.op.to_string(), Some(ty));
        Ok(PlannerResult::Planned(udf.call(vec![raw.left, raw.right])))
    }
}
