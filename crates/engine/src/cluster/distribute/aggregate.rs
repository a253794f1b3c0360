//! An aggregate of rows that are split among the workers.

use super::{Part, Planner, can_hash};
use crate::plan::{Call, Expr, Id, Node, Operator};

fn without_distinct(call: &Call) -> Call {
    Call { distinct: false, ..call.clone() }
}

impl Planner {
    pub(super) fn aggregate(&mut self, node: Node, mut input: Part) -> Part {
        let Operator::Aggregate { keys, calls } = &node.operator else { unreachable!("it is an aggregate") };
        let key_values: Vec<Expr> = keys.iter().map(|key| key.1.clone()).collect();
        if input.is_grouped_by(&key_values) {
            return Self::over(node, input);
        }
        let mut merges = calls.iter().all(|(_, call)| without_distinct(call).partial_type().is_some());
        let mut distinct = calls.iter().filter(|(_, call)| call.distinct).map(|(_, call)| &call.args[..]);
        // Results over distinct values merge too, once each value is on one worker. Many groups are spread well
        // enough by their keys.
        if let Some(args) = distinct.next() {
            merges &= matches!(args, [value] if can_hash(value))
                && distinct.all(|other| other == args)
                && (keys.is_empty() || self.are_few(node.rows * self.workers));
            if merges {
                input = self.group(input, args);
            }
        }
        if !input.is_split() {
            return Self::over(node, input);
        }
        if !merges {
            let grouped = self.group(input, &key_values);
            return Self::over(node, grouped);
        }

        let [partial, merge] = self.two_stages(keys, calls);
        let rows = (node.rows * self.workers).min(input.node.rows);
        let partial = Self::over(Node { rows, ..Node::new(partial, Vec::new()) }, input);
        let merge_keys: Vec<Expr> = merge.expressions().into_iter().take(keys.len()).cloned().collect();
        let grouped = self.group(partial, &merge_keys);
        Self::over(Node { operator: merge, ..node }, grouped)
    }

    /// The aggregate for each worker's rows, and the one for their results. Without keys every worker gives a row,
    /// so a count is never a sum of nothing.
    fn two_stages(&mut self, keys: &[(Id, Expr)], calls: &[(Id, Call)]) -> [Operator; 2] {
        let columns = &mut self.columns;
        let mut key = |(id, key): &(Id, Expr)| {
            let partial = columns.add(columns[*id].clone());
            ((partial, key.clone()), (*id, columns.expr(partial)))
        };
        let (partial_keys, keys) = keys.iter().map(&mut key).unzip();
        let mut call = |(id, call): &(Id, Call)| {
            let ty = without_distinct(call).partial_type().expect("it merges");
            let partial = columns.fresh(call.name(), ty.clone());
            ((partial, Call { ty, ..call.clone() }), (*id, call.merging(columns.expr(partial))))
        };
        let (partial_calls, calls) = calls.iter().map(&mut call).unzip();
        [
            Operator::Aggregate { keys: partial_keys, calls: partial_calls },
            Operator::Aggregate { keys, calls },
        ]
    }
}
