//! What the operator chooses.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use crate::{Error, Result};

pub struct Config {
    pub listen: SocketAddr,
    /// That of the user `basalt`, who otherwise needs none.
    pub password: Option<String>,
    pub tls: Option<TlsFiles>,
    /// Where to serve metrics and the health check.
    pub metrics: Option<SocketAddr>,
    pub max_connections: usize,
    pub max_message_bytes: usize,
    /// In a minute, from one address as one user.
    pub max_failed_logins: usize,
    pub login_timeout: Duration,
    pub idle_in_transaction_timeout: Option<Duration>,
    /// How long a shutdown waits before it cancels what runs.
    pub shutdown_grace: Duration,
}

/// Both in PEM.
pub struct TlsFiles {
    pub certificates: PathBuf,
    pub key: PathBuf,
}

impl Config {
    pub(crate) fn is_loopback(&self) -> bool {
        self.listen.ip().to_canonical().is_loopback()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.password.as_deref() == Some("") {
            return Err(Error("BASALT_PASSWORD is empty: give it a password, or unset it".into()));
        }
        let needs = [
            self.password.is_none().then_some("a password in BASALT_PASSWORD"),
            self.tls.is_none().then_some("TLS, with --tls-cert and --tls-key"),
        ];
        let needs = Vec::from_iter(needs.into_iter().flatten()).join(" and ");
        if self.is_loopback() || needs.is_empty() {
            return Ok(());
        }
        Err(Error(format!("{} is not a loopback address, so it needs {needs}", self.listen)))
    }
}

/// `HOST:PORT`, a port of loopback, or a host at `usual_port`.
pub fn parse_address(text: &str, usual_port: u16) -> Result<SocketAddr> {
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    if let Ok(host) = text.trim_matches(['[', ']']).parse::<IpAddr>() {
        return Ok((host, usual_port).into());
    }
    let is_name = !text.contains(':') && text.contains(char::is_alphabetic);
    let found = if is_name { (text, usual_port).to_socket_addrs() } else { text.to_socket_addrs() };
    // Of the two addresses of localhost, every client tries this one.
    let address = found.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    address.ok_or_else(|| Error(format!("it is not an address such as 127.0.0.1:{usual_port}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_lack_its_host_or_its_port() {
        for (text, address) in [
            ("6000", "127.0.0.1:6000"),
            ("0", "127.0.0.1:0"),
            ("0.0.0.0", "0.0.0.0:5432"),
            ("::1", "[::1]:5432"),
            ("[::]", "[::]:5432"),
            ("[::1]:7", "[::1]:7"),
            ("localhost", "127.0.0.1:5432"),
            ("localhost:7", "127.0.0.1:7"),
        ] {
            assert_eq!(parse_address(text, 5432).unwrap().to_string(), address);
        }
        for text in ["", "70000", "127.0.0.1:", "127.0.0.1:70000"] {
            assert!(parse_address(text, 5432).is_err(), "{text}");
        }
    }
}
