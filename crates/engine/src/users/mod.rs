//! The people who log in to a server, and what each may do. For Basalt's own server; no part of the stable interface.
//!
//! A session that is not a server's is the administrator's.

mod file;
mod statement;
mod verifier;

use serde::{Deserialize, Serialize};

pub(crate) use self::statement::{Change, is_stand_in, stand_in};
pub use self::{
    file::Users,
    statement::{is_about_users, without_secrets},
    verifier::Verifier,
};
use crate::{Database, Error, Outcome, Result, Session, sqlstate};

/// The first user, who manages the others and is not stored.
pub const ADMINISTRATOR: &str = "basalt";
/// As in PostgreSQL.
pub const MAX_NAME_BYTES: usize = 63;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct User {
    name: String,
    read_only: bool,
    /// In microseconds since 1970. It tells a user from an earlier one of the same name.
    created: i64,
    verifier: Option<Verifier>,
}

impl User {
    pub fn administrator(verifier: Option<Verifier>) -> Self {
        Self { name: ADMINISTRATOR.into(), read_only: false, created: 0, verifier }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    pub fn is_administrator(&self) -> bool {
        self.name == ADMINISTRATOR
    }

    /// A stored user without one cannot log in.
    pub fn verifier(&self) -> Option<&Verifier> {
        self.verifier.as_ref()
    }

    /// Every change to the database or to a file asks this first.
    pub(crate) fn check_may_write(&self) -> Result<()> {
        if self.read_only {
            return Err(Error::coded(sqlstate::READ_ONLY, format!("user \"{}\" is read-only", self.name)));
        }
        Ok(())
    }

    pub(crate) fn check_is_administrator(&self, in_order_to: &str) -> Result<()> {
        let refusal = || format!("permission denied: only the user {ADMINISTRATOR} may {in_order_to}");
        self.is_administrator()
            .then_some(())
            .ok_or_else(|| Error::coded(sqlstate::INSUFFICIENT_PRIVILEGE, refusal()))
    }
}

impl Database {
    /// The stored users as they are now.
    #[doc(hidden)]
    pub fn users(&self) -> Result<Users> {
        self.store().path().map_or_else(Users::none, Users::read)
    }

    #[doc(hidden)]
    pub fn session_as(&self, user: User) -> Session {
        let mut session = self.session();
        session.user = user;
        session
    }

    /// Makes `changes` last if they are all possible and `commit` succeeds.
    pub(crate) fn change_users(&self, changes: &[Change], commit: impl FnOnce() -> Result<()>) -> Result<()> {
        match self.store().path().filter(|_| !changes.is_empty()) {
            Some(folder) => Users::update(folder, |users| {
                changes.iter().try_for_each(|change| change.apply(users).map(drop))?;
                commit()
            }),
            None => commit(),
        }
    }
}

impl Session {
    #[doc(hidden)]
    pub fn user(&self) -> &User {
        &self.user
    }

    /// Has a change to the session's user count from its next statement.
    pub(crate) fn refresh_user(&mut self) -> Result<()> {
        if !self.user.is_administrator() {
            let (users, User { name, created, .. }) = (self.database.users()?, &self.user);
            let dropped = || {
                Error::coded(sqlstate::INSUFFICIENT_PRIVILEGE, format!("user \"{name}\" has been dropped"))
            };
            self.user =
                users.named(name).filter(|user| user.created == *created).ok_or_else(dropped)?.clone();
        }
        Ok(())
    }

    /// Runs the session's present statement, which [`is_about_users`].
    pub(crate) fn manage_users(&mut self) -> Result<Outcome> {
        let changes = statement::parse(&self.sql)?;
        if !changes.iter().all(|change| change.is_new_password_of(&self.user)) {
            self.user.check_is_administrator("manage users")?;
        }
        self.modes().check_may_write()?;
        if self.database.store().path().is_none() {
            return Err(Error::unsupported("a user of a database in memory"));
        }
        let mut users = self.database.users()?;
        let mut pending = self.transaction.as_mut().map(|open| &mut open.user_changes);
        pending
            .iter()
            .flat_map(|earlier| earlier.iter())
            .try_for_each(|change| change.apply(&mut users).map(drop))?;
        let notices: Vec<_> = changes.iter().map(|change| change.apply(&mut users)).collect::<Result<_>>()?;
        match &mut pending {
            Some(pending) => pending.extend(changes),
            None => self.database.change_users(&changes, || Ok(()))?,
        }
        Ok(Outcome { notices: notices.into_iter().flatten().collect(), ..Outcome::default() })
    }
}
