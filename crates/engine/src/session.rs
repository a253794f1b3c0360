//! A session: its settings, and running one statement.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use arrow::{
    array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray},
    datatypes::{Field, Schema},
};
use datafusion::sql::sqlparser::ast::{self, Set, Statement};

use crate::{
    Boundary, Canceller, Database, DeviceMode, Error, Outcome, Placement, Result, Rows,
    activity::Entry,
    bind::{self, Binder},
    cancel::Alarm,
    execute::Context,
    options::parse_timeout,
    parse_size,
    plan::{Operator, Query},
};

/// One user's connection to a [`Database`].
pub struct Session {
    pub(crate) database: Database,
    device: DeviceMode,
    aggregate_locks: bool,
    boundary: Boundary,
    pub(crate) canceller: Canceller,
    started: Instant,
    timeout: Option<Duration>,
    /// Lists the running statement among the database's.
    entry: Option<Entry>,
}

impl Session {
    pub(crate) fn new(database: Database, device: DeviceMode) -> Self {
        Self {
            database,
            device,
            aggregate_locks: false,
            boundary: Boundary::default(),
            canceller: Canceller::new(),
            started: Instant::now(),
            timeout: None,
            entry: None,
        }
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Runs one statement to its end.
    pub fn execute(&mut self, sql: &str) -> Result<Outcome> {
        self.started = Instant::now();
        self.canceller.reset();
        let alarm = self.timeout.map(|timeout| self.canceller.alarm(timeout)).transpose()?;
        self.entry = Some(self.database.activity().begin(sql));
        let run = || stacker::grow(crate::STACK_BYTES, || self.statement(bind::parse(sql)?));
        // A statement shares nothing that a panic could leave half changed: a write is undone when dropped.
        let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or_else(|| panic.downcast_ref::<&str>().copied());
            Err(Error::internal(message.unwrap_or("a panic")))
        });
        self.entry = None;
        let rang = alarm.is_some_and(Alarm::stop);
        let mut outcome =
            outcome.map_err(|error| if rang && error.is_cancelled() { Error::timed_out() } else { error })?;
        outcome.notices.extend(self.database.notice());
        Ok(outcome)
    }

    fn statement(&mut self, statement: Statement) -> Result<Outcome> {
        match statement {
            Statement::Query(query) => self.query(&self.binder()?.query(*query, &[])?),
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
            Statement::CreateTable(create) => self.create_table(create),
            Statement::Insert(insert) => self.insert(insert),
            Statement::Drop { object_type: ast::ObjectType::Table, if_exists, names, .. } => {
                self.drop_tables(&names, if_exists)
            }
            other => Err(Error::unsupported(bind::keywords(&other))),
        }
    }

    pub(crate) fn binder(&self) -> Result<Binder> {
        Ok(Binder::new(self.database.store().try_snapshot()?, self.boundary, self.database.clone()))
    }

    fn context(&self) -> Context<'_> {
        Context {
            mode: self.device,
            aggregate_locks: self.aggregate_locks,
            canceller: &self.canceller,
            database: &self.database,
            entry: self.entry.as_ref(),
        }
    }

    pub(crate) fn query(&self, query: &Query) -> Result<Outcome> {
        let planning = self.started.elapsed();
        let finished = self.context().run(query, false)?;
        let field = |(name, id): &(String, _)| Field::new(name, query.columns[*id].ty.clone(), true);
        let schema = Arc::new(Schema::new(query.result.iter().map(field).collect::<Vec<_>>()));
        let position = |(_, id): &(String, _)| query.root.output.iter().position(|own| own == id);
        let positions: Vec<usize> = query.result.iter().filter_map(position).collect();
        let named = |batch: &RecordBatch| {
            let columns = positions.iter().map(|&index| batch.column(index).clone()).collect();
            RecordBatch::try_new_with_options(
                schema.clone(),
                columns,
                &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
            )
        };
        let batches = finished
            .batches
            .iter()
            .filter(|batch| batch.num_rows() > 0)
            .map(named)
            .collect::<Result<_, _>>()?;
        let placement = Placement { planning, ..finished.placement };
        Ok(Outcome {
            rows: Some(with_order(Rows::new(schema, batches), query)),
            placement,
            ..Outcome::default()
        })
    }

    fn explain(&self, query: ast::Query, analyze: bool) -> Result<Outcome> {
        let binder = self.binder()?;
        let query = &binder.query(query, &[])?;
        let planning = self.started.elapsed();
        let (lines, placement) = if analyze {
            let mut finished = self.context().run(query, true)?;
            let mut last = self.started;
            let phase = |&(name, end): &(&str, Instant)| {
                format!("{name} {:.3}", (end - std::mem::replace(&mut last, end)).as_secs_f64() * 1e3)
            };
            let phases = binder.phases.borrow().iter().map(phase).collect::<Vec<_>>().join(", ");
            finished.report.insert(0, format!("Planning: {:.3} ms ({phases})", planning.as_secs_f64() * 1e3));
            (finished.report, finished.placement)
        } else {
            (self.context().explain(query)?, Placement::default())
        };
        let batch =
            RecordBatch::try_from_iter([("plan", Arc::new(StringViewArray::from(lines)) as ArrayRef)])?;
        Ok(Outcome {
            rows: Some(Rows::new(batch.schema(), vec![batch])),
            placement: Placement { planning, ..placement },
            ..Outcome::default()
        })
    }

    fn set(&mut self, name: &str, values: &[ast::Expr]) -> Result<Outcome> {
        let [value] = values else { return Err(Error::new(format!("{name} takes one value"))) };
        let value = value.to_string().trim_matches(['\'', '"']).to_ascii_lowercase();
        match (name.to_ascii_lowercase().as_str(), value.as_str()) {
            ("basalt.device", "default") => self.device = self.database.session().device,
            ("basalt.device", device) => self.device = device.parse()?,
            ("basalt.boundary", "default") => self.boundary = Boundary::default(),
            ("basalt.boundary", boundary) => self.boundary = boundary.parse().map_err(Error::new)?,
            ("basalt.gpu_memory", "default") => self.database.limit_gpu_memory(None),
            ("basalt.gpu_memory", size) => self.database.limit_gpu_memory(Some(parse_size(size)?)),
            ("statement_timeout", time) => self.timeout = parse_timeout(time)?,
            ("basalt.aggregate_locks", "true" | "on") => self.aggregate_locks = true,
            ("basalt.aggregate_locks", "false" | "off" | "default") => self.aggregate_locks = false,
            ("basalt.aggregate_locks", _) => {
                return Err(Error::new(format!("{name} is true or false, not '{value}'")));
            }
            _ => {
                let known = "statement_timeout, basalt.device, basalt.gpu_memory, basalt.boundary and basalt.aggregate_locks";
                return Err(Error::new(format!("there is no setting {name}; the settings are {known}")));
            }
        }
        Ok(Outcome::default())
    }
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
