//! `users.json` in the database's folder, which only its owner can read.

use std::{path::Path, sync::OnceLock};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde::{Deserialize, Serialize};

use super::{User, Verifier, verifier::random};
use crate::{Result, side_file::SideFile};

const FORMAT: u32 = 1;

/// All users but the administrator.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Users {
    format: u32,
    /// Makes the salts of users who do not exist.
    secret: String,
    pub(super) users: Vec<User>,
}

fn file(folder: &Path) -> SideFile<'_> {
    SideFile { folder, name: "users", mode: 0o600 }
}

impl Users {
    pub(super) fn none() -> Result<Self> {
        // Without a user to hide, it need not outlast the process.
        static SECRET: OnceLock<Result<String>> = OnceLock::new();
        let secret = SECRET.get_or_init(|| Ok(BASE64.encode(random()?))).clone()?;
        Ok(Self { format: FORMAT, secret, users: Vec::new() })
    }

    pub(super) fn read(folder: &Path) -> Result<Self> {
        // The parser's message might quote a verifier.
        let parse =
            |bytes: &[u8]| serde_json::from_slice(bytes).ok().filter(|own: &Self| own.format == FORMAT);
        let problem =
            "is damaged or from a newer Basalt: restore it, or remove it and create the users again";
        file(folder).read(parse, problem)?.map_or_else(Self::none, Ok)
    }

    /// Stores what `change` makes of the latest users, if it succeeds.
    pub(super) fn update(folder: &Path, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        file(folder).replace(|| {
            let mut users = Self::read(folder)?;
            change(&mut users)?;
            Ok(users)
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &User> {
        self.users.iter()
    }

    pub fn named(&self, name: &str) -> Option<&User> {
        self.users.iter().find(|user| user.name == name)
    }

    /// What to check a password against when there is no such user, so that the client cannot tell.
    pub fn decoy(&self, name: &str) -> Verifier {
        Verifier::decoy(self.secret.as_bytes(), name)
    }
}
