//! Adds TLS and SASL to the connections that this node opens to one listener of other nodes.
//!
//! Invariant: no request is sent before the other node has proved its identity, as far as the
//! listener's security protocol allows.

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Connection;
use super::handshake::{authenticate, handshake_error, start_tls};
use crate::base::env::{Env, Environment, Listener, LogRateLimiter, Socket};
use crate::base::types::{Address, Timestamp};
use crate::security::{Credentials, explain};

/// Wraps `env`, so that every connection which it opens has finished the TLS and SASL handshakes of
/// `listener`. Callers then need not know whether the listener is secured.
pub(crate) fn secured(env: &Env, listener: &str, credentials: Credentials) -> Env {
    if credentials.tls.is_none() && credentials.sasl().is_none() {
        return env.clone();
    }
    Arc::new(Secured {
        env: env.clone(),
        listener: listener.to_owned(),
        credentials,
        failure_log: LogRateLimiter::default(),
    })
}

struct Secured {
    env: Env,
    listener: String,
    credentials: Credentials,
    /// Callers retry without logging the error, so a failed handshake is logged here.
    failure_log: LogRateLimiter,
}

impl Secured {
    async fn secure(&self, mut socket: Socket, address: &Address) -> io::Result<Socket> {
        if let Some(tls) = &self.credentials.tls {
            let config =
                tls.client().ok_or_else(|| handshake_error("this node calls no others"))?;
            socket = start_tls(config, socket, address).await?;
        }
        let Some(sasl) = self.credentials.sasl() else { return Ok(socket) };
        let login = sasl.own_login().ok_or_else(|| {
            handshake_error(
                "the listener's sasl.jaas.config has no username and password for this node",
            )
        })?;
        let Socket { local, peer, .. } = socket;
        let mut connection = Connection::from(socket);
        authenticate(&self.env, &mut connection, address, login).await?;
        let (reader, writer) = connection.into_halves();
        Ok(Socket { reader, writer, local, peer })
    }

    fn log_failure(&self, address: &Address, error: &io::Error) {
        if self.failure_log.is_due() {
            let listener = &self.listener;
            let reason = explain(error);
            tracing::warn!(%address, listener, reason, "cannot connect securely to another node");
        }
    }
}

impl Environment for Secured {
    fn connect<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Socket>> {
        Box::pin(async {
            let socket = self.env.connect(address).await?;
            self.secure(socket, address).await.map_err(|error| match error.kind() {
                io::ErrorKind::InvalidData => {
                    self.log_failure(address, &error);
                    error
                }
                // A dying process may accept a connection and then close it. Without a handshake,
                // the caller would see that as a reset.
                io::ErrorKind::UnexpectedEof => io::ErrorKind::ConnectionReset.into(),
                _ => error,
            })
        })
    }

    fn wall_clock(&self) -> Timestamp {
        self.env.wall_clock()
    }

    fn random(&self) -> u128 {
        self.env.random()
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.env.spawn_blocking(job);
    }

    fn spawn_side_job(&self, job: Box<dyn FnOnce() + Send>) {
        self.env.spawn_side_job(job);
    }

    fn host_name(&self) -> String {
        self.env.host_name()
    }

    fn listen(&self, address: &Address) -> io::Result<Box<dyn Listener>> {
        self.env.listen(address)
    }
}
