//! Cuts an expression into tokens, and refuses what other search languages would read differently.

use std::borrow::Cow;

use super::SyntaxError;
use crate::characters::is_punctuation;

const QUOTE_IT: &str = "put the term in double quotes to search for it";

#[derive(Debug, PartialEq)]
pub(super) enum Token<'a> {
    Keyword { text: Cow<'a, str>, prefix: bool },
    And,
    Or,
    Not,
    Open,
    Close,
    End,
}

pub(super) struct Lexer<'a> {
    pub source: &'a str,
    /// The byte at which the last token starts.
    pub start: usize,
    end: usize,
}

fn is_quote(c: char) -> bool {
    matches!(c, '"' | '“' | '”' | '„')
}

impl<'a> Lexer<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, start: 0, end: 0 }
    }

    /// An error `offset` bytes into the last token.
    pub fn error(&self, offset: usize, problem: impl Into<String>, hint: &'static str) -> SyntaxError {
        SyntaxError::new(self.source, self.start + offset, problem, hint)
    }

    pub fn next(&mut self) -> Result<Token<'a>, SyntaxError> {
        let rest = self.source[self.end..].trim_start();
        self.start = self.source.len() - rest.len();
        let (token, length) = match rest.chars().next() {
            None => (Token::End, 0),
            Some('(') => (Token::Open, 1),
            Some(')') => (Token::Close, 1),
            Some('-') if rest[1..].starts_with(|c: char| !c.is_whitespace() && c != ')') => (Token::Not, 1),
            Some(quote) if is_quote(quote) => self.phrase(rest, quote.len_utf8())?,
            Some(_) => {
                let ends = |c: char| c.is_whitespace() || c == '(' || c == ')' || is_quote(c);
                let length = rest.find(ends).unwrap_or(rest.len());
                (self.bare(&rest[..length])?, length)
            }
        };
        self.end = self.start + length;
        Ok(token)
    }

    /// The phrase whose text starts at `from`, and its length with its quotes.
    fn phrase(&self, rest: &'a str, mut from: usize) -> Result<(Token<'a>, usize), SyntaxError> {
        let mut text = Cow::Borrowed("");
        let mut chars = rest.char_indices().skip(1).peekable();
        while let Some((at, c)) = chars.next() {
            if is_quote(c) {
                text += &rest[from..at];
                return Ok((Token::Keyword { text, prefix: false }, at + c.len_utf8()));
            }
            if c == '\\' && chars.next_if(|&(_, next)| next == '\\' || is_quote(next)).is_some() {
                text += &rest[from..at];
                from = at + 1;
            }
        }
        Err(self.error(
            0,
            "this quote is never closed",
            r#"close it, and write \" for a quote within a phrase"#,
        ))
    }

    fn bare(&self, term: &'a str) -> Result<Token<'a>, SyntaxError> {
        match term {
            "AND" => return Ok(Token::And),
            "OR" => return Ok(Token::Or),
            "NOT" => return Ok(Token::Not),
            _ => {}
        }
        if ["and", "or", "not"].iter().any(|operator| term.eq_ignore_ascii_case(operator)) {
            let hint = "write the operator in upper case, or put the word in double quotes";
            return Err(self.error(0, format!("`{term}` is neither an operator nor a keyword"), hint));
        }
        if term == "NEAR" || term.starts_with("NEAR/") {
            return Err(self.error(0, "NEAR is reserved", "use AND, or a phrase in double quotes"));
        }
        let text = term.strip_suffix('*').unwrap_or(term);
        for (at, byte) in text.bytes().enumerate() {
            let (problem, hint) = match byte {
                b'~' => {
                    ("`~` is reserved", "there is no fuzzy or proximity search, but a phrase may hold a `~`")
                }
                b'|' => ("`|` is reserved", "write OR, or put the term in double quotes"),
                b'*' => (
                    "`*` can only end a term",
                    "write a prefix as in flood*, or put the term in double quotes",
                ),
                b':' if is_field(&text[..at]) && !text[at..].starts_with("://") => {
                    ("`field:` is reserved", QUOTE_IT)
                }
                _ => continue,
            };
            return Err(self.error(at, problem, hint));
        }
        if text.chars().all(is_punctuation) {
            let hint =
                "the operators are AND, OR and NOT, and punctuation to search for goes in double quotes";
            return Err(self.error(0, "this term is only punctuation", hint));
        }
        Ok(Token::Keyword { text: text.into(), prefix: text.len() < term.len() })
    }
}

fn is_field(name: &str) -> bool {
    name.starts_with(char::is_alphabetic) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}
