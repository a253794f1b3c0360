//! What DuckDB allows before FROM: nothing at all, or a comma. The parser's own support for the first ends before WHERE.

use datafusion::sql::sqlparser::{
    keywords::Keyword::{self, *},
    tokenizer::{Token, TokenWithSpan},
};

use super::tokens::keyword;

/// Puts `SELECT *` before each FROM that starts a query, and takes a last comma off a select list.
pub(super) fn with_selects(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut completed: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    // Whether a query is still to come, here and outside each open parenthesis. `None` before the first word.
    let (mut is_awaited, mut outside) = (None, Vec::new());
    let mut recent: [Keyword; 3] = [NoKeyword; 3];
    for token in tokens {
        // After a period, even a keyword is a name, as it is after AS.
        let word = if token.token == Token::Period { AS } else { keyword(&token.token) };
        match (&token.token, word) {
            (Token::LParen, _) => {
                outside.push(is_awaited.or(Some(false)));
                is_awaited = None;
            }
            (Token::RParen, _) => is_awaited = outside.pop().unwrap_or(Some(false)),
            (_, FROM) => {
                let follows_set_operator = match recent {
                    [_, before, UNION | INTERSECT | EXCEPT]
                    | [before, UNION | INTERSECT | EXCEPT, ALL | DISTINCT] => before != AS,
                    _ => false,
                };
                if is_awaited != Some(false) || follows_set_operator {
                    let select = [Token::make_keyword("SELECT"), Token::Mul];
                    completed.extend(select.map(|added| TokenWithSpan::new(added, token.span)));
                } else {
                    completed.pop_if(|last| last.token == Token::Comma);
                }
                is_awaited = Some(false);
            }
            (_, SELECT | VALUES | DELETE | UPDATE) => is_awaited = Some(false),
            _ => {
                let leads_to_query = word == WITH
                    || outside.is_empty() && matches!(word, CREATE | INSERT | EXPLAIN | DESCRIBE | DESC);
                is_awaited.get_or_insert(leads_to_query);
            }
        }
        recent = [recent[1], recent[2], word];
        completed.push(token);
    }
    completed
}
