//! The limits on a statement, which `docs/sql.md` lists. Each is checked before the step whose time or stack
//! it bounds, so a refusal is quick.

use crate::{Error, Result, sqlstate};

pub(crate) struct Limit {
    pub most: usize,
    /// Follows "more than 1000".
    what: &'static str,
}

pub(crate) const LENGTH: Limit = Limit { most: 64 << 20, what: "bytes" };
pub(crate) const NESTING: Limit = Limit { most: 1000, what: "levels of nesting" };
/// The parser builds `a + b + c ...` and the like without recursion, but all that follows recurses on it.
pub(crate) const RUN: Limit = Limit { most: 200_000, what: "words and symbols without a comma" };
pub(crate) const TERMS: Limit = Limit { most: 10_000, what: "terms in a chain of arithmetic" };
pub(crate) const SELECTS: Limit = Limit { most: 10_000, what: "SELECTs" };
pub(crate) const CTES: Limit = Limit { most: 1000, what: "queries in one WITH" };
pub(crate) const TABLES: Limit = Limit { most: 256, what: "tables in one FROM" };
pub(crate) const ITEMS: Limit = Limit { most: 5000, what: "items in one select list" };
pub(crate) const GROUPING_SETS: Limit = Limit { most: 4096, what: "grouping sets" };
pub(crate) const PLAN_DEPTH: Limit = Limit { most: 5000, what: "steps, one on top of another, in its plan" };
pub(crate) const PLAN_STEPS: Limit = Limit { most: 100_000, what: "steps in its plan" };
pub(crate) const PLAN_COLUMNS: Limit = Limit { most: 1_000_000, what: "columns in the steps of its plan" };

impl Limit {
    pub fn exceeded(&self) -> Error {
        Error::coded(
            sqlstate::LIMIT_EXCEEDED,
            format!("the statement has more than {} {}, which is the limit", self.most, self.what),
        )
    }

    pub fn check(&self, count: usize) -> Result<()> {
        if count > self.most { Err(self.exceeded()) } else { Ok(()) }
    }
}
