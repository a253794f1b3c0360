//! From a new socket to a known user: TLS, the startup message and SCRAM-SHA-256.
//!
//! **Invariant:** until a client has proved its password, it is told nothing that depends on whether its user or
//! its database exists.

mod attempts;
mod greeting;

use std::{collections::HashMap, time::Instant};

use basalt_engine::{
    Database,
    users::{ADMINISTRATOR, MAX_NAME_BYTES, User, Verifier},
};
use pgwire::{
    api::{
        ClientInfo,
        auth::sasl::{
            SCRAM_SHA_256_METHOD, SCRAM_SHA_256_PLUS_METHOD,
            scram::{ScramSecret, ScramServerAuth},
        },
    },
    messages::startup::Authentication,
};
use tokio_rustls::TlsAcceptor;

use self::attempts::Attempts;
pub(crate) use self::greeting::{Greeting, Opening};
use crate::{Config, Error, Result, tls::Tls};

const DATABASE: &str = "basalt";

/// Why a client is not let in.
pub(crate) enum Refusal {
    /// It has hung up, as psql does before it asks for a password.
    Gone,
    Malformed(String),
    NoTls,
    /// The name is kept from the log unless it is a user's, since it may be a password in the wrong field.
    WrongPassword {
        name: String,
        is_user: bool,
    },
    TooManyAttempts,
    NoSuchDatabase(String),
    TooManyConnections,
    /// The cause is for the log alone.
    Fault(String),
}

impl Refusal {
    /// For the log and the metrics.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Gone => "gone",
            Self::Malformed(_) => "malformed",
            Self::NoTls => "no_tls",
            Self::WrongPassword { .. } => "wrong_password",
            Self::TooManyAttempts => "too_many_attempts",
            Self::NoSuchDatabase(_) => "no_such_database",
            Self::TooManyConnections => "too_many_connections",
            Self::Fault(_) => "fault",
        }
    }

    /// The SQLSTATE and the message for the client.
    fn explained(&self) -> Option<(&'static str, String)> {
        Some(match self {
            Self::Gone => return None,
            Self::Malformed(problem) => ("08P01", problem.clone()),
            Self::NoTls => {
                ("28000", "this server needs TLS: connect with sslmode=require or stricter".into())
            }
            Self::WrongPassword { name, .. } => {
                ("28P01", format!("password authentication failed for user \"{name}\""))
            }
            Self::TooManyAttempts => ("28000", "too many failed logins: try again in a minute".into()),
            Self::NoSuchDatabase(name) => {
                ("3D000", format!("database \"{name}\" does not exist: the only one is \"{DATABASE}\""))
            }
            Self::TooManyConnections => ("53300", "too many connections: the server is at its limit".into()),
            Self::Fault(_) => ("XX000", "the server cannot log users in: its log says why".into()),
        })
    }
}

/// What decides who gets in.
pub(crate) struct Gate {
    pub tls: Option<TlsAcceptor>,
    needs_tls: bool,
    administrator: User,
    scram: ScramServerAuth,
    attempts: Attempts,
}

impl Gate {
    pub fn new(config: &Config) -> Result<Self> {
        let (tls, mut scram) = (config.tls.as_ref().map(Tls::load).transpose()?, ScramServerAuth::new());
        if let Some(pem) = tls.as_ref().and_then(|tls| tls.binding.as_ref()) {
            let unusable = |error| Error(format!("cannot use the TLS certificate: {error}"));
            scram.configure_certificate(pem).map_err(unusable)?;
        }
        let verifier = config.password.as_deref().map(Verifier::of_password).transpose();
        Ok(Self {
            tls: tls.map(|tls| tls.acceptor),
            needs_tls: !config.is_loopback(),
            administrator: User::administrator(verifier.map_err(|error| Error(error.to_string()))?),
            scram,
            attempts: Attempts::new(config.max_failed_logins),
        })
    }

    /// `parameters` are those of the startup message.
    pub async fn log_in(
        &self,
        greeting: &mut Greeting,
        parameters: &HashMap<String, String>,
        database: &Database,
    ) -> Result<User, Refusal> {
        if self.needs_tls && !greeting.socket.is_secure() {
            return Err(Refusal::NoTls);
        }
        let given = |key: &str| parameters.get(key).filter(|value| !value.is_empty());
        let name = given("user").filter(|name| name.len() <= MAX_NAME_BYTES).ok_or_else(|| {
            Refusal::Malformed(format!("a login needs a user's name, of at most {MAX_NAME_BYTES} bytes"))
        })?;
        let user = if name == ADMINISTRATOR && self.administrator.verifier().is_none() {
            self.administrator.clone()
        } else {
            self.demand_password(greeting, name, database).await?
        };
        match given("database") {
            Some(other) if other != DATABASE => Err(Refusal::NoSuchDatabase(other.clone())),
            _ => Ok(user),
        }
    }

    /// The user of that name, if there is one, and what a password is checked against in any case.
    fn look_up(&self, name: &str, database: &Database) -> Result<(Option<User>, Verifier), Refusal> {
        if let (ADMINISTRATOR, Some(verifier)) = (name, self.administrator.verifier()) {
            return Ok((Some(self.administrator.clone()), verifier.clone()));
        }
        let users = tokio::task::block_in_place(|| database.users());
        let users = users.map_err(|error| Refusal::Fault(error.to_string()))?;
        let user = users.named(name);
        let verifier = user.and_then(User::verifier).cloned().unwrap_or(users.decoy(name));
        Ok((user.cloned(), verifier))
    }

    async fn demand_password(
        &self,
        greeting: &mut Greeting,
        name: &str,
        database: &Database,
    ) -> Result<User, Refusal> {
        let (user, Verifier { iterations, salt, stored_key, server_key }) = self.look_up(name, database)?;
        let secret = ScramSecret::Verifier { salt, iterations: iterations as usize, stored_key, server_key };
        let mut scram = self.scram.clone();
        scram.set_channel_binding_supported(greeting.socket.is_secure());
        let binding = scram.supports_channel_binding().then_some(SCRAM_SHA_256_PLUS_METHOD);
        let methods = Vec::from_iter(binding.into_iter().chain([SCRAM_SHA_256_METHOD]).map(String::from));

        // The library's messages quote what they were given.
        let malformed = |_| Refusal::Malformed("the SCRAM message is malformed".into());
        let first = greeting.ask(Authentication::SASL(methods.clone())).await?;
        let first = first.into_sasl_initial_response().map_err(malformed)?;
        let data = first.data.unwrap_or_default();
        if !methods.contains(&first.auth_method)
            || data.starts_with(b"p=") != (first.auth_method == SCRAM_SHA_256_PLUS_METHOD)
        {
            return Err(Refusal::Malformed(format!("the login must use {}", methods.join(" or "))));
        }
        let (challenge, exchange) =
            scram.on_client_first_message_with_secret(&data, secret).map_err(malformed)?;
        let proof = greeting.ask(Authentication::SASLContinue(challenge.into())).await?;
        let proof = proof.into_sasl_response().map_err(malformed)?;

        let (origin, is_user) = (greeting.socket.socket_addr().ip().into(), user.is_some());
        let check = || exchange.on_client_final_message(&proof.data).ok().zip(user);
        let checked =
            self.attempts.make(origin, name, Instant::now(), check).ok_or(Refusal::TooManyAttempts)?;
        let (signature, user) =
            checked.ok_or_else(|| Refusal::WrongPassword { name: name.into(), is_user })?;
        greeting.tell(Authentication::SASLFinal(signature.into())).await?;
        Ok(user)
    }
}
