//! Recursive descent that builds no tree. NOT is carried down to the keywords by De Morgan's laws, and
//! each keyword notes the operator that follows it and how deep that lies.

use std::mem;

use basalt_device::abi::TextStep;

use super::{
    SyntaxError,
    lexer::{Lexer, Token},
};
use crate::{Boundary, normalise, program};

const MAX_NESTING: u32 = 64;
const MAX_KEYWORD_BYTES: usize = 256;
/// A jump has 21 bits.
const MAX_TERMS: usize = 1_000_000;

/// A normalised keyword.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Term<'a> {
    pub text: &'a [u8],
    pub prefix: bool,
}

impl<'a> Term<'a> {
    /// Reads the form in which a keyword is stored: its text, and a byte that says if it is a prefix.
    pub fn from_key(key: &'a [u8]) -> Self {
        Self { text: &key[..key.len() - 1], prefix: key.ends_with(&[1]) }
    }
}

/// Programs whose keywords have no numbers yet.
#[derive(Default)]
pub(crate) struct Parsed {
    /// A step's `keyword` is the length of its key.
    pub steps: Vec<TextStep>,
    /// The steps' keys, end to end. See [`Term::from_key`].
    pub keys: Vec<u8>,
}

impl Parsed {
    /// Appends the program of `source`, and returns it. After an error, what this holds is of no use.
    pub fn push(&mut self, source: &str, boundary: Boundary) -> Result<&[TextStep], SyntaxError> {
        let (first, mut lexer) = (self.steps.len(), Lexer::new(source));
        let token = lexer.next()?;
        if token == Token::End {
            return Err(SyntaxError::new(
                source,
                0,
                "there is nothing to match",
                "write at least one keyword",
            ));
        }
        let mut parser = Parser { lexer, token, boundary, first, out: self };
        parser.any(0, false)?;
        if parser.token != Token::End {
            return Err(parser.lexer.error(
                0,
                "this `)` closes nothing",
                "remove it, or add a `(` before it",
            ));
        }
        program::link(&mut self.steps[first..]);
        Ok(&self.steps[first..])
    }
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token<'a>,
    boundary: Boundary,
    /// This expression's first step.
    first: usize,
    out: &'a mut Parsed,
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Result<Token<'a>, SyntaxError> {
        Ok(mem::replace(&mut self.token, self.lexer.next()?))
    }

    fn connect(&mut self, is_or: bool, depth: u32) {
        if let Some(step) = self.out.steps.last_mut() {
            program::connect(step, is_or, depth);
        }
    }

    fn any(&mut self, nesting: u32, negated: bool) -> Result<(), SyntaxError> {
        self.all(nesting, negated)?;
        while self.token == Token::Or {
            self.advance()?;
            self.connect(!negated, 2 * nesting + 1);
            self.all(nesting, negated)?;
        }
        Ok(())
    }

    fn all(&mut self, nesting: u32, negated: bool) -> Result<(), SyntaxError> {
        loop {
            self.operand(nesting, negated)?;
            match self.token {
                Token::Or | Token::Close | Token::End => return Ok(()),
                Token::And => _ = self.advance()?,
                _ => {}
            }
            self.connect(negated, 2 * nesting + 2);
        }
    }

    fn operand(&mut self, nesting: u32, mut negated: bool) -> Result<(), SyntaxError> {
        while self.token == Token::Not {
            self.advance()?;
            negated = !negated;
        }
        let (source, start) = (self.lexer.source, self.lexer.start);
        let fail = |problem: &str, hint| Err(SyntaxError::new(source, start, problem, hint));
        match self.advance()? {
            Token::Keyword { text, prefix } => {
                let before = self.out.keys.len();
                normalise(text.as_bytes(), self.boundary, &mut self.out.keys);
                let length = self.out.keys.len() - before;
                if length == 0 {
                    return fail(
                        "there is nothing to match here",
                        "a keyword needs more than spaces and hyphens",
                    );
                } else if length > MAX_KEYWORD_BYTES {
                    let problem =
                        format!("this keyword has {length} bytes, and the limit is {MAX_KEYWORD_BYTES}");
                    return fail(&problem, "shorten it, or join its parts with AND");
                } else if self.out.steps.len() - self.first == MAX_TERMS {
                    return fail(
                        &format!("there are more than {MAX_TERMS} keywords"),
                        "split the expression",
                    );
                }
                self.out.keys.push(prefix.into());
                self.out.steps.push(program::step(length as u32 + 1, negated));
                Ok(())
            }
            Token::Open if nesting == MAX_NESTING => {
                fail(&format!("parentheses nest more than {MAX_NESTING} deep"), "flatten the expression")
            }
            Token::Open => {
                self.any(nesting + 1, negated)?;
                match self.advance()? {
                    Token::Close => Ok(()),
                    _ => fail("this `(` is never closed", "add a `)`"),
                }
            }
            Token::End => fail("the expression ends too soon", "add a keyword, or remove the last operator"),
            _ => fail("a keyword is missing here", "add one, or remove the spare operator or parentheses"),
        }
    }
}
