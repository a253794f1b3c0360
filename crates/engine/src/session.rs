//! A session: its settings, and running one statement.

use std::{
    sync::Arc,
    time::{Duration, Instant, UNIX_EPOCH},
};

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::{Field, Schema, SchemaRef},
};
use datafusion::sql::sqlparser::ast::{self, Set, Statement};

use crate::{
    Boundary, Canceller, Database, DeviceMode, Error, Outcome, Placement, Progress, Result, RowStream, Rows,
    activity::{Entry, State},
    bind::{self, Binder},
    describe::{self, Listing},
    execute::Context,
    plan::{Operator, Query},
    prepare::parse_plain,
    running::Running,
    write::{Transaction, is_write},
};

/// One user's connection to a [`Database`].
pub struct Session {
    pub(crate) database: Database,
    pub(crate) device: DeviceMode,
    pub(crate) aggregate_locks: bool,
    pub(crate) boundary: Boundary,
    pub(crate) canceller: Canceller,
    cautions: crate::files::Cautions,
    started: Instant,
    /// What `now()` gives: the start of the transaction, or else of the statement, in microseconds since 1970.
    pub(crate) now: i64,
    pub(crate) timeout: Option<Duration>,
    /// Lists the running statement among the database's.
    entry: Option<Arc<Entry>>,
    /// Rows are counted only once somebody has asked for this.
    progress: Option<Progress>,
    pub(crate) transaction: Option<Transaction>,
    /// The running statement's text.
    pub(crate) sql: String,
}

impl Session {
    pub(crate) fn new(database: Database, device: DeviceMode) -> Self {
        Self {
            database,
            device,
            aggregate_locks: false,
            boundary: Boundary::default(),
            canceller: Canceller::new(),
            cautions: Default::default(),
            started: Instant::now(),
            now: clock(),
            timeout: None,
            entry: None,
            progress: None,
            transaction: None,
            sql: String::new(),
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

    /// Runs one statement to its end.
    pub fn execute(&mut self, sql: &str) -> Result<Outcome> {
        let (mut outcome, _) = self.guarded(sql, |session| session.statement(parse_plain(sql)?))?;
        outcome.notices.extend(self.cautions.take().into_iter().chain(self.database.notice()));
        Ok(outcome)
    }

    /// Runs one statement up to its first rows. The others are made as they are read, in bounded memory.
    pub fn stream(&mut self, sql: &str) -> Result<Outcome<RowStream>> {
        self.start_stream(sql, |session| session.streamed(parse_plain(sql)?))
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
        self.started = Instant::now();
        if self.transaction.is_none() {
            self.now = clock();
        }
        self.canceller.reset();
        self.cautions.take();
        self.progress.iter().for_each(|progress| progress.reset(None));
        let entry = Arc::new(self.database.activity().begin(sql));
        let aborts = self.transaction.as_ref().map(|transaction| transaction.has_failed.clone());
        let running = Running::new(entry.clone(), self.canceller.clone(), self.timeout, aborts)?;
        (self.entry, self.sql) = (Some(entry), sql.into());
        let result = running.step(|| {
            stacker::maybe_grow(crate::STACK_BYTES, crate::STACK_BYTES, || {
                work(self).map_err(|error| self.advised(error, sql))
            })
        });
        (self.entry, self.sql) = (None, String::new());
        Ok((result?, running))
    }

    pub(crate) fn streamed(&mut self, statement: Statement) -> Result<Outcome<RowStream>> {
        match statement {
            Statement::Query(query) if !is_write(&statement) => {
                self.query_stream(&self.binder()?.query(*query, &[])?)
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
            Statement::Set(Set::SingleAssignment { variable, values, scope: None, .. }) => {
                self.set(&variable.to_string(), &values)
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
        Binder::new(snapshot, self.boundary, self).watched_by(&self.canceller, &self.cautions)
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
        self.answer(query, false)?.map_rows(|rows| {
            Ok(with_order(Rows::new(rows.schema().clone(), rows.collect::<Result<_>>()?), query))
        })
    }

    pub(crate) fn query_stream(&self, query: &Query) -> Result<Outcome<RowStream>> {
        self.answer(query, true)
    }

    fn answer(&self, query: &Query, streams: bool) -> Result<Outcome<RowStream>> {
        let planning = self.started.elapsed();
        let finished = Context { streams, ..self.context() }.run_anywhere(query, false)?;
        if streams {
            self.entry.iter().for_each(|entry| entry.set(State::OnCpu));
        }
        let schema = result_schema(query);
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
