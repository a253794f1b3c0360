//! The words of SQL, and which of them a misspelt one was meant to be.
//!
//! Public for Basalt's own shell; no part of the stable interface.

use std::sync::LazyLock;

pub use crate::split::{significant_tokens, token_length};

/// Those that people type, in order. The parser has a thousand more, from every dialect.
#[rustfmt::skip]
pub const KEYWORDS: &[&str] = &[
    "ADD", "ALL", "ALTER", "ANALYZE", "AND", "ANY", "ARRAY", "AS", "ASC", "BEGIN", "BETWEEN", "BIGINT",
    "BOOLEAN", "BY", "BYTEA", "CASCADE", "CASE", "CAST", "CHAR", "CHECK", "COLUMN", "COMMIT", "CONFLICT",
    "CONSTRAINT", "COPY", "CREATE", "CROSS", "CUBE", "CURRENT", "DATE", "DECIMAL", "DEFAULT", "DELETE",
    "DESC", "DESCRIBE", "DISTINCT", "DO", "DOUBLE", "DROP", "ELSE", "END", "ESCAPE", "EXCEPT", "EXISTS",
    "EXPLAIN", "EXTRACT", "FALSE", "FETCH", "FILTER", "FIRST", "FOLLOWING", "FROM", "FULL", "GROUP",
    "GROUPING", "HAVING", "IF", "ILIKE", "IN", "INNER", "INSERT", "INT", "INTEGER", "INTERSECT", "INTERVAL",
    "INTO", "IS", "JOIN", "KEY", "LAST", "LATERAL", "LEFT", "LIKE", "LIMIT", "MATCHES", "NATURAL", "NOT",
    "NOTHING", "NULL", "NULLS", "NUMERIC", "OFFSET", "ON", "ONLY", "OR", "ORDER", "OUTER", "OVER",
    "PARTITION", "PRECEDING", "PRIMARY", "RANGE", "REAL", "RECURSIVE", "RELEASE", "RENAME", "REPLACE",
    "RETURNING", "RIGHT", "ROLLBACK", "ROLLUP", "ROW", "ROWS", "SAVEPOINT", "SCHEMA", "SELECT", "SET", "SETS",
    "SHOW", "SIMILAR", "SMALLINT", "SUMMARIZE", "TABLE", "TABLES", "TEXT", "THEN", "TIME", "TIMESTAMP",
    "TIMESTAMPTZ", "TINYINT", "TO", "TRANSACTION", "TRUE", "TRUNCATE", "UNBOUNDED", "UNION", "UNIQUE",
    "UNSIGNED", "UPDATE", "USING", "UUID", "VALUES", "VARCHAR", "VIEW", "WHEN", "WHERE", "WINDOW", "WITH",
    "WITHIN",
];

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS.contains(&word.to_ascii_uppercase().as_str())
}

/// In order.
pub fn functions() -> &'static [&'static str] {
    static NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let mut names: Vec<_> = crate::bind::function_names().filter(|name| !name.contains(' ')).collect();
        names.sort_unstable();
        names.dedup();
        names
    });
    &NAMES
}

pub fn is_function(word: &str) -> bool {
    functions().binary_search(&word.to_ascii_lowercase().as_str()).is_ok()
}

/// The names that are a slip of the finger away from `word`, the nearest first.
pub(crate) fn near<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let lower = word.to_lowercase();
    let letters = lower.chars().count();
    let scored = |name: &'a str| {
        let other = name.to_lowercase();
        let longer = letters.max(other.chars().count());
        let most = (longer / 3).min(if longer < 12 { 2 } else { 3 });
        // The lengths alone rule out most, and spare a long word the quadratic distance.
        let edits =
            (lower.len().abs_diff(other.len()) <= 4 * most).then(|| strsim::osa_distance(&lower, &other))?;
        let likeness = (strsim::jaro_winkler(&lower, &other) * 1e6) as u32;
        (edits <= most && name != word).then_some((edits, std::cmp::Reverse(likeness), name))
    };
    let mut found: Vec<_> = known.into_iter().filter_map(scored).collect();
    found.sort_unstable();
    found.into_iter().map(|found| found.2).collect()
}

/// The end of a message about an unknown `word`. It is empty unless one of the `known` is near.
pub fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    near(word, known).first().map(|name| format!("; did you mean {name}?")).unwrap_or_default()
}
