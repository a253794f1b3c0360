//! The prompt: line editing and history. An error here ends the entry, not the shell.

use std::ops::ControlFlow;

use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::{Shell, interrupt};
use crate::console::{note, state_file};
use crate::error::{Result, Stop};
use crate::script::Script;

const PROMPT: &str = "basalt> ";
const CONTINUATION: &str = "   ...> ";
const HISTORY_ENTRIES: usize = 10_000;

pub(super) fn run(shell: &mut Shell) -> Result<()> {
    let mut editor =
        DefaultEditor::with_config(Config::builder().max_history_size(HISTORY_ENTRIES)?.build())?;
    // The shell works without its history file, so failures to read or write that are ignored.
    let history = state_file("history");
    if let Some(path) = &history {
        let _ = editor.load_history(path);
    }
    interrupt::install(shell.session.canceller())?;

    loop {
        let mut entry = String::new();
        let outcome = run_entry(shell, &mut editor, &mut entry);
        // A statement of several lines is recalled whole.
        if editor.add_history_entry(entry.trim_end())?
            && let Some(path) = &history
        {
            let _ = editor.append_history(path);
        }
        match outcome {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(())) => return Ok(()),
            Err(error) => match error.downcast_ref() {
                Some(Stop::Interrupted) => note!("\nCancelled."),
                Some(Stop::ClosedPipe) => return Err(error),
                None if error.is::<ReadlineError>() => return Err(error),
                None => note!("error: {error}"),
            },
        }
    }
}

/// Reads and runs lines until no statement is left unfinished, and collects them in `entry`.
fn run_entry(shell: &mut Shell, editor: &mut DefaultEditor, entry: &mut String) -> Result<ControlFlow<()>> {
    let mut script = Script::new(None);
    loop {
        let typed = match editor.readline(if entry.is_empty() { PROMPT } else { CONTINUATION }) {
            Ok(typed) => typed + "\n",
            Err(ReadlineError::Interrupted) => return Ok(ControlFlow::Continue(())),
            Err(ReadlineError::Eof) => return Ok(ControlFlow::Break(())),
            Err(ReadlineError::Io(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => {
                return Err("the line is not UTF-8".into());
            }
            Err(error) => return Err(error.into()),
        };
        entry.push_str(&typed);
        let _busy = interrupt::Busy::start();
        // Pasted and recalled text comes as several lines at once.
        for line in typed.split_inclusive('\n') {
            if shell.run_line(&mut script, line)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        if script.unfinished().is_none() {
            return Ok(ControlFlow::Continue(()));
        }
    }
}
