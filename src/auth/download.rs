//! Gets a small document from a `file:`, `http:` or `https:` URL that the settings name.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::{Request, Uri, header};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio_rustls::TlsConnector;

use super::keystore;
use crate::config::TrustSource;
use crate::env::{Env, Socket};
use crate::types::Address;

const MAX_BYTES: usize = 1 << 20;
const WITHIN: Duration = Duration::from_secs(5);

pub(super) enum Source {
    File(PathBuf),
    Web { uri: Uri, address: Address, tls: Option<TlsConnector> },
}

impl Source {
    /// This blocks.
    pub(super) fn new(url: &str, trust: &TrustSource) -> anyhow::Result<Self> {
        if let Some(path) = url.strip_prefix("file:") {
            return Ok(Self::File(path.strip_prefix("//").unwrap_or(path).into()));
        }
        let uri: Uri = url.parse().context("it is not a URL")?;
        let (port, tls) = match uri.scheme_str() {
            Some("http") => (80, None),
            Some("https") => {
                let provider = Arc::new(super::tls::algorithms());
                let config = ClientConfig::builder_with_provider(provider)
                    .with_safe_default_protocol_versions()?
                    .with_root_certificates(keystore::roots(trust)?);
                (443, Some(Arc::new(config.with_no_client_auth()).into()))
            }
            _ => bail!("it must begin with file:, http: or https:"),
        };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let address = Address { host, port: uri.port_u16().unwrap_or(port) };
        Ok(Self::Web { uri, address, tls })
    }

    pub(super) async fn get(&self, env: &Env) -> anyhow::Result<Vec<u8>> {
        let (uri, address, tls) = match self {
            Self::File(path) => {
                let path = path.clone();
                return env.blocking(move || keystore::read_file(&path)).await;
            }
            Self::Web { uri, address, tls } => (uri, address, tls),
        };
        let exchange = async {
            let mut socket = env.connect(address).await?;
            if let Some(tls) = tls {
                let (stream, ends) = socket.into_stream();
                socket = ends.around(tls.connect(address.host.clone().try_into()?, stream).await?);
            }
            request(socket, uri).await
        };
        let outcome = tokio::time::timeout(WITHIN, exchange).await;
        outcome
            .unwrap_or(Err(anyhow!("it is too slow")))
            .with_context(|| format!("cannot ask {address}"))
    }
}

async fn request(socket: Socket, uri: &Uri) -> anyhow::Result<Vec<u8>> {
    let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    let request = Request::get(uri.path_and_query().map_or("/", |path| path.as_str()))
        .header(header::HOST, host.unwrap_or_default())
        .header(header::ACCEPT, "application/json")
        .header(header::USER_AGENT, "klamm")
        .body(Empty::<Bytes>::new())?;
    let stream = TokioIo::new(socket.into_stream().0);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let mut answer = pin!(async {
        let response = sender.send_request(request).await?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let body = Limited::new(response.into_body(), MAX_BYTES).collect().await;
        Ok(body.map_err(|error| anyhow!(error))?.to_bytes().to_vec())
    });
    tokio::select! {
        answer = &mut answer => answer,
        // What has arrived by the connection's end is still handed over.
        _ = connection => answer.await,
    }
}
