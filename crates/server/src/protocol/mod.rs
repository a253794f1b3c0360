//! Everything that a connection does after its login. `docs/protocol.md` has the rules.
//!
//! A connection has a thread of its own, on which its session runs and its replies are written, so a slow query
//! or a slow client holds up nobody else. A task reads the socket meanwhile, and so sees a client vanish.
//!
//! pgwire encodes and decodes the messages. Its loop is not used: it reads nothing while a query runs, and turns
//! invalid UTF-8 into U+FFFD without a word.

mod backend;
mod command;
mod copy;
mod cursor;
mod execute;
mod extended;
mod fault;
mod inbox;
mod link;
mod outbox;
mod settings;
mod values;
mod words;

use std::{collections::HashMap, sync::Arc, time::Duration};

use basalt_engine::{Session, THREAD_STACK_BYTES};
use bytes::BytesMut;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::oneshot,
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::link::Interrupt;
use self::{backend::Backend, inbox::Inbox, link::Link, outbox::Outbox};
use crate::metrics::Metrics;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub message_bytes: usize,
    /// How long a client may say nothing inside a transaction.
    pub idle_in_transaction: Option<Duration>,
}

pub(crate) struct Connection {
    session: Session,
    /// Those of the client's first message.
    parameters: HashMap<String, String>,
    metrics: Arc<Metrics>,
    link: Arc<Link>,
}

impl Connection {
    pub fn new(session: Session, parameters: HashMap<String, String>, metrics: Arc<Metrics>) -> Self {
        Self { link: Arc::new(Link::new(session.canceller())), session, parameters, metrics }
    }

    pub fn interrupt(&self) -> Interrupt {
        Interrupt(self.link.clone())
    }

    /// Takes over after BackendKeyData, and returns once the session is dropped. After `shutdown`, the connection
    /// ends as soon as it is idle outside a transaction.
    pub async fn serve(
        self,
        socket: impl AsyncRead + AsyncWrite + Send + 'static,
        unread: BytesMut,
        limits: Limits,
        shutdown: CancellationToken,
    ) {
        let Self { session, parameters, metrics, link } = self;
        let (reader, writer) = tokio::io::split(socket);
        let inbox = Inbox::new(link.clone(), unread, limits.message_bytes);
        let outbox = Outbox::new(link.clone(), Box::pin(writer));
        let backend = Backend::new(session, link.clone(), inbox, outbox, metrics, limits);

        let ((done, finished), span) = (oneshot::channel(), tracing::Span::current());
        let converse = move || {
            span.in_scope(|| backend.converse(&parameters));
            _ = done.send(());
        };
        let thread = std::thread::Builder::new().name("basalt-client".into()).stack_size(THREAD_STACK_BYTES);
        match thread.spawn(converse) {
            Ok(_) => tokio::select! {
                _ = finished => {}
                () = link.watch(Box::pin(reader), shutdown) => {}
            },
            Err(error) => tracing::error!(%error, "cannot start a thread for the connection"),
        }
    }
}
