//! Runs SQL from arguments, files, piped input or a terminal.

mod catalog;
mod commands;
mod completion;
mod editor;
mod interactive;
pub mod interrupt;
mod progress;
mod schema;
mod statement;
mod tokens;

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use basalt_engine::{Database, Options, Session};

use self::progress::ProgressBar;
use crate::args::Devices;
use crate::cluster::ClusterArgs;
use crate::console::note;
use crate::doctor;
use crate::error::{Result, cannot};
use crate::output::{Format, Sink};
use crate::script::Script;

const USUAL_MAX_ROWS: usize = 40;

#[derive(clap::Args)]
pub struct ShellArgs {
    /// The database folder, created if missing. Without it, tables live in memory
    database: Option<PathBuf>,
    /// Run SQL and exit. May be repeated
    #[arg(short = 'c', value_name = "SQL", allow_hyphen_values = true)]
    pub sql: Vec<String>,
    /// Run a file of SQL and exit. May be repeated
    #[arg(short = 'f', value_name = "FILE")]
    pub file: Vec<PathBuf>,
    /// How to print results
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub enum Input {
    Sql(String),
    File(PathBuf),
}

/// A script's name for errors, and its bytes.
type Reader = (Option<String>, Box<dyn Read + Send>);

impl Input {
    fn open(&self) -> Result<Reader> {
        Ok(match self {
            Input::Sql(sql) => (None, Box::new(io::Cursor::new(sql.clone()))),
            Input::File(path) => {
                let file = File::open(path).map_err(cannot("read", path))?;
                if path == "/dev/stdin" {
                    basalt_import::take_standard_input();
                }
                (Some(path.display().to_string()), Box::new(file))
            }
        })
    }
}

pub fn run(args: &ShellArgs, inputs: &[Input], devices: &Devices) -> Result<()> {
    // A mistyped file name should stop the run before anything is changed.
    let mut readers = inputs.iter().map(Input::open).collect::<Result<Vec<_>>>()?;
    let is_interactive = inputs.is_empty() && io::stdin().is_terminal();
    if is_interactive {
        doctor::offer_nvrtc(devices.device);
    } else if inputs.is_empty() {
        basalt_import::take_standard_input();
        readers.push((Some("stdin".to_owned()), Box::new(io::stdin())));
    }

    if let Some(path) = args.database.as_deref().filter(|path| !path.is_dir())
        && let Some(option) = option_meant(path)
    {
        let problem = "is taken for a database folder, and there is none of that name";
        return Err(format!("'{}' {problem}; to run it, put {option} before it", path.display()).into());
    }
    let options = args.cluster.added_to(devices.options())?;
    let (database, place) = open(args.database.as_deref(), options.clone())?;
    let mut session = database.session();
    let mut shell = Shell {
        progress: ProgressBar::new(&mut session),
        database,
        session,
        options,
        out: Sink::stdout()?,
        format: args.format,
        max_rows: USUAL_MAX_ROWS,
        timer: false,
        is_interactive,
        open_scripts: 0,
    };
    if is_interactive {
        note!("Basalt {}. {place} Type .help for help.", env!("CARGO_PKG_VERSION"));
        return interactive::run(&mut shell);
    }
    for reader in readers {
        if shell.run_script(reader)?.is_break() {
            break;
        }
    }
    Ok(())
}

/// A database, and a sentence that says where it is.
fn open(path: Option<&Path>, options: Options) -> Result<(Database, String)> {
    let Some(path) = path else {
        return Ok((Database::in_memory(options)?, "Tables live in memory until you quit.".to_owned()));
    };
    if path.is_file() {
        let (path, quoted) = (path.display(), path.to_string_lossy().replace('\'', "''"));
        let advice = format!("to query it, run `basalt` alone and type SELECT * FROM '{quoted}';");
        return Err(format!("{path} is not a Basalt database, which is a folder: {advice}").into());
    }
    let done = if path.exists() { "Opened" } else { "Created the database" };
    Ok((Database::open(path, options)?, format!("{done} {}.", path.display())))
}

/// The option that was left out, if `path` looks like SQL or like a script.
fn option_meant(path: &Path) -> Option<&'static str> {
    const VERBS: [&str; 15] = [
        "select",
        "with",
        "values",
        "explain",
        "create",
        "insert",
        "drop",
        "set",
        "show",
        "describe",
        "update",
        "delete",
        "alter",
        "from",
        "summarize",
    ];
    let text = path.to_string_lossy().to_ascii_lowercase();
    let first_word = text.trim_start_matches([' ', '\n', '(']).split_once([' ', '\n', '\t', '(', '*']);
    if first_word.is_some_and(|(word, _)| VERBS.contains(&word)) || text.trim_end().ends_with(';') {
        return Some("-c");
    }
    text.ends_with(".sql").then_some("-f")
}

struct Shell {
    database: Database,
    session: Session,
    /// For the next database.
    options: Options,
    progress: ProgressBar,
    out: Sink,
    format: Format,
    /// The most rows of a table on a terminal.
    max_rows: usize,
    timer: bool,
    is_interactive: bool,
    /// How deeply `.read` is nested.
    open_scripts: usize,
}

impl Drop for Shell {
    fn drop(&mut self) {
        if self.session.in_transaction() {
            note!("note: the open transaction was rolled back, as no COMMIT ended it");
        }
    }
}

impl Shell {
    /// Stops at the first error. `Break` is `.quit`.
    fn run_script(&mut self, (name, bytes): Reader) -> Result<ControlFlow<()>> {
        let mut script = Script::new(name.clone());
        let unreadable = |number: u64, cause| {
            format!("cannot read line {number} of {}: {cause}", name.as_deref().unwrap_or("the SQL"))
        };
        let mut reader = BufReader::new(basalt_import::decoded(bytes).map_err(|cause| unreadable(1, cause))?);
        let mut line = String::new();
        for number in 1u64.. {
            line.clear();
            let read = reader.read_line(&mut line).map_err(|cause| unreadable(number, cause))?;
            if read == 0 {
                break;
            }
            // Some editors start a file with a byte order mark.
            let line = if number == 1 { line.trim_start_matches('\u{feff}') } else { &line };
            if self.run_line(&mut script, line)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        if let Some(statement) = script.unfinished() {
            self.run_statement(&script, statement)?;
        }
        Ok(ControlFlow::Continue(()))
    }

    fn run_line(&mut self, script: &mut Script, line: &str) -> Result<ControlFlow<()>> {
        if script.unfinished().is_none() && commands::is_command(line) {
            script.push("\n"); // The line still counts in the places of errors.
            return self.run_command(line);
        }
        for statement in script.push(line) {
            self.run_statement(script, statement)?;
        }
        Ok(ControlFlow::Continue(()))
    }
}
