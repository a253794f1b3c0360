//! One try at a query's stages on some workers.
//!
//! The kept stages run one after the other, each with all the exchanges below it at once. The last is the
//! coordinator's, and it starts only when every row that a task has sent is known to have arrived.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Instant,
};

use arrow::array::RecordBatch;
use basalt_store::Table;
use datafusion::execution::TaskContext;
use futures::future::{join_all, select_all, try_join_all};

use super::{
    Cluster,
    assign::assign,
    control::{ColumnForm, Opening, QueryId, Question, Received, Report, Tie, ask, reason},
    exchange::{FragmentExec, Producer, coordinating},
    fragment::{
        Fragment, Input, Origin, each_leaf, encode, joined, pack, portable, query_of, rows_in, types_of,
    },
    links::{root_cause, wait},
    stages::{Exchange, Site, Stages},
};
use crate::{
    Error, Result,
    activity::State,
    error::Kind,
    execute::{Context, Finished, scalar_value},
    plan::{Expr, Id, Node, Op, Operator},
};

/// Why an attempt ended early.
pub(super) enum Setback {
    /// The query's own, which another attempt would meet too.
    Error(Error),
    /// Workers, each with the reason.
    Lost(Vec<(usize, String)>),
    /// All the workers answer, but rows did not get from one process to another.
    Broken(String),
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// What a kept stage has left.
enum Left {
    Here(RecordBatch),
    OnWorkers,
    /// That is an error only for what comes to need its rows.
    Failure(Error),
}

pub(super) struct Attempt<'a> {
    context: &'a Context<'a>,
    cluster: &'a Cluster,
    stages: &'a Stages,
    workers: &'a [usize],
    id: QueryId,
    tables: Vec<Arc<Table>>,
    ties: Vec<Tie>,
    session: Arc<TaskContext>,
    /// By stage.
    left: Vec<Option<Left>>,
    /// The stages that were sent to workers, and have not been given up.
    launched: Vec<usize>,
    /// The coordinator's own, and in the end the workers' too.
    pub reports: Vec<Report>,
    /// Of the coordinator's rows, in the tasks that were sent.
    pub sent_bytes: u64,
}

impl<'a> Attempt<'a> {
    /// Opens the query on `workers`, which are positions in the cluster's list.
    pub fn open(
        context: &'a Context<'a>,
        cluster: &'a Cluster,
        stages: &'a Stages,
        workers: &'a [usize],
    ) -> Result<Self, Setback> {
        let random = || u128::from(RandomState::new().hash_one(Instant::now()));
        let urls = workers.iter().map(|&worker| cluster.urls[worker].clone()).collect();
        let mut attempt = Self {
            context,
            cluster,
            stages,
            workers,
            id: random() << 64 | random(),
            tables: stages.tables(),
            ties: Vec::new(),
            session: coordinating(&cluster.links, urls)?,
            left: stages.list.iter().map(|_| None).collect(),
            launched: Vec::new(),
            reports: Vec::new(),
            sent_bytes: 0,
        };
        let questions =
            attempt.openings()?.into_iter().map(|opening| Question::Open(attempt.id, opening)).collect();
        attempt.ties = attempt.ask_all::<()>(questions)?.into_iter().map(|answer| answer.1).collect();
        Ok(attempt)
    }

    fn openings(&self) -> Result<Vec<Opening>> {
        let mut portions = vec![Vec::new(); self.workers.len()];
        for table in &self.tables {
            let rows = table.segment_rows().iter().copied();
            let parts = if table.rows() >= self.cluster.split_rows {
                let segments: Vec<_> = table.files().map(std::path::Path::file_name).zip(rows).collect();
                assign(&segments, &self.cluster.addresses, self.workers)
            } else {
                vec![rows.map(|rows| 0..rows).enumerate().collect(); self.workers.len()]
            };
            portions.iter_mut().zip(parts).for_each(|(own, parts)| own.push(table.portion(parts)));
        }
        // An origin may be a sample of its table.
        let table_of = |origin: &Table| {
            self.tables
                .iter()
                .position(|table| table.name() == origin.name() && table.schema() == origin.schema())
        };
        let form = |column: &crate::plan::ColumnInfo| ColumnForm {
            name: column.name.clone(),
            ty: column.ty.clone(),
            origin: column.origin.as_ref().and_then(|(table, index)| Some((table_of(table)?, *index))),
        };
        let columns: Vec<ColumnForm> = self.stages.columns.iter().map(form).collect();
        let opening = |portions| {
            Ok(Opening {
                folder: super::folder_of(self.context.database)?,
                portions: serde_json::to_string(portions)
                    .map_err(|error| Error::internal(&error.to_string()))?,
                columns: columns.clone(),
                device: self.context.mode.to_string(),
                aggregate_locks: self.context.aggregate_locks,
            })
        };
        portions.iter().map(opening).collect()
    }

    /// Waits for `work`, unless a worker's tie breaks first.
    fn watch<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Setback> {
        self.context.entry.inspect(|entry| entry.set(State::OnWorkers));
        let (workers, ties) = (self.workers, &mut self.ties);
        wait(self.context.canceller, async {
            if ties.is_empty() {
                return Ok(work.await);
            }
            tokio::select! {
                biased;
                (end, index, _) = select_all(ties.iter_mut().map(|tie| Box::pin(tie.message()))) => {
                    let reason = end.err().map_or("it ended the query".into(), |status| reason(&status));
                    Err(Setback::Lost(vec![(workers[index], reason)]))
                }
                done = work => Ok(done),
            }
        })?
    }

    fn ask_all<T: serde::de::DeserializeOwned>(
        &mut self,
        questions: Vec<Question>,
    ) -> Result<Vec<(T, Tie)>, Setback> {
        let (cluster, workers) = (self.cluster, self.workers);
        let asked = workers
            .iter()
            .zip(questions)
            .map(|(&it, question)| ask(&cluster.links, &cluster.urls[it], question));
        let answers = self.watch(join_all(asked))?;
        let lost = workers
            .iter()
            .zip(&answers)
            .filter_map(|(&it, answer)| Some((it, answer.as_ref().err()?.clone())));
        match lost.collect::<Vec<_>>() {
            lost if lost.is_empty() => Ok(answers.into_iter().flatten().collect()),
            lost => Err(Setback::Lost(lost)),
        }
    }

    fn workers_reports(&mut self) -> Result<Vec<Report>, Setback> {
        let questions = self.workers.iter().map(|_| Question::Reports(self.id)).collect();
        let reports = self.ask_all::<Vec<Report>>(questions)?.into_iter().flat_map(|answer| answer.0);
        Ok(reports.filter(|report| self.launched.contains(&report.stage)).collect())
    }

    pub fn run(&mut self) -> Result<Finished, Setback> {
        let last = self.stages.list.len() - 1;
        for stage in (0..last).filter(|&stage| self.stages.list[stage].exchange == Exchange::Keep) {
            let before = self.launched.len();
            self.left[stage] = Some(match self.keep(stage) {
                Err(Setback::Error(error)) if error.kind() == Kind::Other => {
                    self.launched.truncate(before);
                    Left::Failure(error)
                }
                left => left?,
            });
        }
        let root = self.with_inputs(last)?;
        let reports = self.workers_reports()?;
        self.reports.extend(reports);
        self.check_arrivals()?;
        self.ties.clear();
        Ok(self.context.run(&query_of(root, self.stages.columns.clone()), false)?)
    }

    fn keep(&mut self, stage: usize) -> Result<Left, Setback> {
        if self.stages.list[stage].site != Site::Coordinator {
            return self.collect(&[stage]).map(|_| Left::OnWorkers);
        }
        let (root, start) = (self.with_inputs(stage)?, Instant::now());
        let types = types_of(&root.output, &self.stages.columns);
        let context = Context { streams: false, ..*self.context };
        let Finished { batches, placement, .. } =
            context.run(&query_of(root, self.stages.columns.clone()), false)?;
        let batch = joined(&batches.collect::<Result<Vec<_>>>()?, &types)?;
        self.reports.push(Report { time: start.elapsed(), ..Report::of(stage, batch.num_rows(), placement) });
        Ok(Left::Here(batch))
    }

    /// Runs stages on the workers, and gives the rows of each.
    fn collect(&mut self, stages: &[usize]) -> Result<Vec<Vec<RecordBatch>>, Setback> {
        let producers = stages.iter().map(|&stage| self.producer(stage)).collect::<Result<Vec<_>>>()?;
        let session = self.session.clone();
        let failure = match self.watch(try_join_all(producers.into_iter().map(|it| it.collect(&session))))? {
            Ok(rows) => return Ok(rows),
            Err(failure) => failure,
        };
        Err(match self.workers_reports()?.into_iter().find_map(|report| report.error) {
            Some(own) => Setback::Error(Error::of_deferred(&own)),
            None => Setback::Broken(root_cause(&failure)),
        })
    }

    /// The plan of one of the coordinator's stages, with the rows of those that it reads.
    fn with_inputs(&mut self, stage: usize) -> Result<Node, Setback> {
        let (stages, mut root, mut gathered) = (self.stages, self.with_subqueries(stage)?, Vec::new());
        root.visit(&mut |node| match node.operator {
            Operator::Shared { subplan, .. } if stages.list[subplan].exchange == Exchange::Gather => {
                gathered.push(subplan)
            }
            _ => {}
        });
        let mut rows = self.collect(&gathered)?.into_iter();
        each_leaf(&mut root, &mut |leaf| {
            let Operator::Shared { subplan, columns } = &leaf.operator else { return Ok(()) };
            let (source, columns) = (*subplan, self.positions(*subplan, columns)?);
            let input = match self.kept_here(source)? {
                Some(batch) => Input::Rows(batch.clone()),
                None => {
                    let batches = rows.next().ok_or_else(|| Error::internal("a stage lacks an input"))?;
                    let received = vec![(source, Received { rows: rows_in(&batches) as u64, bytes: 0 })];
                    self.reports.push(Report { stage, received, ..Report::default() });
                    Input::of(&batches, &types_of(&stages.list[source].root.output, &stages.columns))?
                }
            };
            input.feed(leaf, columns);
            Ok(())
        })?;
        Ok(root)
    }

    /// The tasks of a stage for the workers, with the stages that send it rows below them.
    fn producer(&mut self, stage: usize) -> Result<Producer> {
        let (stages, mut root) = (self.stages, self.with_subqueries(stage)?);
        let (mut leaves, mut exchanges, tasks) =
            (Vec::new(), Vec::new(), stages.tasks(stage, self.workers.len()));
        each_leaf(&mut root, &mut |leaf| {
            leaves.push(match std::mem::replace(&mut leaf.operator, Operator::Union(Vec::new())) {
                Operator::Scan { table, columns } => {
                    let known = self.tables.iter().position(|known| Arc::ptr_eq(known, &table));
                    (Origin::Table(known.ok_or_else(|| Error::internal("a table is not shared"))?), columns)
                }
                Operator::Values { batch, columns } => self.sent(&batch, columns, tasks)?,
                Operator::Shared { subplan: source, columns } => {
                    let (columns, sender) = (self.positions(source, &columns)?, &stages.list[source]);
                    if let Some(batch) = self.kept_here(source)?.cloned() {
                        self.sent(&batch, columns, tasks)?
                    } else if sender.exchange == Exchange::Keep {
                        (Origin::Kept(source), columns)
                    } else {
                        let (producer, output) = (self.producer(source)?, &sender.root.output);
                        exchanges.push(match &sender.exchange {
                            Exchange::Shuffle(keys) => producer.shuffled(
                                keys.iter().filter_map(|key| output.iter().position(|id| id == key)),
                            )?,
                            Exchange::Broadcast => producer.broadcast()?,
                            _ => producer.gathered()?,
                        });
                        (Origin::Exchange(source, output.clone()), columns)
                    }
                }
                other => return Err(Error::internal(&format!("{} cannot run on a worker", other.name()))),
            });
            Ok(())
        })?;
        let schema = portable(&joined(&[], &types_of(&root.output, &stages.columns))?)?.schema();
        let fragment =
            Fragment { stage, root, leaves, is_kept: stages.list[stage].exchange == Exchange::Keep };
        let plan = FragmentExec::plan(self.id, encode(&fragment)?, schema, exchanges);
        self.launched.push(stage);
        Ok(Producer { query: self.id, stage, plan, tasks })
    }

    /// Some columns of the coordinator's rows, as a leaf of `tasks` tasks.
    fn sent(
        &mut self,
        batch: &RecordBatch,
        columns: Vec<(Id, usize)>,
        tasks: usize,
    ) -> Result<(Origin, Vec<(Id, usize)>)> {
        let (ids, positions): (Vec<Id>, Vec<usize>) = columns.into_iter().unzip();
        let bytes = pack(&batch.project(&positions)?)?;
        self.sent_bytes += (bytes.len() * tasks) as u64;
        Ok((Origin::Sent(bytes), ids.into_iter().zip(0..).collect()))
    }

    fn kept_here(&self, stage: usize) -> Result<Option<&RecordBatch>> {
        match &self.left[stage] {
            Some(Left::Here(batch)) => Ok(Some(batch)),
            Some(Left::Failure(error)) => Err(error.clone()),
            Some(Left::OnWorkers) | None => Ok(None),
        }
    }

    fn position(&self, stage: usize, id: Id) -> Result<usize> {
        let output = &self.stages.list[stage].root.output;
        output.iter().position(|&own| own == id).ok_or_else(|| Error::internal("a stage lacks a column"))
    }

    fn positions(&self, stage: usize, columns: &[(Id, Id)]) -> Result<Vec<(Id, usize)>> {
        columns.iter().map(|&(id, inner)| Ok((id, self.position(stage, inner)?))).collect()
    }

    /// The stage's plan, with the values of its subqueries in their place.
    fn with_subqueries(&self, stage: usize) -> Result<Node> {
        let value = |leaf: &Expr| {
            let Op::Subquery(source, id) = leaf.op else { return None };
            let value = self.kept_here(source).and_then(|batch| {
                let batch = batch.ok_or_else(|| Error::internal("a subquery has not run"))?;
                scalar_value(std::slice::from_ref(batch), self.position(source, id)?, &leaf.ty)
            });
            Some(value.unwrap_or_else(|error| Expr::null(&leaf.ty).fail_if(Expr::literal(true), &error)))
        };
        let mut root = self.stages.list[stage].root.clone();
        let mut pending = vec![&mut root];
        while let Some(Node { operator, inputs, .. }) = pending.pop() {
            let has_subquery = |expr: &&mut Expr| expr.any(&|expr| matches!(expr.op, Op::Subquery(..)));
            operator
                .expressions_mut()
                .into_iter()
                .filter(has_subquery)
                .for_each(|it| *it = it.substitute(&value));
            pending.extend(inputs);
        }
        Ok(root)
    }

    /// A stream that is cut can look like one that has ended, so the rows are counted at both ends.
    fn check_arrivals(&self) -> Result<(), Setback> {
        for &stage in &self.launched {
            let own = || self.reports.iter().filter(|report| report.stage == stage);
            let copies = match self.stages.list[stage].exchange {
                Exchange::Keep => 0,
                Exchange::Broadcast => self.workers.len() as u64,
                Exchange::Gather | Exchange::Shuffle(_) => 1,
            };
            let ended = own().filter(|report| report.error.is_none()).count();
            let sent = own().map(|report| report.rows * copies).sum::<u64>();
            if ended != self.stages.tasks(stage, self.workers.len())
                || sent != Received::of(&self.reports, stage).rows
            {
                return Err(Setback::Broken(format!("rows of stage {} went missing", stage + 1)));
            }
        }
        Ok(())
    }
}
