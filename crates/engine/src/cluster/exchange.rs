//! Stages as datafusion-distributed sees them: a fragment is one `ExecutionPlan`, whose children are its exchanges.
//!
//! Sending tasks to workers, and hashing, broadcasting and gathering their rows, are all that library's.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use arrow::{array::RecordBatch, datatypes::SchemaRef};
use datafusion::{
    common::{Result, internal_datafusion_err, tree_node::TreeNodeRecursion},
    execution::{SendableRecordBatchStream, TaskContext},
    physical_expr::{EquivalenceProperties, PhysicalExpr, expressions::Column},
    physical_plan::{
        DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
        coalesce_partitions::CoalescePartitionsExec,
        execution_plan::{Boundedness, EmissionType},
        repartition::RepartitionExec,
        stream::RecordBatchStreamAdapter,
    },
    prelude::SessionConfig,
};
use datafusion_distributed::{
    BroadcastExec, DistributedConfig, DistributedExec, DistributedExt, NetworkBoundary, NetworkBroadcastExec,
    NetworkCoalesceExec, NetworkShuffleExec, RouteTasksEvent, RouteTasksEventResponse, Stage,
};
use datafusion_proto::{
    physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension},
    protobuf,
};
use futures::{TryFutureExt, TryStreamExt, future::try_join_all, stream};
use prost::Message;
use url::Url;

use super::{
    control::{QueryId, Received},
    fragment::{decode, encode, rows_in},
    links::Links,
    task::Tasks,
};

/// The rows in a message between processes.
pub(super) const MESSAGE_ROWS: usize = 1 << 16;

pub(super) type Plan = Arc<dyn ExecutionPlan>;

pub(super) struct FragmentExec {
    query: QueryId,
    /// An encoded [`Fragment`](super::fragment::Fragment).
    fragment: Arc<[u8]>,
    exchanges: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl FragmentExec {
    pub fn plan(query: QueryId, fragment: Vec<u8>, schema: SchemaRef, exchanges: Vec<Plan>) -> Plan {
        let (rows, one) = (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(1));
        let properties = Arc::new(PlanProperties::new(rows, one, EmissionType::Final, Boundedness::Bounded));
        Arc::new(Self { query, fragment: fragment.into(), exchanges, properties })
    }
}

impl fmt::Debug for FragmentExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for FragmentExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for FragmentExec {
    fn name(&self) -> &str {
        "FragmentExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.exchanges.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, exchanges: Vec<Plan>) -> Result<Plan> {
        let (fragment, properties) = (self.fragment.clone(), self.properties.clone());
        Ok(Arc::new(Self { query: self.query, fragment, exchanges, properties }))
    }

    /// All inputs are drained at once before the fragment starts. So no producer waits for a consumer that is
    /// busy with another, and no GPU is leased by a task that waits.
    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let tasks = context.session_config().get_extension::<Tasks>();
        let open =
            tasks.ok_or_else(|| internal_datafusion_err!("only workers run fragments"))?.open(self.query)?;
        let (fragment, exchanges, schema) = (self.fragment.clone(), self.exchanges.clone(), self.schema());
        let work = async move {
            let inputs = try_join_all(exchanges.iter().map(|exchange| receive(exchange, &context)));
            let inputs = open.unless_ended(inputs).await??;
            let batches = open.run(fragment, inputs, schema).await?;
            Result::<_>::Ok(stream::iter(batches.into_iter().map(Ok)))
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), work.try_flatten_stream())))
    }
}

async fn receive(exchange: &Plan, context: &Arc<TaskContext>) -> Result<(Vec<RecordBatch>, Received)> {
    let partition =
        |index| async move { exchange.execute(index, context.clone())?.try_collect::<Vec<_>>().await };
    let batches = try_join_all((0..exchange.properties().partitioning.partition_count()).map(partition))
        .await?
        .concat();
    let metrics = exchange.metrics().unwrap_or_default();
    let on_the_wire =
        metrics.iter().map(|metric| metric.value()).filter(|it| it.name() == "bytes_transferred");
    let bytes = on_the_wire.map(|bytes| bytes.as_usize() as u64).sum();
    let received = Received { rows: rows_in(&batches) as u64, bytes };
    Ok((batches, received))
}

/// The tasks of one stage.
pub(super) struct Producer {
    pub query: QueryId,
    pub stage: usize,
    pub plan: Plan,
    pub tasks: usize,
}

impl Producer {
    pub fn gathered(self) -> Result<Plan> {
        self.numbered(&NetworkCoalesceExec::try_new(self.plan.clone(), self.tasks, 1)?)
    }

    pub fn broadcast(self) -> Result<Plan> {
        self.numbered(&NetworkBroadcastExec::try_new(
            Arc::new(BroadcastExec::new(self.plan.clone(), 1)),
            self.tasks,
        )?)
    }

    /// By the columns at the positions `keys`.
    pub fn shuffled(self, keys: impl Iterator<Item = usize>) -> Result<Plan> {
        let schema = self.plan.schema();
        let keys = keys.map(|index| Arc::new(Column::new(schema.field(index).name(), index)) as _).collect();
        let hashed = RepartitionExec::try_new(self.plan.clone(), Partitioning::Hash(keys, 1))?;
        self.numbered(&NetworkShuffleExec::try_new(Arc::new(hashed), self.tasks)?)
    }

    /// The library's planner would do this, but it also drops an exchange between single tasks, and so would run
    /// the stages of a lone worker on the coordinator.
    fn numbered(&self, exchange: &dyn NetworkBoundary) -> Result<Plan> {
        let mut stage = exchange.input_stage().clone();
        if let Stage::Local(local) = &mut stage {
            let id = format!("{:032x}", self.query).parse();
            (local.query_id, local.num) =
                (id.map_err(|error| internal_datafusion_err!("{error}"))?, self.stage);
        }
        Ok(exchange.with_input_stage(stage)?)
    }

    /// Runs the stage, and all that it reads, and brings its rows here.
    pub async fn collect(self, context: &Arc<TaskContext>) -> Result<Vec<RecordBatch>> {
        let whole = DistributedExec::new(Arc::new(CoalescePartitionsExec::new(self.gathered()?)));
        whole.execute(0, context.clone())?.try_collect().await
    }
}

/// What a process needs to exchange rows with workers.
pub(super) fn join_cluster(config: &mut SessionConfig, links: &Links) -> Result<()> {
    config.set_distributed_user_codec(Codec);
    config.set_distributed_channel_resolver(links.clone());
    config.set_distributed_passthrough_headers(links.credentials().into_headers())
}

/// A coordinator's context, in which the nth task of a stage goes to the nth of `workers`. Lone tasks take turns.
pub(super) fn coordinating(links: &Links, workers: Vec<Url>) -> Result<Arc<TaskContext>> {
    let (mut config, mut settings, turn) =
        (SessionConfig::new(), DistributedConfig::default(), AtomicUsize::new(0));
    (settings.collect_metrics, settings.shuffle_batch_size) = (false, MESSAGE_ROWS);
    config.set_distributed_option_extension(settings);
    config.set_distributed_route_tasks_handler(move |event: RouteTasksEvent<'_>| {
        Some(Ok(RouteTasksEventResponse::new(match event.task_count {
            1 => vec![workers[turn.fetch_add(1, Relaxed) % workers.len()].clone()],
            _ => workers.clone(),
        })))
    });
    join_cluster(&mut config, links)?;
    Ok(Arc::new(TaskContext::default().with_session_config(config)))
}

#[derive(Debug)]
struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Plan,
        out: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let own = node
            .downcast_ref::<FragmentExec>()
            .ok_or_else(|| internal_datafusion_err!("it is no fragment"))?;
        let schema = protobuf::Schema::try_from(&*own.schema())?.encode_to_vec();
        out.extend(encode(&(own.query, &*own.fragment, schema))?);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        exchanges: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let (query, fragment, schema): (QueryId, Vec<u8>, Vec<u8>) = decode(bytes)?;
        let schema =
            protobuf::Schema::decode(&schema[..]).map_err(|error| internal_datafusion_err!("{error}"))?;
        Ok(FragmentExec::plan(query, fragment, Arc::new((&schema).try_into()?), exchanges.to_vec()))
    }
}
