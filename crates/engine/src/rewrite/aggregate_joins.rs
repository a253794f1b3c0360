//! Aggregates below a join, where the values come from one side and many of its rows share their keys.
//!
//! Sales by customer name are then summed by customer id first, and each customer is looked up once. It holds
//! whether or not the other side's key is unique, since a partial result is repeated just as its rows were.

use super::{
    Estimator,
    partial::{JOIN_COST, Mergeable, Split, Stages},
};
use crate::{
    Result,
    plan::{Expr, JoinKind, Node, Operator, Query},
};

/// A join above the first stage, its input that leads there, and its operator in terms of that stage.
type Passed<'a> = (&'a Node, usize, Operator);

/// The input of a join that its rows mostly come from, if partial results may stand in for that input's rows.
fn main_side(join: &Node) -> Option<usize> {
    match &join.operator {
        Operator::Join { conditions, .. } if conditions.iter().any(Expr::is_volatile) => None,
        Operator::Join { kind: JoinKind::Inner, .. } => {
            Some(usize::from(join.inputs[1].rows > join.inputs[0].rows))
        }
        Operator::Join { kind: JoinKind::Left | JoinKind::Semi | JoinKind::Anti, .. } => Some(0),
        _ => None,
    }
}

/// A join whose other side gives nothing but keys is only a filter, which is applied where the rows are read.
fn join_cost(join: &Node, side: usize) -> f64 {
    let keys: Vec<_> = join.operator.expressions().into_iter().flat_map(Expr::columns).collect();
    let other = &join.inputs[1 - side];
    let tested: Vec<_> = other.operator.expressions().into_iter().flat_map(Expr::columns).collect();
    let is_wanted = |id| join.output.contains(id) && !keys.contains(id) && !tested.contains(id);
    if other.output.iter().any(is_wanted) { JOIN_COST } else { 0.0 }
}

pub(super) fn split(node: &Node, query: &mut Query) -> Result<Option<Stages>> {
    let Some(whole) = Mergeable::of(node) else { return Ok(None) };
    let (mut joins, mut source, mut cost) = (Vec::new(), whole.input, whole.cost());
    let mut best: Option<(f64, Split, Vec<Passed>)> = None;
    while let Some(side) = main_side(source) {
        cost += join_cost(source, side);
        joins.push((source, side));
        source = &source.inputs[side];
        // The first stage also meets rows that the joins would drop, which must not fail.
        let Some(mut split) = Split::new(&whole, source, |expr| !expr.may_fail(), &mut query.columns) else {
            break;
        };
        let mut renamed = Vec::new();
        for &(join, side) in &joins {
            let mut operator = join.operator.clone();
            for condition in operator.expressions_mut() {
                *condition = split.through_keys(condition, source, &mut query.columns);
            }
            renamed.push((join, side, operator));
        }
        let groups = Estimator::new(query).tuples(whole.input, &split.key_columns())?;
        // Without keys the first stage would make a row of no rows.
        let saving = split.cost(groups, whole.input.rows, cost).filter(|_| !split.keys.is_empty());
        if let Some(saving) = saving.map(|split| cost - split)
            && best.as_ref().is_none_or(|best| saving > best.0)
        {
            best = Some((saving, split, renamed));
        }
    }
    let Some((_, split, joins)) = best else { return Ok(None) };

    let (join, side, _) = &joins[joins.len() - 1];
    let groups = Estimator::new(query).tuples(&join.inputs[*side], &split.key_columns())?;
    let mut input = split.first_stage(join.inputs[*side].clone(), groups);
    let sides: Vec<usize> = joins.iter().map(|join| join.1).collect();
    let mut paths: Vec<_> =
        (0..sides.len()).map(|depth| [&sides[..depth], &[1 - sides[depth]]].concat()).collect();
    paths.push(sides);
    for (join, side, operator) in joins.into_iter().rev() {
        let mut inputs = vec![join.inputs[1 - side].clone()];
        inputs.insert(side, input);
        input = Node { rows: join.rows.min(groups), ..Node::new(operator, inputs) };
    }
    Ok(Some(split.finish(&whole, input, paths, &mut query.columns)))
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn sums_by_the_join_key_first() {
        insta::assert_snapshot!(plan(
            "SELECT name, city, sum(price), count(*), min(quantity) FROM sales JOIN shops ON shop = shops.id \
             GROUP BY name, city"
        ));
    }

    #[test]
    fn a_condition_on_the_other_side_chooses_among_partial_results() {
        insta::assert_snapshot!(plan(
            "SELECT sum(CASE WHEN city = 'Oslo' THEN price END), sum(CASE WHEN city = 'Rome' THEN price ELSE 0 END), \
             count(CASE WHEN city = 'Nowhere' THEN 1 END) FROM sales JOIN shops ON shop = shops.id"
        ));
    }

    #[test]
    fn repeated_keys_repeat_partial_results() {
        insta::assert_snapshot!(plan(
            "SELECT name, sum(price), count(quantity) FROM sales LEFT JOIN shops ON shop = shops.id % 3 GROUP BY name"
        ));
    }

    #[test]
    fn a_value_that_may_fail_waits_for_the_join() {
        insta::assert_snapshot!(plan(
            "SELECT name, sum(100 / (shop - 1)) FROM sales JOIN shops ON shop = shops.id WHERE name <> 'shop 1' \
             GROUP BY name"
        ));
    }
}
