//! What an error can be told only from the whole statement and the whole database, such as "did you mean".

use crate::{
    Error, Session, bind,
    error::Mistake,
    split::significant_tokens,
    sqlstate,
    vocabulary::{KEYWORDS, did_you_mean, is_keyword, near},
};

/// A misspelt keyword is often taken for an alias, so that the parser fails a word later.
const SUSPECTS: usize = 3;
/// Each guess parses the statement again.
const MAX_GUESSED_BYTES: usize = 1 << 16;

impl Session {
    pub(crate) fn advised(&self, error: Error, sql: &str) -> Error {
        let advice = match error.mistake() {
            Some(Mistake::Table(name)) => {
                let tables = self.tables().unwrap_or_default();
                let stored = tables.iter().map(|table| table.0.as_str()).chain(crate::system::NAMES);
                did_you_mean(name, stored.chain(common_tables(sql)))
            }
            Some(Mistake::Syntax) if sql.len() <= MAX_GUESSED_BYTES => {
                keyword_meant(sql, &error).map(|word| format!("; did you mean {word}?")).unwrap_or_default()
            }
            // A failed statement gives no notices, and how a file was read may be the cause.
            _ if [sqlstate::UNDEFINED_COLUMN, sqlstate::UNDEFINED_FUNCTION].contains(&error.sqlstate()) => {
                self.cautions.take().iter().map(|caution| format!("\nnote: {caution}")).collect()
            }
            _ => return error,
        };
        error.followed_by(&advice)
    }
}

/// Each with where it starts.
fn tokens(sql: &str) -> Vec<(usize, &str)> {
    significant_tokens(sql).map(|token| (token.start, &sql[token])).collect()
}

/// The names before `AS (`.
fn common_tables(sql: &str) -> Vec<&str> {
    let tokens = tokens(sql);
    let defined =
        tokens.windows(3).filter(|three| three[1].1.eq_ignore_ascii_case("as") && three[2].1 == "(");
    defined.map(|three| three[0].1).collect()
}

/// The byte that an error points at.
fn offset(sql: &str, error: &Error) -> Option<usize> {
    let (line, column) = error.position()?;
    let start: usize = sql.split_inclusive('\n').take(line - 1).map(str::len).sum();
    Some(sql[start..].char_indices().nth(column.checked_sub(1)?).map_or(sql.len(), |(byte, _)| start + byte))
}

/// A keyword that, in place of a word much like it, gets the parser well past the error.
fn keyword_meant(sql: &str, error: &Error) -> Option<&'static str> {
    let (failed_at, tokens) = (offset(sql, error)?, tokens(sql));
    let failed = tokens.partition_point(|token| token.0 <= failed_at);
    let goal = tokens.get(failed + 1).map_or(usize::MAX, |token| token.0);
    let suspects = tokens[..failed].iter().rev().take(SUSPECTS).filter(|token| !is_keyword(token.1));
    let mut guesses = suspects.flat_map(|&(at, word)| {
        near(word, KEYWORDS.iter().copied()).into_iter().map(move |keyword| (at, word, keyword))
    });
    let helps = |&(at, word, keyword): &(usize, &str, &str)| {
        let mended = format!("{}{keyword}{}", &sql[..at], &sql[at + word.len()..]);
        let is_later = |error: Error| {
            offset(&mended, &error).is_some_and(|next| next + word.len() > goal.saturating_add(keyword.len()))
        };
        bind::parse(&mended).map_or_else(is_later, |_| true)
    };
    guesses.find(helps).map(|guess| guess.2)
}
