//! Lowering those of PostgreSQL's functions whose meaning depends on their arguments' types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::{
    functions_nested::{length::array_length_udf, position::array_position_udf},
    logical_expr::{Operator, ScalarUDF},
};

use super::{
    expr::case,
    functions::{call, no_function},
    operators::text,
};
use crate::{
    Result,
    plan::{Columns, Comparison, Expr, Op},
    postgres::{self, Call, counts_from_zero, names_routines},
};

const JSON_OBJECT: &str = "json_build_object";

/// `None` for any other function.
pub(super) fn function(udf: &Arc<ScalarUDF>, args: &[Expr]) -> Result<Option<Expr>> {
    let plus = |number: Expr, addend: i32| number.binary(Operator::Plus, Expr::literal(addend));
    Ok(Some(match (udf.name(), args) {
        (JSON_OBJECT, _) if let Some(own) = Call::of(udf) => json_object(own, udf, args)?,
        _ if let Some(own) = Call::of(udf) => own.lowered(udf, args.to_vec())?,
        ("pg_typeof", [value]) if value.ty.is_null() => text("unknown"),
        ("pg_typeof", [value]) => text(&postgres::type_name(&Field::new("", value.ty.clone(), true))),
        (name @ ("array_lower" | "array_upper"), [list, _]) => {
            let length = call(&array_length_udf(), args.to_vec()).map_err(|_| no_function(name, args))?;
            let (length, first) = (length.cast(&DataType::Int32), i32::from(!counts_from_zero(&list.ty)));
            let bound =
                if name == "array_lower" { Expr::literal(first) } else { plus(length.clone(), first - 1)? };
            bound.only_if(length.compare(Comparison::Greater, Expr::literal(0i32)))
        }
        ("array_element", [list, index]) if counts_from_zero(&list.ty) => {
            call(udf, vec![list.clone(), plus(index.clone(), 1)?])?
        }
        ("array_position", [list, _]) if counts_from_zero(&list.ty) => {
            plus(call(&array_position_udf(), args.to_vec())?.cast(&DataType::Int32), -1)?
        }
        _ => return Ok(None),
    }))
}

/// The catalog has a routine's name, which stands for its OID beside a number.
pub(super) fn with_routine_oids(left: Expr, right: Expr, columns: &Columns) -> (Expr, Expr) {
    let beside = |own: Expr, is_number: bool| {
        let origin = own.as_column().filter(|_| is_number).and_then(|id| columns[id].origin.as_ref());
        match origin.is_some_and(|(table, index)| names_routines(table.schema().field(*index))) {
            true => Expr::new(Op::Function(postgres::routine_oid()), vec![own], postgres::OID),
            false => own,
        }
    };
    let are_numbers = (left.ty.is_integer(), right.ty.is_integer());
    (beside(left, are_numbers.1), beside(right, are_numbers.0))
}

fn json_object(own: &Call, udf: &Arc<ScalarUDF>, args: &[Expr]) -> Result<Expr> {
    let mut texts = Vec::new();
    for (position, arg) in args.iter().enumerate() {
        let is_json = matches!(&arg.op, Op::Function(inner) if inner.name() == JSON_OBJECT)
            || arg.ty.is_numeric()
            || arg.ty == DataType::Boolean;
        texts.push(match &arg.ty {
            // Our texts for these are not PostgreSQL's.
            ty if ty.is_nested() || matches!(ty, DataType::Timestamp(..)) => {
                return Err(no_function(JSON_OBJECT, args));
            }
            // JSON has no number for an infinity or NaN.
            ty if ty.is_floating() && position % 2 == 1 => {
                let size = Expr::new(Op::Abs, vec![arg.clone()], ty.clone()).cast(&DataType::Float64);
                let plain = arg.clone().cast(&DataType::Utf8View);
                let quoted = own.of_function("json string", plain.clone())?;
                case(vec![size.compare(Comparison::Less, Expr::literal(f64::INFINITY))], vec![plain, quoted])?
            }
            _ if position % 2 == 0 || is_json => arg.clone().converted(&DataType::Utf8View)?,
            _ => own.of_function("json string", arg.clone())?,
        });
    }
    // Left unfolded, so that an object around this one can tell it from a text.
    Ok(Expr { op: Op::Function(udf.clone()), args: texts, ty: DataType::Utf8View })
}
