//! The expression language, parsed straight into the steps of a program.

mod lexer;
mod parser;

pub(crate) use parser::{Parsed, Term};

/// What is wrong with an expression.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("position {position}: {problem}; {hint}")]
#[non_exhaustive]
pub struct SyntaxError {
    /// In characters, from 1.
    pub position: usize,
    pub problem: String,
    pub hint: &'static str,
}

impl SyntaxError {
    pub(crate) fn new(source: &str, offset: usize, problem: impl Into<String>, hint: &'static str) -> Self {
        Self { position: source[..offset].chars().count() + 1, problem: problem.into(), hint }
    }
}

/// One of a list of expressions, and what is wrong with it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadExpression {
    /// Its place in the list, from 0.
    pub index: usize,
    pub error: SyntaxError,
}
