//! The compiled rules of stored columns, kept between queries like indexes.
//!
//! Each query brings the expressions that it joins with, and only those that are not compiled yet are. So
//! an index cannot be stale, whatever has happened to its table.

use basalt_store::Table;
use basalt_text::{Boundary, RuleSet, Settings};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::function::bad_expression;
use crate::Result;

/// By table, column and boundary.
#[derive(Default)]
pub(crate) struct RuleIndexes(Mutex<HashMap<(String, usize, Boundary), RuleSet>>);

impl RuleIndexes {
    /// `expressions` as rules. `origin` is the stored column that they come from, if any.
    pub fn rules(
        &self,
        origin: Option<(&Table, usize)>,
        expressions: &[&str],
        boundary: Boundary,
    ) -> Result<RuleSet> {
        let key = origin.map(|(table, column)| (table.name().to_string(), column, boundary));
        let kept = key.as_ref().and_then(|key| self.0.lock().get(key).cloned());
        let kept = kept
            .unwrap_or_else(|| RuleSet::new(Settings { boundary, allow_empty: true, ..Settings::default() }));
        let rules = kept.replaced(expressions).map_err(|bad| bad_expression(expressions, &bad))?;
        // A query of a few of the rules does not displace the index of them all.
        if let Some((key, (table, _))) = key.zip(origin)
            && rules.len() * 2 > kept.len().min(table.rows() as usize)
        {
            self.0.lock().insert(key, rules.clone());
        }
        Ok(rules)
    }

    pub fn forget(&self, table: &str) {
        self.0.lock().retain(|key, _| key.0 != table);
    }
}
