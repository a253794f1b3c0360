//! The log, on standard error: an event on each line.
//!
//! **Invariant:** no event has a password, a key, or the text or the values of a statement.

use std::{io, panic};

use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogFormat {
    Text,
    Json,
}

/// Has the whole process log from now on. Only the first call counts.
pub fn start_logs(format: LogFormat, level: Level) {
    // A log that cannot be written must not stop the server.
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.with_target(false).boxed(),
        LogFormat::Json => lines.with_target(false).json().flatten_event(true).with_span_list(false).boxed(),
    };
    // Libraries may log requests with their headers.
    let only_ours = Targets::new().with_target("basalt", level);
    if tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(only_ours))
        .is_ok()
    {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            // The message, which may quote data, goes to the client alone.
            tracing::error!(place = info.location().map(ToString::to_string), "panic");
            earlier(info);
        }));
    }
}
