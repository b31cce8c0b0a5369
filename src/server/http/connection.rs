//! Accepts HTTP connections, with and without TLS on the same port.
//!
//! Health checks can therefore stay plain when a broker gets a certificate. What a plain connection
//! may do is decided for each request, in `login`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::deadline::WithDeadline;
use crate::base::env::{self, Listener, Socket};
use crate::security::{Principal, Tls};
use crate::server::PAUSE_AFTER_FAILED_ACCEPT;

/// The first byte of a TLS handshake. No HTTP method begins with it.
const TLS_HANDSHAKE: u8 = 0x16;
/// Bounds a request's line and headers. A bearer token may take several KiB.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// What is known of a connection. Each of its requests has this as an extension.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) peer: IpAddr,
    pub(super) has_tls: bool,
    /// Whether the client has a certificate that the truststore accepts.
    pub(super) has_certificate: bool,
    /// That certificate's principal, if a rule gives it one.
    pub(super) principal: Option<Principal>,
}

#[derive(Clone)]
pub(super) struct HttpServer {
    pub(super) routes: Router,
    pub(super) tls: Option<Arc<Tls>>,
    /// `connections.max.idle.ms`
    pub(super) max_idle: Option<Duration>,
}

impl HttpServer {
    pub(super) async fn run(self, listener: Box<dyn Listener>) -> anyhow::Result<()> {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_ended) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok(socket) => drop(connections.spawn(env::owned(self.clone().serve(socket)))),
                    Err(_) => sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
                },
            }
        }
    }

    /// An error only ends the connection. Scanners and health checks cause too many to log them.
    async fn serve(self, socket: Socket) -> anyhow::Result<()> {
        let peer = socket.peer.ip().to_canonical();
        let mut connection =
            Connection { peer, has_tls: false, has_certificate: false, principal: None };
        let mut stream = BufReader::new(WithDeadline::new(socket, self.max_idle));
        let begins_handshake = stream.fill_buf().await?.first() == Some(&TLS_HANDSHAKE);
        let tls = self.tls.as_ref().filter(|_| begins_handshake);
        let Some((tls, config)) = tls.and_then(|tls| Some((tls, tls.http_server()?))) else {
            return self.answer(stream, connection).await;
        };
        let stream = TlsAcceptor::from(config).accept(stream).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        connection.has_tls = true;
        connection.has_certificate = certificate.is_some();
        connection.principal = certificate.and_then(|it| tls.principal_of(it).ok());
        self.answer(stream, connection).await
    }

    async fn answer(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin,
        connection: Connection,
    ) -> anyhow::Result<()> {
        let service = service_fn(|mut request: hyper::Request<_>| {
            request.extensions_mut().insert(connection.clone());
            self.routes.clone().oneshot(request)
        });
        let mut builder = http1::Builder::new();
        Ok(builder
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service)
            .await?)
    }
}
