//! The server's certificate. Whatever is wrong with it is found before the first client comes.

use std::{fmt::Display, path::Path, sync::Arc, time::UNIX_EPOCH};

use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        self, ServerConfig,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use x509_cert::{Certificate, der::Decode};

use crate::{Error, Result, TlsFiles};

/// The signatures whose hash function pgwire knows: RSA and ECDSA, each with SHA-256, -384 and -512. With another,
/// a client would compute a different channel binding, or none, and could not log in.
const BINDABLE: [&str; 6] = [
    "1.2.840.113549.1.1.11",
    "1.2.840.113549.1.1.12",
    "1.2.840.113549.1.1.13",
    "1.2.840.10045.4.3.2",
    "1.2.840.10045.4.3.3",
    "1.2.840.10045.4.3.4",
];

pub(crate) struct Tls {
    pub acceptor: TlsAcceptor,
    /// The certificate in PEM, if a login can be bound to it.
    pub binding: Option<Vec<u8>>,
}

fn fault(what: &str, path: &Path, problem: impl Display) -> Error {
    Error(format!("cannot use the TLS {what} {}: {problem}", path.display()))
}

impl Tls {
    pub fn load(files: &TlsFiles) -> Result<Self> {
        let bad_certificate = |problem: &dyn Display| fault("certificate", &files.certificates, problem);
        let bad_key = |problem: &dyn Display| fault("key", &files.key, problem);

        let pem = std::fs::read(&files.certificates).map_err(|error| bad_certificate(&error))?;
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty());
        let chain = chain.ok_or_else(|| bad_certificate(&"it is not a certificate in PEM"))?;
        let own = Certificate::from_der(&chain[0]).map_err(|error| bad_certificate(&error))?;
        let (validity, now) = (own.tbs_certificate().validity(), UNIX_EPOCH.elapsed().unwrap_or_default());
        if !(validity.not_before.to_unix_duration()..validity.not_after.to_unix_duration()).contains(&now) {
            let (from, to) = (validity.not_before, validity.not_after);
            return Err(bad_certificate(&format!("it is valid only from {from} to {to}")));
        }

        let key = std::fs::read(&files.key).map_err(|error| bad_key(&error))?;
        // The library's message may quote the key.
        let key = PrivateKeyDer::from_pem_slice(&key)
            .map_err(|_| bad_key(&"it is not a private key in PEM without a passphrase"))?;

        // It is deprecated only for having no post-quantum key exchange, and the alternative needs CMake.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
        let mut config = config.map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                bad_key(&format!("it is not the key of {}", files.certificates.display()))
            }
            rustls::Error::InvalidCertificate(_) => bad_certificate(&error),
            _ => bad_key(&error),
        })?;
        // Clients that start with the handshake, as with `sslnegotiation=direct`, ask for this.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        let binding = BINDABLE.contains(&own.signature_algorithm().oid.to_string().as_str()).then_some(pem);
        Ok(Self { acceptor: Arc::new(config).into(), binding })
    }
}
