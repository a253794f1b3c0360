//! Connections to workers, and who may make them: a process of the same build that knows the secret, and that
//! uses TLS unless the worker is on its own machine.

use std::{
    collections::HashMap,
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    sync::{Arc, LazyLock},
    time::Duration,
};

use datafusion::common::DataFusionError;
use datafusion_distributed::{ChannelResolver, WorkerChannel, grpc};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::runtime::{Builder, Runtime};
use tonic::{
    Status,
    metadata::{MetadataMap, MetadataValue},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};
use url::{Host, Url};

use crate::{Canceller, Error, Result, sqlstate};

const SECRET_HEADER: &str = "basalt-secret-bin";
const BUILD_HEADER: &str = "basalt-build";
/// Of one stream. The default of HTTP/2 would leave a fast network idle.
pub(super) const WINDOW_BYTES: u32 = 8 << 20;

/// Hashes differ between architectures. Plans are sent by the positions of their variants, so two builds between
/// releases also have to agree in the source that defines them.
static BUILD: LazyLock<String> = LazyLock::new(|| {
    let forms = [
        include_str!("../plan/mod.rs"),
        include_str!("../plan/expr.rs"),
        include_str!("../plan/encoding.rs"),
        include_str!("../cpu/builtins.rs"),
        include_str!("control.rs"),
        include_str!("fragment.rs"),
    ];
    let forms = BuildHasherDefault::<DefaultHasher>::default().hash_one(forms) as u32;
    format!("{} ({}, {forms:08x})", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH)
});

/// How a process reaches workers.
#[derive(Clone)]
pub struct Network {
    pub secret: String,
    /// A PEM file with the certificates that workers' own must lead to. Without it, there is no TLS.
    pub authority: Option<PathBuf>,
    /// A worker that is silent for this long is taken to be lost.
    pub timeout: Duration,
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network").field("authority", &self.authority).finish_non_exhaustive()
    }
}

/// Its clones share their connections.
#[derive(Clone)]
pub(super) struct Links {
    network: Arc<Network>,
    tls: Option<ClientTlsConfig>,
    channels: Arc<Mutex<HashMap<Url, Channel>>>,
}

pub(super) fn misconfigured(message: impl Into<String>) -> Error {
    Error::coded(sqlstate::INVALID_VALUE, message)
}

pub(super) fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let refusal =
        |cause: &dyn fmt::Display| misconfigured(format!("cannot read {}: {cause}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|error| refusal(&error))?;
    if text.contains("-----BEGIN ") { Ok(text.into()) } else { Err(refusal(&"it is not a PEM file")) }
}

/// The layers of a transport's error repeat each other, and the last says the most.
pub(super) fn root_cause(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

impl Links {
    pub fn new(network: Network) -> Result<Self> {
        if network.secret.is_empty() {
            return Err(misconfigured("the cluster's secret is empty"));
        }
        let trusting =
            |pem| ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)).timeout(network.timeout);
        let tls = network.authority.as_deref().map(read_pem).transpose()?.map(trusting);
        Ok(Self { network: Arc::new(network), tls, channels: Arc::default() })
    }

    /// Of a worker's `HOST:PORT`.
    pub fn url(&self, address: &str) -> Result<Url> {
        let has_port = address.rsplit_once(':').is_some_and(|parts| parts.1.parse::<u16>().is_ok());
        let url = Url::parse(&format!("{}://{address}", self.scheme())).ok();
        let url = url.filter(|_| has_port && !address.contains(['/', '@', '?', '#']));
        let url = url.ok_or_else(|| {
            misconfigured(format!("'{address}' is not a worker's address: write HOST:PORT"))
        })?;
        self.endpoint(&url).map(|_| url)
    }

    fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    fn endpoint(&self, url: &Url) -> Result<Endpoint> {
        let is_loopback = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            other => other == Some(Host::Domain("localhost")),
        };
        if url.scheme() != self.scheme() || self.tls.is_none() && !is_loopback {
            let worker = url.authority();
            return Err(misconfigured(format!(
                "the worker {worker} can be reached only with TLS, since it is not on loopback: give --worker-ca"
            )));
        }
        let refusal = |error: tonic::transport::Error| {
            misconfigured(format!("cannot use {url}: {}", root_cause(&error)))
        };
        let timeout = self.network.timeout;
        let endpoint = Endpoint::from_shared(url.to_string())
            .map_err(refusal)?
            .connect_timeout(timeout)
            .http2_keep_alive_interval(timeout / 4)
            .keep_alive_timeout(timeout * 3 / 4)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES * 8);
        // A URL puts an IPv6 address in brackets, and a certificate does not.
        let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let tls = self.tls.clone().map(|tls| tls.domain_name(name));
        tls.into_iter().try_fold(endpoint, Endpoint::tls_config).map_err(refusal)
    }

    /// It connects when it is first used, and again after a failure.
    pub fn channel(&self, url: &Url) -> Result<Channel> {
        let mut channels = self.channels.lock();
        if !channels.contains_key(url) {
            channels.insert(url.clone(), self.endpoint(url)?.connect_lazy());
        }
        Ok(channels[url].clone())
    }

    /// What every request carries.
    pub fn credentials(&self) -> MetadataMap {
        let (mut headers, mut secret) =
            (MetadataMap::new(), MetadataValue::from_bytes(self.network.secret.as_bytes()));
        secret.set_sensitive(true);
        headers.insert_bin(SECRET_HEADER, secret);
        headers.insert(BUILD_HEADER, MetadataValue::from_static(&BUILD));
        headers
    }

    pub fn admit(&self, headers: &MetadataMap) -> Result<(), Status> {
        let offered =
            headers.get_bin(SECRET_HEADER).and_then(|secret| secret.to_bytes().ok()).unwrap_or_default();
        if !bool::from(offered.ct_eq(self.network.secret.as_bytes())) {
            return Err(Status::unauthenticated("it has another secret"));
        }
        match headers.get(BUILD_HEADER).and_then(|build| build.to_str().ok()).unwrap_or("another") {
            build if build == *BUILD => Ok(()),
            build => Err(Status::failed_precondition(format!("it runs Basalt {}, not {build}", *BUILD))),
        }
    }
}

#[async_trait::async_trait]
impl ChannelResolver for Links {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>, DataFusionError> {
        Ok(grpc::create_worker_client(grpc::BoxCloneSyncChannel::new(self.channel(url)?)))
    }
}

/// Apart from the CPU's operators, so that a busy process still answers. It is never dropped: a task that was
/// aborted would end its stream as if it had no more rows.
pub(super) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        builder.thread_name("basalt-cluster").thread_stack_size(crate::STACK_BYTES).enable_all().build()
    });
    let refusal =
        |error| Error::coded(sqlstate::INSUFFICIENT_RESOURCES, format!("cannot start threads: {error}"));
    RUNTIME.as_ref().map_err(refusal)
}

/// Drives `work` on this thread. Cancelling drops it.
pub(super) fn wait<T>(canceller: &Canceller, work: impl Future<Output = T>) -> Result<T> {
    let _context = runtime()?.enter();
    futures::executor::block_on(canceller.unless_cancelled(work))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links(secret: &str) -> Links {
        Links::new(Network { secret: secret.into(), authority: None, timeout: Duration::from_secs(1) })
            .unwrap()
    }

    #[test]
    fn only_the_same_secret_and_build_are_admitted() {
        let own = links("sesame");
        assert!(own.admit(&own.credentials()).is_ok());
        for other in [links("sesam").credentials(), links("sesame ").credentials(), MetadataMap::new()] {
            assert_eq!(own.admit(&other).unwrap_err().message(), "it has another secret");
        }
        let mut older = own.credentials();
        older.insert(BUILD_HEADER, MetadataValue::from_static("0.0.1"));
        assert!(own.admit(&older).unwrap_err().message().ends_with("not 0.0.1"));
        assert!(!format!("{:?} {:?}", own.network, own.credentials().into_headers()).contains("sesame"));
    }

    #[test]
    fn plain_text_is_for_loopback_alone() {
        let links = links("sesame");
        for address in ["127.0.0.1:1", "[::1]:5441", "localhost:80"] {
            assert!(links.url(address).is_ok(), "{address}");
        }
        for address in ["192.0.2.1:5441", "gpu.invalid:5441", "localhost.invalid:5441"] {
            assert!(links.url(address).unwrap_err().to_string().contains("only with TLS"), "{address}");
        }
        for address in ["", "localhost", "localhost:port", "http://localhost:1", "user@localhost:1"] {
            assert!(links.url(address).unwrap_err().to_string().contains("HOST:PORT"), "{address}");
        }
    }
}
