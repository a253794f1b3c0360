//! Talking to the user. The standard printing macros panic on a closed pipe; these do not.

use std::env;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

/// Prints a line on standard error. If that fails, there is nowhere left to say so.
macro_rules! note {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($format)*);
    }};
}

/// Prints a line on standard output, and gives a `Result`.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write as _;
        writeln!(std::io::stdout(), $($format)*).map_err($crate::error::output_error)
    }};
}

pub(crate) use {note, say};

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
