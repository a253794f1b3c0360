//! One client, from its socket's arrival to its end.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use basalt_engine::{Database, users::User};
use bytes::Bytes;
use parking_lot::Mutex;
use pgwire::{
    api::{ClientInfo, PidSecretKeyGenerator, RandomPidSecretKeyGenerator},
    messages::cancel::CancelRequest,
};
use subtle::ConstantTimeEq;
use tokio::{
    net::TcpStream,
    sync::{Semaphore, SemaphorePermit},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    Config,
    lobby::Stay,
    login::{Gate, Greeting, Opening, Refusal},
    metrics::Metrics,
    protocol::{Connection, Interrupt, Limits},
};

/// A client that has just closed one connection may be back before that one's session has ended.
const WAIT_FOR_A_SLOT: Duration = Duration::from_millis(500);

/// What all clients share.
pub(crate) struct Clients {
    database: Database,
    gate: Gate,
    metrics: Arc<Metrics>,
    limits: Limits,
    slots: Semaphore,
    keys: RandomPidSecretKeyGenerator,
    /// Those that have logged in, by number, each with the key that a request to cancel must have.
    connected: Mutex<HashMap<i32, (Bytes, Interrupt)>>,
    shutdown: CancellationToken,
}

/// A client that has logged in.
struct Admitted<'a> {
    greeting: Greeting,
    parameters: HashMap<String, String>,
    user: User,
    _slot: SemaphorePermit<'a>,
}

/// Lists a client among the connected until it is dropped.
struct Listed<'a>(&'a Clients, i32);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.connected.lock().remove(&self.1);
        self.0.metrics.connections.dec();
    }
}

impl Clients {
    pub fn new(
        database: Database,
        gate: Gate,
        config: &Config,
        metrics: Arc<Metrics>,
        shutdown: CancellationToken,
    ) -> Self {
        let limits = Limits {
            message_bytes: config.max_message_bytes,
            idle_in_transaction: config.idle_in_transaction_timeout,
        };
        let (slots, keys, connected) =
            (Semaphore::new(config.max_connections), Default::default(), Mutex::default());
        Self { database, gate, metrics, limits, slots, keys, connected, shutdown }
    }

    pub async fn serve(&self, stream: TcpStream, peer: SocketAddr, stay: Stay) {
        match self.shutdown.run_until_cancelled(stay.during(self.receive(stream, peer))).await {
            Some(Some(Some(admitted))) => self.converse(admitted, peer).await,
            Some(None) => {
                self.metrics.login("too_slow");
                tracing::warn!(%peer, reason = "too_slow", "login refused");
            }
            _ => {}
        }
    }

    /// All that happens before a session starts.
    async fn receive(&self, stream: TcpStream, peer: SocketAddr) -> Option<Admitted<'_>> {
        let greeting = Greeting::start(stream, self.gate.tls.clone()).await;
        let mut greeting = greeting.inspect_err(|refusal| self.note(refusal, peer)).ok()?;
        let refusal = match greeting.opening().await {
            Ok(Opening::Cancel(request)) => {
                self.cancel(&request, peer);
                greeting.close().await;
                return None;
            }
            Ok(Opening::Login(parameters)) => match self.log_in(&mut greeting, &parameters).await {
                Ok((user, _slot)) => return Some(Admitted { greeting, parameters, user, _slot }),
                Err(refusal) => refusal,
            },
            Err(refusal) => refusal,
        };
        self.note(&refusal, peer);
        greeting.refuse(&refusal).await;
        None
    }

    async fn log_in(
        &self,
        greeting: &mut Greeting,
        parameters: &HashMap<String, String>,
    ) -> Result<(User, SemaphorePermit<'_>), Refusal> {
        let user = self.gate.log_in(greeting, parameters, &self.database).await?;
        match tokio::time::timeout(WAIT_FOR_A_SLOT, self.slots.acquire()).await {
            Ok(Ok(slot)) => Ok((user, slot)),
            _ => Err(Refusal::TooManyConnections),
        }
    }

    fn note(&self, refusal: &Refusal, peer: SocketAddr) {
        let (user, cause) = match refusal {
            // So do checks that the port is open.
            Refusal::Gone => return,
            Refusal::WrongPassword { name, is_user: true } => (Some(name), None),
            Refusal::Malformed(cause) | Refusal::Fault(cause) => (None, Some(cause)),
            _ => (None, None),
        };
        self.metrics.login(refusal.reason());
        tracing::warn!(%peer, reason = refusal.reason(), user, cause, "login refused");
    }

    fn cancel(&self, request: &CancelRequest, peer: SocketAddr) {
        let is_right = |known: &&(Bytes, Interrupt)| known.0.ct_eq(&request.secret_key.to_bytes()).into();
        let found = self.connected.lock().get(&request.pid).filter(is_right).map(|known| known.1.clone());
        match found {
            Some(interrupt) => interrupt.cancel(),
            None => tracing::warn!(%peer, "a request to cancel matches no connection"),
        }
    }

    async fn converse(&self, admitted: Admitted<'_>, peer: SocketAddr) {
        let Admitted { greeting, parameters, user, _slot } = admitted;
        let ((id, key), started) = (self.keys.generate(&greeting.socket), Instant::now());
        // At this level, it is the context of warnings too when only they are logged.
        let span = tracing::error_span!("connection", id, user = user.name(), %peer);
        let conversation = async {
            let application = parameters.get("application_name");
            tracing::info!(tls = greeting.socket.is_secure(), application, "connected");
            let mut session = self.database.session_as(user);
            session.log_in(id);
            let connection = Connection::new(session, parameters, self.metrics.clone());
            self.connected.lock().insert(id, (key.to_bytes(), connection.interrupt()));
            self.metrics.connections.inc();
            let _listed = Listed(self, id);
            self.metrics.login("ok");
            if let Ok((socket, unread)) = greeting.admit(id, key).await {
                connection.serve(socket, unread, self.limits, self.shutdown.clone()).await;
            }
            tracing::info!(seconds = started.elapsed().as_secs_f64(), "disconnected");
        };
        conversation.instrument(span).await
    }

    /// Cancels what every client runs, and ends its connection. Returns how many there were.
    pub fn terminate(&self) -> usize {
        self.connected.lock().values().map(|(_, interrupt)| interrupt.terminate()).count()
    }
}
