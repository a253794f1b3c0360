//! A statement from its start to its last row: it is listed, it can be cancelled, and it does not panic.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{
    Canceller, Error, Result,
    activity::{Entry, State},
    cancel::Alarm,
};

pub(crate) struct Running {
    entry: Arc<Entry>,
    canceller: Canceller,
    timeout: Option<Duration>,
    alarm: Option<Alarm>,
    /// The mark of a failure in the transaction that it began in.
    aborts: Option<Arc<AtomicBool>>,
}

impl Running {
    pub fn new(
        entry: Arc<Entry>,
        canceller: Canceller,
        timeout: Option<Duration>,
        aborts: Option<Arc<AtomicBool>>,
    ) -> Result<Self> {
        Ok(Self {
            entry,
            timeout,
            alarm: timeout.map(|timeout| canceller.alarm(timeout)).transpose()?,
            canceller,
            aborts,
        })
    }

    pub fn set_state(&self, state: State) {
        self.entry.set(state);
    }

    /// Does some of the statement's work.
    pub fn step<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        // A statement shares nothing that a panic could leave half changed: a write is undone when dropped.
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let message = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or_else(|| panic.downcast_ref::<&str>().copied());
            Err(Error::internal(message.unwrap_or("a panic")))
        });
        self.aborts.iter().for_each(|mark| _ = mark.fetch_or(result.is_err(), Relaxed));
        let is_late = || self.alarm.as_ref().is_some_and(Alarm::has_rung);
        result.map_err(|error| if error.is_cancelled() && is_late() { Error::timed_out() } else { error })
    }

    pub fn stop_timer(&mut self) {
        self.alarm = None;
    }

    /// A step after the statement has waited for its reader.
    pub fn resume<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if let (Some(timeout), None) = (self.timeout, &self.alarm) {
            self.alarm = Some(self.canceller.alarm(timeout)?);
        }
        self.canceller.resume();
        self.set_state(State::OnCpu);
        let result = self.step(|| self.canceller.check().and_then(|()| work()));
        self.set_state(State::Paused);
        result
    }
}
