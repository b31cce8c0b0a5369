//! Downloads small documents: a JWKS from a `file:`, `http:` or `https:` URL, and the answers of another
//! schema registry.
//!
//! hyper-util's client makes the requests. It is given connections from the environment's network,
//! secured with klamm's own truststore rules. It follows no redirects, so this module does.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{Request, StatusCode, Uri, header};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;

use super::verifier::NodeVerifier;
use super::{Tls, keystore};
use crate::base::env::Env;
use crate::base::types::Address;
use crate::config::{Secret, TrustSource};

const MAX_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;
/// For the whole download, with its redirects.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) enum Source {
    File(PathBuf),
    /// An `http:` URL needs `tls` too, since it may redirect to `https:`.
    Web {
        uri: Uri,
        tls: TlsConnector,
    },
}

enum Answer {
    Document(Vec<u8>),
    Redirect { location: String },
}

impl Source {
    /// Reads the truststore, so it blocks.
    pub(super) fn new(url: &str, trust: &TrustSource) -> anyhow::Result<Self> {
        if let Some(path) = url.strip_prefix("file:") {
            return Ok(Self::File(path.strip_prefix("//").unwrap_or(path).into()));
        }
        let uri: Uri = url.parse().context("it is not a URL")?;
        ensure!(
            matches!(uri.scheme_str(), Some("http" | "https")),
            "it must begin with file:, http: or https:"
        );
        Ok(Self::Web { uri, tls: connector(trust)? })
    }

    pub(super) async fn get(&self, env: &Env) -> anyhow::Result<Vec<u8>> {
        let (mut uri, tls) = match self {
            Self::File(path) => {
                let path = path.clone();
                return env.side_job(move || keystore::read_file(&path)).await;
            }
            Self::Web { uri, tls } => (uri.clone(), tls),
        };
        let deadline = Instant::now() + TIMEOUT;
        for _ in 0..=MAX_REDIRECTS {
            let answer = timeout_at(deadline, request(env, &uri, tls)).await;
            let answer = answer.unwrap_or(Err(anyhow!("it is too slow")));
            match answer.with_context(|| format!("cannot ask {}", address_of(&uri)))? {
                Answer::Document(bytes) => return Ok(bytes),
                Answer::Redirect { location } => uri = redirected(&uri, &location)?,
            }
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }
}

/// Reads the truststore, so it blocks.
fn connector(trust: &TrustSource) -> anyhow::Result<TlsConnector> {
    let provider = Arc::new(super::suites::algorithms());
    let verifier = NodeVerifier::new(Arc::new(keystore::trust(trust)?), &provider, true);
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(config.with_no_client_auth()).into())
}

/// A server that is asked many times, over connections that are kept. It follows no redirects, which
/// could take its credentials elsewhere.
pub(crate) struct Site {
    get: Box<dyn Fn(Request<Empty<Bytes>>) -> ResponseFuture>,
    authorization: Option<Secret>,
}

impl Site {
    /// Without `tls`, the system's CAs verify the server. This blocks.
    pub(crate) fn new(
        env: Env,
        tls: Option<&Tls>,
        authorization: Option<Secret>,
    ) -> anyhow::Result<Self> {
        let tls = match tls.and_then(Tls::client) {
            Some(config) => config.into(),
            None => connector(&TrustSource::System)?,
        };
        let connector =
            tower::service_fn(move |uri| Box::pin(connect(env.clone(), tls.clone(), uri)));
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self { get: Box::new(move |request| client.request(request)), authorization })
    }

    /// The status and the body, which may have `max_bytes`.
    pub(crate) async fn get(
        &self,
        url: &str,
        max_bytes: usize,
    ) -> anyhow::Result<(StatusCode, Bytes)> {
        let mut request = get_request(&url.parse()?);
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization.reveal());
        }
        let response = (self.get)(request.body(Empty::new())?).await?;
        let status = response.status();
        let body = Limited::new(response.into_body(), max_bytes).collect().await;
        Ok((status, body.map_err(|error| anyhow!(error))?.to_bytes()))
    }
}

fn get_request(uri: &Uri) -> hyper::http::request::Builder {
    Request::get(uri).header(header::ACCEPT, "application/json").header(header::USER_AGENT, "klamm")
}

fn has_tls(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn address_of(uri: &Uri) -> Address {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    Address { host, port: uri.port_u16().unwrap_or(if has_tls(uri) { 443 } else { 80 }) }
}

/// Where a `Location` header leads (RFC 3986, section 5.2). Servers resolve `..` themselves.
fn redirected(from: &Uri, location: &str) -> anyhow::Result<Uri> {
    let scheme = from.scheme_str().unwrap_or_default();
    let authority = from.authority().map_or("", |authority| authority.as_str());
    let has_scheme = location.split(['/', '?']).next().is_some_and(|first| first.contains(':'));
    let target = if has_scheme {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else if location.starts_with('?') {
        format!("{scheme}://{authority}{}{location}", from.path())
    } else {
        let (directory, _) = from.path().rsplit_once('/').unwrap_or_default();
        format!("{scheme}://{authority}{directory}/{location}")
    };
    let target: Uri = target.parse().context("it redirects to something that is not a URL")?;
    ensure!(
        has_tls(&target) || (target.scheme_str() == Some("http") && !has_tls(from)),
        "it redirects to a URL that is not https:, where others could replace the keys"
    );
    Ok(target)
}

/// A connection with or without TLS.
trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

impl Connection for Box<dyn Stream> {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

async fn connect(
    env: Env,
    tls: TlsConnector,
    uri: Uri,
) -> anyhow::Result<TokioIo<Box<dyn Stream>>> {
    let address = address_of(&uri);
    let (stream, _) = env.connect(&address).await?.into_stream();
    if !has_tls(&uri) {
        return Ok(TokioIo::new(Box::new(stream)));
    }
    let secured = tls.connect(address.host.try_into()?, stream).await;
    Ok(TokioIo::new(Box::new(secured.map_err(|error| anyhow::anyhow!(super::explain(&error)))?)))
}

async fn request(env: &Env, uri: &Uri, tls: &TlsConnector) -> anyhow::Result<Answer> {
    let env = env.clone();
    let tls = tls.clone();
    let connector = tower::service_fn(move |uri| Box::pin(connect(env.clone(), tls.clone(), uri)));
    // Downloads are rare, so no connection is kept.
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
    let response = client.request(get_request(uri).body(Empty::<Bytes>::new())?).await?;
    if response.status().is_redirection()
        && let Some(location) = response.headers().get(header::LOCATION)
    {
        return Ok(Answer::Redirect { location: location.to_str()?.to_owned() });
    }
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let body = Limited::new(response.into_body(), MAX_BYTES).collect().await;
    Ok(Answer::Document(body.map_err(|error| anyhow!(error))?.to_bytes().to_vec()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_may_be_relative_but_may_not_leave_tls() {
        let from = Uri::from_static("https://idp:8443/realm/keys?v=1");
        let follow = |location| redirected(&from, location).ok().map(|uri| uri.to_string());
        for (location, expected) in [
            ("https://other/a", "https://other/a"),
            ("//other/a", "https://other/a"),
            ("/a?b=c:d", "https://idp:8443/a?b=c:d"),
            ("certs", "https://idp:8443/realm/certs"),
            ("?v=2", "https://idp:8443/realm/keys?v=2"),
        ] {
            assert_eq!(follow(location).as_deref(), Some(expected));
        }
        assert_eq!(["http://idp/keys", "file:/keys"].map(follow), [None, None]);
    }
}
