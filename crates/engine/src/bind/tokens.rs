//! A statement's tokens, as PostgreSQL would cut them.

use datafusion::sql::sqlparser::{
    dialect::PostgreSqlDialect,
    parser::ParserError,
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};

/// An operator takes the signs that follow it only if it has one of these, so `a>-1` is `a > -1`.
const UNUSUAL: [char; 10] = ['~', '!', '@', '#', '%', '^', '&', '|', '`', '?'];

pub(super) fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>, ParserError> {
    let cut = |text: &str| Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location();
    let mut tokens = Vec::new();
    for token in cut(sql)? {
        match &token.token {
            Token::CustomBinaryOperator(text) if text.ends_with(['+', '-']) && !text.contains(UNUSUAL) => {
                let (operator, signs) = text.split_at(text.trim_end_matches(['+', '-']).len());
                let signs = signs.chars().map(|sign| if sign == '+' { Token::Plus } else { Token::Minus });
                let parts = cut(operator)?.into_iter().map(|part| part.token).chain(signs);
                tokens.extend(parts.map(|part| TokenWithSpan::new(part, token.span)));
            }
            _ => tokens.push(token),
        }
    }
    crate::summarize::respell(&mut tokens);
    Ok(tokens)
}
