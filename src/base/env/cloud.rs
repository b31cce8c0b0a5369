//! The real object stores, through the crate object_store: S3, Google Cloud Storage, Azure Blob
//! Storage, and a directory.

use std::error::Error as _;
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, GetOptions, ObjectStoreExt, PutPayload, RetryConfig};
use regex::Regex;
use tokio::runtime::{Builder, Runtime};

use super::objects::{ObjectStore, StoreCall};

/// The callers try again by themselves. The crate's three minutes of retries would only hide a fault
/// from the operator for that long.
const MAX_RETRIES: usize = 3;
const RETRY_TIMEOUT: Duration = Duration::from_secs(10);

type Backend = Arc<dyn object_store::ObjectStore>;

pub(super) struct CloudStore {
    backend: Backend,
    /// Signing and encrypting a large object takes milliseconds, which the threads that serve
    /// clients cannot spare. It is `None` only during the drop.
    runtime: Option<Runtime>,
}

impl CloudStore {
    /// Takes the credentials from the process's variables, or else from the cloud's own service.
    pub(super) fn open(url: &str) -> anyhow::Result<Self> {
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads.div_ceil(2))
            .thread_name("object-store")
            .enable_all()
            .build()?;
        let backend = connect(url);
        let runtime = Some(runtime);
        match backend {
            Ok(backend) => Ok(Self { backend, runtime }),
            Err(error) => {
                runtime.into_iter().for_each(Runtime::shutdown_background);
                Err(error)
            }
        }
    }

    fn run<T, F>(&self, call: impl FnOnce(Backend) -> F) -> StoreCall<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let runtime = self.runtime.as_ref().expect("only the drop takes the runtime");
        let task =
            tokio_util::task::AbortOnDropHandle::new(runtime.spawn(call(self.backend.clone())));
        async { task.await.map_err(io::Error::other)?.map_err(|error| without_secrets(&error)) }
            .boxed()
    }
}

impl Drop for CloudStore {
    fn drop(&mut self) {
        // An ordinary drop would block, which a task must not.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn connect(url: &str) -> anyhow::Result<Backend> {
    let (scheme, place) = url.split_once("://").context("it is not a URL")?;
    if scheme == "file" {
        std::fs::create_dir_all(place)?;
        return Ok(Arc::new(LocalFileSystem::new_with_prefix(place)?.with_fsync(true)));
    }
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "rustls prefers providers with a post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    let retry = RetryConfig {
        max_retries: MAX_RETRIES,
        retry_timeout: RETRY_TIMEOUT,
        ..Default::default()
    };
    let whole: Backend = match scheme {
        "s3" => {
            let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
            let endpoint = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
                .iter()
                .find_map(|key| builder.get_config_value(key));
            // As with Amazon's own tools, an endpoint that says `http:` needs no second consent.
            if endpoint.is_some_and(|endpoint| endpoint.starts_with("http:")) {
                builder = builder.with_allow_http(true);
            }
            Arc::new(builder.with_retry(retry).build()?)
        }
        "gs" => {
            let builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket);
            Arc::new(builder.with_retry(retry).build()?)
        }
        "az" => {
            let builder = MicrosoftAzureBuilder::from_env().with_container_name(bucket);
            Arc::new(builder.with_retry(retry).build()?)
        }
        _ => bail!("klamm knows no store for {scheme}://"),
    };
    Ok(Arc::new(PrefixStore::new(whole, Path::parse(prefix)?)))
}

impl ObjectStore for CloudStore {
    fn put(&self, key: &str, pieces: Vec<Bytes>) -> StoreCall<()> {
        let path = Path::from(key);
        self.run(|backend| async move {
            backend.put(&path, PutPayload::from_iter(pieces)).await.map(drop)
        })
    }

    fn get(&self, key: &str, range: Option<Range<u64>>) -> StoreCall<Bytes> {
        let path = Path::from(key);
        let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
        self.run(|backend| async move { backend.get_opts(&path, options).await?.bytes().await })
    }

    fn list(&self, folder: &str) -> StoreCall<Vec<String>> {
        let path = Path::from(folder);
        self.run(|backend| async move {
            let listed = backend.list_with_delimiter(Some(&path)).await?;
            let objects = listed.objects.into_iter().map(|object| object.location);
            let paths = objects.chain(listed.common_prefixes);
            Ok(paths.filter_map(|path| path.filename().map(str::to_owned)).collect())
        })
    }

    fn delete(&self, keys: Vec<String>) -> StoreCall<()> {
        self.run(|backend| async move {
            let paths = stream::iter(keys).map(|key| Ok(Path::from(key)));
            let mut results = backend.delete_stream(paths.boxed());
            while let Some(result) = results.next().await {
                if let Err(error) = result
                    && !matches!(error, Error::NotFound { .. })
                {
                    return Err(error);
                }
            }
            Ok(())
        })
    }
}

fn without_secrets(error: &Error) -> io::Error {
    let kind = match error {
        Error::NotFound { .. } => io::ErrorKind::NotFound,
        _ => io::ErrorKind::Other,
    };
    let mut text = error.to_string();
    // The cause of a failed connection is only at the end of the chain.
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    if let Some(root) = root.map(ToString::to_string).filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    io::Error::new(kind, redacted(&text))
}

/// A store's reply can repeat the request with its session token, and a URL's query can be a
/// signature. This keeps only the reply's error code.
fn redacted(text: &str) -> String {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<Code>(\w+)</Code>").expect("the pattern is valid"));
    let before_reply = text.split(['<', '{', '\n']).next().unwrap_or_default();
    let words = before_reply.split_whitespace().filter_map(|word| word.split('?').next());
    let code = CODE.captures(text).and_then(|found| found.get(1)).map(|code| code.as_str());
    Vec::from_iter(words.chain(code)).join(" ")
}

#[test]
fn an_error_keeps_its_code_and_loses_what_may_be_secret() {
    let text = "GET https://a/b?sig=secret failed with 403 Forbidden: <?xml version=\"1.0\"?>\n\
                <Error><Code>SignatureDoesNotMatch</Code>x-amz-security-token:secret</Error>";
    assert_eq!(redacted(text), "GET https://a/b failed with 403 Forbidden: SignatureDoesNotMatch");
}
