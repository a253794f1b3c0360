//! Writes that only add rows, and wait for the turn together, share one commit and so its syncs.
//!
//! **Invariant:** a write is either in [`Waiting`], where its own thread can withdraw it, or with the holder of the
//! turn, who answers it only once its fate is known.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::Thread;

use parking_lot::Mutex;

use crate::rebase::rebase;
use crate::stage::Stage;
use crate::store::Shared;
use crate::turn::Turn;
use crate::{Draft, Error, Result, Snapshot};

#[derive(Debug)]
pub(crate) struct Append {
    pub(crate) base: Arc<Snapshot>,
    pub(crate) draft: Draft,
    pub(crate) stage: Option<Arc<Stage>>,
}

#[derive(Debug)]
struct Member {
    append: Append,
    thread: Thread,
    answer: Sender<Result<()>>,
}

#[derive(Debug, Default)]
pub(crate) struct Waiting(Mutex<Vec<Member>>);

/// False if it `gives_up` before its commit has begun.
pub(crate) fn commit(store: &Arc<Shared>, append: Append, gives_up: &dyn Fn() -> bool) -> Result<bool> {
    let (waiting, thread, (answer, outcome)) = (&store.appends.0, std::thread::current(), channel());
    let id = thread.id();
    let is_own = |member: &Member| member.thread.id() == id;
    let is_waiting = || waiting.lock().iter().any(is_own);
    waiting.lock().push(Member { append, thread, answer });
    match Turn::take_unless(store, &|| !is_waiting() || gives_up()) {
        Ok(Some(turn)) if is_waiting() => {
            let members = std::mem::take(&mut *waiting.lock());
            commit_all(store, &turn, members);
        }
        other => {
            let withdrawn = waiting.lock().extract_if(.., |member| is_own(member)).next();
            if withdrawn.is_some() {
                return other.map(|_| false);
            }
        }
    }
    let lost = |_| Error::Source("the commit that this write shared ended without an answer".into());
    outcome.recv().map_err(lost)?.map(|()| true)
}

fn commit_all(store: &Shared, turn: &Turn, members: Vec<Member>) {
    // They leave the queue, and wait for their answers instead.
    members.iter().for_each(|member| member.thread.unpark());
    let latest = match store.refresh() {
        Ok(latest) => latest,
        Err(error) => return members.iter().for_each(|member| _ = member.answer.send(Err(error.copied()))),
    };
    let (mut merged, mut accepted) = (Draft::of(&latest.catalog), Vec::new());
    for Member { append: Append { base, draft, stage }, answer, .. } in members {
        match rebase(&base.catalog, &draft, &merged.catalog, stage.as_ref()) {
            Ok(next) => {
                // No edit names a row, so those of different versions need no combining.
                merged.edits.extend(next.edits);
                merged.catalog = next.catalog;
                accepted.push(answer);
            }
            Err(error) => _ = answer.send(Err(error)),
        }
    }
    if !accepted.is_empty() {
        let outcome = turn.commit(&latest, merged);
        accepted.iter().for_each(|answer| _ = answer.send(outcome.as_ref().copied().map_err(Error::copied)));
    }
}
