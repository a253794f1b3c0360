//! What a statement is to the protocol. Its first words tell: the engine parses all but the server's own.

use basalt_engine::sqlstate;

use super::{
    copy::{self, Options},
    cursor::Step,
    fault::{Fault, Result},
    words::{Sql, Words},
};

pub(super) enum Command {
    Empty,
    Engine(Sql, Verb),
    /// With its modes.
    Begin {
        sql: Sql,
        tag: &'static str,
        modes: String,
    },
    /// COMMIT or ROLLBACK, with what follows that word.
    End {
        commits: bool,
        rest: String,
    },
    Declare {
        name: String,
        query: Sql,
        is_binary: bool,
        is_held: bool,
    },
    Fetch {
        name: String,
        step: Step,
        is_move: bool,
    },
    /// `None` is all of them.
    Close(Option<String>),
    Prepare {
        name: String,
        types: Vec<String>,
        sql: Sql,
        verb: Verb,
    },
    Execute {
        name: String,
        arguments: Option<Sql>,
    },
    Deallocate(Option<String>),
    DiscardAll,
    /// One that forgets a kind of thing that Basalt never has, with its tag.
    Nothing(String),
    /// The statement is without its options.
    CopyIn(Sql, Options),
    /// With the query for its rows.
    CopyOut(Sql, Options),
}

/// The words of a statement that its tag repeats.
#[derive(Clone)]
pub(super) struct Verb(pub String);

impl Verb {
    /// That of a query or a change of rows, which `words` are about to start.
    pub fn of_rows(words: &mut Words) -> Result<Self> {
        let firsts = ["SELECT", "VALUES", "TABLE", "FROM", "(", "WITH", "INSERT", "UPDATE", "DELETE"];
        match words.take_any(&firsts) {
            Some("WITH") => Ok(Self(after_with(words).into())),
            Some(verb @ ("INSERT" | "UPDATE" | "DELETE")) => Ok(Self(verb.into())),
            Some(_) => Ok(Self("SELECT".into())),
            None => Err(words.expected("a query, INSERT, UPDATE or DELETE")),
        }
    }

    /// `count` is of the rows that were sent, and `changed` of those that were written.
    pub fn tag(&self, count: u64, changed: Option<u64>) -> String {
        match (self.0.as_str(), changed) {
            ("INSERT", _) => format!("INSERT 0 {}", changed.unwrap_or(count)),
            ("CREATE TABLE", Some(rows)) => format!("SELECT {rows}"),
            ("SELECT" | "UPDATE" | "DELETE" | "COPY" | "FETCH" | "MOVE", _) => {
                format!("{} {}", self.0, changed.unwrap_or(count))
            }
            _ => self.0.clone(),
        }
    }

    pub fn is_savepoint(&self) -> bool {
        ["SAVEPOINT", "RELEASE", "ROLLBACK"].contains(&self.0.as_str())
    }

    pub fn only_reads(&self) -> bool {
        ["SELECT", "SHOW", "EXPLAIN", "FETCH"].contains(&self.0.as_str())
    }
}

impl Command {
    pub fn parse(sql: Sql) -> Result<Self> {
        let mut words = Words::new(&sql);
        let first = format!("{:.20}", words.advance()).to_ascii_uppercase();
        let verb = match first.as_str() {
            "BEGIN" | "START" => {
                words.take_any(&["WORK", "TRANSACTION"]);
                let (tag, modes) =
                    (if first == "BEGIN" { "BEGIN" } else { "START TRANSACTION" }, words.rest());
                return Ok(Self::Begin { sql, tag, modes: modes.text });
            }
            "COMMIT" | "END" | "ROLLBACK" | "ABORT" => {
                words.take_any(&["WORK", "TRANSACTION"]);
                if !(first == "ROLLBACK" && words.take("TO")) {
                    let commits = first == "COMMIT" || first == "END";
                    return Ok(Self::End { commits, rest: words.rest().text });
                }
                first
            }
            "DECLARE" => return declare(&mut words),
            "PREPARE" => return prepare(&mut words),
            "FETCH" | "MOVE" | "CLOSE" | "EXECUTE" | "DEALLOCATE" | "DISCARD" | "UNLISTEN" => {
                let command = of_session(&first, &mut words)?;
                return words.end().map(|()| command);
            }
            "COPY" if let Some(command) = copy::parse(&mut words)? => return Ok(command),
            "WITH" | "(" | "VALUES" | "TABLE" | "FROM" => Verb::of_rows(&mut Words::new(&sql))?.0,
            "DESCRIBE" | "DESC" | "SUMMARIZE" => "SELECT".into(),
            "TRUNCATE" => "TRUNCATE TABLE".into(),
            "CREATE" | "ALTER" | "DROP" => {
                while words.take_any(&["OR", "REPLACE", "UNIQUE"]).is_some() {}
                let object = if words.take("USER") { "ROLE" } else { words.advance() };
                format!("{first} {object:.20}").to_ascii_uppercase()
            }
            _ => first,
        };
        Ok(Self::Engine(sql, Verb(verb)))
    }

    /// The part that may have parameters.
    pub fn to_prepare(&self) -> Option<&Sql> {
        match self {
            Self::Engine(sql, _) | Self::Declare { query: sql, .. } => Some(sql),
            _ => None,
        }
    }

    /// Whether it can run in a transaction that has failed.
    pub fn ends_failure(&self) -> bool {
        match self {
            Self::Engine(_, verb) => verb.0 == "ROLLBACK",
            other => matches!(other, Self::End { .. } | Self::Empty),
        }
    }
}

/// The verb of the statement that the queries of a WITH are for.
fn after_with(words: &mut Words) -> &'static str {
    while !words.peek().is_empty() {
        if !matches!(words.group(), Ok(Some(_))) {
            words.advance();
        } else if let Some(verb) = words.take_any(&["SELECT", "INSERT", "UPDATE", "DELETE"]) {
            return verb;
        }
    }
    "SELECT"
}

fn declare(words: &mut Words) -> Result<Command> {
    let (name, mut is_binary) = (words.name()?, false);
    while let Some(option) = words.take_any(&["BINARY", "ASENSITIVE", "INSENSITIVE", "NO", "SCROLL"]) {
        match option {
            "NO" => words.expect("SCROLL")?,
            "SCROLL" => return Err(Fault::unsupported("a cursor that can SCROLL back")),
            _ => is_binary |= option == "BINARY",
        }
    }
    words.expect("CURSOR")?;
    let hold = words.take_any(&["WITH", "WITHOUT"]);
    hold.map_or(Ok(()), |_| words.expect("HOLD"))?;
    words.expect("FOR")?;
    let (query, no_query) = (words.rest(), words.expected("a query"));
    if !Verb::of_rows(words)?.only_reads() {
        return Err(no_query);
    }
    Ok(Command::Declare { name, query, is_binary, is_held: hold == Some("WITH") })
}

fn prepare(words: &mut Words) -> Result<Command> {
    let name = words.name()?;
    let types = words.group()?.into_iter().flatten().map(|bytes| words.sql.text[bytes].into()).collect();
    words.expect("AS")?;
    Ok(Command::Prepare { name, types, sql: words.rest(), verb: Verb::of_rows(words)? })
}

fn of_session(verb: &str, words: &mut Words) -> Result<Command> {
    let name_or_all = |words: &mut Words| (!words.take("ALL")).then(|| words.name()).transpose();
    Ok(match verb {
        "FETCH" | "MOVE" => {
            let step = step(words)?;
            words.take_any(&["FROM", "IN"]);
            Command::Fetch { name: words.name()?, step, is_move: verb == "MOVE" }
        }
        "CLOSE" => Command::Close(name_or_all(words)?),
        "EXECUTE" => Command::Execute { name: words.name()?, arguments: words.inner()? },
        "DEALLOCATE" => {
            words.take("PREPARE");
            Command::Deallocate(name_or_all(words)?)
        }
        "DISCARD" => match words.take_any(&["ALL", "PLANS", "SEQUENCES", "TEMP", "TEMPORARY"]) {
            Some("ALL") => Command::DiscardAll,
            Some(what) => Command::Nothing(format!("DISCARD {}", what.trim_end_matches("ORARY"))),
            None => return Err(words.expected("ALL, PLANS, SEQUENCES or TEMP")),
        },
        _ => {
            words.advance();
            Command::Nothing(verb.into())
        }
    })
}

fn step(words: &mut Words) -> Result<Step> {
    let way =
        words.take_any(&["NEXT", "FIRST", "FORWARD", "ABSOLUTE", "RELATIVE", "BACKWARD", "PRIOR", "LAST"]);
    let count = if words.take("ALL") { Some(i64::MAX) } else { words.number()? };
    match (way, count.map(u64::try_from)) {
        (Some("BACKWARD" | "PRIOR" | "LAST"), _) | (_, Some(Err(_))) => Err(only_forward()),
        (Some("FIRST"), None) => Ok(Step::To(1)),
        (Some("ABSOLUTE"), Some(Ok(row))) => Ok(Step::To(row)),
        (Some("RELATIVE"), Some(Ok(rows))) => Ok(Step::By(rows)),
        (None | Some("NEXT" | "FORWARD"), None) => Ok(Step::Over(1)),
        (None | Some("FORWARD"), Some(Ok(rows))) => Ok(Step::Over(rows)),
        _ => Err(words.expected("a direction and its count")),
    }
}

pub(super) fn only_forward() -> Fault {
    Fault::new(sqlstate::WRONG_STATE, "a cursor can only go forward")
}
