//! A semi, anti or mark join asks only whether a match exists. If the rows that it searches come from joins
//! and mostly repeat, they are made distinct first, which `aggregate_joins` can then move below those joins.

use super::Estimator;
use crate::{
    Result,
    plan::{Expr, Id, JoinKind, Node, Operator, Query},
};

const MAX_TUPLES_PER_ROW: f64 = 1.0 / 32.0;

pub(super) fn reduce(node: &mut Node, query: &mut Query) -> Result<()> {
    let (
        Operator::Join { kind: JoinKind::Semi | JoinKind::Anti | JoinKind::Mark(_), conditions },
        [_, right],
    ) = (&mut node.operator, &mut node.inputs[..])
    else {
        return Ok(());
    };
    let is_read = |id: &&Id| conditions.iter().any(|condition| condition.columns().contains(id));
    let read: Vec<Id> = right.output.iter().filter(is_read).copied().collect();
    // One key becomes a bitmap, which is as cheap as grouping by it.
    if read.len() < 2
        || !matches!(right.operator, Operator::Join { .. })
        || conditions.iter().any(Expr::is_volatile)
    {
        return Ok(());
    }
    let tuples = Estimator::new(query).tuples(right, &read)?;
    if tuples <= right.rows * MAX_TUPLES_PER_ROW {
        let columns = &mut query.columns;
        let keys: Vec<(Id, Expr)> =
            read.iter().map(|&id| (columns.add(columns[id].clone()), columns.expr(id))).collect();
        let grouped = |id| keys.iter().find(|key| key.1.as_column() == Some(id)).map(|key| key.0);
        conditions.iter_mut().for_each(|condition| *condition = condition.rename(&grouped));
        *right = Node { rows: tuples, ..right.take().then(Operator::Aggregate { keys, calls: Vec::new() }) };
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn the_second_input_of_an_intersection_is_made_distinct() {
        insta::assert_snapshot!(plan(
            "SELECT name, city FROM shops INTERSECT SELECT name, city FROM sales JOIN shops ON shop = shops.id"
        ));
    }
}
