//! Running one statement, by whichever kind of query it came.

use std::sync::Arc;

use basalt_engine::{
    Outcome, Prepared, RowStream, Value,
    arrow::{array::RecordBatch, datatypes::SchemaRef},
    sqlstate,
};

use super::{
    backend::Backend,
    command::{Command, Verb},
    cursor::{Cursor, Step},
    extended::{Life, Portal, Stage, Statement},
    fault::{Fault, Result},
    values::{Formats, write_row},
    words::{Sql, Words},
};

/// A prepared statement, and the values of its parameters.
pub(super) type Bound<'a> = (&'a Prepared, &'a [Value]);

/// Where a statement stands among those that succeed or fail together.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Last,
    BeforeOthers,
    /// The client's next messages tell.
    Unknown,
}

/// A statement that has started, and may have rows to send.
pub(super) struct Reply {
    pub verb: Verb,
    pub changed: Option<u64>,
    pub rows: Rows,
}

pub(super) enum Rows {
    None,
    Own(Box<Cursor>),
    /// At most so many of the cursor of this name.
    Fetched(String, u64),
}

impl Reply {
    fn plain(tag: &str) -> Self {
        Self { verb: Verb(tag.into()), changed: None, rows: Rows::None }
    }

    fn counted(verb: &str, rows: u64) -> Self {
        Self { changed: Some(rows), ..Self::plain(verb) }
    }
}

fn needs_transaction(what: &str) -> Fault {
    Fault::new(sqlstate::NO_TRANSACTION, format!("{what} needs a transaction: start one with BEGIN"))
}

impl Backend {
    pub fn check_usable(&self, ends_failure: bool) -> Result<()> {
        if self.session.is_aborted() && !ends_failure {
            let message = "the transaction is aborted, as a statement in it failed: end it with ROLLBACK";
            return Err(Fault::new(sqlstate::ABORTED_TRANSACTION, message));
        }
        Ok(())
    }

    pub fn start(&mut self, command: &Command, bound: Option<Bound>, place: Place) -> Result<Reply> {
        self.link.check()?;
        self.check_usable(command.ends_failure())?;
        Ok(match command {
            Command::Empty => Reply::plain(""),
            Command::Nothing(tag) => Reply::plain(tag),
            Command::Engine(sql, verb) => {
                if verb.is_savepoint() && self.is_implicit {
                    return Err(needs_transaction("a savepoint"));
                }
                if lasts(sql, verb) {
                    self.join_others(place)?;
                }
                let Outcome { rows, changed, .. } = self.run(sql, bound)?;
                if verb.is_savepoint() {
                    self.follow_savepoints(verb.0 == "ROLLBACK");
                }
                let rows = rows.map_or(Rows::None, |rows| Rows::Own(Cursor::new(rows).into()));
                Reply { verb: verb.clone(), changed, rows }
            }
            Command::Begin { sql, tag, modes } => {
                if !self.is_implicit {
                    self.run(sql, None)?;
                } else if !modes.is_empty() {
                    self.run(&Sql::made(format!("SET TRANSACTION {modes}")), None)?;
                }
                self.is_implicit = false;
                Reply::plain(tag)
            }
            Command::End { commits, rest } => {
                let commits = *commits && !self.session.is_aborted();
                self.end_transaction(commits, rest)?;
                Reply::plain(if commits { "COMMIT" } else { "ROLLBACK" })
            }
            Command::Declare { name, query, is_binary, is_held } => {
                if !is_held {
                    self.join_others(place)?;
                    self.session
                        .in_transaction()
                        .then_some(())
                        .ok_or_else(|| needs_transaction("a cursor"))?;
                }
                let life = if *is_held { Life::AfterCommit } else { Life::Transaction };
                self.declare(name, query, bound, Formats::all(*is_binary), life)?;
                Reply::plain("DECLARE CURSOR")
            }
            Command::Fetch { name, step, is_move } => self.fetch(name, *step, *is_move)?,
            Command::Close(Some(name)) => self.take_portal(name).map(|_| Reply::plain("CLOSE CURSOR"))?,
            Command::Close(None) => {
                self.portals.clear();
                Reply::plain("CLOSE CURSOR ALL")
            }
            Command::Prepare { name, types, sql, verb } => self
                .prepare(name, types, Command::Engine(sql.clone(), verb.clone()))
                .map(|()| Reply::plain("PREPARE"))?,
            Command::Execute { name, arguments } => {
                let statement = self.statement(name)?;
                let values = arguments.as_ref().map_or(Ok(Vec::new()), |list| self.evaluate(list))?;
                let Some(prepared) = &statement.prepared else {
                    return Err(Fault::unsupported(format!("EXECUTE of a statement such as \"{name}\"")));
                };
                self.start(&statement.command, Some((prepared, &values)), place)?
            }
            Command::Deallocate(Some(name)) => {
                self.statement(name)?;
                self.statements.remove(name);
                Reply::plain("DEALLOCATE")
            }
            Command::Deallocate(None) => {
                self.statements.retain(|name, _| name.is_empty());
                Reply::plain("DEALLOCATE ALL")
            }
            Command::DiscardAll if self.session.in_transaction() => {
                return Err(Fault::new(sqlstate::IN_TRANSACTION, "DISCARD ALL cannot run in a transaction"));
            }
            Command::DiscardAll => {
                self.statements.retain(|name, _| name.is_empty());
                self.portals.clear();
                self.session.execute("RESET ALL")?;
                Reply::plain("DISCARD ALL")
            }
            Command::CopyIn(sql, options) => Reply::counted("COPY", self.copy_in(sql, options)?),
            Command::CopyOut(query, options) => Reply::counted("COPY", self.copy_out(query, options)?),
        })
    }

    /// Begins a transaction for a statement that others follow.
    fn join_others(&mut self, place: Place) -> Result<()> {
        let needs_none = match place {
            Place::Unknown if !self.session.in_transaction() => self.inbox.is_sync_next()?,
            _ => matches!(place, Place::Last),
        };
        if needs_none { Ok(()) } else { self.begin_implicit() }
    }

    pub fn run(&mut self, sql: &Sql, bound: Option<Bound>) -> Result<Outcome<RowStream>> {
        let outcome = match bound {
            Some((prepared, values)) => self.session.run(prepared, values),
            None => self.session.stream(&sql.text),
        };
        let outcome = outcome.map_err(|error| sql.fault(error))?;
        self.metrics.placed(&outcome.placement);
        outcome.notices.iter().try_for_each(|notice| self.outbox.notice(notice))?;
        Ok(outcome)
    }

    /// Returns how many were sent.
    pub fn send_rows(&mut self, reply: &mut Reply, formats: &Formats, most: u64) -> Result<u64> {
        let Self { portals, outbox, link, .. } = self;
        let only_reads = reply.verb.only_reads();
        let mut send = |batch: &RecordBatch| {
            // A write may have been committed, and must not then be called cancelled.
            only_reads.then(|| link.check()).transpose()?;
            outbox.rows(b'D', batch, formats, write_row)
        };
        match &mut reply.rows {
            Rows::None => Ok(0),
            Rows::Own(cursor) => cursor.read(most, &mut send),
            Rows::Fetched(name, left) => {
                let cursor = portals.get_mut(name).and_then(Portal::cursor).ok_or_else(|| no_cursor(name))?;
                let sent = cursor.read(most.min(*left), &mut send);
                // What follows a failure is no part of the result.
                let sent = sent.inspect_err(|_| _ = portals.remove(name))?;
                *left -= sent;
                Ok(sent)
            }
        }
    }

    pub fn schema_of_reply(&mut self, reply: &Reply) -> Option<SchemaRef> {
        match &reply.rows {
            Rows::None => None,
            Rows::Own(cursor) => Some(cursor.schema().clone()),
            Rows::Fetched(name, _) => self.schema_of_cursor(name),
        }
    }

    pub fn schema_of_cursor(&mut self, name: &str) -> Option<SchemaRef> {
        Some(self.portals.get_mut(name)?.cursor()?.schema().clone())
    }

    /// Those of a simple query: text, unless it fetches from a BINARY cursor.
    pub fn usual_formats(&self, reply: &Reply) -> Formats {
        let portal = if let Rows::Fetched(name, _) = &reply.rows { self.portals.get(name) } else { None };
        portal.map_or(Formats::all(false), |portal| portal.formats.clone())
    }

    fn declare(
        &mut self,
        name: &str,
        query: &Sql,
        bound: Option<Bound>,
        formats: Formats,
        life: Life,
    ) -> Result<()> {
        self.check_room_for_portal(name)?;
        let mut rows =
            self.run(query, bound)?.rows.ok_or_else(|| Fault::unsupported("a cursor without rows"))?;
        rows.stop_timer();
        let reply = Reply { rows: Rows::Own(Cursor::new(rows).into()), ..Reply::plain("SELECT") };
        let depth = self.session.savepoints();
        self.portals.insert(name.into(), Portal { stage: Stage::Started(reply), formats, life, depth });
        Ok(())
    }

    fn fetch(&mut self, name: &str, step: Step, is_move: bool) -> Result<Reply> {
        // It stays out if it fails.
        let mut portal = self.take_portal(name)?;
        let cursor = portal.cursor().ok_or_else(|| no_cursor(name))?;
        let most = cursor.approach(step, is_move, &self.link)?;
        let reply = match is_move {
            true => Reply::counted("MOVE", cursor.skip(most, &self.link)?),
            false => Reply { rows: Rows::Fetched(name.into(), most), ..Reply::plain("FETCH") },
        };
        self.portals.insert(name.into(), portal);
        Ok(reply)
    }

    pub fn take_portal(&mut self, name: &str) -> Result<Portal> {
        self.portals.remove(name).ok_or_else(|| no_cursor(name))
    }

    fn prepare(&mut self, name: &str, types: &[String], command: Command) -> Result<()> {
        let typed = |ty| {
            let null = self.session.prepare(&format!("SELECT CAST(NULL AS {ty})"))?;
            Ok(null.schema().map(|schema| schema.field(0).data_type().clone()))
        };
        let types = types.iter().map(typed).collect::<Result<Vec<_>>>()?;
        self.check_room_for_statement(name)?;
        let statement = Statement::new(&mut self.session, command, &types, &[])?;
        self.statements.insert(name.into(), Arc::new(statement));
        Ok(())
    }

    /// The values of a list of expressions.
    fn evaluate(&mut self, list: &Sql) -> Result<Vec<Value>> {
        let rows = self.session.execute(&format!("VALUES ({})", list.text))?.rows;
        let columns = rows.iter().flat_map(|rows| &rows.batches).flat_map(RecordBatch::columns);
        columns.map(|column| Ok(Value::from_array(column, 0)?)).collect()
    }
}

/// Whether a statement leaves anything that the end of a transaction would undo.
fn lasts(sql: &Sql, verb: &Verb) -> bool {
    let mut words = Words::new(sql);
    match verb.0.as_str() {
        "SET" => words.take("SET") && words.take_any(&["LOCAL", "TRANSACTION"]).is_some(),
        "RESET" => false,
        // That function can do what SET LOCAL does.
        "SELECT" => std::iter::repeat_with(|| words.advance())
            .take_while(|word| !word.is_empty())
            .any(|word| word.eq_ignore_ascii_case("set_config")),
        _ => !verb.only_reads() && !verb.is_savepoint(),
    }
}

fn no_cursor(name: &str) -> Fault {
    Fault::new(sqlstate::UNDEFINED_CURSOR, format!("there is no cursor or portal \"{name}\""))
}
