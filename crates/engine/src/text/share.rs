//! The last rewrite: compiles the literal expressions of all `MATCHES` on one column into one automaton, so
//! that the GPU scans the column once.

use std::sync::Arc;

use super::function::{Compiled, Matches, compile};
use crate::plan::{Expr, Node, Op, Query};

/// The expressions that some texts are searched for.
struct Group {
    function: Matches,
    texts: Vec<Expr>,
    expressions: Vec<String>,
}

fn literal_call(expr: &Expr) -> Option<(&Matches, &[Expr], &str)> {
    let (function, texts, expression) = Matches::of(expr)?;
    Some((function, texts, Matches::literal(expression)?))
}

fn each_expr(node: &mut Node, visit: &mut impl FnMut(&mut Expr)) {
    node.operator.expressions_mut().into_iter().for_each(|expr| expr.visit_mut(visit));
    node.inputs.iter_mut().for_each(|input| each_expr(input, visit));
}

pub(crate) fn share_automata(query: &mut Query) {
    let mut each = |mut visit: &mut dyn FnMut(&mut Expr)| {
        query.subplans.iter_mut().chain([&mut query.root]).for_each(|plan| each_expr(plan, &mut visit));
    };
    let mut groups: Vec<Group> = Vec::new();
    let find = |groups: &[Group], texts: &[Expr]| groups.iter().position(|group| group.texts == texts);
    each(&mut |expr| {
        let Some((function, texts, expression)) = literal_call(expr) else { return };
        let group = find(&groups, texts).unwrap_or_else(|| {
            groups.push(Group { function: function.clone(), texts: texts.to_vec(), expressions: Vec::new() });
            groups.len() - 1
        });
        groups[group].expressions.push(expression.into());
    });
    if groups.is_empty() {
        return;
    }
    // One that became a literal only in a rewrite may be bad. That is an error only if a row needs it, so
    // its group is left to be compiled then.
    let search = |group: &Group| {
        compile(&group.expressions.iter().map(String::as_str).collect::<Vec<_>>(), group.function.boundary)
            .ok()
    };
    let searches: Vec<_> = groups.iter().map(search).collect();
    each(&mut |expr| {
        let Some((function, texts, source)) = literal_call(expr) else { return };
        let mut function = function.clone();
        function.compiled = find(&groups, texts).and_then(|group| {
            let expression = groups[group].expressions.iter().position(|known| known == source)?;
            Some(Compiled { search: searches[group].clone()?, expression })
        });
        expr.op = Op::Function(Arc::new(function.into()));
    });
}
