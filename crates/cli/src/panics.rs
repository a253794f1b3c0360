//! Turns a panic, ours or a dependency's, into an ordinary error, so that a shell or a benchmark goes on.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};

use crate::error::Result;

/// The latest panic on any thread. The payload that reaches [`catch`] has lost its location.
static LATEST: Mutex<String> = Mutex::new(String::new());

pub fn install_hook() {
    let print_backtrace = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let message = info.payload_as_str().unwrap_or("no message");
        let place = info.location().map(|place| format!(" (at {place})")).unwrap_or_default();
        *LATEST.lock().unwrap_or_else(PoisonError::into_inner) = format!("{message}{place}");
        if std::env::var_os("RUST_BACKTRACE").is_some_and(|level| level != "0") {
            print_backtrace(info);
        }
    }));
}

pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let cause = LATEST.lock().unwrap_or_else(PoisonError::into_inner);
        Err(format!("internal error, which is a bug in Basalt: {cause}").into())
    })
}
