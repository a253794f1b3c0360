//! Aggregates each input of a UNION ALL, so that only their groups are put end to end.

use super::{
    Estimator,
    partial::{Mergeable, Split, Stages},
};
use crate::{
    Result,
    plan::{Id, Node, Operator, Query},
};

pub(super) fn split(node: &Node, query: &mut Query) -> Result<Option<Stages>> {
    let Some(whole) = Mergeable::of(node) else { return Ok(None) };
    let Operator::Union(columns) = &whole.input.operator else { return Ok(None) };
    let Some(split) = Split::new(&whole, whole.input, |_| true, &mut query.columns) else { return Ok(None) };
    let groups = Estimator::new(query).tuples(whole.input, &split.key_columns())?;
    // With only constants to group by, the first stages would make rows of no rows.
    if groups > whole.input.rows * super::partial::MAX_GROUPS_PER_ROW
        || split.keys.is_empty() && !whole.keys.is_empty()
    {
        return Ok(None);
    }

    let ids = split.keys.iter().map(|key| key.0).chain(split.calls.iter().map(|call| call.0));
    let mut united: Vec<(Id, Vec<Id>)> = ids.map(|id| (id, Vec::new())).collect();
    let mut stages = Vec::new();
    for (index, input) in whole.input.inputs.iter().enumerate() {
        let source = |id| columns.iter().find(|column| column.0 == id).map(|column| column.1[index]);
        let (mut keys, mut calls) = (split.keys.clone(), split.calls.clone());
        for (id, key) in &mut keys {
            *key = key.rename(&source);
            *id = query.columns.like("key", key);
        }
        for (id, call) in &mut calls {
            call.args.iter_mut().for_each(|arg| *arg = arg.rename(&source));
            *id = query.columns.fresh(call.name(), call.ty.clone());
        }
        let stage =
            Estimator::new(query).estimated(input.clone().then(Operator::Aggregate { keys, calls }))?;
        united.iter_mut().zip(&stage.output).for_each(|(column, &id)| column.1.push(id));
        stages.push(stage);
    }
    let paths = (0..stages.len()).map(|index| vec![index]).collect();
    let input = Estimator::new(query).estimated(Node::new(Operator::Union(united), stages))?;
    Ok(Some(split.finish(&whole, input, paths, &mut query.columns)))
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn each_input_is_aggregated() {
        insta::assert_snapshot!(plan(
            "SELECT shop, sum(amount), count(*), max(amount) FROM \
             (SELECT shop, price AS amount FROM sales UNION ALL SELECT shop, -refund FROM returns) GROUP BY shop"
        ));
    }

    #[test]
    fn and_below_a_join_too() {
        insta::assert_snapshot!(plan(
            "SELECT city, sum(amount) FROM \
             (SELECT shop, price AS amount FROM sales UNION ALL SELECT shop, refund FROM returns) \
             JOIN shops ON shop = shops.id GROUP BY city"
        ));
    }

    #[test]
    fn a_count_of_no_rows_is_zero() {
        insta::assert_snapshot!(plan(
            "SELECT count(*), sum(id) FROM \
             (SELECT id FROM sales WHERE id % 2 > 5 UNION ALL SELECT sale FROM returns WHERE sale % 2 > 5)"
        ));
    }
}
