//! What a connection's thread shares with the task that reads its socket, and with those who would stop it.

use std::{
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use basalt_engine::{Canceller, sqlstate};
use bytes::BytesMut;
use parking_lot::{Condvar, Mutex};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    sync::Notify,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::fault::{Fault, Result};

const READ_BYTES: usize = 64 << 10;
/// How far the task reads ahead of the thread. A client's end shows only once all that it sent has been read.
const READ_AHEAD_BYTES: usize = 4 << 20;
const TERMINATE: &[u8] = b"X\0\0\0\x04";
/// A client that says goodbye without waiting for its last answer has this long for the statement to end.
const AFTER_GOODBYE: Duration = Duration::from_secs(1);
const BETWEEN_CANCELS: Duration = Duration::from_millis(10);

/// A way to stop what a connection does.
#[derive(Clone)]
pub(crate) struct Interrupt(pub(super) Arc<Link>);

impl Interrupt {
    /// Cancels the running statement. An idle connection takes no notice.
    pub fn cancel(&self) {
        self.0.change(|state| state.is_cancelled |= state.is_busy);
    }

    /// Also rolls back, and ends the connection.
    pub fn terminate(&self) {
        self.0.end(Ending::Shutdown);
    }
}

/// Where a connection waits for its client.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pause {
    /// With nothing begun, so that a shutdown may end it.
    Idle,
    BetweenStatements,
    /// Where it can be cancelled.
    InStatement,
}

#[derive(Clone, Copy)]
enum Ending {
    Vanished,
    Shutdown,
}

#[derive(Default)]
struct State {
    unread: BytesMut,
    is_busy: bool,
    is_cancelled: bool,
    is_shutting_down: bool,
    ending: Option<Ending>,
}

impl Ending {
    fn fault(self) -> Fault {
        match self {
            Self::Vanished => Fault::new(sqlstate::CONNECTION_FAILURE, "the client has gone"),
            Self::Shutdown => Fault::new(sqlstate::SHUTDOWN, "the server is shutting down"),
        }
        .fatal()
    }
}

impl State {
    fn check(&self) -> Result<()> {
        match self.ending {
            Some(ending) => Err(ending.fault()),
            None if self.is_cancelled => Err(Fault::new(sqlstate::CANCELLED, "the statement was cancelled")),
            None => Ok(()),
        }
    }
}

pub(super) struct Link {
    state: Mutex<State>,
    /// Wakes the thread.
    changed: Condvar,
    emptied: Notify,
    stopped: Notify,
    /// Frees a thread that waits to write.
    pub ended: CancellationToken,
    canceller: Canceller,
}

impl Link {
    pub fn new(canceller: Canceller) -> Self {
        let (state, changed, emptied, stopped, ended) = Default::default();
        Self { state, changed, emptied, stopped, ended, canceller }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        change(&mut state);
        if state.is_cancelled || state.ending.is_some() {
            self.stopped.notify_one();
        }
        drop(state);
        self.changed.notify_one();
    }

    fn end(&self, ending: Ending) {
        self.change(|state| _ = state.ending.get_or_insert(ending));
        self.ended.cancel();
    }

    /// After a write has failed.
    pub fn sever(&self) -> Fault {
        self.end(Ending::Vanished);
        self.ending().unwrap_or_else(|| Ending::Vanished.fault())
    }

    pub fn ending(&self) -> Option<Fault> {
        self.state.lock().ending.map(Ending::fault)
    }

    /// Fails if the statement is to stop.
    pub fn check(&self) -> Result<()> {
        self.state.lock().check()
    }

    /// A request to cancel does not outlive the statement that it was meant for.
    pub fn forget_cancel(&self) {
        self.state.lock().is_cancelled = false;
    }

    /// Waits for more bytes, and adds them to `buffer`. Returns false if the `deadline` came first.
    pub fn take(&self, buffer: &mut BytesMut, pause: Pause, deadline: Option<Instant>) -> Result<bool> {
        let mut state = self.state.lock();
        if pause != Pause::InStatement {
            (state.is_busy, state.is_cancelled) = (false, false);
        }
        loop {
            state.check()?;
            if !state.unread.is_empty() {
                break;
            }
            if pause == Pause::Idle && state.is_shutting_down {
                return Err(Ending::Shutdown.fault());
            }
            match deadline {
                Some(deadline) if self.changed.wait_until(&mut state, deadline).timed_out() => {
                    return Ok(false);
                }
                Some(_) => {}
                None => self.changed.wait(&mut state),
            }
        }
        if state.unread.len() >= READ_AHEAD_BYTES {
            self.emptied.notify_one();
        }
        state.is_busy = true;
        let unread = std::mem::take(&mut state.unread);
        drop(state);
        buffer.unsplit(unread);
        Ok(true)
    }

    /// The task's side. It never returns.
    pub async fn watch(&self, reader: Pin<Box<dyn AsyncRead + Send>>, shutdown: CancellationToken) {
        let note_shutdown = async {
            shutdown.cancelled().await;
            self.change(|state| state.is_shutting_down = true);
        };
        tokio::join!(self.read(reader), self.cancel_statements(), note_shutdown);
    }

    async fn read(&self, mut reader: Pin<Box<dyn AsyncRead + Send>>) {
        let (mut bytes, mut has_said_goodbye) = (Vec::with_capacity(READ_BYTES), false);
        while let Ok(1..) = reader.read_buf(&mut bytes).await {
            has_said_goodbye = bytes.ends_with(TERMINATE);
            self.change(|state| state.unread.extend_from_slice(&bytes));
            bytes.clear();
            while self.state.lock().unread.len() >= READ_AHEAD_BYTES {
                self.emptied.notified().await;
            }
        }
        if has_said_goodbye {
            sleep(AFTER_GOODBYE).await;
        }
        self.end(Ending::Vanished);
    }

    /// The engine misses a cancel that comes just before a statement starts, so it is told until it has stopped.
    async fn cancel_statements(&self) {
        // Under the lock, so that none can land on a later statement.
        let cancel_if_due = || self.state.lock().check().inspect_err(|_| self.canceller.cancel()).is_err();
        loop {
            self.stopped.notified().await;
            while cancel_if_due() {
                sleep(BETWEEN_CANCELS).await;
            }
        }
    }
}
