//! Lowering calls of the functions of lists.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{functions_nested::length::array_length_udf, logical_expr::ScalarUDF};

use super::{functions::call, operators::typed_as};
use crate::{
    Result,
    cpu::Builtin,
    plan::{Comparison, Expr, common_type},
    temporal::INTERVAL,
};

fn list_of(item: &DataType) -> DataType {
    DataType::new_list(item.clone(), true)
}

/// The type of a list's items, through any lists within it, or of a value that is no list.
fn innermost(ty: &DataType) -> &DataType {
    if let DataType::List(item) = ty { innermost(item.data_type()) } else { ty }
}

fn with_innermost(ty: &DataType, new: &DataType) -> DataType {
    if let DataType::List(item) = ty { list_of(&with_innermost(item.data_type(), new)) } else { new.clone() }
}

/// Beside a float a decimal becomes a float. DataFusion would round the float to a decimal.
fn with_floats(args: &[Expr]) -> Vec<Expr> {
    let has_floats = args.iter().any(|arg| innermost(&arg.ty).is_floating());
    let float = |arg: &Expr| match has_floats && innermost(&arg.ty).is_decimal() {
        true => arg.clone().cast(&with_innermost(&arg.ty, &DataType::Float64)),
        false => arg.clone(),
    };
    args.iter().map(float).collect()
}

/// A list of `item`s and some values, all cast to one type of item.
fn alike(list: &Expr, item: &DataType, values: &[Expr]) -> Result<Vec<Expr>> {
    let typed = |value: &Expr| if item.is_null() { value.clone() } else { typed_as(item, value.clone()) };
    let values: Vec<Expr> = values.iter().map(typed).collect();
    let ty = values.iter().try_fold(item.clone(), |ty, value| common_type(&ty, &value.ty))?;
    Ok([list.clone().cast(&list_of(&ty))]
        .into_iter()
        .chain(values.into_iter().map(|value| value.cast(&ty)))
        .collect())
}

/// `None` for a function that is not one of lists.
pub(super) fn function(udf: &Arc<ScalarUDF>, args: &[Expr]) -> Result<Option<Expr>> {
    if !udf.name().starts_with("array") && udf.name() != "make_array" {
        return Ok(None);
    }
    let args = with_floats(args);
    let Some((list @ Expr { ty: DataType::List(item), .. }, rest)) = args.split_first() else {
        return call(udf, args).map(Some);
    };
    let item = item.data_type();
    let unless_empty = |value: Expr| -> Result<Expr> {
        let length = call(&array_length_udf(), vec![list.clone()])?.cast(&DataType::Int64);
        Ok(value.only_if(length.compare(Comparison::Greater, Expr::literal(0i64))))
    };
    Ok(Some(match (udf.name(), rest) {
        // That is `= ANY`. DataFusion finds no common type for a decimal and another number.
        ("array_has" | "array_position" | "array_positions", [value, rest @ ..])
            if item.is_numeric() && value.ty.is_numeric() || *item == INTERVAL =>
        {
            let searched = alike(list, item, std::slice::from_ref(value))?.into_iter().map(Expr::search_key);
            call(udf, searched.chain(rest.iter().cloned()).collect())?
        }
        // DataFusion cannot search a list of bytes or UUIDs, whose texts are equal just where they are.
        ("array_has" | "array_position" | "array_positions", [value, rest @ ..]) if item.is_binary() => {
            let types = [list_of(&DataType::Utf8View), DataType::Utf8View];
            let searched = alike(list, item, std::slice::from_ref(value))?.into_iter().zip(&types);
            call(udf, searched.map(|(own, ty)| own.cast(ty)).chain(rest.iter().cloned()).collect())?
        }
        (name @ ("array_has_all" | "array_has_any"), [wanted @ Expr { ty: DataType::List(other), .. }]) => {
            let ty = list_of(&common_type(item, other.data_type())?);
            let builtin = if name == "array_has_all" { Builtin::HasAll } else { Builtin::HasAny };
            builtin.call(vec![list.clone().cast(&ty), wanted.clone().cast(&ty)], DataType::Boolean)
        }
        ("array_remove", [_]) | ("array_replace", [_, _]) => {
            let args = alike(list, item, rest)?;
            let ty = args[0].ty.clone();
            Builtin::ReplaceItems.call(args, ty)
        }
        // An empty list has no dimensions.
        ("array_length", [_]) | ("array_ndims", []) => unless_empty(call(udf, args.clone())?)?,
        ("array_to_string", _) if !innermost(item).is_nested() => {
            let texts = list.clone().cast(&with_innermost(&list.ty, &DataType::Utf8View));
            call(udf, [&[texts], rest].concat())?
        }
        _ => call(udf, args)?,
    }))
}
