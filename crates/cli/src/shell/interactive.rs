//! The prompt: line editing and history. An error here ends the entry, not the shell.

use std::io;
use std::ops::ControlFlow;

use basalt_engine::{split_statements, users::is_about_users};
use rustyline::config::{Behavior, BellStyle};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Editor};

use super::catalog::Catalog;
use super::editor::SqlHelper;
use super::{Shell, interrupt};
use crate::console::{note, note_error, state_file};
use crate::error::{Result, Stop};
use crate::script::Script;

const HISTORY_ENTRIES: usize = 10_000;

fn may_hold_password(entry: &str) -> bool {
    let (statements, rest) = split_statements(entry);
    statements
        .iter()
        .map(|statement| statement.start)
        .chain([rest])
        .any(|start| is_about_users(&entry[start..]))
}

pub(super) fn run(shell: &mut Shell) -> Result<()> {
    let config = Config::builder()
        .max_history_size(HISTORY_ENTRIES)?
        .completion_type(CompletionType::List)
        .completion_show_all_if_ambiguous(true)
        .bell_style(BellStyle::None)
        // The prompt is to be seen, and kept out of the results, when those are redirected.
        .behavior(Behavior::PreferTerm);
    let mut editor = Editor::<SqlHelper, DefaultHistory>::with_config(config.build())?;
    // The shell works without its history file, so failures to read or write that are ignored.
    let history = state_file("history");
    if let Some(path) = &history {
        let _ = editor.load_history(path);
    }
    interrupt::aim_at(shell.session.canceller());
    interrupt::install()?;

    loop {
        editor.set_helper(Some(SqlHelper { catalog: Catalog::of(&shell.database, &shell.session) }));
        let prompt = match shell.session.in_transaction() {
            true if shell.session.is_aborted() => "basalt!> ",
            true => "basalt*> ",
            false => "basalt> ",
        };
        let entry = match editor.readline(prompt) {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                note_error(&"the line is not UTF-8");
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        if !may_hold_password(&entry)
            && editor.add_history_entry(entry.trim_end())?
            && let Some(path) = &history
        {
            let _ = editor.append_history(path);
        }
        match run_entry(shell, &(entry + "\n")) {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(())) => return Ok(()),
            Err(error) => match error.downcast_ref() {
                Some(Stop::Interrupted) => note!("\nCancelled."),
                Some(Stop::ClosedPipe) => return Err(error),
                None => note_error(&error),
            },
        }
    }
}

fn run_entry(shell: &mut Shell, entry: &str) -> Result<ControlFlow<()>> {
    let _busy = interrupt::Busy::start();
    let mut script = Script::new(None);
    for line in entry.split_inclusive('\n') {
        if shell.run_line(&mut script, line)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
