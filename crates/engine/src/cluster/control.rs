//! What a coordinator asks of a worker apart from running tasks, as one gRPC method.

use std::{
    convert::Infallible,
    path::PathBuf,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use arrow::datatypes::DataType;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tonic::{
    Extensions, Request, Response, Status, Streaming,
    body::Body,
    codegen::{BoxFuture, BoxStream, Service, http},
    server::{NamedService, ServerStreamingService},
};
use tonic_prost::ProstCodec;
use url::Url;

use super::{
    fragment::{decode, encode},
    links::{Links, root_cause},
    task::Tasks,
};
use crate::{Placement, Result, plan::encoding};

const METHOD: &str = "/basalt.Control/Ask";

/// One attempt at a query.
pub(super) type QueryId = u128;
/// A query is open on a worker for as long as this is held, and it ends if the worker is lost.
pub(super) type Tie = Streaming<Vec<u8>>;

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    /// Answered with nothing, once the worker has its shares.
    Open(QueryId, Opening),
    /// Answered with a [`Report`] for each task that has ended.
    Reports(QueryId),
    /// Answered with [`Holdings`].
    Holdings,
}

/// What all the tasks of a query on one worker share.
#[derive(Serialize, Deserialize)]
pub(super) struct Opening {
    /// The database's, as the coordinator sees it.
    pub folder: PathBuf,
    /// A `Portion` of each table, in JSON, as in a manifest.
    pub portions: String,
    pub columns: Vec<ColumnForm>,
    pub device: String,
    pub aggregate_locks: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ColumnForm {
    pub name: String,
    #[serde(with = "encoding::by_form")]
    pub ty: DataType,
    /// One of the portions, and one of its columns.
    pub origin: Option<(usize, usize)>,
}

/// What became of one task.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Report {
    pub stage: usize,
    /// The query's own error, with its SQLSTATE.
    pub error: Option<String>,
    pub rows: u64,
    pub time: Duration,
    /// From each stage that it read through an exchange.
    pub received: Vec<(usize, Received)>,
    pub gpu_operators: usize,
    pub cpu_operators: usize,
    pub emulated: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Received {
    pub rows: u64,
    /// Those that came from other processes, as they were compressed for it.
    pub bytes: u64,
}

impl Report {
    pub fn of(
        stage: usize,
        rows: usize,
        Placement { gpu_operators, cpu_operators, emulated, .. }: Placement,
    ) -> Self {
        Self { stage, rows: rows as u64, gpu_operators, cpu_operators, emulated, ..Self::default() }
    }
}

impl Received {
    /// From a stage, by all its readers.
    pub fn of(reports: &[Report], stage: usize) -> Self {
        let all = reports.iter().flat_map(|report| &report.received).filter(|received| received.0 == stage);
        all.fold(Self::default(), |sum, (_, more)| Self {
            rows: sum.rows + more.rows,
            bytes: sum.bytes + more.bytes,
        })
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Holdings {
    pub gpus: Vec<String>,
    pub queries: usize,
    pub tasks: usize,
    pub tables: Vec<Holding>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Holding {
    pub table: String,
    pub segments: usize,
    pub rows: usize,
    pub table_rows: usize,
    pub host_bytes: usize,
    pub gpu_bytes: usize,
}

pub(super) fn reason(status: &Status) -> String {
    let cause = std::error::Error::source(status).map_or_else(|| status.message().into(), root_cause);
    // That is how HTTP/2 and TLS each describe the other's bytes.
    match cause {
        _ if cause.contains("frame with invalid size") => format!("{cause}; if it has TLS, give --worker-ca"),
        _ if cause.contains("InvalidContentType") => "it has no TLS, which --worker-ca asks for".into(),
        _ => cause,
    }
}

/// The error is why the worker is of no use.
pub(super) async fn ask<T: DeserializeOwned>(
    links: &Links,
    url: &Url,
    question: Question,
) -> Result<(T, Tie), String> {
    let (channel, message) = (links.channel(url), encode(&question));
    let (channel, message) =
        channel.and_then(|channel| Ok((channel, message?))).map_err(|error| error.to_string())?;
    let mut client = tonic::client::Grpc::new(channel).max_decoding_message_size(usize::MAX);
    client.ready().await.map_err(|error| root_cause(&error))?;
    let request = Request::from_parts(links.credentials(), Extensions::default(), message);
    let answers =
        client.server_streaming(request, http::uri::PathAndQuery::from_static(METHOD), ProstCodec::default());
    let mut answers: Tie = answers.await.map_err(|status| reason(&status))?.into_inner();
    let answer = answers.message().await.map_err(|status| reason(&status))?.ok_or("it gave no answer")?;
    Ok((decode(&answer).map_err(|error| error.to_string())?, answers))
}

/// A worker's end of [`ask`].
#[derive(Clone)]
pub(super) struct Control(pub Arc<Tasks>);

impl Control {
    fn answer(&self, question: &[u8]) -> Result<BoxStream<Vec<u8>>> {
        let only = |answer| stream::iter([Ok(answer)]);
        Ok(match decode(question)? {
            Question::Open(query, opening) => {
                let open = self.0.begin(query, opening)?;
                let held = stream::pending().inspect(move |_| _ = &open);
                only(encode(&())?).chain(held).boxed()
            }
            Question::Reports(query) => only(encode(&self.0.open(query)?.reports())?).boxed(),
            Question::Holdings => only(encode(&self.0.holdings())?).boxed(),
        })
    }
}

impl ServerStreamingService<Vec<u8>> for Control {
    type Response = Vec<u8>;
    type ResponseStream = BoxStream<Vec<u8>>;
    type Future = BoxFuture<Response<Self::ResponseStream>, Status>;

    fn call(&mut self, request: Request<Vec<u8>>) -> Self::Future {
        let control = self.clone();
        let answer = tokio::task::spawn_blocking(move || control.answer(request.get_ref()));
        Box::pin(async move {
            let answer = answer.await.map_err(|panic| Status::internal(panic.to_string()))?;
            answer.map(Response::new).map_err(|error| Status::failed_precondition(error.to_string()))
        })
    }
}

impl NamedService for Control {
    const NAME: &'static str = "basalt.Control";
}

impl Service<http::Request<Body>> for Control {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let control = self.clone();
        Box::pin(async move {
            let mut method =
                tonic::server::Grpc::new(ProstCodec::default()).max_decoding_message_size(usize::MAX);
            Ok(method.server_streaming(control, request).await)
        })
    }
}
