//! Stopping a statement from another thread.

use std::{
    sync::{Arc, mpsc},
    thread::JoinHandle,
    time::Duration,
};

use tokio::sync::watch;

use crate::{Error, Result};

/// Cancels the statement that its session is running.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<watch::Sender<bool>>);

/// Cancels a statement when its time is up.
pub(crate) struct Alarm(mpsc::Sender<()>, JoinHandle<bool>);

impl Alarm {
    /// Says whether it has gone off. After this it cannot, so it never hits the next statement.
    pub fn stop(self) -> bool {
        drop(self.0);
        self.1.join().unwrap_or(false)
    }
}

impl Canceller {
    pub(crate) fn new() -> Self {
        Self(Arc::new(watch::Sender::new(false)))
    }

    /// Returns at once; the statement soon fails. With none running, this does nothing.
    pub fn cancel(&self) {
        self.0.send_replace(true);
    }

    pub(crate) fn alarm(&self, timeout: Duration) -> Result<Alarm> {
        let ((sender, receiver), canceller) = (mpsc::channel(), self.clone());
        let wait = move || {
            let is_due = receiver.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout);
            is_due.then(|| canceller.cancel()).is_some()
        };
        let thread = std::thread::Builder::new().spawn(wait);
        Ok(Alarm(
            sender,
            thread.map_err(|error| Error::new(format!("cannot start the statement's timer: {error}")))?,
        ))
    }

    pub(crate) fn reset(&self) {
        self.0.send_replace(false);
    }

    pub(crate) fn check(&self) -> Result<()> {
        if *self.0.borrow() { Err(Error::cancelled()) } else { Ok(()) }
    }

    pub(crate) async fn cancelled(&self) {
        // This fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(|&cancelled| cancelled).await;
    }
}
