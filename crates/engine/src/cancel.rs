//! Stopping a statement from another thread.

use std::{
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Error, Result, sqlstate};

type Flag = Arc<watch::Sender<bool>>;

/// Cancels the statement that its session is running.
#[derive(Clone, Debug)]
pub struct Canceller {
    /// Each statement has a flag of its own, since a session may have several streams open.
    own: Flag,
    /// The flag of the session's statement that was last started, or asked for rows.
    latest: Arc<Mutex<Flag>>,
}

/// Cancels a statement when its time is up, unless it is dropped before.
pub(crate) struct Alarm {
    _wakes_the_timer: mpsc::Sender<()>,
    due: Option<Instant>,
}

impl Alarm {
    pub fn has_rung(&self) -> bool {
        self.due.is_some_and(|due| Instant::now() >= due)
    }
}

impl Canceller {
    pub(crate) fn new() -> Self {
        let own = Flag::default();
        Self { latest: Arc::new(own.clone().into()), own }
    }

    /// Returns at once; the statement soon fails. With none running, this does nothing. A statement runs until
    /// its stream ends, and of several the one that was last started or read is cancelled.
    pub fn cancel(&self) {
        self.latest.lock().send_replace(true);
    }

    pub(crate) fn alarm(&self, timeout: Duration) -> Result<Alarm> {
        let ((sender, receiver), flag) = (mpsc::channel(), self.own.clone());
        let due = Instant::now().checked_add(timeout);
        let wait = move || {
            if receiver.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout) {
                flag.send_replace(true);
            }
        };
        let thread = std::thread::Builder::new().spawn(wait);
        thread.map_err(|error| {
            Error::coded(
                sqlstate::INSUFFICIENT_RESOURCES,
                format!("cannot start the statement's timer: {error}"),
            )
        })?;
        Ok(Alarm { _wakes_the_timer: sender, due })
    }

    /// Starts on the session's next statement.
    pub(crate) fn reset(&mut self) {
        self.own = Flag::default();
        self.resume();
    }

    pub(crate) fn resume(&self) {
        *self.latest.lock() = self.own.clone();
    }

    pub(crate) fn check(&self) -> Result<()> {
        if *self.own.borrow() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Drops `work` if the statement is cancelled first.
    pub(crate) async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::cancelled()),
            done = work => Ok(done),
        }
    }

    pub(crate) async fn cancelled(&self) {
        // This fails only without a sender, and `self` is one.
        let _ = self.own.subscribe().wait_for(|&cancelled| cancelled).await;
    }
}
