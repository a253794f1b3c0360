//! How many rows to expect, from the stored columns' ranges and distinct counts, taking values to be
//! uniform and columns independent.

use std::collections::BTreeMap;

use crate::{
    Result,
    cpu::exact_value,
    plan::{Comparison, Expr, Id, JoinKind, Node, Op, Operator, Query},
};

/// The share of rows expected to pass a predicate about which nothing is known.
const UNKNOWN_SHARE: f64 = 0.3;
/// The rows expected of a table function or a recursion's step.
const UNKNOWN_ROWS: f64 = 1000.0;

pub(super) struct Estimator<'a> {
    query: &'a Query,
}

/// The values of a column.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    /// Among the rows in question.
    pub distinct: f64,
    pub stored_distinct: f64,
    /// The values between the least and the greatest that are stored.
    pub span: f64,
    pub stored_rows: f64,
}

/// The kinds of test of one column against constants.
enum Test {
    Above,
    Below,
    Listed,
}

/// The column that `predicate` lists the values of.
fn listed_column(predicate: &Expr) -> Option<Id> {
    let is_list =
        matches!(predicate.op, Op::In | Op::Compare(Comparison::Equal)) && predicate.args[1].is_constant();
    is_list.then(|| predicate.args[0].as_column())?
}

impl<'a> Estimator<'a> {
    pub fn new(query: &'a Query) -> Self {
        Self { query }
    }

    fn stored(&self, id: Id) -> Result<Option<std::sync::Arc<basalt_column::Column>>> {
        Ok(self.query.columns[id].origin.as_ref().map(|(table, index)| table.column(*index)).transpose()?)
    }

    /// The distinct values and the rows of a stored column, which may be known only from a sample.
    fn counts(&self, id: Id) -> Result<Option<(u64, u64)>> {
        let Some((table, index)) = &self.query.columns[id].origin else { return Ok(None) };
        Ok(Some((table.whole_distinct(*index)?, table.whole_rows())))
    }

    /// The values of `expr` among `rows` rows. A function of one column is taken to have as many as that.
    pub fn spread(&self, expr: &Expr, rows: f64) -> Result<Spread> {
        let (stored, counts) =
            if let [id] = expr.columns()[..] { (self.stored(id)?, self.counts(id)?) } else { (None, None) };
        let span = stored
            .as_ref()
            .filter(|column| column.data_type().is_integer())
            .map(|column| column.domain().max_code);
        let (stored_distinct, stored_rows) = match counts {
            Some((distinct, rows)) => (distinct.max(1) as f64, rows as f64),
            None => (if expr.is_constant() { 1.0 } else { rows.max(1.0) }, rows),
        };
        let span = span.map_or(stored_distinct, |span| stored_distinct.max(span as f64));
        Ok(Spread { distinct: stored_distinct.min(rows).max(1.0), stored_distinct, span, stored_rows })
    }

    /// The values that a stored column has, NULL included; no limit is known for any other.
    pub fn stored_distinct(&self, id: Id) -> Result<f64> {
        Ok(self.stored(id)?.zip(self.counts(id)?).map_or(f64::INFINITY, |(column, (distinct, _))| {
            (distinct + column.statistics().nulls.min(1)).max(1) as f64
        }))
    }

    /// The distinct combinations of the columns `ids` among the rows of `node`. Those of one table have no
    /// more than it has rows left.
    pub fn tuples(&self, node: &Node, ids: &[Id]) -> Result<f64> {
        if ids.is_empty() {
            return Ok(1.0);
        }
        let sources = |definitions: &[(Id, Expr)]| {
            let source = |id: &Id| {
                definitions.iter().find(|known| known.0 == *id).map_or(vec![*id], |known| known.1.columns())
            };
            Id::distinct(ids.iter().flat_map(source))
        };

        let tuples = match &node.operator {
            Operator::Scan { .. } => {
                ids.iter().map(|&id| self.stored_distinct(id)).product::<Result<f64>>()?
            }
            Operator::Filter(predicates) => {
                let mut tuples = self.tuples(&node.inputs[0], ids)?;
                let (mut listed, mut others) = (1.0, ids.to_vec());
                for predicate in predicates {
                    if let Some(position) = others.iter().position(|&id| listed_column(predicate) == Some(id))
                    {
                        others.remove(position);
                        listed *= (predicate.args.len() - 1) as f64;
                    }
                }
                if others.len() < ids.len() {
                    tuples = tuples.min(listed * self.tuples(&node.inputs[0], &others)?);
                }
                tuples
            }
            Operator::Map(exprs) => self.tuples(&node.inputs[0], &sources(exprs))?,
            Operator::Aggregate { keys, calls } if !calls.iter().any(|call| ids.contains(&call.0)) => {
                self.tuples(&node.inputs[0], &sources(keys))?
            }
            Operator::Shared { subplan, columns } => {
                let inner: Vec<Id> =
                    columns.iter().filter(|column| ids.contains(&column.0)).map(|column| column.1).collect();
                self.tuples(&self.query.subplans[*subplan], &inner)?
            }
            Operator::Union(columns) => {
                let of_input = |(index, input)| {
                    let wanted = columns.iter().filter(|column| ids.contains(&column.0));
                    self.tuples(input, &wanted.map(|column| column.1[index]).collect::<Vec<Id>>())
                };
                node.inputs.iter().enumerate().map(of_input).sum::<Result<f64>>()?
            }
            Operator::Join { kind, conditions } => self.join_tuples(node, *kind, conditions, ids)?,
            _ => node.rows,
        };
        Ok(tuples.min(node.rows).max(1.0))
    }

    fn join_tuples(&self, node: &Node, kind: JoinKind, conditions: &[Expr], ids: &[Id]) -> Result<f64> {
        let (keys, _) = node.join_keys(conditions);
        let mut tuples = if matches!(kind, JoinKind::Mark(mark) if ids.contains(&mark)) { 2.0 } else { 1.0 };
        for (side, input) in node.inputs.iter().enumerate() {
            let own: Vec<Id> = ids.iter().copied().filter(|id| input.output.contains(id)).collect();
            let mut of_side = self.tuples(input, &own)?;
            // A key keeps no more values than the other side has rows.
            if matches!(kind, JoinKind::Inner | JoinKind::Semi) {
                for id in
                    keys.iter().filter_map(|key| key.sides[side].as_column()).filter(|id| own.contains(id))
                {
                    let values = self.stored_distinct(id)?.min(input.rows);
                    of_side *= (node.inputs[1 - side].rows / values).min(1.0);
                }
            }
            tuples *= of_side.max(1.0);
        }
        Ok(tuples)
    }

    /// The share of all pairs of rows that agree in each of `keys`.
    pub fn match_share(keys: &[(Spread, Spread)]) -> f64 {
        let values = |&(a, b): &(Spread, Spread)| {
            let (narrow, wide) = if a.stored_distinct <= b.stored_distinct { (a, b) } else { (b, a) };
            // Few values of a wide domain may all lie in the narrow one's range, as one year is among the
            // sales' dates. Many are more likely spread over their own, as every November is.
            if wide.distinct <= narrow.span * 2.0 {
                narrow.span.min(wide.stored_distinct)
            } else {
                wide.stored_distinct
            }
        };
        // Together the columns have no more values than their tables have rows.
        let most = keys.iter().map(|(a, b)| a.stored_rows.max(b.stored_rows)).fold(1.0, f64::max);
        1.0 / keys.iter().map(values).product::<f64>().clamp(1.0, most)
    }

    /// The share of rows that pass all of `predicates`.
    pub fn share(&self, predicates: &[Expr], rows: f64) -> Result<f64> {
        // Tests of one column are not independent: of each kind only the strictest counts.
        let (mut share, mut columns) = (1.0, BTreeMap::<Id, [f64; 3]>::new());
        for predicate in predicates {
            let (id, kind, passes) = match (self.bound(predicate)?, listed_column(predicate)) {
                (Some(bound), _) => bound,
                (None, Some(id)) => (id, Test::Listed, self.single_share(predicate, rows)?),
                (None, None) => {
                    share *= self.single_share(predicate, rows)?;
                    continue;
                }
            };
            let strictest = &mut columns.entry(id).or_insert([1.0; 3])[kind as usize];
            *strictest = strictest.min(passes);
        }
        let of_column =
            |[above, below, listed]: [f64; 3]| (above + below - 1.0).max(1.0 / rows.max(1.0)).min(listed);
        Ok(columns.into_values().map(of_column).product::<f64>() * share)
    }

    /// For an inequality between a stored exact column and a literal, the column and the share that passes.
    fn bound(&self, predicate: &Expr) -> Result<Option<(Id, Test, f64)>> {
        let (Op::Compare(comparison), [column, limit]) = (&predicate.op, &predicate.args[..]) else {
            return Ok(None);
        };
        let (Some(id), Some(limit)) = (column.as_column(), limit.as_literal().and_then(exact_value)) else {
            return Ok(None);
        };
        let Some((min, max)) =
            self.stored(id)?.filter(|column| column.has_domain()).and_then(|column| column.domain().range())
        else {
            return Ok(None);
        };
        let below = |inclusive: f64| {
            ((limit.saturating_sub(min) as f64 + inclusive) / (max.saturating_sub(min) as f64 + 1.0))
                .clamp(0.0, 1.0)
        };
        Ok(match comparison {
            Comparison::Less => Some((id, Test::Below, below(0.0))),
            Comparison::LessOrEqual => Some((id, Test::Below, below(1.0))),
            Comparison::Greater => Some((id, Test::Above, 1.0 - below(1.0))),
            Comparison::GreaterOrEqual => Some((id, Test::Above, 1.0 - below(0.0))),
            _ => None,
        })
    }

    fn single_share(&self, predicate: &Expr, rows: f64) -> Result<f64> {
        let one_value = || {
            Ok::<_, crate::Error>(1.0 / self.spread(&predicate.args[0], rows)?.distinct.min(rows.max(10.0)))
        };
        let share = |predicate: &Expr| self.share(std::slice::from_ref(predicate), rows);
        Ok(match &predicate.op {
            Op::And => self.share(&predicate.args, rows)?,
            Op::Or => predicate.args.iter().map(share).sum::<Result<f64>>()?.min(1.0),
            Op::Not => (1.0 - share(&predicate.args[0])?).max(0.01),
            Op::Compare(Comparison::Equal | Comparison::NotDistinct) => one_value()?,
            Op::Compare(Comparison::NotEqual) => (1.0 - one_value()?).max(0.5),
            Op::In => (one_value()? * (predicate.args.len() - 1) as f64).min(1.0),
            Op::IsNull => 0.05,
            _ => UNKNOWN_SHARE,
        })
    }

    /// Sets the node's `rows` from its inputs'.
    pub fn estimated(&self, mut node: Node) -> Result<Node> {
        let input = node.inputs.first().map_or(0.0, |input| input.rows);
        node.rows = match &node.operator {
            Operator::Scan { table, .. } => table.rows() as f64,
            Operator::Values { batch, .. } => batch.num_rows() as f64,
            operator if let Some(files) = crate::files::Streamed::of(operator) => files.expected_rows,
            Operator::Generate { .. } | Operator::WorkTable { .. } => UNKNOWN_ROWS,
            Operator::Shared { subplan, .. } => self.query.subplans[*subplan].rows,
            Operator::Filter(predicates) => input * self.share(predicates, input)?,
            Operator::Join { kind, conditions } => self.join_rows(&node, *kind, conditions)?,
            Operator::Aggregate { keys, .. } => {
                let read = Id::distinct(keys.iter().flat_map(|key| key.1.columns()));
                self.tuples(&node.inputs[0], &read)?
            }
            Operator::Sort { limit: fetch, .. } | Operator::Limit { fetch, .. } => {
                fetch.map_or(input, |fetch| input.min(fetch as f64))
            }
            Operator::Union(_) | Operator::Recursive { .. } => {
                node.inputs.iter().map(|input| input.rows).sum()
            }
            Operator::Map(_) | Operator::Window { .. } | Operator::Unnest(_) => input,
        }
        .clamp(1.0, f64::MAX);
        Ok(node)
    }

    fn join_rows(&self, node: &Node, kind: JoinKind, conditions: &[Expr]) -> Result<f64> {
        let (left, right) = (node.inputs[0].rows, node.inputs[1].rows);
        let (keys, residual) = node.join_keys(conditions);
        let spreads =
            keys.iter().map(|key| Ok((self.spread(key.sides[0], left)?, self.spread(key.sides[1], right)?)));
        let pairs = left
            * right
            * Self::match_share(&spreads.collect::<Result<Vec<_>>>()?)
            * UNKNOWN_SHARE.powi(residual.len() as i32);
        Ok(match kind {
            JoinKind::Inner => pairs,
            JoinKind::Left => pairs.max(left),
            JoinKind::Full => pairs.max(left + right),
            JoinKind::Semi => pairs.min(left),
            JoinKind::Anti => (left - pairs).max(left * UNKNOWN_SHARE),
            JoinKind::Mark(_) => left,
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::rewrite::testing::expected_rows;

    #[test]
    fn tests_that_others_imply_change_nothing() {
        for (test, implied) in [
            ("shop = 2", "shop IN (1, 2)"),
            ("shop IN (1, 2)", "shop < 8"),
            ("id BETWEEN 600 AND 700", "id BETWEEN 500 AND 900"),
        ] {
            let rows = |condition: &str| expected_rows(&format!("SELECT id FROM sales WHERE {condition}"));
            assert!((100.0..250.0).contains(&rows(test)), "{test}");
            assert_eq!(rows(&format!("{implied} AND {test}")), rows(test), "{test}");
        }
    }
}
