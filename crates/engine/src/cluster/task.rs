//! A worker's open queries, and running their fragments.
//!
//! **Invariant:** a query is open only while its coordinator holds its [tie](super::control::Tie). When that ends,
//! for whatever reason, the query's tasks are cancelled and its rows are dropped.

use std::{
    collections::{HashMap, hash_map},
    sync::Arc,
    time::Instant,
};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use basalt_store::{Portion, Share};
use parking_lot::Mutex;

use super::{
    control::{Holdings, Opening, QueryId, Received, Report},
    exchange::MESSAGE_ROWS,
    fragment::{
        Fragment, Input, Origin, decode, each_leaf, joined, portable, query_of, rows_in, types_of, unpack,
    },
    shares::Shares,
};
use crate::{
    Canceller, Database, DeviceMode, Error, Result,
    execute::Context,
    plan::{ColumnInfo, Columns, Operator},
    running::Running,
};

pub(super) struct Tasks {
    /// It has no tables, but the GPUs and the budgets of memory.
    pub database: Database,
    pub shares: Shares,
    pub queries: Mutex<HashMap<QueryId, Arc<OpenQuery>>>,
}

pub(super) struct OpenQuery {
    database: Database,
    shares: Vec<Arc<Share>>,
    columns: Columns,
    mode: DeviceMode,
    aggregate_locks: bool,
    canceller: Canceller,
    kept: Mutex<HashMap<usize, Input>>,
    reports: Mutex<Vec<Report>>,
}

/// Ends a query when it is dropped.
pub(super) struct Closer(Arc<Tasks>, QueryId);

impl Drop for Closer {
    fn drop(&mut self) {
        let query = self.0.queries.lock().remove(&self.1);
        query.inspect(|query| query.canceller.cancel());
    }
}

impl Tasks {
    pub fn begin(self: &Arc<Self>, id: QueryId, opening: Opening) -> Result<Closer> {
        let portions: Vec<Portion> =
            serde_json::from_str(&opening.portions).map_err(|error| Error::internal(&error.to_string()))?;
        let open = |portion| self.shares.open(self.database.store(), &opening.folder, portion);
        let shares: Vec<Arc<Share>> = portions.into_iter().map(open).collect::<Result<_>>()?;
        let mut columns = Columns::default();
        for column in opening.columns {
            let origin = column.origin.map(|(share, index)| (shares[share].table.clone(), index));
            columns.add(ColumnInfo { name: column.name, ty: column.ty, origin });
        }
        let query = OpenQuery {
            database: self.database.clone(),
            shares,
            columns,
            mode: match opening.device.parse()? {
                DeviceMode::Auto => self.database.device(),
                chosen => chosen,
            },
            aggregate_locks: opening.aggregate_locks,
            canceller: Canceller::new(),
            kept: Mutex::default(),
            reports: Mutex::default(),
        };
        match self.queries.lock().entry(id) {
            hash_map::Entry::Occupied(_) => return Err(Error::new("it is listed under another address too")),
            hash_map::Entry::Vacant(place) => place.insert(Arc::new(query)),
        };
        Ok(Closer(self.clone(), id))
    }

    pub fn open(&self, id: QueryId) -> Result<Arc<OpenQuery>> {
        self.queries.lock().get(&id).cloned().ok_or_else(|| Error::new("the query is not open there"))
    }

    pub fn holdings(&self) -> Holdings {
        Holdings {
            gpus: self.database.device_status().into_iter().map(|device| device.info.name).collect(),
            tables: self.shares.holdings(&self.database),
            tasks: self.database.activity().list().len(),
            queries: self.queries.lock().len(),
        }
    }
}

impl OpenQuery {
    pub fn reports(&self) -> Vec<Report> {
        self.reports.lock().clone()
    }

    pub async fn unless_ended<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.canceller.unless_cancelled(work).await
    }

    /// Runs an encoded fragment on a thread of its own. It is reported before any of its rows leave.
    pub async fn run(
        self: Arc<Self>,
        fragment: Arc<[u8]>,
        inputs: Vec<(Vec<RecordBatch>, Received)>,
        schema: SchemaRef,
    ) -> Result<Vec<RecordBatch>> {
        let work = move || {
            let (fragment, start): (Fragment, _) = (decode(&fragment)?, Instant::now());
            let mut report = Report { stage: fragment.stage, ..Report::default() };
            let entry = Arc::new(
                self.database
                    .activity()
                    .begin(crate::users::ADMINISTRATOR, &format!("stage {}", fragment.stage + 1)),
            );
            let running = Running::new(entry, self.canceller.clone(), None, None)?;
            tracing::debug!(stage = report.stage + 1, "task began");
            let rows = running.step(|| self.compute(fragment, inputs, &schema, &mut report));
            (report.time, report.error) = (start.elapsed(), rows.as_ref().err().map(Error::deferred));
            let (sqlstate, seconds) = (rows.as_ref().err().map(Error::sqlstate), report.time.as_secs_f64());
            tracing::debug!(stage = report.stage + 1, rows = report.rows, sqlstate, seconds, "task ended");
            self.reports.lock().push(report);
            // The error itself is in the report, where no limit on a header's size can cut it.
            rows.map_err(|_| Error::new("a task failed"))
        };
        tokio::task::spawn_blocking(work).await.map_err(|panic| Error::internal(&panic.to_string()))?
    }

    fn compute(
        &self,
        Fragment { stage, mut root, leaves, is_kept }: Fragment,
        inputs: Vec<(Vec<RecordBatch>, Received)>,
        schema: &SchemaRef,
        report: &mut Report,
    ) -> Result<Vec<RecordBatch>> {
        let (mut leaves, mut inputs, mut received) = (leaves.into_iter(), inputs.into_iter(), Vec::new());
        let missing = || Error::internal("a fragment lacks an input");
        each_leaf(&mut root, &mut |leaf| {
            let (origin, columns) = leaves.next().ok_or_else(missing)?;
            match origin {
                // Its estimate stays that of the whole table, like those of the operators above it.
                Origin::Table(share) => {
                    leaf.operator = Operator::Scan { table: self.shares[share].table.clone(), columns }
                }
                Origin::Sent(bytes) => {
                    let ids: Vec<_> = columns.iter().map(|column| column.0).collect();
                    Input::Rows(unpack(&bytes, &types_of(&ids, &self.columns))?).feed(leaf, columns)
                }
                Origin::Kept(stage) => {
                    self.kept.lock().get(&stage).cloned().ok_or_else(missing)?.feed(leaf, columns)
                }
                Origin::Exchange(stage, ids) => {
                    let (batches, amount) = inputs.next().ok_or_else(missing)?;
                    received.push((stage, amount));
                    Input::of(&batches, &types_of(&ids, &self.columns))?.feed(leaf, columns)
                }
            }
            Ok(())
        })?;
        let types = types_of(&root.output, &self.columns);
        let context = Context {
            mode: self.mode,
            aggregate_locks: self.aggregate_locks,
            canceller: &self.canceller,
            database: &self.database,
            entry: None,
            streams: false,
            progress: None,
        };
        let finished = context.run(&query_of(root, self.columns.clone()), false)?;
        let batches = finished.batches.collect::<Result<Vec<_>>>()?;
        *report = Report { received, ..Report::of(stage, rows_in(&batches), finished.placement) };
        if is_kept {
            let rows = Input::of(&batches, &types)?;
            self.kept.lock().insert(stage, rows);
            return Ok(Vec::new());
        }
        let slices = batches.iter().flat_map(|batch| {
            let rows = batch.num_rows();
            (0..rows)
                .step_by(MESSAGE_ROWS)
                .map(move |first| batch.slice(first, MESSAGE_ROWS.min(rows - first)))
        });
        slices
            .map(|slice| {
                let rows = portable(&joined(&[slice], &types)?)?;
                Ok(RecordBatch::try_new(schema.clone(), rows.columns().to_vec())?)
            })
            .collect()
    }
}
