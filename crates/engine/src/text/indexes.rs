//! The compiled rules of stored columns, kept between queries like indexes.
//!
//! Each query brings the expressions that it joins with, and only those that are not compiled yet are. So
//! an index cannot be stale, whatever has happened to its table.

use std::sync::Arc;

use basalt_store::Table;
use basalt_text::{Boundary, RuleSet, Settings};
use hashbrown::HashMap;
use parking_lot::{Mutex, MutexGuard};

use super::function::bad_expression;
use crate::Result;

/// By table, column and boundary.
#[derive(Default)]
pub(crate) struct RuleIndexes(Mutex<HashMap<(String, usize, Boundary), Arc<Index>>>);

struct Index {
    /// The latest list, and the one before it, which queries of an older snapshot still bring.
    rules: Mutex<[RuleSet; 2]>,
    /// Many queries meet a new rule at once. One compiles it, and the others wait for that.
    changing: Mutex<()>,
}

impl RuleIndexes {
    /// `expressions` as rules. `origin` is the stored column that they come from, if any.
    pub fn rules(
        &self,
        origin: Option<(&Table, usize)>,
        expressions: &[&str],
        boundary: Boundary,
    ) -> Result<RuleSet> {
        let empty = || RuleSet::new(Settings { boundary, allow_empty: true, ..Settings::default() });
        let compile =
            |kept: &RuleSet| kept.replaced(expressions).map_err(|bad| bad_expression(expressions, &bad));
        let Some((table, column)) = origin else { return compile(&empty()) };
        let new = || Arc::new(Index { rules: Mutex::new([empty(), empty()]), changing: Mutex::default() });
        let index = self.0.lock().entry((table.name().into(), column, boundary)).or_insert_with(new).clone();
        let kept = || index.rules.lock().clone();
        let listed = |lists: &[RuleSet]| lists.iter().find(|rules| rules.is_list(expressions)).cloned();
        let known = kept();
        // A query of a few of the rules does not displace the index of them all.
        if expressions.len() * 2 <= known[0].len().min(table.rows() as usize) {
            return compile(&known[0]);
        }
        if let Some(rules) = listed(&known) {
            return Ok(rules);
        }
        let mut changing = index.changing.lock();
        // Those who have waited for another's change compare side by side.
        if !kept()[0].is_same(&known[0])
            && let Some(rules) = MutexGuard::unlocked(&mut changing, || listed(&kept()))
        {
            return Ok(rules);
        }
        let [latest, _] = kept();
        let rules = compile(&latest)?;
        let before = if rules.has_layer_of(&latest) { latest } else { empty() };
        *index.rules.lock() = [rules.clone(), before];
        Ok(rules)
    }

    pub fn forget(&self, table: &str) {
        self.0.lock().retain(|key, _| key.0 != table);
    }
}
