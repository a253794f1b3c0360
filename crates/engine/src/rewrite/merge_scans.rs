//! Computes ungrouped aggregates of the same tables together, in one pass over those.
//!
//! Where their filters differ, the pass reads the rows that any of them wants, and each call gets its own
//! filters as a condition. That is done only if the conditions read few values, for then `aggregate_cases`
//! evaluates them once a value. Otherwise a select for each costs less than a condition for each row.

use hashbrown::HashMap;

use super::{Estimator, join_order::flatten};
use crate::{
    Result,
    plan::{Call, Expr, Id, JoinKind, Node, Op, Operator, Query},
};

/// The most combinations of values that differing filters may read.
const MAX_CONDITION_VALUES: f64 = 65536.0;

/// An ungrouped aggregate of an inner join of filtered tables.
struct Member {
    scans: Vec<Node>,
    /// For each scan.
    filters: Vec<Vec<Expr>>,
    conditions: Vec<Expr>,
    calls: Vec<(Id, Call)>,
}

impl Member {
    fn of(node: &Node) -> Option<Self> {
        let Operator::Aggregate { keys, calls } = &node.operator else { return None };
        let mut is_plain = keys.is_empty() && !calls.is_empty();
        node.inputs[0].visit(&mut |node| {
            is_plain &= matches!(
                node.operator,
                Operator::Scan { .. } | Operator::Filter(_) | Operator::Join { kind: JoinKind::Inner, .. }
            );
        });
        let varies =
            |expr: &Expr| expr.is_volatile() || expr.any(&|expr| matches!(expr.op, Op::Subquery(..)));
        node.visit(&mut |node| is_plain = is_plain && !node.operator.expressions().into_iter().any(varies));
        if !is_plain {
            return None;
        }
        let (mut relations, mut conditions) = (Vec::new(), Vec::new());
        flatten(node.inputs[0].clone(), &mut relations, &mut conditions);
        let (mut scans, mut filters) = (Vec::new(), Vec::new());
        for mut relation in relations {
            let mut own = Vec::new();
            while let Operator::Filter(predicates) = &mut relation.operator {
                own.append(predicates);
                relation = relation.inputs.remove(0);
            }
            scans.push(relation);
            filters.push(own);
        }
        Some(Self { scans, filters, conditions, calls: calls.clone() })
    }

    /// This in terms of the columns of `other`, if that joins the same tables in the same way.
    fn like(&self, other: &Member) -> Option<Self> {
        let mut ids: HashMap<Id, Id> = HashMap::new();
        for pair in self.scans.iter().zip(&other.scans) {
            let (Operator::Scan { table, columns }, Operator::Scan { table: theirs, columns: their_columns }) =
                (&pair.0.operator, &pair.1.operator)
            else {
                return None;
            };
            for (id, index) in columns {
                let same = |column: &&(Id, usize)| column.1 == *index && table.name() == theirs.name();
                ids.insert(*id, their_columns.iter().find(same)?.0);
            }
        }
        let each =
            |exprs: &Vec<Expr>| exprs.iter().map(|expr| expr.rename(&|id| ids.get(&id).copied())).collect();
        let renamed = Self {
            scans: Vec::new(),
            filters: self.filters.iter().map(each).collect(),
            conditions: each(&self.conditions),
            calls: self
                .calls
                .iter()
                .map(|(id, call)| (*id, Call { args: each(&call.args), ..call.clone() }))
                .collect(),
        };
        (self.scans.len() == other.scans.len() && renamed.conditions == other.conditions).then_some(renamed)
    }

    /// Whether its calls can take a condition, and meet rows that its own filters would have dropped.
    fn can_be_conditional(&self) -> bool {
        let args = self.calls.iter().flat_map(|call| &call.1.args);
        self.calls.iter().all(|call| call.1.is_basic() && !call.1.distinct)
            && !self.filters.iter().flatten().chain(&self.conditions).chain(args).any(Expr::may_fail)
    }
}

/// Members in terms of the first one's columns.
struct Group(Vec<Member>);

impl Group {
    /// The filters of `member` on a scan that not all members have.
    fn own<'a>(&'a self, member: &'a Member, scan: usize) -> impl Iterator<Item = &'a Expr> {
        let is_own = move |filter: &&Expr| self.0.iter().any(|other| !other.filters[scan].contains(filter));
        member.filters[scan].iter().filter(is_own)
    }

    fn condition(&self, member: &Member) -> Expr {
        Expr::all((0..member.filters.len()).flat_map(|scan| self.own(member, scan)).cloned().collect())
    }

    fn pays(&self, estimator: &Estimator) -> Result<bool> {
        let read = Id::distinct(self.0.iter().flat_map(|member| self.condition(member).columns()));
        if self.0.iter().all(|member| self.condition(member).is(true)) {
            return Ok(true);
        }
        let values = read.iter().map(|&id| estimator.stored_distinct(id)).product::<Result<f64>>()?;
        Ok(values <= MAX_CONDITION_VALUES && self.0.iter().all(Member::can_be_conditional))
    }

    fn input(&self) -> Node {
        let first = &self.0[0];
        let filtered = |(index, scan): (usize, &Node)| {
            let wanted = self.0.iter().map(|member| Expr::all(member.filters[index].clone())).collect();
            scan.clone().then(Operator::Filter(Expr::predicate(Op::Or, wanted).conjuncts()))
        };
        let scans = first.scans.iter().enumerate().map(filtered);
        let joined = scans.reduce(|left, right| left.join(JoinKind::Inner, right, Vec::new()));
        joined.expect("there is a table").then(Operator::Filter(first.conditions.clone()))
    }
}

pub(super) fn merge_scans(query: &mut Query) -> Result<()> {
    let is_ungrouped =
        |node: &&Node| matches!(&node.operator, Operator::Aggregate { keys, .. } if keys.is_empty());
    let candidates: Vec<&Node> = query.nodes().into_iter().filter(is_ungrouped).collect();
    if candidates.len() < 2 {
        return Ok(());
    }
    let mut groups: Vec<Group> = Vec::new();
    'members: for member in candidates.into_iter().filter_map(Member::of) {
        for group in &mut groups {
            let Some(alike) = member.like(&group.0[0]) else { continue };
            group.0.push(alike);
            if group.pays(&Estimator::new(query))? {
                continue 'members;
            }
            group.0.pop();
        }
        groups.push(Group(vec![member]));
    }

    let order = query.subplan_order();
    // For each call that has moved, its subplan and its column there.
    let mut moved: HashMap<Id, (usize, Id)> = HashMap::new();
    for group in groups.iter().filter(|group| group.0.len() > 1) {
        let mut calls: Vec<(Id, Call)> = Vec::new();
        for member in &group.0 {
            let condition = group.condition(member);
            for (id, call) in &member.calls {
                let mut call = call.clone();
                if !condition.is(true) {
                    let arg = call.args.pop().unwrap_or_else(|| Expr::literal(true));
                    call.args.push(arg.only_if(condition.clone()));
                }
                let known = calls.iter().find(|known| known.1 == call).map(|known| known.0);
                let inner = known.unwrap_or_else(|| query.columns.add(query.columns[*id].clone()));
                calls.extend(known.is_none().then_some((inner, call)));
                moved.insert(*id, (query.subplans.len(), inner));
            }
        }
        let merged = group.input().then(Operator::Aggregate { keys: Vec::new(), calls });
        query.subplans.push(super::pushdown::push_filters(merged, &query.columns));
    }
    order.into_iter().for_each(|index| read_moved(&mut query.subplans[index], &moved));
    read_moved(&mut query.root, &moved);
    Ok(())
}

fn read_moved(node: &mut Node, moved: &HashMap<Id, (usize, Id)>) {
    match &node.operator {
        Operator::Aggregate { calls, .. }
            if let Some(&(subplan, _)) = calls.first().and_then(|call| moved.get(&call.0)) =>
        {
            let columns = calls.iter().map(|call| (call.0, moved[&call.0].1)).collect();
            *node = Node::new(Operator::Shared { subplan, columns }, Vec::new());
        }
        _ => node.inputs.iter_mut().for_each(|input| read_moved(input, moved)),
    }
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::plan;

    #[test]
    fn subqueries_of_one_table_read_it_once() {
        insta::assert_snapshot!(plan(
            "SELECT (SELECT count(*) FROM sales WHERE quantity < 3), (SELECT avg(price) FROM sales WHERE quantity < 3), \
             (SELECT count(*) FROM sales WHERE quantity > 99), (SELECT max(price) FROM sales WHERE quantity = 4)"
        ));
    }

    #[test]
    fn so_do_joins_that_differ_in_a_filter() {
        insta::assert_snapshot!(plan(
            "SELECT * FROM \
             (SELECT count(*) a FROM sales, shops WHERE shop = shops.id AND city = 'Oslo' AND quantity > 1), \
             (SELECT count(*) b FROM sales, shops WHERE shop = shops.id AND city = 'Rome' AND quantity > 1)"
        ));
    }

    #[test]
    fn distinct_counts_merge_only_with_the_same_filter() {
        insta::assert_snapshot!(plan(
            "SELECT (SELECT count(DISTINCT price) FROM sales WHERE shop = 1), (SELECT sum(price) FROM sales WHERE shop = 1), \
             (SELECT count(DISTINCT price) FROM sales WHERE shop = 2)"
        ));
    }
}
