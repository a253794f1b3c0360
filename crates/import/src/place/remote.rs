//! S3 and HTTP, through `object_store`, as calls that block.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody};
use object_store::http::HttpBuilder;
use object_store::path::Path as Key;
use object_store::{ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::runtime::{Builder, Runtime};

use super::{Input, Places, credentials, input::changed};
use crate::{Error, Result};

/// Requests spend their time waiting, so more of them than there are cores should be under way.
const REQUESTS: usize = 32;
const CONNECTING: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(30);
const REDIRECTS_OUTSIDE: &str = "it redirects to outside the places where this server lets files be used";

pub(crate) type Store = Arc<dyn ObjectStore>;

/// Runs `work`, which uses rayon to fetch things, on a pool with many threads.
pub(crate) fn on_many_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
        let pool = ThreadPoolBuilder::new().thread_name(|index| format!("basalt-fetch-{index}"));
        pool.num_threads(REQUESTS.max(rayon::current_num_threads())).build().ok()
    });
    match &*POOL {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// Waits on a channel, so the caller may itself be inside an asynchronous runtime.
pub(super) fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> io::Result<T> {
    static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(4).thread_name("basalt-network").enable_all().build()
    });
    let runtime = RUNTIME.as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
    let (sender, receiver) = mpsc::channel();
    runtime.spawn(async move { sender.send(work.await).ok() });
    receiver
        .recv()
        .map_err(|_| io::Error::other("the request could not be made: check the URL and the settings"))
}

/// The library's own messages repeat the URL, with any signature in it, and bury the cause.
pub(super) fn explained(error: object_store::Error) -> io::Error {
    use object_store::Error::*;
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    let tag = |name: &str| Some(cause.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let said = tag("Message").or(tag("Code")).unwrap_or(cause.trim().trim_end_matches(':'));
    io::Error::other(match error {
        NotFound { .. } if tag("Code") != Some("NoSuchBucket") => "there is no such file".to_owned(),
        Precondition { .. } => return changed(),
        _ if cause == REDIRECTS_OUTSIDE => return io::Error::new(io::ErrorKind::PermissionDenied, cause),
        _ if matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
            || cause.contains("403 Forbidden") =>
        {
            format!("access is denied, so check the credentials: {said:.300}")
        }
        _ if cause.contains("redirect without LOCATION") => {
            "the bucket is in another region: set AWS_REGION".to_owned()
        }
        _ => format!("{said:.300}"),
    })
}

/// The default keeps trying for minutes, which is long for someone who mistyped a host.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 4, retry_timeout: 2 * SILENCE, ..RetryConfig::default() }
}

pub(super) fn bucket(name: &str) -> io::Result<Store> {
    let text = |text: std::ffi::OsString| text.into_string().ok();
    let variables = std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value)));
    let builder = credentials::settings(variables.collect())?.with_bucket_name(name).with_retry(retries());
    Ok(Arc::new(builder.build().map_err(explained)?))
}

pub(super) fn key(text: &str) -> io::Result<Key> {
    Key::parse(text).map_err(io::Error::other)
}

pub(super) fn find(store: &Store, name: &str) -> io::Result<Option<Object>> {
    if name.is_empty() || name.ends_with('/') {
        return Ok(None);
    }
    let (asked, key) = (store.clone(), key(name)?);
    match wait(async move { asked.head(&key).await })? {
        Ok(meta) => Ok(Some(Object { store: store.clone(), meta }).filter(|object| object.size() > 0)),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(explained(error)),
    }
}

/// All objects below a folder, at any depth.
pub(super) fn list(store: &Store, folder: &str) -> io::Result<Vec<Object>> {
    let found: Vec<_> = wait(store.list(Some(&key(folder)?)).try_collect())?.map_err(explained)?;
    Ok(found.into_iter().map(|meta| Object { store: store.clone(), meta }).collect())
}

/// The object appears when its last part has arrived.
pub(super) fn upload(mut file: std::fs::File, store: Store, name: &str) -> io::Result<()> {
    const PARTS_AT_ONCE: usize = 8;
    // S3 takes at most 10,000 parts.
    let (key, size) = (key(name)?, file.metadata()?.len());
    let part_bytes = size.div_ceil(10_000).max(8 << 20);
    let mut next_part = move || {
        let mut part = Vec::new();
        (&mut file).take(part_bytes).read_to_end(&mut part).map(|_| part)
    };
    wait(async move {
        if size <= part_bytes {
            return store.put(&key, next_part()?.into()).await.map(drop).map_err(explained);
        }
        let mut upload = store.put_multipart(&key).await.map_err(explained)?;
        let send = async {
            let mut running = FuturesUnordered::new();
            for _ in 0..size.div_ceil(part_bytes) {
                running.push(upload.put_part(next_part()?.into()));
                if running.len() == PARTS_AT_ONCE {
                    running.try_next().await.map_err(explained)?;
                }
            }
            while running.try_next().await.map_err(explained)?.is_some() {}
            Ok(())
        };
        let sent: io::Result<()> = send.await;
        if sent.is_err() {
            // The first error is the one to report.
            _ = upload.abort().await;
            return sent;
        }
        upload.complete().await.map(drop).map_err(explained)
    })?
}

/// The store's own client would follow a redirect to any place.
#[derive(Clone, Debug)]
struct WebClient(HttpClient);

impl WebClient {
    fn new(url: &url::Url, places: Places) -> io::Result<WebClient> {
        let follow = move |redirect: reqwest::redirect::Attempt| match places.has_url(redirect.url()) {
            true => reqwest::redirect::Policy::default().redirect(redirect),
            false => redirect.error(REDIRECTS_OUTSIDE),
        };
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::custom(follow))
            .user_agent(concat!("basalt/", env!("CARGO_PKG_VERSION")))
            .https_only(url.scheme() != "http")
            .http1_only()
            .connect_timeout(CONNECTING)
            .read_timeout(SILENCE);
        Ok(WebClient(HttpClient::new(client.build().map_err(io::Error::other)?)))
    }
}

impl HttpConnector for WebClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

/// Downloads it at once if its server does not serve ranges.
pub(super) fn web_file(url: &str, label: &Path, places: &Places) -> Result<Input> {
    let name = label.display().to_string();
    let url = url::Url::parse(url)
        .map_err(|error| Error::file(label, format!("it is not a valid URL: {error}")))?;
    let client = WebClient::new(&url, places.clone()).map_err(Error::io(label))?;
    let builder = HttpBuilder::new().with_url(url.as_str()).with_http_connector(client.clone());
    let store: Store =
        Arc::new(builder.with_retry(retries()).build().map_err(explained).map_err(Error::io(label))?);
    // A GET, since a signed URL allows no HEAD.
    let (asked, first_byte) = (store.clone(), GetOptions::new().with_range(Some(0..1)));
    let answer = wait(async move { asked.get_opts(&Key::ROOT, first_byte).await.map(|answer| answer.meta) });
    match answer.map_err(Error::io(label))? {
        Ok(meta) => Ok(Input::remote(name, Object { store, meta })),
        Err(object_store::Error::NotSupported { .. }) => {
            Input::copied(name, |copy| wait(download(url, client.0, copy.try_clone()?))?)
        }
        Err(error) => Err(Error::io(label)(explained(error))),
    }
}

/// Without the store, which wants a length that generated pages do not state.
async fn download(url: url::Url, client: HttpClient, mut copy: std::fs::File) -> io::Result<()> {
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = url.as_str().parse().map_err(io::Error::other)?;
    let answer = client.execute(request).await.map_err(io::Error::other)?;
    if answer.status() != 200 {
        return Err(io::Error::other(format!("the server answered {}", answer.status())));
    }
    let mut body = answer.into_body().bytes_stream();
    while let Some(bytes) = body.next().await {
        copy.write_all(&bytes.map_err(io::Error::other)?)?;
    }
    Ok(())
}

/// One version of a remote file.
#[derive(Clone, Debug)]
pub(super) struct Object {
    store: Store,
    meta: ObjectMeta,
}

impl Object {
    pub(super) fn key(&self) -> &str {
        self.meta.location.as_ref()
    }

    pub(super) fn size(&self) -> u64 {
        self.meta.size
    }

    /// A time alone will not do: it is in whole seconds, and by another clock.
    pub(super) fn version(&self) -> Option<String> {
        tag(&self.meta).map(|tag| format!("{tag} {}", self.meta.last_modified.timestamp()))
    }

    pub(super) fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        let (store, key) = (self.store.clone(), self.meta.location.clone());
        let fetch = async move {
            let answer = store.get_opts(&key, GetOptions::new().with_range(Some(range))).await?;
            Ok((answer.meta.clone(), answer.bytes().await?))
        };
        let (meta, bytes) = wait(fetch)?.map_err(explained)?;
        let is_same = match tag(&meta).zip(tag(&self.meta)) {
            Some((now, listed)) => now == listed,
            None => meta.last_modified.timestamp() == self.meta.last_modified.timestamp(),
        };
        if is_same && meta.size == self.size() { Ok(bytes) } else { Err(changed()) }
    }
}

/// Some servers quote it in one kind of answer and not in another.
fn tag(meta: &ObjectMeta) -> Option<&str> {
    meta.e_tag.as_deref().map(|tag| tag.trim_matches('"')).filter(|tag| !tag.is_empty())
}
