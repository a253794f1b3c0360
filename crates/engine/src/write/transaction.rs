//! BEGIN, COMMIT, ROLLBACK and savepoints. A transaction holds no lock: its conflicts show when it commits.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use arrow::datatypes::SchemaRef;
use basalt_store::{Draft, Snapshot, Write};
use datafusion::sql::sqlparser::ast::{Ident, Set, Statement};
use parking_lot::Mutex;

use super::Modes;
use crate::{
    Canceller, Database, Error, Outcome, Result, Session, bind, settings::Saved, sqlstate, users::Change,
};

pub(crate) struct Transaction {
    write: Mutex<Write>,
    /// The write's, as the last statement left it.
    snapshot: Mutex<Arc<Snapshot>>,
    modes: Modes,
    /// They are made at the commit.
    pub user_changes: Vec<Change>,
    savepoints: Vec<Savepoint>,
    /// The session's, as they were at BEGIN.
    settings: Saved,
    /// A statement has failed, and may have left a part of its work. Its stream may be the one to find out.
    pub has_failed: Arc<AtomicBool>,
}

struct Savepoint {
    name: String,
    draft: Draft,
    /// How many came before it.
    user_changes: usize,
    modes: Modes,
    settings: Saved,
}

impl Transaction {
    pub fn check_usable(&self) -> Result<()> {
        if self.has_failed.load(Relaxed) {
            return Err(Error::coded(
                sqlstate::ABORTED_TRANSACTION,
                "the transaction is aborted, as a statement in it failed: end it with ROLLBACK",
            ));
        }
        Ok(())
    }

    pub(super) fn change<T>(&self, work: impl FnOnce(&mut Write, Arc<Snapshot>) -> Result<T>) -> Result<T> {
        self.modes.check_may_write()?;
        let (mut write, snapshot) = (self.write.lock(), self.snapshot.lock().clone());
        let result = work(&mut write, snapshot)?;
        *self.snapshot.lock() = write.snapshot();
        Ok(result)
    }

    fn commit(self, database: &Database, canceller: &Canceller) -> Result<()> {
        if self.has_failed.load(Relaxed) {
            return Err(Error::coded(
                sqlstate::ABORTED_TRANSACTION,
                "the transaction was rolled back, as a statement in it failed",
            ));
        }
        // These would keep the files that the commit replaces.
        drop((self.snapshot, self.savepoints));
        let write = self.write.into_inner();
        database.change_users(&self.user_changes, || {
            let commit =
                if self.modes.is_serializable() { Write::commit_alone } else { Write::commit_unless };
            commit(write, &|| canceller.check().is_err())?.then_some(()).ok_or_else(Error::cancelled)
        })
    }

    fn savepoint(&self, name: &Ident) -> Result<usize> {
        let wanted = bind::normalised(name);
        let position = self.savepoints.iter().rposition(|savepoint| savepoint.name == wanted);
        position.ok_or_else(|| {
            Error::coded(sqlstate::UNDEFINED_SAVEPOINT, format!("savepoint \"{wanted}\" does not exist"))
        })
    }

    /// Gives the settings that the session had then.
    fn roll_back_to(&mut self, name: &Ident) -> Result<Saved> {
        let position = self.savepoint(name)?;
        self.savepoints.truncate(position + 1);
        let (savepoint, write) = (&self.savepoints[position], self.write.get_mut());
        self.user_changes.truncate(savepoint.user_changes);
        write.restore(savepoint.draft.clone());
        self.modes = savepoint.modes;
        (*self.snapshot.get_mut(), self.has_failed) = (write.snapshot(), Arc::default());
        Ok(savepoint.settings.clone())
    }
}

impl Session {
    /// Whether a BEGIN still awaits its COMMIT or ROLLBACK. Dropping the session rolls it back.
    pub fn in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Whether a statement of the open transaction has failed, so that it can only be rolled back.
    pub fn is_aborted(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| transaction.has_failed.load(Relaxed))
    }

    /// Aborts the open transaction, as a failed statement does. For Basalt's own server; no part of the stable
    /// interface.
    #[doc(hidden)]
    pub fn abort(&self) {
        self.transaction.iter().for_each(|transaction| transaction.has_failed.store(true, Relaxed));
    }

    /// How many the open transaction has. For Basalt's own server; no part of the stable interface.
    #[doc(hidden)]
    pub fn savepoints(&self) -> usize {
        self.transaction.as_ref().map_or(0, |transaction| transaction.savepoints.len())
    }

    /// As [`Database::tables`](crate::Database::tables), but as the open transaction sees them.
    pub fn tables(&self) -> Result<Vec<(String, SchemaRef)>> {
        Ok(self.database.tables_in(&*self.latest_snapshot()?))
    }

    /// What the session's next statement would read.
    pub(crate) fn snapshot(&self) -> Result<Arc<Snapshot>> {
        self.transaction.iter().try_for_each(Transaction::check_usable)?;
        self.latest_snapshot()
    }

    /// For Basalt's own command line; no part of the stable interface.
    #[doc(hidden)]
    pub fn latest_snapshot(&self) -> Result<Arc<Snapshot>> {
        match &self.transaction {
            Some(transaction) => Ok(transaction.snapshot.lock().clone()),
            None => Ok(self.database.store().try_snapshot()?),
        }
    }

    /// Runs a statement that controls transactions. For any other, checks that it may run and gives `None`.
    pub(crate) fn control(&mut self, statement: &Statement) -> Result<Option<Outcome>> {
        let (mut outcome, settings) = (Outcome::default(), self.save_settings());
        match (statement, &mut self.transaction) {
            (Statement::Rollback { savepoint: Some(name), .. }, Some(open)) => {
                let settings = open.roll_back_to(name)?;
                self.return_to_settings(settings)?
            }
            (Statement::Commit { chain, .. } | Statement::Rollback { chain, .. }, Some(_)) => {
                let modes = self.modes();
                self.end(matches!(statement, Statement::Commit { .. }))?;
                if *chain {
                    self.begin(modes)?
                }
            }
            // Even an aborted transaction takes it, as its rollback will undo it.
            (Statement::Set(Set::SingleAssignment { .. }), _) => return Ok(None),
            (_, Some(open)) if open.has_failed.load(Relaxed) => open.check_usable()?,
            (Statement::StartTransaction { .. }, Some(_)) => {
                outcome.notices.push("a transaction is open already".into())
            }
            (Statement::StartTransaction { modes, statements, .. }, None) if statements.is_empty() => {
                self.begin(self.default_modes().with(modes))?
            }
            (Statement::Set(Set::SetTransaction { modes, snapshot: None, session: false }), Some(open)) => {
                open.modes = open.modes.with(modes)
            }
            (Statement::Savepoint { name }, Some(open)) => open.savepoints.push(Savepoint {
                name: bind::normalised(name),
                draft: open.write.get_mut().draft(),
                user_changes: open.user_changes.len(),
                modes: open.modes,
                settings,
            }),
            (Statement::ReleaseSavepoint { name }, Some(open)) => {
                open.savepoints.truncate(open.savepoint(name)?)
            }
            (
                Statement::Commit { chain: false, .. }
                | Statement::Rollback { chain: false, savepoint: None },
                None,
            ) => outcome.notices.push("no transaction is open".into()),
            (
                Statement::Commit { .. }
                | Statement::Rollback { .. }
                | Statement::Savepoint { .. }
                | Statement::ReleaseSavepoint { .. }
                | Statement::Set(Set::SetTransaction { session: false, .. }),
                None,
            ) => {
                return Err(Error::coded(
                    sqlstate::NO_TRANSACTION,
                    format!("{statement} needs a transaction: start one with BEGIN"),
                ));
            }
            _ => return Ok(None),
        }
        Ok(Some(outcome))
    }

    /// The open transaction's, or else those that one would start with.
    pub(crate) fn modes(&self) -> Modes {
        self.transaction.as_ref().map_or_else(|| self.default_modes(), |open| open.modes)
    }

    pub(crate) fn set_modes(&mut self, modes: Modes) -> Result<()> {
        let none = || {
            Error::coded(sqlstate::NO_TRANSACTION, "this setting needs a transaction: start one with BEGIN")
        };
        self.transaction.as_mut().ok_or_else(none)?.modes = modes;
        Ok(())
    }

    /// Only a commit that succeeds keeps what a SET did.
    fn end(&mut self, commits: bool) -> Result<()> {
        let Some(ended) = self.transaction.take() else { return Ok(()) };
        let before = ended.settings.clone();
        match commits.then(|| ended.commit(&self.database, &self.canceller)) {
            Some(Ok(())) => self.end_local_settings(),
            undone => self.return_to_settings(before).and(undone.unwrap_or(Ok(()))),
        }
    }

    fn begin(&mut self, modes: Modes) -> Result<()> {
        let write = self.database.store().begin()?;
        self.now = crate::session::clock();
        let (snapshot, write) = (write.snapshot().into(), write.into());
        self.transaction = Some(Transaction {
            write,
            snapshot,
            modes,
            user_changes: Vec::new(),
            savepoints: Vec::new(),
            settings: self.save_settings(),
            has_failed: Arc::default(),
        });
        Ok(())
    }
}
