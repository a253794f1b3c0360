//! SQL text that arrives in pieces: where its statements are, and where in it an error points.
//!
//! Only the lines of the statements in hand are kept, so a script may be of any length, and a statement can
//! run before the next has been written.

use std::ops::Range;

use basalt_engine::{Outcome, Session, split_statements};
use unicode_width::UnicodeWidthStr;

use crate::console::acts_on_terminals;
use crate::error::{Error, Result, Stop};
use crate::panics;
use crate::shell::interrupt;

/// The most characters shown on each side of an error's place.
const CONTEXT_CHARS: usize = 80;

pub struct Script {
    /// How errors name the script, if it is worth naming.
    name: Option<String>,
    /// Starts at the start of a line.
    text: String,
    /// The number of the first line of `text`.
    first_line: usize,
    /// Where the unfinished statement starts, or else the end of `text`.
    rest: usize,
}

impl Script {
    pub fn new(name: Option<String>) -> Script {
        Script { name, text: String::new(), first_line: 1, rest: 0 }
    }

    /// Adds whole lines, and returns the statements that they complete. Earlier ranges lose their meaning.
    pub fn push(&mut self, lines: &str) -> Vec<Range<usize>> {
        let done = self.line_start(self.rest);
        self.first_line = self.line_number(done);
        self.text.drain(..done);
        self.rest -= done;

        // Splitting at every line would take quadratic time over a long INSERT.
        let may_finish = self.unfinished().is_none() || lines.contains(';') || lines.contains("*/");
        self.text.push_str(lines);
        if !may_finish {
            return Vec::new();
        }
        let start = self.rest;
        let (statements, rest) = split_statements(&self.text[start..]);
        self.rest = start + rest;
        statements.into_iter().map(|range| start + range.start..start + range.end).collect()
    }

    /// The statement that still lacks its semicolon.
    pub fn unfinished(&self) -> Option<Range<usize>> {
        (self.rest < self.text.len()).then_some(self.rest..self.text.len())
    }

    pub fn text(&self, statement: Range<usize>) -> &str {
        &self.text[statement]
    }

    /// Runs a statement. A failure shows its place in the script.
    pub fn execute(&self, statement: Range<usize>, session: &mut Session) -> Result<Outcome> {
        let text = self.text(statement.clone());
        panics::catch(|| session.execute(text).map_err(|error| self.located(&statement, &error)))
    }

    /// A statement's failure, with its place in the script.
    pub fn located(&self, statement: &Range<usize>, error: &basalt_engine::Error) -> Error {
        // A timeout is a failure to report, unlike Ctrl-C.
        if error.is_cancelled()
            && let Err(stop) = interrupt::check()
        {
            return stop.into();
        }
        if error.is_closed_output() {
            return Stop::ClosedPipe.into();
        }
        let place = match error.position() {
            Some((line, column)) => self.caret(self.offset(statement, line, column)),
            None => self.statement_place(statement),
        };
        format!("{error}{place}").into()
    }

    /// The byte at a line and character of a statement, both counted from 1.
    fn offset(&self, statement: &Range<usize>, line: usize, column: usize) -> usize {
        let text = self.text[statement.clone()].trim_end();
        let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let within = text[start..].char_indices().nth(column.saturating_sub(1));
        statement.start + within.map_or(text.len(), |(byte, _)| start + byte)
    }

    fn caret(&self, offset: usize) -> String {
        let before: Vec<char> = self.text[self.line_start(offset)..offset].chars().collect();
        let after = self.text[offset..].lines().next().unwrap_or_default();
        let (line, column) = (self.line_number(offset), before.len() + 1);
        let place = match &self.name {
            Some(name) => format!("{name}:{line}:{column}"),
            None => format!("line {line}, column {column}"),
        };
        let visible = |character: char| if acts_on_terminals(character) { ' ' } else { character };
        let before = &before[before.len().saturating_sub(CONTEXT_CHARS)..];
        let before: String = before.iter().copied().map(visible).collect();
        let after: String = after.chars().take(CONTEXT_CHARS).map(visible).collect();
        let (margin, indent) = (" ".repeat(line.to_string().len()), " ".repeat(before.width()));
        format!("\n{margin}--> {place}\n{line} | {before}{after}\n{margin} | {indent}^")
    }

    fn statement_place(&self, statement: &Range<usize>) -> String {
        let start = statement.end - self.text[statement.clone()].trim_start().len();
        let place = |name| format!("\n --> {name}:{}", self.line_number(start));
        self.name.as_ref().map(place).unwrap_or_default()
    }

    fn line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind('\n').map_or(0, |end| end + 1)
    }

    fn line_number(&self, offset: usize) -> usize {
        self.first_line + self.text[..offset].matches('\n').count()
    }
}
