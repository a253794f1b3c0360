//! A session: its settings, and running one statement.

use std::{
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::{Field, Schema, SchemaRef},
};
use datafusion::sql::sqlparser::ast::{self, Statement};

use crate::{
    Boundary, Canceller, Database, DeviceMode, Error, Outcome, Placement, Progress, Result, RowStream, Rows,
    activity::{Entry, State},
    bind::{self, Binder},
    describe::{self, Listing},
    execute::Context,
    plan::{Operator, Query},
    running::Running,
    users::{self, User},
    write::{Transaction, is_write},
};

/// One user's connection to a [`Database`].
pub struct Session {
    pub(crate) database: Database,
    pub(crate) user: User,
    pub(crate) device: DeviceMode,
    pub(crate) aggregate_locks: bool,
    pub(crate) boundary: Boundary,
    pub(crate) canceller: Canceller,
    pub(crate) cautions: crate::files::Cautions,
    started: Instant,
    /// What `now()` gives: the start of the transaction, or else of the statement, in microseconds since 1970.
    pub(crate) now: i64,
    pub(crate) timeout: Option<Duration>,
    pub(crate) settings: crate::settings::Settings,
    /// Lists the running statement among the database's.
    entry: Option<Arc<Entry>>,
    /// Rows are counted only once somebody has asked for this.
    progress: Option<Progress>,
    pub(crate) transaction: Option<Transaction>,
    /// The running statement's text.
    pub(crate) sql: String,
    /// Those of its parameters that are lists, which may be too long to go through its syntax tree.
    pub(crate) lists: Vec<Option<datafusion::common::ScalarValue>>,
}

impl Session {
    pub(crate) fn new(database: Database, device: DeviceMode) -> Self {
        Self {
            timeout: database.statement_timeout(),
            database,
            user: User::administrator(None),
            device,
            aggregate_locks: false,
            boundary: Boundary::default(),
            canceller: Canceller::new(),
            cautions: Default::default(),
            started: Instant::now(),
            now: clock(),
            settings: Default::default(),
            entry: None,
            progress: None,
            transaction: None,
            sql: String::new(),
            lists: Vec::new(),
        }
    }

    /// A view of how far each of the session's statements has come, from the next one on.
    pub fn progress(&mut self) -> Progress {
        self.progress.get_or_insert_with(Progress::new).clone()
    }

    /// A way for another thread to stop the session's statements.
    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// For Basalt's own server; no part of the stable interface.
    #[doc(hidden)]
    pub fn statement_timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Runs one statement to its end.
    pub fn execute(&mut self, sql: &str) -> Result<Outcome> {
        let (mut outcome, _) = self.guarded(sql, |session| session.statement(session.parse_plain(sql)?))?;
        outcome.notices.extend(self.cautions.take().into_iter().chain(self.database.notice()));
        Ok(outcome)
    }

    /// Runs one statement up to its first rows. The others are made as they are read, in bounded memory.
    pub fn stream(&mut self, sql: &str) -> Result<Outcome<RowStream>> {
        self.start_stream(sql, |session| session.streamed(session.parse_plain(sql)?))
    }

    pub(crate) fn start_stream(
        &mut self,
        sql: &str,
        work: impl FnOnce(&mut Self) -> Result<Outcome<RowStream>>,
    ) -> Result<Outcome<RowStream>> {
        let (mut outcome, running) = self.guarded(sql, work)?;
        if let Some(rows) = &mut outcome.rows {
            rows.keep(running);
        }
        outcome.notices.extend(self.cautions.take().into_iter().chain(self.database.notice()));
        Ok(outcome)
    }

    /// Does `work` as a statement, which lasts until the second result is dropped.
    pub(crate) fn guarded<T>(
        &mut self,
        sql: &str,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Running)> {
        // A stream may have made them after its statement had returned.
        self.take_requested_settings(true)?;
        self.started = Instant::now();
        if self.transaction.is_none() {
            self.now = clock();
        }
        self.canceller.reset();
        self.cautions.take();
        self.progress.iter().for_each(|progress| progress.reset(None));
        let entry = Arc::new(self.database.activity().begin(self.user.name(), users::without_secrets(sql)));
        let aborts = self.transaction.as_ref().map(|transaction| transaction.has_failed.clone());
        let running = Running::new(entry.clone(), self.canceller.clone(), self.timeout, aborts)?;
        (self.entry, self.sql) = (Some(entry), sql.into());
        let result = running.step(|| {
            self.refresh_user()?;
            stacker::maybe_grow(crate::STACK_BYTES, crate::STACK_BYTES, || {
                work(self).map_err(|error| self.advised(error, sql))
            })
        });
        (self.entry, self.sql, self.lists) = (None, String::new(), Vec::new());
        if result.is_err() {
            self.take_requested_settings(false)?;
        }
        Ok((result?, running))
    }

    pub(crate) fn streamed(&mut self, statement: Statement) -> Result<Outcome<RowStream>> {
        match statement {
            Statement::Query(query) if !is_write(&statement) => {
                let binder = self.binder()?;
                let query = binder.query(*query, &[])?;
                self.answer(&query, binder.result_columns(&query), true)
            }
            other => self.statement(other)?.map_rows(|rows| Ok(rows.into())),
        }
    }

    fn statement(&mut self, statement: Statement) -> Result<Outcome> {
        if let Some(outcome) = self.control(&statement)? {
            return Ok(outcome);
        }
        match statement {
            _ if is_write(&statement) => self.write(statement),
            _ if users::is_stand_in(&statement) => self.manage_users(),
            Statement::Query(query) => self.query(&self.binder()?.query(*query, &[])?),
            _ if let Some((kind, query)) = Listing::of_query(&statement) => self.list_columns(kind, query),
            Statement::Explain { analyze, statement, format: None, options, .. } => {
                let analyze =
                    options.iter().flatten().try_fold(analyze, |_, option| asks_to_analyze(option))?;
                match *statement {
                    Statement::Query(query) => self.explain(*query, analyze),
                    other => Err(Error::unsupported(format!("EXPLAIN of {}", bind::keywords(&other)))),
                }
            }
            Statement::Explain { .. } => Err(Error::unsupported("a FORMAT for EXPLAIN")),
            Statement::ExplainTable { table_name, .. } => self.describe(&table_name),
            Statement::ShowTables { .. } if statement.to_string() == "SHOW TABLES" => self.show_tables(),
            Statement::Set(set) => self.set(&set),
            // There are no dead rows, and statistics are kept as rows are written.
            Statement::Vacuum(ast::VacuumStatement { table_name, .. })
            | Statement::Analyze(ast::Analyze { table_name, .. }) => {
                table_name.iter().try_for_each(|name| self.binder()?.table(name).map(drop))?;
                Ok(Outcome::default())
            }
            Statement::Copy { source, to, target, values, .. } => self.copy(source, to, target, values),
            Statement::Reset(reset) => self.reset(&reset.reset),
            Statement::ShowVariable { variable } => self.show(&variable),
            other => Err(Error::unsupported(bind::keywords(&other))),
        }
    }

    pub(crate) fn binder(&self) -> Result<Binder> {
        Ok(self.binder_of(self.snapshot()?))
    }

    pub(crate) fn binder_of(&self, snapshot: Arc<basalt_store::Snapshot>) -> Binder {
        Binder::new(snapshot, self.boundary, self).watched_by(self)
    }

    fn context(&self) -> Context<'_> {
        Context {
            mode: self.device,
            aggregate_locks: self.aggregate_locks,
            canceller: &self.canceller,
            database: &self.database,
            entry: self.entry.as_deref(),
            streams: false,
            progress: self.progress.as_ref(),
        }
    }

    pub(crate) fn query(&self, query: &Query) -> Result<Outcome> {
        self.answer(query, result_schema(query), false)?.map_rows(|rows| {
            Ok(with_order(Rows::new(rows.schema().clone(), rows.collect::<Result<_>>()?), query))
        })
    }

    pub(crate) fn query_stream(&self, query: &Query) -> Result<Outcome<RowStream>> {
        self.answer(query, result_schema(query), true)
    }

    fn answer(&self, query: &Query, schema: SchemaRef, streams: bool) -> Result<Outcome<RowStream>> {
        let planning = self.started.elapsed();
        let finished = Context { streams, ..self.context() }.run_anywhere(query, false)?;
        if streams {
            self.entry.iter().for_each(|entry| entry.set(State::OnCpu));
        }
        let position = |(_, id): &(String, _)| query.root.output.iter().position(|own| own == id);
        let positions: Vec<usize> = query.result.iter().filter_map(position).collect();
        let names = schema.clone();
        let named = move |batch: RecordBatch| {
            let columns = positions.iter().map(|&index| batch.column(index).clone()).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(names.clone(), columns, &options)?)
        };
        let filled =
            finished.batches.filter(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        let rows = RowStream::start(schema, Box::new(filled.map(move |batch| named(batch?))))?;
        let placement = Placement { planning, ..finished.placement };
        Ok(Outcome { rows: Some(rows), changed: None, placement, notices: Vec::new() })
    }

    fn explain(&self, query: ast::Query, analyze: bool) -> Result<Outcome> {
        let binder = self.binder()?;
        let query = &binder.query(query, &[])?;
        let planning = self.started.elapsed();
        let (lines, placement) = if analyze {
            let mut finished = self.context().run_anywhere(query, true)?;
            let mut last = self.started;
            let phase = |&(name, end): &(&str, Instant)| {
                format!("{name} {:.3}", (end - std::mem::replace(&mut last, end)).as_secs_f64() * 1e3)
            };
            let phases = binder.phases.borrow().iter().map(phase).collect::<Vec<_>>().join(", ");
            finished.report.insert(0, format!("Planning: {:.3} ms ({phases})", planning.as_secs_f64() * 1e3));
            (finished.report, finished.placement)
        } else {
            (self.context().explain_anywhere(query)?, Placement::default())
        };
        Ok(Outcome { placement: Placement { planning, ..placement }, ..describe::plan(lines)? })
    }
}

pub(crate) fn clock() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64)
}

pub(crate) fn result_schema(query: &Query) -> SchemaRef {
    let field = |(name, id): &(String, _)| Field::new(name, query.columns[*id].ty.clone(), true);
    Arc::new(Schema::new(query.result.iter().map(field).collect::<Vec<_>>()))
}

fn asks_to_analyze(option: &ast::UtilityOption) -> Result<bool> {
    match option.to_string().to_ascii_lowercase().as_str() {
        "analyze" | "analyze true" | "analyze on" => Ok(true),
        "analyze false" | "analyze off" => Ok(false),
        _ => Err(Error::unsupported(format!("the option {option} of EXPLAIN"))),
    }
}

/// Adds what the top of the query's plan says about the order of its rows.
fn with_order(mut rows: Rows, query: &Query) -> Rows {
    let mut node = &query.root;
    while let Operator::Map(_) | Operator::Limit { .. } = node.operator {
        rows.limited |= matches!(node.operator, Operator::Limit { .. });
        node = &node.inputs[0];
    }
    if let Operator::Sort { keys, limit } = &node.operator {
        rows.ordering = keys
            .iter()
            .map_while(|key| query.result.iter().position(|column| key.expr.as_column() == Some(column.1)))
            .collect();
        rows.ordering_is_partial = rows.ordering.len() < keys.len();
        rows.limited |= limit.is_some();
    }
    rows
}
