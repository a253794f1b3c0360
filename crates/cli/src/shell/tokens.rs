//! Cutting SQL that is still being typed into tokens, for colours and completion. Any text will do.

use basalt_engine::vocabulary::token_length;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Word,
    /// A name in double quotes.
    Quoted,
    Text,
    Number,
    Comment,
    Blank,
    Symbol,
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    /// False for a quote or a comment that runs to the end.
    pub is_closed: bool,
}

impl Token<'_> {
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// What a word or a quoted name calls something.
    pub fn name(&self) -> Option<String> {
        let inner = || self.text[1..self.text.len() - usize::from(self.is_closed)].to_owned();
        (self.kind == Kind::Word)
            .then(|| self.text.into())
            .or_else(|| (self.kind == Kind::Quoted).then(inner))
    }
}

pub fn all(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (next, &sql[next..]);
        let first = rest.chars().next()?;
        let length = token_length(rest, first);
        let text = &rest[..length.unwrap_or(rest.len())];
        let kind = match text.as_bytes() {
            [b'-', b'-', ..] | [b'/', b'*', ..] => Kind::Comment,
            [b'\'', ..] | [b'e' | b'E', b'\'', ..] | [b'$', _, ..] => Kind::Text,
            [b'"', ..] => Kind::Quoted,
            [b'0'..=b'9', ..] => Kind::Number,
            _ if first.is_alphabetic() || first == '_' => Kind::Word,
            _ if first.is_whitespace() => Kind::Blank,
            _ => Kind::Symbol,
        };
        next += text.len();
        Some(Token { kind, text, start, is_closed: length.is_some() })
    })
}

pub fn significant(sql: &str) -> impl Iterator<Item = Token<'_>> {
    all(sql).filter(|token| !matches!(token.kind, Kind::Blank | Kind::Comment))
}
