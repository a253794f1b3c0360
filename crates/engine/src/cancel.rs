//! Stopping a statement from another thread.

use std::sync::Arc;

use tokio::sync::watch;

use crate::{Error, Result};

/// Cancels the statement that its session is running.
#[derive(Clone, Debug)]
pub struct Canceller(Arc<watch::Sender<bool>>);

impl Canceller {
    pub(crate) fn new() -> Self {
        Self(Arc::new(watch::Sender::new(false)))
    }

    /// Returns at once; the statement soon fails. With none running, this does nothing.
    pub fn cancel(&self) {
        self.0.send_replace(true);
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
