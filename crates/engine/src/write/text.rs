//! The SQL of defaults, checks and views, which is stored as it was written. A syntax tree does not always print
//! as text that means the same, and it holds spellings of our own that a later version might not.

use std::ops::{ControlFlow, Range};

use datafusion::sql::sqlparser::{
    ast::{Expr, Ident, SelectItem, SetExpr},
    tokenizer::{Location, Span},
};

use crate::{Error, Result, bind, split::significant_tokens, walk::visit_expressions};

/// The expressions that follow DEFAULT or CHECK in a statement, each with its text.
pub(super) struct Clauses(Vec<(Expr, String)>);

/// Each token, with how many brackets are open after it.
fn nested<'a>(sql: &'a str, tokens: &'a [Range<usize>]) -> impl Iterator<Item = (&'a Range<usize>, i32)> {
    tokens.iter().scan(0, |depth, token| {
        let text = &sql[token.clone()];
        *depth += i32::from(matches!(text, "(" | "[")) - i32::from(matches!(text, ")" | "]"));
        Some((token, *depth))
    })
}

impl Clauses {
    pub fn of(sql: &str) -> Self {
        const FOLLOWERS: [&str; 11] = [
            ",",
            ")",
            ";",
            "not",
            "null",
            "check",
            "default",
            "primary",
            "unique",
            "constraint",
            "references",
        ];
        let tokens: Vec<_> = significant_tokens(sql).collect();
        let is_among = |at: usize, words: &[&str]| {
            tokens
                .get(at)
                .is_none_or(|token| words.iter().any(|word| sql[token.clone()].eq_ignore_ascii_case(word)))
        };
        let mut clauses = Vec::new();
        for first in (1..tokens.len()).filter(|at| is_among(at - 1, &["check", "default"])) {
            // Where it ends is the parser's to say, so every likely end is tried.
            let within = nested(sql, &tokens[first..])
                .take_while(|&(token, depth)| depth > 0 || depth == 0 && &sql[token.clone()] != ",");
            for ((last, depth), next) in within.zip(first + 1..) {
                let text = &sql[tokens[first].start..last.end];
                if depth == 0 && is_among(next, &FOLLOWERS) {
                    clauses.extend(parse_expression(text).ok().map(|expr| (expr, text.to_owned())));
                }
            }
        }
        Self(clauses)
    }

    pub fn text(&self, expr: &Expr) -> Result<String> {
        let text = self.0.iter().find_map(|(known, text)| match known {
            _ if known == expr => Some(text.as_str()),
            Expr::Nested(inner) if **inner == *expr => Some(text[1..text.len() - 1].trim_matches(' ')),
            _ => None,
        });
        let refusal = || bind::located(Error::unsupported(format!("{expr} as a default or a check")), expr);
        text.map(str::to_owned).ok_or_else(refusal)
    }
}

/// What follows the AS of a CREATE VIEW.
pub(super) fn view_query(sql: &str) -> &str {
    let tokens: Vec<_> = significant_tokens(sql).filter(|token| &sql[token.clone()] != ";").collect();
    let is_as =
        |(token, depth): (&Range<usize>, i32)| depth == 0 && sql[token.clone()].eq_ignore_ascii_case("as");
    let first = nested(sql, &tokens).position(is_as).and_then(|at| tokens.get(at + 1));
    first.zip(tokens.last()).map_or("", |(first, last)| &sql[first.start..last.end])
}

/// Its places count from line 2.
fn parse_expression(text: &str) -> Result<Expr> {
    if let SetExpr::Select(mut select) = *bind::parse_query(&format!("SELECT (\n{text}\n)"))?.body
        && let Some(SelectItem::UnnamedExpr(Expr::Nested(expr))) = select.projection.pop()
    {
        return Ok(*expr);
    }
    Err(Error::new(format!("{text} is not a plain expression")))
}

/// An error has no place, since that would not be one in the statement that uses the expression.
pub(super) fn stored_expression(text: &str) -> Result<Expr> {
    parse_expression(text).map_err(Error::without_place)
}

/// The columns that an expression of one row names.
pub(super) fn column_names(expr: &Expr) -> Vec<Ident> {
    let mut found = Vec::new();
    let _ = visit_expressions(expr, |expr| {
        match expr {
            Expr::Identifier(name) => found.push(name.clone()),
            Expr::CompoundIdentifier(names) => found.extend(names.first().cloned()),
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    found
}

/// `text` with `new` for the names that `is_old`.
pub(super) fn with_column_renamed(text: &str, is_old: impl Fn(&Ident) -> bool, new: &str) -> Result<String> {
    let names = column_names(&parse_expression(text)?).into_iter().filter(is_old);
    let places = names.map(|name| name.span).collect();
    Ok(spliced(text, places, &format!("\"{}\"", new.replace('"', "\"\""))))
}

/// `text` without the names that `is_table` before its columns, so that the table can be renamed.
pub(super) fn unqualified(text: &str, is_table: impl Fn(&Ident) -> bool) -> Result<String> {
    let mut places = Vec::new();
    let _ = visit_expressions(&parse_expression(text)?, |expr| {
        if let Expr::CompoundIdentifier(names) = expr
            && let [table, column, ..] = &names[..]
            && is_table(table)
        {
            places.push(Span::new(table.span.start, column.span.start));
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(spliced(text, places, ""))
}

/// `places` are those of [`parse_expression`].
fn spliced(text: &str, mut places: Vec<Span>, new: &str) -> String {
    let offset = |Location { line, column }| {
        let start: usize = text.split_inclusive('\n').take(line as usize - 2).map(str::len).sum();
        text[start..].char_indices().nth(column as usize - 1).map_or(text.len(), |(byte, _)| start + byte)
    };
    places.sort();
    let mut spliced = text.to_owned();
    places.iter().rev().for_each(|place| spliced.replace_range(offset(place.start)..offset(place.end), new));
    spliced
}
