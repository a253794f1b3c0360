//! Makes a long literal the nearest float also where it is cast as a column: that of a select list, VALUES or a union.
//!
//! A float is often written with 17 digits, and has to come back as it was. Such a column has few values, so each can
//! go by way of its text.

use hashbrown::HashSet;

use crate::plan::{Expr, Id, Node, Op, Operator, Query};

pub(super) fn cast_exactly(query: &mut Query) {
    let mut written = HashSet::new();
    for index in query.subplan_order() {
        visit(&mut query.subplans[index], &mut written);
    }
    visit(&mut query.root, &mut written);
}

/// Whether each of its values is one of the statement's literals.
fn is_written(expr: &Expr, written: &HashSet<Id>) -> bool {
    match expr.op {
        Op::Literal(_) => true,
        Op::Column(id) | Op::Subquery(_, id) => written.contains(&id),
        Op::Cast | Op::Coalesce => expr.args.iter().all(|arg| is_written(arg, written)),
        Op::Case => expr.args.chunks(2).filter_map(<[Expr]>::last).all(|arm| is_written(arm, written)),
        _ => false,
    }
}

fn visit(node: &mut Node, written: &mut HashSet<Id>) {
    node.inputs.iter_mut().for_each(|input| visit(input, written));
    for expr in node.operator.expressions_mut() {
        expr.visit_mut(&mut |expr| {
            if matches!(expr.op, Op::Cast | Op::TryCast)
                && let Some(texts) = expr.args[0].exact_way_to(&expr.ty)
                && is_written(&expr.args[0], written)
            {
                expr.args = vec![expr.args.remove(0).cast(&texts)];
            }
        });
    }
    let own: Vec<Id> = match &node.operator {
        Operator::Values { .. } => node.operator.defined(),
        Operator::Map(exprs) => exprs.iter().filter(|it| is_written(&it.1, written)).map(|it| it.0).collect(),
        Operator::Shared { columns, .. } => {
            columns.iter().filter(|it| written.contains(&it.1)).map(|it| it.0).collect()
        }
        Operator::Union(columns) => {
            columns.iter().filter(|it| it.1.iter().all(|id| written.contains(id))).map(|it| it.0).collect()
        }
        _ => return,
    };
    written.extend(own);
}
