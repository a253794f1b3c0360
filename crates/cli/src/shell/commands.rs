//! The shell's own commands, which start with a dot.

use std::ops::ControlFlow;
use std::path::Path;

use basalt_column::same_name;
use basalt_engine::vocabulary::did_you_mean;
use clap::ValueEnum;

use super::{Input, ProgressBar, Shell, interrupt, schema};
use crate::console::{note, say};
use crate::error::Result;
use crate::output::{Format, Sink};

/// Each command's name, its argument and its effect.
const COMMANDS: [(&str, &str, &str); 10] = [
    (".open", "[DATABASE]", "Change to another database, or to a new one in memory"),
    (".tables", "", "List the tables and views"),
    (".schema", "[TABLE]", "Show the definition of a table or view, or of all"),
    (".read", "FILE", "Run a file of SQL"),
    (".output", "[FILE]", "Send results to a file, or to standard output again"),
    (".mode", "[FORMAT]", "Print results as table, csv, json, markdown or line"),
    (".maxrows", "[N]", "Show up to N rows of a table on the terminal"),
    (".timer", "[on|off]", "Show each statement's time and where it ran"),
    (".help", "", "Show this text"),
    (".quit", "", "Leave, as Ctrl-D does"),
];

const ADVICE: &str = "\
End SQL with a semicolon. Tab completes names, and Ctrl-R searches the history.
Ctrl-C cancels the running statement, or drops the one being typed.
DESCRIBE and SUMMARIZE take a table or a query. EXPLAIN shows where each operator
runs, and SET basalt.device = 'cpu' (or gpu, both, auto) chooses.";

/// Stops a script that reads itself.
const MAX_OPEN_SCRIPTS: usize = 32;

/// What can be completed after a command.
pub(super) enum Argument {
    Path,
    Table,
    OneOf(Vec<String>),
    Other,
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    COMMANDS.iter().map(|command| command.0)
}

pub(super) fn argument(command: &str) -> Argument {
    match command {
        ".open" | ".read" | ".output" => Argument::Path,
        ".schema" => Argument::Table,
        ".mode" => Argument::OneOf(Format::value_variants().iter().map(format_name).collect()),
        ".timer" => Argument::OneOf(vec!["on".into(), "off".into()]),
        _ => Argument::Other,
    }
}

fn format_name(format: &Format) -> String {
    format.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

/// What other shells call these commands.
const SYNONYMS: [(&str, &str); 11] = [
    (".exit", ".quit"),
    ("exit", ".quit"),
    ("quit", ".quit"),
    (r"\q", ".quit"),
    ("help", ".help"),
    (r"\?", ".help"),
    (r"\dt", ".tables"),
    (r"\d", ".schema"),
    (r"\i", ".read"),
    (r"\o", ".output"),
    (r"\timing", ".timer"),
];

/// Commands of other shells, and what does their job here.
const REPLACED: [(&str, &str); 3] = [
    (".headers", "results always have a header, but COPY (query) TO STDOUT (HEADER false) writes none"),
    (".import", "use CREATE TABLE name AS FROM 'file', or COPY name FROM 'file'"),
    (".once", "use COPY (query) TO 'file', or .output"),
];

fn usual_name(command: &str) -> &str {
    SYNONYMS.iter().find(|names| names.0.eq_ignore_ascii_case(command)).map_or(command, |names| names.1)
}

/// Whether a line between statements is a command.
pub(super) fn is_command(line: &str) -> bool {
    usual_name(line.trim().trim_end_matches(';')).starts_with(['.', '\\'])
}

impl Shell {
    pub(super) fn run_command(&mut self, line: &str) -> Result<ControlFlow<()>> {
        let line = line.trim().trim_end_matches(';');
        let (command, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match (usual_name(command), unquoted(argument.trim())) {
            (".quit", "") => return Ok(ControlFlow::Break(())),
            (".help", "") => print_help()?,
            (".tables", "") => {
                self.session.tables()?.iter().try_for_each(|(name, _)| self.out.put_line(name))?
            }
            (".open", "" | ":memory:") => self.change_database(None)?,
            (".open", path) => self.change_database(Some(Path::new(path)))?,
            (".headers" | ".header", "on") => {}
            (".schema", name) => self.schema(name)?,
            (".read", "") => return Err(".read takes the name of a file".into()),
            (".read", path) => return self.read(path),
            (".output", "" | "stdout") => self.out = Sink::stdout()?,
            (".output", path) => self.out = Sink::create(Path::new(path))?,
            (".mode", "") => say!("{}", format_name(&self.format))?,
            (".mode", name) => self.format = parse_format(name)?,
            (".maxrows", "") => say!("{}", self.max_rows)?,
            (".maxrows", number) => {
                let rows = number.parse().ok().filter(|&rows| rows > 0);
                self.max_rows =
                    rows.ok_or_else(|| format!(".maxrows takes a number above 0, not {number}"))?;
            }
            (".timer", "") => self.timer = !self.timer,
            (".timer", "on") => self.timer = true,
            (".timer", "off") => self.timer = false,
            (".timer", other) => return Err(format!(".timer takes on or off, not {other}").into()),
            (".quit" | ".help" | ".tables", _) => return Err(format!("{command} takes no argument").into()),
            (name, _) if let Some((_, advice)) = REPLACED.iter().find(|other| other.0 == name) => {
                return Err(format!("there is no command {name}: {advice}").into());
            }
            _ => {
                let advice = did_you_mean(command, names());
                return Err(format!("unknown command {command}: .help lists them{advice}").into());
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn change_database(&mut self, path: Option<&Path>) -> Result<()> {
        if self.session.in_transaction() {
            return Err(".open would undo the open transaction: first COMMIT or ROLLBACK".into());
        }
        // Other shells have options here, which are not to become folders.
        if let Some(option) = path.and_then(Path::to_str).filter(|path| path.starts_with('-')) {
            return Err(format!(".open takes a folder and no options, not {option}").into());
        }
        let (database, place) = super::open(path, self.options.clone())?;
        (self.session, self.database) = (database.session(), database);
        self.progress = ProgressBar::new(&mut self.session);
        interrupt::aim_at(self.session.canceller());
        if self.is_interactive {
            note!("{place}");
        }
        Ok(())
    }

    fn read(&mut self, path: &str) -> Result<ControlFlow<()>> {
        if self.open_scripts == MAX_OPEN_SCRIPTS {
            return Err(format!("cannot read {path}: .read nests more than {MAX_OPEN_SCRIPTS} deep").into());
        }
        let input = Input::File(path.into());
        let reader = input.open()?;
        self.open_scripts += 1;
        let flow = self.run_script(reader);
        self.open_scripts -= 1;
        flow
    }

    /// Of all tables and views, if `name` is empty.
    fn schema(&mut self, name: &str) -> Result<()> {
        let (snapshot, tables) = (self.session.latest_snapshot()?, self.session.tables()?);
        let wanted: Vec<_> =
            tables.iter().filter(|table| name.is_empty() || same_name(&table.0, name)).collect();
        if wanted.is_empty() && !name.is_empty() {
            let advice = did_you_mean(name, tables.iter().map(|table| table.0.as_str()));
            return Err(format!("{}{advice}", basalt_store::Error::NoSuchTable(name.to_owned())).into());
        }
        wanted
            .iter()
            .try_for_each(|(name, columns)| self.out.put_line(&schema::statement(&snapshot, name, columns)))
    }
}

fn unquoted(text: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

fn parse_format(name: &str) -> Result<Format> {
    let known: Vec<String> = Format::value_variants().iter().map(format_name).collect();
    Format::from_str(name, true)
        .map_err(|_| format!(".mode takes one of {}, not {name}", known.join(", ")).into())
}

fn print_help() -> Result<()> {
    for (name, argument, effect) in COMMANDS {
        say!("{:18}{effect}", format!("{name} {argument}"))?;
    }
    say!("\n{ADVICE}")
}
