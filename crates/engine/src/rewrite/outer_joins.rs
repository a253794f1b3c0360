//! An outer join whose missing rows cannot pass the filters above it need not make them. Part of pushdown.

use super::pushdown::equated;
use crate::plan::{Columns, Expr, JoinKind, Node, Operator};

/// The kind of join that suffices below `predicates`, and whether its inputs are to be exchanged.
pub(super) fn stricter(kind: JoinKind, sides: [&Node; 2], predicates: &[Expr]) -> Option<(JoinKind, bool)> {
    let rejects = |side: usize| {
        predicates.iter().any(|predicate| predicate.rejects_nulls(&|id| sides[side].output.contains(&id)))
    };
    match kind {
        JoinKind::Left if rejects(1) => Some((JoinKind::Inner, false)),
        JoinKind::Full if rejects(0) => Some((JoinKind::Left, false)),
        JoinKind::Full if rejects(1) => Some((JoinKind::Left, true)),
        _ => None,
    }
}

/// If `relation` is a left join, what the keys among an inner join's `predicates` say of its missing rows.
pub(super) fn null_rejections(relation: &Node, predicates: &[Expr], columns: &Columns) -> Vec<Expr> {
    let Operator::Join { kind: JoinKind::Left, .. } = relation.operator else { return Vec::new() };
    let keys = predicates.iter().filter(|predicate| !relation.provides(predicate)).filter_map(equated);
    keys.flat_map(|(a, b)| [a, b])
        .filter(|id| relation.inputs[1].output.contains(id))
        .map(|id| columns.expr(id).null_test().negated())
        .collect()
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn a_filter_on_the_optional_side_makes_an_inner_join() {
        insta::assert_snapshot!(plan("SELECT id FROM sales LEFT JOIN returns ON sale = id WHERE refund > 5"));
    }

    #[test]
    fn a_full_join_becomes_a_left_join() {
        insta::assert_snapshot!(plan(
            "SELECT id, sale FROM sales FULL JOIN returns ON sale = id WHERE refund > 5"
        ));
    }

    #[test]
    fn a_filter_that_nulls_pass_changes_nothing() {
        insta::assert_snapshot!(plan(
            "SELECT id FROM sales LEFT JOIN returns ON sale = id WHERE coalesce(refund, 9) > 5"
        ));
    }
}
