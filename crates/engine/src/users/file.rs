//! `users.json` in the database's folder, which the store neither reads nor removes.
//!
//! **Invariant:** it is replaced only by renaming a synced file that only its owner can read, under a lock.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::OnceLock,
};

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use serde::{Deserialize, Serialize};

use super::{User, Verifier, verifier::random};
use crate::{Error, Result, sqlstate};

const FILE: &str = "users.json";
const NEXT_FILE: &str = "users.next";
const LOCK: &str = "users.lock";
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

fn cannot(action: &str, path: &Path, cause: io::Error) -> Error {
    Error::coded(sqlstate::IO_ERROR, format!("cannot {action} {}: {cause}", path.display()))
}

fn open_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

impl Users {
    pub(super) fn none() -> Result<Self> {
        // Without a user to hide, it need not outlast the process.
        static SECRET: OnceLock<Result<String>> = OnceLock::new();
        let secret = SECRET.get_or_init(|| Ok(BASE64.encode(random()?))).clone()?;
        Ok(Self { format: FORMAT, secret, users: Vec::new() })
    }

    pub(super) fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Self::none(),
            bytes => bytes.map_err(|cause| cannot("read", &path, cause))?,
        };
        // The parser's message might quote a verifier.
        serde_json::from_slice(&bytes).ok().filter(|own: &Self| own.format == FORMAT).ok_or_else(|| {
            let problem =
                "is damaged or from a newer Basalt: restore it, or remove it and create the users again";
            Error::coded(sqlstate::DAMAGED_DATA, format!("{} {problem}", path.display()))
        })
    }

    /// Stores what `change` makes of the latest users, if it succeeds.
    pub(super) fn update(folder: &Path, change: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let lock = open_private(&folder.join(LOCK)).and_then(|lock| lock.lock().map(|()| lock));
        let _lock = lock.map_err(|cause| cannot("lock", &folder.join(LOCK), cause))?;
        let mut users = Self::read(folder)?;
        change(&mut users)?;
        users.write(folder).map_err(|cause| cannot("write", &folder.join(FILE), cause))
    }

    fn write(&self, folder: &Path) -> io::Result<()> {
        let mut file = open_private(&folder.join(NEXT_FILE))?;
        file.write_all((serde_json::to_string_pretty(self)? + "\n").as_bytes())?;
        file.sync_all()?;
        fs::rename(folder.join(NEXT_FILE), folder.join(FILE))?;
        File::open(folder)?.sync_all()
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
