//! The shell's own commands, which start with a dot.

use std::ops::ControlFlow;

use arrow::datatypes::{Field, SchemaRef};
use basalt_engine::column_type_name;

use super::Shell;
use crate::console::say;
use crate::error::Result;

const HELP: &str = "\
.tables          List the tables
.schema [TABLE]  Show the columns of a table, or of all tables
.timer [on|off]  Show each statement's time and where it ran
.help            Show this text
.quit            Leave, as Ctrl-D does

End SQL with a semicolon. Ctrl-C cancels the running statement, or drops the one being typed.
EXPLAIN shows where each operator runs, and SET basalt.device = 'cpu' (or gpu, both, auto) chooses.";

/// What other shells call these commands.
const SYNONYMS: [(&str, &str); 7] = [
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
        match (usual_name(command), argument.trim()) {
            (".quit" | ".exit", "") => return Ok(ControlFlow::Break(())),
            (".help", "") => say!("{HELP}")?,
            (".tables", "") => self.database.tables()?.iter().try_for_each(|(name, _)| say!("{name}"))?,
            (".schema", "") => self.database.tables()?.iter().try_for_each(print_definition)?,
            (".schema", name) => print_definition(&self.table(name.trim_matches('"'))?)?,
            (".timer", "") => self.timer = !self.timer,
            (".timer", "on") => self.timer = true,
            (".timer", "off") => self.timer = false,
            (".timer", other) => return Err(format!(".timer takes on or off, not {other}").into()),
            (".quit" | ".exit" | ".help" | ".tables", _) => {
                return Err(format!("{command} takes no argument").into());
            }
            _ => return Err(format!("unknown command {command}: .help lists them").into()),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn table(&self, name: &str) -> Result<(String, SchemaRef)> {
        let snapshot = self.database.store().try_snapshot()?;
        let table = snapshot.table(name).ok_or_else(|| basalt_store::Error::NoSuchTable(name.to_owned()))?;
        Ok((table.name().to_owned(), table.schema().clone()))
    }
}

fn print_definition((name, schema): &(String, SchemaRef)) -> Result<()> {
    let definition = |field: &Field| {
        let constraint = if field.is_nullable() { "" } else { " NOT NULL" };
        format!("    {} {}{constraint}", identifier(field.name()), column_type_name(field))
    };
    let columns: Vec<String> = schema.fields().iter().map(|field| definition(field)).collect();
    say!("CREATE TABLE {} (\n{}\n);", identifier(name), columns.join(",\n"))
}

/// Quoted unless it is a plain lower-case word.
fn identifier(name: &str) -> String {
    let starts_word = |character: char| character.is_ascii_lowercase() || character == '_';
    if name.starts_with(starts_word) && name.chars().all(|next| starts_word(next) || next.is_ascii_digit()) {
        return name.to_owned();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}
