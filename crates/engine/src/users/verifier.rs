//! What is kept of a password: enough to check a SCRAM-SHA-256 login, and not enough to make one.

use std::num::NonZeroU32;

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use ring::{
    digest::{self, SHA256_OUTPUT_LEN},
    hmac, pbkdf2,
    rand::{SecureRandom, SystemRandom},
};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, sqlstate};

const PREFIX: &str = "SCRAM-SHA-256$";
/// Both as in PostgreSQL, so that the verifiers which its clients make look like ours.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
const SALT_BYTES: usize = 16;
/// Any user can store a verifier of their own making, in a file that is read for each statement.
const MAX_SALT_BYTES: usize = 256;

/// Its text is PostgreSQL's: `SCRAM-SHA-256$iterations:salt$stored_key:server_key`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Verifier {
    pub iterations: u32,
    pub salt: Vec<u8>,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

pub(super) fn random() -> Result<[u8; SALT_BYTES]> {
    let mut bytes = [0; SALT_BYTES];
    let failed = |_| Error::coded(sqlstate::SYSTEM_ERROR, "the system gives no random numbers");
    SystemRandom::new().fill(&mut bytes).map(|()| bytes).map_err(failed)
}

fn signed(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
}

impl Verifier {
    pub fn of_password(password: &str) -> Result<Self> {
        Ok(Self::salted(password, random()?.into()))
    }

    fn salted(password: &str, salt: Vec<u8>) -> Self {
        // Clients, too, take a password as it is if it cannot be normalised.
        let password = stringprep::saslprep(password).unwrap_or(password.into());
        let mut key = [0; SHA256_OUTPUT_LEN];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ITERATIONS, &salt, password.as_bytes(), &mut key);
        let stored_key = digest::digest(&digest::SHA256, &signed(&key, "Client Key")).as_ref().to_vec();
        Self { iterations: ITERATIONS.get(), salt, stored_key, server_key: signed(&key, "Server Key") }
    }

    /// Of what follows PASSWORD in SQL, where psql's `\password` puts a verifier.
    pub(super) fn of_literal(text: String) -> Result<Self> {
        let invalid = |problem| Error::coded(sqlstate::INVALID_VALUE, problem);
        let is_hash = |hash: &str| hash.len() == 32 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        match text.as_str() {
            "" => Err(invalid("a password cannot be empty: PASSWORD NULL keeps a user from logging in")),
            _ if text.starts_with(PREFIX) => text.try_into().map_err(invalid),
            _ if text.strip_prefix("md5").is_some_and(is_hash) => Err(Error::unsupported("an MD5 password")),
            password => Self::of_password(password),
        }
    }

    /// One that no password fits, with a salt that is the same each time for a name, as a real one's is.
    pub(super) fn decoy(secret: &[u8], name: &str) -> Self {
        let (salt, key) = (signed(secret, name)[..SALT_BYTES].to_vec(), vec![0; SHA256_OUTPUT_LEN]);
        Self { iterations: ITERATIONS.get(), salt, stored_key: key.clone(), server_key: key }
    }
}

impl TryFrom<String> for Verifier {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = |text: &str| BASE64.decode(text).ok().filter(|key| key.len() == SHA256_OUTPUT_LEN);
        let parse = || {
            let (salting, keys) = text.strip_prefix(PREFIX)?.split_once('$')?;
            let ((iterations, salt), (stored, server)) = (salting.split_once(':')?, keys.split_once(':')?);
            Some(Self {
                iterations: iterations.parse::<NonZeroU32>().ok()?.get(),
                salt: BASE64.decode(salt).ok().filter(|salt| (1..=MAX_SALT_BYTES).contains(&salt.len()))?,
                stored_key: key(stored)?,
                server_key: key(server)?,
            })
        };
        parse().ok_or("the SCRAM verifier is malformed")
    }
}

impl From<Verifier> for String {
    fn from(own: Verifier) -> Self {
        let [salt, stored, server] =
            [own.salt, own.stored_key, own.server_key].map(|bytes| BASE64.encode(bytes));
        format!("{PREFIX}{}:{salt}${stored}:{server}", own.iterations)
    }
}
