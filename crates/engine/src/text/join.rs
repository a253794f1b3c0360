//! A join on `MATCHES(text, expression)`, with the text from one side and the expression from the other.
//!
//! All the expressions go into one pruned rule set, and the texts pass through it once. The pairs are on
//! the host, whichever device found them, so both share what follows from them here.

use arrow::array::{Array, StringViewArray};
use basalt_device::abi::NO_ROW;
use basalt_text::{Boundary, Device};

use super::function::Matches;
use crate::{
    Canceller, Database, Error, Result,
    plan::{Columns, Expr, JoinKind, Node, Operator},
};

/// The documents between two looks at the canceller.
const DOCUMENTS_AT_ONCE: usize = 1 << 18;

pub(crate) struct RulesJoin<'a> {
    pub kind: JoinKind,
    /// The argument that comes from each side.
    pub arguments: [&'a Expr; 2],
    rules_side: usize,
    boundary: Boundary,
    /// The other conditions, which are tested on the pairs.
    pub residual: Vec<&'a Expr>,
}

/// A row of each side, or [`NO_ROW`], for each row of a result.
pub(crate) type Pairs = [Vec<u32>; 2];

fn check_rows(rows: usize) -> Result<()> {
    if rows >= NO_ROW as usize {
        return Err(Error::unsupported(
            "a join on MATCHES with over 4 billion rows on a side or in its result",
        ));
    }
    Ok(())
}

impl<'a> RulesJoin<'a> {
    /// `operator` is the node's, perhaps with its subqueries replaced.
    pub fn of(node: &Node, operator: &'a Operator) -> Option<Self> {
        let Operator::Join { kind, conditions } = operator else { return None };
        let side_of =
            |expr: &Expr| (0..2).find(|&side| !expr.is_constant() && node.inputs[side].provides(expr));
        conditions.iter().find_map(|condition| {
            let (function, [text], expression) = Matches::of(condition)? else { return None };
            let rules_side = side_of(expression)?;
            (side_of(text)? != rules_side && !function.of_row && !condition.is_volatile()).then(|| Self {
                kind: *kind,
                arguments: if rules_side == 0 { [expression, text] } else { [text, expression] },
                rules_side,
                boundary: function.boundary,
                residual: conditions.iter().filter(|other| *other != condition).collect(),
            })
        })
    }

    /// The input that has the documents.
    pub fn text_side(&self) -> usize {
        1 - self.rules_side
    }

    /// The pairs that match, given the values of each side's argument.
    pub fn pairs(
        &self,
        values: [&StringViewArray; 2],
        columns: &Columns,
        (database, device): (&Database, Device),
        canceller: &Canceller,
    ) -> Result<Pairs> {
        check_rows(values[0].len().max(values[1].len()))?;
        let present = |side: usize| -> (Vec<u32>, Vec<&str>) {
            (0..).zip(values[side]).filter_map(|(row, value)| Some((row, value?))).unzip()
        };
        let ((rule_rows, expressions), (text_rows, texts)) =
            (present(self.rules_side), present(self.text_side()));
        let origin = self.arguments[self.rules_side].as_column().and_then(|id| columns[id].origin.as_ref());
        let origin = origin.map(|(table, column)| (&**table, *column));
        let rules = database.rule_indexes().rules(origin, &expressions, self.boundary)?;

        let mut pairs = Pairs::default();
        for (rows, texts) in text_rows.chunks(DOCUMENTS_AT_ONCE).zip(texts.chunks(DOCUMENTS_AT_ONCE)) {
            canceller.check()?;
            for (&row, matched) in rows.iter().zip(rules.matches(texts, device)?.iter()) {
                pairs[self.rules_side].extend(matched.iter().map(|&rule| rule_rows[rule as usize]));
                pairs[self.text_side()].extend(std::iter::repeat_n(row, matched.len()));
            }
            check_rows(pairs[0].len())?;
        }
        Ok(pairs)
    }

    /// The result's rows, from the pairs that passed every condition; and which left rows are in a pair.
    /// A join that gives only left rows has no right ones.
    pub fn rows(&self, mut pairs: Pairs, sizes: [usize; 2]) -> (Pairs, Vec<bool>) {
        let [left, right] = [0, 1].map(|side| {
            let mut matched = vec![false; sizes[side]];
            pairs[side].iter().for_each(|&row| matched[row as usize] = true);
            matched
        });
        let rows_where = |matched: &[bool], wanted: bool| -> Vec<u32> {
            (0..).zip(matched).filter(|(_, matched)| **matched == wanted).map(|(row, _)| row).collect()
        };
        let mut keep_unmatched = |side: usize, matched: &[bool]| {
            pairs[side].extend(rows_where(matched, false));
            pairs[1 - side].resize(pairs[side].len(), NO_ROW);
        };
        match self.kind {
            JoinKind::Inner => {}
            JoinKind::Left => keep_unmatched(0, &left),
            JoinKind::Full => {
                keep_unmatched(0, &left);
                keep_unmatched(1, &right);
            }
            JoinKind::Semi | JoinKind::Anti => {
                pairs = [rows_where(&left, self.kind == JoinKind::Semi), Vec::new()]
            }
            JoinKind::Mark(_) => pairs = [(0..sizes[0] as u32).collect(), Vec::new()],
        }
        (pairs, left)
    }
}
