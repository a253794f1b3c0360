//! A connection's thread: its loop over messages, simple queries, and the transactions that the protocol implies.
//!
//! The statements of one simple query, or those before one Sync, are a transaction. It is begun only by a write
//! that is not the last of them, so a lone write takes its turn among the writers and meets no conflict.

use std::{collections::HashMap, sync::Arc, time::Instant};

use basalt_engine::{Session, sqlstate};
use pgwire::messages::{
    PgWireFrontendMessage as Message,
    response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus},
};

use super::{
    Limits,
    command::Command,
    execute::{Place, Reply},
    extended::{Life, Portal, Statement},
    fault::{Fault, Result},
    inbox::{Frame, Inbox},
    link::{Link, Pause},
    outbox::Outbox,
    settings::{self, Reported},
    words::Sql,
};
use crate::metrics::Metrics;

pub(super) struct Backend {
    pub session: Session,
    pub link: Arc<Link>,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub metrics: Arc<Metrics>,
    pub limits: Limits,
    pub statements: HashMap<String, Arc<Statement>>,
    /// Cursors too.
    pub portals: HashMap<String, Portal>,
    /// Whether the session's transaction is one that the client did not begin.
    pub is_implicit: bool,
    /// When work on the present statement began.
    pub started: Instant,
    reported: Reported,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Ready,
    BeforeSync,
    /// After an error in an extended query.
    SkippingToSync,
}

impl Backend {
    pub fn new(
        session: Session,
        link: Arc<Link>,
        inbox: Inbox,
        outbox: Outbox,
        metrics: Arc<Metrics>,
        limits: Limits,
    ) -> Self {
        let (statements, portals, is_implicit, reported) = Default::default();
        let (started, phase) = (Instant::now(), Phase::Ready);
        Self {
            session,
            link,
            inbox,
            outbox,
            metrics,
            limits,
            statements,
            portals,
            is_implicit,
            started,
            reported,
            phase,
        }
    }

    pub fn converse(mut self, parameters: &HashMap<String, String>) {
        let ended = self.answer_all(parameters);
        // Whoever sees the connection end can count on the rollback.
        drop((self.portals, self.session));
        if let Err(fault) = ended {
            tracing::info!(sqlstate = fault.sqlstate, "connection ended");
            _ = self.outbox.send(fault.fatal().response()).and_then(|()| self.outbox.flush());
        }
        self.outbox.close();
    }

    fn answer_all(&mut self, parameters: &HashMap<String, String>) -> Result<()> {
        settings::start(&mut self.session, parameters, &mut self.outbox)?;
        self.ready()?;
        loop {
            let frame = self.next_frame()?;
            let ends_turn = match (frame.kind(), self.phase) {
                (b'X', _) => return Ok(()),
                (b'S', _) => true,
                // A COPY that has failed may still have data on the way.
                (_, Phase::SkippingToSync) | (b'd' | b'c' | b'f', _) => continue,
                (kind, _) => kind == b'Q',
            };
            (self.phase, self.started) = (Phase::BeforeSync, Instant::now());
            if let Err(fault) = frame.decode().and_then(|message| self.answer(message)) {
                self.fail(fault)?;
            }
            if ends_turn {
                self.ready()?;
            } else if self.phase == Phase::SkippingToSync {
                self.outbox.flush()?;
            }
        }
    }

    fn next_frame(&mut self) -> Result<Frame> {
        let in_transaction = self.session.in_transaction();
        let patience = self.limits.idle_in_transaction.filter(|_| in_transaction);
        let deadline = patience.and_then(|patience| Instant::now().checked_add(patience));
        let is_idle = self.phase == Phase::Ready && !in_transaction;
        let frame =
            self.inbox.next(if is_idle { Pause::Idle } else { Pause::BetweenStatements }, deadline)?;
        frame.ok_or_else(|| {
            let message = "the connection was idle in a transaction for too long, and that was rolled back";
            Fault::new(sqlstate::IDLE_IN_TRANSACTION, message)
        })
    }

    fn answer(&mut self, message: Message) -> Result<()> {
        match message {
            Message::Query(query) => self.simple_query(&query.query),
            Message::Parse(parse) => self.parse(parse),
            Message::Bind(bind) => self.bind(bind),
            Message::Describe(describe) => self.describe(describe),
            Message::Execute(execute) => self.execute(execute),
            Message::Close(close) => self.close(close),
            Message::Flush(_) => self.outbox.flush(),
            _ => self.commit_implicit(),
        }
    }

    fn simple_query(&mut self, text: &str) -> Result<()> {
        self.statements.remove("");
        self.portals.remove("");
        let commands = Sql::split(text).into_iter().map(Command::parse).collect::<Result<Vec<_>>>()?;
        if commands.is_empty() {
            self.commit_implicit()?;
            return self.outbox.send(EmptyQueryResponse::new());
        }
        for (number, command) in (1..).zip(&commands) {
            let is_last = number == commands.len();
            let mut reply =
                self.start(command, None, if is_last { Place::Last } else { Place::BeforeOthers })?;
            let formats = self.usual_formats(&reply);
            if let Some(schema) = self.schema_of_reply(&reply) {
                self.outbox.describe(&schema, &formats)?;
            }
            let sent = self.send_rows(&mut reply, &formats, u64::MAX)?;
            // The last tag tells the client that all went well.
            if is_last {
                self.commit_implicit()?;
            }
            self.complete(&reply, sent)?;
        }
        Ok(())
    }

    pub fn complete(&mut self, reply: &Reply, sent: u64) -> Result<()> {
        self.session.take_requested_settings(true)?;
        let (tag, elapsed) = (reply.verb.tag(sent, reply.changed), self.started.elapsed());
        self.started += elapsed;
        self.metrics.statement(None, elapsed, reply.changed.unwrap_or(sent));
        tracing::debug!(tag, seconds = elapsed.as_secs_f64(), "statement");
        self.outbox.send(CommandComplete::new(tag))
    }

    /// Reports an error that the connection survives, and passes on any other.
    fn fail(&mut self, fault: Fault) -> Result<()> {
        let elapsed = self.started.elapsed();
        self.metrics.statement(Some(&fault.sqlstate), elapsed, 0);
        tracing::debug!(sqlstate = fault.sqlstate, seconds = elapsed.as_secs_f64(), "statement");
        let fault = self.link.ending().unwrap_or(fault);
        if fault.is_fatal {
            return Err(fault);
        }
        self.link.forget_cancel();
        self.session.abort();
        self.session.take_requested_settings(false)?;
        if self.is_implicit {
            self.end_transaction(false, "")?;
        } else if !self.session.in_transaction() {
            self.close_portals(false);
        }
        self.phase = Phase::SkippingToSync;
        self.outbox.send(fault.response())
    }

    fn ready(&mut self) -> Result<()> {
        let status = match (self.session.in_transaction(), self.session.is_aborted()) {
            (_, true) => TransactionStatus::Error,
            (true, _) => TransactionStatus::Transaction,
            _ => {
                self.close_portals(true);
                TransactionStatus::Idle
            }
        };
        self.phase = Phase::Ready;
        self.link.forget_cancel();
        self.reported.send_changes(&self.session, &mut self.outbox)?;
        self.outbox.send(ReadyForQuery::new(status))?;
        self.outbox.flush()
    }

    /// Unless there is a transaction already.
    pub fn begin_implicit(&mut self) -> Result<()> {
        if !self.session.in_transaction() {
            self.session.execute("BEGIN")?;
            self.is_implicit = true;
        }
        Ok(())
    }

    fn commit_implicit(&mut self) -> Result<()> {
        if self.is_implicit {
            self.link.ending().map_or(Ok(()), Err)?;
            self.end_transaction(true, "")?;
        }
        Ok(())
    }

    /// `rest` follows the verb.
    pub fn end_transaction(&mut self, commits: bool, rest: &str) -> Result<()> {
        let ended = self.session.execute(&format!("{} {rest}", if commits { "COMMIT" } else { "ROLLBACK" }));
        if ended.is_ok() || !self.session.in_transaction() {
            self.is_implicit = false;
            self.close_portals(commits && ended.is_ok());
        }
        ended?.notices.iter().try_for_each(|notice| self.outbox.notice(notice))
    }

    /// A cursor that is newer than the savepoint of a rollback would give rows that are no more.
    pub fn follow_savepoints(&mut self, is_rolled_back: bool) {
        let depth = self.session.savepoints();
        self.portals
            .retain(|_, portal| !is_rolled_back || portal.depth < depth || portal.life == Life::Session);
        self.portals.values_mut().for_each(|portal| portal.depth = portal.depth.min(depth));
    }

    /// Those that end with a transaction.
    fn close_portals(&mut self, is_committed: bool) {
        self.portals.retain(|_, portal| {
            if is_committed && portal.life == Life::AfterCommit {
                portal.life = Life::Session;
            }
            portal.life == Life::Session
        });
    }
}
