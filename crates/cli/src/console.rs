//! Talking to the user. The standard printing macros panic on a closed pipe, and let data act on a terminal;
//! these do neither.

use std::borrow::Cow;
use std::env;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use crate::error::{Result, output_error};

/// For a terminal that does not know its own.
const USUAL_COLUMNS: usize = 80;

/// Prints a line on standard error.
macro_rules! note {
    ($($format:tt)*) => {
        $crate::console::note_in($crate::console::Paint::PLAIN, &format!($($format)*))
    };
}

/// Prints a line on standard output, and gives a `Result`.
macro_rules! say {
    ($($format:tt)*) => {
        $crate::console::say_line(&format!($($format)*))
    };
}

pub(crate) use {note, say};

/// If this fails, there is nowhere left to say so.
pub fn note_in(paint: Paint, text: &str) {
    let _ = writeln!(io::stderr(), "{}", paint.on(&harmless(text), has_colour(io::stderr())));
}

pub fn note_error(error: &dyn std::fmt::Display) {
    let _ = write!(io::stderr(), "{} ", Paint::ERROR.on("error:", has_colour(io::stderr())));
    note!("{error}");
}

pub fn say_line(line: &str) -> Result<()> {
    let line = if io::stdout().is_terminal() { harmless(line) } else { line.into() };
    writeln!(io::stdout(), "{line}").map_err(output_error)
}

/// Control characters, and those that break a line or turn the rest of it around.
pub fn acts_on_terminals(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out those characters as JSON does, but for line breaks and tabs.
pub fn harmless(text: &str) -> Cow<'_, str> {
    let acts = |character| acts_on_terminals(character) && !matches!(character, '\n' | '\t');
    if !text.contains(acts) {
        return text.into();
    }
    let spelt = |one: char| if acts(one) { format!("\\u{:04x}", u32::from(one)) } else { one.into() };
    text.chars().map(spelt).collect::<String>().into()
}

/// The parameters of a terminal's command to change the look of text.
#[derive(Clone, Copy, PartialEq)]
pub struct Paint(&'static str);

impl Paint {
    pub const PLAIN: Paint = Paint("");
    pub const BOLD: Paint = Paint("1");
    pub const DIM: Paint = Paint("2");
    pub const ERROR: Paint = Paint("1;31");
    pub const KEYWORD: Paint = Paint("32");
    pub const LITERAL: Paint = Paint("33");
    pub const FUNCTION: Paint = Paint("36");

    pub fn on(self, text: &str, has_colour: bool) -> Cow<'_, str> {
        if has_colour && self != Paint::PLAIN {
            format!("\x1b[{}m{text}\x1b[0m", self.0).into()
        } else {
            text.into()
        }
    }
}

/// Whether this is a terminal that takes commands.
pub fn is_capable(stream: impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn has_colour(stream: impl IsTerminal) -> bool {
    is_capable(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

pub fn columns(terminal: impl AsFd) -> usize {
    terminal_size::terminal_size_of(terminal).map_or(USUAL_COLUMNS, |(width, _)| width.0.into())
}

/// Whether somebody can see a question and answer it.
pub fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// A file that is kept between runs, in a folder that exists. `None` if the user has no such place.
pub fn state_file(name: &str) -> Option<PathBuf> {
    let chosen = env::var_os("XDG_STATE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let folder = chosen.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("basalt");
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join(name))
}

/// As in "1 row" and "2,500 rows".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
