//! Ctrl-C in the interactive shell. The first stops the running statement or the printing of its result; a
//! second, if that has not worked, ends the process. Scripts keep the default, since commits are atomic.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use basalt_engine::Canceller;

use crate::error::{Result, Stop};

/// What a shell reports for a program that SIGINT ended.
const INTERRUPTED_STATUS: i32 = 130;

static BUSY: AtomicBool = AtomicBool::new(false);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static TARGET: Mutex<Option<Canceller>> = Mutex::new(None);

/// Says which session's statements to stop.
pub fn aim_at(canceller: Canceller) {
    *TARGET.lock().unwrap_or_else(PoisonError::into_inner) = Some(canceller);
}

pub fn install() -> Result<()> {
    let handler = || {
        if !BUSY.load(SeqCst) {
            return;
        }
        if INTERRUPTED.swap(true, SeqCst) {
            std::process::exit(INTERRUPTED_STATUS);
        }
        TARGET.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(Canceller::cancel);
    };
    ctrlc::set_handler(handler).map_err(|cause| format!("cannot handle Ctrl-C: {cause}").into())
}

/// While this lives, there is something to interrupt.
pub struct Busy(());

impl Busy {
    pub fn start() -> Busy {
        INTERRUPTED.store(false, SeqCst);
        BUSY.store(true, SeqCst);
        Busy(())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.store(false, SeqCst);
    }
}

pub fn check() -> Result<(), Stop> {
    if INTERRUPTED.load(SeqCst) { Err(Stop::Interrupted) } else { Ok(()) }
}
