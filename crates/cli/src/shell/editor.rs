//! What the line editor is told about SQL: its colours, its completions and where an entry ends.

use std::borrow::Cow;

use basalt_engine::vocabulary::{is_function, is_keyword};
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper};

use super::catalog::Catalog;
use super::commands::is_command;
use super::completion;
use super::tokens::{self, Kind};
use crate::console::Paint;
use crate::script::Script;

pub struct SqlHelper {
    pub catalog: Catalog,
}

impl Helper for SqlHelper {}

/// Whether no statement lacks its semicolon.
fn is_finished(entry: &str) -> bool {
    let mut script = Script::new(None);
    for line in entry.split_inclusive('\n') {
        if script.unfinished().is_some() || !is_command(line) {
            script.push(line);
        }
    }
    script.unfinished().is_none()
}

impl Validator for SqlHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(if is_finished(context.input()) {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Hinter for SqlHelper {
    type Hint = String;

    /// Says why Enter has only begun a new line.
    fn hint(&self, entry: &str, cursor: usize, _: &Context) -> Option<String> {
        if cursor < entry.len() || !entry.ends_with('\n') || is_finished(entry) {
            return None;
        }
        let is_open = tokens::all(entry).any(|token| !token.is_closed);
        Some(if is_open { "-- a quote or comment is open" } else { "-- go on, or end with ;" }.into())
    }
}

impl Completer for SqlHelper {
    type Candidate = Pair;

    fn complete(&self, entry: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        Ok(completion::complete(entry, cursor, &self.catalog))
    }
}

impl Highlighter for SqlHelper {
    fn highlight<'l>(&self, entry: &'l str, _: usize) -> Cow<'l, str> {
        if entry.starts_with(['.', '\\']) {
            let (command, rest) = entry.split_at(entry.find(char::is_whitespace).unwrap_or(entry.len()));
            return Paint::KEYWORD.on(command, true) + rest;
        }
        let painted = |token: tokens::Token<'l>| {
            let is_called = || entry[token.start + token.text.len()..].starts_with('(');
            let paint = match token.kind {
                Kind::Word if is_called() && is_function(token.text) => Paint::FUNCTION,
                Kind::Word if is_keyword(token.text) => Paint::KEYWORD,
                Kind::Text | Kind::Number => Paint::LITERAL,
                Kind::Comment => Paint::DIM,
                _ => Paint::PLAIN,
            };
            paint.on(token.text, true)
        };
        tokens::all(entry).map(painted).collect::<String>().into()
    }

    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        Paint::BOLD.on(prompt, true)
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        Paint::DIM.on(hint, true)
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}
