//! The shell's own commands, which start with a dot.

use std::ops::ControlFlow;
use std::path::Path;

use arrow::datatypes::{Field, SchemaRef};
use basalt_engine::column_type_name;
use basalt_engine::vocabulary::did_you_mean;
use clap::ValueEnum;

use super::{Input, Shell};
use crate::console::say;
use crate::error::Result;
use crate::output::{Format, Sink};

/// Each command's name, its argument and its effect.
const COMMANDS: [(&str, &str, &str); 9] = [
    (".tables", "", "List the tables"),
    (".schema", "[TABLE]", "Show the columns of a table, or of all tables"),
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
        ".read" | ".output" => Argument::Path,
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
const SYNONYMS: [(&str, &str); 8] = [
    (".exit", ".quit"),
    ("exit", ".quit"),
    ("quit", ".quit"),
    (r"\q", ".quit"),
    ("help", ".help"),
    (r"\?", ".help"),
    (r"\dt", ".tables"),
    (r"\d", ".schema"),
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
                self.database.tables()?.iter().try_for_each(|(name, _)| self.out.put_line(name))?
            }
            (".schema", "") => {
                self.database.tables()?.iter().try_for_each(|table| self.out.put_line(&definition(table)))?
            }
            (".schema", name) => self.out.put_line(&definition(&self.table(name)?))?,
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
            _ => {
                let advice = did_you_mean(command, names());
                return Err(format!("unknown command {command}: .help lists them{advice}").into());
            }
        }
        Ok(ControlFlow::Continue(()))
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

    fn table(&self, name: &str) -> Result<(String, SchemaRef)> {
        let snapshot = self.database.store().try_snapshot()?;
        let table = snapshot.table(name).ok_or_else(|| {
            let advice = did_you_mean(name, snapshot.tables().map(|table| table.name()));
            format!("{}{advice}", basalt_store::Error::NoSuchTable(name.to_owned()))
        })?;
        Ok((table.name().to_owned(), table.schema().clone()))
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
        say!("{:17}{effect}", format!("{name} {argument}"))?;
    }
    say!("\n{ADVICE}")
}

fn definition((name, schema): &(String, SchemaRef)) -> String {
    let definition = |field: &Field| {
        let constraint = if field.is_nullable() { "" } else { " NOT NULL" };
        format!("    {} {}{constraint}", identifier(field.name()), column_type_name(field))
    };
    let columns: Vec<String> = schema.fields().iter().map(|field| definition(field)).collect();
    format!("CREATE TABLE {} (\n{}\n);", identifier(name), columns.join(",\n"))
}

/// Quoted unless it is a plain lower-case word.
pub(super) fn identifier(name: &str) -> String {
    let starts_word = |character: char| character.is_ascii_lowercase() || character == '_';
    if name.starts_with(starts_word) && name.chars().all(|next| starts_word(next) || next.is_ascii_digit()) {
        return name.to_owned();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}
