//! The members of structs, as in `user.firstName` and `items[1].price`. A file spells their names as it likes,
//! so one that has no exact match may match in another case.

use arrow::datatypes::{DataType, Field, FieldRef};
use basalt_column::find_field;
use datafusion::{
    common::{DFSchema, Result, ScalarValue, TableReference},
    functions::core::planner::CoreFunctionPlanner,
    functions_nested::expr_fn::array_element,
    logical_expr::{
        Expr, ExprSchemable, GetFieldAccess,
        planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr},
    },
    sql::sqlparser::ast::{self, AccessExpr},
};

use super::{build, normalised};

fn member<'a>(of: &'a DataType, name: &str) -> Option<&'a FieldRef> {
    let DataType::Struct(fields) = of else { return None };
    Some(&fields[find_field(fields, name)?])
}

/// Adds the names of the members within a type, at any depth.
pub(super) fn add_names(ty: &DataType, names: &mut Vec<String>) {
    match ty {
        DataType::Struct(fields) => fields.iter().for_each(|field| {
            names.push(field.name().to_ascii_lowercase());
            add_names(field.data_type(), names);
        }),
        DataType::List(item) | DataType::LargeList(item) => add_names(item.data_type(), names),
        _ => {}
    }
}

/// After a subscript or parentheses, the binder takes a member's name only as a string.
pub(super) fn spell_as_strings(root: &ast::Expr, chain: &mut [AccessExpr]) {
    let mut is_path = matches!(root, ast::Expr::Identifier(_));
    for access in chain {
        match access {
            AccessExpr::Dot(ast::Expr::Identifier(_)) if is_path => {}
            AccessExpr::Dot(ast::Expr::Identifier(name)) => {
                *access = AccessExpr::Dot(build::text(normalised(name)))
            }
            _ => is_path = false,
        }
    }
}

#[derive(Debug)]
pub(super) struct Members;

impl ExprPlanner for Members {
    fn plan_compound_identifier(
        &self,
        field: &Field,
        qualifier: Option<&TableReference>,
        names: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let mut within = Some(field.data_type());
        let real = |name: &String| {
            let found = within.and_then(|ty| member(ty, name));
            within = found.map(|found| found.data_type());
            found.map_or(name, |found| found.name()).clone()
        };
        let names: Vec<_> = names.iter().map(real).collect();
        CoreFunctionPlanner::default().plan_compound_identifier(field, qualifier, &names)
    }

    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        // The binder would turn `array_agg(x)[n]` into `nth_value`, which ignores DISTINCT.
        if let (Expr::AggregateFunction(call), GetFieldAccess::ListIndex { key }) =
            (&access.expr, &access.field_access)
            && call.func.name() == "array_agg"
        {
            return Ok(PlannerResult::Planned(array_element(access.expr, (**key).clone())));
        }
        if let GetFieldAccess::NamedStructField { name } = &mut access.field_access
            && let Ok(ty) = access.expr.get_type(schema)
            && let Some(found) = name.try_as_str().flatten().and_then(|name| member(&ty, name))
        {
            *name = ScalarValue::from(found.name().as_str());
        }
        Ok(PlannerResult::Original(access))
    }
}
