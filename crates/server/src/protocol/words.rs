//! A statement's text, and reading it a token at a time, for the few statements that are the server's own.

use std::ops::Range;

use basalt_engine::{split_statements, sqlstate, vocabulary::significant_tokens};

use super::{
    copy::unescape,
    fault::{Fault, Result},
    values::utf8,
};

#[derive(Clone)]
pub(super) struct Sql {
    pub text: String,
    /// The characters before it in the client's message. `None` if it is not as the client wrote it.
    offset: Option<usize>,
}

impl Sql {
    pub fn made(text: String) -> Self {
        Self { text, offset: None }
    }

    /// The statements of a message.
    pub fn split(text: &str) -> Vec<Self> {
        let (mut ranges, rest) = split_statements(text);
        ranges.extend((rest < text.len()).then_some(rest..text.len()));
        let (mut counted, mut offset) = (0, 0);
        let statement = |range: Range<usize>| {
            offset += text[std::mem::replace(&mut counted, range.start)..range.start].chars().count();
            Self { text: text[range].into(), offset: Some(offset) }
        };
        ranges.into_iter().map(statement).collect()
    }

    pub fn part(&self, bytes: Range<usize>) -> Self {
        let offset = self.offset.map(|offset| offset + self.text[..bytes.start].chars().count());
        Self { text: self.text[bytes].into(), offset }
    }

    /// The engine's error about this text, with its place in the client's.
    pub fn fault(&self, error: basalt_engine::Error) -> Fault {
        let place = error.position().zip(self.offset);
        let mut fault = Fault::from(error);
        fault.position = place.map(|((line, column), offset)| {
            let before = self.text.split_inclusive('\n').take(line - 1);
            offset + before.map(|line| line.chars().count()).sum::<usize>() + column
        });
        fault
    }
}

pub(super) struct Words<'a> {
    pub sql: &'a Sql,
    /// The next token. It is empty at the end, and before a quote or a comment that does not end.
    next: Range<usize>,
}

impl<'a> Words<'a> {
    pub fn new(sql: &'a Sql) -> Self {
        let mut words = Self { sql, next: 0..0 };
        words.advance();
        words
    }

    pub fn peek(&self) -> &'a str {
        &self.sql.text[self.next.clone()]
    }

    /// The byte at which the next token starts.
    pub fn position(&self) -> usize {
        self.next.start
    }

    /// Returns the token that it passes.
    pub fn advance(&mut self) -> &'a str {
        let (passed, from, text) = (self.peek(), self.next.end, &self.sql.text);
        let mut tokens = significant_tokens(&text[from..]).map(|token| from + token.start..from + token.end);
        self.next = tokens.next().unwrap_or_else(|| {
            let end = from + split_statements(&text[from..]).1;
            end..end
        });
        // A doubled quote comes as two tokens.
        while let Some(quote) = self.peek().chars().next().filter(|first| "'\"".contains(*first))
            && text[self.next.end..].starts_with(quote)
            && let Some(more) = tokens.next()
        {
            self.next.end = more.end;
        }
        passed
    }

    /// Passes `word` if it is next, in any case.
    pub fn take(&mut self, word: &str) -> bool {
        self.peek().eq_ignore_ascii_case(word) && !self.advance().is_empty()
    }

    pub fn take_any(&mut self, words: &[&'static str]) -> Option<&'static str> {
        words.iter().copied().find(|word| self.take(word))
    }

    pub fn expect(&mut self, word: &str) -> Result<()> {
        if self.take(word) { Ok(()) } else { Err(self.expected(word)) }
    }

    pub fn end(&self) -> Result<()> {
        if self.position() == self.sql.text.len() {
            Ok(())
        } else {
            Err(self.expected("the end of the statement"))
        }
    }

    pub fn expected(&self, what: &str) -> Fault {
        let rest = &self.sql.text[self.position()..];
        let found = [self.peek(), rest].into_iter().find(|text| !text.is_empty()).unwrap_or("EOF");
        let message = format!("syntax error: Expected: {what}, found: {found:.80}");
        let mut fault = Fault::new(sqlstate::SYNTAX_ERROR, message);
        fault.position = self.sql.part(self.next.clone()).offset.map(|offset| offset + 1);
        fault
    }

    pub fn name(&mut self) -> Result<String> {
        match self.peek().chars().next() {
            Some('"') if self.peek().len() > 2 => Ok(unquoted(self.advance())),
            Some(first) if first.is_alphabetic() || first == '_' => Ok(self.advance().to_ascii_lowercase()),
            _ => Err(self.expected("a name")),
        }
    }

    pub fn names(&mut self) -> Result<Vec<String>> {
        let mut names = vec![self.name()?];
        while self.take(",") {
            names.push(self.name()?);
        }
        Ok(names)
    }

    /// A literal, if one is next.
    pub fn string(&mut self) -> Result<Option<String>> {
        match self.peek().as_bytes() {
            [b'\'', ..] => Ok(Some(unquoted(self.advance()))),
            [b'e' | b'E', b'\'', ..] => {
                let mut bytes = Vec::new();
                unescape(unquoted(&self.advance()[1..]).as_bytes(), &mut bytes);
                Ok(Some(utf8(&bytes)?.into()))
            }
            _ => Ok(None),
        }
    }

    /// A whole number, if one is next.
    pub fn number(&mut self) -> Result<Option<i64>> {
        let sign = self.take_any(&["+", "-"]);
        match (self.peek().parse::<i64>(), sign) {
            (Ok(number), _) => {
                self.advance();
                Ok(Some(if sign == Some("-") { -number } else { number }))
            }
            (Err(_), Some(_)) => Err(self.expected("a number")),
            (Err(_), None) => Ok(None),
        }
    }

    /// If a parenthesis is next, the items between its commas.
    pub fn group(&mut self) -> Result<Option<Vec<Range<usize>>>> {
        if !self.take("(") {
            return Ok(None);
        }
        let (mut items, mut start, mut depth) = (Vec::new(), self.position(), 1);
        while depth > 0 {
            let end = self.position();
            let token = self.advance();
            match token {
                "" => return Err(self.expected(")")),
                "(" | "[" => depth += 1,
                ")" | "]" => depth -= 1,
                _ => {}
            }
            if depth == 0 || depth == 1 && token == "," {
                items.push(std::mem::replace(&mut start, self.position())..end);
            }
        }
        Ok(Some(items))
    }

    /// If a parenthesis is next, what it holds.
    pub fn inner(&mut self) -> Result<Option<Sql>> {
        Ok(self.group()?.map(|items| self.sql.part(items[0].start..items[items.len() - 1].end)))
    }

    pub fn rest(&self) -> Sql {
        self.sql.part(self.position()..self.sql.text.len())
    }
}

fn unquoted(token: &str) -> String {
    let quote = &token[..1];
    token[1..token.len() - 1].replace(&quote.repeat(2), quote)
}
