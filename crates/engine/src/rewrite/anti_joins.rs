//! A left join that is filtered down to its unmatched rows is an anti join. Part of pushdown.

use crate::plan::{Expr, Node, Op};

/// Whether one of `predicates` passes only the rows that found no match in `right`: it asks for NULL in a
/// column that no match can have NULL in.
pub(super) fn wants_unmatched(right: &Node, conditions: &[Expr], predicates: &[Expr]) -> bool {
    let tested = predicates.iter().filter(|predicate| predicate.op == Op::IsNull);
    tested.filter_map(|predicate| predicate.args[0].as_column()).any(|tested| {
        right.output.contains(&tested)
            && conditions.iter().any(|condition| condition.rejects_nulls(&|id| id == tested))
    })
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn a_null_key_finds_the_unmatched_rows() {
        insta::assert_snapshot!(plan(
            "SELECT id, refund FROM sales LEFT JOIN returns ON sale = id WHERE sale IS NULL"
        ));
    }

    #[test]
    fn another_column_may_be_null_in_a_match() {
        insta::assert_snapshot!(plan(
            "SELECT id FROM sales LEFT JOIN returns ON sale = id WHERE refund IS NULL"
        ));
    }
}
