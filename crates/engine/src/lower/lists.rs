//! Lowering calls of the functions of lists.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{functions_nested::length::array_length_udf, logical_expr::ScalarUDF};

use super::{
    functions::{call, coerced},
    operators::{is_untyped, typed_as},
};
use crate::{
    Result,
    cpu::{Builtin, STATE},
    plan::{Comparison, Expr, Id, common_type, innermost, unify, with_innermost},
    temporal::INTERVAL,
};

/// How the names start of the functions that are left to compare items in DataFusion's way.
const COMPARING: [&str; 9] = [
    "array_distinct",
    "array_except",
    "array_intersect",
    "array_max",
    "array_min",
    "array_remove",
    "array_replace",
    "array_sort",
    "array_union",
];

fn list_of(item: &DataType) -> DataType {
    DataType::new_list(item.clone(), true)
}

/// Beside a float a decimal becomes a float. DataFusion would round the float to a decimal.
fn with_floats(args: &[Expr]) -> Vec<Expr> {
    let is_decimal = |arg: &Expr| innermost(&arg.ty).is_decimal();
    let has = |ty| args.iter().any(|arg| *innermost(&arg.ty) == ty);
    if !has(DataType::Float32) && !has(DataType::Float64) {
        return args.to_vec();
    }
    let has_decimal_column = args.iter().any(|arg| is_decimal(arg) && arg.as_literal().is_none());
    let float =
        if has(DataType::Float64) || has_decimal_column { DataType::Float64 } else { DataType::Float32 };
    let cast = |arg: &Expr| arg.clone().cast(&with_innermost(&arg.ty, &float));
    args.iter().map(|arg| if is_decimal(arg) { cast(arg) } else { arg.clone() }).collect()
}

/// The type for a list's items and some values. A literal takes that of the items if it can, as beside a column.
fn type_with(item: &DataType, values: &[Expr]) -> Result<DataType> {
    Ok(unify([&[Expr::column(Id(0), item.clone())], values].concat())?.remove(0).ty)
}

/// A list of `item`s and a value to search it for, with one type.
fn searched(list: &Expr, item: &DataType, value: &Expr) -> Result<[Expr; 2]> {
    let ty = type_with(item, std::slice::from_ref(value))?;
    Ok([list.clone().cast(&list_of(&ty)), value.clone().cast(&ty)])
}

/// `own` if our rules have found a type of item, or else the one that DataFusion's would give the call.
fn item_type(own: Result<DataType>, udf: &ScalarUDF, args: &[Expr]) -> Result<DataType> {
    own.or_else(|error| match &coerced(args.to_vec(), udf)?[0].ty {
        DataType::List(item) => Ok(basalt_column::canonical_type(item.data_type())),
        _ => Err(error),
    })
}

/// `@>` or `&&`. A NULL item is in no list.
fn containment(udf: &Arc<ScalarUDF>, a: &Expr, b: &Expr) -> Result<Expr> {
    let typed = |own: &Expr, other: &Expr| match (&other.ty, innermost(&other.ty)) {
        // The other list's scale might round the items.
        (list @ DataType::List(_), &DataType::Decimal128(..=28, places @ ..10)) => {
            typed_as(&with_innermost(list, &DataType::Decimal128(38, places + 10)), own.clone())
        }
        (list @ DataType::List(_), _) => typed_as(list, own.clone()),
        _ => own.clone(),
    };
    let args = with_floats(&[typed(a, b), typed(b, a)]);
    let (DataType::List(a), DataType::List(b)) = (&args[0].ty, &args[1].ty) else { return call(udf, args) };
    let item = item_type(common_type(a.data_type(), b.data_type()), udf, &args)?;
    let mut lists: Vec<Expr> = args.into_iter().map(|list| list.cast(&list_of(&item))).collect();
    if udf.name() == "array_has_all" {
        return Ok(Builtin::HasAll.call(lists, DataType::Boolean));
    }
    // DataFusion may give false for a NULL list. It hashes a constant one, so that is the one to lose its NULLs.
    let are_present = Expr::all(lists.iter().map(|list| list.clone().null_test().negated()).collect());
    let side = usize::from(!lists[0].is_constant());
    lists[side] = Builtin::ReplaceItems.call(vec![lists[side].clone(), Expr::null(&item)], list_of(&item));
    Ok(call(udf, lists.into_iter().map(Expr::search_key).collect())?.only_if(are_present))
}

/// `None` for a function that is not one of lists.
pub(super) fn function(udf: &Arc<ScalarUDF>, args: &[Expr]) -> Result<Option<Expr>> {
    let is_of_lists = udf.name().starts_with("array") || ["make_array", "cardinality"].contains(&udf.name());
    if !is_of_lists {
        return Ok(None);
    }
    // The binder may have been given a stand-in.
    let Some(udf) = STATE.scalar_functions().get(udf.name()) else { return Ok(None) };
    let result = lowered(udf, args)?;
    // DataFusion's lengths and positions are unsigned, and so could not be subtracted from or used as an index.
    let counts = ["array_length", "array_ndims", "array_position", "array_positions", "cardinality"];
    let signed = with_innermost(&result.ty, &DataType::Int32);
    Ok(Some(if counts.contains(&udf.name()) { result.cast(&signed) } else { result }))
}

fn lowered(udf: &Arc<ScalarUDF>, args: &[Expr]) -> Result<Expr> {
    let (list, item, rest) = match args {
        [a, b] if ["array_has_all", "array_has_any"].contains(&udf.name()) => {
            return containment(udf, a, b);
        }
        [list @ Expr { ty: DataType::List(item), .. }, rest @ ..] => (list, item.data_type(), rest),
        _ => return call(udf, with_floats(args)),
    };
    let unless_empty = |value: Expr| -> Result<Expr> {
        let length = call(&array_length_udf(), vec![list.clone()])?.cast(&DataType::Int64);
        Ok(value.only_if(length.compare(Comparison::Greater, Expr::literal(0i64))))
    };
    let is_search = ["array_has", "array_position", "array_positions"].contains(&udf.name());
    Ok(match (udf.name(), rest) {
        // DataFusion cannot search a list of bytes or UUIDs, whose texts are equal just where they are.
        (_, [value, rest @ ..]) if is_search && item.is_binary() => {
            let ([list, value], text) = (searched(list, item, value)?, DataType::Utf8View);
            call(udf, [&[list.cast(&list_of(&text)), value.cast(&text)], rest].concat())?
        }
        // That is `= ANY`. DataFusion finds no common type for a decimal and another number.
        (_, [value, rest @ ..])
            if is_search
                && (innermost(item).is_numeric() && innermost(&value.ty).is_numeric()
                    || *item == INTERVAL
                    || *item == value.ty
                    || item.is_primitive() && is_untyped(value) && !value.ty.is_null()) =>
        {
            call(udf, [&searched(list, item, value)?.map(Expr::search_key), rest].concat())?
        }
        ("array_remove", [_]) | ("array_replace", [_, _]) => {
            let ty = item_type(type_with(item, rest), udf, args)?;
            let values = rest.iter().map(|value| value.clone().cast(&ty));
            let args = [list.clone().cast(&list_of(&ty))].into_iter().chain(values).collect();
            Builtin::ReplaceItems.call(args, list_of(&ty))
        }
        (name, _) if COMPARING.iter().any(|start| name.starts_with(start)) => {
            call(udf, with_floats(args).into_iter().map(Expr::with_one_nan).collect())?
        }
        // An empty list has no dimensions.
        ("array_length", [_]) | ("array_ndims", []) => unless_empty(call(udf, args.to_vec())?)?,
        ("array_to_string", _) if !innermost(item).is_nested() => {
            let texts = list.clone().cast(&with_innermost(&list.ty, &DataType::Utf8View));
            call(udf, [&[texts], rest].concat())?
        }
        _ => call(udf, with_floats(args))?,
    })
}
